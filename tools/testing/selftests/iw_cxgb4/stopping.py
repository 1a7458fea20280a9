#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""No buffer is handed back before the adapter has confirmed that it has stopped using it."""

import mmap
import os
import time
from contextlib import suppress
from errno import ECONNABORTED, ECONNRESET, ETIMEDOUT

from lib import adapter, cm, driver, forge, kernel, mpa, network, nvme, queues, states, verbs
from lib.adapter import t4ctl
from lib.ktap import Process, case, main, pause
from lib.util import (
    IPV4,
    SIW,
    Call,
    attempt,
    check,
    cleanup,
    equal,
    run,
    settles,
    wait_for,
)
from lib.verbs import KERNEL, USER, Cq, Qp, connect, exchange, for_both, pair, same, send, write
from lib.work import Event, Status

POISON = b"\x6b"
# Long enough for a driver that does not wait to show it.
A_WHILE = 3


def hold_confirmations():
    for message in "ri-fini", "abort-rpl":
        t4ctl("hold", message, 1000)
    cleanup.callback(t4ctl, "release")


def abort(qp):
    qp.move_to("ERR")


def close(qp):
    qp.id.disconnect()


def drain(qp):
    close(qp)
    abort(qp)


def destroy_id(qp):
    qp.id.destroy()


def peer_closes(qp):
    t4ctl("peer-close", queues.tid(qp))


def peer_terminates(qp):
    t4ctl("terminate", queues.tid(qp))


ENDINGS = (abort, close, drain, destroy_id, peer_closes, peer_terminates)


@for_both("no ending flushes before it is confirmed", ours=True)
def no_early_flush(kind):
    # Whatever happens to one QP of a CQ has a user's library look at them all.
    cq = Cq(kind)
    qps = [connect(Qp(kind, cq=cq), Qp(kind))[0] for _ in ENDINGS]
    posted = [qp.receive(8).id for qp in qps]
    hold_confirmations()
    for ending, qp in zip(ENDINGS, qps, strict=True):
        ending(qp)
    Qp(kind, cq=cq).move_to("ERR")
    time.sleep(A_WHILE)
    for qp in qps:
        check(qp.state() != "RTS", f"QP {qp.number} is still ready")
        qp.events()
    cq.expect_empty()
    t4ctl("release")
    found = sorted((done.id, done.status) for done in cq.take(len(qps)))
    equal(found, [(id_, Status.FLUSHED) for id_ in posted], "completions")


@for_both("data that lands before the confirmation completes", ours=True)
def late_data(kind):
    a, b = pair(kind)
    exchange(a, b)
    first, second, message = a.receive(64), a.receive(64), b.buffer(64)
    hold_confirmations()
    abort(a)
    adapter.await_held("abort-rpl")
    b.complete(send(1, message))
    a.expect(first.id)
    same(first.get(), message.get(), "the message")
    t4ctl("release")
    a.expect(second.id, status=Status.FLUSHED)


@case("kernel: a request posted before the confirmation is not carried out", ours=True)
def late_post():
    a, b = pair(KERNEL)
    target, data = b.region(8), a.buffer(8)
    before = target.get()
    hold_confirmations()
    abort(a)
    a.post(write(1, target, data))
    adapter.await_held("abort-rpl")
    a.cq.expect_empty()
    t4ctl("release")
    a.expect(1, status=Status.FLUSHED)
    same(target.get(), before, "the peer's region")


@for_both("destroying a QP in a close waits for the confirmation", close, ours=True)
@for_both("destroying a QP waits for the confirmation", destroy_id, ours=True)
def destroy_waits(kind, ending):
    a, _ = pair(kind)
    hold_confirmations()
    ending(a)
    if ending is close:
        destroy_id(a)
    destroying = Call(a.destroy)
    destroying.join(A_WHILE)
    check(destroying.is_alive(), "the QP has gone while the adapter was using it")
    t4ctl("release")
    destroying.finish()


@for_both("an abort waits for the reply to an RDMA init", ours=True)
def abort_in_init(kind):
    driver.set_parameters(mpa_rev=1)
    a, b, listener, trace = Qp(kind), Qp(kind), cm.listen(), adapter.Trace()
    t4ctl("reply", "ri-init", "ok", "silent")
    verbs.start_connecting(a, listener.port)
    verbs.accept(listener, b)
    adapter.await_pending("ri-init")
    abort(a)
    a.id.expect_nothing(1)
    equal(trace.all("ABORT_REQ"), [], "aborts before the reply")
    t4ctl("answer", "ri-init", "ok")
    a.id.expect("CONNECT_ERROR", ECONNABORTED)
    trace.expect("ABORT_REQ")


@case("kernel: the late reply to a fini is as good as that to the abort behind it", ours=True)
def either_confirmation():
    a, _ = pair(KERNEL)
    inbox, trace = a.receive(8), adapter.Trace()
    hold_confirmations()
    driver.set_parameters(ep_timeout_secs=1)
    drain(a)
    trace.expect("ABORT_REQ")
    a.id.expect("DISCONNECTED", ETIMEDOUT)
    a.cq.expect_empty()
    t4ctl("release", "ri-fini")
    a.expect(inbox.id, status=Status.FLUSHED)
    settles(lambda: driver.health()["UNSTOPPED"], 0, "unstopped QPs")
    a.id.expect_nothing()


def leave_unstopped(qp):
    """Has the adapter miss the deadline of the QP's abort."""
    hold_confirmations()
    driver.set_parameters(ep_timeout_secs=1)
    abort(qp)
    qp.id.expect("DISCONNECTED", ECONNRESET)


@for_both("nothing is flushed at a deadline, which is logged, counted and critical", ours=True)
def deadline(kind):
    a, b = pair(kind)
    exchange(a, b)
    first, second, log, before = a.receive(64), a.receive(64), kernel.Log(), driver.health()
    leave_unstopped(a)
    log.expect("has not answered .* in ABORTING")
    log.expect(f"QP {a.number} has not stopped.* unbind cxgb4")
    overdue = {"UNANSWERED": 1, "QUARANTINED": 1, "UNSTOPPED": 1}
    settles(lambda: driver.health() - before, overdue, "health")
    verdict = attempt("c4iwstat", "check")
    equal(verdict.returncode, 2, f"the status of {verdict.stdout}")
    check("unbind" in verdict.stdout, f"no cure in {verdict.stdout}")

    b.complete(send(1, b.buffer(64)))
    a.expect(first.id)
    a.cq.expect_empty()
    t4ctl("release")
    a.expect(second.id, status=Status.FLUSHED)
    settles(lambda: driver.health() - before, {"UNANSWERED": 1}, "health afterwards")


@for_both("destroying a QP waits beyond the deadline", ours=True)
def destroy_overdue(kind):
    a, _ = pair(kind)
    leave_unstopped(a)
    destroying = Call(a.destroy)
    destroying.join(A_WHILE)
    check(destroying.is_alive(), "the QP has gone while the adapter was using it")
    t4ctl("release")
    destroying.finish()


def pools():
    rows = driver.stats()
    return {name: rows[name][1] for name in ("PDID", "TPTMEM", "PBLMEM", "RQTMEM")}


@case("a process that exits beyond the deadline leaves its memory in quarantine", False, ours=True)
@case("a process that is killed in a destroy leaves its memory in quarantine", True, ours=True)
def dying(destroying):
    port = cm.free_port()
    hold_confirmations()
    # The process that is killed cannot undo its own change of this.
    driver.set_parameters(ep_timeout_secs=60)

    def owner():
        qp = Qp(USER)
        qp.region(4096)
        pause()
        verbs.start_connecting(qp, port)
        qp.id.expect("ESTABLISHED")
        driver.set_parameters(ep_timeout_secs=1)
        abort(qp)
        qp.id.expect("DISCONNECTED", ECONNRESET)
        pause()
        if destroying:
            qp.destroy()

    process = Process(owner)
    process.wait_until_stopped()
    peer, listener = Qp(USER), cm.listen(port=port)
    process.go_on()
    verbs.accept(listener, peer)
    process.wait_until_stopped()
    held = pools()
    if destroying:
        process.go_on()
        time.sleep(A_WHILE)
        check(process.is_running(), "the QP has gone while the adapter was using it")
        process.kill()
    else:
        process.finish()
    # librdmacm's own PD has no QP, and goes.
    equal(pools(), held | {"PDID": held["PDID"] - 1}, "what is in use after the process")
    equal(driver.health()["UNSTOPPED"], 1, "unstopped QPs")
    t4ctl("release")
    settles(lambda: driver.health()["QUARANTINED"], 0, "objects in quarantine")
    check(all(pools()[name] < held[name] for name in held), f"{pools()} of {held} are in use")


@case("unbinding cxgb4 flushes an unstopped QP", ours=True)
def cure():
    def consumer():
        a, _ = pair(USER)
        inbox = a.receive(8)
        leave_unstopped(a)
        pause()
        a.expect(inbox.id, status=Status.FLUSHED)
        # The held messages are of an adapter that has been reset since.
        cleanup.pop_all()

    driver.set_parameters(ep_timeout_secs=60)
    process = Process(consumer)
    process.wait_until_stopped()
    t4ctl("drop", "abort-rpl")
    cleanup.callback(driver.bring_up)
    driver.probe_again()
    process.finish()


@for_both("a pulled cable leaves no QP unstopped, in a drain", drain, when=SIW, ours=True)
@for_both("a pulled cable leaves no QP unstopped, in an abort", abort, when=SIW, ours=True)
def cable_pulled(kind, ending):
    a, listener, before = Qp(kind), cm.listen(), driver.health()
    inbox = a.receive(8)
    peer = mpa.connect(listener.port)
    peer.send(mpa.Frame(mpa.REQUEST).encode())
    verbs.accept(listener, a, 1)
    peer.frame()
    peer.send_rtr("read")
    a.id.expect("ESTABLISHED")

    tid, netem = queues.tid(a), ("ip", "netns", "exec", "peer", "tc", "qdisc")
    run(*netem, "add", "dev", "peer0", "root", "netem", "loss", "100%")
    cleanup.callback(run, *netem, "del", "dev", "peer0", "root")
    driver.set_parameters(ep_timeout_secs=3)
    a.complete(send(1, a.buffer(64)))
    ending(a)
    a.expect(inbox.id, status=Status.FLUSHED)
    a.id.expect("DISCONNECTED", ETIMEDOUT if ending is drain else ECONNRESET)
    a.destroy()
    equal(driver.health() - before, {}, "health")
    if ending is drain:
        t4ctl("abort", tid, "XMIT_TIMEDOUT")


@case("an abort that waits for its next hop is not counted against the adapter", ours=True)
def next_hop_silent():
    trace, listener, before = adapter.Trace(), cm.listen(), driver.health()
    driver.set_parameters(ep_timeout_secs=2)
    network.arp_gives_up_after(600)
    cleanup.callback(attempt, "ip", "neighbour", "delete", network.STRANGER, "dev", "eth0")
    forge.knock(network.STRANGER, listener.port)
    equal(trace.expect("ABORT_REQ")["no_rst"], 1, "the abort's mark of silence")
    trace.expect("TID_RELEASE")
    equal(driver.health() - before, {}, "health")


def reset(qp):
    t4ctl("abort", queues.tid(qp))


def error(qp):
    t4ctl("error", queues.tid(qp), 0x10)


@for_both("no way to end a QP fails because the peer was faster", ours=True)
def peer_was_faster(kind):
    def close_all(qp):
        close(qp)
        qp.move_to("SQD")

    for first, held in (
        (reset, ""),
        (peer_closes, "ri-fini"),
        (peer_terminates, "ri-fini"),
        (error, "close-rpl"),
    ):
        for hold in {"", held}:
            for second in close_all, lambda qp: qp.move_to("SQE"), abort:
                a, b = pair(kind)
                if hold:
                    t4ctl("hold", hold, 2)
                first(a)
                wait_for(lambda qp=a: qp.state() != "RTS", f"{first.__name__} to arrive")
                # Without a hold the connection is over; with one it is on its way out.
                events = [] if hold else [a.id.event()]
                second(a)
                t4ctl("release")
                events = events or [a.id.event()]
                equal([event and event.name for event in events], ["DISCONNECTED"], "the event")
                close_all(a)
                abort(a)
                a.id.expect_nothing()
                for qp in a, b:
                    qp.id.destroy()
                    qp.destroy()


@case("NVMe: no poisoned buffer changes when the confirmations come 10 s late", seconds=300)
def nvme_read():
    cleanup.callback(driver.load)
    nvme.serve(IPV4[0])
    host, buffer = nvme.Host(IPV4[0], queues=1), mmap.mmap(-1, nvme.MIB // 16)
    disk = os.open(host.disk, os.O_RDONLY)
    cleanup.callback(os.close, disk)
    buffer[:] = POISON * len(buffer)
    nvme.read_once(disk, buffer)
    check(buffer[:] != POISON * len(buffer), "a read does not reach the buffer")
    t4ctl("set", "confirm-delay", 10_000)
    # The command gets through, and its data is then 8 s on the way.
    before = adapter.count("bytes")
    t4ctl("after", 1, "set", "place-delay", 8000)

    def read_and_poison():
        with suppress(OSError):
            nvme.read_once(disk, buffer)
        buffer[:] = POISON * len(buffer)

    reading = Call(read_and_poison)
    wait_for(lambda: adapter.count("bytes") > before, "the read to begin")
    start = time.monotonic()
    check(reading.is_alive(), "the read was not held up")
    # The host's next step is to release its regions, which would keep the data out.
    t4ctl("stall", "ctrl", "on")
    resetting = Call(host.reset)
    reading.finish(60)
    time.sleep(max(0, start + 10 - time.monotonic()))
    t4ctl("reset")
    resetting.finish(120)
    same(buffer[:], POISON * len(buffer), "the poisoned buffer")


def stop_in(state):
    def go():
        cleanup.callback(driver.probe_again)
        states.change_state(state)
        check(not driver.is_bus_master(), "the function can still write")

    return go


@case("removal: START_RECOVERY", stop_in(states.START_RECOVERY), ours=True)
@case("removal: DOWN without a confirmation", stop_in(states.DOWN), ours=True)
def removal(go):
    a, b = pair(USER)
    exchange(a, b)
    inbox = a.receive(64)
    t4ctl("set", "confirm-delay", 10_000)
    t4ctl("set", "place-delay", 6000)
    start = time.monotonic()
    b.post(send(1, b.buffer(64)))
    cleanup.callback(wait_for, driver.usable, "cxgb4_0")
    cleanup.callback(run, "ports-up")
    going = Call(go)
    equal(a.cq.take(1)[0].id, inbox.id, "the completion")
    inbox.put(POISON * 64)
    going.finish()
    wait_for(lambda: Event.DEVICE_FATAL in a.owner.events(0), "DEVICE_FATAL")
    time.sleep(max(0, start + 8 - time.monotonic()))
    same(inbox.get(), POISON * 64, "the poisoned buffer")


@case("a target that destroys the id of a failed accept does not stop iw_cm", ours=True)
def failed_accept():
    cleanup.callback(driver.load)
    driver.set_parameters(mpa_rev=1)
    nvme.serve(IPV4[0])
    for _ in range(10):
        t4ctl("reply", "ri-init", "EINVAL")
        client = cm.connect(IPV4[0], nvme.PORT, nvme.ADMIN_QUEUE_REQUEST)
        cm.expect_failure(client, ECONNRESET)
        client.destroy()
    cm.close(*cm.pair())
    cm.destroy_all()


main(queues.use_kernel_queue_ids)
