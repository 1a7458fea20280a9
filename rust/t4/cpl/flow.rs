// SPDX-License-Identifier: GPL-2.0

//! Requests about a TCP connection that the adapter has made.

use super::{
    assert_layout,
    CplHeader, //
};
use crate::{
    field::{
        byte,
        Field, //
    },
    request::{
        count,
        WorkRequest,
        WrHeader,
        WR_COMPLETE,
        WR_IMMEDIATE_LEN, //
    }, //
};
use kernel::prelude::*;
use zerocopy::byteorder::big_endian::{
    U16,
    U32, //
};
use zerocopy_derive::{
    Immutable,
    IntoBytes, //
};

#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct Parameter {
    mnemonic: u8,
    reserved: [u8; 3],
    value: U32,
}
assert_layout!(fw_flowc_mnemval = Parameter);
assert_layout!(fw_flowc_wr = WrHeader);

fn parameter(mnemonic: u32, value: impl Into<u32>) -> Parameter {
    Parameter {
        mnemonic: byte(mnemonic),
        reserved: [0; 3],
        value: U32::new(value.into()),
    }
}

const FUNCTION: Field = Field::new(sys::FW_PFVF_CMD_PFN_S, 0x7);
const PARAMETER_COUNT: Field = Field::new(sys::FW_FLOWC_WR_NPARAMS_S, 0xff);

/// Where a connection runs.
pub struct Place {
    /// The PCI function.
    pub function: u32,
    /// The channel to send on.
    pub channel: u8,
    /// The ingress queue for the connection's messages.
    pub rx_queue: u16,
}

impl Place {
    /// A FLOWC request with these parameters, and then `others`.
    fn flowc(&self, tid: u32, others: &[Parameter]) -> WorkRequest {
        let own = [
            parameter(sys::FW_FLOWC_MNEM_PFNVFN, FUNCTION.put(self.function)),
            parameter(sys::FW_FLOWC_MNEM_CH, self.channel),
            parameter(sys::FW_FLOWC_MNEM_PORT, self.channel),
            parameter(sys::FW_FLOWC_MNEM_IQID, self.rx_queue),
        ];
        let parameters = own.len().saturating_add(others.len());
        let body = parameters.saturating_mul(size_of::<Parameter>());
        let len = body.saturating_add(size_of::<WrHeader>());
        let first = PARAMETER_COUNT.put(count(parameters));
        let header = WrHeader::new(sys::FW_FLOWC_WR, first, tid, len);
        WorkRequest::join(&[header.as_bytes(), own.as_bytes(), others.as_bytes()])
    }

    /// The request that precedes an abort in the handshake, when no sequence numbers are known.
    pub fn request_for_abort(&self, tid: u32) -> WorkRequest {
        const TOKEN_SIZE: u32 = 512;
        let sizes = [sys::FW_FLOWC_MNEM_SNDBUF, sys::FW_FLOWC_MNEM_MSS];
        self.flowc(tid, &sizes.map(|size| parameter(size, TOKEN_SIZE)))
    }
}

/// What the firmware must know of a connection before anything else is sent on it.
pub struct Flow {
    /// Where it runs.
    pub place: Place,
    /// The next sequence number to send.
    pub send_next: u32,
    /// The next sequence number to receive.
    pub receive_next: u32,
    /// The send window in bytes.
    pub send_window: u32,
    /// The payload of a full segment.
    pub mss: u16,
    /// The peer's window scale.
    pub peer_scale: u8,
    /// The priority in the VLAN tag, if there is a tag.
    pub vlan_priority: Option<u8>,
}

impl Flow {
    /// The request for the connection `tid`.
    pub fn request(&self, tid: u32) -> WorkRequest {
        let class = self.vlan_priority.unwrap_or_default();
        let all = [
            parameter(sys::FW_FLOWC_MNEM_SNDNXT, self.send_next),
            parameter(sys::FW_FLOWC_MNEM_RCVNXT, self.receive_next),
            parameter(sys::FW_FLOWC_MNEM_SNDBUF, self.send_window),
            parameter(sys::FW_FLOWC_MNEM_MSS, self.mss),
            parameter(sys::FW_FLOWC_MNEM_RCV_SCALE, self.peer_scale),
            parameter(sys::FW_FLOWC_MNEM_SCHEDCLASS, class),
        ];
        let [untagged @ .., _] = &all;
        match self.vlan_priority {
            Some(_) => self.place.flowc(tid, &all),
            None => self.place.flowc(tid, untagged),
        }
    }
}

#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct DataHeader {
    wr: WrHeader,
    len: U32,
    flags: U32,
}
assert_layout!(fw_ofld_tx_data_wr = DataHeader);

const FLUSH: Field = Field::flag(sys::FW_OFLD_TX_DATA_WR_FLUSH_S);
const SHOVE: Field = Field::flag(sys::FW_OFLD_TX_DATA_WR_SHOVE_S);
assert_layout!(ulptx_sgl = [U32; 4]);

/// The most bytes that a request can hold itself. cxgb4 gives a longer one a gather list.
const MAX_IMMEDIATE: usize = sys::FW_WR_IMMDLEN_M as usize;
kernel::static_assert!(
    MAX_IMMEDIATE.saturating_add(size_of::<DataHeader>()) == sys::MAX_OFFLOAD_REQUEST
);
/// The most that fit a [`WorkRequest`].
const MAX_WHOLE: usize = WorkRequest::MAX_LEN - size_of::<DataHeader>();

/// How bytes are sent outside RDMA mode.
#[expect(clippy::large_enum_variant)]
pub enum Send {
    /// By this request, which holds them.
    Whole(WorkRequest),
    /// By this header, with the bytes after it and no padding.
    Header([u8; size_of::<DataHeader>()]),
}

/// The request that sends `data`, pushes it out and has it acknowledged.
pub fn send(tid: u32, data: &[u8]) -> Send {
    let (immediate, body) = match data.len() {
        len @ ..=MAX_IMMEDIATE => (len, len),
        _ => (0, size_of::<sys::ulptx_sgl>()),
    };
    let first = WR_COMPLETE.put(true) | WR_IMMEDIATE_LEN.put(count(immediate));
    let len = body.saturating_add(size_of::<DataHeader>());
    let header = DataHeader {
        wr: WrHeader::new(sys::FW_OFLD_TX_DATA_WR, first, tid, len),
        len: U32::new(count(data.len())),
        flags: U32::new(FLUSH.put(true) | SHOVE.put(true)),
    };
    if data.len() <= MAX_WHOLE {
        Send::Whole(WorkRequest::join(&[header.as_bytes(), data]))
    } else {
        Send::Header(zerocopy::transmute!(header))
    }
}

const MAX_CREDITS: u32 = 0x3ff_ffff;
const CREDITS: Field = Field::new(sys::RX_CREDITS_S, MAX_CREDITS);
const FORCE_ACK: Field = Field::flag(sys::RX_FORCE_ACK_S);
const DELAYED_ACK_MODE: Field = field!(RX_DACK_MODE);
const DELAYED_ACK_CHANGE: Field = Field::flag(sys::RX_DACK_CHANGE_S);
assert_layout!(cpl_rx_data_ack = CplHeader, U32);

/// Opens the receive window by `credits` bytes.
pub fn return_credits(tid: u32, credits: u32, delayed_ack_mode: u32) -> WorkRequest {
    let word = CREDITS.put(credits.min(MAX_CREDITS))
        | FORCE_ACK.put(true)
        | DELAYED_ACK_CHANGE.put(true)
        | DELAYED_ACK_MODE.put(delayed_ack_mode);
    WorkRequest::for_tid(sys::CPL_RX_DATA_ACK, tid, &U32::new(word))
}

assert_layout!(cpl_close_con_req = CplHeader, U32);

/// Sends a FIN.
pub fn close(tid: u32) -> WorkRequest {
    WorkRequest::for_tid(sys::CPL_CLOSE_CON_REQ, tid, &U32::ZERO)
}

#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct Abort {
    reserved0: [u8; 4],
    nothing_sent: u8,
    command: u8,
    reserved1: [u8; 6],
}
assert_layout!(cpl_abort_req = CplHeader, Abort);
assert_layout!(cpl_abort_rpl = CplHeader, Abort);

fn abort_message(opcode: u32, tid: u32, command: u32, nothing_sent: bool) -> WorkRequest {
    let body = Abort {
        reserved0: [0; 4],
        nothing_sent: nothing_sent.into(),
        command: byte(command),
        reserved1: [0; 6],
    };
    WorkRequest::for_tid(opcode, tid, &body)
}

/// Aborts the connection, with a reset unless its peer cannot be reached.
///
/// `in_handshake` says that the adapter has not reported it as established.
pub fn abort(tid: u32, reset: bool, in_handshake: bool) -> WorkRequest {
    let command = match reset {
        true => sys::CPL_ABORT_SEND_RST,
        false => sys::CPL_ABORT_NO_RST,
    };
    abort_message(sys::CPL_ABORT_REQ, tid, command, in_handshake)
}

/// Acknowledges the adapter's abort.
pub fn acknowledge_abort(tid: u32) -> WorkRequest {
    abort_message(sys::CPL_ABORT_RPL, tid, sys::CPL_ABORT_NO_RST, false)
}

kernel::static_assert!(sys::QUEUENO_S == 0);
assert_layout!(cpl_get_tcb = CplHeader, [U16; 2]);

/// Has the connection's control block sent to `rx_queue`.
pub fn read_tcb(tid: u32, rx_queue: u16) -> WorkRequest {
    WorkRequest::for_tid(sys::CPL_GET_TCB, tid, &[U16::new(rx_queue), U16::ZERO])
}
