#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""NVMe-oF, NFS and iSER keep their data from the first connection to the driver's unloading.

One transfer runs at a time, from contiguous memory, so that every run makes the same forms of
request. messages.py compares them. The guest needs --clients.
"""

import ctypes
import os
import random

from lib import adapter, driver, iser, nfs, nvme, queues
from lib.ktap import case, main
from lib.memory import HUGE_PAGE, huge_pages
from lib.util import IPV4, attempt, cleanup, equal, run, settles, wait_for
from lib.verbs import same

SECONDS = 400
# Offsets in memory and lengths, around what fits into a send, a page and one registration.
TRANSFERS = ((0, 512), (0, 4096), (512, 4096), (0, 8192), (0, 65536), (1024, 200_192), (0, 1 << 20))
# Beyond the sectors in which the kernel looks for partitions.
PLACE = 4 << 20


def transfer(memory, path, backing):
    """Writes past the page cache, and checks what the target has and what is read back."""
    noise = random.Random()
    fd = os.open(path, os.O_RDWR | os.O_DIRECT | os.O_CREAT)
    for offset, length in TRANSFERS:
        data, buffer = noise.randbytes(length), memoryview(memory)[offset:][:length]
        buffer[:] = data
        equal(os.pwrite(fd, buffer, PLACE), length, "bytes written")
        with open(backing, "rb", buffering=0) as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            same(os.pread(file.fileno(), length, PLACE), data, "what the target has")
        buffer[:] = bytes(length)
        equal(os.preadv(fd, [buffer], PLACE), length, "bytes read")
        same(bytes(buffer), data, "what was read back")
    os.close(fd)


def connections():
    return {row["hwtid"] for row in driver.eps() if not row.listens}


def reset_connection():
    """Resets one connection while it is idle, and waits until it has gone."""
    tid = max(row["hwtid"] for row in driver.eps(driver.State.FPDU_MODE))
    adapter.t4ctl("abort", tid)
    wait_for(lambda: tid not in connections(), "the connection to go")


def begin():
    # The RDMA core pools a kernel consumer's CQs until the device goes.
    cleanup.callback(driver.load)
    # ib_iser lets go of its QP and CQ in a worker, and does not hold up the device's removal.
    cleanup.callback(settles, queues.rows, [], "QPs")
    return memoryview((ctypes.c_char * HUGE_PAGE).from_address(huge_pages(HUGE_PAGE))).cast("B")


@case("NVMe-oF: connect, transfer, reset, lose a connection, disconnect", seconds=SECONDS)
def nvme_life():
    memory = begin()
    nvme.serve(IPV4[0])
    host = nvme.Host(IPV4[0], queues=1)
    transfer(memory, host.disk, nvme.BACKING)
    host.reset()
    transfer(memory, host.disk, nvme.BACKING)
    before = connections()
    reset_connection()
    wait_for(lambda: connections() - before and host.state() == "live", "the reconnection")
    transfer(memory, host.disk, nvme.BACKING)
    host.disconnect()
    settles(connections, set(), "connections")


@case("NFS: mount, transfer, list, lose the connection, unmount", seconds=SECONDS)
def nfs_life():
    memory = begin()
    nfs.serve()
    names = {f"{number:0200}" for number in range(60)}
    for name in names:
        os.symlink("x" * 3000, f"{nfs.EXPORT}/{name}")
    nfs.mount()
    cleanup.callback(attempt, "umount", nfs.MOUNT)
    equal(set(os.listdir(nfs.MOUNT)), names, "the directory")
    equal(os.readlink(f"{nfs.MOUNT}/{min(names)}"), "x" * 3000, "a link")
    transfer(memory, f"{nfs.MOUNT}/first", f"{nfs.EXPORT}/first")
    reset_connection()
    transfer(memory, f"{nfs.MOUNT}/second", f"{nfs.EXPORT}/second")
    run("umount", nfs.MOUNT)
    settles(connections, set(), "connections")


@case("iSER: log in, transfer, lose the connection, log out", seconds=SECONDS)
def iser_life():
    memory = begin()
    iser.serve()
    disk = iser.log_in()
    transfer(memory, disk, nvme.BACKING)
    reset_connection()
    transfer(memory, disk, nvme.BACKING)
    iser.log_out()
    settles(connections, set(), "connections")


main(driver.load)
