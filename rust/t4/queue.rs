// SPDX-License-Identifier: GPL-2.0

//! The sizes of rings and of RQTs, and the status page at the end of each ring.

use crate::header::{
    constants,
    structs, //
};
use zerocopy::big_endian::{
    U16,
    U32, //
};

constants! {
    /// The bytes of a slot, which is the unit of an egress ring and of its pidx.
    pub const T4_EQ_ENTRY_SIZE: usize = 64;
    /// The slots that are set aside for each WQE of an SQ.
    pub const T4_SQ_NUM_SLOTS: u16 = 5;
    /// The slots that are set aside for each WQE of an RQ or SRQ.
    pub const T4_RQ_NUM_SLOTS: u16 = 2;
}

/// The most slots or CQEs of any ring, with its status page.
pub const MAX_RING: u32 = 65520;

/// The most entries of an RQT, the table in which the adapter keeps the receives it has fetched.
pub const MAX_RQT_ENTRIES: u32 = 8192;

/// The fewest entries of an RQT, whose size is a power of two.
pub const MIN_RQT_ENTRIES: u32 = 16;

structs! {
    /// `struct t4_status_page`. The adapter owns its first 8 bytes, and the host the rest.
    pub struct T4StatusPage = t4_status_page {
        rsvd1: U32,
        rsvd2: U16,
        qid: U16,
        cidx: U16,
        pidx: U16,
        qp_err: u8,
        db_off: u8,
        pad: [u8; 2],
        host_wq_pidx: u16,
        host_cidx: u16,
        host_pidx: u16,
        pad2: u16,
        srqidx: u32,
    }
}

/// The offsets of those fields of [`T4StatusPage`] that the driver shares with `libcxgb4`.
pub mod status_page {
    use super::T4StatusPage;
    use core::mem::offset_of;

    /// A byte: a QP has failed, and the library is to flush it.
    pub const QP_ERR: usize = offset_of!(T4StatusPage, qp_err);
    /// A byte: the library is to leave ringing this QP's doorbells to the kernel.
    pub const DB_OFF: usize = offset_of!(T4StatusPage, db_off);
    /// 16 bits: the slot at which the library will put its next WQE.
    pub const HOST_WQ_PIDX: usize = offset_of!(T4StatusPage, host_wq_pidx);
    /// 32 bits: the RQT index of an SRQ's receive that the library is to flush.
    pub const SRQIDX: usize = offset_of!(T4StatusPage, srqidx);
}
