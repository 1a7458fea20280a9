#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The adapter's table of local IPv6 addresses, which changes only through the firmware's mailbox.

On the stock kernel, the function tracer shows the context of each call. On the debug kernel the
driver's might_sleep() reports a wrong one.
"""

import re
from contextlib import contextmanager
from errno import ECONNRESET, ENOMEM

from lib import adapter, cm, driver, kernel
from lib.adapter import t4ctl
from lib.driver import TRACEFS
from lib.ktap import case, main
from lib.states import DOWN, UP, change_state
from lib.util import (
    DEBUG_KERNEL,
    IPV6,
    attempt,
    check,
    cleanup,
    equal,
    fails_with,
    ip,
    read,
    settles,
    write,
)

ADDRESS = "2001:db8::77"
FUNCTIONS = ("cxgb4_clip_get", "cxgb4_clip_release")
# The flags of an event begin with interrupts or softirqs being off, and the third is the context.
EVENT = re.compile(r"\[\d+\] (?P<off>\S)\S(?P<context>\S)\S* +[\d.]+: (?P<function>\w+) <-")


@contextmanager
def only_from_tasks(*expected):
    """In the body the expected functions are called, and all by tasks that have softirqs on."""
    if DEBUG_KERNEL:
        yield
        return
    write(f"{TRACEFS}/set_ftrace_filter", "cxgb4_clip_*:mod:cxgb4")
    write(f"{TRACEFS}/current_tracer", "function")
    try:
        yield
        events = list(EVENT.finditer(read(f"{TRACEFS}/trace")))
    finally:
        write(f"{TRACEFS}/current_tracer", "nop")
        write(f"{TRACEFS}/set_ftrace_filter", "")
    equal({event["function"] for event in events}, set(expected), "the functions called")
    atomic = [event[0] for event in events if event["off"] in "bD" or event["context"] != "."]
    equal(atomic, [], "calls in a softirq or under a spinlock")


def add_address(address):
    ip(f"address add {address}/64 dev eth0 nodad")
    cleanup.callback(attempt, "ip", "address", "delete", f"{address}/64", "dev", "eth0")


def delete_address(address):
    ip(f"address delete {address}/64 dev eth0")


def in_adapter(address):
    return address in t4ctl("clip").split()


def counts(address):
    """How many users cxgb4 knows the address to have."""
    rows = map(str.split, read(driver.nic_debugfs("clip_tbl")).splitlines())
    return sum(int(row[1]) for row in rows if row[0] == address)


def outliving_pair():
    """A connection that is the only user of its address."""
    add_address(ADDRESS)
    listener = cm.listen(ADDRESS)
    client = cm.connect(ADDRESS, listener.port)
    server = cm.establish(listener, client)
    listener.destroy()
    delete_address(ADDRESS)
    check(in_adapter(ADDRESS), "the address has left the adapter under a connection")
    return client, server


def abort(client, server):
    client.abort()
    server.expect("DISCONNECTED", ECONNRESET)


def reset(client, server):
    t4ctl("abort", "active")
    for end in client, server:
        end.expect("DISCONNECTED", ECONNRESET)


@case("the last user frees its address from a task: a reset", reset)
@case("the last user frees its address from a task: an abort", abort)
@case("the last user frees its address from a task: a close", cm.close)
def last_user(end):
    client, server = outliving_pair()
    with only_from_tasks("cxgb4_clip_release"):
        end(client, server)
        cm.destroy_all()
        settles(lambda: in_adapter(ADDRESS), False, "whether the adapter has the address")


@case("the last user frees its address with no memory at all", when=DEBUG_KERNEL, ours=True)
def without_memory():
    client, server = outliving_pair()
    with kernel.starving(kernel.driver_code()):
        cm.close(client, server)
        settles(lambda: in_adapter(ADDRESS), False, "whether the adapter has the address")


@case("a SYN to a wildcard listener takes its address from a task")
def passive():
    before = counts(IPV6[0])
    listener = cm.listen("::")
    trace = adapter.Trace()
    t4ctl("reply", "accept", "silent")
    ip("neighbour replace 2001:db8::99 lladdr 02:00:00:00:00:4d dev eth0 nud permanent")
    cleanup.callback(ip, "neighbour delete 2001:db8::99 dev eth0")
    with only_from_tasks(*FUNCTIONS):
        t4ctl("syn", "[2001:db8::99]:5000", f"[{IPV6[0]}]:{listener.port}")
        settles(lambda: counts(IPV6[0]), before + 1, "users with the connection")
        trace.expect("PASS_ACCEPT_RPL")
        t4ctl("answer", "accept", "ok")
        trace.expect("TID_RELEASE")
        settles(lambda: counts(IPV6[0]), before, "users afterwards")


@case("a connect that tries again takes its address from a task")
def retry():
    before = counts(IPV6[0])
    t4ctl("reply", "act-open", "CONN_EXIST", "CONN_EXIST", "CONN_RESET")
    with only_from_tasks(*FUNCTIONS):
        cm.expect_failure(cm.connect(IPV6[0], cm.free_port()), ECONNRESET)
        settles(lambda: counts(IPV6[0]), before, "users afterwards")


def free_entries():
    return int(re.findall(r"Free clip entries : (\d+)", read(driver.nic_debugfs("clip_tbl")))[0])


@case("an address that has lost its last user makes room in a full table")
def full_table():
    spare = "2001:db8::78"
    add_address(ADDRESS)
    last_user = cm.listen(ADDRESS)
    delete_address(ADDRESS)
    cleanup.callback(ip, "address flush dev eth0 to 2001:db8::1:0/112")
    ip(*(f"address add 2001:db8::1:{n:x}/128 dev eth0 nodad" for n in range(free_entries())))
    add_address(spare)
    with fails_with(ENOMEM, "a listen while the table is full"):
        cm.listen(spare)

    listener = cm.Id()
    listener.bind(spare, cm.free_port())
    last_user.destroy()
    listener.listen(8)
    equal((in_adapter(ADDRESS), in_adapter(spare)), (False, True), "which address the adapter has")
    listener.destroy()
    settles(lambda: in_adapter(spare), False, "whether the adapter has the new address")


@case("removing the device frees the address of a connection", ours=True)
def removal():
    outliving_pair()
    cleanup.callback(change_state, UP)
    change_state(DOWN)
    check(not in_adapter(ADDRESS), "the address has outlived the device")


main()
