#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The device goes while it is busy, in every way that it can, and comes back."""

import os
import time
from contextlib import suppress
from errno import EIO, ENODEV
from glob import glob

from lib import adapter, cm, driver, kernel, load, nvme, programs, queues, verbs
from lib.adapter import t4ctl
from lib.commands import create_cq, map_key, open_context
from lib.driver import CXGB4
from lib.ktap import Process, case, main, note, pause
from lib.states import DETACH, DOWN, FATAL_ERROR, START_RECOVERY, UP, change_state
from lib.util import (
    IPV4,
    Call,
    attempt,
    check,
    cleanup,
    equal,
    fails_with,
    read,
    run,
    settles,
    wait_for,
    write,
)
from lib.verbs import USER, Cq, Pd, Qp, Srq, consumer, exchange, pair
from lib.work import Event, QpShape, Refused, Status

# Less than one wait for the firmware, so no removal that sits through one can pass.
BOUND_SECONDS = 55


def expect_removal(qps):
    """What an application is told: by the device, and by each of its cm ids."""
    wait_for(lambda: Event.DEVICE_FATAL in consumer(USER).events(0), "DEVICE_FATAL")
    for qp in qps:
        names = [getattr(qp.id.event(), "name", None)]
        if names == ["DISCONNECTED"]:
            names.append(getattr(qp.id.event(), "name", None))
        equal(names[-1], "DEVICE_REMOVAL", f"the last of {names}")


def sleeper():
    """Holds its rings and doorbells while it is stopped, and uses them afterwards."""
    cm.choose_ports("sleeper")
    a, b = pair(USER)
    exchange(a, b)
    inbox = a.receive(8)
    pause()
    a.cq.arm()
    a.expect(inbox.id, status=Status.FLUSHED)
    expect_removal((a, b))


class Traffic:
    """Connections that each have a write on its way until the device goes."""

    def __init__(self, connections):
        pd, self.cq, shape = Pd(USER), Cq(USER, 4 * connections), QpShape(2, 1)
        links = [
            verbs.connect(*(Qp(USER, shape, pd=pd, cq=self.cq) for _ in range(2)), depth=1)
            for _ in range(connections)
        ]
        self.qps = [qp for link in links for qp in link]
        self.senders = [a for a, _ in links]
        self.target, self.data = self.qps[1].region(4096), pd.buffer(4096)
        self.completed = 0
        self.call = Call(self._run)
        wait_for(lambda: self.completed >= 2 * connections, "traffic")

    def _post(self, index):
        self.senders[index].post(verbs.write(index, self.target, self.data))

    def _run(self):
        for index in range(len(self.senders)):
            self._post(index)
        # The end flushes a request, or has the library refuse the next.
        with suppress(Refused):
            while (done := self.cq.take(1)[0]).status == Status.SUCCESS:
                self.completed += 1
                self._post(done.id)


def start_storage():
    nvme.serve(IPV4[0])
    host = nvme.Host(IPV4[0])
    once = f"dd if=/dev/zero of={host.disk} bs=64k count=512 oflag=direct conv=nocreat"
    writer = programs.Background("sh", "-c", f"while {once}; do :; done")
    statistics = f"/sys/block/{os.path.basename(host.disk)}/stat"
    wait_for(lambda: int(read(statistics).split()[4]), "writes to the disk")
    return host, writer


def end_storage(host, writer):
    # Unless the device took it along, the controller waits for a chance to reconnect.
    Call(host.disconnect).finish(BOUND_SECONDS)
    wait_for(lambda: not writer.running(), "the disk's writer to fail")


class Way:
    """A way for the device to go, and the way back."""

    def __init__(self):
        self.name = driver.pci_name()
        self.path = f"/sys/bus/pci/devices/{self.name}"

    def come_back(self):
        driver.probe_again()


class Remove(Way):
    "PCI remove"

    def go(self):
        write(f"{self.path}/remove", 1)

    def come_back(self):
        write("/sys/bus/pci/rescan", 1)


class Unbind(Way):
    "unbinding cxgb4"

    def go(self):
        write(f"{CXGB4}/unbind", self.name)

    def come_back(self):
        write(f"{CXGB4}/bind", self.name)


class Fatal(Way):
    "a fatal error"

    def go(self):
        t4ctl("fatal")
        kept = {"failures", "health", "status"}

        def gone():
            return {os.path.basename(path) for path in glob(driver.debugfs("*"))} == kept

        wait_for(gone, "the device to go", BOUND_SECONDS)


class Recovery(Way):
    "START_RECOVERY"

    def go(self):
        # The emulated adapter runs on, and sees its connections forgotten.
        t4ctl("tolerate", "state", "queue", "dma")
        change_state(START_RECOVERY)


class Down(Way):
    "DOWN and then UP"

    def go(self):
        change_state(DOWN)

    def come_back(self):
        equal(adapter.leaks(), [], "what the adapter holds")
        change_state(UP)


def remove(way_class, connections, storage):
    way, log = way_class(), kernel.Log()
    stopped = Process(sleeper)
    stopped.wait_until_stopped()
    host, writer = start_storage() if storage else (None, None)
    traffic = Traffic(connections)
    reader = cleanup.enter_context(open(driver.debugfs("eps"), "rb", buffering=0))  # noqa: SIM115
    equal(len(reader.read(200)), 200, "bytes of eps")

    for step in programs.rping, driver.bring_up, way.come_back:
        cleanup.callback(step)
    start = time.monotonic()
    Call(way.go).finish(BOUND_SECONDS)
    note(f"gone in {time.monotonic() - start:.1f} s")
    equal(len(log.matching(r"iw_cxgb4: (detached|down|fatal error)")), 1, "stops")
    traffic.call.finish()
    expect_removal(traffic.qps)
    with fails_with(EIO, "reading on in eps"):
        reader.read()
    if host:
        end_storage(host, writer)
    stopped.finish()


for way in Remove, Unbind, Fatal, Recovery, Down:
    case(f"{way.__doc__}, with 100 connections and NVMe", way, 100, True, ours=True, seconds=900)(
        remove
    )
case("a slice of a fatal error", Fatal, 2, False, ours=True)(remove)


@case("unloading, with 100 connections and no disk", False, ours=True, seconds=900)
@case("rmmod, with 100 connections and NVMe", True, ours=True, seconds=900)
def unload(storage):
    """The connections are the kernel's, since a process would keep the module loaded."""
    log = kernel.Log()
    host, writer = start_storage() if storage else (None, None)
    lane = load.Lane(IPV4[0])
    lane.do("open", 100)
    lane.do("trickle", 1)
    with open(driver.debugfs("eps"), "rb"):
        check("in use" in attempt("rmmod", "iw_cxgb4").stdout, "an open file did not hold it")

    def send_until_flushed():
        # The device cannot go until the lane is closed.
        with suppress(OSError):
            while True:
                lane.do("trickle", 1)
        lane.close()

    traffic = Call(send_until_flushed)
    for step in programs.rping, driver.load:
        cleanup.callback(step)
    check(traffic.is_alive(), "the traffic has ended by itself")
    start = time.monotonic()
    Call(lambda: run("rmmod", "iw_cxgb4")).finish(BOUND_SECONDS)
    note(f"gone in {time.monotonic() - start:.1f} s")
    equal(len(log.matching("iw_cxgb4: unloading")), 1, "stops")
    traffic.finish()
    equal(adapter.leaks(), [], "what the adapter holds")
    if host:
        end_storage(host, writer)


@case("a slice of removal: nothing new is begun while it waits", ours=True)
def nothing_new():
    cleanup.callback(driver.bring_up)
    cleanup.callback(change_state, UP)
    # The device cannot go while this listens.
    lane = load.Lane(IPV4[0])
    lane.do("domain")
    removal = Call(lambda: change_state(DOWN))
    settles(driver.eps, [], "eps")
    with fails_with(ENODEV, "making a PD"):
        lane.do("domain")
    lane.close()
    removal.finish(BOUND_SECONDS)


def go_down():
    cleanup.callback(driver.bring_up)
    cleanup.callback(change_state, UP)
    return Call(lambda: change_state(DOWN))


def move_away():
    """The core takes the device from its users, and the driver hears nothing of a removal."""
    run("rdma", "system", "set", "netns", "exclusive")
    cleanup.callback(wait_for, share_devices, "the namespace to go")
    run("ip", "netns", "add", "away")
    cleanup.callback(run, "ip", "netns", "delete", "away")
    return Call(lambda: run("rdma", "dev", "set", "cxgb4_0", "netns", "away"))


def share_devices():
    return not attempt("rdma", "system", "set", "netns", "shared").returncode and driver.present()


def ring_until_gone(ring, take_device):
    """The queue must be younger than a region, so that the core destroys it first.

    The adapter forgets a queue at once, and nothing waits for its reply. The wait for the region's
    leaves the user time to ring.
    """
    t4ctl("set", "delay", 500)
    cleanup.callback(t4ctl, "set", "delay", 0)
    trace, removal = adapter.Trace(), take_device()
    while removal.is_alive():
        ring()
        time.sleep(0.05)
    removal.finish()
    equal(trace.broken_rules(), [], "broken rules")
    equal(adapter.leaks(), [], "what the adapter holds")


def arming(take_device):
    # A Pd has a region.
    Pd(USER)
    ring_until_gone(Cq(USER).arm, take_device)


def posting(take_device):
    srq = Srq(Pd(USER), 2000)
    request = verbs.receive(1, srq.pd.buffer(8))
    ring_until_gone(lambda: consumer(USER).verbs.post_recv(0, srq.handle, [request]), take_device)


def reading(take_device):
    fd, _ = open_context()
    cq = create_cq(fd)
    ring = map_key(fd, cq.key, cq.bytes)
    ring[:8] = b"\xa5" * 8
    take_device().finish()
    equal(ring[:8], b"\xa5" * 8, "the start of the ring")


for name, take in ("removal", go_down), ("a move to another namespace", move_away):
    case(f"a slice of {name}: a CQ outlives its user's doorbell", take, ours=True)(arming)
    case(f"a slice of {name}: an SRQ does too", take, when=queues.SRQ, ours=True)(posting)
    case(f"a slice of {name}: a user keeps a copy of a ring", take, ours=True)(reading)


@case("a slice of a move to another namespace: a user finds its requests flushed", ours=True)
def moved_while_connected():
    cleanup.callback(programs.rping)
    stopped = Process(sleeper)
    stopped.wait_until_stopped()
    move_away().finish(BOUND_SECONDS)
    stopped.finish()


@case("every state, repeated, and the way back to UP", ours=True, seconds=400)
def states():
    for state in START_RECOVERY, DOWN, FATAL_ERROR:
        for _ in range(2):
            change_state(state)
            check(not driver.present(), f"cxgb4_0 outlived state {state}")
        for _ in range(2):
            change_state(UP)
        driver.bring_up()
        equal(os.listdir("/sys/class/infiniband"), ["cxgb4_0"], "devices")
        programs.rping()
    cleanup.callback(driver.load)
    change_state(DETACH)
    with fails_with(ENODEV, "UP after DETACH"):
        change_state(UP)
    check(not driver.present(), "cxgb4_0 came back after DETACH")


main()
