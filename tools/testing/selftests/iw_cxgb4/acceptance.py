#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""c4iwtest on one host: it passes with either driver, and fails clearly when it should."""

import os
import re
import socket
import tempfile

from lib import adapter, driver, network, programs, queues
from lib.adapter import t4ctl
from lib.ktap import case, main
from lib.util import IPV4, IPV6, attempt, check, cleanup, equal, ip, read, run, wait_for

QUICK = ("--seconds", 1, "--connections", 16)
SECONDS = 600
# Below the guest's ephemeral ports, as the usual one is.
PORT = 18700
MIB = 1 << 20
LOG = "c4iwstat-report/added/c4iwtest.log"
FAULTS = f"{driver.DEVICE}/hw_counters/faults"


def c4iwtest(status: int, *words: object) -> tuple[str, str]:
    """Returns what it has printed, and its archive."""
    archive = f"{tempfile.mkdtemp()}/test.tar.gz"
    done = attempt("c4iwtest", "--output", archive, *words)
    check(done.returncode == status, f"status {done.returncode}, not {status}:\n{done.stdout}")
    equal(os.path.exists(archive), status != 2, "whether there is an archive")
    return done.stdout, archive


def passes(*words: object) -> tuple[str, str]:
    output, archive = c4iwtest(0, *words)
    count = "18 steps" if queues.WRITE_WITH_IMM else "17 steps, and 1 not tried"
    equal(output.splitlines()[-1], f"PASSED: {count}. The evidence is in {archive}", "the verdict")
    return output, archive


@case("passes: on one address, which is all that it connects to", ours=True, seconds=SECONDS)
def one_address() -> None:
    trace, faults = adapter.Trace(), read(FAULTS)
    _, archive = passes(IPV4[1], "--seconds", 1, "--mask")
    opens = trace.all("ACT_OPEN_REQ")
    check(len(opens) > 64, f"only {len(opens)} connections")
    equal({message.text["peer_ip"] for message in opens}, {IPV4[1]}, "the addresses called")
    log = run("tar", "-xOf", archive, LOG)
    check("PASSED" in log and "firmware v1." in log and IPV4[1] not in log, log)
    check("is healthy" in run("c4iwstat", "check", archive), "the archive does not read back")
    equal(read(FAULTS), faults, "faults")


@case("passes: on a VLAN, over IPv6", seconds=SECONDS)
def vlan() -> None:
    network.vlan()
    passes(network.VLAN_IPV6, *QUICK)


@case("passes: with both drivers, and compares their speeds", ours=True, seconds=SECONDS)
def compares() -> None:
    cleanup.callback(driver.load)
    run("use-driver", "c", "ocqp_support=0")
    _, archive = passes(IPV4[0], *QUICK)
    run("use-driver", "rust")
    output, _ = passes(IPV4[0], *QUICK, "--compare", archive)
    check(re.search(r"by driver +\S+-rust +C +ratio", output), output)
    rows = re.findall(r"^from here: .* ([\d.]+) +([\d.]+) +([\d.]+)$", output, re.MULTILINE)
    equal(len(rows), 4, "speeds")
    for now, before, ratio in (map(float, row) for row in rows):
        # Each is rounded.
        low, high = (now - 0.05) / (before + 0.05), (now + 0.05) / max(before - 0.05, 0.001)
        check(low - 0.005 <= ratio <= high + 0.005, output)


@case(
    "on-chip queues: it refuses the C driver's until they are off, and takes ours",
    when=queues.ON_CHIP_QUEUES,
    ours=True,
    seconds=SECONDS,
)
def on_chip() -> None:
    cleanup.callback(driver.load)
    run("use-driver", "c")
    output, _ = c4iwtest(2, IPV4[0], *QUICK)
    equal(driver.stats()["QID"][2], 0, "the most queue ids that were ever in use")
    cure = re.search(r"run '(echo .*)'", output)
    assert cure, output
    # Without debugfs, a T4 is taken to have them.
    hidden = f"umount -l /sys/kernel/debug && exec c4iwtest -o /tmp/never.tar.gz {IPV4[0]}"
    done = attempt("unshare", "--mount", "sh", "-c", hidden)
    equal((done.returncode, done.stdout), (2, output), "the refusal without debugfs")
    run("sh", "-c", cure[1])
    _, archive = passes(IPV4[0], *QUICK)
    equal(driver.stats()["OCQPMEM"][2], 0, "the C driver's greatest use of on-chip memory")
    check("cm_ids" not in run("tar", "-tf", archive), "the C driver's cm_ids were listed")
    run("use-driver", "rust")
    passes(IPV4[0], *QUICK)
    check(driver.stats()["OCQPMEM"][2], "our driver has used no on-chip memory")


@case("on-chip queues: an adapter without any needs no setting", when=not queues.ON_CHIP_QUEUES)
def no_on_chip() -> None:
    cleanup.callback(driver.load)
    run("use-driver", "c")
    output, _ = c4iwtest(2, IPV4[1], network.STRANGER, "--wait", 1)
    check("has not called" in output, output)


@case("fails: a byte of a send is corrupted", "send", MIB // 2, seconds=SECONDS)
@case("fails: a byte of a write is corrupted", "write", 3 * MIB // 2, seconds=SECONDS)
@case("fails: a byte of a read is corrupted", "read", 3 * MIB, seconds=SECONDS)
def corrupted(step: str, offset: int) -> None:
    t4ctl("corrupt", offset)
    output, archive = c4iwtest(1, IPV4[0], *QUICK)
    check(output.splitlines()[-1].startswith(f"FAILED: {step}, from "), output)
    log = run("tar", "-xOf", archive, LOG)
    found = re.search(r"corrupt data in .* is (0x..), and not (0x..) \(1 of \d+ differ", log)
    check(found and int(found[1], 0) ^ int(found[2], 0) == 0xFF, log)


@case("fails: the adapter refuses to connect, and the archive says why", ours=True)
def refused() -> None:
    t4ctl("reply", "act-open", "TCAM_FULL")
    output, archive = c4iwtest(1, IPV6[0], "--timeout", 5)
    check("the connecting end: expected the event ESTABLISHED, and got" in output, output)
    check("tcam_full" in run("c4iwstat", "failures", archive), "the archive lacks the cause")


@case("fails: a step hangs in the driver", ours=True)
def stuck() -> None:
    # Making a queue waits a minute for the firmware's reply.
    t4ctl("hold", "resource")
    archive = f"{tempfile.mkdtemp()}/a.tar.gz"
    test = programs.Background("c4iwtest", IPV4[0], "--seconds", 1, "--timeout", 2, "-o", archive)
    wait_for(lambda: "The evidence is in" in test.output(), "the verdict", 55)
    check("FAILED: the step has been stuck for 18 s" in test.output(), test.output())
    check("stuck" in run("tar", "-xOf", archive, LOG), "the archive lacks the verdict")
    t4ctl("release")
    equal(test.process.wait(60), 1, "the status")


@case("it does not begin if the other host never comes, and turns a stranger away")
def stranger() -> None:
    # The host with the higher address is the one that listens.
    archive, absent = f"{tempfile.mkdtemp()}/a.tar.gz", network.STRANGER
    test = programs.Background("c4iwtest", IPV4[1], absent, "-p", PORT, "--wait", 8, "-o", archive)
    wait_for(lambda: "Waiting" in test.output(), "it to start")
    with socket.socket() as caller:
        caller.bind((IPV4[0], 0))
        wait_for(lambda: caller.connect_ex((IPV4[1], PORT)) == 0, "it to listen")
        equal(caller.recv(1), b"", "what a stranger is told")
    equal((test.process.wait(60), os.path.exists(archive)), (2, False), "status and archive")
    for words in f"turned away a caller from {IPV4[0]}", f"{absent} has not called in 8 s":
        check(words in test.output(), test.output())
    output, _ = c4iwtest(2, IPV4[0], IPV4[1], "-p", PORT, "--wait", 1)
    check(f"{IPV4[1]}:{PORT} has not answered in 1 s" in output, output)


@case("it does not begin on a bond", "bond")
@case("it does not begin on a bridge", "bridge")
@case("it does not begin on a macvlan", "macvlan")
def stacked(kind: str) -> None:
    # A bond takes its port down, and leaves it so.
    cleanup.callback(run, "ports-up")
    cleanup.callback(ip, "link delete upper")
    if kind == "macvlan":
        ip("link add upper link eth1 type macvlan")
    else:
        ip(f"link add upper type {kind}", "link set eth1 down", "link set eth1 master upper")
    ip("link add tagged link upper type vlan id 7")
    for name in "eth1", "upper", "tagged":
        ip(f"link set {name} up")
    for address, name, place in (
        (network.VLAN_IPV4, "upper", ""),
        (network.VLAN_STRANGER, "tagged", "tagged, a VLAN on "),
    ):
        ip(f"address add {address}/32 dev {name}")
        output, _ = c4iwtest(2, address)
        check(f"it is on {place}the {kind} upper, and RDMA needs" in output, output)


@case("the module and both programs have one version", ours=True)
def versions() -> None:
    version = run(f"{os.environ['T4_SRC']}/scripts/version").strip()
    equal(read("/sys/module/iw_cxgb4/version"), f"{version}-rust\n", "the module's")
    for program in "c4iwstat", "c4iwtest":
        equal(run(program, "--version"), f"{program} {version}\n", "a program's")


@case("it does not begin with wrong arguments")
def wrong_arguments() -> None:
    run("ip", "address", "add", f"{network.VLAN_IPV4}/32", "dev", "lo")
    cleanup.callback(run, "ip", "address", "delete", f"{network.VLAN_IPV4}/32", "dev", "lo")
    opens = adapter.count("act-open")
    for words, reason in (
        ((network.STRANGER,), "is not an address of this host"),
        ((network.VLAN_IPV4,), "no RDMA device serves"),
        (("0.0.0.0",), "not the address of one port"),
        (("guest",), "an IP address in figures"),
        ((IPV4[0], IPV4[0]), "give its address once"),
        ((IPV4[0], IPV6[0]), "one address is IPv4"),
        ((IPV4[0], "--compare", "/etc/hosts"), "cannot compare with /etc/hosts"),
    ):
        output, _ = c4iwtest(2, *words)
        check(reason in output, output)
    for archive, reason in ("/etc/hosts", "exists already"), ("/absent/a", "cannot write"):
        done = attempt("c4iwtest", IPV4[0], "-o", archive)
        check(done.returncode == 2 and reason in done.stdout, done.stdout)
    equal(adapter.count("act-open"), opens, "connections")


main()
