# SPDX-License-Identifier: GPL-2.0
"""Messages and frames for the emulated adapter to deliver, however wrong they are."""

import socket
import struct

from .adapter import t4ctl
from .util import IPV4, read

CPL_CLOSE_LISTSRV_RPL = 0x20
CPL_GET_TCB_RPL = 0x22
CPL_PASS_OPEN_RPL = 0x24
CPL_ACT_OPEN_RPL = 0x25
CPL_PEER_CLOSE = 0x26
CPL_ABORT_REQ_RSS = 0x2B
CPL_ABORT_RPL_RSS = 0x2D
CPL_CLOSE_CON_RPL = 0x32
CPL_RX_DATA = 0x39
CPL_RX_PKT = 0x3B
CPL_ACT_ESTABLISH = 0x40
CPL_PASS_ESTABLISH = 0x41
CPL_RDMA_TERMINATE = 0xA2
CPL_FW4_ACK = 0xC3
CPL_FW6_MSG = 0xE0

CPL_ERR_CONN_RESET = 20
FW6_TYPE_WR_RPL = 1
FW6_TYPE_OFLD_CONNECTION_WR_RPL = 3
TCP_SYN_SENT = 2
TCP_SYN_RECV = 3
RXF_SYN = 1 << 21
RXF_TCP = 1 << 23
RXF_IP = 1 << 24
RSS_FILTER_BITS = 0x0C
PACKET_SHIFT = bytes(2)
VLAN_ETHERTYPE = b"\x81\x00"
ETH_HLEN = 14

STRANGER_MAC = "02:00:00:00:00:4d"


def send(message: bytes) -> None:
    """Delivers a CPL to the driver, without changing the adapter's state."""
    t4ctl("send", (struct.pack("!B7x", message[0]) + message).hex())


def cpl(opcode: int, tid: int, body: bytes = bytes(12)) -> bytes:
    return struct.pack("!I", opcode << 24 | tid) + body


def act_open_rpl(atid: int, status: int, tid: int) -> bytes:
    return cpl(CPL_ACT_OPEN_RPL, tid, struct.pack("!I", atid << 8 | status))


def act_establish(atid: int, tid: int) -> bytes:
    return cpl(CPL_ACT_ESTABLISH, tid, struct.pack("!4xI12x", atid))


def fw6(kind: int, body: bytes) -> bytes:
    return struct.pack("!BB6x", CPL_FW6_MSG, kind) + body


def fw_open_rpl(cookie: int, id_bytes: bytes, state: int, retval: int) -> bytes:
    body = struct.pack("!Q4sBB2x", cookie, id_bytes, state, retval)
    return fw6(FW6_TYPE_OFLD_CONNECTION_WR_RPL, body)


def rx_pkt(frame: bytes, stid: int, length: int | None = None) -> None:
    """Posts a frame as a SYN that a listener's filter caught, and claims this length for it."""
    tagged = frame[12:14] == VLAN_ETHERTYPE
    l2info = RXF_SYN | RXF_TCP | RXF_IP | ETH_HLEN + 4 * tagged
    claimed = len(frame) if length is None else length
    head = struct.pack("!B3x", CPL_RX_PKT) + (frame[14:16] if tagged else bytes(2))
    head += struct.pack("!HIHH", claimed, l2info, 20 << 6 | 20, 0)
    rss = struct.pack("!BB2xI", CPL_RX_PKT, RSS_FILTER_BITS, stid)
    t4ctl("send", (rss + head).hex(), (PACKET_SHIFT + frame).hex())


def _checksum(data: bytes) -> bytes:
    total = sum(struct.unpack(f"!{len(data) // 2}H", data))
    return struct.pack("!H", 0xFFFF - (total % 0xFFFF or 0xFFFF))


def syn(
    source: str,
    port: int,
    *,
    source_port: int = 5000,
    destination: str = IPV4[0],
    vlan: int = 0,
    ip_options: bytes = b"",
    tcp_options: bytes = b"",
) -> bytes:
    """An Ethernet frame for port 0."""
    addresses = socket.inet_aton(source) + socket.inet_aton(destination)
    offset = (20 + len(tcp_options)) << 2
    tcp = struct.pack("!HHIIBBH4x", source_port, port, 0x01020304, 0, offset, 0x02, 8192)
    tcp += tcp_options
    pseudo = addresses + struct.pack("!HH", socket.IPPROTO_TCP, len(tcp))
    tcp = tcp[:16] + _checksum(pseudo + tcp) + tcp[18:]

    length = 20 + len(ip_options)
    ip = struct.pack("!BxH4xBB2x", 0x40 | length // 4, length + len(tcp), 64, socket.IPPROTO_TCP)
    ip += addresses + ip_options
    ip = ip[:10] + _checksum(ip) + ip[12:]

    macs = bytes.fromhex((read("/sys/class/net/eth0/address") + STRANGER_MAC).replace(":", ""))
    tag = VLAN_ETHERTYPE + vlan.to_bytes(2) if vlan else b""
    return macs + tag + b"\x08\x00" + ip + tcp


def knock(source: str, port: int, count: int = 1, destination: str = IPV4[0]) -> None:
    """Delivers count SYNs on port 0, each from another port. No handshake is completed."""
    t4ctl("syn", f"{source}:5000", f"{destination}:{port}", f"count={count}")
