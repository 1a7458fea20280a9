#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Ports in network namespaces and VRFs: routes, who hears whom, moves and deletions.

The C driver can do none of this; see differences_networks.py. The debug kernel has no VRFs.
"""

import random
from errno import EADDRNOTAVAIL, ENODEV

from lib import adapter, cm, driver, kernel, network, nvme, programs
from lib.adapter import t4ctl
from lib.driver import State
from lib.ktap import case, main
from lib.util import (
    DEBUG_KERNEL,
    DEVICE,
    IPV4,
    IPV6,
    attempt,
    cleanup,
    equal,
    fails_with,
    ip,
    namespace,
    override,
    run,
    settles,
    wait_for,
)

ANY4, ANY6 = "0.0.0.0", "::"
LINK_LOCAL = "fe80::1%eth1"
VRFS = not DEBUG_KERNEL
# By port, on its subnet.
STRANGERS = network.STRANGER, "198.51.100.77"


def set_mode(mode):
    """The core changes its mode only while there is no other namespace."""

    def change(to):
        wait_for(lambda: not attempt("rdma", "system", "set", "netns", to).returncode, f"mode {to}")

    if mode == "exclusive":
        change(mode)
        cleanup.callback(wait_for, driver.usable, "the device")
        cleanup.callback(change, "shared")


def container(mode):
    """A namespace that can use port 1."""
    set_mode(mode)
    box = network.container()
    if mode == "exclusive":
        run("rdma", "dev", "set", DEVICE, "netns", box)
    return box


def within(box):
    return ("ip", "netns", "exec", box) if box else ()


def start_rping(address, server_in, client_in, *options):
    port = cm.free_port()
    options = ("-a", address, "-p", port, "-V", *options)
    server = programs.serve(port, *within(server_in), "rping", "-s", *options)
    return server, programs.Background(*within(client_in), "rping", "-c", *options)


def rping(address, server_in, client_in, *options):
    server, client = start_rping(address, server_in, client_in, "-v", "-C", 3, *options)
    equal(client.finish().count("ping data: rdma-ping-"), 3, "verified rounds")
    server.finish()


def join_ports(box):
    """Makes port 0, and port 1 in the namespace, each other's neighbours."""
    prefixes = (), ("-n", box)
    for port, prefix in enumerate(prefixes):
        far = run("ip", *prefixes[1 - port], "link", "show", f"eth{1 - port}")
        mac = far.split("link/ether ")[1].split()[0]
        for address in IPV4[1 - port], IPV6[1 - port]:
            for kind, *more in ("route",), ("neighbour", "lladdr", mac):
                where = address, "dev", f"eth{port}"
                run("ip", *prefix, kind, "replace", *where, *more)
                cleanup.callback(attempt, "ip", *prefix, kind, "delete", *where)


@case("rping in a namespace, in exclusive mode", "exclusive", ours=True)
@case("rping in a namespace, in shared mode", "shared", ours=True)
def rping_in_namespace(mode):
    box = container(mode)
    for address in IPV4[1], IPV6[1]:
        rping(address, box, box)


@case("rping from one namespace to another", ours=True)
def rping_between():
    box = network.container()
    join_ports(box)
    for addresses in IPV4, IPV6:
        rping(addresses[0], "", box)
        rping(addresses[1], box, "")


def call_link_local(listen_on):
    listener = cm.listen(listen_on)
    client = cm.connect(LINK_LOCAL, listener.port)
    cm.close(client, cm.establish(listener, client))


@case("a link-local connection in a namespace", ours=True)
def link_local_in_namespace():
    with namespace(network.container()):
        ip("address add fe80::1/64 dev eth1 nodad")
        call_link_local(ANY6)
        call_link_local(LINK_LOCAL)


@case("a link-local connection in a VRF", when=VRFS, ours=True)
def link_local_in_vrf():
    network.vrf("eth1")
    network.add_address("fe80::1/64", "eth1")
    call_link_local(LINK_LOCAL)


@case("rping and NVMe in a VRF, in exclusive mode", "exclusive", when=VRFS, ours=True)
@case("rping and NVMe in a VRF, in shared mode", "shared", when=VRFS, ours=True)
def programs_in_vrf(mode):
    set_mode(mode)
    network.vrf("eth1")
    for address in IPV4[1], IPV6[1]:
        rping(address, "", "", "-I", address)
    move_blocks(IPV4[1])


def move_blocks(address):
    # The RDMA core pools a kernel consumer's CQs until the device goes.
    cleanup.callback(driver.load)
    nvme.serve(address)
    host = nvme.Host(address, source=address)
    written = nvme.fill(host.disk, 2, random.SystemRandom().getrandbits(32))
    equal(nvme.checksum(nvme.BACKING, 2), written, "the target's checksum")
    equal(nvme.checksum(host.disk, 2), written, "the checksum read back")


@case("NVMe keeps to the initial namespace, in exclusive mode", "exclusive", ours=True)
@case("NVMe keeps to the initial namespace, in shared mode", "shared", ours=True)
def nvme_stays(mode):
    set_mode(mode)
    box = network.container()
    with namespace(box):
        move_blocks(IPV4[0])
        with fails_with(EADDRNOTAVAIL, "a target on the namespace's address"):
            nvme.add_port(2, IPV4[1])


@case("in exclusive mode the core refuses a port that is not where its device is", ours=True)
def apart():
    set_mode("exclusive")
    box = network.add_namespace("box")
    cleanup.callback(cm.destroy_all)
    listener = cm.Id()
    run("rdma", "dev", "set", DEVICE, "netns", box)
    with fails_with(ENODEV, "binding to port 0"):
        listener.bind(IPV4[0])


def is_answered(listener, address, port, vlan=0):
    """Whether the adapter is told to answer a stranger's SYN that comes in by that port.

    The stranger is on the address's subnet, so there is a route back whichever way it comes.
    """
    kernel.wait_for_room_in_log()
    trace, log = adapter.Trace(), kernel.Log()
    stranger = address.rsplit(".", 1)[0] + ".77"
    ends = f"{stranger}:{cm.free_port()}", f"{address}:{listener.port}"
    t4ctl("syn", *ends, f"port={port}", *[f"vlan={vlan}"] * bool(vlan))
    wait_for(lambda: trace.all("PASS_ACCEPT_RPL") or log.matching("dropped a SYN"), "a verdict")
    answers = trace.all("PASS_ACCEPT_RPL")
    for answer in answers:
        t4ctl("abort", answer["tid"])
        trace.expect("TID_RELEASE", tid=answer["tid"])
    return bool(answers)


@case("a listener hears only its own namespace", ours=True)
def own_namespace():
    box = network.container()
    network.neighbour(STRANGERS[0])
    outside = cm.listen(ANY4), cm.listen(ANY6), cm.listen(IPV4[0])
    with namespace(box):
        network.neighbour(STRANGERS[1], "eth1")
        inside = cm.listen(ANY4), cm.listen(ANY6), cm.listen(IPV4[1])
    for own, listeners in enumerate((outside, inside)):
        for listener in listeners:
            heard = [is_answered(listener, IPV4[own], port) for port in (0, 1)]
            equal(heard, [own == 0, own == 1], f"the ports that {listener.address} hears")


@case("a listener hears only its own VRF, unless tcp_l3mdev_accept is set", when=VRFS, ours=True)
def own_vrf():
    network.vrf("eth1")
    for port, stranger in enumerate(STRANGERS):
        network.neighbour(stranger, f"eth{port}")
    anywhere, inside = cm.listen(ANY4), cm.listen(IPV4[1])

    def heard():
        of_wildcard = [is_answered(anywhere, IPV4[port], port) for port in (0, 1)]
        return of_wildcard, [is_answered(inside, IPV4[1], port) for port in (0, 1)]

    equal(heard(), ([True, False], [False, True]), "the ports that each hears")
    override("/proc/sys/net/ipv4/tcp_l3mdev_accept", 1)
    equal(heard(), ([True, True], [False, True]), "the ports that each hears")
    cm.call(anywhere, IPV4[1], IPV4[1])


@case("a VLAN is in a VRF of its own, and its port in none", when=VRFS, ours=True)
def vlan_in_vrf():
    device = network.vlan()
    network.vrf(device)
    network.neighbour(network.VLAN_STRANGER, device)
    listener = cm.listen(network.VLAN_IPV4)
    heard = [is_answered(listener, network.VLAN_IPV4, 0, vlan) for vlan in (0, network.VLAN)]
    equal(heard, [False, True], "whether it hears the port, and the VLAN")
    cm.call(listener, network.VLAN_IPV4, network.VLAN_IPV4)
    cm.call(cm.listen(network.VLAN_IPV6), network.VLAN_IPV6, network.VLAN_IPV6)


@case("two namespaces listen on one port, and the second outlasts the first", ours=True)
def same_port():
    box, outside = network.container(), cm.listen(ANY4)
    with namespace(box):
        inside = cm.listen(ANY4, outside.port)
        cm.call(inside, IPV4[1])
    equal(len(driver.eps(State.LISTEN)), 2, "rows of listeners")
    cm.call(outside, IPV4[0])
    outside.destroy()
    with namespace(box):
        cm.call(inside, IPV4[1])


@case("two namespaces have one address, and each keeps its clients", ours=True)
def same_address():
    box = network.container()
    for address in IPV4[0], IPV6[0]:
        anywhere = ANY4 if address == IPV4[0] else ANY6
        run("ip", "-n", box, "address", "add", address, "dev", "eth1")
        for ours, theirs in (address, address), (address, anywhere), (anywhere, address):
            outside = cm.listen(ours)
            with namespace(box):
                cm.call(cm.listen(theirs, outside.port), address)
            cm.call(outside, address)
            cm.destroy_all()


@case("a listener that is made before its namespace has a port hears it later", ours=True)
def port_comes_later():
    box = network.add_namespace("box")
    with namespace(box):
        listener = cm.listen(ANY4)
    network.move(1, box)
    with namespace(box):
        cm.call(listener, IPV4[1])


def await_traffic():
    before = adapter.count("bytes")
    wait_for(lambda: adapter.count("bytes") > before + 100_000, "traffic")


@case("a port is taken back under traffic, and its connections end", ours=True)
def port_taken_back():
    box = network.container()
    join_ports(box)
    start_rping(IPV4[1], box, "", "-S", 4096)
    start_rping(IPV6[0], "", box, "-S", 4096)
    settles(lambda: len(driver.eps(State.FPDU_MODE)), 4, "connections")
    await_traffic()
    run("ip", "-n", box, "link", "set", "eth1", "netns", 1)
    settles(lambda: [row for row in driver.eps() if not row.listens], [], "connections")


def await_deletions():
    """The kernel deletes namespaces in batches, and one that is stuck holds up all later ones."""
    probe = "ip", "link", "add", "probe", "link", "eth0", "type", "vlan", "id", 9
    # The first marker may be in the very batch that is being waited for.
    for _ in range(2):
        ip("netns add marker", "link add marker link eth0 netns marker type vlan id 9")
        ip("netns delete marker")
        wait_for(lambda: not attempt(*probe).returncode, "the marker's VLAN id to be free")
        ip("link delete probe")


def leave_an_open_behind(box):
    """It leaves by a VLAN of the namespace, and outlives its program."""
    with namespace(box):
        ip(
            "link add link eth1 name eth1.5 up type vlan id 5",
            f"address add {network.VLAN_IPV4}/24 dev eth1.5",
            f"neighbour add {network.VLAN_STRANGER} lladdr 02:00:00:00:00:09 dev eth1.5",
        )
    t4ctl("reply", "act-open", "silent")
    client = programs.Background(*within(box), "rping", "-c", "-a", network.VLAN_STRANGER)
    adapter.await_pending("act-open")
    return client


@case("a namespace is deleted under traffic, in exclusive mode", "exclusive", ours=True)
@case("a namespace is deleted under traffic, in shared mode", "shared", ours=True)
def deleted(mode):
    box = container(mode)
    busy = [*start_rping(IPV4[1], box, box, "-S", 4096), *start_rping(IPV6[1], box, box)]
    if mode == "shared":
        join_ports(box)
        busy += start_rping(IPV4[1], box, "", "-S", 4096)
    settles(lambda: len(driver.eps(State.FPDU_MODE)), len(busy), "connections")
    busy.append(leave_an_open_behind(box))
    await_traffic()

    run("ip", "netns", "delete", box)
    for program in busy:
        program.stop()
    wait_for(lambda: network.is_home(1) and driver.usable(), "the port and the device")
    await_deletions()
    driver.endpoint(State.DEAD)
    adapter.answer("act-open", "CONN_TIMEDOUT")
    settles(driver.eps, [], "eps")
    programs.rping()


@case("a deleted namespace does not wait for a connection that shares its next hop", ours=True)
def shared_next_hop():
    box = network.container()
    server, client = start_rping(IPV4[1], box, box)
    settles(lambda: len(driver.eps(State.FPDU_MODE)), 2, "connections")
    # cxgb4 has one L2T entry for all of a port's IPv4 connections within the host.
    run("ip", "-n", box, "link", "set", "eth1", "netns", 1)
    run("ports-up")
    bystanders = cm.pair(IPV4[1])
    run("ip", "netns", "delete", box)
    for program in server, client:
        program.stop()
    settles(lambda: len(driver.eps(State.FPDU_MODE)), 2, "connections")
    await_deletions()
    cm.close(*bystanders)


main()
