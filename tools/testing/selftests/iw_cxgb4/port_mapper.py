#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""With iwpmd running, the adapter uses mapped ports. The kernel remembers it: run this last."""

import socket

from lib import adapter, cm, driver, programs
from lib.driver import State
from lib.ktap import case, main
from lib.util import IPV4, check, equal, read, wait_for

IWPM_PORT = 3935


def start_iwpmd():
    daemon = programs.Background("iwpmd", "--systemd")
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


main()
