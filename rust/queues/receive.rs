// SPDX-License-Identifier: GPL-2.0

//! Receive queues of one queue pair, which the adapter uses up in order.

use crate::{
    Fifo,
    Unexpected, //
};
use core::ops::DerefMut;

/// The outstanding requests of a receive queue.
#[cfg_attr(feature = "host", derive(Clone, Hash))]
pub struct ReceiveQueue<S> {
    requests: Fifo<S>,
    flushed: bool,
}

impl<R, S: DerefMut<Target = [Option<R>]>> ReceiveQueue<S> {
    /// Makes an empty queue.
    pub fn new(slots: S) -> Self {
        Self {
            requests: Fifo::new(slots),
            flushed: false,
        }
    }

    /// The requests that have not been handed back.
    #[inline]
    pub fn requests(&self) -> &Fifo<S> {
        &self.requests
    }

    /// Whether the queue has been flushed. The adapter must then get no more requests.
    #[inline]
    pub fn is_flushed(&self) -> bool {
        self.flushed
    }

    /// Appends a request, or gives it back if every slot is taken. One that the adapter is to see
    /// needs [`Fifo::room`].
    #[inline]
    pub fn push(&mut self, request: R) -> Result<(), R> {
        self.requests.push_into_any_slot(request)
    }

    /// Hands back the request that a message has used up. After a flush, reports are ignored.
    #[inline]
    pub fn report(&mut self) -> Result<Option<R>, Unexpected> {
        if self.flushed {
            return Ok(None);
        }
        self.requests.pop().ok_or(Unexpected).map(Some)
    }

    /// Ends all requests, and all that are pushed from now on.
    pub fn flush(&mut self) {
        self.flushed = true;
    }

    /// Hands back the next request that has been flushed.
    pub fn pop_flushed(&mut self) -> Option<R> {
        self.flushed.then(|| self.requests.pop())?
    }
}
