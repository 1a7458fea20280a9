// SPDX-License-Identifier: GPL-2.0

//! `FW_OFLD_CONNECTION_WR`: has the firmware create a connection, which it does only for IPv4.
//!
//! The driver asks for an active one when the hardware's TCAM is full, and for a passive one for
//! each SYN that a filter has caught. The answer is `FW6_TYPE_OFLD_CONNECTION_WR_RPL`.

use crate::{
    cpl::{
        ActiveOpen,
        MSS_IDX,
        PACE,
        RSS_QUEUE,
        TCAM_BYPASS,
        TCP_SYN_RECV,
        TCP_SYN_SENT,
        TX_QUEUE, //
    },
    field::lo,
    header::{
        constants,
        fields,
        structs, //
    },
    work_request::{
        flowid_len16,
        WorkRequest,
        FW_WR_COMPL,
        FW_WR_OP,
        NO_FLOWID, //
    }, //
};
use core::net::SocketAddr;
use iwarp::syn::Syn;
use zerocopy::{
    big_endian::{
        U16,
        U32,
        U64, //
    },
    FromZeros, //
};

constants! {
    const FW_OFLD_CONNECTION_WR: u8 = 0x2f;
    /// In `cplrxdataack_cplpassacceptrpl`.
    const FW_OFLD_CONNECTION_WR_CPLRXDATAACK_S: u32 = 15;
}

fields! {
    /// In `version_cpl`: the firmware waits for a CPL from the driver before it goes on.
    const FW_OFLD_CONNECTION_WR_CPL = masked(30, 0x1);
    // In `t_state_to_astid`.
    const FW_OFLD_CONNECTION_WR_T_STATE = masked(28, 0xf);
    const FW_OFLD_CONNECTION_WR_RCV_SCALE = masked(24, 0xf);
    /// The atid or the stid.
    const FW_OFLD_CONNECTION_WR_ASTID = masked(0, 0xff_ffff);
}

structs! {
    /// `struct fw_ofld_connection_wr`.
    struct FwOfldConnectionWr = fw_ofld_connection_wr {
        op_compl: U32,
        len16_pkd: U32,
        cookie: u64,
        r2: U64,
        r3: U64,
        le: FwOfldConnectionLe,
        tcb: FwOfldConnectionTcb,
    }

    /// `struct fw_ofld_connection_le`: the entry for the lookup engine.
    struct FwOfldConnectionLe = fw_ofld_connection_wr_fw_ofld_connection_le {
        version_cpl: U32,
        filter: U32,
        r1: U32,
        lport: U16,
        pport: U16,
        u: FwOfldConnectionLeIpv4,
    }

    /// `struct fw_ofld_connection_le_ipv4`.
    struct FwOfldConnectionLeIpv4 =
        fw_ofld_connection_wr_fw_ofld_connection_le_fw_ofld_connection_leip_fw_ofld_connection_le_ipv4
    {
        pip: [u8; 4],
        lip: [u8; 4],
        r0: U64,
        r1: U64,
        r2: U64,
    }

    /// `struct fw_ofld_connection_tcb`: what the connection's TCB starts with.
    struct FwOfldConnectionTcb = fw_ofld_connection_wr_fw_ofld_connection_tcb {
        t_state_to_astid: U32,
        cplrxdataack_cplpassacceptrpl: U16,
        rcv_adv: U16,
        rcv_nxt: U32,
        tx_max: U32,
        opt0: U64,
        opt2: U32,
        r1: U32,
        r2: U64,
        r3: U64,
    }
}

/// The entry for a connection between two addresses, unless one is IPv6.
fn lookup_entry(local: &SocketAddr, peer: &SocketAddr, filter: u64) -> Option<FwOfldConnectionLe> {
    let (SocketAddr::V4(local), SocketAddr::V4(peer)) = (local, peer) else {
        return None;
    };
    Some(FwOfldConnectionLe {
        filter: lo(filter),
        lport: U16::new(local.port()),
        pport: U16::new(peer.port()),
        u: FwOfldConnectionLeIpv4 {
            pip: peer.ip().octets(),
            lip: local.ip().octets(),
            ..FromZeros::new_zeroed()
        },
        ..FromZeros::new_zeroed()
    })
}

/// Makes the `FW_OFLD_CONNECTION_WR` for an active open, unless it is IPv6.
///
/// `tx_queue` is the modulation queue of the connection's channel.
pub fn fw_ofld_connection_wr_active(open: &ActiveOpen, tx_queue: u8) -> Option<WorkRequest> {
    let le = lookup_entry(&open.local, &open.peer, open.filter)?;
    let t_state_to_astid = FW_OFLD_CONNECTION_WR_T_STATE.put(TCP_SYN_SENT)
        | FW_OFLD_CONNECTION_WR_ASTID.put(open.atid);
    Some(WorkRequest::of(&FwOfldConnectionWr {
        op_compl: U32::new(FW_WR_OP.put(FW_OFLD_CONNECTION_WR)),
        len16_pkd: flowid_len16(NO_FLOWID, size_of::<FwOfldConnectionWr>()),
        le,
        tcb: FwOfldConnectionTcb {
            t_state_to_astid: U32::new(t_state_to_astid),
            cplrxdataack_cplpassacceptrpl: U16::new(1 << FW_OFLD_CONNECTION_WR_CPLRXDATAACK_S),
            rcv_adv: U16::new(1),
            tx_max: U32::new(open.iss),
            opt0: U64::new(open.options.opt0() | TCAM_BYPASS.put64(true)),
            opt2: U32::new(open.options.opt2() | PACE.put(1u8) | TX_QUEUE.put(tx_queue)),
            ..FromZeros::new_zeroed()
        },
        ..FromZeros::new_zeroed()
    }))
}

/// A SYN that a filter has caught, and for which the firmware is to give a TID.
#[derive(Clone, Copy, Debug)]
pub struct PassiveOpen<'a> {
    /// The SYN.
    pub syn: &'a Syn,
    /// The listener whose filter it is.
    pub stid: u32,
    /// The filter tuple: what the lookup engine matches besides the addresses.
    pub filter: u64,
    /// The ingress queue for the answer.
    pub rss_queue: u16,
    /// The cookie of the answer.
    pub cookie: u64,
}

/// Makes the `FW_OFLD_CONNECTION_WR` for a SYN, unless it is IPv6.
///
/// Its options are placeholders until `CPL_PASS_ACCEPT_RPL` sets them.
pub fn fw_ofld_connection_wr_passive(open: &PassiveOpen<'_>) -> Option<WorkRequest> {
    let syn = open.syn;
    let le = FwOfldConnectionLe {
        version_cpl: U32::new(FW_OFLD_CONNECTION_WR_CPL.put(true)),
        ..lookup_entry(&syn.local, &syn.peer, open.filter)?
    };
    let t_state_to_astid = FW_OFLD_CONNECTION_WR_T_STATE.put(TCP_SYN_RECV)
        | FW_OFLD_CONNECTION_WR_RCV_SCALE.put(syn.options.window_scale)
        | FW_OFLD_CONNECTION_WR_ASTID.put(open.stid);
    Some(WorkRequest::of(&FwOfldConnectionWr {
        op_compl: U32::new(FW_WR_OP.put(FW_OFLD_CONNECTION_WR) | FW_WR_COMPL.put(true)),
        len16_pkd: flowid_len16(NO_FLOWID, size_of::<FwOfldConnectionWr>()),
        cookie: open.cookie,
        le,
        tcb: FwOfldConnectionTcb {
            t_state_to_astid: U32::new(t_state_to_astid),
            rcv_adv: U16::new(syn.window),
            rcv_nxt: U32::new(syn.sequence.wrapping_add(1)),
            opt0: U64::new(MSS_IDX.put64(MSS_IDX.mask)),
            opt2: U32::new(RSS_QUEUE.put(open.rss_queue)),
            ..FromZeros::new_zeroed()
        },
        ..FromZeros::new_zeroed()
    }))
}
