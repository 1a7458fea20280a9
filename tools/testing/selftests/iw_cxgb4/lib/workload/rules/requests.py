# SPDX-License-Identifier: GPL-2.0
"""The rules for work requests, ours and the peer's."""

from ..script import Work, parse_work
from ..state import QUEUE_DEPTH, REGION_BYTES, Connection, Qp, Stage
from .objects import Objects, find, require

# A stalled sender's requests complete as long as TCP has room for them.
MOST_STALLED_BYTES = 48_000
# The peer on the wire sends each message as one FPDU.
LONGEST_FROM_PEER = 1000
# Far away, each window that a peer opens costs a round trip.
LONGEST_TO_FAR_PEER = 6000
MOST_INLINE = 280


class RequestRules(Objects):
    def receive(self, name: str, *buffers: str) -> None:
        qp = self.qps.get(name)
        receives = qp.receives if qp else find(self.srqs, name)
        lengths = [parse_work(word).length for word in buffers]
        require(receives.name == name, "a QP on an SRQ has no receive queue")
        require(not (qp and qp.was_reset), "libcxgb4 has forgotten that the QP is flushed")
        require(receives.used + len(lengths) <= QUEUE_DEPTH, "the queue is full")
        require(qp or set(lengths) == {receives.buffer_length}, "an SRQ's buffers are alike")
        if receives is self.limited_srq and receives.cq.kind == "kernel":
            require(not receives.cq.unpolled, "only our driver may have seen it below its limit")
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
        qp, chain = find(self.qps, name), [parse_work(word) for word in words]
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
            require(work.op != "read_inv" or work.length, "an empty read does not name its buffer")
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
