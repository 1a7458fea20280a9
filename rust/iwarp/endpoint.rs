// SPDX-License-Identifier: GPL-2.0

//! The life of one connection, from the first SYN to the release of its TID.
//!
//! [`Endpoint::handle`] takes a state and an [`Event`] to the next state. It decides everything
//! and does nothing: each action is a call on a [`Host`], which never blocks on the adapter or
//! the peer. A state owns the [`Resources`] that it needs, so leaving it releases them.

mod abort;
mod active;
mod close;
mod event;
mod failure;
mod host;
mod passive;
mod phase;
mod record;
mod session;
mod state;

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
    Host,
    Resource,
    Resources, //
};
pub use phase::Phase;
pub use record::{
    Flag,
    Milestone,
    Negotiation,
    Summary, //
};

use self::state::{
    Awaited,
    State,
    Wait, //
};
use crate::{
    mpa::{
        self,
        Depths,
        Frame, //
    },
    open::Retries,
    Error,
    Result, //
};
use core::mem;
use failure::Trigger;
use record::Record;

/// Whether an event made sense in the state that it met.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Outcome {
    /// It was acted on, or was overtaken in a way that the protocol allows.
    Taken,
    /// It should not have happened, and changed nothing.
    Stray,
}

/// What an endpoint remembers across states, none of which needs releasing.
#[cfg_attr(feature = "host", derive(Debug))]
struct Memory {
    policy: mpa::Policy,
    depths: Depths,
    private: mpa::PrivateData,
    inbound: mpa::Reassembler,
    retries: Retries,
    record: Record,
}

/// One end of a connection.
#[cfg_attr(feature = "host", derive(Debug))]
pub struct Endpoint<R: Resources> {
    state: State<R>,
    memory: Memory,
}

impl<R: Resources> Endpoint<R> {
    /// An idle endpoint, whose first event makes it active or passive.
    pub fn new(policy: mpa::Policy) -> Self {
        Self {
            state: State::Idle,
            memory: Memory {
                policy,
                depths: Depths::default(),
                private: mpa::PrivateData::default(),
                inbound: mpa::Reassembler::default(),
                retries: Retries::default(),
                record: Record::default(),
            },
        }
    }

    /// Checks and notes what the consumer asks for, ahead of [`Event::Connect`].
    pub fn prepare(&mut self, ird: u32, ord: u32, private: &[u8]) -> Result {
        let memory = &mut self.memory;
        if private.len() > Frame::max_private(memory.policy.is_enhanced()) {
            return Err(Error::Invalid);
        }
        let wanted = memory.policy.depths(ird, ord)?;
        memory.depths = memory.policy.initiator_depths(wanted);
        memory.private.clear();
        memory.private.push(private)
    }

    /// Moves on by one event.
    pub fn handle<H: Host<R>>(&mut self, event: Event<'_, R>, host: &mut H) -> Outcome {
        let (before, stage) = (self.state.wait(), record::phase(&self.state));
        let mut step = Step {
            host,
            trigger: Trigger::of(&event, before.map(Into::into)),
            memory: &mut self.memory,
            outcome: Outcome::Taken,
            found: Detail::None,
            resources: core::marker::PhantomData,
        };
        self.state = step.run(mem::replace(&mut self.state, State::Dead), event);
        let (outcome, trigger, found) = (step.outcome, step.trigger, step.found);
        self.memory.record.explain(trigger, stage, found);

        // No transition touches the timer, so none can forget to.
        match self.state.wait() {
            after if after == before => {}
            Some(_) => host.start_deadline(),
            None => host.stop_deadline(),
        }
        outcome
    }

    /// Whether the endpoint holds nothing any more, not even in quarantine.
    pub fn is_released(&self) -> bool {
        matches!(self.state, State::Dead)
    }

    /// The cm_id of a consumer that is still waiting for its connect reply.
    pub fn connecting_id(&self) -> Option<&R::ConnectingId> {
        match &self.state {
            State::Opening(state) => Some(&state.caller.id),
            State::AwaitingReply(state) => Some(&state.caller.id),
            _ => None,
        }
    }

    /// The QP, for as long as the endpoint holds it.
    pub fn qp(&self) -> Option<&R::Qp> {
        self.state.qp()
    }

    /// The open that the adapter has yet to answer.
    pub fn attempt_mut(&mut self) -> Option<&mut R::Attempt> {
        self.state.attempt_mut()
    }

    /// The TCP connection.
    pub fn link_mut(&mut self) -> Option<&mut R::Link> {
        self.state.link_mut()
    }

    /// Whether the running deadline is one that the adapter must meet, whatever the peer does.
    pub fn awaits_adapter(&self) -> bool {
        self.state.wait().map(Awaited::from) == Some(Awaited::Adapter)
    }

    /// Whether the running deadline is that of an abort with a reset, which needs the next hop.
    pub fn awaits_reset(&self) -> bool {
        self.state.wait() == Some(Wait::Abort)
    }

    /// Whether a FIN is out, or will be once the firmware has left RDMA mode.
    pub fn is_closing_in_order(&self) -> bool {
        matches!(self.phase(), Phase::Closing | Phase::Moribund)
    }

    /// Whether the endpoint is in quarantine for an answer that is overdue. That to an open never
    /// is, since it depends on the peer.
    pub fn is_overdue(&self) -> bool {
        let over = record::phase(&self.state) == Phase::Dead;
        over && !matches!(self.state, State::Abandoned(_) | State::Dead)
    }

    /// Where the endpoint stands.
    pub fn phase(&self) -> Phase {
        record::phase(&self.state)
    }

    /// What `eps`, netlink and the tracepoints show.
    pub fn summary(&self) -> Summary {
        let memory = &self.memory;
        (memory.record).summary(&self.state, memory.depths, memory.retries.used())
    }

    /// The first thing that went wrong.
    pub fn failure(&self) -> Option<&Failure> {
        self.memory.record.failure.as_ref()
    }

    /// How far the MPA exchange has got.
    pub fn negotiation(&self) -> &Negotiation {
        &self.memory.record.negotiation
    }
}

/// The context of one transition.
struct Step<'a, R, H> {
    host: &'a mut H,
    memory: &'a mut Memory,
    outcome: Outcome,
    trigger: Trigger,
    /// What explains an error that this transition raises.
    found: Detail,
    resources: core::marker::PhantomData<R>,
}

impl<R: Resources, H: Host<R>> Step<'_, R, H> {
    /// The handlers of the states are not inlined, because each then takes only its own share of
    /// the softirq's stack.
    fn run(&mut self, state: State<R>, mut event: Event<'_, R>) -> State<R> {
        self.memory.record.note_event(&state, &event);
        // Until RDMA mode, an eviction ends the state's wait as its deadline would.
        if let Event::Evicted = event {
            match state {
                State::Aborting(_) => return state,
                State::Starting(_) | State::Finishing(_) => {}
                State::Closing(_) | State::Lingering(_) => {}
                State::Established(_) => event = Event::Abort,
                _ => event = Event::Deadline,
            }
        }
        match state {
            State::Idle => self.idle(event),
            State::Opening(state) => self.opening(state, event),
            State::Abandoned(attempt) => self.abandoned(attempt, event),
            State::AwaitingReply(state) => self.awaiting_reply(state, event),
            State::Querying(state) => self.querying(state, event),
            State::Answered(state) => self.answered(state, event),
            State::AwaitingRequest(state) => self.awaiting_request(state, event),
            State::Offered(state) => self.offered(state, event),
            State::Starting(state) => self.starting(state, event),
            State::Established(state) => self.established(state, event),
            State::Finishing(state) => self.finishing(state, event),
            State::Closing(state) => self.closing(state, event),
            State::Lingering(state) => self.lingering(state, event),
            State::Aborting(state) => self.aborting(state, event),
            State::Dead => self.unmoved(State::Dead, event),
        }
    }

    #[inline(never)]
    fn idle(&mut self, event: Event<'_, R>) -> State<R> {
        match event {
            Event::Connect { attempt, id, qp } => self.connect(attempt, id, qp),
            Event::Syn { tid, slot } => self.answer(tid, slot),
            Event::FilteredSyn { query, slot } => self.query(query, slot),
            Event::Removed => State::Dead,
            event => self.unmoved(State::Idle, event),
        }
    }

    /// Deals with an event for which `state` has no transition.
    #[inline(always)]
    fn unmoved(&mut self, state: State<R>, event: Event<'_, R>) -> State<R> {
        self.ignore(event);
        state
    }

    #[inline(never)]
    fn ignore(&mut self, event: Event<'_, R>) {
        match event {
            Event::Accept { id, .. } => self.host.accept_failed(id, Error::Reset),
            // The consumer and the timer cannot know what has happened meanwhile, and an
            // acknowledgement may trail the frame's answer.
            Event::Close
            | Event::Abort
            | Event::Terminate(_)
            | Event::Deadline
            | Event::Displaced
            | Event::Removed
            | Event::Unresolved
            | Event::Sent => {}
            _ => self.outcome = Outcome::Stray,
        }
    }

    fn mark(&mut self, milestone: Milestone) {
        self.memory.record.mark(milestone);
    }

    /// Notes why the connection ends, and returns the earliest cause that is known.
    fn blame(&mut self, error: Error) -> Error {
        self.memory.record.blame(error)
    }
}
