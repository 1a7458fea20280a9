// SPDX-License-Identifier: GPL-2.0

//! Parses the headers and options of an incoming TCP SYN. A peer chooses these bytes, so every
//! length is checked.

use core::net;

const MAC_ADDRESSES_LEN: usize = 12;
const ETHERTYPE_IPV4: u16 = 0x0800;
const ETHERTYPE_VLAN: u16 = 0x8100;
const VLAN_TAG_LEN: usize = 4;

/// The "more fragments" flag and the fragment offset.
const IPV4_FRAGMENT: u16 = 0x3fff;
const PROTOCOL_TCP: u8 = 6;

const TCP_MIN_LEN: usize = 20;
const TCP_FIN: u8 = 0x01;
const TCP_SYN: u8 = 0x02;
const TCP_RST: u8 = 0x04;
const TCP_ACK: u8 = 0x10;
const TCP_ECE_CWR: u8 = 0xc0;

const OPTION_END: u8 = 0;
const OPTION_NOP: u8 = 1;
const OPTION_MSS: u8 = 2;
const OPTION_WINDOW_SCALE: u8 = 3;
const OPTION_SACK_PERMITTED: u8 = 4;
const OPTION_TIMESTAMPS: u8 = 8;
const MAX_WINDOW_SCALE: u8 = 14;

/// The most bytes that the Ethernet, VLAN, IPv4 and TCP headers of a frame can take.
pub const MAX_HEADERS: usize = 18 + 60 + 60;

/// The TCP options that the adapter can honour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// The peer's maximum segment size, or 0 if it gave none.
    pub mss: u16,
    /// The peer's window scale, or 0 if it gave none.
    pub window_scale: u8,
    /// The peer offers timestamps.
    pub timestamps: bool,
    /// The peer offers selective acknowledgements.
    pub sack: bool,
}

impl Options {
    /// Reads options up to the first that is cut short. One of the wrong length is skipped.
    pub fn parse(mut bytes: &[u8]) -> Self {
        let mut options = Self::default();
        loop {
            bytes = match bytes {
                [OPTION_NOP, rest @ ..] => rest,
                [] | [_] | [OPTION_END, ..] => return options,
                [kind, len, rest @ ..] => {
                    let len = usize::from(*len).checked_sub(2);
                    let Some((value, rest)) = len.and_then(|len| rest.split_at_checked(len)) else {
                        return options;
                    };
                    options.take(*kind, value);
                    rest
                }
            };
        }
    }

    fn take(&mut self, kind: u8, value: &[u8]) {
        match (kind, value) {
            (OPTION_MSS, &[high, low]) => self.mss = u16::from_be_bytes([high, low]),
            (OPTION_WINDOW_SCALE, &[scale]) => self.window_scale = scale.min(MAX_WINDOW_SCALE),
            (OPTION_SACK_PERMITTED, []) => self.sack = true,
            (OPTION_TIMESTAMPS, [_, _, _, _, _, _, _, _]) => self.timestamps = true,
            _ => {}
        }
    }
}

/// A peer's request for a TCP connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Syn {
    /// Where it was sent.
    pub local: net::SocketAddr,
    /// Who sent it.
    pub peer: net::SocketAddr,
    /// The type of service, or traffic class.
    pub tos: u8,
    /// The peer's initial sequence number.
    pub sequence: u32,
    /// The peer's window.
    pub window: u16,
    /// The peer offers explicit congestion notification.
    pub ecn: bool,
    /// The peer's options.
    pub options: Options,
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

fn be16(bytes: &[u8], offset: usize) -> Option<u16> {
    field(bytes, offset).map(u16::from_be_bytes)
}

/// Converts a header length in 32-bit words, of which a header has at least five.
fn header_len(words: u8) -> Option<usize> {
    (words >= 5).then(|| usize::from(words).saturating_mul(4))
}

/// Returns the VLAN tag of an Ethernet frame, if it has one.
pub fn vlan_tag(frame: &[u8]) -> Option<u16> {
    let rest = frame.get(MAC_ADDRESSES_LEN..)?;
    be16(rest, 2).filter(|_| be16(rest, 0) == Some(ETHERTYPE_VLAN))
}

impl Syn {
    /// Parses an unchecked Ethernet frame from a `CPL_RX_PKT`. Returns `None` unless it is an IPv4
    /// SYN.
    ///
    /// Only the first [`MAX_HEADERS`] bytes are looked at.
    pub fn from_frame(frame: &[u8]) -> Option<Self> {
        let mut rest = frame.get(MAC_ADDRESSES_LEN..)?;
        if be16(rest, 0)? == ETHERTYPE_VLAN {
            rest = rest.get(VLAN_TAG_LEN..)?;
        }
        let (ethertype, packet) = rest.split_first_chunk()?;
        let [version_len] = field(packet, 0)?;
        if u16::from_be_bytes(*ethertype) != ETHERTYPE_IPV4
            || version_len >> 4 != 4
            || be16(packet, 6)? & IPV4_FRAGMENT != 0
            || field(packet, 9)? != [PROTOCOL_TCP]
        {
            return None;
        }

        let (ip, tcp) = packet.split_at_checked(header_len(version_len & 0xf)?)?;
        let [offset, flags] = field(tcp, 12)?;
        if flags & (TCP_FIN | TCP_SYN | TCP_RST | TCP_ACK) != TCP_SYN {
            return None;
        }
        let options = tcp.get(TCP_MIN_LEN..header_len(offset >> 4)?)?;
        Self::from_headers(ip, tcp, Options::parse(options))
    }

    /// Reads the IP and TCP headers of a SYN whose `options` the adapter has decoded.
    pub fn from_headers(ip: &[u8], tcp: &[u8], options: Options) -> Option<Self> {
        let [first, second] = field(ip, 0)?;
        let (source, destination, tos) = match first >> 4 {
            4 => (
                net::IpAddr::from(field::<4>(ip, 12)?),
                net::IpAddr::from(field::<4>(ip, 16)?),
                second,
            ),
            6 => (
                net::IpAddr::from(field::<16>(ip, 8)?),
                net::IpAddr::from(field::<16>(ip, 24)?),
                (first << 4) | (second >> 4),
            ),
            _ => return None,
        };
        let [flags] = field(tcp, 13)?;
        Some(Self {
            local: net::SocketAddr::new(destination, be16(tcp, 2)?),
            peer: net::SocketAddr::new(source, be16(tcp, 0)?),
            tos,
            sequence: u32::from_be_bytes(field(tcp, 4)?),
            window: be16(tcp, 14)?,
            ecn: flags & TCP_ECE_CWR == TCP_ECE_CWR,
            options,
        })
    }
}
