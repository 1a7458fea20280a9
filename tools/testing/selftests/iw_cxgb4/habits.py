#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""What the vendor profile does and the small one does not. Needs --profile vendor."""

import os
from errno import ETIMEDOUT
from glob import glob

from lib import adapter, cm, driver, network, programs, queues
from lib.adapter import t4ctl
from lib.ktap import case, main
from lib.util import CHIP, equal, read
from lib.verbs import USER, exchange, pair, send

FIRST_TID, TIDS = 64 if CHIP == "t6" else 0, 12288
CONN_TIMEDOUT, RTX_NEG_ADVICE = 30, 35


@case("the first TID and the last carry data")
def edges():
    driver.start_afresh()
    ends = pair(USER)
    equal([queues.tid(qp) for qp in ends], [FIRST_TID + TIDS - 1, FIRST_TID], "TIDs")
    exchange(*ends)
    cm.close(*(qp.id for qp in ends))


@case("the chip tells its temperature", when=CHIP != "t4")
def temperature():
    """Otherwise Linux asks again and again, and a port that comes up can miss the mailbox."""
    zones = map(os.path.dirname, glob("/sys/class/thermal/thermal_zone*/type"))
    ours = [zone for zone in zones if read(f"{zone}/type").startswith("cxgb4_")]
    equal([int(read(f"{zone}/temp")) for zone in ours], [55_000], "thousandths of a degree")


@case("bytes that follow a fini do not disturb the close")
def data_after_fini():
    a, b = pair(USER)
    inbox, tid, trace = b.receive(64), queues.tid(b), adapter.Trace()
    untouched = inbox.get()
    t4ctl("hold", "peer-close")
    b.id.disconnect()
    adapter.await_held("peer-close")
    a.complete(send(1, a.buffer(64)))
    trace.expect("RX_DATA", tid=tid)
    t4ctl("release")
    for qp in a, b:
        qp.id.expect("DISCONNECTED")
    equal(inbox.get(), untouched, "the buffer")
    equal(trace.all("ABORT_REQ"), [], "aborts")


@case("an unanswered SYN draws advice, and in the end times out")
def advice():
    trace = adapter.Trace()
    # Each try on a port without a wire lasts 10 s.
    client = cm.connect(network.neighbour("198.51.100.77", "eth1"), cm.free_port())
    equal(trace.expect("ACT_OPEN_RPL")["status"], RTX_NEG_ADVICE, "the first status")
    t4ctl("set", "syn-timeout", 0)
    cm.expect_failure(client, ETIMEDOUT)
    equal(trace.all("ACT_OPEN_RPL")[-1]["status"], CONN_TIMEDOUT, "the last status")


@case("all of the firmware's replies come in free-list buffers")
def buffered_replies():
    t4ctl("set", "buffered-replies", "on")
    programs.rping()


main()
