// SPDX-License-Identifier: GPL-2.0

//! Ethernet headers. The driver resolves neighbours, so smoltcp sees only IP packets.

use std::net::{IpAddr, SocketAddr};

use smoltcp::wire::{EthernetProtocol, IpProtocol, Ipv4Packet, Ipv6Packet, TcpPacket};

use crate::net::packet::Ethernet;
use crate::net::{Mac, Route, Tuple};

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
        let ethernet = Ethernet::parse(frame)?;
        let (peer, local, payload) = tcp_payload(ethernet.protocol, ethernet.payload)?;
        let tcp = TcpPacket::new_checked(payload).ok()?;
        Some(Self {
            tuple: Tuple {
                local: SocketAddr::new(local, tcp.dst_port()),
                peer: SocketAddr::new(peer, tcp.src_port()),
            },
            source: ethernet.source,
            destination: ethernet.destination,
            vlan: ethernet.vlan,
            reset: tcp.rst(),
            packet: ethernet.payload,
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
    Ethernet::build(route, protocol, &packet)
}
