# SPDX-License-Identifier: GPL-2.0
"""What the two guests share: taking turns, and the file of samples."""

import json
import os
import sys
from collections.abc import Callable, Iterator

from lib import cm, util
from lib.adapter import t4ctl

DRIVERS = ("c", "rust")
ROUNDS = int(os.environ.get("ROUNDS") or 5)
OUTPUT = "/mnt/share/samples.jsonl"

type Samples = Iterator[tuple[str, float]]
type Group = Callable[[], Samples]


def run_with(driver: str, group: Group) -> None:
    """Loads the driver anew, and records what the group measures."""
    util.run("use-driver", driver)
    t4ctl("set", "trace", "off")
    with util.cleanup, open(OUTPUT, "a") as output:
        for name, value in group():
            print(json.dumps({"name": name, "driver": driver, "value": value}), file=output)
            print(f"{driver:4} {name}: {value:.6g}", flush=True)
    t4ctl("reset")


def take_turns(groups: dict[str, Group], rounds: int = ROUNDS) -> None:
    """Runs the groups that the command line names, or all. Each driver goes first in turn."""
    cm.choose_ports("bench")
    for name, group in groups.items():
        if name in (sys.argv[1:] or groups):
            for number in range(rounds):
                for driver in DRIVERS[:: -1 if number % 2 else 1]:
                    run_with(driver, group)
