// SPDX-License-Identifier: GPL-2.0

//! The states of a queue pair, and flushing it.
//!
//! A state changes under the queue pair's lock. A flush needs the CQs' locks first, and so follows
//! once that has been dropped. Only the consumer's own calls sleep.

use super::{link::Description, Inner, Qp, Receives, Side};
use crate::cq::Cq;
use abstractions::{
    rdma::qp::{self, Change, Event},
    trace,
};
use iwarp::mpa::Terminate;
use kernel::{prelude::*, sync::lock::spinlock::SpinLockIrqGuard, time::Delta};
use t4::abi::ring_status;

/// How long a consumer waits for the adapter to confirm that it has stopped using the queues.
const PATIENCE: Delta = Delta::from_secs(2);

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

pub(super) type Locked<'a> = SpinLockIrqGuard<'a, Inner>;

impl Inner {
    /// Tells whether the consumer is due an event about an error, which it is only once.
    pub(super) fn first_error(&mut self) -> bool {
        self.state != State::Error && !core::mem::replace(&mut self.reported, true)
    }
}

impl Qp {
    /// Changes the state, and tells whether it was another.
    pub(super) fn enter(&self, inner: &mut Inner, next: State) -> bool {
        let last = core::mem::replace(&mut inner.state, next);
        if last != next {
            trace::qp_state(
                &self.device.adapter,
                self.number(),
                last.name(),
                next.name(),
            );
        }
        last != next
    }

    /// Moves a ready queue pair to `next`, and tells whether it was ready.
    pub(super) fn wind_down(&self, inner: &mut Inner, next: State) -> bool {
        let ready = inner.state == State::Ready;
        if ready {
            self.enter(inner, next);
            self.stop_user();
        }
        ready
    }

    /// Has a user's library accept no more requests.
    pub(super) fn stop_user(&self) {
        if self.of_user {
            self.status_ring().set_status(ring_status::ERROR, 1u8);
        }
    }

    /// Moves to `next`, and flushes the queues unless that has been done.
    pub(super) fn finish(&self, mut inner: Locked<'_>, next: State) {
        let failed = self.enter(&mut inner, next) && next == State::Error;
        let first = !core::mem::replace(&mut inner.flushed, true);
        drop(inner);

        if first && self.of_user {
            self.stop_user();
            self.receive_cq.alert_user();
            if self.send_cq.id != self.receive_cq.id {
                self.send_cq.alert_user();
            }
        } else if first {
            self.flush(Side::Receive);
            self.flush(Side::Send);
        }
        if failed && !self.of_user && matches!(self.receives, Receives::Shared(_)) {
            self.consumer.report(Event::LastWqeReached);
        }
    }

    /// Completes what is left in one queue of a consumer in the kernel.
    pub(super) fn flush(&self, side: Side) {
        let cq = match side {
            Side::Send => &self.send_cq,
            Side::Receive => &self.receive_cq,
        };
        Cq::append(cq, |sink, interrupts| {
            self.completer(interrupts).flush(side, sink)
        });
    }

    fn abort(&self, inner: Locked<'_>) {
        if let Some(connection) = &inner.connection {
            connection.as_arc_borrow().abort();
        }
        self.finish(inner, State::Error);
    }

    /// Aborts the connection, and flushes. Callable from any context, with no queue's lock held.
    pub(crate) fn fail(&self) {
        self.abort(self.inner.lock());
    }

    /// Does the same for a reason that the consumer is to be told.
    pub(crate) fn fail_with(&self, event: Event) {
        let mut inner = self.inner.lock();
        let report = inner.first_error();
        self.abort(inner);
        if report {
            self.consumer.report(event);
        }
    }

    /// Tells the peer and the consumer of an error that the adapter has found.
    pub(crate) fn terminate(&self, code: Terminate, event: Event) {
        let mut inner = self.inner.lock();
        let report = inner.first_error();
        self.send_terminate(&mut inner, code);
        drop(inner);
        if report {
            self.consumer.report(event);
        }
    }

    fn send_terminate(&self, inner: &mut Inner, code: Terminate) {
        if self.wind_down(inner, State::Terminate) {
            if let Some(connection) = &inner.connection {
                connection.as_arc_borrow().terminate(code);
            }
        }
    }

    pub(super) fn wait_until_stopped(&self) {
        self.stopped.wait(PATIENCE);
    }

    /// Makes the change that the consumer asks for.
    pub(super) fn modify(&self, change: Change) -> Result {
        let increment = (change.send_psn.map(|slots| (Side::Send, slots)))
            .or(change.receive_psn.map(|slots| (Side::Receive, slots)));
        if increment.is_some() && !self.device.verbs.limits.rings_for_users {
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
            (state, next) if state == next => {}
            (State::Ready, State::Closing) => {
                self.wind_down(&mut inner, next);
                if let Some(connection) = &inner.connection {
                    connection.as_arc_borrow().close();
                }
            }
            // The peer's close has overtaken the consumer's.
            (State::Idle, State::Closing) if inner.flushed => {}
            (State::Ready, State::Terminate) => {
                self.send_terminate(&mut inner, Terminate::UNSPECIFIED)
            }
            (State::Idle | State::Ready, State::Error) => self.abort(inner),
            // A consumer in the kernel drains a queue pair this way, and then frees the buffers.
            (State::Closing, State::Error) if !self.of_user => {
                drop(inner);
                self.wait_until_stopped();
                self.fail();
            }
            (State::Terminate, State::Error) if !self.of_user => self.abort(inner),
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
        drop(inner);
        let connected = connection.filter(|_| !matches!(state, State::Idle | State::Error));
        (state, connected.and_then(|link| link.describe()))
    }
}
