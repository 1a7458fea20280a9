#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Rings on a host with an IOMMU, bounce buffers, a CMA area, NUMA nodes and memory cgroups."""

import ctypes
import mmap
import os
import re
from errno import ENOMEM

from lib import adapter, queues, verbs
from lib.ktap import case, main, note
from lib.util import (
    IOMMU,
    KERNEL_ARGS,
    check,
    cleanup,
    equal,
    fails_with,
    override,
    read,
    run,
    wait_for,
    write,
)
from lib.verbs import KERNEL, USER, Cq, Pd, Qp, Srq, consumer, exchange, for_both, pair, same
from lib.work import PAGE, Access, QpShape

TWO_NODES = int(os.environ.get("T4_CPUS", 0)) >= 4
BOUNCING = "swiotlb=force" in KERNEL_ARGS
CMA = any(argument.startswith("cma=") for argument in KERNEL_ARGS)

MIB = 1 << 20
CGROUPS = "/sys/fs/cgroup"
MADV_DONTNEED_LOCKED = 24
# The ring of such a CQ has nearly 4 MiB, and those of such a QP or SRQ 1 MiB or more.
LARGE_CQ, LARGE_QP, LARGE_SRQ = 65518, QpShape(6000, 8000), 8000


def kibibytes(path, name):
    return int(re.findall(rf"{name}: +(\d+) kB", read(path))[0])


def small_pages(size):
    memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_NOHUGEPAGE)
    return memory


def address_of(memory):
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))


def fragment():
    """Takes all memory, and gives back all but one page in 32, which may not be moved."""
    override("/proc/sys/vm/compact_unevictable_allowed", 0)
    override("/proc/sys/vm/min_free_kbytes", 4096)
    write("/proc/sys/vm/drop_caches", 3)
    size, taken = 8 * MIB, []
    while kibibytes("/proc/meminfo", "MemFree") > 28 * 1024:
        taken.append(memory := small_pages(size))
        cleanup.callback(memory.close)
        start = ctypes.c_void_p(address_of(memory))
        equal(ctypes.CDLL(None).mlock(start, ctypes.c_size_t(size)), 0, "mlock")
    for memory in taken:
        for offset in range(0, size, 32 * PAGE):
            memory.madvise(MADV_DONTNEED_LOCKED, offset, 31 * PAGE)


def bytes_in_large_blocks():
    """The free blocks of 1 MiB and more."""
    zones = [line.split()[4:] for line in read("/proc/buddyinfo").splitlines()]
    sizes = [(PAGE << order, int(count)) for zone in zones for order, count in enumerate(zone)]
    return sum(size * count for size, count in sizes if size >= MIB)


# This comes before memory is fragmented: the IOMMU's allocator prefers a large block of
# another node to small ones of the adapter's.
@for_both("rings are on the adapter's node, and not on the caller's", when=TWO_NODES)
def local(kind):
    def free():
        write("/proc/sys/vm/stat_refresh", 1)
        return kibibytes("/sys/devices/system/node/node1/meminfo", "MemFree") * 1024

    equal(read("/sys/class/net/eth0/device/numa_node"), "1\n", "the adapter's node")
    os.sched_setaffinity(0, {0})
    consumer(kind)
    before = free()
    for _ in range(8):
        Cq(kind, LARGE_CQ)
    check((used := before - free()) >= 24 * MIB, f"node 1 has given {used >> 10} KiB of 32 MiB")


@for_both("large queues are made from fragmented memory", when=IOMMU)
def fragmented(kind):
    pd = Pd(kind)
    fragment()
    large = bytes_in_large_blocks()
    note(f"{kibibytes('/proc/meminfo', 'MemFree') >> 10} MiB free, {large >> 20} in large blocks")
    check(large < 200 * MIB, "memory is not fragmented")
    # Many more than the large blocks can hold.
    cqs = [Cq(kind, LARGE_CQ) for _ in range(large // (4 * MIB) + 10)]
    a, b = verbs.connect(*(Qp(kind, LARGE_QP, pd=pd, cq=cq) for cq in cqs[-2:]))
    if queues.SRQ:
        Srq(pd, LARGE_SRQ)
    # Far enough to use more than one page of each ring.
    for _ in range(70):
        exchange(a, b)


@case("the adapter can reach 24,000 pages that are mapped one by one", when=IOMMU)
def many_mappings():
    pages = 24_000
    a, b = pair(USER)
    memory, before = small_pages(pages * PAGE), adapter.count("mappings")
    start = address_of(memory)
    mr, key = b.owner.user.reg_mr(b.pd.handle, start, len(memory), Access.ALL)
    for offset in range(PAGE // 2, len(memory) - PAGE, 997 * PAGE):
        message = a.buffer(PAGE)
        target = message._replace(sge=message.sge._replace(address=start + offset, key=key))
        a.complete(verbs.write(1, target, message))
        a.complete(verbs.read(2, target, back := a.region(PAGE)))
        same(memory[offset : offset + PAGE], message.get(), "what was written")
        same(back.get(), message.get(), "what was read")
    # The fall is measured, as the rise would be too small while an earlier case's rings are freed.
    mapped = adapter.count("mappings")
    b.owner.verbs.destroy(mr)
    left = adapter.count("mappings")
    check(mapped - left >= pages, f"{pages} pages had only {mapped - left} mappings")
    check(left - before < pages // 10, "the pages are still mapped")


class BarePd(Pd):
    """With bounce buffers the RDMA core registers no memory of a user."""

    def __init__(self):
        self.owner = consumer(USER)
        self.handle = self.owner.user.alloc_bare_pd()
        self.key = 0


@case("user: with bounce buffers, the rings carry empty messages", when=BOUNCING)
def bouncing_user():
    a, b = verbs.connect(Qp(USER, pd=BarePd()), Qp(USER, pd=BarePd()))
    for number in range(100):
        b.post_receives(verbs.receive(number))
        a.complete(verbs.send(number))
        b.expect(number)


@case("kernel: with bounce buffers, rings and page lists carry data", when=BOUNCING)
def bouncing_kernel():
    a, b = pair(KERNEL)
    exchange(a, b)
    # From T5 on, the adapter fetches so long a page list.
    length = (100 if queues.DSGL else 20) * PAGE
    source, sink = b.region(length), a.region(length)
    a.complete(verbs.read(1, source, sink))
    same(sink.get(), source.get(), "what was read")


def join_cgroup():
    """Moves the case into a new cgroup, and returns its path."""
    if not os.path.ismount(CGROUPS):
        run("mount", "-t", "cgroup2", "cgroup", CGROUPS)
    write(f"{CGROUPS}/cgroup.subtree_control", "+memory")
    # Each processor keeps some charge in stock.
    os.sched_setaffinity(0, {0})
    os.mkdir(path := f"{CGROUPS}/rings-{os.getpid()}")
    cleanup.callback(os.rmdir, path)
    write(f"{path}/cgroup.procs", 0)
    cleanup.callback(write, f"{CGROUPS}/cgroup.procs", 0)
    return path


def charged(cgroup):
    """Without the process's own memory and files, of which the library takes some for a queue."""
    kinds = dict(map(str.split, read(f"{cgroup}/memory.stat").splitlines()))
    return int(read(f"{cgroup}/memory.current")) - int(kinds["anon"]) - int(kinds["file"])


def makers(kind):
    """For each kind of queue: a function that makes a large one, and the least that it takes."""
    pd, cq = Pd(kind), Cq(kind)
    yield lambda: Cq(kind, LARGE_CQ).handle, 3.9 * MIB
    yield lambda: Qp(kind, QpShape(8000, 1), pd=pd, cq=cq).handle, 2.4 * MIB
    yield lambda: Qp(kind, QpShape(1, 8000), pd=pd, cq=cq).handle, 0.9 * MIB
    if queues.SRQ:
        yield lambda: Srq(pd, LARGE_SRQ).handle, MIB


@case("a user's rings are charged to its cgroup until they are destroyed", ours=True)
def charging():
    all_makers, cgroup = list(makers(USER)), join_cgroup()
    for make, size in all_makers:
        before = charged(cgroup)
        made = [make() for _ in range(3)]
        rise = charged(cgroup) - before
        check(rise >= 2.5 * size, f"{rise} bytes were charged for three times {size:.0f}")
        for handle in made:
            consumer(USER).verbs.destroy(handle)
        # A worker frees a CQ's ring. What it has yet to free would be missed in the next rise.
        most = before + min(size, MIB)
        wait_for(lambda most=most: charged(cgroup) < most, "the charge to go")


@case("a user's rings are charged to its cgroup when they come from CMA", when=CMA, ours=True)
def charging_cma():
    consumer(USER)
    cgroup = join_cgroup()
    free, before = kibibytes("/proc/meminfo", "CmaFree"), charged(cgroup)
    made = [Cq(USER, LARGE_CQ) for _ in range(4)]
    taken = free - kibibytes("/proc/meminfo", "CmaFree")
    check(taken >= 12 * 1024, f"the CMA area has given only {taken} KiB")
    rise = charged(cgroup) - before
    check(15 * MIB <= rise <= 18 * MIB, f"{rise} bytes were charged for 16 MiB")
    for cq in made:
        consumer(USER).verbs.destroy(cq.handle)
    wait_for(lambda: charged(cgroup) < before + MIB, "the charge to go")


@case("a kernel consumer's rings are charged to nobody")
def not_charging():
    all_makers, cgroup = list(makers(KERNEL)), join_cgroup()
    before = charged(cgroup)
    for make, _ in all_makers:
        make()
    check((rise := charged(cgroup) - before) < MIB, f"{rise} bytes were charged")


@case("a ring beyond memory.max is refused, and nobody is killed", ours=True)
def limit():
    a, b = pair(USER)
    cgroup = join_cgroup()
    write(f"{cgroup}/memory.max", 23 * MIB)
    made = []
    with fails_with(ENOMEM, "making 64 MiB of CQs"):
        for _ in range(16):
            made.append(Cq(USER, LARGE_CQ))
    check(len(made) in range(3, 6), f"{len(made)} CQs of 4 MiB were made")
    consumer(USER).verbs.destroy(made.pop().handle)
    Cq(USER, LARGE_CQ)
    check("oom_kill 0" in read(f"{cgroup}/memory.events"), "a process was killed")
    write(f"{cgroup}/memory.max", "max")
    exchange(a, b)


main(queues.use_kernel_queue_ids)
