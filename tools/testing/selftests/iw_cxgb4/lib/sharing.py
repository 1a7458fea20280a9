# SPDX-License-Identifier: GPL-2.0
"""TCP sockets of the host that listen on the ports of RDMA listeners."""

import json
import os
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .util import cleanup, needs_guest, run


@contextmanager
def acting_as(user: int) -> Iterator[None]:
    os.seteuid(user)
    try:
        yield
    finally:
        os.seteuid(0)


def listening_socket(
    address: str, port: int, user: int = 0, device: str = "", protocol: int = 0, group: bool = False
) -> socket.socket:
    """The address * is :: with IPv4. group sets SO_REUSEPORT."""
    needs_guest()
    family = socket.AF_INET6 if ":" in address or address == "*" else socket.AF_INET
    with acting_as(user):
        made = socket.socket(family, socket.SOCK_STREAM, protocol)
    cleanup.callback(made.close)
    if address == "::":
        made.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
    if device:
        made.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, device.encode())
    if group:
        made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    made.bind(("::" if address == "*" else address, port))
    made.listen()
    return made


def give_away(made: socket.socket) -> subprocess.Popen[bytes]:
    """Leaves the socket open only in another process, until the case ends."""
    holder = subprocess.Popen(["sleep", "infinity"], pass_fds=[made.fileno()])
    cleanup.callback(holder.wait)
    cleanup.callback(holder.kill)
    made.close()
    return holder


def tcp_listener(
    address: str, port: int, user: int = 0, device: str = ""
) -> subprocess.Popen[bytes]:
    """A service in another process."""
    return give_away(listening_socket(address, port, user, device))


def shown(port: int) -> list[Any]:
    """The sockets that c4iwstat says that the RDMA listener on that port shares it with."""
    (report,) = json.loads(run("c4iwstat", "--json", "-s", "listen", "-p", port, "endpoints"))
    (listener,) = report["endpoints"]
    sockets: list[Any] = listener.get("shared_with", [])
    return sockets
