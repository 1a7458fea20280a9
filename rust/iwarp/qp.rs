// SPDX-License-Identifier: GPL-2.0

//! The state machine of a queue pair: when it takes work requests, and when it is flushed.
//!
//! The machine is stepped under the QP's lock, by the consumer's verbs, by the adapter's errors and
//! by the QP's [endpoint](crate::endpoint). A flush needs the CQs' locks, and the endpoint has its
//! own, all of which come before the QP's. So each step returns [`Effects`], which the caller
//! carries out once it has dropped the lock.
//!
//! The host's tests search this machine together with the endpoint's, for three rules:
//!
//! - Each work request completes once.
//! - Nothing is flushed before the adapter has stopped, because a flush hands buffers back.
//! - An orderly close is never turned into a reset. A send completes as soon as TCP has it, so a
//!   reset would lose data that the consumer takes for sent.

use core::ffi::CStr;

/// The states of the RDMA Consortium's verbs, numbered as `qps` shows them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum QpState {
    /// There is no connection.
    Idle = 0,
    /// The connection is in RDMA mode.
    Rts = 1,
    /// The connection has failed, or the consumer has given it up.
    Error = 2,
    /// A Terminate message has been sent or received.
    Terminate = 3,
    /// The connection is closing in order.
    Closing = 4,
}

impl QpState {
    /// Returns the name that the tracepoints show.
    pub fn name(self) -> &'static CStr {
        match self {
            Self::Idle => c"IDLE",
            Self::Rts => c"RTS",
            Self::Error => c"ERROR",
            Self::Terminate => c"TERMINATE",
            Self::Closing => c"CLOSING",
        }
    }
}

/// Who posts to a QP and polls its completions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Owner {
    /// A consumer in the kernel, through the driver.
    Kernel,
    /// A process, through libcxgb4.
    User,
}

/// Where a QP's receives come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ReceiveSource {
    /// Its own receive queue.
    Rq,
    /// A shared receive queue.
    Srq,
}

/// What an endpoint tells its QP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConnectionEvent {
    /// An orderly close has begun.
    Closing,
    /// We have found fault with the peer.
    Terminating,
    /// The peer has sent a Terminate message.
    PeerTerminated,
    /// The connection is being aborted. The adapter may go on with the WQEs that it has.
    Aborting,
    /// The firmware has confirmed `FW_RI_TYPE_FINI`, and so has stopped using the QP's queues.
    FiniConfirmed,
    /// The adapter has not confirmed the abort by its deadline.
    AbortOverdue,
    /// Both directions of the connection have closed.
    Closed,
    /// The connection has failed, and the adapter is done with the QP or can do no more DMA.
    Failed,
}

/// What a QP asks of its endpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum EndpointCall {
    /// Leave RDMA mode, and close in order.
    Close,
    /// Send the peer a Terminate message, and close.
    Terminate,
    /// Abort the connection.
    Abort,
}

/// What the caller must do after a step, with the QP's lock dropped, in the order of the fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Effects {
    /// Give the consumer the asynchronous event for the error that caused this step.
    pub report_error: bool,
    /// Give the consumer the `IB_EVENT_QP_REQ_ERR` for a Terminate that the peer has sent.
    pub report_peer_terminate: bool,
    /// Flush both queues, or have libcxgb4 do so.
    pub flush: bool,
    /// Give the consumer `IB_EVENT_QP_LAST_WQE_REACHED`.
    pub report_last_wqe: bool,
    /// Wake those who wait for the adapter to stop. This follows the flush, so that none is under
    /// way when the QP is destroyed.
    pub wake_stop_waiters: bool,
    /// Call the endpoint.
    pub call: Option<EndpointCall>,
}

/// Why [`QpMachine::modify`] has changed nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ModifyError {
    /// The verbs do not allow this change of state.
    Invalid,
    /// The change must wait until the adapter has stopped.
    NotStopped,
}

/// What becomes of a work request that is posted now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Posting {
    /// It is written to the ring, for the adapter.
    ToAdapter,
    /// It is only queued, and the flush that is due will complete it.
    AwaitsFlush,
    /// It is queued, and the caller must then flush its queue again.
    FlushNow,
}

/// What the adapter may be doing with a QP.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum AdapterUse {
    /// It may be working on the queues, and so on the consumer's buffers.
    Running,
    /// It has confirmed the RI fini, but may have taken a WQE from the SRQ. If the close ends in an
    /// abort, that names the WQE, which must complete before `IB_EVENT_QP_LAST_WQE_REACHED`.
    MayHoldSrqWqe,
    /// It does nothing with the QP.
    Stopped,
}

/// The stages of a QP's life, in their order. A QP never goes back to an earlier one, so it serves
/// one connection at the most, whatever `state` the consumer moves it to afterwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Stage {
    /// The QP has had no connection in RDMA mode.
    Unused,
    /// The adapter is running the QP.
    Rts,
    /// The connection is ending, in CLOSING or TERMINATE. Work requests still go to the rings.
    WindingDown { state: QpState, adapter: AdapterUse },
    /// The adapter gets no more work requests, and the flush waits for it to stop.
    FlushDue { state: QpState, adapter: AdapterUse },
    /// The flush has begun.
    Flushed { state: QpState, adapter: AdapterUse },
}

/// Whether an endpoint holds the QP.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Binding {
    Unbound,
    Bound,
    /// The endpoint's abort has missed its deadline.
    Overdue,
}

/// An asynchronous event that the consumer gets once at the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum AsyncEvent {
    Unreported,
    /// It is reported when the adapter has stopped.
    Delayed,
    Reported,
}

/// The state of one queue pair.
#[cfg_attr(feature = "host", derive(Clone, Debug, Hash))]
pub struct QpMachine {
    owner: Owner,
    receives: ReceiveSource,
    stage: Stage,
    binding: Binding,
    error_event: AsyncEvent,
    last_wqe_event: AsyncEvent,
}

impl QpMachine {
    /// Makes an idle QP.
    pub fn new(owner: Owner, receives: ReceiveSource) -> Self {
        Self {
            owner,
            receives,
            stage: Stage::Unused,
            binding: Binding::Unbound,
            error_event: AsyncEvent::Unreported,
            last_wqe_event: AsyncEvent::Unreported,
        }
    }

    /// Returns the state that the consumer sees.
    pub fn state(&self) -> QpState {
        match self.stage {
            Stage::Unused => QpState::Idle,
            Stage::Rts => QpState::Rts,
            Stage::WindingDown { state, .. }
            | Stage::FlushDue { state, .. }
            | Stage::Flushed { state, .. } => state,
        }
    }

    fn adapter(&self) -> AdapterUse {
        match self.stage {
            Stage::Unused => AdapterUse::Stopped,
            Stage::Rts => AdapterUse::Running,
            Stage::WindingDown { adapter, .. }
            | Stage::FlushDue { adapter, .. }
            | Stage::Flushed { adapter, .. } => adapter,
        }
    }

    /// Returns what becomes of a work request that is posted now.
    #[inline]
    pub fn posting(&self) -> Posting {
        match self.stage {
            Stage::Unused | Stage::Rts | Stage::WindingDown { .. } => Posting::ToAdapter,
            Stage::FlushDue { .. } => Posting::AwaitsFlush,
            Stage::Flushed { .. } => Posting::FlushNow,
        }
    }

    /// Tells whether the adapter may be using the consumer's buffers.
    pub fn is_running(&self) -> bool {
        self.adapter() == AdapterUse::Running
    }

    /// Tells whether the adapter is done with the QP, and holds no WQE of its SRQ for it.
    pub fn is_stopped(&self) -> bool {
        self.adapter() == AdapterUse::Stopped
    }

    /// Tells whether the adapter is still running the QP after the deadline of an abort.
    pub fn is_stop_overdue(&self) -> bool {
        self.binding == Binding::Overdue && self.is_running()
    }

    /// Tells whether an endpoint holds the QP, and has not run out of deadlines.
    pub fn has_live_connection(&self) -> bool {
        self.binding == Binding::Bound
    }

    /// Gives the QP to an endpoint, and tells whether it was free and unused.
    #[must_use]
    pub fn bind(&mut self) -> bool {
        let free = self.stage == Stage::Unused && self.binding == Binding::Unbound;
        if free {
            self.binding = Binding::Bound;
        }
        free
    }

    /// Notes that the endpoint has let go of the QP.
    pub fn unbind(&mut self) {
        self.binding = Binding::Unbound;
    }

    /// Tells whether [`QpMachine::move_to_rts`] would succeed.
    pub fn can_move_to_rts(&self) -> bool {
        self.stage == Stage::Unused
    }

    /// Notes that the adapter is about to be given the QP, unless the consumer has ended it.
    pub fn move_to_rts(&mut self) {
        if self.can_move_to_rts() {
            self.stage = Stage::Rts;
        }
    }

    /// Makes the change of state that the consumer asks for. `outstanding` is the number of work
    /// requests that have yet to complete.
    pub fn modify(&mut self, next: QpState, outstanding: usize) -> Result<Effects, ModifyError> {
        let call = match (self.state(), next) {
            (_, QpState::Error) => return Ok(self.move_to_error()),
            (state, next) if state == next => None,
            (_, QpState::Closing | QpState::Terminate) if self.stage == Stage::Unused => {
                return Err(ModifyError::Invalid);
            }
            // If the QP has left RTS already, the peer has been faster, and that is no error.
            (_, QpState::Closing) => self.wind_down(next).then_some(EndpointCall::Close),
            (_, QpState::Terminate) => self.wind_down(next).then_some(EndpointCall::Terminate),
            // libcxgb4 empties its rings after this change, so the adapter must be done with them.
            (QpState::Error, QpState::Idle) if !self.is_stopped() => {
                return Err(ModifyError::NotStopped)
            }
            (QpState::Error, QpState::Idle) if outstanding == 0 => return Ok(self.end(next)),
            _ => return Err(ModifyError::Invalid),
        };
        Ok(Effects {
            call,
            ..Effects::default()
        })
    }

    /// Moves to ERROR, and aborts the connection unless that is ending already. Every consumer in
    /// the kernel disconnects and then drains, which moves a closing QP to ERROR.
    pub fn move_to_error(&mut self) -> Effects {
        let abort = match self.state() {
            QpState::Idle | QpState::Rts => self.binding != Binding::Unbound,
            QpState::Closing | QpState::Terminate | QpState::Error => false,
        };
        Effects {
            call: abort.then_some(EndpointCall::Abort),
            ..self.end(QpState::Error)
        }
    }

    /// Begins the QP's destruction. An orderly close goes on, and still ends as one.
    pub fn destroy(&mut self) -> Effects {
        match self.state() {
            QpState::Closing => self.end(QpState::Closing),
            _ => self.move_to_error(),
        }
    }

    /// Handles the overrun of one of the QP's CQs.
    pub fn cq_overrun(&mut self) -> Effects {
        let report_error = self.claim_error_event(AsyncEvent::Reported);
        Effects {
            report_error,
            ..self.move_to_error()
        }
    }

    /// Handles an asynchronous error, for which the adapter has halted the queues.
    pub fn async_error(&mut self) -> Effects {
        let report_error = self.claim_error_event(AsyncEvent::Reported);
        let was_rts = self.wind_down(QpState::Terminate);
        Effects {
            report_error,
            call: was_rts.then_some(EndpointCall::Terminate),
            ..Effects::default()
        }
    }

    /// Follows the QP's connection.
    pub fn connection_event(&mut self, event: ConnectionEvent) -> Effects {
        match event {
            ConnectionEvent::Closing => {
                self.wind_down(QpState::Closing);
                Effects::default()
            }
            ConnectionEvent::Terminating => {
                self.wind_down(QpState::Terminate);
                Effects::default()
            }
            ConnectionEvent::PeerTerminated => {
                // Delay QP_REQ_ERR until the adapter stops: libcxgb4 flushes when it reads it.
                self.claim_error_event(AsyncEvent::Delayed);
                self.wind_down(QpState::Terminate);
                self.hand_back()
            }
            ConnectionEvent::Aborting => self.end(QpState::Error),
            ConnectionEvent::FiniConfirmed => self.fini_confirmed(),
            ConnectionEvent::AbortOverdue => {
                self.binding = Binding::Overdue;
                if self.is_running() {
                    Effects::default()
                } else {
                    self.stop_and_end(QpState::Error)
                }
            }
            ConnectionEvent::Closed if self.state() == QpState::Closing => {
                self.stop_and_end(QpState::Idle)
            }
            ConnectionEvent::Closed | ConnectionEvent::Failed => self.stop_and_end(QpState::Error),
        }
    }

    fn fini_confirmed(&mut self) -> Effects {
        if self.receives == ReceiveSource::Srq && self.binding != Binding::Overdue {
            self.set_adapter(AdapterUse::MayHoldSrqWqe);
            return self.hand_back();
        }
        match self.owner {
            // libcxgb4 has one flag for refusing work requests and for flushing, so a user's QP
            // cannot do the first without the second.
            Owner::User => self.stop_and_end(self.state()),
            Owner::Kernel => {
                self.set_adapter(AdapterUse::Stopped);
                Effects {
                    wake_stop_waiters: true,
                    ..self.hand_back()
                }
            }
        }
    }

    /// Tells whether this error is the first that the consumer is to hear of, and if so notes that
    /// its event is `fate`. A QP that is in ERROR already gets no event.
    fn claim_error_event(&mut self, fate: AsyncEvent) -> bool {
        let first = self.error_event == AsyncEvent::Unreported && self.state() != QpState::Error;
        if first {
            self.error_event = fate;
        }
        first
    }

    /// Moves a QP that is in RTS to `state`, and tells whether it was in RTS.
    fn wind_down(&mut self, state: QpState) -> bool {
        let was_rts = self.stage == Stage::Rts;
        if was_rts {
            self.stage = Stage::WindingDown {
                state,
                adapter: AdapterUse::Running,
            };
        }
        was_rts
    }

    fn set_adapter(&mut self, next: AdapterUse) {
        match &mut self.stage {
            Stage::Unused => {}
            Stage::Rts => {
                self.stage = Stage::WindingDown {
                    state: QpState::Error,
                    adapter: next,
                }
            }
            Stage::WindingDown { adapter, .. }
            | Stage::FlushDue { adapter, .. }
            | Stage::Flushed { adapter, .. } => *adapter = next,
        }
    }

    /// Moves to `state`, takes no more work requests, and flushes once the adapter has stopped.
    fn end(&mut self, state: QpState) -> Effects {
        let adapter = self.adapter();
        self.stage = match self.stage {
            Stage::Flushed { .. } => Stage::Flushed { state, adapter },
            _ => Stage::FlushDue { state, adapter },
        };
        self.hand_back()
    }

    fn stop_and_end(&mut self, state: QpState) -> Effects {
        self.set_adapter(AdapterUse::Stopped);
        Effects {
            wake_stop_waiters: true,
            ..self.end(state)
        }
    }

    /// Returns the flush and the events that have waited for the adapter to stop, if it has.
    fn hand_back(&mut self) -> Effects {
        let mut effects = Effects::default();
        match (self.adapter(), self.owner) {
            (AdapterUse::Running, _) => return effects,
            // libcxgb4 looks for a WQE that was taken from the SRQ only when it flushes.
            (AdapterUse::MayHoldSrqWqe, Owner::User) => return effects,
            (AdapterUse::MayHoldSrqWqe, Owner::Kernel) | (AdapterUse::Stopped, _) => {}
        }
        if self.error_event == AsyncEvent::Delayed {
            self.error_event = AsyncEvent::Reported;
            effects.report_peer_terminate = true;
        }
        if let Stage::FlushDue { state, adapter } = self.stage {
            self.stage = Stage::Flushed { state, adapter };
            effects.flush = true;
        }
        let takes_no_more = self.receives == ReceiveSource::Srq
            && self.state() == QpState::Error
            && self.is_stopped();
        if takes_no_more && self.last_wqe_event == AsyncEvent::Unreported {
            self.last_wqe_event = AsyncEvent::Reported;
            effects.report_last_wqe = true;
        }
        effects
    }
}
