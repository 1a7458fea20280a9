// SPDX-License-Identifier: GPL-2.0

//! The headers of Ethernet frames that carry TCP or UDP.

use std::net::{IpAddr, SocketAddr};

use super::{Route, Tuple};
use crate::bytes::{Builder, Fields, put};

const VLAN: u16 = 0x8100;
const IPV4: u16 = 0x0800;
const IPV6: u16 = 0x86dd;
const TCP: u8 = 6;
const UDP: u8 = 17;
const ADDRESSES_LEN: usize = 12;
const IPV4_LEN: usize = 20;
const IPV6_LEN: usize = 40;
const TCP_LEN: usize = 20;

const FIN: u8 = 0x01;
const SYN: u8 = 0x02;
const RST: u8 = 0x04;
const PSH: u8 = 0x08;
const ACK: u8 = 0x10;

const OPTION_END: u8 = 0;
const OPTION_NOP: u8 = 1;
const OPTION_MSS: u8 = 2;
const OPTION_SCALE: u8 = 3;
const OPTION_SACK: u8 = 4;
const OPTION_TIMESTAMP: u8 = 8;

/// The bytes of IP and TCP header in each segment of a connection to `address`.
pub fn overhead(address: IpAddr) -> u16 {
    (TCP_LEN
        + if address.is_ipv4() {
            IPV4_LEN
        } else {
            IPV6_LEN
        }) as u16
}

fn octets(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    }
}

fn checksum(parts: &[&[u8]]) -> u16 {
    let words = parts.iter().flat_map(|part| part.chunks(2));
    let mut sum: u64 = words.map(|word| u64::from(word.be16(0))).sum();
    while sum > 0xffff {
        sum = (sum & 0xffff) + (sum >> 16);
    }
    !(sum as u16)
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
    protocol: u8,
}

impl Headers {
    /// Finds the headers of a TCP or UDP packet that is not a fragment.
    pub fn parse(frame: &[u8]) -> Option<Self> {
        let vlan = (frame.be16(ADDRESSES_LEN) == VLAN).then(|| frame.be16(ADDRESSES_LEN + 2));
        let network = ADDRESSES_LEN + vlan.map_or(2, |_| 6);
        let ip = frame.tail(network);
        let (len, tos, protocol, source, destination) = match frame.be16(network - 2) {
            IPV4 if ip.be16(6) & 0x3fff == 0 => {
                let address = |at| IpAddr::from(ip.array::<4>(at));
                let len = usize::from(ip.byte(0) & 0xf) * 4;
                (len, ip.byte(1), ip.byte(9), address(12), address(16))
            }
            IPV6 => {
                let address = |at| IpAddr::from(ip.array::<16>(at));
                (
                    IPV6_LEN,
                    (ip.be16(0) >> 4) as u8,
                    ip.byte(6),
                    address(8),
                    address(24),
                )
            }
            _ => return None,
        };
        let least = match protocol {
            TCP => TCP_LEN,
            UDP => 8,
            _ => return None,
        };
        (len >= IPV4_LEN && ip.len() >= len + least).then_some(Self {
            vlan,
            network,
            transport: network + len,
            tos,
            source,
            destination,
            protocol,
        })
    }

    /// The offset of a TCP segment's data.
    fn payload(&self, frame: &[u8]) -> usize {
        self.transport + usize::from(frame.byte(self.transport + 12) >> 4) * 4
    }

    /// Sets the IP length and both checksums to suit the frame.
    pub fn finish(&self, frame: &mut [u8]) {
        let (head, segment) = frame.split_at_mut(self.transport);
        let ip = &mut head[self.network..];
        let len = segment.len() as u16;
        if self.source.is_ipv4() {
            put(ip, 2, &len.wrapping_add(ip.len() as u16).to_be_bytes());
            put(ip, 10, &[0, 0]);
            put(ip, 10, &checksum(&[ip]).to_be_bytes());
        } else {
            put(ip, 4, &len.to_be_bytes());
        }

        let at = if self.protocol == TCP { 16 } else { 6 };
        let pseudo = Builder::new()
            .bytes(&octets(self.source))
            .bytes(&octets(self.destination));
        let pseudo = pseudo.be16(self.protocol.into()).be16(len).finish();
        put(segment, at, &[0, 0]);
        let sum = match checksum(&[&pseudo, segment]) {
            0 if self.protocol == UDP => 0xffff,
            sum => sum,
        };
        put(segment, at, &sum.to_be_bytes());
    }

    /// Cuts a long TCP segment into finished ones with at most `mss` bytes of data.
    pub fn segment(&self, frame: &[u8], mss: usize) -> Vec<Vec<u8>> {
        let (head, data) = frame.split_at(self.payload(frame).min(frame.len()));
        if self.protocol != TCP || head.len() < self.transport + TCP_LEN || mss == 0 {
            return Vec::new();
        }
        let cut = |(index, piece): (usize, &[u8])| {
            let mut frame = [head, piece].concat();
            let sequence = head
                .be32(self.transport + 4)
                .wrapping_add((index * mss) as u32);
            put(&mut frame, self.transport + 4, &sequence.to_be_bytes());
            if self.source.is_ipv4() {
                let id = head.be16(self.network + 4).wrapping_add(index as u16);
                put(&mut frame, self.network + 4, &id.to_be_bytes());
            }
            if (index + 1) * mss < data.len() {
                frame[self.transport + 13] &= !(FIN | PSH);
            }
            self.finish(&mut frame);
            frame
        };
        data.chunks(mss).enumerate().map(cut).collect()
    }
}

/// Inserts a VLAN tag.
pub fn tag(frame: &mut Vec<u8>, control: u16) {
    let at = ADDRESSES_LEN.min(frame.len());
    frame.splice(at..at, Builder::new().be16(VLAN).be16(control).finish());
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
        let headers = Headers::parse(frame).filter(|headers| headers.protocol == TCP)?;
        let tcp = frame.tail(headers.transport);
        if tcp.byte(13) & (SYN | ACK | RST) != SYN {
            return None;
        }
        let end = headers.payload(frame);
        let options = frame.get(headers.transport + TCP_LEN..end)?;
        Some(Self {
            frame: frame.to_vec(),
            headers,
            end,
            tuple: Tuple {
                local: SocketAddr::new(headers.destination, tcp.be16(2)),
                peer: SocketAddr::new(headers.source, tcp.be16(0)),
            },
            sequence: tcp.be32(4),
            mss: option(options, OPTION_MSS).map_or(0, |value| value.be16(0)),
            scale: option(options, OPTION_SCALE).map(|value| value.byte(0)),
            sack: option(options, OPTION_SACK).is_some(),
            timestamps: option(options, OPTION_TIMESTAMP).is_some(),
        })
    }

    /// The frame with which the local end of `tuple` opens it. `ip_options` is a whole number of
    /// words, and only IPv4 has them.
    pub fn build(tuple: Tuple, route: &Route, sequence: u32, ip_options: &[u8]) -> Vec<u8> {
        const HOP_LIMIT: u8 = 64;
        const DONT_FRAGMENT: u16 = 0x4000;
        const SCALE: u8 = 3;

        let addresses = [octets(tuple.local.ip()), octets(tuple.peer.ip())].concat();
        let frame = Builder::new().bytes(&route.next_hop).bytes(&route.source);
        let frame = if tuple.local.is_ipv4() {
            let words = ((IPV4_LEN + ip_options.len()) / 4) as u8;
            let ip = frame.be16(IPV4).byte(0x40 | words).byte(route.tos).be32(0);
            let ip = ip.be16(DONT_FRAGMENT).byte(HOP_LIMIT).byte(TCP).be16(0);
            ip.bytes(&addresses).bytes(ip_options)
        } else {
            let ip = frame
                .be16(IPV6)
                .be32((6 << 28) | (u32::from(route.tos) << 20));
            ip.be16(0).byte(TCP).byte(HOP_LIMIT).bytes(&addresses)
        };
        let tcp = frame
            .be16(tuple.local.port())
            .be16(tuple.peer.port())
            .be32(sequence)
            .be32(0);
        let tcp = tcp.byte(7 << 4).byte(SYN).be16(u16::MAX).be32(0);
        let mss = route.mtu.saturating_sub(overhead(tuple.local.ip()));
        let tcp = tcp.bytes(&[OPTION_MSS, 4]).be16(mss);

        let mut frame = tcp.bytes(&[OPTION_NOP, OPTION_SCALE, 3, SCALE]).finish();
        if let Some(headers) = Headers::parse(&frame) {
            headers.finish(&mut frame);
        }
        if let Some(control) = route.vlan {
            tag(&mut frame, control);
        }
        frame
    }
}

/// The value of a TCP option.
fn option(mut options: &[u8], wanted: u8) -> Option<&[u8]> {
    loop {
        options = match *options {
            [OPTION_NOP, ..] => &options[1..],
            [kind, len @ 2..=255, ..] if kind != OPTION_END => {
                let (option, rest) = options.split_at_checked(len.into())?;
                if kind == wanted {
                    return Some(&option[2..]);
                }
                rest
            }
            _ => return None,
        };
    }
}
