# SPDX-License-Identifier: GPL-2.0
"""The kernel's log and fault injection."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from .util import check, read, run, wait_for, write

FAULT = re.compile(r"WARNING:|BUG:|Oops|UBSAN:|cut here|blocked for more than|detected stall")
FAILSLAB = "/sys/kernel/debug/failslab"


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


def _bounds(function: str) -> list[str]:
    """The address of a function, and of the symbol after it."""
    lines = run("grep", "-m1", "-A1", f" [Tt] {function}$", "/proc/kallsyms").splitlines()
    return ["0x" + line.split()[0] for line in lines]


def failures_injected() -> int:
    """How many allocations the current failing() has failed."""
    return 1_000_000 - int(read(f"{FAILSLAB}/times"))


@contextmanager
def failing(function: str = "__alloc_skb") -> Iterator[None]:
    """In the body, every slab allocation below a kernel function fails; at least one must."""
    start, end = _bounds(function)
    settings = {"verbose": 0, "ignore-gfp-wait": "N", "times": 1_000_000}
    settings |= {"require-start": start, "require-end": end, "probability": 100}
    for name, value in settings.items():
        write(f"{FAILSLAB}/{name}", value)
    try:
        yield
    finally:
        write(f"{FAILSLAB}/probability", 0)
    check(failures_injected(), f"nothing was allocated below {function}")
