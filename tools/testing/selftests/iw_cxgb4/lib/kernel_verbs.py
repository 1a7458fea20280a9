# SPDX-License-Identifier: GPL-2.0
"""Kernel verbs, through the kverbs module, whose source lists the words of each call."""

import ctypes
import os
from array import array
from collections.abc import Sequence
from ipaddress import IPv4Address
from itertools import batched, chain

from . import util
from .work import Access, Completion, Event, QpShape, Receive, Request, Sge, completion, refused

MODULE = "/opt/guest/kverbs.ko" if util.IN_GUEST else os.environ.get("T4_KVERBS", "")
FILE = "/dev/kverbs"
CALLS = (
    *("buffer", "event", "destroy", "alloc_pd"),
    *("create_cq", "create_srq", "limit_srq", "create_qp"),
    *("modify_qp", "query_qp", "alloc_mr", "map_mr"),
    *("post_send", "post_recv", "poll_cq", "arm_cq"),
    *("get_dma_mr", "set_psn", "resolve", "create_id_qp"),
    "connect",
)
IB_WC_WITH_INVALIDATE = 4
COMPLETION_WORDS = 8

_libc = ctypes.CDLL(None, use_errno=True)


def _sge_words(sges: Sequence[Sge]) -> list[int]:
    return [len(sges), *chain(*sges)]


class KernelVerbs:
    """Objects are handles. The buffer is addressed by its DMA addresses."""

    def __init__(self) -> None:
        if not MODULE:
            raise util.Skip("needs kverbs.ko in T4_KVERBS")
        if not os.path.exists(FILE):
            util.run("insmod", MODULE)
        self._fd = os.open(FILE, os.O_RDWR)
        _, self.base, self.size = self._call("buffer", results=2)

    def _ioctl(self, name: str, words: "array[int]") -> int:
        command = len(words) * words.itemsize << 16 | ord("k") << 8 | CALLS.index(name)
        # fcntl.ioctl() would discard the results of a call that fails.
        result: int = _libc.ioctl(self._fd, command, ctypes.c_void_p(words.buffer_info()[0]))
        if result < 0:
            raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
        return result

    def _call(self, name: str, *arguments: int, results: int = 0) -> list[int]:
        """The return value, then the results."""
        words = array("Q", [*arguments, *[0] * results])
        return [self._ioctl(name, words), *words[len(arguments) :]]

    def _post(self, name: str, arguments: list[int]) -> None:
        words = array("Q", [*arguments, 0])
        try:
            self._ioctl(name, words)
        except OSError as error:
            raise refused(error.errno or 0, words[-1]) from None

    def close(self) -> None:
        os.close(self._fd)

    def get(self, address: int, length: int) -> bytes:
        return os.pread(self._fd, length, address - self.base)

    def put(self, address: int, data: bytes) -> None:
        os.pwrite(self._fd, data, address - self.base)

    def events(self) -> list[tuple[int, Event]]:
        found = []
        while (event := self._call("event", results=2))[0]:
            found.append((event[1], Event(event[2])))
        return found

    def destroy(self, handle: int) -> None:
        self._call("destroy", handle)

    def alloc_pd(self) -> tuple[int, int]:
        """The PD, and the key of the whole buffer for local access."""
        pd, key = self._call("alloc_pd", results=1)
        return pd, key

    def get_dma_mr(self, pd: int, access: Access) -> tuple[int, int]:
        mr, key = self._call("get_dma_mr", pd, access, results=1)
        return mr, key

    def create_cq(self, entries: int, vector: int = 0) -> tuple[int, int]:
        cq, entries = self._call("create_cq", entries, vector, results=1)
        return cq, entries

    def create_srq(self, pd: int, depth: int, sges: int) -> tuple[int, int]:
        srq, depth = self._call("create_srq", pd, depth, sges, results=1)
        return srq, depth

    def limit_srq(self, srq: int, limit: int) -> None:
        self._call("limit_srq", srq, limit)

    def create_qp(self, pd: int, cqs: tuple[int, int], srq: int, shape: QpShape) -> list[int]:
        """The QP, its number, and its two depths."""
        return self._call("create_qp", pd, *cqs, srq, *shape, results=3)

    def modify_qp(self, qp: int, state: int) -> None:
        self._call("modify_qp", qp, state)

    def set_psn(self, qp: int, psn: int) -> None:
        self._call("set_psn", qp, psn)

    def resolve(self, address: str, port: int) -> int:
        """An rdma_cm id of the kernel's that is ready to connect."""
        return self._call("resolve", int(IPv4Address(address)), port)[0]

    def create_id_qp(self, id_: int, pd: int, cq: int) -> int:
        """The number of a QP that belongs to the id, and is destroyed with it."""
        return self._call("create_id_qp", id_, pd, cq)[0]

    def connect(self, id_: int, number: int, in_worker: bool) -> None:
        """The QP number is used only if the id has no QP of its own."""
        self._call("connect", id_, number, in_worker)

    def query_qp(self, qp: int) -> int:
        return self._call("query_qp", qp)[0]

    def alloc_mr(self, pd: int, pages: int) -> tuple[int, int]:
        mr, key = self._call("alloc_mr", pd, pages, results=1)
        return mr, key

    def map_mr(self, mr: int, page_size: int, parts: Sequence[tuple[int, int]]) -> tuple[int, Sge]:
        """How many of the parts, each an address and a length, were mapped; and the region."""
        arguments = (mr, page_size, len(parts), *chain(*parts))
        mapped, key, address, length = self._call("map_mr", *arguments, results=3)
        return mapped, Sge(address, length, key)

    def post_send(self, qp: int, requests: Sequence[Request]) -> None:
        words = [qp, len(requests)]
        for r in requests:
            words += [r.id, r.op, r.flags, r.extra, r.address, r.key, *_sge_words(r.sges)]
        self._post("post_send", words)

    def post_recv(self, qp: int, srq: int, receives: Sequence[Receive]) -> None:
        words = [qp, srq, len(receives)]
        for receive in receives:
            words += [receive.id, *_sge_words(receive.sges)]
        self._post("post_recv", words)

    def poll_cq(self, cq: int, count: int) -> list[Completion]:
        polled, *words = self._call("poll_cq", cq, count, results=count * COMPLETION_WORDS)
        entries = batched(words[: polled * COMPLETION_WORDS], COMPLETION_WORDS, strict=True)
        return [completion(entry, IB_WC_WITH_INVALIDATE) for entry in entries]

    def arm_cq(self, cq: int, solicited_only: bool) -> bool:
        """Tells whether completions are already waiting."""
        return bool(self._call("arm_cq", cq, solicited_only)[0])
