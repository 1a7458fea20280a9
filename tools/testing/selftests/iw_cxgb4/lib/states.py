# SPDX-License-Identifier: GPL-2.0
"""cxgb4's changes of state, which the test module passes straight to the driver."""

import os

from . import driver
from .kernel_verbs import MODULE
from .util import run, write

STATE = "/sys/module/kverbs/parameters/state"
CHIP = "/sys/module/kverbs/parameters/chip"
UP, START_RECOVERY, DOWN, DETACH, FATAL_ERROR = range(5)


def _tell_driver(parameter: str, number: int) -> None:
    """What the driver answers is an OSError, unless it is 0."""
    if not os.path.exists(parameter):
        run("insmod", MODULE)
    write(parameter, f"{number} {driver.pci_name()}")


def change_state(state: int) -> None:
    _tell_driver(STATE, state)


def offer_chip(generation: int) -> None:
    """Brings up a second adapter, of a generation that the driver does not know."""
    _tell_driver(CHIP, generation)
