// SPDX-License-Identifier: GPL-2.0

//! The state machine of one connection, from the first SYN to the release of its TID.
//!
//! [`Endpoint::handle`] takes a state and an [`Event`] to the next state. The machine only decides:
//! each action is a call on a [`Host`], which never waits for the adapter or the peer. A state owns
//! the [`Resources`] that it needs, so leaving the state releases them. The caller's lock orders
//! the events of an endpoint.
//!
//! The transitions are grouped by the part of a connection's life that they belong to:
//!
//! | File | States | Messages of the adapter |
//! |---|---|---|
//! | `active_open.rs` | `Connecting`, `Abandoned` | ACT_OPEN_RPL, ACT_ESTABLISH, FW6_MSG |
//! | `passive_open.rs` | `AwaitingTid`, `SynReceived` | PASS_ACCEPT_REQ, PASS_ESTABLISH, FW6_MSG |
//! | `mpa_exchange.rs` | `MpaReqSent`, `MpaReqWait`, `MpaReqRcvd` | RX_DATA |
//! | `rdma_mode.rs` | `RiInitSent`, `FpduMode`, `RiFiniSent` | FW6_MSG, FW4_ACK, RDMA_TERMINATE |
//! | `close.rs` | `Closing`, `Lingering` | PEER_CLOSE, CLOSE_CON_RPL |
//! | `abort.rs` | `Aborting` | ABORT_REQ_RSS, ABORT_RPL_RSS, GET_TCB_RPL |

mod abort;
mod active_open;
mod close;
mod event;
mod failure;
mod host;
mod mpa_exchange;
mod passive_open;
mod phase;
mod rdma_mode;
mod record;
mod state;

pub use active_open::Retries;
pub use event::{
    Event,
    Tcb, //
};
pub use failure::{
    Cause,
    Detail,
    Failure,
    Party, //
};
pub use host::{
    AbortCmd,
    Adapter,
    BoundQp,
    Diagnostic,
    Host,
    IwCm,
    Resource,
    Resources,
    Supervisor,
    TcpState, //
};
pub use phase::Phase;
pub use record::{
    FlagBit,
    HistoryBit,
    Negotiation,
    Summary, //
};

use self::{
    failure::Trigger,
    record::Record,
    state::{
        AbortStage,
        Awaited,
        EndpointState, //
    }, //
};
use crate::{
    mpa::{
        self,
        Depths,
        Frame, //
    },
    Error,
    Result, //
};
use core::{
    marker::PhantomData,
    mem, //
};

/// What became of an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Outcome {
    /// The event was acted on, or was overtaken in a way that the protocol allows.
    Handled,
    /// The event should not have happened in this state, and changed nothing.
    Stray,
    /// There is no memory for the TID that the event brings. Nothing has changed, so the caller
    /// can present the event again.
    NoMemory,
}

/// The fields that all states share. None of them needs releasing.
#[cfg_attr(feature = "host", derive(Clone, Debug, Hash))]
struct Common {
    policy: mpa::Policy,
    depths: Depths,
    /// Our consumer's private data, until its MPA frame has been sent.
    private: mpa::PrivateData,
    /// The peer's MPA frame.
    inbound: mpa::Reassembler,
    retries: Retries,
    record: Record,
}

/// One end of a connection.
#[cfg_attr(feature = "host", derive(Clone, Debug, Hash))]
pub struct Endpoint<R: Resources> {
    state: EndpointState<R>,
    common: Common,
}

impl<R: Resources> Endpoint<R> {
    /// Makes an idle endpoint, whose first event makes it active or passive.
    pub fn new(policy: mpa::Policy) -> Self {
        Self {
            state: EndpointState::Idle,
            common: Common {
                policy,
                depths: Depths::default(),
                private: mpa::PrivateData::default(),
                inbound: mpa::Reassembler::default(),
                retries: Retries::default(),
                record: Record::default(),
            },
        }
    }

    /// Checks and keeps what the consumer asks for, ahead of [`Event::Connect`].
    pub fn prepare_connect(&mut self, ird: u32, ord: u32, private: &[u8]) -> Result {
        let common = &mut self.common;
        if private.len() > Frame::max_private(common.policy.is_enhanced()) {
            return Err(Error::Invalid);
        }
        let wanted = common.policy.depths(ird, ord)?;
        common.depths = common.policy.initiator_depths(wanted);
        common.private.clear();
        common.private.push(private)
    }

    /// Moves on by one event.
    pub fn handle<H: Host<R>>(&mut self, event: Event<'_, R>, host: &mut H) -> Outcome {
        let wait_before = self.state.wait();
        let phase_before = self.state.phase();
        let mut transition = Transition {
            host,
            trigger: Trigger::of(&event, wait_before.map(Awaited::from)),
            common: &mut self.common,
            outcome: Outcome::Handled,
            detail: Detail::None,
            resources: PhantomData,
        };
        let state = mem::replace(&mut self.state, EndpointState::Dead);
        self.state = transition.run(state, event);
        let Transition {
            outcome,
            trigger,
            detail,
            ..
        } = transition;
        self.common
            .record
            .explain_first_error(trigger, phase_before, detail);

        // The deadline follows from the state, so that no transition can forget it.
        match self.state.wait() {
            wait if wait == wait_before => {}
            Some(_) => host.start_deadline(),
            None => host.stop_deadline(),
        }
        outcome
    }

    /// Tells whether the endpoint holds nothing any more, not even in quarantine.
    pub fn is_released(&self) -> bool {
        matches!(self.state, EndpointState::Dead)
    }

    /// Returns the cm_id of a consumer that is still waiting for its connect reply.
    pub fn connecting_id(&self) -> Option<&R::ConnectingId> {
        match &self.state {
            EndpointState::Connecting(state) => Some(&state.initiator.id),
            EndpointState::MpaReqSent(state) => Some(&state.initiator.id),
            _ => None,
        }
    }

    /// Returns the QP, for as long as the endpoint holds it.
    pub fn qp(&self) -> Option<&R::Qp> {
        self.state.qp()
    }

    /// Returns the active open that the adapter has yet to answer.
    pub fn active_open_mut(&mut self) -> Option<&mut R::ActiveOpen> {
        self.state.active_open_mut()
    }

    /// Returns the TCP connection.
    pub fn tcp_mut(&mut self) -> Option<&mut R::Tcp> {
        self.state.tcp_mut()
    }

    /// Tells whether the endpoint has a TCP connection, and is therefore known by its hwtid.
    pub fn has_tcp(&self) -> bool {
        self.state.has_tcp()
    }

    /// Tells whether the adapter must meet the running deadline, whatever the peer does.
    pub fn awaits_adapter(&self) -> bool {
        self.state.wait().map(Awaited::from) == Some(Awaited::Adapter)
    }

    /// Tells whether our FIN is out, or will be once the firmware has left RDMA mode.
    pub fn is_closing_in_order(&self) -> bool {
        matches!(self.phase(), Phase::Closing | Phase::Moribund)
    }

    /// Tells whether the endpoint is in quarantine for an answer that is overdue. The answer to an
    /// active open never counts as overdue, because it depends on the peer.
    pub fn is_overdue(&self) -> bool {
        match &self.state {
            EndpointState::TidOverdue(_) => true,
            EndpointState::Aborting(state) => state.stage.is_quarantine(),
            _ => false,
        }
    }

    /// Returns the state as administrators see it.
    pub fn phase(&self) -> Phase {
        self.state.phase()
    }

    /// Returns what `eps`, netlink and the tracepoints show.
    pub fn summary(&self) -> Summary {
        let common = &self.common;
        common
            .record
            .summary(&self.state, common.depths, common.retries.used())
    }

    /// Returns the first thing that went wrong.
    pub fn failure(&self) -> Option<&Failure> {
        self.common.record.failure.as_ref()
    }

    /// Returns how far the MPA exchange has got.
    pub fn negotiation(&self) -> &Negotiation {
        &self.common.record.negotiation
    }
}

/// The context of one transition. Each file of transitions adds its methods.
struct Transition<'a, R, H> {
    host: &'a mut H,
    common: &'a mut Common,
    outcome: Outcome,
    /// What the event says about the cause of an error that this transition raises.
    trigger: Trigger,
    /// What the transition itself has found out about that cause.
    detail: Detail,
    resources: PhantomData<R>,
}

impl<R: Resources, H: Host<R>> Transition<'_, R, H> {
    fn run(&mut self, state: EndpointState<R>, event: Event<'_, R>) -> EndpointState<R> {
        self.common.record.note_event(&state, &event);
        match event {
            Event::Deadline => self.deadline(state),
            Event::Evicted => self.evict(state),
            event => self.dispatch(state, event),
        }
    }

    /// Passes `event` to the handler of `state`. The handlers are not inlined, so that each takes
    /// only its own share of the softirq's stack.
    fn dispatch(&mut self, state: EndpointState<R>, event: Event<'_, R>) -> EndpointState<R> {
        match state {
            EndpointState::Idle => self.in_idle(event),
            EndpointState::Connecting(state) => self.in_connecting(state, event),
            EndpointState::Abandoned(open) => self.in_abandoned(open, event),
            EndpointState::AwaitingTid(state) => self.in_awaiting_tid(state, event),
            EndpointState::TidOverdue(cookie) => self.in_tid_overdue(cookie, event),
            EndpointState::SynReceived(state) => self.in_syn_received(state, event),
            EndpointState::MpaReqSent(state) => self.in_mpa_req_sent(state, event),
            EndpointState::MpaReqWait(state) => self.in_mpa_req_wait(state, event),
            EndpointState::MpaReqRcvd(state) => self.in_mpa_req_rcvd(state, event),
            EndpointState::RiInitSent(state) => self.in_ri_init_sent(state, event),
            EndpointState::FpduMode(state) => self.in_fpdu_mode(state, event),
            EndpointState::RiFiniSent(state) => self.in_ri_fini_sent(state, event),
            EndpointState::Closing(state) => self.in_closing(state, event),
            EndpointState::Lingering(state) => self.in_lingering(state, event),
            EndpointState::Aborting(state) => self.in_aborting(state, event),
            EndpointState::Dead => self.stay(EndpointState::Dead, event),
        }
    }

    #[inline(never)]
    fn in_idle(&mut self, event: Event<'_, R>) -> EndpointState<R> {
        match event {
            Event::Connect { open, id, qp } => self.connect(open, id, qp),
            Event::PassAcceptReq { tid, slot } => self.pass_accept_req(tid, slot),
            Event::RxPkt { cookie, slot } => self.rx_pkt(cookie, slot),
            Event::Removed => EndpointState::Dead,
            event => self.stay(EndpointState::Idle, event),
        }
    }

    /// Handles [`Event::Deadline`]. In two states it does not mean that the wait has failed.
    #[cold]
    #[inline(never)]
    fn deadline(&mut self, state: EndpointState<R>) -> EndpointState<R> {
        match state {
            EndpointState::Connecting(state) => self.active_open_deadline(state),
            // An ABORT_REQ that still waits for its next hop has not reached the adapter.
            EndpointState::Aborting(state)
                if state.stage == AbortStage::SentWithRst
                    && self.host.withdraw_abort_req(&state.tcp) =>
            {
                self.in_aborting(state, Event::AbortArpFailure)
            }
            state => {
                if let Some(wait) = state.wait() {
                    self.record_timeout();
                    if Awaited::from(wait) == Awaited::Adapter {
                        self.host.report(Diagnostic::Unanswered(state.phase()));
                    }
                }
                self.dispatch(state, Event::Deadline)
            }
        }
    }

    /// Handles [`Event::Evicted`].
    #[cold]
    #[inline(never)]
    fn evict(&mut self, state: EndpointState<R>) -> EndpointState<R> {
        let event = match state {
            EndpointState::Aborting(_) => return state,
            EndpointState::FpduMode(_) => Event::Abort,
            EndpointState::Connecting(_)
            | EndpointState::RiInitSent(_)
            | EndpointState::RiFiniSent(_)
            | EndpointState::Closing(_)
            | EndpointState::Lingering(_) => Event::Evicted,
            // In the handshake and the MPA exchange, the wait ends as it would at its deadline.
            _ => Event::Deadline,
        };
        self.dispatch(state, event)
    }

    /// Stays in `state`, which has no transition for `event`.
    #[inline(always)]
    fn stay(&mut self, state: EndpointState<R>, event: Event<'_, R>) -> EndpointState<R> {
        self.ignore(event);
        state
    }

    #[inline(never)]
    fn ignore(&mut self, event: Event<'_, R>) {
        match event {
            Event::Accept { id, .. } => self.host.accept_failed(id, Error::Reset),
            // The consumer and the timer cannot know that the connection has moved on, and the
            // FW4_ACK for our MPA frame may come after the peer's answer to that frame.
            Event::Close
            | Event::Abort
            | Event::Terminate(_)
            | Event::Deadline
            | Event::Displaced
            | Event::Removed
            | Event::ArpFailure
            | Event::Fw4Ack => {}
            _ => self.outcome = Outcome::Stray,
        }
    }

    /// Takes the TID that a message brings. If that fails, the caller must change nothing.
    fn claim_tid(&mut self, tid: u32) -> Option<R::Tid> {
        match self.host.claim_tid(tid) {
            Ok(tid) => return Some(tid),
            Err(Error::NoMemory) => self.outcome = Outcome::NoMemory,
            Err(_) => self.outcome = Outcome::Stray,
        }
        None
    }

    fn set_history(&mut self, bit: HistoryBit) {
        self.common.record.set_history(bit);
    }

    /// Records why the connection ends, and returns the earliest error that is known.
    fn record_error(&mut self, error: Error) -> Error {
        self.common.record.record_error(error)
    }

    fn record_timeout(&mut self) {
        self.set_history(HistoryBit::TimedOut);
        self.record_error(Error::TimedOut);
    }
}
