#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""NVMe over RDMA between two guests on one wire. tools/testing/two-guests.sh runs it in both.

Station 1 has our driver. Station 2 has the C driver, or siw on the adapter's plain NIC.
"""

from lib import driver, kernel, network, nvme
from lib.adapter import t4ctl
from lib.ktap import case, main
from lib.stations import SECONDS, STATION, meet
from lib.util import cleanup, equal, run, settles

MEBIBYTES = 64
NVME_COMPLETION_BYTES = 16


def use_siw():
    run("rmmod", "iw_cxgb4")
    run("modprobe", "siw")
    run("rdma", "link", "add", "siw0", "type", "siw", "netdev", "eth0")
    cleanup.callback(run, "rdma", "link", "delete", "siw0")


def be_target(name):
    nvme.serve(f"192.0.2.{STATION}")
    if STATION == 1:
        t4ctl("after", MEBIBYTES * nvme.MIB // 2 + nvme.MIB // 3, "abort", "all")
    meet(f"{name}-serving")
    written = meet(f"{name}-written")
    equal(nvme.checksum(nvme.BACKING, MEBIBYTES), written, "the target's checksum")


def be_host(name):
    def progress(block):
        if STATION == 1 and block == MEBIBYTES // 2:
            t4ctl("after", 2 * NVME_COMPLETION_BYTES, "abort", "all")

    log, written = kernel.Log(), "nothing"
    meet(f"{name}-serving")
    try:
        host = nvme.Host(f"192.0.2.{3 - STATION}", queues=1)
        written = nvme.fill(host.disk, MEBIBYTES, sum(name.encode()), progress)
        equal(nvme.checksum(host.disk, MEBIBYTES), written, "the checksum read back")
        equal(len(log.matching("Successfully reconnected")), 1, "reconnections")
        host.disconnect()
    finally:
        meet(f"{name}-written", written)


@case("siw is the target of ours, through an abort", "siw", 2, seconds=SECONDS)
@case("ours is the target of siw, through an abort", "siw", 1, seconds=SECONDS)
@case("the C driver is the target of ours, through an abort", "c", 2, seconds=SECONDS)
@case("ours is the target of the C driver, through an abort", "c", 1, seconds=SECONDS)
def across(other, target):
    # The RDMA core pools a kernel consumer's CQs until the device goes.
    cleanup.callback(driver.load)
    if STATION == 2 and other == "siw":
        use_siw()
    (be_target if target == STATION else be_host)(f"{other}-{target}")


def lose_cable():
    host = nvme.Host("192.0.2.2", queues=2, keep_alive=5)
    driver.forget_failures()
    network.pull_cable(0)

    def established():
        rows = (row for row in driver.failures() if row["stage"] == "FPDU_MODE")
        return [(row["cause"], row["kind"], row["device"]) for row in rows]

    settles(established, [("link_down", "fault", "eth0")] * 3, "the records of the three queues")
    network.set_link(0, "up")
    settles(host.state, "live", "the controller", 120)
    host.disconnect()
    # The target stays until TCP has repeated the FINs that were lost, or they would cross its own.
    settles(driver.eps, [], "endpoints", 120)


@case("the queues that a pulled cable costs are recorded as faults", seconds=SECONDS)
def pulled_cable():
    cleanup.callback(driver.load)
    if STATION == 2:
        nvme.serve("192.0.2.2")
    meet("cable-serving")
    try:
        if STATION == 1:
            lose_cable()
    finally:
        meet("cable-back")


main()
