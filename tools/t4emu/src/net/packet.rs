// SPDX-License-Identifier: GPL-2.0

//! The headers of Ethernet frames that carry TCP or UDP.
//!
//! The lengths in an IP header are not checked against the frame, as smoltcp's `new_checked` would:
//! they are wrong in a frame that is yet to be segmented. So each parser checks by itself that the
//! frame holds the header.

use std::iter;
use std::net::{IpAddr, SocketAddr};

use smoltcp::wire::{
    ETHERNET_HEADER_LEN, EthernetAddress, EthernetFrame, EthernetProtocol, IPV4_HEADER_LEN,
    IPV6_HEADER_LEN, IpProtocol, Ipv4Packet, Ipv6Packet, TCP_HEADER_LEN, TcpOption, TcpPacket,
    TcpSeqNumber, UDP_HEADER_LEN, UdpPacket,
};

use super::{Mac, Route, Tuple};
use crate::bytes::Fields;

// smoltcp has no 802.1Q. A tag is this EtherType and a control word, after the two addresses.
const VLAN: u16 = 0x8100;
const TAG_OFFSET: usize = 2 * size_of::<Mac>();
const TAG_LEN: usize = 4;

const HOP_LIMIT: u8 = 64;

/// The bytes of IP and TCP header in each segment of a connection to `address`.
pub fn overhead(address: IpAddr) -> u16 {
    let ip = if address.is_ipv4() {
        IPV4_HEADER_LEN
    } else {
        IPV6_HEADER_LEN
    };
    (ip + TCP_HEADER_LEN) as u16
}

/// An Ethernet frame, with or without a VLAN tag.
pub struct Ethernet<'a> {
    pub source: Mac,
    pub destination: Mac,
    /// The tag's control word.
    pub vlan: Option<u16>,
    pub protocol: EthernetProtocol,
    pub payload: &'a [u8],
}

impl<'a> Ethernet<'a> {
    pub fn parse(frame: &'a [u8]) -> Option<Self> {
        let outer = EthernetFrame::new_checked(frame).ok()?;
        let tagged = u16::from(outer.ethertype()) == VLAN;
        // A tag moves the EtherType and the payload back by its length.
        let shift = if tagged { TAG_LEN } else { 0 };
        let inner = EthernetFrame::new_checked(&frame[shift..]).ok()?;
        Some(Self {
            source: outer.src_addr().0,
            destination: outer.dst_addr().0,
            vlan: tagged.then(|| outer.payload().be16(0)),
            protocol: inner.ethertype(),
            payload: inner.payload(),
        })
    }

    /// The frame that carries an IP packet along `route`.
    pub fn build(route: &Route, protocol: EthernetProtocol, packet: &[u8]) -> Vec<u8> {
        let mut header = EthernetFrame::new_unchecked([0; ETHERNET_HEADER_LEN]);
        header.set_dst_addr(EthernetAddress(route.next_hop));
        header.set_src_addr(EthernetAddress(route.source));
        header.set_ethertype(protocol);
        let mut frame = [&header.into_inner(), packet].concat();
        if let Some(control) = route.vlan {
            tag(&mut frame, control);
        }
        frame
    }
}

/// Inserts a VLAN tag.
pub fn tag(frame: &mut Vec<u8>, control: u16) {
    let at = TAG_OFFSET.min(frame.len());
    frame.splice(at..at, [VLAN.to_be_bytes(), control.to_be_bytes()].concat());
}

/// Where a frame's headers are.
#[derive(Clone, Copy, Debug)]
pub struct Headers {
    pub vlan: Option<u16>,
    /// The offset of the IP header.
    pub network: usize,
    /// The offset of the TCP or UDP header.
    pub transport: usize,
    pub tos: u8,
    pub source: IpAddr,
    pub destination: IpAddr,
    protocol: IpProtocol,
}

impl Headers {
    /// Finds the headers of a TCP or UDP packet that is not a fragment.
    pub fn parse(frame: &[u8]) -> Option<Self> {
        let ethernet = Ethernet::parse(frame)?;
        let network = frame.len() - ethernet.payload.len();
        let headers = match ethernet.protocol {
            EthernetProtocol::Ipv4 => {
                let ip = Ipv4Packet::new_unchecked(ethernet.payload.get(..IPV4_HEADER_LEN)?);
                let len = usize::from(ip.header_len());
                if len < IPV4_HEADER_LEN || ip.more_frags() || ip.frag_offset() != 0 {
                    return None;
                }
                Self {
                    vlan: ethernet.vlan,
                    network,
                    transport: network + len,
                    tos: (ip.dscp() << 2) | ip.ecn(),
                    source: ip.src_addr().into(),
                    destination: ip.dst_addr().into(),
                    protocol: ip.next_header(),
                }
            }
            EthernetProtocol::Ipv6 => {
                let ip = Ipv6Packet::new_unchecked(ethernet.payload.get(..IPV6_HEADER_LEN)?);
                Self {
                    vlan: ethernet.vlan,
                    network,
                    transport: network + IPV6_HEADER_LEN,
                    tos: ip.traffic_class(),
                    source: ip.src_addr().into(),
                    destination: ip.dst_addr().into(),
                    protocol: ip.next_header(),
                }
            }
            _ => return None,
        };
        let least = match headers.protocol {
            IpProtocol::Tcp => TCP_HEADER_LEN,
            IpProtocol::Udp => UDP_HEADER_LEN,
            _ => return None,
        };
        (frame.len() >= headers.transport + least).then_some(headers)
    }

    /// The offset of a TCP segment's data.
    fn payload(&self, frame: &[u8]) -> usize {
        let tcp = TcpPacket::new_unchecked(&frame[self.transport..]);
        self.transport + usize::from(tcp.header_len())
    }

    /// Sets the IP length and both checksums to suit the frame.
    pub fn finish(&self, frame: &mut [u8]) {
        let (head, segment) = frame.split_at_mut(self.transport);
        let ip = &mut head[self.network..];
        let len = segment.len();
        if self.source.is_ipv4() {
            let total = ip.len() + len;
            let mut ip = Ipv4Packet::new_unchecked(ip);
            ip.set_total_len(total as u16);
            ip.fill_checksum();
        } else {
            Ipv6Packet::new_unchecked(ip).set_payload_len(len as u16);
        }

        let source = self.source.into();
        let destination = self.destination.into();
        if self.protocol == IpProtocol::Tcp {
            TcpPacket::new_unchecked(segment).fill_checksum(&source, &destination);
        } else {
            // A datagram whose length field is wrong does not get a good checksum.
            let mut udp = UdpPacket::new_unchecked(segment);
            if usize::from(udp.len()) == len {
                udp.fill_checksum(&source, &destination);
            }
        }
    }

    /// Cuts a long TCP segment into finished ones with at most `mss` bytes of data.
    pub fn segment(&self, frame: &[u8], mss: usize) -> Vec<Vec<u8>> {
        if self.protocol != IpProtocol::Tcp || mss == 0 {
            return Vec::new();
        }
        let (head, data) = frame.split_at(self.payload(frame).min(frame.len()));
        if head.len() < self.transport + TCP_HEADER_LEN {
            return Vec::new();
        }
        let cut = |(index, piece): (usize, &[u8])| {
            let mut frame = [head, piece].concat();
            if self.source.is_ipv4() {
                let mut ip = Ipv4Packet::new_unchecked(&mut frame[self.network..]);
                ip.set_ident(ip.ident().wrapping_add(index as u16));
            }
            let mut tcp = TcpPacket::new_unchecked(&mut frame[self.transport..]);
            tcp.set_seq_number(tcp.seq_number() + index * mss);
            if (index + 1) * mss < data.len() {
                tcp.set_fin(false);
                tcp.set_psh(false);
            }
            self.finish(&mut frame);
            frame
        };
        data.chunks(mss).enumerate().map(cut).collect()
    }
}

/// A frame that asks for a connection.
#[derive(Clone, Debug)]
pub struct Syn {
    pub frame: Vec<u8>,
    pub headers: Headers,
    /// The offset of the end of the TCP header.
    pub end: usize,
    /// The connection, as the receiver sees it.
    pub tuple: Tuple,
    pub sequence: u32,
    pub mss: u16,
    pub scale: Option<u8>,
    pub sack: bool,
    pub timestamps: bool,
}

impl Syn {
    pub fn parse(frame: &[u8]) -> Option<Self> {
        let headers = Headers::parse(frame).filter(|it| it.protocol == IpProtocol::Tcp)?;
        let tcp = TcpPacket::new_checked(&frame[headers.transport..]).ok()?;
        if !tcp.syn() || tcp.ack() || tcp.rst() {
            return None;
        }
        let options = || tcp_options(tcp.options());
        let mss = options().find_map(|option| match option {
            TcpOption::MaxSegmentSize(mss) => Some(mss),
            _ => None,
        });
        let scale = options().find_map(|option| match option {
            TcpOption::WindowScale(scale) => Some(scale),
            _ => None,
        });
        Some(Self {
            frame: frame.to_vec(),
            headers,
            end: headers.payload(frame),
            tuple: Tuple {
                local: SocketAddr::new(headers.destination, tcp.dst_port()),
                peer: SocketAddr::new(headers.source, tcp.src_port()),
            },
            sequence: tcp.seq_number().0 as u32,
            mss: mss.unwrap_or(0),
            scale,
            sack: options().any(|option| option == TcpOption::SackPermitted),
            timestamps: options().any(|option| matches!(option, TcpOption::TimeStamp { .. })),
        })
    }

    /// The frame with which the local end of `tuple` opens it. `ip_options` is a whole number of
    /// words, and only IPv4 has them.
    pub fn build(tuple: Tuple, route: &Route, sequence: u32, ip_options: &[u8]) -> Vec<u8> {
        const SCALE: u8 = 3;
        let mss = route.mtu.saturating_sub(overhead(tuple.local.ip()));
        let options = [
            TcpOption::MaxSegmentSize(mss),
            TcpOption::NoOperation,
            TcpOption::WindowScale(SCALE),
        ];
        let len = TCP_HEADER_LEN + options.iter().map(TcpOption::buffer_len).sum::<usize>();
        let mut tcp = TcpPacket::new_unchecked(vec![0; len]);
        tcp.set_src_port(tuple.local.port());
        tcp.set_dst_port(tuple.peer.port());
        tcp.set_seq_number(TcpSeqNumber(sequence as i32));
        tcp.set_header_len(len as u8);
        tcp.set_syn(true);
        tcp.set_window_len(u16::MAX);
        let mut room = tcp.options_mut();
        for option in options {
            room = option.emit(room);
        }

        let (protocol, mut packet) = ip_header(tuple, route.tos, ip_options);
        packet.extend(tcp.into_inner());
        let mut frame = Ethernet::build(route, protocol, &packet);
        if let Some(headers) = Headers::parse(&frame) {
            headers.finish(&mut frame);
        }
        frame
    }
}

/// The IP header of a TCP segment from the local end of `tuple`, without its length and checksum.
fn ip_header(tuple: Tuple, tos: u8, options: &[u8]) -> (EthernetProtocol, Vec<u8>) {
    match (tuple.local.ip(), tuple.peer.ip()) {
        (IpAddr::V4(source), IpAddr::V4(destination)) => {
            let mut ip = Ipv4Packet::new_unchecked([&[0; IPV4_HEADER_LEN], options].concat());
            ip.set_version(4);
            ip.set_header_len((IPV4_HEADER_LEN + options.len()) as u8);
            ip.set_dscp(tos >> 2);
            ip.set_ecn(tos & 3);
            ip.set_dont_frag(true);
            ip.set_hop_limit(HOP_LIMIT);
            ip.set_next_header(IpProtocol::Tcp);
            ip.set_src_addr(source);
            ip.set_dst_addr(destination);
            (EthernetProtocol::Ipv4, ip.into_inner())
        }
        (IpAddr::V6(source), IpAddr::V6(destination)) => {
            let mut ip = Ipv6Packet::new_unchecked(vec![0; IPV6_HEADER_LEN]);
            ip.set_version(6);
            ip.set_traffic_class(tos);
            ip.set_hop_limit(HOP_LIMIT);
            ip.set_next_header(IpProtocol::Tcp);
            ip.set_src_addr(source);
            ip.set_dst_addr(destination);
            (EthernetProtocol::Ipv6, ip.into_inner())
        }
        _ => unreachable!("the two ends of a connection have one address family"),
    }
}

/// The options of a TCP header, up to the end of the list or the first that is malformed.
fn tcp_options(mut bytes: &[u8]) -> impl Iterator<Item = TcpOption<'_>> {
    iter::from_fn(move || {
        let (rest, option) = TcpOption::parse(bytes).ok()?;
        bytes = rest;
        (option != TcpOption::EndOfList).then_some(option)
    })
}
