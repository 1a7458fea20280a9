# SPDX-License-Identifier: GPL-2.0
"""Runs a test program on both drivers, and compares what each case sent to the adapter."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from .adapter import t4ctl
from .driver import restore
from .ktap import note
from .util import attempt, check, cleanup, read, run

_PASSED = re.compile(r"^ok \d+ (.*?) # (?!SKIP)", re.MULTILINE)


class Allowance(NamedTuple):
    """A difference that is meant."""

    # The first cell of its row in Documentation/differences.rst.
    row: str
    # For t4diff --allow.
    rule: str


class Scenario(NamedTuple):
    program: str
    # These choose its cases; by default all are run.
    words: Sequence[str] = ()
    # Each of these must apply to some request.
    allowed: Sequence[Allowance] = ()
    # Timing decides the order and the number of its requests, so only their forms are compared.
    forms: bool = False
    # Whether doorbells and writes to GTS are compared too.
    doorbells: bool = False
    # The module parameters of the C driver alone.
    c_parameters: Sequence[str] = ()


def _marked_run(driver: str, scenario: Scenario, words: Sequence[str]) -> tuple[str, list[str]]:
    """Returns the prefix of the run's markers, and the cases that passed."""
    prefix, program = f"{driver}-{os.getpid()}", scenario.program
    run("use-driver", driver, *(scenario.c_parameters if driver == "c" else ()))
    done = attempt("env", f"T4_DRIVER={driver}", f"T4_MARK={prefix}", f"./{program}", *words)
    trouble = re.findall(r"^(?:not ok|# (?!trace:|log:)).*", done.stdout, re.MULTILINE)
    check(done.returncode == 0, "\n".join([f"{program} failed on {driver}:", *trouble]))
    return prefix, _PASSED.findall(done.stdout)


def _check_rows(allowances: Sequence[Allowance]) -> None:
    page = " ".join(read(f"{os.environ['T4_SRC']}/Documentation/differences.rst").split())
    for allowance in allowances:
        check(f"* - {allowance.row} - " in page, f"differences.rst has no row '{allowance.row}'")


def same_messages(scenario: Scenario, everywhere: Sequence[Allowance] = ()) -> None:
    """Each case that the scenario chooses, and that the C driver can run, must send the same.

    everywhere: allowances besides the scenario's own, which need not apply to any request.
    """
    allowances = [*everywhere, *scenario.allowed]
    _check_rows(allowances)
    if scenario.doorbells:
        t4ctl("set", "trace-doorbells", "on")
        cleanup.callback(t4ctl, "set", "trace-doorbells", "off")
    cleanup.callback(restore)
    theirs, names = _marked_run("c", scenario, scenario.words)
    check(names, f"the C driver ran no case of {scenario.program}")
    ours, _ = _marked_run("rust", scenario, names)

    options = ["--limit=12", *["--forms"] * scenario.forms]
    options += [f"--allow={allowance.rule}" for allowance in allowances]
    done = attempt("t4diff", os.environ["T4_TRACE"], *options, "--cases", theirs, ours)
    note(done.stdout)
    check(done.returncode == 0, "C (left) and Rust (right) differ")
    for allowance in scenario.allowed:
        unused = f"allowed 0 times: {allowance.rule}\n" in done.stdout
        check(not unused, f"nothing needs the allowance '{allowance.rule}'")
