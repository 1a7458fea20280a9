#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""A T4 whose doorbell FIFO fills or overflows loses no request, and repeats none."""

import re

from lib import adapter, driver, queues, util
from lib.adapter import t4ctl
from lib.ktap import case, main
from lib.util import CHIP, check, equal, settles, wait_for
from lib.verbs import KERNEL, USER, exchange, for_both, pair, same, send
from lib.work import QpShape

T4 = CHIP == "t4"
BATCH = 5


def state():
    return re.search(r"DB State: (\w+)", util.read(driver.debugfs("stats")))[1]


def counts():
    stats = driver.stats()
    return [stats[name][0] for name in ("DB FULL", "DB EMPTY", "DB DROP")]


class Stream:
    """Verified messages, each posted with a doorbell of its own, of varying size in the ring."""

    def __init__(self, kind):
        self.a, self.b = pair(kind, QpShape(11, 11))
        exchange(self.a, self.b)
        self.pending = []
        self.count = 0

    def post_receives(self):
        self.inboxes = [self.b.receive(144) for _ in range(BATCH)]

    def post_sends(self):
        for inbox in self.inboxes:
            self.count += 1
            message, parts = self.a.buffer(144), (1, 4, 12)[self.count % 3]
            size = 144 // parts
            self.a.post(send(message.id, *(message.part(n * size, size) for n in range(parts))))
            self.pending.append((message, inbox))

    def verify(self):
        self.a.expect(*(message.id for message, _ in self.pending))
        self.b.expect(*(inbox.id for _, inbox in self.pending))
        for message, inbox in self.pending:
            same(inbox.get(), message.get(), "a message")
        self.pending = []

    def run(self):
        self.post_receives()
        self.post_sends()
        self.verify()


def expect_each_once(trace, *streams):
    total = sum(stream.count for stream in streams)
    equal([len(trace.lines(name)) for name in ("SEND", "RECV")], [total] * 2, "requests executed")
    for stream in streams:
        stream.a.cq.expect_empty()
        stream.b.cq.expect_empty()


@for_both("requests wait while the FIFO is full", when=T4)
def full(kind):
    stream, trace = Stream(kind), adapter.Trace()
    driver.clear_stats()
    for turn in 1, 2, 3:
        stream.post_receives()
        t4ctl("doorbell", "full")
        settles(state, "STOPPED", "state")
        stream.post_sends()
        equal(len(trace.lines("SEND")), stream.count - BATCH, "sends executed while stopped")
        t4ctl("doorbell", "empty")
        stream.verify()
        settles(state, "NORMAL", "state")
        settles(counts, [turn, turn, 0], "FULL, EMPTY and DROP")
        stream.run()
    expect_each_once(trace, stream)


@for_both("receives wait while the FIFO is full", when=T4)
def full_receives(kind):
    stream, trace = Stream(kind), adapter.Trace()
    t4ctl("doorbell", "full")
    settles(state, "STOPPED", "state")
    stream.post_receives()
    t4ctl("doorbell", "empty")
    settles(state, "NORMAL", "state")
    stream.post_sends()
    stream.verify()
    expect_each_once(trace, stream)


@case("kernel and user: dropped doorbells are made good", (KERNEL, USER), when=T4)
@case("user: dropped doorbells are made good", (USER,), when=T4)
@case("kernel: dropped doorbells are made good", (KERNEL,), when=T4)
def dropped(kinds):
    streams, trace = [Stream(kind) for kind in kinds], adapter.Trace()
    driver.clear_stats()
    posted = 0

    def recovered(request):
        """The doorbells of a recovery are dropped too, so there may be several in a row."""
        settles(lambda: len(trace.lines(request)), posted, f"{request} requests executed")
        wait_for(lambda: state() == "NORMAL" and len(set(counts()[1:])) == 1, "the recovery's end")
        check(counts()[2], "no drop was counted")
        driver.clear_stats()

    # A send that overtook its receive would be an error, so each kind is dropped in turn.
    for lost in 1, 2, BATCH, BATCH * len(streams):
        posted = sum(stream.count + BATCH for stream in streams)
        for post, request in (Stream.post_receives, "RECV"), (Stream.post_sends, "SEND"):
            before = adapter.count("dropped")
            t4ctl("doorbell", "drop", lost)
            for stream in streams:
                post(stream)
            recovered(request)
            equal(adapter.count("dropped") - before, lost, "doorbells dropped")
        for stream in streams:
            stream.verify()
            stream.run()
    expect_each_once(trace, *streams)


@for_both("a QP can go while its doorbells wait", when=T4, ours=True)
def destroyed(kind):
    gone, stream = Stream(kind), Stream(kind)
    for each in gone, stream:
        each.post_receives()
    t4ctl("doorbell", "full")
    settles(state, "STOPPED", "state")
    for each in gone, stream:
        each.post_sends()
    destruction = util.Call(gone.a.destroy)
    t4ctl("doorbell", "empty")
    destruction.finish()
    stream.verify()
    settles(state, "NORMAL", "state")


main(queues.use_kernel_queue_ids)
