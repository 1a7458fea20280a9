#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""An adapter that loses, repeats and garbles its messages harms only the connections they name."""

import re
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

from lib import adapter, driver, load, programs, siege, verbs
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
SHOWER, DRIZZLE, FLOOD = Weather(500, each=1), Weather(200, each=40), Weather(10_000)


class Ordeal:
    """One load of the driver, and what it has been through."""

    def __init__(self) -> None:
        self.random, self.faults, self.victims = seeded(), Counter[str](), Counter[str]()
        self.spared = [Spared(verbs.KERNEL), Spared(verbs.USER)]
        # The passive ends have had their MPA replies acknowledged, so their rows stay as they are.
        self.exchange()

    def exchange(self) -> None:
        for connection in self.spared:
            connection.exchange()

    @contextmanager
    def chaos(self, *options: str) -> Iterator[None]:
        """The body switches it off. Afterwards all is as it was."""
        before, start = holdings(), time.monotonic()
        t4ctl("set", "trace", "off")
        t4ctl("chaos", self.random.getrandbits(32), *options)
        yield
        # An orphan swallows its peer's SYNs, and the driver rightly keeps that open's atid until
        # the adapter gives up, which the vendor's profile does later than this waits.
        t4ctl("set", "syn-timeout", 0)
        settles(lambda: holdings() ^ before, set(), "what differs afterwards", SETTLING_SECONDS)
        faults = counts()
        del faults["left"]
        self.faults += faults
        seconds = time.monotonic() - start
        note(f"{faults['total']} faults, {faults['hits']} hits, in {seconds:.0f} s")
        t4ctl("reset")

    def storm(self, weather: Weather) -> None:
        driver.set_parameters(ep_timeout_secs=TIMEOUT_SECONDS)
        if FW_OFFLOAD:
            t4ctl("reply", "act-open", *["TCAM_FULL", "ok"] * 500)
        strays, faults = driver.strays(), self.faults["total"]
        with self.chaos("one-in=10", f"bulk={1 << 40}", f"rate={weather.forgeries_a_second}"):
            victims = Victims(self.victims)
            while not weather.is_over(counts()):
                self.exchange()
            t4ctl("chaos", "off")
            victims.stop()
        strays, faults = driver.strays() - strays, self.faults["total"] - faults
        check(strays > faults // 2, f"the driver has seen only {strays} of the faults")

    def siege(self, volley: int) -> int:
        """Returns how many faults are known to have met a live object."""
        driver.set_parameters(ep_timeout_secs=siege.TIMEOUT_SECONDS)
        table: siege.Table = Counter()
        ids = [qp.id for it in self.spared for qp in (it.sender, it.receiver)]
        with self.chaos(f"one-in={(1 << 32) - 1}"), closing(siege.Stage(ids)) as stage:
            for scene in siege.SCENES:
                table += siege.besiege(stage, scene, volley)
                self.exchange()
            t4ctl("chaos", "off")
        siege.show(table)
        note(f"{table.total()} faults met a live object in a known state")
        equal(self.faults["aimed"], stage.aimed, "forgeries that the adapter has sent")
        cells = ((scene, it) for scene in siege.SCENES for it in siege.MESSAGES[scene.kind])
        equal([f"{it} in {scene}" for scene, it in cells if not table[scene, it]], [], "empty")
        flooded = {scene.state for (scene, _), number in table.items() if number > volley}
        equal(set(siege.STATES) - flooded, set(), "states that have met no whole volley")
        return table.total()

    def conclude(self) -> None:
        note(", ".join(f"{name} {number}" for name, number in self.faults.items()))
        note(f"victims {dict(self.victims)}; verified {sum(it.verified for it in self.spared)}")
        driver.set_parameters(ep_timeout_secs=60)
        self.exchange()
        for connection in self.spared:
            equal(connection.sender.events() + connection.receiver.events(), [], "spared events")
        programs.rping()


@case("a slice: every kind of faulty message", ours=True, seconds=600)
def shower() -> None:
    ordeal = Ordeal()
    ordeal.storm(SHOWER)
    ordeal.conclude()


@case("a siege: every message in every state", ours=True, seconds=600)
def short_siege() -> None:
    ordeal = Ordeal()
    ordeal.siege(volley=100)
    ordeal.conclude()


@case("a million faulty messages", ours=True, seconds=1600)
def million() -> None:
    ordeal = Ordeal()
    check(ordeal.siege(volley=2000) >= 200_000, "too few faults have met a live object")
    for floods_left in 3, 2, 1:
        ordeal.storm(DRIZZLE)
        missing = 1_000_000 - ordeal.faults["total"]
        ordeal.storm(FLOOD._replace(total=missing // floods_left))
    ordeal.conclude()


main()
