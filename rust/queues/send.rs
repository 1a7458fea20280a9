// SPDX-License-Identifier: GPL-2.0

//! Send queues.
//!
//! The adapter carries requests out in order, but does not report them so. It says nothing of an
//! unsignalled request that succeeds. It reports every read, signalled or not, when the response
//! has come, which may be long after later requests; and that report does not say which read it is.

use crate::{
    Fifo,
    Outcome,
    Unexpected, //
};
use core::ops::DerefMut;

/// A request in a send queue.
pub struct Sent<R> {
    /// The caller's record.
    pub request: R,
    /// Whether the consumer is told of its success.
    pub signalled: bool,
    read: bool,
    outcome: Option<Outcome>,
}

impl<R> Sent<R> {
    /// Describes a request that is about to be posted.
    #[inline]
    pub fn new(request: R, signalled: bool, read: bool) -> Self {
        Self {
            request,
            signalled,
            read,
            outcome: None,
        }
    }

    /// What the adapter has reported, if anything.
    pub fn outcome(&self) -> Option<Outcome> {
        self.outcome
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Running,
    /// Requests that had ended in order before the flush still go out as they ended.
    Stopped,
    /// One request has gone out as flushed, so no later one may seem to have succeeded.
    Flushing,
}

/// The outstanding requests of a send queue.
pub struct SendQueue<S> {
    requests: Fifo<S>,
    /// So many of the oldest requests hold nothing up and, as far as is known, need no completion.
    silent: usize,
    /// None of so many of the oldest requests is a read that awaits its response.
    answered: usize,
    /// Only so many of the oldest requests can have an outcome.
    reported: usize,
    phase: Phase,
}

impl<R, S: DerefMut<Target = [Option<Sent<R>>]>> SendQueue<S> {
    /// Makes an empty queue.
    pub fn new(slots: S) -> Self {
        Self {
            requests: Fifo::new(slots),
            silent: 0,
            answered: 0,
            reported: 0,
            phase: Phase::Running,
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
        self.phase != Phase::Running
    }

    /// Appends a request, or gives it back if every slot is taken. One that the adapter is to see
    /// needs [`Fifo::room`].
    #[inline]
    pub fn push(&mut self, sent: Sent<R>) -> Result<(), Sent<R>> {
        self.requests.push_to_brim(sent)
    }

    /// Notes the adapter's report on the request at `index`. After a flush, reports are ignored.
    #[inline]
    pub fn report(&mut self, index: usize, outcome: Outcome) -> Result<(), Unexpected> {
        if self.is_flushed() {
            return Ok(());
        }
        self.settle(self.requests.place_of(index).ok_or(Unexpected)?, outcome)
    }

    /// Does what [`Self::report`] of a success and then [`Self::pop`] would, if that hands back
    /// just the oldest request, as it mostly does. Otherwise it does nothing.
    #[inline(always)]
    pub fn pop_if_next(&mut self, index: usize) -> Option<R> {
        let plain = self.phase == Phase::Running && self.reported == 0;
        if !plain || index != self.requests.head() {
            return None;
        }
        let sent = self.requests.pop_if(|sent| sent.signalled)?;
        self.answered = self.answered.saturating_sub(1);
        Some(sent.request)
    }

    /// Notes the response to the oldest read that has had none.
    #[inline]
    pub fn report_read(&mut self, outcome: Outcome) -> Result<(), Unexpected> {
        if self.is_flushed() {
            return Ok(());
        }
        loop {
            let place = self.answered;
            let sent = self.requests.get(place).ok_or(Unexpected)?;
            self.answered = place.wrapping_add(1);
            if sent.read && sent.outcome.is_none() {
                return self.settle(place, outcome);
            }
        }
    }

    #[inline]
    fn settle(&mut self, place: usize, outcome: Outcome) -> Result<(), Unexpected> {
        let sent = self.requests.get_mut(place).ok_or(Unexpected)?;
        if sent.outcome.is_some() {
            return Err(Unexpected);
        }
        sent.outcome = Some(outcome);
        self.reported = self.reported.max(place.wrapping_add(1));
        // An unsignalled request that was passed over may just have failed.
        self.silent = self.silent.min(place);
        Ok(())
    }

    /// Ends all requests that the adapter has not, and all that are pushed from now on.
    pub fn flush(&mut self) {
        if self.phase == Phase::Running {
            self.phase = Phase::Stopped;
        }
    }

    /// Hands back the next request that the consumer is to hear of, with its index.
    ///
    /// The unsignalled requests before it are dropped, unless they are flushed too.
    #[inline]
    pub fn pop(&mut self) -> Option<(R, usize, Outcome)> {
        if self.phase != Phase::Flushing {
            if let Some(outcome) = self.next_in_order() {
                let passed = core::mem::take(&mut self.silent);
                for _ in 0..passed {
                    self.requests.pop();
                }
                self.answered = self.answered.saturating_sub(passed.wrapping_add(1));
                self.reported = self.reported.saturating_sub(passed.wrapping_add(1));
                let index = self.requests.head();
                return Some((self.requests.pop()?.request, index, outcome));
            }
            if self.phase == Phase::Running {
                return None;
            }
            self.phase = Phase::Flushing;
        }
        let index = self.requests.head();
        let sent = self.requests.pop()?;
        let failure = sent.outcome.filter(|outcome| *outcome != Outcome::Done);
        Some((sent.request, index, failure.unwrap_or(Outcome::Flushed)))
    }

    /// Advances `silent`, and returns the outcome of the request there if it can go out.
    #[inline]
    fn next_in_order(&mut self) -> Option<Outcome> {
        loop {
            let sent = self.requests.get(self.silent)?;
            match sent.outcome {
                Some(outcome) if sent.signalled || outcome != Outcome::Done => {
                    return Some(outcome)
                }
                None if sent.signalled || sent.read => return None,
                _ => self.silent = self.silent.wrapping_add(1),
            }
        }
    }
}
