#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The rows of Documentation/differences.rst on namespaces, VRFs, routes and wildcards."""

from contextlib import nullcontext
from errno import errorcode

from lib import adapter, cm, driver, network, sharing
from lib.differences import Guest, happens, main, patience, row
from lib.util import IPV4, IPV6, OURS, namespace, outcome, wait_for

ANY4, ANY6 = "0.0.0.0", "::"


def in_namespace():
    return namespace(network.container())


def in_vrf():
    network.vrf("eth1")
    return nullcontext()


ELSEWHERE = "A port is in a VRF, or in another namespace"
FOUND = {"c": ["EHOSTUNREACH"] * 2, "ours": ["ok"] * 2, "guest": Guest.T4}


@row(ELSEWHERE, in_vrf, variant="VRF", **FOUND)
@row(ELSEWHERE, in_namespace, variant="namespace", **FOUND)
def elsewhere(place):
    def call(address):
        return outcome(lambda: cm.call(cm.listen(address), address, address))

    with place():
        return [call(IPV4[1]), call(IPV6[1])]


FOREIGN = "A SYN comes by a port of another namespace or VRF than its listener's"


@row(FOREIGN, in_vrf, variant="VRF", c=True, ours=False, guest=Guest.T4)
@row(FOREIGN, in_namespace, variant="namespace", c=True, ours=False, guest=Guest.T4)
def foreign_syn(place):
    place()
    listener, trace = cm.listen(), adapter.Trace()
    adapter.t4ctl("syn", f"{network.neighbour()}:5000", f"{IPV4[0]}:{listener.port}", "port=1")
    answered = happens(lambda: trace.all("PASS_ACCEPT_RPL"), not OURS)
    for answer in trace.all("PASS_ACCEPT_RPL"):
        adapter.t4ctl("abort", answer["tid"])
    return answered


@row("Two namespaces listen on one address and port", c="EADDRINUSE", ours="ok", guest=Guest.T4)
def same_port():
    first = cm.listen(ANY6, afonly=True)
    with in_namespace():
        return outcome(lambda: cm.listen(ANY6, first.port, afonly=True))


@row(
    "A user's wildcard listener covers a TCP socket of another namespace",
    c="ok",
    ours="EADDRINUSE",
    guest=Guest.T4,
)
def foreign_socket():
    port = cm.free_port()
    with in_namespace():
        sharing.tcp_listener(ANY4, port)
    return outcome(lambda: cm.listen(ANY4, port))


@row("A port is moved to another namespace", c="None", ours="CONNECT_ERROR EIO", guest=Guest.T4)
def port_moves():
    adapter.t4ctl("reply", "act-open", "silent")
    client = cm.connect(network.neighbour("198.51.100.77", "eth1"), cm.free_port())
    adapter.await_pending("act-open")
    network.container()
    event = client.event(patience(OURS))
    adapter.answer("act-open", "CONN_TIMEDOUT")
    wait_for(lambda: not driver.eps(), "the open to end")
    return str(event)


@row("A client is bound to the second of two ports on one subnet", c=0, ours=1, guest=Guest.T4)
def one_subnet():
    return network.port_of_open(network.share_subnet())


@row(
    "An IPv4 client calls a listener on :: without AFONLY",
    c="ECONNRESET",
    ours="ok",
    guest=Guest.T4,
)
def dual_stack():
    listener = cm.listen(ANY6)
    client = cm.connect(IPV4[0], listener.port)
    if happens(lambda: listener.event(0), OURS):
        return "ok"
    return errorcode[client.event().errno]


WILDCARD = "A connect to the wildcard address"


@row(WILDCARD, ANY6, IPV6[1], variant="IPv6", c="EHOSTUNREACH", ours=IPV6[1], guest=Guest.T4)
@row(WILDCARD, ANY4, IPV4[1], variant="IPv4", c="ENODEV", ours=IPV4[1], guest=Guest.T4)
def bound_client(anywhere, source):
    listener = cm.listen(source)
    client = cm.resolve(anywhere, listener.port, source)
    if (result := outcome(client.connect)) != "ok":
        return result
    return cm.establish(listener, client).peer[0]


main()
