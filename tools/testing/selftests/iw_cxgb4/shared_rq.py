#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Shared receive queues."""

from errno import E2BIG, EINVAL, ENOMEM

from lib import adapter, cm, queues
from lib.adapter import t4ctl
from lib.ktap import case, main
from lib.util import equal, fails_with, settles, wait_for
from lib.verbs import KERNEL, USER, Pd, Qp, Srq, connect, for_both, same, send
from lib.work import Event, Status


def attached(kind, srq):
    """A sender, and a receiver on the SRQ."""
    return connect(Qp(kind), Qp(kind, srq=srq))


def deliver(a, b, inbox):
    message = a.buffer(inbox.sge.length)
    a.complete(send(1, message))
    equal(b.expect(inbox.id)[0].qp, b.number, "the receiving QP")
    same(inbox.get(), message.get(), "the message")


@for_both("a chip without SRQs refuses one", when=not queues.SRQ)
def unsupported(kind):
    with fails_with(EINVAL, "making an SRQ"):
        Srq(Pd(kind))


@for_both("two QPs take buffers in turn, across the ring's end", when=queues.SRQ)
def shared(kind):
    srq = Srq(Pd(kind))
    links = [attached(kind, srq) for _ in range(2)]
    posted = [srq.receive(32) for _ in range(srq.depth)]
    with fails_with(ENOMEM, "posting to a full SRQ"):
        srq.receive(32)
    for turn in range(40):
        deliver(*links[turn % 2], posted.pop(0))
        posted.append(srq.receive(32))
    with fails_with(E2BIG, "making a huge SRQ"):
        Srq(srq.pd, 1 << 16)


@for_both("buffers that complete out of order are not lost", when=queues.SRQ)
def out_of_order(kind):
    srq = Srq(Pd(kind))
    slow, fast = (attached(kind, srq) for _ in range(2))
    first, *posted = (srq.receive(32) for _ in range(8))
    slow[0].complete(send(1, slow[0].buffer(32)))
    for _ in range(5):
        deliver(*fast, posted.pop(0))
        posted.append(srq.receive(32))
    slow[1].expect(first.id)
    for _ in range(20):
        deliver(*fast, posted.pop(0))
        posted.append(srq.receive(32))


@for_both("a receive that is held back has the index of its posting", when=queues.SRQ)
def held_back(kind):
    srq = Srq(Pd(kind))
    slow, fast = (attached(kind, srq) for _ in range(2))
    trace = adapter.Trace()
    first, *posted = (srq.receive(32) for _ in range(2))
    slow[0].complete(send(1, slow[0].buffer(32)))
    deliver(*fast, posted.pop(0))
    posted += [srq.receive(32) for _ in range(3)]
    slow[1].expect(first.id)
    posted.append(srq.receive(32))
    for inbox in posted:
        deliver(*fast, inbox)
    indices = [request["wrid_low"] for request in trace.all("RECV")]
    equal(indices, [0, 1, 2, 2, 2, 5], "the requests' indices")


@for_both("the limit raises its event once", when=queues.SRQ, ours=True)
def limit(kind):
    srq = Srq(Pd(kind))
    a, b = attached(kind, srq)
    posted = [srq.receive(8) for _ in range(6)]
    a.owner.verbs.limit_srq(srq.handle, 4)
    for left in reversed(range(6)):
        deliver(a, b, posted.pop(0))
        expected = [Event.SRQ_LIMIT_REACHED] * (left < 4)
        settles(lambda: a.owner.events(srq.handle, 0), expected, f"events with {left} left")


@case("user: a QP in error has reached its final WQE", USER, when=queues.SRQ, ours=True)
@case("kernel: a QP in error has reached its last WQE", KERNEL, when=queues.SRQ)
def last_wqe(kind):
    srq = Srq(Pd(kind))
    (_, b), other = attached(kind, srq), attached(kind, srq)
    inbox = srq.receive(8)
    b.move_to("ERR")
    queues.wait_until_unbound(b)
    settles(b.events, [Event.QP_LAST_WQE_REACHED], "events")
    b.cq.expect_empty()
    deliver(*other, inbox)


def by_consumer(qp):
    qp.move_to("ERR")


def by_adapter(qp):
    t4ctl("abort", queues.tid(qp))


@for_both("the final event follows the taken buffer, once", when=queues.SRQ, ours=True)
def final_event(kind):
    srq = Srq(Pd(kind))
    for end, held in (by_consumer, "abort-rpl"), (by_adapter, "tcb-rpl"):
        (_, b), inbox = attached(kind, srq), srq.receive(8)
        t4ctl("set", "srq-index", "off" if end is by_adapter else "on")
        t4ctl("srq-cache", queues.tid(b))
        t4ctl("hold", held)
        end(b)
        adapter.await_held(held)
        b.state()
        equal((b.events(), b.cq.poll()), ([], []), f"what is there early, {end.__name__}")
        t4ctl("release", held)
        wait_for(b.events, "the event")
        equal([done[:2] for done in b.cq.poll()], [(inbox.id, Status.FLUSHED)], "completions")
        for state in "ERR", "INIT", "ERR":
            b.move_to(state)
        equal(b.events(), [Event.QP_LAST_WQE_REACHED], "events")
        t4ctl("release")


@for_both("every way into error brings the final event, last", when=queues.SRQ, ours=True)
def ways_to_error(kind):
    srq, crc_error = Srq(Pd(kind)), 0x10
    for command, first in (
        (("abort",), []),
        (("terminate",), [Event.QP_REQ_ERR]),
        (("error", crc_error), [Event.QP_FATAL]),
    ):
        _, b = attached(kind, srq)
        t4ctl(command[0], queues.tid(b), *command[1:])
        settles(b.events, [*first, Event.QP_LAST_WQE_REACHED], f"events after {command[0]}")
    closed, unused = attached(kind, srq), Qp(kind, srq=srq)
    cm.close(*(qp.id for qp in closed))
    for qp in closed[1], unused:
        equal(qp.events(), [], "events of an idle QP")
        qp.move_to("ERR")
        settles(qp.events, [Event.QP_LAST_WQE_REACHED], "events")


@for_both("an abort flushes the cached buffer, named by the TCB", False, when=queues.SRQ)
@for_both("an abort flushes the cached buffer, named by the message", True, when=queues.SRQ)
def cached(kind, named):
    srq = Srq(Pd(kind))
    (a, b), other = attached(kind, srq), attached(kind, srq)
    posted = [srq.receive(8) for _ in range(4)]
    deliver(a, b, posted[0])
    trace = adapter.Trace()
    t4ctl("set", "srq-index", "on" if named else "off")
    t4ctl("srq-cache", queues.tid(b))
    t4ctl("abort", queues.tid(b))
    b.expect(posted[1].id, status=Status.FLUSHED)
    queues.wait_until_unbound(b)
    b.cq.expect_empty()
    equal(len(trace.lines("GET_TCB")), int(not named), "reads of the TCB")
    for inbox in posted[2:]:
        deliver(*other, inbox)


main(queues.use_kernel_queue_ids)
