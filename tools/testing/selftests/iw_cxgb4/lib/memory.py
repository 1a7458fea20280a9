# SPDX-License-Identifier: GPL-2.0
"""Memory on pages of a chosen kind. Each function returns an address, a multiple of HUGE_PAGE.

The memory stays mapped until the process ends.
"""

import ctypes
import mmap
import os
from ctypes import c_int, c_long, c_size_t, c_void_p

from .util import check, override, read
from .work import PAGE

HUGE_PAGE = 2 << 20
POOL = f"/sys/kernel/mm/hugepages/hugepages-{HUGE_PAGE >> 10}kB/nr_hugepages"
MAP_FIXED = 0x10
MADV_COLLAPSE = 25
PRIVATE = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
READ_WRITE = mmap.PROT_READ | mmap.PROT_WRITE

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = c_long
_libc.mmap.argtypes = c_void_p, c_size_t, c_int, c_int, c_int, c_long
_libc.madvise.argtypes = c_void_p, c_size_t, c_int


def _checked(result: int, what: str) -> int:
    if result == -1:
        raise OSError(ctypes.get_errno(), f"{what}: {os.strerror(ctypes.get_errno())}")
    return result


def _map(address: int, size: int, flags: int, fd: int = -1, offset: int = 0) -> None:
    _checked(_libc.mmap(address, size, READ_WRITE, flags | MAP_FIXED, fd, offset), "mmap")


def addresses(size: int) -> int:
    """A range that allows no access."""
    start = _checked(_libc.mmap(None, size + HUGE_PAGE, 0, PRIVATE, -1, 0), "mmap")
    return start + -start % HUGE_PAGE


def base_pages(size: int, at: int = 0) -> int:
    at = at or addresses(size)
    _map(at, size, PRIVATE)
    # A kernel without transparent huge pages refuses the advice, and needs none.
    _libc.madvise(at, size, mmap.MADV_NOHUGEPAGE)
    # The kernel may hand out pages in a row, which could pass for a part of a huge one.
    for page in 0, 2, 1:
        ctypes.memset(at + page * PAGE % size, 0, 1)
    return at


def transparent_huge_pages(size: int) -> int:
    """At least size bytes: with base pages of 16 KiB, such a page has 32 MiB."""
    page = int(read("/sys/kernel/mm/transparent_hugepage/hpage_pmd_size"))
    size += -size % page
    at = addresses(size + page)
    at += -at % page
    _map(at, size, PRIVATE | mmap.MAP_POPULATE)
    _checked(_libc.madvise(at, size, MADV_COLLAPSE), "making huge pages")
    return at


def huge_pages(size: int, at: int = 0, distinct: int = 0) -> int:
    """Pages of hugetlbfs, each lower in its file than the one before it.

    If distinct is given, the memory repeats itself after so many bytes.
    """
    distinct, at = distinct or size, at or addresses(size)
    wanted = int(read(POOL)) + distinct // HUGE_PAGE
    override(POOL, wanted)
    check(int(read(POOL)) == wanted, "the guest has too few huge pages")
    with open(os.memfd_create("huge", os.MFD_HUGETLB | os.MFD_HUGE_2MB), "r+b") as file:
        os.posix_fallocate(file.fileno(), 0, distinct)
        for offset in range(0, size, HUGE_PAGE):
            place = distinct - HUGE_PAGE - offset % distinct
            _map(at + offset, HUGE_PAGE, mmap.MAP_SHARED, file.fileno(), place)
    return at


def page_list_bytes(iova: int, length: int, page: int = PAGE) -> int:
    """The adapter's memory that a region takes for its list of such pages."""
    granule = 256
    pages = (iova + length - 1) // page - iova // page + 1
    return -(-8 * pages // granule) * granule
