# SPDX-License-Identifier: GPL-2.0
"""Finds the unsafe blocks that no test has run, and holds them against the list of reasons."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lines import TOP, Counts, is_shipped

REASONS = Path("tools/coverage/unsafe.txt")

_COMMENT = re.compile(r"//.*")
_TOKEN = re.compile(r"\b(?:fn|macro_rules!) (?P<item>\w+)|(?P<unsafe>\bunsafe \{)")


class Block(NamedTuple):
    path: Path
    # The last function or macro that starts before it.
    item: str
    lines: range


def _end_of_block(text: str, start: int) -> int:
    depth = 0
    for brace in re.finditer(r"[{}]", text[start:]):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return start + brace.end()
    raise ValueError(f"a block does not end: {text[start : start + 60]!r}")


def _blocks_in(path: Path) -> Iterator[Block]:
    text = _COMMENT.sub("", (TOP / path).read_text())
    item = "-"
    for token in _TOKEN.finditer(text):
        item = token["item"] or item
        if token["unsafe"]:
            first = text.count("\n", 0, token.start()) + 1
            last = text.count("\n", 0, _end_of_block(text, token.start())) + 1
            yield Block(path, item, range(first, last + 1))


def blocks() -> list[Block]:
    paths = (path.relative_to(TOP) for path in sorted(TOP.glob("rust/**/*.rs")))
    return [block for path in paths if is_shipped(path) for block in _blocks_in(path)]


def has_run(block: Block, counts: Counts) -> bool:
    """Goes by the block's first line that has code. A block with none has not run."""
    lines = counts.get(block.path, Counter())
    return next((lines[number] for number in block.lines if number in lines), 0) > 0


def _excused() -> set[tuple[Path, str]]:
    """The files and items of the list. Each paragraph has a reason, and then such rows."""
    rows = (TOP / REASONS).read_text().splitlines()
    places = (row.split() for row in rows if row and not row.startswith("#"))
    return {(Path(path), item) for path, *items in places for item in items}


def complaints(unrun: list[Block]) -> list[str]:
    """Names each block that has no reason, and each reason that no block needs."""
    excused = _excused()
    unexcused = [block for block in unrun if (block.path, block.item) not in excused]
    needless = excused - {(block.path, block.item) for block in unrun}
    return [
        *(f"{block.path}:{block.lines[0]}: in {block.item}, never ran" for block in unexcused),
        *(f"{REASONS}: {path} has no unrun block in {item}" for path, item in sorted(needless)),
    ]
