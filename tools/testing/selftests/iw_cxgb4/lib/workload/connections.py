# SPDX-License-Identifier: GPL-2.0
"""The steps that make and end connections.

The model has taken a step before the method of the same name is called here. A step that begins or
ends a close only makes its call; follow_model() then waits for what the model says must follow.
"""

from dataclasses import dataclass, field

from .. import cm, mpa, queues, verbs
from ..adapter import t4ctl
from ..mpa import CRC, REJECT, REPLY, REQUEST, Enhanced, Frame
from ..util import IPV4, IPV6, PEER_IPV4, Call, check, equal, outcome, run
from . import peer, state
from .consumers import Consumers, LiveQp
from .endpoints import (
    SHORT_DEADLINE,
    USUAL_DEADLINE,
    Ports,
    await_adapter,
    patience,
    set_deadline,
    wait_until,
    waits_in_destroy,
)
from .model import Model
from .peer import Crowd, WirePeer, pattern
from .record import Record
from .state import Fact, Stage

DELAY = ("tc", "-n", "peer", "qdisc")


def bring_peer_near() -> None:
    run(*DELAY, "delete", "dev", "peer0", "root")


def _describe(private_data: bytes) -> tuple[str, str]:
    intact = private_data == pattern(len(private_data))
    return f"{len(private_data)} bytes", "as sent" if intact else private_data.hex()


@dataclass
class LiveListener:
    model: state.Listener
    id: cm.Id
    address: str
    port: int
    crowd: Crowd = field(default_factory=Crowd)


@dataclass
class LiveConnection:
    model: state.Connection
    ports: Ports
    peer: WirePeer | None = None
    # The passive side's cm_id, until the consumer has decided.
    request: cm.Id | None = None
    # How many FINs of the driver's have been waited for.
    fins: int = 0


class Connections:
    def __init__(self, model: Model, record: Record, consumers: Consumers) -> None:
        self.model, self.record, self.consumers = model, record, consumers
        self.live: dict[str, LiveConnection] = {}
        self._qps = consumers.qps
        self._listeners: dict[str, LiveListener] = {}
        self._ids: dict[str, cm.Id] = {}
        self._facts_before: set[Fact] = set()

    # Observing

    def _await_event(self, subject: str, id_: cm.Id) -> cm.Event:
        event = id_.event(patience())
        check(event, f"gave up waiting for an event of {subject}")
        assert event
        self.record.add(subject, "cm event", str(event))
        if event.name != "DISCONNECTED":
            self.record.add(subject, "read depths", f"IRD {event.ird}", f"ORD {event.ord}")
            self.record.add(subject, "private data", *_describe(event.data))
        return event

    def _await_established(self, qp: str) -> None:
        equal(str(self._await_event(qp, self._ids[qp])), "ESTABLISHED", f"the event of {qp}")

    def _hear_frame(self, connection: LiveConnection) -> None:
        assert connection.peer
        name, frame = connection.model.name, connection.peer.stream.frame()
        terms = f"revision {frame.revision}", f"flags {frame.flags:#x}", str(frame.enhanced)
        self.record.add(name, "the peer's frame", frame.key.decode(), *terms)
        self.record.add(name, "private data", *_describe(frame.data))

    def _record_call(self, name: str, call: str, result: str) -> None:
        self.record.add(name, call, result, facts=self._facts_before)

    def note_facts(self, name: str) -> None:
        """Before the model takes a step: a call's result depends on how its QP was until then."""
        qp = self.model.qps.get(name)
        self._facts_before = set(qp.facts) if qp else set()
        if qp and qp.unpolled:
            self._facts_before.add(Fact.UNPOLLED)

    def record_other_events(self) -> None:
        for name, id_ in self._ids.items():
            while event := id_.event(0):
                self.record.add(name, "further cm events", str(event))

    # Listeners

    def far(self) -> None:
        run(*DELAY, "add", "dev", "peer0", "root", "netem", "delay", "250ms")

    def listen(self, name: str, backlog: int = 8, ipv6: int = 0) -> None:
        address, port = (IPV6 if ipv6 else IPV4)[0], cm.free_port()
        id_ = cm.listen(address, port, backlog)
        self._listeners[name] = LiveListener(self.model.listeners[name], id_, address, port)

    def idle(self, name: str, count: int) -> None:
        listener = self._listeners[name]
        listener.crowd.grow(listener.port, count)

    def unlisten(self, name: str) -> None:
        listener = self._listeners.pop(name)
        while event := listener.id.event(0):
            self.record.add(name, "further cm events", str(event))
        listener.id.destroy()
        if listener.model.idle:
            peak = f"{listener.model.peak_half_open} half-open at most"
            self.record.add(name, "idle clients", f"{listener.crowd.leave()} reset", peak)

    # Making connections

    def _start_connecting(self, qp: str, address: str, port: int, data: int, depth: int) -> Ports:
        id_ = self._ids[qp] = verbs.BareId()
        id_.resolve(address, port)
        verbs.offer("rdma_connect", id_, self._qps[qp].verbs, depth, pattern(data))
        return Ports(id_.port, port)

    def _await_request(self, connection: LiveConnection, listener: LiveListener) -> None:
        self.live[connection.model.name] = connection
        event = self._await_event(listener.model.name, listener.id)
        connection.request = event.new_id

    def connect(self, name: str, qp: str, listener: str, data: int = 0, depth: int = 1) -> None:
        called = self._listeners[listener]
        ports = self._start_connecting(qp, called.address, called.port, data, depth)
        self._await_request(LiveConnection(self.model.connections[name], ports), called)

    def peer_connects(
        self,
        name: str,
        listener: str,
        data: int = 0,
        depth: int = 1,
        small_window: int = 0,
        abrupt: int = 0,
    ) -> None:
        called = self._listeners[listener]
        if abrupt:
            # The C driver keeps the TID of a request that is reset until its deadline.
            set_deadline(2 * SHORT_DEADLINE)
        caller = peer.connect(called.port, bool(small_window))
        caller.stream.send(Frame(REQUEST, 2, Enhanced(depth, depth), pattern(data)).encode())
        ports = Ports(caller.socket.getsockname()[1], called.port)
        self._await_request(LiveConnection(self.model.connections[name], ports, caller), called)
        if abrupt:
            set_deadline(USUAL_DEADLINE)
            caller.stream.reset()
            self.live[name].peer = None
            ports.await_end()

    def accept(self, name: str, qp: str, data: int = 0, depth: int = 1) -> None:
        connection, passive = self.live[name], self._qps[qp]
        id_ = connection.request
        assert id_
        result = outcome(
            lambda: verbs.offer("rdma_accept", id_, passive.verbs, depth, pattern(data))
        )
        self._record_call(name, "accept", result)
        if connection.model.abandoned:
            id_.destroy()
            del self.live[name]
            return
        self._ids[qp], passive.peer = id_, connection.peer
        if connection.peer:
            self._hear_frame(connection)
            connection.peer.send_ready()
        for end in connection.model.ends:
            self._await_established(end.name)
        await_adapter()

    def reject(self, name: str, data: int = 0) -> None:
        id_ = self.live[name].request
        assert id_
        self._record_call(name, "reject", outcome(lambda: id_.reject(pattern(data))))
        self.ignore(name)

    def ignore(self, name: str) -> None:
        connection = self.live.pop(name)
        assert connection.request
        connection.request.destroy()
        if connection.peer:
            self._hear_frame(connection)
            self.record.add(name, "the peer hears", *connection.peer.finish())
        for active in connection.model.ends:
            self._await_refusal(active.name)
        connection.ports.await_end()

    def _await_refusal(self, qp: str) -> None:
        id_ = self._ids.pop(qp)
        self._await_event(qp, id_)
        id_.destroy()

    def dial(
        self, name: str, qp: str, answer: str, data: int = 0, depth: int = 1, small_window: int = 0
    ) -> None:
        server = mpa.Server()
        if small_window:
            peer.narrow(server.socket)
        if answer == "absent":
            server.socket.close()
        elif answer == "silent":
            set_deadline(SHORT_DEADLINE)
        ports = self._start_connecting(qp, PEER_IPV4, server.port, data, depth)
        connection = LiveConnection(self.model.connections[name], ports)
        if answer != "absent":
            self._answer(connection, server, answer, Enhanced(depth, depth), pattern(data))
            server.socket.close()
        if connection.model.stage is Stage.UP:
            assert connection.peer
            self._await_established(qp)
            connection.peer.stream.expect_rtr("read")
            connection.peer.await_arrival()
            self.live[name], self._qps[qp].peer = connection, connection.peer
            return
        self._await_refusal(qp)
        if connection.peer:
            self.record.add(name, "the peer hears", *connection.peer.finish())
        ports.await_end()

    def _answer(
        self,
        connection: LiveConnection,
        server: mpa.Server,
        answer: str,
        terms: Enhanced,
        data: bytes,
    ) -> None:
        def take_request() -> WirePeer:
            connection.peer = WirePeer(server.accept().socket)
            self._hear_frame(connection)
            return connection.peer

        called = take_request()
        if answer in ("revision_1", "reset"):
            # The driver tries once more, with revision 1.
            called.stream.reset()
            called = take_request()
        if answer == "accept":
            called.stream.send(Frame(REPLY, 2, terms, data).encode())
        elif answer == "revision_1":
            called.stream.send(Frame(REPLY, 1, None, data).encode())
        elif answer == "reject":
            called.stream.send(Frame(REPLY, 2, terms, data, CRC | REJECT).encode())
        elif answer == "close":
            called.close()
        elif answer == "reset":
            called.stream.reset()
            connection.peer = None
        else:
            set_deadline(USUAL_DEADLINE)

    # Slow peers

    def stall(self, name: str) -> None:
        """The peer on the wire needs no telling: it reads only when it is asked to."""
        qp = self._qps[name]
        if not qp.peer:
            qp.stalled_tid = queues.tid(qp.verbs)
            t4ctl("stall", "delivery", qp.stalled_tid, "on")

    def resume(self, name: str) -> None:
        qp = self._qps[name]
        self._end_stall(qp)
        assert qp.model.connection
        if all(end.stage is Stage.UP for end in qp.model.connection.ends):
            self.consumers.await_delivery(qp)

    def _end_stall(self, qp: LiveQp) -> None:
        if qp.stalled_tid is not None:
            t4ctl("stall", "delivery", qp.stalled_tid, "off")
            qp.stalled_tid = None

    # Ending connections

    def disconnect(self, name: str) -> None:
        self._record_call(name, "disconnect", outcome(self._ids[name].disconnect))

    def time_out(self, name: str) -> None:
        qp = self._qps[name].model
        assert qp.connection
        set_deadline(SHORT_DEADLINE)
        self.disconnect(name)
        self.live[qp.connection.name].ports.await_fins(1)
        set_deadline(USUAL_DEADLINE)
        # The event is put back for follow_model(), which lets the peer go on first.
        event = self._ids[name].event(patience())
        check(event, "gave up waiting for the deadline of the close")
        assert event
        self._ids[name].events.insert(0, event)

    def move(self, name: str, state: str) -> None:
        result = outcome(lambda: self._qps[name].verbs.move_to(state))
        self._record_call(name, f"move to {state}", result)

    def destroy_id(self, name: str) -> None:
        self._ids.pop(name).destroy()

    def destroy(self, name: str) -> None:
        qp = self._qps[name]
        self.consumers.collect_events()
        self.consumers.record_events(name, self._facts_before)
        if Fact.CLOSING not in self._facts_before:
            qp.verbs.destroy()
            return
        assert qp.model.connection
        call = Call(qp.verbs.destroy)
        task = call.native_id or 0
        wait_until(lambda: not call.is_alive() or waits_in_destroy(task), "the QP's destruction")
        self._record_call(name, "destroy", "waits for the close" if call.is_alive() else "ok")
        for end in qp.model.connection.ends:
            self._end_stall(self._qps[end.name])
        self._finish_peer(self.live[qp.model.connection.name])
        call.finish(patience())

    def _peer_of(self, name: str) -> WirePeer:
        found = self._qps[name].peer
        assert found
        return found

    def peer_closes(self, name: str) -> None:
        self._peer_of(name).close()

    def peer_terminates(self, name: str) -> None:
        self._peer_of(name).terminate()

    def peer_resets(self, name: str) -> None:
        self._peer_of(name).stream.reset()
        connection = self._qps[name].model.connection
        assert connection
        self.live[connection.name].peer = None

    def follow_model(self) -> None:
        """Waits for the closes that the latest step has begun, and for the ends that it has."""
        for name, connection in list(self.live.items()):
            if connection.model.stage is Stage.ENDED:
                self._await_end(self.live.pop(name))
                continue
            fins = sum(end.stage is Stage.CLOSING for end in connection.model.ends)
            if fins > connection.fins:
                connection.ports.await_fins(fins)
                connection.fins = fins
            if fins and connection.peer and not connection.model.stalled:
                self._record_heard(connection, connection.peer.hear_to_the_end())

    def _record_heard(self, connection: LiveConnection, heard: list[str]) -> None:
        if heard:
            model = connection.model
            self.record.add(model.name, "the peer hears", *heard, facts=model.facts)

    def _finish_peer(self, connection: LiveConnection) -> None:
        if connection.peer:
            self._record_heard(connection, connection.peer.finish())
            connection.peer = None

    def _await_end(self, connection: LiveConnection) -> None:
        self._finish_peer(connection)
        for end in connection.model.ends:
            if end.has_id:
                self._await_event(end.name, self._ids[end.name])
        connection.ports.await_end()
        for end in connection.model.ends:
            self.consumers.record_placements(self._qps[end.name])
