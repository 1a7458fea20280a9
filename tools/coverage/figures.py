#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""usage: figures.py DIR

Prints the coverage of each crate, from the traces DIR/guest-*.lcov and DIR/host-*.lcov, and KTAP
that says whether it meets the goals. Their sum goes to DIR/all.info.
"""

import sys
from pathlib import Path

import lines
import unsafe_blocks
from lines import Counts

GOAL_PERCENT = 95


def tally(counts: Counts, directory: Path) -> tuple[int, int]:
    """How many lines below the directory ran, and how many there are."""
    below = [
        count
        for path, file in counts.items()
        if path.is_relative_to(directory)
        for count in file.values()
    ]
    return sum(count > 0 for count in below), len(below)


def percent(counts: Counts, directory: Path) -> float:
    ran, total = tally(counts, directory)
    return 100 * ran / total


def print_table(guests: Counts, host: Counts, either: Counts) -> None:
    crates = sorted({Path(*path.parts[:2]) for path, file in guests.items() if file})
    print(f"# {'':20}{'lines':>7}{'guests':>9}{'host':>9}{'either':>9}")
    for directory in (*crates, Path("rust")):
        shares = (f"{percent(counts, directory):8.1f}%" for counts in (guests, host, either))
        print(f"# {directory!s:20}{tally(guests, directory)[1]:7}{''.join(shares)}")


def verdict(number: int, name: str, complaints: list[str]) -> bool:
    for complaint in complaints:
        print("#", complaint)
    print("not ok" if complaints else "ok", number, name)
    return not complaints


def main(directory: Path) -> bool:
    guest_traces = sorted(directory.glob("guest-*.lcov"))
    host_traces = sorted(directory.glob("host-*.lcov"))
    if not guest_traces:
        sys.exit(f"no guest has left a trace in {directory}")

    # The module says which lines are shipped: a build for the host has a few of its own.
    guests = lines.read(guest_traces)
    host = lines.on_lines_of(guests, lines.read(host_traces))
    either = lines.on_lines_of(guests, lines.read(guest_traces + host_traces))
    lines.write(directory / "all.info", either)

    print("KTAP version 1\n1..2")
    print_table(guests, host, either)
    reached = percent(either, Path("rust"))
    shortfall = [f"only {reached:.2f}% ran"] if reached < GOAL_PERCENT else []
    enough = verdict(1, f"at least {GOAL_PERCENT}% of the shipped lines run", shortfall)

    blocks = unsafe_blocks.blocks()
    unrun = [block for block in blocks if not unsafe_blocks.has_run(block, either)]
    print(f"# {len(blocks) - len(unrun)} of {len(blocks)} unsafe blocks ran")
    name = "every unsafe block runs, or is listed with a reason"
    return verdict(2, name, unsafe_blocks.complaints(unrun)) and enough


if __name__ == "__main__":
    sys.exit(0 if main(Path(sys.argv[1])) else 1)
