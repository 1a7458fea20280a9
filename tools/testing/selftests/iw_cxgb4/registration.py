#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""An adapter that goes before its RDMA device is registered is torn down once."""

import fcntl
import os
import socket
import struct
from contextlib import nullcontext
from errno import ENODEV

from lib import driver, kernel, programs
from lib.ktap import case, main
from lib.states import DETACH, DOWN, STATE, UP, change_state
from lib.util import DEBUG_KERNEL, check, cleanup, equal, fails_with, override, run, wait_for, write

CXGB4 = "/sys/bus/pci/drivers/cxgb4"
SIOCSIFFLAGS = 0x8914
IFF_UP = 1


def rebind(name):
    write(f"{CXGB4}/unbind", name)
    equal(os.listdir("/sys/class/infiniband"), [], "devices")
    equal(os.listdir(driver.DEBUGFS), [], "debugfs")
    write(f"{CXGB4}/bind", name)
    run("tc", "qdisc", "replace", "dev", "eth0", "root", "noqueue")


def port_up():
    """Without a new process, so that what follows comes before the registration has ended."""
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"eth0", IFF_UP))


def expect_working():
    run("ports-up")
    wait_for(lambda: os.path.exists("/dev/infiniband/uverbs0"), "cxgb4_0")
    programs.rping()


@case("the adapter goes as soon as it is up", ours=True, seconds=600)
def early_detach():
    name = driver.pci_name()
    rebind(name)
    log = kernel.Log()
    for _ in range(3):
        port_up()
        rebind(name)
    equal(len(log.matching("iw_cxgb4: detached")), 3, "teardowns")
    expect_working()


@case("the adapter goes after registration has failed", when=DEBUG_KERNEL, ours=True, seconds=600)
def failed_registration():
    name = driver.pci_name()
    rebind(name)
    log = kernel.Log()
    with kernel.failing("ib_register_device"):
        port_up()
        log.expect("cannot register the RDMA device")
    equal(os.listdir("/sys/class/infiniband"), [], "devices")
    rebind(name)
    equal(len(log.matching("iw_cxgb4: detached")), 1, "teardowns")
    expect_working()


def up_and_gone():
    """The worker that registers gets no processor between the two changes of state."""
    change_state(DOWN)
    up, detach = (f"{state} {driver.pci_name()}".encode() for state in (UP, DETACH))
    log = kernel.Log()
    override("/sys/devices/virtual/workqueue/cpumask", 1)
    os.sched_setaffinity(0, {0})
    with open(STATE, "wb", buffering=0) as state:
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
        state.write(up)
        early = driver.present() or log.matching("cannot register")
        state.write(detach)
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
    check(not early, "the worker ran too early for this test")
    equal(os.listdir("/sys/class/infiniband"), [], "devices")
    equal(os.listdir(driver.DEBUGFS), [], "debugfs")
    with fails_with(ENODEV, "a second DETACH"):
        change_state(DETACH)
    changes = [line.split()[-1] for line in log.matching("iw_cxgb4: (up|detached)$")]
    equal(changes, ["up", "detached"], "changes of state")
    return log


@case("DETACH comes before a registration that fails has begun", True, when=DEBUG_KERNEL, ours=True)
@case("DETACH comes before registration has begun", False, ours=True)
def before_registration(failing):
    for step in programs.rping, driver.load:
        cleanup.callback(step)
    with kernel.failing("ib_register_device") if failing else nullcontext():
        log = up_and_gone()
    equal(len(log.matching("cannot register the RDMA device")), int(failing), "failures")


main()
