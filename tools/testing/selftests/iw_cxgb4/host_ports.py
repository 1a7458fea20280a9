#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""An RDMA listener takes no port from another user's TCP service, and may share any other.

The cases that are not only ours also pass with the C driver: they are what must keep working.
"""

import json
import os
import socket
from errno import EADDRINUSE, ECONNRESET
from functools import partial

from lib import cm, driver, kernel, network, nvme, programs, sharing
from lib.driver import State
from lib.ktap import Process, case, main, pause
from lib.sharing import give_away, listening_socket, tcp_listener
from lib.util import (
    DEBUG_KERNEL,
    IPV4,
    IPV6,
    NOBODY,
    OURS,
    PATIENCE,
    SIW,
    check,
    cleanup,
    equal,
    fails_with,
    ip,
    namespace,
    override,
    run,
    settles,
)

ANY4 = "0.0.0.0"
ANY6 = "::"
DUAL_STACK = "*"
SOMEBODY = 1000
ELSEWHERE = "203.0.113.200"
# siw would put a TCP socket of its own beneath each wildcard listener.
ALONE = not SIW


def expect_refusal(addresses, port, user=NOBODY):
    def listen():
        for address in addresses:
            with fails_with(EADDRINUSE, f"listening on {address}, port {port}"):
                cm.listen(address, port)
            cm.destroy_all()

    Process(listen, user).finish()


def connect_to(listener, address=IPV4[0]):
    client = cm.connect(address, listener.port)
    cm.close(client, cm.establish(listener, client))


def expect_service(address, port, called=IPV4[0]):
    Process(lambda: connect_to(cm.listen(address, port), called), NOBODY).finish()


def other_device():
    ip("link add other type dummy")
    cleanup.callback(ip, "link delete other")
    ip("link set other up", f"address add {ELSEWHERE}/32 dev other")
    return "other"


@case("refused: each address that another user's socket covers", when=ALONE, ours=True)
def overlapping():
    network.vlan()
    ip(f"address add {ELSEWHERE}/32 dev lo")
    cleanup.callback(ip, f"address delete {ELSEWHERE}/32 dev lo")
    for tcp, device, addresses in (
        (IPV4[0], "", (IPV4[0], ANY4)),
        (IPV4[1], "", (ANY4,)),
        (ANY4, "", (IPV4[0], ANY4)),
        (ANY4, "eth0", (IPV4[0], ANY4)),
        (IPV6[0], "", (IPV6[0], ANY6)),
        (ANY6, "", (IPV6[0], ANY6)),
        (DUAL_STACK, "", (IPV4[0], ANY4, IPV6[0], ANY6)),
        (f"::ffff:{IPV4[0]}", "", (IPV4[0], ANY4)),
        (network.VLAN_IPV4, "", (network.VLAN_IPV4, ANY4)),
        (network.VLAN_IPV6, "", (ANY6,)),
        (ELSEWHERE, "", (ANY4,)),
    ):
        port = cm.free_port()
        tcp_listener(tcp, port, device=device)
        expect_refusal(addresses, port)


@case("refused: root too, with a line in the log, until the service ends", when=ALONE, ours=True)
def until_it_ends():
    kernel.wait_for_room_in_log()
    port, log = cm.free_port(), kernel.Log()
    service = tcp_listener(IPV4[0], port, SOMEBODY)
    expect_refusal([IPV4[0]], port, user=0)
    log.expect(rf"refused a listener on {IPV4[0]}:{port}: TCP of uid {SOMEBODY} ")
    service.kill()
    service.wait()
    connect_to(cm.listen(IPV4[0], port))


@case("refused: a socket of one's own is no excuse for another's", when=ALONE, ours=True)
def no_excuse():
    port = cm.free_port()
    tcp_listener(IPV4[0], port)
    tcp_listener("127.0.0.1", port, NOBODY)
    with listening_socket(IPV4[1], port), listening_socket(IPV4[0], cm.free_port()):
        expect_refusal([ANY4], port)


@case("refused: the service keeps its client from the wire", when=SIW, ours=True)
def keeps_its_client():
    def take(inherited, address, port):
        inherited.close()
        with fails_with(EADDRINUSE, "listening"):
            cm.listen(address, port)

    for address in IPV4[0], IPV6[0]:
        port = cm.free_port()
        service = listening_socket(address, port)
        Process(partial(take, service, address, port), NOBODY).finish()
        with namespace("peer"):
            client = socket.create_connection((address, port), PATIENCE)
        service.settimeout(PATIENCE)
        equal(service.accept()[1][1], client.getsockname()[1], "the client's port")


@case("allowed: sockets that would lose no client", when=ALONE)
def apart():
    device = other_device()
    for tcp, bound_to, address, called in (
        (IPV4[1], "", IPV4[0], IPV4[0]),
        ("127.0.0.1", "", ANY4, IPV4[0]),
        ("::1", "", ANY6, IPV6[0]),
        (ELSEWHERE, "", ANY4, IPV4[0]),
        (ANY4, device, IPV4[0], IPV4[0]),
        (ANY4, "lo", ANY4, IPV4[0]),
        (ANY6, "", ANY4, IPV4[0]),
        (ANY4, "", IPV6[0], IPV6[0]),
    ):
        port = cm.free_port()
        tcp_listener(tcp, port, device=bound_to)
        expect_service(address, port, called)


@case("allowed: :: beside an IPv4 service, whose clients it does not hear", when=ALONE)
def other_family():
    port = cm.free_port()
    tcp_listener(ANY4, port)

    def listen():
        connect_to(cm.listen(ANY6, port), IPV6[0])
        cm.expect_failure(cm.connect(IPV4[0], port), ECONNRESET)

    Process(listen, NOBODY).finish()


@case("refused: a wildcard beside a service in another port's namespace", when=ALONE, ours=True)
def other_namespace():
    box, inside, outside = network.container(), cm.free_port(), cm.free_port()
    tcp_listener(ANY4, outside)
    with namespace(box):
        tcp_listener(ANY4, inside)
        expect_refusal([ANY4], outside, user=0)
    expect_refusal([ANY4], inside, user=0)
    with namespace(box):
        connect_to(cm.listen(IPV4[1], outside), IPV4[1])
    connect_to(cm.listen(IPV4[0], inside))


@case("a namespace without a port takes no service's port, and gives none", when=ALONE, ours=True)
def portless_namespace():
    box, inside, outside = network.add_namespace("bare"), cm.free_port(), cm.free_port()
    tcp_listener(ANY4, outside)
    with namespace(box):
        tcp_listener(ANY4, inside, SOMEBODY)
        cm.listen(ANY4, outside)
    equal(driver.eps(), [], "listeners on the adapter")
    connect_to(cm.listen(ANY4, inside))


@case("a service outside a VRF leaves it the port", when=ALONE and not DEBUG_KERNEL, ours=True)
def other_vrf():
    port = cm.free_port()
    network.vrf("eth1")
    tcp_listener(ANY4, port, SOMEBODY)
    Process(lambda: cm.call(cm.listen(IPV4[1], port), IPV4[1], IPV4[1])).finish()
    override("/proc/sys/net/ipv4/tcp_l3mdev_accept", 1)
    expect_refusal([IPV4[1]], port, user=0)


@case("allowed: one user listens on both, in either order", when=ALONE)
def both():
    def rdma_first(address, port, called):
        listener = cm.listen(address, port)
        with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as plain:
            plain.bind((address, port))
            plain.listen()
            connect_to(listener, called)

    for address, called in (IPV4[0], IPV4[0]), (ANY4, IPV4[0]), (ANY6, IPV6[0]):
        port = cm.free_port()
        tcp_listener(address, port, NOBODY)
        expect_service(address, port, called)
        Process(partial(rdma_first, address, cm.free_port(), called), NOBODY).finish()


@case("allowed: a program that has dropped its privileges", 0, when=ALONE)
@case(
    "allowed: a program with an MPTCP socket that has dropped its privileges",
    socket.IPPROTO_MPTCP,
    when=ALONE and not DEBUG_KERNEL,
)
def dropped_privileges(protocol):
    port = cm.free_port()
    # Each worker of such a program may have a socket of its own.
    give_away(listening_socket(DUAL_STACK, port, protocol=protocol, group=True))
    with listening_socket(DUAL_STACK, port, protocol=protocol, group=True):
        expect_service(IPV4[0], port)


@case("allowed: a port that the core picked, and an outgoing connection uses", when=ALONE)
def outgoing():
    service = listening_socket(IPV4[1], cm.free_port())
    reader, writer = os.pipe()

    def listen():
        listener = cm.Id()
        listener.bind(IPV4[0])
        os.write(writer, str(listener.port).encode())
        pause()
        listener.listen(8)
        connect_to(listener)

    user = Process(listen, NOBODY)
    user.wait_until_stopped()
    source = IPV4[0], int(os.read(reader, 5))
    with socket.create_connection(service.getsockname(), source_address=source):
        user.finish()


@case("allowed: a kernel consumer shares a port in either order, and is shown", when=ALONE)
def kernel_consumer():
    service = tcp_listener(ANY4, nvme.PORT, SOMEBODY)
    nvme.serve(IPV4[0])
    driver.endpoint(State.LISTEN, port=nvme.PORT)
    equal([row["uid"] for row in sharing.shown(nvme.PORT)], [SOMEBODY], "the sockets' users")
    service.kill()
    service.wait()
    equal(sharing.shown(nvme.PORT), [], "sockets")
    tcp_listener(DUAL_STACK, nvme.PORT)
    equal([row["uid"] for row in sharing.shown(nvme.PORT)], [0], "the sockets' users")


@case("c4iwstat names both when another user's service comes second", when=ALONE)
def second():
    port = cm.free_port()
    server = programs.serve(port, "rping", "-s", "-a", IPV4[0], "-p", port)
    equal(sharing.shown(port), [], "sockets")
    service = tcp_listener(DUAL_STACK, port, SOMEBODY)
    rdma = f"rping[{server.process.pid}]" if OURS else "-"
    expected = [f"{IPV4[0]}:{port}", rdma, f"*:{port}", f"sleep[{service.pid}]", str(SOMEBODY)]
    archive = f"/tmp/shared-{os.getpid()}.tar.gz"
    run("c4iwstat", "report", archive)
    for words in (), (archive,):
        text = run("c4iwstat", "endpoints", *words)
        equal(text.splitlines()[-1].split(), expected, f"the last row of\n{text}")


@case("c4iwstat names a service that comes second to a dual-stack listener", when=ALONE)
def second_for_ipv4():
    listener = cm.listen(ANY6)
    tcp_listener(ANY4, listener.port, SOMEBODY)
    (report,) = json.loads(run("c4iwstat", "--json", "endpoints"))
    users = [it["uid"] for row in report["endpoints"] for it in row.get("shared_with", [])]
    equal(users, [SOMEBODY] if OURS else [], "the users whose sockets lose clients")


@case("a new device inherits wildcard listeners, except on another's port", when=ALONE, ours=True)
def inherited():
    taken, own, held = cm.free_port(), cm.free_port(), cm.free_port()
    listening = listening_socket(ANY4, held)

    def listen():
        for port in taken, own, held:
            cm.listen(ANY4, port)
        pause()

    user = Process(listen, NOBODY)
    user.wait_until_stopped()
    listening.close()
    nvme.serve(ANY4)
    tcp_listener(ANY4, taken)
    tcp_listener(ANY4, own, NOBODY)
    tcp_listener(ANY4, nvme.PORT, SOMEBODY)

    log = kernel.Log()
    driver.start_afresh()
    log.expect(f"listener on {ANY4}:{taken} is left out")

    def ports():
        return {row["port"] for row in driver.eps(State.LISTEN)}

    settles(ports, {own, held, nvme.PORT}, "the listeners' ports")
    # rdma_cm has not given the device up.
    programs.rping()
    check(str(taken) in run("rdma", "resource", "show", "cm_id", "-dd"), "the id is not listed")
    user.finish()


main()
