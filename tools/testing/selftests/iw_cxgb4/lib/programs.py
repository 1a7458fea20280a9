# SPDX-License-Identifier: GPL-2.0
"""Stock clients and servers, run against each other through the adapter's loopback."""

import os
import subprocess
from functools import partial

from . import adapter, cm, driver
from .util import IPV4, PATIENCE, check, cleanup, equal, needs_address, run, wait_for


class Background:
    """A program that runs in the background, and is killed when the case ends."""

    def __init__(self, *argv: object) -> None:
        self._output = open(os.memfd_create("output"), errors="replace")  # noqa: SIM115
        self.process = subprocess.Popen(
            [str(word) for word in argv], stdout=self._output, stderr=subprocess.STDOUT
        )
        cleanup.callback(self.stop)

    def output(self) -> str:
        return os.pread(self._output.fileno(), 1 << 26, 0).decode(errors="replace")

    def running(self) -> bool:
        return self.process.poll() is None

    def finish(self, seconds: float = PATIENCE) -> str:
        """Waits for the program to succeed, and returns its output."""
        status = self.process.wait(seconds)
        check(status == 0, f"{self.process.args!r} ended with {status}:\n{self.output()[-2000:]}")
        return self.output()

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()


def serve(port: int, *argv: object, adapter: str = "") -> Background:
    """Starts a server, and waits until the driver has its listener."""
    server = Background(*argv)
    listens = partial(driver.eps, driver.State.LISTEN, adapter, port=port)
    wait_for(lambda: listens() or not server.running(), "a server")
    check(server.running(), f"{argv} ended early:\n{server.output()}")
    # The row can appear before the adapter has been told. rdma_listen() holds a
    # lock until then, and its caller then sleeps in a read or on a futex.
    wait_for(lambda: _idle(server.process.pid), "the server to listen")
    driver.await_filters()
    return server


def _idle(pid: int) -> bool:
    with open(f"/proc/{pid}/stat") as file:
        return file.read().rsplit(")", 1)[1].split()[0] == "S"


def pass_close_to(client: Background) -> None:
    """Lets a FIN through that the adapter holds for a client of perftest, once that waits for it.

    The client posts one more receive after the server's last message. That fails, with either
    driver, if the server's FIN has come first. Until then the client polls, and so is not idle.
    """
    if int(adapter.t4ctl("held", "peer-close")) and _idle(client.process.pid):
        adapter.t4ctl("release", "peer-close")


def rping(address: str = IPV4[0], rounds: int = 3, size: int = 64, adapter: str = "") -> None:
    """Moves data by send, read and write, and has rping verify it."""
    needs_address(address)
    port = cm.free_port()
    options = ("-a", address, "-p", port, "-V", "-C", rounds, "-S", size)
    server = serve(port, "rping", "-s", *options, adapter=adapter)
    # rping can exit with 0 after a connection that broke, so count the rounds too.
    output = run("rping", "-c", "-v", *options)
    equal(output.count("ping data: rdma-ping-"), rounds, "verified rounds")
    server.finish()


def ucmatose(address: str = IPV4[0], connections: int = 1) -> None:
    port = cm.free_port()
    options = ("-p", port, "-c", connections)
    server = serve(port, "ucmatose", "-b", address, *options)
    for output in run("ucmatose", "-s", address, *options), server.finish(4 * PATIENCE):
        check("data transfers complete" in output and "return status 0" in output, output)
