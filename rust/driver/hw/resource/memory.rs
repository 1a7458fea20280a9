// SPDX-License-Identifier: GPL-2.0

//! Pools of the adapter's own memory, for PBLs, RQTs and on-chip queues. They need no lock of ours.

use crate::hw::{
    releases::Releases,
    stats::Usage, //
};
use abstractions::gen_pool;
use cxgb4::Region;
use kernel::{
    prelude::*,
    sync::Arc, //
};

/// One region of the adapter's memory, and how much of it is in use.
pub(crate) struct MemoryPool {
    addresses: Arc<gen_pool::GenPool>,
    granule: u32,
    capacity: u32,
    pub(super) usage: Usage,
}

impl MemoryPool {
    /// Creates a pool that hands out `region` in multiples of `granule`, a power of two.
    pub(super) fn new(region: Region, usage: Usage, granule: u32) -> Result<Arc<Self>> {
        let order: u8 = granule.trailing_zeros().try_into()?;
        let pool = Self {
            addresses: gen_pool::GenPool::new(region.start, region.size, order)?,
            granule,
            capacity: (region.size >> order) << order,
            usage,
        };
        Ok(Arc::new(pool, GFP_KERNEL)?)
    }

    pub(crate) fn take(self: &Arc<Self>, bytes: u32) -> Result<Range> {
        self.try_take(bytes).ok_or_else(|| self.usage.refuse())
    }

    /// Takes memory that the caller can do without. A failure is counted, but not logged.
    pub(crate) fn take_if_free(self: &Arc<Self>, bytes: u32) -> Option<Range> {
        let range = self.try_take(bytes);
        if range.is_none() {
            self.usage.fail.bump();
        }
        range
    }

    /// Takes memory, if need be some that is only waiting for `releases`. It may sleep.
    pub(crate) fn take_after(self: &Arc<Self>, bytes: u32, releases: &Releases) -> Result<Range> {
        let range = releases.retry(|| self.try_take(bytes));
        range.ok_or_else(|| self.usage.refuse())
    }

    fn try_take(self: &Arc<Self>, bytes: u32) -> Option<Range> {
        let size = bytes.checked_next_multiple_of(self.granule)?;
        let range = self.addresses.alloc(size)?;
        self.usage.take(size);
        let pool = self.clone();
        Some(Range { range, size, pool })
    }

    /// Returns the most bytes that can be in use at a time.
    pub(crate) fn capacity(&self) -> u32 {
        self.capacity
    }
}

/// Adapter memory that is in use.
pub(crate) struct Range {
    range: gen_pool::Range,
    size: u32,
    pool: Arc<MemoryPool>,
}

impl Range {
    /// Returns the address in the adapter's memory.
    pub(crate) fn address(&self) -> u32 {
        self.range.address()
    }
}

impl Drop for Range {
    fn drop(&mut self) {
        self.pool.usage.give_back(self.size);
    }
}
