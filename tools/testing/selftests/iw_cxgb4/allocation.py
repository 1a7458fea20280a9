#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The first, second, ... allocation of each operation fails in turn. Needs the debug kernel.

Only allocations by the driver, or by what it calls, are failed. A slice tries a few of them.
"""

import ctypes
import os
from contextlib import contextmanager, suppress
from errno import (
    EAGAIN,
    ECONNREFUSED,
    ECONNRESET,
    EFAULT,
    EHOSTUNREACH,
    ENOBUFS,
    ENODEV,
    ENOMEM,
    ETIMEDOUT,
)
from itertools import count, islice

from lib import adapter, cm, commands, driver, kernel, programs, queues, verbs
from lib.adapter import t4ctl
from lib.ktap import Process, case, main, note
from lib.states import DOWN, UP, change_state
from lib.util import (
    FW_OFFLOAD,
    IPV4,
    IPV6,
    check,
    cleanup,
    equal,
    fails_with,
    override,
    read,
    run,
    seeded,
    settles,
    wait_for,
    write,
)
from lib.verbs import KERNEL, USER, Cq, Pd, Qp, Srq, consumer, exchange, pair
from lib.work import Access, Status

SYS_FINIT_MODULE = 313
ALL_MODULES = (0xFFFF_FFFF_A000_0000, 0xFFFF_FFFF_FF00_0000)
# The RDMA core reports a doorbell page that cannot be mapped as EAGAIN.
VERB_ERRORS = (ENOMEM, EFAULT, EAGAIN)
# A route, a neighbour or a request that cannot be had is not always reported as ENOMEM.
CONNECTION_ERRORS = (*VERB_ERRORS, ENOBUFS, EHOSTUNREACH, ECONNRESET, ECONNREFUSED, ENODEV)
# If cxgb4 has no memory to write a next hop, the open stays behind until its deadline.
EVENT_ERRORS, TIMEOUT_SECONDS = (*CONNECTION_ERRORS, ETIMEDOUT), 15


def walk(attempt, least, turns=None):
    """attempt(n) tells whether it had an nth allocation. A whole walk must find so many."""
    if turns:
        for nth in turns:
            check(attempt(nth), f"there was no allocation number {nth}")
    else:
        found = next(nth for nth in count(1) if not attempt(nth)) - 1
        note(f"{found} allocations were failed in turn")
        check(found >= least, f"expected at least {least}")
    programs.rping()


def makers(kind):
    pd, cq, owner = Pd(kind), Cq(kind), consumer(kind)
    made = {
        "CQ": lambda: Cq(kind).handle,
        "QP": lambda: Qp(kind, pd=pd, cq=cq).handle,
        "SRQ": lambda: Srq(pd).handle,
    }
    if kind == KERNEL:
        return made | {
            "fast-registration MR": lambda: owner.kernel.alloc_mr(pd.handle, 8)[0],
            "DMA MR": lambda: owner.kernel.get_dma_mr(pd.handle, Access.ALL)[0],
        }
    # Long enough for its page list to take several writes.
    span = (pd.handle, owner.verbs.base, owner.verbs.size, Access.ALL)
    return made | {"MR": lambda: owner.user.reg_mr(*span)[0]}


def verb(kind, name):
    make = makers(kind)[name]
    kernel.aim(kernel.driver_code())

    def attempt(nth):
        handle = None
        with kernel.NthOfThread(nth) as injection:
            try:
                handle = make()
            except OSError as error:
                check(error.errno in VERB_ERRORS, f"allocation {nth}: {error}")
        check(handle or injection.failed, "the verb failed by itself")
        if handle:
            consumer(kind).verbs.destroy(handle)
        return injection.failed

    walk(attempt, 3)
    exchange(*pair(kind))


for kind, names in (KERNEL, ("fast-registration MR", "DMA MR")), (USER, ("MR",)):
    for name in ("CQ", "QP", *["SRQ"] * queues.SRQ, *names):
        case(f"{kind}: making a {name}", kind, name, ours=True, seconds=400)(verb)


@case("user: opening the device, and making a PD", ours=True)
def context_and_pd():
    kernel.aim(kernel.driver_code())

    def attempt(nth):
        fd = commands.open_file()
        with kernel.NthOfThread(nth) as injection:
            try:
                commands.NEW_CONTEXT.run(fd)
                commands.NEW_PD.run(fd)
            except OSError as error:
                check(error.errno in VERB_ERRORS, f"allocation {nth}: {error}")
        os.close(fd)
        return injection.failed

    walk(attempt, 4)


def tolerating(step):
    try:
        return step()
    except OSError as error:
        check(error.errno in CONNECTION_ERRORS, str(error))
        return None


def live(address, collide):
    """Takes a connection as far as it goes, and tells whether that was to its end."""
    if collide:
        t4ctl("reply", "act-open", "TCAM_FULL")
        t4ctl("reply", "fw-active", "ENOMEM", "ok")
    listener = tolerating(lambda: cm.listen(address))
    client = listener and tolerating(lambda: cm.connect(address, listener.port))
    if not client:
        return False

    def outcome():
        # After a reset the client tries again, so there can be a second request.
        if request := listener.event(0):
            server = request.new_id
            if not tolerating(lambda: server.accept() or True):
                server.destroy()
        return client.event(0.05)

    event = wait_for(outcome, "the end of the connect")
    if event.name != "ESTABLISHED":
        check(event.errno in EVENT_ERRORS, f"the client got {event}")
        return False
    with suppress(OSError):
        client.disconnect()
    equal(getattr(client.event(), "name", None), "DISCONNECTED", "the client's last event")
    return True


def connection(by_thread, address, collide, few=False):
    kernel.aim(kernel.driver_code())
    driver.set_parameters(ep_timeout_secs=TIMEOUT_SECONDS)
    # Keeps the device open, so that each round allocates the same.
    anchor = cm.Id()
    anchor.bind(IPV4[0])

    def attempt(nth):
        injection = (
            kernel.NthOfThread(nth)
            if by_thread
            else kernel.NthOfAll(nth, lambda: read(driver.debugfs("health")))
        )
        with injection:
            whole = live(address, collide)
            cm.destroy_all(anchor)
            t4ctl("reset")
        check(whole or injection.failed, "the connection failed by itself")
        settles(driver.eps, [], f"eps after allocation {nth}")
        settles(adapter.leaks, [], f"what the adapter holds after allocation {nth}")
        return injection.failed

    walk(attempt, 40, seeded().sample(range(1, 40), 3) if few else None)


for name, *arguments, when in (
    ("the system calls of a connection's life", True, IPV4[0], False, True),
    ("a connection's life in all contexts, over IPv6", False, IPV6[0], False, not FW_OFFLOAD),
    ("a connection's life in all contexts, by the firmware", False, IPV4[0], True, FW_OFFLOAD),
    ("a slice of a connection's life", False, IPV4[0], FW_OFFLOAD, True, True),
):
    case(name, *arguments, when=when, ours=True, seconds=1200)(connection)


def insert(module):
    if ctypes.CDLL(None, use_errno=True).syscall(SYS_FINIT_MODULE, module.fileno(), b"", 0):
        equal(os.strerror(ctypes.get_errno()), os.strerror(ENOMEM), "the error of loading")


def load_failing(nth):
    """Returns how many allocations were counted, and whether cxgb4 refused the driver."""
    if os.path.exists(driver.PARAMETERS):
        run("rmmod", "iw_cxgb4")
    log = kernel.Log()
    with open("/opt/guest/iw_cxgb4.ko", "rb") as module, kernel.NthOfThread(nth) as injection:
        insert(module)
    if refused := bool(log.matching("ULD registration failed")):
        # cxgb4 may have lost interrupt vectors.
        driver.probe_again()
        run("ports-up")
    return injection.counted, refused


@case("loading", ours=True, seconds=1500)
def loading():
    """In the middle cxgb4 makes its queues, and any failure there is the same to the driver.

    So the walk goes in from both ends. The last refusal is for the driver's own allocation.
    """
    for step in programs.rping, driver.load:
        cleanup.callback(step)
    kernel.aim(ALL_MODULES)
    # Most pages are cxgb4's receive buffers, hundreds alike.
    write(f"{kernel.FAIL_PAGES}/min-order", 1)

    total, _ = load_failing(kernel.MANY)
    first = next(nth for nth in range(1, total) if load_failing(nth)[1])
    refusals = (nth for nth in range(total, first, -1) if load_failing(nth)[1])
    _, last = islice(refusals, 2)
    note(f"of {total} allocations, those up to {first} and from {last} were failed in turn")
    check(first >= 8 and total - last >= 30, "too few were the driver's")


@case("coming up, and registering the device", ours=True, seconds=900)
def registering():
    """A worker registers, after the load has returned."""
    cleanup.callback(driver.load)
    kernel.aim(kernel.driver_code())
    # Further down, the core makes thousands of files in sysfs.
    override(f"{kernel.FAILSLAB}/stacktrace-depth", 8)

    def attempt(nth):
        injection = kernel.NthOfAll(nth, lambda: read(driver.debugfs("health")))
        change_state(DOWN)
        with injection, suppress(OSError):
            change_state(UP)
            wait_for(lambda: driver.usable() or injection.has_struck(), "the worker")
        check(driver.usable() or injection.failed, "coming up failed by itself")
        return injection.failed

    walk(attempt, 40)


@case("a device that cannot be registered is reported", ours=True, seconds=1500)
def unregistered():
    cleanup.callback(driver.load)
    run("rmmod", "iw_cxgb4")
    log = kernel.Log()
    with kernel.failing("_ib_alloc_device"):
        run("modprobe", "iw_cxgb4")
        log.expect("cannot register the RDMA device")
    check(not driver.present(), "cxgb4_0 exists")


def close(a, _):
    a.id.disconnect()


def abort(a, _):
    a.move_to("ERR")


def reset(a, _):
    t4ctl("abort", f"qp:{a.number}")


def destroy(a, _):
    a.id.destroy()


def without_memory(kind, end):
    a, b = pair(kind)
    exchange(a, b)
    inbox = b.receive(8)
    with kernel.starving(kernel.driver_code()):
        with fails_with(ENOMEM, "making a CQ"):
            Cq(kind)
        end(a, b)
        b.id.expect("DISCONNECTED", 0 if end is close else ECONNRESET)
        b.expect(inbox.id, status=Status.FLUSHED)
        for qp in a, b:
            qp.destroy()
        consumer(kind).verbs.close()
        settles(adapter.leaks, [], "what the adapter holds")
    programs.rping()


for end in close, abort, reset, destroy:
    verbs.for_both(f"{end.__name__} with no memory at all", end, ours=True)(without_memory)


# More than a control queue holds.
ORPHANS = 1500


def hold_syns():
    """Leaves SYNs that have a TID, and whose listener will have gone when they are delivered."""
    listener = cm.listen(IPV6[0])
    t4ctl("hold", "accept-req", ORPHANS)
    t4ctl("syn", "[2001:db8::99]:5000", f"[{IPV6[0]}]:{listener.port}", f"count={ORPHANS}")
    settles(lambda: int(t4ctl("held", "accept-req")), ORPHANS, "SYNs that have a TID")
    listener.destroy()


@contextmanager
def owing_releases():
    """In the body the driver has TIDs to release, a full control queue, and no memory."""
    # In a process of its own, so that the device is not left open.
    Process(hold_syns).finish()

    def strays():
        return int(read(f"{driver.DEVICE}/hw_counters/stray"))

    before = strays()
    t4ctl("stall", "ctrl", "on")
    with kernel.starving(kernel.driver_code()):
        t4ctl("release", "accept-req")
        settles(strays, before + ORPHANS, "SYNs that have found no listener")
        check(kernel.failures_injected(), "every release found a buffer")
        yield


@case("TIDs that found a full queue and no memory are released later", ours=True)
def owed_tids():
    with owing_releases():
        t4ctl("stall", "ctrl", "off")
        settles(lambda: len(adapter.leaks()), 0, "TIDs that the adapter holds")


@case("TIDs that found a full queue and no memory are released at unload", ours=True)
def owed_tids_at_unload():
    cleanup.callback(driver.load)
    with owing_releases():
        run("rmmod", "iw_cxgb4")
    t4ctl("stall", "ctrl", "off")
    settles(lambda: len(adapter.leaks()), 0, "TIDs that the adapter holds")


main(queues.use_kernel_queue_ids)
