# SPDX-License-Identifier: GPL-2.0
"""Connections by the thousand, from tools/bench, whose sources list the commands."""

import os
import re
import subprocess
import threading

from . import cm
from .util import Failure, cleanup, read, run, write

MODULE = "/opt/guest/kload.ko"
DIRECTORY = "/sys/kernel/debug/kload"
_loading = threading.Lock()


class Lane:
    """A consumer in the kernel, until it is closed or the case ends. A failure is an OSError."""

    def __init__(self, address: str | None = None) -> None:
        with _loading:
            if not os.path.exists(DIRECTORY):
                run("insmod", MODULE)
        self._file = open(f"{DIRECTORY}/lane", "r+b", buffering=0)  # noqa: SIM115
        cleanup.callback(self.close)
        if address:
            self.do("listen", address, cm.free_port())

    def do(self, *words: object) -> int:
        self._file.write(" ".join(map(str, words)).encode())
        return int.from_bytes(self._file.read(8), "little")

    def close(self) -> None:
        self._file.close()


class Program:
    """A consumer in userspace, until it is closed or the case ends."""

    def __init__(self, address: str, threads: int) -> None:
        # Free ports come one after another.
        port, *_ = (cm.free_port() for _ in range(threads))
        argv = ["cmload", address, str(port), str(threads)]
        self._process = subprocess.Popen(
            argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
        )
        cleanup.callback(self.close)

    def attempt(self, command: str, count: int) -> str:
        """Returns the answer, which is empty if the program has ended."""
        assert self._process.stdin and self._process.stdout
        try:
            print(command, count, file=self._process.stdin)
        except BrokenPipeError:
            return ""
        answer: str = self._process.stdout.readline()
        return answer.strip()

    def do(self, command: str, count: int) -> str:
        """Returns what follows "ok"."""
        if not (answer := self.attempt(command, count)).startswith("ok"):
            raise Failure(f"cmload {command} {count}: {answer or 'it has ended'}")
        return answer.removeprefix("ok")

    def close(self) -> None:
        self._process.kill()
        self._process.wait()


def used_memory() -> int:
    """Bytes that are neither free, nor a cache of files, nor a process's own."""
    write("/proc/sys/vm/stat_refresh", 1)
    sizes = dict(re.findall(r"(\w+): +(\d+) kB", read("/proc/meminfo")))
    other = sum(int(sizes[name]) for name in ("MemFree", "Cached", "Buffers", "AnonPages"))
    # Free pages that the processors keep at hand.
    spare = sum(map(int, re.findall(r"count: +(\d+)", read("/proc/zoneinfo"))))
    return (int(sizes["MemTotal"]) - other) * 1024 - spare * os.sysconf("SC_PAGESIZE")
