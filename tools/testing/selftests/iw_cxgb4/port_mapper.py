#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""With iwpmd running, the adapter uses mapped ports. The kernel remembers it: run this last."""

import os
import socket
from errno import EADDRINUSE

from lib import adapter, cm, driver, programs, sharing
from lib.driver import State
from lib.ktap import Process, case, main, pause
from lib.util import IPV4, NOBODY, check, equal, fails_with, needs_guest, read, wait_for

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


@case("with iwpmd, another user's service port is refused, and no other", ours=True)
def host_ports():
    run_ahead_of_iwpmd()
    service, unused = cm.free_port(), cm.free_port()
    picked = sharing.EPHEMERAL_PORT

    def listen():
        pause()
        for address in IPV4[0], "0.0.0.0":
            with fails_with(EADDRINUSE, f"listening on {address}"):
                cm.listen(address, service)
            cm.destroy_all()
        # iwpmd, which is root's, has bound the ports on the wire.
        for port in unused, picked:
            cm.listen(IPV4[0], port)
        pause()

    user = Process(listen, NOBODY)
    user.wait_until_stopped()
    start_iwpmd().destroy()
    for port in service, picked:
        sharing.tcp_listener("0.0.0.0", port)
    user.go_on()
    user.wait_until_stopped()
    for port in unused, picked:
        on_wire = driver.endpoint(State.LISTEN, port=port)["mapped_port"]
        check(on_wire != port, f"port {port} is not mapped")
    equal(sharing.shown(picked), [], "sockets that share the mapped listener's port")
    user.finish()


main()
