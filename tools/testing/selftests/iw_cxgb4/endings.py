#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Each way to stop a QP that has work posted ends both sides. messages.py compares the requests."""

from lib import adapter, driver, queues
from lib.adapter import t4ctl
from lib.ktap import main
from lib.util import equal, settles
from lib.verbs import exchange, for_both, pair, read

CRC_ERROR = 0x10


def abort(qp):
    qp.move_to("ERR")


def close(qp):
    qp.id.disconnect()


def move_to_sqd(qp):
    qp.move_to("SQD")


def terminate(qp):
    """The other side answers with a reset, which must not overtake the FIN's request."""
    t4ctl("hold", "abort-req")
    qp.move_to("SQE")
    adapter.await_held("abort-req")
    t4ctl("release")


def destroy_id(qp):
    qp.id.destroy()


def destroy_qp(qp):
    qp.destroy()


def peer_closes(qp):
    t4ctl("peer-close", queues.tid(qp))


def peer_terminates(qp):
    t4ctl("terminate", queues.tid(qp))


def peer_resets(qp):
    t4ctl("abort", queues.tid(qp))


def timeout(qp):
    t4ctl("abort", queues.tid(qp), "XMIT_TIMEDOUT")


def error(qp):
    t4ctl("error", queues.tid(qp), CRC_ERROR)


ENDINGS = {
    "a move to Error": abort,
    "a disconnect": close,
    "a move to SQD": move_to_sqd,
    "a move to SQE": terminate,
    "destroying its id": destroy_id,
    "destroying it": destroy_qp,
    "the peer's close": peer_closes,
    "the peer's Terminate": peer_terminates,
    "the peer's reset": peer_resets,
    "a timeout of TCP": timeout,
    "an asynchronous error": error,
}


def stops(kind, *steps):
    a, b = pair(kind)
    exchange(a, b)
    source, sink = b.region(64), a.region(64)
    for qp in a, b:
        qp.receive(8)
    t4ctl("stall", "reads", a.number, "on")
    trace = adapter.Trace()
    a.post(read(1, source, sink))
    trace.expect("READ")
    for step in steps:
        step(a)
    equal(getattr(b.id.event(), "name", None), "DISCONNECTED", "the other side's event")
    settles(lambda: {row.state for row in driver.eps()} - {driver.State.DEAD}, set(), "endpoints")


def begin_close(qp):
    """The FIN is sent, but the driver hears of it at neither end."""
    t4ctl("hold", "close-rpl")
    t4ctl("hold", "peer-close")
    close(qp)
    adapter.await_held("close-rpl")
    adapter.await_held("peer-close")


def go_on(_):
    t4ctl("release")


for name, ending in ENDINGS.items():
    for_both(f"a QP is stopped by {name}", ending)(stops)
for name in "destroying its id", "the peer's reset":
    for_both(f"a close is overtaken by {name}", begin_close, ENDINGS[name], go_on)(stops)

main(queues.use_kernel_queue_ids)
