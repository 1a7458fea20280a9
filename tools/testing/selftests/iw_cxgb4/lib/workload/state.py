# SPDX-License-Identifier: GPL-2.0
"""The objects that a script has made, as far as its next steps depend on them."""

from collections import deque
from dataclasses import dataclass, field
from enum import Enum, auto

from .script import Work

QUEUE_DEPTH = 8
REGION_BYTES = 40_000
# What a peer with a small window takes without reading is well below this.
MORE_THAN_A_SMALL_WINDOW = 16_384


class Stage(Enum):
    """How far a QP or a connection has got. Only a QP can be NEW or CLOSING."""

    NEW = auto()
    REQUESTED = auto()
    UP = auto()
    CLOSING = auto()
    ENDED = auto()


class Fact(Enum):
    """What has happened to an object. An allowed difference names the facts that it needs."""

    USER = auto()
    KERNEL = auto()
    ON_SRQ = auto()
    LEFT_RTS = auto()
    REACHED_ERROR = auto()
    CLOSING = auto()
    CLOSED_BY_PEER = auto()
    DISCONNECTED = auto()
    ERROR_IN_CLOSE = auto()
    CLOSE_TIMED_OUT = auto()
    SENT_TERMINATE = auto()
    GOT_TERMINATE = auto()
    UNPOLLED = auto()
    IDLE_WHILE_UNPOLLED = auto()
    FLUSHED_WHILE_ARMED = auto()
    # The mistakes that the adapter has found.
    NO_BUFFER = auto()
    TOO_LONG = auto()
    WRITE_KEY = auto()
    READ_KEY = auto()
    LOCAL_KEY = auto()
    CRC = auto()


@dataclass(eq=False)
class Cq:
    name: str
    kind: str
    # It may hold entries, and those may belong to a QP that has been destroyed.
    unpolled: bool = False
    stale: bool = False
    # What the adapter will notify of: "any", "solicited" or nothing.
    armed: str = ""
    # A flush may have used the arming up, though the adapter does not know that.
    flushed_while_armed: bool = False


@dataclass(eq=False)
class Receives:
    """A receive queue: a QP's own, or an SRQ."""

    name: str
    cq: Cq
    # The lengths of the buffers that no message has been sent to yet.
    free: deque[int] = field(default_factory=deque)
    # The requests that have been posted and not polled, and those of them that have completed.
    used: int = 0
    completed: int = 0
    # Only an SRQ has this. Its buffers are alike, so it does not matter which QP takes which.
    buffer_length: int = 0


@dataclass(eq=False)
class Qp:
    name: str
    send_cq: Cq
    receives: Receives
    signal_all: bool
    facts: set[Fact]
    stage: Stage = Stage.NEW
    connection: "Connection | None" = None
    has_id: bool = False
    # The requests in the send queue, and those at its end that no completion will free.
    sends: int = 0
    unsignalled: int = 0
    # The bytes of its region that no request has used. It is 0 if there is no region.
    region_room: int = 0
    was_reset: bool = False

    @property
    def kind(self) -> str:
        return self.send_cq.kind

    @property
    def cqs(self) -> tuple[Cq, Cq]:
        return self.send_cq, self.receives.cq

    @property
    def unpolled(self) -> bool:
        return any(cq.unpolled for cq in self.cqs)

    @property
    def other(self) -> "Qp | None":
        """The QP at the other end of its connection, if that is on the loopback."""
        ends = self.connection.ends if self.connection else []
        return next((end for end in ends if end is not self), None)


@dataclass(eq=False)
class Listener:
    name: str
    ipv6: bool
    # The idle TCP connections that have been made to it.
    idle: int = 0
    # The most that have been half-open at once, if none is ever ended to make room.
    peak_half_open: int = 0


@dataclass(eq=False)
class Connection:
    name: str
    on_wire: bool
    ends: list[Qp]
    facts: set[Fact] = field(default_factory=set)
    stage: Stage = Stage.REQUESTED
    small_window: bool = False
    # The peer has reset it before the consumer's decision.
    abandoned: bool = False
    peer_has_closed: bool = False
    # The QP whose peer is not reading, and what it has posted meanwhile.
    stalled: Qp | None = None
    held_up: list[Work] = field(default_factory=list)

    @property
    def stalled_bytes(self) -> int:
        return sum(work.length for work in self.held_up if not work.reads)

    @property
    def stalled_read(self) -> bool:
        return any(work.reads for work in self.held_up)

    @property
    def blocked(self) -> bool:
        """Whether a FIN of ours is sure to wait until the peer on the wire reads again."""
        return self.small_window and self.stalled_bytes > MORE_THAN_A_SMALL_WINDOW
