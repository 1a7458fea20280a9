# SPDX-License-Identifier: GPL-2.0
"""The kernel's log and fault injection."""

import os
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Self

from .util import check, read, run, wait_for, write

FAULT = re.compile(r"WARNING:|BUG:|Oops|UBSAN:|cut here|blocked for more than|detected stall")
DRIVER_LINE = re.compile(r"^\[ *([\d.]+)\].*? iw_cxgb4: (\D{,15})", re.MULTILINE)
FAILSLAB = "/sys/kernel/debug/failslab"
FAIL_PAGES = "/sys/kernel/debug/fail_page_alloc"
INJECTORS = (FAILSLAB, FAIL_PAGES, "/sys/kernel/debug/fail_usercopy")
MANY = 1_000_000


class Log:
    """What the kernel logs from now on."""

    def __init__(self) -> None:
        self._fd = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
        self._lines: list[str] = []
        os.lseek(self._fd, 0, os.SEEK_END)

    def __del__(self) -> None:
        os.close(self._fd)

    def lines(self) -> list[str]:
        while True:
            try:
                record = os.read(self._fd, 8192).decode(errors="replace")
            except BlockingIOError:
                return self._lines
            self._lines.append(record.split(";", 1)[1].split("\n", 1)[0])

    def matching(self, pattern: str) -> list[str]:
        return [line for line in self.lines() if re.search(pattern, line)]

    def expect(self, pattern: str) -> str:
        return wait_for(lambda: self.matching(pattern), f"/{pattern}/ in the log")[0]

    def faults(self) -> list[str]:
        return [line for line in self.lines() if FAULT.search(line)]


def wait_for_room_in_log() -> None:
    """Waits out the driver's rate limit of ten lines of a kind in five seconds."""

    def most_of_a_kind() -> int:
        # A second more, as the log has a clock of its own.
        since = time.monotonic() - 6
        lines = DRIVER_LINE.findall(run("sh", "-c", "dmesg | tail -n 200"))
        kinds = Counter(kind for stamp, kind in lines if float(stamp) > since)
        return max(kinds.values(), default=0)

    wait_for(lambda: most_of_a_kind() <= 5, "room in the log")


def _functions(pattern: str) -> list[tuple[int, list[str]]]:
    """The address of each function that matches, and its name and module."""
    lines = map(str.split, run("grep", "-E", f" [Tt] {pattern}", "/proc/kallsyms").splitlines())
    return [(int(address, 16), names) for address, _, *names in lines]


@cache
def code(name: str) -> tuple[int, int]:
    """Where a function of the kernel, or of a module that stays loaded, is."""
    start, (_, *module) = _functions(rf"{name}(\s|$)")[0]
    if module:
        others = [address for address, _ in _functions(f".*{re.escape(module[0])}")]
        return start, min(address for address in others if address > start)
    # The kernel's own are listed in order.
    following = run("grep", "-m1", "-A1", f" [Tt] {name}$", "/proc/kallsyms").splitlines()[1]
    return start, int(following.split()[0], 16)


def driver_code() -> tuple[int, int]:
    """Where the loaded iw_cxgb4 has its code."""
    start = int(read("/sys/module/iw_cxgb4/sections/.text"), 16)
    addresses = (address for address, _ in _functions(r".*\[iw_cxgb4\]"))
    return start, max(address for address in addresses if address - start < 1 << 20)


def aim(bounds: tuple[int, int]) -> None:
    """From now on only what is called from within these addresses can be made to fail."""
    # kmemleak makes a record of each allocation, which would double their number.
    spared = code("kmemleak_alloc")
    for injector in INJECTORS:
        settings = {"verbose": 0, "require-start": hex(bounds[0]), "require-end": hex(bounds[1])}
        settings |= {"reject-start": hex(spared[0]), "reject-end": hex(spared[1])}
        for name, value in settings.items():
            write(f"{injector}/{name}", value)
    for injector in FAILSLAB, FAIL_PAGES:
        write(f"{injector}/ignore-gfp-wait", "N")
    write(f"{FAIL_PAGES}/min-order", 0)


def failures_injected() -> int:
    """How many slab allocations the current starving() or failing() has failed."""
    return MANY - int(read(f"{FAILSLAB}/times"))


@contextmanager
def starving(bounds: tuple[int, int]) -> Iterator[None]:
    """In the body, every allocation fails that has a caller within these addresses."""
    aim(bounds)
    for injector in FAILSLAB, FAIL_PAGES:
        for name, value in {"interval": 1, "times": MANY, "probability": 100}.items():
            write(f"{injector}/{name}", value)
    try:
        yield
    finally:
        for injector in FAILSLAB, FAIL_PAGES:
            write(f"{injector}/probability", 0)


@contextmanager
def failing(function: str = "__alloc_skb") -> Iterator[None]:
    """In the body, every allocation below a kernel function fails; at least one must."""
    with starving(code(function)):
        yield
    check(failures_injected(), f"nothing was allocated below {function}")


class NthOfThread:
    """Fails the nth allocation or user copy, of those that aim() allows, of this thread."""

    FILE = "/proc/thread-self/fail-nth"

    def __init__(self, nth: int) -> None:
        self.nth, self.counted = nth, 0

    @property
    def failed(self) -> bool:
        return self.counted == self.nth

    def __enter__(self) -> Self:
        write(self.FILE, self.nth)
        return self

    def __exit__(self, *_: object) -> None:
        self.counted = self.nth - int(read(self.FILE))
        write(self.FILE, 0)


class NthOfAll:
    """Fails the nth slab allocation, of those that aim() allows, in any context.

    failslab fails when its count is a multiple of the interval. The count cannot be read or
    set, but it stops at the interval, which is therefore kept as the start of the next round.
    allocate() must make one such allocation, so that an interval can be used up.
    """

    COUNT = "/run/failslab-count"

    def __init__(self, nth: int, allocate: Callable[[], object]) -> None:
        count = int(read(self.COUNT)) if os.path.exists(self.COUNT) else 1
        self.interval, self.allocate, self.failed = count + nth, allocate, False
        if count == 1:
            # An interval of 1 does not count, so the first round is only to get past that.
            self.interval = 2
            with self:
                pass
            self.interval = 2 + nth

    def __enter__(self) -> Self:
        for name, value in {"interval": self.interval, "times": 1, "probability": 100}.items():
            write(f"{FAILSLAB}/{name}", value)
        return self

    @staticmethod
    def has_struck() -> bool:
        return not int(read(f"{FAILSLAB}/times"))

    def __exit__(self, *_: object) -> None:
        self.failed = self.has_struck()
        while not self.has_struck():
            with suppress(OSError):
                self.allocate()
        write(f"{FAILSLAB}/probability", 0)
        write(self.COUNT, self.interval)
