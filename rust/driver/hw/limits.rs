// SPDX-License-Identifier: GPL-2.0

//! The limits and features of an adapter's queues, worked out once when the adapter comes up.
//!
//! The code for queues asks here for a feature, instead of asking which chip it is.

use cxgb4::{
    params,
    Adapter,
    Chip,
    Info, //
};
use kernel::{
    page::PAGE_SIZE,
    prelude::*, //
};
use t4::queue::{
    MAX_RING,
    T4_EQ_ENTRY_SIZE,
    T4_SQ_NUM_SLOTS, //
};

/// The most CQEs of a CQ. One entry of its ring is the status page, and one tells full from empty.
pub(crate) const MAX_CQE: u32 = MAX_RING - 2;

/// Returns how many queues share a doorbell page of the host's page size, or `None` if the driver
/// cannot use the adapter's layout of doorbells.
fn queues_per_page(info: &Info) -> Option<u32> {
    let pages = (u32::try_from(PAGE_SIZE).ok()?).checked_div(info.sge_host_page_size)?;
    let queues = pages.checked_mul(info.udb_density.into())?;
    // The allocator of queue ids assumes that a QP and a CQ with the same id have the same page.
    let alike = info.udb_density == info.ucq_density && info.qp == info.cq;
    (alike && queues.is_power_of_two()).then_some(queues)
}

fn log_doorbell_layout(adapter: &Adapter) {
    let info = adapter.info();
    log!(
        dev_err,
        adapter,
        "cannot use doorbells of {} egress and {} ingress queues to {} bytes, for ids {:?} and {:?}",
        info.udb_density,
        info.ucq_density,
        info.sge_host_page_size,
        info.qp,
        info.cq
    );
}

/// The limits and features of one adapter.
pub(crate) struct Limits {
    /// The number of slots that the status page takes at the end of an egress queue.
    pub(crate) eq_status_entries: u16,
    /// The most outstanding WRs of an SQ.
    pub(crate) max_sq_wr: u32,
    /// The most outstanding WRs of an RQ or an SRQ.
    pub(crate) max_rq_wr: u32,
    /// The bits of a queue id that tell the queues of a doorbell page apart.
    pub(crate) qid_mask: u32,
    /// libcxgb4 asks the kernel to ring for it while doorbells are stopped (T4).
    pub(crate) rings_for_users: bool,
    /// A WQE of one slot can be written to the adapter in place of a doorbell (T5 and later).
    pub(crate) write_combines_wqes: bool,
    pub(crate) has_srqs: bool,
    pub(crate) write_with_immediate: bool,
    /// A write and a short send can be one `FW_RI_RDMA_WRITE_CMPL_WR` (T5 and later).
    pub(crate) write_cmpl_wr: bool,
    /// A short fast registration can carry its TPT entry, as a `FW_RI_FR_NSMR_TPTE_WR`.
    pub(crate) fr_nsmr_tpte_wr: bool,
    onchip_queues: bool,
    read_depth: u32,
}

impl Limits {
    pub(crate) fn new(adapter: &Adapter) -> Result<Self> {
        let info = adapter.info();
        let Some(queues_per_page) = queues_per_page(info) else {
            log_doorbell_layout(adapter);
            return Err(EINVAL);
        };
        let eq_status_entries: u16 =
            (info.sge_egrstatuspagesize as usize / T4_EQ_ENTRY_SIZE).try_into()?;
        let status = u32::from(eq_status_entries);
        let send_slots = MAX_RING.checked_sub(status).ok_or(EINVAL)?;
        let one_less =
            |count: Option<u32>| count.and_then(|count| count.checked_sub(1)).ok_or(EINVAL);

        Ok(Self {
            eq_status_entries,
            max_sq_wr: one_less(send_slots.checked_div(T4_SQ_NUM_SLOTS.into()))?,
            max_rq_wr: one_less(t4::queue::MAX_RQT_ENTRIES.checked_sub(status))?,
            qid_mask: one_less(Some(queues_per_page))?,
            rings_for_users: info.chip == Chip::T4,
            write_combines_wqes: info.chip >= Chip::T5,
            has_srqs: info.srq.size != 0,
            write_with_immediate: info.write_w_imm_support,
            write_cmpl_wr: info.write_cmpl_support && info.chip >= Chip::T5,
            fr_nsmr_tpte_wr: info.fr_nsmr_tpte_wr_support,
            onchip_queues: info.ocq.size != 0
                && info.chip == Chip::T4
                && cxgb4::USERS_COMBINE_WRITES,
            read_depth: info.max_ordird_qp,
        })
    }

    /// Whether users' send queues are now to be put in the adapter's memory (T4, on x86).
    pub(crate) fn onchip_queues(&self) -> bool {
        self.onchip_queues && params::OCQP_SUPPORT.enabled()
    }

    /// The highest ORD and IRD that a connection can have now.
    pub(crate) fn max_read_depth(&self) -> u32 {
        self.read_depth.min(params::C4IW_MAX_READ_DEPTH.get())
    }
}
