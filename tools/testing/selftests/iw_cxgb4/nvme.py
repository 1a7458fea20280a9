#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""NVMe over RDMA through the adapter's loopback keeps its data, whatever ends the connection."""

import random

from lib import adapter, driver, kernel, nvme, queues
from lib.adapter import t4ctl
from lib.ktap import case, main
from lib.util import CHIP, IPV4, IPV6, check, cleanup, equal, settles

INTERNAL_ERR = 0x1F


def start(address=IPV4[0], io_queues=2):
    # The RDMA core pools a kernel consumer's CQs until the device goes.
    cleanup.callback(driver.load)
    cleanup.callback(settles, still_held, [], "what the connections have left")
    nvme.serve(address)
    return nvme.Host(address, io_queues)


def still_held():
    stats = driver.stats()
    pools = [name for name in driver.POOLS if name != "QID" and stats[name][1]]
    return [*pools, *driver.eps(), *queues.rows()]


def verify(host, mebibytes, progress=None):
    # Fresh each time, because the RAM disk keeps the last case's data.
    seed = random.SystemRandom().getrandbits(32)
    written = nvme.fill(host.disk, mebibytes, seed, progress)
    equal(nvme.checksum(host.disk, mebibytes), written, f"checksum read back (seed {seed})")
    equal(nvme.checksum(nvme.BACKING, mebibytes), written, f"the target's checksum (seed {seed})")


@case("a slice over IPv6", IPV6[0], 4)
@case("64 MiB", IPV4[0], 64, seconds=900)
def plain(address, mebibytes):
    log = kernel.Log()
    verify(start(address), mebibytes)
    equal(log.matching("error recovery|failed"), [], "trouble in the log")


def abort(host_qp, _):
    return "abort", f"qp:{host_qp}"


def host_error(host_qp, _):
    return "error", f"qp:{host_qp}", INTERNAL_ERR


def target_error(_, target_qp):
    return "error", f"qp:{target_qp}", INTERNAL_ERR


def overrun(host_qp, _):
    return "overrun", f"qp:{host_qp}"


FAULTS = (
    ("an abort", abort, None, False),
    ("an error of the host's QP", host_error, r"INTERNAL|status 0x1f", False),
    ("an error of the target's QP", target_error, r"INTERNAL|status 0x1f", False),
    ("a CQ overrun", overrun, r"CQ \d+.*overr[au]n", True),
)


def interrupted(fault, cause, mebibytes):
    kernel.wait_for_room_in_log()
    trace, log = adapter.Trace(), kernel.Log()
    host = start(io_queues=1)
    numbers = {row.tid: row.number for row in queues.rows()}
    ends = [numbers[trace.all("RI_INIT", initiator=side)[-1]["tid"]] for side in (1, 0)]

    def progress(block):
        if block == mebibytes // 2:
            t4ctl("after", nvme.MIB // 3, *fault(*ends))

    verify(host, mebibytes, progress)
    equal(len(log.matching("Successfully reconnected")), 1, "reconnections")
    equal(host.state(), "live", "the controller's state")
    check(not cause or log.matching(cause), f"the log does not say why: {log.lines()}")


for name, fault, cause, ours in FAULTS:
    title = f"64 MiB, with {name} in the middle of the writes"
    case(title, fault, cause, 64, ours=ours, seconds=900)(interrupted)


@case("16 MiB, with doorbells dropped throughout", when=CHIP == "t4", seconds=600)
def dropped_doorbells():
    log, host = kernel.Log(), start()
    before = adapter.count("dropped")
    verify(host, 16, lambda block: t4ctl("doorbell", "drop", 1 + block % 3))
    check(adapter.count("dropped") - before >= 16, "too few doorbells were dropped")
    check(driver.stats()["DB DROP"][0], "no drop was counted")
    equal(log.matching("error recovery|timeout"), [], "trouble in the log")


main(driver.load)
