#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Passive opens by way of a filter and the firmware. Needs --fw-offload."""

import re
from errno import ECONNRESET, ENOMEM
from glob import glob

from lib import adapter, cm, driver, forge, kernel, network
from lib.adapter import t4ctl
from lib.driver import History, State
from lib.ktap import case, main
from lib.network import STRANGER
from lib.util import (
    DEBUG_KERNEL,
    IPV4,
    IPV6,
    OURS,
    Call,
    check,
    cleanup,
    equal,
    fails_with,
    read,
    run,
    settles,
    wait_for,
    write,
)

ACCEPTED = History.PASS_ACCEPT_REQ | History.PASS_ESTAB | History.CONNREQ_UPCALL
ACCEPTED |= History.ULP_ACCEPT | History.ESTAB_UPCALL
# MSS 536, SACK permitted, timestamps, padding, window scale 5.
SYN_OPTIONS = bytes.fromhex("02040218 0402 080a0000000100000000 01 030305")
RECORD_ROUTE = bytes.fromhex("0707040000000000")
FEWEST_HALF_OPEN = 256
UNROUTABLE = "203.0.113.9"


def connections():
    return [row for row in driver.eps() if not row.listens]


def still_serves(listener):
    """Also shows that the driver has seen every frame that came before."""
    client = cm.connect(IPV4[0], listener.port)
    cm.close(client, cm.establish(listener, client))


@case("EINVAL, then the retransmitted SYN connects", "EINVAL ok", IPV4[0])
@case("ENOMEM and EADDRINUSE on port 1, then connects", "ENOMEM EADDRINUSE ok", IPV4[1])
@case("ENOMEM, then the retransmitted SYN connects", "ENOMEM ok", IPV4[0])
@case("a filtered SYN connects on port 1", "ok", IPV4[1])
@case("a filtered SYN connects", "ok", IPV4[0])
def filtered(answers, address):
    refusals = len(answers.split()) - 1
    kernel.wait_for_room_in_log()
    trace, log, before = adapter.Trace(), kernel.Log(), adapter.count("fw-passive")
    tracepoints = driver.Tracepoints() if OURS else None
    driver.clear_stats()
    listener = cm.listen(address)
    t4ctl("reply", "fw-passive", *answers.split())
    client = cm.connect(address, listener.port)
    server = cm.establish(listener, client)

    equal((len(trace.all("FILTER")), trace.all("PASS_OPEN_REQ")), (1, []), "listening requests")
    equal(adapter.count("fw-passive") - before, refusals + 1, "firmware opens")
    tid = trace.expect("FW_OPEN_RPL", retval=0)["id"]
    equal([reply["tid"] for reply in trace.all("PASS_ACCEPT_RPL")], [tid], "accepted TIDs")
    history = History(driver.endpoint(State.FPDU_MODE, hwtid=tid)["history"])
    equal(history & ACCEPTED, ACCEPTED, "history")
    equal(driver.counters(), {"PAS_OFLD_CONN_FAILS": refusals} if refusals else {}, "counters")
    equal(bool(log.matching("iw_cxgb4: ")), bool(refusals), "a line in the log")
    if tracepoints:
        asked = [event["queue"] for event in tracepoints.requests("fw-passive")]
        equal(asked, [f"ctrl:{IPV4.index(address)}"] * (refusals + 1), "queues asked for")
    cm.close(client, server)
    listener.expect_nothing()


@case("an IPv6 listener is not a filter")
def ipv6_listener():
    trace = adapter.Trace()
    cm.close(*cm.pair(IPV6[0]))
    equal(trace.all("FILTER", "FW_PASS_OPEN"), [], "filter requests")


@case("the TID is released if the listener has gone", ours=True)
def listener_gone():
    driver.set_parameters(mpa_rev=1)
    trace, listener = adapter.Trace(), cm.listen()
    t4ctl("reply", "fw-passive", "silent")
    client = cm.connect(IPV4[0], listener.port)
    trace.expect("FW_PASS_OPEN")
    listener.destroy()
    adapter.answer("fw-passive", "ok")
    trace.expect("TID_RELEASE", tid=trace.expect("FW_OPEN_RPL", retval=0)["id"])
    cm.expect_failure(client, ECONNRESET)
    equal(trace.all("PASS_ACCEPT_RPL"), [], "accepts")


def answer_to(frame):
    """The firmware open and the accept that a SYN brings; the half-open connection is reset."""
    trace = adapter.Trace()
    forge.rx_pkt(frame, driver.endpoint(State.LISTEN)["stid"])
    request, accept = trace.expect("FW_PASS_OPEN"), trace.expect("PASS_ACCEPT_RPL")
    t4ctl("abort", accept["tid"])
    return request, accept


@case("a SYN with IP options and a VLAN tag", RECORD_ROUTE, True, ours=True)
@case("a SYN with a VLAN tag", b"", True)
@case("a SYN with IP options", RECORD_ROUTE, False, ours=True)
@case("a SYN's addresses and options are read", b"", False)
def syn_is_read(ip_options, tagged):
    driver.set_parameters(enable_tcp_timestamps=1, enable_tcp_sack=1)
    local, peer, device = IPV4[0], STRANGER, "eth0"
    if tagged:
        local, peer, device = network.VLAN_IPV4, network.VLAN_STRANGER, network.vlan()
    network.neighbour(peer, device)
    listener = cm.listen(local)
    shape = {"destination": local, "vlan": network.VLAN * tagged, "ip_options": ip_options}

    request, accept = answer_to(forge.syn(peer, listener.port, tcp_options=SYN_OPTIONS, **shape))
    equal((request.text["local_ip"], request.text["peer_ip"]), (local, peer), "addresses")
    equal((request["local_port"], request["client_port"]), (listener.port, 5000), "ports")
    equal(request["syn_next"], 0x01020305, "next sequence number")
    equal((accept["tstamps"], accept["sack"]), (1, 1), "options granted")

    _, plain = answer_to(forge.syn(peer, listener.port, source_port=5001, **shape))
    equal((plain["tstamps"], plain["sack"]), (0, 0), "options granted unasked")
    check(accept["mss_idx"] < plain["mss_idx"], "the peer's small MSS was ignored")
    settles(connections, [], "endpoints")
    listener.destroy()


@case("a SYN that is cut short is dropped, whatever length it claims", ours=True)
def bad_lengths():
    network.neighbour()
    trace, listener = adapter.Trace(), cm.listen()
    stid = driver.endpoint(State.LISTEN)["stid"]
    frame = forge.syn(STRANGER, listener.port, tcp_options=SYN_OPTIONS)
    for length in 1, 13, 14, 33, 34, 53, len(frame) - 1:
        forge.rx_pkt(frame[:length], stid)
        forge.rx_pkt(frame[:length], stid, length=len(frame))
    forge.rx_pkt(frame, stid + 1)
    still_serves(listener)
    equal(len(trace.all("FW_PASS_OPEN")), 1, "firmware opens")

    t4ctl("reply", "fw-passive", "ENOMEM")
    forge.rx_pkt(frame, stid)
    equal(trace.expect("FW_PASS_OPEN", 2).text["peer_ip"], STRANGER, "the same SYN, whole")


@case("a whole SYN is taken, whatever length it claims")
def claimed_lengths():
    network.neighbour()
    trace, listener = adapter.Trace(), cm.listen()
    stid = driver.endpoint(State.LISTEN)["stid"]
    for number, length in enumerate((0, 20, 0xFFFF), 1):
        frame = forge.syn(STRANGER, listener.port, source_port=5000 + number)
        t4ctl("reply", "fw-passive", "ENOMEM")
        forge.rx_pkt(frame, stid, length=length)
        equal(trace.expect("FW_PASS_OPEN", number).text["peer_ip"], STRANGER, "the SYN's sender")
    still_serves(listener)


@case("the SYNs that await the firmware are capped", ours=True)
def cap():
    network.neighbour()
    trace, listener, other = adapter.Trace(), cm.listen(backlog=1), cm.listen()
    t4ctl("reply", "fw-passive", *["silent"] * FEWEST_HALF_OPEN)
    forge.knock(STRANGER, listener.port, FEWEST_HALF_OPEN + 30)
    trace.expect("FW_PASS_OPEN", FEWEST_HALF_OPEN)
    still_serves(other)
    equal(len(trace.all("FW_PASS_OPEN", local_port=listener.port)), FEWEST_HALF_OPEN, "opens")
    for _ in range(FEWEST_HALF_OPEN):
        adapter.answer("fw-passive", "ENOMEM")
    still_serves(listener)


@case("no memory for the request: the retransmitted SYN connects", when=DEBUG_KERNEL, ours=True)
def no_memory():
    trace, listener = adapter.Trace(), cm.listen()
    t4ctl("reply", "act-open", "silent")
    client = cm.connect(IPV4[0], listener.port)
    trace.expect("ACT_OPEN_REQ")
    with kernel.failing():
        adapter.answer("act-open", "ok")
        wait_for(kernel.failures_injected, "an allocation to fail")
        equal(trace.all("FW_PASS_OPEN"), [], "firmware opens")
    cm.close(client, cm.establish(listener, client))
    check(len(trace.all("RX_PKT")) > 1, "the SYN came only once")


def slab_kib():
    """What is in use: without what awaits RCU, and the free objects that a burst leaves cached."""
    write("/sys/module/rcutree/parameters/do_rcu_barrier", 1)
    for cache in glob("/sys/kernel/slab/*/shrink"):
        write(cache, 1)
    return int(re.findall(r"SUnreclaim: +(\d+)", read("/proc/meminfo"))[0])


def flood(listener, source):
    """KASAN holds freed memory back, so on the debug kernel kmemleak is the judge."""
    trace, sizes = adapter.Trace(), []
    for times in 1000, 10_000:
        forge.knock(source, listener.port, times)
        still_serves(listener)
        sizes.append(slab_kib())
    equal(len(trace.all("FW_PASS_OPEN")), 2, "firmware opens")
    check(len(trace.lines("RX_PKT")) >= 11_000, "the SYNs did not all reach the driver")
    # The smallest thing that a SYN could leak would come to more.
    check(DEBUG_KERNEL or sizes[1] - sizes[0] < 600, f"slab memory grew: {sizes} KiB")


@case("10,000 SYNs from a source without a route leave memory flat", ours=True, seconds=600)
def flood_without_route():
    log = kernel.Log()
    flood(cm.listen(), UNROUTABLE)
    check(len(log.lines()) < 200, f"{len(log.lines())} lines were logged")


def resize_l2_table(entries):
    t4ctl("set", "l2t", entries)
    driver.start_afresh()


@case("10,000 SYNs that find the L2 table full leave memory flat", ours=True, seconds=600)
def flood_without_l2_entry():
    entries = 4
    cleanup.callback(resize_l2_table, 4096)
    resize_l2_table(entries)
    driver.set_parameters(ep_timeout_secs=3600)
    # One entry goes to loopback, and the others to opens that stay unanswered.
    cm.pair()
    t4ctl("reply", "act-open", *["silent"] * (entries - 1))
    for host in range(entries - 1):
        cm.connect(network.neighbour(f"192.0.2.{100 + host}"), cm.free_port())
    with fails_with(ENOMEM, "a connect that needs one more entry"):
        cm.connect(network.neighbour(), cm.free_port())
    flood(cm.listen(), STRANGER)


def neighbours():
    table = run("ip", "-4", "-s", "neighbour", "show", "nud", "all", "dev", "lo")
    return re.findall(r"^(\S+).*?(ref \d+)?  ?used", table, re.MULTILINE)


@case("a SYN for a local route that no device owns is dropped", "local", ours=True)
@case("a SYN that routes through loopback to no device is dropped", "unicast", ours=True)
def loopback_route(kind):
    trace, listener = adapter.Trace(), cm.listen("0.0.0.0")
    network.route(f"{kind} 203.0.113.0/24 dev lo")
    still_serves(listener)
    settles(connections, [], "endpoints")
    before = neighbours()
    check(before, "the test needs loopback's neighbour")
    forge.knock(UNROUTABLE, listener.port, 20, destination="203.0.113.1")
    trace.expect("RX_PKT", 21)
    still_serves(listener)
    equal(len(trace.all("FW_PASS_OPEN")), 2, "firmware opens")
    settles(neighbours, before, "neighbours")


def control_queue_stops():
    queues = read(driver.nic_debugfs("sge_qinfo"))
    return int(re.findall(r"Control.*?TxQFull: +(\d+)", queues, re.DOTALL)[0])


@case("a listen succeeds while the control queue is congested", seconds=400)
def congested():
    syns = 600
    network.neighbour()
    flooded, stops = cm.listen(backlog=syns), control_queue_stops()
    wait_for(lambda: t4ctl("listeners"), "the filter")
    t4ctl("reply", "fw-passive", *["ENOMEM"] * syns)
    t4ctl("stall", "ctrl", "on")
    forge.knock(STRANGER, flooded.port, syns)
    wait_for(lambda: control_queue_stops() > stops, "the control queue to fill")

    listener, port = cm.Id(), cm.free_port()
    listener.bind(IPV6[0], port)
    call = Call(lambda: listener.listen(8))
    driver.endpoint(mapped_port=port)
    t4ctl("stall", "ctrl", "off")
    call.finish()
    client = cm.connect(IPV6[0], port)
    cm.close(client, cm.establish(listener, client))


main()
