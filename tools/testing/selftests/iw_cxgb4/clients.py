#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""libfabric, Open MPI, fio, qperf, iSER and SRP move their data, and leave a healthy adapter.

The guest needs --clients.
"""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from errno import ECONNRESET
from functools import partial
from pathlib import Path

from lib import adapter, cm, driver, iser, mpi, nvme, programs, queues
from lib.ktap import case, main
from lib.lio import LIO, directory, export_disk
from lib.util import (
    DEVICE,
    IPV4,
    IPV6,
    OURS,
    check,
    cleanup,
    equal,
    fails_with,
    override,
    read,
    run,
    settles,
    wait_for,
    write,
)

SECONDS = 400
MIB = 1 << 20
SRP_EXTENSION = "0000000000000001"


def faults() -> int:
    return int(read(f"{driver.DEVICE}/hw_counters/faults")) if OURS else 0


@contextmanager
def moving(least: int) -> Iterator[None]:
    """In the body the adapter must carry so many bytes, with no fault and no harm."""
    bytes_before, faults_before = adapter.count("bytes"), faults()
    yield
    moved = adapter.count("bytes") - bytes_before
    check(moved >= least, f"only {moved} bytes went by RDMA, and not {least}")
    settles(lambda: [row for row in driver.eps() if not row.listens], [], "connections")
    check(faults() == faults_before, run("c4iwstat"))
    check(run("c4iwstat", "check").startswith("OK: "), "the adapter is not healthy")


def serve_tcp(port: int, *argv: object) -> programs.Background:
    """For a server that meets its client over plain TCP first."""
    server = programs.Background(*argv)
    listening = re.compile(rf":{port:04X} 0+:0000 0A ")
    tables = ("/proc/net/tcp", "/proc/net/tcp6")
    wait_for(lambda: any(listening.search(read(table)) for table in tables), f"{argv}", 120)
    return server


@case("libfabric: msg endpoints", "verbs", "msg", seconds=SECONDS)
@case("libfabric: rxm", "verbs;ofi_rxm", "rdm", seconds=SECONDS)
@case("libfabric: rxm on an SRQ", "verbs;ofi_rxm", "rdm", 1, when=queues.SRQ, seconds=SECONDS)
def libfabric(provider: str, endpoint: str, shared: int = 0) -> None:
    port, size, rounds = cm.free_port(), 300_000, 4
    os.environ.update(FI_UNIVERSE_SIZE="16", FI_OFI_RXM_USE_SRX=str(shared))
    # -c has each end check the data.
    words = ("fi_pingpong", "-p", provider, "-e", endpoint, "-d", DEVICE, "-c", "-S", size)
    with moving(2 * rounds * size):
        server = serve_tcp(port, *words, "-I", rounds, "-B", port)
        output = run(*words, "-I", rounds, "-P", port, IPV4[0])
        check(re.search(rf"^\S+ +{rounds} +={rounds} ", output, re.MULTILINE), output)
        server.finish()


@case("MPI: four ranks", 4, seconds=SECONDS)
@case("MPI: three ranks", 3, seconds=SECONDS)
def mpi_job(ranks: int) -> None:
    mpi.compile_program()
    with moving(ranks * (ranks - 1) * mpi.BYTES):
        mpi.verify(programs.Background(*mpi.command(ranks)).finish(SECONDS - 100), ranks)


@case("fio: reads", "read", seconds=SECONDS)
@case("fio: writes", "write", seconds=SECONDS)
def fio(verb: str) -> None:
    """Its RDMA engine cannot check data, so each end keeps its buffers in a file."""
    port, block, depth = cm.free_port(), 1 << 16, 8
    options = (f"--port={port}", f"--bs={block}", f"--iodepth={depth}", "--size=8m")

    def job(name: str) -> tuple[str, ...]:
        Path(f"/tmp/{name}").write_bytes(os.urandom(block * depth + MIB))
        memory = (f"--iomem=mmapshared:/tmp/{name}", "--scramble_buffers=0")
        return "fio", f"--name={name}", "--ioengine=rdma", *options, *memory

    def blocks(name: str) -> set[bytes]:
        memory = Path(f"/tmp/{name}").read_bytes()
        return {memory[index * block :][:block] for index in range(depth)}

    with moving(8 * MIB):
        server = programs.serve(port, *job("server"), "--rw=read")
        output = run(*job("client"), f"--hostname={IPV4[0]}", f"--verb={verb}", "--rw=write")
        check("err= 0" in output and "io=8192KiB" in output, output)
        server.finish()
    sink, source = ("client", "server") if verb == "read" else ("server", "client")
    check(len(blocks(source)) == depth and blocks(sink) <= blocks(source), "the data differs")


@case("qperf: latency and bandwidth", seconds=SECONDS)
def qperf() -> None:
    """It has no way to check its data, or to show it."""
    port, size, count = cm.free_port(), 4096, 200
    serve_tcp(port, "qperf", "-lp", port)
    options = ("-lp", port, "-cm1", "-to", 60, "-m", size, IPV4[0])
    for test, limit in (
        ("rc_bw", ("-n", count)),
        ("rc_lat", ("-t", 1)),
        ("rc_rdma_read_bw", ("-t", 1)),
    ):
        with moving(size * (count if test == "rc_bw" else 1)):
            output = run("qperf", *limit, *options, test)
            check(re.search(r"(bw|latency) += +[1-9]", output), output)


def verify_disk(disk: str, seed: int) -> None:
    """Moves 8 MiB each way."""
    written = nvme.fill(disk, 8, seed)
    equal(nvme.checksum(nvme.BACKING, 8), written, "the target's checksum")
    equal(nvme.checksum(disk, 8), written, "the checksum read back")


@case("iSER: a disk of the kernel's target", seconds=SECONDS)
def iser_disk() -> None:
    # The RDMA core pools a kernel consumer's CQs until the device goes.
    cleanup.callback(driver.load)
    iser.serve()
    with moving(2 * 8 * MIB):
        verify_disk(iser.log_in(), 1)
        iser.log_out()


def serve_srp(port: int) -> None:
    """The target listens on ::, and is named after port 0's GID."""
    run("modprobe", "ib_srpt")
    cleanup.callback(run, "rmmod", "ib_srpt")
    gid = read(f"{driver.DEVICE}/ports/1/gids/0").strip().replace(":", "")
    group = directory(directory(directory(f"{LIO}/srpt") + f"/0x{gid}") + f"/0x{gid}")
    export_disk(group)
    # An initiator's id is its extension, and then the second half of its own GID.
    access = directory(f"{group}/acls/0x{SRP_EXTENSION}{gid[16:]}")
    link = directory(f"{access}/lun_0") + "/ram"
    os.symlink(f"{group}/lun/lun_0", link)
    cleanup.callback(os.unlink, link)
    # The regions for a send queue of the default size do not fit T6's emulated page-list memory.
    write(f"{group}/attrib/srp_sq_size", 1024)
    write(f"{group}/enable", 1)
    # On iWARP the target frees the channels of an initiator that has left only when it is disabled.
    cleanup.callback(settles, queues.rows, [], "the target's QPs")
    cleanup.callback(write, f"{group}/enable", 0)
    override(f"{LIO}/srpt/discovery_auth/rdma_cm_port", port)


def leave_srp() -> None:
    for remote_port in glob.glob("/sys/class/srp_remote_ports/*/delete"):
        write(remote_port, 1)
    settles(lambda: glob.glob("/sys/class/srp_remote_ports/*"), [], "the initiator's targets")


@case("SRP: a login over IPv6", f"[{IPV6[0]}]", True, 2)
@case("SRP: a login over IPv4, which the C driver misses", IPV4[0], OURS, 3)
def srp(address: str, heard: bool, seed: int) -> None:
    cleanup.callback(driver.load)
    port = cm.free_port()
    serve_srp(port)
    run("modprobe", "-a", "ib_srp", "sd_mod")
    cleanup.callback(run, "rmmod", "ib_srp")
    guid = read(f"{driver.DEVICE}/node_guid").strip().replace(":", "")
    target = f"id_ext={guid},ioc_guid={guid},initiator_ext={SRP_EXTENSION},dest={address}:{port}"
    log_in = partial(write, f"/sys/class/infiniband_srp/srp-{DEVICE}-1/add_target", target)
    if not heard:
        with fails_with(ECONNRESET, "the login"):
            log_in()
        return
    with moving(2 * 8 * MIB):
        log_in()
        verify_disk(nvme.await_disk("/dev/sd?"), seed)
        leave_srp()


main()
