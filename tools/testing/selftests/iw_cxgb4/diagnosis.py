#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""A failed connection explains itself: in c4iwstat, failures, the counters and the tracepoints."""

import errno
import json
import os
import re
import time
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from lib import adapter, cm, driver, forge, kernel, network, programs
from lib.adapter import t4ctl
from lib.c4iwstat import c4iwstat
from lib.driver import State, failures
from lib.ktap import case, main
from lib.util import (
    CHIP,
    DEVICE,
    FW_OFFLOAD,
    IN_GUEST,
    IPV4,
    IPV6,
    OURS,
    attempt,
    check,
    equal,
    fields,
    needs_guest,
    read,
    run,
    settles,
    wait_for,
    write,
)

KEPT = 256
TCP_COUNTERS = 8
# A status and an opcode of a CQE.
CRC_ERROR, SEND = 0x10, 3
# A message's limit in the log: so many lines in so many seconds.
BURST, WINDOW = 10, 5

type Row = dict[str, str]


def clear() -> None:
    write(driver.debugfs("failures"), 0)


def counters() -> Counter[str]:
    """Those by cause."""
    words = run("rdma", "statistic", "show", "link", f"{DEVICE}/1").split()[2:]
    pairs = list(zip(words[::2], map(int, words[1::2]), strict=True))
    check(all(name.startswith("ip") for name, _ in pairs[:TCP_COUNTERS]), f"the order of {words}")
    return Counter({name: value for name, value in pairs if name.startswith("fail")})


def refused_by(hardware: str, firmware: str = "", address: str = IPV4[0]) -> cm.Id:
    t4ctl("reply", "act-open", *hardware.split())
    if firmware:
        t4ctl("reply", "fw-active", *firmware.split())
    return cm.connect(address, cm.free_port())


def nobody_listens() -> cm.Id:
    return cm.connect(IPV4[0], cm.free_port())


def nobody_answers_arp() -> cm.Id:
    network.arp_gives_up_after(0.3)
    client = cm.resolve(network.neighbour(), cm.free_port())
    run("ip", "neighbour", "delete", network.STRANGER, "dev", "eth0")
    client.connect()
    return client


def nobody_replies() -> cm.Id:
    """The server has a later deadline, so it is the client that gives up."""
    listener = cm.listen()
    t4ctl("hold", "act-establish")
    client = cm.connect(IPV4[0], listener.port)
    driver.endpoint(State.MPA_REQ_WAIT)
    driver.set_parameters(ep_timeout_secs=2)
    t4ctl("hold", "rx-data")
    t4ctl("release", "act-establish")
    return client


def server_rejects() -> cm.Id:
    listener = cm.listen()
    client = cm.connect(IPV4[0], listener.port)
    listener.request().reject()
    return client


class Story(NamedTuple):
    provoke: Callable[[], cm.Id]
    errno: int
    row: str
    # What c4iwstat must say.
    words: str


STORIES = {
    "TCAM full": Story(
        lambda: refused_by("TCAM_FULL", address=IPV6[0]),
        errno.ENOMEM,
        "cause=tcam_full stage=CONNECTING by=adapter status=TCAM_FULL code=3 retries=0",
        "TCAM was full",
    ),
    "retries spent": Story(
        lambda: refused_by("CONN_EXIST " * 3),
        errno.EADDRINUSE,
        "cause=retries_spent stage=CONNECTING by=adapter status=CONN_EXIST code=22 retries=2",
        "after 2 retries",
    ),
    "refused": Story(
        nobody_listens,
        errno.ECONNRESET,
        "cause=refused stage=CONNECTING by=peer status=CONN_RESET kind=fault offered=- agreed=-",
        "is anything listening",
    ),
    "ARP miss": Story(
        nobody_answers_arp,
        errno.EHOSTUNREACH,
        "cause=arp_miss stage=CONNECTING by=driver status=- code=-",
        "did not answer ARP",
    ),
    "MPA timeout": Story(
        nobody_replies,
        errno.ETIMEDOUT,
        "cause=mpa_timeout stage=MPA_REQ_SENT by=driver offered=rev:2,ird:1,ord:1,rtr:read,crc",
        "MPA frame did not come in time",
    ),
    "rejected": Story(
        server_rejects,
        errno.ECONNREFUSED,
        "cause=rejected stage=MPA_REQ_SENT by=peer kind=ending terminate=-",
        "application rejected",
    ),
}
if FW_OFFLOAD:
    STORIES["retries spent on the firmware"] = Story(
        lambda: refused_by("TCAM_FULL", "ENOMEM EADDRINUSE ENOMEM"),
        errno.ENOMEM,
        "cause=retries_spent by=firmware status=FW_ENOMEM code=12 retries=2",
        "ended by the firmware",
    )


def expect_fields(row: Row, expected: str) -> None:
    wanted = fields(expected.split())
    equal({key: row[key] for key in wanted}, wanted, f"fields of {row}")


def names_the_cause(story: Story) -> None:
    clear()
    before, start = counters(), time.time()
    client = story.provoke()
    cm.expect_failure(client, story.errno)
    (row,) = wait_for(lambda: [row for row in failures() if row["side"] == "active"], "the row")
    expect_fields(row, f"{story.row} errno={story.errno}")
    check(start <= float(row["time"]) <= time.time(), f"the time of {row}")
    address = f"[{client.address}]" if ":" in client.address else client.address
    equal(row["local"], f"{address}:{client.port}", "the local end")

    text = run("c4iwstat", "failures")
    told = re.search(rf"{re.escape(row['local'])} -> .*\n((?:    .*\n)+)", text)
    for words in f"{row['cause']}: ", story.words, errno.errorcode[story.errno]:
        check(told and words in told[1], f"no {words!r} in:\n{text}")

    # The passive end of a loopback connection may have failed too.
    if IN_GUEST:
        t4ctl("reset")
    settles(lambda: [row for row in driver.eps() if not row.listens], [], "connections")
    names = ("fail" + row["cause"].title().replace("_", "") for row in failures())
    equal(counters() - before, Counter(names), "counters that moved")


for title, story in STORIES.items():
    case(f"cause: {title}", story, ours=True)(names_the_cause)


@case("failures: an orderly close is none", ours=True)
def orderly_close() -> None:
    clear()
    before = counters()
    cm.close(*cm.pair())
    settles(lambda: len(driver.eps()), 1, "rows of eps")
    equal((failures(), counters()), ([], before), "rows and counters")


def break_connections(*clients: cm.Id) -> None:
    """The adapter finds a bad CRC at the passive end of each, which sends a Terminate."""
    t4ctl("error", "passive", CRC_ERROR, SEND, "rq")
    for client in clients:
        equal(getattr(client.event(), "name", None), "DISCONNECTED", "event")


@case("failures: a Terminate is decoded at both ends", ours=True)
def terminate() -> None:
    clear()
    client, _server = cm.pair()
    break_connections(client)
    settles(lambda: len(failures()), 2, "rows")
    for row in c4iwstat("failures", "--cause", "terminated")["failures"]:
        equal(row["by"], "peer" if row["side"] == "active" else "driver", f"who ended {row}")
        equal(row["terminate"], "MPA error: bad CRC (layer 2, type 0, code 0x02)", "Terminate")
        equal((row["stage"], row["agreed"]), ("FPDU_MODE", "ird:1,ord:1,rtr:read,crc"), "terms")
    equal([row["cause"] for row in failures()], ["terminated"] * 2, "causes")


@case("failures: the latest 256 are kept, until a write", ours=True, seconds=600)
def bounded() -> None:
    clear()
    before, ports = counters(), [cm.free_port() for _ in range(KEPT + 5)]
    for port in ports:
        client = cm.connect(IPV4[0], port)
        cm.expect_failure(client, errno.ECONNRESET)
        client.destroy()
    kept = [f"{IPV4[0]}:{port}" for port in ports[-KEPT:]]
    settles(lambda: [row["peer"] for row in failures()], kept, "peers, oldest first")
    equal(len(c4iwstat("failures")["failures"]), KEPT, "rows in c4iwstat")
    clear()
    equal(failures(), [], "rows after a write")
    equal(counters() - before, {"failRefused": len(ports)}, "counters, which a write leaves")


@case("tracepoints: each fires, with names", ours=True)
def tracepoints() -> None:
    events = driver.Tracepoints()
    t4ctl("reply", "act-open", "CONN_EXIST")
    client, _server = cm.pair()
    break_connections(client)
    ep = events.done("active")["ep"]
    expected = {
        "ep_request": f"ep={ep} request=act-open queue=ctrl:0",
        "ep_retry": f"ep={ep} retry=1 status=CONN_EXIST",
        "ep_state": f"ep={ep} from=MPA_REQ_SENT to=FPDU_MODE",
        "ep_mpa": f"ep={ep} agreed=ird:1,ord:1,rtr:read,crc",
        "ep_done": f"ep={ep} lport={client.port}",
        "request": f"dev={driver.pci_name()} request=listen",
        "message": "message=ACT_OPEN_RPL status=CONN_EXIST",
        "qp_state": "from=IDLE to=RTS",
        "async_error": "direction=incoming status=CRC",
        "doorbell_state": "from=NORMAL to=STOPPED",
    }
    existing = os.listdir(f"{driver.TRACEFS}/events/iw_cxgb4")
    names = {name.removeprefix("iw_cxgb4_") for name in existing} - {"enable", "filter"}
    equal(names, set(expected), "tracepoints")
    if CHIP == "t4":
        t4ctl("doorbell", "full")
        wait_for(lambda: events.all("doorbell_state"), "the doorbells to stop")
        t4ctl("doorbell", "empty")
        settles(lambda: events.all("doorbell_state")[-1]["to"], "NORMAL", "the doorbells")
    else:
        del expected["doorbell_state"]
    for name, words in expected.items():
        seen, wanted = events.all(name), fields(words.split())
        check(any(wanted.items() <= event.items() for event in seen), f"no {words} among {seen}")
        check(not any("unknown" in event.values() for event in seen), f"a lost name in {seen}")


def expect_limited(log: kernel.Log, start: float, pattern: str, events: int) -> None:
    limit = BURST * (int((time.monotonic() - start) / WINDOW) + 2)
    check(limit < events, f"{events} events came too slowly to meet the limit")
    check(log.matching(pattern), f"no /{pattern}/ in the log")
    kinds = Counter(re.sub(r"\d+", "N", line) for line in log.lines())
    check(max(kinds.values()) <= limit, f"more than {limit} lines of a kind: {kinds}")


@case("log: many errors and Terminates make few lines", ours=True, seconds=600)
def many_terminates() -> None:
    listener, clients = cm.listen(), list[cm.Id]()
    for _ in range(80):
        clients.append(cm.connect(IPV4[0], listener.port))
        cm.establish(listener, clients[-1])
    kernel.wait_for_room_in_log()
    before, log, start = counters(), kernel.Log(), time.monotonic()
    break_connections(*clients)
    expect_limited(log, start, "Terminate", len(clients))
    settles(lambda: counters() - before, {"failTerminated": 2 * len(clients)}, "counters")


@case("log: many refused SYNs make few lines", when=FW_OFFLOAD, ours=True)
def many_syns() -> None:
    listener, rounds, syns = cm.listen(), 10, 10
    driver.clear_stats()
    kernel.wait_for_room_in_log()
    source, log, start = network.neighbour(), kernel.Log(), time.monotonic()
    for done in range(1, rounds + 1):
        t4ctl("reply", "fw-passive", *["ENOMEM"] * syns)
        forge.knock(source, listener.port, syns)
        settles(driver.counters, {"PAS_OFLD_CONN_FAILS": done * syns}, "counters")
    expect_limited(log, start, "iw_cxgb4: ", rounds * syns)


@case("c4iwstat: live endpoints, and the same from a dump")
def live_endpoints() -> None:
    client, server = cm.pair(IPV6[0])
    t4ctl("reply", "act-open", "silent")
    waiting = cm.connect(IPV4[0], cm.free_port())
    report = c4iwstat("endpoints")
    version = read("/sys/module/iw_cxgb4/version").strip() if OURS else "C"
    equal((report["device"], report["driver"]), (driver.pci_name(), version), "the heading")
    states = [row["state"] for row in report["endpoints"]]
    equal(states, ["FPDU_MODE", "FPDU_MODE", "CONNECTING", "LISTEN"], "states")

    (row,) = c4iwstat("--state", "connecting")["endpoints"]
    equal((row["local"]["port"], row["history"][0]), (waiting.port, "ACT_OPEN_REQ"), "the open")
    equal(len(c4iwstat("--address", IPV6[0], "--port", client.port)["endpoints"]), 2, "both ends")
    dump = "# cat eps\r\n" + read(driver.debugfs("eps")).replace("\n", "\r\n")
    (saved,) = json.loads(run("c4iwstat", "--json", "-", stdin=dump))
    if OURS:
        for row in report["endpoints"]:
            # Only the running kernel knows these.
            del row["interface"], row["pid"], row["process"]
    equal(saved["endpoints"], report["endpoints"], "the dump's endpoints")

    adapter.answer("act-open", "CONN_RESET")
    cm.expect_failure(waiting, errno.ECONNRESET)
    cm.close(client, server)


@case("c4iwstat: live stats, with rates")
def live_stats() -> None:
    driver.clear_stats()
    watcher = programs.Background("c4iwstat", "stats", "--json", "--watch", 0.2)
    wait_for(watcher.output, "the first sample")
    cm.expect_failure(refused_by("TCAM_FULL", address=IPV6[0]), errno.ENOMEM)

    def rising() -> list[Any]:
        samples = (json.loads(line)[0] for line in watcher.output().split("\n")[1:-1])
        return [sample["stats"] for sample in samples if sample["rates"]["TCAM_FULL"] > 0]

    (stats,) = wait_for(rising, "a rate")
    equal(stats["counters"]["TCAM_FULL"], 1, "the count")
    from_counters = ["IRD", "ATID", "TID", "STID", "SFTID", "CLIP", "L2T"] if OURS else []
    equal([pool["name"] for pool in stats["pools"]], [*driver.POOLS, *from_counters], "pools")
    equal("STRAY" in stats["counters"], OURS, "rows of health")


@case("c4iwstat: the C driver has no failures", when=not OURS)
def no_failures() -> None:
    expect_obstacle("the C driver is loaded", "c4iwstat", "failures")


def expect_obstacle(words: str, *argv: object) -> None:
    done = attempt(*argv)
    check(done.returncode == 1 and words in done.stdout, f"expected {words!r}: {done}")


@case("c4iwstat: says what is in its way")
def obstacles() -> None:
    needs_guest()
    expect_obstacle("run this as root", "setpriv", "--reuid=65534", "c4iwstat")
    unmounted = "umount -l /sys/kernel/debug && exec c4iwstat"
    expect_obstacle("debugfs is not mounted", "unshare", "--mount", "sh", "-c", unmounted)
    run("rmmod", "iw_cxgb4")
    try:
        expect_obstacle("iw_cxgb4 is not loaded", "c4iwstat")
    finally:
        driver.load()


main()
