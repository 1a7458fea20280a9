#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""One rping connection by each path that both drivers can take. messages.py compares them."""

from lib import adapter, programs
from lib.ktap import case, main
from lib.util import FW_OFFLOAD, IPV4, IPV6, equal


@case("over IPv6", IPV6[0], [])
@case("by the firmware on port 1", IPV4[1], ["TCAM_FULL"], when=FW_OFFLOAD)
@case("by the firmware", IPV4[0], ["TCAM_FULL"], when=FW_OFFLOAD)
@case("after an address in use", IPV4[0], ["CONN_EXIST"])
@case("by the hardware on port 1", IPV4[1], [])
@case("by the hardware", IPV4[0], [])
def rping(address, refusals):
    trace = adapter.Trace()
    if refusals:
        adapter.t4ctl("reply", "act-open", *refusals)
    # Each buffer is long enough for its page list to take several writes.
    programs.rping(address, rounds=3, size=60000)
    equal(len(trace.all("ACT_OPEN_RPL")), len(refusals), "refusals")
    equal(len(trace.all("FW_ACT_OPEN")), refusals.count("TCAM_FULL"), "firmware opens")


main()
