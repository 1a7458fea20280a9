#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Our driver sends the adapter what the C driver sends, scenario by scenario."""

from lib.compare import same_messages
from lib.ktap import case, main
from lib.util import SIW

SRQ_CASES = "in turn", "out of order", "last", "cached"

# A name, whether it needs the wire, a program and the words that choose its cases.
SCENARIOS = (
    ("rping by each path", False, "rping_paths.py"),
    ("active opens", False, "open_active.py"),
    ("passive opens", False, "open_passive.py"),
    ("addresses", False, "addresses.py"),
    ("closing", False, "closing.py"),
    ("parameters", False, "parameters.py", " in ", "depth"),
    ("work requests", False, "work_requests.py"),
    # Without SRQs only a user's case sends anything to compare.
    ("shared receive queues", False, "shared_rq.py", "user: a chip", *SRQ_CASES),
    ("connections with siw", True, "siw.py", "rping", "rdma_client"),
    ("MPA start-up", True, "mpa.py", "short", "terms"),
)

for name, wired, *scenario in SCENARIOS:
    case(name, *scenario, when=SIW or not wired, seconds=900)(same_messages)

main()
