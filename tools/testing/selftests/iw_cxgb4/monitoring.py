#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""What raises an alert, and what does not: c4iwstat's check, metrics, health and report.

The last case locks the kernel down, which nothing undoes: run this program last.
"""

import errno
import json
import os
import resource
import socket
import struct
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime

from lib import cm, driver, mpa, programs, verbs
from lib.adapter import t4ctl
from lib.c4iwstat import c4iwstat, expect_verdict, metrics
from lib.driver import State
from lib.ktap import Process, case, main, pause
from lib.user_verbs import UserVerbs
from lib.util import (
    DEVICE,
    IPV4,
    IPV6,
    NOBODY,
    OURS,
    SIW,
    check,
    cleanup,
    equal,
    fails_with,
    read,
    run,
    seeded,
    settles,
    wait_for,
    write,
)

AS_NOBODY = ("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups")
LOCKDOWN = "/sys/kernel/security/lockdown"
KEPT = 256


def drained() -> None:
    settles(lambda: [row for row in driver.eps() if not row.listens], [], "connections")


def fault() -> None:
    t4ctl("reply", "act-open", *["CONN_EXIST"] * 3)
    cm.expect_failure(cm.connect(IPV4[0], cm.free_port()), errno.EADDRINUSE)


def causes(kind: str) -> list[str]:
    return [row["cause"] for row in c4iwstat("failures", "--kind", kind)["failures"]]


@case("an endpoint has its device, port and process", ours=True)
def owners() -> None:
    port = cm.free_port()
    server = programs.serve(port, "rping", "-s", "-a", "0.0.0.0", "-p", port)
    anywhere = cm.listen("0.0.0.0")
    ends = {"eth0": cm.pair(IPV6[0])[0], "eth1": cm.connect(IPV4[1], anywhere.port)}
    cm.establish(anywhere, ends["eth1"])
    for name in DEVICE, "eth1", driver.pci_name():
        equal(c4iwstat("-d", name, "health")["rdma_device"], DEVICE, name)

    def owned(port: int) -> list[tuple[object, ...]]:
        rows = c4iwstat("endpoints", "--port", port)["endpoints"]
        return [(row["interface"], row["pid"], row["process"]) for row in rows]

    me = os.getpid(), read("/proc/self/comm").strip()
    for interface, client in ends.items():
        equal(owned(client.port), [(interface, *me)] * 2, "both ends")
    equal(owned(port), [(None, server.process.pid, "rping")], "the listener")
    text = run("c4iwstat", "endpoints")
    check("NO_TIMER" in text and "TIMEOUT" not in text and "rping[" in text, text)


@case("either driver: only ours is asked for its cm_ids")
def cm_ids() -> None:
    ends, directory = cm.pair(), tempfile.mkdtemp()
    # This stands in for rdma, so that the C driver is not asked even if the case fails.
    write(f"{directory}/rdma", '#!/bin/sh\n: >"$0.ran"\necho []')
    os.chmod(f"{directory}/rdma", 0o755)
    os.environ["PATH"] = f"{directory}:{os.environ['PATH']}"
    equal(len(c4iwstat("endpoints")["endpoints"]), 3, "endpoints")
    for words in (), ("metrics",), ("check",), ("report", f"{directory}/a.tar.gz"):
        run("c4iwstat", *words)
    equal(os.path.exists(f"{directory}/rdma.ran"), OURS, "whether rdma was run")
    cm.close(*ends)


@case("either driver: a masked report reads back")
def report() -> None:
    ends, archive = cm.pair(), f"/tmp/report-{os.getpid()}.tar.gz"
    said = run("c4iwstat", "report", "--mask", archive)
    check("firmware" in said and "Missing" not in said, said)
    whole = run("tar", "-xOf", archive)
    for words in "Linux version", "iw_cxgb4: ", read(f"{driver.DEVICE}/fw_ver"):
        check(words in whole, f"no {words!r} in the archive")
    for address in IPV4[0], read("/sys/class/net/eth0/address").strip():
        check(address not in whole, f"{address} is in the archive")
    saved = c4iwstat("endpoints", archive)
    unmasked = json.dumps(saved).replace(saved["endpoints"][0]["local"]["ip"], IPV4[0])
    equal(json.loads(unmasked), c4iwstat("endpoints"), "endpoints")
    equal(c4iwstat("stats", archive), c4iwstat("stats"), "stats")
    expect_verdict("OK", "is healthy" if OURS else "no figures of health")
    cm.close(*ends)


@case("either driver: the manual's commands show who uses the adapter")
def users() -> None:
    def use_and_look() -> None:
        verbs.pair(verbs.USER)
        verbs.pair(verbs.KERNEL)
        check(f"pid {os.getpid()} " in run("rdma", "resource", "show", "ctx"), "no process")
        check("comm [kverbs]" in run("rdma", "resource", "show", "pd"), "no module")

    # The C driver keeps the queue ids that the kernel has had, until it is loaded anew.
    cleanup.callback(driver.load)
    Process(use_and_look).finish()


@case("either driver: memlock bounds what a user registers, and not root")
def memlock() -> None:
    # Each protection domain registers the consumer's whole buffer.
    limit = UserVerbs.size * 3 // 2
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (limit, limit))

    def as_a_user() -> None:
        verbs.Pd(verbs.USER)
        with fails_with(errno.ENOMEM, "registering the same bytes again"):
            verbs.Pd(verbs.USER)

    Process(as_a_user, NOBODY).finish()
    for _ in range(2):
        verbs.Pd(verbs.USER)


@case("anyone can read health and pools, and they are those of debugfs", ours=True)
def without_root() -> None:
    ends = cm.pair()
    t4ctl("reply", "act-open", "TCAM_FULL")
    cm.expect_failure(cm.connect(IPV6[0], cm.free_port()), errno.ENOMEM)
    stats, figures = driver.stats(), metrics(AS_NOBODY)
    for name in driver.POOLS:
        total, current, _, fail = stats[name]
        kinds = ("size", "used", "refusals_total")
        found = [figures[f'pool_{kind}{{pool="{name.lower()}"}}'] for kind in kinds]
        equal(found, [total, current, fail], name)
    free = figures['pool_size{pool="ird"}'] - figures['pool_used{pool="ird"}']
    equal([free], stats["AVAILABLE IRD"], "the free IRD")
    equal([figures["collisions_total"]], stats["TCAM_FULL"], "collisions")
    check(figures['failures_total{cause="tcam_full"}'] and figures["faults_total"], f"{figures}")
    expect_verdict("WARNING", "(so far: TID 1)", AS_NOBODY)

    more = {name: value for name, value in metrics().items() if value != figures.get(name, 0)}
    equal(more, {'endpoints{state="fpdu_mode"}': 2, 'endpoints{state="listen"}': 1}, "for root")
    cm.close(*ends)


@case("clean endings are no faults, and push none out", ours=True, seconds=900)
def endings() -> None:
    driver.forget_failures()
    before, listener = c4iwstat("health")["health"], cm.listen()
    fault()

    def attempt_once(end: Callable[[cm.Id, cm.Id], object]) -> None:
        client = cm.connect(IPV4[0], listener.port)
        end(client, listener.request())
        drained()
        cm.destroy_all(listener)

    def once_up(end: Callable[[cm.Id, cm.Id], object]) -> Callable[[cm.Id, cm.Id], object]:
        def accept_first(client: cm.Id, server: cm.Id) -> None:
            server.accept()
            server.expect("ESTABLISHED")
            client.expect("ESTABLISHED")
            end(client, server)

        return accept_first

    attempt_once(lambda _, server: server.destroy())
    attempt_once(once_up(lambda client, _: client.destroy()))
    attempt_once(once_up(lambda _, server: server.destroy()))
    attempt_once(once_up(lambda client, _: client.abort()))
    equal(causes("fault"), ["retries_spent"], "faults")
    equal(set(causes("ending")), {"aborted", "rejected", "reset"}, "endings")
    # Each is recorded at both ends.
    for _ in range(KEPT // 2 + 1):
        attempt_once(lambda _, server: server.reject())
    equal(causes("fault"), ["retries_spent"], "faults after many endings")
    equal(c4iwstat("health")["health"]["FAULTS"] - before["FAULTS"], 1, "the count of faults")
    expect_verdict("OK", "is healthy")


def serve_what_has_come(listener: cm.Id) -> None:
    while event := listener.event(0):
        # The client may have gone.
        with suppress(OSError):
            if event.new_id:
                event.new_id.accept()


def expect_no_blame() -> None:
    drained()
    settles(lambda: +driver.health(), {}, "health")
    expect_verdict("OK", "is healthy")


@case("giving up early: applications destroy their connections", ours=True, seconds=600)
def early_destroys() -> None:
    driver.forget_failures()
    listener, chance = cm.listen(backlog=64), seeded()
    for _ in range(100):
        client = cm.connect(IPV4[0], listener.port)
        # Up to 16 ms, and mostly far less.
        time.sleep(chance.randrange(1 << chance.randrange(15)) / 1e6)
        if chance.randrange(2):
            serve_what_has_come(listener)
        client.destroy()
        cm.destroy_all(listener)
    listener.destroy()
    cm.destroy_all()
    expect_no_blame()
    check(causes("ending"), "no connection was cut short")
    equal(causes("fault"), [], "faults")


@case("giving up early: a process is killed before the adapter's answer", ours=True)
def early_kill() -> None:
    driver.forget_failures()
    port = cm.free_port()
    programs.serve(port, "rping", "-s", "-P", "-a", IPV4[0], "-p", port)
    t4ctl("hold", "act-establish")

    def call() -> None:
        cm.connect(IPV4[0], port)
        pause()

    caller = Process(call)
    caller.wait_until_stopped()
    driver.endpoint(State.MPA_REQ_WAIT)
    caller.kill()
    t4ctl("release")
    expect_no_blame()


@case("giving up early: the peer resets", when=SIW, ours=True)
def early_resets() -> None:
    driver.forget_failures()
    listener, chance = cm.listen(backlog=64), seeded()
    for _ in range(30):
        peer = mpa.start_connecting(listener.port)
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        time.sleep(chance.randrange(1 << chance.randrange(17)) / 1e6)
        peer.close()
    wait_for(lambda: c4iwstat("failures")["failures"], "a reset to be recorded")
    expect_no_blame()


@case("a full backlog has its own cause", ours=True)
def full_backlog() -> None:
    driver.forget_failures()
    before, listener = c4iwstat("stats")["stats"]["causes"], cm.listen(backlog=1)
    clients = [cm.resolve(IPV4[0], listener.port) for _ in range(8)]
    for client in clients:
        client.connect()

    def turned_away() -> list[str]:
        rows = c4iwstat("failures")["failures"]
        return [row["cause"] for row in rows if row["side"] == "passive"]

    # One has room. Another that is reset may try once more, with the first revision of MPA.
    wait_for(lambda: len(turned_away()) >= len(clients) - 1, "the others to be turned away")
    waiting = [State.LISTEN, State.MPA_REQ_SENT, State.MPA_REQ_RCVD]
    settles(lambda: sorted(row.state for row in driver.eps()), waiting, "endpoints")
    equal(set(turned_away()), {"backlog_full"}, "causes at the listener")
    now = c4iwstat("stats")["stats"]["causes"]
    equal(now["backlog_full"] - before["backlog_full"], len(turned_away()), "the counter")


@case("check is critical during an abort that the adapter does not answer", ours=True)
def unanswered() -> None:
    driver.forget_failures()
    client, _server = cm.pair()
    driver.set_parameters(ep_timeout_secs=2)
    t4ctl("hold", "abort-rpl")
    client.abort()
    wait_for(lambda: driver.health()["QUARANTINED"], "the quarantine")
    line = expect_verdict("CRITICAL", "has QPs that it has not stopped (1)", AS_NOBODY)
    check("has quarantined objects (1)" in line, line)
    t4ctl("release")
    drained()
    line = expect_verdict("WARNING", "has unanswered requests (1)", AS_NOBODY)
    check("quarantined" not in line, line)
    driver.clear_stats()
    expect_verdict("OK", "is healthy", AS_NOBODY)


def revive() -> None:
    driver.start_afresh()
    expect_verdict("OK", DEVICE)


def kill_adapter() -> None:
    cleanup.callback(revive)
    t4ctl("fatal")
    wait_for(lambda: not driver.present(), "the RDMA device to go")


@case("either driver: an adapter that has lost its RDMA device is critical")
def lost() -> None:
    kill_adapter()
    expect_verdict("CRITICAL", "no RDMA device: it has died", AS_NOBODY)
    equal(metrics(AS_NOBODY)["up"], 0, "up")


@case("a dead adapter says when and why, and keeps its failures", ours=True)
def dead() -> None:
    driver.forget_failures()
    Process(fault).finish()
    start = time.time()
    kill_adapter()
    settles(lambda: c4iwstat()["status"]["state"], "dead", "the state")
    status = c4iwstat("-d", "eth0")["status"]
    died = datetime.fromisoformat(status["time"]).timestamp()
    check(start <= died <= time.time(), f"the time of {status}")
    expect_verdict("CRITICAL", f"died at {status['time']} of a fatal error")
    equal(metrics()['death_timestamp_seconds{reason="fatal_error"}'], int(died), "the metric")
    text = run("c4iwstat")
    check("died at" in text and "CONN_EXIST" in text and "bring a port" not in text, text)
    run("c4iwstat", "report", "/tmp/dead.tar.gz")
    equal(run("c4iwstat", "failures", "/tmp/dead.tar.gz"), run("c4iwstat", "failures"), "a report")


@case("under lockdown everything can still be read", ours=True)
def lockdown() -> None:
    fault()
    if not os.path.exists(LOCKDOWN):
        run("mount", "-t", "securityfs", "none", os.path.dirname(LOCKDOWN))
    if "[none]" in read(LOCKDOWN):
        write(LOCKDOWN, "integrity")
    check("[integrity]" in read(LOCKDOWN), "the kernel is not locked down")
    check("DB_STATE" in run("c4iwstat", "stats"), "stats lack what only debugfs has")
    equal(causes("fault")[-1], "retries_spent", "the latest fault")
    check(
        "Missing" not in run("c4iwstat", "report", "/tmp/locked.tar.gz"), "the report lacks a file"
    )
    expect_verdict("OK", "is healthy")


main()
