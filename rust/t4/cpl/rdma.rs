// SPDX-License-Identifier: GPL-2.0

//! Requests that take a connection into RDMA mode and out of it.

use super::assert_layout;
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
        WR_UNIT, //
    }, //
};
use iwarp::mpa::{
    Rtr,
    Terminate, //
};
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

const LEN: usize = size_of::<sys::fw_ri_wr>();

/// All three requests have the length of the longest.
fn request(tid: u32, cookie: Option<u64>, body: &[u8], rtr: &[u8]) -> WorkRequest {
    let complete = WR_COMPLETE.put(cookie.is_some());
    let header = WrHeader::new(sys::FW_RI_INIT_WR, complete, tid, LEN);
    let cookie = cookie.unwrap_or_default().to_ne_bytes();
    let zeros = [0; LEN - size_of::<WrHeader>() - size_of::<u64>()];
    let padding = zeros.get(body.len().saturating_add(rtr.len())..);
    let padding = padding.unwrap_or_default();
    WorkRequest::join(&[header.as_bytes(), &cookie, body, rtr, padding])
}

#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct InitBody {
    kind: u8,
    role_rtr: u8,
    reserved0: [u8; 2],
    mpa: u8,
    capabilities: u8,
    posted_receives: U16,
    pd: U32,
    qp: U32,
    send_queue: U32,
    receive_queue: U32,
    send_cq: U32,
    receive_cq: U32,
    ord: U32,
    ird: U32,
    send_next: U32,
    receive_next: U32,
    rqt_size: U32,
    rqt_offset: U32,
    reserved1: U64,
}

/// An empty RDMA write or read, which agree in all but their last fields.
#[derive(Default, IntoBytes, Immutable)]
#[repr(C)]
struct RtrRequest {
    opcode: u8,
    reserved: [u8; 6],
    len16: u8,
    immediate: U64,
    words: [U32; 8],
}
assert_layout!(fw_ri_rdma_read_wr = RtrRequest);
assert_layout!(fw_ri_wr = WrHeader, u64, InitBody, RtrRequest);

impl RtrRequest {
    /// Nothing is transferred, so the stags and offsets need only be other than 0.
    fn new(rtr: Rtr) -> Self {
        let (opcode, words) = match rtr {
            // Length, sink stag, sink offset (two words), then an empty immediate payload.
            Rtr::Write => {
                let payload = sys::FW_RI_DATA_IMMD << 24;
                (sys::FW_RI_RDMA_WRITE_WR, [0, 1, 0, 1, payload, 0, 0, 0])
            }
            // Sink stag and offset, length, then source stag and offset.
            Rtr::Read => (sys::FW_RI_RDMA_READ_WR, [1, 0, 1, 0, 1, 0, 1, 0]),
        };
        Self {
            opcode: byte(opcode),
            len16: byte(count(size_of::<Self>() / WR_UNIT)),
            words: words.map(U32::new),
            ..Self::default()
        }
    }
}

const INITIATOR: Field = Field::flag(sys::FW_RI_WR_MPAREQBIT_S);
const RTR_TYPE: Field = field!(FW_RI_WR_P2PTYPE);

/// What binds a QP to a connection.
pub struct Init {
    /// The protection domain.
    pub pd: u32,
    /// The QP's number.
    pub qp: u32,
    /// The send queue's egress queue.
    pub send_queue: u32,
    /// The receive queue's egress queue, or the shared queue with its flag.
    pub receive_queue: u32,
    /// The CQ for sends.
    pub send_cq: u32,
    /// The CQ for receives.
    pub receive_cq: u32,
    /// The number of entries in the adapter's copy of the receive queue.
    pub rqt_size: u32,
    /// Where that copy is, from the start of its region.
    pub rqt_offset: u32,
    /// How many receives have been posted.
    pub posted_receives: u16,
    /// The QP may register memory and use stag 0.
    pub privileged: bool,
    /// The next sequence number to send.
    pub send_next: u32,
    /// The next sequence number to receive.
    pub receive_next: u32,
}

fn when(condition: bool, bits: u32) -> u32 {
    match condition {
        true => bits,
        false => 0,
    }
}

impl Init {
    /// The request that starts RDMA mode on `terms`, to be answered under `cookie`.
    pub fn request(&self, tid: u32, terms: &iwarp::mpa::Terms, cookie: u64) -> WorkRequest {
        let rtr_type = match terms.rtr {
            Some(Rtr::Write) => sys::FW_RI_INIT_P2PTYPE_RDMA_WRITE,
            Some(Rtr::Read) => sys::FW_RI_INIT_P2PTYPE_READ_REQ,
            None => sys::FW_RI_INIT_P2PTYPE_DISABLED,
        };
        let mpa = sys::FW_RI_MPA_IETF_ENABLE
            | when(terms.receive_markers, sys::FW_RI_MPA_RX_MARKER_ENABLE)
            | when(terms.send_markers, sys::FW_RI_MPA_TX_MARKER_ENABLE)
            | when(terms.crc, sys::FW_RI_MPA_CRC_ENABLE);
        let privileges = sys::FW_RI_QP_FAST_REGISTER_ENABLE | sys::FW_RI_QP_STAG0_ENABLE;
        let capabilities = sys::FW_RI_QP_RDMA_READ_ENABLE
            | sys::FW_RI_QP_RDMA_WRITE_ENABLE
            | sys::FW_RI_QP_BIND_ENABLE
            | when(self.privileged, privileges);
        let body = InitBody {
            kind: byte(sys::FW_RI_TYPE_INIT),
            role_rtr: byte(INITIATOR.put(terms.initiator) | RTR_TYPE.put(rtr_type)),
            reserved0: [0; 2],
            mpa: byte(mpa),
            capabilities: byte(capabilities),
            posted_receives: U16::new(self.posted_receives),
            pd: U32::new(self.pd),
            qp: U32::new(self.qp),
            send_queue: U32::new(self.send_queue),
            receive_queue: U32::new(self.receive_queue),
            send_cq: U32::new(self.send_cq),
            receive_cq: U32::new(self.receive_cq),
            ord: U32::new(terms.depths.ord.into()),
            ird: U32::new(terms.depths.ird.into()),
            send_next: U32::new(self.send_next),
            receive_next: U32::new(self.receive_next),
            rqt_size: U32::new(self.rqt_size),
            rqt_offset: U32::new(self.rqt_offset),
            reserved1: U64::ZERO,
        };
        let rtr = terms.rtr.filter(|_| terms.initiator);
        let rtr = rtr.map(RtrRequest::new).unwrap_or_default();
        request(tid, Some(cookie), body.as_bytes(), rtr.as_bytes())
    }
}

/// The request that ends RDMA mode, to be answered under `cookie`.
pub fn finish(tid: u32, cookie: u64) -> WorkRequest {
    request(tid, Some(cookie), &[byte(sys::FW_RI_TYPE_FINI)], &[])
}

#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct TerminateBody {
    kind: u8,
    reserved: [u8; 3],
    len: U32,
    message: [u8; 4],
}

/// The request that sends the peer a Terminate, with none of the offending headers.
pub fn terminate(tid: u32, cause: Terminate) -> WorkRequest {
    let message = [cause.layer_etype, cause.ecode, 0, 0];
    let body = TerminateBody {
        kind: byte(sys::FW_RI_TYPE_TERMINATE),
        reserved: [0; 3],
        len: U32::new(count(message.len())),
        message,
    };
    request(tid, None, body.as_bytes(), &[])
}
