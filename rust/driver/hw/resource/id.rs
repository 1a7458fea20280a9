// SPDX-License-Identifier: GPL-2.0

//! Pools of small integers.

use crate::hw::stats::Usage;
use abstractions::{
    new_spinlock_irq,
    random,
    sync::SpinLockIrq, //
};
use core::ops::Range;
use kernel::{
    bitmap::BitmapVec,
    prelude::*,
    sync::Arc, //
};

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
pub(super) struct Slots {
    taken: BitmapVec,
    cursor: usize,
}

impl Slots {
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
pub(super) struct IdPool {
    first: u32,
    /// What one id counts for in `usage`.
    weight: u32,
    order: Order,
    pub(super) usage: Usage,
    #[pin]
    slots: SpinLockIrq<Slots>,
}

impl IdPool {
    pub(super) fn new(ids: Range<u32>, total: u32, weight: u32, order: Order) -> Result<Arc<Self>> {
        let slots = Slots::new(ids.len())?;
        let pool = pin_init!(Self {
            first: ids.start,
            weight,
            order,
            usage: Usage::new(total),
            slots <- new_spinlock_irq!(slots, "IdPool::slots"),
        });
        Arc::pin_init(pool, GFP_KERNEL)
    }

    pub(super) fn take(self: &Arc<Self>) -> Result<Id> {
        let gap = match self.order {
            Order::Rotating => 0,
            Order::Scattered => random::u32() as usize % 16,
        };
        let index = self.slots.lock().take(gap);
        let Some((index, id)) =
            index.and_then(|index| Some((index, self.first.checked_add(index)?)))
        else {
            self.usage.fail.bump();
            return Err(ENOMEM);
        };
        self.usage.take(self.weight);
        Ok(Id {
            id,
            index,
            pool: self.clone(),
        })
    }
}

/// An id that is in use.
pub(crate) struct Id {
    id: u32,
    index: u32,
    pool: Arc<IdPool>,
}

impl Id {
    pub(crate) fn get(&self) -> u32 {
        self.id
    }
}

impl Drop for Id {
    fn drop(&mut self) {
        self.pool.usage.give_back(self.pool.weight);
        self.pool.slots.lock().give_back(self.index);
    }
}
