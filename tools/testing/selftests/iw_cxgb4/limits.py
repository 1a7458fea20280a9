#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Each limit that the device advertises can be used to the full, and one more is refused."""

import json
from collections.abc import Callable
from errno import E2BIG, EINVAL, ENOMEM
from functools import cache, partial
from itertools import batched
from typing import NamedTuple

from lib import abi, cm, driver, memory, queues, util
from lib.adapter import t4ctl
from lib.ktap import case, main
from lib.util import OURS, attempt, check, equal, fails_with, run
from lib.verbs import (
    KERNEL,
    USER,
    Cq,
    Pd,
    Qp,
    Span,
    Srq,
    connect,
    consumer,
    exchange,
    for_both,
    pair,
    read,
    receive,
    register,
    same,
    send,
    write,
)
from lib.work import MAX_INLINE, MAX_SEND_SGES, PAGE, Access, Flag, QpShape, Sge

# Requests that are posted by one call.
CHAIN = 100


@cache
def device():
    return consumer(USER).user.query_device()


def post_receives(post, count, span):
    for ids in batched(range(count), CHAIN, strict=False):
        post([receive(id_, span) for id_ in ids])


def send_all(sender, count):
    """Has that many sends outstanding at once."""
    message = sender.buffer(8)
    t4ctl("stall", "sq", sender.number, "on")
    for ids in batched(range(count), CHAIN, strict=False):
        sender.post(*(send(id_, message) for id_ in ids))
    t4ctl("stall", "sq", sender.number, "off")
    sender.expect(*range(count))


def queue_depth(kind, depth):
    a = Qp(kind, QpShape(depth, 1), cq=Cq(kind, depth))
    b = Qp(kind, QpShape(1, depth), cq=Cq(kind, depth))
    connect(a, b)
    post_receives(lambda chain: b.post_receives(*chain), depth, b.buffer(8))
    send_all(a, depth)
    b.expect(*range(depth))


def shared_depth(kind, depth):
    srq = Srq(Pd(kind), depth)
    a = Qp(kind, QpShape(depth, 1), cq=Cq(kind, depth))
    b = Qp(kind, cq=Cq(kind, depth), srq=srq)
    connect(a, b)
    post_receives(partial(b.owner.verbs.post_recv, 0, srq.handle), depth, b.buffer(8))
    send_all(a, depth)
    b.expect(*range(depth))


def completions(kind, entries):
    """The CQ is polled only when it is full."""
    cq, depth = Cq(kind, entries), 4000
    ours, theirs, shape = Pd(kind), Pd(kind), QpShape(depth, 1)
    batches = list(batched(range(entries), depth, strict=False))
    links = [connect(Qp(kind, shape, pd=ours, cq=cq), Qp(kind, pd=theirs)) for _ in batches]
    target, message = links[0][1].region(8), ours.buffer(8)
    # Each connection has left an entry of its own, for which the largest CQ has no room to spare.
    # Polling consumes those, and arming returns them to the adapter.
    cq.expect_empty()
    cq.arm()
    for (sender, peer), ids in zip(links, batches, strict=True):
        inbox = peer.receive(8)
        for chain in batched(ids[:-1], CHAIN, strict=False):
            sender.post(*(write(id_, target, message) for id_ in chain))
        sender.post(send(ids[-1], message))
        peer.expect(inbox.id)
    equal(sorted(done.id for done in cq.take(entries)), list(range(entries)), "completions")


def gather(kind, count):
    a, b = pair(kind, QpShape(send_sges=count))
    pieces, inbox = [a.buffer(5) for _ in range(count)], b.receive(5 * count)
    a.complete(send(1, *pieces))
    b.expect(inbox.id)
    same(inbox.get(), b"".join(piece.get() for piece in pieces), "the message")


def scatter(a, b, post, count):
    pieces, message = [b.buffer(5) for _ in range(count)], a.buffer(5 * count)
    post([receive(1, *pieces)])
    a.complete(send(2, message))
    b.expect(1)
    same(b"".join(piece.get() for piece in pieces), message.get(), "the message")


def receive_sges(kind, count):
    a, b = pair(kind, QpShape(receive_sges=count))
    scatter(a, b, lambda chain: b.post_receives(*chain), count)


def shared_sges(kind, count):
    srq = Srq(Pd(kind), sges=count)
    a, b = connect(Qp(kind), Qp(kind, srq=srq))
    scatter(a, b, partial(b.owner.verbs.post_recv, 0, srq.handle), count)


def read_sges(kind, count):
    a, b = pair(kind)
    source, sink = b.region(8 * count), a.region(8 * count)
    a.complete(read(1, source, *(sink.part(8 * n, 8) for n in range(count))))
    same(sink.get(), source.get(), "what was read")


def inline(kind, length):
    a, b = pair(kind, QpShape(inline=length))
    inbox, message = b.receive(length), a.buffer(length)
    a.complete(send(1, message, flags=Flag.SIGNALLED | Flag.INLINE))
    b.expect(inbox.id)
    same(inbox.get(), message.get(), "the message")


def reads(kind, depth):
    shape = QpShape(depth, 1)
    a, b = connect(Qp(kind, shape), Qp(kind, shape), depth)
    source, sink = b.region(depth), a.region(depth)
    t4ctl("stall", "reads", a.number, "on")
    a.post(*(read(n, source.part(n, 1), sink.part(n, 1)) for n in range(depth)))
    t4ctl("stall", "reads", a.number, "off")
    a.expect(*range(depth))
    same(sink.get(), source.get(), "what was read")


def vectors(kind, count):
    for vector in range(count):
        cq = Cq(kind, vector=vector)
        a, b = connect(Qp(kind, cq=cq), Qp(kind))
        cq.arm()
        exchange(a, b)
        cq.expect_notifications(1)


def fast_pages(kind, pages):
    a, b = pair(kind)
    span = b.buffer(pages * PAGE, PAGE)
    mr, _ = b.owner.kernel.alloc_mr(b.pd.handle, pages)
    _, sge = b.owner.kernel.map_mr(mr, PAGE, [(span.start, pages * PAGE)])
    b.complete(register(1, mr, sge.key))
    source, sink = span._replace(sge=sge).part(pages * PAGE - 64, 64), a.region(64)
    a.complete(read(2, source, sink))
    same(sink.get(), source.get(), "the end of the last page")


def region_size(kind, length):
    """Only the largest regions of T4 and T5 can be pinned in a guest."""
    a, b = pair(kind)
    if length >= 8 << 30:
        try:
            b.owner.user.reg_mr(b.pd.handle, memory.addresses(length), length, Access.ALL)
        except OSError as error:
            if error.errno != ENOMEM:
                raise
        return
    start = memory.huge_pages(8 << 30, distinct=32 * memory.HUGE_PAGE)
    _, key = b.owner.user.reg_mr(b.pd.handle, start, length, Access.ALL)
    source, sink = Span(b.owner, start, Sge(start, length, key)).part(length - 64, 64), a.region(64)
    source.put(b.buffer(64).get())
    a.complete(read(1, source, sink))
    same(sink.get(), source.get(), "the region's last bytes")


def domains(kind, count):
    for _ in range(count):
        consumer(kind).user.alloc_bare_pd()


def cqs(kind, count):
    for _ in range(count):
        Cq(kind, 1)


def qps(kind, count):
    pd, cq = Pd(kind), Cq(kind)
    for _ in range(count):
        Qp(kind, QpShape(1, 1), pd=pd, cq=cq)


def srqs(kind, count):
    pd = Pd(kind)
    for _ in range(count):
        Srq(pd)


def shared_reads(kind, total):
    # Under revision 2 a client whose server has refused would try a second time.
    driver.set_parameters(mpa_rev=1)
    pd, cq = Pd(kind), Cq(kind, 4000)
    most = device().max_qp_rd_atom
    for taken in range(0, total, 2 * most):
        ends = (Qp(kind, QpShape(1, 1), pd=pd, cq=cq) for _ in range(2))
        connect(*ends, min(most, (total - taken + 1) // 2))


class Limit(NamedTuple):
    name: str
    use: Callable[[str, int], None]
    refusal: int
    kinds: tuple[str, ...] = (KERNEL, USER)
    # The limit, if ibv_query_device() does not give it.
    value: Callable[[], int] | None = None
    when: object = True
    # The C driver overstates it, or grants one more.
    ours: bool = False


# It takes minutes to fill the tables of a larger adapter.
SMALL = not util.VENDOR or util.CARD == "t580-so"
LIMITS = (
    Limit("max_qp_wr", queue_depth, E2BIG, when=util.CARD != "t580-so"),
    Limit("max_qp_wr", queue_depth, ENOMEM, when=util.CARD == "t580-so", ours=True),
    Limit("max_srq_wr", shared_depth, E2BIG, when=queues.SRQ),
    Limit("max_cqe", completions, EINVAL),
    Limit("max_send_sge", gather, EINVAL, value=lambda: MAX_SEND_SGES, ours=True),
    Limit("max_sge", receive_sges, EINVAL, ours=True),
    Limit("max_srq_sge", shared_sges, E2BIG, when=queues.SRQ),
    Limit("max_sge_rd", read_sges, EINVAL),
    Limit("max_inline_data", inline, EINVAL, value=lambda: MAX_INLINE),
    Limit("max_qp_rd_atom", reads, EINVAL),
    Limit("max_qp_init_rd_atom", reads, EINVAL, (USER,)),
    Limit("num_comp_vectors", vectors, EINVAL, value=lambda: consumer(USER).user.vectors),
    Limit("fast_reg_pages", fast_pages, EINVAL, (KERNEL,), lambda: 128 if queues.DSGL else 32),
    Limit("max_mr_size", region_size, EINVAL, (USER,), ours=True),
)
# One more of these is tried while the others exist.
COUNTS = (
    Limit("max_pd", domains, EINVAL, ours=True),
    Limit("max_cq", cqs, ENOMEM, when=SMALL, ours=True),
    Limit("max_qp", qps, ENOMEM, when=SMALL, ours=True),
    Limit("max_srq", srqs, ENOMEM, when=queues.SRQ),
    Limit("max_res_rd_atom", shared_reads, ENOMEM, when=SMALL, ours=True),
)
# The attributes that are not limits, and max_mr, which has a case of its own.
OTHERS = (
    *("fw_ver", "node_guid", "sys_image_guid", "vendor_id", "vendor_part_id", "hw_ver"),
    *("device_cap_flags", "page_size_cap", "phys_port_cnt", "max_mr"),
)


def value_of(limit):
    return limit.value() if limit.value else getattr(device(), limit.name)


def size_limit(kind, limit):
    t4ctl("set", "trace", "off")
    with fails_with(limit.refusal, f"one more than {limit.name}"):
        limit.use(kind, value_of(limit) + 1)
    cm.destroy_all()
    limit.use(kind, value_of(limit))


def count_limit(limit):
    t4ctl("set", "trace", "off")
    limit.use(USER, value_of(limit))
    with fails_with(limit.refusal, f"one more than {limit.name}"):
        limit.use(USER, 1)


for row in LIMITS:
    for consumer_kind in row.kinds:
        options = {"when": row.when, "ours": row.ours, "seconds": 600}
        case(f"{consumer_kind}: {row.name}", consumer_kind, row, **options)(size_limit)
for row in COUNTS:
    case(f"count: {row.name}", row, when=row.when, ours=row.ours, seconds=900)(count_limit)


@case("count: max_mr is the size of the TPT, of which 0 is not used", when=util.CARD == "t580-so")
def regions():
    """libcxgb4 indexes a table by it, so it cannot be the number of regions that fit."""
    pd = Pd(KERNEL)
    with fails_with(ENOMEM, "one more region"):
        made = 0
        while True:
            pd.owner.kernel.get_dma_mr(pd.handle, Access.ALL)
            made += 1
    equal(made, device().max_mr - 1, "regions")


@case("page_size_cap: a fast registration can have each page size")
def page_sizes():
    a, b = pair(KERNEL)
    sizes = [1 << bit for bit in range(64) if device().page_size_cap >> bit & 1]
    check(sizes, "no page size is advertised")
    for size in sizes:
        span, sink = b.buffer(64), a.region(64)
        mr, _ = b.owner.kernel.alloc_mr(b.pd.handle, 2)
        _, sge = b.owner.kernel.map_mr(mr, size, [(span.start, 64)])
        b.complete(register(1, mr, sge.key))
        a.complete(read(2, span._replace(sge=sge), sink))
        same(sink.get(), span.get(), f"what was read through a page of {size} bytes")


@case("every attribute that is not 0 is in the table", ours=True)
def nothing_untested():
    tested = {limit.name for limit in LIMITS + COUNTS} | set(OTHERS)
    advertised = {name for name, _ in abi.ibv_device_attr._fields_ if getattr(device(), name)}
    equal(advertised - tested, set(), "attributes without a test")


@for_both("the depths that are granted can be used")
def granted(kind):
    for wanted in 1, 100:
        a, b = pair(kind, QpShape(wanted, wanted))
        depth = min(a.send_depth, b.receive_depth)
        check(depth >= wanted, f"{wanted} requests were asked for, and {depth} granted")
        post_receives(lambda chain, b=b: b.post_receives(*chain), depth, b.buffer(8))
        send_all(a, depth)
        b.expect(*range(depth))


@case("a query returns the sizes that were granted")
def query():
    qp = Qp(USER, QpShape(20, 30, 2, 3, 40, signal_all=True))
    _, initial = qp.owner.user.qp_attributes(qp.handle)
    cap = initial.cap
    sizes = cap.max_send_wr, cap.max_recv_wr, cap.max_send_sge, cap.max_recv_sge
    equal(sizes, (qp.send_depth, qp.receive_depth, 2, 3), "the sizes")
    equal((cap.max_inline_data, initial.sq_sig_all), (MAX_INLINE, 1), "inline data, signalling")


@case("QP counters are refused")
def qp_counters():
    qp, link = Qp(USER), ("link", f"{util.DEVICE}/1")
    for command in ("set", *link, "auto", "type", "on"), ("bind", *link, "lqpn", qp.number):
        done = attempt("rdma", "statistic", "qp", *command)
        check(done.returncode, f"rdma statistic qp {command[0]} has succeeded")
    if OURS:
        (counters,) = json.loads(run("rdma", "-j", "statistic", "show", *link))
        check("ip4InSegs" in counters, "the port has lost its counters")


# The largest CQ is filled through 17 connections.
main(partial(queues.use_kernel_queue_ids, 40))
