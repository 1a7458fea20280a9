#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Send queues go into T4's memory while it has room. messages.py compares the requests.

No queue is mapped, so the C driver can run this too.
"""

from lib import commands, driver, queues
from lib.ktap import case, main
from lib.util import check, equal
from lib.work import MAX_INLINE, MAX_SEND_SGES


def new_qps(depths):
    """Returns whether each QP's send queue is on the chip."""
    driver.set_parameters(ocqp_support=1)
    fd, _ = commands.open_context()
    pd, cq = commands.NEW_PD.run(fd)[0], commands.create_cq(fd).handle
    capacities = [(depth, 4, MAX_SEND_SGES, 1, MAX_INLINE) for depth in depths]
    numbers = [commands.new_qp(pd, cq, capacity).run(fd)[1] for capacity in capacities]
    on_chip = {row.number: row.on_chip for row in queues.rows()}
    return [on_chip[number] for number in numbers]


@case("send queues of each depth are made on the chip", when=queues.ON_CHIP_QUEUES)
def depths():
    equal(new_qps([1, 7, 11, 12, 100]), [True] * 5, "on the chip")


@case("send queues go to the host when the chip is full", when=queues.ON_CHIP_QUEUES)
def full():
    # Each takes a little more than a quarter of the chip's memory.
    slots_each, slot = 5, 64
    found = new_qps([driver.stats()["OCQPMEM"][0] // 4 // (slots_each * slot)] * 5)
    check(found[0] and not found[-1], f"on the chip: {found}")


main()
