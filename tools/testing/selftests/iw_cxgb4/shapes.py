#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Adapters of other shapes: real cards' memory, a long status page, crowded doorbell pages.

Each case exists only with its option of scripts/guest, and runs on both drivers.
"""

import os
import re
from errno import ENOMEM

from lib import adapter, driver, queues, verbs
from lib.ktap import case, main
from lib.util import CARD, DEVICE, OURS, Failure, check, equal, fails_with, run
from lib.verbs import KERNEL, USER, Cq, Pd, Qp, Span, connect, exchange, for_both, pair, read, same
from lib.work import PAGE, Access, QpShape

STATUS_PAGE = int(os.environ.get("T4_STATUS_PAGE") or 64)
QUEUES_PER_PAGE = int(os.environ.get("T4_QUEUES_PER_PAGE") or 0)

# The bytes of the TPT, the PBLs and the RQT, the queue ids, and the IRD.
CARDS = {
    "t5-full": (36_604_800, 91_512_064, 128_116_864, 24_576, 589_824),
    "t580-so": (91_136, 227_840, 318_976, 1_024, 1_024),
}
TOTAL = 0
TPT_ENTRY, PBL_GRANULE, RQT_GRANULE = 32, 256, 1024
SLOT, RQ_SLOTS_PER_WQE = 64, 2
# The queues of a doorbell page that have a segment of their own. The others need a bar2_qid.
SEGMENTS = PAGE // 128


@case("the card's sizes are in stats and in the device's limits", when=CARD)
def sizes():
    stag_bytes, _, rqt_bytes, queue_ids, ird = CARDS[CARD]
    stats = driver.stats()
    pools = "TPTMEM", "PBLMEM", "RQTMEM", "QID", "AVAILABLE IRD"
    equal(tuple(stats[pool][TOTAL] for pool in pools), CARDS[CARD], f"totals of {pools}")
    description = run("ibv_devinfo", "-v", "-d", DEVICE)
    limits = dict(re.findall(r"(max_\w+):\s+(\d+)\n", description))
    names = "max_mr", "max_qp", "max_cq", "max_res_rd_atom"
    # The C driver advertises more QPs than a small card has receive queue tables for.
    qps = min(queue_ids // 2, rqt_bytes // RQT_GRANULE) if OURS else queue_ids // 2
    expected = [stag_bytes // TPT_ENTRY, qps, queue_ids, ird]
    equal([int(limits[name]) for name in names], expected, f"{names}")


def expect_used_up(pool, granule):
    total, current, *_ = driver.stats()[pool]
    equal(current, total // granule * granule, f"bytes of {pool} in use, of {total}")


@case("every whole granule of the card's RQT can be used", when=CARD)
def whole_rqt():
    pd, cq, sender = Pd(USER), Cq(USER), Qp(USER)
    made = []
    # Each depth takes half the RQT entries of the one before, and the last takes one granule.
    for depth in 8000, 4000, 2000, 1000, 500, 250, 125, 60, 30, 15:
        with fails_with(ENOMEM, f"running out of room for {depth} receives"):
            while True:
                made.append(Qp(USER, QpShape(1, depth), pd=pd, cq=cq))
    expect_used_up("RQTMEM", RQT_GRANULE)
    exchange(*connect(sender, made[-1]))


@case("the last granule of the card's page lists carries data", when=CARD == "t580-so")
def whole_pbl():
    a, b = pair(KERNEL)
    # A list of so many pages takes one granule.
    pages = 30
    sink, memory = a.region(pages * PAGE), b.buffer(pages * PAGE, PAGE)
    with fails_with(ENOMEM, "running out of page lists"):
        while True:
            mr, _ = b.owner.kernel.alloc_mr(b.pd.handle, pages)
    expect_used_up("PBLMEM", PBL_GRANULE)
    _, sge = b.owner.kernel.map_mr(mr, PAGE, [memory.sge[:2]])
    b.complete(verbs.register(1, mr, sge.key))
    a.complete(read(2, Span(b.owner, memory.start, sge), sink))
    same(sink.get(), memory.get(), "what was read")


@case("the card's last stag carries data", when=CARD == "t580-so", seconds=600)
def whole_tpt():
    a, b = pair(KERNEL)
    sink, memory, keys = a.region(64), b.buffer(64), []
    with fails_with(ENOMEM, "running out of stags"):
        while True:
            keys.append(b.owner.kernel.get_dma_mr(b.pd.handle, Access.ALL)[1])
    total, current, *_ = driver.stats()["TPTMEM"]
    equal(current, total - TPT_ENTRY, "bytes in use, which are all but those of stag 0")
    equal(max(keys) >> 8, total // TPT_ENTRY - 1, "the highest index")
    a.complete(read(1, memory.with_key(max(keys)), sink))
    same(sink.get(), memory.get(), "what was read")


@for_both("rings end before a status page of 128 bytes", when=STATUS_PAGE == 128)
def long_status_page(kind):
    trace = adapter.Trace()
    a, b = pair(kind, QpShape(7, 7))
    slots = (b.receive_depth + 1) * RQ_SLOTS_PER_WQE
    equal(trace.all("RI_RES")[-1]["eqsize"], slots + STATUS_PAGE // SLOT, "the RQ's eqsize")
    # Each receive takes one slot, so this goes past the end of the RQ.
    for _ in range(slots + 2):
        exchange(a, b)


def without_segment(make, field):
    """Makes queues until the last id in the request, and so the one before, needs a bar2_qid."""
    trace = adapter.Trace()
    for _ in range(QUEUES_PER_PAGE):
        made, request = make(), trace.all("RI_RES")[-1]
        if request[field] % QUEUES_PER_PAGE > SEGMENTS:
            return made
    raise Failure("every queue has a segment")


@for_both("queues that need a bar2_qid carry data and notify", when=QUEUES_PER_PAGE > SEGMENTS)
def crowded_page(kind):
    pd, cq = Pd(kind), without_segment(lambda: Cq(kind), "cqid")
    a = without_segment(lambda: Qp(kind, pd=pd, cq=cq), "eqid")
    check(a.number % QUEUES_PER_PAGE >= SEGMENTS, f"the SQ of QP {a.number} has a segment")
    _, b = connect(a, Qp(kind))
    exchange(b, a)
    cq.arm()
    # A request of one slot would be write-combined, if the queue had a segment.
    exchange(a, b, 1)
    cq.expect_notifications(1)


main(queues.use_kernel_queue_ids)
