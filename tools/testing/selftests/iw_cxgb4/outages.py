#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""For each way in which a site breaks: the verdict of check, the cause, and the manual's cure.

Each outage is a generator that breaks the site, yields, and then does what the manual says.
The adapter is left with small tables: run this program last.
"""

import os
import re
from collections.abc import Callable, Iterator
from errno import EADDRINUSE, EHOSTUNREACH, EINVAL, ENODEV, ENOMEM
from typing import NamedTuple

from lib import adapter, cm, driver, forge, kernel, memory, mpa, network, states, verbs
from lib.adapter import t4ctl
from lib.c4iwstat import c4iwstat, expect_verdict, metrics
from lib.driver import State
from lib.ktap import case, main
from lib.util import (
    CARD,
    FW_OFFLOAD,
    IPV4,
    IPV6,
    PORTS,
    SIW,
    attempt,
    check,
    cleanup,
    equal,
    fails_with,
    fields,
    fill,
    ip,
    read,
    run,
    settles,
    wait_for,
)
from lib.verbs import KERNEL, USER, Cq, Pd, Qp
from lib.work import Access, QpShape

TIDS = 64
L2_ENTRIES = 8
FAULT = "is healthy; connections have failed"

type Story = Callable[..., Iterator[None]]


class Outage(NamedTuple):
    # The manual's row, by words of its first column, and words of its cure.
    sign: str
    cure: str
    level: str = "OK"
    verdict: str = "is healthy"
    # The fields of the only row of failures, if there is to be one.
    record: str = ""
    log: str = ""
    # The pool that has refused.
    pool: str = ""


def set_up() -> None:
    t4ctl("set", "tids", TIDS)
    t4ctl("set", "l2t", L2_ENTRIES)
    driver.start_afresh()


def cure_in_manual(sign: str) -> str:
    manual = read(f"{os.environ['T4_SRC']}/Documentation/troubleshooting.rst")
    section = manual.partition(".. _outages:")[2].partition("\nCauses\n")[0]
    rows = [re.split(r"\n +- ", row) for row in section.split("* - ")[2:]]
    (cure,) = (cure for signs, cure in rows if sign in " ".join(signs.split()))
    return " ".join(cure.split())


def expect_record(expected: str) -> None:
    wanted = [fields(f"{expected} kind=fault".split())] if expected else []

    def found() -> list[dict[str, str]]:
        rows = driver.failures()
        return [{key: row[key] for key in wanted[0]} for row in rows] if wanted else rows

    settles(found, wanted, "failures")


def live_through(outage: Outage, story: Iterator[None]) -> None:
    driver.forget_failures()
    kernel.wait_for_room_in_log()
    log = kernel.Log()
    next(story)
    expect_record(outage.record)
    expect_verdict(outage.level, outage.verdict)
    if outage.log:
        log.expect(outage.log)
    if outage.pool:
        expect_verdict("WARNING", f"(so far: {outage.pool} ")
        check(metrics()[f'pool_refusals_total{{pool="{outage.pool.lower()}"}}'], "no refusal")
    if outage.record:
        (row,) = c4iwstat("failures")["failures"]
        check(row["explanation"], f"c4iwstat does not know {row}")
        equal(row.get("device", "-"), driver.failures()[0]["device"], "c4iwstat's device")

    check(outage.cure in cure_in_manual(outage.sign), f"the manual lacks {outage.cure!r}")
    equal(list(story), [], "the rest of the story")
    cm.close(*cm.pair())
    wait_for(lambda: not attempt("c4iwstat", "check", "--recent=0").returncode, "check to be OK")


def outage(name: str, row: Outage, *args: object, when: object = True) -> Callable[[Story], Story]:
    def declare(story: Story) -> Story:
        case(name, when=when, ours=True)(lambda: live_through(row, story(*args)))
        return story

    return declare


def out_of(pool: str, cure: str, full: bool = True, record: str = "", log: str = "") -> Outage:
    verdict = f"has used 100% of its pool {pool}" if full else "has refused requests"
    return Outage(f"``{pool}``", cure, "WARNING", verdict, record, log, pool)


@outage(
    "every port is down",
    Outage("no port with a link", "ip link set PORT up", "CRITICAL", "has no port with a link"),
)
def ports_down() -> Iterator[None]:
    cleanup.callback(driver.bring_up)
    ip(*(f"link set eth{port} down" for port in range(PORTS)))
    equal(metrics()['port_enabled{port="1",interface="eth0"}'], 0, "the metric")
    yield
    driver.bring_up()


@outage(
    "a spare port has no cable",
    Outage("has no link on", "ip link set PORT down", "WARNING", "has no link on eth1"),
)
def spare_port() -> Iterator[None]:
    network.pull_cable(1)
    equal(metrics()['port_link{port="2",interface="eth1"}'], 0, "the metric")
    yield
    cleanup.callback(driver.bring_up)
    cleanup.callback(t4ctl, "link", 1, "up")
    ip("link set eth1 down")


def connection_to_peer() -> tuple[cm.Id, mpa.Peer]:
    network.resolve_peer()
    return mpa.establish(cm.listen())


LINK_DOWN = Outage(
    "``link_down``",
    "cable",
    "WARNING",
    "has no link on eth0",
    "cause=link_down device=eth0 by=consumer stage=FPDU_MODE",
)


@outage("a cable is pulled, and the application gives up", LINK_DOWN, cm.Id.abort, when=SIW)
@outage("a cable is pulled, and the application closes", LINK_DOWN, cm.Id.disconnect, when=SIW)
def cable_pulled(end: Callable[[cm.Id], None]) -> Iterator[None]:
    ours, peer = connection_to_peer()
    network.pull_cable(0)
    end(ours)
    yield
    network.set_link(0, "up")
    peer.reset()
    check(ours.event(), "the connection has not ended")


SILENT = Outage(
    "``tcp_timeout``",
    "ping",
    verdict=FAULT,
    record="cause=tcp_timeout status=RTX_NEG_ADVICE by=consumer",
)


def advise(tid: int) -> None:
    """The adapter warns that its retransmissions go unanswered."""
    t4ctl("abort", tid, "RTX_NEG_ADVICE")
    driver.endpoint(hwtid=tid, abort_na=1)


@outage("the peer is silent, and the application gives up", SILENT, "warn", "abort", when=SIW)
@outage("the peer is silent, and the application closes", SILENT, "warn", "close", when=SIW)
@outage("the peer falls silent during a close", SILENT, "close", "warn", when=SIW)
def peer_silent(*order: str) -> Iterator[None]:
    ours, peer = connection_to_peer()
    tid = driver.endpoint(State.FPDU_MODE)["hwtid"]
    steps = {"warn": lambda: advise(tid), "abort": ours.abort, "close": ours.disconnect}
    for step in order:
        steps[step]()
    yield
    peer.reset()
    check(ours.event(), "the connection has not ended")


@outage("a SYN goes unanswered, and the application gives up", SILENT)
def syn_unanswered() -> Iterator[None]:
    t4ctl("reply", "act-open", "silent")
    client = cm.connect(network.neighbour(), cm.free_port())
    adapter.answer("act-open", "RTX_NEG_ADVICE")
    driver.endpoint(State.CONNECTING, conn_na=1)
    client.destroy()
    yield
    adapter.answer("act-open", "CONN_TIMEDOUT")


def knock_in_vain(listener: cm.Id) -> None:
    """One client's SYN, and two retransmissions of it."""
    trace = driver.Tracepoints()
    for _ in range(3):
        forge.knock(network.STRANGER, listener.port)
        trace.done("passive")
        trace.clear()


def bad_route(kind: str) -> str:
    """It is behind a rule on the source, which a client's bound device does not override."""
    if kind == "none":
        route = f"unreachable {network.STRANGER} table 9"
    else:
        ip("link add other up type bridge")
        cleanup.callback(ip, "link delete other")
        route = f"{network.STRANGER} dev other table 9"
    network.rule(f"from {IPV4[0]} table 9")
    ip(f"route add {route}")
    cleanup.callback(attempt, "ip", "route", "delete", *route.split())
    return route


def unrouted_syn(device: str) -> Outage:
    record = f"cause=no_route device={device} side=passive errno={EHOSTUNREACH}"
    return Outage("``no_route``", "ip route get", verdict=FAULT, record=record)


@outage("a SYN has no route back", unrouted_syn("-"), "none")
@outage("a SYN's route back leaves by another device", unrouted_syn("other"), "foreign")
def syn_without_route(kind: str) -> Iterator[None]:
    listener, route = cm.listen(), bad_route(kind)
    knock_in_vain(listener)
    yield
    ip(f"route delete {route}")
    trace = adapter.Trace()
    forge.knock(network.neighbour(), listener.port)
    t4ctl("abort", trace.expect("PASS_ACCEPT_RPL")["tid"])


def unrouted_connect(why: str) -> Outage:
    log = rf"refused to connect {IPV4[0]}:\d+ to {network.STRANGER}:\d+: {why}"
    return Outage("there is no route", "ip route get", log=log)


@outage("a connect has no route", unrouted_connect("there is no route"), "none")
@outage(
    "a connect's route leaves by another device",
    unrouted_connect("the route leaves by other, which is no port"),
    "foreign",
)
def connect_without_route(kind: str) -> Iterator[None]:
    client = cm.resolve(network.neighbour(), cm.free_port())
    route = bad_route(kind)
    with fails_with(EHOSTUNREACH, "connecting"):
        client.connect()
    yield
    ip(f"route delete {route}")
    equal(network.port_of_open(), 0, "the port of the next open")


def no_stid(pool: str) -> Outage:
    return out_of(pool, "c4iwstat endpoints", log="refused a listener on .*: no stid is free")


@outage("every listener slot is taken", no_stid("STID"), IPV6[0])
@outage("every listener's filter is taken", no_stid("SFTID"), IPV4[0], when=FW_OFFLOAD)
def listeners(address: str) -> Iterator[None]:
    fill(lambda: cm.listen(address), "listening")
    yield
    cm.destroy_all()


def open_silently(address: str) -> None:
    pending = int(t4ctl("pending", "act-open"))
    client = cm.resolve(network.neighbour(address), cm.free_port())
    client.connect()
    adapter.await_pending("act-open", pending + 1)


def refuse_opens() -> None:
    adapter.time_out_opens()
    t4ctl("reset")


@outage(
    "every atid is taken",
    out_of("ATID", "--state connecting", log="refused to connect .*: the pool ATID has no room"),
)
def atids() -> Iterator[None]:
    cleanup.callback(refuse_opens)
    t4ctl("reply", "act-open", *["silent"] * TIDS)
    fill(lambda: open_silently(network.STRANGER), "connecting")
    yield
    refuse_opens()


@outage("every TID is taken", out_of("TID", "c4iwstat endpoints", record="cause=tcam_full"))
def tids() -> Iterator[None]:
    listener = cm.listen(IPV4[0])
    for _ in range(TIDS // 2):
        cm.establish(listener, cm.connect(IPV4[0], listener.port))
    cm.expect_failure(cm.connect(IPV6[0], cm.free_port()), ENOMEM)
    yield
    cm.destroy_all()
    settles(driver.eps, [], "eps")


@outage(
    "the L2 table is full",
    out_of(
        "L2T",
        "gateway",
        record="cause=no_room status=L2T side=passive",
        log="refused to connect .*: the pool L2T has no room",
    ),
)
def l2_entries() -> Iterator[None]:
    cleanup.callback(refuse_opens)
    t4ctl("reply", "act-open", *["silent"] * TIDS)
    hops = (f"192.0.2.{host}" for host in range(100, 200))
    fill(lambda: open_silently(next(hops)), "connecting")
    knock_in_vain(cm.listen())
    yield
    refuse_opens()


@outage("the CLIP is full", out_of("CLIP", "IPv6 addresses", log="CLIP table overflow"))
def clip() -> Iterator[None]:
    flush = "address flush dev eth0 to 2001:db8::1:0/112"
    cleanup.callback(ip, flush)
    figures = metrics()
    free = figures['pool_size{pool="clip"}'] - figures['pool_used{pool="clip"}']
    addresses = [f"2001:db8::1:{number:x}" for number in range(free + 1)]
    ip(*(f"address add {address}/128 dev eth0 nodad" for address in addresses))
    with fails_with(ENOMEM, "listening"):
        cm.listen(addresses[-1])
    yield
    cm.destroy_all()
    ip(flush)


def no_memory(pool: str, cure: str) -> Outage:
    return out_of(pool, cure, full=False, log=f"refused a request: the pool {pool} has no room")


@outage("a registration is refused", no_memory("PBLMEM", "huge pages"), when=CARD)
def page_lists() -> Iterator[None]:
    pd, size = Pd(USER), 128 << 20
    with fails_with(ENOMEM, "registering base pages"):
        pd.owner.user.reg_mr(pd.handle, memory.base_pages(size), size, Access.NONE)
    yield
    pd.owner.user.reg_mr(pd.handle, memory.transparent_huge_pages(size), size, Access.NONE)


@outage("a QP is refused", no_memory("RQTMEM", "receive queues"))
def receive_tables() -> Iterator[None]:
    pd, cq = Pd(USER), Cq(USER)
    deep = fill(lambda: Qp(USER, QpShape(1, 4000), pd=pd, cq=cq), "making a QP")
    yield
    for qp in deep:
        qp.destroy()


@outage(
    "there is no room for incoming reads",
    out_of("IRD", "responder_resources", record="cause=no_room status=IRD side=passive"),
    when=CARD,
)
def incoming_reads() -> Iterator[None]:
    # Under revision 2 the client would try a second time.
    driver.set_parameters(mpa_rev=1)
    listener, depth = cm.listen(), 32
    while driver.stats()["AVAILABLE IRD"][0]:
        verbs.connect(Qp(USER), Qp(USER), depth)
    cm.connect(IPV4[0], listener.port)
    refuse_accept(listener.request(), ENOMEM, 1)
    yield
    t4ctl("release")
    cm.destroy_all()
    settles(driver.eps, [], "eps")


def refuse_accept(server: cm.Id, code: int, depth: int) -> None:
    """The client's end is held back, so that the server's is the only record."""
    t4ctl("hold", "abort-req")
    with fails_with(code, "accepting"):
        server.accept(ird=depth, ord=depth)


@outage(
    "an application accepts with too much",
    Outage(
        "``bad_request``",
        "log",
        verdict=FAULT,
        record="cause=bad_request by=consumer side=passive",
        log="refused a request for 8: max_qp_rd_atom is 4",
    ),
)
def greedy_accept() -> Iterator[None]:
    listener = cm.listen()
    client = cm.connect(IPV4[0], listener.port)
    server = listener.request()
    driver.set_parameters(c4iw_max_read_depth=4)
    refuse_accept(server, EINVAL, 8)
    yield
    client.destroy()
    t4ctl("release")


@outage(
    "a listener's address is in use",
    Outage("has another there", "another port", log="refused a listener on .* has another there"),
)
def address_in_use() -> Iterator[None]:
    t4ctl("reply", "listen", "CONN_EXIST")
    with fails_with(EADDRINUSE, "listening"):
        cm.listen(IPV6[0])
    yield
    cm.listen(IPV6[0])


@outage(
    "the firmware refuses a queue",
    Outage("the firmware refused", "c4iwstat report", log=r"firmware refused a queue .*FW_ENOMEM"),
)
def firmware_refusal() -> Iterator[None]:
    Pd(USER)
    t4ctl("reply", "resource", "ENOMEM")
    with fails_with(ENOMEM, "making a CQ"):
        Cq(USER)
    yield
    run("c4iwstat", "report", f"/tmp/outage-{os.getpid()}.tar.gz")


@outage("the adapter dies", Outage("died at", "bind", "CRITICAL", "of a fatal error"))
def death() -> Iterator[None]:
    t4ctl("fatal")
    settles(lambda: c4iwstat()["status"]["state"], "dead", "the state")
    yield
    driver.start_afresh()


@case("no outage: the peer closes after the adapter's warning", when=SIW, ours=True)
def peer_recovers() -> None:
    driver.forget_failures()
    ours, peer = connection_to_peer()
    advise(driver.endpoint(State.FPDU_MODE)["hwtid"])
    peer.socket.close()
    ours.expect("DISCONNECTED")
    settles(lambda: len(driver.eps()), 1, "rows of eps")
    equal(driver.failures(), [], "failures")


@case("no outage: a connection within the host closes while its port has no link", ours=True)
def loopback_needs_no_link() -> None:
    driver.forget_failures()
    ends = cm.pair()
    network.pull_cable(0)
    cm.close(*ends)
    equal(driver.failures(), [], "failures")


@case("a second client without a route gets a record of its own", ours=True)
def two_clients() -> None:
    driver.forget_failures()
    listener = cm.listen()
    bad_route("none")
    forge.knock(network.STRANGER, listener.port, 2)
    settles(lambda: [row["cause"] for row in driver.failures()], ["no_route"] * 2, "causes")


@case("an EINVAL of a connect or a post has its reason in the log", ours=True)
def invalid_requests() -> None:
    kernel.wait_for_room_in_log()
    log, (a, b) = kernel.Log(), verbs.pair(KERNEL)
    with fails_with(EINVAL, "a read into two buffers"):
        a.post(verbs.read(1, b.region(16), a.region(8), a.region(8)))
    log.expect(f"QP {a.number} cannot post a read into more than one SGE")

    client = cm.resolve(IPV4[0], cm.free_port())
    with fails_with(EINVAL, "connecting with too much private data"):
        client.connect(bytes(255))
    log.expect("refused to connect .*: 255 bytes of private data are too many")


@case("an unknown chip is named in the log", ours=True)
def unknown_chip() -> None:
    log = kernel.Log()
    with fails_with(ENODEV, "offering a T7"):
        states.offer_chip(7)
    log.expect("RDMA not supported: the chip is a T7")


main(set_up)
