# SPDX-License-Identifier: GPL-2.0
"""What is done in a second of the host's time. It runs in a guest with two processors."""

import time
from collections.abc import Callable
from statistics import quantiles

from lib import load, nvme
from lib.adapter import t4ctl
from lib.util import IPV4, run
from turns import ROUNDS, Samples, take_turns

THREADS = 8
CONNECTIONS = 1000
TIMED_CONNECTS = 200
READS = 30_000
# QEMU translates a freshly loaded driver while these run.
WARM_UP_CONNECTIONS, WARM_UP_READS = 200, 3000


def emulator_times() -> list[int]:
    return [int(row.split()[1]) for row in t4ctl("time").splitlines()]


def timed(name: str, count: int, seconds: Callable[[], float]) -> Samples:
    before = emulator_times()
    yield name, count / seconds()
    busy, wall = (now - then for now, then in zip(emulator_times(), before, strict=True))
    yield f"emulator-{name}", 100 * busy / wall


def connections() -> Samples:
    program = load.Program(IPV4[0], THREADS)
    program.do("cycle", WARM_UP_CONNECTIONS)

    def seconds() -> float:
        start = time.monotonic()
        program.do("cycle", CONNECTIONS)
        return time.monotonic() - start

    for delay in 0, 5:
        t4ctl("set", "delay", delay)
        yield from timed(f"connections-{delay}", CONNECTIONS, seconds)


def latency() -> Samples:
    program = load.Program(IPV4[0], THREADS)
    program.do("cycle", WARM_UP_CONNECTIONS)
    times = sorted(map(int, program.do("time", TIMED_CONNECTS).split()))
    percentiles = quantiles(times, n=100, method="inclusive")
    yield "connect-median", percentiles[49] / 1e6
    yield "connect-p99", percentiles[98] / 1e6


def reads() -> Samples:
    nvme.serve(IPV4[0])
    disk = nvme.Host(IPV4[0]).disk
    run("randread", disk, WARM_UP_READS, 16)
    yield from timed("reads", READS, lambda: int(run("randread", disk, READS, 16)) / 1e9)


if __name__ == "__main__":
    take_turns({"connections": connections, "latency": latency, "reads": reads}, 2 * ROUNDS)
