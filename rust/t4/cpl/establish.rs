// SPDX-License-Identifier: GPL-2.0

//! `CPL_ACT_ESTABLISH` and `CPL_PASS_ESTABLISH`: a TCP handshake is complete.

use crate::header::{
    fields,
    structs, //
};
use zerocopy::big_endian::{
    U16,
    U32, //
};

fields! {
    // In `tcp_opt`.
    const TCPOPT_TSTAMP = masked(7, 0x1);
    const TCPOPT_SND_WSCALE = masked(8, 0xf);
    const TCPOPT_MSS = masked(12, 0xf);
}

structs! {
    /// `struct cpl_act_establish`.
    pub(super) struct CplActEstablish = cpl_act_establish {
        ot: U32,
        rsvd: U32,
        tos_atid: U32,
        mac_idx: U16,
        tcp_opt: U16,
        snd_isn: U32,
        rcv_isn: U32,
    }

    /// `struct cpl_pass_establish`.
    pub(super) struct CplPassEstablish = cpl_pass_establish {
        ot: U32,
        rsvd: U32,
        tos_stid: U32,
        mac_idx: U16,
        tcp_opt: U16,
        snd_isn: U32,
        rcv_isn: U32,
    }
}

/// What both CPLs say of the handshake.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Establish {
    /// The sequence number of the first byte to send.
    pub snd_isn: u32,
    /// The sequence number of the first byte to receive.
    pub rcv_isn: u32,
    /// `TCPOPT_MSS`: the entry of the adapter's MTU table that both ends can take.
    pub mss_idx: u8,
    /// `TCPOPT_SND_WSCALE`: the peer's window scale.
    pub snd_wscale: u8,
    /// `TCPOPT_TSTAMP`: segments carry timestamps.
    pub tstamp: bool,
}

impl Establish {
    pub(super) fn new(snd_isn: U32, rcv_isn: U32, tcp_opt: U16) -> Self {
        Self {
            snd_isn: snd_isn.get(),
            rcv_isn: rcv_isn.get(),
            mss_idx: TCPOPT_MSS.get8(tcp_opt.get()),
            snd_wscale: TCPOPT_SND_WSCALE.get8(tcp_opt.get()),
            tstamp: TCPOPT_TSTAMP.is_set(tcp_opt.get()),
        }
    }
}
