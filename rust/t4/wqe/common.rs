// SPDX-License-Identifier: GPL-2.0

//! What all WQEs share: their flags and `wrid`, the ring that takes them, and their errors.

use crate::{
    header::constants,
    work_request::LEN16_UNIT, //
};

constants! {
    /// The adapter writes a CQE on success too.
    pub const FW_RI_COMPLETION_FLAG: u8 = 0x01;
    /// The peer's consumer is woken.
    pub const FW_RI_SOLICITED_EVENT_FLAG: u8 = 0x04;
    /// Earlier reads finish first.
    pub const FW_RI_READ_FENCE_FLAG: u8 = 0x08;
    /// All earlier WQEs finish first.
    pub const FW_RI_LOCAL_FENCE_FLAG: u8 = 0x10;
}

/// The ring that a WQE is written into, in flits: 8 bytes, as they are to be in memory.
pub trait WqeWriter {
    /// Writes the start of a WQE. It is at most a slot, so it cannot reach the end of the ring.
    fn start<const N: usize>(&mut self, flits: [u64; N]);

    /// Appends a flit, at the start of the ring if the end has been reached.
    fn push(&mut self, flit: u64);
}

/// What the caller chooses of the first flit of a WQE.
#[derive(Clone, Copy, Debug)]
pub struct WqeHeader {
    /// The WQE's index in its queue. The adapter only copies it to the CQE, so it stays in the
    /// host's byte order.
    pub wrid: u16,
    /// `FW_RI_*_FLAG` bits.
    pub flags: u8,
}

/// The peer's memory that an RDMA read or write names.
#[derive(Clone, Copy, Debug)]
pub struct TaggedBuffer {
    /// The peer's stag.
    pub stag: u32,
    /// The tagged offset.
    pub to: u64,
}

/// Why a WQE was not written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WqeError {
    /// It has no room for so many SGEs or pages (`EINVAL`).
    TooManyEntries,
    /// It has no room for so much inline data, or its length needs over 32 bits (`EMSGSIZE`).
    TooLong,
}

#[cfg(not(feature = "host"))]
impl From<WqeError> for kernel::error::Error {
    #[inline]
    fn from(error: WqeError) -> Self {
        match error {
            WqeError::TooManyEntries => kernel::error::code::EINVAL,
            WqeError::TooLong => abstractions::compat::errors::EMSGSIZE,
        }
    }
}

/// The `len16` of a WQE of `bytes` bytes. A WQE has at most five slots, so this fits a byte.
#[inline(always)]
pub(super) fn len16(bytes: usize) -> u8 {
    (bytes.wrapping_add(LEN16_UNIT - 1) / LEN16_UNIT).to_le_bytes()[0]
}
