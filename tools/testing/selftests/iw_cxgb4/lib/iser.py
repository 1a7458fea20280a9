# SPDX-License-Identifier: GPL-2.0
"""The kernel's iSCSI target on a RAM disk, and a session with it by iSER. Needs --clients."""

import os

from . import nvme, programs
from .util import IPV4, attempt, cleanup, read, run, wait_for, write

TARGET = "iqn.2026-01.example.test:ram"
LIO = "/sys/kernel/config/target"
NODE = ("iscsiadm", "--mode=node", f"--targetname={TARGET}", f"--portal={IPV4[0]}", "-Iiser")


def _directory(path: str) -> str:
    os.mkdir(path)
    cleanup.callback(os.rmdir, path)
    return path


def serve() -> None:
    """Until the case ends."""
    run("modprobe", "brd", "rd_nr=1", f"rd_size={64 * 1024}")
    run("modprobe", "-a", "target_core_iblock", "iscsi_target_mod", "ib_isert")
    disk = _directory(_directory(f"{LIO}/core/iblock_0") + "/ram")
    write(f"{disk}/control", f"udev_path={nvme.BACKING}")
    write(f"{disk}/enable", 1)
    group = _directory(_directory(_directory(f"{LIO}/iscsi") + f"/{TARGET}") + "/tpgt_1")
    link = _directory(f"{group}/lun/lun_0") + "/ram"
    os.symlink(disk, link)
    cleanup.callback(os.unlink, link)
    settings = {"authentication": 0, "generate_node_acls": 1, "demo_mode_write_protect": 0}
    for name, value in settings.items():
        write(f"{group}/attrib/{name}", value)
    write(_directory(f"{group}/np/{IPV4[0]}:3260") + "/iser", 1)
    write(f"{group}/enable", 1)


def log_in() -> str:
    """Returns the disk, which stays until log_out() or the end of the case."""
    run("modprobe", "-a", "ib_iser", "sd_mod")
    os.makedirs("/run/lock", exist_ok=True)
    write("/etc/iscsi/initiatorname.iscsi", "InitiatorName=iqn.2026-01.example.test:guest")
    programs.Background("iscsid", "--foreground")
    wait_for(lambda: "ISCSIADM" in read("/proc/net/unix"), "iscsid")
    run(*NODE, "--op=new")
    cleanup.callback(attempt, *NODE, "--logout")
    run(*NODE, "--login")
    return nvme.await_disk("/dev/sd?")


def log_out() -> None:
    run(*NODE, "--logout")
