// SPDX-License-Identifier: GPL-2.0

//! The outstanding WRs of an SRQ, under the SRQ's lock.
//!
//! Connections take WQEs in order but complete them in any order, which leaves holes in the RQT.
//! New WRs are kept pending, and are not written to the ring, until the holes have closed.
//!
//! Each WQE carries an index, which is the pidx at the time when the consumer posted it, as in the
//! C driver. So all WRs that were pending together have the same index. A CQE names a WQE by its
//! RQT entry instead.

use crate::{
    Fifo,
    Unexpected, //
};
use core::ops::DerefMut;

/// The outstanding requests of a shared receive queue.
pub struct SharedQueue<S, W> {
    /// The requests that have been written to the ring. `None` is a hole.
    posted: Fifo<S>,
    holes: usize,
    waiting: Fifo<W>,
    /// The pidx of `posted` while requests were being kept pending.
    held_at: Option<usize>,
}

impl<R, B, S, W> SharedQueue<S, W>
where
    S: DerefMut<Target = [Option<Option<R>>]>,
    W: DerefMut<Target = [Option<(R, B)>]>,
{
    /// Makes an empty queue from two sets of slots of one size.
    pub fn new(posted: S, waiting: W) -> Self {
        Self {
            posted: Fifo::new(posted),
            holes: 0,
            waiting: Fifo::new(waiting),
            held_at: None,
        }
    }

    /// How many requests have not been handed back.
    pub fn outstanding(&self) -> usize {
        let posted = self.posted.len().saturating_sub(self.holes);
        posted.saturating_add(self.waiting.len())
    }

    /// Whether there is no room for another request.
    pub fn is_full(&self) -> bool {
        self.outstanding().saturating_add(1) >= self.posted.size()
    }

    /// Appends a request with its buffers, or gives both back if there is no room.
    pub fn push(&mut self, request: R, buffers: B) -> Result<(), (R, B)> {
        if self.is_full() {
            return Err((request, buffers));
        }
        self.waiting.push((request, buffers))
    }

    /// Returns the index and the SGEs of the next WQE to write to the ring. After every change, the
    /// caller must call this until it returns `None`.
    pub fn next_to_post(&mut self) -> Option<(usize, B)> {
        if self.holes != 0 {
            self.held_at = Some(self.posted.pidx());
            return None;
        }
        let Some((request, buffers)) = self.waiting.pop() else {
            self.held_at = None;
            return None;
        };
        let index = self.held_at.unwrap_or(self.posted.pidx());
        // Without holes, all that is outstanding fits.
        self.posted.push(Some(request)).ok()?;
        Some((index, buffers))
    }

    /// Hands back the request at `index`.
    pub fn take(&mut self, index: usize) -> Result<R, Unexpected> {
        let offset = self.posted.offset_of(index).ok_or(Unexpected)?;
        let request = self.posted.get_mut(offset).and_then(Option::take);
        let request = request.ok_or(Unexpected)?;

        self.holes = self.holes.saturating_add(1);
        while self.posted.get(0).is_some_and(Option::is_none) {
            self.posted.pop();
            self.holes = self.holes.saturating_sub(1);
        }
        Ok(request)
    }
}
