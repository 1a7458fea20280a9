# SPDX-License-Identifier: GPL-2.0
"""What the driver shows of its QPs, and what differs between the chips."""

import os
import re
from typing import NamedTuple

from . import driver
from .kernel_verbs import KernelVerbs
from .util import ARCH, CHIP, EMULATOR_ARGS, Failure, read, wait_for
from .verbs import Qp
from .work import QpShape

# What the emulated firmware reports: the guest's --capabilities, or what is usual for the chip.
_USUAL = {
    "t4": "none",
    "t5": "dsgl,tpte-request,write-completion",
    "t6": "dsgl,tpte-request,write-completion,write-immediate,srq",
}
_REPORTED = (os.environ.get("T4_CAPABILITIES") or _USUAL[CHIP]).split(",")
# No driver uses these two on T4, whatever its firmware says.
DSGL = "dsgl" in _REPORTED and CHIP != "t4"
WRITE_COMPLETION = "write-completion" in _REPORTED and CHIP != "t4"
TPTE_REQUEST = "tpte-request" in _REPORTED
WRITE_WITH_IMM = "write-immediate" in _REPORTED
SRQ = "srq" in _REPORTED
ON_CHIP_MEMORY = CHIP == "t4" and "--on-chip-queues" in EMULATOR_ARGS
USERS_COMBINE_WRITES = ARCH == "x86_64"
ON_CHIP_QUEUES = ON_CHIP_MEMORY and USERS_COMBINE_WRITES

_ROW = re.compile(
    r"(?:rc )?qp sq id (\d+) s?rq id \d+ state (\d+) onchip (\d+)(?: ep tid (\d+) state \d+ \S+)?"
)


class Row(NamedTuple):
    number: int
    state: int
    on_chip: bool
    tid: int | None


def _parse(line: str) -> Row:
    if not (match := _ROW.fullmatch(line)):
        raise Failure(f"malformed row in qps: {line!r}")
    number, state, on_chip, tid = match.groups()
    return Row(int(number), int(state), on_chip != "0", int(tid) if tid else None)


def rows() -> list[Row]:
    return [_parse(line) for line in read(driver.debugfs("qps")).rstrip("\0").splitlines()]


def row(qp: Qp) -> Row:
    return next(row for row in rows() if row.number == qp.number)


def tid(qp: Qp) -> int:
    """The adapter's id of the QP's connection."""
    number = row(qp).tid
    assert number is not None
    return number


def wait_until_unbound(qp: Qp) -> None:
    wait_for(lambda: row(qp).tid is None, "the QP to lose its connection")


def use_kernel_queue_ids(qps: int = 12) -> None:
    """A set-up: the C driver never frees kernel queue ids, so take enough before leaks count."""

    def in_use() -> int:
        return driver.stats()["QID"][1]

    before, verbs = in_use(), KernelVerbs()
    pd, _ = verbs.alloc_pd()
    for _ in range(qps):
        cq, _ = verbs.create_cq(1)
        verbs.create_qp(pd, (cq, cq), 0, QpShape())
    verbs.close()
    # Our driver, which has this file, frees a CQ's id only after the verb has returned.
    if os.path.exists(driver.debugfs("health")):
        wait_for(lambda: in_use() <= before, "the queue ids to be freed")
