// SPDX-License-Identifier: GPL-2.0

//! Puts the completions of an SQ in order, under the QP's lock.
//!
//! The adapter carries out WQEs in order, but its CQEs are not in that order. It writes no CQE for
//! an unsignalled WQE that succeeds. It writes one for every read, signalled or not, when the
//! response has come. That may be long after the CQEs of later WQEs, and the CQE does not say which
//! read it is for.

use crate::{
    Fifo,
    Outcome,
    Unexpected, //
};
use core::ops::DerefMut;

/// How the adapter reports the end of a WQE.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WqeKind {
    /// By the CQE of the read response, which does not name the WQE, and comes even if the WQE is
    /// unsignalled.
    Read,
    /// By a CQE with the WQE's index, if the WQE is signalled or fails.
    Other,
}

/// A request that the consumer is to be given a completion for.
#[derive(Debug, PartialEq, Eq)]
pub struct Completed<R> {
    /// The caller's record.
    pub request: R,
    /// The index that the request had in the queue.
    pub index: usize,
    /// How it has ended.
    pub outcome: Outcome,
}

/// The driver's record of a WQE in a send queue.
#[cfg_attr(feature = "host", derive(Clone, Hash))]
pub struct SendWqe<R> {
    /// The caller's record.
    pub request: R,
    /// Whether the consumer is told of its success.
    pub signalled: bool,
    kind: WqeKind,
    outcome: Option<Outcome>,
}

impl<R> SendWqe<R> {
    /// Describes a request that is about to be posted.
    #[inline]
    pub fn new(request: R, signalled: bool, kind: WqeKind) -> Self {
        Self {
            request,
            signalled,
            kind,
            outcome: None,
        }
    }

    /// The outcome that a CQE has reported for this WQE, if one has.
    pub fn outcome(&self) -> Option<Outcome> {
        self.outcome
    }
}

/// How far the flush of an SQ has got.
#[derive(Clone, Copy, PartialEq, Hash)]
enum FlushStage {
    NotFlushed,
    /// Requests that had completed in order before the flush are still handed back with their own
    /// outcome.
    Begun,
    /// One request has been handed back as flushed, so no later one may seem to have succeeded.
    Flushing,
}

/// The outstanding requests of a send queue.
#[cfg_attr(feature = "host", derive(Clone, Hash))]
pub struct SendQueue<S> {
    requests: Fifo<S>,
    /// The number of oldest requests that need no completion, as far as is known: they are
    /// unsignalled, have not failed, and await no read response.
    silent: usize,
    /// The number of oldest requests among which no read awaits its response.
    answered: usize,
    /// The number of oldest requests that may have an outcome. No later request has one.
    reported: usize,
    flush_stage: FlushStage,
}

impl<R, S: DerefMut<Target = [Option<SendWqe<R>>]>> SendQueue<S> {
    /// Makes an empty queue.
    pub fn new(slots: S) -> Self {
        Self {
            requests: Fifo::new(slots),
            silent: 0,
            answered: 0,
            reported: 0,
            flush_stage: FlushStage::NotFlushed,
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
        self.flush_stage != FlushStage::NotFlushed
    }

    /// Appends a request, or gives it back if every slot is taken. Before a request that is also
    /// written to the ring, the caller must check [`Fifo::room`].
    #[inline]
    pub fn push(&mut self, wqe: SendWqe<R>) -> Result<(), SendWqe<R>> {
        self.requests.push_into_any_slot(wqe)
    }

    /// Records the outcome from a CQE for the WQE at `index`. After a flush, CQEs are ignored.
    #[inline]
    pub fn report(&mut self, index: usize, outcome: Outcome) -> Result<(), Unexpected> {
        if self.is_flushed() {
            return Ok(());
        }
        self.record_outcome(self.requests.offset_of(index).ok_or(Unexpected)?, outcome)
    }

    /// The fast path for a successful CQE: hands back the oldest request, if that is at `index`, is
    /// signalled, and no other outcome is waiting. Otherwise it does nothing, and the caller must
    /// use [`Self::report`] and [`Self::pop`].
    #[inline(always)]
    pub fn pop_if_next(&mut self, index: usize) -> Option<R> {
        let plain = self.flush_stage == FlushStage::NotFlushed && self.reported == 0;
        if !plain || index != self.requests.cidx() {
            return None;
        }
        let wqe = self.requests.pop_if(|wqe| wqe.signalled)?;
        self.answered = self.answered.saturating_sub(1);
        Some(wqe.request)
    }

    /// Records the outcome from a read response's CQE, for the oldest read that has none.
    #[inline]
    pub fn report_read(&mut self, outcome: Outcome) -> Result<(), Unexpected> {
        if self.is_flushed() {
            return Ok(());
        }
        loop {
            let offset = self.answered;
            let wqe = self.requests.get(offset).ok_or(Unexpected)?;
            self.answered = offset.wrapping_add(1);
            if wqe.kind == WqeKind::Read && wqe.outcome.is_none() {
                return self.record_outcome(offset, outcome);
            }
        }
    }

    #[inline]
    fn record_outcome(&mut self, offset: usize, outcome: Outcome) -> Result<(), Unexpected> {
        let wqe = self.requests.get_mut(offset).ok_or(Unexpected)?;
        if wqe.outcome.is_some() {
            return Err(Unexpected);
        }
        wqe.outcome = Some(outcome);
        self.reported = self.reported.max(offset.wrapping_add(1));
        // An unsignalled request that was passed over may just have failed.
        self.silent = self.silent.min(offset);
        Ok(())
    }

    /// Marks as flushed all requests that the adapter has not completed, including those that are
    /// pushed from now on.
    pub fn flush(&mut self) {
        if self.flush_stage == FlushStage::NotFlushed {
            self.flush_stage = FlushStage::Begun;
        }
    }

    /// Hands back the next request for which the consumer gets a completion.
    ///
    /// The unsignalled requests before it are dropped, unless they are flushed too.
    #[inline]
    pub fn pop(&mut self) -> Option<Completed<R>> {
        if self.flush_stage != FlushStage::Flushing {
            if let Some(outcome) = self.next_in_order() {
                let passed = core::mem::take(&mut self.silent);
                for _ in 0..passed {
                    self.requests.pop();
                }
                self.answered = self.answered.saturating_sub(passed.wrapping_add(1));
                self.reported = self.reported.saturating_sub(passed.wrapping_add(1));
                let index = self.requests.cidx();
                let request = self.requests.pop()?.request;
                return Some(Completed {
                    request,
                    index,
                    outcome,
                });
            }
            if self.flush_stage == FlushStage::NotFlushed {
                return None;
            }
            self.flush_stage = FlushStage::Flushing;
        }
        let index = self.requests.cidx();
        let wqe = self.requests.pop()?;
        let failure = wqe.outcome.filter(|outcome| *outcome != Outcome::Done);
        Some(Completed {
            request: wqe.request,
            index,
            outcome: failure.unwrap_or(Outcome::Flushed),
        })
    }

    /// Advances `silent`, and returns the outcome of the request after those, if it can be handed
    /// back.
    #[inline]
    fn next_in_order(&mut self) -> Option<Outcome> {
        loop {
            let wqe = self.requests.get(self.silent)?;
            match wqe.outcome {
                Some(outcome) if wqe.signalled || outcome != Outcome::Done => return Some(outcome),
                None if wqe.signalled || wqe.kind == WqeKind::Read => return None,
                _ => self.silent = self.silent.wrapping_add(1),
            }
        }
    }
}
