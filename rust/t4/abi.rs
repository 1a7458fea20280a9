// SPDX-License-Identifier: GPL-2.0

//! What the driver and `libcxgb4` tell each other, as `include/uapi/rdma/cxgb4-abi.h` has it.

use crate::header::{
    constants,
    structs, //
};
use core::mem::offset_of;

constants! {
    /// The id by which the RDMA core and its users know the driver.
    pub const RDMA_DRIVER_CXGB4: u32 = 4;
    /// The version of this interface.
    pub const C4IW_UVERBS_ABI_VERSION: u32 = 3;
    /// In [`CreateCqResp::flags`]: a CQE has 64 bytes, and not 32.
    pub const C4IW_64B_CQE: u32 = 1;
    /// In [`CreateQpResp::flags`]: the SQ is in the adapter's memory.
    pub const C4IW_QPF_ONCHIP: u32 = 1;
    /// In [`CreateQpResp::flags`]: the firmware can do RDMA writes with immediate data.
    pub const C4IW_QPF_WRITE_W_IMM: u32 = 2;
}

/// A library that has less room than this for [`AllocUcontextResp`] knows no status page.
pub const STATUS_PAGE_OUTPUT: usize = offset_of!(AllocUcontextResp, reserved);

structs! {
    /// `struct c4iw_alloc_ucontext_resp`.
    #[derive(Default)]
    pub struct AllocUcontextResp = c4iw_alloc_ucontext_resp {
        status_page_key: u64,
        status_page_size: u32,
        reserved: u32,
    }

    /// `struct c4iw_alloc_pd_resp`.
    pub struct AllocPdResp = c4iw_alloc_pd_resp {
        pdid: u32,
    }

    /// `struct c4iw_create_cq`. A library that passes less than this knows only 32-byte CQEs.
    pub struct CreateCq = c4iw_create_cq {
        flags: u32,
        reserved: u32,
    }

    /// `struct c4iw_create_cq_resp`.
    #[derive(Default)]
    pub struct CreateCqResp = c4iw_create_cq_resp {
        key: u64,
        gts_key: u64,
        memsize: u64,
        cqid: u32,
        size: u32,
        qid_mask: u32,
        flags: u32,
    }

    /// `struct c4iw_create_qp_resp`.
    #[derive(Default)]
    pub struct CreateQpResp = c4iw_create_qp_resp {
        ma_sync_key: u64,
        sq_key: u64,
        rq_key: u64,
        sq_db_gts_key: u64,
        rq_db_gts_key: u64,
        sq_memsize: u64,
        rq_memsize: u64,
        sqid: u32,
        rqid: u32,
        sq_size: u32,
        rq_size: u32,
        qid_mask: u32,
        flags: u32,
    }

    /// `struct c4iw_create_srq_resp`.
    #[derive(Default)]
    pub struct CreateSrqResp = c4iw_create_srq_resp {
        srq_key: u64,
        srq_db_gts_key: u64,
        srq_memsize: u64,
        srqid: u32,
        srq_size: u32,
        rqt_abs_idx: u32,
        qid_mask: u32,
        flags: u32,
        reserved: u32,
    }

    /// `struct t4_dev_status_page` of `t4.h`: the page that every user of a device can read.
    #[derive(Default)]
    pub struct T4DevStatusPage = t4_dev_status_page {
        /// Not zero while users must leave ringing doorbells to the kernel.
        db_off: u8,
        write_cmpl_supported: u8,
        pad2: u16,
        pad3: u32,
        qp_start: u64,
        qp_size: u64,
        cq_start: u64,
        cq_size: u64,
    }
}
