#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""A region of any size, place and rights holds the right bytes. messages.py compares the writes."""

import random

from lib import adapter, driver, memory, queues
from lib.ktap import case, main
from lib.util import equal
from lib.verbs import KERNEL, USER, Pd, Span, pair, read, same
from lib.work import PAGE, Access, Sge

# Around what fits into a unit, an immediate write, the inline threshold, a DSGL and a page.
PAGE_COUNTS = (1, 4, 5, 12, 13, 16, 17, 128, 129, 145, 512, 513, 1100)
RIGHTS = (
    Access.NONE,
    Access.LOCAL_WRITE,
    Access.REMOTE_READ,
    Access.LOCAL_WRITE | Access.REMOTE_WRITE,
    Access.ALL,
)
MW_BIND = 16
PROBE = 64


def verify(address, extents):
    """Registers each offset and length, and has the peer read both ends and the middle."""
    a, b = pair(USER)
    sink, noise = a.region(PROBE), random.Random(0)
    for offset, length in extents:
        start = address + offset
        mr, key = b.owner.user.reg_mr(b.pd.handle, start, length, Access.ALL)
        region = Span(b.owner, start, Sge(start, length, key))
        for place in 0, (length - PROBE) // 2, length - PROBE:
            source = region.part(place, PROBE)
            source.put(noise.randbytes(PROBE))
            a.complete(read(1, source, sink))
            same(sink.get(), source.get(), f"byte {place} of {length}")
        b.owner.user.destroy(mr)


@case("user: lists of each length, inline_threshold=1024", {"inline_threshold": 1024})
@case("user: lists of each length, inline_threshold=32", {"inline_threshold": 32})
@case("user: lists of each length, use_dsgl=0", {"use_dsgl": 0})
@case("user: lists of each length, by default", {})
def lengths(parameters):
    driver.set_parameters(**parameters)
    verify(memory.base_pages(max(PAGE_COUNTS) * PAGE), [(0, n * PAGE) for n in PAGE_COUNTS])


@case("user: regions that begin and end within a page")
def offsets():
    extents = [(1, PROBE), (PAGE - 1, PROBE), (100, 4 * PAGE), (PAGE - 8, 16 * PAGE + 9)]
    verify(memory.base_pages(20 * PAGE), extents)


@case("user: a list that takes more writes than are awaited together")
def long_list():
    length = 34 * (PAGE // 8) * PAGE
    verify(memory.base_pages(length), [(0, length)])


@case("user: regions in huge pages")
def huge():
    size = memory.HUGE_PAGE
    verify(memory.huge_pages(3 * size), [(0, size), (0, 3 * size), (PAGE + 1, 2 * size)])


@case("user: each combination of rights", USER)
@case("kernel: a DMA region with each combination of rights", KERNEL)
def rights(kind):
    pd = Pd(kind)
    owner, start, trace = pd.owner, pd.buffer(PROBE).start, adapter.Trace()
    for access in *RIGHTS, Access.ALL | MW_BIND:
        if kind == USER:
            owner.user.reg_mr(pd.handle, start, PROBE, access)
        else:
            owner.kernel.get_dma_mr(pd.handle, access)
    # From the top: local read, local write, remote read and remote write.
    expected = [0b1000, 0b1100, 0b1010, 0b1101, 0b1111, 0b1111]
    equal([entry["perm"] for entry in trace.all("TPT_WRITE")], expected, "the entries' rights")


@case("kernel: regions for fast registration, of each capacity")
def capacities():
    pd, trace = Pd(KERNEL), adapter.Trace()
    counts = [n for n in PAGE_COUNTS if n <= 32] + [32] + [33, 128] * queues.DSGL
    for mr in [pd.owner.kernel.alloc_mr(pd.handle, count)[0] for count in counts]:
        pd.owner.kernel.destroy(mr)
    equal([entry["state"] for entry in trace.all("TPT_WRITE")], [0] * len(counts), "states")
    equal(len(trace.lines("TPT_CLEAR")), len(counts), "entries cleared")


main()
