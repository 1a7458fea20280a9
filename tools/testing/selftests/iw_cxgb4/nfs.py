#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""A tree copied by NFS over RDMA compares equal. The debug kernel has no NFS."""

import os
import random

from lib import adapter, driver, programs
from lib.ktap import case, main
from lib.util import IPV4, attempt, check, cleanup, run, write

PORT = 20049
SOURCE, EXPORT, MOUNT = "/tmp/source", "/tmp/export", "/tmp/mount"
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


def serve():
    run("modprobe", "-a", "nfsd", "rpcrdma", "nfsv4")
    run("mount", "-t", "nfsd", "nfsd", "/proc/fs/nfsd")
    cleanup.callback(run, "umount", "/proc/fs/nfsd")
    run("mount", "--mkdir", "-t", "tmpfs", "export", EXPORT)
    run("exportfs", "-o", "rw,fsid=0,insecure,no_root_squash,no_subtree_check", f"*:{EXPORT}")
    programs.Background("rpc.mountd", "--foreground", "--no-nfs-version", 3)
    write("/proc/fs/nfsd/versions", "-3 +4")
    write("/proc/fs/nfsd/nfsv4gracetime", 10)
    write("/proc/fs/nfsd/portlist", f"rdma {PORT}")
    write("/proc/fs/nfsd/threads", 4)
    cleanup.callback(write, "/proc/fs/nfsd/threads", 0)


def mount():
    options = f"vers=4.2,proto=rdma,port={PORT}"
    run("mount", "--mkdir", "-t", "nfs", "-o", options, f"{IPV4[0]}:/", MOUNT)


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
