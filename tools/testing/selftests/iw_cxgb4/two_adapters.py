#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Losing one adapter does not disturb the other. Needs --adapters 2."""

import glob
import os

from lib import cm, driver, programs, queues
from lib.driver import CXGB4
from lib.ktap import case, main
from lib.util import Call, check, equal, run, wait_for, write
from lib.verbs import KERNEL, USER, exchange, pair, receive, same, send

SECOND = "/sys/class/infiniband/cxgb4_1"
SECOND_NAME = "0000:02:00.0"
SECOND_ADDRESS = "203.0.113.1"


@case("devices are numbered in the order of their adapters", ours=True)
def names():
    for _ in range(5):
        driver.load()
        equal(os.path.basename(os.readlink(f"{SECOND}/device")), SECOND_NAME, "cxgb4_1")


def remove():
    write(f"/sys/bus/pci/devices/{SECOND_NAME}/remove", 1)
    write("/sys/bus/pci/rescan", 1)


def rebind():
    write(f"{CXGB4}/unbind", SECOND_NAME)
    write(f"{CXGB4}/bind", SECOND_NAME)


def fail():
    run("t4ctl", "-a", 1, "fatal")
    wait_for(lambda: not os.path.exists(SECOND), "cxgb4_1 to go")
    rebind()


@case("a fatal error of the other adapter", fail, ours=True, seconds=400)
@case("unbinding the other adapter", rebind, ours=True, seconds=400)
@case("PCI remove of the other adapter", remove, ours=True, seconds=400)
def lose(way):
    links, lost = [pair(KERNEL), pair(USER)], cm.pair(SECOND_ADDRESS)
    buffers = [(a.buffer(64), b.buffer(64)) for a, b in links]
    call, rounds = Call(way), 0
    while call.is_alive():
        rounds += 1
        for (a, b), (message, inbox) in zip(links, buffers, strict=True):
            message.put(rounds.to_bytes(64))
            b.post_receives(receive(1, inbox))
            a.complete(send(2, message))
            b.expect(1)
            same(inbox.get(), message.get(), "a message")
    call.finish()
    check(rounds > 1, "nothing was sent meanwhile")
    for end in lost:
        check(end.event(), "a connection of the lost adapter got no event")
    for a, b in links:
        exchange(b, a)
        equal(a.owner.events(0, a.handle, b.handle), [], "events")

    run("ports-up", 1)
    wait_for(lambda: glob.glob(f"{SECOND}/device/infiniband_verbs/*/dev"), "cxgb4_1")
    programs.rping()
    programs.rping(SECOND_ADDRESS, adapter=SECOND_NAME)


main(queues.use_kernel_queue_ids)
