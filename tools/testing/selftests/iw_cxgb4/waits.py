#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The verbs that wait for the firmware, and the queues that are destroyed without waiting."""

import re
from errno import EIO, ENOMEM

from lib import adapter, driver, kernel, memory, queues, util
from lib.adapter import t4ctl
from lib.ktap import case, main
from lib.util import Call, check, equal, fails_with, fill, settles, wait_for
from lib.verbs import KERNEL, USER, Cq, Pd, Qp, Srq, consumer, exchange, for_both, pair, write
from lib.work import PAGE, Access, QpShape

CURRENT, FAIL = 1, 3
# How many releases the driver leaves to its workers.
PENDING = 16
# The pages that one write of the C driver's lists.
PIECE = 512
# An IOMMU joins pages, and one card has no room for long lists.
LONG_LISTS = not util.IOMMU and util.CARD != "t580-so"
SMALL = not util.VENDOR


def pool(name, column=CURRENT):
    return driver.stats()[name][column]


def sleeps_in(call, function):
    """Waits until the call sleeps in the kernel, below a function whose name has this text."""

    def sleeping():
        check(call.is_alive(), "the call has returned")
        task = f"/proc/self/task/{call.native_id}"
        return "State:\tD" in util.read(f"{task}/status") and function in util.read(f"{task}/stack")

    wait_for(sleeping, f"the call to sleep in {function}")


@case("a region's page list and its entry take one reply", ours=True)
def one_reply():
    pd = Pd(USER)
    for pages in 1, 100, PIECE:
        before = adapter.count("replies")
        pd.owner.user.reg_mr(pd.handle, memory.base_pages(pages * PAGE), pages * PAGE, Access.ALL)
        equal(adapter.count("replies") - before, 1, f"replies for {pages} pages")


@case("a region is invalid when its deregistration returns")
def deregistration():
    owner, peer = pair(USER)
    span = owner.buffer(64)
    mr, key = owner.owner.user.reg_mr(owner.pd.handle, span.start, 64, Access.ALL)
    t4ctl("reply", "mem-write", "silent")
    call = Call(lambda: owner.owner.verbs.destroy(mr))
    adapter.await_pending("mem-write")
    sleeps_in(call, "ib_dereg_mr")
    adapter.answer("mem-write", "ok")
    call.finish()
    peer.post(write(1, span.with_key(key), peer.buffer(64)))
    wait_for(owner.events, "the error of the write")


def make_queue(kind, what):
    return Cq(kind) if what == "CQ" else Srq(Pd(kind))


@for_both("destroying a CQ does not wait for the reply", "CQ", ours=True)
@for_both("destroying an SRQ does not wait for the reply", "SRQ", when=queues.SRQ, ours=True)
def destroying(kind, what):
    queue = make_queue(kind, what)
    t4ctl("reply", "resource", "silent")
    call = Call(lambda: consumer(kind).verbs.destroy(queue.handle))
    adapter.await_pending("resource")
    call.finish()
    equal(pool("SRQS"), int(what == "SRQ"), "SRQs in use before the reply")
    # The emulator objects to a queue whose id it still knows.
    for _ in range(3 * PENDING):
        make_queue(kind, what)
    equal(driver.health()["QUARANTINED"], 0, "objects in quarantine")
    adapter.answer("resource", "ok")


@case("beyond 16 releases, destroying waits", ours=True)
def bounded():
    verbs = consumer(USER).verbs
    *early, last = (Cq(USER) for _ in range(PENDING + 1))
    t4ctl("reply", "resource", *["silent"] * (PENDING + 1))
    for cq in early:
        verbs.destroy(cq.handle)
    call = Call(lambda: verbs.destroy(last.handle))
    adapter.await_pending("resource", PENDING + 1)
    sleeps_in(call, "uverbs_free_cq")
    for _ in range(PENDING + 1):
        adapter.answer("resource", "ok")
    call.finish()


def waits_for_release(name, victim, make):
    """The pool is used up. What make() needs comes back with the reply to the victim's reset."""
    driver.clear_stats()
    t4ctl("reply", "resource", "silent")
    consumer(USER).verbs.destroy(victim.handle)
    call = Call(make)
    sleeps_in(call, "flush_workqueue")
    adapter.answer("resource", "ok")
    call.finish()
    equal(pool(name, FAIL), 0, f"the Fail column of {name}")
    with fails_with(ENOMEM, "making one more"):
        make()
    equal(pool(name, FAIL), 1, f"the Fail column of {name} after a real failure")


@case("a create waits for the last queue id", ours=True, when=SMALL, seconds=600)
def last_queue_id():
    waits_for_release("QID", fill(lambda: Cq(USER, 1))[0], lambda: Cq(USER, 1))


@case("a create waits for the last SRQ", ours=True, when=queues.SRQ, seconds=600)
def last_srq():
    pd = Pd(USER)
    waits_for_release("SRQS", fill(lambda: Srq(pd))[0], lambda: Srq(pd))


@case("a create waits for the last RQT memory", ours=True, when=queues.SRQ, seconds=600)
def last_rqt():
    pd, cq, depth = Pd(USER), Cq(USER), 8000
    victim = Srq(pd, depth)

    def make():
        return Qp(USER, QpShape(1, depth), pd=pd, cq=cq)

    fill(make)
    waits_for_release("RQTMEM", victim, make)


@case("a release that is refused goes into quarantine", ours=True)
def refused():
    util.cleanup.callback(driver.bring_up)
    util.cleanup.callback(driver.probe_again)
    cq = Cq(KERNEL)
    t4ctl("reply", "resource", "EIO")
    cq.owner.verbs.destroy(cq.handle)
    settles(lambda: driver.health()["QUARANTINED"], 1, "objects in quarantine")
    cq.owner.verbs.close()


@case("unloading waits for a release", ours=True)
def unloading():
    util.cleanup.callback(driver.load)
    cq, log = Cq(KERNEL), kernel.Log()
    t4ctl("reply", "resource", "silent")
    cq.owner.verbs.close()
    adapter.await_pending("resource")
    call = Call(lambda: util.run("rmmod", "iw_cxgb4"))
    wait_for(lambda: not driver.present(), "the device to go")
    adapter.answer("resource", "ok")
    call.finish()
    equal(log.matching("leaking|has not answered"), [], "complaints")


def control_queue_stops():
    """How often cxgb4 has found a control queue full."""
    text = util.read(driver.nic_debugfs("sge_qinfo"))
    tables = re.findall(r"^QType: +Control.*?\n\n", text + "\n", re.MULTILINE | re.DOTALL)
    rows = re.findall(r"^TxQFull:(.*)", "".join(tables), re.MULTILINE)
    check(rows, "sge_qinfo shows no control queue")
    return sum(int(word) for row in rows for word in row.split())


@case("a large registration leaves room in the control queue", 1, when=LONG_LISTS)
@case("two large registrations leave room in the control queue", 2, when=LONG_LISTS)
def room_for_opens(threads):
    pd, size = Pd(USER), 16 * PIECE * PAGE
    start, stops = memory.base_pages(size), control_queue_stops()
    t4ctl("stall", "ctrl", "on")
    calls = []
    for _ in range(threads):
        calls.append(Call(lambda: pd.owner.user.reg_mr(pd.handle, start, size, Access.ALL)))
        sleeps_in(calls[-1], "reg_mr")
    equal(control_queue_stops(), stops, "times that the control queue was full")
    t4ctl("stall", "ctrl", "off")
    for call in calls:
        call.finish()
    equal(control_queue_stops(), stops, "times that the control queue was full, in the end")


@case("a long page list that is refused half way leaves nothing behind", when=LONG_LISTS)
def refused_half_way():
    pd, size = Pd(USER), 80 * PIECE * PAGE
    start, before = memory.base_pages(size), pool("PBLMEM")
    t4ctl("reply", "mem-write", "ok", "EIO")
    with fails_with(EIO, "registering"):
        pd.owner.user.reg_mr(pd.handle, start, size, Access.NONE)
    equal(pool("PBLMEM"), before, "PBLMEM in use")
    exchange(*pair(USER))


main(queues.use_kernel_queue_ids)
