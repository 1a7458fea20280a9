# SPDX-License-Identifier: GPL-2.0
"""Cases for the rows of Documentation/differences.rst, which run on either driver.

    @row("A QP that has been flushed is connected again", c="ok", ours="EINVAL")
    def again():
        ...
        return outcome(lambda: connect(qp, peer))

A body does the same on both drivers, and returns what it has observed.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum
from functools import partial
from typing import NoReturn

from . import driver, ktap, queues
from .adapter import Trace
from .driver import TRACEFS
from .ktap import Process, case
from .util import (
    CHIP,
    FW_OFFLOAD,
    IOMMU,
    OURS,
    PATIENCE,
    SIW,
    Call,
    Failure,
    cleanup,
    equal,
    read,
    wait_for,
    write,
)
from .verbs import Cq

# Long enough for a driver that is expected to do nothing to show that it does something.
A_WHILE = 3.0

type Observer = Callable[..., object]


class Guest(Enum):
    """The options of the guest that a case needs."""

    USUAL = "--chip t6 --siw"
    T4 = "--fw-offload"
    T6_FIRMWARE = "--chip t6 --fw-offload"
    IOMMU_ON_CHIP = "--iommu --emulator-arg --on-chip-queues"


_IS_THIS = {
    Guest.USUAL: CHIP == "t6" and SIW and not FW_OFFLOAD,
    Guest.T4: CHIP == "t4" and FW_OFFLOAD and not queues.ON_CHIP_MEMORY,
    Guest.T6_FIRMWARE: CHIP == "t6" and FW_OFFLOAD,
    Guest.IOMMU_ON_CHIP: queues.ON_CHIP_QUEUES and IOMMU,
}


def row(
    subject: str,
    *args: object,
    c: object,
    ours: object,
    variant: str = "",
    guest: Guest = Guest.USUAL,
    repair: Callable[[], None] | None = None,
) -> Callable[[Observer], Observer]:
    """Declares that body(*args) returns c on the C driver, and ours on this one.

    subject: the row's first cell, without its markup.
    variant: tells the cases of one row apart.
    repair: undoes what the body has done to the device, once the body's process has closed it.
    """

    def declare(body: Observer) -> Observer:
        def compare() -> None:
            equal(body(*args), ours if OURS else c, "this driver" if OURS else "the C driver")

        name = f"{subject} [{variant}]" if variant else subject
        whole = partial(_and_repair, compare, repair) if repair else compare
        case(name, when=_IS_THIS[guest])(whole)
        return body

    return declare


def _and_repair(body: Callable[[], None], repair: Callable[[], None]) -> None:
    cleanup.callback(lambda: Process(queues.use_kernel_queue_ids).finish())
    cleanup.callback(repair)
    Process(body).finish()


def probe_again() -> None:
    """A repair that also resets the adapter."""
    driver.start_afresh()


def main() -> NoReturn:
    """The C driver keeps the kernel's queue ids, so enough are taken before leaks count."""
    ktap.main(queues.use_kernel_queue_ids)


def patience(expected: bool) -> float:
    """How long to wait for something that the loaded driver should do, or should not."""
    return PATIENCE if expected else A_WHILE


def happens(probe: Callable[[], object], expected: bool) -> bool:
    """Tells whether probe() becomes true. expected decides only how long that may take."""
    try:
        return bool(wait_for(probe, "it", patience(expected)))
    except Failure:
        return False


def returns(call: Call, expected: bool) -> str:
    return "returns" if happens(lambda: not call.is_alive(), expected) else "waits"


def completions(cq: Cq) -> list[tuple[int, str]]:
    """The id and the status of each completion that is waiting."""
    return [(done.id, done.status.name) for done in cq.poll()]


def broken_rules(trace: Trace) -> list[str]:
    """The names of the emulator's rules that have been broken."""
    return sorted({line.split()[2].rstrip(":") for line in trace.broken_rules()})


@contextmanager
def calls_of(function: str) -> Iterator[list[str]]:
    """After the body, the list has "task" or "softirq" for each call of a function of cxgb4."""
    contexts: list[str] = []
    write(f"{TRACEFS}/set_ftrace_filter", f"{function}:mod:cxgb4")
    write(f"{TRACEFS}/current_tracer", "function")
    try:
        yield contexts
        flags = re.findall(rf"\[\d+\] \S\S(\S)\S* +[\d.]+: {function} <-", read(f"{TRACEFS}/trace"))
        contexts += ("task" if flag == "." else "softirq" for flag in flags)
    finally:
        write(f"{TRACEFS}/current_tracer", "nop")
        write(f"{TRACEFS}/set_ftrace_filter", "")
