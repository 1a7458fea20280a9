#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Connections belong to a link: link-local addresses, and VLANs that go."""

import socket
from errno import EIO

from lib import adapter, cm, driver, network
from lib.adapter import t4ctl
from lib.driver import State
from lib.ktap import case, main
from lib.util import Call, attempt, check, cleanup, equal, ip, settles

SHARED, OTHER, STRANGER = "fe80::1", "fe80::5", "fe80::77"
# The VLAN goes within this, which is less than the kernel's patience with a reference.
PROMPTLY = 8


def address(text, device):
    ip(f"address add {text}/64 dev {device} nodad")
    cleanup.callback(attempt, "ip", "address", "delete", f"{text}/64", "dev", device)
    return f"{text}%{device}"


def links():
    """Each has the same link-local address. Their ports, VLAN tags and names."""
    found = [(0, 0, "eth0"), (1, 0, "eth1"), (0, network.VLAN, network.vlan())]
    for _, _, device in found:
        address(SHARED, device)
        network.neighbour(STRANGER, device)
    return found


def knock(listener, port, vlan, source_port):
    ends = f"[{STRANGER}]:{source_port}", f"[{SHARED}]:{listener.port}"
    t4ctl("syn", *ends, f"port={port}", *[f"vlan={vlan}"] * bool(vlan))


def turn_away(trace, accept):
    t4ctl("abort", accept["tid"])
    trace.expect("TID_RELEASE", tid=accept["tid"])


@case("a listener on :: answers a link-local SYN by the link that it came in on", ours=True)
def wildcard():
    listener, entries = cm.listen("::"), adapter.Trace()
    for number, (port, vlan, device) in enumerate(links()):
        trace = adapter.Trace()
        knock(listener, port, vlan, 5000 + number)
        accept = trace.expect("PASS_ACCEPT_RPL")
        hop = entries.expect("L2T_WRITE_REQ", index=accept["l2t"])
        equal((accept["tx_chan"], hop["vlan"]), (port, vlan or 0xFFF), f"the way out for {device}")
        turn_away(trace, accept)


@case("a listener on a link-local address hears only its own link", ours=True)
def bound():
    found = links()
    for _, _, own in found:
        listener = cm.listen(f"{SHARED}%{own}")
        for number, (port, vlan, device) in enumerate(found):
            trace = adapter.Trace()
            knock(listener, port, vlan, 5000 + number)
            if device == own:
                turn_away(trace, trace.expect("PASS_ACCEPT_RPL"))
            else:
                trace.expect("TID_RELEASE")
                equal(trace.all("PASS_ACCEPT_RPL"), [], f"answers of {own} to {device}")
        listener.destroy()


@case("both ends of a link-local connection within the host are on its link", ours=True)
def loopback():
    scoped = [(port, f"{SHARED}%{device}") for port, vlan, device in links() if not vlan]
    scoped.append((0, address(OTHER, f"eth0.{network.VLAN}")))
    for port, target in scoped:
        for listen_on in "::", target:
            trace, listener = adapter.Trace(), cm.listen(listen_on)
            client = cm.connect(target, listener.port)
            server = cm.establish(listener, client)
            opens = trace.all("ACT_OPEN_REQ6", "PASS_ACCEPT_RPL")
            equal([m["tx_chan"] for m in opens], [port] * 2, f"channels for {target}")
            equal(server.scope, socket.if_nametoindex(target.split("%")[1]), "the server's scope")
            cm.close(client, server)
            cm.destroy_all()


def delete_promptly(device):
    Call(lambda: ip(f"link delete {device}")).finish(PROMPTLY)


@case("a VLAN goes while an abandoned open is pending", True, ours=True)
@case("a VLAN goes while an open is pending", False, ours=True)
def pending_open(abandoned):
    device = network.vlan()
    t4ctl("reply", "act-open", "silent")
    client = cm.connect(network.neighbour(network.VLAN_STRANGER, device), cm.free_port())
    adapter.await_pending("act-open")
    if abandoned:
        client.abort()
        check(client.event(), "the connect has not ended")
    delete_promptly(device)
    if not abandoned:
        cm.expect_failure(client, EIO)
    driver.endpoint(State.DEAD)
    adapter.answer("act-open", "CONN_TIMEDOUT")
    settles(driver.eps, [], "eps")


@case("a VLAN goes while an open waits for its neighbour", ours=True)
def unresolved_open():
    device, trace = network.vlan(), adapter.Trace()
    client = cm.resolve(network.neighbour(network.VLAN_STRANGER, device), cm.free_port())
    network.arp_gives_up_after(600, device)
    ip(f"neighbour delete {network.VLAN_STRANGER} dev {device}")
    client.connect()
    driver.endpoint(State.CONNECTING)
    delete_promptly(device)
    check(client.event().errno, "the connect has not failed")
    settles(driver.eps, [], "eps")
    equal(trace.all("ACT_OPEN_REQ"), [], "opens")


@case("a VLAN goes with a half-open connection, and spares the others", ours=True)
def half_open():
    device, trace, bystanders = network.vlan(), adapter.Trace(), cm.pair()
    listener = cm.listen(network.VLAN_IPV4)
    peer = network.neighbour(network.VLAN_STRANGER, device)
    t4ctl("syn", f"{peer}:5000", f"{network.VLAN_IPV4}:{listener.port}", f"vlan={network.VLAN}")
    tid = trace.expect("PASS_ACCEPT_RPL", 2)["tid"]
    delete_promptly(device)
    trace.expect("ABORT_REQ", tid=tid)
    trace.expect("TID_RELEASE", tid=tid)
    cm.close(*bystanders)


main()
