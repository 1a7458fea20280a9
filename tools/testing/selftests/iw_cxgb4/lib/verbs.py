# SPDX-License-Identifier: GPL-2.0
"""Queue pairs of a kernel or a user consumer, behind one interface.

    a, b = pair(KERNEL)
    inbox = b.receive(64)
    message = a.buffer(64)
    a.post(send(1, message))
    a.expect(1)
    b.expect(inbox.id)

Both kinds are connected by their number, from the case's own rdma_cm ids.
"""

import ctypes
import random
from collections.abc import Callable, Sequence
from functools import cache
from itertools import count
from typing import NamedTuple

from . import cm
from .kernel_verbs import KernelVerbs
from .ktap import Body, case
from .user_verbs import UserVerbs
from .util import IPV4, Failure, check, equal, settles, wait_for
from .work import (
    MAX_RECEIVE_SGES,
    PAGE,
    Access,
    Completion,
    Event,
    Flag,
    Op,
    QpShape,
    Receive,
    Request,
    Sge,
    Status,
)

KERNEL, USER = "kernel", "user"
READ_DEPTH = 8
# The ids of requests that this module posts by itself.
_ids = count(1 << 40)


def for_both(
    name: str, *args: object, when: object = True, ours: bool = False
) -> Callable[[Body], Body]:
    """Declares body(kind, *args) as a case for each kind of consumer."""

    def declare(body: Body) -> Body:
        for kind in KERNEL, USER:
            case(f"{kind}: {name}", kind, *args, when=when, ours=ours)(body)
        return body

    return declare


class Consumer:
    """An open device, its buffer, and the events that it has raised."""

    def __init__(self, kind: str) -> None:
        self.verbs = KernelVerbs() if kind == KERNEL else UserVerbs()
        self._used = 0
        self._events: list[tuple[int, Event]] = []
        self._random = random.Random(0)

    @property
    def kernel(self) -> KernelVerbs:
        assert isinstance(self.verbs, KernelVerbs)
        return self.verbs

    @property
    def user(self) -> UserVerbs:
        assert isinstance(self.verbs, UserVerbs)
        return self.verbs

    def allocate(self, length: int, alignment: int) -> int:
        """Takes bytes of the buffer, fills them at random, and returns their address."""
        start = -(-self._used // alignment) * alignment
        self._used = start + length
        check(self._used <= self.verbs.size, "the consumer's buffer is used up")
        self.verbs.put(self.verbs.base + start, self._random.randbytes(length))
        return self.verbs.base + start

    def events(self, *handles: int) -> list[Event]:
        """The events so far of these objects; handle 0 is the device."""
        self._events += self.verbs.events()
        return [event for handle, event in self._events if handle in handles]


@cache
def consumer(kind: str) -> Consumer:
    return Consumer(kind)


class Span(NamedTuple):
    """Bytes of a consumer's buffer, and the address and key by which the adapter knows them."""

    owner: Consumer
    start: int
    sge: Sge
    id: int = 0

    def part(self, offset: int, length: int) -> "Span":
        sge = Sge(self.sge.address + offset, length, self.sge.key)
        return Span(self.owner, self.start + offset, sge)

    def with_key(self, key: int) -> "Span":
        return self._replace(sge=self.sge._replace(key=key))

    def get(self) -> bytes:
        return self.owner.verbs.get(self.start, self.sge.length)

    def put(self, data: bytes) -> None:
        self.owner.verbs.put(self.start, data)


def same(got: bytes, expected: bytes, what: str) -> None:
    equal(len(got), len(expected), f"length of {what}")
    if got != expected:
        offset = next(i for i, (x, y) in enumerate(zip(got, expected, strict=True)) if x != y)
        raise Failure(f"{what} differs from byte {offset} of {len(got)}")


def _sges(spans: Sequence[Span]) -> tuple[Sge, ...]:
    return tuple(span.sge for span in spans)


def send(id_: int, *spans: Span, flags: Flag = Flag.SIGNALLED, invalidate: int = 0) -> Request:
    op = Op.SEND_WITH_INV if invalidate else Op.SEND
    return Request(id_, op, _sges(spans), flags, invalidate)


def write(id_: int, to: Span, *spans: Span, flags: Flag = Flag.SIGNALLED) -> Request:
    return Request(id_, Op.WRITE, _sges(spans), flags, 0, to.sge.address, to.sge.key)


def read(id_: int, source: Span, *spans: Span, flags: Flag = Flag.SIGNALLED) -> Request:
    return Request(id_, Op.READ, _sges(spans), flags, 0, source.sge.address, source.sge.key)


def receive(id_: int, *spans: Span) -> Receive:
    return Receive(id_, _sges(spans))


def register(id_: int, mr: int, key: int, access: Access = Access.ALL) -> Request:
    return Request(id_, Op.REG_MR, (), Flag.SIGNALLED, access, mr, key)


def invalidate(id_: int, key: int, flags: Flag = Flag.SIGNALLED) -> Request:
    return Request(id_, Op.LOCAL_INV, (), flags, key)


class Pd:
    def __init__(self, kind: str) -> None:
        self.owner = consumer(kind)
        self.handle, self.key = self.owner.verbs.alloc_pd()

    def buffer(self, length: int, alignment: int = 8) -> Span:
        """A buffer of random bytes, for local access."""
        address = self.owner.allocate(length, alignment)
        return Span(self.owner, address, Sge(address, length, self.key), next(_ids))


class Cq:
    def __init__(self, kind: str, entries: int = 128, vector: int = 0) -> None:
        self.owner = consumer(kind)
        self.handle, self.entries = self.owner.verbs.create_cq(entries, vector)

    def poll(self, most: int = 32) -> list[Completion]:
        return self.owner.verbs.poll_cq(self.handle, most)

    def take(self, number: int) -> list[Completion]:
        """Waits for that many completions."""
        found: list[Completion] = []
        try:
            while missing := number - len(found):
                found += wait_for(lambda: self.poll(min(missing, 32)), "a completion")
        except Failure:
            ids = [done.id for done in found]
            raise Failure(f"{len(ids)} of {number} completions came: {ids[-20:]}") from None
        return found

    def expect(self, *ids: int, status: Status = Status.SUCCESS) -> list[Completion]:
        """The next completions, which must be these."""
        found = self.take(len(ids))
        got = [(done.id, done.status.name) for done in found]
        equal(got, [(id_, status.name) for id_ in ids], "completions")
        return found

    def expect_empty(self) -> None:
        equal(self.poll(), [], "further completions")

    def arm(self, solicited_only: bool = False) -> bool:
        return self.owner.verbs.arm_cq(self.handle, solicited_only)

    def notifications(self) -> int:
        return self.owner.events(self.handle).count(Event.COMPLETION)

    def expect_notifications(self, number: int) -> None:
        settles(self.notifications, number, "notifications")


class Srq:
    def __init__(self, pd: Pd, depth: int = 15, sges: int = MAX_RECEIVE_SGES) -> None:
        self.pd = pd
        self.handle, self.depth = pd.owner.verbs.create_srq(pd.handle, depth, sges)

    def receive(self, length: int) -> Span:
        span = self.pd.buffer(length)
        self.pd.owner.verbs.post_recv(0, self.handle, [receive(span.id, span)])
        return span


class Qp:
    """By default with a PD of its own, and one CQ of its own for both queues."""

    id: cm.Id

    def __init__(
        self,
        kind: str,
        shape: QpShape = QpShape(),  # noqa: B008
        *,
        pd: Pd | None = None,
        cq: Cq | None = None,
        receive_cq: Cq | None = None,
        srq: Srq | None = None,
    ) -> None:
        self.kind, self.owner = kind, consumer(kind)
        self.pd = pd or (srq.pd if srq else Pd(kind))
        self.cq = cq or Cq(kind)
        self.receive_cq = receive_cq or self.cq
        cqs = (self.cq.handle, self.receive_cq.handle)
        made = self.owner.verbs.create_qp(self.pd.handle, cqs, srq.handle if srq else 0, shape)
        self.handle, self.number, self.send_depth, self.receive_depth = made
        self.buffer, self.expect = self.pd.buffer, self.cq.expect

    def post(self, *requests: Request) -> None:
        self.owner.verbs.post_send(self.handle, requests)

    def post_receives(self, *receives: Receive) -> None:
        self.owner.verbs.post_recv(self.handle, 0, receives)

    def complete(self, request: Request) -> Completion:
        self.post(request)
        return self.expect(request.id)[0]

    def receive(self, length: int) -> Span:
        """Posts a new buffer. Its completion has the span's id."""
        span = self.buffer(length)
        self.post_receives(receive(span.id, span))
        return span

    def region(self, length: int, access: Access = Access.ALL, pd: Pd | None = None) -> Span:
        """Random bytes in an MR of their own. A kernel QP must be connected, its CQ empty."""
        span, pd = self.buffer(length), pd or self.pd
        if self.kind == USER:
            return span.with_key(self.owner.user.reg_mr(pd.handle, span.start, length, access)[1])
        mr, _ = self.owner.kernel.alloc_mr(pd.handle, length // PAGE + 2)
        _, sge = self.owner.kernel.map_mr(mr, PAGE, [(span.start, length)])
        self.complete(register(next(_ids), mr, sge.key, access))
        return span._replace(sge=sge)

    def state(self) -> str:
        return cm.QP_STATES[self.owner.verbs.query_qp(self.handle)]

    def move_to(self, state: str) -> None:
        self.owner.verbs.modify_qp(self.handle, cm.QP_STATES.index(state))

    def events(self) -> list[Event]:
        return self.owner.events(self.handle)

    def destroy(self) -> None:
        self.owner.verbs.destroy(self.handle)


class BareId(cm.Id):
    def create_qp(self) -> None:
        """Makes none: the caller brings its own QP, by number."""


def offer(
    function: str, id_: cm.Id, qp: Qp, depth: int, data: bytes | None = None, outgoing: int = 0
) -> None:
    """Calls rdma_connect or rdma_accept with the QP's number. depth is the IRD, and the ORD too
    unless outgoing is given."""
    qp.id = id_
    parameters = cm.parameters(data, depth, outgoing or depth, qp.number)
    if getattr(cm.library(), function)(id_.handle, ctypes.byref(parameters)):
        raise OSError(ctypes.get_errno(), function)


def start_connecting(
    active: Qp, port: int, depth: int = READ_DEPTH, address: str = IPV4[0]
) -> None:
    client = BareId()
    client.resolve(address, port)
    offer("rdma_connect", client, active, depth)


def accept(listener: cm.Id, passive: Qp, depth: int = READ_DEPTH) -> None:
    offer("rdma_accept", listener.request(), passive, depth)


def connect(active: Qp, passive: Qp, depth: int = READ_DEPTH) -> tuple[Qp, Qp]:
    listener = cm.listen()
    start_connecting(active, listener.port, depth)
    accept(listener, passive, depth)
    for qp in passive, active:
        qp.id.expect("ESTABLISHED")
    listener.destroy()
    return active, passive


def pair(kind: str, shape: QpShape = QpShape()) -> tuple[Qp, Qp]:  # noqa: B008
    return connect(Qp(kind, shape), Qp(kind, shape))


def exchange(a: Qp, b: Qp, length: int = 64) -> None:
    """Sends one verified message. Both CQs must be empty."""
    inbox, message = b.receive(length), a.buffer(length)
    a.complete(send(message.id, message))
    b.receive_cq.expect(inbox.id)
    same(inbox.get(), message.get(), "the message")
