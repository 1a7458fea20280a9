#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The rows of differences.rst on removing and inspecting the device, for either driver."""

import os

from lib import adapter, cm, commands, driver, load
from lib.adapter import t4ctl
from lib.differences import calls_of, happens, main, probe_again, row
from lib.driver import CXGB4, TRACEFS
from lib.util import (
    DEVICE,
    IPV4,
    IPV6,
    OURS,
    Call,
    attempt,
    cleanup,
    outcome,
    read,
    run,
    wait_for,
    write,
)
from lib.verbs import KERNEL, USER, Qp, exchange, pair, receive

FILES = ("eps", "qps", "stags")


def unbind(name):
    cleanup.callback(write, f"{CXGB4}/bind", name)
    return Call(lambda: write(f"{CXGB4}/unbind", name))


def remove(name):
    cleanup.callback(write, "/sys/bus/pci/rescan", 1)
    return Call(lambda: write(f"/sys/bus/pci/devices/{name}/remove", 1))


def fail(_name):
    return Call(lambda: t4ctl("fatal"))


for way, repair in (unbind, driver.bring_up), (remove, driver.bring_up), (fail, probe_again):

    @row(
        "Unbinding, PCI removal or a fatal error while processes have the device open",
        way,
        variant=way.__name__,
        c=("stays", "ok"),
        ours=("goes", "EIO"),
        repair=repair,
    )
    def in_use(take_away):
        """Returns what the device does, and what a verb then gives."""

        def has_gone():
            return not os.path.exists(eps)

        eps, fd = driver.debugfs("eps"), commands.open_file()
        events = commands.NEW_CONTEXT.run(fd)[0]
        call = take_away(driver.pci_name())
        wait_for(lambda: not driver.usable(), "the removal to begin")
        device = "goes" if happens(has_gone, OURS) else "stays"
        verb = outcome(lambda: commands.NEW_PD.run(fd))
        for each in events, fd:
            os.close(each)
        call.finish()
        wait_for(has_gone, "the device to go")
        return device, verb


@row(
    "rmmod while a process has a file of the device open, but no context",
    c="rmmod: ERROR: Module iw_cxgb4 is in use\n",
    ours="",
    repair=driver.load,
)
def bare_file():
    commands.open_file()
    return attempt("rmmod", "iw_cxgb4").stdout


@row(
    "rmmod under kernel consumers",
    c=[],
    ours=["CLOSE_CON_REQ", "CLOSE_CON_REQ"],
    repair=driver.load,
)
def kernel_consumer():
    """Returns how the connection ends while its consumer does nothing about the removal."""
    lane = load.Lane(IPV4[0])
    lane.do("open", 1)
    trace, unloading = adapter.Trace(), Call(lambda: run("rmmod", "iw_cxgb4"))
    wait_for(lambda: read("/sys/module/iw_cxgb4/initstate") == "going\n", "the unload to begin")
    happens(lambda: len(trace.all("TID_RELEASE")) == 2, OURS)
    endings = [message.name for message in trace.all("CLOSE_CON_REQ", "ABORT_REQ")]
    lane.close()
    unloading.finish()
    return endings


@row("A port's speed", c=("10", "asks ethtool"), ours=("10", "does not ask"))
def speed():
    with calls_of("get_link_ksettings") as calls:
        gigabits = read(f"{driver.DEVICE}/ports/1/rate").split()[0]
    return gigabits, "asks ethtool" if calls else "does not ask"


@row(
    "Diagnosis",
    c=["eps", "stats"],
    ours=["eps", "stats", "failures", "health", "iw_cxgb4_ep_done", "failDisplaced"],
)
def diagnosis():
    paths = [
        *map(driver.debugfs, ("eps", "stats", "failures", "health")),
        f"{TRACEFS}/events/iw_cxgb4/iw_cxgb4_ep_done",
        f"{driver.DEVICE}/hw_counters/failDisplaced",
    ]
    return [os.path.basename(path) for path in paths if os.path.exists(path)]


@row("rdma statistic show link", c=("error: Invalid argument", False), ours=("", True))
def port_counters():
    """Returns the complaint, and whether the port shows a counter that the device has."""
    read(f"{driver.DEVICE}/hw_counters/ip4InSegs")
    done = attempt("rdma", "statistic", "show", "link", f"{DEVICE}/1")
    return done.stdout.strip() if done.returncode else "", "ip4InSegs" in done.stdout


@row(
    "eps, qps, stags",
    variant="modes and NULs",
    c=[("200", False), ("200", True), ("200", True)],
    ours=[("400", False)] * 3,
)
def files():
    Qp(USER)
    paths = map(driver.debugfs, FILES)
    return [(f"{os.stat(path).st_mode & 0o777:o}", read(path).endswith("\0")) for path in paths]


@row("eps, qps, stags", variant="made after the open", c=[0, 0, 0], ours=[1, 1, 1])
def snapshots():
    opened = [os.fdopen(os.open(driver.debugfs(name), os.O_RDONLY)) for name in FILES]
    cm.listen()
    Qp(USER)
    return [file.read().count("\n") for file in opened]


@row("eps, qps, stags", variant="long rows", c="some are missing", ours="all")
def long_rows():
    listener, connections = cm.listen(IPV6[0]), 50
    for _ in range(connections):
        cm.establish(listener, cm.connect(IPV6[0], listener.port))
    return "all" if len(driver.eps()) == 2 * connections + 1 else "some are missing"


@row("wr_log", c=(1, 3), ours=(2, 2), repair=driver.load)
def request_log():
    """Returns the rows after two requests have completed, and after two more have been flushed."""

    def rows():
        return read(driver.debugfs("wr_log")).count("\n")

    driver.load(c4iw_wr_log=1)
    exchange(*pair(KERNEL))
    completed, idle = rows(), Qp(KERNEL)
    idle.post_receives(receive(1), receive(2))
    idle.move_to("ERR")
    idle.cq.take(2)
    return completed, rows()


main()
