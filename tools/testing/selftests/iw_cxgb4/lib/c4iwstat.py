# SPDX-License-Identifier: GPL-2.0
"""What c4iwstat says of the first adapter."""

import json
from typing import Any

from . import driver
from .util import attempt, check, equal, run

LEVELS = ("OK", "WARNING", "CRITICAL", "UNKNOWN")


def c4iwstat(*words: object) -> Any:
    (report,) = json.loads(run("c4iwstat", "--json", *words))
    return report


def expect_verdict(level: str, words: str, user: tuple[str, ...] = ()) -> str:
    """user is a command that runs its arguments as somebody else."""
    done = attempt(*user, "c4iwstat", "check")
    (line,) = done.stdout.splitlines()
    check(line.startswith(f"{level}: ") and words in line, f"expected {level}, {words}: {line}")
    equal(done.returncode, LEVELS.index(level), "the status of check")
    return line


def metrics(user: tuple[str, ...] = ()) -> dict[str, int]:
    """By name and labels, without the prefix and the adapter's label."""
    text = run(*user, "sh", "-c", "c4iwstat metrics 2>/dev/null")
    text = text.replace(f'adapter="{driver.pci_name()}"', "").replace("{,", "{").replace("{}", "")
    samples = (line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    return {name.removeprefix("iw_cxgb4_"): int(value) for name, value in samples}
