# SPDX-License-Identifier: GPL-2.0
"""Threads that misuse one process's verbs at random and at once, while signals interrupt them.

Any call may be refused. What counts is what the kernel and other users are left with.
"""

import ctypes
import mmap
import random
import signal
import struct
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from . import cm, commands, verbs
from .commands import DEREG_MR, DESTROY_CQ, DESTROY_QP, DESTROY_SRQ, Command
from .util import Call
from .verbs import USER, Qp
from .work import PAGE

WRONG_WORDS = (0, 1, 3, 255, 4097, 1 << 16, (1 << 31) - 1, (1 << 32) - 1)
# The calls of a round, for each thread but the one that connects.
CALLS = 20
# RESET is left out, because libcxgb4 then rings for requests that the adapter has had already.
STATES = ("INIT", "RTR", "RTS", "RTS", "RTS", "RTS", "SQD", "SQE", "ERR")
THREADS = 5


class Threads:
    """Make this before the fork, and call run() in the child."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._rounds = memoryview(mmap.mmap(-1, 4 * THREADS)).cast("I")

    def fewest_rounds(self) -> int:
        return min(self._rounds)

    def run(self) -> None:
        """Ends only if a thread fails."""
        cm.choose_ports(f"reckless {self._seed}")
        signal.signal(signal.SIGUSR1, lambda *_: None)
        connected, raw = ConnectedQps(), RawCommands()
        jobs = (
            (connected.replace, 1),
            (connected.post, CALLS),
            (connected.move, CALLS),
            (raw.make_or_destroy, CALLS),
            (raw.make_or_destroy, CALLS),
        )
        threads = [Call(partial(self._repeat, index, *job)) for index, job in enumerate(jobs)]
        while True:
            for thread in threads:
                if not thread.is_alive():
                    thread.finish()
                signal.pthread_kill(thread.ident or 0, signal.SIGUSR1)
            time.sleep(0.005)

    def _repeat(self, index: int, job: Callable[[random.Random], None], calls: int) -> None:
        choose = random.Random(self._seed + index)
        while True:
            for _ in range(calls):
                with suppress(OSError):
                    job(choose)
            self._rounds[index] += 1
            # Otherwise the threads that never block would keep the interpreter to themselves.
            time.sleep(0.02)


class ConnectedQps:
    """Connections of libibverbs and librdmacm. No QP is destroyed, as other threads may hold it."""

    def __init__(self) -> None:
        self._pd, self._cq = verbs.Pd(USER), verbs.Cq(USER, 4096)
        self._qps: list[Qp] = []
        self._connect()
        self._region = self._qps[0].region(PAGE)

    def _connect(self) -> None:
        active, passive = (Qp(USER, pd=self._pd, cq=self._cq) for _ in range(2))
        self._qps = [*self._qps[-2:], *verbs.connect(active, passive)]

    def replace(self, choose: random.Random) -> None:
        ending = choose.choice(self._qps[-2:]).id
        self._connect()
        choose.choice((ending.disconnect, ending.destroy))()

    def post(self, choose: random.Random) -> None:
        qp = choose.choice(self._qps)
        local, remote = (self._span(choose) for _ in range(2))
        qp.post_receives(verbs.receive(0, self._region))
        qp.post(choose.choice((verbs.send(1, local), verbs.write(1, remote, local))))
        self._cq.arm()
        self._cq.poll()

    def _span(self, choose: random.Random) -> verbs.Span:
        span = self._region.part(0, choose.randrange(PAGE))
        if choose.random() < 0.9:
            return span
        wrong = span.with_key(choose.choice(WRONG_WORDS)), span.part(PAGE - 1, 2)
        return choose.choice(wrong)

    def move(self, choose: random.Random) -> None:
        qp = choose.choice(self._qps)
        if choose.random() < 0.1:
            qp.move_to(choose.choice(STATES))
        else:
            qp.state()


class RawCommands:
    """One context, whose objects are made with a wrong word, mapped, and destroyed at any time."""

    def __init__(self) -> None:
        self._fd, _ = commands.open_context()
        self._pd = commands.NEW_PD.run(self._fd)[0]
        self._cq = commands.create_cq(self._fd).handle
        self._memory = ctypes.create_string_buffer(4 * PAGE)
        # For each object, the number of the command that destroys it, and its handle.
        self._objects: deque[tuple[int, int]] = deque(maxlen=16)
        self._mappings: deque[mmap.mmap] = deque(maxlen=8)

    def make_or_destroy(self, choose: random.Random) -> None:
        if self._objects and choose.random() < 0.5:
            # The object stays in the list, so that both threads can try to destroy it.
            commands.destroy(self._fd, *choose.choice(list(self._objects)))
            return
        memory = ctypes.addressof(self._memory), len(self._memory)
        destructor, command = choose.choice(
            (
                (DESTROY_CQ, commands.new_cq()),
                (DESTROY_QP, commands.new_qp(self._pd, self._cq)),
                (DESTROY_SRQ, commands.new_srq(self._pd)),
                (DEREG_MR, commands.new_mr(self._pd, *memory)),
            )
        )
        if choose.random() < 0.5:
            command = _with_wrong_word(command, choose)
        response = command.run(self._fd)
        self._objects.append((destructor, response[0]))
        if destructor == DESTROY_CQ:
            self._map(commands.CreatedCq(*response), choose)

    def _map(self, cq: commands.CreatedCq, choose: random.Random) -> None:
        key = choose.choice((cq.key, cq.key, cq.doorbell_key, cq.key + PAGE))
        length = choose.choice((cq.bytes, cq.bytes, PAGE, cq.bytes + PAGE))
        self._mappings.append(commands.map_key(self._fd, key, length))


def _with_wrong_word(command: Command, choose: random.Random) -> Command:
    arguments = bytearray(command.arguments)
    offset = choose.randrange(0, len(arguments), 4)
    struct.pack_into("I", arguments, offset, choose.choice(WRONG_WORDS))
    return command._replace(arguments=bytes(arguments))
