# SPDX-License-Identifier: GPL-2.0
"""User verbs, through stock libibverbs, with the methods of KernelVerbs."""

import ctypes
import mmap
import os
import select
from collections.abc import Sequence
from ctypes import addressof, byref, c_int, c_void_p, sizeof
from functools import cache
from itertools import pairwise
from typing import Any

from . import abi
from .util import DEVICE
from .work import Access, Completion, Event, QpShape, Receive, Request, completion, refused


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


def _open() -> int:
    count = c_int()
    devices = _make("ibv_get_device_list", byref(count))
    for device in (c_void_p * count.value).from_address(devices):
        if ctypes.string_at(_make("ibv_get_device_name", device)) == DEVICE.encode():
            return _make("ibv_open_device", device)
    raise FileNotFoundError(f"libibverbs does not list {DEVICE}")


def _readable(fd: int) -> bool:
    """Tests for POLLIN only: after the device's removal an empty file reports POLLHUP."""
    poll = select.poll()
    poll.register(fd, select.POLLIN)
    return any(events & select.POLLIN for _, events in poll.poll(0))


def _chain(layout: abi.Layout, requests: Sequence[Request | Receive]) -> Any:
    """A linked array of ibv_send_wr or ibv_recv_wr, with the fields that the two share."""
    chain = (layout * len(requests))()
    for wr, request in zip(chain, requests, strict=True):
        wr.wr_id = request.id
        wr.num_sge = len(request.sges)
        if request.sges:
            wr.sg_list = (abi.ibv_sge * len(request.sges))(*request.sges)
    for wr, following in pairwise(chain):
        wr.next = addressof(following)
    return chain


def _post(operation: Any, queue: int, chain: Any) -> None:
    first = addressof(chain)
    bad = c_void_p(first)
    if result := operation(queue, first, addressof(bad)):
        raise refused(abs(result), ((bad.value or first) - first) // sizeof(chain._type_))


def _completion(wc: Any) -> Completion:
    words = wc.wr_id, wc.status, wc.opcode, wc.vendor_err, wc.byte_len, wc.imm_data, wc.qp_num
    return completion((*words, wc.wc_flags), abi.IBV_WC_WITH_INV)


class UserVerbs:
    """Objects are pointers. Those that are left are freed when the case's process exits."""

    size = 1 << 21

    def __init__(self) -> None:
        self._context = _open()
        context = abi.ibv_context.from_address(self._context)
        self.command_fd: int = context.cmd_fd
        self._async_fd: int = context.async_fd
        self.vectors: int = context.num_comp_vectors
        self._ops = context.ops
        self._channel = _make("ibv_create_comp_channel", self._context)
        self._destructors: dict[int, str] = {}
        self._buffer = mmap.mmap(-1, self.size)
        self.base = addressof(ctypes.c_char.from_buffer(self._buffer))

    def _create(self, constructor: str, destructor: str, *arguments: object) -> int:
        pointer = _make(constructor, *arguments)
        self._destructors[pointer] = destructor
        return pointer

    def close(self) -> None:
        """Closing the device alone would free nothing, as the doorbells' mappings hold its file."""
        self.destroy_all()
        _do("ibv_close_device", self._context)

    def destroy_all(self) -> None:
        self.events()
        for handle in reversed(list(self._destructors)):
            self.destroy(handle)

    def get(self, address: int, length: int) -> bytes:
        return ctypes.string_at(address, length)

    def put(self, address: int, data: bytes) -> None:
        ctypes.memmove(address, data, len(data))

    def events(self) -> list[tuple[int, Event]]:
        found = []
        while _readable(self._async_fd):
            event = abi.ibv_async_event()
            _do("ibv_get_async_event", self._context, byref(event))
            handle = event.element if event.element in self._destructors else 0
            found.append((handle, Event(event.event_type)))
            # Only an object counts acknowledgements, and the C driver's SRQ event names none.
            if handle:
                _library().ibv_ack_async_event(byref(event))
        while _readable(abi.ibv_comp_channel.from_address(self._channel).fd):
            cq = c_void_p()
            _do("ibv_get_cq_event", self._channel, byref(cq), byref(c_void_p()))
            found.append((cq.value or 0, Event.COMPLETION))
            _library().ibv_ack_cq_events(cq, 1)
        return found

    def destroy(self, handle: int) -> None:
        _do(self._destructors[handle], handle)
        del self._destructors[handle]

    def query_device(self) -> Any:
        attributes = abi.ibv_device_attr()
        _do("ibv_query_device", self._context, byref(attributes))
        return attributes

    def alloc_bare_pd(self) -> int:
        return self._create("ibv_alloc_pd", "ibv_dealloc_pd", self._context)

    def alloc_pd(self) -> tuple[int, int]:
        pd = self.alloc_bare_pd()
        return pd, self.reg_mr(pd, self.base, self.size, Access.LOCAL_WRITE)[1]

    def reg_mr(self, pd: int, address: int, length: int, access: Access) -> tuple[int, int]:
        mr = self._create("ibv_reg_mr", "ibv_dereg_mr", pd, address, length, int(access))
        return mr, abi.ibv_mr.from_address(mr).rkey

    def reg_mr_iova(self, pd: int, address: int, length: int, iova: int) -> tuple[int, int]:
        """A region that allows everything, and whose first byte is named iova."""
        arguments = pd, address, length, iova, int(Access.ALL)
        mr = self._create("ibv_reg_mr_iova", "ibv_dereg_mr", *arguments)
        return mr, abi.ibv_mr.from_address(mr).rkey

    def create_cq(self, entries: int, vector: int = 0) -> tuple[int, int]:
        arguments = (self._context, entries, None, self._channel, vector)
        cq = self._create("ibv_create_cq", "ibv_destroy_cq", *arguments)
        return cq, abi.ibv_cq.from_address(cq).cqe

    def create_srq(self, pd: int, depth: int, sges: int) -> tuple[int, int]:
        initial = abi.ibv_srq_init_attr(attr=abi.ibv_srq_attr(max_wr=depth, max_sge=sges))
        srq = self._create("ibv_create_srq", "ibv_destroy_srq", pd, byref(initial))
        return srq, initial.attr.max_wr

    def limit_srq(self, srq: int, limit: int) -> None:
        _do("ibv_modify_srq", srq, byref(abi.ibv_srq_attr(srq_limit=limit)), abi.IBV_SRQ_LIMIT)

    def create_qp(self, pd: int, cqs: tuple[int, int], srq: int, shape: QpShape) -> list[int]:
        initial = abi.ibv_qp_init_attr(
            send_cq=cqs[0],
            recv_cq=cqs[1],
            srq=srq,
            cap=abi.ibv_qp_cap(
                max_send_wr=shape.send_depth,
                max_recv_wr=shape.receive_depth,
                max_send_sge=shape.send_sges,
                max_recv_sge=shape.receive_sges,
                max_inline_data=shape.inline,
            ),
            qp_type=abi.IBV_QPT_RC,
            sq_sig_all=shape.signal_all,
        )
        qp = self._create("ibv_create_qp", "ibv_destroy_qp", pd, byref(initial))
        number = abi.ibv_qp.from_address(qp).qp_num
        return [qp, number, initial.cap.max_send_wr, initial.cap.max_recv_wr]

    def modify_qp(self, qp: int, state: int) -> None:
        _do("ibv_modify_qp", qp, byref(abi.ibv_qp_attr(qp_state=state)), abi.IBV_QP_STATE)

    def set_qp_access(self, qp: int, access: Access) -> None:
        attributes = abi.ibv_qp_attr(qp_access_flags=access)
        _do("ibv_modify_qp", qp, byref(attributes), abi.IBV_QP_ACCESS_FLAGS)

    def qp_attributes(self, qp: int) -> tuple[Any, Any]:
        """The ibv_qp_attr and the ibv_qp_init_attr."""
        current, initial = abi.ibv_qp_attr(), abi.ibv_qp_init_attr()
        _do("ibv_query_qp", qp, byref(current), abi.IBV_QP_STATE, byref(initial))
        return current, initial

    def query_qp(self, qp: int) -> int:
        return int(self.qp_attributes(qp)[0].qp_state)

    def post_send(self, qp: int, requests: Sequence[Request]) -> None:
        chain = _chain(abi.ibv_send_wr, requests)
        for wr, request in zip(chain, requests, strict=True):
            wr.opcode = request.op
            wr.send_flags = request.flags
            wr.imm_data = request.extra
            wr.wr.rdma.remote_addr = request.address
            wr.wr.rdma.rkey = request.key
        _post(self._ops.post_send, qp, chain)

    def post_recv(self, qp: int, srq: int, receives: Sequence[Receive]) -> None:
        operation = self._ops.post_srq_recv if srq else self._ops.post_recv
        _post(operation, srq or qp, _chain(abi.ibv_recv_wr, receives))

    def poll_cq(self, cq: int, count: int) -> list[Completion]:
        entries = (abi.ibv_wc * count)()
        polled = self._ops.poll_cq(cq, count, addressof(entries))
        if polled < 0:
            raise OSError(-polled, f"ibv_poll_cq: {os.strerror(-polled)}")
        return [_completion(wc) for wc in entries[:polled]]

    def arm_cq(self, cq: int, solicited_only: bool) -> bool:
        self._ops.req_notify_cq(cq, solicited_only)
        return False
