# SPDX-License-Identifier: GPL-2.0
"""Waits for the driver and the adapter to get so far, by means that both drivers have."""

import os
import re
import time
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from .. import driver
from ..ktap import note
from ..util import PATIENCE, Failure, check, namespace, read, write

USUAL_DEADLINE = 60
# The deadline of a wait for a silent peer, in seconds.
SHORT_DEADLINE = 2
# The functions in which destroying a QP sleeps until its connection has ended: the C driver's, and
# ours for iw_cm's reference and for the adapter.
_WAITING_IN_DESTROY = re.compile(r"c4iw_destroy_qp|close_and_wait|await_stop")
_EPHEMERAL_PORTS = "/proc/sys/net/ipv4/ip_local_port_range"

_patience = PATIENCE


def set_patience(seconds: float) -> None:
    global _patience
    _patience = seconds


def patience() -> float:
    """The seconds after which something that is due is taken not to come."""
    return _patience


def wait_until(condition: Callable[[], object], what: str) -> None:
    """Looks more often than util.wait_for() does, because a script waits at most of its steps."""
    deadline = time.monotonic() + _patience
    pause = 0.001
    while not condition():
        check(time.monotonic() < deadline, f"gave up waiting for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)


@cache
def _pci_name() -> str:
    return driver.pci_name()


@cache
def _configuration_space() -> int:
    return os.open(f"/sys/bus/pci/devices/{_pci_name()}/config", os.O_RDONLY)


def await_adapter() -> None:
    """Returns when the adapter has done all that the doorbells so far have asked of it.

    A read from a PCI function cannot overtake the writes before it, and the emulator finishes the
    work that a write starts, at both ends of the loopback, before it takes the next access.
    """
    os.pread(_configuration_space(), 4, 0)


def set_deadline(seconds: int) -> None:
    """Sets the deadline of the waits that the driver begins from now on."""
    write(f"{driver.PARAMETERS}/ep_timeout_secs", seconds)


def waits_in_destroy(task: int) -> bool:
    """Whether the thread sleeps where a driver waits for the connection of a QP to end."""
    try:
        state = read(f"/proc/{task}/stat").rsplit(")", 1)[1].split()[0]
        stack = read(f"/proc/{task}/stack")
    except (FileNotFoundError, ProcessLookupError):
        return False
    return state != "R" and bool(_WAITING_IN_DESTROY.search(stack))


def separate_ephemeral_ports() -> None:
    """Gives the peer the ports above this host's, or Ports could take its client for one here."""
    last = int(read(_EPHEMERAL_PORTS).split()[1])
    with namespace("peer"):
        write(_EPHEMERAL_PORTS, f"{last + 1} 65535")


class Ports(NamedTuple):
    """The two TCP ports by which a connection's rows are found in eps."""

    active: int
    passive: int

    def _rows(self) -> list[str]:
        rows = read(driver.debugfs("eps", _pci_name())).splitlines(keepends=True)
        # Without a cm_id, the C driver shows only the mapped ports, which follow a slash.
        return [row for row in rows if all(re.search(rf"/{port}\s", row) for port in self)]

    def await_fins(self, number: int) -> None:
        """Waits until so many of its endpoints have left RDMA mode and sent a FIN."""

        def fins() -> int:
            histories = (driver.Endpoint(row)["history"] for row in self._rows())
            return sum(bool(history & driver.History.EP_DISC_CLOSE) for history in histories)

        wait_until(lambda: fins() >= number, "the driver to send a FIN")

    def await_end(self) -> None:
        try:
            wait_until(lambda: not self._rows(), "the connection to leave eps")
        except Failure:
            note("".join(self._rows()))
            raise
