# SPDX-License-Identifier: GPL-2.0
"""The steps that call verbs, for the user and the kernel consumer of one script.

The model has taken a step before the method of the same name is called here.
"""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count, pairwise

from .. import verbs
from ..util import check, equal, outcome
from ..verbs import KERNEL, Span, same
from ..work import (
    PAGE,
    Access,
    Completion,
    Done,
    Event,
    Flag,
    Op,
    QpShape,
    Receive,
    Request,
    Sge,
    Status,
)
from . import state
from .endpoints import await_adapter, wait_until
from .model import Model
from .peer import PEER_MEMORY, WirePeer, pattern
from .record import UNFINISHED, Record
from .script import Work, parse_work
from .state import QUEUE_DEPTH, REGION_BYTES, Fact, Stage

CQ_ENTRIES = 256
UNKNOWN_KEY = 0x7F00_0001
SENDS, RECEIVES = "sends", "receives"
OPS = {
    "send": Op.SEND,
    "send_inv": Op.SEND_WITH_INV,
    "write": Op.WRITE,
    "write_imm": Op.WRITE_WITH_IMM,
    "read": Op.READ,
    "read_inv": Op.READ_WITH_INV,
    "invalidate": Op.LOCAL_INV,
}


def _sges(span: Span, number: int) -> tuple[Sge, ...]:
    """The span in that many parts, or in fewer if some would be empty."""
    length = span.sge.length
    number = max(min(number, length), 1)
    cuts = [length * part // number for part in range(number + 1)]
    return tuple(span.part(start, end - start).sge for start, end in pairwise(cuts))


@dataclass
class LiveQp:
    """A QP of the script, and what is on its way to it."""

    model: state.Qp
    verbs: verbs.Qp
    peer: WirePeer | None = None
    # The TID whose delivery the emulator has been told to stall.
    stalled_tid: int | None = None
    region: Span | None = None
    region_used: int = 0
    # The data of the messages that have been sent to it, and the keys that they invalidate.
    inbound: deque[tuple[bytes, int | None]] = field(default_factory=deque)
    # Where its writes and reads are to place which bytes.
    placements: list[tuple[Span, bytes]] = field(default_factory=list)
    events: list[str] = field(default_factory=list)
    # The ids of the requests in each of its own queues that have yet to complete.
    outstanding: dict[str, deque[int]] = field(
        default_factory=lambda: {SENDS: deque(), RECEIVES: deque()}
    )

    def take_region(self, length: int) -> Span:
        assert self.region
        self.region_used += length
        return self.region.part(self.region_used - length, length)

    def stale_region(self) -> Span:
        """Bytes of the region, under a key that it does not have."""
        assert self.region
        return self.region.part(0, 8).with_key(self.region.sge.key ^ 1)


@dataclass
class Limit:
    """An SRQ's limit, which a poll reaches when it leaves fewer buffers than the level."""

    srq: str
    level: int
    reached: bool = False


class Consumers:
    def __init__(self, model: Model, record: Record) -> None:
        self.model, self.record = model, record
        self.qps: dict[str, LiveQp] = {}
        self._pds: dict[str, verbs.Pd] = {}
        self._cqs: dict[str, verbs.Cq] = {}
        self._srqs: dict[str, verbs.Srq] = {}
        # The names of the objects by their handles, and of the QPs by their numbers.
        self._names: dict[tuple[str, int], str] = {}
        self._numbers: dict[tuple[str, int], str] = {}
        self._ids = count(1)
        self._buffers: dict[int, Span] = {}
        # The requests whose fate has been recorded already. Each may still be flushed, once.
        self._only_flushed: set[int] = set()
        self._notifications: Counter[str] = Counter()
        self._awaited: Counter[str] = Counter()
        # The CQs whose arming awaits its notification, and the kernel's that have notified twice.
        self._armed: set[str] = set()
        self._unasked: list[str] = []
        self._other_events: list[str] = []
        # How many buffers each SRQ has that have not been polled.
        self._srq_buffers: Counter[str] = Counter()
        self._limit: Limit | None = None
        self._limit_events: list[str] = []

    # Queues

    def _pd(self, kind: str) -> verbs.Pd:
        if kind not in self._pds:
            self._pds[kind] = verbs.Pd(kind)
        return self._pds[kind]

    def cq(self, name: str, kind: str) -> None:
        self._pd(kind)
        self._cqs[name] = verbs.Cq(kind, CQ_ENTRIES)
        self._names[kind, self._cqs[name].handle] = name

    def srq(self, name: str, cq: str, buffers: int) -> None:
        kind = self.model.cqs[cq].kind
        self._srqs[name] = verbs.Srq(self._pd(kind))
        self._names[kind, self._srqs[name].handle] = name

    def limit(self, name: str, level: int) -> None:
        srq, self._limit = self._srqs[name], Limit(name, level)
        result = outcome(lambda: srq.pd.owner.verbs.limit_srq(srq.handle, level))
        self.record.add(name, "setting the limit", result)

    def qp(
        self, name: str, send_cq: str, receive_cq: str = "", srq: str = "", signal_all: int = 0
    ) -> None:
        model = self.model.qps[name]
        qp = verbs.Qp(
            model.kind,
            QpShape(QUEUE_DEPTH, QUEUE_DEPTH, signal_all=bool(signal_all)),
            pd=self._pd(model.kind),
            cq=self._cqs[send_cq],
            receive_cq=self._cqs[model.receives.cq.name],
            srq=self._srqs.get(srq),
        )
        self.qps[name] = LiveQp(model, qp)
        earlier = self._numbers.get((model.kind, qp.number))
        number = f"that of {earlier}" if earlier else "new"
        self.record.add(name, "number", number, facts=model.facts)
        depths = f"{qp.send_depth} sends", f"{qp.receive_depth} receives"
        self.record.add(name, "depths", *depths, facts=model.facts)
        self._names[model.kind, qp.handle] = self._numbers[model.kind, qp.number] = name

    def query(self, name: str) -> None:
        qp = self.qps[name]
        self.record.add(name, "state", qp.verbs.state(), facts=qp.model.facts)

    def arm(self, name: str, level: str) -> None:
        self._armed.add(name)
        missed = self._cqs[name].arm(solicited_only=level == "solicited")
        self.record.add(name, "arming", "missed an event" if missed else "ok")

    def poll(self, name: str) -> None:
        """Completions are compared queue by queue, as a CQ promises no order between queues."""
        cq = self.model.cqs[name]
        for qp in self.model.qps.values():
            # The C driver has not flushed such a QP. A query makes libcxgb4 do so, which otherwise
            # would complete the sends that this poll takes a second time, at its flush.
            if cq in qp.cqs and {Fact.USER, Fact.GOT_TERMINATE} <= qp.facts:
                self.qps[qp.name].verbs.state()
        while completions := self._cqs[name].poll(16):
            for done in completions:
                self._take_completion(cq, done)
        for qp in self.model.qps.values():
            for queue, its_cq in zip((SENDS, RECEIVES), qp.cqs, strict=True):
                if its_cq is cq and qp.stage is Stage.ENDED:
                    self._record_unfinished(self.qps[qp.name], queue)
        self.collect_events()
        terminated = self.model.terminated_qps(cq) if cq.kind != KERNEL else 0
        counts = f"{self._notifications[name]} so far", f"{terminated} QPs terminated"
        self.record.add(name, "notifications", *counts)

    def _take_completion(self, cq: state.Cq, done: Completion) -> None:
        owner = self._numbers[cq.kind, done.qp]
        check(owner in self.model.qps, f"{owner} has a completion after its destruction")
        qp, queue = self.qps[owner], RECEIVES if done.id in self._buffers else SENDS
        if queue == RECEIVES and Fact.ON_SRQ in qp.model.facts:
            self._take_srq_buffer(qp.model.receives.name)
        outstanding = qp.outstanding[queue]
        # A completion also stands for the unsignalled requests before it.
        while outstanding and outstanding[0] <= done.id:
            outstanding.popleft()
        if done.id in self._only_flushed:
            self._only_flushed.remove(done.id)
            equal(done.status, Status.FLUSHED, f"the status of request {done.id}")
        else:
            self.record.add(owner, queue, self._describe(qp, done), facts=qp.model.facts)

    def _take_srq_buffer(self, name: str) -> None:
        self._srq_buffers[name] -= 1
        if (limit := self._limit) and limit.srq == name and self._srq_buffers[name] < limit.level:
            limit.reached = True

    def _record_unfinished(self, qp: LiveQp, queue: str) -> None:
        """The QP has ended and its CQ is empty, so no request should be left."""
        while qp.outstanding[queue]:
            id_ = qp.outstanding[queue].popleft()
            self._only_flushed.add(id_)
            self.record.add(qp.model.name, queue, f"{id_} {UNFINISHED}", facts=qp.model.facts)

    def _describe(self, qp: LiveQp, done: Completion) -> str:
        """Only the id and the two statuses of a completion that has failed are defined."""
        text = f"{done.id} {done.status.name}"
        if done.status != Status.SUCCESS:
            return f"{text} {done.vendor_status:#x}"
        text += f" {done.op.name}"
        if done.op in (Done.READ, Done.RECV, Done.RECV_WITH_IMM):
            text += f" {done.length}"
        if done.op == Done.RECV_WITH_IMM:
            text += f" immediate {done.immediate}"
        if done.id in self._buffers:
            check(qp.inbound, f"{qp.model.name} received a message that was never sent")
            data, key = qp.inbound.popleft()
            equal(done.invalidated, key, "the invalidated key")
            if done.op == Done.RECV:
                same(self._buffers[done.id].get()[: done.length], data, f"receive {done.id}")
        return text

    # Events

    def collect_events(self) -> None:
        for kind, pd in self._pds.items():
            for handle, event in pd.owner.verbs.events():
                name = self._names.get((kind, handle), "the device")
                if event == Event.COMPLETION:
                    self._count_notification(kind, name)
                elif event == Event.SRQ_LIMIT_REACHED:
                    is_limited = self._limit and self._limit.srq == name
                    self._limit_events.append("its SRQ" if is_limited else name)
                elif name in self.qps:
                    self.qps[name].events.append(event.name)
                else:
                    self._other_events.append(f"{event.name} of {name}")

    def _count_notification(self, kind: str, cq: str) -> None:
        """A user is notified of each flush, but the kernel only once for each arming."""
        if kind == KERNEL and cq not in self._armed:
            self._unasked.append(cq)
            return
        if kind == KERNEL:
            self._armed.remove(cq)
        self._notifications[cq] += 1

    def expect_notifications(self) -> None:
        """Before a step: notes the notifications that the adapter will give because of it."""
        if self.model.notified:
            self.collect_events()
        for cq in self.model.notified:
            if cq.name in self._armed:
                self._awaited[cq.name] = self._notifications[cq.name] + 1

    def await_notifications(self) -> None:
        def all_came() -> bool:
            self.collect_events()
            return self._notifications >= self._awaited

        if self.model.notified:
            wait_until(all_came, "a notification")

    def record_events(self, name: str, facts: set[Fact]) -> None:
        """Records all the events that the QP has had. Their order is compared, their steps not."""
        self.record.add(name, "events", *self.qps[name].events, facts=facts)

    def _record_limit_events(self) -> None:
        """The C driver's come by way of a workqueue."""

        def one_came() -> bool:
            self.collect_events()
            return bool(self._limit_events)

        if self._limit and self._limit.reached:
            wait_until(one_came, "the event of the SRQ's limit")
        else:
            equal(self._limit_events, [], "events of a limit that has not been reached")
        self.record.add("the limit", "limit events", *self._limit_events)

    def record_all_events(self) -> None:
        self.collect_events()
        self._record_limit_events()
        for name, qp in self.model.qps.items():
            self.record_events(name, qp.facts)
        for name, cq in self.model.cqs.items():
            facts = {Fact.FLUSHED_WHILE_ARMED} if cq.flushed_while_armed else set()
            unasked = str(self._unasked.count(name))
            self.record.add(name, "notifications without arming", unasked, facts=facts)
        self.record.add("other objects", "events", *self._other_events)

    # Work requests

    def receive(self, name: str, *buffers: str) -> None:
        qp = self.qps.get(name)
        pd = qp.verbs.pd if qp else self._srqs[name].pd
        receives = []
        for work in map(parse_work, buffers):
            id_, buffer = next(self._ids), pd.buffer(work.length)
            self._buffers[id_] = buffer
            receives.append(Receive(id_, _sges(buffer, work.sges)))
        queue = (qp.verbs.handle, 0) if qp else (0, self._srqs[name].handle)
        result = outcome(lambda: pd.owner.verbs.post_recv(*queue, receives))
        if qp:
            self._record_posting(qp, RECEIVES, receives, result)
        else:
            self._srq_buffers[name] += len(receives)
            self.record.add(name, "posting", result)

    def _record_posting(
        self, qp: LiveQp, queue: str, requests: Sequence[Request | Receive], result: str
    ) -> None:
        """The drivers begin to refuse a user's requests at different points of a close.

        That is compared here. A request that was not refused need then only be flushed, once.
        """
        self.record.add(qp.model.name, "posting", result, facts=qp.model.facts)
        check(result == "ok" or qp.model.stage is not Stage.UP, f"posting failed with {result}")
        ids = [request.id for request in requests] if result == "ok" else []
        qp.outstanding[queue] += ids
        if {Fact.USER, Fact.CLOSING} <= qp.model.facts:
            self._only_flushed.update(ids)

    def register(self, name: str) -> None:
        qp = self.qps[name]
        qp.region_used = 0
        if qp.model.kind != KERNEL:
            qp.region = qp.verbs.region(REGION_BYTES)
            return
        span, kernel = qp.verbs.buffer(REGION_BYTES), qp.verbs.owner.kernel
        mr, _ = kernel.alloc_mr(qp.verbs.pd.handle, REGION_BYTES // PAGE + 2)
        _, sge = kernel.map_mr(mr, PAGE, [(span.start, REGION_BYTES)])
        self._post(qp, verbs.register(next(self._ids), mr, sge.key, Access.ALL))
        qp.region = span._replace(sge=sge)

    def _post(self, qp: LiveQp, *requests: Request) -> None:
        self._record_posting(qp, SENDS, requests, outcome(lambda: qp.verbs.post(*requests)))
        await_adapter()

    def post(self, name: str, *words: str) -> None:
        qp = self.qps[name]
        self._post(qp, *(self._request(qp, parse_work(word)) for word in words))
        connection = qp.model.connection
        if qp.model.stage is Stage.UP and connection and connection.stalled is not qp.model:
            self.await_delivery(qp)

    def _request(self, qp: LiveQp, work: Work) -> Request:
        """Makes the request, and notes what it is to deliver where."""
        flags = Flag(sum(Flag[flag.upper()] for flag in work.flags))
        request = Request(next(self._ids), OPS[work.op], flags=flags)
        if work.op == "invalidate":
            assert qp.region
            return request._replace(extra=qp.region.sge.key)
        local = qp.take_region(work.length) if work.reads else qp.verbs.buffer(work.length)
        request = request._replace(sges=_sges(local, work.sges))
        if qp.model.stage is not Stage.UP:
            return request
        if qp.model.other:
            return self._for_loopback(qp, self.qps[qp.model.other.name], work, request, local)
        assert qp.peer
        qp.peer.expect(b"" if work.reads else local.get())
        if work.reads:
            qp.placements.append((local, pattern(work.length)))
        key = PEER_MEMORY.key
        return request._replace(extra=key * work.invalidates, address=PEER_MEMORY.address, key=key)

    def _for_loopback(
        self, qp: LiveQp, other: LiveQp, work: Work, request: Request, local: Span
    ) -> Request:
        invalidated = None
        if work.reads or work.writes:
            remote = other.take_region(work.length)
            qp.placements.append((local, remote.get()) if work.reads else (remote, local.get()))
            request = request._replace(address=remote.sge.address, key=remote.sge.key)
        if work.op == "write_imm":
            request = request._replace(extra=request.id)
        elif work.op == "send_inv":
            assert other.region
            invalidated = other.region.sge.key
            request = request._replace(extra=invalidated)
        if work.takes_receive:
            other.inbound.append((local.get(), invalidated))
        return request

    def await_delivery(self, qp: LiveQp) -> None:
        """Lets the peer take all that the QP has posted, and checks what that has placed."""
        if qp.peer:
            self.record.add(qp.model.name, "the peer hears", *qp.peer.hear_all_due())
            qp.peer.await_arrival()
        for span, data in qp.placements:
            same(span.get(), data, f"what {qp.model.name} has written or read")
        qp.placements.clear()

    def record_placements(self, qp: LiveQp) -> None:
        """For writes and reads that were stalled when their connection began to end."""
        for span, data in qp.placements:
            self.record.add(qp.model.name, "data", "placed" if span.get() == data else "not placed")
        qp.placements.clear()

    def peer_posts(self, name: str, *words: str) -> None:
        qp, written = self.qps[name], []
        assert qp.peer
        for work in map(parse_work, words):
            data = pattern(work.length)
            if work.takes_receive:
                qp.inbound.append((data, None))
                qp.peer.send(data, solicited="solicited" in work.flags)
                continue
            span = qp.take_region(work.length)
            if work.writes:
                qp.peer.write(span.sge, data)
                written.append((span, data))
            else:
                qp.peer.expect(span.get())
                qp.peer.read(span.sge)
                self.record.add(name, "the peer hears", *qp.peer.hear_all_due())
        qp.peer.await_arrival()
        for span, data in written:
            same(span.get(), data, "what the peer has written")

    # Mistakes

    def blunder(self, name: str, mistake: str) -> None:
        qp = self.qps[name]
        request = self._wrong_request(qp, mistake)
        qp.verbs.post(request)
        qp.outstanding[SENDS].append(request.id)

    def _wrong_request(self, qp: LiveQp, mistake: str) -> Request:
        id_, local = next(self._ids), qp.verbs.buffer(8)
        if mistake == "local_key":
            return verbs.send(id_, local.with_key(UNKNOWN_KEY))
        assert qp.model.other
        victim = self.qps[qp.model.other.name]
        if mistake == "write_key":
            return verbs.write(id_, victim.stale_region(), local)
        if mistake == "read_key":
            return verbs.read(id_, victim.stale_region(), qp.take_region(8))
        return verbs.send(id_, qp.verbs.buffer(self._too_long_for(victim)))

    def peer_blunders(self, name: str, mistake: str) -> None:
        victim = self.qps[name]
        assert victim.peer
        if mistake == "crc":
            victim.peer.send_wrong_crc()
        elif mistake == "write_key":
            victim.peer.write(victim.stale_region().sge, pattern(8))
        elif mistake == "read_key":
            victim.peer.read(victim.stale_region().sge)
        else:
            victim.peer.send(pattern(self._too_long_for(victim)))

    @staticmethod
    def _too_long_for(victim: LiveQp) -> int:
        free = victim.model.receives.free
        return (free[0] if free else 0) + 1
