#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Stock rping and ucmatose move data through the adapter's loopback."""

from lib import adapter, driver, programs
from lib.ktap import case, main
from lib.util import CHIP, FW_OFFLOAD, VENDOR, equal


def requests():
    return [adapter.count(kind) for kind in adapter.REQUESTS]


def expect_opens(before, connections, firmware=0):
    seen = [now - then for now, then in zip(requests(), before, strict=True)]
    # The vendor's T6 has high-priority filters, and so no filters for listeners.
    filtered = FW_OFFLOAD and not (VENDOR and CHIP == "t6")
    passive = connections if filtered else 0
    equal(seen, [connections, firmware, passive], f"requests {adapter.REQUESTS}")


@case("rping: 100 rounds of 60,000 bytes", 60000, seconds=400)
@case("rping: 100 rounds of 64 bytes", 64)
def rping(size):
    before = requests()
    programs.rping(rounds=100, size=size)
    expect_opens(before, 1)


@case("rping: a full TCAM, two refusals, then success", when=FW_OFFLOAD, ours=True)
def rping_after_collision():
    before = requests()
    driver.clear_stats()
    adapter.t4ctl("reply", "act-open", "TCAM_FULL")
    adapter.t4ctl("reply", "fw-active", "ENOMEM", "EADDRINUSE", "ok")
    programs.rping(rounds=10, size=4096)
    expect_opens(before, 1, firmware=3)
    equal(driver.counters(), {"TCAM_FULL": 1}, "counters")


@case("ucmatose: 100 connections", seconds=600)
def ucmatose():
    before = requests()
    programs.ucmatose(connections=100)
    expect_opens(before, 100)


main()
