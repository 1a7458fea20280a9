#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Checks that each row of differences.rst has a test on both drivers, and each such test a row.

The lines of scripts/config/suites come on standard input.
"""

import re
import sys

from check_suites import SELFTESTS, TOP, Case, Line, examine_all, parse

PAGE = TOP / "Documentation/differences.rst"
# The sections whose tables do not list differences in behaviour.
MESSAGES, EXCEPTIONS = "Messages that differ", "Rows without a test"
DRIVERS = ("c", "rust")


def plain(subject: str) -> str:
    return " ".join(subject.replace("``", "").split())


def subjects_by_section() -> dict[str, set[str]]:
    """The first cell of each row, but for the heading of the section's table."""
    _, *parts = re.split(r"^(\w.*)\n[=-]{3,}$", PAGE.read_text(), flags=re.MULTILINE)
    first_cell = re.compile(r"^   \* - (.*(?:\n {7}.*)*)", re.MULTILINE)
    return {
        title: set(map(plain, first_cell.findall(text)[1:]))
        for title, text in zip(parts[::2], parts[1::2], strict=True)
    }


def scripted() -> set[str]:
    """The subjects of the scripts that workloads.py plays on both drivers."""
    text = (SELFTESTS / "workloads.txt").read_text()
    return set(map(plain, re.findall(r"^\[(.*)\]$", text, re.MULTILINE)))


def only_differences(line: Line) -> Line:
    return line._replace(tests=[test for test in line.tests if test[0].startswith("differences_")])


def subject_of(case: Case) -> str:
    """A case's name is its row's subject, and perhaps a variant in square brackets."""
    return case[1].partition(" [")[0]


def main() -> list[str]:
    sections = subjects_by_section()
    del sections[MESSAGES]
    excepted = sections.pop(EXCEPTIONS)
    rows = {subject for subjects in sections.values() for subject in subjects}

    lines = (only_differences(parse(text)) for text in sys.stdin)
    findings = examine_all([line for line in lines if line.tests])
    cases = {case for found in findings for case in found.declared}
    run = {(case, found.driver) for found in findings for case in found.run}
    tested = set(map(subject_of, cases)) | scripted()
    return [
        *(f"the row '{subject}' has no test" for subject in sorted(rows - tested - excepted)),
        *(f"the test '{subject}' has no row" for subject in sorted(tested - rows)),
        *(f"the exception '{subject}' has no row" for subject in sorted(excepted - rows)),
        *(f"the exception '{subject}' has a test" for subject in sorted(excepted & tested)),
        *(
            f"no line runs '{name}' of {program} with --driver {driver}"
            for program, name in sorted(cases)
            for driver in DRIVERS
            if ((program, name), driver) not in run
        ),
    ]


if __name__ == "__main__":
    sys.exit("\n".join(main()) or 0)
