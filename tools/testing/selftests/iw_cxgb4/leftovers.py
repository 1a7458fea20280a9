#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""A user can leave only so many unanswered opens and unfinished closes behind, and then waits."""

import glob
import os
import re
from errno import ECONNABORTED, ECONNRESET, ETIMEDOUT

from lib import adapter, cm, driver, queues, verbs
from lib.adapter import t4ctl
from lib.driver import State
from lib.ktap import Process, case, main, pause
from lib.util import IPV4, NOBODY, Call, check, cleanup, equal, read, settles, wait_for, write
from lib.verbs import KERNEL, Cq, Pd, Qp, for_both

# Long enough for a consumer that does not wait to show it.
A_WHILE = 2
# A table of TIDs so small that its bound is soon reached.
TIDS = 256


def set_up():
    t4ctl("set", "tids", TIDS)
    driver.start_afresh()
    for node in glob.glob("/dev/infiniband/*"):
        os.chmod(node, 0o666)
    queues.use_kernel_queue_ids()


def bound():
    """For one user: a quarter of an eighth of the atids."""
    last = re.search(r"ATID range: 0\.\.(\d+)", read(driver.nic_debugfs("tids")))
    assert last
    return (int(last[1]) + 1) // 32


def give_up_opens(count):
    t4ctl("reply", "act-open", *["silent"] * count)
    before = int(t4ctl("pending", "act-open"))
    for number in range(1, count + 1):
        client = cm.connect(IPV4[0], cm.free_port())
        # An open that still waits for its next hop would be withdrawn, and leave nothing behind.
        adapter.await_pending("act-open", before + number)
        client.destroy()


def opens_held():
    return len(driver.eps(State.DEAD)), len(driver.eps(State.CONNECTING))


@case("a retry loop waits at the bound, and others are not held up", ours=True)
def retry_loop():
    most = bound()
    cleanup.callback(adapter.time_out_opens)

    def retry():
        pause()
        for _ in range(most + 1):
            cm.connect(IPV4[0], cm.free_port()).destroy()

    retrier = Process(retry, NOBODY)
    retrier.wait_until_stopped()
    # This connection keeps the next hop resolved, so that each open reaches the adapter at once.
    cm.pair()
    t4ctl("reply", "act-open", *["silent"] * (most + 1))
    retrier.go_on()
    settles(opens_held, (most, 1), "opens that are given up, and waited for")
    cm.close(*cm.pair())
    give_up_opens(1)
    equal(opens_held(), (most + 1, 1), "those with another user's")
    check(retrier.is_running(), "the loop has not waited")
    adapter.time_out_opens()
    retrier.finish()


@case("a user at the bound still connects, and gets room again", ours=True)
def still_connects():
    cleanup.callback(adapter.time_out_opens)
    for _ in range(2):
        give_up_opens(bound())
        cm.close(*cm.pair())
        equal(opens_held(), (bound(), 0), "opens that are given up, and waited for")
        adapter.time_out_opens()
        settles(opens_held, (0, 0), "those afterwards")


@case("at the bound an open outlasts its deadline, and can still succeed", ours=True)
def deadline():
    cleanup.callback(adapter.time_out_opens)
    listener = cm.listen()
    give_up_opens(bound())
    driver.set_parameters(ep_timeout_secs=1)
    t4ctl("reply", "act-open", "silent")
    client = cm.connect(IPV4[0], listener.port)
    client.expect_nothing(A_WHILE + 1)
    equal(opens_held(), (bound(), 1), "opens that are given up, and waited for")
    t4ctl("answer", "act-open", "CONN_TIMEDOUT")
    client.expect("UNREACHABLE", ETIMEDOUT)


@case("an open that succeeds after its QP was ended at the bound is no fault", ours=True)
def late_success():
    cleanup.callback(adapter.time_out_opens)
    listener = cm.listen()
    give_up_opens(bound())
    t4ctl("hold", "act-establish")
    client = cm.connect(IPV4[0], listener.port)
    adapter.await_held("act-establish")
    write(driver.debugfs("failures"), 0)
    client.abort()
    t4ctl("release")
    listener.request().accept()
    client.expect("CONNECT_ERROR", ECONNABORTED)
    records = read(driver.debugfs("failures"))
    check("by=consumer cause=aborted" in records and "kind=fault" not in records, records)


@case("kernel: a retry loop waits at the bound", ours=True)
def kernel_loop():
    cleanup.callback(adapter.time_out_opens)
    pd, cq = Pd(KERNEL), Cq(KERNEL)
    give_up_opens(bound())
    t4ctl("reply", "act-open", "silent")
    qp = Qp(KERNEL, pd=pd, cq=cq)
    verbs.start_connecting(qp, cm.free_port())
    adapter.await_pending("act-open", bound() + 1)
    destroying = Call(qp.destroy)
    destroying.join(A_WHILE)
    check(destroying.is_alive(), "one more open has been left behind")
    adapter.time_out_opens()
    destroying.finish()


@for_both("destroying a QP in a close waits at the bound", ours=True)
def closes(kind):
    pd, cq = Pd(kind), Cq(kind)

    def leave_closing():
        qp, _ = verbs.connect(Qp(kind, pd=pd, cq=cq), Qp(kind, pd=pd))
        t4ctl("stall", "delivery", queues.tid(qp), "on")
        qp.post(verbs.write(1, pd.buffer(0), pd.buffer(0)))
        qp.expect(1)
        qp.id.disconnect()
        qp.id.destroy()
        return Call(qp.destroy)

    cleanup.callback(adapter.time_out_opens)
    give_up_opens(bound() - 1)
    leave_closing().finish()
    destroying = leave_closing()
    destroying.join(A_WHILE)
    check(destroying.is_alive(), "one more close has been left behind")
    t4ctl("stall", "delivery", "all", "off")
    destroying.finish()
    wait_for(lambda: not driver.eps(State.CLOSING), "the closes to end")


@case("a close that times out at the bound is aborted", ours=True)
def close_past_deadline():
    cleanup.callback(adapter.time_out_opens)
    client, server = cm.pair()
    give_up_opens(bound())
    t4ctl("hold", "close-rpl", 2)
    t4ctl("hold", "peer-close", 2)
    driver.set_parameters(ep_timeout_secs=1)
    client.disconnect()
    client.expect("DISCONNECTED", ETIMEDOUT)
    server.expect("DISCONNECTED", ECONNRESET)


main(set_up)
