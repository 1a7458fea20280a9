#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""An adapter that loses, repeats and garbles its messages harms only the connections they name."""

import re
import threading
import time
from collections import Counter
from contextlib import closing, suppress
from typing import NamedTuple

from lib import adapter, driver, load, programs, verbs
from lib.adapter import t4ctl
from lib.ktap import case, main, note
from lib.util import FW_OFFLOAD, IPV4, IPV6, Call, check, cleanup, equal, read, seeded, settles

KINDS = (
    *("dropped", "delayed", "reordered", "repeated", "truncated"),
    *("wrong-id", "wrong-cookie", "wrong-opcode", "wrong-index"),
)
# A state may wait this long, and a connection has a few of them to go through.
TIMEOUT_SECONDS = 4
SETTLING_SECONDS = 120


class Spared:
    """A connection that is older than the chaos."""

    def __init__(self, kind: str) -> None:
        self.sender, self.receiver = verbs.pair(kind)
        self.message, self.inbox = self.sender.buffer(256), self.receiver.buffer(256)
        self.verified = 0

    def exchange(self) -> None:
        data = self.verified.to_bytes(4) * 64
        self.message.put(data)
        self.receiver.post_receives(verbs.receive(self.verified, self.inbox))
        self.sender.complete(verbs.send(self.verified, self.message))
        self.receiver.receive_cq.expect(self.verified)
        verbs.same(self.inbox.get(), data, "a spared message")
        self.verified += 1


class Victims:
    """Consumers that listen, connect, send and close until they are stopped, come what may."""

    def __init__(self, tally: Counter[str]) -> None:
        self._tally, self._stop = tally, threading.Event()
        self._calls = [Call(self._in_userspace)]
        for address in IPV4[0], IPV4[0], IPV4[0], IPV6[0]:
            self._calls.append(Call(lambda address=address: self._in_kernel(address)))
        cleanup.callback(self._stop.set)

    def _in_kernel(self, address: str) -> None:
        while not self._stop.is_set():
            with suppress(OSError), closing(load.Lane(address)) as lane:
                for _ in range(8):
                    if not self._stop.is_set():
                        self._tally[self._live(lane)] += 1

    @staticmethod
    def _live(lane: load.Lane) -> str:
        try:
            lane.do("open 1")
        except OSError:
            return "not opened"
        outcome = "unharmed"
        for command in "trickle 8", "close 1":
            try:
                lane.do(command)
            except OSError:
                outcome = "broken"
        return outcome

    def _in_userspace(self) -> None:
        """The program takes any event that it does not expect for a failure, and starts anew."""
        while not self._stop.is_set():
            with closing(load.Program(IPV4[0], 1)) as program:
                while not self._stop.is_set() and program.attempt("cycle", 1) == "ok":
                    self._tally["unharmed in userspace"] += 1

    def stop(self) -> None:
        self._stop.set()
        for call in self._calls:
            call.finish(SETTLING_SECONDS)


def counts() -> Counter[str]:
    rows = map(str.split, t4ctl("chaos", "counts").splitlines())
    return Counter({name: int(number) for name, number in rows})


def holdings() -> set[str]:
    quarantined = re.findall(r"QUARANTINED.*", read(driver.debugfs("health")))
    return {*driver.holdings(), *adapter.leaks(), *quarantined}


class Weather(NamedTuple):
    """A storm lasts until it has brought so many faults of each kind, and so many in all."""

    forgeries_a_second: int
    each: int = 0
    total: int = 0

    def is_over(self, faults: Counter[str]) -> bool:
        return faults["total"] >= self.total and all(faults[kind] >= self.each for kind in KINDS)


# Connections get far in a drizzle, so that faults meet them in every state. In a flood the
# guest has time for little else, and most faults name something that has gone.
SHOWER, DRIZZLE, FLOOD = Weather(500, each=1), Weather(200, each=40), Weather(10_000, total=250_000)


def storm(seed: int, weather: Weather, spared: list[Spared], tally: Counter[str]) -> Counter[str]:
    """Afterwards all is as it was."""
    before, start = holdings(), time.monotonic()
    t4ctl("set", "trace", "off")
    if FW_OFFLOAD:
        t4ctl("reply", "act-open", *["TCAM_FULL", "ok"] * 500)
    t4ctl("chaos", seed, "one-in=10", f"bulk={1 << 40}", f"rate={weather.forgeries_a_second}")
    victims = Victims(tally)
    while not weather.is_over(counts()):
        for connection in spared:
            connection.exchange()
    t4ctl("chaos", "off")
    victims.stop()
    settles(lambda: holdings() ^ before, set(), "what differs afterwards", SETTLING_SECONDS)
    faults = counts()
    del faults["left"]
    note(f"{faults['total']} faults, {faults['hits']} hits, in {time.monotonic() - start:.0f} s")
    t4ctl("reset")
    return faults


@case("a slice: every kind of faulty message", [SHOWER], ours=True, seconds=600)
@case("a million faulty messages", [DRIZZLE, FLOOD] * 4, ours=True, seconds=1600)
def chaos(forecast):
    random, strays = seeded(), driver.strays()
    spared = [Spared(verbs.KERNEL), Spared(verbs.USER)]
    # The passive ends have had their MPA replies acknowledged, so their rows stay as they are.
    for connection in spared:
        connection.exchange()
    driver.set_parameters(ep_timeout_secs=TIMEOUT_SECONDS)

    faults, tally = Counter[str](), Counter[str]()
    for weather in forecast:
        faults += storm(random.getrandbits(32), weather, spared, tally)
    strays = driver.strays() - strays
    note(", ".join(f"{name} {number}" for name, number in faults.items()))
    note(f"strays {strays}; victims {dict(tally)}; verified {sum(it.verified for it in spared)}")
    check(strays > faults["total"] // 2, "the driver has not seen most of the faults")

    driver.set_parameters(ep_timeout_secs=60)
    for connection in spared:
        connection.exchange()
        equal(connection.sender.events() + connection.receiver.events(), [], "spared events")
    programs.rping()


main()
