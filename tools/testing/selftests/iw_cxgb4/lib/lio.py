# SPDX-License-Identifier: GPL-2.0
"""The kernel's SCSI target, whose settings last until the case ends."""

import os

from . import nvme
from .util import cleanup, run, write

LIO = "/sys/kernel/config/target"


def directory(path: str) -> str:
    os.mkdir(path)
    cleanup.callback(os.rmdir, path)
    return path


def export_disk(group: str) -> None:
    """Makes a RAM disk the first unit of a target's portal group."""
    run("modprobe", "brd", "rd_nr=1", f"rd_size={64 * 1024}")
    run("modprobe", "target_core_iblock")
    disk = directory(directory(f"{LIO}/core/iblock_0") + "/ram")
    write(f"{disk}/control", f"udev_path={nvme.BACKING}")
    write(f"{disk}/enable", 1)
    link = directory(f"{group}/lun/lun_0") + "/ram"
    os.symlink(disk, link)
    cleanup.callback(os.unlink, link)
