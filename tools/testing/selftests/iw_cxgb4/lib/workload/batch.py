# SPDX-License-Identifier: GPL-2.0
"""Plays scripts on one driver and then on the other, beside a bystander."""

import os
import socket

from .. import adapter, cm, network, queues
from ..adapter import t4ctl
from ..ktap import Process
from ..util import PATIENCE, Failure, check, equal, run, settles
from ..verbs import USER, Qp, pair, receive, same, send
from ..work import Event
from .endpoints import USUAL_DEADLINE, separate_ephemeral_ports
from .play import play
from .record import Record
from .script import Script


class Bystander:
    """Another process, whose connection no script may disturb."""

    def __init__(self, driver: str) -> None:
        # The C driver tells every user of the device that somebody's SRQ has reached its limit.
        self._excused = {Event.SRQ_LIMIT_REACHED} if driver == "c" else set()
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._process = Process(lambda: self._serve(theirs))
        theirs.close()
        self._socket.settimeout(2 * PATIENCE)
        equal(self.look(), "well", "the bystander at the start")

    def look(self) -> str:
        """Returns "well", or what is wrong."""
        self._socket.send(b"look")
        answer = self._socket.recv(4096).decode()
        check(answer, "the bystander has died")
        return answer

    def finish(self) -> None:
        self._socket.close()
        self._process.finish()

    def _serve(self, parent: socket.socket) -> None:
        self._socket.close()
        cm.choose_ports("bystander")
        a, b = pair(USER)
        message, inbox = a.buffer(64), b.buffer(64)
        while parent.recv(16):
            try:
                message.put(os.urandom(64))
                b.post_receives(receive(1, inbox))
                a.complete(send(2, message))
                b.expect(1)
                same(inbox.get(), message.get(), "the message")
                self._check_undisturbed(a, b)
                parent.send(b"well")
            except Exception as error:
                parent.send(repr(error).encode())

    def _check_undisturbed(self, a: Qp, b: Qp) -> None:
        events = a.owner.events(0, a.handle, b.handle, a.cq.handle, b.cq.handle)
        equal([event for event in events if event not in self._excused], [], "events")
        for qp in a, b:
            equal(qp.state(), "RTS", "the state")
            qp.id.expect_nothing()


def play_all(driver: str, scripts: list[Script]) -> list[Record]:
    """Loads the driver, and leaves it loaded. Each script must have its epilogue."""
    run("use-driver", driver)
    t4ctl("set", "trace", "off")
    network.resolve_peer()
    separate_ephemeral_ports()
    # With few ids, the kernel's QP numbers would depend on the scripts that came before.
    Process(queues.use_kernel_queue_ids).finish()
    held = adapter.leaks()
    bystander, records = Bystander(driver), []
    for script in scripts:
        record = play(script)
        if (seen := bystander.look()) != "well":
            record.failure = f"the bystander: {seen}"
        records.append(record)
    bystander.finish()
    # The C driver must not be unloaded while one of its endpoints waits for a deadline.
    try:
        settles(adapter.leaks, held, "what is held after the batch", USUAL_DEADLINE + PATIENCE)
    except Failure as leak:
        records[-1].failure += str(leak)
    return records


def play_on_both(scripts: list[Script]) -> list[tuple[Record, Record]]:
    """For each script, the C driver's record and ours. Ours stays loaded."""
    return list(zip(play_all("c", scripts), play_all("rust", scripts), strict=True))
