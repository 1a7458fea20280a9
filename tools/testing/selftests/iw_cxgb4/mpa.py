#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""MPA start-up against a scripted peer on the wire: private data and negotiation."""

from errno import ECONNREFUSED, ECONNRESET, EINVAL, ENOMEM
from typing import NamedTuple

from lib import adapter, cm, driver, mpa
from lib.ktap import case, main
from lib.mpa import CRC, MARKERS, REJECT, REPLY, REQUEST, Enhanced, Frame
from lib.util import PEER_IPV4, equal, fails_with

MAX_DEPTH = 32
P2P_TYPES = {"write": 0, "read": 1, "": 0xF}

# Each form of a frame, the most private data that it carries, and whether the C driver handles it.
FORMS = {
    "revision 0": (0, None, 255, False),
    "revision 1": (1, None, 255, True),
    "plain revision 2": (2, None, 255, False),
    "enhanced revision 2": (2, Enhanced(), 252, True),
}


def pattern(length, salt):
    return bytes((salt + length + 7 * index) % 256 for index in range(length))


def implied_rtr(revision, enhanced):
    """Revision 1 cannot negotiate it, so the driver goes by its parameters."""
    return "read" if enhanced or revision == 1 else ""


def whole(_frame):
    return ()


def in_pieces(frame):
    """Cuts inside and after the key, the length and the enhanced header, and before the end."""
    size = len(frame.encode())
    return tuple(sorted(cut for cut in {1, 16, 19, 20, 22, 24, size - 1} if cut < size))


def passive_data(revision, enhanced, lengths, cut):
    listener, trace, segments = cm.listen(), adapter.Trace(), 0
    for length in lengths:
        request = Frame(REQUEST, revision, enhanced, pattern(length, 1))
        reply = Frame(REPLY, revision, enhanced, pattern(length, 2))
        peer = mpa.connect(listener.port)
        peer.send(request.encode(), cut(request))
        server = listener.request()
        equal(server.offer.data, request.data, f"{length} bytes of a request")
        server.accept(reply.data)
        equal(peer.frame(), reply, "the reply")
        peer.send_rtr(implied_rtr(revision, enhanced))
        server.expect("ESTABLISHED")
        peer.finish(server)
        segments += len(cut(request)) + 1
    equal(len(trace.all("RX_DATA")), segments, "pieces that the driver got")


def active_data(revision, enhanced, lengths, cut):
    driver.set_parameters(mpa_rev=revision)
    server, trace, segments = mpa.Server(), adapter.Trace(), 0
    # The driver's own revision 2 request is always enhanced.
    header, most = (Enhanced(), 252) if revision == 2 else (None, 255)
    for length in lengths:
        request = Frame(REQUEST, revision, header, pattern(min(length, most), 3))
        reply = Frame(REPLY, revision, enhanced, pattern(length, 4))
        client, peer = server.called(request.data)
        equal(peer.frame(), request, "the request")
        peer.send(reply.encode(), cut(reply))
        equal(client.expect("ESTABLISHED").data, reply.data, f"{length} bytes of a reply")
        peer.expect_rtr(implied_rtr(revision, enhanced))
        peer.finish(client)
        segments += len(cut(reply)) + 1
    equal(len(trace.all("RX_DATA")), segments, "pieces that the driver got")


for side, body in ("passive", passive_data), ("active", active_data):
    for form, (revision, enhanced, most, shared) in FORMS.items():
        for what, lengths, cut, ours in (
            ("short data in pieces", (0, 1, 4, 5, 64), in_pieces, not shared),
            ("the longest data in pieces", range(most - 4, most + 1), in_pieces, True),
            ("every length", range(most + 1), whole, True),
        ):
            name = f"{side}, {form}: {what}"
            case(name, revision, enhanced, lengths, cut, ours=ours, seconds=600)(body)


@case("too much private data is refused", ours=True)
def too_much():
    client = cm.resolve(PEER_IPV4, mpa.Server().port)
    with fails_with(EINVAL, "connect"):
        client.connect(bytes(253))

    listener = cm.listen()
    peer = mpa.connect(listener.port)
    peer.send(Frame(REQUEST).encode())
    with fails_with(EINVAL, "accept"):
        listener.request().accept(bytes(253))
    equal(peer.ending(), "RST", "the end")


class Terms(NamedTuple):
    """A negotiation in which the application wishes for IRD 4 and ORD 6."""

    theirs: Enhanced = Enhanced(6, 4)
    agreed: Enhanced = Enhanced(4, 6)
    their_flags: int = CRC
    our_flags: int = CRC
    parameters: tuple[tuple[str, int], ...] = ()
    ours_only: bool = False

    def apply(self, peer, trace):
        """Sets the peer to the outcome, which the adapter must have been told too."""
        peer.crc = bool((self.their_flags | self.our_flags) & CRC)
        peer.gets_markers = bool(self.their_flags & MARKERS)
        peer.sends_markers = bool(self.our_flags & MARKERS)
        expected = {
            "p2p_type": P2P_TYPES[self.agreed.rtr],
            "ird": self.agreed.ird,
            "ord": self.agreed.ord,
            "crc": peer.crc,
            "tx_markers": peer.gets_markers,
            "rx_markers": peer.sends_markers,
        }
        init = trace.expect("RI_INIT")
        equal({name: init[name] for name in expected}, expected, "RDMA init")


NO_CRC = (("crc_enabled", 0),)
BY_WRITE = Enhanced(6, 4, "write"), Enhanced(4, 6, "write")
NO_RTR = Enhanced(6, 4, ""), Enhanced(4, 6, "")
EITHER_SIDE = {
    "as wished": Terms(),
    "ORD comes down": Terms(Enhanced(2, 4), Enhanced(4, 2)),
    "IRD goes up": Terms(Enhanced(6, 9), Enhanced(9, 6)),
    "ready by write": Terms(*BY_WRITE, parameters=(("p2p_type", 0),)),
    "client and server": Terms(*NO_RTR, parameters=(("peer2peer", 0),)),
    "no CRC": Terms(their_flags=0, our_flags=0, parameters=NO_CRC),
    "CRC at our wish": Terms(their_flags=0),
    "markers to the peer": Terms(their_flags=CRC | MARKERS),
    "markers to us": Terms(our_flags=CRC | MARKERS, parameters=(("markers_enabled", 1),)),
}
PASSIVE_TERMS = EITHER_SIDE | {
    "CRC at the peer's wish": Terms(parameters=NO_CRC),
    "depths beyond the limit": Terms(Enhanced(99, 99), Enhanced(MAX_DEPTH, 6)),
    "the peer is no peer-to-peer": Terms(*NO_RTR),
    "we are no peer-to-peer": Terms(agreed=NO_RTR[1], parameters=(("peer2peer", 0),)),
    "the peer's choice of write": Terms(*BY_WRITE, ours_only=True),
}
ACTIVE_TERMS = EITHER_SIDE | {
    "CRC at the peer's wish": Terms(our_flags=0, parameters=NO_CRC),
    "IRD comes down": Terms(Enhanced(6, 2), Enhanced(2, 6)),
}


def passive_terms(terms):
    driver.set_parameters(**dict(terms.parameters))
    listener, trace = cm.listen(), adapter.Trace()
    peer = mpa.connect(listener.port)
    peer.send(Frame(REQUEST, enhanced=terms.theirs, flags=terms.their_flags).encode())
    server = listener.request()
    server.accept(ird=4, ord=6)
    equal(peer.frame(), Frame(REPLY, enhanced=terms.agreed, flags=terms.our_flags), "the reply")
    terms.apply(peer, trace)
    peer.send_rtr(terms.agreed.rtr)
    server.expect("ESTABLISHED")
    peer.finish(server)


def active_terms(terms):
    driver.set_parameters(**dict(terms.parameters))
    trace = adapter.Trace()
    client, peer = mpa.Server().called(ird=4, ord=6)
    request = Frame(REQUEST, enhanced=Enhanced(4, 6, terms.agreed.rtr), flags=terms.our_flags)
    equal(peer.frame(), request, "the request")
    peer.send(Frame(REPLY, enhanced=terms.theirs, flags=terms.their_flags).encode())
    client.expect("ESTABLISHED")
    terms.apply(peer, trace)
    peer.expect_rtr(terms.agreed.rtr)
    peer.finish(client)


for side, body, table in (
    ("passive", passive_terms, PASSIVE_TERMS),
    ("active", active_terms, ACTIVE_TERMS),
):
    for name, terms in table.items():
        case(f"{side} terms: {name}", terms, ours=terms.ours_only)(body)


@case("active terms: Terminate for too many reads", Enhanced(1, MAX_DEPTH + 1), 6, ours=True)
@case("active terms: Terminate for no ready-to-receive", Enhanced(rtr=""), 7, ours=True)
@case("active terms: Terminate for another ready-to-receive", Enhanced(rtr="write"), 7, ours=True)
def unusable_terms(theirs, code):
    client, peer = mpa.Server().called()
    peer.frame()
    peer.send(Frame(REPLY, enhanced=theirs).encode())
    cause = peer.fpdu(mpa.TERMINATE)[mpa.UNTAGGED_HEADER :][:2]
    equal(cause, bytes([0x20, code]), "the layer and the code")
    cm.expect_failure(client, ENOMEM)


@case("passive terms: rejected under revision 2", 2, Enhanced())
@case("passive terms: rejected under revision 1", 1, None)
def we_reject(revision, enhanced):
    listener = cm.listen()
    peer = mpa.connect(listener.port)
    peer.send(Frame(REQUEST, revision, enhanced).encode())
    listener.request().reject(b"not today")
    equal(peer.frame(), Frame(REPLY, revision, enhanced, b"not today", REJECT), "the reply")
    equal(peer.ending(), "FIN", "the end")


@case("active terms: rejected under revision 2", 2, Enhanced())
@case("active terms: rejected under revision 1", 1, None)
def peer_rejects(revision, enhanced):
    driver.set_parameters(mpa_rev=revision)
    client, peer = mpa.Server().called()
    peer.frame()
    peer.send(Frame(REPLY, revision, enhanced, b"not today", REJECT).encode())
    equal(cm.expect_failure(client, ECONNREFUSED).data, b"not today", "the private data")
    equal(peer.ending(), "RST", "the end")


@case("active terms: a revision 1 reply to revision 2", ours=True)
def older_reply():
    client, peer = mpa.Server().called()
    peer.frame()
    peer.send(Frame(REPLY, 1, None, b"old").encode())
    equal(client.expect("ESTABLISHED").data, b"old", "the private data")
    peer.expect_rtr("read")
    peer.finish(client)


@case("active terms: a second reset ends the retry", False)
@case("active terms: a reset brings a retry with revision 1", True)
def retry(accepts):
    server, trace = mpa.Server(), adapter.Trace()
    client, first = server.called(b"again")
    equal(first.frame().revision, 2, "the first revision")
    first.reset()
    second = server.accept()
    equal(second.frame(), Frame(REQUEST, 1, None, b"again"), "the second request")
    client.expect_nothing()
    if accepts:
        second.send(Frame(REPLY, 1, None, b"yes").encode())
        equal(client.expect("ESTABLISHED").data, b"yes", "the private data")
        second.expect_rtr("read")
        second.finish(client)
    else:
        second.reset()
        cm.expect_failure(client, ECONNRESET)
    equal(len(trace.all("ACT_OPEN_REQ")), 2, "opens")


main()
