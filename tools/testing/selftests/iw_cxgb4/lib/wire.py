# SPDX-License-Identifier: GPL-2.0
"""Programs at both ends of the wire, and its capture."""

import glob
import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple

from . import programs, util
from .adapter import t4ctl
from .programs import Background
from .util import check, cleanup, ip, read, run, wait_for

IN_PEER = ("ip", "netns", "exec", "peer")
PCAP_HEADER_BYTES = 24
TCP_LISTEN = "0A"

type Busy = Callable[[], object]


class End(NamedTuple):
    """One end of the wire: its address, its RDMA device and how to run a program there."""

    address: str
    device: str
    prefix: tuple[str, ...]

    def call(
        self,
        server: Background,
        *argv: object,
        meanwhile: Callable[[Background], object] | None = None,
    ) -> str:
        """Runs a client of a server at the other end, and returns its output."""
        if self.prefix:
            return run(*self.prefix, *argv)
        hold_replies()
        client = Background(*argv)

        def busy() -> bool:
            if meanwhile:
                meanwhile(client)
            return client.running()

        pass_replies_after(lambda: stopped(server), busy)
        return client.finish()

    def serve(self, port: int, *argv: object) -> Background:
        """Starts a server, and waits until it listens."""
        if not self.prefix:
            return programs.serve(port, *argv)
        server = Background(*self.prefix, *argv)
        wait_for(lambda: not server.running() or listeners(server, port), "a server")
        check(server.running(), f"{argv} ended early:\n{server.output()}")
        return server


def listeners(server: Background, port: int) -> set[str]:
    """The inodes of the TCP sockets that listen on a port in the server's namespace."""
    tables = "".join(read(f"/proc/{server.process.pid}/net/{name}") for name in ("tcp", "tcp6"))
    rows = (line.split() for line in tables.splitlines())
    return {row[9] for row in rows if row[1].endswith(f":{port:04X}") and row[3] == TCP_LISTEN}


def ends(network: str) -> tuple[End, End]:
    """The adapter's end and siw's, on "IPv4", "IPv6" or a "VLAN" that lasts for the case."""
    ours, theirs = {
        "IPv4": (util.IPV4[0], util.PEER_IPV4),
        "IPv6": (util.IPV6[0], util.PEER_IPV6),
        "VLAN": ("203.0.113.1", "203.0.113.2"),
    }[network]
    if network == "VLAN":
        _add_vlan("eth0", ours)
        with util.namespace("peer"):
            _add_vlan("peer0", theirs)
        cleanup.callback(run, "ip", "link", "del", "eth0.7")
        cleanup.callback(run, "ip", "-n", "peer", "link", "del", "peer0.7")
    return End(ours, "cxgb4_0", ()), End(theirs, "siw0", IN_PEER)


def _add_vlan(device: str, address: str) -> None:
    name = f"{device}.7"
    ip(
        f"link add link {device} name {name} type vlan id 7",
        f"address add {address}/24 dev {name}",
        f"link set {name} up",
    )


def hold_replies() -> None:
    t4ctl("hold", "rx-data", 1_000_000)


def pass_replies_after(settle: Callable[[], AbstractContextManager[object]], busy: Busy) -> None:
    """While busy(), lets MPA replies reach the driver only inside settle().

    siw sends its reply before it starts to watch the socket, and overlooks an FPDU that comes in
    between. Under emulation that moment is long enough for our ready-to-receive message. The
    caller has begun with hold_replies().
    """
    while busy():
        if int(t4ctl("held", "rx-data")):
            with settle():
                t4ctl("release", "rx-data")
                hold_replies()
        time.sleep(0.02)
    t4ctl("release", "rx-data")


@contextmanager
def stopped(program: Background) -> Iterator[None]:
    """In the body, no thread of the program is in the middle of a system call."""

    def all_stopped() -> bool:
        try:
            tasks = glob.glob(f"/proc/{program.process.pid}/task/*/stat")
            return all(read(task).rsplit(")", 1)[1].split()[0] in "TZ" for task in tasks)
        except (FileNotFoundError, ProcessLookupError):
            return False

    program.process.send_signal(signal.SIGSTOP)
    wait_for(all_stopped, "the program to stop")
    yield
    program.process.send_signal(signal.SIGCONT)


class Capture:
    """The frames on the wire from now on."""

    def __init__(self) -> None:
        self._path = os.environ["T4_PCAP"]
        self._start = os.path.getsize(self._path)

    def dissect(self, *options: str) -> str:
        """What tshark makes of them."""
        part = f"/tmp/capture-{os.getpid()}.pcap"
        with open(self._path, "rb") as whole, open(part, "wb") as file:
            cleanup.callback(os.unlink, part)
            file.write(whole.read(PCAP_HEADER_BYTES))
            whole.seek(self._start)
            file.write(whole.read())
        return run("tshark", "-n", "-r", part, *options)
