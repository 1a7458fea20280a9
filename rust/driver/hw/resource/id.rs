// SPDX-License-Identifier: GPL-2.0

//! Pools of ids, such as PDIDs and stag indices. Each has a spinlock that any context may take.

use crate::hw::{
    releases::Releases,
    stats::Usage, //
};
use abstractions::{
    new_lock,
    random,
    sync::SpinLockIrq, //
};
use core::ops::Range;
use kernel::{
    bitmap::BitmapVec,
    prelude::*,
    sync::Arc,
    warn_on, //
};
use queues::Fifo;

/// An id that is given back *rests*: until this many more have been given back, it is reused only
/// if no other is free. Rotating through the pool would not be enough, because an id may be given
/// back just before the cursor reaches it.
const RESTING: usize = 64;

/// The gap between scattered ids is below this. With this value, one pass through the pool takes as
/// many allocations as it does in the C driver.
const MAX_GAP: usize = 14;

/// The order in which ids are handed out. Both orders delay the reuse of an id, so that a late
/// message about its former owner finds nothing, and libcxgb4 has forgotten that owner.
#[derive(Clone, Copy)]
pub(super) enum Order {
    /// One after the other.
    Rotating,
    /// With random gaps, for ids that a peer should not be able to predict.
    Scattered,
}

/// The indices below a bound, each free, taken or resting.
struct Indices {
    /// The indices that are taken or resting.
    unavailable: BitmapVec,
    cursor: usize,
    resting: Fifo<KVec<Option<u32>>>,
    taken: usize,
}

impl Indices {
    fn new(count: usize) -> Result<Self> {
        Ok(Self {
            unavailable: BitmapVec::new(count, GFP_KERNEL)?,
            cursor: 0,
            resting: Fifo::new(KVec::from_elem(None, RESTING + 1, GFP_KERNEL)?),
            taken: 0,
        })
    }

    /// Takes the first free index that is at least `gap` past the one taken last, wrapping round.
    fn take_free(&mut self, gap: usize) -> Option<u32> {
        let free_from = |start| {
            let in_range = start < self.unavailable.len();
            in_range.then(|| self.unavailable.next_zero_bit(start))?
        };
        let index = free_from(self.cursor.checked_add(gap)?).or_else(|| free_from(0))?;
        self.unavailable.set_bit(index);
        self.cursor = index.checked_add(1)?;
        index.try_into().ok()
    }

    /// Takes a free index, or else the one that has rested longest.
    fn take(&mut self, gap: usize) -> Option<u32> {
        let index = self.take_free(gap).or_else(|| self.resting.pop())?;
        self.taken = self.taken.wrapping_add(1);
        Some(index)
    }

    fn give_back(&mut self, index: u32) {
        if self.resting.room() == 0 {
            if let Some(rested) = self.resting.pop() {
                self.unavailable.clear_bit(rested as usize);
            }
        }
        warn_on!(self.resting.push(index).is_err());
        self.taken = self.taken.wrapping_sub(1);
    }
}

/// A range of ids, each of which has one owner at a time.
#[pin_data]
pub(crate) struct IdPool {
    first: u32,
    capacity: u32,
    /// What one id counts for in `usage`.
    weight: u32,
    order: Order,
    pub(super) usage: Usage,
    #[pin]
    indices: SpinLockIrq<Indices>,
}

impl IdPool {
    /// Makes a pool of `ids`. Each id counts as `weight` in `usage`.
    pub(super) fn new(
        ids: Range<u32>,
        usage: Usage,
        weight: u32,
        order: Order,
    ) -> Result<Arc<Self>> {
        let indices = Indices::new(ids.len())?;
        let pool = pin_init!(Self {
            first: ids.start,
            capacity: ids.end.saturating_sub(ids.start),
            weight,
            order,
            usage,
            indices <- new_lock!(indices, "IdPool::indices"),
        });
        Arc::pin_init(pool, GFP_KERNEL)
    }

    pub(crate) fn take(self: &Arc<Self>) -> Result<Id> {
        self.try_take().ok_or_else(|| self.usage.refuse())
    }

    /// Takes an id, if need be one that is only waiting for `releases`. It may sleep.
    pub(crate) fn take_after(self: &Arc<Self>, releases: &Releases) -> Result<Id> {
        let id = releases.retry(|| self.try_take());
        id.ok_or_else(|| self.usage.refuse())
    }

    /// Takes an id if one is free. A failure is not counted.
    pub(super) fn try_take(self: &Arc<Self>) -> Option<Id> {
        let gap = match self.order {
            Order::Rotating => 0,
            Order::Scattered => random::u32() as usize % MAX_GAP,
        };
        let index = self.indices.lock().take(gap)?;
        self.usage.take(self.weight);
        let pool = self.clone();
        Some(Id { index, pool })
    }

    /// Returns the number of ids, free or not.
    pub(crate) fn capacity(&self) -> u32 {
        self.capacity
    }

    /// Tells whether more than half of the ids could be taken now.
    pub(super) fn is_plentiful(&self) -> bool {
        let indices = self.indices.lock();
        indices.taken < indices.unavailable.len() / 2
    }
}

/// An id that is in use.
pub(crate) struct Id {
    index: u32,
    pool: Arc<IdPool>,
}

impl Id {
    pub(crate) fn get(&self) -> u32 {
        // The sum is below the end of the range that the pool was made with.
        self.pool.first.wrapping_add(self.index)
    }
}

impl Drop for Id {
    fn drop(&mut self) {
        self.pool.usage.give_back(self.pool.weight);
        self.pool.indices.lock().give_back(self.index);
    }
}
