// SPDX-License-Identifier: GPL-2.0

//! Steps a QP's state machine under the QP's lock, and carries out what it decides afterwards.
//!
//! Only the consumer's own calls sleep.

use super::{
    ConnectionInfo,
    Inner,
    Locked,
    Qp,
    Side, //
};
use abstractions::compat::barrier::{
    mb,
    Write, //
};
use cxgb4::trace;
use iwarp::{
    mpa::Terminate,
    qp::{
        Effects,
        EndpointCall,
        ModifyError,
        QpMachine,
        QpState, //
    }, //
};
use kernel::{
    prelude::*,
    time::Delta, //
};
use rdma::qp::{
    self,
    Change,
    Event, //
};
use t4::queue::status_page;

/// How long a user's move to ERROR waits for the adapter to stop, which is when libcxgb4 begins to
/// refuse work requests. Nothing is flushed when this runs out.
const USER_STOP_TIMEOUT: Delta = Delta::from_secs(1);

pub(super) fn to_ib_state(state: QpState) -> qp::State {
    match state {
        QpState::Idle => qp::State::Init,
        QpState::Rts => qp::State::ReadyToSend,
        QpState::Error => qp::State::Error,
        QpState::Terminate => qp::State::SendQueueError,
        QpState::Closing => qp::State::SendQueueDrained,
    }
}

/// Returns the state that a consumer means. iWARP has none for "ready to receive".
fn from_ib_state(state: qp::State) -> Option<QpState> {
    match state {
        qp::State::Reset | qp::State::Init => Some(QpState::Idle),
        qp::State::ReadyToReceive => None,
        qp::State::ReadyToSend => Some(QpState::Rts),
        qp::State::SendQueueDrained => Some(QpState::Closing),
        qp::State::SendQueueError => Some(QpState::Terminate),
        qp::State::Error => Some(QpState::Error),
    }
}

/// An error of a QP, as its consumer and its peer are told of it.
#[derive(Clone, Copy)]
pub(super) struct QpError {
    pub(super) event: Event,
    pub(super) cause: Terminate,
}

impl QpError {
    /// An error of which the adapter has said nothing.
    pub(super) const UNSPECIFIED: Self = Self {
        event: Event::Fatal,
        cause: Terminate::UNSPECIFIED,
    };
}

impl Qp {
    /// Steps the machine, and traces any change of state.
    #[inline]
    pub(super) fn step<T>(&self, inner: &mut Inner, step: impl FnOnce(&mut QpMachine) -> T) -> T {
        let before = inner.machine.state();
        let result = step(&mut inner.machine);
        let after = inner.machine.state();
        if after != before {
            trace::qp_state(&self.hw.adapter, self.number(), before.name(), after.name());
        }
        result
    }

    /// Drops the lock and carries out `effects`. If they report or send an error, it is `error`.
    pub(super) fn carry_out(&self, inner: Locked<'_>, effects: Effects, error: QpError) {
        let endpoint = effects.call.and_then(|_| inner.endpoint.clone());
        drop(inner);

        if effects.report_error {
            self.consumer.report(error.event);
        }
        if effects.report_peer_terminate {
            self.consumer.report(Event::RequestError);
        }
        if effects.flush && self.of_user {
            self.have_libcxgb4_flush();
        } else if effects.flush {
            self.flush(Side::Receive);
            self.flush(Side::Send);
        }
        if effects.report_last_wqe {
            self.consumer.report(Event::LastWqeReached);
        }
        if effects.wake_stop_waiters {
            self.stopped.signal();
        }
        if let (Some(call), Some(endpoint)) = (effects.call, endpoint) {
            let endpoint = endpoint.as_arc_borrow();
            match call {
                EndpointCall::Close => endpoint.close(),
                EndpointCall::Terminate => endpoint.terminate(error.cause),
                EndpointCall::Abort => endpoint.abort(),
            }
        }
    }

    /// Takes one whole step: locks, steps the machine, and carries out its effects.
    pub(super) fn run(&self, error: QpError, step: fn(&mut QpMachine) -> Effects) {
        let mut inner = self.inner.lock();
        let effects = self.step(&mut inner, step);
        self.carry_out(inner, effects, error);
    }

    /// Has libcxgb4 accept no more work requests, and flush at its next poll.
    ///
    /// libcxgb4 completes a send twice if it polls while the QP's flag is set and the CQ's is not.
    /// With the CQ's set first, it could clear that, find no QP to flush, and never look again. So
    /// the QP's comes first, and the lock keeps interrupts from coming between the two.
    fn have_libcxgb4_flush(&self) {
        let inner = self.inner.lock();
        self.status_ring().set_status(status_page::QP_ERR, 1u8);
        mb(Write);
        self.send_cq.set_error_flag();
        self.receive_cq.set_error_flag();
        drop(inner);

        self.receive_cq.wake_user();
        if self.send_cq.id != self.receive_cq.id {
            self.send_cq.wake_user();
        }
    }

    /// Moves the QP to ERROR, as its consumer can.
    pub(crate) fn move_to_error(&self) {
        self.run(QpError::UNSPECIFIED, QpMachine::move_to_error);
    }

    /// Ends the QP's connection, without waiting for that.
    pub(crate) fn begin_destruction(&self) {
        let mut inner = self.inner.lock();
        inner.claims = None;
        let effects = self.step(&mut inner, QpMachine::destroy);
        self.carry_out(inner, effects, QpError::UNSPECIFIED);
    }

    /// Does the work of `ib_modify_qp()`.
    pub(crate) fn modify(&self, change: Change) -> Result {
        // While doorbells are deferred, libcxgb4 passes its pidx increments as sequence numbers.
        let has_increment = change.send_psn.is_some() || change.receive_psn.is_some();
        if has_increment && !self.hw.limits.rings_for_users {
            return Err(EINVAL);
        }
        if change.access.is_some() && self.inner.lock().machine.state() != QpState::Idle {
            return Err(EIO);
        }
        if let Some(slots) = change.send_psn {
            self.ring_for_user(Side::Send, slots)?;
        } else if let Some(slots) = change.receive_psn {
            self.ring_for_user(Side::Receive, slots)?;
        } else if let Some(next) = change.state.and_then(from_ib_state) {
            self.move_to(next)?;
        }
        if let Some(access) = change.access {
            self.inner.lock().access = access;
        }
        Ok(())
    }

    fn move_to(&self, next: QpState) -> Result {
        loop {
            let mut inner = self.inner.lock();
            let outstanding = inner
                .sq
                .outstanding()
                .saturating_add(inner.rq.outstanding());
            match self.step(&mut inner, |machine| machine.modify(next, outstanding)) {
                Ok(effects) => {
                    self.carry_out(inner, effects, QpError::UNSPECIFIED);
                    break;
                }
                Err(ModifyError::Invalid) => return Err(EINVAL),
                Err(ModifyError::NotStopped) => {
                    drop(inner);
                    self.await_stop()?;
                }
            }
        }
        if next == QpState::Error && self.of_user {
            self.stopped.wait(USER_STOP_TIMEOUT);
        }
        Ok(())
    }

    /// Returns the state and, from RTS until the adapter has ended it, the connection.
    pub(crate) fn state_and_connection(&self) -> (QpState, Option<ConnectionInfo>) {
        let inner = self.inner.lock();
        let state = inner.machine.state();
        let unconnected =
            inner.machine.is_stopped() && matches!(state, QpState::Idle | QpState::Error);
        let endpoint = inner.endpoint.clone().filter(|_| !unconnected);
        drop(inner);
        (state, endpoint.and_then(|endpoint| endpoint.describe()))
    }
}
