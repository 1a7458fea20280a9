#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Messages from the adapter that name nothing, or come at the wrong time."""

from errno import EIO

from lib import adapter, cm, driver, forge, kernel
from lib.adapter import t4ctl
from lib.ktap import case, main
from lib.util import IPV4, check, equal, settles
from lib.verbs import Qp, for_both

FOR_A_TID = (
    forge.CPL_PEER_CLOSE,
    forge.CPL_ABORT_REQ_RSS,
    forge.CPL_ABORT_RPL_RSS,
    forge.CPL_CLOSE_CON_RPL,
    forge.CPL_RX_DATA,
    forge.CPL_PASS_ESTABLISH,
    forge.CPL_GET_TCB_RPL,
    forge.CPL_RDMA_TERMINATE,
    forge.CPL_FW4_ACK,
)
HIGHEST_ID = 0xFFFFFF
UNUSED_TID = 3000


def harmless(messages):
    """The messages change nothing for an established connection or a listener."""
    client, server = cm.pair()
    forged = list(messages(driver.endpoint(port=client.port)["hwtid"]))
    before, trace = [row.line for row in driver.eps()], adapter.Trace()
    kernel.wait_for_room_in_log()
    dropped, log = driver.strays(), kernel.Log()
    for message in forged:
        forge.send(message)
    settles(lambda: driver.strays() - dropped, len(forged), "messages counted as stray")
    lines = log.matching(r"iw_cxgb4: dropped a stray \S+")
    check(0 < len(lines) <= 20, f"{len(lines)} lines about {len(forged)} strays")
    t4ctl("reply", "act-open", "TCAM_MISS")
    cm.expect_failure(cm.connect(IPV4[0], cm.free_port()), EIO)
    settles(lambda: [row.line for row in driver.eps()], before, "eps")
    equal(trace.all("ABORT_REQ", "ABORT_RPL", "TID_RELEASE", "FLOWC"), [], "requests")
    cm.close(client, server)


def finished_tid():
    trace = adapter.Trace()
    cm.close(*cm.pair())
    return trace.expect("TID_RELEASE")["tid"]


@case("an establish and a refusal for an atid that was just freed", False, ours=True)
@case("an establish and a refusal for an atid out of range", True, ours=True)
def unknown_atid(out_of_range):
    trace = adapter.Trace()

    def messages(_):
        atid = 0x3FFF if out_of_range else trace.expect("ACT_OPEN_REQ")["atid"]
        yield forge.act_establish(atid, UNUSED_TID)
        yield forge.act_open_rpl(atid, forge.CPL_ERR_CONN_RESET, UNUSED_TID)

    harmless(messages)


@case("every message for a TID out of range", HIGHEST_ID, ours=True)
@case("every message for a free TID", UNUSED_TID, ours=True)
def unknown_tid(tid):
    harmless(lambda _: (forge.cpl(opcode, tid) for opcode in FOR_A_TID))


@case("replies that an established connection has not asked for", ours=True)
def wrong_state():
    opcodes = (forge.CPL_ABORT_RPL_RSS, forge.CPL_PASS_ESTABLISH, forge.CPL_GET_TCB_RPL)
    harmless(lambda tid: (forge.cpl(opcode, tid) for opcode in opcodes))


@case("replies for listeners that do not exist, and unknown opcodes", ours=True)
def unknown_listener():
    opcodes = (forge.CPL_PASS_OPEN_RPL, forge.CPL_CLOSE_LISTSRV_RPL, 0x00, 0x7E, 0xFF)
    harmless(lambda _: (forge.cpl(op, stid) for op in opcodes for stid in (0, HIGHEST_ID)))


@case("firmware replies with stale and made-up cookies", ours=True)
def cookies():
    trace = adapter.Trace()

    def messages(tid):
        yield from (reply.raw[:40] for reply in trace.all("WR_RPL")[-4:])
        for cookie in 0, 1 << 63, 0x80, 2**64 - 1:
            yield forge.fw6(forge.FW6_TYPE_WR_RPL, bytes(8) + cookie.to_bytes(8))
            for state in forge.TCP_SYN_SENT, forge.TCP_SYN_RECV, 0xFF:
                yield forge.fw_open_rpl(cookie, tid.to_bytes(4), state, EIO)

    harmless(messages)


@case("a Terminate for a TID that has gone is logged and ignored")
def late_terminate():
    kernel.wait_for_room_in_log()
    log, tid = kernel.Log(), finished_tid()
    forge.send(forge.cpl(forge.CPL_RDMA_TERMINATE, tid))
    log.expect(rf"iw_cxgb4: .*(?i:term).*\b{tid}\b")
    cm.close(*cm.pair())


@for_both("a notification that comes after its CQ has been destroyed is no stray", ours=True)
def late_notification(kind):
    # The chaos spares what exists already.
    t4ctl("chaos", 1, "one-in=4000000000")
    qp = Qp(kind)
    qp.destroy()
    qp.owner.verbs.destroy(qp.cq.handle)
    before, log = driver.strays(), kernel.Log()
    t4ctl("chaos", "aim", "notification", qp.number, 5)
    settles(lambda: int(t4ctl("chaos", "aiming")), 0, "notifications on their way")
    counts = dict(map(str.split, t4ctl("chaos", "counts").splitlines()))
    equal(counts["aimed"], "5", "notifications sent")
    t4ctl("chaos", "off")
    # The firmware's replies come behind the notifications.
    Qp(kind)
    equal((driver.strays() - before, log.matching("stray")), (0, []), "strays")


main()
