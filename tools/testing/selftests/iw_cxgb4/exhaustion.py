#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""What runs out or fails gives an error, is counted, and leaves the device usable."""

import os
from errno import E2BIG, EINVAL, EIO, ENOMEM

from lib import adapter, cm, commands, driver, kernel, memory, queues, util, verbs
from lib.adapter import t4ctl
from lib.ktap import case, main
from lib.util import check, cleanup, equal, fails_with, settles
from lib.verbs import KERNEL, USER, Cq, Pd, Qp, Srq, consumer, exchange, for_both, pair, read, same
from lib.work import PAGE, Access, QpShape

CURRENT, FAIL = 1, 3
DMA_DEBUG = "/sys/kernel/debug/dma-api"


def exhaust(pool, kind, make, code=ENOMEM, fill=0.5):
    """make() returns a handle. It must fail, but only once that much of the pool is in use."""
    a, b = pair(kind)
    driver.clear_stats()
    made = []
    with fails_with(code, f"running out of {pool}"):
        for _ in range(1 << 17):
            made.append(make())
    total, current, _, failures = driver.stats()[pool]
    check(current >= total * fill, f"{pool} ran out at {current} of {total}")
    equal(failures, 1, f"the Fail column of {pool}")
    exchange(a, b)
    a.owner.verbs.destroy(made.pop())
    made.append(make())
    for handle in made:
        a.owner.verbs.destroy(handle)
    exchange(*pair(kind))


@case("slow: protection domains", ours=True, seconds=1500)
def protection_domains():
    kernel = consumer(KERNEL).kernel
    exhaust("PDID", KERNEL, lambda: kernel.alloc_pd()[0], EINVAL, fill=0.99)


@case("queue ids, by CQs", ours=True, seconds=600)
def cq_ids():
    # The kernel would keep the ids.
    cleanup.callback(driver.load)
    cleanup.callback(consumer(KERNEL).verbs.close)
    exhaust("QID", KERNEL, lambda: Cq(KERNEL, 1).handle, fill=0.99)


@case("queue ids, by QPs", ours=True, seconds=600)
def qp_ids():
    pd, cq = Pd(USER), Cq(USER)
    exhaust("QID", USER, lambda: Qp(USER, QpShape(1, 1), pd=pd, cq=cq).handle, fill=0.99)


@case("slow: stags", ours=True, seconds=1500)
def stags():
    pd = Pd(KERNEL)
    # A DMA MR takes no page list, which would run out first.
    exhaust(
        "TPTMEM", KERNEL, lambda: pd.owner.kernel.get_dma_mr(pd.handle, Access.ALL)[0], fill=0.99
    )


@case("page lists", ours=True, seconds=900)
def page_lists():
    pd, size = Pd(USER), 128 << 20
    address = memory.base_pages(size)
    exhaust("PBLMEM", USER, lambda: pd.owner.user.reg_mr(pd.handle, address, size, Access.NONE)[0])


@for_both("receive queue tables", ours=True)
def receive_tables(kind):
    pd, cq = Pd(kind), Cq(kind)
    exhaust("RQTMEM", kind, lambda: Qp(kind, QpShape(1, 4000), pd=pd, cq=cq).handle)


@case("shared receive queues", when=queues.SRQ, ours=True, seconds=600)
def shared_queues():
    pd = Pd(USER)
    exhaust("SRQS", USER, lambda: Srq(pd).handle, fill=1)


@case("on-chip queues give way to host memory", when=queues.ON_CHIP_QUEUES, ours=True)
def on_chip_queues():
    driver.clear_stats()
    pd, cq, shape = Pd(USER), Cq(USER), QpShape(200, 1)
    made = [Qp(USER, shape, pd=pd, cq=cq)]
    while queues.row(made[-1]).on_chip:
        made.append(Qp(USER, shape, pd=pd, cq=cq))
    check(len(made) > 1, "no queue was on the chip")
    equal(driver.stats()["OCQPMEM"][FAIL], 1, "the Fail column")
    exchange(*verbs.connect(made[-1], Qp(USER)))
    made[0].destroy()
    check(queues.row(Qp(USER, shape, pd=pd, cq=cq)).on_chip, "freed memory was not used again")


@case("incoming read depth", ours=True, seconds=900)
def read_depth():
    # Under revision 2 the client would try a second time.
    driver.set_parameters(mpa_rev=1)
    pd, cq, depth = Pd(USER), Cq(USER, 1000), 32

    def new_qp():
        return Qp(USER, QpShape(1, 1), pd=pd, cq=cq)

    def available():
        return driver.stats()["AVAILABLE IRD"][0]

    links = []
    while available() >= 2 * depth:
        links.append(verbs.connect(new_qp(), new_qp(), depth))
    left = available()
    listener, late = cm.listen(), new_qp()
    verbs.start_connecting(late, listener.port, depth)
    with fails_with(ENOMEM, "accepting"):
        verbs.accept(listener, new_qp(), depth)
    event = late.id.event()
    check(event and event.name != "ESTABLISHED", f"the client's event is {event}")
    for qp in links.pop():
        qp.destroy()
    settles(available, left + 2 * depth, "the available IRD")
    exchange(*verbs.connect(Qp(USER), Qp(USER), depth))


@case("a verb that is refused for a limit says which", ours=True)
def limit_named():
    kernel.wait_for_room_in_log()
    log = kernel.Log()
    # libcxgb4 would refuse this one without asking the kernel.
    fd, _ = commands.open_context()
    cleanup.callback(os.close, fd)
    with fails_with(EINVAL, "making a CQ of a million entries"):
        commands.create_cq(fd, entries=1_000_000)
    log.expect("iw_cxgb4: refused a request for 1000000: max_cqe is 65518$")
    with fails_with(E2BIG, "making a QP of 16,384 sends"):
        Qp(KERNEL, QpShape(1 << 14, 1))
    log.expect(r"iw_cxgb4: refused a request for 16384: max_send_wr is \d+$")


@for_both("registering fails while the adapter refuses")
def refused_writes(kind):
    a, b = pair(kind)
    span = a.buffer(3 * PAGE)

    def used():
        return [driver.stats()[pool][CURRENT] for pool in ("TPTMEM", "PBLMEM")]

    before = used()
    for _ in range(20):
        t4ctl("reply", "mem-write", "EIO")
        with fails_with(EIO, "registering"):
            if kind == USER:
                a.owner.user.reg_mr(a.pd.handle, span.start, 3 * PAGE, Access.ALL)
            else:
                a.owner.kernel.alloc_mr(a.pd.handle, 3)
        equal(used(), before, "TPTMEM and PBLMEM in use")
    source, sink = b.region(64), a.region(64)
    a.complete(read(1, source, sink))
    same(sink.get(), source.get(), "what was read")


@for_both("making a queue fails while the adapter refuses", ours=True)
def refused_queues(kind):
    pd, cq = Pd(kind), Cq(kind)
    for make in lambda: Cq(kind), lambda: Qp(kind, pd=pd, cq=cq):
        t4ctl("reply", "resource", "EIO")
        with fails_with(EIO, "making a queue"):
            make()
    exchange(*pair(kind))


def dma_mistakes():
    if not util.DEBUG_KERNEL:
        return 0
    equal(util.read(f"{DMA_DEBUG}/disabled"), "N\n", "whether DMA debugging has given up")
    return int(util.read(f"{DMA_DEBUG}/error_count"))


@case("registering with each small inline_threshold", ours=True)
def inline_thresholds():
    """The debug kernel checks each use of the DMA API, but logs only the first mistake."""
    mistakes = dma_mistakes()
    a, b = pair(USER)
    for threshold in 0, 1, 16, 31, 32, 33:
        driver.set_parameters(inline_threshold=threshold)
        for pages in 1, 5, 21:
            trace = adapter.Trace()
            source, sink = b.region(pages * PAGE - 8), a.region(pages * PAGE - 8)
            a.complete(read(1, source, sink))
            same(sink.get(), source.get(), "what was read")
        fetched = any(" dma=" in line for line in trace.lines("PBL_WRITE"))
        equal(fetched, queues.DSGL, "use of a DSGL")
    equal(dma_mistakes(), mistakes, "mistakes in using the DMA API")


main(queues.use_kernel_queue_ids)
