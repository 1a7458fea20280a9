// SPDX-License-Identifier: GPL-2.0

//! The adapter's ids and memory, which the driver hands out.
//!
//! Each allocation is a value that goes back to its pool on drop, from any context. Running out
//! gives `ENOMEM`, and is counted and logged.

mod id;
mod ird;
mod memory;
mod queue_id;

pub(crate) use self::{
    id::{
        Id,
        IdPool, //
    },
    ird::{
        Ird,
        IrdPool, //
    },
    memory::{
        MemoryPool,
        Range, //
    },
    queue_id::{
        QueueId,
        QueueIds, //
    }, //
};

use self::{
    id::Order,
    queue_id::{
        Holder,
        RESERVE, //
    }, //
};
use super::stats::Usage;
use core::ops;
use cxgb4::{
    Adapter,
    Info,
    Region, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use t4::queue::MIN_RQT_ENTRIES;

/// The number of PDIDs, of which 0 is not used.
const PDIDS: u32 = 65536;

/// The bytes by which memory for physical buffer lists (PBLs) is handed out.
pub(crate) const PBL_GRANULE: u32 = 256;

/// The bytes of one entry of the translation and protection table (TPT).
pub(crate) const TPT_ENTRY: u32 = 32;

/// The bytes of one entry of a receive queue table (RQT).
pub(crate) const RQT_ENTRY: u32 = 64;

/// The bytes of the smallest RQT.
const RQT_GRANULE: u32 = MIN_RQT_ENTRIES * RQT_ENTRY;

/// The bytes by which memory for on-chip queues is handed out.
const ONCHIP_GRANULE: u32 = 4096;

/// The reserves of all users together hold at most about the queue ids divided by this number.
const RESERVE_SHARE: u32 = 16;

/// All pools of a device.
pub(crate) struct Resources {
    pub(crate) pds: Arc<IdPool>,
    doorbell_pages: Arc<IdPool>,
    /// The rights of user contexts to keep more queue ids than they need.
    reserves: Arc<IdPool>,
    pub(crate) srqs: Arc<IdPool>,
    /// The indices of TPT entries.
    pub(crate) stags: Arc<IdPool>,
    /// Adapter memory for physical buffer lists (PBLs), for RQTs and for on-chip SQs.
    pub(crate) pbl: Arc<MemoryPool>,
    pub(crate) rqt: Arc<MemoryPool>,
    pub(crate) onchip: Arc<MemoryPool>,
    pub(crate) ird: Arc<IrdPool>,
    /// The queues that share a doorbell page: a power of two.
    queues_per_page: u32,
    /// The ids of the queues of kernel consumers.
    pub(crate) kernel_queue_ids: Arc<QueueIds>,
}

impl Resources {
    /// Tells whether the firmware's configuration has set aside what RDMA cannot do without.
    pub(crate) fn exist(info: &Info) -> bool {
        let needed = [info.stag, info.pbl, info.rq, info.qp, info.cq];
        needed.iter().all(|region| region.size != 0)
    }

    pub(crate) fn new(adapter: &Adapter, queues_per_page: u32) -> Result<Self> {
        let info = adapter.info();
        let usage = |name, total| Usage::new(adapter.name(), name, total);
        let ids = |name, ids: ops::Range<u32>| {
            IdPool::new(ids.clone(), usage(name, ids.end)?, 1, Order::Rotating)
        };

        // Only whole doorbell pages are used, and never page 0, because queue id 0 means "no
        // queue".
        let first_page = info.qp.start.div_ceil(queues_per_page).max(1);
        let end = info.qp.start.checked_add(info.qp.size).ok_or(EINVAL)?;
        let pages = first_page..end >> queues_per_page.ilog2();
        let qids = usage("QID", info.qp.size)?;
        let doorbell_pages = IdPool::new(pages, qids, queues_per_page, Order::Rotating)?;
        let reserves = info.qp.size / RESERVE_SHARE / RESERVE;
        let kernel = QueueIds::new(doorbell_pages.clone(), queues_per_page, Holder::Kernel)?;

        // The adapter names an SRQ by its offset in RQT memory and takes 0 for "no SRQ", so the
        // first entry is skipped.
        let skipped = if info.srq.size == 0 { 0 } else { RQT_ENTRY };
        let rqt = Region {
            start: info.rq.start.checked_add(skipped).ok_or(EINVAL)?,
            size: info.rq.size.checked_sub(skipped).ok_or(EINVAL)?,
        };
        // An stag has 24 bits for its index.
        let stags = 1..(info.stag.size / TPT_ENTRY).min(1 << 24);
        let tpt = usage("TPTMEM", info.stag.size)?;

        Ok(Self {
            pds: ids("PDID", 1..PDIDS)?,
            srqs: ids("SRQS", 0..info.srq.size)?,
            stags: IdPool::new(stags, tpt, TPT_ENTRY, Order::Scattered)?,
            pbl: MemoryPool::new(info.pbl, usage("PBLMEM", info.pbl.size)?, PBL_GRANULE)?,
            rqt: MemoryPool::new(rqt, usage("RQTMEM", info.rq.size)?, RQT_GRANULE)?,
            onchip: MemoryPool::new(info.ocq, usage("OCQPMEM", info.ocq.size)?, ONCHIP_GRANULE)?,
            ird: IrdPool::new(info.max_ird_adapter)?,
            kernel_queue_ids: kernel,
            reserves: ids("reserves", 0..reserves)?,
            doorbell_pages,
            queues_per_page,
        })
    }

    /// Creates the allocator of a user context's queue ids, whose doorbell pages nobody else
    /// shares.
    pub(crate) fn user_queue_ids(&self) -> Result<Arc<QueueIds>> {
        let reserves = self.reserves.clone();
        let holder = Holder::User { reserves };
        QueueIds::new(self.doorbell_pages.clone(), self.queues_per_page, holder)
    }

    /// Returns how many ingress queues there can be at a time, and how many egress queues.
    pub(crate) fn max_queues(&self) -> u32 {
        let pages = self.doorbell_pages.capacity();
        pages.saturating_mul(self.queues_per_page)
    }

    /// Returns how many RQs and SRQs the memory for RQTs has room for.
    pub(crate) fn max_rqts(&self) -> u32 {
        self.rqt.capacity() / RQT_GRANULE
    }

    /// Returns the most WRs of an RQ or an SRQ whose RQT fits in that memory.
    pub(crate) fn max_rqt_requests(&self) -> u32 {
        // An RQT has a power of two of entries, of which one stays unused.
        let order = (self.rqt.capacity() / RQT_ENTRY).checked_ilog2();
        order.map_or(0, |order| (1u32 << order).saturating_sub(1))
    }

    /// Returns the usage of the pools that debugfs shows, in its order.
    pub(crate) fn usage(&self) -> [&Usage; 7] {
        [
            &self.pds.usage,
            &self.doorbell_pages.usage,
            &self.srqs.usage,
            &self.stags.usage,
            &self.pbl.usage,
            &self.rqt.usage,
            &self.onchip.usage,
        ]
    }
}
