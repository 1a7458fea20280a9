#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""With Secure Boot only the signed module loads, and c4iwstat works under lockdown."""

import errno
import json

from lib import adapter, cm, driver, programs
from lib.ktap import case, main
from lib.util import IPV4, attempt, check, equal, read, run

MARKER = b"~Module signature appended~\n"


def c4iwstat(part):
    (report,) = json.loads(run("c4iwstat", "--json", part))
    return report[part]


@case("the firmware has Secure Boot on, and the kernel is locked down")
def locked_down():
    log = run("dmesg")
    check("Secure boot enabled" in log, "the kernel does not know of Secure Boot")
    check("locked down from EFI Secure Boot" in log, "that has not locked it down")


@case("the unsigned module is refused, and the signed one loads", ours=True)
def signatures():
    with open("/opt/guest/iw_cxgb4.ko", "rb") as file:
        signed = file.read()
    check(signed.endswith(MARKER), "the module is not signed")
    # The signature, 12 bytes that end in its length, and the marker.
    body = signed.removesuffix(MARKER)
    with open("/tmp/unsigned.ko", "wb") as file:
        file.write(body[: -12 - int.from_bytes(body[-4:])])

    run("rmmod", "iw_cxgb4")
    refusal = attempt("insmod", "/tmp/unsigned.ko").stdout
    check("Key was rejected by service" in refusal, f"insmod says {refusal!r}")
    driver.load()
    equal(run("modinfo", "-F", "signer", "iw_cxgb4").strip(), "iw_cxgb4 test key", "the signer")
    check("E" not in read("/sys/module/iw_cxgb4/taint"), "the kernel takes it for unsigned")
    programs.rping()


@case("c4iwstat shows endpoints, statistics and failures", ours=True)
def diagnosis():
    client, server = cm.pair()
    states = [row["state"] for row in c4iwstat("endpoints")]
    equal(states, ["FPDU_MODE", "FPDU_MODE", "LISTEN"], "states")
    cm.close(client, server)

    refusals, failures = c4iwstat("stats")["counters"]["TCAM_FULL"], len(c4iwstat("failures"))
    adapter.t4ctl("reply", "act-open", "TCAM_FULL")
    cm.expect_failure(cm.connect(IPV4[0], cm.free_port()), errno.ENOMEM)
    equal(c4iwstat("stats")["counters"]["TCAM_FULL"], refusals + 1, "refusals")
    equal(len(c4iwstat("failures")), failures + 1, "failures")


main()
