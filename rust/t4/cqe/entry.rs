// SPDX-License-Identifier: GPL-2.0

//! The layout of a CQE, and what its fields say. A flit is 8 bytes, as in the headers.

use super::codes::{
    Opcode,
    Status, //
};
use crate::header::{
    fields,
    structs, //
};
use core::mem::offset_of;
use zerocopy::{
    big_endian::{
        U32,
        U64, //
    },
    transmute, //
};
use zerocopy_derive::{
    FromBytes,
    Immutable,
    IntoBytes, //
};

fields! {
    // In `header`.
    const CQE_QPID = masked(12, 0xf_ffff);
    const CQE_SWCQE = masked(11, 0x1);
    const CQE_STATUS = masked(5, 0x1f);
    const CQE_TYPE = masked(4, 0x1);
    const CQE_OPCODE = masked(0, 0xf);
}

structs! {
    /// `struct t4_cqe`: a whole entry of the ring. Old libraries use entries of half this size.
    pub struct T4Cqe = t4_cqe {
        header: U32,
        len: U32,
        u: [u8; 24],
        reserved: [U64; 3],
        /// The generation bit and the time. The adapter writes this flit last.
        bits_type_ts: U64,
    }

    /// `t4_cqe.u.scqe`: for a WQE of the SQ.
    struct Scqe = t4_cqe__bindgen_ty_1__bindgen_ty_2 {
        stag: U32,
        nada2: u16,
        cidx: u16,
    }

    /// `t4_cqe.u.srcqe`: for a receive. Without an SRQ only `stag` and `msn`, which are `u.rcqe`,
    /// mean anything.
    struct Srcqe = t4_cqe__bindgen_ty_1__bindgen_ty_4 {
        stag: U32,
        msn: U32,
        reserved: U32,
        abs_rqe_idx: U32,
    }

    /// `t4_cqe.u.imm_data_rcqe`: for a receive that an RDMA write with immediate data has used.
    struct ImmDataRcqe = t4_cqe__bindgen_ty_1__bindgen_ty_5 {
        mo: U32,
        msn: U32,
        iw_imm_data: [[u8; 4]; 2],
    }
}

/// The flits of a [`T4Cqe`].
pub const CQE_FLITS: usize = size_of::<T4Cqe>() / 8;

/// Which of them is `bits_type_ts`.
pub const BITS_TYPE_TS_FLIT: usize = offset_of!(T4Cqe, bits_type_ts) / 8;

/// The bits of `bits_type_ts` that are the time, in cycles of the adapter's clock.
pub const CQE_TS_M: u64 = (1 << 60) - 1;

#[cfg(not(feature = "host"))]
const _: () = assert!(CQE_TS_M == cxgb4_sys::CQE_TS_M);

/// The stag that the ready-to-receive read of a new connection names.
const RTR_STAG: u32 = 1;

/// `CQE_TYPE`: the direction of the operation that a CQE is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CqeType {
    /// It was coming in.
    Rq = 0,
    /// It was going out.
    Sq = 1,
}

/// Which WQE a CQE completes. That follows from its type and its opcode together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CqeKind {
    /// The WQE of the SQ at [`Cqe::cidx`].
    SqWqe,
    /// The oldest read of the SQ that has had no response.
    ReadResp,
    /// A WQE of the RQ or the SRQ.
    RqWqe,
    /// None: a read or write of the peer's has failed.
    PeerAccess,
    /// None: it is about the connection, such as a Terminate or the ready-to-receive message.
    Connection,
}

/// The first three flits of a [`T4Cqe`]. They hold all that is used, so a poll reads no more.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Cqe {
    header: U32,
    len: U32,
    u: [u64; 2],
}

const _: () = {
    assert!(offset_of!(Cqe, header) == offset_of!(T4Cqe, header));
    assert!(offset_of!(Cqe, len) == offset_of!(T4Cqe, len));
    assert!(offset_of!(Cqe, u) == offset_of!(T4Cqe, u));
};

impl Cqe {
    /// Takes the flits as they are in memory.
    #[inline(always)]
    pub fn from_flits(flits: [u64; 3]) -> Self {
        transmute!(flits)
    }

    /// Returns the flits as they are in memory.
    #[inline(always)]
    pub fn flits(self) -> [u64; 3] {
        transmute!(self)
    }

    /// The `header` of a CQE that the driver has made up.
    pub fn software_header(qpid: u32, cqe_type: CqeType, opcode: Opcode, status: Status) -> u32 {
        CQE_QPID.put(qpid)
            | CQE_SWCQE.put(true)
            | CQE_STATUS.put(status.0)
            | CQE_TYPE.put(cqe_type as u32)
            | CQE_OPCODE.put(opcode.0)
    }

    /// The word with the QP, the status, the type and the opcode.
    #[inline]
    pub fn header(&self) -> u32 {
        self.header.get()
    }

    /// The QP's number.
    #[inline]
    pub fn qpid(&self) -> u32 {
        CQE_QPID.get(self.header)
    }

    /// How the operation went.
    #[inline]
    pub fn status(&self) -> Status {
        Status(CQE_STATUS.get8(self.header))
    }

    /// The operation's direction.
    #[inline]
    pub fn cqe_type(&self) -> CqeType {
        if CQE_TYPE.is_set(self.header) {
            CqeType::Sq
        } else {
            CqeType::Rq
        }
    }

    /// The operation.
    #[inline]
    pub fn opcode(&self) -> Opcode {
        Opcode(CQE_OPCODE.get8(self.header))
    }

    /// The bytes that were received.
    #[inline]
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> u32 {
        self.len.get()
    }

    #[inline]
    fn srcqe(&self) -> Srcqe {
        transmute!(self.u)
    }

    /// The stag that was invalidated, written to or refused.
    #[inline]
    pub fn stag(&self) -> u32 {
        self.srcqe().stag.get()
    }

    /// The sequence number of a received message. The adapter checks only its low four bits.
    #[inline]
    pub fn msn(&self) -> u32 {
        self.srcqe().msn.get()
    }

    /// Where an SRQ's receive is, counted in entries from the start of the memory for RQTs.
    #[inline]
    pub fn abs_rqe_idx(&self) -> u32 {
        self.srcqe().abs_rqe_idx.get()
    }

    /// The `wrid` of the SQ's WQE, which is its index in the SQ.
    #[inline]
    pub fn cidx(&self) -> u16 {
        let scqe: Scqe = transmute!(self.u[0]);
        scqe.cidx
    }

    /// The data of an RDMA write with immediate data.
    #[inline]
    pub fn imm_data32(&self) -> [u8; 4] {
        let rcqe: ImmDataRcqe = transmute!(self.u);
        rcqe.iw_imm_data[0]
    }

    /// Whether a plain send has succeeded in the direction `cqe_type`, found by one comparison.
    #[inline]
    pub fn is_successful_send(&self, cqe_type: CqeType) -> bool {
        let mask = CQE_STATUS.put(CQE_STATUS.mask)
            | CQE_TYPE.put(CQE_TYPE.mask)
            | CQE_OPCODE.put(CQE_OPCODE.mask);
        let wanted = CQE_STATUS.put(Status::SUCCESS.0)
            | CQE_TYPE.put(cqe_type as u32)
            | CQE_OPCODE.put(Opcode::SEND.0);
        self.header() & mask == wanted
    }

    /// Which WQE this completes.
    #[inline]
    pub fn kind(&self) -> CqeKind {
        match self.cqe_type() {
            CqeType::Sq => match self.opcode() {
                Opcode::TERMINATE => CqeKind::Connection,
                Opcode::READ_RESP => CqeKind::PeerAccess,
                _ => CqeKind::SqWqe,
            },
            CqeType::Rq => match self.opcode() {
                Opcode::RDMA_WRITE | Opcode::READ_REQ => CqeKind::PeerAccess,
                Opcode::READ_RESP if self.stag() != RTR_STAG => CqeKind::ReadResp,
                Opcode::SEND
                | Opcode::SEND_WITH_INV
                | Opcode::SEND_WITH_SE
                | Opcode::SEND_WITH_SE_INV
                | Opcode::WRITE_IMMEDIATE => CqeKind::RqWqe,
                _ => CqeKind::Connection,
            },
        }
    }
}
