# SPDX-License-Identifier: GPL-2.0
"""cxgb4's changes of state, which the test module passes straight to the driver."""

import os

from . import driver
from .kernel_verbs import MODULE
from .util import run, write

STATE = "/sys/module/kverbs/parameters/state"
UP, START_RECOVERY, DOWN, DETACH, FATAL_ERROR = range(5)


def change_state(state: int) -> None:
    """What the driver answers is an OSError, unless it is 0."""
    if not os.path.exists(STATE):
        run("insmod", MODULE)
    write(STATE, f"{state} {driver.pci_name()}")
