#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""What the kernel does for the driver in one series, and the driver for itself in another."""

import ctypes
import json
import re

from lib import adapter, cm, commands, driver
from lib.adapter import t4ctl
from lib.ktap import case, main
from lib.util import Call, check, cleanup, equal, run
from lib.verbs import USER, Cq, consumer, pair

# How many releases the driver leaves to its workers. The destroy after those waits.
PENDING = 16


@case("eps shows no address of the kernel's", ours=True)
def hashed_pointers():
    pair(USER)
    cm.listen()
    rows = driver.eps()
    equal({row.listens for row in rows}, {False, True}, "the kinds of rows")
    for row in rows:
        check(not re.search(r"\bff[0-9a-f]{14}\b", row.line), row.line)


def listed(kind):
    """How many the RDMA core lists, each with the details that it gets from the driver."""
    return len(json.loads(run("rdma", "-dd", "--json", "resource", "show", kind)))


@case("rdma resource leaves out a CQ that is being destroyed", ours=True)
def unlisted_cq():
    verbs = consumer(USER).verbs
    others = listed("cq")
    *early, last = (Cq(USER) for _ in range(PENDING + 1))
    equal(listed("cq") - others, PENDING + 1, "new CQs")
    t4ctl("reply", "resource", *["silent"] * (PENDING + 1))
    for cq in early:
        verbs.destroy(cq.handle)
    destroying = Call(lambda: verbs.destroy(last.handle))
    adapter.await_pending("resource", PENDING + 1)
    remaining, waits = listed("cq") - others, destroying.is_alive()
    for _ in range(PENDING + 1):
        adapter.answer("resource", "ok")
    destroying.finish()
    check(waits, "the destroy did not wait")
    equal(remaining, 0, "CQs that were listed meanwhile")


@case("rdma resource leaves out a QP that is being destroyed", ours=True)
def unlisted_qp():
    qp, _ = pair(USER)
    before = listed("qp")
    for message in "ri-fini", "abort-rpl":
        t4ctl("hold", message, 1000)
    cleanup.callback(t4ctl, "release")
    destroying = Call(qp.destroy)
    adapter.await_held("abort-rpl")
    remaining, waits = listed("qp"), destroying.is_alive()
    t4ctl("release")
    destroying.finish()
    check(waits, "the destroy did not wait")
    equal(remaining, before - 1, "QPs that were listed meanwhile")


@case("a newer library's room for a response is zeroed, and nothing beyond it", ours=True)
def long_response():
    fd, _ = commands.open_context()
    size = commands.NEW_PD.response.size
    response = ctypes.create_string_buffer(b"\xff" * (size + 16), size + 16)
    commands.NEW_PD.send(fd, ctypes.addressof(response), size + 8)
    equal(response.raw[size:], bytes(8) + b"\xff" * 8, "what follows the response")


main()
