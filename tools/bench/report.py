# SPDX-License-Identifier: GPL-2.0
"""usage: report.py SAMPLES JSON

Prints the table, and writes the same as JSON. The status is 1 unless every goal is met.
"""

import json
import sys
from collections import defaultdict
from math import comb
from statistics import median
from typing import NamedTuple


class Row(NamedTuple):
    name: str
    title: str
    # The bounds on ours divided by C's.
    most: float | None = None
    least: float | None = None
    # It is measured by the host's clock, and misses its goal only if its whole interval does.
    timed: bool = False


ROWS = (
    Row("verbs-1", "Instructions: send, receive and poll", most=0.77),
    Row("verbs-16", "  each, in batches of 16", most=0.8),
    Row("mmio-1", "MMIO accesses for the same", most=1.0),
    Row("mmio-16", "  each, in batches of 16", most=1.0),
    Row("life", "Instructions: a connection's life", most=0.9),
    Row("firmware-life", "  by the firmware path", most=0.9),
    Row("life-at-1000", "  among 1,000 endpoints"),
    Row("life-at-10000", "  among 10,000 endpoints", most=1.0),
    Row("user-life", "  through librdmacm", most=1.0),
    Row("user-switches", "Context switches for that"),
    Row("read", "Instructions: an NVMe-oF read"),
    Row("huge-register", "Instructions: 256 MiB on huge pages", most=0.5),
    Row("huge-list", "  bytes of its page list", most=0.003),
    Row("waits", "Waits: a connection, CQs and regions", most=0.75),
    Row("register-4k", "Waits: registering 4 KiB", most=0.5),
    Row("register-2m", "  2 MiB", most=0.5),
    Row("register-256m", "  256 MiB", most=0.5),
    Row("release-4k", "Waits: releasing 4 KiB"),
    Row("release-2m", "  2 MiB"),
    Row("release-256m", "  256 MiB"),
    Row("memory", "Bytes for an established endpoint", most=1.0),
    Row("interrupts-off", "Instructions with interrupts off: eps", most=0.05),
    Row("connections-0", "Connections a second", least=0.85, timed=True),
    Row("emulator-connections-0", "  emulator busy, %"),
    Row("connections-5", "The same, replies delayed by 5 ms", least=2.56, timed=True),
    Row("emulator-connections-5", "  emulator busy, %"),
    Row("connect-median", "Milliseconds to connect under churn", timed=True),
    Row("connect-p99", "  99th percentile", most=1.15, timed=True),
    Row("reads", "NVMe-oF reads a second", least=0.85, timed=True),
    Row("emulator-reads", "  emulator busy, %"),
)
GROWTH = Row("growth", "Ours at 10,000 over ours at 1,000", most=1.2)


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def cell(values: list[float]) -> str:
    """The median, and half the range as a part of it."""
    middle = median(values)
    return f"{figure(middle)} ±{50 * (max(values) - min(values)) / (middle or 1):.0f}%"


def summary(values: list[float]) -> dict[str, object]:
    return {"median": median(values), "min": min(values), "max": max(values), "samples": values}


def interval(ratios: list[float]) -> tuple[float, float]:
    """Where the median of the rounds' ratios lies, by the sign test, with 95% confidence.

    Fewer than six rounds cannot give that much, and get their whole range.
    """
    ratios = sorted(ratios)
    count, outside = len(ratios), 0
    while 2 * sum(comb(count, k) for k in range(outside + 2)) <= 0.05 * 2**count:
        outside += 1
    return ratios[outside], ratios[-1 - outside]


def judge(row: Row, ratio: float) -> tuple[str, bool | None]:
    if row.most is not None:
        return f"≤ {row.most}", round(ratio, 3) <= row.most
    if row.least is not None:
        return f"≥ {row.least}", round(ratio, 3) >= row.least
    return "", None


def show(*cells: str) -> None:
    print("{:38} {:>15} {:>13} {:>8} {:>9} {:7} {}".format(*cells).rstrip())


def compare(row: Row, theirs: list[float], ours: list[float]) -> dict[str, object]:
    if row.timed:
        ratios = [mine / other for mine, other in zip(ours, theirs, strict=True)]
        ratio, (low, high) = median(ratios), interval(ratios)
    else:
        ratio = low = high = median(ours) / median(theirs) if median(theirs) else float("inf")
    (goal, at_low), (_, at_high) = judge(row, low), judge(row, high)
    met = at_low or at_high
    verdict = {True: "met", False: "MISSED", None: ""}[met] if at_low == at_high else "within noise"
    cells = ("", "") if row is GROWTH else (cell(theirs), cell(ours))
    span = f"{low:.2f}-{high:.2f}" if row.timed else ""
    show(row.title, *cells, f"{ratio:.3g}", span, goal, verdict)
    result: dict[str, object] = {"ratio": ratio, "interval": [low, high], "goal": goal, "met": met}
    return result if row is GROWTH else {"c": summary(theirs), "rust": summary(ours), **result}


def main(source: str, target: str) -> int:
    samples: dict[tuple[str, str], list[float]] = defaultdict(list)
    with open(source) as file:
        for sample in map(json.loads, file):
            samples[sample["name"], sample["driver"]].append(sample["value"])

    show("", "C", "Rust", "Ratio", "Interval", "Goal", "")
    pairs = [(row, samples[row.name, "c"], samples[row.name, "rust"]) for row in ROWS]
    pairs.append((GROWTH, samples["life-at-1000", "rust"], samples["life-at-10000", "rust"]))
    results = {row.name: compare(row, *both) for row, *both in pairs if all(both)}
    with open(target, "w") as file:
        json.dump(results, file, indent=1)
    return any(result["met"] is False for result in results.values()) or not results


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
