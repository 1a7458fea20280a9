#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Nothing that ran earlier in this boot has leaked memory. Needs the debug kernel.

Run it ahead of any program that loads the C driver, whose doings it would report too.
"""

import time

from lib import driver
from lib.ktap import case, main
from lib.util import DEBUG_KERNEL, equal, read, run, write

KMEMLEAK = "/sys/kernel/debug/kmemleak"
# kmemleak reports an object only once it is this old, and unchanged between two scans.
MINIMUM_AGE_SECONDS = 5


@case("kmemleak finds nothing once the module is unloaded", when=DEBUG_KERNEL, seconds=600)
def no_leaks():
    run("rmmod", "iw_cxgb4")
    ripe = time.monotonic() + MINIMUM_AGE_SECONDS
    try:
        write(KMEMLEAK, "scan")
        time.sleep(max(0, ripe - time.monotonic()))
        write(KMEMLEAK, "scan")
        equal(read(KMEMLEAK)[:6000], "", "kmemleak's report")
    finally:
        driver.load()


main()
