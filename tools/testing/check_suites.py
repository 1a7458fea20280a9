#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Checks that each word of scripts/config/suites chooses a case, and that some line runs each case.

The lines come on standard input. No guest boots: each line's programs are loaded here, with the
variables that its guest would have, as far as they declare their cases.
"""

import os
import runpy
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

TOP = Path(__file__).resolve().parents[2]
SELFTESTS = TOP / "tools/testing/selftests/iw_cxgb4"

# A program, and the name of one of its cases.
type Case = tuple[str, str]


class Line(NamedTuple):
    name: str
    options: list[str]
    # Each program, with the words that choose its cases.
    tests: list[tuple[str, list[str]]]


class Findings(NamedTuple):
    # The one that the line's guest loads.
    driver: str
    declared: set[Case]
    run: set[Case]
    complaints: list[str]


def parse(text: str) -> Line:
    """A line that runs a script on the host counts too, if it gives the script tests."""
    part, name, *words = text.split()
    if words[0] == "!":
        words = words[2:]
    options = []
    tests = []
    for word in words:
        program, _, chosen = word.partition(":")
        if program.endswith(".py"):
            tests.append((program, chosen.split(",")))
        elif word != "--":
            options.append(word)
    return Line(f"{part}-{name}", options, tests)


def enter_guest(options: list[str]) -> None:
    """Takes on the variables of a guest, with the profile that scripts/selftest gives it."""
    script = 'settings=$("$0" --settings --profile vendor "$@") && eval "$settings" && env -0'
    printed = subprocess.check_output(["sh", "-c", script, TOP / "scripts/guest", *options])
    for variable in printed.decode().rstrip("\0").split("\0"):
        name, _, value = variable.partition("=")
        os.environ[name] = value
    os.environ.update(T4_TRACE=os.devnull, T4_SRC=str(TOP), T4_TESTS=str(SELFTESTS))
    sys.path.insert(0, str(SELFTESTS))


def cases_of(program: str) -> dict[str, bool]:
    """Returns the name of each case that the program declares, and whether it can run here."""
    from lib import ktap, util

    ktap.cases.clear()
    vars(ktap)["main"] = lambda *_: None
    runpy.run_path(str(SELFTESTS / program))
    can_run = {item.name for item in ktap.cases if item.applies and (util.OURS or not item.ours)}
    return {item.name: item.name in can_run for item in ktap.cases}


def examine(line: Line) -> Findings:
    """Needs a process of its own, because the library reads the variables once."""
    enter_guest(line.options)
    found = Findings(os.environ["T4_DRIVER"], set(), set(), [])
    for program, words in line.tests:
        cases = cases_of(program)
        found.declared.update((program, name) for name in cases)
        for word in words:
            chosen = [name for name, can_run in cases.items() if can_run and word in name]
            found.run.update((program, name) for name in chosen)
            if not chosen:
                found.complaints.append(f"{line.name}: {program}:{word} chooses no case")
    return found


def examine_all(lines: list[Line]) -> list[Findings]:
    with ProcessPoolExecutor(mp_context=get_context("spawn"), max_tasks_per_child=1) as pool:
        return list(pool.map(examine, lines))


def main() -> list[str]:
    lines = [line for line in map(parse, sys.stdin) if line.tests]
    findings = examine_all(lines)
    named = {program for line in lines for program, _ in line.tests}
    unnamed = {path.name for path in SELFTESTS.glob("*.py")} - named
    declared = {case for found in findings for case in found.declared}
    run = {case for found in findings for case in found.run}
    return [
        *(complaint for found in findings for complaint in found.complaints),
        *(f"no line runs {program}" for program in sorted(unnamed)),
        *(f"no line runs '{name}' of {program}" for program, name in sorted(declared - run)),
    ]


if __name__ == "__main__":
    sys.exit("\n".join(main()) or 0)
