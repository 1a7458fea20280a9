#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Where no source says what an adapter does, the driver works with each choice of the emulator."""

from contextlib import suppress
from errno import ECONNRESET

from lib import adapter, cm, driver, network, queues, verbs
from lib.adapter import t4ctl
from lib.ktap import Process, case, main
from lib.util import (
    IPV4,
    IPV6,
    OURS,
    PATIENCE,
    VENDOR,
    Call,
    check,
    cleanup,
    equal,
    settles,
    wait_for,
)
from lib.util import read as read_file
from lib.verbs import (
    KERNEL,
    Cq,
    Pd,
    Qp,
    Srq,
    connect,
    exchange,
    for_both,
    pair,
    read,
    same,
    send,
    write,
)
from lib.work import Access, Event, QpShape, Status


def settled_pair(kind):
    """A connection whose ready-to-receive message has gone, and has left the CQs."""
    a, b = pair(kind)
    exchange(a, b)
    return a, b


def send_unacknowledged(a, b):
    t4ctl("set", "send-completion", "acked")
    inbox, message = b.receive(64), a.buffer(64)
    trace = adapter.Trace()
    t4ctl("stall", "delivery", queues.tid(a), "on")
    a.post(send(1, message))
    trace.expect("SEND")
    a.cq.expect_empty()
    return inbox, message


@for_both("a send completes at its acknowledgement")
def completes_on_ack(kind):
    a, b = settled_pair(kind)
    inbox, message = send_unacknowledged(a, b)
    t4ctl("stall", "delivery", "all", "off")
    a.expect(1)
    b.expect(inbox.id)
    same(inbox.get(), message.get(), "the message")


@for_both("a send that is unacknowledged at a close is flushed once, and delivered")
def unacknowledged_close(kind):
    a, b = settled_pair(kind)
    inbox, message = send_unacknowledged(a, b)
    trace = adapter.Trace()
    a.id.disconnect()
    trace.expect("CLOSE_CON_REQ")
    t4ctl("stall", "delivery", "all", "off")
    b.expect(inbox.id)
    same(inbox.get(), message.get(), "the message")
    a.id.expect("DISCONNECTED")
    a.expect(1, status=Status.FLUSHED)
    a.cq.expect_empty()


@for_both("a sink without remote write access fails the response", "response", Status.FLUSHED)
@for_both("a sink without remote write access fails the request", "request", Status.LOC_ACCESS_ERR)
def local_sink(kind, moment, status):
    t4ctl("set", "sink-check", moment)
    a, b = settled_pair(kind)
    source, sink = b.region(64), a.region(64, Access.LOCAL_WRITE)
    before = sink.get()
    a.post(read(1, source, sink))
    for qp in a, b:
        equal(getattr(qp.id.event(), "name", None), "DISCONNECTED", "the connection's event")
    check(Event.QP_ACCESS_ERR in wait_for(a.events, "an event"), f"the events are {a.events()}")
    (done,) = a.cq.take(1)
    equal(done.id, 1, "the completion's id")
    # The C driver and libcxgb4 do not pass on the status of a read.
    if OURS and kind == KERNEL:
        equal(done.status, status, "the read's status")
    same(sink.get(), before, "the sink")


@for_both("a CQ that is armed only for new CQEs loses no completion")
def armed_for_new(kind):
    t4ctl("set", "arming", "new")
    a, b = settled_pair(kind)
    target, writable, data, inbox = b.region(8), a.region(8), a.buffer(8), b.receive(8)
    a.post(send(1, data))
    b.expect(inbox.id)
    # Only the kernel's verb can tell of the completion that will not notify.
    equal(a.cq.arm(), kind == KERNEL, "whether a missed event is reported")
    a.expect(1)
    # Both CQs notify through one ingress queue, so a notification of a's would come before b's.
    b.cq.arm()
    b.complete(write(1, writable, b.buffer(8)))
    b.cq.expect_notifications(1)
    equal(a.cq.notifications(), 0, "notifications of the old completion")
    a.complete(write(2, target, data))
    a.cq.expect_notifications(1)


@for_both("CQEs that wait for room all complete, in order")
def full_cq(kind):
    t4ctl("set", "full-cq", "wait")
    a, b = connect(Qp(kind, QpShape(200), cq=Cq(kind, 1)), Qp(kind))
    count, target, data, inbox = 150, b.region(8), a.buffer(8), b.receive(8)
    check(a.cq.entries < count, f"the CQ has room for {a.cq.entries}")
    a.post(*(write(n, target, data) for n in range(count)))
    a.post(send(count, data))
    b.expect(inbox.id)
    a.expect(*range(count + 1))
    exchange(a, b)


@case("kernel: a flush accounts once for requests whose CQEs wait for room", ours=True)
def full_cq_flushed():
    t4ctl("set", "full-cq", "wait")
    a, b = connect(Qp(KERNEL, QpShape(200), cq=Cq(KERNEL, 1)), Qp(KERNEL))
    count, target, data, inbox = 150, b.region(8), a.buffer(8), b.receive(8)
    a.post(*(write(n, target, data) for n in range(count)))
    a.post(send(count, data))
    b.expect(inbox.id)
    a.move_to("ERR")
    queues.wait_until_unbound(a)
    found = a.cq.take(count + 1)
    equal([done.id for done in found], list(range(count + 1)), "completions")
    statuses = found[0].status, found[-1].status
    equal(statuses, (Status.SUCCESS, Status.FLUSHED), "the first status and the last")
    equal(a.owner.events(a.cq.handle), [], "the CQ's events")
    # The late CQEs are all ahead of those of the next QP.
    exchange(*connect(Qp(KERNEL, cq=a.cq), Qp(KERNEL)))


@for_both("an init that a reset has overtaken is answered with success", "ok", ours=True)
@for_both("an init that a reset has overtaken is answered with an error", "fail", ours=True)
def overtaken_init(kind, reply):
    """The C driver keeps the TID until its deadline, and returns the IRD twice."""
    driver.set_parameters(mpa_rev=1)
    t4ctl("set", "overtaken", reply)
    t4ctl("reply", "ri-init", "abort")
    listener, a, b, trace = cm.listen(), Qp(kind), Qp(kind), adapter.Trace()
    verbs.start_connecting(a, listener.port)
    # The reply and the reset race for the accept, so it may succeed and then be disconnected.
    with suppress(OSError):
        verbs.accept(listener, b)
    cm.expect_failure(a.id, ECONNRESET)
    init = trace.expect("RI_INIT")
    trace.expect("WR_RPL", cookie=init["cookie"])
    cm.destroy_all()
    trace.expect("TID_RELEASE", tid=init["tid"])
    exchange(*pair(kind))


@for_both("a fini that a reset has overtaken is answered with success", "ok", False)
@for_both("a fini that a reset has overtaken is answered with an error", "fail", False)
@for_both("a fini that a reset interrupts is answered with success", "ok", True)
@for_both("a fini that a reset interrupts is answered with an error", "fail", True)
def overtaken_fini(kind, reply, interrupts):
    a, b = settled_pair(kind)
    tid, unused, trace = queues.tid(a), a.receive(8), adapter.Trace()
    t4ctl("set", "overtaken", reply)
    t4ctl(*("hold", "ri-fini") if interrupts else ("reply", "ri-fini", "abort"))
    # The C driver's disconnect waits for the reply, and passes its error on.
    closing = Call(a.id.disconnect)
    if interrupts:
        adapter.await_held("ri-fini")
        t4ctl("abort", tid)
    closing.join(PATIENCE)
    trace.expect("WR_RPL", cookie=trace.expect("RI_FINI")["cookie"])
    for qp in a, b:
        equal(getattr(qp.id.event(), "name", None), "DISCONNECTED", "the connection's event")
    a.expect(unused.id, status=Status.FLUSHED)
    trace.expect("TID_RELEASE", tid=tid)
    a.cq.expect_empty()
    exchange(*pair(kind))


@for_both("a fini returns the SRQ's cached buffer", "off", when=queues.SRQ)
@for_both("a fini keeps the SRQ's cached buffer", "on", when=queues.SRQ)
def cached_at_fini(kind, kept):
    t4ctl("set", "srq-kept", kept)
    srq = Srq(Pd(kind))
    closed, other = (connect(Qp(kind), Qp(kind, srq=srq)) for _ in range(2))
    cached, following = srq.receive(8), srq.receive(8)
    t4ctl("srq-cache", queues.tid(closed[1]))
    cm.close(*(qp.id for qp in closed))
    sender, receiver = other
    sender.complete(send(1, sender.buffer(8)))
    receiver.expect((following if kept == "on" else cached).id)


def probe_with(tids):
    t4ctl("set", "tids", tids)
    driver.start_afresh()


@case("a SYN that finds no TID is reset, and the listener lives on")
def no_tid():
    def connect_twice():
        first, listener = cm.pair(), cm.listen()
        trace = adapter.Trace()
        t4ctl("syn", f"{network.neighbour()}:5000", f"{IPV4[0]}:{listener.port}")
        half_open = trace.expect("PASS_ACCEPT_RPL")["tid"]
        # The last TID goes to the open, and none is left for its SYN.
        cm.expect_failure(cm.connect(IPV4[0], listener.port), ECONNRESET)
        cm.close(*first)
        settles(lambda: len(t4ctl("connections").splitlines()), 1, "TIDs in use")
        cm.establish(listener, cm.connect(IPV4[0], listener.port))
        t4ctl("abort", half_open)

    cleanup.callback(lambda: Process(queues.use_kernel_queue_ids).finish())
    cleanup.callback(probe_with, 1 << 20)
    t4ctl("set", "no-tid", "reset")
    probe_with(4 + (not VENDOR))
    Process(connect_twice).finish()


@case("IPv6 connections that take two TIDs each mix with others")
def wide_ipv6():
    t4ctl("set", "ipv6-tids", 2)
    pairs = [cm.pair(address) for address in (IPV6[0], IPV4[0], IPV6[0])]
    rows = [row for row in driver.eps() if not row.listens]
    wide = {row["hwtid"] for row in rows if ":" in row.text["local"]}
    equal([tid % 2 for tid in wide], [0] * 4, f"the last bits of {wide}")
    for ends in pairs:
        cm.close(*ends)


@case("the counters of retransmissions show all 64 bits")
def retransmissions():
    values = {"ip4": 5 << 32 | 7, "ip6": 9 << 32 | 11}
    for version, value in values.items():
        t4ctl("set", f"{version}-retransmissions", value)

    def counter(version):
        return int(read_file(f"{driver.DEVICE}/hw_counters/{version}RetransSegs"))

    settles(lambda: {version: counter(version) for version in values}, values, "counters")


main(queues.use_kernel_queue_ids)
