#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""An application, its peer and a bystander see the same on both drivers, in seeded workloads.

Besides the words that choose cases, an argument can be seed=N, seed=FIRST-LAST, or the path of a
script that ends in .workload. Documentation/workloads.rst describes the scripts.
"""

import re
import sys
from collections import Counter

from lib import driver, util
from lib.ktap import case, main, note
from lib.util import SIW, check, cleanup, equal, read
from lib.workload import endpoints
from lib.workload.allowances import ALLOWANCES, compare
from lib.workload.batch import play_on_both
from lib.workload.generate import generate
from lib.workload.model import with_epilogue
from lib.workload.play import T6
from lib.workload.script import parse, parse_sections
from lib.workload.shrink import shrink

# On a T4, none of these waits for a deadline, for a far peer or for a crowd.
FEW = range(5, 11)
SOAKED, BATCH = 1000, 100
CASE_SECONDS = 1500
SHRINKING_SECONDS = 120
# The failure is certain by then, so a wait that is given up too soon costs only a worse script.
PATIENCE_WHILE_SHRINKING = 8
DIFFERENCES_SHOWN = 4


def verdicts_on(scripts):
    cleanup.callback(driver.restore)
    records = play_on_both([with_epilogue(script, T6) for script in scripts])
    return [compare(theirs, ours) for theirs, ours in records]


def report(name, script, differences):
    steps = [*with_epilogue(script, T6), "exit"]
    note(f"{name} differs:")
    for key, text in differences[:DIFFERENCES_SHOWN]:
        note(f"  step {key.step + 1}, '{steps[key.step]}': {text}")


def report_shrunk(name, script, first):
    """Prints a short script whose drivers differ in the same aspect as in the first difference."""
    found = {}

    def trial(candidates):
        results = []
        for candidate, verdict in zip(candidates, verdicts_on(candidates), strict=True):
            alike = [each for each in verdict.differences if each.key.aspect == first.key.aspect]
            found[str(candidate)] = alike
            results.append(bool(alike))
        return results

    endpoints.set_patience(PATIENCE_WHILE_SHRINKING)
    short = shrink(script[: first.key.step + 1], trial, T6, SHRINKING_SECONDS)
    note(f"{name}, cut from {len(script)} steps to {len(short)}:")
    note("\n".join(f"    {step}" for step in short))
    report("That", short, found.get(str(short), [first]))


def agree(scripts):
    """Plays the scripts, which are given by name, and returns the rows that each has needed."""
    verdicts = dict(zip(scripts, verdicts_on(scripts.values()), strict=True))
    failed = [name for name, verdict in verdicts.items() if verdict.differences]
    for name in failed:
        report(name, scripts[name], verdicts[name].differences)
    if failed:
        name = min(failed, key=lambda name: verdicts[name].differences[0].key.step)
        report_shrunk(name, scripts[name], verdicts[name].differences[0])
    check(not failed, f"on {util.CHIP}, the drivers differ in {', '.join(failed)}")
    return {name: verdict.allowed for name, verdict in verdicts.items()}


@case("a few seeds", FEW, when=SIW, seconds=CASE_SECONDS)
def seeds(numbers):
    scripts = {f"seed={number}": generate(number, T6) for number in numbers}
    needed = Counter(row for rows in agree(scripts).values() for row in rows)
    note(f"{len(scripts)} seeds with {sum(map(len, scripts.values()))} steps agree")
    for row, times in needed.most_common():
        note(f"allowed in {times}: {row}")


for start in range(0, SOAKED, BATCH):
    name = f"seeds {start:03}-{start + BATCH - 1:03}"
    case(name, range(start, start + BATCH), when=SIW, seconds=CASE_SECONDS)(seeds)


@case("each allowed difference is real", when=SIW and T6, seconds=CASE_SECONDS)
def allowed():
    scripts = parse_sections(read("workloads.txt"))
    equal(scripts.keys() ^ ALLOWANCES.keys(), set(), "rows that lack a script or an allowance")
    unneeded = [row for row, needed in agree(scripts).items() if row not in needed]
    equal(unneeded, [], "rows whose scripts show no such difference")


def replay(path):
    agree({path: parse(read(path))})


for word in sys.argv[1:]:
    if match := re.fullmatch(r"seed=(\d+)(?:-(\d+))?", word):
        chosen = range(int(match[1]), int(match[2] or match[1]) + 1)
        case(word, chosen, when=SIW, seconds=CASE_SECONDS)(seeds)
    elif word.endswith(".workload"):
        case(word, word, when=SIW, seconds=CASE_SECONDS)(replay)

main()
