#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The rows of differences.rst on an adapter that does not answer, for either driver.

The C driver's deadline is fixed at 60 s, so these cases are slow.
"""

from lib import adapter, cm, driver, kernel, nvme
from lib.adapter import t4ctl
from lib.differences import main, patience, probe_again, row
from lib.util import IPV4, OURS, PATIENCE, Call, cleanup, outcome, run, write
from lib.verbs import USER, Cq

C_DEADLINE = 60
# Our driver gives an abort this long at an unload.
UNLOAD_DEADLINE = 20


def awaiting_accept():
    """A client, and the server that its request has made."""
    listener = cm.listen()
    client = cm.connect(IPV4[0], listener.port)
    return client, listener.request()


def leave_init_unanswered(server):
    """Accepts, and has the firmware ignore the client's RDMA init."""
    # A driver that has disabled the device releases the TIDs of live connections.
    t4ctl("tolerate", "state")
    t4ctl("reply", "ri-init", "ok", "silent")
    server.accept()
    server.expect("ESTABLISHED")
    adapter.await_pending("ri-init")


def device():
    return "works" if outcome(lambda: Cq(USER)) == "ok" else "disabled"


@row(
    "The firmware does not answer a listen, an RDMA init or a fini",
    c={
        "listen": "EIO",
        "init": "CONNECT_ERROR EIO",
        "disconnect": "EIO",
        "fini": "DISCONNECTED EIO",
        "device": "disabled",
        "requests that disable it": 3,
    },
    ours={
        "listen": "ETIMEDOUT",
        "init": "UNREACHABLE ETIMEDOUT",
        "disconnect": "ok",
        "fini": "DISCONNECTED ETIMEDOUT",
        "device": "works",
        "requests that disable it": 0,
    },
    repair=probe_again,
)
def three_requests():
    """The three wait at the same time."""
    (closing, _), (client, server), listener = cm.pair(), awaiting_accept(), cm.Id()
    listener.bind(IPV4[0], cm.free_port())
    log, seen = kernel.Log(), {}
    driver.set_parameters(ep_timeout_secs=5)
    leave_init_unanswered(server)
    t4ctl("hold", "pass-open-rpl")
    cleanup.callback(t4ctl, "drop", "pass-open-rpl")
    t4ctl("reply", "ri-fini", "silent")
    listening = Call(lambda: seen.update(listen=outcome(lambda: listener.listen(8))))
    disconnecting = Call(lambda: seen.update(disconnect=outcome(closing.disconnect)))
    for request, id_ in ("init", client), ("fini", closing):
        seen[request] = str(id_.event(C_DEADLINE + PATIENCE))
    for call in listening, disconnecting:
        call.finish()
    return seen | {"device": device(), "requests that disable it": len(log.matching("disabling"))}


@row(
    "One firmware request is not answered",
    c=("None", "CONNECT_ERROR EIO", "disabled"),
    ours=("CONNECT_ERROR EIO", "UNREACHABLE ETIMEDOUT", "works"),
    repair=probe_again,
)
def one_request():
    """Returns what another connect has heard meanwhile, then the client's event, and the device."""
    client, server = awaiting_accept()
    other = cm.resolve(IPV4[0], cm.free_port())
    driver.set_parameters(ep_timeout_secs=15)
    leave_init_unanswered(server)
    t4ctl("reply", "act-open", "TCAM_MISS")
    other.connect()
    meanwhile = str(other.event(patience(OURS)))
    client.expect_nothing()
    return meanwhile, str(client.event(C_DEADLINE + PATIENCE)), device()


def probe_and_load():
    driver.probe_again()
    run("ports-up")
    driver.load()


@row(
    "An unload that the adapter does not answer",
    c=("waits", "DMA is on"),
    ours=("returns", "DMA is off"),
    repair=probe_and_load,
)
def unload():
    nvme.serve(IPV4[0])
    nvme.Host(IPV4[0], queues=1)
    # Each driver aborts after a refused fini.
    t4ctl("reply", "ri-fini", *["EINVAL"] * 4)
    t4ctl("hold", "abort-rpl", 4)
    write(f"{driver.PARAMETERS}/ep_timeout_secs", 1)
    unloading = Call(lambda: run("rmmod", "iw_cxgb4"))
    cleanup.callback(unloading.finish)
    adapter.await_held("abort-rpl")
    unloading.join(UNLOAD_DEADLINE + (PATIENCE if OURS else UNLOAD_DEADLINE))
    waits, dma = unloading.is_alive(), driver.is_bus_master()
    t4ctl("release" if waits else "drop", "abort-rpl")
    return "waits" if waits else "returns", "DMA is on" if dma else "DMA is off"


main()
