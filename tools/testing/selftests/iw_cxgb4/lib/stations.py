# SPDX-License-Identifier: GPL-2.0
"""Two guests on one wire, as tools/testing/two-guests.sh starts them."""

import os

from .util import read, wait_for, write

STATION = int(os.environ.get("T4_STATION", 1))
OTHER = 3 - STATION
SHARE = "/mnt/share"
SECONDS = 600


def meet(step: str, news: str = "here") -> str:
    """Waits until the other guest has reached the step too, and returns what it sent."""
    mine, theirs = (f"{SHARE}/{step}.{station}" for station in (STATION, OTHER))
    write(f"{mine}.new", news)
    os.rename(f"{mine}.new", mine)
    wait_for(lambda: os.path.exists(theirs), f"the other guest at {step}", SECONDS)
    return read(theirs).strip()
