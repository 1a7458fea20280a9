#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Our driver sends the adapter what the C driver sends, scenario by scenario."""

from lib import adapter, queues
from lib.compare import Allowance, Scenario, same_messages
from lib.ktap import case, main
from lib.util import CHIP, FW_OFFLOAD, SIW, cleanup, equal, wait_for
from lib.verbs import USER, exchange, pair

TERMINATE_CODE = Allowance(
    "A Terminate with the code that fits an asynchronous error",
    "RI_TERMINATE layer=0 etype=0 ecode=0 -> layer=* etype=* ecode=*",
)
ON_CHIP = Allowance(
    "A send queue in T4's own memory",
    "RI_RES restype=0 onchip=0 fbmax=3 -> onchip=1 fbmax=2",
)
# libcxgb4 rings such doorbells too, on either driver.
EMPTY_DOORBELL = Allowance(
    "No doorbell from the kernel that adds no slots",
    "DOORBELL pidx=0 -> ignored",
)
SPARE_PAGE = Allowance(
    "A second address of 0 in a fast registration of one page with its TPT entry",
    "FAST_REG_TPTE -> spare_page=0",
)
ONE_WAIT = Allowance(
    "A region's page list and its entry, of which only the last write asks for a reply",
    "PBL_WRITE compl=1 -> compl=* cookie=*",
)
LARGE_PAGES = [
    Allowance("A region with pages of 2 MiB", rule)
    for rule in ("TPT_WRITE page_shift=0 -> page_shift=*", "PBL_WRITE -> ignored")
]
# These hold in every scenario.
EVERYWHERE = (ONE_WAIT,)

SRQ_CASES = "in turn", "out of order", "last", "cached"


def compared(name, program, *words, when=True, on_chip=False, **options):
    """With memory for on-chip queues, the C driver can run only scenarios that are made for it."""
    scenario = Scenario(program, words, **options)
    applies = when and on_chip == queues.ON_CHIP_QUEUES
    case(name, scenario, EVERYWHERE, when=applies, seconds=900)(same_messages)


def connections(name, *scenario, **options):
    """Without doorbells: in rping, timing decides how many CQEs each write to GTS returns."""
    compared(f"connections: {name}", *scenario, **options)


def verbs(name, *scenario, **options):
    compared(f"verbs: {name}", *scenario, doorbells=True, **options)


connections("rping by each path", "rping_paths.py")
connections("active opens", "open_active.py")
connections("passive opens", "open_passive.py", when=FW_OFFLOAD)
connections("addresses", "addresses.py")
connections("closing", "closing.py")
connections("parameters", "parameters.py", " in ", "depth")
connections("with siw", "siw.py", "rping", "rdma_client", when=SIW)
connections("MPA start-up", "mpa.py", "short", "terms", when=SIW)

verbs("work requests", "work_requests.py", allowed=[EMPTY_DOORBELL])
# Without SRQs only a user's case sends anything to compare.
verbs("shared receive queues", "shared_rq.py", "user: a chip", *SRQ_CASES)
verbs("short CQEs", "mappings.py", "32-byte")
verbs("regions", "region_shapes.py", "each", "within", "awaited")
verbs("huge pages", "region_shapes.py", "huge", allowed=LARGE_PAGES)
verbs("errors", "errors.py", allowed=[TERMINATE_CODE])
verbs("flushes", "flush.py")
verbs("stops", "endings.py", allowed=[TERMINATE_CODE])
verbs("a full FIFO", "doorbells.py", "FIFO", when=CHIP == "t4", allowed=[EMPTY_DOORBELL])
verbs("making on-chip queues", "on_chip.py", on_chip=True)
verbs(
    "work requests in on-chip queues",
    *("work_requests.py", "user:"),
    on_chip=True,
    c_parameters=["ocqp_support=0"],
    allowed=[ON_CHIP],
)

for protocol in "NVMe-oF", "NFS", "iSER":
    compared(
        f"storage: {protocol}",
        *("storage_life.py", protocol),
        forms=True,
        doorbells=True,
        allowed=[SPARE_PAGE] * queues.TPTE_REQUEST,
    )


@case("verbs: the trace has doorbells and writes to GTS only on request")
def traced():
    a, b = pair(USER)
    cleanup.callback(adapter.t4ctl, "set", "trace-doorbells", "off")

    def registers_written(state):
        adapter.t4ctl("set", "trace-doorbells", state)
        trace = adapter.Trace()
        a.cq.arm()
        exchange(a, b)
        wait_for(lambda: trace.lines("CQE"), "the trace to show the exchange")
        return [message.queue.split(":")[0] for message in trace.all("GTS", "DOORBELL", "PUSH")]

    equal(registers_written("off"), [], "lines by default")
    equal(registers_written("on"), ["gts", "db", "db"], "lines on request")


main()
