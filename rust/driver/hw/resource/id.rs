// SPDX-License-Identifier: GPL-2.0

//! Pools of small integers.

use super::*;
use core::ops::Range;
use kernel::bitmap::BitmapVec;

/// The order in which ids are handed out. Both put off reusing one for as long as they can, so
/// that a late message about its former owner finds nothing.
#[derive(Clone, Copy)]
pub(super) enum Order {
    /// One after the other.
    Rotating,
    /// With random gaps, for ids that a peer should not be able to count on.
    Scattered,
}

/// The indices below a bound, each free or taken.
pub(super) struct Indices {
    taken: BitmapVec,
    cursor: usize,
}

impl Indices {
    pub(super) fn new(count: usize) -> Result<Self> {
        Ok(Self {
            taken: BitmapVec::new(count, GFP_KERNEL)?,
            cursor: 0,
        })
    }

    /// Takes the first free index that is at least `gap` past the one taken last, wrapping round.
    pub(super) fn take(&mut self, gap: usize) -> Option<u32> {
        let free_from = |start| {
            let in_range = start < self.taken.len();
            in_range.then(|| self.taken.next_zero_bit(start)).flatten()
        };
        let index = free_from(self.cursor.checked_add(gap)?).or_else(|| free_from(0))?;
        self.taken.set_bit(index);
        self.cursor = index.checked_add(1)?;
        index.try_into().ok()
    }

    pub(super) fn give_back(&mut self, index: u32) {
        self.taken.clear_bit(index as usize);
    }

    pub(super) fn all_taken(&self) -> bool {
        self.taken.next_zero_bit(0).is_none()
    }

    pub(super) fn all_free(&self) -> bool {
        self.taken.last_bit().is_none()
    }
}

#[pin_data]
pub(crate) struct IdPool {
    first: u32,
    /// What one id counts for in `usage`.
    weight: u32,
    order: Order,
    pub(super) usage: Usage,
    #[pin]
    slots: SpinLockIrq<Indices>,
}

impl IdPool {
    pub(super) fn new(ids: Range<u32>, total: u32, weight: u32, order: Order) -> Result<Arc<Self>> {
        let slots = Indices::new(ids.len())?;
        let pool = pin_init!(Self {
            first: ids.start,
            weight,
            order,
            usage: Usage::new(total),
            slots <- new_lock!(slots, "IdPool::slots"),
        });
        Arc::pin_init(pool, GFP_KERNEL)
    }

    pub(crate) fn take(self: &Arc<Self>) -> Result<Id> {
        let gap = match self.order {
            Order::Rotating => 0,
            Order::Scattered => random::u32() as usize % 16,
        };
        let index = self.slots.lock().take(gap);
        let index = self.usage.count(index, self.weight)?;
        let pool = self.clone();
        Ok(Id { index, pool })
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
        self.pool.slots.lock().give_back(self.index);
    }
}
