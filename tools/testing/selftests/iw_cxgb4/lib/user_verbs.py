# SPDX-License-Identifier: GPL-2.0
"""User verbs, through stock libibverbs, with the methods of KernelVerbs."""

import ctypes
import mmap
import os
import select
import struct
from collections.abc import Sequence
from ctypes import CFUNCTYPE, byref, c_int, c_void_p, create_string_buffer
from functools import cache

from .util import DEVICE
from .work import Access, Completion, Event, QpShape, Receive, Request, Sge, completion, refused

IBV_QPT_RC = 2
IBV_QP_STATE = 1
IBV_SRQ_LIMIT = 2
IBV_WC_WITH_INV = 8
QP_ATTR_SIZE = 144

# The leading fields of libibverbs' structures, or all of them.
CONTEXT = struct.Struct("P 32P iiii")
CHANNEL = struct.Struct("Pi")
CQ = struct.Struct("PPP Ii")
MR = struct.Struct("PPPN III")
QP = struct.Struct("6P II")
QP_INIT_ATTR = struct.Struct("4P 5I ii 4x")
SRQ_INIT_ATTR = struct.Struct("P III 4x")
ASYNC_EVENT = struct.Struct("Pi 4x")
SGE = struct.Struct("QII")
SEND_WR = struct.Struct("QPP iiII QI 76x")
RECV_WR = struct.Struct("QPP i 4x")
WC = struct.Struct("Q iiIIII 4x I 8x")

# The data path is inline in verbs.h, and calls through these members of ibv_context_ops.
POLL_CQ, REQ_NOTIFY_CQ, POST_SRQ_RECV, POST_SEND, POST_RECV = 11, 12, 20, 25, 26
_OPERATION = CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p)


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("libibverbs.so.1", use_errno=True)


def _arguments(arguments: Sequence[object]) -> list[object]:
    return [c_void_p(value) if isinstance(value, int) else value for value in arguments]


def _make(name: str, *arguments: object) -> int:
    function = getattr(_library(), name)
    function.restype = c_void_p
    if pointer := function(*_arguments(arguments)):
        return int(pointer)
    raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")


def _do(name: str, *arguments: object) -> None:
    if result := getattr(_library(), name)(*_arguments(arguments)):
        code = result if result > 0 else ctypes.get_errno()
        raise OSError(code, f"{name}: {os.strerror(code)}")


def _fields(layout: struct.Struct, pointer: int) -> tuple[int, ...]:
    return layout.unpack(ctypes.string_at(pointer, layout.size))


def _open() -> int:
    count = c_int()
    devices = _make("ibv_get_device_list", byref(count))
    for device in (c_void_p * count.value).from_address(devices):
        if ctypes.string_at(_make("ibv_get_device_name", device)) == DEVICE.encode():
            return _make("ibv_open_device", device)
    raise FileNotFoundError(f"libibverbs does not list {DEVICE}")


def _readable(fd: int) -> bool:
    """The file of a device that has gone hangs up once it is empty."""
    poll = select.poll()
    poll.register(fd, select.POLLIN)
    return any(events & select.POLLIN for _, events in poll.poll(0))


class UserVerbs:
    """Objects are pointers. They go with the case's process."""

    size = 1 << 21

    def __init__(self) -> None:
        self._context = _open()
        _, *operations, self.command_fd, self._async_fd, _, _ = _fields(CONTEXT, self._context)
        self._operations = [_OPERATION(address or 0) for address in operations]
        self._channel = _make("ibv_create_comp_channel", self._context)
        self._destructors: dict[int, str] = {}
        self._buffer = mmap.mmap(-1, self.size)
        self.base = ctypes.addressof(ctypes.c_char.from_buffer(self._buffer))

    def _create(self, constructor: str, destructor: str, *arguments: object) -> int:
        pointer = _make(constructor, *arguments)
        self._destructors[pointer] = destructor
        return pointer

    def close(self) -> None:
        """Closing the device alone would free nothing, as the doorbells' mappings hold its file."""
        self.events()
        for handle in reversed(list(self._destructors)):
            self.destroy(handle)
        _do("ibv_close_device", self._context)

    def get(self, address: int, length: int) -> bytes:
        return ctypes.string_at(address, length)

    def put(self, address: int, data: bytes) -> None:
        ctypes.memmove(address, data, len(data))

    def events(self) -> list[tuple[int, Event]]:
        found = []
        while _readable(self._async_fd):
            event = create_string_buffer(ASYNC_EVENT.size)
            _do("ibv_get_async_event", self._context, event)
            element, code = ASYNC_EVENT.unpack(event)
            found.append((element if element in self._destructors else 0, Event(code)))
            _library().ibv_ack_async_event(event)
        while _readable(_fields(CHANNEL, self._channel)[1]):
            cq = c_void_p()
            _do("ibv_get_cq_event", self._channel, byref(cq), byref(c_void_p()))
            found.append((cq.value or 0, Event.COMPLETION))
            _library().ibv_ack_cq_events(cq, 1)
        return found

    def destroy(self, handle: int) -> None:
        _do(self._destructors[handle], handle)
        del self._destructors[handle]

    def alloc_bare_pd(self) -> int:
        return self._create("ibv_alloc_pd", "ibv_dealloc_pd", self._context)

    def alloc_pd(self) -> tuple[int, int]:
        pd = self.alloc_bare_pd()
        return pd, self.reg_mr(pd, self.base, self.size, Access.LOCAL_WRITE)[1]

    def reg_mr(self, pd: int, address: int, length: int, access: Access) -> tuple[int, int]:
        mr = self._create("ibv_reg_mr", "ibv_dereg_mr", pd, address, length, int(access))
        return mr, _fields(MR, mr)[-1]

    def create_cq(self, entries: int, vector: int = 0) -> tuple[int, int]:
        arguments = (self._context, entries, None, self._channel, vector)
        cq = self._create("ibv_create_cq", "ibv_destroy_cq", *arguments)
        return cq, _fields(CQ, cq)[-1]

    def create_srq(self, pd: int, depth: int, sges: int) -> tuple[int, int]:
        attributes = create_string_buffer(SRQ_INIT_ATTR.pack(0, depth, sges, 0))
        srq = self._create("ibv_create_srq", "ibv_destroy_srq", pd, attributes)
        return srq, SRQ_INIT_ATTR.unpack_from(attributes)[1]

    def limit_srq(self, srq: int, limit: int) -> None:
        _do("ibv_modify_srq", srq, struct.pack("III", 0, 0, limit), IBV_SRQ_LIMIT)

    def create_qp(self, pd: int, cqs: tuple[int, int], srq: int, shape: QpShape) -> list[int]:
        *capacity, signal_all = shape
        packed = QP_INIT_ATTR.pack(0, *cqs, srq, *capacity, IBV_QPT_RC, signal_all)
        attributes = create_string_buffer(packed)
        qp = self._create("ibv_create_qp", "ibv_destroy_qp", pd, attributes)
        return [qp, _fields(QP, qp)[-1], *QP_INIT_ATTR.unpack_from(attributes)[4:6]]

    def modify_qp(self, qp: int, state: int) -> None:
        _do("ibv_modify_qp", qp, (c_int * (QP_ATTR_SIZE // 4))(state), IBV_QP_STATE)

    def query_qp(self, qp: int) -> int:
        attributes = (c_int * (QP_ATTR_SIZE // 4))()
        _do("ibv_query_qp", qp, attributes, IBV_QP_STATE, create_string_buffer(QP_INIT_ATTR.size))
        return int(attributes[0])

    def _post(
        self,
        operation: int,
        queue: int,
        layout: struct.Struct,
        requests: Sequence[tuple[int, Sequence[Sge], Sequence[int]]],
    ) -> None:
        """Each request is its id, its SGEs, and the fields that follow their number."""
        chain = create_string_buffer(layout.size * len(requests))
        first = ctypes.addressof(chain)
        lists = []
        for index, (id_, sges, rest) in enumerate(requests):
            lists.append(create_string_buffer(b"".join(SGE.pack(*sge) for sge in sges)))
            sg_list = ctypes.addressof(lists[-1]) if sges else 0
            following = first + (index + 1) * layout.size if index + 1 < len(requests) else 0
            layout.pack_into(chain, index * layout.size, id_, following, sg_list, len(sges), *rest)
        bad = c_void_p(first)
        if result := self._operations[operation](queue, first, ctypes.addressof(bad)):
            raise refused(abs(result), ((bad.value or first) - first) // layout.size)

    def post_send(self, qp: int, requests: Sequence[Request]) -> None:
        fields = [(r.id, r.sges, (r.op, r.flags, r.extra, r.address, r.key)) for r in requests]
        self._post(POST_SEND, qp, SEND_WR, fields)

    def post_recv(self, qp: int, srq: int, receives: Sequence[Receive]) -> None:
        fields = [(receive.id, receive.sges, ()) for receive in receives]
        self._post(POST_SRQ_RECV if srq else POST_RECV, srq or qp, RECV_WR, fields)

    def poll_cq(self, cq: int, count: int) -> list[Completion]:
        entries = create_string_buffer(count * WC.size)
        polled = self._operations[POLL_CQ](cq, count, ctypes.addressof(entries))
        if polled < 0:
            raise OSError(-polled, f"ibv_poll_cq: {os.strerror(-polled)}")
        found = WC.iter_unpack(entries.raw[: polled * WC.size])
        return [completion(entry, IBV_WC_WITH_INV) for entry in found]

    def arm_cq(self, cq: int, solicited_only: bool) -> bool:
        self._operations[REQ_NOTIFY_CQ](cq, int(solicited_only), None)
        return False
