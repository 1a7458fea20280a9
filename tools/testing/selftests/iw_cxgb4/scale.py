#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Ten thousand endpoints at once, a hundred thousand in turn, and one too many."""

import os
import threading
import time
from collections import Counter
from errno import ENOMEM
from functools import partial

from lib import adapter, driver, load, programs
from lib.adapter import t4ctl
from lib.ktap import case, main, note
from lib.util import IPV4, IPV6, VENDOR, Call, check, cleanup, equal, settles, wait_for

LARGE = bool(os.environ.get("T4_LARGE"))
THREADS = 4
MIB = 1 << 20


def rows_by_tid() -> Counter[tuple[int, int, int]]:
    """Reading checks the form of every row."""
    rows = (row for row in driver.eps() if not row.listens)
    return Counter((row["hwtid"], row["mapped_port"], row["mapped_peer_port"]) for row in rows)


def connections() -> Counter[tuple[int, int, int]]:
    """The same, as the adapter has it."""
    rows = map(str.split, t4ctl("connections").splitlines())
    return Counter(
        (int(row[1]), int(row[4].rsplit(":")[-1]), int(row[5].rsplit(":")[-1])) for row in rows
    )


def readers_need_little_memory() -> None:
    """A copy of the file would take about 2 MiB."""
    before = load.used_memory()
    readers = [os.open(driver.debugfs("eps"), os.O_RDONLY) for _ in range(16)]
    for reader in readers:
        for _ in range(8):
            check(os.read(reader, 4096), "eps has ended early")
    growth = load.used_memory() - before
    for reader in readers:
        os.close(reader)
    note(f"16 readers take {growth // 1024} KiB")
    check(growth < 2 * MIB, "eps does not stream")


def rows_survive_churn(address: str, lasting: Counter[tuple[int, int, int]]) -> None:
    others, stop = load.Program(address, THREADS), threading.Event()
    cleanup.callback(stop.set)

    def churn() -> None:
        while not stop.is_set():
            others.do("open", 20)
            others.do("close", 20)

    call, passing = Call(churn), set[tuple[int, int, int]]()
    while len(passing) < 20 and call.is_alive():
        rows = rows_by_tid()
        equal([key for key in lasting if rows[key] != 1], [], "rows that are missing or double")
        passing |= rows.keys() - lasting.keys()
    stop.set()
    call.finish(120)


@case("10,000 endpoints over IPv6", IPV6[0], when=LARGE, ours=True, seconds=800)
@case("10,000 endpoints over IPv4", IPV4[0], when=LARGE, ours=True, seconds=800)
def crowd(address):
    t4ctl("set", "trace", "off")
    program = load.Program(address, THREADS)
    program.do("open", 5000)
    lasting = connections()
    equal(lasting.total(), 10_000, "connections of the adapter")
    rows = rows_by_tid()
    equal((rows - lasting) + (lasting - rows), Counter(), "differences between eps and the adapter")
    readers_need_little_memory()
    rows_survive_churn(address, lasting)
    programs.rping(address)
    program.do("close", 5000)


@case("100,000 cycles leave memory flat", when=LARGE, seconds=1700)
def cycles():
    """A cycle in userspace takes twice as long, so most are the kernel's."""
    t4ctl("set", "trace", "off")
    program, lanes = load.Program(IPV4[0], THREADS), [load.Lane(IPV4[0]), load.Lane(IPV6[0])]

    def thousands(count: int) -> None:
        calls = [Call(partial(lane.do, "cycle", 450 * count)) for lane in lanes]
        program.do("cycle", 100 * count)
        for call in calls:
            call.finish(600)

    # The caches of the kernel fill up first.
    thousands(2)
    before, opens, start = load.used_memory(), adapter.count("act-open"), time.monotonic()
    for done in range(10, 101, 10):
        thousands(10)
        growth, seconds = (load.used_memory() - before) // 1024, time.monotonic() - start
        note(f"{growth:+} KiB after {done},000 cycles and {seconds:.0f} s")
    check(adapter.count("act-open") - opens >= 100_000, "the adapter has seen too few opens")
    # The smallest leak of note, 32 bytes in each cycle, would be 3 MiB.
    wait_for(lambda: load.used_memory() - before < 2 * MIB, "memory to come back")


def probe_with(tids: int) -> None:
    t4ctl("set", "tids", tids)
    driver.start_afresh()


@case("one connection past the TID limit is refused at once")
def past_the_limit():
    pairs = 8
    cleanup.callback(probe_with, 1 << 20)
    # The small profile leaves TID 0 unused.
    probe_with(2 * pairs + (not VENDOR))
    program = load.Program(IPV4[0], 1)
    program.do("open", pairs)
    opens = adapter.count("act-open")
    answer = program.attempt("open", 1)
    # Neither a deadline nor a retry has had a part in it.
    equal(answer, f"failed RDMA_CM_EVENT_CONNECT_ERROR {ENOMEM}", "the last connection")
    equal(adapter.count("act-open") - opens, 1, "its opens")
    equal(rows_by_tid().total(), 2 * pairs, "endpoints")

    program.do("close", 1)
    settles(lambda: connections().total(), 2 * pairs - 2, "TIDs in use")
    program.do("open", 1)
    program.do("close", pairs)


main()
