#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Many threads use one device at once, for a kernel with KCSAN to watch."""

import threading
from collections import Counter
from functools import partial

from lib import driver, load, memory, util
from lib.adapter import t4ctl
from lib.ktap import case, main
from lib.util import IPV4, IPV6, Call, check, equal, outcome
from lib.verbs import USER, Cq, Pd, consumer
from lib.work import PAGE, Access

THREADS = 4
LIVES = 300
REFUSALS = 40_000
FILES = ("eps", "qps", "stags", "stats", "failures")
KCSAN = "/sys/kernel/debug/kcsan"


def watchpoints():
    """How many KCSAN has set. Only the driver is instrumented."""
    rows = dict(line.split(": ") for line in util.read(KCSAN).splitlines() if ": " in line)
    return int(rows["setup_watchpoints"])


def kernel_consumer(lane):
    lane.do("open", 1)
    lane.do("measure", 4, LIVES)
    lane.do("close", 1)
    lane.do("cycle", LIVES)


def objects(pd, pages):
    user = pd.owner.user
    for _ in range(LIVES):
        region, _ = user.reg_mr(pd.handle, pages, 4 * PAGE, Access.ALL)
        user.destroy(Cq(USER, 1).handle)
        user.destroy(region)


def administrator(done):
    while not done.is_set():
        for name in FILES:
            util.read(driver.debugfs(name))


@case("consumers and an administrator at once", when=util.KERNEL_FLAVOUR == "kcsan", seconds=900)
def at_once():
    t4ctl("set", "trace", "off")
    before, done = watchpoints(), threading.Event()
    jobs = [partial(load.Program(IPV4[0], THREADS).do, "cycle", THREADS * LIVES)]
    jobs += [partial(kernel_consumer, load.Lane(address)) for address in (*IPV4, IPV6[0])]
    jobs += [partial(objects, Pd(USER), memory.base_pages(4 * PAGE))] * THREADS
    reader = Call(partial(administrator, done))
    for call in [Call(job) for job in jobs]:
        call.finish(800)
    done.set()
    reader.finish()
    check(watchpoints() - before > 10_000, "KCSAN is not watching the driver")


@case("many threads are refused at once", when=util.KERNEL_FLAVOUR == "kcsan", seconds=900)
def refusals():
    """KCSAN only samples, and the other case changes no counter often enough to show a race."""
    user, outcomes = consumer(USER).user, []
    driver.clear_stats()
    total = driver.stats()["PDID"][0]

    def ask():
        attempts = range((total + REFUSALS) // THREADS)
        outcomes.extend([outcome(user.alloc_bare_pd) for _ in attempts])

    for call in [Call(ask) for _ in range(THREADS)]:
        call.finish(800)
    _, current, _, fail = driver.stats()["PDID"]
    equal(Counter(outcomes), {"ok": current, "EINVAL": fail}, "the answers, by the counters")
    check(fail >= REFUSALS, f"only {fail} were refused")


main()
