# SPDX-License-Identifier: GPL-2.0
"""The rules for making, polling and arming queues."""

from ..state import Cq, Fact, Qp, Receives, Stage
from .objects import Objects, find, require

# Neither driver gives a kernel QP's number out again within so many, nor ours a user's.
MOST_QPS_OF_A_KIND = 8


class QueueRules(Objects):
    def cq(self, name: str, kind: str) -> None:
        self.cqs[name] = Cq(name, kind)

    def srq(self, name: str, cq: str, buffers: int) -> None:
        """Its QPs share one receive CQ, or else a poll could hold back what is posted to it."""
        require(self.t6, "only a T6 has SRQs")
        self.srqs[name] = Receives(name, find(self.cqs, cq), buffer_length=buffers)

    def limit(self, name: str, level: int) -> None:
        srq = find(self.srqs, name)
        require(not self.limited_srq, "the C driver's event does not say which limit was reached")
        require(0 < level <= len(srq.free), "the SRQ is below that already")
        self.limited_srq = srq

    def qp(
        self, name: str, send_cq: str, receive_cq: str = "", srq: str = "", signal_all: int = 0
    ) -> None:
        sends = find(self.cqs, send_cq)
        receives = find(self.srqs, srq) if srq else Receives(name, find(self.cqs, receive_cq))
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
        cq = find(self.cqs, name)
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
        cq = find(self.cqs, name)
        require(not cq.unpolled and not cq.armed, "only an empty, unarmed CQ is armed")
        if cq.kind == "kernel":
            require(not cq.flushed_while_armed, "the C driver may yet notify for the last arming")
            require(not self.terminated_qps(cq), "only our driver would notify of their flushes")
        cq.armed = level

    def query(self, name: str) -> None:
        find(self.qps, name)
