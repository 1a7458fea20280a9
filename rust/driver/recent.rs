// SPDX-License-Identifier: GPL-2.0

//! The latest of a series of records.

use crate::verbs::ring::{empty_slots, Slots};
use kernel::prelude::*;

/// A ring in which each record keeps a serial number, so that a reader can come back for the next.
pub(crate) struct Recent<T> {
    slots: Slots<T>,
    /// How many there have ever been.
    count: u64,
    /// How many there had been when the ring was last cleared.
    cleared: u64,
}

impl<T: Copy> Recent<T> {
    pub(crate) fn new(size: usize) -> Result<Self> {
        Ok(Self {
            slots: empty_slots(size)?,
            count: 0,
            cleared: 0,
        })
    }

    /// Where in the ring the record with this serial number is.
    pub(crate) fn index(&self, serial: u64) -> usize {
        let index = serial.checked_rem(self.slots.len() as u64);
        index.and_then(|index| index.try_into().ok()).unwrap_or(0)
    }

    fn oldest(&self) -> u64 {
        let overwritten = self.count.saturating_sub(self.slots.len() as u64);
        overwritten.max(self.cleared)
    }

    pub(crate) fn get(&self, serial: u64) -> Option<T> {
        let kept = (self.oldest()..self.count).contains(&serial);
        *self.slots.get(self.index(serial)).filter(|_| kept)?
    }

    /// Returns the oldest record whose serial number is at least `from`, with that number.
    pub(crate) fn next(&self, from: u64) -> Option<(u64, T)> {
        let serial = from.max(self.oldest());
        Some((serial, self.get(serial)?))
    }

    /// Adds `record`, in place of the oldest if need be.
    pub(crate) fn add(&mut self, record: T) {
        let index = self.index(self.count);
        if let Some(slot) = self.slots.get_mut(index) {
            *slot = Some(record);
        }
        self.count = self.count.saturating_add(1);
    }

    pub(crate) fn clear(&mut self) {
        self.cleared = self.count;
    }
}
