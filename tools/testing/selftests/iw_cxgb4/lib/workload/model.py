# SPDX-License-Identifier: GPL-2.0
"""Which step is legal next, and what it does to the script's objects.

The model predicts no result, for that is the C driver's job. It knows what a step leads to only
so that the player can wait for it. A step is legal if the verbs allow it, if its outcome does not
depend on timing, and if the C driver and libcxgb4 survive it.

Under each heading in Model, the public methods are the verbs of the steps.
"""

from collections.abc import Mapping

from .script import Script, Step, Work, parse_step, parse_work
from .state import QUEUE_DEPTH, REGION_BYTES, Connection, Cq, Fact, Listener, Qp, Receives, Stage

# Neither driver gives a kernel QP's number out again within so many, nor ours a user's.
MOST_QPS_OF_A_KIND = 8
MOST_IDLE = 400
# A stalled sender's requests complete as long as TCP has room for them.
MOST_STALLED_BYTES = 48_000
# The peer on the wire sends each message as one FPDU.
LONGEST_FROM_PEER = 1000
# Far away, each window that a peer opens costs a round trip.
LONGEST_TO_FAR_PEER = 6000
MOST_INLINE = 280


class Illegal(Exception):
    """The step cannot be taken now. The model is unchanged."""


def require(condition: object, rule: str) -> None:
    if not condition:
        raise Illegal(rule)


def _find[T](objects: Mapping[str, T], name: str) -> T:
    require(name in objects, f"there is no {name}")
    return objects[name]


class Model:
    def __init__(self, t6: bool) -> None:
        self.t6 = t6
        self.cqs: dict[str, Cq] = {}
        self.srqs: dict[str, Receives] = {}
        self.qps: dict[str, Qp] = {}
        self.listeners: dict[str, Listener] = {}
        self.connections: dict[str, Connection] = {}
        self.peer_is_far = False
        # The CQs of which the adapter gives notice because of the latest step.
        self.notified: list[Cq] = []
        self._qps_made = {"user": 0, "kernel": 0}
        self._idle = 0

    def apply(self, step: Step) -> None:
        self.notified = []
        getattr(self, step.verb)(*step.words, **step.options)

    def terminated_qps(self, cq: Cq) -> int:
        """How many of the CQ's QPs have got a Terminate. The C driver does not flush those."""
        return sum(cq in qp.cqs and Fact.GOT_TERMINATE in qp.facts for qp in self.qps.values())

    def epilogue(self) -> Script:
        """The steps that follow every script: they look at all that is left, before the exit.

        Each is taken only if it is legal by then.
        """
        lines = []
        for name, connection in self.connections.items():
            if connection.stage is Stage.REQUESTED:
                lines.append(f"reject {name}")
            elif connection.stalled and not connection.on_wire:
                lines.append(f"resume {connection.stalled.name}")
        lines += [f"unlisten {name}" for name in self.listeners]
        lines += [f"query {name}" for name in self.qps]
        lines += [f"poll {name}" for name in self.cqs]
        return [parse_step(line) for line in lines]

    # Queues

    def cq(self, name: str, kind: str) -> None:
        self.cqs[name] = Cq(name, kind)

    def srq(self, name: str, cq: str, buffers: int) -> None:
        """Its QPs share one receive CQ, or else a poll could hold back what is posted to it."""
        require(self.t6, "only a T6 has SRQs")
        self.srqs[name] = Receives(name, _find(self.cqs, cq), buffer_length=buffers)

    def qp(
        self, name: str, send_cq: str, receive_cq: str = "", srq: str = "", signal_all: int = 0
    ) -> None:
        sends = _find(self.cqs, send_cq)
        receives = _find(self.srqs, srq) if srq else Receives(name, _find(self.cqs, receive_cq))
        kind = sends.kind
        require(receives.cq.kind == kind, "a QP's queues have one owner")
        require(self._qps_made[kind] < MOST_QPS_OF_A_KIND, "too many QPs")
        if kind == "user":
            stale = any(cq.stale for cq in self.cqs.values() if cq.kind == "user")
            require(not stale, "with the C driver it could get a destroyed QP's number and CQEs")
        self._qps_made[kind] += 1
        facts = {Fact[kind.upper()], *([Fact.ON_SRQ] if srq else [])}
        self.qps[name] = Qp(name, sends, receives, bool(signal_all), facts)

    def poll(self, name: str) -> None:
        cq = _find(self.cqs, name)
        users = [qp for qp in self.qps.values() if cq in qp.cqs]
        closing = any(qp.stage is Stage.CLOSING for qp in users)
        require(cq.kind == "kernel" or not closing, "with the C driver a send could complete twice")
        cq.unpolled, cq.stale = closing, False
        for qp in users:
            waits = qp.stage is Stage.CLOSING or (qp.connection and qp.connection.stalled_read)
            if qp.send_cq is cq and not waits and Fact.GOT_TERMINATE not in qp.facts:
                qp.sends = 0 if qp.stage is Stage.ENDED else qp.unsignalled
            if qp.receives.cq is cq:
                qp.receives.used -= qp.receives.completed
                qp.receives.completed = 0

    def arm(self, name: str, level: str) -> None:
        cq = _find(self.cqs, name)
        require(not cq.unpolled and not cq.armed, "only an empty, unarmed CQ is armed")
        if cq.kind == "kernel":
            require(not cq.flushed_while_armed, "the C driver may yet notify for the last arming")
            require(not self.terminated_qps(cq), "only our driver would notify of their flushes")
        cq.armed = level

    def query(self, name: str) -> None:
        _find(self.qps, name)

    def _complete(self, cq: Cq, solicited: bool = False) -> None:
        """The adapter writes a CQE."""
        cq.unpolled = True
        if cq.armed == "any" or (cq.armed and solicited):
            cq.armed = ""
            self.notified.append(cq)

    # Work requests

    def receive(self, name: str, *buffers: str) -> None:
        qp = self.qps.get(name)
        receives = qp.receives if qp else _find(self.srqs, name)
        lengths = [parse_work(word).length for word in buffers]
        require(receives.name == name, "a QP on an SRQ has no receive queue")
        require(not (qp and qp.was_reset), "libcxgb4 has forgotten that the QP is flushed")
        require(receives.used + len(lengths) <= QUEUE_DEPTH, "the queue is full")
        require(qp or set(lengths) == {receives.buffer_length}, "an SRQ's buffers are alike")
        receives.used += len(lengths)
        receives.free += lengths
        if qp and qp.stage in (Stage.CLOSING, Stage.ENDED):
            self._may_flush(qp)

    def register(self, name: str) -> None:
        qp, connection = self._up(name)
        require(not connection.stalled, "a request for the old region may be on its way")
        if qp.kind == "kernel":
            require(qp.sends < QUEUE_DEPTH, "the queue is full")
            qp.sends, qp.unsignalled = qp.sends + 1, 0
            self._complete(qp.send_cq)
        qp.region_room = REGION_BYTES

    def post(self, name: str, *words: str) -> None:
        qp, chain = _find(self.qps, name), [parse_work(word) for word in words]
        require(qp.sends + len(chain) <= QUEUE_DEPTH, "the queue is full")
        self._check_form(qp, chain)
        if qp.stage in (Stage.CLOSING, Stage.ENDED):
            require(not qp.was_reset, "libcxgb4 has forgotten that the QP is flushed")
            require(all(work.op == "send" for work in chain), "there is no peer to name")
            qp.sends += len(chain)
            self._may_flush(qp)
            return
        _, connection = self._up(name)
        if connection.stalled:
            self._check_stalled(qp, connection, chain)
        self._check_room(qp, [work for work in chain if work.reads], [])
        if other := qp.other:
            require(other.stage is Stage.UP, "the peer is closing")
            self._check_for_loopback(other, chain)
        else:
            self._check_for_wire(chain)
        for work in chain:
            self._send(qp, connection, work)

    def _check_form(self, qp: Qp, chain: list[Work]) -> None:
        for work in chain:
            require(work.op != "write_imm" or self.t6, "only a T6 writes with immediate data")
            require("inline" not in work.flags or work.length <= MOST_INLINE, "too much inline")
            kernel_only = work.op in ("read_inv", "invalidate")
            require(not kernel_only or qp.kind == "kernel", "libcxgb4 lacks the opcode")
            require(not kernel_only or qp.region_room, "there is no region to invalidate")
        if any(work.invalidates for work in chain):
            earlier = any(work.reads or work.invalidates for work in chain[:-1])
            require(not earlier, "an invalidation could overtake a request for its region")
            require(chain[-1].invalidates, "the region would be used after its invalidation")
        if len(chain) == 2 and chain[0].op == "write" and chain[1].length == 16:
            plain = all(set(work.flags) <= {"signalled"} for work in chain)
            require(plain, "the C driver and libcxgb4 would combine the two, and lose a flag")

    def _check_stalled(self, qp: Qp, connection: Connection, chain: list[Work]) -> None:
        reads = [work for work in chain if work.reads]
        for work in chain:
            require(not work.invalidates, "a request for the region may be on its way")
            require("fence" not in work.flags, "the request could wait for a stalled read")
        for work in reads:
            require(connection.stalled is qp and qp.other, "the response would be stalled")
            require("signalled" in work.flags, "the C driver would complete later sends early")
        require(len(reads) + connection.stalled_read <= 1, "a second read could exceed the ORD")
        total = connection.stalled_bytes + sum(work.length for work in chain)
        require(total <= MOST_STALLED_BYTES, "TCP's buffer could fill")

    def _check_room(self, qp: Qp, in_region: list[Work], messages: list[Work]) -> None:
        """Each request has bytes of its own in the region, so that their order does not matter."""
        needed = sum(work.length for work in in_region)
        require(not in_region or needed < qp.region_room, "the region has no room")
        require(len(messages) <= len(qp.receives.free), "a message would find no buffer")
        for work, length in zip(messages, qp.receives.free, strict=False):
            require(work.writes or work.length <= length, "a message is too long for its buffer")

    def _check_for_loopback(self, receiver: Qp, chain: list[Work]) -> None:
        in_region = [work for work in chain if work.reads or work.writes]
        self._check_room(receiver, in_region, [work for work in chain if work.takes_receive])
        if chain[-1].op == "send_inv":
            fast = receiver.kind == "kernel" and receiver.region_room
            require(fast, "only a fast registration can be invalidated")

    def _check_for_wire(self, chain: list[Work]) -> None:
        for work in chain:
            require(work.op != "write_imm", "the peer takes no immediate data")
            require(not work.reads or work.length <= LONGEST_FROM_PEER, "too long for the peer")
            require(not self.peer_is_far or work.length <= LONGEST_TO_FAR_PEER, "too slow")

    def _send(self, qp: Qp, connection: Connection, work: Work) -> None:
        signalled = qp.signal_all or "signalled" in work.flags
        stalled, other = connection.stalled is qp, qp.other
        qp.sends += 1
        qp.unsignalled = 0 if signalled else qp.unsignalled + 1
        if stalled:
            connection.held_up.append(work)
        # The adapter reports the response to a read, whether or not that is signalled.
        if not stalled if work.reads else signalled:
            self._complete(qp.send_cq)
        if work.reads:
            qp.region_room -= work.length
        if work.op in ("read_inv", "invalidate"):
            qp.region_room = 0
        if not other:
            return
        if work.reads or work.writes:
            other.region_room -= work.length
        if work.op == "send_inv":
            other.region_room = 0
        if work.takes_receive:
            other.receives.free.popleft()
            if not stalled:
                self._deliver(other, "solicited" in work.flags)

    def _deliver(self, receiver: Qp, solicited: bool) -> None:
        receiver.receives.completed += 1
        self._complete(receiver.receives.cq, solicited)

    def peer_posts(self, name: str, *words: str) -> None:
        qp, connection = self._up(name, on_wire=True)
        chain = [parse_work(word) for word in words]
        messages = [work for work in chain if work.takes_receive]
        require(all(work.length <= LONGEST_FROM_PEER for work in chain), "too long for the peer")
        require(not (connection.stalled and any(work.reads for work in chain)), "it reads nothing")
        self._check_room(qp, [work for work in chain if not work.takes_receive], messages)
        for work in chain:
            if work.takes_receive:
                qp.receives.free.popleft()
                self._deliver(qp, "solicited" in work.flags)
            else:
                qp.region_room -= work.length

    # Making connections

    def far(self) -> None:
        require(not self.peer_is_far, "the peer is far away already")
        self.peer_is_far = True

    def listen(self, name: str, backlog: int = 8, ipv6: int = 0) -> None:
        self.listeners[name] = Listener(name, bool(ipv6))

    def unlisten(self, name: str) -> None:
        _find(self.listeners, name)
        del self.listeners[name]

    def idle(self, name: str, count: int) -> None:
        listener = _find(self.listeners, name)
        require(not listener.ipv6, "the peer has only IPv4")
        require(self._idle + count <= MOST_IDLE, "too many sockets")
        self._idle += count
        listener.idle += count
        listener.peak_half_open = max(listener.peak_half_open, listener.idle)

    def connect(self, name: str, qp: str, listener: str, data: int = 0, depth: int = 1) -> None:
        active = self._new(qp)
        connection = self._request(name, listener, on_wire=False)
        self._join(active, connection, Stage.REQUESTED)

    def peer_connects(
        self,
        name: str,
        listener: str,
        data: int = 0,
        depth: int = 1,
        small_window: int = 0,
        abrupt: int = 0,
    ) -> None:
        require(not _find(self.listeners, listener).ipv6, "the peer has only IPv4")
        crowded = self.listeners[listener].idle
        require(not (abrupt and crowded), "the short deadline could pass while its SYN waits")
        connection = self._request(name, listener, on_wire=True)
        connection.small_window, connection.abandoned = bool(small_window), bool(abrupt)

    def _request(self, name: str, listener: str, on_wire: bool) -> Connection:
        called = _find(self.listeners, listener)
        called.peak_half_open = max(called.peak_half_open, called.idle + 1)
        self.connections[name] = Connection(name, on_wire, [])
        return self.connections[name]

    def accept(self, name: str, qp: str, data: int = 0, depth: int = 1) -> None:
        connection, passive = self._requested(name), self._new(qp)
        if connection.abandoned:
            connection.stage = Stage.ENDED
            return
        self._join(passive, connection, Stage.UP)
        self._establish(connection)

    def reject(self, name: str, data: int = 0) -> None:
        connection = self._requested(name)
        connection.stage = Stage.ENDED
        for qp in connection.ends:
            qp.stage, qp.connection, qp.has_id = Stage.NEW, None, False

    def ignore(self, name: str) -> None:
        self.reject(name)

    def dial(
        self, name: str, qp: str, answer: str, data: int = 0, depth: int = 1, small_window: int = 0
    ) -> None:
        active = self._new(qp)
        connection = Connection(name, True, [], small_window=bool(small_window))
        self.connections[name] = connection
        if answer in ("accept", "revision_1"):
            self._join(active, connection, Stage.UP)
            self._establish(connection)
        else:
            connection.stage = Stage.ENDED

    def _join(self, qp: Qp, connection: Connection, stage: Stage) -> None:
        qp.stage, qp.connection, qp.has_id = stage, connection, True
        connection.ends.append(qp)

    def _establish(self, connection: Connection) -> None:
        connection.stage = Stage.UP
        for qp in connection.ends:
            qp.stage = Stage.UP
            # The ready-to-receive message leaves a CQE.
            qp.send_cq.unpolled = True

    # Slow peers

    def stall(self, name: str) -> None:
        qp, connection = self._up(name)
        require(not connection.stalled, "one direction is stalled already")
        connection.stalled = qp

    def resume(self, name: str) -> None:
        qp = _find(self.qps, name)
        require(qp.connection and qp.connection.stalled is qp, "it is not stalled")
        assert qp.connection
        self._resume(qp.connection)

    def _resume(self, connection: Connection) -> None:
        sender = connection.stalled
        if sender and sender.other and sender.other.stage is Stage.UP:
            for work in connection.held_up:
                if work.takes_receive:
                    self._deliver(sender.other, "solicited" in work.flags)
            if connection.stalled_read and sender.stage is Stage.UP:
                self._complete(sender.send_cq)
        self._forget_stall(connection)
        self._end_if_closed(connection)

    def _forget_stall(self, connection: Connection) -> None:
        connection.stalled, connection.held_up = None, []

    # Ending connections

    def disconnect(self, name: str) -> None:
        qp = self._with_id(name)
        qp.facts.add(Fact.DISCONNECTED)
        if qp.stage is Stage.UP:
            self._close(qp)

    def time_out(self, name: str) -> None:
        _, connection = self._up(name, on_wire=True)
        require(not connection.stalled or connection.blocked, "our FIN may or may not arrive")
        if not connection.stalled:
            connection.facts.add(Fact.CLOSE_TIMED_OUT)
        self._abort(connection)

    def move(self, name: str, state: str) -> None:
        qp = _find(self.qps, name)
        require(qp.stage is not Stage.REQUESTED, "the move would race with the connect")
        if state in ("RESET", "INIT"):
            require(Fact.GOT_TERMINATE not in qp.facts, "only our driver's QP would follow")
        if state == "RESET":
            unpolled = any(cq.unpolled for cq in qp.cqs)
            require(qp.stage is Stage.ENDED and not unpolled, "libcxgb4 would forget requests")
            qp.was_reset = qp.kind == "user"
        require(state != "INIT" or qp.stage is not Stage.CLOSING, "it could wait for the close")
        if state == "ERR":
            self._move_to_error(qp)
        elif state == "SQD" and qp.stage is Stage.UP:
            self._close(qp)
        elif state == "SQE" and qp.stage is Stage.UP:
            require(not self._up(name)[1].stalled, "the Terminate would be stalled")
            if qp.other:
                self._check_unarmed(qp.other)
            self._terminate(qp)

    def _move_to_error(self, qp: Qp) -> None:
        qp.facts.add(Fact.REACHED_ERROR)
        if qp.stage is Stage.CLOSING:
            qp.facts.add(Fact.ERROR_IN_CLOSE)
        elif qp.stage is Stage.UP and qp.connection:
            self._abort(qp.connection)
        else:
            self._flush(qp)

    def destroy_id(self, name: str) -> None:
        qp = self._with_id(name)
        racy = qp.stage is Stage.CLOSING and Fact.CLOSED_BY_PEER in qp.facts
        require(not racy, "iw_cm may or may not know of the close yet")
        qp.has_id = False
        # iw_cm moves the QP to Error, unless it knows that the connection is ending.
        if qp.stage is not Stage.ENDED and Fact.DISCONNECTED not in qp.facts:
            self._move_to_error(qp)

    def destroy(self, name: str) -> None:
        """During a close the C driver waits for its end, so the peer then lets it end."""
        qp = _find(self.qps, name)
        require(qp.stage is not Stage.REQUESTED, "the C driver would wait for the reply")
        if Fact.ON_SRQ in qp.facts:
            require(not qp.receives.completed, "the C driver would lose a buffer of the SRQ")
        if qp.connection and qp.stage is Stage.CLOSING:
            qp.connection.peer_has_closed = True
            self._resume(qp.connection)
        self._move_to_error(qp)
        for cq in qp.cqs:
            cq.stale = True
        del self.qps[name]

    def peer_closes(self, name: str) -> None:
        qp, connection = self._connected_on_wire(name)
        require(not connection.peer_has_closed, "it has closed already")
        require(not connection.stalled or connection.blocked, "our FIN may or may not arrive")
        connection.peer_has_closed = True
        if qp.stage is Stage.UP:
            qp.facts.add(Fact.CLOSED_BY_PEER)
        self._close(qp)

    def peer_resets(self, name: str) -> None:
        self._abort(self._connected_on_wire(name)[1])

    def peer_terminates(self, name: str) -> None:
        qp, connection = self._up(name, on_wire=True)
        self._check_unarmed(qp)
        qp.facts.add(Fact.GOT_TERMINATE)
        self._abort(connection)

    def blunder(self, name: str, mistake: str) -> None:
        qp, _ = self._up(name)
        require(qp.sends < QUEUE_DEPTH, "the queue is full")
        require(mistake != "read_key" or qp.region_room > 8, "the read has no buffer")
        victim = qp if mistake == "local_key" else qp.other
        require(victim, "the peer on the wire finds fault with nothing")
        assert victim
        self._find_error(victim, mistake)
        qp.sends += 1

    def peer_blunders(self, name: str, mistake: str) -> None:
        self._find_error(self._up(name, on_wire=True)[0], mistake)

    def _find_error(self, victim: Qp, mistake: str) -> None:
        _, connection = self._up(victim.name)
        require(not connection.stalled, "the Terminate would be stalled")
        require(not any(cq.armed for cq in victim.cqs), "the error's notifications would race")
        if victim.other:
            self._check_unarmed(victim.other)
        if mistake in ("no_buffer", "too_long"):
            require(Fact.ON_SRQ not in victim.facts, "the SRQ's buffers are not known exactly")
            require(bool(victim.receives.free) == (mistake == "too_long"), "it is no mistake")
        if mistake == "too_long" and connection.on_wire:
            require(victim.receives.free[0] < LONGEST_FROM_PEER, "too long for the peer")
        require(mistake == "local_key" or "key" not in mistake or victim.region_room, "no region")
        for facts in victim.facts, connection.facts:
            facts.add(Fact[mistake.upper()])
        self._terminate(victim)

    def _check_unarmed(self, terminated: Qp) -> None:
        armed = terminated.kind == "kernel" and any(cq.armed for cq in terminated.cqs)
        require(not armed, "only our driver would notify of the flush")

    def _terminate(self, qp: Qp) -> None:
        qp.facts |= {Fact.SENT_TERMINATE, Fact.REACHED_ERROR}
        if qp.other:
            qp.other.facts |= {Fact.GOT_TERMINATE, Fact.REACHED_ERROR}
        self._close(qp)

    def _close(self, qp: Qp) -> None:
        """The QP sends a FIN, which a peer on the loopback answers as soon as it arrives."""
        assert qp.connection
        if qp.other and not qp.connection.held_up:
            # A stall holds a FIN up only behind data.
            self._forget_stall(qp.connection)
        closers = [qp]
        if qp.other and qp.other.stage is Stage.UP and qp.connection.stalled is not qp:
            qp.other.facts.add(Fact.CLOSED_BY_PEER)
            closers.append(qp.other)
        for closer in closers:
            closer.stage = Stage.CLOSING
            closer.facts |= {Fact.LEFT_RTS, Fact.CLOSING}
            self._may_flush(closer)
        self._end_if_closed(qp.connection)

    def _end_if_closed(self, connection: Connection) -> None:
        closing = any(qp.stage is Stage.CLOSING for qp in connection.ends)
        answered = connection.peer_has_closed or not connection.on_wire
        if closing and answered and not connection.stalled:
            self._end(connection)

    def _abort(self, connection: Connection) -> None:
        for qp in connection.ends:
            qp.facts.add(Fact.REACHED_ERROR)
        self._end(connection)

    def _end(self, connection: Connection) -> None:
        connection.stage = Stage.ENDED
        self._forget_stall(connection)
        for qp in connection.ends:
            qp.facts.add(Fact.LEFT_RTS)
            self._flush(qp)

    def _flush(self, qp: Qp) -> None:
        qp.stage = Stage.ENDED
        qp.facts.discard(Fact.CLOSING)
        self._may_flush(qp)

    def _may_flush(self, qp: Qp) -> None:
        for cq in qp.cqs:
            cq.unpolled = True
            cq.flushed_while_armed |= bool(cq.armed)

    # Finding objects

    def _new(self, name: str) -> Qp:
        qp = _find(self.qps, name)
        require(qp.stage is Stage.NEW, "the QP has been used")
        return qp

    def _up(self, name: str, on_wire: bool = False) -> tuple[Qp, Connection]:
        qp = _find(self.qps, name)
        require(qp.stage is Stage.UP, "the QP is not connected")
        assert qp.connection
        require(qp.connection.on_wire or not on_wire, "its peer is not on the wire")
        return qp, qp.connection

    def _connected_on_wire(self, name: str) -> tuple[Qp, Connection]:
        qp = _find(self.qps, name)
        require(qp.stage in (Stage.UP, Stage.CLOSING), "the QP is not connected")
        assert qp.connection
        require(qp.connection.on_wire, "its peer is not on the wire")
        return qp, qp.connection

    def _with_id(self, name: str) -> Qp:
        qp = _find(self.qps, name)
        require(qp.has_id, "the QP has no cm_id")
        require(qp.stage is not Stage.REQUESTED, "iw_cm would wait for the reply")
        return qp

    def _requested(self, name: str) -> Connection:
        connection = _find(self.connections, name)
        require(connection.stage is Stage.REQUESTED, "it has been decided on")
        return connection


def legal_part(script: Script, t6: bool) -> Script:
    """The script without the steps that are illegal when their turn comes."""
    model, kept = Model(t6), []
    for step in script:
        try:
            model.apply(step)
        except Illegal:
            continue
        kept.append(step)
    return kept


def with_epilogue(script: Script, t6: bool) -> Script:
    """Raises Illegal if a step of the script itself is."""
    model = Model(t6)
    for step in script:
        try:
            model.apply(step)
        except Illegal as error:
            raise Illegal(f"{step}: {error}") from None
    return legal_part(script + model.epilogue(), t6)
