# SPDX-License-Identifier: GPL-2.0
"""Runs a test program on both drivers, and compares what each case sent to the adapter."""

import os
import re

from . import util
from .ktap import note
from .util import attempt, check, cleanup, run

_PASSED = re.compile(r"^ok \d+ (.*?) # (?!SKIP)", re.MULTILINE)


def _marked_run(driver: str, program: str, words: tuple[str, ...]) -> tuple[str, list[str]]:
    """Returns the prefix of the run's markers, and the cases that passed."""
    prefix = f"{driver}-{os.getpid()}"
    run("use-driver", driver)
    done = attempt("env", f"T4_DRIVER={driver}", f"T4_MARK={prefix}", f"./{program}", *words)
    trouble = re.findall(r"^(?:not ok|# (?!trace:|log:)).*", done.stdout, re.MULTILINE)
    check(done.returncode == 0, "\n".join([f"{program} failed on {driver}:", *trouble]))
    return prefix, _PASSED.findall(done.stdout)


def same_messages(program: str, *words: str) -> None:
    """Each case that the words choose, and that the C driver can run, must send the same."""
    cleanup.callback(run, "use-driver", util.DRIVER)
    theirs, names = _marked_run("c", program, words)
    check(names, f"the C driver ran no case of {program}")
    ours, _ = _marked_run("rust", program, tuple(names))

    different = []
    for name in names:
        spans = f"{theirs} {name}", f"{ours} {name}"
        done = attempt("t4diff", os.environ["T4_TRACE"], "--limit", 12, "--spans", *spans)
        note(f"{name}: {done.stdout}")
        if done.returncode:
            different.append(name)
    check(not different, f"C (left) and Rust (right) differ in {different}")
