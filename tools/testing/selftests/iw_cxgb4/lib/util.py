# SPDX-License-Identifier: GPL-2.0
"""Checks, waiting, commands and the guest's settings."""

import errno
import os
import random
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from . import host

IN_GUEST = "T4_TRACE" in os.environ
CHIP = os.environ.get("T4_CHIP", "t4")
DRIVER = os.environ.get("T4_DRIVER", "rust")
OURS = DRIVER == "rust"
ARCH = os.environ.get("T4_ARCH") or os.uname().machine
KERNEL_FLAVOUR = os.environ.get("T4_KERNEL", "")
DEBUG_KERNEL = KERNEL_FLAVOUR.startswith("debug")
KERNEL_ARGS = os.environ.get("T4_KERNEL_ARGS", "").split()
EMULATOR_ARGS = os.environ.get("T4_EMULATOR_ARGS", "").split()
FW_OFFLOAD = bool(os.environ.get("T4_FW_OFFLOAD"))
SIW = bool(os.environ.get("T4_SIW"))
VENDOR = os.environ.get("T4_PROFILE") == "vendor"
CARD = os.environ.get("T4_CARD", "")
IOMMU = bool(os.environ.get("T4_IOMMU"))
PORTS = int(os.environ.get("T4_PORTS", 2))

# By port of the adapter.
IPV4 = ("192.0.2.1", "198.51.100.1")
IPV6 = ("2001:db8::1", "2001:db8:1::1")
PEER_IPV4 = "192.0.2.2"
PEER_IPV6 = "2001:db8::2"
INTERFACE, DEVICE = "eth0", "cxgb4_0"

HOST = None if IN_GUEST else host.find()
if isinstance(HOST, host.Host):
    INTERFACE, DEVICE, CHIP, DRIVER = HOST.interface, HOST.device, HOST.chip, HOST.driver
    OURS = DRIVER == "rust"
    IPV4 = HOST.ipv4[0], HOST.ipv4[1]
    if HOST.ipv6:
        IPV6 = HOST.ipv6[0], HOST.ipv6[-1]

# Seconds after which something that should happen at once is taken not to happen.
PATIENCE = 30.0

NOBODY = 65534

# Undone, last first, when the case ends.
cleanup = ExitStack()


class Failure(Exception):
    """A check did not hold."""


class Skip(BaseException):
    """The case needs what this host lacks. It is never raised in the guest."""


def needs_guest() -> None:
    if not IN_GUEST:
        raise Skip("needs the emulated adapter")


def needs_address(address: str) -> None:
    """On a real host the tests call no address but those that its owner has given."""
    if isinstance(HOST, host.Host) and address not in HOST.ipv4 + HOST.ipv6:
        raise Skip(f"needs {'an IPv6 address' if ':' in address else 'the emulated adapter'}")


def check(condition: object, message: str) -> None:
    if not condition:
        raise Failure(message)


def equal(got: object, expected: object, what: str) -> None:
    check(got == expected, f"{what}: got {got!r}, expected {expected!r}")


@contextmanager
def fails_with(code: int, what: str) -> Iterator[None]:
    """The body must raise OSError with this errno."""
    try:
        yield
    except OSError as error:
        equal(os.strerror(error.errno or 0), os.strerror(code), what)
    else:
        raise Failure(f"{what}: succeeded, expected {os.strerror(code)}")


def fill[T](make: Callable[[], T], what: str = "running out") -> list[T]:
    """Makes objects until there is no room, and returns them."""
    made = list[T]()
    with fails_with(errno.ENOMEM, what):
        for _ in range(1 << 12):
            made.append(make())
    return made


def outcome(call: Callable[[], object]) -> str:
    """Returns "ok", or the name of the call's errno."""
    try:
        call()
    except OSError as error:
        if not error.errno:
            raise
        return errno.errorcode[error.errno]
    return "ok"


def wait_for[T](probe: Callable[[], T | None], what: str, seconds: float = PATIENCE) -> T:
    """Returns the first true value of probe()."""
    deadline = time.monotonic() + seconds
    pause = 0.01
    while not (value := probe()):
        check(time.monotonic() < deadline, f"gave up waiting for {what}")
        time.sleep(pause)
        pause = min(pause * 2, 0.25)
    return value


def settles(
    probe: Callable[[], object], expected: object, what: str, seconds: float = PATIENCE
) -> None:
    """probe() must come to equal expected."""
    try:
        wait_for(lambda: probe() == expected, what, seconds)
    except Failure:
        equal(probe(), expected, what)


def attempt(*argv: object, stdin: str = "") -> subprocess.CompletedProcess[str]:
    """Runs a command; stdout holds both of its outputs."""
    return subprocess.run(
        [str(word) for word in argv],
        input=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )


def run(*argv: object, stdin: str = "") -> str:
    """Runs a command that must succeed, and returns its output."""
    done = attempt(*argv, stdin=stdin)
    check(done.returncode == 0, f"{done.args} ended with {done.returncode}:\n{done.stdout}")
    return done.stdout


def ip(*commands: str) -> str:
    needs_guest()
    return run("ip", "-batch", "-", stdin="\n".join(commands) + "\n")


def read(path: str) -> str:
    with open(path, "rb") as file:
        return file.read().decode()


def write(path: str, value: object) -> None:
    with open(path, "wb", buffering=0) as file:
        file.write(f"{value}\n".encode())


def override(path: str, value: object) -> None:
    """Changes a setting in sysfs or the like until the case ends."""
    old = read(path).strip()
    write(path, value)
    cleanup.callback(write, path, old)


@contextmanager
def namespace(name: str) -> Iterator[None]:
    """Sockets and cm ids made in the body belong to that network namespace."""
    with open("/proc/thread-self/ns/net") as home, open(f"/run/netns/{name}") as other:
        os.setns(other)
        try:
            yield
        finally:
            os.setns(home)


class Call(threading.Thread):
    """A blocking call, made in a thread of its own while the case goes on."""

    def __init__(self, function: Callable[[], object]) -> None:
        super().__init__(daemon=True)
        self._function = function
        self._error: Exception | None = None
        self.start()

    def run(self) -> None:
        try:
            self._function()
        except Exception as error:
            self._error = error

    def finish(self, seconds: float = PATIENCE) -> None:
        """Waits for the call, and raises what it raised."""
        self.join(seconds)
        check(not self.is_alive(), "the call has not returned")
        if self._error:
            raise self._error


def seeded() -> random.Random:
    """Random numbers that T4_SEED repeats."""
    seed = int(os.environ.get("T4_SEED") or random.SystemRandom().getrandbits(32))
    print(f"# T4_SEED={seed}", flush=True)
    return random.Random(seed)


def fields(words: list[str]) -> dict[str, str]:
    """The key=value words of a trace line."""
    return dict(word.split("=", 1) for word in words if "=" in word)
