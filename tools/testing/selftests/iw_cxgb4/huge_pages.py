#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""A region lists pages of 2 MiB where its memory allows that. The C driver lists base pages."""

import random
from errno import ENOMEM

from lib import adapter, driver, memory, util
from lib.adapter import t4ctl
from lib.ktap import case, main
from lib.memory import HUGE_PAGE, page_list_bytes
from lib.util import OURS, equal, fails_with, wait_for
from lib.verbs import USER, Span, pair, read, receive, same, send, write
from lib.work import PAGE, Sge

SIZE = 4 * HUGE_PAGE
GIB = 1 << 30
# Where a probe of the data begins before a page's end, and its length.
BEFORE, PROBE = 300, 700
MIN_PAGE = 4096


def page_lists():
    return driver.stats()["PBLMEM"][1]


def register(qp, start, length, iova):
    """Returns the region, and the page size that the adapter has been told."""
    trace, before = adapter.Trace(), page_lists()
    _, key = qp.owner.user.reg_mr_iova(qp.pd.handle, start, length, iova)
    page = MIN_PAGE << trace.expect("TPT_WRITE")["page_shift"]
    equal(page_lists() - before, page_list_bytes(iova, length, page), "PBLMEM for the region")
    return Span(qp.owner, start, Sge(iova, length, key)), page


def probes(region, step):
    """The region's first bytes and its last, and those around each multiple of step."""
    length = region.sge.length
    inner = range(-region.start % step or step, length - PROBE, step)
    offsets = [0, *(offset - BEFORE for offset in inner if offset > BEFORE), length - PROBE]
    return [region.part(offset, PROBE) for offset in offsets]


def use(owner, peer, part):
    """Moves data into and out of a part of the owner's region, in each of the four ways."""
    other = peer.region(PROBE)
    peer.complete(write(1, part, other))
    # The read follows the write, so its completion shows that the write has been placed.
    echo = peer.region(PROBE)
    peer.complete(read(2, part, echo))
    same(part.get(), other.get(), "what the peer wrote")
    same(echo.get(), other.get(), "what the peer read")

    part.put(random.randbytes(PROBE))
    inbox = peer.receive(PROBE)
    owner.complete(send(3, part))
    peer.expect(inbox.id)
    same(inbox.get(), part.get(), "what was sent")
    owner.post_receives(receive(4, part))
    peer.complete(send(5, other))
    owner.expect(4)
    same(part.get(), other.get(), "what was received")


def mixed(huge_first):
    start = memory.addresses(SIZE)
    huge, base = (start, start + SIZE // 2)[:: 1 if huge_first else -1]
    memory.huge_pages(SIZE // 2, huge)
    memory.base_pages(SIZE // 2, base)
    return start


MEMORIES = {
    "hugetlb": lambda: memory.huge_pages(SIZE),
    "transparent": lambda: memory.transparent_huge_pages(SIZE),
    "base": lambda: memory.base_pages(SIZE),
    "huge, then base": lambda: mixed(True),
    "base, then huge": lambda: mixed(False),
}
# Behind an IOMMU a region's addresses are joined, and end at a multiple of their rounded-up size.
# So any memory has large pages there, if the region fills whole ones.
JOINED = util.IOMMU

# The memory; bytes left out at its start and its end; iova less the address; whether 2 MiB suit.
LAYOUTS = (
    ("hugetlb", 0, 0, 0, True),
    ("hugetlb", 13, 7, 0, True),
    ("hugetlb", HUGE_PAGE - BEFORE - 1, HUGE_PAGE + 5 * PAGE + 1, 0, None if JOINED else True),
    ("hugetlb", 0, 0, 5 * GIB + HUGE_PAGE, True),
    ("hugetlb", 3 * PAGE + 9, 0, -HUGE_PAGE, None if JOINED else True),
    ("hugetlb", 0, 0, PAGE, False),
    ("transparent", 0, 0, 0, True),
    ("transparent", 9 * PAGE + 1, 3, GIB, None if JOINED else True),
    ("base", 0, 0, 0, JOINED),
    ("huge, then base", 1, 1, 0, JOINED),
    ("base, then huge", 1, 1, 0, JOINED),
)


def layout(kind, head, tail, shift, large):
    owner, peer = pair(USER)
    start, length = MEMORIES[kind]() + head, SIZE - head - tail
    region, page = register(owner, start, length, start + shift)
    if large is not None:
        equal(page, HUGE_PAGE if large and OURS else PAGE, "the page size")
    for part in probes(region, HUGE_PAGE):
        use(owner, peer, part)

    # The rest of the last page is not the peer's to write.
    peer.post(write(6, region.part(length - PROBE + 1, PROBE), peer.buffer(PROBE)))
    wait_for(owner.events, "the error of a write beyond the region's end")


for row in LAYOUTS:
    case("{}, from {} to {} before its end, iova {:+#x}".format(*row), *row)(layout)


@case("8 GiB are registered and used", seconds=600)
def beyond_two_gib():
    """The C driver's page lists fill the adapter's memory for them at 2 GiB."""
    t4ctl("set", "trace", "off")
    owner, peer = pair(USER)
    size, distinct = 4 * GIB, 32 * HUGE_PAGE
    start = memory.huge_pages(size, distinct=distinct)
    if not OURS:
        with fails_with(ENOMEM, "registering 4 GiB"):
            owner.owner.user.reg_mr_iova(owner.pd.handle, start, size, start)
        return
    for iova in 0, size:
        _, key = owner.owner.user.reg_mr_iova(owner.pd.handle, start, size, iova)
        for part in probes(Span(owner.owner, start, Sge(iova, size, key)), GIB):
            use(owner, peer, part)


main()
