#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""When a QP ends, each outstanding request completes once, and in order."""

import random

from lib import adapter, cm, queues
from lib.adapter import t4ctl
from lib.ktap import case, main
from lib.util import check, equal, wait_for
from lib.verbs import (
    KERNEL,
    USER,
    Cq,
    Qp,
    connect,
    exchange,
    for_both,
    pair,
    read,
    receive,
    send,
    write,
)
from lib.work import Flag, QpShape, Status

DRAIN = 999


def expect_flushed(cq, *ids):
    cq.expect(*ids, status=Status.FLUSHED)
    cq.expect_empty()


@for_both("receives are flushed from a connected QP", True)
@for_both("receives are flushed from a QP that never connected", False)
def receives(kind, connected):
    a = Qp(kind)
    b = connect(a, Qp(kind))[1] if connected else None
    posted = [a.receive(8).id for _ in range(a.receive_depth)]
    other = b and b.receive(8).id
    a.move_to("ERR")
    expect_flushed(a.cq, *posted)
    equal(a.state(), "ERR", "state")
    if b:
        expect_flushed(b.cq, other)


@for_both("an orderly close flushes both ends, and leaves them idle")
def orderly(kind):
    a, b = connect(*(Qp(kind, receive_cq=Cq(kind)) for _ in range(2)))
    exchange(a, b)
    posted = {qp: [qp.receive(8).id for _ in range(3)] for qp in (a, b)}
    for qp in a, b:
        qp.receive_cq.arm()
    cm.close(a.id, b.id)
    for qp in a, b:
        qp.receive_cq.expect_notifications(1)
        expect_flushed(qp.receive_cq, *posted[qp])
        qp.cq.expect_empty()
        equal(qp.state(), "INIT", "state")


@case("user: a second flush touches no CQ")
def second_flush():
    a, b = pair(USER)
    inbox = a.receive(8)
    cm.close(a.id, b.id)
    expect_flushed(a.cq, inbox.id)
    before = a.cq.notifications()
    a.cq.arm()
    a.id.destroy()
    a.move_to("ERR")
    equal(a.cq.notifications(), before, "notifications")
    a.cq.expect_empty()


@case("kernel: a drain request notifies an armed CQ once", True)
@case("kernel: a drain request does not notify an unarmed CQ", False)
def drain(armed):
    a = Qp(KERNEL, receive_cq=Cq(KERNEL))
    cqs = a.cq, a.receive_cq
    for cq in cqs if armed else ():
        cq.arm()
    a.move_to("ERR")
    equal([cq.notifications() for cq in cqs], [0, 0], "notifications of an empty flush")
    for id_ in DRAIN, DRAIN + 1:
        a.post(write(id_, a.buffer(0), flags=Flag.NONE))
        a.post_receives(receive(id_))
    for cq in cqs:
        expect_flushed(cq, DRAIN, DRAIN + 1)
        equal(cq.notifications(), int(armed), "notifications")


@case("kernel: an empty flush does not notify of earlier, unsolicited completions")
def empty_flush():
    a, b = pair(KERNEL)
    exchange(a, b)
    a.cq.arm(solicited_only=True)
    inbox = b.receive(8)
    a.post(send(1, a.buffer(8)))
    b.expect(inbox.id)
    cm.close(a.id, b.id)
    equal(a.cq.notifications(), 0, "notifications")
    a.expect(1)


@case("kernel: a drain request posted during a close completes last")
def drain_during_close():
    a, b = pair(KERNEL)
    target, data, inbox = b.region(8), a.buffer(8), b.receive(8)
    a.post(write(1, target, data), write(2, target, data), send(3, data))
    b.expect(inbox.id)
    trace = adapter.Trace()
    t4ctl("hold", "close-rpl", 2)
    a.id.disconnect()
    trace.expect("RI_FINI", tid=queues.tid(a))
    equal(a.state(), "SQD", "state")
    a.post(write(DRAIN, a.buffer(0)))
    t4ctl("release")
    a.id.expect("DISCONNECTED")
    a.expect(1, 2, 3)
    expect_flushed(a.cq, DRAIN)


@case("kernel: a send posted after the firmware has seen the close completes once")
def send_after_close():
    a, b = pair(KERNEL)
    inbox = b.receive(8)
    t4ctl("hold", "close-rpl", 2)
    a.id.disconnect()
    wait_for(lambda: b.state() != "RTS", "the peer to see the close")
    a.post(send(1, a.buffer(8)))
    t4ctl("release")
    a.id.expect("DISCONNECTED")
    expect_flushed(a.cq, 1)
    expect_flushed(b.cq, inbox.id)


@for_both("completions wait for an earlier read")
def out_of_order(kind):
    a, b = pair(kind)
    source, sink, inbox = b.region(8), a.region(8), b.receive(8)
    t4ctl("stall", "reads", a.number, "on")
    a.post(read(1, source, sink), write(2, source, sink), send(3, sink))
    b.expect(inbox.id)
    a.cq.expect_empty()
    t4ctl("stall", "reads", a.number, "off")
    a.expect(1, 2, 3)


@for_both("flushing one QP keeps the completions of another on the same CQ")
def shared_cq(kind):
    cq = Cq(kind)
    a, _ = connect(Qp(kind, cq=cq), Qp(kind))
    c, d = connect(Qp(kind, cq=cq), Qp(kind))
    source, sink, inbox = d.region(8), c.region(8), d.receive(8)
    c.post(read(1, source, sink), send(2, sink, flags=Flag.SIGNALLED | Flag.FENCE))
    d.expect(inbox.id)
    flushed = a.receive(8)
    a.move_to("ERR")
    found = cq.take(3)
    expected = {c.number: [(1, Status.SUCCESS), (2, Status.SUCCESS)]}
    expected[a.number] = [(flushed.id, Status.FLUSHED)]
    for number, outcomes in expected.items():
        equal([done[:2] for done in found if done.qp == number], outcomes, "completions")
    exchange(c, d)


class Mixture:
    """Seeded sends, writes and reads from a to b, signalled or not."""

    def __init__(self, kind, seed):
        self.random = random.Random(seed)
        self.a, self.b = pair(kind, QpShape(15, 64))
        self.target, self.sink = self.b.region(64), self.a.region(64)
        self.inbox = self.b.buffer(64)
        self.last = 0

    def post(self, count):
        requests = []
        for _ in range(count):
            self.last += 1
            flags = self.random.choice((Flag.SIGNALLED, Flag.NONE))
            choices = (
                send(self.last, *[self.sink.part(0, 4)] * self.random.randint(1, 9), flags=flags),
                write(self.last, self.target, self.sink, flags=flags),
                read(self.last, self.target, self.sink, flags=flags),
            )
            requests.append(self.random.choice(choices))
            if requests[-1] is choices[0]:
                self.b.post_receives(receive(0, self.inbox))
        self.a.post(*requests)
        return requests

    def settle(self):
        """Returns once everything posted has reached b."""
        marker = self.b.receive(0)
        self.last += 1
        request = send(self.last)
        self.a.post(request)
        while self.b.cq.take(1)[0].id != marker.id:
            pass
        return request


def signalled(requests):
    return [request.id for request in requests if request.flags & Flag.SIGNALLED]


def account(posted, found):
    """Only an unsignalled request that a success has implied may be left out."""
    ids = [done.id for done in found]
    equal(ids, sorted(set(ids)), "the order of completions")
    succeeded = [done.id for done in found if done.status == Status.SUCCESS]
    equal(ids[: len(succeeded)], succeeded, "successes ahead of the flush")
    newest = max(succeeded, default=0)
    equal(succeeded, [id_ for id_ in signalled(posted) if id_ <= newest], "successes")
    flushed = [done.id for done in found if done.status == Status.FLUSHED]
    equal(flushed, [request.id for request in posted if request.id > newest], "flushed requests")


@for_both("seeded mixtures across the ring's end, flushed with completions unpolled")
def mixtures(kind):
    for seed in range(6):
        mixture = Mixture(kind, seed)
        a, choose = mixture.a, mixture.random.randint
        for _ in range(choose(2, 5)):
            requests = [*mixture.post(choose(3, 12)), mixture.settle()]
            a.expect(*signalled(requests))
        posted = [*mixture.post(choose(1, 3)), mixture.settle()]
        t4ctl("stall", "reads", a.number, "on")
        posted += [*mixture.post(choose(2, 5)), mixture.settle()]
        t4ctl("stall", "sq", a.number, "on")
        posted += mixture.post(choose(1, 4))
        a.move_to("ERR")
        found = a.cq.take(1)
        while found[-1].id != mixture.last:
            found += a.cq.take(1)
        a.cq.expect_empty()
        check(found[-1].status == Status.FLUSHED, "a stalled request succeeded")
        account(posted, found)


main(queues.use_kernel_queue_ids)
