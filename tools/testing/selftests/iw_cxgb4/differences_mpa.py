#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The rows of differences.rst on the MPA exchange, for either driver."""

import select
import struct
import time

from lib import adapter, cm, driver, kernel, mpa, network
from lib.adapter import t4ctl
from lib.differences import happens, main, patience, probe_again, row
from lib.mpa import CRC, ENHANCED, PEER_TO_PEER, REJECT, REPLY, REQUEST, RTR_BITS, Enhanced, Frame
from lib.util import OURS, equal, outcome, wait_for

P2P_TYPES = {0: "write", 1: "read"}
# The bytes of an enhanced frame before its private data.
ENHANCED_HEADERS = 24


def server():
    network.resolve_peer()
    return mpa.Server()


def answered(reply):
    """A client that has been given this reply, and its peer."""
    client, peer = server().called()
    peer.frame()
    peer.send(reply.encode())
    return client, peer


def requested(request):
    """A listener that has been sent this request, and its peer."""
    listener = cm.listen()
    peer = mpa.connect(listener.port)
    peer.send(request.encode())
    return listener, peer


UNUSABLE = "The reply has a ready-to-receive type or ORD that we cannot use"


@row(UNUSABLE, Enhanced(1, 1000), variant="ORD", c=("RST", False), ours=("Terminate 2006", False))
@row(
    UNUSABLE, Enhanced(rtr="write"), variant="type", c=("FIN", True), ours=("Terminate 2007", False)
)
def unusable_reply(terms):
    """Returns what the peer hears, and whether the log speaks of sending a Terminate."""
    log, trace = kernel.Log(), adapter.Trace()
    client, peer = answered(Frame(REPLY, enhanced=terms))
    client.event()
    wait_for(lambda: trace.all("CLOSE_CON_REQ", "ABORT_REQ"), "the end")
    if trace.all("RI_TERMINATE"):
        heard = f"Terminate {peer.fpdu(mpa.TERMINATE)[mpa.UNTAGGED_HEADER :][:2].hex()}"
    else:
        heard = peer.ending()
    return heard, bool(log.matching("sending TERM"))


OTHER_TYPE = "The request offers only the other ready-to-receive type, or both"


@row(OTHER_TYPE, ["read", "write"], variant="both", c=("read", "write"), ours=("read", "read"))
@row(OTHER_TYPE, ["write"], variant="the other", c=("read", "write"), ours=("write", "write"))
def offered_types(types):
    """Returns the type in the reply, and the one that the firmware expects."""
    trace = adapter.Trace()
    header = struct.pack("!HH", PEER_TO_PEER | 1, sum(RTR_BITS[name] for name in types) | 1)
    listener, peer = requested(Frame(REQUEST, 2, None, header, CRC | ENHANCED))
    listener.request().accept()
    return peer.frame().enhanced.rtr, P2P_TYPES[trace.expect("RI_INIT")["p2p_type"]]


PLAIN = "A frame has no enhanced header, though its revision or our request is 2"


@row(PLAIN, variant="request", c=b"5678", ours=b"12345678")
def plain_request():
    listener, _ = requested(Frame(REQUEST, 2, None, b"12345678"))
    return listener.request().offer.data


@row(
    PLAIN, 2, variant="reply 2", c=("CONNECT_ERROR ENOMEM", b""), ours=("ESTABLISHED", b"12345678")
)
@row(PLAIN, 1, variant="reply 1", c=("ESTABLISHED", b"5678"), ours=("ESTABLISHED", b"12345678"))
def plain_reply(revision):
    client, _ = answered(Frame(REPLY, revision, None, b"12345678"))
    event = client.event()
    return str(event), event.data


def request_with(length):
    """How an enhanced request with so much private data reaches the adapter."""
    trace, far = adapter.Trace(), server()
    client = cm.resolve(far.address, far.port)
    # After a request without a header, the adapter is out of step with the queue.
    t4ctl("tolerate", "malformed", "state")
    if (result := outcome(lambda: client.connect(bytes(length)))) != "ok":
        return result
    tid, form = trace.expect("FLOWC")["tid"], "unreadable"
    if happens(lambda: trace.all("TX_DATA"), OURS or ENHANCED_HEADERS + length <= 240):
        equal(far.accept().frame().data, bytes(length), "the private data")
        form = "gather list" if "dma" in trace.expect("TX_DATA").text else "immediate"
    t4ctl("abort", tid, "XMIT_TIMEDOUT")
    client.event()
    return form


@row(
    "Private data of 253 to 255 bytes with the enhanced header",
    c="unreadable",
    ours="EINVAL",
    repair=probe_again,
)
def too_much_data():
    return request_with(253)


LONG = "An MPA frame is longer than 240 bytes"


@row(LONG, 256, variant="256", c="unreadable", ours="gather list", repair=probe_again)
@row(LONG, 241, variant="241", c="unreadable", ours="immediate", repair=probe_again)
@row(LONG, 240, variant="240 is not", c="immediate", ours="immediate")
def long_frame(length):
    return request_with(length - ENHANCED_HEADERS)


@row("A peer's frame has 256 bytes of private data", c=b"", ours="RST")
def longest_data():
    listener, peer = requested(Frame(REQUEST, 1, None, bytes(range(256))))
    event = listener.event(patience(not OURS))
    return event.data if event else peer.ending()


@row("Bytes follow the MPA request in a later segment", c="the decision", ours="RST")
def later_bytes():
    trace = adapter.Trace()
    listener, peer = requested(Frame(REQUEST))
    undecided = listener.request()
    peer.send(b"too soon")
    trace.expect("RX_DATA", 2)
    if happens(lambda: trace.all("ABORT_REQ"), OURS):
        return peer.ending()
    undecided.reject()
    return "the decision" if peer.frame().flags == REJECT else "another reply"


@row("mpa_rev=0 and the peer resets", c="revision 1", ours="REJECTED ECONNRESET")
def oldest_revision():
    driver.set_parameters(mpa_rev=0)
    far = server()
    client, peer = far.called()
    peer.frame()
    peer.reset()
    if select.select([far.socket], [], [], patience(not OURS))[0]:
        return f"revision {far.accept().frame().revision}"
    return str(client.event())


@row("Parameters", c=(3, 0), ours=(2, 1))
def out_of_range():
    """Returns the revision of the request, and how often the log has named the parameter."""
    log = kernel.Log()
    driver.set_parameters(mpa_rev=3)
    _, peer = server().called()
    return peer.frame().revision, len(log.matching("mpa_rev=3"))


def reset(listener, peer):
    peer.send(Frame(REQUEST).encode())
    undecided = listener.request()
    peer.reset()
    wait_for(lambda: not driver.eps(driver.State.MPA_REQ_RCVD), "the reset to arrive")
    undecided.destroy()


def lose_listener(listener, peer):
    listener.destroy()
    peer.send(Frame(REQUEST).encode())
    peer.ending()


UNDECIDED = "A request is reset, or loses its listener, before it is decided on"


@row(UNDECIDED, lose_listener, variant="listener", c="at the deadline", ours="at once")
@row(UNDECIDED, reset, variant="reset", c="at the deadline", ours="at once")
def undecided_tid(mishap):
    deadline = 10
    driver.set_parameters(ep_timeout_secs=deadline)
    trace, listener, start = adapter.Trace(), cm.listen(), time.monotonic()
    peer = mpa.connect(listener.port)
    tid = driver.endpoint(driver.State.MPA_REQ_WAIT)["hwtid"]
    mishap(listener, peer)
    trace.expect("TID_RELEASE", tid=tid)
    return "at once" if time.monotonic() - start < deadline else "at the deadline"


main()
