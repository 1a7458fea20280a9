#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""A peer that misbehaves during MPA start-up loses its own connection, and nothing else.

All but one of these cases run on our driver only.
"""

import socket
from contextlib import suppress
from errno import ECONNRESET, EPROTO, ETIMEDOUT

from lib import adapter, cm, driver, mpa
from lib.adapter import t4ctl
from lib.driver import State
from lib.ktap import case, main
from lib.mpa import CRC, ENHANCED, HEADER, REPLY, REQUEST, Frame
from lib.util import (
    IPV4,
    PATIENCE,
    PEER_IPV4,
    check,
    equal,
    fails_with,
    namespace,
    read,
    settles,
    wait_for,
)

SHORT_TIMEOUT = 2
LEAST_CAP = 256


def malformed(key, other_key):
    return {
        "a wrong key": Frame(b"MPA ID Bad Frame").encode(),
        "the other side's key": Frame(other_key).encode(),
        "another protocol": b"GET / HTTP/1.1\r\nHost: guest\r\n\r\n",
        "revision 3": Frame(key, 3).encode(),
        "256 bytes of private data": Frame(key, 1, None, bytes(256)).encode(),
        "253 bytes after the enhanced header": Frame(key, data=bytes(253)).encode(),
        "a length of 65535": HEADER.pack(key, CRC, 2, 0xFFFF),
        "a frame that fills a segment": Frame(key, data=bytes(1400)).encode(),
        "half an enhanced header": HEADER.pack(key, CRC | ENHANCED, 2, 2) + bytes(2),
        "an extra byte": Frame(key).encode() + b"x",
    }


def unfinished(key):
    frame = Frame(key, data=b"private").encode()
    return {"nothing": b"", "half a header": frame[:10], "all but one byte": frame[:-1]}


def beside_good_peers(body):
    """Runs body(listener, ...) while one good connection lives, and makes another afterwards."""

    def run(*args):
        listener = cm.listen()
        server, peer = mpa.establish(listener)
        body(listener, *args)
        settles(lambda: len(driver.eps()), 2, "rows of eps")
        listener.expect_nothing()
        server.expect_nothing()
        equal(server.qp_state(), "RTS", "the other connection's QP")
        peer.finish(server)
        server, peer = mpa.establish(listener)
        peer.finish(server)

    return run


def misbehave(peer, data, then):
    peer.send(data)
    if then == "FIN":
        peer.socket.shutdown(socket.SHUT_WR)
    equal(peer.ending(), "FIN" if then == "FIN" else "RST", "the end")


def shorten_timeout(then):
    """Returns a function that undoes it."""
    if then == "silence":
        driver.set_parameters(ep_timeout_secs=SHORT_TIMEOUT)
    return lambda: driver.set_parameters(ep_timeout_secs=60)


@beside_good_peers
def passive(listener, data, then):
    restore = shorten_timeout(then)
    misbehave(mpa.connect(listener.port), data, then)
    restore()


@beside_good_peers
def active(_listener, data, then):
    restore = shorten_timeout(then)
    client, peer = mpa.Server().called()
    peer.frame()
    misbehave(peer, data, then)
    cm.expect_failure(client, {"": EPROTO, "FIN": ECONNRESET, "silence": ETIMEDOUT}[then])
    client.expect_nothing()
    restore()


for side, body, keys in (
    ("passive", passive, (REQUEST, REPLY)),
    ("active", active, (REPLY, REQUEST)),
):
    for name, data in malformed(*keys).items():
        case(f"{side}: {name}", data, "", ours=True)(body)
    for name, data in unfinished(keys[0]).items():
        for then in "FIN", "silence":
            case(f"{side}: {name}, then {then}", data, then, ours=True)(body)


@case("passive: a reset after the request", "reset", ours=True)
@case("passive: bytes after the request, before the reply", "bytes", ours=True)
@beside_good_peers
def impatient(listener, how):
    peer = mpa.connect(listener.port)
    peer.send(Frame(REQUEST).encode())
    server = listener.request()
    if how == "reset":
        peer.reset()
    else:
        misbehave(peer, b"too soon", "")
    settles(lambda: driver.eps(State.MPA_REQ_RCVD), [], "waiting requests")
    with fails_with(ECONNRESET, "accept"):
        server.accept()
    server.destroy()


@case("active: a reset right after the reply", ours=True)
@beside_good_peers
def reply_and_reset(_listener):
    client, peer = mpa.Server().called()
    peer.frame()
    peer.send(Frame(REPLY).encode())
    peer.reset()
    # The reset races with RDMA init, and either may win.
    event = str(client.event())
    if event == "ESTABLISHED":
        client.expect("DISCONNECTED", ECONNRESET)
    else:
        equal(event, "REJECTED ECONNRESET", "event")
    client.destroy()


@case("active: nobody listens", ours=True)
def closed_port():
    cm.expect_failure(cm.connect(PEER_IPV4, cm.free_port()), ECONNRESET)


def displaced():
    return int(read(f"{driver.DEVICE}/hw_counters/failDisplaced"))


def half_open():
    return [row for row in driver.eps() if not row.listens]


@case("a flood is held to the backlog", LEAST_CAP + 20, LEAST_CAP + 20, ours=True)
@case("a flood is held to the least cap", 2, LEAST_CAP, ours=True)
def flood(backlog, cap):
    listener, other = cm.listen(backlog=backlog), cm.listen()
    t4ctl("set", "trace", "off")
    before, surplus = displaced(), 40
    sockets = [mpa.start_connecting(listener.port) for _ in range(cap + surplus)]

    def all_answered():
        # eps is streamed, so it can show both a connection and the one that has replaced it.
        earlier = displaced()
        waiting = [row for row in half_open() if row.state != State.ABORTING]
        replaced = displaced() - earlier
        check(len(waiting) - replaced <= cap, f"more than {cap} half-open connections")
        return displaced() - before >= surplus

    wait_for(all_answered, "room for every SYN", 120)
    settles(lambda: len(half_open()), cap, "half-open connections")
    equal(displaced() - before, surplus, "connections that have made room")
    for place in other, listener:
        server, peer = mpa.establish(place)
        peer.finish(server)
    equal(displaced() - before, surplus + 1, "those, after a client at the limit")
    for flooder in sockets:
        flooder.close()
    settles(half_open, [], "half-open connections")


@case("the oldest idle connection makes room, and none that has sent its request", ours=True)
def oldest_first():
    listener = cm.listen(backlog=2)
    t4ctl("set", "trace", "off")
    patient = mpa.connect(listener.port)
    patient.send(Frame(REQUEST).encode())
    undecided = listener.request()
    idle = [mpa.connect(listener.port) for _ in range(LEAST_CAP)]
    idle[0].send(REQUEST[:8])
    server, peer = mpa.establish(listener)
    peer.finish(server)
    equal(idle[0].ending(), "RST", "the end of the oldest")
    check(all(is_connected(other.socket) for other in idle[1:]), "a younger one has been ended")
    check("by=driver cause=displaced" in read(driver.debugfs("failures")), "it is not recorded")
    undecided.accept()
    equal(patient.frame(), Frame(REPLY), "the reply to the one that had sent its request")
    for other in patient, *idle:
        other.reset()


@case("a burst of slow clients beyond the backlog is served")
def burst():
    listener = cm.listen(backlog=2)
    peers = [mpa.connect(listener.port) for _ in range(40)]
    for peer in peers:
        server, _ = mpa.establish(listener, peer)
        peer.finish(server)


@case("Ethernet flows during a flood of SYNs and bytes", ours=True)
def ethernet_in_flood():
    listener, aborted = cm.listen(backlog=64), adapter.Trace()
    with namespace("peer"):
        far = socket.socket(type=socket.SOCK_DGRAM)
    with far, socket.socket(type=socket.SOCK_DGRAM) as near:
        near.bind((IPV4[0], 0))
        for end in near, far:
            end.settimeout(PATIENCE)
        flooders = []
        for number in range(25):
            flooders += [mpa.start_connecting(listener.port) for _ in range(8)]
            for flooder in flooders[-32:]:
                with suppress(OSError):
                    flooder.send(bytes(16384))
            far.sendto(bytes([number]), near.getsockname())
            near.sendto(*near.recvfrom(1))
            equal(far.recv(1), bytes([number]), "the echo")
    check(len(aborted.all("ABORT_REQ")) >= 25, "the flood has not reached the driver")
    for flooder in sorted(flooders, key=is_connected):
        flooder.close()
    settles(half_open, [], "half-open connections")


def is_connected(flooder):
    established = b"\x01"
    return flooder.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1) == established


main()
