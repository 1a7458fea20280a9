// SPDX-License-Identifier: GPL-2.0

//! What the driver tells `libcxgb4`. The names are those of `include/uapi/rdma/cxgb4-abi.h`.

#![expect(missing_docs)]

use core::mem::offset_of;
use kernel::prelude::*;
use zerocopy_derive::{
    Immutable,
    IntoBytes, //
};

pub const DRIVER_ID: u32 = sys::RDMA_DRIVER_CXGB4;
pub const VERSION: u32 = sys::C4IW_UVERBS_ABI_VERSION;

pub const CQ_LONG_ENTRIES: u32 = sys::C4IW_64B_CQE;
pub const QP_ONCHIP: u32 = sys::C4IW_QPF_ONCHIP;
pub const QP_WRITE_WITH_IMMEDIATE: u32 = sys::C4IW_QPF_WRITE_W_IMM;

/// A library that passes less than this when it creates a CQ knows only 32-byte entries.
pub const CREATE_CQ_INPUT: usize = size_of::<sys::c4iw_create_cq>();

/// A library that has less room than this for [`ContextResponse`] knows no status page.
pub const STATUS_PAGE_OUTPUT: usize = offset_of!(ContextResponse, reserved);

macro_rules! responses {
    ($($name:ident = $raw:ident { $($field:ident: $type:ty),* })*) => {$(
        #[derive(Default, Immutable, IntoBytes)]
        #[repr(C)]
        pub struct $name {
            $(pub $field: $type,)*
        }

        static_assert!(size_of::<$name>() == size_of::<sys::$raw>());
        $(static_assert!(offset_of!($name, $field) == offset_of!(sys::$raw, $field));)*
    )*};
}

responses! {
    ContextResponse = c4iw_alloc_ucontext_resp {
        status_page_key: u64, status_page_size: u32, reserved: u32
    }
    PdResponse = c4iw_alloc_pd_resp { pdid: u32 }
    CqResponse = c4iw_create_cq_resp {
        key: u64, gts_key: u64, memsize: u64, cqid: u32, size: u32, qid_mask: u32, flags: u32
    }
    QpResponse = c4iw_create_qp_resp {
        ma_sync_key: u64, sq_key: u64, rq_key: u64, sq_db_gts_key: u64, rq_db_gts_key: u64,
        sq_memsize: u64, rq_memsize: u64, sqid: u32, rqid: u32, sq_size: u32, rq_size: u32,
        qid_mask: u32, flags: u32
    }
    SrqResponse = c4iw_create_srq_resp {
        srq_key: u64, srq_db_gts_key: u64, srq_memsize: u64, srqid: u32, srq_size: u32,
        rqt_abs_idx: u32, qid_mask: u32, flags: u32, reserved: u32
    }
}

/// The start of the page that every user of a device can read.
#[derive(Default, IntoBytes)]
#[repr(C)]
pub struct DeviceStatus {
    /// Not zero while users must leave ringing doorbells to the kernel.
    pub db_off: u8,
    pub write_cmpl_supported: u8,
    pub reserved: [u8; 6],
    pub qp_start: u64,
    pub qp_size: u64,
    pub cq_start: u64,
    pub cq_size: u64,
}

/// Offsets in the status entry at the end of each ring.
pub mod ring_status {
    /// A byte: a queue pair has failed, and the library is to flush it.
    pub const ERROR: usize = 12;
    /// A byte: the library is to leave ringing this queue pair's doorbells to the kernel.
    pub const DOORBELLS_OFF: usize = 13;
    /// 16 bits: the slot at which the library will put its next request.
    pub const PRODUCER: usize = 16;
    /// 32 bits: the table index of a shared receive that the library is to flush.
    pub const SRQ_INDEX: usize = 24;
}
