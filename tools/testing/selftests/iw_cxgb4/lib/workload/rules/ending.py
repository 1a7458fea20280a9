# SPDX-License-Identifier: GPL-2.0
"""The rules for slow peers, which hold a close up, and for ending connections."""

from ..state import QUEUE_DEPTH, Connection, Fact, Qp, Stage
from .objects import Objects, find, require
from .requests import LONGEST_FROM_PEER


class EndingRules(Objects):
    def stall(self, name: str) -> None:
        qp, connection = self._up(name)
        require(not connection.stalled, "one direction is stalled already")
        connection.stalled = qp

    def resume(self, name: str) -> None:
        qp = find(self.qps, name)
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
        qp = find(self.qps, name)
        require(qp.stage is not Stage.REQUESTED, "the move would race with the connect")
        if state in ("RESET", "INIT"):
            require(Fact.GOT_TERMINATE not in qp.facts, "only our driver's QP would follow")
        if state == "RESET":
            require(qp.stage is Stage.ENDED and not qp.unpolled, "libcxgb4 would forget requests")
            qp.was_reset = qp.kind == "user"
        require(state != "INIT" or qp.stage is not Stage.CLOSING, "it could wait for the close")
        if state == "ERR":
            self._move_to_error(qp)
        elif state == "INIT" and qp.stage is Stage.ENDED and qp.unpolled:
            qp.facts.add(Fact.IDLE_WHILE_UNPOLLED)
        elif state == "SQD" and qp.stage is Stage.UP:
            self._close(qp)
        elif state == "SQE" and qp.stage is Stage.UP:
            require(not self._up(name)[1].stalled, "the Terminate would be stalled")
            if qp.other:
                self._check_unarmed(qp.other)
            self._terminate(qp)

    def _move_to_error(self, qp: Qp) -> None:
        qp.facts.discard(Fact.IDLE_WHILE_UNPOLLED)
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
        qp = find(self.qps, name)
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
