#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Each row of the table in Documentation/networks.rst. What works is tried against siw."""

import os
import socket
import struct
from contextlib import nullcontext
from errno import ENODEV, EPERM
from functools import partial

from lib import adapter, cm, driver, firewall, network, programs, wire
from lib.ktap import case, main
from lib.util import (
    IPV4,
    PEER_IPV4,
    SIW,
    check,
    cleanup,
    equal,
    fails_with,
    ip,
    namespace,
    read,
    run,
)

ROUNDS = 3
NO_RTR = 0xF
# On no subnet of the guest's.
NEAR, FAR = "203.0.113.1", "203.0.113.200"


def rping_both_ways(ours, theirs, size=64, box="", pci=""):
    """Our programs run in the namespace box. pci names the adapter if eth0 is there too."""
    for client, server in (ours, theirs), (theirs, ours):
        port, trace = cm.free_port(), adapter.Trace()
        options = ("-a", server.address, "-p", port, "-V", "-C", ROUNDS, "-S", size)
        serve = partial(programs.serve, adapter=pci) if server is ours else server.serve
        with namespace(box) if box else nullcontext():
            serving = serve(port, "rping", "-s", *options)
            output = client.call(serving, "rping", "-c", "-v", "-I", client.address, *options)
        equal(output.count("ping data: rdma-ping-"), ROUNDS, "verified rounds")
        serving.finish()
        equal([m["initiator"] for m in trace.all("RI_INIT")], [client is ours], "our role")


def ping(ours, theirs):
    """Resolves both neighbours, whose answer rdma_resolve_addr() can miss."""
    run(*theirs.prefix, "ping", "-c", 1, "-I", theirs.address, ours.address)


@case("a VLAN works", when=SIW)
def vlan():
    ends = wire.ends("VLAN")
    ping(*ends)
    rping_both_ways(*ends)


@case("a VRF works", when=SIW, ours=True)
def vrf():
    network.vrf("eth0")
    for family in "IPv4", "IPv6":
        ping(*wire.ends(family))
        rping_both_ways(*wire.ends(family))


@case("a namespace works", when=SIW, ours=True)
def container():
    pci = driver.pci_name()
    box = network.container(0)
    for family in "IPv4", "IPv6":
        ping(*wire.ends(family))
        rping_both_ways(*wire.ends(family), box=box, pci=pci)


def lengths_of_our_frames(start):
    """Of those in the wire's capture from that offset on."""
    mac = bytes.fromhex(read("/sys/class/net/eth0/address").replace(":", ""))
    with open(os.environ["T4_PCAP"], "rb") as capture:
        capture.seek(start)
        while len(header := capture.read(16)) == 16:
            frame = capture.read(struct.unpack("=8xI4x", header)[0])
            if frame[6:12] == mac:
                yield len(frame)


@case("jumbo frames work", when=SIW)
def jumbo():
    for command in ("ip", "link", "set", "eth0"), ("ip", "-n", "peer", "link", "set", "peer0"):
        run(*command, "mtu", 9000)
        cleanup.callback(run, *command, "mtu", 1500)
    ends = wire.ends("IPv4")
    ping(*ends)
    start = os.path.getsize(os.environ["T4_PCAP"])
    rping_both_ways(*ends, size=30_000)
    longest = max(lengths_of_our_frames(start))
    check(8000 < longest <= 9014, f"our longest frame has {longest} bytes")


@case("source rules work", when=SIW)
def source_rule():
    ours, theirs = wire.ends("IPv4")
    for kind, what in ("address", f"{FAR} dev peer0"), ("route", f"{NEAR} via {IPV4[0]}"):
        run("ip", "-n", "peer", kind, "add", *what.split())
        cleanup.callback(run, "ip", "-n", "peer", kind, "delete", *what.split())
    network.add_address(f"{NEAR}/32", "eth0")
    network.rule(f"from {NEAR} lookup 100")
    network.route(f"{FAR} via {PEER_IPV4} table 100")
    ends = ours._replace(address=NEAR), theirs._replace(address=FAR)
    ping(*ends)
    rping_both_ways(*ends)


@case("with two ports on one subnet, rules on the source and on the TOS choose the port")
def one_subnet():
    second = network.share_subnet()
    network.route("192.0.2.0/24 dev eth1 table 100")
    network.rule(f"from {second} lookup 100")
    network.rule("tos 0x10 lookup 100")
    port_of_open = network.port_of_open
    equal([port_of_open(), port_of_open(second), port_of_open(tos=0x10)], [0, 1, 1], "the ports")


@case("a macvlan is refused by the core", "link eth1 type macvlan", False)
@case("a bridge is refused by the core", "type bridge", True)
@case("a bond is refused by the core", "type bond mode active-backup", True)
def stacked(kind, enslaves):
    cleanup.callback(run, "ports-up")
    ip(f"link add upper {kind}")
    cleanup.callback(ip, "link delete upper")
    if enslaves:
        ip("link set eth1 down", "link set eth1 master upper", "link set eth1 up")
    ip("link set upper up", f"address add {NEAR}/24 dev upper")
    with fails_with(ENODEV, "binding"):
        cm.Id().bind(NEAR)


@case("a VLAN in another namespace than its port is refused by the core")
def vlan_alone():
    box = network.add_namespace("box")
    ip(f"link add link eth1 name alone netns {box} type vlan id 6")
    with namespace(box):
        ip("link set alone up", f"address add {NEAR}/24 dev alone")
        with fails_with(ENODEV, "binding"):
            cm.Id().bind(NEAR)
        ip("link delete alone")


@case("RDMA passes a firewall that drops everything", when=SIW)
def bypass():
    ours, theirs = wire.ends("IPv4")
    ping(ours, theirs)
    firewall.drop_everything()
    with socket.socket(type=socket.SOCK_DGRAM) as probe, fails_with(EPERM, "the host's own packet"):
        probe.sendto(b"", (PEER_IPV4, 9))
    rping_both_ways(ours, theirs)


@case("with peer2peer=0, siw is sent no ready-to-receive message", when=SIW)
def no_ready_to_receive():
    driver.set_parameters(peer2peer=0)
    trace, ends = adapter.Trace(), wire.ends("IPv4")
    ping(*ends)
    rping_both_ways(*ends)
    equal([m["p2p_type"] for m in trace.all("RI_INIT")], [NO_RTR] * 2, "the types of message")


main()
