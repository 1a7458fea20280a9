// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues.
//!
//! Connections take requests in order but finish them in any, which leaves holes in the adapter's
//! table. New requests are kept back until the holes have closed.
//!
//! Each request tells the adapter an index. That is where the ring's tail was when the consumer
//! posted it, as with the C driver, so all that are kept back together have the same one.
//! Completions name a request by its entry in the table instead.

use crate::{
    Fifo,
    Unexpected, //
};
use core::ops::DerefMut;

/// The outstanding requests of a shared receive queue.
pub struct SharedQueue<S, W> {
    /// What the adapter has been given; `None` is a hole.
    posted: Fifo<S>,
    holes: usize,
    waiting: Fifo<W>,
    /// Where the tail of `posted` has stood while requests were being kept back.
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

    /// Returns the buffers of the next request that the adapter is to be given, and the index that
    /// the request carries. It is to be called until it returns `None`, after every change.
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
