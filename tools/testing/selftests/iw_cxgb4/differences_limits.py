#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The rows of differences.rst on limits, regions and waits for the firmware, for either driver."""

from functools import partial

from lib import adapter, cm, memory, verbs
from lib.adapter import t4ctl
from lib.differences import main, returns, row
from lib.memory import HUGE_PAGE
from lib.util import IPV4, OURS, Call, outcome
from lib.verbs import USER, Cq, Pd, Qp, Srq, consumer
from lib.work import MAX_RECEIVE_SGES, MAX_SEND_SGES, PAGE, Access, QpShape

# What the emulator's 4 MiB for page lists can describe with huge pages.
MAX_MR_SIZE = (4 << 20) // 8 * HUGE_PAGE


@row("The pages of a region on huge pages", c=PAGE, ours=HUGE_PAGE)
def page_size():
    pd, size = Pd(USER), 2 * HUGE_PAGE
    start, trace = memory.huge_pages(size), adapter.Trace()
    pd.owner.user.reg_mr(pd.handle, start, size, Access.ALL)
    return 4096 << trace.expect("TPT_WRITE")["page_shift"]


@row("Registering a small region", c=2, ours=1)
def replies():
    pd = Pd(USER)
    before = adapter.count("replies")
    pd.owner.user.reg_mr(pd.handle, memory.base_pages(PAGE), PAGE, Access.ALL)
    return adapter.count("replies") - before


@row("Destroying a CQ or an SRQ", lambda: Cq(USER), variant="CQ", c="waits", ours="returns")
@row("Destroying a CQ or an SRQ", lambda: Srq(Pd(USER)), variant="SRQ", c="waits", ours="returns")
def destroying(make):
    queue = make()
    t4ctl("reply", "resource", "silent")
    call = Call(partial(consumer(USER).verbs.destroy, queue.handle))
    adapter.await_pending("resource")
    seen = returns(call, OURS)
    adapter.answer("resource", "ok")
    call.finish()
    return seen


@row("Advertised limits", c=((1 << 64) - 1, 65536), ours=(MAX_MR_SIZE, 65535))
def advertised():
    device = consumer(USER).user.query_device()
    return device.max_mr_size, device.max_pd


@row("A QP asks for more SGEs than the device has", c=["ok"] * 2, ours=["EINVAL"] * 2)
def too_many_sges():
    shapes = QpShape(send_sges=MAX_SEND_SGES + 1), QpShape(receive_sges=MAX_RECEIVE_SGES + 1)
    return [outcome(partial(Qp, USER, shape)) for shape in shapes]


@row(
    "The access flags, IRD and ORD in a query of a QP",
    c=[(0, 0, 0), (0, 0, 0)],
    ours=[(Access.REMOTE_READ, 3, 5), (Access.NONE, 5, 3)],
)
def query():
    a, b, user = Qp(USER), Qp(USER), consumer(USER).user
    user.set_qp_access(a.handle, Access.REMOTE_READ)
    listener, client = cm.listen(), verbs.BareId()
    client.resolve(IPV4[0], listener.port)
    verbs.offer("rdma_connect", client, a, 3, outgoing=5)
    verbs.offer("rdma_accept", listener.request(), b, 5, outgoing=3)
    for qp in b, a:
        qp.id.expect("ESTABLISHED")
    found = (user.qp_attributes(qp.handle)[0] for qp in (a, b))
    return [(qp.qp_access_flags, qp.max_dest_rd_atomic, qp.max_rd_atomic) for qp in found]


main()
