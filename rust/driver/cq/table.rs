// SPDX-License-Identifier: GPL-2.0

//! Finds the consumer of the CQ that a notification of the adapter names.
//!
//! Notifications arrive in the softirq, and read the table under RCU.

use abstractions::{
    rcu::{
        RcuArc,
        WithRcuHead, //
    },
    xarray::{
        Entry,
        XArray, //
    }, //
};
use cxgb4::Region;
use kernel::{
    alloc::{
        flags::GFP_KERNEL,
        KVVec, //
    },
    error::Result,
    sync::atomic::{
        ordering::Relaxed,
        Atomic, //
    }, //
};
use rdma::cq::Handle;

/// The consumers of a device's completion queues, by the queue's id.
pub(crate) struct Cqs {
    consumers: XArray<RcuArc<WithRcuHead<Handle>>>,
    first_id: u32,
    /// Whether each id has ever belonged to a CQ. A late notification for such an id is no stray:
    /// notifications and the firmware's replies come through different ingress queues, so the
    /// driver cannot know when the last one for a destroyed CQ has arrived.
    used: KVVec<Atomic<bool>>,
}

impl Cqs {
    /// Makes an empty table for CQs with these ids.
    pub(crate) fn new(ids: Region) -> Result<Self> {
        let mut used = KVVec::with_capacity(ids.size as usize, GFP_KERNEL)?;
        for _ in 0..ids.size {
            used.push_within_capacity(Atomic::new(false))?;
        }
        Ok(Self {
            consumers: XArray::new()?,
            first_id: ids.start,
            used,
        })
    }

    fn used(&self, id: u32) -> Option<&Atomic<bool>> {
        self.used.get(id.checked_sub(self.first_id)? as usize)
    }

    /// Has `consumer` notified for CQ `id`, until the entry is dropped.
    pub(super) fn insert(
        &self,
        id: u32,
        consumer: Handle,
    ) -> Result<Entry<RcuArc<WithRcuHead<Handle>>>> {
        if let Some(used) = self.used(id) {
            used.store(true, Relaxed);
        }
        let consumer = RcuArc::wrap(consumer)?;
        self.consumers.insert(id as usize, consumer, GFP_KERNEL)
    }

    /// Notifies the consumer of CQ `id`, if that CQ still exists. Returns `false` if no CQ has ever
    /// had this id.
    pub(crate) fn notify(&self, id: u32) -> bool {
        let notified = self.consumers.with(id as usize, |cq| cq.notify());
        notified.is_some() || self.used(id).is_some_and(|used| used.load(Relaxed))
    }
}
