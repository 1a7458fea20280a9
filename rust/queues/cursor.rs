// SPDX-License-Identifier: GPL-2.0

//! The consumer's place in a ring of completions that the adapter writes.
//!
//! The last word of an entry is its *stamp*. The top bit of that is the generation, which flips
//! each time that the adapter wraps around; the rest includes the time.

const GENERATION: u32 = 63;

/// Where the next entry will be, and how many the adapter has not been told that it may reuse.
#[derive(Clone, Copy)]
pub struct Cursor {
    size: u16,
    index: u16,
    generation: bool,
    unreported: u16,
    report_at: u16,
    last_stamp: u64,
}

impl Cursor {
    /// Starts on a zeroed ring of `size` entries. No report will be of more than `max_report`.
    pub fn new(size: u16, max_report: u16) -> Self {
        Self {
            size,
            index: 0,
            generation: true,
            unreported: 0,
            report_at: (size / 16).min(max_report).max(1),
            last_stamp: 0,
        }
    }

    /// The index of the next entry.
    #[inline]
    pub fn index(&self) -> u16 {
        self.index
    }

    /// The index of the entry that was consumed last.
    #[inline]
    pub fn previous(&self) -> u16 {
        let last = self.size.saturating_sub(1);
        self.index.checked_sub(1).unwrap_or(last)
    }

    /// The stamp that that entry had. If it has another now, the adapter has overrun the ring.
    #[inline]
    pub fn last_stamp(&self) -> u64 {
        self.last_stamp
    }

    /// The generation that the next entry will have.
    pub fn generation(&self) -> bool {
        self.generation
    }

    /// How many consumed entries the adapter has not been told of.
    pub fn unreported(&self) -> u16 {
        self.unreported
    }

    /// Whether `stamp`, read at [`Self::index`], is that of a new entry.
    #[inline]
    pub fn is_new(&self, stamp: u64) -> bool {
        (stamp >> GENERATION != 0) == self.generation
    }

    /// Moves past an entry. Returns a number of entries if it is time to tell the adapter of them.
    #[inline]
    pub fn advance(&mut self, stamp: u64) -> Option<u16> {
        self.last_stamp = stamp;
        self.index = self.index.wrapping_add(1);
        if self.index >= self.size {
            self.index = 0;
            self.generation = !self.generation;
        }
        self.unreported = self.unreported.wrapping_add(1);
        (self.unreported >= self.report_at).then(|| self.take_unreported())
    }

    /// Returns the number of entries that the adapter is about to be told of.
    #[inline]
    pub fn take_unreported(&mut self) -> u16 {
        core::mem::take(&mut self.unreported)
    }

    /// After an overrun, skips to where the adapter will write next.
    ///
    /// `stamp` reads the stamp at an index, and `report` tells the adapter of consumed entries.
    pub fn catch_up(&mut self, stamp: impl Fn(u16) -> u64, mut report: impl FnMut(u16)) {
        let newest = stamp(0) >> GENERATION;
        let producer = (1..self.size).find(|&index| stamp(index) >> GENERATION != newest);

        while self.index != producer.unwrap_or(0) {
            if let Some(count) = self.advance(0) {
                report(count);
            }
        }
        // Unless the adapter has just wrapped, it is still in the generation of the first entry.
        self.generation = (newest != 0) == producer.is_some();
        self.last_stamp = stamp(self.previous());
    }
}
