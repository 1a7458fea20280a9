#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The rows of differences.rst on work requests, completions and events, for either driver."""

import struct

from lib import adapter, commands, queues
from lib.adapter import t4ctl
from lib.differences import Guest, completions, happens, main, row
from lib.util import OURS, outcome, run
from lib.verbs import KERNEL, Pd, Qp, Srq, connect, exchange, pair, read, receive, send, write
from lib.work import Access, Flag, QpShape

ALLOC_MW, IBV_MW_TYPE_1 = 14, 1
SOLICITED = Flag.SIGNALLED | Flag.SOLICITED
# A ring has five slots for each request and for one more. The adapter is told only 16 bits of that.
LONG_DEPTH = 13_200
CUT_SLOTS = 5 * (LONG_DEPTH + 1) % 2**16


def names(events):
    return [event.name for event in events]


@row("Memory windows", c=(True, "ENOTSUP"), ours=(False, "ENOTSUP"))
def windows():
    """Returns whether they are advertised, and what making one gives."""
    fd, _ = commands.open_context()
    arguments = struct.pack("IB3x", commands.NEW_PD.run(fd)[0], IBV_MW_TYPE_1)
    making = outcome(lambda: commands.Command(ALLOC_MW, arguments, "II").run(fd))
    return "MEM_WINDOW" in run("ibv_devinfo", "-v").split(), making


@row(
    "A send queue too long for the firmware's request",
    c=f"hangs after {CUT_SLOTS} requests",
    ours="E2BIG",
    guest=Guest.IOMMU_ON_CHIP,
)
def long_queue():
    """Only an IOMMU gives a ring so much memory."""
    made = []
    if (result := outcome(lambda: made.append(Qp(KERNEL, QpShape(LONG_DEPTH))))) != "ok":
        return result
    a, b = connect(made[0], Qp(KERNEL))
    target, data = b.region(8), a.buffer(8)
    # Each takes one slot.
    for number in range(2 * CUT_SLOTS):
        a.post(write(number, target, data))
        if not happens(a.cq.poll, number < CUT_SLOTS):
            return f"hangs after {number} requests"
    return "works"


def failed(a, *requests):
    a.post(*requests)
    a.id.event()
    queues.wait_until_unbound(a)
    return completions(a.cq)


FAILS = "A read fails, or an unsignalled request behind others"


@row(FAILS, variant="read", c=[(1, "SUCCESS")], ours=[(1, "LOC_ACCESS_ERR")])
def failed_read():
    a, b = pair(KERNEL)
    t4ctl("set", "sink-check", "response")
    t4ctl("set", "bad-response", "cqe")
    return failed(a, read(1, b.region(8), a.region(8, Access.LOCAL_WRITE)))


@row(
    FAILS,
    variant="unsignalled",
    c=[(1, "FLUSHED"), (2, "FLUSHED")],
    ours=[(2, "LOC_ACCESS_ERR")],
)
def failed_behind_others():
    a, b = pair(KERNEL)
    target, good = b.region(8), a.region(8)
    bad = good.with_key(good.sge.key ^ 1)
    return failed(
        a, write(1, target, good, flags=Flag.NONE), write(2, target, bad, flags=Flag.NONE)
    )


@row("A send behind an unsignalled read", c="before the read", ours="after the read")
def behind_read():
    a, b = pair(KERNEL)
    source, sink, inbox = b.region(8), a.region(8), b.receive(8)
    t4ctl("stall", "reads", a.number, "on")
    a.post(read(1, source, sink, flags=Flag.NONE), send(2, a.buffer(8)))
    b.expect(inbox.id)
    early = happens(a.cq.poll, not OURS)
    t4ctl("stall", "reads", a.number, "off")
    if not early:
        a.expect(2)
    return "before the read" if early else "after the read"


@row("A solicited send arrives at a kernel QP", c="EINVAL", ours="ok")
def solicited():
    a, b = pair(KERNEL)
    t4ctl("set", "solicited-opcode", "own")
    inbox = b.receive(8)
    a.complete(send(1, a.buffer(8), flags=SOLICITED))
    return outcome(lambda: b.expect(inbox.id))


@row(
    "A kernel CQ is overrun",
    c=("EOVERFLOW", [], "RTS", []),
    ours=("EOVERFLOW", ["CQ_ERR"], "ERR", [(1, "FLUSHED")]),
)
def overrun():
    """Returns what the poll gives, the CQ's events, the QP's state, and a later completion."""
    a, b = pair(KERNEL)
    exchange(a, b)
    t4ctl("overrun", queues.tid(a))
    polling = outcome(a.cq.poll)
    happens(lambda: a.owner.events(a.cq.handle) and a.state() == "ERR", OURS)
    events, state, later = names(a.owner.events(a.cq.handle)), a.state(), Qp(KERNEL, cq=a.cq)
    later.post_receives(receive(1))
    later.move_to("ERR")
    return polling, events, state, completions(a.cq)


@row(
    "A write is followed by a 16-byte send, and either has a flag that the combined request lacks",
    c=(["WRITE_CMPL"], "not solicited"),
    ours=(["WRITE", "SEND"], "solicited"),
)
def write_and_send():
    a, b = pair(KERNEL)
    target, inbox, trace = b.region(8), b.receive(16), adapter.Trace()
    b.cq.arm(solicited_only=True)
    a.post(write(1, target, a.buffer(8)), send(2, a.buffer(16), flags=SOLICITED))
    b.expect(inbox.id)
    requests = [message.name for message in trace.all("WRITE_CMPL", "WRITE", "SEND")]
    return requests, "solicited" if happens(b.cq.notifications, OURS) else "not solicited"


@row(
    "The SRQ limit is reached",
    variant="polled",
    c=(["SRQ_LIMIT_REACHED"] * 3, []),
    ours=([], ["SRQ_LIMIT_REACHED"]),
)
def srq_limit():
    """Returns the events of the device and those of the SRQ, after three polls below the limit."""
    srq = Srq(Pd(KERNEL))
    a, b = connect(Qp(KERNEL), Qp(KERNEL, srq=srq))
    posted = [srq.receive(8) for _ in range(4)]
    a.owner.verbs.limit_srq(srq.handle, 3)
    for inbox in posted:
        a.complete(send(1, a.buffer(8)))
        b.expect(inbox.id)
    happens(lambda: len(a.owner.events(0, srq.handle)) >= 3, not OURS)
    return names(a.owner.events(0)), names(a.owner.events(srq.handle))


@row("The SRQ limit is reached", variant="not polled", c=[], ours=["SRQ_LIMIT_REACHED"])
def srq_limit_before_poll():
    srq = Srq(Pd(KERNEL))
    a, b = connect(Qp(KERNEL), Qp(KERNEL, srq=srq))
    srq.receive(8)
    a.owner.verbs.limit_srq(srq.handle, 1)
    b.cq.arm(solicited_only=True)
    a.complete(send(1, a.buffer(8), flags=SOLICITED))
    b.cq.expect_notifications(1)
    Qp(KERNEL, cq=b.cq)
    happens(lambda: a.owner.events(0, srq.handle), OURS)
    return names(a.owner.events(0, srq.handle))


main()
