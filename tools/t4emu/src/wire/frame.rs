// SPDX-License-Identifier: GPL-2.0

//! Ethernet headers. The driver resolves neighbours, so smoltcp sees only IP packets.

use std::net::{IpAddr, SocketAddr};

use smoltcp::wire::{
    EthernetFrame, EthernetProtocol, IpProtocol, Ipv4Packet, Ipv6Packet, TcpPacket,
};

use crate::net::{Mac, Route, Tuple};

const ETHERTYPE_VLAN: u16 = 0x8100;
const VLAN_ID_MASK: u16 = 0x0fff;

/// A TCP segment that has arrived.
pub(super) struct Segment<'a> {
    pub(super) tuple: Tuple,
    pub(super) source: Mac,
    pub(super) destination: Mac,
    pub(super) vlan: Option<u16>,
    pub(super) reset: bool,
    /// The segment with its IP header.
    pub(super) packet: &'a [u8],
}

impl<'a> Segment<'a> {
    pub(super) fn parse(frame: &'a [u8]) -> Option<Self> {
        let ethernet = EthernetFrame::new_checked(frame).ok()?;
        let (vlan, protocol, packet) = match (ethernet.ethertype(), ethernet.payload()) {
            (EthernetProtocol::Unknown(ETHERTYPE_VLAN), [a, b, c, d, packet @ ..]) => {
                let [tag, inner] = [[*a, *b], [*c, *d]].map(u16::from_be_bytes);
                (Some(tag), inner.into(), packet)
            }
            (protocol, packet) => (None, protocol, packet),
        };
        let (peer, local, payload) = tcp_payload(protocol, packet)?;
        let tcp = TcpPacket::new_checked(payload).ok()?;
        Some(Self {
            tuple: Tuple {
                local: SocketAddr::new(local, tcp.dst_port()),
                peer: SocketAddr::new(peer, tcp.src_port()),
            },
            source: ethernet.src_addr().0,
            destination: ethernet.dst_addr().0,
            vlan,
            reset: tcp.rst(),
            packet,
        })
    }

    pub(super) fn is_on_vlan(&self, tag: Option<u16>) -> bool {
        (self.vlan.unwrap_or(0) ^ tag.unwrap_or(0)) & VLAN_ID_MASK == 0
    }
}

/// Returns the source, destination and payload of an IP packet that carries TCP.
fn tcp_payload(protocol: EthernetProtocol, packet: &[u8]) -> Option<(IpAddr, IpAddr, &[u8])> {
    match protocol {
        EthernetProtocol::Ipv4 => {
            let ip = Ipv4Packet::new_checked(packet).ok()?;
            (ip.next_header() == IpProtocol::Tcp && ip.frag_offset() == 0)
                .then(|| (ip.src_addr().into(), ip.dst_addr().into(), ip.payload()))
        }
        EthernetProtocol::Ipv6 => {
            let ip = Ipv6Packet::new_checked(packet).ok()?;
            (ip.next_header() == IpProtocol::Tcp)
                .then(|| (ip.src_addr().into(), ip.dst_addr().into(), ip.payload()))
        }
        _ => None,
    }
}

/// Makes a frame of an IP packet, and gives it the route's type of service.
pub(super) fn wrap(route: &Route, ipv6: bool, mut packet: Vec<u8>) -> Vec<u8> {
    let protocol = if ipv6 {
        Ipv6Packet::new_unchecked(&mut packet).set_traffic_class(route.tos);
        EthernetProtocol::Ipv6
    } else {
        let mut ip = Ipv4Packet::new_unchecked(&mut packet);
        ip.set_dscp(route.tos >> 2);
        ip.fill_checksum();
        EthernetProtocol::Ipv4
    };
    let mut frame = [route.next_hop, route.source].concat();
    if let Some(tag) = route.vlan {
        frame.extend(ETHERTYPE_VLAN.to_be_bytes());
        frame.extend(tag.to_be_bytes());
    }
    frame.extend(u16::from(protocol).to_be_bytes());
    frame.extend(packet);
    frame
}
