#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The guest is the one that its options name, so that what passes there counts for that kind."""

import os

from lib.ktap import case, main
from lib.util import check, equal, read
from lib.work import PAGE


@case("the series, architecture, page size and preemption are those asked for")
def as_asked():
    found, flavour, series = os.uname(), os.environ["T4_KERNEL"], os.environ["T4_SERIES"]
    check(not series or found.release.startswith(f"{series}."), f"this is Linux {found.release}")
    equal(found.machine.replace("aarch64", "arm64"), os.environ["T4_ARCH"], "the architecture")
    equal(PAGE, 16384 if flavour == "16k" else 4096, "the page size")
    equal("PREEMPT_RT" in read("/proc/version"), flavour.endswith("rt"), "real-time")


main()
