# SPDX-License-Identifier: GPL-2.0
"""The peer on the wire: RDMAP's messages over lib/mpa.py, with the data of each checked."""

import random
import select
import socket
import struct
from collections import deque
from contextlib import suppress
from typing import NamedTuple
from zlib import crc32

from .. import mpa
from ..mpa import LAST_TAGGED, LAST_UNTAGGED, RDMAP_VERSION
from ..util import IPV4, check, equal
from ..work import Sge
from .endpoints import await_adapter, patience, wait_until

SMALL_WINDOW = 4096
SEND, SEND_SOLICITED = 3, 5
NAMES = ("write", "read", "response", "send", "send_inv", "send_se", "send_se_inv", "terminate")
TAGGED, LAST, OPCODE = 0x80, 0x40, 0x0F
TAGGED_HEADER = 14
SEND_QUEUE, TERMINATE_QUEUE = 0, 2
READ_REQUEST = struct.Struct("!IQIIQ")
TCP_CLOSE = b"\x07"
# Our requests name this in the peer's memory, and the peer's reads name it as their buffer.
PEER_MEMORY = Sge(0x10000, 0, 0x4200)


def pattern(length: int) -> bytes:
    """The bytes of every message, response and private data of that length which a script makes."""
    return random.Random(length).randbytes(length)


class Due(NamedTuple):
    """A message that is on its way to the peer. A read request has no data."""

    length: int
    checksum: int


class Ended(Exception):
    """The stream has ended between two FPDUs. The argument says how: FIN or RST."""


class WirePeer:
    def __init__(self, connected: socket.socket) -> None:
        self.stream = mpa.Peer(connected)
        # The adapter computes the CRCs, and checking them in Python would take most of the time.
        self.stream.checks_crc = False
        self.socket = connected
        self.socket.settimeout(patience())
        self.due: deque[Due] = deque()
        self.has_closed = False
        self.heard_end = False
        self._sequence_numbers = [0, 0, 0]

    def send_ready(self) -> None:
        self.stream.send_rtr("read")
        self._sequence_numbers[mpa.READ_QUEUE] += 1

    def await_arrival(self) -> None:
        """Waits until the adapter has dealt with all that the peer has sent."""
        wait_until(self.stream.all_acknowledged, "the adapter's acknowledgement")
        await_adapter()

    # Sending

    def _untagged(self, opcode: int, queue: int, payload: bytes) -> None:
        self._sequence_numbers[queue] += 1
        number = self._sequence_numbers[queue]
        header = struct.pack("!BBIIII", LAST_UNTAGGED, RDMAP_VERSION | opcode, 0, queue, number, 0)
        self.stream.send_fpdu(header + payload)

    def _tagged(self, opcode: int, key: int, address: int, payload: bytes) -> None:
        header = struct.pack("!BBIQ", LAST_TAGGED, RDMAP_VERSION | opcode, key, address)
        self.stream.send_fpdu(header + payload)

    def send(self, data: bytes, solicited: bool = False) -> None:
        self._untagged(SEND_SOLICITED if solicited else SEND, SEND_QUEUE, data)

    def write(self, target: Sge, data: bytes) -> None:
        self._tagged(mpa.WRITE, target.key, target.address, data)

    def read(self, source: Sge) -> None:
        sink = PEER_MEMORY.key, PEER_MEMORY.address
        request = READ_REQUEST.pack(*sink, source.length, source.key, source.address)
        self._untagged(mpa.READ_REQUEST, mpa.READ_QUEUE, request)

    def terminate(self) -> None:
        self._untagged(mpa.TERMINATE, TERMINATE_QUEUE, bytes(4))

    def send_wrong_crc(self) -> None:
        self.stream.crc = False
        self.send(b"")

    def close(self) -> None:
        self.has_closed = True
        # A connection that has been reset cannot be shut down. finish() reports the reset.
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_WR)

    # Receiving

    def expect(self, data: bytes) -> None:
        self.due.append(Due(len(data), crc32(data)))

    def _message(self) -> tuple[int, bytes]:
        """The opcode and the payload of the next message."""
        payload = b""
        try:
            if not self.socket.recv(1, socket.MSG_PEEK):
                raise Ended("FIN")
            while True:
                segment = self.stream.segment()
                payload += segment[TAGGED_HEADER if segment[0] & TAGGED else mpa.UNTAGGED_HEADER :]
                if segment[0] & LAST:
                    return segment[1] & OPCODE, payload
        except (ConnectionResetError, BrokenPipeError):
            raise Ended("RST") from None

    def _hear(self) -> str:
        """Takes a message, checks its data, answers it if it is a read, and describes it."""
        opcode, payload = self._message()
        if opcode == mpa.TERMINATE:
            return f"terminate {payload[:2].hex()}"
        check(self.due, f"the peer got a {NAMES[opcode]} that was never posted")
        due = self.due.popleft()
        if opcode == mpa.READ_REQUEST:
            key, address, length, _, _ = READ_REQUEST.unpack(payload)
            self._tagged(mpa.READ_RESPONSE, key, address, pattern(length))
            return f"read {length}"
        equal(Due(len(payload), crc32(payload)), due, f"the {NAMES[opcode]} at the peer")
        return f"{NAMES[opcode]} {len(payload)}"

    def hear_all_due(self) -> list[str]:
        return [self._hear() for _ in range(len(self.due))]

    def hear_to_the_end(self) -> list[str]:
        """The remaining messages, and FIN or RST. What a reset cuts off depends on timing."""
        heard: list[str] = []
        try:
            while not self.heard_end:
                heard.append(self._hear())
        except Ended as ended:
            self.heard_end = True
            if str(ended) == "RST":
                return ["RST"]
            check(not self.due, f"{len(self.due)} messages were lost in an orderly close")
            heard.append("FIN")
        return heard

    def finish(self) -> list[str]:
        """Hears the rest, and answers a FIN with its own. A reset may still answer that."""
        heard = self.hear_to_the_end()
        if heard != ["RST"]:
            if not self.has_closed:
                self.close()
            wait_until(self._is_closed, "the answer to the peer's FIN")
            if self.socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                heard.append("RST")
        self.socket.close()
        return heard

    def _is_closed(self) -> bool:
        return self.socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1) == TCP_CLOSE


def narrow(unconnected: socket.socket) -> None:
    unconnected.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, SMALL_WINDOW)


def connect(port: int, small_window: bool) -> WirePeer:
    made = mpa.new_socket()
    if small_window:
        narrow(made)
    made.settimeout(patience())
    made.connect((IPV4[0], port))
    return WirePeer(made)


class Crowd:
    """TCP connections to a listener that send nothing, as a port scanner's do."""

    def __init__(self) -> None:
        self._sockets: list[socket.socket] = []

    def grow(self, port: int, count: int) -> None:
        newcomers = [mpa.start_connecting(port) for _ in range(count)]
        self._sockets += newcomers
        self._await_all(newcomers, select.POLLOUT, "the idle clients to be connected")

    def leave(self) -> int:
        """Closes each in order, and returns how many have been reset instead."""
        for idle in self._sockets:
            with suppress(OSError):
                idle.shutdown(socket.SHUT_WR)
        self._await_all(self._sockets, select.POLLIN, "the idle clients to be closed")
        errors = [idle.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) for idle in self._sockets]
        for idle in self._sockets:
            idle.close()
        return sum(map(bool, errors))

    @staticmethod
    def _await_all(sockets: list[socket.socket], event: int, what: str) -> None:
        poll = select.poll()
        for each in sockets:
            poll.register(each, event)
        wait_until(lambda: len(poll.poll(0)) == len(sockets), what)
