# SPDX-License-Identifier: GPL-2.0
"""How often each shipped line ran, read from and written to lcov's trace files."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]

# By file, relative to TOP, the count of each line that has code.
type Counts = dict[Path, Counter[int]]


def is_shipped(path: Path) -> bool:
    """Whether a file, relative to TOP, is Rust of ours that a user's module holds."""
    is_test = bool({"tests", "fuzz", "target", "kunit.rs"} & set(path.parts))
    return path.parts[0] == "rust" and not is_test


def read(traces: Iterable[Path]) -> Counts:
    """Adds up the traces. They may be of different builds of the same sources."""
    counts: Counts = {}
    for trace in traces:
        lines: Counter[int] = Counter()
        for record in trace.read_text().splitlines():
            kind, _, value = record.partition(":")
            if kind == "SF":
                path = Path(value).resolve()
                lines = Counter()
                if path.is_relative_to(TOP) and is_shipped(path.relative_to(TOP)):
                    lines = counts.setdefault(path.relative_to(TOP), lines)
            elif kind == "DA":
                number, count = value.split(",")
                lines[int(number)] += int(count)
    return counts


def on_lines_of(shipped: Counts, other: Counts) -> Counts:
    """The counts of `other`, for exactly the lines of `shipped`."""
    return {
        path: Counter({number: other.get(path, Counter())[number] for number in lines})
        for path, lines in shipped.items()
    }


def write(trace: Path, counts: Counts) -> None:
    with trace.open("w") as file:
        for path, lines in sorted(counts.items()):
            print(f"SF:{TOP / path}", file=file)
            for number, count in sorted(lines.items()):
                print(f"DA:{number},{count}", file=file)
            print("end_of_record", file=file)
