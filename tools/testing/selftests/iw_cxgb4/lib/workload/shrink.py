# SPDX-License-Identifier: GPL-2.0
"""Finds a shorter script that fails as a given one does.

Swapping the drivers takes longer than playing a script, so the candidates are tried in rounds. Each
round leaves out parts of one size, first each by itself and then together those that could go.
"""

import time
from collections.abc import Callable

from .model import legal_part
from .script import Script

PARTS = 6

# Tells for each of the scripts whether it still fails.
Trial = Callable[[list[Script]], list[bool]]


def _without(script: Script, left_out: set[int], t6: bool) -> Script:
    """The steps that depend on those which are left out go with them."""
    return legal_part([step for index, step in enumerate(script) if index not in left_out], t6)


def _leave_out(script: Script, parts: list[set[int]], trial: Trial, t6: bool) -> Script:
    """The shortest script that has been seen to fail without some of the parts."""
    singles = [_without(script, part, t6) for part in parts]
    needless = [index for index, fails in enumerate(trial(singles)) if fails]
    failing = [script, *(singles[index] for index in needless)]
    if len(needless) > 1:
        groups = needless, needless[: len(needless) // 2 + 1]
        together = [set().union(*(parts[index] for index in group)) for group in groups]
        joint = [_without(script, left_out, t6) for left_out in together]
        failing += [each for each, fails in zip(joint, trial(joint), strict=True) if fails]
    return min(failing, key=len)


def shrink(script: Script, trial: Trial, t6: bool, seconds: float) -> Script:
    """No round begins after so many seconds. Otherwise the result needs each of its steps."""
    deadline = time.monotonic() + seconds
    size = max(len(script) // PARTS, 1)
    while script and time.monotonic() < deadline:
        parts = [set(range(start, start + size)) for start in range(0, len(script), size)]
        shorter = _leave_out(script, parts, trial, t6)
        if size == 1 and len(shorter) == len(script):
            break
        script, size = shorter, max(min(size // 2, len(shorter) // PARTS), 1)
    return script
