#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""samples/rust_rdma.rs: a second driver on the RDMA layer, beside ours."""

import os
from errno import EINVAL, ENODEV, ENOMEM, EOPNOTSUPP

from lib import driver, kernel_verbs, programs
from lib.ktap import case, main
from lib.util import attempt, check, cleanup, equal, fails_with, run
from lib.verbs import KERNEL, Cq, Pd, Qp, Srq, consumer, same, send, write
from lib.work import Access, Done, Event, Flag, QpShape, Status

MODULE = "/opt/guest/rust_rdma.ko"
SHAPE = QpShape(send_depth=4, receive_depth=4, send_sges=2, receive_sges=1, inline=0)


def unload(name):
    if os.path.exists(f"/sys/module/{name}"):
        run("rmmod", name)


def load():
    """Also turns kverbs to the sample, for this case."""
    unload("kverbs")
    run("insmod", MODULE)
    cleanup.callback(unload, "rust_rdma")
    run("insmod", kernel_verbs.MODULE, "software=1")
    cleanup.callback(unload, "kverbs")
    cleanup.callback(consumer(KERNEL).verbs.close)


def ready(**queues):
    qp = Qp(KERNEL, SHAPE, **queues)
    for state in "INIT", "RTR", "RTS":
        qp.move_to(state)
    return qp


@case("it shows beside our device, and has only what it asked for")
def shows():
    load()
    check("rust_rdma0/1 state ACTIVE" in run("rdma", "link"), run("rdma", "link"))
    check("node_type unspecified" in run("rdma", "dev", "show", "rust_rdma0"), "its node type")
    equal(len(os.listdir("/sys/class/infiniband")), 2, "devices")
    equal(len(os.listdir("/dev/infiniband")) - 1, 1, "devices for users, besides rdma_cm")
    pd = Pd(KERNEL)
    _, remote_key = pd.owner.kernel.get_dma_mr(pd.handle, Access.LOCAL_WRITE)
    equal((pd.key, remote_key), (1, 0), "the local and the remote key")
    with fails_with(EOPNOTSUPP, "making an SRQ"):
        Srq(pd)
    with fails_with(EOPNOTSUPP, "making a region for fast registration"):
        pd.owner.kernel.alloc_mr(pd.handle, 1)
    with fails_with(EOPNOTSUPP, "resetting a QP"):
        ready().move_to("RESET")
    programs.rping()


@case("sends come back in the receives, in order")
def loops():
    load()
    qp = ready(receive_cq=Cq(KERNEL))
    inboxes = [qp.receive(100) for _ in range(qp.receive_depth)]
    with fails_with(ENOMEM, "posting to a full queue"):
        qp.receive(100)
    equal(qp.receive_cq.arm(), False, "completions waiting")
    for length, inbox in enumerate(inboxes, 57):
        head, tail, before = qp.buffer(40), qp.buffer(length), inbox.get()
        qp.post(send(length, head, tail, flags=Flag.SIGNALLED if length % 2 else Flag.NONE))
        (done,) = qp.receive_cq.expect(inbox.id)
        equal((done.op, done.length, done.qp), (Done.RECV, 40 + length, qp.number), "completion")
        same(inbox.get(), head.get() + tail.get() + before[40 + length :], "the buffer")
    qp.expect(57, 59)
    qp.cq.expect_empty()
    qp.receive_cq.expect_notifications(1)
    with fails_with(EINVAL, "an RDMA write"):
        qp.post(write(1, inboxes[0], inboxes[1]))


@case("a send that fails flushes the rest, and writes nothing beyond a buffer")
def fails():
    load()
    qp = ready(receive_cq=Cq(KERNEL))
    short, other = qp.receive(8), qp.receive(8)
    before = other.get()
    qp.post(send(1, qp.buffer(9)), send(2, qp.buffer(8)))
    qp.expect(1, status=Status.REM_INV_REQ_ERR)
    qp.expect(2, status=Status.FLUSHED)
    qp.receive_cq.expect(short.id, status=Status.LOC_LEN_ERR)
    qp.receive_cq.expect(other.id, status=Status.FLUSHED)
    same(other.get(), before, "the next buffer")
    equal(qp.state(), "ERR", "the state")

    for key, status in (1, Status.RNR_RETRY_EXC_ERR), (7, Status.LOC_PROT_ERR):
        qp = ready()
        qp.post(send(1, qp.buffer(8).with_key(key)))
        qp.expect(1, status=status)

    qp = ready(cq=Cq(KERNEL, 1))
    qp.receive(8)
    qp.post(send(1, qp.buffer(8)))
    equal(qp.owner.events(qp.cq.handle), [Event.CQ_ERR], "events of a CQ that is too small")


@case("it unloads under a consumer with requests outstanding")
def unloads():
    load()
    qp = ready()
    qp.receive(8), qp.receive(8)
    qp.post(send(1, qp.buffer(8)))
    run("rmmod", "rust_rdma")
    check("rust_rdma" not in attempt("rdma", "link").stdout, "it is still listed")
    with fails_with(ENODEV, "polling"):
        qp.cq.poll()
    check(driver.present(), "our device has gone too")


main()
