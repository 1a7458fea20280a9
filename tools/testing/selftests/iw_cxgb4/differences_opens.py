#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The rows of differences.rst on listens, SYNs and active opens, for either driver."""

import re
from errno import EHOSTUNREACH, EIO, ETIMEDOUT

from lib import adapter, cm, driver, forge, mpa, network, sharing
from lib.adapter import t4ctl
from lib.differences import (
    Guest,
    broken_rules,
    calls_of,
    happens,
    main,
    patience,
    probe_again,
    row,
)
from lib.util import (
    IPV4,
    IPV6,
    NOBODY,
    OURS,
    attempt,
    cleanup,
    ip,
    outcome,
    read,
    settles,
    wait_for,
)

CPL_ERR_TCAM_MISS = 2
# Offsets in the frame of a SYN without IP options.
IP_FLAGS, TCP_FLAGS = 20, 47
RECORD_ROUTE = bytes.fromhex("0707040000000000")


def unanswered_open(address=IPV4[0], port=0):
    """The client, and the atid of its open."""
    trace = adapter.Trace()
    t4ctl("reply", "act-open", "silent")
    client = cm.connect(address, port or cm.free_port())
    return client, trace.expect("ACT_OPEN_REQ")["atid"]


def refused_by_firmware(atid_zero, answers):
    """The client and the atid of an open that the firmware refuses so."""
    opens = [unanswered_open()]
    while (opens[-1][1] == 0) != atid_zero:
        opens.append(unanswered_open())
    for other, _ in opens[:-1]:
        adapter.answer("act-open", "CONN_TIMEDOUT")
        cm.expect_failure(other, ETIMEDOUT)
    t4ctl("reply", "fw-active", *answers)
    adapter.answer("act-open", "TCAM_FULL")
    return opens[-1]


def give_up(client, atid):
    """Ends an open that the adapter has forgotten, and the driver has not."""
    forge.send(forge.act_open_rpl(atid, CPL_ERR_TCAM_MISS, tid=0))
    cm.expect_failure(client, EIO)


@row(
    "The firmware refuses an active open whose atid is not 0",
    c=(1, "None"),
    ours=(3, "CONNECT_ERROR ENOMEM"),
    guest=Guest.T4,
)
def other_atid():
    trace = adapter.Trace()
    client, atid = refused_by_firmware(False, ["ENOMEM"] * 3)
    trace.expect("FW_OPEN_RPL")
    if not (event := client.event(patience(OURS))):
        give_up(client, atid)
    return len(trace.all("FW_ACT_OPEN")), str(event)


for cause in "ENOMEM", "EADDRINUSE":

    @row(
        "errno after a refusal by the firmware",
        cause,
        variant=cause,
        c="CONNECT_ERROR EIO",
        ours=f"CONNECT_ERROR {cause}",
        guest=Guest.T4,
    )
    def refusal(answer):
        client, _ = refused_by_firmware(True, [answer] * 3)
        return str(client.event())


@row("A retry cannot be started", c="REJECTED ECONNRESET", ours="CONNECT_ERROR EHOSTUNREACH")
def retry_without_route():
    peer = "203.0.113.9"
    ip(f"route add {peer} via {network.neighbour()}")
    client, _ = unanswered_open(peer)
    ip(f"route delete {peer}")
    adapter.answer("act-open", "CONN_EXIST")
    return str(client.event())


@row(
    "A SYN or a handshake goes unanswered",
    variant="SYN",
    c=("None", "TX_DATA"),
    ours=("UNREACHABLE ETIMEDOUT", "ABORT_REQ"),
)
def unanswered_syn():
    network.resolve_peer()
    server, trace = mpa.Server(), adapter.Trace()
    driver.set_parameters(ep_timeout_secs=1)
    client, atid = unanswered_open(server.address, server.port)
    event = client.event(patience(OURS))
    driver.endpoint(atid=atid)
    adapter.answer("act-open", "ok")
    sequel = wait_for(lambda: trace.all("TX_DATA", "ABORT_REQ"), "what follows a late success")
    return str(event), sequel[0].name


@row("A SYN or a handshake goes unanswered", variant="handshake", c="waits", ours="aborts")
def unanswered_handshake():
    trace, listener = adapter.Trace(), cm.listen()
    driver.set_parameters(ep_timeout_secs=1)
    forge.knock(network.neighbour(), listener.port)
    tid = trace.expect("PASS_ACCEPT_RPL")["tid"]
    if happens(lambda: trace.all("ABORT_REQ"), OURS):
        return "aborts"
    t4ctl("abort", tid)
    return "waits"


@row("The next hop of an active open does not resolve", c=["TID_RELEASE"], ours=[], guest=Guest.T4)
def unresolved():
    trace = adapter.Trace()
    t4ctl("tolerate", "tid")
    network.arp_gives_up_after(0.3)
    client = cm.resolve(network.neighbour("192.0.2.78"), cm.free_port())
    ip("neighbour delete 192.0.2.78 dev eth0")
    client.connect()
    cm.expect_failure(client, EHOSTUNREACH)
    happens(lambda: trace.all("TID_RELEASE"), not OURS)
    return [message.name for message in trace.all("ACT_OPEN_REQ", "TID_RELEASE")]


@row(
    "Initial sequence number of a firmware open",
    c="jiffies",
    ours="unrelated to the clock, and to each other",
    guest=Guest.T4,
)
def sequence_number():
    def jiffies():
        return int(re.findall(r"^jiffies: (\d+)", read("/proc/timer_list"), re.MULTILINE)[0])

    trace, start = adapter.Trace(), jiffies()
    client, _ = refused_by_firmware(True, ["ENOMEM"] * 3)
    client.event()
    # The C driver leaves the number in the host's byte order.
    numbers = [int.from_bytes(m["isn"].to_bytes(4), "little") for m in trace.all("FW_ACT_OPEN")]
    elapsed = jiffies() - start
    timely = [(number - start) % 2**32 <= elapsed for number in numbers]
    if timely == [True] * 3:
        return "jiffies"
    if timely == [False] * 3 and len(set(numbers)) == 3:
        return "unrelated to the clock, and to each other"
    return numbers


@row("A retry or a SYN needs memory", c=["task"] * 2, ours=["softirq"] * 2)
def may_sleep():
    """Each looks up its next hop where it allocates, and only a task can sleep."""
    listener = cm.listen()
    client, _ = unanswered_open(port=listener.port)
    with calls_of("cxgb4_l2t_get") as contexts:
        adapter.answer("act-open", "CONN_EXIST")
        server = cm.establish(listener, client)
    cm.close(client, server)
    return contexts


@row(
    "An IPv6 connect whose address finds the CLIP table full",
    c=("ok", ["clip"]),
    ours=("ENOMEM", []),
    guest=Guest.T4,
)
def full_clip_table():
    (free,) = re.findall(r"Free clip entries : (\d+)", read(driver.nic_debugfs("clip_tbl")))
    addresses = [f"2001:db8::1:{number:x}" for number in range(int(free) + 1)]
    cleanup.callback(ip, "address flush dev eth0 to 2001:db8::1:0/112")
    ip(*(f"address add {address}/128 dev eth0 nodad" for address in addresses))
    trace, client = adapter.Trace(), cm.resolve(addresses[-1], cm.free_port())
    t4ctl("tolerate", "clip")
    if (result := outcome(client.connect)) == "ok":
        wait_for(trace.broken_rules, "the adapter to refuse the open")
        give_up(client, trace.expect("ACT_OPEN_REQ6")["atid"])
    return result, broken_rules(trace)


@row("Users of an IPv6 address in cxgb4's clip_tbl", c=3, ours=1)
def clip_users():
    def users():
        rows = map(str.split, read(driver.nic_debugfs("clip_tbl")).splitlines())
        return sum(int(words[1]) for words in rows if words[0] == IPV6[0])

    before = users()
    cm.pair(IPV6[0])
    return users() - before


@row(
    "A user listens where another user's TCP socket does",
    c=("ok", "the RDMA listener"),
    ours=("EADDRINUSE", "the socket"),
)
def shared_port():
    port, trace = cm.free_port(), adapter.Trace()
    sharing.tcp_listener(IPV4[0], port, NOBODY)
    result = outcome(lambda: cm.listen(port=port))
    mpa.connect(port)
    return result, "the RDMA listener" if trace.all("PASS_ACCEPT_RPL") else "the socket"


@row("A link-local SYN reaches a listener on ::", c=[0, 0], ours=[0, 1])
def link_local():
    """Returns the ports by which a SYN on port 0, and one on port 1, are answered."""
    listener, ports = cm.listen("::"), []
    for port in 0, 1:
        trace, device = adapter.Trace(), f"eth{port}"
        ip(f"address add fe80::1/64 dev {device} nodad")
        cleanup.callback(attempt, "ip", "address", "delete", "fe80::1/64", "dev", device)
        peer = network.neighbour("fe80::77", device)
        t4ctl("syn", f"[{peer}]:{5000 + port}", f"[fe80::1]:{listener.port}", f"port={port}")
        accept = trace.expect("PASS_ACCEPT_RPL")
        ports.append(accept["tx_chan"])
        t4ctl("abort", accept["tid"])
        trace.expect("TID_RELEASE")
    return ports


@row(
    "The firmware can open connections, and there are high-priority filters",
    c=("FILTER", "None"),
    ours=("PASS_OPEN_REQ", "CONNECT_REQUEST"),
    guest=Guest.T6_FIRMWARE,
    repair=probe_again,
)
def high_priority_filters():
    t4ctl("tolerate", "listener")
    trace, listener = adapter.Trace(), cm.listen()
    (request,) = wait_for(lambda: trace.all("FILTER", "PASS_OPEN_REQ"), "the listener's request")
    client = cm.connect(IPV4[0], listener.port)
    event = listener.event(patience(OURS))
    if event:
        event.new_id.reject()
    client.event()
    return request.name, str(event)


def firmware_opens(listener, frames):
    """The peers' ports in the firmware opens for frames that the listener's filter has caught."""
    trace, stid, last_port = adapter.Trace(), driver.endpoint(driver.State.LISTEN)["stid"], 6000
    # The adapter objects to an open for what it does not take for a SYN.
    t4ctl("tolerate", "sequence")
    t4ctl("reply", "fw-passive", *["ENOMEM"] * (len(frames) + 1))
    for frame in *frames, forge.syn(network.neighbour(), listener.port, source_port=last_port):
        forge.rx_pkt(bytes(frame), stid)
    trace.expect("FW_PASS_OPEN", client_port=last_port)
    return [request["client_port"] for request in trace.all("FW_PASS_OPEN")[:-1]]


@row(
    "A filtered SYN is a fragment, or has FIN, RST or ACK", c=[1, 2, 3, 4], ours=[], guest=Guest.T4
)
def improper_syn():
    listener, frames = cm.listen(), []
    bits = (IP_FLAGS, 0x20), (TCP_FLAGS, 0x01), (TCP_FLAGS, 0x04), (TCP_FLAGS, 0x10)
    for port, (offset, bit) in enumerate(bits, 1):
        frames.append(bytearray(forge.syn(network.STRANGER, listener.port, source_port=port)))
        frames[-1][offset] |= bit
    return firmware_opens(listener, frames)


@row(
    "A filtered SYN has IP options",
    c=[int.from_bytes(RECORD_ROUTE[:2])],
    ours=[5000],
    guest=Guest.T4,
)
def ip_options():
    listener = cm.listen()
    frame = forge.syn(network.STRANGER, listener.port, source_port=5000, ip_options=RECORD_ROUTE)
    return firmware_opens(listener, [frame])


@row("SYNs that await the firmware", c=4500, ours=4096, guest=Guest.T4)
def many_syns():
    def opens():
        return adapter.count("fw-passive") - before

    # Each listener stays below its own limit.
    listeners, each = [cm.listen(backlog=1000) for _ in range(5)], 900
    before, peer, total = adapter.count("fw-passive"), network.neighbour(), each * len(listeners)
    settles(lambda: len(t4ctl("listeners").splitlines()), len(listeners), "filters")
    t4ctl("set", "trace", "off")
    t4ctl("hold", "fw-open-rpl", total)
    for listener in listeners:
        t4ctl("reply", "fw-passive", *["ENOMEM"] * each)
        forge.knock(peer, listener.port, each)
    wait_for(lambda: opens() >= 4096, "4,096 firmware opens")
    happens(lambda: opens() == total, not OURS)
    waiting = opens()
    driver.clear_stats()
    t4ctl("release")
    settles(driver.counters, {"PAS_OFLD_CONN_FAILS": waiting}, "refusals")
    return waiting


main()
