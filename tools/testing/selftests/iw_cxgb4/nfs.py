#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""A tree copied by NFS over RDMA compares equal. The debug kernel has no NFS."""

import os
import random

from lib import adapter, driver
from lib.ktap import case, main
from lib.nfs import EXPORT, MOUNT, mount, serve
from lib.util import attempt, check, cleanup, run, write

SOURCE = "/tmp/source"
# Around what fits into a send, a page and one transfer.
SIZES = (0, 1, 700, 4095, 4096, 4097, 70_000, 1 << 20, (3 << 20) + 5)


def make_tree():
    noise = random.Random(0)
    for directory in "a", "a/b", "c":
        os.makedirs(f"{SOURCE}/{directory}")
        os.symlink("../a", f"{SOURCE}/{directory}/link")
        for size in SIZES:
            with open(f"{SOURCE}/{directory}/{size}", "wb") as file:
                file.write(noise.randbytes(size))
    for number in range(60):
        write(f"{SOURCE}/c/{number:0200}", number)


def compare(copy):
    run("diff", "-r", "--no-dereference", SOURCE, f"{copy}/source")


@case("a copied tree compares equal", seconds=900)
def copy_tree():
    # The RDMA core pools a kernel consumer's CQs until the device goes.
    cleanup.callback(driver.load)
    make_tree()
    serve()
    before = adapter.count("bytes")
    mount()
    cleanup.callback(attempt, "umount", MOUNT)
    run("cp", "-a", SOURCE, MOUNT)
    run("umount", MOUNT)
    compare(EXPORT)
    mount()
    compare(MOUNT)
    moved = adapter.count("bytes") - before
    check(moved > 2 * 3 * sum(SIZES), f"only {moved} bytes went by RDMA")


main(driver.load)
