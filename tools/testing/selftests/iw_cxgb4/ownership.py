#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Only its owner can connect a QP, and the owner can however it has come by the QP."""

import mmap
import os
import socket
from errno import ECONNREFUSED, EINVAL
from types import SimpleNamespace

from lib import cm, commands, kernel, queues, verbs
from lib.ktap import Process, case, main, pause
from lib.util import IPV4, NOBODY, Call, equal, fails_with
from lib.verbs import KERNEL, Cq, Pd, Qp, connect, consumer, exchange, for_both


def named(number):
    """What lib.verbs needs to connect a QP of which only the number is known."""
    return SimpleNamespace(number=number)


def connect_number(number):
    listener = cm.listen()
    verbs.start_connecting(named(number), listener.port)
    listener.request().accept()


def accept_with_number(number):
    listener = cm.listen()
    client = cm.connect(IPV4[0], listener.port)
    try:
        verbs.accept(listener, named(number))
    except OSError:
        cm.expect_failure(client, ECONNREFUSED)
        raise
    client.expect("ESTABLISHED")


def both_ways(numbers):
    connect_number(numbers[0])
    accept_with_number(numbers[1])


def refuse_both_ways(number):
    for attempt in connect_number, accept_with_number:
        with fails_with(EINVAL, attempt.__name__):
            attempt(number)


@for_both("another user is refused, and the QP is untouched", NOBODY, ours=True)
@for_both("another process of root's is refused, and the QP is untouched", 0, ours=True)
def stranger(kind, user):
    shared = mmap.mmap(-1, 4)

    def intrude():
        cm.choose_ports("stranger")
        pause()
        refuse_both_ways(int.from_bytes(shared))
        cm.destroy_all()

    other = Process(intrude, user)
    other.wait_until_stopped()
    qp = Qp(kind)
    inbox, state = qp.receive(8), qp.state()
    shared[:] = qp.number.to_bytes(4)
    kernel.wait_for_room_in_log()
    log = kernel.Log()
    other.finish()
    log.expect(rf"refused to connect QP {qp.number} for process {other.pid}, which does not own it")
    equal((qp.state(), qp.events(), qp.cq.poll()), (state, [], []), "the QP")

    peer, _ = connect(Qp(kind), qp)
    peer.complete(verbs.send(1, peer.buffer(8)))
    qp.expect(inbox.id)
    exchange(qp, peer)


@case("kernel: the process that made a QP is refused without its privileges", ours=True)
def unprivileged_creator():
    number = Qp(KERNEL).number
    os.setuid(NOBODY)
    refuse_both_ways(number)


def bare_qps():
    """A file, and the numbers of two QPs of it. No library knows them, and nothing is mapped."""
    fd, _ = commands.open_context()
    pd, cq = commands.NEW_PD.run(fd)[0], commands.create_cq(fd).handle
    return fd, [commands.new_qp(pd, cq).run(fd)[1] for _ in range(2)]


@case("user: a child connects the QPs that it has inherited")
def inherited():
    _, numbers = bare_qps()
    Process(lambda: both_ways(numbers)).finish()


@case("user: a child that has closed the descriptor is refused", ours=True)
def closed():
    fd, numbers = bare_qps()

    def child():
        os.close(fd)
        refuse_both_ways(numbers[0])

    Process(child).finish()


@case("user: another thread connects, with a table of files of its own")
def thread():
    _, numbers = bare_qps()
    Call(lambda: (os.unshare(os.CLONE_FILES), both_ways(numbers))).finish()


@case("user: QPs are connected after privileges have been dropped")
def dropped_privileges():
    _, numbers = bare_qps()
    os.setuid(NOBODY)
    both_ways(numbers)


@case("user: another user connects the QPs whose descriptor it was sent")
def passed():
    ours, theirs = socket.socketpair()

    def receiver():
        numbers, *_ = socket.recv_fds(theirs, 100, 1)
        both_ways([int(number) for number in numbers.split()])

    other = Process(receiver, NOBODY)
    fd, numbers = bare_qps()
    socket.send_fds(ours, [" ".join(map(str, numbers)).encode()], [fd])
    os.close(fd)
    other.finish()


def kernel_connects(make_qp, in_worker, in_child):
    calls, listener = consumer(KERNEL).kernel, cm.listen()
    pd, cq = Pd(KERNEL), Cq(KERNEL)
    id_ = calls.resolve(IPV4[0], listener.port)
    number = make_qp(id_, pd, cq)
    if in_child:
        Process(lambda: calls.connect(id_, number, in_worker), NOBODY).finish()
    else:
        calls.connect(id_, number, in_worker)
    server = listener.request()
    server.accept()
    server.expect("ESTABLISHED")


@case("kernel: a consumer connects its id's QP in any user's task")
def qp_of_id():
    def make_qp(id_, pd, cq):
        return pd.owner.kernel.create_id_qp(id_, pd.handle, cq.handle)

    kernel_connects(make_qp, in_worker=False, in_child=True)


@case("kernel: a consumer connects a QP by its number in a kernel thread", True, True)
@case("kernel: a consumer connects a QP by its number in the task that made it", False, False)
def by_number(in_worker, in_child):
    kernel_connects(lambda _, pd, cq: Qp(KERNEL, pd=pd, cq=cq).number, in_worker, in_child)


main(queues.use_kernel_queue_ids)
