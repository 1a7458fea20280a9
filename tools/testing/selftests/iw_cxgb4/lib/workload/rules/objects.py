# SPDX-License-Identifier: GPL-2.0
"""The script's objects, and what the rules for its steps share."""

from collections.abc import Mapping

from ..state import Connection, Cq, Fact, Listener, Qp, Receives, Stage


class Illegal(Exception):
    """The step cannot be taken now. The model is unchanged."""


def require(condition: object, rule: str) -> None:
    if not condition:
        raise Illegal(rule)


def find[T](objects: Mapping[str, T], name: str) -> T:
    require(name in objects, f"there is no {name}")
    return objects[name]


class Objects:
    def __init__(self, t6: bool) -> None:
        self.t6 = t6
        self.cqs: dict[str, Cq] = {}
        self.srqs: dict[str, Receives] = {}
        self.qps: dict[str, Qp] = {}
        self.listeners: dict[str, Listener] = {}
        self.connections: dict[str, Connection] = {}
        self.peer_is_far = False
        self.limited_srq: Receives | None = None
        # The CQs of which the adapter gives notice because of the latest step.
        self.notified: list[Cq] = []
        self._qps_made = {"user": 0, "kernel": 0}
        self._idle = 0

    def terminated_qps(self, cq: Cq) -> int:
        """How many of the CQ's QPs have got a Terminate. The C driver does not flush those."""
        return sum(cq in qp.cqs and Fact.GOT_TERMINATE in qp.facts for qp in self.qps.values())

    def _complete(self, cq: Cq, solicited: bool = False) -> None:
        """The adapter writes a CQE."""
        cq.unpolled = True
        if cq.armed == "any" or (cq.armed and solicited):
            cq.armed = ""
            self.notified.append(cq)

    def _deliver(self, receiver: Qp, solicited: bool) -> None:
        receiver.receives.completed += 1
        self._complete(receiver.receives.cq, solicited)

    def _may_flush(self, qp: Qp) -> None:
        for cq in qp.cqs:
            cq.unpolled = True
            cq.flushed_while_armed |= bool(cq.armed)

    def _new(self, name: str) -> Qp:
        qp = find(self.qps, name)
        require(qp.stage is Stage.NEW, "the QP has been used")
        return qp

    def _up(self, name: str, on_wire: bool = False) -> tuple[Qp, Connection]:
        qp = find(self.qps, name)
        require(qp.stage is Stage.UP, "the QP is not connected")
        assert qp.connection
        require(qp.connection.on_wire or not on_wire, "its peer is not on the wire")
        return qp, qp.connection

    def _connected_on_wire(self, name: str) -> tuple[Qp, Connection]:
        qp = find(self.qps, name)
        require(qp.stage in (Stage.UP, Stage.CLOSING), "the QP is not connected")
        assert qp.connection
        require(qp.connection.on_wire, "its peer is not on the wire")
        return qp, qp.connection

    def _with_id(self, name: str) -> Qp:
        qp = find(self.qps, name)
        require(qp.has_id, "the QP has no cm_id")
        require(qp.stage is not Stage.REQUESTED, "iw_cm would wait for the reply")
        return qp

    def _requested(self, name: str) -> Connection:
        connection = find(self.connections, name)
        require(connection.stage is Stage.REQUESTED, "it has been decided on")
        return connection
