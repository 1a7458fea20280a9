// SPDX-License-Identifier: GPL-2.0

//! A log of fixed size that overwrites its oldest records. Its owner supplies the lock.

use super::{
    empty_slots,
    Slots, //
};
use kernel::prelude::*;

/// A ring in which each record keeps a serial number, so that a reader can come back for the next.
pub(crate) struct RingLog<T> {
    slots: Slots<T>,
    /// The serial numbers of the oldest record that is kept, and of the next to come.
    oldest: u64,
    end: u64,
}

impl<T> RingLog<T> {
    /// Creates a log for 2^`order` records.
    pub(crate) fn new(order: u32) -> Result<Self> {
        Ok(Self {
            slots: empty_slots(1usize.checked_shl(order).ok_or(EINVAL)?)?,
            oldest: 0,
            end: 0,
        })
    }

    /// Returns the index in the ring of the record with this serial number.
    #[expect(clippy::cast_possible_truncation, reason = "only the low bits count")]
    pub(crate) fn index(&self, serial: u64) -> usize {
        serial as usize & self.slots.len().wrapping_sub(1)
    }

    /// Yields the records whose serial number is at least `from`, oldest first, with that number.
    pub(crate) fn since(&self, from: u64) -> impl Iterator<Item = (u64, &T)> {
        let record = |serial| Some((serial, self.slots.get(self.index(serial))?.as_ref()?));
        (from.max(self.oldest)..self.end).filter_map(record)
    }

    /// Adds `record`, in place of the oldest if need be.
    pub(crate) fn add(&mut self, record: T) {
        let index = self.index(self.end);
        if let Some(slot) = self.slots.get_mut(index) {
            *slot = Some(record);
        }
        self.end = self.end.wrapping_add(1);
        if let Some(overwritten) = self.end.checked_sub(self.slots.len() as u64) {
            self.oldest = self.oldest.max(overwritten);
        }
    }

    pub(crate) fn clear(&mut self) {
        self.oldest = self.end;
    }
}
