# SPDX-License-Identifier: GPL-2.0
"""Instructions, accesses, waits and memory. It runs in "scripts/guest --icount --large"."""

import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from lib import adapter, cm, driver, load, memory, nvme
from lib.adapter import t4ctl
from lib.util import IPV4, check, cleanup, run
from lib.verbs import USER, Pd, Qp, connect, exchange
from lib.work import Access
from turns import ROUNDS, Samples, take_turns

MESSAGES = 1024
LIVES = 50
READS = 500
SIZES = {"4k": 4 << 10, "2m": 2 << 20, "256m": 256 << 20}
# Longer than sending the requests that one reply covers, so that the driver sleeps for each reply.
REPLY_DELAY_MS = 20
# Far longer than a connection's life takes without it, so that the time tells the waits.
LONG_DELAY_MS = 200
# Instructions between two looks at whether interrupts are on.
WATCH_PERIOD = 20_000


def check_clock() -> None:
    cost = load.Lane().do("loop", 1_000_000)
    check(0 <= cost - 2_000_000 < 100, f"2,000,000 instructions are counted as {cost}")


def cost_of(lane: load.Lane, *command: object) -> int:
    """The guest's instructions during a command, less those of reading the clock."""
    first, start = lane.do("clock"), lane.do("clock")
    lane.do(*command)
    return lane.do("clock") - start - (start - first)


def verbs() -> Samples:
    lane = load.Lane(IPV4[0])
    lane.do("open", 1)
    for batch in 1, 16:
        before = adapter.count("mmio")
        yield f"verbs-{batch}", lane.do("measure", batch, MESSAGES // batch) / MESSAGES
        yield f"mmio-{batch}", (adapter.count("mmio") - before) / MESSAGES
    lane.do("close", 1)


def life() -> Samples:
    lane = load.Lane(IPV4[0])
    lane.do("cycle", 5)
    yield "life", cost_of(lane, "cycle", LIVES) / LIVES


def context_switches() -> int:
    with open("/proc/stat") as file:
        return next(int(row.split()[1]) for row in file if row.startswith("ctxt "))


def user_life() -> Samples:
    """The difference of a long run and a short one, which leaves out what a command costs."""
    program, lane = load.Program(IPV4[0], 1), load.Lane()

    def cost(lives: int) -> tuple[int, int]:
        switches, start = context_switches(), lane.do("clock")
        program.do("cycle", lives)
        return lane.do("clock") - start, context_switches() - switches

    cost(5)
    long, short = cost(5 + 2 * LIVES), cost(5)
    for name, more, fewer in zip(("user-life", "user-switches"), long, short, strict=True):
        yield name, (more - fewer) / (2 * LIVES)


def firmware_life() -> Samples:
    lane, requests = load.Lane(IPV4[0]), ("fw-active", "fw-passive")
    t4ctl("reply", "act-open", *["TCAM_FULL"] * (5 + LIVES))
    lane.do("cycle", 5)
    before = sum(map(adapter.count, requests))
    yield "firmware-life", cost_of(lane, "cycle", LIVES) / LIVES
    check(sum(map(adapter.count, requests)) - before == 2 * LIVES, "a hardware open was used")


def registration() -> Samples:
    t4ctl("set", "delay", REPLY_DELAY_MS)
    # The first size only faults the program's pages in, and is left out.
    rows = run("regwaits", 4096, *SIZES.values()).splitlines()[1:]
    for name, row in zip(SIZES, rows, strict=True):
        registering, releasing = map(int, row.split())
        yield f"register-{name}", registering
        yield f"release-{name}", releasing


def apart[T](function: Callable[[], T]) -> T:
    """Calls it in a process of its own, since one that has used the device keeps its driver."""
    with ProcessPoolExecutor(1, get_context("fork")) as process:
        return process.submit(function).result()


def short_connection() -> float:
    """The seconds for two ends, each with a CQ, a region and a QP, from making them to freeing."""
    start = time.monotonic()
    ends = Qp(USER), Qp(USER)
    connect(*ends)
    exchange(*ends)
    cm.close(ends[0].id, ends[1].id)
    for end in ends:
        end.destroy()
        end.id.destroy()
    ends[0].owner.user.destroy_all()
    return time.monotonic() - start


def count_waits() -> int:
    short_connection()
    quick = short_connection()
    t4ctl("set", "delay", LONG_DELAY_MS)
    return round((short_connection() - quick) * 1000 / LONG_DELAY_MS)


def waits() -> Samples:
    yield "waits", apart(count_waits)


def register_huge_pages() -> tuple[int, int]:
    """The instructions, and the bytes of the adapter's memory for the page list."""
    with cleanup:
        pd, lane, size = Pd(USER), load.Lane(), SIZES["256m"]
        address, before = memory.huge_pages(size), driver.stats()["PBLMEM"][1]
        # The first registration also faults the pages in.
        verbs = pd.owner.user
        verbs.destroy(verbs.reg_mr(pd.handle, address, size, Access.ALL)[0])
        first, start = lane.do("clock"), lane.do("clock")
        verbs.reg_mr(pd.handle, address, size, Access.ALL)
        cost = lane.do("clock") - start - (start - first)
        return cost, driver.stats()["PBLMEM"][1] - before


def huge_pages() -> Samples:
    yield from zip(("huge-register", "huge-list"), apart(register_huge_pages), strict=True)


def storage() -> Samples:
    nvme.serve(IPV4[0])
    disk, lane = nvme.Host(IPV4[0], 1).disk, load.Lane()

    def cost(reads: int) -> int:
        start = lane.do("clock")
        run("randread", disk, reads, 8)
        return lane.do("clock") - start

    cost(8)
    yield "read", (cost(8 + READS) - cost(8)) / READS


def longest_gap(lane: load.Lane, endpoints: int) -> int:
    lane.do("watch", WATCH_PERIOD, 0)
    reader, rows = os.open(driver.debugfs("eps"), os.O_RDONLY), 0
    while data := os.read(reader, 1 << 16):
        rows += data.count(b"\n")
    os.close(reader)
    gap = lane.do("unwatch")
    check(rows > endpoints, f"eps has {rows} rows")
    return gap


def crowd() -> Samples:
    """The endpoints take minutes to make, so all rounds of a driver share them."""
    lane = load.Lane(IPV4[0])
    for endpoints in range(1000, 10_001, 1000):
        lane.do("clock")
        before = load.used_memory()
        lane.do("open", 500)
        lane.do("clock")
        yield "memory", (load.used_memory() - before) / 1000
        if endpoints in (1000, 10_000):
            for _ in range(ROUNDS):
                yield f"life-at-{endpoints}", cost_of(lane, "cycle", LIVES) / LIVES
    for _ in range(ROUNDS):
        yield "interrupts-off", longest_gap(lane, 10_000)
    lane.do("close", 5000)


def offer_firmware_opens() -> None:
    t4ctl("set", "fw-offload", "on")
    # Registering reads counters through cxgb4's mailbox under a spinlock. On one processor,
    # that would spin for minutes behind a port that is coming up and sleeps in the mailbox.
    run("rmmod", "iw_cxgb4")
    driver.probe_again()
    run("ports-up")


if __name__ == "__main__":
    with cleanup:
        check_clock()
    take_turns({"verbs": verbs, "life": life, "user": user_life})
    take_turns({"registration": registration, "waits": waits, "huge": huge_pages})
    take_turns({"storage": storage})
    take_turns({"crowd": crowd}, rounds=1)
    offer_firmware_opens()
    take_turns({"firmware": firmware_life})
