// SPDX-License-Identifier: GPL-2.0

//! What all work requests that go through cxgb4's queues have in common.

use super::field::Field;
use crate::field;
use zerocopy::byteorder::big_endian::U32;
use zerocopy_derive::{
    Immutable,
    IntoBytes, //
};

pub(crate) const WR_OP: Field = field!(FW_WR_OP);
pub(crate) const WR_COMPLETE: Field = Field::flag(sys::FW_WR_COMPL_S);
pub(crate) const WR_IMMEDIATE_LEN: Field = field!(FW_WR_IMMDLEN);
pub(crate) const WR_FLOW: Field = Field::new(sys::FW_WR_FLOWID_S, 0xf_ffff);
pub(crate) const WR_LEN16: Field = Field::new(sys::FW_WR_LEN16_S, 0xff);

/// Work requests are a whole number of these.
pub(crate) const WR_UNIT: usize = 16;

/// The first two words of every work request.
#[derive(IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct WrHeader {
    op: U32,
    flow_len: U32,
}

impl WrHeader {
    /// The header of a request of `len` bytes in all; `rest` is the rest of the first word.
    pub(crate) fn new(op: u32, rest: u32, flow: u32, len: usize) -> Self {
        Self {
            op: U32::new(WR_OP.put(op) | rest),
            flow_len: U32::new(WR_FLOW.put(flow) | WR_LEN16.put(count(len.div_ceil(WR_UNIT)))),
        }
    }
}

/// A length within a work request, which is far below the limit of the type.
pub(crate) fn count(len: usize) -> u32 {
    (u32::try_from(len).inspect_err(|_| field::misfit())).unwrap_or(0)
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
    pub(crate) fn join(parts: &[&[u8]]) -> Self {
        let mut bytes = [0; Self::MAX_LEN];
        let mut len: usize = 0;
        for part in parts {
            let end = len.saturating_add(part.len());
            if let Some(room) = bytes.get_mut(len..end) {
                room.copy_from_slice(part);
                len = end;
            } else {
                field::misfit();
            }
        }
        let len = len.next_multiple_of(WR_UNIT);
        Self { bytes, len }
    }

    /// The request as the adapter is to see it.
    pub fn as_bytes(&self) -> &[u8] {
        self.bytes.get(..self.len).unwrap_or_default()
    }
}
