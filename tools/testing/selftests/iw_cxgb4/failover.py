#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Links go down and up, and a gateway is replaced, under connections that must survive it.

These cases run on both drivers. Those with a peer on the wire need --siw.
"""

import struct

from lib import adapter, driver, mpa, network, queues, verbs
from lib.ktap import case, main
from lib.network import ACTIVE, port_attribute, pull_cable, set_link
from lib.util import (
    OURS,
    PEER_IPV4,
    SIW,
    Call,
    cleanup,
    equal,
    ip,
    namespace,
    settles,
    write,
)
from lib.verbs import USER, Qp, exchange, for_both, pair, same, send
from lib.work import Event

# The peer's namespace is both the gateway to this address and its owner.
FAR_IPV4 = "198.18.99.2"
GATEWAY_MAC, STANDBY_MAC = "02:00:00:00:00:02", "02:00:00:00:00:03"
ARP_NOTIFY = "/proc/sys/net/ipv4/conf/peer0/arp_notify"
SEND = 3


@case("a port's state, rate and events follow its link, and the loopback needs none")
def port_follows_link():
    a, b = pair(USER)
    pull_cable(0)
    settles(lambda: a.owner.events(0), [Event.PORT_ERR], "the device's events")
    equal(port_attribute(0, "rate"), "2.5 Gb/sec (1X SDR)", "the rate without a link")
    equal(port_attribute(1, "state"), ACTIVE, "the other port")
    exchange(a, b)
    set_link(0, "up")
    settles(lambda: a.owner.events(0), [Event.PORT_ERR, Event.PORT_ACTIVE], "the device's events")
    equal(port_attribute(0, "rate"), "10 Gb/sec (1X FDR10)", "the rate")
    exchange(b, a)


def become(mac):
    """The gateway takes this address, deaf to its old one, and announces it by ARP."""
    with namespace("peer"):
        ip(f"link set peer0 address {mac}")


def set_up_gateway():
    driver.set_parameters(mpa_rev=1, peer2peer=0)
    with namespace("peer"):
        ip(f"address add {FAR_IPV4}/32 dev lo")
        write(ARP_NOTIFY, 1)
    cleanup.callback(restore_gateway)
    network.route(f"{FAR_IPV4}/32 via {PEER_IPV4}")
    network.resolve_peer()


def restore_gateway():
    become(GATEWAY_MAC)
    with namespace("peer"):
        ip(f"address delete {FAR_IPV4}/32 dev lo")
        write(ARP_NOTIFY, 0)
    ip(f"neighbour flush {PEER_IPV4}")


class FarConnection:
    """A QP, and the scripted peer that it reaches through the gateway."""

    def __init__(self, kind):
        set_up_gateway()
        self.trace, server, self.qp = adapter.Trace(), mpa.Server(FAR_IPV4), Qp(kind)
        verbs.start_connecting(self.qp, server.port, address=FAR_IPV4)
        self.peer = server.accept()
        self.peer.frame()
        self.peer.send(mpa.Frame(mpa.REPLY, 1, None).encode())
        self.qp.id.expect("ESTABLISHED")
        self.l2_entry = self.trace.expect("ACT_OPEN_REQ")["l2t"]
        self.answers = 0
        self.converse()

    def start_sending(self):
        """Returns the bytes of a send that TCP has taken."""
        message = self.qp.buffer(64)
        self.qp.complete(send(message.id, message))
        return message.get()

    def expect_at_peer(self, data):
        same(self.peer.fpdu(SEND)[mpa.UNTAGGED_HEADER :], data, "the message")

    def converse(self):
        """Sends a message, which the peer sends back."""
        inbox, data = self.qp.receive(64), self.start_sending()
        self.expect_at_peer(data)
        self.answers += 1
        control = mpa.LAST_UNTAGGED, mpa.RDMAP_VERSION | SEND
        self.peer.send_fpdu(struct.pack("!BBIIII", *control, 0, 0, self.answers, 0) + data)
        self.qp.expect(inbox.id)
        same(inbox.get(), data, "the answer")

    def await_rewrite(self):
        standby = int(STANDBY_MAC.replace(":", ""), 16)
        self.trace.expect("L2T_WRITE_REQ", index=self.l2_entry, dst_mac=standby)

    def close(self):
        self.peer.finish(self.qp.id)
        equal(self.trace.all("ABORT_REQ", "ABORT_REQ_RSS"), [], "aborts")


@for_both("a connection follows its gateway to a standby", when=SIW)
def gateway_fails_over(kind):
    far = FarConnection(kind)
    become(STANDBY_MAC)
    far.await_rewrite()
    far.converse()
    far.close()


@case("what is sent while the link is down arrives when it is back", when=SIW)
def short_outage():
    far = FarConnection(USER)
    pull_cable(0)
    data = far.start_sending()
    equal(far.peer.unread(), 0, "bytes that have crossed the pulled cable")
    set_link(0, "up")
    far.expect_at_peer(data)
    far.converse()
    far.close()


@case("a close outlives its QP, an outage and the gateway", when=SIW)
def close_in_outage():
    """The driver must keep the L2 entry, or cxgb4 would not rewrite it for the standby."""
    far = FarConnection(USER)
    pull_cable(0)
    # Linux takes up to a second to act on the lost carrier, and would overlook a shorter outage.
    settles(lambda: "lladdr" in ip(f"neighbour show {PEER_IPV4}"), False, "a known gateway")
    data = far.start_sending()
    far.qp.id.disconnect()
    far.trace.expect("CLOSE_CON_REQ")
    # The C driver's destroy waits for the end of the close.
    ending = Call(lambda: (far.qp.id.destroy(), far.qp.destroy()))
    if OURS:
        ending.finish()
    become(STANDBY_MAC)
    set_link(0, "up")
    # The announcement was lost, and Linux has forgotten the gateway with the link.
    network.resolve_peer()
    far.await_rewrite()
    far.expect_at_peer(data)
    equal(far.peer.ending(), "FIN", "the end")
    far.peer.socket.close()
    ending.finish()


main(queues.use_kernel_queue_ids)
