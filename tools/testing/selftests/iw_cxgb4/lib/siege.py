# SPDX-License-Identifier: GPL-2.0
"""Holds an endpoint or QP in each of its states, and forges every message that can name it.

eps or qps is read before and after, to learn which state a message has met. Each message is first
sent once. If the state is unchanged, a volley follows, and counts if that changes nothing either.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from . import adapter, cm, driver, queues, verbs
from .adapter import t4ctl
from .driver import History, State
from .ktap import note
from .util import IPV4, PATIENCE, Call, Failure, cleanup, wait_for, write

# The messages that can name an object, by the kind of its id.
MESSAGES = {
    "stid": ("pass-open-rpl", "unlisten-rpl", "accept-req", "filter-hit"),
    "atid": ("open-advice", "fw-open-rpl", "act-open-rpl", "act-establish"),
    "hwtid": (
        *("advice", "tid-reuse", "tx-ack", "tcb-rpl", "abort-rpl", "pass-establish"),
        *("close-rpl", "terminate", "rx-data", "peer-close", "abort-req"),
    ),
    "qp": ("notification", "cqe", "async-error"),
}
QP_STATES = ("IDLE", "RTS", "ERROR", "TERMINATE", "CLOSING")
# An idle endpoint has no id yet, and the driver never shows MPA_REP_SENT.
STATES = (
    *(state.name for state in State if state not in (State.IDLE, State.MPA_REP_SENT)),
    *(f"QP {state}" for state in QP_STATES),
)
# Long enough that no endpoint times out during a volley.
TIMEOUT_SECONDS = 300


def _set_timeout(seconds: int) -> None:
    write(f"{driver.PARAMETERS}/ep_timeout_secs", seconds)


def _kind(row: driver.Endpoint) -> str:
    """Which of the row's ids is in use."""
    if row.listens:
        return "stid"
    history = History(row["history"])
    if row.state == State.CONNECTING and History.ACT_OPEN_REQ in history:
        return "atid"
    had_tid = history & (History.ACT_ESTAB | History.PASS_ACCEPT_REQ)
    return "atid" if row.state == State.DEAD and not had_tid else "hwtid"


def _objects() -> set[tuple[str, str, int]]:
    """The state, the kind of id and the id of each endpoint."""
    return {(row.state.name, _kind(row), row[_kind(row)]) for row in driver.eps()}


def _let_go() -> None:
    t4ctl("release")
    if int(t4ctl("pending", "act-open")):
        t4ctl("answer", "act-open", "TCAM_MISS")


def _qps() -> set[tuple[str, str, int]]:
    return {(f"QP {QP_STATES[row.state]}", "qp", row.number) for row in queues.rows()}


class Stage:
    """Takes a connection between two kernel QPs to some point of its life."""

    def __init__(self, spared: Sequence[cm.Id]) -> None:
        self._spared, self._before = spared, _objects() | _qps()
        self._pd, self._cq = verbs.Pd(verbs.KERNEL), verbs.Cq(verbs.KERNEL, 1024)
        self._qps: list[verbs.Qp] = []
        self._calls: list[Call] = []
        self.aimed = 0
        cleanup.callback(_let_go)

    def idle(self) -> verbs.Qp:
        self._qps.append(verbs.Qp(verbs.KERNEL, pd=self._pd, cq=self._cq))
        return self._qps[-1]

    def listening(self) -> cm.Id:
        return cm.listen(IPV4[0])

    def opening(self) -> None:
        t4ctl("reply", "act-open", "silent")
        verbs.start_connecting(self.idle(), cm.free_port())
        adapter.await_pending("act-open")

    def requesting(self) -> cm.Id:
        listener = self.listening()
        verbs.start_connecting(self.idle(), listener.port)
        return listener

    def accepting(self) -> None:
        """The call waits for the firmware, and fails if a forgery ends the connection."""
        listener, qp = self.requesting(), self.idle()

        def accept() -> None:
            with suppress(OSError):
                verbs.accept(listener, qp)

        self._calls.append(Call(accept))

    def established(self) -> verbs.Qp:
        return verbs.connect(self.idle(), self.idle())[0]

    def closing(self) -> None:
        self.established().id.disconnect()

    def terminating(self) -> None:
        self.established().move_to("SQE")

    def aborting(self) -> None:
        self.established().move_to("ERR")

    def opening_too_long(self) -> None:
        _set_timeout(1)
        self.opening()

    def aborting_too_long(self) -> None:
        qp = self.established()
        _set_timeout(1)
        qp.move_to("ERR")

    def ids(self, state: str, kind: str) -> list[int]:
        """The ids of this stage's objects that are in that state."""
        now = (_qps() if kind == "qp" else _objects()) - self._before
        return sorted(id_ for *what, id_ in now if what == [state, kind])

    def aim(self, message: str, id_: int, count: int) -> None:
        """Sends count forgeries to that id, and waits until the driver has taken them all."""

        def is_over() -> bool:
            over = not int(t4ctl("chaos", "aiming"))
            if message == "cqe":
                self._cq.poll()
            return over

        t4ctl("chaos", "aim", message, id_, count)
        self.aimed += count
        wait_for(is_over, f"the driver to take {count} of {message}", 4 * PATIENCE)

    def _end_connections(self) -> bool:
        """Forges the aborts, since the adapter does not know a TID that a forgery brought."""
        left = [it for it in _objects() - self._before if it[1] != "stid"]
        for _, kind, id_ in left:
            if kind == "hwtid":
                self.aim("abort-req", id_, 1)
        return not left

    def clear(self) -> None:
        _let_go()
        wait_for(self._end_connections, "the connections to end")
        while self._calls:
            self._calls.pop().finish()
        while self._qps:
            self._qps.pop().destroy()
        cm.destroy_all(*self._spared)

    def close(self) -> None:
        for handle in self._cq.handle, self._pd.handle:
            self._pd.owner.verbs.destroy(handle)


class Scene(NamedTuple):
    """An object stays in the state because the adapter holds back those messages."""

    state: str
    kind: str
    reach: Callable[[Stage], object]
    held: tuple[str, ...] = ()
    remark: str = ""

    def __str__(self) -> str:
        return f"{self.state} {self.remark}".strip()

    def enter(self, stage: Stage) -> int | None:
        """Returns the object's id, if it has got there."""
        _set_timeout(TIMEOUT_SECONDS)
        for message in self.held:
            t4ctl("hold", message, 1000)
        self.reach(stage)
        try:
            if self.held:
                adapter.await_held(self.held[0])
            return wait_for(lambda: stage.ids(self.state, self.kind), "an object in it")[0]
        except Failure as error:
            note(f"{self}: {error}")
            return None


SCENES = (
    Scene("LISTEN", "stid", Stage.listening),
    Scene("CONNECTING", "atid", Stage.opening, remark="(active)"),
    Scene("DEAD", "atid", Stage.opening_too_long, remark="(atid)"),
    Scene("CONNECTING", "hwtid", Stage.requesting, ("pass-establish", "rx-data"), "(passive)"),
    Scene("MPA_REQ_WAIT", "hwtid", Stage.requesting, ("rx-data",)),
    Scene("MPA_REQ_SENT", "hwtid", Stage.requesting, ("rx-data",)),
    Scene("MPA_REQ_RCVD", "hwtid", Stage.requesting),
    Scene("MPA_REQ_RCVD", "hwtid", Stage.accepting, ("ri-init",), "(init)"),
    Scene("FPDU_MODE", "hwtid", Stage.established),
    Scene("CLOSING", "hwtid", Stage.closing, ("ri-fini",), "(fini)"),
    Scene("CLOSING", "hwtid", Stage.closing, ("close-rpl", "peer-close"), "(FIN)"),
    Scene("MORIBUND", "hwtid", Stage.closing, ("peer-close",)),
    Scene("ABORTING", "hwtid", Stage.aborting, ("abort-rpl",)),
    Scene("DEAD", "hwtid", Stage.aborting_too_long, ("abort-rpl",), "(TID)"),
    Scene("QP IDLE", "qp", Stage.idle),
    Scene("QP RTS", "qp", Stage.established),
    Scene("QP CLOSING", "qp", Stage.closing, ("ri-fini",)),
    Scene("QP TERMINATE", "qp", Stage.terminating, ("ri-fini", "close-rpl", "peer-close")),
    Scene("QP ERROR", "qp", Stage.aborting, ("abort-rpl",)),
)

# How many of each message are known to have met each scene.
type Table = Counter[tuple[Scene, str]]


def besiege(stage: Stage, scene: Scene, volley: int) -> Table:
    table: Table = Counter()
    id_ = None
    for message in MESSAGES[scene.kind]:
        if id_ is None and (id_ := scene.enter(stage)) is None:
            break
        stage.aim(message, id_, 1)
        table[scene, message] += 1
        if id_ in stage.ids(scene.state, scene.kind):
            stage.aim(message, id_, volley)
            if id_ in stage.ids(scene.state, scene.kind):
                table[scene, message] += volley
                continue
        stage.clear()
        id_ = None
    stage.clear()
    return table


def show(table: Table) -> None:
    for kind, messages in MESSAGES.items():
        note(" ".join([" " * 20, *(f"{message:>6}" for message in messages)]))
        for scene in (scene for scene in SCENES if scene.kind == kind):
            cells = (f"{table[scene, it]:{max(len(it), 6)}}" for it in messages)
            note(" ".join([f"{scene!s:20}", *cells]))
