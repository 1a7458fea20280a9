# SPDX-License-Identifier: GPL-2.0
"""Plays one script on the loaded driver, in a process of its own.

The process gives the script a verbs context without a history, and its exit is the script's last
step. So it hands the peer's sockets to its parent, which hears how the exit ends their connections.
"""

import os
import pickle
import select
import signal
import socket
from collections import deque
from typing import NamedTuple, NoReturn

from .. import cm, util
from ..adapter import t4ctl
from ..util import Failure, check
from .connections import Connections, bring_peer_near
from .consumers import Consumers
from .endpoints import (
    USUAL_DEADLINE,
    await_adapter,
    patience,
    set_deadline,
    wait_until,
    waits_in_destroy,
)
from .model import Model
from .peer import Due, Ended, WirePeer
from .record import Record
from .script import Script
from .state import Stage

T6 = util.CHIP == "t6"
MOST_REPORT_BYTES = 1 << 17
MOST_PEERS = 32


class Survivor(NamedTuple):
    """A connection on the wire that the exit finds, and what its peer knows."""

    name: str
    closing: bool
    due: deque[Due]
    has_closed: bool
    heard_end: bool


def _take_steps(script: Script, record: Record, connections: Connections) -> None:
    model, consumers = connections.model, connections.consumers
    for record.step, step in enumerate(script):
        connections.note_facts(step.words[0] if step.words else "")
        model.apply(step)
        consumers.expect_notifications()
        player = consumers if hasattr(consumers, step.verb) else connections
        getattr(player, step.verb)(*step.words, **step.options)
        # A frame from the wire, or a command to the emulator, could overtake a doorbell.
        await_adapter()
        connections.follow_model()
        consumers.await_notifications()
    record.step = len(script)
    consumers.record_all_events()
    connections.record_other_events()


def _be_application(script: Script, parent: socket.socket) -> NoReturn:
    model, record = Model(T6), Record()
    connections = Connections(model, record, Consumers(model, record))
    survivors, sockets = [], []
    try:
        _take_steps(script, record, connections)
        for name, connection in connections.live.items():
            if peer := connection.peer:
                closing = connection.model.ends[0].stage is Stage.CLOSING
                survivors.append(Survivor(name, closing, peer.due, peer.has_closed, peer.heard_end))
                sockets.append(peer.socket.fileno())
    except Exception as error:
        record.failure = f"{type(error).__name__}: {error}"
        # Neither a stall nor a peer that never closes may hold up the exit.
        t4ctl("stall", "delivery", "all", "off")
        util.cleanup.close()
    socket.send_fds(parent, [pickle.dumps((record, survivors))], sockets)
    os._exit(0)


def _hear_exit(
    pid: int, record: Record, survivors: list[Survivor], sockets: list[socket.socket]
) -> None:
    """The exit may wait for a close, so the peers that are closing go first."""

    def has_got_to_its_qps() -> bool:
        exited = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        return bool(exited) or waits_in_destroy(pid)

    if survivors:
        wait_until(has_got_to_its_qps, "the exit")
    pairs = zip(survivors, sockets, strict=True)
    for survivor, connected in sorted(pairs, key=lambda pair: not pair[0].closing):
        peer = WirePeer(connected)
        peer.due = survivor.due
        peer.has_closed, peer.heard_end = survivor.has_closed, survivor.heard_end
        record.add(survivor.name, "the peer hears", *peer.finish())


def play(script: Script) -> Record:
    """The script must have its epilogue."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    pid = os.fork()
    if pid == 0:
        util.cleanup.pop_all()
        cm.choose_ports("script")
        try:
            _be_application(script, theirs)
        finally:
            os._exit(1)
    theirs.close()
    with ours, open(os.pidfd_open(pid), "rb") as exited:
        report, fds, _, _ = socket.recv_fds(ours, MOST_REPORT_BYTES, MOST_PEERS)
        record, survivors = pickle.loads(report) if report else (Record(), [])
        sockets = [socket.socket(fileno=fd) for fd in fds]
        try:
            _hear_exit(pid, record, survivors, sockets)
        except (Failure, OSError, Ended) as error:
            record.failure = f"{type(error).__name__}: {error}"
        for connected in sockets:
            connected.close()
        # A failed script can leave a connect unanswered, and the exit then waits for its deadline.
        in_time = select.select([exited], [], [], USUAL_DEADLINE + patience())[0]
        check(in_time, f"the application cannot exit, after step {record.step}: {record.failure}")
    if status := os.waitpid(pid, 0)[1]:
        cause = signal.Signals(os.WTERMSIG(status)).name if os.WIFSIGNALED(status) else status
        record.failure = f"the application died: {cause}"
    if record.failure:
        set_deadline(USUAL_DEADLINE)
    if any(step.verb == "far" for step in script[: record.step + 1]):
        bring_peer_near()
    return record
