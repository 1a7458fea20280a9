# SPDX-License-Identifier: GPL-2.0
"""An NVMe target on a RAM disk, a host that connects to it over RDMA, and verified data."""

import ctypes
import errno
import fcntl
import glob
import hashlib
import mmap
import os
import random
import struct
from collections.abc import Callable

from .util import cleanup, read, run, wait_for, write

CONFIGFS = "/sys/kernel/config/nvmet"
NQN = "nqn.2026-01.example.test:ram"
SUBSYSTEM = f"{CONFIGFS}/subsystems/{NQN}"
HOST_ID = "00000000-0000-4000-8000-000000000001"
BACKING = "/dev/ram0"
PORT = 4420
MIB = 1 << 20
BLOCK = 512
NVME_IOCTL_IO_CMD = 0xC0484E43
# The private data of a host: format 0, queue 0, and the sizes of its two queues.
ADMIN_QUEUE_REQUEST = struct.pack("<4H24x", 0, 0, 32, 31)


def _directory(path: str, **settings: object) -> None:
    os.mkdir(path)
    cleanup.callback(os.rmdir, path)
    for name, value in settings.items():
        write(f"{path}/{name}", value)


def serve(address: str) -> None:
    """Until the case ends."""
    run("modprobe", "brd", "rd_nr=1", f"rd_size={64 * 1024}")
    run("modprobe", "nvmet-rdma")
    _directory(SUBSYSTEM, attr_allow_any_host=1)
    _directory(f"{SUBSYSTEM}/namespaces/1", device_path=BACKING, enable=1)
    add_port(1, address)


def add_port(number: int, address: str) -> None:
    """Has the target listen on an address, until the case ends."""
    port = f"{CONFIGFS}/ports/{number}"
    family = "ipv6" if ":" in address else "ipv4"
    _directory(port, addr_trtype="rdma", addr_adrfam=family, addr_traddr=address, addr_trsvcid=PORT)
    os.symlink(SUBSYSTEM, f"{port}/subsystems/{NQN}")
    cleanup.callback(os.unlink, f"{port}/subsystems/{NQN}")


def _opens(path: str) -> bool:
    try:
        os.close(os.open(path, os.O_RDONLY))
    except OSError as error:
        if error.errno != errno.ENXIO:
            raise
        return False
    return True


def await_disk(pattern: str) -> str:
    """Returns the one disk of that name. Its node appears before it can be opened."""
    (disk,) = wait_for(lambda: glob.glob(pattern), "the disk")
    wait_for(lambda: _opens(disk), f"{disk} to open")
    return disk


class Host:
    """A controller that reconnects by itself, until the case ends."""

    def __init__(
        self, address: str, queues: int = 2, source: str = "", keep_alive: int = 60
    ) -> None:
        run("modprobe", "nvme-rdma")
        run(
            *("nvme", "connect", "--transport=rdma", f"--traddr={address}", f"--trsvcid={PORT}"),
            *(f"--nqn={NQN}", f"--hostid={HOST_ID}", f"--nr-io-queues={queues}"),
            f"--hostnqn=nqn.2014-08.org.nvmexpress:uuid:{HOST_ID}",
            *("--queue-size=32", f"--keep-alive-tmo={keep_alive}", "--reconnect-delay=1"),
            *[f"--host-traddr={source}"] * bool(source),
        )
        (self.controller,) = glob.glob("/sys/class/nvme/nvme*")
        cleanup.callback(self.disconnect)
        self.disk = await_disk("/dev/nvme*n1")

    def state(self) -> str:
        return read(f"{self.controller}/state").strip()

    def reset(self) -> None:
        write(f"{self.controller}/reset_controller", 1)

    def disconnect(self) -> None:
        if os.path.exists(self.controller):
            write(f"{self.controller}/delete_controller", 1)


def read_once(disk: int, buffer: mmap.mmap) -> None:
    """Reads straight into the buffer, by a command that is not tried again if it fails."""
    address = ctypes.addressof(ctypes.c_char.from_buffer(buffer))
    opcode, namespace, last_block = 2, 1, len(buffer) // BLOCK - 1
    command = struct.pack("<B3xI16xQ4xI8xI20x", opcode, namespace, address, len(buffer), last_block)
    if status := fcntl.ioctl(disk, NVME_IOCTL_IO_CMD, bytearray(command)):
        raise OSError(f"the read has status {status!r}")


def fill(
    disk: str, mebibytes: int, seed: int, progress: Callable[[int], None] | None = None
) -> str:
    """Writes blocks that all differ, past the page cache. Returns their checksum."""
    noise = memoryview(random.Random(seed).randbytes(2 * MIB))
    block, checksum = mmap.mmap(-1, MIB), hashlib.md5()
    with open(os.open(disk, os.O_WRONLY | os.O_DIRECT), "wb", buffering=0) as file:
        for number in range(mebibytes):
            block[:] = noise[number * 4099 :][:MIB]
            checksum.update(block)
            if progress:
                progress(number)
            if file.write(block) != MIB:
                raise OSError(f"block {number} was written in part")
    return checksum.hexdigest()


def checksum(disk: str, mebibytes: int) -> str:
    block, total = mmap.mmap(-1, MIB), hashlib.md5()
    with open(os.open(disk, os.O_RDONLY | os.O_DIRECT), "rb", buffering=0) as file:
        for _ in range(mebibytes):
            total.update(block[: file.readinto(block)])
    return total.hexdigest()
