#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""perftest's tools finish through the adapter's loopback. Their figures are not judged."""

import re

from lib import adapter, cm, programs, queues
from lib.ktap import case, main
from lib.util import IPV4, PATIENCE, check, wait_for

SIZE = 2048
ITERATIONS = 20


def perftest(tool, *extra):
    port, before = cm.free_port(), adapter.count("bytes")
    options = ("-d", "cxgb4_0", "-R", "-F", "-p", port, "-s", SIZE, "-n", ITERATIONS, *extra)
    server = programs.serve(port, tool, *options, "--bind_source_ip", IPV4[0])
    # The client's second connection can come before the server listens again, so it is held.
    listens = adapter.count("listen")
    adapter.t4ctl("reply", "act-open", "ok", "silent")
    if tool == "ib_send_bw":
        # On iWARP its client waits for credits, which come by RDMA write and raise no event.
        options = tuple(option for option in options if option != "-e")
    client = programs.Background(tool, *options, IPV4[0])
    wait_for(lambda: adapter.count("listen") > listens, "the server to listen again")
    adapter.t4ctl("hold", "peer-close")
    adapter.answer("act-open", "ok")

    def ended():
        programs.pass_close_to(client)
        return not client.running()

    wait_for(ended, "the client to end", 4 * PATIENCE)
    adapter.t4ctl("release", "peer-close")
    output = client.finish()
    server.finish()
    check(re.search(rf"^ *{SIZE} +{ITERATIONS} +\d", output, re.MULTILINE), output)
    check(adapter.count("bytes") - before >= SIZE * ITERATIONS, "too few bytes were moved")


for tool in (f"ib_{verb}_{kind}" for verb in ("send", "write", "read") for kind in ("bw", "lat")):
    case(f"{tool}, polling", tool)(perftest)
    # A write raises nothing at its target, so perftest has no events for it.
    if "write" not in tool:
        case(f"{tool}, with events", tool, "-e")(perftest)
    if "send" in tool:
        case(f"{tool}, with an SRQ", tool, "--use-srq", when=queues.SRQ)(perftest)

main()
