# SPDX-License-Identifier: GPL-2.0
"""The text of a script. A line is a step: a verb, then words, then options.

qp a send_cq=c1 receive_cq=c1
post a write:4000/3 send:16+signalled+solicited
"""

import re
from typing import NamedTuple


class Step(NamedTuple):
    verb: str
    words: tuple[str, ...]
    options: dict[str, int | str]

    def __str__(self) -> str:
        options = (f"{name}={value}" for name, value in self.options.items())
        return " ".join((self.verb, *self.words, *options))


Script = list[Step]


class Work(NamedTuple):
    """A work request, written OP[:BYTES[/SGES]][+FLAG]..."""

    op: str
    length: int
    sges: int
    flags: tuple[str, ...]

    @property
    def takes_receive(self) -> bool:
        return self.op in ("send", "send_inv", "write_imm")

    @property
    def writes(self) -> bool:
        return self.op in ("write", "write_imm")

    @property
    def reads(self) -> bool:
        return self.op in ("read", "read_inv")

    @property
    def invalidates(self) -> bool:
        return self.op in ("send_inv", "read_inv", "invalidate")


def parse_work(word: str) -> Work:
    head, *flags = word.split("+")
    op, _, size = head.partition(":")
    length, _, sges = size.partition("/")
    return Work(op, int(length or 0), int(sges or 1), tuple(flags))


def parse_step(line: str) -> Step:
    verb, *rest = line.split()
    options: dict[str, int | str] = {}
    for word in rest:
        name, equals, value = word.partition("=")
        if equals:
            options[name] = int(value) if value.isdigit() else value
    return Step(verb, tuple(word for word in rest if "=" not in word), options)


def parse(text: str) -> Script:
    """Empty lines, and everything after a #, are left out."""
    lines = (line.partition("#")[0] for line in text.splitlines())
    return [parse_step(line) for line in lines if line.strip()]


def parse_sections(text: str) -> dict[str, Script]:
    """Several scripts, each under a line with its name in square brackets."""
    _, *parts = re.split(r"^\[(.*)\]$", text, flags=re.MULTILINE)
    return {name: parse(body) for name, body in zip(parts[::2], parts[1::2], strict=True)}
