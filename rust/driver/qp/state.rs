// SPDX-License-Identifier: GPL-2.0

//! The states of a queue pair, and flushing it.
//!
//! A state changes under the queue pair's lock. A flush needs the CQs' locks first, and so follows
//! once that has been dropped. Only the consumer's own calls sleep.
//!
//! A flush hands buffers back, so it waits until the adapter has stopped. So does the error flag of
//! a user's ring, on seeing which the library flushes by itself.

use super::{
    stop::Activity,
    Connection,
    Description,
    Inner,
    Locked,
    Qp,
    Receives,
    Side, //
};
use abstractions::compat::barrier::{
    mb,
    Write, //
};
use core::mem;
use cxgb4::trace;
use iwarp::mpa::Terminate;
use kernel::{
    prelude::*,
    sync::Arc,
    time::Delta, //
};
use rdma::qp::{
    self,
    Change,
    Event, //
};
use t4::abi::ring_status;

/// How long a user's move to the error state waits for the stop, from which on the library refuses
/// requests. Nothing is handed back when this runs out.
const USER_PATIENCE: Delta = Delta::from_secs(1);

/// The states of RDMA Consortium's verbs, numbered as `qps` shows them.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum State {
    Idle = 0,
    Ready = 1,
    Error = 2,
    Terminate = 3,
    Closing = 4,
}

impl From<State> for qp::State {
    fn from(state: State) -> Self {
        match state {
            State::Idle => Self::Init,
            State::Ready => Self::ReadyToSend,
            State::Error => Self::Error,
            State::Terminate => Self::SendQueueError,
            State::Closing => Self::SendQueueDrained,
        }
    }
}

impl State {
    fn name(self) -> &'static CStr {
        match self {
            Self::Idle => c"IDLE",
            Self::Ready => c"RTS",
            Self::Error => c"ERROR",
            Self::Terminate => c"TERMINATE",
            Self::Closing => c"CLOSING",
        }
    }

    /// Returns the state that a consumer means. iWARP has none for "ready to receive".
    fn wanted(state: qp::State) -> Option<Self> {
        match state {
            qp::State::Reset | qp::State::Init => Some(Self::Idle),
            qp::State::ReadyToReceive => None,
            qp::State::ReadyToSend => Some(Self::Ready),
            qp::State::SendQueueDrained => Some(Self::Closing),
            qp::State::SendQueueError => Some(Self::Terminate),
            qp::State::Error => Some(Self::Error),
        }
    }
}

impl Inner {
    /// Tells whether the consumer is due an event about an error, which it is only once.
    pub(super) fn first_error(&mut self) -> bool {
        self.state != State::Error && !mem::replace(&mut self.reported, true)
    }
}

impl Qp {
    /// Changes the state, and tells whether it was another.
    pub(super) fn enter(&self, inner: &mut Inner, next: State) -> bool {
        let last = mem::replace(&mut inner.state, next);
        if last != next {
            trace::qp_state(&self.hw.adapter, self.number(), last.name(), next.name());
        }
        last != next
    }

    /// Moves a ready queue pair to `next`, and tells whether it was ready.
    pub(super) fn wind_down(&self, inner: &mut Inner, next: State) -> bool {
        inner.state == State::Ready && self.enter(inner, next)
    }

    /// Has a user's library accept no more requests, and flush at its next poll.
    ///
    /// libcxgb4 completes a send twice if it polls while the QP's flag is set and the CQ's is not.
    /// With the CQ's set first, it could clear that, find no QP to flush, and never look again. So
    /// the QP's comes first, and the lock keeps interrupts from coming between the two.
    fn flush_user(&self) {
        let inner = self.inner.lock();
        self.status_ring().set_status(ring_status::ERROR, 1u8);
        mb(Write);
        self.send_cq.set_error_flag();
        self.receive_cq.set_error_flag();
        drop(inner);

        self.receive_cq.wake_user();
        if self.send_cq.id != self.receive_cq.id {
            self.send_cq.wake_user();
        }
    }

    /// Moves to `next`, takes no more work, and flushes as soon as the adapter has stopped.
    pub(super) fn end(&self, mut inner: Locked<'_>, next: State) {
        self.enter(&mut inner, next);
        inner.ended = true;
        self.settle(inner);
    }

    /// Gives the consumer what it is due, unless the adapter is still running.
    pub(super) fn settle(&self, mut inner: Locked<'_>) {
        match inner.activity {
            Activity::Running => return,
            // libcxgb4 looks for a receive that was taken from the SRQ only when it flushes.
            Activity::MayHoldSharedReceive if self.of_user => return,
            Activity::MayHoldSharedReceive | Activity::Stopped => {}
        }
        let event = inner.postponed.take();
        let flush = inner.ended && !mem::replace(&mut inner.flushed, true);
        let last_wqe = inner.state == State::Error
            && inner.activity == Activity::Stopped
            && matches!(self.receives, Receives::Shared(_))
            && !mem::replace(&mut inner.last_wqe_reported, true);
        drop(inner);

        if let Some(event) = event {
            self.consumer.report(event);
        }
        if flush && self.of_user {
            self.flush_user();
        } else if flush {
            self.flush(Side::Receive);
            self.flush(Side::Send);
        }
        if last_wqe {
            self.consumer.report(Event::LastWqeReached);
        }
    }

    /// Flushes requests that were posted after the end, unless the flush is still to come.
    #[cold]
    pub(super) fn flush_late(&self, inner: Locked<'_>, side: Side) {
        let flushed = inner.flushed;
        drop(inner);
        if flushed {
            self.flush(side);
        }
    }

    /// Drops the lock, and returns the connection, which must not be called under it.
    fn unlock(inner: Locked<'_>) -> Option<Arc<dyn Connection>> {
        inner.connection.clone()
    }

    /// Moves to the error state, and aborts the connection unless that is ending already.
    ///
    /// A send completes as soon as TCP has it, so a reset during a close would lose data that the
    /// consumer takes for sent. Every kernel consumer disconnects and then drains.
    fn abort(&self, inner: Locked<'_>) {
        let connection = match inner.state {
            State::Idle | State::Ready => inner.connection.clone(),
            State::Closing | State::Terminate | State::Error => None,
        };
        self.end(inner, State::Error);
        if let Some(connection) = connection {
            connection.as_arc_borrow().abort();
        }
    }

    /// Moves to the error state, as the consumer can.
    pub(crate) fn fail(&self) {
        self.abort(self.inner.lock());
    }

    /// Does the same for a reason that the consumer is to be told.
    pub(crate) fn fail_with(&self, event: Event) {
        let first = self.inner.lock().first_error();
        if first {
            self.consumer.report(event);
        }
        self.fail();
    }

    /// Begins the destruction. An orderly close goes on, as the peer is owed what precedes the FIN.
    pub(crate) fn give_up(&self) {
        let mut inner = self.inner.lock();
        inner.claims = None;
        match inner.state {
            State::Closing => self.end(inner, State::Closing),
            _ => self.abort(inner),
        }
    }

    /// Tells the consumer and the peer of an error for which the adapter has halted the queues.
    pub(crate) fn terminate(&self, code: Terminate, event: Event) {
        let mut inner = self.inner.lock();
        let report = inner.first_error();
        let ready = self.wind_down(&mut inner, State::Terminate);
        let connection = Self::unlock(inner);
        // The event precedes whatever the end of the connection brings.
        if report {
            self.consumer.report(event);
        }
        if let Some(connection) = connection.filter(|_| ready) {
            connection.as_arc_borrow().terminate(code);
        }
    }

    /// Makes the change that the consumer asks for.
    pub(crate) fn modify(&self, change: Change) -> Result {
        let increment = (change.send_psn.map(|slots| (Side::Send, slots)))
            .or(change.receive_psn.map(|slots| (Side::Receive, slots)));
        if increment.is_some() && !self.hw.limits.rings_for_users {
            return Err(EINVAL);
        }
        // The adapter checks each region's rights instead, so these have no effect.
        if change.access.is_some() && self.inner.lock().state != State::Idle {
            return Err(EIO);
        }
        match (increment, change.state.and_then(State::wanted)) {
            (Some((side, slots)), _) => self.ring_for_user(side, slots),
            (None, Some(next)) => self.move_to(next),
            (None, None) => Ok(()),
        }
    }

    fn move_to(&self, next: State) -> Result {
        let mut inner = self.inner.lock();
        match (inner.state, next) {
            (_, State::Error) => {
                self.abort(inner);
                if self.of_user {
                    self.stopped.wait(USER_PATIENCE);
                }
            }
            (state, next) if state == next => {}
            (State::Ready, State::Closing | State::Terminate) => {
                self.enter(&mut inner, next);
                match Self::unlock(inner).as_ref().map(Arc::as_arc_borrow) {
                    Some(connection) if next == State::Closing => connection.close(),
                    Some(connection) => connection.terminate(Terminate::UNSPECIFIED),
                    None => {}
                }
            }
            (State::Idle, State::Closing | State::Terminate) if !inner.ended => return Err(EINVAL),
            // The connection is ending already, or has: the peer may have been faster.
            (_, State::Closing | State::Terminate) => {}
            // A user's library empties its rings after this.
            (State::Error, State::Idle) if inner.activity != Activity::Stopped => {
                drop(inner);
                self.await_stop()?;
                return self.move_to(next);
            }
            (State::Error, State::Idle)
                if inner.sends.requests().is_empty() && inner.receives.requests().is_empty() =>
            {
                self.enter(&mut inner, next);
            }
            _ => return Err(EINVAL),
        }
        Ok(())
    }

    /// Returns the state and, if it has been established, the connection.
    pub(crate) fn connection(&self) -> (State, Option<Description>) {
        let inner = self.inner.lock();
        let (state, connection) = (inner.state, inner.connection.clone());
        let connected =
            inner.activity != Activity::Stopped || !matches!(state, State::Idle | State::Error);
        drop(inner);
        let connected = connection.filter(|_| connected);
        (state, connected.and_then(|link| link.describe()))
    }
}
