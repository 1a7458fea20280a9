#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The debugfs files eps and stats."""

import os
import re
from errno import ECONNRESET, ENOMEM

from lib import adapter, cm, driver
from lib.adapter import t4ctl
from lib.driver import History, State
from lib.ktap import case, main
from lib.util import FW_OFFLOAD, IPV4, IPV6, check, equal, read, settles

NUMBER = r"(?= *\d+\b)[ \d]{9}\d"
STATS = (
    "   Object:      Total    Current        Max       Fail",
    *(rf"{pool:>9}:( {NUMBER}){{4}}" for pool in driver.POOLS),
    *(f"{name:>9}: {NUMBER}" for name in ("DB FULL", "DB EMPTY", "DB DROP")),
    r" DB State: NORMAL Transitions \d+ FC Interruptions \d+",
    *(f"{name}: {NUMBER}" for name in (*driver.COUNTERS, "AVAILABLE IRD")),
)
CURRENT, MAX, FAIL = 1, 2, 3


@case("eps lists established, connecting and listening endpoints in order, then nothing")
def eps_rows():
    equal(read(driver.debugfs("eps")), "", "eps at rest")
    trace = adapter.Trace()
    listener, spare = cm.listen(backlog=5), cm.listen(backlog=9)
    client = cm.connect(IPV4[0], listener.port)
    server = cm.establish(listener, client)
    t4ctl("reply", "act-open", "silent")
    waiting = cm.connect(IPV4[0], spare.port)

    rows = driver.eps()
    states = [State.FPDU_MODE] * 2 + [State.CONNECTING] + [State.LISTEN] * 2
    equal([row.state for row in rows], states, "states")
    tids = [trace.expect(name)["tid"] for name in ("ACT_ESTABLISH", "PASS_ESTABLISH")]
    equal([row["hwtid"] for row in rows[:2]], sorted(tids), "hwtids")
    equal(rows[2]["atid"], trace.expect("ACT_OPEN_REQ", 2)["atid"], "atid")
    check(rows[3]["stid"] < rows[4]["stid"], "listeners are out of order")
    equal({row.text["local"] for row in rows}, {IPV4[0]}, "local addresses")
    equal({row.text["peer"] for row in rows[:3]}, {IPV4[0]}, "peer addresses")

    ports = {"port": client.port, "mapped_port": client.port, "peer_port": listener.port}
    active = driver.endpoint(hwtid=tids[0], mapped_peer_port=listener.port, **ports)
    passive = driver.endpoint(hwtid=tids[1], port=listener.port, peer_port=client.port)
    for row, bits in (
        (active, History.ACT_OPEN_REQ | History.ACT_ESTAB | History.CONN_RPL_UPCALL),
        (passive, History.PASS_ACCEPT_REQ | History.PASS_ESTAB | History.CONNREQ_UPCALL),
        (passive, History.ULP_ACCEPT | History.ESTAB_UPCALL),
        (rows[2], History.ACT_OPEN_REQ),
    ):
        equal(History(row["history"]) & bits, bits, f"history of {row}")
    driver.endpoint(State.LISTEN, port=listener.port, backlog=5)
    driver.endpoint(State.LISTEN, port=spare.port, backlog=9)

    adapter.answer("act-open", "CONN_RESET")
    cm.expect_failure(waiting, ECONNRESET)
    cm.close(client, server)
    listener.destroy()
    spare.destroy()
    settles(lambda: read(driver.debugfs("eps")), "", "eps afterwards")


@case("eps writes IPv6 addresses in full")
def eps_ipv6():
    client, server = cm.pair(IPV6[0])
    addresses = [(row.text["local"], row.text.get("peer")) for row in driver.eps()]
    full = "2001:0db8:0000:0000:0000:0000:0000:0001"
    equal(addresses, [(full, full), (full, full), (full, None)], "addresses")
    cm.close(client, server)


@case("eps streams more than a page, whatever the size of the reads", ours=True)
def eps_streams():
    ports = sorted(cm.listen().port for _ in range(48))
    whole = read(driver.debugfs("eps"))
    check(len(whole) > 4096, "the test needs more rows")
    equal(sorted(row["port"] for row in driver.eps()), ports, "ports")
    with open(driver.debugfs("eps"), "rb", buffering=0) as file:
        equal(b"".join(iter(lambda: file.read(37), b"")).decode(), whole, "eps in pieces")


@case("every file is 0400, as lockdown demands", ours=True)
def modes():
    names = ("eps", "stats", "failures", "health", "status", "qps", "stags")
    equal({os.stat(driver.debugfs(name)).st_mode & 0o777 for name in names}, {0o400}, "modes")


@case("stats has its lines and columns, and follows what is in use")
def stats_format():
    before = driver.stats()
    client, server = cm.pair()
    lines = read(driver.debugfs("stats")).splitlines(keepends=True)
    equal(len(lines), len(STATS), "lines")
    for line, pattern in zip(lines, STATS, strict=True):
        check(re.fullmatch(pattern + "\n", line), f"{line!r} does not match {pattern!r}")
    during = driver.stats()
    for pool in "PDID", "QID", "RQTMEM":
        total, current, highest, _ = during[pool]
        check(before[pool][CURRENT] < current <= highest <= total, f"{pool}: {during[pool]}")
    equal(during["AVAILABLE IRD"][0], before["AVAILABLE IRD"][0] - 2, "IRD with two ends of 1")
    cm.close(client, server)


def raise_every_counter():
    t4ctl("reply", "act-open", "RTX_NEG_ADVICE")
    client = cm.connect(IPV4[0], cm.free_port())
    if FW_OFFLOAD:
        t4ctl("reply", "fw-active", "ENOMEM", "ENOMEM", "ENOMEM")
        t4ctl("reply", "fw-passive", "ENOMEM", "ok")
    adapter.answer("act-open", "TCAM_FULL")
    cm.expect_failure(client, ENOMEM)
    client.destroy()
    return cm.pair()


@case("a write to stats clears every maximum and counter, and nothing else", ours=True)
def stats_clear():
    driver.clear_stats()
    client, server = raise_every_counter()
    cm.resolve(IPV4[0], cm.free_port()).destroy()
    raised = driver.COUNTERS if FW_OFFLOAD else ("TCAM_FULL", "NEG_ADV_RCVD")
    equal(driver.counters(), dict.fromkeys(raised, 1), "counters")
    before = driver.stats()
    check(before["RQTMEM"][MAX] > before["RQTMEM"][CURRENT] > 0, "the test needs a past maximum")

    driver.clear_stats()
    after = driver.stats()
    equal(driver.counters(), {}, "counters after the write")
    for pool in driver.POOLS:
        equal(after[pool][:MAX], before[pool][:MAX], f"{pool}'s total and current")
        equal(after[pool][MAX:], [0, 0], f"{pool}'s maximum and failures")
    equal(after["AVAILABLE IRD"], before["AVAILABLE IRD"], "IRD")
    cm.close(client, server)


main()
