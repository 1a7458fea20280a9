# SPDX-License-Identifier: GPL-2.0
"""The kernel's iSCSI target on a RAM disk, and a session with it by iSER. Needs --clients."""

import os

from . import nvme, programs
from .lio import LIO, directory, export_disk
from .util import IPV4, attempt, cleanup, read, run, wait_for, write

TARGET = "iqn.2026-01.example.test:ram"
NODE = ("iscsiadm", "--mode=node", f"--targetname={TARGET}", f"--portal={IPV4[0]}", "-Iiser")


def serve() -> None:
    """Until the case ends."""
    run("modprobe", "-a", "iscsi_target_mod", "ib_isert")
    group = directory(directory(directory(f"{LIO}/iscsi") + f"/{TARGET}") + "/tpgt_1")
    export_disk(group)
    settings = {"authentication": 0, "generate_node_acls": 1, "demo_mode_write_protect": 0}
    for name, value in settings.items():
        write(f"{group}/attrib/{name}", value)
    write(directory(f"{group}/np/{IPV4[0]}:3260") + "/iser", 1)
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
