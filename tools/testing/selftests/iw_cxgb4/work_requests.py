#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Each kind of work request moves the right bytes, and completes as it should."""

from errno import EINVAL, EMSGSIZE, ENOMEM

from lib import adapter, driver, queues
from lib.ktap import case, main
from lib.util import CHIP, check, equal, fails_with
from lib.verbs import (
    KERNEL,
    Cq,
    Qp,
    Span,
    connect,
    exchange,
    for_both,
    invalidate,
    pair,
    read,
    receive,
    register,
    same,
    send,
    write,
)
from lib.work import (
    MAX_INLINE,
    MAX_SEND_SGES,
    PAGE,
    Access,
    Done,
    Flag,
    Op,
    QpShape,
    Refused,
    Status,
)

INLINE = Flag.SIGNALLED | Flag.INLINE


def joined(spans):
    return b"".join(span.get() for span in spans)


def refusal(post, *requests):
    try:
        post(*requests)
    except Refused as error:
        return error.errno, error.index
    return None


def is_registered(key):
    """As the driver reads it back from the adapter."""
    with open(driver.debugfs("stags")) as rows:
        row = next(row for row in rows if row.startswith(f"stag: idx {key & ~0xFF:#x} "))
    return " state 1 " in row


@for_both("sends of many lengths")
def sends(kind):
    a, b = pair(kind)
    for length in 1, 63, 1500, 70000:
        inbox, message = b.receive(length + 8), a.buffer(length)
        beyond = inbox.get()[length:]
        equal(a.complete(send(1, message)).op, Done.SEND, "opcode")
        (done,) = b.expect(inbox.id)
        equal((done.op, done.length, done.qp), (Done.RECV, length, b.number), "the receive")
        same(inbox.get(), message.get() + beyond, "the message")
    exchange(b, a)


@for_both("the longest gather and scatter lists, across the rings' ends")
def lists(kind):
    a, b = pair(kind, QpShape(7, 7))
    for count in [MAX_SEND_SGES, 3, 8] * 6:
        parts = [a.buffer(24) for _ in range(count)]
        inbox = [b.buffer(6 * count) for _ in range(4)]
        b.post_receives(receive(2, *inbox))
        a.complete(send(1, *parts))
        b.expect(2)
        same(joined(inbox), joined(parts), "the message")


@for_both("inline sends and writes, across the ring's end")
def inline(kind):
    a, b = pair(kind, QpShape(7, 7))
    target = b.region(MAX_INLINE)
    for length in [2, 24, 25, 100, MAX_INLINE] * 3:
        inbox = b.receive(length)
        parts = [a.buffer(1).with_key(0xBAD), a.buffer(length - 1).with_key(0xBAD)]
        data = joined(parts)
        a.post(write(1, target, *parts, flags=INLINE))
        a.post(send(2, *parts, flags=INLINE))
        parts[1].put(bytes(length - 1))
        a.expect(1, 2)
        b.expect(inbox.id)
        same(inbox.get(), data, "the message")
        same(target.get()[:length], data, "what was written")


@for_both("sends and writes of no bytes")
def empty(kind):
    a, b = pair(kind)
    target = b.region(8)
    before = target.get()
    a.complete(write(1, target))
    for spans in (), (a.buffer(0),):
        inbox = b.receive(8)
        a.complete(send(2, *spans))
        equal(b.expect(inbox.id)[0].length, 0, "length")
    same(target.get(), before, "the target")


@for_both("writes and reads")
def writes_and_reads(kind):
    a, b = pair(kind)
    target, sink = b.region(100_000), a.region(100_000)
    for offset, length in (0, 4), (4093, 9), (5, 70_000):
        expected = bytearray(target.get())
        parts = [a.buffer(3), a.buffer(length - 3)]
        expected[offset : offset + length] = joined(parts)
        equal(a.complete(write(1, target.part(offset, length), *parts)).op, Done.WRITE, "opcode")
        done = a.complete(read(2, target.part(offset, length), sink.part(7, length)))
        equal((done.op, done.length), (Done.READ, length), "the read")
        same(target.get(), bytes(expected), "what was written")
        same(sink.part(7, length).get(), joined(parts), "what was read")
    b.cq.expect_empty()


@for_both("a read of no bytes")
def empty_read(kind):
    a, b = pair(kind)
    nothing = a.buffer(0)
    equal(a.complete(read(1, nothing, nothing)).length, 0, "length")
    exchange(a, b)


@for_both("a read with no scatter list", ours=True)
def read_without_list(kind):
    a, b = pair(kind)
    done = a.complete(read(1, a.buffer(0)))
    equal((done.op, done.length), (Done.READ, 0), "the read")
    exchange(a, b)


@for_both("unsignalled requests complete on a QP that signals all", True)
@for_both("unsignalled requests are silent, and give their room back", False)
def unsignalled(kind, signal_all):
    a, b = pair(kind, QpShape(7, 7, signal_all=signal_all))
    target, sink, message = b.region(64), a.region(64), a.buffer(64)
    for _ in range(6):
        inbox = b.receive(64)
        a.post(send(1, message, flags=Flag.NONE), write(2, target, message, flags=Flag.NONE))
        a.post(read(3, target, sink, flags=Flag.NONE), read(4, target, sink))
        a.expect(*([1, 2, 3, 4] if signal_all else [4]))
        b.expect(inbox.id)
    a.cq.expect_empty()
    same(sink.get(), message.get(), "what was read")


@for_both("a fenced send waits for the read before it")
def fence(kind):
    a, b = pair(kind)
    source, sink, inbox = b.region(50_000), a.region(50_000), b.receive(50_000)
    a.post(read(1, source, sink), send(2, sink, flags=Flag.SIGNALLED | Flag.FENCE))
    a.expect(1, 2)
    b.expect(inbox.id)
    same(inbox.get(), source.get(), "the forwarded data")


@for_both("an armed CQ notifies once, on each vector")
def arming(kind):
    a, b = connect(Qp(kind, cq=Cq(kind, vector=1)), Qp(kind))
    exchange(a, b)
    for turn in 1, 2:
        a.cq.arm()
        b.cq.arm()
        for _ in range(2):
            exchange(a, b)
            a.cq.expect_notifications(turn)
            b.cq.expect_notifications(turn)


@case("kernel: arming tells of completions that are waiting")
def missed_events():
    a, b = pair(KERNEL)
    # This takes the entry that the ready-to-receive message has left.
    exchange(a, b)
    check(not a.cq.arm(), "an empty CQ has missed an event")
    a.post(write(1, b.region(8), a.buffer(8)))
    a.cq.expect_notifications(1)
    check(a.cq.arm(), "no missed event was reported")


@for_both("a CQ armed for solicited completions sleeps through others")
def solicited(kind):
    a, b = pair(kind)
    b.cq.arm(solicited_only=True)
    exchange(a, b)
    equal(b.cq.notifications(), 0, "notifications")
    inbox = b.receive(8)
    a.complete(send(1, a.buffer(8), flags=Flag.SIGNALLED | Flag.SOLICITED))
    b.cq.expect_notifications(1)
    b.expect(inbox.id)


@for_both("a chain is posted up to the request that is wrong")
def wrong_requests(kind):
    a, b = pair(kind)
    target, byte = b.region(8), a.buffer(1)
    wrong = [
        (send(2, *[byte] * (MAX_SEND_SGES + 1)), EINVAL),
        (read(2, target, byte, byte), EINVAL),
        (send(2, a.buffer(MAX_INLINE + 32), flags=INLINE), EMSGSIZE),
        (send(2, byte)._replace(op=Op.FETCH_AND_ADD), EINVAL),
        (send(2, byte)._replace(op=Op.SEND_WITH_IMM), EINVAL),
    ]
    if not queues.WRITE_WITH_IMM:
        wrong.append((write(2, target, byte)._replace(op=Op.WRITE_WITH_IMM), EINVAL))
    for request, code in wrong:
        # After a single good request, libcxgb4 would hand a T5 or T6 the refused one.
        chain = write(0, target, byte), write(1, target, byte), request, write(3, target, byte)
        equal(refusal(a.post, *chain), (code, 2), f"errno and index for {request.op.name}")
        a.expect(0, 1)
    equal(refusal(a.post_receives, receive(4, *[byte] * 5)), (EINVAL, 0), "a long scatter list")
    exchange(a, b)
    exchange(b, a)


@for_both("full queues refuse, and recover")
def full(kind):
    a, b = pair(kind, QpShape(9, 9))
    message, inbox = a.buffer(8), b.buffer(8)
    receives = [receive(n, inbox) for n in range(b.receive_depth + 1)]
    equal(refusal(b.post_receives, *receives), (ENOMEM, b.receive_depth), "receives")
    sends = [send(n, message) for n in range(a.send_depth + 1)]
    equal(refusal(a.post, *sends), (ENOMEM, a.send_depth), "sends")
    a.expect(*range(a.send_depth))
    b.expect(*range(b.receive_depth))
    exchange(a, b)


@case("kernel: full queues can be drained before the adapter has confirmed the abort")
def drain_when_full():
    a, b = connect(Qp(KERNEL, QpShape(7, 7), receive_cq=Cq(KERNEL)), Qp(KERNEL))
    target, data = b.region(8), a.buffer(8)
    a.post_receives(*(receive(n, data) for n in range(a.receive_depth)))
    a.post(*(write(n, target, data, flags=Flag.NONE) for n in range(a.send_depth)))
    adapter.t4ctl("hold", "abort-rpl")
    a.move_to("ERR")
    a.post_receives(receive(a.receive_depth))
    a.post(write(a.send_depth, target))
    adapter.await_held("abort-rpl")
    adapter.t4ctl("release", "abort-rpl")
    a.receive_cq.expect(*range(a.receive_depth + 1), status=Status.FLUSHED)
    a.cq.expect(*range(a.send_depth + 1), status=Status.FLUSHED)


@case("kernel: setting a sequence number is harmless", when=CHIP == "t4")
def sequence_number():
    a, b = pair(KERNEL)
    a.owner.kernel.set_psn(a.handle, 0)
    exchange(a, b)


@for_both("a write with immediate data", when=queues.WRITE_WITH_IMM)
def write_with_immediate(kind):
    a, b = pair(kind)
    target, inbox, data = b.region(5000), b.receive(0), a.buffer(5000)
    request = write(1, target, data)._replace(op=Op.WRITE_WITH_IMM, extra=0x01020304)
    equal(a.complete(request).op, Done.WRITE, "opcode")
    (done,) = b.expect(inbox.id)
    equal((done.op, done.immediate), (Done.RECV_WITH_IMM, 0x01020304), "the receive")
    same(target.get(), data.get(), "what was written")


@for_both("a write and a 16-byte send, in one request where the firmware can")
def write_and_send(kind):
    trace = adapter.Trace()
    a, b = pair(kind, QpShape(7, 7))
    target = b.region(4000)
    flags = [(Flag.NONE, Flag.SIGNALLED), (Flag.SIGNALLED, INLINE)] * 4
    for write_flags, send_flags in flags:
        inbox, reply, parts = b.receive(16), a.buffer(16), [a.buffer(1000) for _ in range(4)]
        a.post(write(1, target, *parts, flags=write_flags), send(2, reply, flags=send_flags))
        a.expect(*([1, 2] if write_flags else [2]))
        b.expect(inbox.id)
        same(target.get() + inbox.get(), joined([*parts, reply]), "what arrived")
    equal(len(trace.lines("WRITE_CMPL")), len(flags) * queues.WRITE_COMPLETION, "joint requests")


def scattered(qp, mr, pages, page_size):
    """Maps pages in falling order, the first and the last in part. Returns the parts too."""
    memory = qp.buffer(pages * page_size, page_size)
    parts = [memory.part(n * page_size, page_size) for n in reversed(range(pages))]
    parts[0] = parts[0].part(100, page_size - 100)
    parts[-1] = parts[-1].part(0, parts[-1].sge.length - 50)
    mapped, sge = qp.owner.kernel.map_mr(mr, page_size, [part.sge[:2] for part in parts])
    equal((mapped, sge.length), (pages, pages * page_size - 150), "parts and bytes mapped")
    return Span(qp.owner, 0, sge), parts


@case("kernel: fast registration of 64 KiB pages", 3, 65536)
@case("kernel: fast registration of 128 pages, by DSGL", 128, 4096, when=queues.DSGL)
@case("kernel: fast registration of 33 pages, by DSGL", 33, 4096, when=queues.DSGL)
@case("kernel: fast registration of 32 pages", 32, 4096)
@case("kernel: fast registration of 2 pages", 2, PAGE)
@case("kernel: fast registration of 1 page", 1, PAGE)
def fast_registration(pages, page_size):
    trace = adapter.Trace()
    a, b = pair(KERNEL, QpShape(7, 7))
    mr, _ = b.owner.kernel.alloc_mr(b.pd.handle, pages)
    data = a.buffer(pages * page_size - 150)
    rounds = 2 if pages > 32 else 8
    for _ in range(rounds):
        region, parts = scattered(b, mr, pages, page_size)
        equal(b.complete(register(1, mr, region.sge.key)).op, Done.REG_MR, "opcode")
        check(is_registered(region.sge.key), "the region is not valid")
        inbox = b.receive(0)
        a.post(write(2, region, data), send(3, a.buffer(0)))
        a.expect(2, 3)
        b.expect(inbox.id)
        same(joined(parts), data.get(), "what was written")
        equal(b.complete(invalidate(4, region.sge.key)).op, Done.LOCAL_INV, "opcode")
        check(not is_registered(region.sge.key), "the region is still valid")
    by_entry = queues.TPTE_REQUEST and pages <= 2
    requests = trace.lines("FAST_REG_TPTE" if by_entry else "FAST_REG")
    equal(len(requests), rounds, "requests of the expected form")
    equal({" dma=" in line for line in requests}, {pages > 32}, "use of a DSGL")


@case("kernel: a fast registration's limits")
def registration_limits():
    a = Qp(KERNEL)
    verbs = a.owner.kernel
    with fails_with(EINVAL, "too many pages"):
        verbs.alloc_mr(a.pd.handle, (128 if queues.DSGL else 32) + 1)
    mr, _ = verbs.alloc_mr(a.pd.handle, 4)
    memory = a.buffer(12 * PAGE, PAGE)
    parts = [(memory.start + 2 * n * PAGE, PAGE) for n in range(6)]
    mapped, sge = verbs.map_mr(mr, PAGE, parts)
    equal((mapped, sge.length), (4, 4 * PAGE), "parts and bytes that fit")


@case("kernel: a send invalidates the peer's region, alone", False)
@case("kernel: a send invalidates the peer's region, after a write", True)
def remote_invalidation(with_write):
    a, b = pair(KERNEL)
    mr, _ = b.owner.kernel.alloc_mr(b.pd.handle, 2)
    for _ in range(2):
        region, _ = scattered(b, mr, 2, PAGE)
        key = region.sge.key
        b.complete(register(1, mr, key))
        inbox = b.receive(16)
        first = [write(2, region, a.buffer(64), flags=Flag.NONE)] * with_write
        a.post(*first, send(3, a.buffer(16), invalidate=key))
        a.expect(3)
        equal(b.expect(inbox.id)[0].invalidated, key, "the invalidated key")
        check(not is_registered(key), "the region is still valid")


@case("kernel: a read invalidates its sink")
def read_with_invalidation():
    a, b = pair(KERNEL)
    source, sink = b.region(6000), a.region(6000)
    equal(a.complete(read(1, source, sink)._replace(op=Op.READ_WITH_INV)).op, Done.READ, "opcode")
    same(sink.get(), source.get(), "what was read")
    check(not is_registered(sink.sge.key), "the sink is still valid")


@case("kernel: the DMA MR reaches memory by its bus address")
def dma_mr():
    a, b = pair(KERNEL)
    keys = {qp: qp.owner.kernel.get_dma_mr(qp.pd.handle, Access.ALL)[1] for qp in (a, b)}
    target, sink, data = (qp.buffer(9000).with_key(keys[qp]) for qp in (b, a, a))
    a.post(write(1, target, data), read(2, target, sink))
    a.expect(1, 2)
    same(target.get() + sink.get(), data.get() * 2, "what was written and read")


main(queues.use_kernel_queue_ids)
