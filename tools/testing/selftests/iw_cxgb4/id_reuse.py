#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Ids come back late, and nothing of a destroyed queue reaches the next with its id."""

from lib import adapter, commands, driver, queues
from lib.adapter import t4ctl
from lib.ktap import case, main
from lib.util import check
from lib.verbs import KERNEL, USER, Cq, Pd, Qp, Srq, connect, exchange, receive
from lib.work import PAGE, QpShape, Status

CURRENT = 1
SMALL = QpShape(1, 7)
# The free ids that a user's context keeps, and the most ids of a doorbell page of 4 KiB.
RESERVE, PER_PAGE = 16, 8


def shortest_rest(make, destroy, peak, live, rounds):
    """Has peak objects, then only the first few, and then replaces them in turn.

    make() returns an id and a handle. The result is the fewest objects that were made
    between the end of one and the next with its id, or rounds if no id came back.
    """
    objects = [make() for _ in range(peak)]
    freed = {}
    for id_, handle in objects[live:]:
        destroy(handle)
        freed[id_] = None
    del objects[live:]
    shortest = rounds
    for turn in range(rounds):
        id_, handle = objects.pop(0)
        destroy(handle)
        freed[id_] = turn
        objects.append(make())
        if (since := freed.get(objects[-1][0])) is not None:
            shortest = min(shortest, turn - since)
    return shortest


def qp_rest(kind, peak, live, rounds):
    pd, cq = Pd(kind), Cq(kind)

    def make():
        qp = Qp(kind, SMALL, pd=pd, cq=cq)
        return qp.number, qp

    return shortest_rest(make, Qp.destroy, peak, live, rounds)


def cq_rest(peak, live, rounds):
    fd, _ = commands.open_context()

    def make():
        cq = commands.create_cq(fd, entries=1)
        return cq.id, cq

    return shortest_rest(make, lambda cq: commands.destroy_cq(fd, cq), peak, live, rounds)


def at_least(rest, expected):
    check(rest >= expected, f"an id came back after {rest} others, expected {expected}")


@case("user: a QP's number waits for all others that the context has had")
def user_qps():
    at_least(qp_rest(USER, peak=24, live=4, rounds=30), 20)


@case("user: a CQ's id waits for all others that the context has had")
def user_cqs():
    at_least(cq_rest(peak=32, live=8, rounds=40), 24)


@case("user: CQs' ids come back in the order of their destruction, not of the replies", ours=True)
def late_reply():
    fd, _ = commands.open_context()
    first, second = (commands.create_cq(fd, entries=1) for _ in range(2))
    t4ctl("reply", "resource", "silent")
    for cq in first, second:
        commands.destroy_cq(fd, cq)
    # This waits for a later reply than that for the second CQ.
    commands.create_cq(fd, entries=1)
    adapter.answer("resource", "ok")
    ids = []
    for _ in range(8 * RESERVE):
        cq = commands.create_cq(fd, entries=1)
        ids.append(cq.id)
        commands.destroy_cq(fd, cq)
    check(ids.index(first.id) < ids.index(second.id), f"{first.id} and {second.id} in {ids}")


@case("kernel: a QP's number waits for as many as the kernel has had")
def kernel_qps():
    at_least(qp_rest(KERNEL, peak=12, live=3, rounds=24), 9)


@case("user: ids rest even if the context's pages are full, at a small cost", ours=True)
def full_pages():
    before = driver.stats()["QID"][CURRENT]
    at_least(qp_rest(USER, peak=4, live=4, rounds=24), RESERVE // 2 - 1)
    held = driver.stats()["QID"][CURRENT] - before
    check(held <= 2 * 4 + RESERVE + PER_PAGE * PAGE // 4096, f"4 QPs hold {held} ids")
    at_least(cq_rest(peak=8, live=8, rounds=40), RESERVE - 1)


@case("user: an SRQ's number rests even if its turn has come", when=queues.SRQ, ours=True)
def srqs():
    pd, trace = Pd(USER), adapter.Trace()
    total = driver.stats()["SRQS"][0]
    kept = Srq(pd)
    for _ in range(total - 1):
        pd.owner.verbs.destroy(Srq(pd).handle)
    pd.owner.verbs.destroy(kept.handle)
    Srq(pd)
    numbers = [message["srqid"] for message in trace.all("RI_RES") if "srqid" in message.text]
    check(numbers[-1] != numbers[0], f"SRQ number {numbers[0]} came back at once")


@case("user: a destroyed QP's unpolled flushes do not reach the next QPs")
def stale_flushes():
    pd, cq, peer_pd, peer_cq = Pd(USER), Cq(USER), Pd(USER), Cq(USER)
    # The three that stay leave room for just one more QP in their last page.
    for qp in [Qp(USER, SMALL, pd=pd, cq=cq) for _ in range(16)][3:]:
        qp.destroy()
    for _ in range(4):
        old = Qp(USER, SMALL, pd=pd, cq=cq)
        old.receive(8)
        old.destroy()
        new, peer = connect(Qp(USER, SMALL, pd=pd, cq=cq), Qp(USER, SMALL, pd=peer_pd, cq=peer_cq))
        exchange(peer, new)
        new.destroy()
        peer.destroy()


@case("kernel: destroying some QPs of a CQ leaves the flushes of the others, in order", ours=True)
def shared_cq():
    pd, cq = Pd(KERNEL), Cq(KERNEL, 30)
    buffer, kept, expected = pd.buffer(8), [], []
    # More is flushed than the CQ holds, so that the room of the discarded is needed again.
    for turn in range(24):
        qp = Qp(KERNEL, SMALL, pd=pd, cq=cq)
        qp.move_to("ERR")
        kept.append(qp)
        for each in kept[-2:]:
            ids = [len(expected), len(expected) + 1]
            each.post_receives(*(receive(id_, buffer) for id_ in ids))
            expected += [(each, id_) for id_ in ids]
        if turn % 3:
            kept.pop(-2).destroy()
    cq.expect(*(id_ for qp, id_ in expected if qp in kept), status=Status.FLUSHED)
    cq.expect_empty()


main(queues.use_kernel_queue_ids)
