#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The rows of differences.rst on ids, rings and doorbells, for either driver."""

import ctypes
import mmap
import os
import re
from collections import Counter
from functools import partial
from itertools import pairwise

from lib import abi, adapter, cm, commands, driver, queues, sharing
from lib.adapter import t4ctl
from lib.commands import create_cq, destroy_cq, map_key, open_context
from lib.differences import Guest, broken_rules, happens, main, row
from lib.util import NOBODY, OURS, check, cleanup, outcome, read, run, write
from lib.verbs import KERNEL, USER, Cq, Pd, Qp, Srq, consumer
from lib.work import PAGE, QpShape

CURRENT = 1
MIB = 1 << 20
CGROUPS = "/sys/fs/cgroup"
IBV_QP_SQ_PSN = 1 << 16


@row("mmap keys", c="sequential", ours="opaque")
def keys():
    fd, status_key = open_context()
    cqs = [create_cq(fd) for _ in range(4)]
    given = [status_key, *(key for cq in cqs for key in (cq.key, cq.doorbell_key))]
    return "sequential" if all(b - a == PAGE for a, b in pairwise(given)) else "opaque"


@row(
    "The kernel's doorbell page has no queue left", c="kept", ours="given back", repair=driver.load
)
def kernel_pages():
    def ids():
        return driver.stats()["QID"][CURRENT]

    pd, cq = Pd(KERNEL), Cq(KERNEL)
    before = ids()
    qps = [Qp(KERNEL, QpShape(1, 1), pd=pd, cq=cq) for _ in range(40)]
    peak = ids()
    check(peak > before, "the QPs have needed no new page")
    for qp in qps:
        qp.destroy()
    happens(lambda: ids() == before, OURS)
    return {peak: "kept", before: "given back"}.get(ids())


@row(
    "A PD id, SRQ number or stag index is freed just before the allocator reaches it",
    c="used again",
    ours="rests",
)
def resting():
    """Each driver has one allocator for the three kinds, of which SRQs are the fewest."""
    pd, trace = Pd(USER), adapter.Trace()
    kept = Srq(pd)
    for _ in range(driver.stats()["SRQS"][0] - 1):
        pd.owner.verbs.destroy(Srq(pd).handle)
    pd.owner.verbs.destroy(kept.handle)
    Srq(pd)
    numbers = [message["srqid"] for message in trace.all("RI_RES") if "srqid" in message.text]
    return "used again" if numbers[-1] == numbers[0] else "rests"


@row(
    "A private mapping of a ring or a doorbell, which libcxgb4 never makes",
    c=["ok", "ok"],
    ours=["EINVAL", "EINVAL"],
)
def private():
    fd, _ = open_context()
    cq = create_cq(fd)
    return [
        outcome(partial(mmap.mmap, fd, length, mmap.MAP_PRIVATE, offset=key))
        for key, length in ((cq.key, cq.bytes), (cq.doorbell_key, PAGE))
    ]


@row(
    "A user's doorbell on a T4 that has no memory for on-chip queues, on x86",
    c=["write-combining"],
    ours=["uncached-minus"],
    guest=Guest.T4,
)
def doorbell_type():
    def types_of_pages():
        rows = read("/sys/kernel/debug/x86/pat_memtype_list")
        found = re.findall(r"0x(\w+)-0x(\w+)\] (\S+)", rows)
        return Counter(kind for start, end, kind in found if int(end, 16) - int(start, 16) <= PAGE)

    fd, _ = open_context()
    cq, before = create_cq(fd), types_of_pages()
    with map_key(fd, cq.doorbell_key, PAGE):
        return list(types_of_pages() - before)


@row("A user's mapping of a ring whose queue has gone", c="as it was", ours=b"\0")
def old_ring():
    """Returns the first byte if that is ordinary memory, as only such counts as resident."""
    fd, _ = open_context()
    cq = create_cq(fd)
    ring = map_key(fd, cq.key, cq.bytes)
    ring[0] = 0xA5
    start = ctypes.addressof(ctypes.c_char.from_buffer(ring))
    destroy_cq(fd, cq)
    first = ring[:1]
    (resident,) = re.findall(rf"(?ms)^{start:x}-.*?^Rss: +(\d+)", read("/proc/self/smaps"))
    return first if int(resident) else "as it was"


@row("A user's rings", c=0, ours=4)
def charged():
    """Returns how many of four rings of 4 MiB the cgroup has been charged for."""
    fd, _ = open_context()
    if not os.path.ismount(CGROUPS):
        run("mount", "-t", "cgroup2", "cgroup", CGROUPS)
    write(f"{CGROUPS}/cgroup.subtree_control", "+memory")
    os.mkdir(cgroup := f"{CGROUPS}/rings-{os.getpid()}")
    cleanup.callback(os.rmdir, cgroup)
    write(f"{cgroup}/cgroup.procs", 0)
    cleanup.callback(write, f"{CGROUPS}/cgroup.procs", 0)
    for _ in range(4):
        create_cq(fd, entries=65518)
    return round(int(read(f"{cgroup}/memory.current")) / (4 * MIB))


@row(
    "T4 on-chip send queue for a user QP",
    c=[True, True],
    ours=[True, False],
    guest=Guest.IOMMU_ON_CHIP,
)
def on_chip():
    """Returns whether root's queue is on the chip, and another user's. Neither is mapped."""
    numbers = []
    for user in 0, NOBODY:
        with sharing.acting_as(user):
            fd, _ = open_context()
            pd, cq = commands.NEW_PD.run(fd)[0], create_cq(fd).handle
            numbers.append(commands.new_qp(pd, cq).run(fd)[1])
    placed = {qp.number: qp.on_chip for qp in queues.rows()}
    return [placed[number] for number in numbers]


def overfills(ring):
    """Tells whether the adapter gets doorbells for more than an idle QP's ring holds."""
    trace = adapter.Trace()
    t4ctl("tolerate", "credits")
    ring()
    # The adapter answers this request after it has had the doorbells.
    Cq(KERNEL)
    return broken_rules(trace) == ["credits"]


@row(
    "A user has the kernel ring a T4 doorbell for more than the ring holds",
    c=True,
    ours=False,
    guest=Guest.T4,
)
def user_doorbell():
    qp, attributes = ctypes.c_void_p(Qp(USER).handle), abi.ibv_qp_attr(sq_psn=1000)

    def ring():
        result = cm.library().ibv_modify_qp(qp, ctypes.byref(attributes), IBV_QP_SQ_PSN)
        check(not result, f"ibv_modify_qp gave {result}")

    return overfills(ring)


@row("A kernel consumer sets a sequence number on T4", c=True, ours=False, guest=Guest.T4)
def kernel_doorbell():
    qp = Qp(KERNEL, QpShape(7, 7))

    def ring():
        # Each is less than the ring holds.
        for _ in range(10):
            consumer(KERNEL).kernel.set_psn(qp.handle, 10)

    return overfills(ring)


main()
