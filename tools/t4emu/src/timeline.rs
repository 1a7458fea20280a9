// SPDX-License-Identifier: GPL-2.0

//! A queue of items, ordered by when each is due.

use std::collections::BTreeMap;
use std::time::Instant;

/// Items that are due at the same time keep their order.
pub struct Timeline<T> {
    items: BTreeMap<(Instant, u64), T>,
    added: u64,
}

impl<T> Default for Timeline<T> {
    fn default() -> Self {
        Self {
            items: BTreeMap::new(),
            added: 0,
        }
    }
}

impl<T> Timeline<T> {
    pub fn add(&mut self, due: Instant, item: T) {
        self.added += 1;
        self.items.insert((due, self.added), item);
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.items.keys().next().map(|(due, _)| *due)
    }

    /// The earliest item, if it is due by `now`.
    pub fn take_due(&mut self, now: Instant) -> Option<T> {
        let first = self.items.first_entry()?;
        (first.key().0 <= now).then(|| first.remove())
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = T> + use<T> {
        std::mem::take(&mut self.items).into_values()
    }
}
