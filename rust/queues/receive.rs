// SPDX-License-Identifier: GPL-2.0

//! The outstanding WQEs of a QP's own RQ, which the adapter consumes in order. It is under the QP's
//! lock.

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

    /// Appends a request, or gives it back if every slot is taken. Before a request that is also
    /// written to the ring, the caller must check [`Fifo::room`].
    #[inline]
    pub fn push(&mut self, request: R) -> Result<(), R> {
        self.requests.push_into_any_slot(request)
    }

    /// Hands back the oldest request, for which a CQE has come. After a flush, CQEs are ignored.
    #[inline]
    pub fn report(&mut self) -> Result<Option<R>, Unexpected> {
        if self.flushed {
            return Ok(None);
        }
        self.requests.pop().ok_or(Unexpected).map(Some)
    }

    /// Marks all requests as flushed, including those that are pushed from now on.
    pub fn flush(&mut self) {
        self.flushed = true;
    }

    /// Hands back the next request that has been flushed.
    pub fn pop_flushed(&mut self) -> Option<R> {
        self.flushed.then(|| self.requests.pop())?
    }
}
