# SPDX-License-Identifier: GPL-2.0
"""Declares cases, runs each in a process of its own, and prints KTAP.

A case passes only if it also leaves the kernel's log clean, and the driver and
the adapter holding what they held before it.
"""

import os
import select
import signal
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, NoReturn

from . import adapter, cm, driver, host, kernel, util

KSFT_SKIP = 4
TRACE_LINES_SHOWN = 25
# If set, the trace gets a marker with this word around each case, for t4diff.
MARK = os.environ.get("T4_MARK")

type Body = Callable[..., None]


class Case(NamedTuple):
    name: str
    body: Callable[[], None]
    ours: bool
    seconds: float
    # Whether it exists in this guest.
    applies: bool = True


cases: list[Case] = []
# Where a case's process leaves the reason why it skipped.
_skip_reason = os.memfd_create("skip")


def case(
    name: str, *args: object, when: object = True, ours: bool = False, seconds: float = 180
) -> Callable[[Body], Body]:
    """Declares body(*args) as a case. Stack the decorator to vary the arguments.

    when: the case exists only in a guest where this is true.
    ours: the C driver differs, so the case is skipped there.
    """

    def declare(body: Body) -> Body:
        cases.append(Case(name, partial(body, *args), ours, seconds, bool(when)))
        return body

    return declare


def note(text: str) -> None:
    for line in text.splitlines():
        print("#", line, flush=True)


def _holdings() -> list[str]:
    return driver.holdings() + (adapter.leaks() if util.IN_GUEST else [])


def _changes(before: list[str]) -> list[str]:
    now = _holdings()
    gone = [f"-{line}" for line in before if line not in now]
    return gone + [f"+{line}" for line in now if line not in before]


def _report(error: BaseException) -> None:
    frame = error.__traceback__
    while frame:
        file = os.path.basename(frame.tb_frame.f_code.co_filename)
        if file not in ("ktap.py", "util.py"):
            note(f"at {file}:{frame.tb_lineno}")
        frame = frame.tb_next
    note(f"{type(error).__name__}: {error}")


def _finish(*steps: Callable[[], object]) -> NoReturn:
    """Runs the steps and the clean-up in a child process, which then exits."""
    status = 0
    for step in (*steps, util.cleanup.close):
        try:
            step()
        except util.Skip as skip:
            os.pwrite(_skip_reason, str(skip).encode(), 0)
        except BaseException as error:
            _report(error)
            status = 1
    sys.stdout.flush()
    os._exit(status)


class Process:
    """A function in a process of its own. Make it before the case has opened the device."""

    def __init__(self, body: Callable[[], object], user: int = 0) -> None:
        self.pid = os.fork()
        if self.pid == 0:
            util.cleanup.pop_all()
            _finish(partial(os.setuid, user), body)

    def wait_until_stopped(self) -> None:
        """Waits until the body has called pause()."""
        status = os.waitpid(self.pid, os.WUNTRACED)[1]
        util.check(os.WIFSTOPPED(status), f"the other process ended early: {status:#x}")

    def go_on(self) -> None:
        os.kill(self.pid, signal.SIGCONT)

    def is_running(self) -> bool:
        return not os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)

    def finish(self) -> None:
        """Lets it go on, and waits for it to succeed."""
        self.go_on()
        util.equal(os.waitpid(self.pid, 0)[1], 0, "the other process's status")

    def kill(self) -> None:
        """Kills the process, and fails if it had already ended."""
        os.kill(self.pid, signal.SIGKILL)
        util.equal(os.waitpid(self.pid, 0)[1], signal.SIGKILL, "the other process's status")


def pause() -> None:
    os.kill(os.getpid(), signal.SIGSTOP)


def _end_connections() -> None:
    """Aborts the active ends first. At exit the order would vary, and so would the trace."""
    if driver.present() and driver.eps(driver.State.FPDU_MODE):
        adapter.abort_active_ends()
        util.wait_for(lambda: all(row.listens for row in driver.eps()), "the connections to end")


def _run_apart(item: Case) -> bool:
    """A process of its own gives a case a deadline, and closes its verbs context."""
    cm.choose_ports(item.name)
    os.ftruncate(_skip_reason, 0)
    pid = os.fork()
    if pid == 0:
        _finish(os.setpgrp, item.body, *[_end_connections] * bool(MARK))
    with open(os.pidfd_open(pid), "rb") as ended:
        if not select.select([ended], [], [], item.seconds)[0]:
            note(f"still running after {item.seconds} s, in:\n{util.read(f'/proc/{pid}/stack')}")
        os.killpg(pid, signal.SIGKILL)
        if not select.select([ended], [], [], util.PATIENCE)[0]:
            print(f"Bail out! '{item.name}' is stuck in the kernel", flush=True)
            sys.exit(1)
    return os.waitpid(pid, 0)[1] == 0


def _run(item: Case, held: list[str]) -> bool:
    log, trace = kernel.Log(), adapter.Trace() if util.IN_GUEST else None
    if MARK:
        adapter.t4ctl("mark", f"{MARK} {item.name}")
    passed = _run_apart(item)
    try:
        if trace:
            adapter.t4ctl("reset")
        seconds = util.PATIENCE if passed else 3
        util.settles(lambda: _changes(held), [], "what is held afterwards", seconds)
        util.equal(log.faults(), [], "faults in the kernel's log")
    except util.Failure as error:
        _report(error)
        passed = False
    if MARK:
        adapter.t4ctl("mark", "end")
    if not passed:
        note("\n".join(f"log: {line}" for line in log.lines()[-TRACE_LINES_SHOWN:]))
        messages = trace.brief()[-TRACE_LINES_SHOWN:] if trace else []
        note("\n".join(f"trace: {message}" for message in messages))
    return passed


def _prepare(*steps: Callable[[], None] | None) -> None:
    for step in filter(None, steps):
        if not _run_apart(Case("set-up", step, False, 180)):
            print("Bail out! the set-up failed")
            sys.exit(1)


def _admit_real_host() -> None:
    """Ends the program unless it can run here."""
    found = util.HOST
    if isinstance(found, host.Host) and os.path.basename(sys.argv[0]) in host.PROGRAMS:
        note(f"{found.device}, {found.chip}, the {found.driver} driver, Linux {os.uname().release}")
        return
    print("1..0 # SKIP", found if isinstance(found, str) else "needs the emulated adapter")
    sys.exit(KSFT_SKIP)


def main(set_up: Callable[[], None] | None = None) -> NoReturn:
    """Runs the cases whose names contain one of the program's arguments, or all."""
    print("KTAP version 1")
    if not util.IN_GUEST:
        _admit_real_host()
    words = sys.argv[1:] or [""]
    chosen = [item for item in cases if item.applies and any(word in item.name for word in words)]
    print(f"1..{len(chosen)}", flush=True)
    cm.load_providers()
    _prepare(set_up)

    failed = 0
    held = _holdings()
    for number, item in enumerate(chosen, 1):
        start = time.monotonic()
        if item.ours and not util.OURS:
            print(f"ok {number} {item.name} # SKIP the C driver differs", flush=True)
        elif _run(item, held):
            reason = os.pread(_skip_reason, 200, 0).decode()
            remark = f"SKIP {reason}" if reason else f"{time.monotonic() - start:.1f} s"
            print(f"ok {number} {item.name} # {remark}", flush=True)
        else:
            print(f"not ok {number} {item.name}", flush=True)
            failed += 1
            if _changes(held) and util.OURS and util.IN_GUEST:
                # One case's leak must not fail the next.
                _prepare(driver.start_afresh, set_up)
            held = _holdings()
    sys.exit(1 if failed or not chosen else 0)
