# SPDX-License-Identifier: GPL-2.0
"""A scriptable client and server on stock librdmacm.

    listener = listen("192.0.2.1")
    client = connect("192.0.2.1", listener.port, data=b"hello")
    server = listener.request()             # server.offer.data == b"hello"
    server.reject(b"no")
    client.expect("REJECTED", ECONNREFUSED).data

Only the calls that return an event wait for one. A call that fails raises
OSError. Ids that are left are destroyed when the case's process exits.
"""

import ctypes
import errno
import os
import select
import socket
import time
import zlib
from ctypes import POINTER, byref, c_char_p, c_int, c_uint8, c_void_p
from functools import cache
from itertools import count
from typing import Any, NamedTuple

from . import abi, driver
from .util import IPV4, PATIENCE, Failure, equal, needs_address

EVENTS = (
    "ADDR_RESOLVED",
    "ADDR_ERROR",
    "ROUTE_RESOLVED",
    "ROUTE_ERROR",
    "CONNECT_REQUEST",
    "CONNECT_RESPONSE",
    "CONNECT_ERROR",
    "UNREACHABLE",
    "REJECTED",
    "ESTABLISHED",
    "DISCONNECTED",
    "DEVICE_REMOVAL",
    "MULTICAST_JOIN",
    "MULTICAST_ERROR",
    "ADDR_CHANGE",
    "TIMEWAIT_EXIT",
)
QP_STATES = ("RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR")
QUEUE_DEPTH = 4
# In an rdma_addr, the peer's address follows the local one at this distance.
SOCKADDR_STORAGE_BYTES = 128


class Event(NamedTuple):
    name: str
    errno: int
    data: bytes
    ird: int
    ord: int
    new_id: "Id | None"

    def __str__(self) -> str:
        return _describe(self.name, self.errno)


def _describe(name: str, code: int) -> str:
    return f"{name} {errno.errorcode.get(code, code)}" if code else name


@cache
def library() -> ctypes.CDLL:
    """librdmacm, and through it libibverbs."""
    lib = ctypes.CDLL("librdmacm.so.1", use_errno=True)
    lib.rdma_create_event_channel.restype = POINTER(abi.rdma_event_channel)
    lib.ibv_get_device_list.restype = c_void_p
    return lib


def load_providers() -> None:
    """Loads libibverbs' providers, which is slow, before the cases' processes are forked."""
    if devices := library().ibv_get_device_list(None):
        library().ibv_free_device_list(c_void_p(devices))


def _call(function: str, *args: object) -> None:
    if result := getattr(library(), function)(*args):
        code = result if result > 0 else ctypes.get_errno()
        raise OSError(code, f"{function}: {os.strerror(code)}")


@cache
def _channel() -> Any:
    channel = library().rdma_create_event_channel()
    if not channel:
        raise OSError(ctypes.get_errno(), "rdma_create_event_channel")
    return channel


_ids: dict[int | None, "Id"] = {}
_ports = count()


def choose_ports(name: str) -> None:
    """Gives a case ports of its own, the same in every run."""
    global _ports
    _ports = count(zlib.crc32(name.encode()))


def free_port() -> int:
    """A port below the ephemeral range."""
    return 10000 + next(_ports) % 20000


def _sockaddr(address: str, port: int) -> bytes:
    """A link-local address is followed by % and its interface."""
    needs_address(address)
    address, _, interface = address.partition("%")
    if ":" not in address:
        ipv4 = abi.sockaddr_in(sin_family=socket.AF_INET, sin_port=socket.htons(port))
        ipv4.sin_addr[:] = socket.inet_pton(socket.AF_INET, address)
        return bytes(ipv4)
    ipv6 = abi.sockaddr_in6(sin6_family=socket.AF_INET6, sin6_port=socket.htons(port))
    ipv6.sin6_addr[:] = socket.inet_pton(socket.AF_INET6, address)
    ipv6.sin6_scope_id = socket.if_nametoindex(interface) if interface else 0
    return bytes(ipv6)


def _text(either: Any) -> str:
    """The address in a union of a sockaddr_in and a sockaddr_in6."""
    if either.src_sin.sin_family == socket.AF_INET:
        return socket.inet_ntop(socket.AF_INET, bytes(either.src_sin.sin_addr))
    return socket.inet_ntop(either.src_sin6.sin6_family, bytes(either.src_sin6.sin6_addr))


def _receive(seconds: float) -> bool:
    """Moves one event from the channel to its id."""
    if not select.select([_channel().contents.fd], [], [], max(seconds, 0))[0]:
        return False
    pointer: Any = POINTER(abi.rdma_cm_event)()
    _call("rdma_get_cm_event", _channel(), byref(pointer))
    raw = pointer.contents
    conn = raw.param.conn
    name = EVENTS[raw.event]
    data = ctypes.string_at(conn.private_data, conn.private_data_len) if conn.private_data else b""
    new_id = Id(c_void_p(raw.id)) if name == "CONNECT_REQUEST" else None
    event = Event(name, -raw.status, data, conn.responder_resources, conn.initiator_depth, new_id)
    _ids[raw.listen_id if new_id else raw.id].events.append(event)
    _call("rdma_ack_cm_event", pointer)
    return True


def parameters(data: bytes | None, ird: int, ord_: int, qp_number: int = 0) -> Any:
    """An rdma_conn_param. It points into data, which the caller must keep alive."""
    return abi.rdma_conn_param(
        private_data=ctypes.cast(c_char_p(data), c_void_p),
        private_data_len=len(data or b""),
        responder_resources=ird,
        initiator_depth=ord_,
        qp_num=qp_number,
    )


class Id:
    """An rdma_cm_id. For one made by a connect request, offer is that event."""

    offer: Event

    def __init__(self, handle: c_void_p | None = None) -> None:
        self.handle = handle or c_void_p()
        self.events: list[Event] = []
        if handle is None:
            _call("rdma_create_id", _channel(), byref(self.handle), None, abi.RDMA_PS_TCP)
        _ids[self.handle.value] = self

    @property
    def port(self) -> int:
        return socket.ntohs(library().rdma_get_src_port(self.handle) & 0xFFFF)

    @property
    def _raw(self) -> Any:
        return abi.rdma_cm_id.from_address(self.handle.value)

    @property
    def address(self) -> str:
        """The local address."""
        return _text(self._raw.route.addr)

    @property
    def peer(self) -> tuple[str, int]:
        """The peer's address and port."""
        local = self._raw.route.addr
        peer = type(local).from_address(ctypes.addressof(local) + SOCKADDR_STORAGE_BYTES)
        return _text(peer), socket.ntohs(peer.src_sin.sin_port)

    @property
    def scope(self) -> int:
        """The scope id of the local address, if that is IPv6."""
        return int(self._raw.route.addr.src_sin6.sin6_scope_id)

    @property
    def qp(self) -> c_void_p:
        return c_void_p(self._raw.qp)

    def event(self, seconds: float = PATIENCE) -> Event | None:
        """The next event, or None if none comes in that time."""
        deadline = time.monotonic() + seconds
        while not self.events and _receive(deadline - time.monotonic()):
            pass
        return self.events.pop(0) if self.events else None

    def expect(self, name: str, code: int = 0, seconds: float = PATIENCE) -> Event:
        """The next event, which must be this one with this errno."""
        event = self.event(seconds)
        if event is None:
            raise Failure(f"no event came; expected {_describe(name, code)}")
        equal(str(event), _describe(name, code), "event")
        return event

    def expect_nothing(self, seconds: float = 0) -> None:
        equal(str(self.event(seconds)), "None", "further event")

    def request(self) -> "Id":
        """The new id of a listener's next connect request."""
        event = self.expect("CONNECT_REQUEST")
        assert event.new_id
        event.new_id.offer = event
        return event.new_id

    def set_tos(self, tos: int) -> None:
        option = abi.RDMA_OPTION_ID, abi.RDMA_OPTION_ID_TOS
        _call("rdma_set_option", self.handle, *option, byref(c_uint8(tos)), 1)

    def set_afonly(self, only: bool) -> None:
        option = abi.RDMA_OPTION_ID, abi.RDMA_OPTION_ID_AFONLY
        _call("rdma_set_option", self.handle, *option, byref(c_int(only)), ctypes.sizeof(c_int))

    def bind(self, address: str, port: int = 0) -> None:
        _call("rdma_bind_addr", self.handle, _sockaddr(address, port))

    def listen(self, backlog: int) -> None:
        _call("rdma_listen", self.handle, backlog)
        driver.await_filters()

    def resolve(self, address: str, port: int, source: str | None = None) -> None:
        """Finds the address and the route, and makes the QP."""
        milliseconds = int(PATIENCE * 1000)
        local = _sockaddr(source, 0) if source else None
        _call("rdma_resolve_addr", self.handle, local, _sockaddr(address, port), milliseconds)
        self.expect("ADDR_RESOLVED")
        _call("rdma_resolve_route", self.handle, milliseconds)
        self.expect("ROUTE_RESOLVED")
        self.create_qp()

    def create_qp(self) -> None:
        if not self.qp:
            capacity = abi.ibv_qp_cap(
                max_send_wr=QUEUE_DEPTH, max_recv_wr=QUEUE_DEPTH, max_send_sge=1, max_recv_sge=1
            )
            attributes = abi.ibv_qp_init_attr(cap=capacity, qp_type=abi.IBV_QPT_RC)
            _call("rdma_create_qp", self.handle, None, byref(attributes))

    def qp_state(self) -> str:
        attributes = abi.ibv_qp_attr()
        initial = abi.ibv_qp_init_attr()
        _call("ibv_query_qp", self.qp, byref(attributes), abi.IBV_QP_STATE, byref(initial))
        return QP_STATES[int(attributes.qp_state)]

    def abort(self) -> None:
        """Moves the QP to the error state, which is how an application resets a connection."""
        attributes = abi.ibv_qp_attr(qp_state=QP_STATES.index("ERR"))
        _call("ibv_modify_qp", self.qp, byref(attributes), abi.IBV_QP_STATE)

    def connect(self, data: bytes = b"", ird: int = 1, ord: int = 1) -> None:
        _call("rdma_connect", self.handle, byref(parameters(data, ird, ord)))

    def accept(self, data: bytes = b"", ird: int = 1, ord: int = 1) -> None:
        self.create_qp()
        _call("rdma_accept", self.handle, byref(parameters(data, ird, ord)))

    def reject(self, data: bytes = b"") -> None:
        _call("rdma_reject", self.handle, data, len(data))

    def disconnect(self) -> None:
        _call("rdma_disconnect", self.handle)

    def destroy(self) -> None:
        if self.qp:
            library().rdma_destroy_qp(self.handle)
        _call("rdma_destroy_id", self.handle)
        del _ids[self.handle.value]


def destroy_all(*but: Id) -> None:
    """Destroys every id but these, even those of connect requests that were never taken."""
    while _receive(0):
        pass
    for id_ in reversed(list(_ids.values())):
        if id_ not in but:
            id_.destroy()


def listen(
    address: str = IPV4[0],
    port: int = 0,
    backlog: int = 8,
    tos: int = 0,
    afonly: bool | None = None,
) -> Id:
    listener = Id()
    if afonly is not None:
        listener.set_afonly(afonly)
    if tos:
        listener.set_tos(tos)
    listener.bind(address, port or free_port())
    listener.listen(backlog)
    return listener


def resolve(address: str, port: int, source: str | None = None, tos: int = 0) -> Id:
    """An id that is ready to connect."""
    client = Id()
    if tos:
        client.set_tos(tos)
    client.resolve(address, port, source)
    return client


def connect(address: str, port: int, data: bytes = b"", source: str | None = None) -> Id:
    client = resolve(address, port, source)
    client.connect(data)
    return client


def establish(listener: Id, client: Id) -> Id:
    """Accepts a connecting client, and returns the server's id."""
    server = listener.request()
    server.accept()
    server.expect("ESTABLISHED")
    client.expect("ESTABLISHED")
    return server


def pair(address: str = IPV4[0]) -> tuple[Id, Id]:
    """The client and the server of a new connection through the adapter's loopback."""
    listener = listen(address)
    client = connect(address, listener.port)
    return client, establish(listener, client)


def call(listener: Id, address: str, source: str | None = None) -> Id:
    """Makes and closes a connection to the listener, and returns the server's id."""
    client = connect(address, listener.port, source=source)
    server = establish(listener, client)
    equal((server.address, server.port), (address, listener.port), "the server's address")
    equal(server.peer, (client.address, client.port), "the server's peer")
    close(client, server)
    return server


def close(first: Id, second: Id) -> None:
    """Closes a connection in order, from the first side."""
    first.disconnect()
    second.expect("DISCONNECTED")
    first.expect("DISCONNECTED")


def expect_failure(client: Id, code: int) -> Event:
    """The event by which rdma_cm reports a connect that failed with this errno."""
    names = {errno.ECONNRESET: "REJECTED", errno.ECONNREFUSED: "REJECTED"}
    names[errno.ETIMEDOUT] = "UNREACHABLE"
    return client.expect(names.get(code, "CONNECT_ERROR"), code)
