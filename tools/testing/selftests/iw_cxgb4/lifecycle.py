#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The module is loaded and unloaded, and the device comes and goes with the adapter."""

import os
from errno import EIO

from lib import adapter, cm, driver, kernel, programs
from lib.adapter import t4ctl
from lib.driver import CXGB4, probe_again
from lib.ktap import Process, case, main, pause
from lib.util import IPV4, PORTS, Call, check, cleanup, equal, ip, read, run, wait_for, write

FW_LDST_CMD = "01"


def expect_gone():
    check(not driver.present(), "cxgb4_0 exists")
    equal(os.listdir(driver.DEBUGFS) if os.path.isdir(driver.DEBUGFS) else [], [], "debugfs")


def expect_working():
    wait_for(lambda: os.path.exists("/dev/infiniband/uverbs0"), "cxgb4_0")
    equal(os.listdir("/sys/class/infiniband"), ["cxgb4_0"], "devices")
    programs.rping()


@case("20 rounds of insmod, rping and rmmod", 20, seconds=1200)
@case("2 quick rounds of insmod, rping and rmmod", 2)
def rounds(count):
    for _ in range(count):
        run("rmmod", "iw_cxgb4")
        check(not driver.present(), "cxgb4_0 outlived the module")
        check(not os.path.exists(driver.DEBUGFS), "the debugfs directory outlived the module")
        equal(adapter.leaks(), [], "what the adapter holds")
        run("modprobe", "iw_cxgb4")
        expect_working()


@case("loaded before the port comes up")
def load_before_up():
    run("rmmod", "iw_cxgb4")
    probe_again()
    run("modprobe", "iw_cxgb4")
    expect_gone()
    run("ports-up")
    expect_working()


@case("loaded after the port comes up")
def load_after_up():
    run("rmmod", "iw_cxgb4")
    probe_again()
    run("ports-up")
    run("modprobe", "iw_cxgb4")
    expect_working()


def register_reads():
    """The numbers of the firmware's latest commands that read or write a register."""
    rows = map(str.split, read(driver.nic_debugfs("mboxlog")).splitlines()[1:])
    return {row[0] for row in rows if len(row) > 4 and row[4].startswith(FW_LDST_CMD)}


@case("loading does not spin for the TCP counters, which can lock up a port", ours=True)
def quiet_registration():
    before = register_reads()
    driver.load()
    equal(register_reads() - before, set(), "commands")
    wait_for(
        lambda: read(f"{driver.DEVICE}/hw_counters/ip4InSegs") and register_reads() - before,
        "the commands of a read that was asked for",
    )


@case("the device stays while its ports go down and up")
def port_bounce():
    ip(*(f"link set eth{port} down" for port in range(PORTS)))
    check(driver.present(), "cxgb4_0 went with the link")
    run("ports-up")
    expect_working()


@case("the device goes and comes back with the PCI function")
def remove_and_rescan():
    write(f"/sys/bus/pci/devices/{driver.pci_name()}/remove", 1)
    expect_gone()
    write("/sys/bus/pci/rescan", 1)
    run("ports-up")
    expect_working()


@case("unbinding cxgb4 ends the connections of a process that stays", ours=True)
def unbind_while_connected():
    name = driver.pci_name()
    listener = cm.listen()
    client = cm.connect(IPV4[0], listener.port)
    server = cm.establish(listener, client)
    t4ctl("reply", "act-open", "silent")
    waiting = cm.connect(IPV4[0], listener.port)
    write(f"{CXGB4}/unbind", name)
    expect_gone()
    cm.expect_failure(waiting, EIO)
    for end in client, server:
        event = end.event()
        check(event and event.name in ("DISCONNECTED", "DEVICE_REMOVAL"), f"event: {event}")
    listener.expect("DEVICE_REMOVAL")
    write(f"{CXGB4}/bind", name)
    run("ports-up")
    expect_working()


def leave_an_open():
    """Its process has gone, and the adapter is still trying."""

    def connect():
        t4ctl("reply", "act-open", "silent")
        cm.connect(IPV4[0], cm.free_port())
        adapter.await_pending("act-open")
        pause()

    process = Process(connect)
    process.wait_until_stopped()
    process.kill()
    driver.endpoint(driver.State.DEAD)


@case("an open succeeds while the module is unloading", "ok", ours=True)
@case("an open is refused while the module is unloading", "CONN_TIMEDOUT", ours=True)
def answer_while_unloading(answer):
    log = kernel.Log()
    leave_an_open()
    unloading = Call(lambda: run("rmmod", "iw_cxgb4"))
    cleanup.callback(driver.load)
    log.expect("unloading")
    unloading.join(3)
    adapter.answer("act-open", answer)
    unloading.finish()
    equal(adapter.leaks(), [], "what the adapter holds")


@case("an open is refused after the module has been replaced", ours=True)
def answer_after_reload():
    trace = adapter.Trace()
    leave_an_open()
    driver.load()
    programs.rping()
    first, second = (request["atid"] for request in trace.all("ACT_OPEN_REQ"))
    check(first != second, "the atid was reused")
    adapter.answer("act-open", "CONN_TIMEDOUT")
    trace.expect("TID_RELEASE", 3)


def restore_rdma():
    t4ctl("set", "rdma", "on")
    probe_again()
    run("ports-up")
    expect_working()


@case("an adapter without RDMA resources is logged and left alone")
def no_rdma():
    log = kernel.Log()
    cleanup.callback(restore_rdma)
    t4ctl("set", "rdma", "off")
    probe_again()
    run("ports-up")
    log.expect("iw_cxgb4.*RDMA")
    expect_gone()
    run("rmmod", "iw_cxgb4")
    run("modprobe", "iw_cxgb4")
    expect_gone()


main()
