#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""rmmod is refused while a process has the device open, and only then."""

import ctypes
import mmap
import os
from contextlib import suppress
from errno import EFAULT

from lib import adapter, cm, commands, driver, kernel, nvme, programs
from lib.adapter import t4ctl
from lib.commands import NEW_CONTEXT, create_cq, map_key
from lib.driver import CXGB4
from lib.ktap import Process, case, main, pause
from lib.util import (
    IPV4,
    NOBODY,
    PATIENCE,
    Call,
    attempt,
    check,
    cleanup,
    equal,
    fails_with,
    run,
    wait_for,
    write,
)
from lib.verbs import USER, exchange, pair
from lib.work import PAGE

# Long enough for a driver that does not wait to show it.
A_WHILE = 3
IN_FLIGHT_SECONDS = 40


def open_context():
    """Without the file for events, which with the C driver would keep the module too."""
    fd = commands.open_file()
    os.close(NEW_CONTEXT.run(fd)[0])
    return fd


def expect_refusal():
    done = attempt("rmmod", "iw_cxgb4")
    check(done.returncode and "in use" in done.stdout, f"rmmod says {done.stdout!r}")


def expect_unload():
    run("rmmod", "iw_cxgb4")
    driver.load()


@case("a job goes on after rmmod is refused, and its end frees the module")
def job():
    driver.set_parameters(ocqp_support=0)

    def work():
        a, b = pair(USER)
        exchange(a, b)
        pause()
        exchange(b, a)
        equal(a.owner.events(0), [], "events")
        cm.close(a.id, b.id)

    process = Process(work)
    process.wait_until_stopped()
    expect_refusal()
    process.finish()
    expect_unload()


@case("each context of any user counts, until it is closed or killed")
def contexts():
    def hold():
        open_context()
        pause()

    process = Process(hold, NOBODY)
    process.wait_until_stopped()
    os.close(open_context())
    expect_refusal()
    process.kill()
    expect_unload()


@case("a mapped doorbell counts after its file is closed")
def doorbell():
    fd = open_context()
    page = map_key(fd, create_cq(fd).doorbell_key, PAGE)
    os.close(fd)
    expect_refusal()
    page.close()
    expect_unload()


@case("a context that could not be made does not count")
def failed_context():
    fd = commands.open_file()
    # The core's part of the response can be written, and the driver's cannot.
    memory = mmap.mmap(-1, 2 * PAGE)
    end = ctypes.addressof(ctypes.c_char.from_buffer(memory)) + PAGE
    equal(ctypes.CDLL(None).mprotect(ctypes.c_void_p(end), PAGE, 0), 0, "mprotect")
    with fails_with(EFAULT, "making a context"):
        NEW_CONTEXT.send(fd, end - 8, NEW_CONTEXT.response.size)
    os.close(fd)
    expect_unload()


@case("a process that has lost the device does not count", ours=True)
def after_unbinding():
    a, b = pair(USER)
    exchange(a, b)
    for step in programs.rping, driver.bring_up:
        cleanup.callback(step)
    write(f"{CXGB4}/unbind", name := driver.pci_name())
    cleanup.callback(write, f"{CXGB4}/bind", name)
    run("rmmod", "iw_cxgb4")
    run("modprobe", "iw_cxgb4")


@case("rmmod races with processes that open and close the device", ours=True, seconds=600)
def racing():
    def churn():
        while True:
            with suppress(OSError, ValueError):
                fd = commands.open_file()
                try:
                    NEW_CONTEXT.run(fd)
                finally:
                    os.close(fd)

    libc = ctypes.CDLL(None)
    cleanup.callback(programs.rping)
    cleanup.callback(Process(churn).kill)
    for _ in range(5):
        while libc.delete_module(b"iw_cxgb4", os.O_NONBLOCK):
            pass
        driver.load()


def unload_during_read(timeout=60):
    """Starts rmmod while an NVMe read is under way, and keeps back the adapter's confirmations."""
    nvme.serve(IPV4[0])
    host, buffer = nvme.Host(IPV4[0], queues=1), mmap.mmap(-1, nvme.MIB // 16)
    disk = os.open(host.disk, os.O_RDONLY)
    # A short timeout that is set any sooner would also bound the set-up of the connections.
    write(f"{driver.PARAMETERS}/ep_timeout_secs", timeout)
    for message in "ri-fini", "abort-rpl":
        t4ctl("hold", message, 1000)
    cleanup.callback(t4ctl, "reset")
    # The command gets through, and its data then stays on the way.
    t4ctl("after", 1, "set", "place-delay", IN_FLIGHT_SECONDS * 1000)
    before = adapter.count("bytes")

    def read():
        with suppress(OSError), open(disk, "rb"):
            nvme.read_once(disk, buffer)

    reading = Call(read)
    wait_for(lambda: adapter.count("bytes") > before, "the read to begin")
    unloading = Call(lambda: run("rmmod", "iw_cxgb4"))
    adapter.await_held("ri-fini")
    reading.join(A_WHILE)
    check(reading.is_alive(), "the read has ended before the adapter has stopped")
    check(unloading.is_alive(), "the module has gone before the adapter has stopped")
    return reading, unloading


@case("a kernel consumer does not count, and keeps its buffer until the adapter stops", ours=True)
def kernel_consumer():
    cleanup.callback(driver.load)
    trace = adapter.Trace()
    reading, unloading = unload_during_read()
    t4ctl("release")
    for call in reading, unloading:
        call.finish(IN_FLIGHT_SECONDS + PATIENCE)
    equal(trace.all("ABORT_REQ"), [], "aborts")
    check(driver.is_bus_master(), "the function has lost its DMA")


@case("an unload whose wait runs out stops DMA before it flushes", ours=True)
def wait_runs_out():
    for step in driver.load, lambda: run("ports-up"), driver.probe_again:
        cleanup.callback(step)
    log = kernel.Log()
    reading, unloading = unload_during_read(timeout=1)
    reading.finish(2 * PATIENCE)
    check(not driver.is_bus_master(), "the read has ended, and the function can still write")
    log.expect("QP .* has not stopped: DMA is off")
    unloading.finish(2 * PATIENCE)
    equal(log.matching("leaking"), [], "leaks of memory that the adapter can no longer reach")
    for message in "ri-fini", "abort-rpl":
        t4ctl("drop", message)


main()
