#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Stock programs between the adapter and Linux's software iWARP, in both directions."""

import re
from collections import Counter

from lib import adapter, cm, programs, wire
from lib.ktap import case, main
from lib.util import FW_OFFLOAD, PATIENCE, check, cleanup, equal, ip

PERFTEST = [f"ib_{verb}_{what}" for verb in ("send", "write", "read") for what in ("lat", "bw")]
ITERATIONS = 50


def rping(client, server, rounds=10, size=5000):
    port = cm.free_port()
    options = ("-a", server.address, "-p", port, "-V", "-C", rounds, "-S", size)
    serving = server.serve(port, "rping", "-s", *options)
    output = client.call(serving, "rping", "-c", "-v", *options)
    equal(output.count("ping data: rdma-ping-"), rounds, "verified rounds")
    serving.finish()


def ucmatose(client, server):
    port = cm.free_port()
    # With fewer messages, siw's CQs are too small for this many connections.
    options = ("-p", port, "-c", 20, "-C", 129)
    serving = server.serve(port, "ucmatose", "-b", server.address, *options)
    first = client.call(serving, "ucmatose", "-s", server.address, *options)
    for output in first, serving.finish(4 * PATIENCE):
        check("data transfers complete" in output and "return status 0" in output, output)


def rdma_client(client, server):
    port = cm.free_port()
    options = ("-s", server.address, "-p", port)
    serving = server.serve(port, "rdma_server", *options)
    for output in client.call(serving, "rdma_client", *options), serving.finish():
        check("end 0" in output, output)


def hold_second_open(serving, port):
    """Returns a function to poll, which lets the open go once siw has a new listener.

    It also keeps siw's close back until the client is ready for it.
    """
    first = wire.listeners(serving, port)
    adapter.t4ctl("reply", "act-open", "ok", "silent")
    adapter.t4ctl("hold", "peer-close")

    def poll(client):
        programs.pass_close_to(client)
        if int(adapter.t4ctl("pending", "act-open")) and wire.listeners(serving, port) - first:
            adapter.answer("act-open", "ok")

    return poll


def drop_unmatched_syns():
    """Keeps the host's own TCP from refusing them, so that siw sends them again."""
    ip("rule add pref 2 lookup local", "rule del pref 0")
    ip("rule add pref 1 iif eth0 ipproto tcp blackhole")
    cleanup.callback(ip, "rule add pref 0 lookup local", "rule del pref 1", "rule del pref 2")


def perftest(client, server, program):
    port = cm.free_port()
    options = (program, "-R", "-F", "-p", port, "-n", ITERATIONS, "-s", 4096, "-d")
    serving = server.serve(port, *options, server.device, "--bind_source_ip", server.address)
    # The client's second connection can come before the server listens again.
    delay = hold_second_open(serving, port) if server.prefix else drop_unmatched_syns()
    output = client.call(serving, *options, client.device, server.address, meanwhile=delay)
    check(re.search(rf"^ *4096 +{ITERATIONS} +\d", output, re.MULTILINE), output)
    serving.finish()


def across(we_connect, network, body, *args):
    """Runs body(client, server), and checks that the adapter made exactly one end."""
    ours, theirs = wire.ends(network)
    trace = adapter.Trace()
    body(*((ours, theirs) if we_connect else (theirs, ours)), *args)
    equal({init["initiator"] for init in trace.all("RI_INIT")}, {we_connect}, "our role")
    by_filter = FW_OFFLOAD and not we_connect and network != "IPv6"
    equal(bool(trace.all("FW_PASS_OPEN")), by_filter, "a passive open by the firmware")


for direction, we_connect in ("to siw", True), ("from siw", False):
    for network in "IPv4", "IPv6", "VLAN":
        case(f"rping {direction} over {network}", we_connect, network, rping)(across)
    case(f"ucmatose {direction}", we_connect, "IPv4", ucmatose)(across)
    case(f"rdma_client {direction}", we_connect, "IPv4", rdma_client)(across)
    for program in PERFTEST:
        case(f"perftest {direction}: {program}", we_connect, "IPv4", perftest, program)(across)


@case("rping to siw, opened by the firmware", when=FW_OFFLOAD)
def firmware_open():
    trace = adapter.Trace()
    adapter.t4ctl("reply", "act-open", "TCAM_FULL")
    across(True, "IPv4", rping)
    equal(len(trace.all("FW_ACT_OPEN")), 1, "firmware opens")


@case("tshark decodes MPA, DDP and RDMAP with good CRCs", seconds=400)
def capture():
    rounds, frames = 3, wire.Capture()
    for network in "IPv4", "IPv6", "VLAN":
        ours, theirs = wire.ends(network)
        rping(ours, theirs, rounds)
        rping(theirs, ours, rounds)
    # Port numbers must not choose the dissector, and rping's data is no storage protocol.
    options = ["-o", "tcp.try_heuristic_first:TRUE", "-O", "iwarp_mpa,iwarp_ddp_rdmap"]
    for protocol in "rpcordma", "smb_direct":
        options += ["--disable-protocol", protocol]
    text = frames.dissect(*options)

    equal(re.findall(r".*(?:Malformed|Bad CRC|Expert Info).*", text), [], "complaints")
    for side in "Request", "Reply":
        equal(text.count(f"{side} frame header"), 6, f"MPA {side} frames")
    opcodes = Counter(re.findall(r"OpCode: ([A-Za-z ]+) \(", text))
    equal(text.count("Good CRC32"), opcodes.total(), "good CRCs, one for each FPDU")
    # Each round has four sends and one read. Our three connects add a read each.
    equal(opcodes["Send"], 6 * rounds * 4, "sends")
    equal(opcodes["Read Request"], 6 * rounds + 3, "read requests")
    equal(set(opcodes), {"Send", "Write", "Read Request", "Read Response"}, "opcodes")


main()
