// SPDX-License-Identifier: GPL-2.0

//! What all work requests that go through cxgb4's control and offload queues have in common.

use crate::{
    field::{
        concatenate,
        count, //
    },
    header::{
        fields,
        structs, //
    }, //
};
use zerocopy::{
    big_endian::{
        U32,
        U64, //
    },
    Immutable,
    IntoBytes, //
};

fields! {
    pub(crate) const FW_WR_OP = masked(24, 0xff);
    /// Asks the firmware for a reply.
    pub(crate) const FW_WR_COMPL = flag(21);
    pub(crate) const FW_WR_IMMDLEN = masked(0, 0xff);
    const FW_WR_FLOWID = bits(8, 20);
    const FW_WR_LEN16 = bits(0, 8);
}

structs! {
    /// `struct work_request_hdr`: the start of a request that carries a CPL or a ULP_TX command.
    pub(crate) struct WorkRequestHdr = work_request_hdr {
        wr_hi: U32,
        wr_mid: U32,
        wr_lo: U64,
    }
}

/// The flow id of a request that belongs to no connection, or to one that has no TID yet.
pub(crate) const NO_FLOWID: u32 = 0;

/// The unit of every `len16`, in bytes.
pub(crate) const LEN16_UNIT: usize = 16;

/// The `len16` of a request of `bytes` bytes.
#[inline]
pub(crate) fn len16(bytes: usize) -> u32 {
    count(bytes.div_ceil(LEN16_UNIT))
}

/// The second word of every work request, for one of `bytes` bytes.
#[inline]
pub(crate) fn flowid_len16(flowid: u32, bytes: usize) -> U32 {
    U32::new(FW_WR_FLOWID.put(flowid) | FW_WR_LEN16.put(len16(bytes)))
}

/// A finished work request, padded with zeros to a multiple of 16 bytes.
pub struct WorkRequest {
    bytes: [u8; Self::MAX_LEN],
    len: usize,
}

impl WorkRequest {
    /// The longest that cxgb4 copies into an offload queue.
    pub const MAX_LEN: usize = 256;

    /// Lays `parts` end to end. Every caller's are bounded by [`Self::MAX_LEN`].
    #[inline(always)]
    pub(crate) fn new(parts: &[&[u8]]) -> Self {
        let mut bytes = [0; Self::MAX_LEN];
        let len = concatenate(&mut bytes, parts).next_multiple_of(LEN16_UNIT);
        Self { bytes, len }
    }

    /// The request that is just one structure.
    #[inline(always)]
    pub(crate) fn of(wr: &(impl IntoBytes + Immutable)) -> Self {
        Self::new(&[wr.as_bytes()])
    }

    /// The request as the adapter is to see it.
    pub fn as_bytes(&self) -> &[u8] {
        self.bytes.get(..self.len).unwrap_or_default()
    }
}
