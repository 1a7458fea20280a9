#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""c4iwtest between two guests, as the package has it. with-package.sh runs it in both.

The package is unpacked but not configured, as DKMS would take hours; install.sh tests that.
"""

import os

from lib import driver
from lib.adapter import t4ctl
from lib.ktap import case, main
from lib.stations import OTHER, SECONDS, STATION, meet
from lib.util import attempt, check, cleanup, run

HERE, THERE = f"192.0.2.{STATION}", f"192.0.2.{OTHER}"
# Neither the source nor the programs that were built from it.
ALONE = 'umount -l /mnt/src /opt/guest && cd /root && PATH=/usr/sbin:/usr/bin exec c4iwtest "$@"'


def unpack() -> None:
    source = os.environ["T4_SRC"]
    version = run("c4iwtest", "--version").split()[1]
    run("dpkg", "--unpack", f"{source}/build/iw-cxgb4-dkms_{version}_amd64.deb")


def c4iwtest(name: str, other: str, status: int) -> str:
    """Station 1 has our driver, and station 2 the other."""
    if STATION == 2:
        cleanup.callback(driver.load)
        run("use-driver", other)
    meet(name)
    options = ("--seconds", 1, "--connections", 16, "--output", f"{name}.tar.gz")
    done = attempt("unshare", "--mount", "sh", "-c", ALONE, "sh", HERE, THERE, *options)
    meet(f"{name}-done")
    check(done.returncode == status and os.path.exists(f"/root/{name}.tar.gz"), done.stdout)
    return done.stdout


@case("ours with the C driver", "c", seconds=SECONDS)
@case("ours with ours", "rust", seconds=SECONDS)
def passes(other: str) -> None:
    output = c4iwtest(other, other, 0)
    for words in f"From {HERE} to {THERE}", f"From {THERE} to {HERE}", "PASSED: 34 steps":
        check(words in output, output)
    check(("driver C\n" in output) == (other == "c"), output)


@case("both hosts learn of a byte that is corrupted at one", seconds=SECONDS)
def corrupted() -> None:
    if STATION == 1:
        t4ctl("corrupt", 1 << 19)
    output = c4iwtest("corrupted", "c", 1)
    check("at 192.0.2.1, the connecting end: corrupt data" in output, output)
    check(output.splitlines()[-1].startswith("FAILED: read, from 192.0.2.1 to 192.0.2.2"), output)


main(unpack)
