#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""IPv6, VLANs, each port, wildcard listeners, TOS and neighbours that do not answer."""

import time
from contextlib import contextmanager, nullcontext
from errno import ECONNRESET, EHOSTUNREACH, ETIMEDOUT

from lib import adapter, cm, driver, forge, kernel, network, programs
from lib.adapter import t4ctl
from lib.ktap import case, main
from lib.network import STRANGER
from lib.util import (
    CHIP,
    DEBUG_KERNEL,
    FW_OFFLOAD,
    IPV4,
    IPV6,
    PORTS,
    check,
    equal,
    ip,
    settles,
    wait_for,
)

OPENS = ("ACT_OPEN_REQ", "ACT_OPEN_REQ6")


@case("rping over IPv6 on port 3", "2001:db8:13::1", 3, when=PORTS == 4)
@case("rping over IPv4 on port 2", "198.18.2.1", 2, when=PORTS == 4)
@case("rping over IPv6 on port 1", IPV6[1], 1)
@case("rping over IPv6 on port 0", IPV6[0], 0)
@case("rping over IPv4 on port 1", IPV4[1], 1)
def each_port(address, port):
    trace = adapter.Trace()
    programs.rping(address)
    equal([m.text["peer_ip"] for m in trace.all(*OPENS)], [address], "opens")
    equal([m["tx_chan"] for m in trace.all(*OPENS, "PASS_ACCEPT_RPL")], [port] * 2, "channels")


@case("rping over IPv6 on a VLAN", network.VLAN_IPV6)
@case("rping over IPv4 on a VLAN", network.VLAN_IPV4)
def on_vlan(address):
    network.vlan()
    programs.rping(address)


@case("a neighbour on a VLAN is reached with its tag and priority")
def vlan_tag():
    trace = adapter.Trace()
    peer = network.neighbour(network.VLAN_STRANGER, network.vlan(priority=3))
    t4ctl("reply", "act-open", "CONN_TIMEDOUT")
    client = cm.connect(peer, cm.free_port())
    cm.expect_failure(client, ETIMEDOUT)
    entry = trace.expect("L2T_WRITE_REQ")
    equal(entry["vlan"], 3 << 13 | network.VLAN, "tag")
    equal(entry["dst_mac"], int(forge.STRANGER_MAC.replace(":", ""), 16), "next hop")
    equal(trace.expect("ACT_OPEN_REQ")["l2t"], entry["index"], "L2 entry of the open")
    client.destroy()


@case("from port 0 to port 1 over IPv6", IPV6)
@case("from port 0 to port 1 over IPv4", IPV4)
def between_ports(addresses):
    # rdma_cm looks for the other port on this one's wire, where it is not.
    network.neighbour(addresses[1])
    listener = cm.listen(addresses[1])
    client = cm.connect(addresses[1], listener.port, source=addresses[0])
    server = cm.establish(listener, client)
    active, passive = driver.endpoint(port=client.port), driver.endpoint(peer_port=client.port)
    equal(active.text["local"], passive.text["peer"], "the client's address")
    equal(active.text["peer"], passive.text["local"], "the server's address")
    check(active.text["local"] != active.text["peer"], "both ends have one address")
    cm.close(client, server)


@case("an IPv6 wildcard listener serves both ports", "::", IPV6)
@case("an IPv4 wildcard listener serves both ports", "0.0.0.0", IPV4)
def wildcard(anywhere, addresses):
    listener = cm.listen(anywhere, afonly=True)
    for address in addresses:
        client = cm.connect(address, listener.port)
        server = cm.establish(listener, client)
        equal(server.address, address, "the server's address")
        cm.close(client, server)


@case("a connect to the IPv6 wildcard reaches this host", "::", IPV6, ours=True)
@case("a connect to the IPv4 wildcard reaches this host", "0.0.0.0", IPV4, ours=True)
def connect_to_wildcard(anywhere, sources):
    # The RDMA core refuses such a connect on iWARP unless the client is bound.
    listener = cm.listen(anywhere)
    for port, source in enumerate(sources):
        trace = adapter.Trace()
        client = cm.connect(anywhere, listener.port, source=source)
        cm.close(client, cm.establish(listener, client))
        (request,) = trace.all(*OPENS)
        ends = request.text["local_ip"], request.text["peer_ip"]
        equal((*ends, request["tx_chan"]), (source, source, port), "the open")
        equal(client.address, source, "the client's address")


@case("a connect to a port without a listener is refused", when=not FW_OFFLOAD)
def nobody_listens():
    cm.expect_failure(cm.connect(IPV4[0], cm.free_port()), ECONNRESET)


@case("only the close of an IPv6 listener has the IPv6 bit", when=not FW_OFFLOAD)
def listener_close():
    trace = adapter.Trace()
    for address in IPV6[0], IPV4[0]:
        cm.listen(address).destroy()
    equal([m["ipv6"] for m in trace.all("CLOSE_LISTSRV_REQ")], [1, 0], "IPv6 bits")


@case("the accept has the hardware's length, and is padded with zeros")
def accept_layout():
    trace = adapter.Trace()
    cm.close(*cm.pair())
    accept = trace.expect("PASS_ACCEPT_RPL")
    used, padded = (32, 32) if CHIP == "t4" else (36, 48)
    equal((len(accept.raw), accept.raw[7] * 16), (padded, padded), "length and length field")
    equal(accept.raw[used:], bytes(padded - used), "padding")


@case("without a TOS of its own, the server follows the client", 0x68, 0, 0x68)
@case("each side's TOS goes into its open", 0x28, 0xB8, 0xB8)
def tos(client_tos, listener_tos, server_tos):
    trace, listener = adapter.Trace(), cm.listen(tos=listener_tos)
    client = cm.resolve(IPV4[0], listener.port, tos=client_tos)
    client.connect()
    cm.close(client, cm.establish(listener, client))
    equal(trace.expect("ACT_OPEN_REQ")["dscp"], client_tos >> 2, "the client's DSCP")
    equal(trace.expect("PASS_ACCEPT_RPL")["dscp"], server_tos >> 2, "the server's DSCP")


@case("a connect whose neighbour does not resolve is unreachable", ours=True)
def arp_fails_on_connect():
    trace = adapter.Trace()
    network.arp_gives_up_after(0.3)
    client = cm.resolve(network.neighbour("192.0.2.78"), cm.free_port())
    ip("neighbour delete 192.0.2.78 dev eth0")
    client.connect()
    cm.expect_failure(client, EHOSTUNREACH)
    settles(driver.eps, [], "eps")
    equal(trace.all(*OPENS), [], "opens")
    client.expect_nothing()


@case("a SYN whose sender does not resolve is given up")
def arp_fails_on_accept():
    trace, listener = adapter.Trace(), cm.listen()
    network.arp_gives_up_after(0.3)
    forge.knock("192.0.2.79", listener.port)
    trace.expect("TID_RELEASE")
    settles(lambda: len(driver.eps()), 1, "rows of eps")
    equal((trace.all("PASS_ACCEPT_RPL"), len(trace.all("TID_RELEASE"))), ([], 1), "requests")
    listener.expect_nothing()


@contextmanager
def unanswered():
    """The adapter answers the resent abort only after its deadline."""
    t4ctl("reply", "abort", "silent")
    yield
    driver.endpoint(driver.State.DEAD)
    adapter.answer("abort", "ok")


def without_memory():
    return kernel.starving(kernel.driver_code())


UNRESOLVED = "an abort whose neighbour does not resolve frees the endpoint once"


@case(f"{UNRESOLVED}, without memory", without_memory, when=DEBUG_KERNEL, ours=True)
@case(f"{UNRESOLVED}, though the resend is not answered", unanswered, ours=True)
@case(UNRESOLVED, nullcontext, ours=True)
def arp_fails_on_abort(hardship):
    trace, listener = adapter.Trace(), cm.listen()
    tracepoints = driver.Tracepoints()
    driver.set_parameters(ep_timeout_secs=3)
    network.arp_gives_up_after(600)
    forge.knock(STRANGER, listener.port)
    wait_for(lambda: tracepoints.requests("abort"), "the abort")
    with hardship():
        ip(f"neighbour change {STRANGER} dev eth0 nud failed")
        trace.expect("ABORT_REQ")
    trace.expect("TID_RELEASE")
    settles(lambda: len(driver.eps()), 1, "rows of eps")
    tracepoints.done("passive")
    equal(len(trace.all("TID_RELEASE")), 1, "TID releases")
    equal([m["no_rst"] for m in trace.all("ABORT_REQ")], [1], "aborts without a reset")


def time_out_an_open(peer):
    driver.set_parameters(ep_timeout_secs=1)
    cm.expect_failure(cm.connect(peer, cm.free_port()), ETIMEDOUT)


def reset_a_syn(peer):
    trace, listener = adapter.Trace(), cm.listen()
    forge.knock(peer, listener.port)
    adapter.await_pending("l2t-write")
    t4ctl("abort", driver.endpoint(driver.State.CONNECTING)["hwtid"])
    trace.expect("TID_RELEASE")
    listener.destroy()


def end_during_write(end, peer):
    """cxgb4 writes an entry only once, so nothing else may have used the address."""
    network.neighbour(peer)
    t4ctl("reply", "l2t-write", "silent")
    end(peer)
    adapter.await_pending("l2t-write")
    settles(driver.eps, [], "eps")


def is_lent(address):
    return any(address in row.split() for row in driver.holdings())


@case("a next hop is kept until written: a reset SYN", reset_a_syn, "192.0.2.81", ours=True)
@case("a next hop is kept until written: a lapsed open", time_out_an_open, "192.0.2.82", ours=True)
def late_write(end, peer):
    trace = adapter.Trace()
    end_during_write(end, peer)
    # Longer than the driver keeps an entry that nothing is due for.
    time.sleep(3)
    check(is_lent(peer), "the entry was given back early")
    adapter.answer("l2t-write", "ok")
    settles(lambda: is_lent(peer), False, "whether the entry is in use")
    equal(trace.all(*OPENS, "PASS_ACCEPT_RPL"), [], "requests")


@case("a next hop that is never written does not keep the device", ours=True)
def lost_write():
    end_during_write(time_out_an_open, "192.0.2.83")
    t4ctl("forget", "l2t-write")
    cm.destroy_all()
    driver.start_afresh()


main()
