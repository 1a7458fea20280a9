#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""What an unprivileged user gets wrong is refused or harmless, and another user notices nothing."""

import ctypes
import mmap
import os
import time
from contextlib import suppress
from errno import E2BIG, EFAULT, EINVAL, ENOMEM, ENOSPC, EPERM

from lib import adapter, cm, commands, driver, programs, queues, reckless, verbs
from lib.commands import NEW_CONTEXT, NEW_PD, create_cq, destroy_cq, map_key, open_context
from lib.ktap import Process, case, main, pause
from lib.util import IPV4, NOBODY, check, equal, fails_with, seeded, settles, wait_for
from lib.verbs import USER, Qp, exchange, pair, same
from lib.work import PAGE

HUGE = (1 << 16, 1 << 24, (1 << 31) - 1, 1 << 31, (1 << 32) - 1)
REFUSALS = (E2BIG, EFAULT, EINVAL, ENOMEM, ENOSPC, EPERM)


class Bystander:
    """Root's connection, in another process, with a message before and after the mistakes."""

    def __init__(self):
        shared = mmap.mmap(-1, PAGE)

        def body():
            a, b = pair(USER)
            exchange(a, b)
            shared[:4] = a.number.to_bytes(4)
            pause()
            exchange(a, b)
            exchange(b, a)
            for qp in a, b:
                equal((qp.state(), qp.events()), ("RTS", []), "the bystander's QP")
                qp.id.expect_nothing()

        self.process = Process(body)
        self.process.wait_until_stopped()
        self.qp = int.from_bytes(shared[:4])


def careless(name, **options):
    """Declares body(bystander) as a case that runs without privileges."""

    def declare(body):
        def run():
            bystander = Bystander()
            Process(lambda: (cm.choose_ports("nobody"), body(bystander)), NOBODY).finish()
            bystander.process.finish()
            programs.rping()

        case(name, ours=True, **options)(run)

    return declare


def refused(step):
    try:
        step()
    except OSError as error:
        check(error.errno in REFUSALS, f"an odd refusal: {error}")
        return True
    return False


def basics():
    """A context, a PD and a CQ."""
    fd, _ = open_context()
    return fd, NEW_PD.run(fd)[0], create_cq(fd).handle


def address_of(memory):
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))


@careless("zero and huge sizes")
def sizes(_):
    fd, pd, cq = basics()
    memory = mmap.mmap(-1, PAGE)
    start = address_of(memory)
    too_much = [commands.new_cq(size) for size in HUGE]
    too_much += [commands.new_cq(vector=size) for size in HUGE]
    too_much += [commands.new_mr(pd, start, size) for size in (1 << 32, 1 << 40, (1 << 64) - 1)]
    too_much += [commands.new_mr(pd, (1 << 64) - PAGE, 2 * PAGE), commands.new_mr(pd, 0, PAGE)]
    too_much += [commands.new_srq(pd, *shape) for n in HUGE for shape in ((n, 1), (1, n))]
    harmless = [commands.new_cq(0), commands.new_mr(pd, start, 0), commands.new_srq(pd, 0, 0)]
    harmless.append(commands.new_qp(pd, cq, (0,) * 5))
    for place in range(5):
        for size in HUGE:
            capacity = tuple(size if n == place else 1 for n in range(5))
            # The numbers of SGEs size nothing, and are checked when a request is posted.
            (harmless if place in (2, 3) else too_much).append(commands.new_qp(pd, cq, capacity))
    for command in too_much:
        check(refused(lambda command=command: command.run(fd)), f"{command} was accepted")
    for command in harmless:
        refused(lambda command=command: command.run(fd))
    exchange(*pair(USER))


def with_responses():
    """Each command that has a response of the driver's, and a function for its file."""
    fd, pd, cq = basics()
    yield NEW_CONTEXT, commands.open_file
    for command in NEW_PD, commands.new_cq(), commands.new_qp(pd, cq):
        yield command, lambda: fd
    if queues.SRQ:
        yield commands.new_srq(pd), lambda: fd


@careless("short response buffers")
def short_responses(_):
    memory = mmap.mmap(-1, PAGE)
    for command, file in with_responses():
        for room in range(0, command.response.size, 4):
            memory[:] = b"\xa5" * PAGE
            refused(lambda c=command, f=file, n=room: c.send(f(), address_of(memory), n))
            same(memory[room:], b"\xa5" * (PAGE - room), f"what follows {room} bytes")


@careless("unwritable response buffers")
def unwritable_responses(_):
    memory = mmap.mmap(-1, 2 * PAGE)
    edge = address_of(memory) + PAGE
    equal(ctypes.CDLL(None).mprotect(ctypes.c_void_p(edge), PAGE, mmap.PROT_READ), 0, "mprotect")
    for command, file in with_responses():
        size = command.response.size
        for writable in range(0, size - 4, 4):
            with fails_with(EFAULT, f"{command} with {writable} writable bytes"):
                command.send(file(), edge - writable, size)


@careless("wrong, reused and stale mmap keys")
def keys(_):
    (fd, status), (other, _) = open_context(), open_context()
    cq, gone = create_cq(fd), create_cq(fd)
    destroy_cq(fd, gone)
    map_key(fd, cq.key, cq.bytes)
    wrong = [(fd, cq.key, cq.bytes), (fd, cq.doorbell_key, 2 * PAGE)]
    # The page after a key may be another key.
    wrong += [(fd, key, PAGE) for key in {cq.key + PAGE} - {cq.doorbell_key}]
    wrong += [(other, cq.doorbell_key, PAGE), (fd, status, PAGE)]
    wrong += [(fd, gone.key, gone.bytes), (fd, gone.doorbell_key, PAGE)]
    wrong += [(fd, key, PAGE) for key in (1 << 32, 1 << 44, (1 << 62) - PAGE)]
    for mistake in wrong:
        check(refused(lambda mistake=mistake: map_key(*mistake)), f"{mistake} was mapped")
    map_key(fd, cq.doorbell_key, PAGE)


@careless("mappings that are kept after their queue and its file have gone")
def kept_mappings(_):
    fd, _ = open_context()
    cq = create_cq(fd)
    ring, doorbell = map_key(fd, cq.key, cq.bytes), map_key(fd, cq.doorbell_key, PAGE)
    destroy_cq(fd, cq)
    os.close(fd)
    ring[:] = b"\xff" * cq.bytes
    a, b = pair(USER)
    for _ in range(20):
        exchange(a, b)
    same(ring[:], b"\xff" * cq.bytes, "the old ring")
    page = cq.id & ~cq.id_mask
    check(all(qp.number & ~cq.id_mask != page for qp in (a, b)), "a mapped doorbell page was lent")
    doorbell.close()


class Number:
    """Stands for a QP that the caller does not have."""

    def __init__(self, number):
        self.number = number


@careless("an unknown or busy QP number")
def qp_numbers(bystander):
    a, b = pair(USER)
    listener = cm.listen()
    for number in 0, 77, 1 << 23, (1 << 32) - 1, a.number, bystander.qp:
        with fails_with(EINVAL, f"connecting QP {number}"):
            verbs.start_connecting(Number(number), listener.port)
    for number in 77, b.number, bystander.qp:
        # A client that is reset tries again, and that request must not meet the next round.
        listener = cm.listen()
        cm.connect(IPV4[0], listener.port)
        with fails_with(EINVAL, f"accepting with QP {number}"):
            verbs.accept(listener, Number(number))
        cm.destroy_all(a.id, b.id)
    exchange(a, b)


@careless("fork")
def forks(_):
    a, b = pair(USER)
    exchange(a, b)
    Process(lambda: None, NOBODY).finish()
    exchange(a, b)

    # A child that keeps the file and the rings while its parent destroys the queues.
    def outlive():
        pause()
        with suppress(OSError):
            a.cq.poll()

    child = Process(outlive, NOBODY)
    child.wait_until_stopped()
    exchange(b, a)
    for qp in a, b:
        qp.destroy()
    child.finish()
    exchange(*pair(USER))


def busy(name):
    cm.choose_ports(name)
    pd, cq = verbs.Pd(USER), verbs.Cq(USER)
    pause()
    while True:
        a, b = verbs.connect(Qp(USER, pd=pd, cq=cq), Qp(USER, pd=pd, cq=verbs.Cq(USER)))
        a.region(PAGE)
        exchange(a, b)
        cm.close(a.id, b.id)
        for each in a, b, a.id, b.id:
            each.destroy()


@case("SIGKILL at 60 random moments", 60, ours=True, seconds=1200)
@case("a slice of SIGKILL at random moments", 3, ours=True)
def killed(rounds):
    bystander, choose = Bystander(), seeded()
    before = driver.holdings() + adapter.leaks()
    for turn in range(rounds):
        trace = adapter.Trace()
        victim = Process(lambda turn=turn: busy(f"victim {turn}"), NOBODY)
        victim.wait_until_stopped()
        victim.go_on()
        # Counted in messages, so that a seed means the same moment on a slower machine.
        wanted = choose.randrange(10, 140)
        while len(trace.lines(r"\w+")) < wanted:
            check(victim.is_running(), "the victim has ended by itself")
            time.sleep(0.002)
        victim.kill()
        settles(lambda: driver.holdings() + adapter.leaks(), before, f"after round {turn}")
    bystander.process.finish()
    programs.rping()


@case("reckless threads under signals, killed 12 times", 12, ours=True, seconds=1200)
def reckless_threads(rounds):
    bystander, choose = Bystander(), seeded()
    before = driver.holdings() + adapter.leaks()
    for turn in range(rounds):
        threads = reckless.Threads(choose.getrandbits(32))
        victim, wanted = Process(threads.run, NOBODY), choose.randrange(2, 8)

        def far_enough(threads=threads, victim=victim, wanted=wanted):
            check(victim.is_running(), "the victim has ended by itself")
            return threads.fewest_rounds() >= wanted

        wait_for(far_enough, f"each thread to finish {wanted} rounds", 120)
        victim.kill()
        settles(lambda: driver.holdings() + adapter.leaks(), before, f"after round {turn}")
    bystander.process.finish()
    programs.rping()


main()
