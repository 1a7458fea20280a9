# SPDX-License-Identifier: GPL-2.0
"""Memory whose pages have a known size."""

import ctypes
import mmap

from .util import override

HUGE_PAGE = 2 << 20
MAP_HUGETLB = 0x40000
HUGE_PAGES = f"/sys/kernel/mm/hugepages/hugepages-{HUGE_PAGE >> 10}kB/nr_hugepages"


def small_pages(length: int) -> mmap.mmap:
    memory = mmap.mmap(-1, length, mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_NOHUGEPAGE)
    return memory


def huge_pages(count: int) -> mmap.mmap:
    """Once in a case."""
    override(HUGE_PAGES, count)
    return mmap.mmap(-1, count * HUGE_PAGE, mmap.MAP_PRIVATE | MAP_HUGETLB)


def address(memory: mmap.mmap) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))
