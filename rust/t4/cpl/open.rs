// SPDX-License-Identifier: GPL-2.0

//! Requests that open a connection, through the hardware or through the firmware.

use super::{
    assert_layout,
    CplHeader, //
};
use crate::{
    field::Field,
    request::{
        WorkRequest,
        WrHeader,
        WR_COMPLETE, //
    }, //
};
use core::net::{
    self,
    SocketAddr, //
};
use cxgb4::Chip;
use iwarp::syn::Syn;
use kernel::prelude::*;
use zerocopy::byteorder::big_endian::{
    U16,
    U32,
    U64, //
};
use zerocopy_derive::{
    Immutable,
    IntoBytes, //
};

const TX_CHANNEL: Field = Field::new(sys::TX_CHAN_S, 0x3);
const NO_CONGESTION: Field = Field::flag(sys::NO_CONG_S);
const DELAYED_ACK: Field = Field::flag(sys::DELACK_S);
const ULP_MODE: Field = Field::new(sys::ULP_MODE_S, 0xf);
const RECEIVE_KIB: Field = field!(RCV_BUFSIZ);
const DSCP: Field = field!(DSCP);
const SOURCE_MAC: Field = Field::new(sys::SMAC_SEL_S, 0xff);
const L2T_INDEX: Field = Field::new(sys::L2T_IDX_S, 0xfff);
const TCAM_BYPASS: Field = Field::flag(sys::TCAM_BYPASS_S);
const WINDOW_SCALE: Field = Field::new(sys::WND_SCALE_S, 0xf);
const KEEP_ALIVE: Field = Field::flag(sys::KEEP_ALIVE_S);
const MTU_INDEX: Field = field!(MSS_IDX);

const RX_QUEUE: Field = field!(RSS_QUEUE);
const RX_QUEUE_VALID: Field = Field::flag(sys::RSS_QUEUE_VALID_S);
const CONGESTION_CONTROL: Field = field!(CONG_CNTRL);
const PACE: Field = Field::new(sys::PACE_S, 0x3);
const ISS_VALID: Field = Field::flag(sys::T5_ISS_S);
const MODULATION_QUEUE: Field = field!(TX_QUEUE);
const ECN: Field = Field::flag(sys::CCTRL_ECN_S);
const WINDOW_SCALING: Field = Field::flag(sys::WND_SCALE_EN_S);
const TIMESTAMPS: Field = Field::flag(sys::TSTAMPS_EN_S);
const SACK: Field = Field::flag(sys::SACK_EN_S);
const T5_FIELDS_VALID: Field = Field::flag(sys::T5_OPT_2_VALID_S);

/// An open's first word names the atid, and above it the queue for the answer.
pub(super) const ATID: Field = field!(TID_TID);
const REPLY_QUEUE: Field = field!(TID_QID);

const MAX_WINDOW_SCALE: u32 = 14;

/// The largest receive window that an open can state. The rest is granted with the first credits.
pub const MAX_INITIAL_WINDOW: u32 = sys::RCV_BUFSIZ_M * 1024;

/// How the adapter is to run a connection.
#[derive(Clone, Copy)]
pub struct Options {
    /// The entry of the adapter's MTU table.
    pub mtu_index: u32,
    /// The entry of the L2 table for the next hop.
    pub l2t_index: u16,
    /// The channel to send on.
    pub channel: u8,
    /// The entry of the source MAC table.
    pub source_mac: u8,
    /// The ingress queue for the connection's messages.
    pub rx_queue: u16,
    /// The IP type of service.
    pub tos: u8,
    /// The receive window in bytes.
    pub receive_window: u32,
    /// Do without congestion control.
    pub no_congestion: bool,
    /// Use explicit congestion notification.
    pub ecn: bool,
    /// Use TCP timestamps.
    pub timestamps: bool,
    /// Use selective acknowledgements.
    pub sack: bool,
    /// Scale the window if it needs it.
    pub window_scaling: bool,
}

impl Options {
    fn window_scale(&self) -> u32 {
        (0..MAX_WINDOW_SCALE)
            .find(|scale| u32::from(u16::MAX) << scale >= self.receive_window)
            .unwrap_or(MAX_WINDOW_SCALE)
    }

    fn opt0(&self) -> u64 {
        NO_CONGESTION.put64(self.no_congestion)
            | KEEP_ALIVE.put64(true)
            | DELAYED_ACK.put64(true)
            | WINDOW_SCALE.put64(self.window_scale())
            | MTU_INDEX.put64(self.mtu_index)
            | L2T_INDEX.put64(self.l2t_index)
            | TX_CHANNEL.put64(self.channel)
            | SOURCE_MAC.put64(self.source_mac)
            | DSCP.put64(self.tos >> 2)
            | ULP_MODE.put64(sys::ULP_MODE_TCPDDP)
            | RECEIVE_KIB.put64(self.receive_window.min(MAX_INITIAL_WINDOW) / 1024)
    }

    fn opt2(&self) -> u32 {
        RX_QUEUE_VALID.put(true)
            | RX_QUEUE.put(self.rx_queue)
            | ECN.put(self.ecn)
            | TIMESTAMPS.put(self.timestamps)
            | SACK.put(self.sack)
            | WINDOW_SCALING.put(self.window_scaling && self.window_scale() != 0)
    }

    /// The second option word of a chip that takes its initial sequence number from the host.
    fn t5_opt2(&self) -> u32 {
        self.opt2()
            | T5_FIELDS_VALID.put(true)
            | CONGESTION_CONTROL.put(sys::CONG_ALG_TAHOE)
            | ISS_VALID.put(true)
    }
}

/// An initial sequence number that puts the first FPDU on an 8-byte boundary.
pub fn initial_sequence(random: u32, peer_to_peer: bool) -> u32 {
    let before_syn = (random & !7).wrapping_sub(1);
    before_syn.wrapping_add(if peer_to_peer { 4 } else { 0 })
}

#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct Tuple<const N: usize> {
    local_port: U16,
    peer_port: U16,
    local: [u8; N],
    peer: [u8; N],
}

#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct T4Open {
    opt0: U64,
    filter: U32,
    opt2: U32,
}

#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct T5Open {
    opt0: U64,
    iss: U32,
    opt2: U32,
    filter: U64,
}

/// What T6 appends: a reserved word and a third of options.
type T6Open = [u8; 8];

assert_layout!(cpl_act_open_req = CplHeader, Tuple<4>, T4Open);
assert_layout!(cpl_t5_act_open_req = CplHeader, Tuple<4>, T5Open);
assert_layout!(cpl_t6_act_open_req = CplHeader, Tuple<4>, T5Open, T6Open);
assert_layout!(cpl_act_open_req6 = CplHeader, Tuple<16>, T4Open);
assert_layout!(cpl_t5_act_open_req6 = CplHeader, Tuple<16>, T5Open);
assert_layout!(cpl_t6_act_open_req6 = CplHeader, Tuple<16>, T5Open, T6Open);

fn low_word(value: u64) -> U32 {
    let [_, _, _, _, low @ ..] = value.to_be_bytes();
    U32::from_bytes(low)
}

/// An active open.
pub struct ActiveOpen {
    /// The id under which the adapter answers.
    pub atid: u32,
    /// Our address.
    pub local: SocketAddr,
    /// The peer's address, of the same family.
    pub peer: SocketAddr,
    /// What the lookup engine matches besides the addresses.
    pub filter: u64,
    /// The initial sequence number, where the host chooses it.
    pub iss: u32,
    /// The connection's options.
    pub options: Options,
}

impl ActiveOpen {
    /// The request to the hardware, unless the addresses differ in family.
    pub fn for_hardware(&self, chip: Chip) -> Option<WorkRequest> {
        match (self.local.ip(), self.peer.ip()) {
            (net::IpAddr::V4(local), net::IpAddr::V4(peer)) => {
                Some(self.request(chip, sys::CPL_ACT_OPEN_REQ, local.octets(), peer.octets()))
            }
            (net::IpAddr::V6(local), net::IpAddr::V6(peer)) => {
                Some(self.request(chip, sys::CPL_ACT_OPEN_REQ6, local.octets(), peer.octets()))
            }
            _ => None,
        }
    }

    fn request<const N: usize>(
        &self,
        chip: Chip,
        opcode: u32,
        local: [u8; N],
        peer: [u8; N],
    ) -> WorkRequest {
        let tuple = Tuple {
            local_port: U16::new(self.local.port()),
            peer_port: U16::new(self.peer.port()),
            local,
            peer,
        };
        let opt0 = U64::new(self.options.opt0());
        let t4 = T4Open {
            opt0,
            filter: low_word(self.filter),
            opt2: U32::new(self.options.opt2()),
        };
        let t5 = T5Open {
            opt0,
            iss: U32::new(self.iss),
            opt2: U32::new(self.options.t5_opt2()),
            filter: U64::new(self.filter << sys::FILTER_TUPLE_S),
        };
        let t6 = T6Open::default();
        let parts = match chip {
            Chip::T4 => [tuple.as_bytes(), t4.as_bytes(), &[]],
            Chip::T5 => [tuple.as_bytes(), t5.as_bytes(), &[]],
            Chip::T6 => [tuple.as_bytes(), t5.as_bytes(), &t6],
        };
        let id = REPLY_QUEUE.put(self.options.rx_queue) | ATID.put(self.atid);
        WorkRequest::cpl(0, opcode, id, parts)
    }

    /// The request to the firmware, which opens only IPv4 connections.
    pub fn for_firmware(&self, modulation_queue: u8) -> Option<WorkRequest> {
        let (SocketAddr::V4(local), SocketAddr::V4(peer)) = (self.local, self.peer) else {
            return None;
        };
        let opt2 = self.options.opt2() | PACE.put(1u8) | MODULATION_QUEUE.put(modulation_queue);
        let request = FirmwareOpen {
            state_id: U32::new(TCP_STATE.put(TCP_SYN_SENT) | OWNER_ID.put(self.atid)),
            follow_up: U16::new(1 << sys::FW_OFLD_CONNECTION_WR_CPLRXDATAACK_S),
            window: U16::new(1),
            send_max: U32::new(self.iss),
            opt0: U64::new(self.options.opt0() | TCAM_BYPASS.put64(true)),
            opt2: U32::new(opt2),
            ..FirmwareOpen::between(local, peer, self.filter)
        };
        Some(request.finish(false))
    }
}

#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct Accept {
    opt2: U32,
    opt0: U64,
}

#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct T5Accept {
    iss: U32,
    reserved: U32,
}

assert_layout!(cpl_pass_accept_rpl = CplHeader, Accept);
assert_layout!(cpl_t5_pass_accept_rpl = CplHeader, Accept, T5Accept);

/// Has the adapter answer the SYN that it gave `tid`.
pub fn accept(chip: Chip, tid: u32, options: &Options, iss: u32) -> WorkRequest {
    let t5 = T5Accept {
        iss: U32::new(iss),
        reserved: U32::ZERO,
    };
    let (opt2, tail) = match chip {
        Chip::T4 => (options.opt2(), &[][..]),
        Chip::T5 | Chip::T6 => (options.t5_opt2(), t5.as_bytes()),
    };
    let body = Accept {
        opt2: U32::new(opt2),
        opt0: U64::new(options.opt0()),
    };
    let parts = [body.as_bytes(), tail, &[]];
    WorkRequest::cpl(tid, sys::CPL_PASS_ACCEPT_RPL, tid, parts)
}

/// The states in which the firmware can create a connection, numbered as in Linux.
pub(super) const TCP_SYN_SENT: u8 = 2;
pub(super) const TCP_SYN_RECEIVED: u8 = 3;

const AWAIT_CPL: Field = Field::flag(sys::FW_OFLD_CONNECTION_WR_CPL_S);
const TCP_STATE: Field = field!(FW_OFLD_CONNECTION_WR_T_STATE);
const PEER_SCALE: Field = field!(FW_OFLD_CONNECTION_WR_RCV_SCALE);
/// The atid or the stid.
const OWNER_ID: Field = field!(FW_OFLD_CONNECTION_WR_ASTID);

#[derive(Default, IntoBytes, Immutable)]
#[repr(C)]
struct FirmwareOpen {
    cookie: [u8; 8],
    reserved0: [u8; 16],
    // The entry of the lookup engine.
    version: U32,
    filter: U32,
    reserved1: U32,
    local_port: U16,
    peer_port: U16,
    peer: [u8; 4],
    local: [u8; 4],
    reserved2: [u8; 24],
    // The control block.
    state_id: U32,
    follow_up: U16,
    window: U16,
    receive_next: U32,
    send_max: U32,
    opt0: U64,
    opt2: U32,
    reserved3: [u8; 20],
}
assert_layout!(fw_ofld_connection_wr = WrHeader, FirmwareOpen);

impl FirmwareOpen {
    fn between(local: net::SocketAddrV4, peer: net::SocketAddrV4, filter: u64) -> Self {
        Self {
            filter: low_word(filter),
            local_port: U16::new(local.port()),
            peer_port: U16::new(peer.port()),
            peer: peer.ip().octets(),
            local: local.ip().octets(),
            ..Self::default()
        }
    }

    fn finish(&self, report: bool) -> WorkRequest {
        let len = size_of::<sys::fw_ofld_connection_wr>();
        let header = WrHeader::new(sys::FW_OFLD_CONNECTION_WR, WR_COMPLETE.put(report), 0, len);
        WorkRequest::join(&[header.as_bytes(), self.as_bytes()])
    }
}

/// Asks the firmware for a TID for an IPv4 SYN that the filter of listener `stid` caught.
///
/// The options are placeholders until [`accept`] sets them.
pub fn passive_by_firmware(
    syn: &Syn,
    stid: u32,
    filter: u64,
    rx_queue: u16,
    cookie: u64,
) -> Option<WorkRequest> {
    let (SocketAddr::V4(local), SocketAddr::V4(peer)) = (syn.local, syn.peer) else {
        return None;
    };
    let state_id = TCP_STATE.put(TCP_SYN_RECEIVED)
        | PEER_SCALE.put(syn.options.window_scale)
        | OWNER_ID.put(stid);
    let request = FirmwareOpen {
        cookie: cookie.to_ne_bytes(),
        version: U32::new(AWAIT_CPL.put(true)),
        state_id: U32::new(state_id),
        window: U16::new(syn.window),
        receive_next: U32::new(syn.sequence.wrapping_add(1)),
        opt0: U64::new(MTU_INDEX.put64(sys::MSS_IDX_M)),
        opt2: U32::new(RX_QUEUE.put(rx_queue)),
        ..FirmwareOpen::between(local, peer, filter)
    };
    Some(request.finish(true))
}
