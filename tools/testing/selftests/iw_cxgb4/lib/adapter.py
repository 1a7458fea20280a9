# SPDX-License-Identifier: GPL-2.0
"""The emulated adapter: t4ctl and the message trace."""

import errno
import itertools
import os
import re

from .util import Failure, check, fields, needs_guest, wait_for

REQUESTS = ("act-open", "fw-active", "fw-passive")

_serials = itertools.count()


def _open_port() -> int | None:
    try:
        return os.open("/dev/t4ctl", os.O_RDWR)
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        return None


def _converse(words: tuple[object, ...]) -> tuple[int, list[str]]:
    """Speaks t4ctl's protocol, because starting the program is slow under emulation."""
    needs_guest()
    tag, output = f"{os.getpid()}.{next(_serials)} ", list[str]()
    port = wait_for(_open_port, "the emulator's port")
    with open(port, "rb") as answers:
        with open(port, "wb", closefd=False) as commands:
            commands.write(f"\n{tag}{' '.join(map(str, words))}\n".encode())
        for line in map(bytes.decode, answers):
            if line.startswith(f"{tag}= "):
                return int(line.split()[-1]), output
            if line.startswith(tag):
                output.append(line[len(tag) + 2 : -1])
    raise Failure("the emulator does not answer")


def t4ctl(*words: object) -> str:
    status, output = _converse(words)
    check(status == 0, f"t4ctl {words[:6]} ended with {status}: {output}")
    return "".join(f"{line}\n" for line in output)


def count(request: str) -> int:
    return int(t4ctl("count", request))


def await_pending(request: str, number: int = 1) -> None:
    """Waits until at least number requests of this kind are unanswered."""
    wait_for(lambda: int(t4ctl("pending", request)) >= number, f"{number} pending {request}")


def await_held(message: str) -> None:
    wait_for(lambda: int(t4ctl("held", message)), f"a held {message}")


def answer(request: str, verdict: str) -> None:
    """Answers the oldest unanswered request, once there is one."""
    await_pending(request)
    t4ctl("answer", request, verdict)


def time_out_opens() -> None:
    """Answers every active open that is pending."""
    while int(t4ctl("pending", "act-open")):
        t4ctl("answer", "act-open", "CONN_TIMEDOUT")


def abort_active_ends() -> None:
    """There may be none, if the driver has yet to hear that a connection has ended."""
    status, output = _converse(("abort", "active"))
    check(status == 0 or "names no connection" in output[0], f"t4ctl abort active: {output}")


def leaks() -> list[str]:
    status, output = _converse(("leaks",))
    check(status in (0, 1), f"t4ctl leaks: {output}")
    return output if status else []


class Message:
    """A line of the trace. message["field"] is a number; text has every field as written."""

    def __init__(self, words: list[str]) -> None:
        self.queue, self.name = words[:2]
        self.text = fields(words[2:])
        self.raw = bytes.fromhex(self.text.pop("raw", ""))

    def __getitem__(self, field: str) -> int:
        return int(self.text[field], 0)

    def __repr__(self) -> str:
        shown = (f"{key}={value}" for key, value in self.text.items() if value != "0")
        return " ".join((self.queue, self.name, *shown))[:200]


class Trace:
    """The messages between the driver and the adapter from now on."""

    def __init__(self) -> None:
        needs_guest()
        self._file = open(os.environ["T4_TRACE"], "rb", buffering=0)  # noqa: SIM115
        self._file.seek(0, os.SEEK_END)
        self._lines: list[str] = []
        self._partial = b""

    def _update(self) -> list[str]:
        while data := self._file.read(1 << 18):
            *lines, self._partial = (self._partial + data).split(b"\n")
            self._lines += (line.decode() for line in lines)
        return self._lines

    def lines(self, *names: str) -> list[str]:
        """The lines so far of the messages that have one of the names."""
        pattern = re.compile(rf"\w+:\d+ ({'|'.join(names)}) ")
        return list(filter(pattern.match, self._update()))

    def broken_rules(self) -> list[str]:
        return [line for line in self._update() if line.startswith("# rule ")]

    def all(self, *names: str, **values: int) -> list[Message]:
        """The messages so far that have one of the names, and these field values."""
        found = (Message(line.split()) for line in self.lines(*names))
        return [m for m in found if all(m[key] == value for key, value in values.items())]

    def expect(self, name: str, nth: int = 1, **values: int) -> Message:
        """Waits for the nth such message."""
        what = f"{name} number {nth} {values or ''} in the trace"
        return wait_for(lambda: self.all(name, **values)[nth - 1 :], what)[0]

    def brief(self) -> list[Message]:
        """The latest messages that concern connections."""
        lines = (line.split() for line in self._update()[-400:])
        return [
            Message(words)
            for words in lines
            if len(words) > 2
            and words[0].startswith(("ctrl:", "ofld:", "iq:"))
            and not any(part in words[1] for part in ("RES", "WR_RPL", "TPT", "PBL", "ACK"))
        ]
