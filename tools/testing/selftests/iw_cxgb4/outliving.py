#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""A mapping of a ring outlives its queue, the device and the module, as ordinary memory."""

import ctypes
import mmap
import os
import re
import threading
from contextlib import suppress
from ctypes import c_void_p
from errno import EACCES, EFAULT, EINVAL, ENXIO

from lib import commands, driver, programs
from lib.commands import CreatedCq, destroy_cq, open_context
from lib.driver import CXGB4
from lib.ktap import Process, case, main, note, pause
from lib.util import KERNEL_FLAVOUR, Call, check, cleanup, equal, fails_with, read, run, write
from lib.verbs import USER, exchange, pair, same, send
from lib.work import PAGE, Status

ENTRIES, MOST_ENTRIES = 1000, 65518
MREMAP_TO = 3
MADV_COLLAPSE = 25
HUGE = "/sys/kernel/mm/transparent_hugepage"
# The debug and real-time kernels have no transparent huge pages.
HUGE_PAGES = KERNEL_FLAVOUR == "stock"
HUGE_SHMEM = f"{HUGE}/shmem_enabled"
READ_WRITE = mmap.PROT_READ | mmap.PROT_WRITE

libc = ctypes.CDLL(None, use_errno=True)


def call(name, *arguments):
    function = getattr(libc, name)
    function.restype = ctypes.c_long if name in ("mmap", "mremap") else ctypes.c_int
    if (result := function(*map(c_void_p, arguments))) == -1:
        raise OSError(ctypes.get_errno(), name)
    return result


def new_cq(fd, entries=ENTRIES):
    return CreatedCq(*commands.new_cq(entries).run(fd))


def map_ring(fd, cq):
    return call("mmap", 0, cq.bytes, READ_WRITE, mmap.MAP_SHARED, fd, cq.key)


def free_memory_is_apart(pieces):
    """Pages that have just been freed are the next to be used, so new ones would show an alias."""
    size = 4 << 20
    others = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE)
    for address, length in pieces:
        ctypes.memset(address, 0x5A, length)
    same(others[:], bytes(size), "new memory")
    others[:] = b"\xc3" * size
    for address, length in pieces:
        same(ctypes.string_at(address, length), b"\x5a" * length, "the mapping")


def as_it_is(address, length):
    return [(address, length)]


def moved(address, length):
    place = call("mmap", 0, length, 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
    return [(call("mremap", address, length, length, MREMAP_TO, place), length)]


def cut_up(address, length):
    """One page is unmapped, one is moved, and one is read-only for a while."""
    call("munmap", address + PAGE, PAGE)
    call("mprotect", address + 4 * PAGE, PAGE, mmap.PROT_READ)
    call("mprotect", address + 4 * PAGE, PAGE, READ_WRITE)
    rest = address + 3 * PAGE, length - 3 * PAGE
    return [(address, PAGE), *moved(address + 2 * PAGE, PAGE), rest]


def unbind():
    write(f"{CXGB4}/unbind", name := driver.pci_name())
    cleanup.callback(write, f"{CXGB4}/bind", name)


def remove():
    write(f"/sys/bus/pci/devices/{driver.pci_name()}/remove", 1)
    cleanup.callback(write, "/sys/bus/pci/rescan", 1)


def unload():
    """rmmod is refused for as long as the process has the device."""
    unbind()
    run("rmmod", "iw_cxgb4")
    cleanup.callback(run, "modprobe", "iw_cxgb4")


def take_device(way):
    for step in programs.rping, driver.bring_up:
        cleanup.callback(step)
    Call(way).finish()
    check(not driver.present(), "the device is still there")


def shared_bytes():
    """Of shared memory in this process's page tables. A ring's own pages do not count."""
    return int(re.findall(r"RssShmem:\s+(\d+)", read("/proc/self/status"))[0]) * 1024


def expect_ordinary(pieces, byte):
    """For a process that had the rings in its page tables, and has not touched them since."""
    before = shared_bytes()
    for address, length in pieces:
        same(ctypes.string_at(address, length), bytes([byte]) * length, "what the ring has left")
    kept = sum(length for _, length in pieces) - (shared_bytes() - before)
    check(kept <= 0, f"{kept} bytes of the rings are still mapped")
    free_memory_is_apart(pieces)


def outlive(end, entries=ENTRIES):
    fd, _ = open_context()
    cqs, pieces = [new_cq(fd, entries) for _ in range(3)], []
    for cq, change in zip(cqs, (as_it_is, moved, cut_up), strict=True):
        ctypes.memset(address := map_ring(fd, cq), 0xA5, cq.bytes)
        pieces += change(address, cq.bytes)
    left = 0xA5 if end in (unbind, remove, unload) else 0

    def inherit():
        os.close(fd)
        for address, length in pieces:
            same(ctypes.string_at(address, length), b"\xa5" * length, "the child's ring")
        pause()
        expect_ordinary(pieces, left)

    child = Process(inherit)
    child.wait_until_stopped()
    if left:
        take_device(end)
    else:
        end(fd, cqs)
    child.finish()
    # The two still share it.
    expect_ordinary(pieces, 0x5A)


def destroy(fd, cqs):
    for cq in cqs:
        destroy_cq(fd, cq)


def close(fd, _):
    os.close(fd)


for name, end in (
    ("its queue", destroy),
    ("its file", close),
    ("unbinding cxgb4", unbind),
    ("PCI remove", remove),
    ("the module", unload),
):
    case(f"moved, cut up and inherited, a mapping outlives {name}", end, ours=True)(outlive)


def choose(path, value):
    cleanup.callback(write, path, re.findall(r"\[(\w+)\]", read(path))[0])
    write(path, value)


def only_small_pages(path, value):
    choose(path, value)
    fd, _ = open_context()
    cq = new_cq(fd, MOST_ENTRIES)
    huge_size = int(read(f"{HUGE}/hpage_pmd_size"))
    room = call("mmap", 0, cq.bytes + huge_size, 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
    aligned = room + -room % huge_size
    address = call("mremap", map_ring(fd, cq), cq.bytes, cq.bytes, MREMAP_TO, aligned)
    destroy_cq(fd, cq)
    for advice in mmap.MADV_HUGEPAGE, mmap.MADV_DONTNEED, MADV_COLLAPSE:
        with suppress(OSError):
            call("madvise", address, cq.bytes, advice)
    before = shared_bytes()
    ctypes.memset(address, 1, 1)
    equal(shared_bytes() - before, PAGE, "the bytes that one write has brought in")
    call("munmap", address + 2 * PAGE, PAGE)


for path, value in (
    (HUGE_SHMEM, "always"),
    (HUGE_SHMEM, "advise"),
    (HUGE_SHMEM, "force"),
    (f"{HUGE}/hugepages-64kB/shmem_enabled", "always"),
):
    name = f"no huge pages follow a ring: {path.removeprefix(f'{HUGE}/')} is {value}"
    case(name, path, value, when=HUGE_PAGES, ours=True)(only_small_pages)


@case("a copy is made while huge pages are forced", when=HUGE_PAGES, ours=True)
def huge():
    choose(HUGE_SHMEM, "force")
    outlive(unload, MOST_ENTRIES)


@case("the library completes and flushes its requests after rmmod", ours=True)
def flushes():
    a, b = pair(USER)
    exchange(a, b)
    done, undone = b.receive(8), b.receive(8)
    message = a.buffer(8)
    a.complete(send(message.id, message))
    take_device(unload)
    b.expect(done.id)
    b.expect(undone.id, status=Status.FLUSHED)


@case("the end of a ring leaves the others of its context mapped", ours=True)
def neighbours():
    fd, _ = open_context()
    cqs = [new_cq(fd, entries) for entries in (ENTRIES, ENTRIES, ENTRIES, MOST_ENTRIES, ENTRIES)]
    rings = [(map_ring(fd, cq), cq.bytes) for cq in cqs]
    for address, length in rings:
        ctypes.memset(address, 0xA5, length)
    for index in 1, 3:
        destroy_cq(fd, cqs[index])
        expect_ordinary([rings[index]], 0)
    for address, length in rings[::2]:
        same(ctypes.string_at(address, length), b"\xa5" * length, "a ring that is in use")
    destroy(fd, cqs[::2])
    expect_ordinary(rings[::2], 0)


@case("a mapping cannot be grown, doubled or pointed elsewhere", ours=True)
def fixed():
    fd, _ = open_context()
    cq = new_cq(fd)
    with fails_with(EINVAL, "mapping it privately"):
        call("mmap", 0, cq.bytes, READ_WRITE, mmap.MAP_PRIVATE, fd, cq.key)
    address = map_ring(fd, cq)
    with fails_with(EFAULT, "growing it"):
        call("mremap", address, cq.bytes, 2 * cq.bytes, 1)
    with fails_with(EFAULT, "doubling it"):
        call("mremap", address, 0, cq.bytes, 1)
    with fails_with(EACCES, "mapping its file again"):
        call("remap_file_pages", address, PAGE, 0, 1, 0)
    with fails_with(ENXIO, "opening its file"):
        os.open(f"/proc/self/map_files/{address:x}-{address + cq.bytes:x}", os.O_RDWR)


@case("a queue is destroyed while another thread maps it", ours=True, seconds=400)
def racing():
    fd, _ = open_context()
    mapped = 0
    for turn in range(60):
        cq, start = new_cq(fd, 8000), threading.Barrier(2)

        def end(cq=cq, start=start, turn=turn):
            start.wait()
            # The moment moves from before the other thread's call to after it.
            for _ in range(turn):
                os.sched_yield()
            destroy_cq(fd, cq)

        ending = Call(end)
        start.wait()
        try:
            address = map_ring(fd, cq)
        except OSError as error:
            equal(error.errno, EINVAL, "the error of a late mmap")
            continue
        finally:
            ending.finish()
        mapped += 1
        before = shared_bytes()
        ctypes.string_at(address, 1)
        check(shared_bytes() > before, "the ring is still mapped")
        call("munmap", address, cq.bytes)
    note(f"{mapped} were mapped in time")
    check(mapped, "none was mapped in time")


main()
