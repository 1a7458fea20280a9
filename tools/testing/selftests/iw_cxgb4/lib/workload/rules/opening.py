# SPDX-License-Identifier: GPL-2.0
"""The rules for listeners, and for making connections."""

from ..state import Connection, Listener, Qp, Stage
from .objects import Objects, find, require

MOST_IDLE = 400


class OpeningRules(Objects):
    def far(self) -> None:
        require(not self.peer_is_far, "the peer is far away already")
        self.peer_is_far = True

    def listen(self, name: str, backlog: int = 8, ipv6: int = 0) -> None:
        self.listeners[name] = Listener(name, bool(ipv6))

    def unlisten(self, name: str) -> None:
        find(self.listeners, name)
        del self.listeners[name]

    def idle(self, name: str, count: int) -> None:
        listener = find(self.listeners, name)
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
        require(not find(self.listeners, listener).ipv6, "the peer has only IPv4")
        crowded = self.listeners[listener].idle
        require(not (abrupt and crowded), "the short deadline could pass while its SYN waits")
        connection = self._request(name, listener, on_wire=True)
        connection.small_window, connection.abandoned = bool(small_window), bool(abrupt)

    def _request(self, name: str, listener: str, on_wire: bool) -> Connection:
        called = find(self.listeners, listener)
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
