#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""cxgb4 is unbound and bound again under traffic, round after round, and nothing stalls."""

import time

from lib import adapter, cm, driver, kernel, programs
from lib.driver import CXGB4
from lib.ktap import case, main, note
from lib.util import IPV4, IPV6, check, equal, read, wait_for, write

# cxgb4 spins for 10 seconds on a mailbox that it cannot get. That is too short for the watchdog.
STALL_SECONDS = 10
ROUNDS = 200


def start_traffic(address):
    port, before = cm.free_port(), adapter.count("bytes")
    options = ("-a", address, "-p", port, "-S", 4096)
    ends = (
        programs.serve(port, "rping", "-s", *options),
        programs.Background("rping", "-c", *options),
    )
    wait_for(lambda: adapter.count("bytes") > before + 4 * 4096, "traffic")
    return ends


def refused_commands():
    """The commands in cxgb4's log of its mailbox that ended with EBUSY or ETIMEDOUT."""
    rows = map(str.split, read(driver.nic_debugfs("mboxlog")).splitlines()[1:])
    return [" ".join(row[:5]) for row in rows if row[3:4] in (["-16"], ["-110"])]


@case(f"{ROUNDS} rounds", ours=True, seconds=1700)
def rounds():
    name, log, slowest = driver.pci_name(), kernel.Log(), 0
    adapter.t4ctl("set", "trace", "off")
    for number in range(ROUNDS):
        ends = start_traffic((IPV4, IPV6)[number % 2][0])
        write(f"{CXGB4}/unbind", name)
        check(not driver.present(), "cxgb4_0 outlived the adapter")
        write(f"{CXGB4}/bind", name)
        start = time.monotonic()
        driver.bring_up()
        took = time.monotonic() - start
        slowest = max(slowest, took)
        if took >= STALL_SECONDS:
            note(f"round {number} took {took:.0f} s to bring the ports up")
        equal(refused_commands(), [], f"commands that got no mailbox in round {number}")
        equal(log.faults(), [], f"faults in round {number}")
        for end in ends:
            end.stop()
    note(f"the ports were up in at most {slowest:.1f} s")
    programs.rping()


main()
