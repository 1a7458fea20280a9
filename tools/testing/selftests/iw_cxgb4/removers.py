#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Users keep copies of their rings, whatever holds for the process that removes the device."""

import os
import signal

from lib import adapter, driver, programs
from lib.adapter import t4ctl
from lib.commands import create_cq, map_key, open_context
from lib.driver import CXGB4
from lib.ktap import case, main
from lib.util import check, cleanup, equal, read, run, write
from lib.verbs import USER, exchange, pair, same, send
from lib.work import Status

MIB = 1 << 20
CGROUPS = "/sys/fs/cgroup"
# The ring of such a CQ has nearly 4 MiB.
LARGE_CQ = 65518


def new_cgroup(name):
    if not os.path.ismount(CGROUPS):
        run("mount", "-t", "cgroup2", "cgroup", CGROUPS)
    write(f"{CGROUPS}/cgroup.subtree_control", "+memory")
    os.mkdir(path := f"{CGROUPS}/{name}-{os.getpid()}")
    cleanup.callback(os.rmdir, path)
    return path


def start_unbinding(preparation=":"):
    name = driver.pci_name()
    for step in programs.rping, driver.bring_up:
        cleanup.callback(step)
    cleanup.callback(write, f"{CXGB4}/bind", name)
    return programs.Background("sh", "-ec", f"{preparation}; echo {name} >{CXGB4}/unbind")


def file_size_limit():
    start_unbinding("ulimit -f 0").finish()


def killed():
    # The removal waits for the abort's reply before it comes to the rings.
    t4ctl("hold", "abort-rpl", 1000)
    remover = start_unbinding("trap 'kill -STOP $$' EXIT").process
    adapter.await_held("abort-rpl")
    remover.kill()
    t4ctl("release")
    equal(remover.wait(), -signal.SIGKILL, "the remover's status")


def small_cgroup():
    cgroup = new_cgroup("remover")
    write(f"{cgroup}/memory.max", 4 * MIB)
    start_unbinding(f"echo 0 >{cgroup}/cgroup.procs").finish()
    check("oom 0" in read(f"{cgroup}/memory.events"), "the remover has run out of memory")


def keeps_rings(remove):
    a, b = pair(USER)
    exchange(a, b)
    done, undone = b.receive(8), b.receive(8)
    message = a.buffer(8)
    a.complete(send(message.id, message))
    fd, _ = open_context()
    cqs = [create_cq(fd, entries=LARGE_CQ) for _ in range(3)]
    rings = [map_key(fd, cq.key, cq.bytes) for cq in cqs]
    content = os.urandom(cqs[0].bytes)
    for ring in rings:
        ring[:] = content

    remove()
    check(not driver.present(), "the device is still there")
    for ring in rings:
        # The driver sets the error flag in the last entry, which holds the status.
        same(ring[: len(ring) - 4096], content[:-4096], "the copy of a ring")
    b.expect(done.id)
    b.expect(undone.id, status=Status.FLUSHED)


case("the remover may write no file", file_size_limit, ours=True)(keeps_rings)
case("the remover is killed", killed, ours=True)(keeps_rings)
case("the remover's cgroup has no room for the rings", small_cgroup, ours=True)(keeps_rings)


@case("the user's cgroup has no room for a second copy of its rings", ours=True)
def full_user():
    fd, _ = open_context()
    cgroup = new_cgroup("user")
    write(f"{cgroup}/cgroup.procs", 0)
    cleanup.callback(write, f"{CGROUPS}/cgroup.procs", 0)
    cqs = [create_cq(fd, entries=LARGE_CQ) for _ in range(6)]
    rings = [map_key(fd, cq.key, cq.bytes) for cq in cqs]
    for ring in rings:
        ring[:8] = b"\xa5" * 8
    write(f"{cgroup}/memory.max", int(read(f"{cgroup}/memory.current")) + 8 * MIB)
    remover = start_unbinding(f"echo 0 >{CGROUPS}/cgroup.procs")
    # Binding cxgb4 again needs more.
    cleanup.callback(write, f"{cgroup}/memory.max", "max")
    remover.finish()
    equal([ring[:8] for ring in rings], [b"\xa5" * 8] * len(rings), "the starts of the rings")
    check("oom 0" in read(f"{cgroup}/memory.events"), "the user has run out of memory")


main()
