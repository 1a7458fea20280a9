// SPDX-License-Identifier: GPL-2.0

//! WQEs: the work requests of SQs, RQs and SRQs, which are written straight into their ring.
//!
//! Each function is named after the structure that it writes. It checks its arguments before it
//! writes anything, and writes a whole number of 16-byte units. The caller holds the queue's lock.

mod common;
mod fr_nsmr;
mod inv_lstag;
mod payload;
mod rdma_read;
mod rdma_write;
mod recv;
mod send;

pub use common::{
    TaggedBuffer,
    WqeError,
    WqeHeader,
    WqeWriter,
    FW_RI_COMPLETION_FLAG,
    FW_RI_LOCAL_FENCE_FLAG,
    FW_RI_READ_FENCE_FLAG,
    FW_RI_SOLICITED_EVENT_FLAG, //
};
pub use fr_nsmr::{
    fw_ri_fr_nsmr_tpte_wr,
    fw_ri_fr_nsmr_wr_dsgl,
    fw_ri_fr_nsmr_wr_immd,
    pbl_bytes,
    FastRegistration,
    MAX_TPTE_WR_PAGES, //
};
pub use inv_lstag::fw_ri_inv_lstag_wr;
pub use payload::{
    FwRiSge,
    Immd,
    Isgl,
    Payload,
    T4_MAX_SEND_INLINE,
    T4_MAX_SEND_SGE, //
};
pub use rdma_read::{
    fw_ri_rdma_read_wr,
    RdmaRead, //
};
pub use rdma_write::{
    fw_ri_rdma_write_cmpl_wr,
    fw_ri_rdma_write_wr,
    CmplPayload,
    CmplSend,
    T4_WRITE_CMPL_MAX_CQE,
    T4_WRITE_CMPL_MAX_SGL, //
};
pub use recv::{
    check_recv_sges,
    fw_ri_recv_wr,
    fw_ri_recv_wr_one_sge,
    T4_MAX_RECV_SGE, //
};
pub use send::fw_ri_send_wr;

// FW_RI_WR embeds one of these as the ready-to-receive message.
pub(crate) use payload::FwRiImmd;
pub(crate) use rdma_read::{
    FwRiRdmaReadWr,
    FW_RI_RDMA_READ_WR, //
};
pub(crate) use rdma_write::{
    FwRiRdmaWriteWr,
    FW_RI_RDMA_WRITE_WR, //
};
