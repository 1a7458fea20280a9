# SPDX-License-Identifier: GPL-2.0
"""Work requests and completions, with the numbers that the kernel and libibverbs share."""

import mmap
from enum import IntEnum, IntFlag
from typing import NamedTuple

MAX_SEND_SGES = 17
MAX_RECEIVE_SGES = 4
MAX_INLINE = 280
PAGE = mmap.PAGESIZE


class Op(IntEnum):
    WRITE = 0
    WRITE_WITH_IMM = 1
    SEND = 2
    SEND_WITH_IMM = 3
    READ = 4
    FETCH_AND_ADD = 6
    LOCAL_INV = 7
    SEND_WITH_INV = 9
    READ_WITH_INV = 11
    REG_MR = 32


class Flag(IntFlag):
    NONE = 0
    FENCE = 1
    SIGNALLED = 2
    SOLICITED = 4
    INLINE = 8


class Access(IntFlag):
    NONE = 0
    LOCAL_WRITE = 1
    REMOTE_WRITE = 2
    REMOTE_READ = 4
    ALL = 7


class Done(IntEnum):
    """The opcode of a completion."""

    SEND = 0
    WRITE = 1
    READ = 2
    LOCAL_INV = 6
    REG_MR = 10
    RECV = 128
    RECV_WITH_IMM = 129


class Status(IntEnum):
    SUCCESS = 0
    LOC_LEN_ERR = 1
    LOC_PROT_ERR = 4
    FLUSHED = 5
    MW_BIND_ERR = 6
    LOC_ACCESS_ERR = 8
    REM_INV_REQ_ERR = 9
    RNR_RETRY_EXC_ERR = 13
    FATAL_ERR = 19
    GENERAL_ERR = 21


class Event(IntEnum):
    CQ_ERR = 0
    QP_FATAL = 1
    QP_REQ_ERR = 2
    QP_ACCESS_ERR = 3
    DEVICE_FATAL = 8
    PORT_ACTIVE = 9
    PORT_ERR = 10
    SRQ_LIMIT_REACHED = 15
    QP_LAST_WQE_REACHED = 16
    COMPLETION = 255


class Sge(NamedTuple):
    address: int
    length: int
    key: int


class Request(NamedTuple):
    """extra is the immediate data, the key to invalidate, or a registration's rights.

    For a registration, address is the MR's handle.
    """

    id: int
    op: Op
    sges: tuple[Sge, ...] = ()
    flags: Flag = Flag.SIGNALLED
    extra: int = 0
    address: int = 0
    key: int = 0


class Receive(NamedTuple):
    id: int
    sges: tuple[Sge, ...]


class Completion(NamedTuple):
    id: int
    status: Status
    op: Done
    vendor_status: int
    length: int
    immediate: int | None
    invalidated: int | None
    qp: int


def completion(words: tuple[int, ...], with_invalidate: int) -> Completion:
    """From the leading fields of an ibv_wc. The kernel has another flag for an invalidation."""
    id_, status, op, vendor_status, length, extra, qp, flags = words
    immediate = extra if flags & 2 else None
    invalidated = extra if flags & with_invalidate else None
    return Completion(
        id_, Status(status), Done(op), vendor_status, length, immediate, invalidated, qp
    )


class QpShape(NamedTuple):
    """The capacities that a new QP is asked for."""

    send_depth: int = 16
    receive_depth: int = 16
    send_sges: int = MAX_SEND_SGES
    receive_sges: int = MAX_RECEIVE_SGES
    inline: int = MAX_INLINE
    signal_all: bool = False


class Refused(OSError):
    """Posting stopped at the request with this index."""

    index: int


def refused(code: int, index: int) -> Refused:
    error = Refused(code, f"request {index} was refused with errno {code}")
    error.index = index
    return error
