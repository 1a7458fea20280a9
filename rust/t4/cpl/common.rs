// SPDX-License-Identifier: GPL-2.0

//! What all CPLs share: the word `ot` with the opcode and the TID, and the `FW_TP_WR` that carries
//! a CPL to the adapter.

use crate::{
    field::{
        count,
        Field, //
    },
    header::{
        constants,
        fields, //
    },
    work_request::{
        flowid_len16,
        WorkRequestHdr,
        FW_WR_IMMDLEN,
        FW_WR_OP, //
    }, //
};
use zerocopy::{
    big_endian::{
        U32,
        U64, //
    },
    FromBytes, //
};

constants! {
    const FW_TP_WR: u8 = 0x05;
}

fields! {
    const CPL_OPCODE = bits(24, 8);
    /// Where an active open has its atid in the place of a TID.
    pub(super) const TID_TID = masked(0, 0x3fff);
    /// Above the atid: the ingress queue for the answer to the open.
    pub(super) const TID_QID = masked(14, 0x3ff);
}

/// The rest of `ot`, which the header's `GET_TID` reads.
const TID: Field = Field::bits(0, 24);

/// The `ot` of a CPL to the adapter.
#[inline]
pub(super) fn opcode_tid(opcode: u8, tid: u32) -> U32 {
    U32::new(CPL_OPCODE.put(opcode) | TID.put(tid))
}

/// The TID, or the stid, in the `ot` of a CPL from the adapter.
#[inline]
pub(super) fn get_tid(ot: U32) -> u32 {
    TID.get(ot)
}

/// The `wr` of the CPL `T`: a `FW_TP_WR` whose immediate data is the rest of `T`.
#[inline]
pub(super) fn fw_tp_wr<T>(flowid: u32) -> WorkRequestHdr {
    let immdlen = size_of::<T>().saturating_sub(size_of::<WorkRequestHdr>());
    WorkRequestHdr {
        wr_hi: U32::new(FW_WR_OP.put(FW_TP_WR) | FW_WR_IMMDLEN.put(count(immdlen))),
        wr_mid: flowid_len16(flowid, size_of::<T>()),
        wr_lo: U64::ZERO,
    }
}

/// Reads a `T` from the start of `bytes`, unless they are too few.
#[inline]
pub(super) fn read<T: FromBytes>(bytes: &[u8]) -> Option<T> {
    T::read_from_prefix(bytes).ok().map(|(value, _)| value)
}

/// The bytes that follow the `T` at the start of `bytes`.
#[inline]
pub(super) fn after<T>(bytes: &[u8]) -> &[u8] {
    bytes.get(size_of::<T>()..).unwrap_or_default()
}
