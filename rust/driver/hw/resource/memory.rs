// SPDX-License-Identifier: GPL-2.0

//! Pools of the adapter's own memory, for PBLs, RQTs and on-chip queues. They need no lock of ours.

use crate::hw::stats::Usage;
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
    pub(super) usage: Usage,
}

impl MemoryPool {
    /// Creates a pool that hands out `region` in multiples of 2^`order` bytes.
    pub(super) fn new(region: Region, total: u32, order: u8) -> Result<Arc<Self>> {
        let pool = Self {
            addresses: gen_pool::GenPool::new(region.start, region.size, order)?,
            granule: 1 << order,
            usage: Usage::new(total),
        };
        Ok(Arc::new(pool, GFP_KERNEL)?)
    }

    pub(crate) fn take(self: &Arc<Self>, bytes: u32) -> Result<Range> {
        let size = bytes.checked_next_multiple_of(self.granule);
        let range = size.and_then(|size| self.addresses.alloc(size));
        let size = size.unwrap_or(0);
        let pool = self.clone();
        let range = self.usage.count(range, size)?;
        Ok(Range { range, size, pool })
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
