#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The driver's deepest paths leave most of the kernel's stack free. Needs the stack tracer.

The tracer measures at each call of a C function, and keeps the deepest stack of all. Boot with
randomize_kstack_offset=off, or each system call begins up to 1 KiB deeper, at random.
"""

import re

from lib import adapter, cm, driver, forge, queues
from lib.adapter import t4ctl
from lib.driver import TRACEFS, State
from lib.ktap import case, main, note
from lib.util import FW_OFFLOAD, IPV4, IPV6, check, override, read, wait_for, write
from lib.verbs import KERNEL, USER, exchange, pair

MOST_BYTES = 5 * 1024
CRC_ERROR = 0x10


def lives():
    for address in IPV4[0], IPV6[0]:
        cm.close(*cm.pair(address))


def retries():
    t4ctl("reply", "act-open", "CONN_EXIST", *["TCAM_FULL"] * FW_OFFLOAD)
    cm.close(*cm.pair())
    t4ctl("reply", "act-open", "CONN_EXIST")
    cm.close(*cm.pair(IPV6[0]))

    # A reset after the MPA request brings a second open, from the softirq.
    listener, trace = cm.listen(), adapter.Trace()
    client = cm.connect(IPV4[0], listener.port)
    listener.request()
    t4ctl("abort", trace.expect("ACT_ESTABLISH")["tid"])
    cm.close(client, cm.establish(listener, client))


def strangers():
    """The first message to a new neighbour goes on into the network stack, to ask for it."""
    for address, stranger in (IPV4[0], "192.0.2.88"), (IPV6[0], "2001:db8::88"):
        trace, listener = adapter.Trace(), cm.listen(address)
        source, destination = (f"[{end}]" if ":" in end else end for end in (stranger, address))
        forge.knock(source, listener.port, destination=destination)
        trace.expect("TID_RELEASE" if ":" in address or not FW_OFFLOAD else "FW_PASS_OPEN")
        wait_for(lambda: not driver.eps(State.CONNECTING), "the SYN to be dropped")


def failures():
    listener = cm.listen()
    client = cm.connect(IPV4[0], listener.port)
    listener.request().reject(b"no")
    client.event()
    for kind in KERNEL, USER:
        for command in ["abort"], ["terminate"], ["peer-close"], ["error", CRC_ERROR]:
            a, b = pair(kind)
            exchange(a, b)
            inbox = a.receive(8)
            a.cq.arm()
            t4ctl(command[0], queues.tid(a), *command[1:])
            check(a.cq.take(1)[0].id == inbox.id, "the receive was not flushed")
            read(driver.debugfs("eps"))
            for qp in a, b:
                qp.id.destroy()
                qp.destroy()


@case("no path of a connection takes 5 KiB of stack", ours=True, seconds=600)
def deepest():
    write(f"{TRACEFS}/stack_max_size", 0)
    override("/proc/sys/kernel/stack_tracer_enabled", 1)
    for workload in lives, retries, strangers, failures:
        workload()
    most, frames = int(read(f"{TRACEFS}/stack_max_size")), read(f"{TRACEFS}/stack_trace")
    note(re.sub(r"(.{200}).+", r"\1", frames))
    check(0 < most < MOST_BYTES, f"the deepest stack has {most} bytes")


main(queues.use_kernel_queue_ids)
