#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""With iwpmd running, the adapter uses mapped ports. The kernel remembers it: run this last."""

import os
import socket

from lib import adapter, cm, driver, network, programs, sharing
from lib.driver import State
from lib.ktap import Process, case, main, pause
from lib.util import IPV4, IPV6, NOBODY, check, equal, namespace, needs_guest, read, wait_for

IWPM_PORT = 3935


def run_ahead_of_iwpmd():
    """With either driver, the tests are steady only if iwpmd runs while its caller sleeps."""
    needs_guest()
    os.sched_setaffinity(0, {0})
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))


def start_iwpmd():
    daemon = programs.Background("chrt", "--other", 0, "iwpmd", "--systemd")
    wait_for(lambda: f":{IWPM_PORT:04X} " in read("/proc/net/udp") or not daemon.running(), "iwpmd")
    check(daemon.running(), f"iwpmd ended: {daemon.output()}")

    def mapped_listener():
        listener = cm.listen()
        if driver.endpoint(State.LISTEN)["mapped_port"] != listener.port:
            return listener
        return listener.destroy()

    return wait_for(mapped_listener, "iwpmd to map a listener")


@case("iwpmd maps the ports of both ends, and eps shows both numbers")
def mapped():
    run_ahead_of_iwpmd()
    listener = start_iwpmd()
    on_wire = driver.endpoint(State.LISTEN, port=listener.port)["mapped_port"]
    trace = adapter.Trace()
    # The host's own TCP can have the application's port meanwhile.
    with socket.create_server((IPV4[0], listener.port)):
        client = cm.connect(IPV4[0], listener.port, b"mapped")
        server = cm.establish(listener, client)

    request = trace.expect("ACT_OPEN_REQ")
    equal(request["peer_port"], on_wire, "the port that the adapter connects to")
    check(request["client_port"] != client.port, "the client's port is not mapped")
    ports = {"mapped_port": request["client_port"], "mapped_peer_port": on_wire}
    driver.endpoint(State.FPDU_MODE, port=client.port, peer_port=listener.port, **ports)
    ports = {"mapped_port": on_wire, "mapped_peer_port": request["client_port"]}
    driver.endpoint(State.FPDU_MODE, port=listener.port, peer_port=client.port, **ports)
    cm.close(client, server)
    programs.rping()
    for end in client, server, listener:
        end.destroy()


@case("with iwpmd, a listener may ask for another user's port, which keeps its clients")
def host_ports():
    run_ahead_of_iwpmd()
    port = cm.free_port()

    def listen():
        pause()
        cm.listen(IPV4[0], port)
        pause()

    user = Process(listen, NOBODY)
    user.wait_until_stopped()
    start_iwpmd().destroy()
    sharing.tcp_listener("0.0.0.0", port)
    user.go_on()
    user.wait_until_stopped()
    on_wire = driver.endpoint(State.LISTEN, port=port)["mapped_port"]
    check(on_wire != port, f"port {port} is not mapped")
    check(f":{port}" not in adapter.t4ctl("listeners"), "the adapter listens on the service's port")
    equal(sharing.shown(port), [], "sockets that share the mapped listener's port")
    user.finish()


@case("with iwpmd, a listener on :: gives both families their own addresses and ports", ours=True)
def dual_stack():
    run_ahead_of_iwpmd()
    start_iwpmd().destroy()
    listener = cm.listen("::")
    (on_wire,) = {row["mapped_port"] for row in driver.eps(State.LISTEN)}
    check(on_wire != listener.port, f"port {on_wire} is not mapped")
    for address in IPV6[0], *IPV4:
        cm.call(listener, address)
    cm.destroy_all()


@case("iwpmd cannot be asked in a namespace, so a listener there keeps its port", ours=True)
def unmapped_in_namespace():
    box = network.container()
    run_ahead_of_iwpmd()
    start_iwpmd().destroy()
    with namespace(box):
        listener = cm.listen(IPV4[1])
        equal(driver.endpoint(State.LISTEN)["mapped_port"], listener.port, "the port on the wire")
        cm.call(listener, IPV4[1])
    cm.destroy_all()


main()
