// SPDX-License-Identifier: GPL-2.0

//! The consumer's position in a CQ's ring, under the CQ's lock.
//!
//! Each CQE has a word `bits_type_ts`, which the adapter writes last. Its top bit is the
//! generation, which flips each time that the adapter wraps around. The rest includes a timestamp.

const GENBIT_SHIFT: u32 = 63;

/// A CQ's cidx and generation, and the consumed CQEs that have not been returned to the adapter.
#[derive(Clone, Copy)]
pub struct Cursor {
    size: u16,
    cidx: u16,
    generation: bool,
    cidx_inc: u16,
    gts_threshold: u16,
    last_bits_type_ts: u64,
}

impl Cursor {
    /// Starts on a zeroed ring of `size` CQEs. No GTS write will return more than `max_cidx_inc`.
    pub fn new(size: u16, max_cidx_inc: u16) -> Self {
        Self {
            size,
            cidx: 0,
            generation: true,
            cidx_inc: 0,
            gts_threshold: (size / 16).min(max_cidx_inc).max(1),
            last_bits_type_ts: 0,
        }
    }

    /// The index of the next CQE.
    #[inline]
    pub fn cidx(&self) -> u16 {
        self.cidx
    }

    /// The index of the CQE that was consumed last.
    #[inline]
    pub fn previous_cidx(&self) -> u16 {
        let last = self.size.saturating_sub(1);
        self.cidx.checked_sub(1).unwrap_or(last)
    }

    /// The `bits_type_ts` that the last CQE had when it was consumed. If the ring has another value
    /// there now, the adapter has overrun it.
    #[inline]
    pub fn last_bits_type_ts(&self) -> u64 {
        self.last_bits_type_ts
    }

    /// The generation that the next CQE will have.
    pub fn generation(&self) -> bool {
        self.generation
    }

    /// How many CQEs have been consumed since the last GTS write.
    pub fn cidx_inc(&self) -> u16 {
        self.cidx_inc
    }

    /// Whether `bits_type_ts`, read at [`Self::cidx`], is that of a new CQE.
    #[inline]
    pub fn is_new(&self, bits_type_ts: u64) -> bool {
        (bits_type_ts >> GENBIT_SHIFT != 0) == self.generation
    }

    /// Moves past a CQE. If a GTS write is due, returns the cidx increment for it.
    #[inline]
    pub fn advance(&mut self, bits_type_ts: u64) -> Option<u16> {
        self.last_bits_type_ts = bits_type_ts;
        self.cidx = self.cidx.wrapping_add(1);
        if self.cidx >= self.size {
            self.cidx = 0;
            self.generation = !self.generation;
        }
        self.cidx_inc = self.cidx_inc.wrapping_add(1);
        (self.cidx_inc >= self.gts_threshold).then(|| self.take_cidx_inc())
    }

    /// Returns the cidx increment for a GTS write that the caller is about to make, and resets it.
    #[inline]
    pub fn take_cidx_inc(&mut self) -> u16 {
        core::mem::take(&mut self.cidx_inc)
    }

    /// After an overrun, skips to where the adapter will write next.
    ///
    /// `bits_type_ts` reads that word of the CQE at an index, and `write_gts` returns consumed CQEs
    /// to the adapter.
    pub fn catch_up(&mut self, bits_type_ts: impl Fn(u16) -> u64, mut write_gts: impl FnMut(u16)) {
        let newest = bits_type_ts(0) >> GENBIT_SHIFT;
        let pidx = (1..self.size).find(|&cidx| bits_type_ts(cidx) >> GENBIT_SHIFT != newest);

        while self.cidx != pidx.unwrap_or(0) {
            if let Some(count) = self.advance(0) {
                write_gts(count);
            }
        }
        // Unless the adapter has just wrapped, it is still in the generation of the first entry.
        self.generation = (newest != 0) == pidx.is_some();
        self.last_bits_type_ts = bits_type_ts(self.previous_cidx());
    }
}
