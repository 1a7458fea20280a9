// SPDX-License-Identifier: GPL-2.0

//! `CPL_PASS_ACCEPT_REQ`: a SYN has reached a listener, and has been given a TID.

use crate::{
    chip::Chip,
    field::Field,
    header::{
        constants,
        fields,
        structs, //
    }, //
};
use iwarp::syn::{
    Options,
    Syn, //
};
use zerocopy::big_endian::{
    U16,
    U32, //
};

constants! {
    const NCHAN: u8 = 4;
}

fields! {
    // In `hdr_len`.
    const IP_HDR_LEN = masked(16, 0x3ff);
    const ETH_HDR_LEN = masked(26, 0x1f);
    const T6_IP_HDR_LEN = bits(14, 10);
    const T6_ETH_HDR_LEN = masked(24, 0xff);
    // In `l2info`.
    const SYN_INTF = masked(12, 0xf);
    // In `tos_stid`.
    const PASS_OPEN_TID = masked(0, 0xff_ffff);
    const PASS_OPEN_TOS = masked(24, 0xff);
}

// The C bit fields of `struct tcp_options`, whose positions bindgen gives no constants for.
const SACK: Field = Field::flag(6);
const TSTAMP: Field = Field::flag(7);

/// The id in a VLAN tag. An untagged frame has 0 or all ones there.
const VLAN_ID_MASK: u16 = 0xfff;

structs! {
    /// `struct tcp_options`.
    pub(super) struct TcpOptions = tcp_options {
        mss: U16,
        wsf: u8,
        flags as _bitfield_1: u8,
    }

    /// `struct cpl_pass_accept_req`, which the SYN's Ethernet, IP and TCP headers follow.
    pub(super) struct CplPassAcceptReq = cpl_pass_accept_req {
        ot: U32,
        rsvd: U16,
        len: U16,
        hdr_len: U32,
        vlan: U16,
        l2info: U16,
        tos_stid: U32,
        tcpopt: TcpOptions,
    }
}

/// Where a SYN has come in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interface {
    /// The port, counted from 0.
    pub port: u8,
    /// The id in the SYN's VLAN tag, if it has one.
    pub vlan: Option<u16>,
}

impl Interface {
    pub(super) fn new(number: u8, tag: u16) -> Self {
        let vlan = tag & VLAN_ID_MASK;
        Self {
            // The upper bits of an interface's number only tell a port's loopback from its wire.
            port: number % NCHAN,
            vlan: (vlan != 0 && vlan != VLAN_ID_MASK).then_some(vlan),
        }
    }
}

impl CplPassAcceptReq {
    pub(super) fn stid(&self) -> u32 {
        PASS_OPEN_TID.get(self.tos_stid)
    }

    pub(super) fn interface(&self) -> Interface {
        Interface::new(SYN_INTF.get8(self.l2info.get()), self.vlan.get())
    }

    /// Parses the `headers` that follow the CPL, unless they are shorter than it says.
    pub(super) fn syn(&self, chip: Chip, headers: &[u8]) -> Option<Syn> {
        let eth_hdr_len = match chip {
            Chip::T4 | Chip::T5 => ETH_HDR_LEN.get(self.hdr_len),
            Chip::T6 => T6_ETH_HDR_LEN.get(self.hdr_len),
        };
        let ip_hdr_len = match chip {
            Chip::T4 | Chip::T5 => IP_HDR_LEN.get(self.hdr_len),
            Chip::T6 => T6_IP_HDR_LEN.get(self.hdr_len),
        };
        let packet = headers.get(eth_hdr_len as usize..)?;
        let (ip, tcp) = packet.split_at_checked(ip_hdr_len as usize)?;
        let options = Options {
            mss: self.tcpopt.mss.get(),
            window_scale: self.tcpopt.wsf,
            timestamps: TSTAMP.is_set(self.tcpopt.flags),
            sack: SACK.is_set(self.tcpopt.flags),
        };
        Some(Syn {
            tos: PASS_OPEN_TOS.get8(self.tos_stid),
            ..Syn::from_headers(ip, tcp, options)?
        })
    }
}
