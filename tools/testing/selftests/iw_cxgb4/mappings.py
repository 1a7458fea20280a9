#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""What a user maps: keys, the status page, 32-byte CQEs and on-chip send queues."""

import ctypes
import mmap
import os
import re
import signal
import struct
from collections import Counter
from errno import EINVAL, EPERM
from itertools import pairwise

from lib import adapter, driver, queues
from lib.commands import CQE_64_BYTES, create_cq, destroy_cq, map_key, open_context
from lib.ktap import case, main
from lib.util import CHIP, NOBODY, check, equal, fails_with
from lib.util import read as read_file
from lib.verbs import KERNEL, USER, Qp, consumer, exchange, pair, read, same, send
from lib.work import PAGE, QpShape, Status


@case("a key maps once, at its exact length, in its own context")
def keys():
    (fd, _), (other, _) = open_context(), open_context()
    cq = create_cq(fd)
    for key, length in (cq.key, cq.bytes), (cq.doorbell_key, PAGE):
        for wrong in {length - PAGE, length + PAGE} - {0}:
            with fails_with(EINVAL, f"mapping {wrong} bytes of {length}"):
                map_key(fd, key, wrong)
        with fails_with(EINVAL, "mapping in another context"):
            map_key(other, key, length)
        map_key(fd, key, length).close()
        with fails_with(EINVAL, "mapping again"):
            map_key(fd, key, length)
    with fails_with(EINVAL, "mapping a key that was never given"):
        map_key(fd, 1 << 30, PAGE)


@case("keys are no addresses, and go with their object", ours=True)
def opaque_keys():
    fd, status_key = open_context()
    cqs = [create_cq(fd) for _ in range(4)]
    given = [status_key, *(key for cq in cqs for key in (cq.key, cq.doorbell_key))]
    equal(len(set(given)), len(given), "distinct keys")
    check(all(key % PAGE == 0 and key < 1 << 44 for key in given), f"keys: {given}")
    check(any(b - a != PAGE for a, b in pairwise(given)), f"keys step by a page: {given}")
    destroy_cq(fd, cqs[0])
    with fails_with(EINVAL, "mapping a CQ that is gone"):
        map_key(fd, cqs[0].key, cqs[0].bytes)


@case("a ring starts zeroed, and its mapping never shows a later one", ours=True)
def ring_lifetime():
    fd, _ = open_context()
    cq = create_cq(fd)
    ring = map_key(fd, cq.key, cq.bytes)
    same(ring[:], bytes(cq.bytes), "a new ring")
    destroy_cq(fd, cq)
    ring[:] = b"\xa5" * cq.bytes
    for later in [create_cq(fd) for _ in range(8)]:
        same(map_key(fd, later.key, later.bytes)[:], bytes(later.bytes), "a later ring")
    same(ring[:], b"\xa5" * cq.bytes, "the first ring")


@case("the status page is read-only, and names the ranges of ids")
def status_page():
    fd, key = open_context()
    with fails_with(EPERM, "mapping it for writing"):
        map_key(fd, key, PAGE)
    fd, key = open_context()
    page = map_key(fd, key, PAGE, mmap.PROT_READ)
    off, write_completion, *ranges = struct.unpack_from("BBQQQQ", page)
    equal((off, write_completion), (0, queues.WRITE_COMPLETION), "flags")
    equal(ranges[1::2], [driver.stats()["QID"][0]] * 2, "sizes")
    check(create_cq(fd).id - ranges[2] in range(ranges[3]), "a CQ's id is outside the range")


@case("an old library gets 32-byte CQEs, and they carry traffic")
def short_cqes():
    fd, _ = open_context()
    # Rings are whole pages, and this many fill one, or two.
    entries = 100 * PAGE // 4096
    long, short = create_cq(fd, entries=entries), create_cq(fd, b"", entries)
    equal((long.flags, short.flags), (CQE_64_BYTES, 0), "flags")
    equal(short.bytes * 2, long.bytes, "bytes of the ring")

    # The choice sticks to the context, and today's library then follows it.
    create_cq(consumer(USER).user.command_fd, private=b"")
    trace = adapter.Trace()
    a, b = pair(USER)
    equal({m["iqesize"] for m in trace.all("RI_RES", restype=2)}, {1}, "sizes of a CQE")
    source, sink = b.region(64), a.region(64)
    for _ in range(150):
        inbox = b.receive(8)
        a.post(send(1, sink.part(0, 8)), read(2, source, sink))
        a.expect(1, 2)
        b.expect(inbox.id)
    same(sink.get(), source.get(), "what was read")
    inbox = a.receive(8)
    a.move_to("ERR")
    a.expect(inbox.id, status=Status.FLUSHED)


def memory_types():
    """What x86 has on record about the mappings of single pages of devices."""
    rows = read_file("/sys/kernel/debug/x86/pat_memtype_list")
    found = re.findall(r"0x(\w+)-0x(\w+)\] (\S+)", rows)
    return Counter(kind for start, end, kind in found if int(end, 16) - int(start, 16) <= PAGE)


def refuses_unaligned_read(page):
    """On arm64 that tells device memory from memory in which writes are combined."""
    if (child := os.fork()) == 0:
        os._exit(ctypes.c_uint32.from_buffer(page, 1).value & 0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGBUS


# The C driver takes all of a T4's BAR2 for on-chip queues if there is no memory for those.
C_COMBINES_ON_T4 = CHIP == "t4" and queues.USERS_COMBINE_WRITES and not queues.ON_CHIP_MEMORY


@case("a user's doorbell combines writes only on x86, from T5 on", ours=C_COMBINES_ON_T4)
def doorbell_type():
    fd, _ = open_context()
    cq = create_cq(fd)
    if queues.USERS_COMBINE_WRITES:
        before = memory_types()
        with map_key(fd, cq.doorbell_key, PAGE):
            expected = "uncached-minus" if CHIP == "t4" else "write-combining"
            equal(list(memory_types() - before), [expected], "the type of the page")
    else:
        page = map_key(fd, cq.doorbell_key, PAGE)
        check(refuses_unaligned_read(page), "the page is not device memory")


@case("a ring still carries traffic after mprotect")
def protected():
    driver.set_parameters(ocqp_support=0)
    a, b = pair(USER)
    exchange(a, b)
    rings = re.findall(r"(\w+)-(\w+) .w-s .*(?:/rdma|/uverbs)", read_file("/proc/self/maps"))
    check(len(rings) >= 6, f"only {len(rings)} rings and doorbells are mapped")
    for start, end in ((int(start, 16), int(end, 16)) for start, end in rings):
        for protection in mmap.PROT_READ, mmap.PROT_READ | mmap.PROT_WRITE:
            place = ctypes.c_void_p(start), ctypes.c_size_t(end - start)
            equal(ctypes.CDLL(None).mprotect(*place, protection), 0, "mprotect")
    for _ in range(20):
        exchange(a, b)


def on_chip_bytes():
    return driver.stats()["OCQPMEM"][1]


@case("a privileged user's send queue is on the chip", when=queues.ON_CHIP_QUEUES, ours=True)
def on_chip():
    a, b = pair(USER, QpShape(7, 7))
    equal([queues.row(qp).on_chip for qp in (a, b)], [True, True], "on the chip")
    check(on_chip_bytes(), "OCQPMEM is unused")
    for _ in range(50):
        exchange(a, b)
    equal(queues.row(Qp(KERNEL)).on_chip, False, "a kernel QP on the chip")


@case("only x86 uses the chip's memory for send queues", when=queues.ON_CHIP_MEMORY, ours=True)
def architectures():
    a, b = pair(USER, QpShape(7, 7))
    equal(queues.row(a).on_chip, os.uname().machine == "x86_64", "on the chip")
    exchange(a, b)


@case("an unprivileged user's send queue is in host memory", ours=True)
def unprivileged():
    consumer(USER)
    os.seteuid(NOBODY)
    a = Qp(USER)
    os.seteuid(0)
    equal((queues.row(a).on_chip, on_chip_bytes()), (False, 0), "use of the chip's memory")


@case("ocqp_support=0 keeps send queues in host memory")
def switched_off():
    driver.set_parameters(ocqp_support=0)
    a, b = pair(USER)
    equal((queues.row(a).on_chip, on_chip_bytes()), (False, 0), "use of the chip's memory")
    exchange(a, b)


main(queues.use_kernel_queue_ids)
