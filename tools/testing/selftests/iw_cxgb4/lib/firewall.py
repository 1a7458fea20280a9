# SPDX-License-Identifier: GPL-2.0
"""A table of nftables, made through netlink because the guest has no nft."""

import os
import socket
import struct

from .util import cleanup, needs_guest

NETLINK_NETFILTER = 12
NLM_F_REQUEST, NLM_F_ACK, NLM_F_CREATE = 0x1, 0x4, 0x400
NLA_F_NESTED = 0x8000
NFNL_SUBSYS_NFTABLES = 10
NFNL_MSG_BATCH_BEGIN, NFNL_MSG_BATCH_END = 16, 17
NFT_MSG_NEWTABLE, NFT_MSG_NEWCHAIN = 0, 3
NFTA_TABLE_NAME, NFTA_TABLE_FLAGS = 1, 2
NFTA_CHAIN_TABLE, NFTA_CHAIN_NAME, NFTA_CHAIN_HOOK, NFTA_CHAIN_POLICY = 1, 3, 4, 5
NFTA_HOOK_HOOKNUM, NFTA_HOOK_PRIORITY = 1, 2
NFT_TABLE_F_OWNER = 2
NFPROTO_INET = 1
NF_DROP = 0
HOOKS = ("prerouting", "input", "forward", "output", "postrouting")
TABLE = "selftest"


def _attribute(kind: int, value: bytes | str | int) -> bytes:
    if isinstance(value, int):
        value = value.to_bytes(4)
    elif isinstance(value, str):
        value = value.encode() + b"\0"
    return struct.pack("=HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)


def _message(kind: int, flags: int, body: bytes) -> bytes:
    return struct.pack("=IHH8x", 16 + len(body), kind, NLM_F_REQUEST | flags) + body


def _create(kind: int, *attributes: bytes) -> bytes:
    body = struct.pack("!B3x", NFPROTO_INET) + b"".join(attributes)
    return _message(NFNL_SUBSYS_NFTABLES << 8 | kind, NLM_F_CREATE | NLM_F_ACK, body)


def _dropping_chain(hook: int, name: str) -> bytes:
    place = _attribute(NFTA_HOOK_HOOKNUM, hook) + _attribute(NFTA_HOOK_PRIORITY, 0)
    return _create(
        NFT_MSG_NEWCHAIN,
        _attribute(NFTA_CHAIN_TABLE, TABLE),
        _attribute(NFTA_CHAIN_NAME, name),
        _attribute(NFTA_CHAIN_HOOK | NLA_F_NESTED, place),
        _attribute(NFTA_CHAIN_POLICY, NF_DROP),
    )


def drop_everything() -> None:
    """Drops every IP packet at every hook of this namespace, until the case ends."""
    needs_guest()
    # The table goes with the socket that owns it.
    link = cleanup.enter_context(
        socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_NETFILTER)
    )
    table = _attribute(NFTA_TABLE_NAME, TABLE), _attribute(NFTA_TABLE_FLAGS, NFT_TABLE_F_OWNER)
    requests = [_create(NFT_MSG_NEWTABLE, *table)]
    requests += (_dropping_chain(hook, name) for hook, name in enumerate(HOOKS))
    begin, end = (
        _message(kind, 0, struct.pack("!2xH", NFNL_SUBSYS_NFTABLES))
        for kind in (NFNL_MSG_BATCH_BEGIN, NFNL_MSG_BATCH_END)
    )
    link.send(begin + b"".join(requests) + end)
    for _ in requests:
        if code := -struct.unpack_from("=16xi", link.recv(4096))[0]:
            raise OSError(code, f"nftables: {os.strerror(code)}")
