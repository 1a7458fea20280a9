# SPDX-License-Identifier: GPL-2.0
"""Commands of uverbs' write() interface, for acting as an old or a faulty library."""

import ctypes
import mmap
import os
import struct
from typing import NamedTuple

from . import driver
from .abi import IBV_QPT_RC

GET_CONTEXT, ALLOC_PD, REG_MR, CREATE_CQ, DESTROY_CQ, CREATE_QP, CREATE_SRQ = (
    0,
    3,
    9,
    18,
    20,
    24,
    32,
)
DEREG_MR, DESTROY_QP, DESTROY_SRQ = 13, 27, 35
CQE_64_BYTES = 1
LONG_CQES = struct.pack("II", CQE_64_BYTES, 0)


class Command(NamedTuple):
    """The response has the core's fields first, and then the driver's."""

    number: int
    arguments: bytes
    core_response: str
    driver_response: str = ""

    @property
    def response(self) -> struct.Struct:
        return struct.Struct(f"={self.core_response}{self.driver_response}")

    def send(self, fd: int, address: int, room: int) -> None:
        header = struct.pack(
            "IHHQ", self.number, (16 + len(self.arguments)) // 4, room // 4, address
        )
        os.write(fd, header + self.arguments)

    def run(self, fd: int) -> tuple[int, ...]:
        response = ctypes.create_string_buffer(self.response.size)
        self.send(fd, ctypes.addressof(response), len(response))
        return self.response.unpack(response)


class CreatedCq(NamedTuple):
    handle: int
    entries: int
    key: int
    doorbell_key: int
    bytes: int
    id: int
    size: int
    id_mask: int
    flags: int


NEW_CONTEXT = Command(GET_CONTEXT, b"", "II", "QII")
NEW_PD = Command(ALLOC_PD, b"", "I", "I")


def new_cq(entries: int = 100, vector: int = 0, private: bytes = LONG_CQES) -> Command:
    arguments = struct.pack("QIIiI", 0, entries, vector, -1, 0) + private
    return Command(CREATE_CQ, arguments, "II", "QQQIIII")


def new_qp(pd: int, cq: int, capacity: tuple[int, ...] = (4, 4, 1, 1, 0)) -> Command:
    """capacity: the depths and the SGEs of sends and receives, and the inline bytes."""
    arguments = struct.pack("Q4I5I4B", 0, pd, cq, cq, 0, *capacity, 0, IBV_QPT_RC, 0, 0)
    return Command(CREATE_QP, arguments, "8I", "7Q6I")


def new_srq(pd: int, depth: int = 4, sges: int = 1) -> Command:
    return Command(CREATE_SRQ, struct.pack("Q4I", 0, pd, depth, sges, 0), "4I", "3Q6I")


def new_mr(pd: int, address: int, length: int) -> Command:
    return Command(REG_MR, struct.pack("3Q2I", address, length, address, pd, 1), "3I")


def open_file() -> int:
    (name,) = os.listdir(f"{driver.DEVICE}/device/infiniband_verbs")
    return os.open(f"/dev/infiniband/{name}", os.O_RDWR)


def open_context() -> tuple[int, int]:
    """A file, and the key of its status page."""
    fd = open_file()
    return fd, NEW_CONTEXT.run(fd)[2]


def create_cq(fd: int, private: bytes = LONG_CQES, entries: int = 100) -> CreatedCq:
    return CreatedCq(*new_cq(entries, private=private).run(fd))


def destroy_cq(fd: int, cq: CreatedCq) -> None:
    Command(DESTROY_CQ, struct.pack("II", cq.handle, 0), "II").run(fd)


def destroy(fd: int, number: int, handle: int) -> None:
    """number is that of the command for the handle's kind of object."""
    if number == DEREG_MR:
        os.write(fd, struct.pack("IHHI", number, 3, 0, handle))
    else:
        response = "II" if number == DESTROY_CQ else "I"
        Command(number, struct.pack("II", handle, 0), response).run(fd)


def map_key(
    fd: int, key: int, length: int, protection: int = mmap.PROT_READ | mmap.PROT_WRITE
) -> mmap.mmap:
    return mmap.mmap(fd, length, prot=protection, offset=key)
