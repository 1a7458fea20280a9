#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The rows of differences.rst on a connection's QP, its link and its end, for either driver."""

import mmap
from types import SimpleNamespace

from lib import adapter, cm, driver, mpa, network, verbs
from lib.adapter import t4ctl
from lib.differences import completions, main, patience, returns, row
from lib.ktap import Process, pause
from lib.mpa import REPLY, REQUEST, Frame
from lib.network import VLAN, VLAN_IPV4, VLAN_STRANGER
from lib.util import NOBODY, OURS, PATIENCE, Call, attempt, cleanup, ip, namespace, outcome, run
from lib.verbs import KERNEL, USER, Qp, exchange, pair, receive, send, write
from lib.work import Flag


def dial(qp):
    """Connects to a peer on the wire, and returns it once it has the request."""
    network.resolve_peer()
    server = mpa.Server()
    verbs.start_connecting(qp, server.port, 1, server.address)
    peer = server.accept()
    peer.frame()
    return peer


def accept(qp):
    """Accepts a peer on the wire."""
    listener = cm.listen()
    mpa.connect(listener.port).send(Frame(REQUEST).encode())
    verbs.accept(listener, qp, 1)


@row("rdma_disconnect", c="waits", ours="returns")
def disconnect():
    client, server = cm.pair()
    t4ctl("hold", "ri-fini")
    call = Call(client.disconnect)
    adapter.await_held("ri-fini")
    before_reply = returns(call, OURS)
    t4ctl("release")
    call.finish()
    for end in client, server:
        end.expect("DISCONNECTED")
    return before_reply


@row(
    "The QP is destroyed while connecting",
    c=("None", "waits"),
    ours=("CONNECT_ERROR ECONNABORTED", "returns"),
)
def destroyed():
    qp = Qp(USER)
    peer = dial(qp)
    call = Call(qp.destroy)
    event = qp.id.event(patience(OURS))
    before_reply = returns(call, OURS)
    if not event:
        peer.send(Frame(REPLY).encode())
    call.finish()
    return str(event), before_reply


IN_USE = "A QP that is in use is named in a connect or accept"


@row(IN_USE, accept, variant="accept", c="EIO", ours="EINVAL")
@row(IN_USE, dial, variant="connect", c="ok", ours="EINVAL")
def in_use(attach):
    a, b = pair(USER)
    # The C driver holds on to the QP of a failed accept until the deadline.
    driver.set_parameters(ep_timeout_secs=10)
    result = outcome(lambda: attach(a))
    exchange(a, b)
    return result


def dial_and_reply(qp):
    dial(qp).send(Frame(REPLY).encode())


FOREIGN = "Somebody else's QP is named in a connect or accept"


@row(FOREIGN, accept, variant="accept", c="ESTABLISHED", ours="EINVAL")
@row(FOREIGN, dial_and_reply, variant="connect", c="ESTABLISHED", ours="EINVAL")
def foreign(attach):
    shared = mmap.mmap(-1, 4)

    def own():
        shared[:] = Qp(USER).number.to_bytes(4)
        pause()

    owner = Process(own, NOBODY)
    owner.wait_until_stopped()
    cleanup.callback(owner.finish)
    qp = SimpleNamespace(number=int.from_bytes(shared))
    result = outcome(lambda: attach(qp))
    return str(qp.id.event()) if result == "ok" else result


@row("A QP that has been flushed is connected again", c=[(1, "FLUSHED")], ours="EINVAL")
def flushed():
    qp = Qp(KERNEL)
    for state in "ERR", "INIT":
        qp.move_to(state)
    if (result := outcome(lambda: dial_and_reply(qp))) != "ok":
        return result
    qp.id.expect("ESTABLISHED")
    qp.post(send(1, qp.buffer(8)))
    return completions(qp.cq)


@row("A QP is aborted", c=([(1, "FLUSHED")], []), ours=([], [(1, "FLUSHED")]))
def aborted():
    """Returns the completions before the adapter's confirmation, and those after it."""
    a, _ = pair(KERNEL)
    a.post_receives(receive(1, a.buffer(8)))
    t4ctl("hold", "abort-rpl")
    a.move_to("ERR")
    adapter.await_held("abort-rpl")
    early = completions(a.cq)
    t4ctl("release")
    a.id.event()
    return early, completions(a.cq)


@row(
    "A user's QP is closed in order",
    c=(["EINVAL", "EINVAL"], [(1, "SUCCESS")], [(2, "FLUSHED"), (0, "FLUSHED"), (1, "FLUSHED")]),
    ours=(["ok", "EINVAL"], [(1, "SUCCESS"), (2, "FLUSHED"), (3, "FLUSHED")], []),
)
def closed():
    """Returns what posts give before and after the fini's reply, then polls after it and last."""
    a, b = pair(USER)
    exchange(a, b)
    trace, inbox = adapter.Trace(), b.receive(8)
    a.post(write(0, b.region(8), a.buffer(8), flags=Flag.NONE), send(1, a.buffer(8)))
    b.expect(inbox.id)
    a.post_receives(receive(2, a.buffer(8)))
    t4ctl("hold", "ri-fini")
    t4ctl("hold", "close-rpl", 2)
    call = Call(a.id.disconnect)
    adapter.await_held("ri-fini")
    posts = [outcome(lambda: a.post_receives(receive(3)))]
    t4ctl("release", "ri-fini")
    call.finish()
    # The peer's fini is a later message to the driver than the reply.
    trace.expect("CLOSE_CON_REQ", 2)
    between = completions(a.cq)
    posts.append(outcome(lambda: a.post_receives(receive(4))))
    t4ctl("release")
    a.id.expect("DISCONNECTED")
    return posts, between, completions(a.cq)


def connected_on_vlan():
    with namespace("peer"):
        ip(
            f"link add link peer0 name far type vlan id {VLAN}",
            f"address add {VLAN_STRANGER}/24 dev far",
            "link set far up",
        )
    cleanup.callback(run, "ip", "-n", "peer", "link", "delete", "far")
    listener, peer = cm.listen(VLAN_IPV4), mpa.Peer(mpa.new_socket())
    peer.socket.connect((VLAN_IPV4, listener.port))
    server, _ = mpa.establish(listener, peer)
    return server, lambda: t4ctl("abort", "all")


def opening_on_vlan():
    t4ctl("reply", "act-open", "silent")
    client = cm.connect(network.neighbour(VLAN_STRANGER, f"eth0.{VLAN}"), cm.free_port())
    adapter.await_pending("act-open")
    cleanup.callback(attempt, "t4ctl", "answer", "act-open", "CONN_TIMEDOUT")
    return client, lambda: adapter.answer("act-open", "CONN_TIMEDOUT")


DELETED = "A VLAN is deleted under a connection or an open"


@row(
    DELETED,
    opening_on_vlan,
    variant="open",
    c=("waits", "None"),
    ours=("returns", "CONNECT_ERROR EIO"),
)
@row(
    DELETED,
    connected_on_vlan,
    variant="connection",
    c=("waits", "None"),
    ours=("returns", "DISCONNECTED EIO"),
)
def vlan_deleted(use):
    device = network.vlan()
    id_, end = use()
    deletion = Call(lambda: ip(f"link delete {device}"))
    # The kernel complains of a deletion that has waited for 10 s.
    waited = returns(deletion, OURS)
    if not (event := id_.event(PATIENCE if waited == "returns" else 0)):
        end()
    deletion.finish()
    return waited, str(event)


@row(
    "That VLAN is moved to another namespace",
    c=("None", "RTS"),
    ours=("DISCONNECTED EIO", "ERR"),
)
def vlan_moved():
    device = network.vlan()
    server, end = connected_on_vlan()
    ip(f"link set {device} netns peer")
    cleanup.callback(run, "ip", "-n", "peer", "link", "delete", device)
    event, state = server.event(patience(OURS)), server.qp_state()
    if not event:
        end()
    return str(event), state


main()
