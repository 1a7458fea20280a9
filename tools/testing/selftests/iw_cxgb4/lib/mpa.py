# SPDX-License-Identifier: GPL-2.0
"""An MPA peer on a plain TCP socket at the far end of the wire (RFC 5044, RFC 6581)."""

import fcntl
import socket
import struct
import termios
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from . import cm
from .util import IPV4, PATIENCE, PEER_IPV4, check, cleanup, equal, namespace, wait_for

REQUEST = b"MPA ID Req Frame"
REPLY = b"MPA ID Rep Frame"
HEADER = struct.Struct("!16sBBH")
MARKERS, CRC, REJECT, ENHANCED = 0x80, 0x40, 0x20, 0x10
PEER_TO_PEER = 0x8000
RTR_BITS = {"write": 0x8000, "read": 0x4000}
DEPTH_MASK = 0x3FFF

# RDMAP's opcodes, and DDP's flags with its version.
WRITE, READ_REQUEST, READ_RESPONSE, TERMINATE = 0, 1, 2, 7
RDMAP_VERSION = 0x40
LAST_TAGGED, LAST_UNTAGGED = 0xC1, 0x41
READ_QUEUE = 1
UNTAGGED_HEADER = 18


class Enhanced(NamedTuple):
    """The header that leads the private data in revision 2. rtr is "read", "write" or none."""

    ird: int = 1
    ord: int = 1
    rtr: str = "read"

    def encode(self) -> bytes:
        model = PEER_TO_PEER if self.rtr else 0
        return struct.pack("!HH", self.ird | model, self.ord | RTR_BITS.get(self.rtr, 0))


class Frame(NamedTuple):
    """A request or a reply. flags leaves out ENHANCED, which follows from the header."""

    key: bytes
    revision: int = 2
    enhanced: Enhanced | None = Enhanced()
    data: bytes = b""
    flags: int = CRC

    def encode(self) -> bytes:
        body = (self.enhanced.encode() if self.enhanced else b"") + self.data
        flags = self.flags | (ENHANCED if self.enhanced else 0)
        return HEADER.pack(self.key, flags, self.revision, len(body)) + body


@cache
def _crc_of_byte(crc: int) -> int:
    for _ in range(8):
        crc = (crc >> 1) ^ (0x82F63B78 if crc & 1 else 0)
    return crc


def crc32c(data: bytes) -> bytes:
    crc = 0xFFFFFFFF
    for byte in data:
        crc = (crc >> 8) ^ _crc_of_byte(crc & 0xFF ^ byte)
    return struct.pack("<I", crc ^ 0xFFFFFFFF)


def new_socket() -> socket.socket:
    with namespace("peer"):
        made = socket.socket()
    made.settimeout(PATIENCE)
    cleanup.callback(made.close)
    return made


class Peer:
    """One TCP connection.

    Set the attributes to the agreed terms before the first FPDU. Only the first 512 bytes of
    FPDUs are handled, in which the one marker comes first.
    """

    crc = True
    checks_crc = True
    sends_markers = False
    gets_markers = False

    def __init__(self, connected: socket.socket) -> None:
        self.socket = connected
        self.socket.settimeout(PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def send(self, data: bytes, cuts: tuple[int, ...] = ()) -> None:
        """Sends data, as a separate segment from each offset in cuts."""
        for start, end in pairwise((0, *cuts, len(data))):
            if start:
                wait_for(self.all_acknowledged, "an acknowledgement")
            self.socket.sendall(data[start:end])

    def all_acknowledged(self) -> bool:
        return not any(fcntl.ioctl(self.socket, termios.TIOCOUTQ, bytes(4)))

    def unread(self) -> int:
        """How many bytes have arrived and are still to be read."""
        return int(struct.unpack("i", fcntl.ioctl(self.socket, termios.FIONREAD, bytes(4)))[0])

    def read(self, count: int) -> bytes:
        data = b""
        while len(data) < count:
            more = self.socket.recv(count - len(data))
            check(more, f"the stream ended after {data!r}, short of {count} bytes")
            data += more
        return data

    def frame(self) -> Frame:
        key, flags, revision, length = HEADER.unpack(self.read(HEADER.size))
        data, enhanced = self.read(length), None
        if flags & ENHANCED:
            (ird, ord_), data = struct.unpack("!HH", data[:4]), data[4:]
            rtr = "+".join(name for name, bit in RTR_BITS.items() if ord_ & bit)
            equal(bool(ird & PEER_TO_PEER), bool(rtr), f"the peer-to-peer bit with '{rtr}'")
            enhanced = Enhanced(ird & DEPTH_MASK, ord_ & DEPTH_MASK, rtr)
        return Frame(key, revision, enhanced, data, flags & ~ENHANCED)

    def send_fpdu(self, segment: bytes) -> None:
        fpdu = bytes(4 if self.sends_markers else 0) + struct.pack("!H", len(segment)) + segment
        fpdu += bytes(-len(fpdu) % 4)
        self.sends_markers = False
        self.send(fpdu + (crc32c(fpdu) if self.crc else bytes(4)))

    def segment(self) -> bytes:
        """The next DDP segment."""
        marker = self.read(4 if self.gets_markers else 0)
        check(not any(marker), f"the first marker is {marker!r}")
        self.gets_markers = False
        head = self.read(2)
        length = int.from_bytes(head)
        body = self.read(length + -(2 + length) % 4)
        crc = self.read(4)
        if self.crc and self.checks_crc:
            equal(crc, crc32c(marker + head + body), "CRC")
        return body[:length]

    def fpdu(self, opcode: int) -> bytes:
        """The next DDP segment, which must have this RDMAP opcode."""
        segment = self.segment()
        equal(segment[1], RDMAP_VERSION | opcode, "RDMAP control byte")
        return segment

    def send_rtr(self, rtr: str) -> None:
        """As the initiator, says that it is ready to receive."""
        if rtr == "write":
            self.send_fpdu(struct.pack("!BBIQ", LAST_TAGGED, RDMAP_VERSION | WRITE, 1, 0))
        elif rtr == "read":
            control = LAST_UNTAGGED, RDMAP_VERSION | READ_REQUEST
            header = struct.pack("!BBIIII", *control, 0, READ_QUEUE, 1, 0)
            self.send_fpdu(header + struct.pack("!IQIIQ", 1, 0, 0, 1, 0))
            equal(self.fpdu(READ_RESPONSE)[2:], struct.pack("!IQ", 1, 0), "the read's response")

    def expect_rtr(self, rtr: str) -> None:
        """As the responder, takes the initiator's empty write or answers its empty read."""
        if rtr == "write":
            equal(self.fpdu(WRITE)[14:], b"", "the data of the write")
        elif rtr == "read":
            request = self.fpdu(READ_REQUEST)[UNTAGGED_HEADER:]
            equal(request[12:16], bytes(4), "the size of the read")
            self.send_fpdu(bytes([LAST_TAGGED, RDMAP_VERSION | READ_RESPONSE]) + request[:12])

    def ending(self) -> str:
        """How the other side ends the connection: "FIN" or "RST", with nothing before it."""
        try:
            equal(self.socket.recv(64), b"", "bytes before the end")
        except (ConnectionResetError, BrokenPipeError):
            return "RST"
        return "FIN"

    def finish(self, ours: cm.Id) -> None:
        """Closes an established connection in order from this side."""
        self.socket.shutdown(socket.SHUT_WR)
        equal(self.ending(), "FIN", "the end")
        ours.expect("DISCONNECTED")
        ours.destroy()
        self.socket.close()

    def reset(self) -> None:
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.socket.close()


def connect(port: int) -> Peer:
    """Connects to a listener on port 0 of the adapter."""
    peer = Peer(new_socket())
    peer.socket.connect((IPV4[0], port))
    return peer


def start_connecting(port: int) -> socket.socket:
    """Sends a SYN, and waits for nothing."""
    started = new_socket()
    started.setblocking(False)
    started.connect_ex((IPV4[0], port))
    return started


class Server:
    """A TCP listener for the driver to connect to."""

    def __init__(self, address: str = PEER_IPV4) -> None:
        self.address = address
        self.port = cm.free_port()
        self.socket = new_socket()
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.bind((address, self.port))
        self.socket.listen()

    def accept(self) -> Peer:
        accepted = self.socket.accept()[0]
        cleanup.callback(accepted.close)
        return Peer(accepted)

    def called(self, data: bytes = b"", ird: int = 1, ord: int = 1) -> tuple[cm.Id, Peer]:
        """Has the driver connect. Its request is left for the peer to read."""
        client = cm.resolve(self.address, self.port)
        client.connect(data, ird, ord)
        return client, self.accept()


def establish(listener: cm.Id, peer: Peer | None = None) -> tuple[cm.Id, Peer]:
    """A connection from a well-behaved peer, which may have made its TCP connection already."""
    peer = peer or connect(listener.port)
    peer.send(Frame(REQUEST).encode())
    server = listener.request()
    server.accept()
    equal(peer.frame(), Frame(REPLY), "the reply")
    peer.send_rtr("read")
    server.expect("ESTABLISHED")
    return server, peer
