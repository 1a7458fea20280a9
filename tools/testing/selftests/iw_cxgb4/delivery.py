#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""What has completed at the sender reaches a slow peer after a close, whatever its owner does next.

A send completes when TCP has it, so a reset would lose it. These cases run on both drivers.
"""

import os
import socket
from contextlib import suppress
from errno import ETIMEDOUT

from lib import adapter, driver, mpa, network, nvme, queues, verbs
from lib.adapter import t4ctl
from lib.driver import State
from lib.ktap import Process, case, main, pause
from lib.util import IPV4, OURS, PEER_IPV4, SIW, Call, check, cleanup, equal, run, settles, wait_for
from lib.verbs import KERNEL, USER, Pd, Qp, Srq, connect, exchange, for_both, pair, same, send
from lib.work import Event, Flag, Status

LENGTH = 32768
SMALL_WINDOW = 4096
UNTAGGED_HEADER, MESSAGE_OFFSET = mpa.UNTAGGED_HEADER, slice(14, 18)
SEND = 3


def drain(qp):
    # The C driver refuses this move for a user's QP.
    with suppress(*[OSError] * (qp.kind == USER and not OURS)):
        qp.move_to("ERR")


def destroy_id(qp):
    qp.id.destroy()


def destroy_both(qp):
    qp.id.destroy()
    qp.destroy()


def drain_and_destroy(qp):
    drain(qp)
    destroy_both(qp)


def send_to_stalled_peer(a, b):
    """Returns the peer's buffer, and the bytes that are due in it."""
    inbox, message = b.receive(LENGTH), a.buffer(LENGTH)
    t4ctl("stall", "delivery", queues.tid(a), "on")
    a.complete(send(message.id, message))
    b.receive_cq.expect_empty()
    return inbox, message.get()


def close_and(qp, ending, trace):
    """The ending comes while the fini is unanswered, if the driver lets it. It may wait."""
    t4ctl("set", "confirm-delay", 500)
    qp.id.disconnect()
    call = Call(lambda: ending(qp))
    trace.expect("CLOSE_CON_REQ")
    call.join(1)
    return call


def on_loopback(kind, ending):
    a, b = pair(kind)
    trace = adapter.Trace()
    inbox, data = send_to_stalled_peer(a, b)
    call = close_and(a, ending, trace)
    t4ctl("stall", "delivery", "all", "off")
    b.expect(inbox.id)
    same(inbox.get(), data, "the message")
    b.id.expect("DISCONNECTED")
    call.finish()
    equal(trace.all("ABORT_REQ"), [], "aborts")


for way in drain, destroy_id, destroy_both, drain_and_destroy:
    for_both(f"disconnect, then {way.__name__}".replace("_", " "), way)(on_loopback)


@case("kernel: a drain ends at the fini's reply, though the peer takes nothing")
def drain_does_not_wait():
    a, b = pair(KERNEL)
    unused = a.receive(8)
    inbox, _ = send_to_stalled_peer(a, b)
    a.id.disconnect()
    drain(a)
    a.expect(unused.id, status=Status.FLUSHED)
    t4ctl("stall", "delivery", "all", "off")
    b.expect(inbox.id)
    a.id.expect("DISCONNECTED")


@for_both("a close that times out is reported, and still delivers")
def past_deadline(kind):
    a, b = pair(kind)
    trace, unused = adapter.Trace(), a.receive(8)
    inbox, data = send_to_stalled_peer(a, b)
    driver.set_parameters(ep_timeout_secs=2)
    a.id.disconnect()
    a.id.expect("DISCONNECTED", ETIMEDOUT)
    a.expect(unused.id, status=Status.FLUSHED)
    driver.set_parameters(ep_timeout_secs=60)
    t4ctl("stall", "delivery", "all", "off")
    b.expect(inbox.id)
    same(inbox.get(), data, "the message")
    b.id.expect("DISCONNECTED")
    equal(trace.all("ABORT_REQ"), [], "aborts")


@for_both("the peer closes first, and the sender drains")
def peer_first(kind):
    a, b = pair(kind)
    trace = adapter.Trace()
    send_to_stalled_peer(a, b)
    b.id.disconnect()
    trace.expect("CLOSE_CON_REQ", 2)
    drain(a)
    t4ctl("stall", "delivery", "all", "off")
    for qp in a, b:
        qp.id.expect("DISCONNECTED")
    equal(trace.all("ABORT_REQ"), [], "aborts")


@case("user: a send that is polled during a close completes once", ours=True)
def polled_in_close():
    a, b = pair(USER)
    # libcxgb4 notes where a flush is to begin at its first completion.
    exchange(a, b)
    inboxes = [b.receive(8) for _ in range(3)]
    # With the QP's flag set, it passes over an unsignalled send and leaves that note behind.
    for number, flags in enumerate((Flag.NONE, Flag.SIGNALLED, Flag.SIGNALLED)):
        a.post(send(number, a.buffer(8), flags=flags))
    b.expect(*(inbox.id for inbox in inboxes))
    trace = adapter.Trace()
    t4ctl("hold", "peer-close", 2)
    a.id.disconnect()
    trace.expect("CLOSE_CON_REQ")
    a.expect(1, 2)
    t4ctl("release")
    a.id.expect("DISCONNECTED")
    a.cq.expect_empty()


@for_both("on an SRQ, the final event waits for the close's end", when=queues.SRQ, ours=True)
def shared_queue(kind):
    srq = Srq(Pd(kind))
    a, b = connect(Qp(kind, srq=srq), Qp(kind))
    trace = adapter.Trace()
    inbox, data = send_to_stalled_peer(a, b)
    close_and(a, drain, trace).finish()
    if kind == KERNEL:
        a.post(send(1, a.buffer(8)))
        a.expect(1, status=Status.FLUSHED)
    equal(a.events(), [], "events during the close")
    t4ctl("stall", "delivery", "all", "off")
    b.expect(inbox.id)
    same(inbox.get(), data, "the message")
    settles(a.events, [Event.QP_LAST_WQE_REACHED], "events")
    equal(trace.all("ABORT_REQ"), [], "aborts")


@case("on an SRQ, a reset in a close returns a user's buffer", USER, when=queues.SRQ, ours=True)
@case("on an SRQ, a reset in a close returns a kernel consumer's buffer", KERNEL, when=queues.SRQ)
def shared_queue_reset(kind):
    srq = Srq(Pd(kind))
    a, b = connect(Qp(kind, srq=srq), Qp(kind))
    taken, tid = srq.receive(8), queues.tid(a)
    t4ctl("set", "srq-kept", "on")
    t4ctl("srq-cache", tid)
    send_to_stalled_peer(a, b)
    close_and(a, drain, adapter.Trace()).finish()
    t4ctl("abort", tid)
    # The C driver raises the event at the drain, ahead of the buffer.
    wait_for(a.events if OURS else a.id.event, "the end")
    equal([done[:2] for done in a.cq.poll()], [(taken.id, Status.FLUSHED)], "completions")


@case("NVMe: deleting a controller closes every connection in order", seconds=300)
def nvme_delete():
    # The C driver keeps the queue ids that the kernel has had, until it is loaded anew.
    cleanup.callback(lambda: Process(queues.use_kernel_queue_ids).finish())
    cleanup.callback(driver.load)
    nvme.serve(IPV4[0])
    host, trace = nvme.Host(IPV4[0]), adapter.Trace()
    connections = len(driver.eps(State.FPDU_MODE))
    t4ctl("set", "confirm-delay", 50)
    host.disconnect()
    settles(lambda: [row.state for row in driver.eps()], [State.LISTEN], "eps")
    equal(trace.all("ABORT_REQ"), [], "aborts")
    equal(len(trace.all("CLOSE_CON_REQ")), connections, "FINs")


def slow_server():
    driver.set_parameters(mpa_rev=1, peer2peer=0)
    network.resolve_peer()
    server = mpa.Server()
    server.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, SMALL_WINDOW)
    return server


def send_on_wire(kind, port):
    """Connects to the slow server, and returns the QP once its send has completed."""
    qp = Qp(kind)
    verbs.start_connecting(qp, port, address=PEER_IPV4)
    qp.id.expect("ESTABLISHED")
    message = qp.buffer(LENGTH)
    message.put(bytes(range(256)) * (LENGTH // 256))
    qp.complete(send(message.id, message))
    return qp


def answer(server):
    peer = server.accept()
    peer.frame()
    peer.send(mpa.Frame(mpa.REPLY, 1, None).encode())
    return peer


def read_to_the_end(peer):
    data = b""
    while len(data) < LENGTH:
        segment = peer.fpdu(SEND)
        equal(int.from_bytes(segment[MESSAGE_OFFSET]), len(data), "the segment's offset")
        data += segment[UNTAGGED_HEADER:]
    same(data, bytes(range(256)) * (LENGTH // 256), "the message")
    equal(peer.ending(), "FIN", "the end")
    peer.socket.close()


def await_unacknowledged_fin(trace):
    trace.expect("CLOSE_CON_REQ")
    equal(trace.all("CLOSE_CON_RPL"), [], "acknowledgements of a FIN that the peer has no room for")


@case("wire: a user disconnects, drains and exits", USER, when=SIW)
@case("wire: a kernel consumer disconnects, drains and goes", KERNEL, when=SIW)
def on_wire(kind):
    server, trace = slow_server(), adapter.Trace()

    def sender():
        qp = send_on_wire(kind, server.port)
        qp.id.disconnect()
        drain(qp)
        pause()

    process = Process(sender)
    peer = answer(server)
    process.wait_until_stopped()
    await_unacknowledged_fin(trace)
    exiting = Call(process.finish)
    exiting.join(1)
    read_to_the_end(peer)
    exiting.finish()


@case("wire: unloading waits for a close that is under way", when=SIW, ours=True)
def unload():
    server, trace = slow_server(), adapter.Trace()

    def sender():
        qp = send_on_wire(USER, server.port)
        qp.id.disconnect()
        destroy_both(qp)

    process = Process(sender)
    peer = answer(server)
    equal(os.waitpid(process.pid, 0)[1], 0, "the sender's status")
    await_unacknowledged_fin(trace)
    cleanup.callback(driver.load)
    wait_for(lambda: run("cat", "/sys/module/iw_cxgb4/refcnt") == "0\n", "the device to be closed")
    unloading = Call(lambda: run("rmmod", "iw_cxgb4"))
    unloading.join(3)
    check(unloading.is_alive(), "the unload has not waited")
    read_to_the_end(peer)
    unloading.finish()


main(queues.use_kernel_queue_ids)
