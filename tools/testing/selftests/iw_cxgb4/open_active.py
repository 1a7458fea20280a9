#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Active opens that the hardware or the firmware refuses."""

from errno import (
    EADDRINUSE,
    EBUSY,
    ECONNRESET,
    EHOSTUNREACH,
    EINVAL,
    EIO,
    ENETUNREACH,
    ENOMEM,
    ETIMEDOUT,
    errorcode,
)

from lib import adapter, cm, driver, forge, kernel, network
from lib.adapter import t4ctl
from lib.driver import History, State
from lib.ktap import case, main
from lib.util import (
    DEBUG_KERNEL,
    FW_OFFLOAD,
    IPV4,
    IPV6,
    OURS,
    check,
    cleanup,
    equal,
    ip,
    read,
    settles,
    wait_for,
)

FIRMWARE = History.ACT_OFLD_CONN
REFUSED = History.ACT_OPEN_RPL
NOMEM = History.ACT_RETRY_NOMEM
INUSE = History.ACT_RETRY_INUSE
ALWAYS = History.ACT_OPEN_REQ | History.CONN_RPL_UPCALL
OPENING_BITS = ALWAYS | FIRMWARE | REFUSED | NOMEM | INUSE | History.ACT_ESTAB
HARDWARE_OPENS = ("ACT_OPEN_REQ", "ACT_OPEN_REQ6")
LOGGED = "iw_cxgb4: "


def bury_atid_zero():
    """Zero reads the same in both byte orders. cxgb4 reuses the atid that was freed last."""
    atids = [0]
    # Each round reverses the order of the free ones.
    while 0 in atids[-4:]:
        trace = adapter.Trace()
        t4ctl("reply", "act-open", *["silent"] * 8)
        for client in [cm.connect(IPV4[0], cm.free_port()) for _ in range(8)]:
            adapter.answer("act-open", "CONN_TIMEDOUT")
            cm.expect_failure(client, ETIMEDOUT)
            client.destroy()
        settles(driver.eps, [], "eps")
        atids = [request["atid"] for request in trace.all("ACT_OPEN_REQ")]


class Open:
    """One connect, and everything that can be seen of it."""

    def __init__(self, hardware, firmware="", address=IPV4[0]):
        self.address = address
        self.listener = cm.listen(address)
        self.client = cm.resolve(address, self.listener.port)
        self.counts = self.requests_counted()
        self.trace, self.log = adapter.Trace(), kernel.Log()
        self.tracepoints = driver.Tracepoints() if OURS else None
        driver.clear_stats()
        t4ctl("reply", "act-open", *hardware.split())
        if firmware:
            t4ctl("reply", "fw-active", *firmware.split())
        self.client.connect()

    @staticmethod
    def requests_counted():
        return adapter.count("act-open"), adapter.count("fw-active")

    def end(self, code):
        """The application gets one event, and the endpoint goes without its help."""
        if code:
            cm.expect_failure(self.client, code)
        else:
            cm.close(self.client, cm.establish(self.listener, self.client))
        settles(lambda: [row.state for row in driver.eps()], [State.LISTEN], "eps")
        self.client.expect_nothing()
        self.listener.expect_nothing()

    def check_requests(self, hardware, firmware):
        expected = (self.counts[0] + hardware, self.counts[1] + firmware)
        equal(self.requests_counted(), expected, "hardware and firmware opens")
        opens = self.trace.all(*HARDWARE_OPENS, "FW_ACT_OPEN")
        equal(len(opens), hardware + firmware, "opens in the trace")
        for before, request in zip([opens[0], *opens], opens, strict=False):
            check(request["atid"], "the test needs an atid other than 0")
            equal(request.queue, before.queue, "the adapter's queue")
            equal(request["tx_chan"], before["tx_chan"], "channel")
            if request.name == "FW_ACT_OPEN":
                equal(request["atid"], before["atid"], "atid of a firmware open")
        if self.tracepoints:
            # With firmware opens cxgb4 sends everything on queue 0, whatever was asked for.
            port = (IPV4 + IPV6).index(self.address) % 2
            asked = [event["queue"] for event in self.tracepoints.requests("act-open", "fw-active")]
            equal(asked, [f"ctrl:{port}"] * len(opens), "queues asked for")

    def check_history(self, bits, code):
        if self.tracepoints:
            expected = ALWAYS | bits | (History(0) if code else History.ACT_ESTAB)
            equal(self.tracepoints.history("active") & OPENING_BITS, expected, "history")
            equal(int(self.tracepoints.done("active")["error"]), -code, "traced error")

    def check_tid_releases(self, expected):
        # Destroying a listener takes the queue that a release would have taken.
        self.listener.destroy()
        settles(lambda: len(self.trace.all("TID_RELEASE")), expected, "TID releases")


def row(hardware, firmware, code, bits, *, address=IPV4[0], tid=False, logs=False, when=True):
    """The adapter gives these answers in turn, and the connect ends with that errno."""
    logged = logs or (firmware and code)

    def body():
        if logged:
            kernel.wait_for_room_in_log()
        attempt = Open(hardware, firmware, address)
        attempt.end(code)
        attempt.check_requests(len(hardware.split()), len(firmware.split()))
        attempt.check_history(bits, code)
        counters = {
            "TCAM_FULL": hardware.count("TCAM_FULL"),
            "ACT_OFLD_CONN_FAILS": int(bool(firmware and code)),
        }
        equal(driver.counters(), {name: n for name, n in counters.items() if n}, "counters")
        if logged:
            attempt.log.expect(LOGGED)
        attempt.check_tid_releases(int(tid) if code else 2)

    answers = hardware + (f", firmware {firmware}" if firmware else "")
    where = "" if address == IPV4[0] else f" at {address}"
    name = f"{answers}{where} -> {errorcode.get(code, 'established')}"
    differs = firmware not in ("", "ok") or hardware == "0"
    case(name, when=when and (FW_OFFLOAD or not firmware), ours=differs)(body)


row("ok", "", 0, History(0))
row("TCAM_FULL", "", ENOMEM, REFUSED, when=not FW_OFFLOAD)
row("TCAM_FULL", "", ENOMEM, REFUSED, address=IPV6[0])
row("CONN_EXIST ok", "", 0, REFUSED | INUSE)
row("CONN_EXIST CONN_EXIST ok", "", 0, REFUSED | INUSE)
row("CONN_EXIST CONN_EXIST ok", "", 0, REFUSED | INUSE, address=IPV4[1])
row("CONN_EXIST CONN_EXIST ok", "", 0, REFUSED | INUSE, address=IPV6[1])
row("CONN_EXIST CONN_EXIST CONN_EXIST", "", EADDRINUSE, REFUSED | INUSE)
row("CONN_RESET", "", ECONNRESET, REFUSED, tid=True)
row("CONN_TIMEDOUT", "", ETIMEDOUT, REFUSED, tid=True)
row("ARP_MISS", "", EHOSTUNREACH, REFUSED, tid=True, logs=True)
row("TCAM_PARITY", "", EIO, REFUSED, logs=True)
row("TCAM_MISS", "", EIO, REFUSED, logs=True)
row("CONN_EXIST_SYNRECV", "", EIO, REFUSED, logs=True)
row("0", "", EIO, REFUSED, logs=True)
row("BAD_ROUTE", "", EIO, REFUSED, tid=True, logs=True)
row("200", "", EIO, REFUSED, tid=True, logs=True)

COLLIDED = REFUSED | FIRMWARE
row("TCAM_FULL", "ok", 0, COLLIDED)
row("TCAM_FULL", "ENOMEM ok", 0, COLLIDED | NOMEM)
row("TCAM_FULL", "EADDRINUSE ok", 0, COLLIDED | INUSE)
row("TCAM_FULL", "ENOMEM EADDRINUSE ok", 0, COLLIDED | NOMEM | INUSE)
row("TCAM_FULL", "ENOMEM EADDRINUSE ok", 0, COLLIDED | NOMEM | INUSE, address=IPV4[1])
row("TCAM_FULL", "ENOMEM ENOMEM ENOMEM", ENOMEM, COLLIDED | NOMEM)
row("TCAM_FULL", "EADDRINUSE EADDRINUSE EADDRINUSE", EADDRINUSE, COLLIDED | INUSE)
row("TCAM_FULL", "ENOMEM ENOMEM EADDRINUSE", EADDRINUSE, COLLIDED | NOMEM | INUSE)
row("TCAM_FULL", "EINVAL", EINVAL, COLLIDED)
row("TCAM_FULL", "ENETUNREACH", ENETUNREACH, COLLIDED)
row("TCAM_FULL", "ENOMEM EBUSY", EBUSY, COLLIDED | NOMEM)
row("TCAM_FULL", "0", EIO, COLLIDED)
row("TCAM_FULL", "250", EIO, COLLIDED)

# The hardware's and the firmware's refusals share the two retries.
row("CONN_EXIST TCAM_FULL", "ENOMEM ok", 0, COLLIDED | NOMEM | INUSE)
row("CONN_EXIST TCAM_FULL", "ENOMEM ENOMEM", ENOMEM, COLLIDED | NOMEM | INUSE)
row("CONN_EXIST CONN_EXIST TCAM_FULL", "ok", 0, COLLIDED | INUSE)
row("CONN_EXIST CONN_EXIST TCAM_FULL", "ENOMEM", ENOMEM, COLLIDED | NOMEM | INUSE)


@case("KEEPALV_NEG_ADVICE -> keeps waiting", "KEEPALV_NEG_ADVICE")
@case("PERSIST_NEG_ADVICE -> keeps waiting", "PERSIST_NEG_ADVICE")
@case("RTX_NEG_ADVICE -> keeps waiting", "RTX_NEG_ADVICE")
def negative_advice(status):
    attempt = Open(status)
    driver.endpoint(State.CONNECTING, conn_na=1)
    attempt.client.expect_nothing()
    adapter.answer("act-open", "ok")
    attempt.end(0)
    attempt.check_requests(1, 0)
    attempt.check_history(History(0), 0)
    equal(driver.counters(), {"NEG_ADV_RCVD": 1}, "counters")
    attempt.check_tid_releases(2)


@case("a refusal that names no endpoint is dropped", ours=True)
def unknown_atid():
    attempt = Open("silent")
    waiting = driver.endpoint(State.CONNECTING)
    for atid in waiting["atid"] + 1, 0x3FFF:
        forge.send(forge.act_open_rpl(atid, forge.CPL_ERR_CONN_RESET, tid=77))
    adapter.answer("act-open", "ok")
    attempt.end(0)
    attempt.check_history(History(0), 0)
    equal(driver.counters(), {}, "counters")
    attempt.check_tid_releases(2)


@case("the firmware's reply may give the atid in either byte order", when=FW_OFFLOAD, ours=True)
def little_endian_atid():
    attempt = Open("TCAM_FULL", "silent")
    request = attempt.trace.expect("FW_ACT_OPEN")
    t4ctl("forget", "fw-active")
    atid = request["atid"].to_bytes(4, "little")
    forge.send(
        forge.fw_open_rpl(int.from_bytes(request.raw[8:16]), atid, forge.TCP_SYN_SENT, EINVAL)
    )
    attempt.end(EINVAL)
    attempt.check_requests(1, 1)


@case("a firmware open and its retries need no memory", when=DEBUG_KERNEL and FW_OFFLOAD, ours=True)
def needs_no_memory():
    attempt = Open("silent", "EADDRINUSE EADDRINUSE EADDRINUSE")
    attempt.trace.expect("ACT_OPEN_REQ")
    with kernel.starving(kernel.driver_code()):
        adapter.answer("act-open", "TCAM_FULL")
        settles(lambda: len(attempt.trace.all("FW_ACT_OPEN")), 3, "firmware opens")
    attempt.end(EADDRINUSE)
    equal(driver.counters(), {"TCAM_FULL": 1, "ACT_OFLD_CONN_FAILS": 1}, "counters")
    attempt.check_tid_releases(0)


def held_by_opens():
    return [line for line in driver.holdings() if not line.startswith(driver.POOLS)]


def routes_in_use():
    return int(read("/proc/net/stat/rt_cache").splitlines()[1].split()[0], 16)


@case(
    "with no memory at all after TCAM_FULL, the open's route is let go",
    when=FW_OFFLOAD and DEBUG_KERNEL,
    ours=True,
)
def starved():
    """Each open has a route of its own, which can be freed once it has been deleted."""
    peers = [f"203.0.113.{host}" for host in range(1, 9)]
    gateway, before = network.neighbour(), routes_in_use()
    ip(*(f"route add {peer} via {gateway} mtu {1400 + n}" for n, peer in enumerate(peers)))
    cleanup.callback(ip, "route flush root 203.0.113.0/24")
    held, trace = held_by_opens(), adapter.Trace()
    t4ctl("reply", "act-open", *["silent"] * len(peers))
    t4ctl("reply", "fw-active", *["ENOMEM"] * 3 * len(peers))
    clients = [cm.connect(peer, cm.free_port()) for peer in peers]
    adapter.await_pending("act-open", len(peers))
    ip("route flush root 203.0.113.0/24")
    with kernel.starving(kernel.driver_code()):
        for _ in clients:
            adapter.answer("act-open", "TCAM_FULL")
        for client in clients:
            cm.expect_failure(client, ENOMEM)
    # The ids are still there, so none of this waits for the application.
    settles(held_by_opens, held, "atids, L2 entries and endpoints")
    wait_for(lambda: routes_in_use() < before + len(peers) // 2, "the routes to be freed")
    equal(len(trace.all("FW_ACT_OPEN")), 3 * len(peers), "firmware opens")
    equal(trace.all("TID_RELEASE"), [], "TID releases")
    for client in clients:
        client.expect_nothing()


@case("an unanswered firmware open times out", "fw-active", "ENOMEM", when=FW_OFFLOAD, ours=True)
@case(
    "a late refusal frees the atid of an open that timed out", "act-open", "CONN_RESET", ours=True
)
@case("a late success of an open that timed out is aborted", "act-open", "ok", ours=True)
def unanswered(request, late_answer):
    driver.set_parameters(ep_timeout_secs=1)
    before = driver.health()
    attempt = Open("silent") if request == "act-open" else Open("TCAM_FULL", "silent")
    cm.expect_failure(attempt.client, ETIMEDOUT)
    reserved = driver.endpoint(State.DEAD)["atid"]
    # An adapter repeats its SYN for longer than any deadline.
    equal(driver.health() - before, {}, "signs of a sick adapter")
    check("cause=tcp_timeout" in read(driver.debugfs("failures")).splitlines()[-1], "the cause")

    driver.set_parameters(ep_timeout_secs=60)
    t4ctl("reply", "act-open", "TCAM_MISS")
    cm.expect_failure(cm.connect(IPV4[0], cm.free_port()), EIO)
    check(attempt.trace.expect("ACT_OPEN_REQ", 2)["atid"] != reserved, "the atid was reused")

    adapter.answer(request, late_answer)
    wait_for(lambda: len(driver.eps()) == 1, "the endpoint to go")
    equal(bool(attempt.trace.all("ABORT_REQ")), late_answer == "ok", "an abort")
    equal(len(attempt.trace.all("FW_ACT_OPEN")), int(request == "fw-active"), "firmware opens")
    attempt.client.expect_nothing()


main(bury_atid_zero)
