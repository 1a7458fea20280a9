// SPDX-License-Identifier: GPL-2.0

//! `CPL_ACT_OPEN_REQ` and `CPL_ACT_OPEN_REQ6`: an active open by the hardware, for each chip.
//!
//! The answer is `CPL_ACT_ESTABLISH` or `CPL_ACT_OPEN_RPL`.

use super::{
    common::{
        fw_tp_wr,
        opcode_tid,
        TID_QID,
        TID_TID, //
    },
    opcode::{
        CPL_ACT_OPEN_REQ,
        CPL_ACT_OPEN_REQ6, //
    },
    options::ConnectionOptions, //
};
use crate::{
    chip::Chip,
    field::lo,
    header::{
        constants,
        structs, //
    },
    work_request::{
        WorkRequest,
        WorkRequestHdr,
        NO_FLOWID, //
    }, //
};
use core::net::{
    Ipv4Addr,
    Ipv6Addr,
    SocketAddr, //
};
use zerocopy::{
    big_endian::{
        U16,
        U32,
        U64, //
    },
    transmute, //
};

constants! {
    /// Where the filter tuple is in the `params` of T5 and T6.
    const FILTER_TUPLE_S: u32 = 24;
}

structs! {
    /// `struct cpl_act_open_req`.
    struct CplActOpenReq = cpl_act_open_req {
        wr: WorkRequestHdr,
        ot: U32,
        local_port: U16,
        peer_port: U16,
        local_ip: [u8; 4],
        peer_ip: [u8; 4],
        opt0: U64,
        params: U32,
        opt2: U32,
    }

    /// `struct cpl_t5_act_open_req`. Here and below, `rsvd` holds the initial sequence number.
    struct CplT5ActOpenReq = cpl_t5_act_open_req {
        wr: WorkRequestHdr,
        ot: U32,
        local_port: U16,
        peer_port: U16,
        local_ip: [u8; 4],
        peer_ip: [u8; 4],
        opt0: U64,
        rsvd: U32,
        opt2: U32,
        params: U64,
    }

    /// `struct cpl_t6_act_open_req`.
    struct CplT6ActOpenReq = cpl_t6_act_open_req {
        wr: WorkRequestHdr,
        ot: U32,
        local_port: U16,
        peer_port: U16,
        local_ip: [u8; 4],
        peer_ip: [u8; 4],
        opt0: U64,
        rsvd: U32,
        opt2: U32,
        params: U64,
        rsvd2: U32,
        opt3: U32,
    }

    /// `struct cpl_act_open_req6`.
    struct CplActOpenReq6 = cpl_act_open_req6 {
        wr: WorkRequestHdr,
        ot: U32,
        local_port: U16,
        peer_port: U16,
        local_ip_hi: U64,
        local_ip_lo: U64,
        peer_ip_hi: U64,
        peer_ip_lo: U64,
        opt0: U64,
        params: U32,
        opt2: U32,
    }

    /// `struct cpl_t5_act_open_req6`.
    struct CplT5ActOpenReq6 = cpl_t5_act_open_req6 {
        wr: WorkRequestHdr,
        ot: U32,
        local_port: U16,
        peer_port: U16,
        local_ip_hi: U64,
        local_ip_lo: U64,
        peer_ip_hi: U64,
        peer_ip_lo: U64,
        opt0: U64,
        rsvd: U32,
        opt2: U32,
        params: U64,
    }

    /// `struct cpl_t6_act_open_req6`.
    struct CplT6ActOpenReq6 = cpl_t6_act_open_req6 {
        wr: WorkRequestHdr,
        ot: U32,
        local_port: U16,
        peer_port: U16,
        local_ip_hi: U64,
        local_ip_lo: U64,
        peer_ip_hi: U64,
        peer_ip_lo: U64,
        opt0: U64,
        rsvd: U32,
        opt2: U32,
        params: U64,
        rsvd2: U32,
        opt3: U32,
    }
}

/// An active open, for the hardware or for the firmware.
#[derive(Clone, Copy, Debug)]
pub struct ActiveOpen {
    /// The id under which the adapter answers.
    pub atid: u32,
    /// Our address.
    pub local: SocketAddr,
    /// The peer's address, of the same family.
    pub peer: SocketAddr,
    /// The filter tuple: what the lookup engine matches besides the addresses.
    pub filter: u64,
    /// The initial sequence number. T4's hardware chooses its own.
    pub iss: u32,
    /// The connection's options.
    pub options: ConnectionOptions,
}

/// Makes the `CPL_ACT_OPEN_REQ` or `CPL_ACT_OPEN_REQ6`, unless the addresses differ in family.
pub fn act_open_req(chip: Chip, open: &ActiveOpen) -> Option<WorkRequest> {
    match (&open.local, &open.peer) {
        (SocketAddr::V4(local), SocketAddr::V4(peer)) => {
            Some(ipv4(chip, open, local.ip(), peer.ip()))
        }
        (SocketAddr::V6(local), SocketAddr::V6(peer)) => {
            Some(ipv6(chip, open, local.ip(), peer.ip()))
        }
        _ => None,
    }
}

/// What an open has in the place of a TID.
fn qid_atid(open: &ActiveOpen) -> u32 {
    TID_QID.put(open.options.rss_queue) | TID_TID.put(open.atid)
}

fn ipv4(chip: Chip, open: &ActiveOpen, local: &Ipv4Addr, peer: &Ipv4Addr) -> WorkRequest {
    let ot = opcode_tid(CPL_ACT_OPEN_REQ, qid_atid(open));
    let local_port = U16::new(open.local.port());
    let peer_port = U16::new(open.peer.port());
    let local_ip = local.octets();
    let peer_ip = peer.octets();
    let opt0 = U64::new(open.options.opt0());
    match chip {
        Chip::T4 => WorkRequest::of(&CplActOpenReq {
            wr: fw_tp_wr::<CplActOpenReq>(NO_FLOWID),
            ot,
            local_port,
            peer_port,
            local_ip,
            peer_ip,
            opt0,
            params: lo(open.filter),
            opt2: U32::new(open.options.opt2()),
        }),
        Chip::T5 => WorkRequest::of(&CplT5ActOpenReq {
            wr: fw_tp_wr::<CplT5ActOpenReq>(NO_FLOWID),
            ot,
            local_port,
            peer_port,
            local_ip,
            peer_ip,
            opt0,
            rsvd: U32::new(open.iss),
            opt2: U32::new(open.options.t5_opt2()),
            params: U64::new(open.filter << FILTER_TUPLE_S),
        }),
        Chip::T6 => WorkRequest::of(&CplT6ActOpenReq {
            wr: fw_tp_wr::<CplT6ActOpenReq>(NO_FLOWID),
            ot,
            local_port,
            peer_port,
            local_ip,
            peer_ip,
            opt0,
            rsvd: U32::new(open.iss),
            opt2: U32::new(open.options.t5_opt2()),
            params: U64::new(open.filter << FILTER_TUPLE_S),
            rsvd2: U32::ZERO,
            opt3: U32::ZERO,
        }),
    }
}

fn ipv6(chip: Chip, open: &ActiveOpen, local: &Ipv6Addr, peer: &Ipv6Addr) -> WorkRequest {
    let ot = opcode_tid(CPL_ACT_OPEN_REQ6, qid_atid(open));
    let local_port = U16::new(open.local.port());
    let peer_port = U16::new(open.peer.port());
    let [local_ip_hi, local_ip_lo]: [U64; 2] = transmute!(local.octets());
    let [peer_ip_hi, peer_ip_lo]: [U64; 2] = transmute!(peer.octets());
    let opt0 = U64::new(open.options.opt0());
    match chip {
        Chip::T4 => WorkRequest::of(&CplActOpenReq6 {
            wr: fw_tp_wr::<CplActOpenReq6>(NO_FLOWID),
            ot,
            local_port,
            peer_port,
            local_ip_hi,
            local_ip_lo,
            peer_ip_hi,
            peer_ip_lo,
            opt0,
            params: lo(open.filter),
            opt2: U32::new(open.options.opt2()),
        }),
        Chip::T5 => WorkRequest::of(&CplT5ActOpenReq6 {
            wr: fw_tp_wr::<CplT5ActOpenReq6>(NO_FLOWID),
            ot,
            local_port,
            peer_port,
            local_ip_hi,
            local_ip_lo,
            peer_ip_hi,
            peer_ip_lo,
            opt0,
            rsvd: U32::new(open.iss),
            opt2: U32::new(open.options.t5_opt2()),
            params: U64::new(open.filter << FILTER_TUPLE_S),
        }),
        Chip::T6 => WorkRequest::of(&CplT6ActOpenReq6 {
            wr: fw_tp_wr::<CplT6ActOpenReq6>(NO_FLOWID),
            ot,
            local_port,
            peer_port,
            local_ip_hi,
            local_ip_lo,
            peer_ip_hi,
            peer_ip_lo,
            opt0,
            rsvd: U32::new(open.iss),
            opt2: U32::new(open.options.t5_opt2()),
            params: U64::new(open.filter << FILTER_TUPLE_S),
            rsvd2: U32::ZERO,
            opt3: U32::ZERO,
        }),
    }
}
