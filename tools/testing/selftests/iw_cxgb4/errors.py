#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Each asynchronous error is logged, raises its event once, and is told to the peer."""

from errno import EOVERFLOW

from lib import adapter, kernel, queues
from lib.adapter import t4ctl
from lib.ktap import case, main
from lib.util import OURS, equal, fails_with, settles, wait_for
from lib.verbs import (
    KERNEL,
    USER,
    Cq,
    Qp,
    connect,
    exchange,
    for_both,
    invalidate,
    pair,
    read,
    send,
    write,
)
from lib.work import Access, Event, QpShape, Status

# The layer, type and code of a Terminate message: RFC 5040, 5041 and 5044.
LOCAL_ERROR = (0, 0, 0)
INVALID_STAG = (0, 1, 0)
OUT_OF_BOUNDS = (0, 1, 1)
NO_RIGHTS = (0, 1, 2)
FOREIGN_STAG = (0, 1, 3)
OFFSET_WRAPS = (0, 1, 4)
RDMAP_VERSION = (0, 2, 5)
UNEXPECTED_OPCODE = (0, 2, 6)
CANNOT_INVALIDATE = (0, 2, 9)
TAGGED_OUT_OF_BOUNDS = (1, 1, 1)
INVALID_QUEUE = (1, 2, 1)
NO_BUFFER = (1, 2, 2)
MSN_OUT_OF_RANGE = (1, 2, 3)
INVALID_OFFSET = (1, 2, 4)
TOO_LONG = (1, 2, 5)
DDP_VERSION = (1, 2, 6)
BAD_CRC = (2, 0, 2)
BAD_MARKER = (2, 0, 3)

# The opcodes of a CQE.
WRITE, READ_RESPONSE, SEND = 0, 2, 3

# By the adapter's status, for a send that has arrived.
STATUSES = {
    0x01: ("STAG", Event.QP_ACCESS_ERR, INVALID_STAG),
    0x02: ("PDID", Event.QP_ACCESS_ERR, FOREIGN_STAG),
    0x03: ("QPID", Event.QP_ACCESS_ERR, FOREIGN_STAG),
    0x04: ("ACCESS", Event.QP_ACCESS_ERR, NO_RIGHTS),
    0x05: ("WRAP", Event.QP_ACCESS_ERR, OFFSET_WRAPS),
    0x06: ("BOUND", Event.QP_ACCESS_ERR, TOO_LONG),
    0x07: ("SHARED_MR", Event.QP_ACCESS_ERR, CANNOT_INVALIDATE),
    0x08: ("MW_BOUND", Event.QP_ACCESS_ERR, CANNOT_INVALIDATE),
    0x09: ("ECC", Event.DEVICE_FATAL, LOCAL_ERROR),
    0x0A: ("ECC_PSTAG", Event.DEVICE_FATAL, LOCAL_ERROR),
    0x1F: ("INTERNAL", Event.DEVICE_FATAL, LOCAL_ERROR),
    0x10: ("CRC", Event.QP_FATAL, BAD_CRC),
    0x11: ("MARKER", Event.QP_FATAL, BAD_MARKER),
    0x12: ("PDU_LEN", Event.QP_FATAL, TOO_LONG),
    0x13: ("OUT_OF_RQE", Event.QP_FATAL, NO_BUFFER),
    0x14: ("DDP_VERSION", Event.QP_FATAL, DDP_VERSION),
    0x15: ("RDMA_VERSION", Event.QP_FATAL, RDMAP_VERSION),
    0x16: ("OPCODE", Event.QP_FATAL, UNEXPECTED_OPCODE),
    0x17: ("DDP_QUEUE_NUM", Event.QP_FATAL, INVALID_QUEUE),
    0x18: ("MSN", Event.QP_FATAL, MSN_OUT_OF_RANGE),
    0x1A: ("MO", Event.QP_FATAL, INVALID_OFFSET),
    0x1D: ("IRD_OVERFLOW", Event.QP_FATAL, MSN_OUT_OF_RANGE),
    0x0E: ("unknown", Event.QP_FATAL, LOCAL_ERROR),
}


def events(qp):
    """A device's events reach a consumer without naming a QP."""
    return qp.owner.events(qp.handle, 0)


def later_key(span, steps):
    """The comparison of messages counts keys from a region's first, so each run must step alike."""
    stag = span.sge.key
    return span.with_key(stag & ~0xFF | (stag + steps) & 0xFF)


class Scene:
    """A connection on which the victim's adapter is about to find an error."""

    def __init__(self, kind):
        self.victim, self.peer = pair(kind)
        # Until then the ready-to-receive message may be on its way.
        exchange(self.victim, self.peer)
        self.tid = queues.tid(self.victim)
        self.trace, self.log = adapter.Trace(), kernel.Log()
        self.earlier = len(events(self.victim))

    def expect(self, event, code):
        """The C driver always sends the same code, and may repeat or omit events.

        It also leaves the peer's QP in Terminate, bound and not flushed.
        """
        for qp in self.victim, self.peer:
            equal(getattr(qp.id.event(), "name", None), "DISCONNECTED", "the connection's event")
        for qp in (self.victim, self.peer) if OURS else (self.victim,):
            settles(qp.state, "ERR", "state")
            queues.wait_until_unbound(qp)
        sent = self.trace.all("RI_TERMINATE")
        codes = [(m["tid"], m["layer"], m["etype"], m["ecode"]) for m in sent]
        equal(codes, [(self.tid, *(code if OURS else LOCAL_ERROR))], "Terminates")
        if OURS:
            equal(events(self.victim)[self.earlier :], [event], "events")
            equal(self.peer.events(), [Event.QP_REQ_ERR], "the peer's events")


@for_both("a write with an unknown key")
def unknown_write(kind):
    scene = Scene(kind)
    # Indices rise by random steps: the one before the newest may be in use, the next is not.
    newest = scene.victim.region(64)
    scene.peer.post(write(1, newest.with_key(newest.sge.key + 0x100), scene.peer.buffer(64)))
    scene.expect(Event.QP_REQ_ERR, INVALID_STAG)


@for_both("a write with a stale key", Access.ALL, 0, 1, INVALID_STAG)
@for_both("a write beyond the region", Access.ALL, 1, 0, TAGGED_OUT_OF_BOUNDS)
@for_both("a write without the right", Access.REMOTE_READ, 0, 0, NO_RIGHTS)
def bad_write(kind, access, shift, key_change, code):
    scene = Scene(kind)
    region = scene.victim.region(64, access)
    before = region.get()
    target = later_key(region.part(shift, 64), key_change)
    scene.peer.post(write(1, target, scene.peer.buffer(64)))
    scene.expect(Event.QP_REQ_ERR, code)
    equal(region.get(), before, "the region")


@for_both("a write to another PD's region")
def foreign_write(kind):
    scene = Scene(kind)
    scene.peer.post(write(1, scene.peer.region(64), scene.peer.buffer(64)))
    scene.expect(Event.QP_REQ_ERR, FOREIGN_STAG)


@case("kernel: a write to a region that was invalidated")
def invalidated_write():
    scene = Scene(KERNEL)
    region = scene.victim.region(64)
    scene.victim.complete(invalidate(1, region.sge.key))
    scene.peer.post(write(1, region, scene.peer.buffer(64)))
    scene.expect(Event.QP_REQ_ERR, INVALID_STAG)


@for_both("a read with a stale key", Access.ALL, 0, 1, INVALID_STAG)
@for_both("a read beyond the region", Access.ALL, 1, 0, OUT_OF_BOUNDS)
@for_both("a read without the right", Access.LOCAL_WRITE, 0, 0, NO_RIGHTS)
def bad_read(kind, access, shift, key_change, code):
    scene = Scene(kind)
    region, sink = scene.victim.region(64, access), scene.peer.region(64)
    source = later_key(region.part(shift, 64), key_change)
    scene.peer.post(read(1, source, sink))
    scene.expect(Event.QP_REQ_ERR, code)
    if OURS:
        scene.peer.expect(1, status=Status.FLUSHED)


@for_both("a send that finds no receive")
def no_receive(kind):
    scene = Scene(kind)
    scene.peer.post(send(1, scene.peer.buffer(64)))
    scene.expect(Event.QP_FATAL, NO_BUFFER)
    scene.victim.cq.expect_empty()


@for_both("a send that is too long for the receive")
def too_long(kind):
    scene = Scene(kind)
    first, second = scene.victim.receive(63), scene.victim.receive(64)
    scene.peer.post(send(1, scene.peer.buffer(64)))
    scene.expect(Event.QP_ACCESS_ERR, TOO_LONG)
    found = scene.victim.cq.take(2)
    equal(
        [(done.id, bool(done.status)) for done in found], [(first.id, 1), (second.id, 1)], "errors"
    )
    scene.victim.cq.expect_empty()


@for_both("a send that invalidates an unknown key")
def bad_invalidation(kind):
    scene = Scene(kind)
    scene.victim.receive(8)
    scene.peer.post(send(1, scene.peer.buffer(8), invalidate=0x7F00_0001))
    scene.expect(Event.QP_ACCESS_ERR, CANNOT_INVALIDATE)


@for_both("a send from a stale key", "key", Status.LOC_ACCESS_ERR)
@for_both("a send from beyond its region", "bounds", Status.LOC_LEN_ERR)
@for_both("a send from another PD's region", "pd", Status.LOC_PROT_ERR)
def bad_source(kind, mistake, status):
    scene = Scene(kind)
    victim = scene.victim
    region = victim.region(64)
    source = {
        "key": later_key(region, 1),
        "bounds": region.part(1, 64),
        "pd": scene.peer.region(64),
    }[mistake]
    inbox = scene.peer.receive(64)
    victim.cq.arm()
    victim.post(send(1, source), send(2, region))
    scene.expect(Event.QP_ACCESS_ERR, LOCAL_ERROR)
    wait_for(victim.cq.notifications, "a notification")
    victim.expect(1, status=status)
    victim.expect(2, status=Status.FLUSHED)
    victim.cq.expect_empty()
    if OURS:
        # The Terminate has left an entry of its own at the head of the peer's CQ.
        scene.peer.expect(inbox.id, status=Status.FLUSHED)
        scene.peer.cq.expect_empty()


@case("user: a send from the kernel's key for all memory")
def privileged_key():
    scene = Scene(USER)
    scene.peer.receive(8)
    scene.victim.post(send(1, scene.victim.buffer(8).with_key(0)))
    scene.expect(Event.QP_ACCESS_ERR, LOCAL_ERROR)


@for_both("every status raises its event", ours=True)
def statuses(kind):
    for status, (name, event, code) in STATUSES.items():
        scene = Scene(kind)
        t4ctl("error", scene.tid, status, SEND, "rq")
        try:
            scene.expect(event, code)
        except Exception as error:
            error.args = (f"{name}: {error}",)
            raise


@for_both("an incoming write is a bad request whatever its status", WRITE, "rq", ours=True)
@for_both("an incoming read is a bad request whatever its status", READ_RESPONSE, "sq", ours=True)
def bad_request(kind, opcode, queue):
    scene = Scene(kind)
    t4ctl("error", scene.tid, 0x09, opcode, queue)
    scene.expect(Event.QP_REQ_ERR, LOCAL_ERROR)


@for_both("a QP in error gets no second event", ours=True)
def repeated(kind):
    scene = Scene(kind)
    t4ctl("error", scene.tid, 0x13, SEND, "rq")
    t4ctl("cqe", scene.victim.number, 0x01, SEND, "rq")
    scene.expect(Event.QP_FATAL, NO_BUFFER)
    t4ctl("cqe", scene.victim.number, 0x04, SEND, "sq")
    exchange(*pair(kind))
    equal(events(scene.victim), [Event.QP_FATAL], "events")


@case("the log names the error, and the peer's the Terminate", ours=True)
def logged():
    kernel.wait_for_room_in_log()
    scene = Scene(KERNEL)
    scene.peer.post(send(1, scene.peer.buffer(8)))
    scene.expect(Event.QP_FATAL, NO_BUFFER)
    scene.log.expect(rf"QP {scene.victim.number}\b.*CQ \d+.*OUT_OF_RQE")
    scene.log.expect(r"Terminate")


@case("an error of an unknown QP is logged", ours=True)
def unknown_qp():
    kernel.wait_for_room_in_log()
    log = kernel.Log()
    a, b = pair(KERNEL)
    t4ctl("cqe", 77, 0x01)
    log.expect(r"QP 77\b")
    exchange(a, b)
    equal(events(a) + events(b), [], "events")


@case("kernel: an overrun CQ is reported, and its consumer gets an error", ours=True)
def overrun():
    log = kernel.Log()
    a, b = connect(Qp(KERNEL, QpShape(200), cq=Cq(KERNEL, 1)), Qp(KERNEL))
    target, data, inbox = b.region(8), a.buffer(8), b.receive(8)
    a.post(*(write(n, target, data) for n in range(70)))
    a.post(send(70, data))
    b.expect(inbox.id)
    with fails_with(EOVERFLOW, "polling"):
        a.cq.poll()
    log.expect(r"CQ \d+.*overr[au]n")
    settles(lambda: a.owner.events(a.cq.handle), [Event.CQ_ERR], "the CQ's events")
    exchange(*pair(KERNEL))


main(queues.use_kernel_queue_ids)
