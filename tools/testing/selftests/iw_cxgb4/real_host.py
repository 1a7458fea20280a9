#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The selftests as an owner of an adapter runs them: with two addresses, and no emulator.

The adapter is still the emulated one, but the programs are not told of it.
"""

import os
import re
import subprocess

from lib import host, kernel, queues
from lib.kernel_verbs import MODULE
from lib.ktap import KSFT_SKIP, case, main
from lib.util import DEVICE, IPV4, IPV6, check, cleanup, equal, run

HERE = os.path.dirname(os.path.abspath(__file__))
# As udev names it on a real host.
RENAMED = "iwp1s0f4"


def as_owner(*argv: str, **settings: str) -> subprocess.CompletedProcess[str]:
    plain = {key: value for key, value in os.environ.items() if not key.startswith("T4_")}
    command = [f"{HERE}/{argv[0]}", *argv[1:]]
    return subprocess.run(command, env=plain | settings, capture_output=True, text=True)


def results(program: str, *words: str, **settings: str) -> tuple[list[str], list[str]]:
    """The names of the cases that passed, and of those that were skipped."""
    run("rdma", "dev", "set", DEVICE, "name", RENAMED)
    cleanup.callback(run, "rdma", "dev", "set", RENAMED, "name", DEVICE)
    done = as_owner(program, *words, **{"T4_ADDRESSES": " ".join(IPV4)} | settings)
    check(done.returncode == 0 and f"# {RENAMED}, " in done.stdout, done.stdout)
    found = re.findall(r"^ok \d+ (.*) # (SKIP)?", done.stdout, re.MULTILINE)
    return [name for name, skip in found if not skip], [name for name, skip in found if skip]


@case("without usable addresses, a program says what it needs")
def wrong_addresses() -> None:
    for addresses, reason in (
        ("", "set T4_ADDRESSES"),
        (f"{IPV4[0]} 192.0.2.99", "192.0.2.99 is not an address of this host"),
        (f"{IPV4[0]} 127.0.0.1", "not a port of a Chelsio adapter"),
    ):
        done = as_owner("loopback.py", T4_ADDRESSES=addresses)
        check(done.returncode == KSFT_SKIP and reason in done.stdout, f"{done}")


@case("a program that could disturb the host is skipped whole")
def skipped_whole() -> None:
    log = kernel.Log()
    done = as_owner("lifecycle.py", T4_ADDRESSES=" ".join(IPV4))
    check(done.returncode == KSFT_SKIP and "1..0 # SKIP needs the" in done.stdout, f"{done}")
    equal(log.matching("cxgb4"), [], "the log")


@case("IPv6 is tried if an address is given")
def ipv6() -> None:
    addresses = " ".join((*IPV4, IPV6[1]))
    equal(
        results("loopback.py", "IPv6", T4_ADDRESSES=addresses), (["rping over IPv6"], []), "cases"
    )


@case("kernel verbs are skipped without their module")
def no_module() -> None:
    name = "sends of many lengths"
    equal(results("work_requests.py", name), ([f"user: {name}"], [f"kernel: {name}"]), "cases")


def runs(program: str) -> None:
    log = kernel.Log()
    passed, skipped = results(program, T4_KVERBS=MODULE)
    print(f"# {program}: {len(passed)} passed, {len(skipped)} skipped")
    check(passed, "every case was skipped")
    equal(log.matching("detached"), [], "removals of the adapter")


for program in host.PROGRAMS:
    case(f"{program} runs what it can", program, seconds=900)(runs)

main(queues.use_kernel_queue_ids)
