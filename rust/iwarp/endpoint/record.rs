// SPDX-License-Identifier: GPL-2.0

//! An endpoint as administrators see it. The numbers are those of the `eps` file.

use super::{
    event::Event,
    failure::{
        Detail,
        Failure,
        Trigger, //
    },
    host::Resources,
    state::{
        AbortStage,
        Starter,
        State, //
    },
    Phase, //
};
use crate::{
    mpa::{
        Depths,
        Proposal,
        Terms, //
    },
    Error, //
};

/// A bit of the `history` column: something that has happened at least once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Milestone {
    /// The hardware was asked to open.
    ActOpenReq = 0,
    /// The firmware was asked to open.
    ActOfldConn = 1,
    /// The hardware refused an open.
    ActOpenRpl = 2,
    /// An active open completed.
    ActEstab = 3,
    /// A SYN was answered.
    PassAcceptReq = 4,
    /// A passive open completed.
    PassEstab = 5,
    /// The consumer was told of the adapter's abort.
    AbortUpcall = 6,
    /// The consumer was told that its accept succeeded.
    EstabUpcall = 7,
    /// The consumer was told of the end of a close, or of our abort.
    CloseUpcall = 8,
    /// The consumer accepted.
    UlpAccept = 9,
    /// The consumer rejected.
    UlpReject = 10,
    /// A deadline passed.
    TimedOut = 11,
    /// The adapter aborted.
    PeerAbort = 12,
    /// The peer sent a FIN.
    PeerClose = 13,
    /// The consumer was offered the connection.
    ConnReqUpcall = 14,
    /// The consumer was told of the peer's FIN.
    DisconnUpcall = 16,
    /// We sent a FIN.
    EpDiscClose = 17,
    /// We aborted.
    EpDiscAbort = 18,
    /// The consumer was given its connect reply.
    ConnRplUpcall = 19,
    /// The firmware had no room.
    ActRetryNomem = 20,
    /// The 4-tuple was taken.
    ActRetryInuse = 21,
    /// Our FIN was acknowledged.
    CloseConRpl = 22,
    /// A FIN or an abort could not be sent.
    EpDiscFail = 24,
    /// A QP was taken.
    QpRefed = 25,
    /// The QP was let go.
    QpDerefed = 26,
    /// A cm_id was taken.
    CmIdRefed = 27,
    /// The cm_id was let go.
    CmIdDerefed = 28,
}

impl Milestone {
    /// The milestone's bit in a history.
    #[inline]
    pub const fn mask(self) -> u32 {
        1 << self as u32
    }
}

/// A bit of the `flags` column: something that holds now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flag {
    /// The control block is being read after the adapter's abort.
    PeerAbortInProgress = 0,
    /// The control block is being read before our abort.
    AbortReqInProgress = 1,
    /// Everything has been released.
    ReleaseResources = 2,
    /// We have sent a FIN or an abort.
    CloseSent = 3,
    /// No deadline is running.
    Timeout = 4,
    /// A QP is held.
    QpReferenced = 5,
    /// The acknowledgement of our MPA reply stops the deadline.
    StopMpaTimer = 7,
}

/// A snapshot of an endpoint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// Where it stands.
    pub phase: Phase,
    /// A set of [`Flag`]s.
    pub flags: u32,
    /// A set of [`Milestone`]s.
    pub history: u32,
    /// Its read depths.
    pub depths: Depths,
    /// How many of its retries it has used.
    pub retries: u8,
    /// The first thing that went wrong.
    pub error: Option<Error>,
    /// It holds a QP.
    pub has_qp: bool,
    /// It holds a cm_id.
    pub has_id: bool,
    /// It is over, but holds an id for which the adapter may yet answer.
    pub quarantined: bool,
}

/// What is known of a connection's MPA exchange.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Negotiation {
    /// What the request asked for, whichever end sent it.
    pub offered: Option<Proposal>,
    /// What our end runs with.
    pub agreed: Option<Terms>,
}

#[derive(Debug, Default)]
pub(super) struct Record {
    history: u32,
    error: Option<Error>,
    pub(super) failure: Option<Failure>,
    pub(super) negotiation: Negotiation,
}

impl Record {
    #[inline]
    pub(super) fn mark(&mut self, milestone: Milestone) {
        self.history |= milestone.mask();
    }

    #[inline]
    fn has(&self, milestone: Milestone) -> bool {
        self.history & milestone.mask() != 0
    }

    pub(super) fn blame(&mut self, error: Error) -> Error {
        *self.error.get_or_insert(error)
    }

    /// Notes the circumstances, if the transition that has just ended raised the first error.
    #[inline]
    pub(super) fn explain(&mut self, trigger: Trigger, stage: Phase, found: Detail) {
        if let (Some(error), None) = (self.error, self.failure) {
            self.failure = Some(trigger.explain(stage, error, found));
        }
    }

    /// The error that the consumer's close event gives for a connection that was cut off.
    pub(super) fn close_error(&self) -> Error {
        match self.error {
            Some(error @ (Error::TimedOut | Error::Io)) => error,
            _ => Error::Reset,
        }
    }

    /// Marks the events that count whatever is made of them.
    pub(super) fn note_event<R: Resources>(&mut self, state: &State<R>, event: &Event<'_, R>) {
        if state.wait().is_none() && !state.has_qp() {
            return;
        }
        match event {
            Event::PeerClosed => self.mark(Milestone::PeerClose),
            Event::PeerAborted { .. } => self.mark(Milestone::PeerAbort),
            Event::CloseAcknowledged => self.mark(Milestone::CloseConRpl),
            Event::Deadline if state.wait().is_some() => {
                self.mark(Milestone::TimedOut);
                self.blame(Error::TimedOut);
            }
            Event::Evicted | Event::Removed => _ = self.blame(Error::Io),
            _ => {}
        }
    }

    pub(super) fn summary<R: Resources>(
        &self,
        state: &State<R>,
        depths: Depths,
        retries: u8,
    ) -> Summary {
        let (has_qp, has_id) = (state.has_qp(), state.has_id());
        let mut history = self.history;
        if self.has(Milestone::QpRefed) && !has_qp {
            history |= Milestone::QpDerefed.mask();
        }
        if self.has(Milestone::CmIdRefed) && !has_id {
            history |= Milestone::CmIdDerefed.mask();
        }
        let phase = phase(state);
        Summary {
            phase,
            flags: self.flags(state),
            history,
            depths,
            retries,
            error: self.error,
            has_qp,
            has_id,
            quarantined: phase == Phase::Dead && !matches!(state, State::Dead),
        }
    }

    fn flags<R: Resources>(&self, state: &State<R>) -> u32 {
        let stage = match state {
            State::Aborting(state) => Some(state.stage),
            _ => None,
        };
        let theirs = matches!(stage, Some(AbortStage::ReadingForTheirs { .. }));
        let ours = matches!(stage, Some(AbortStage::ReadingForOurs { .. }));
        let close_sent = self.has(Milestone::EpDiscClose) || self.has(Milestone::EpDiscAbort);
        let bit = |flag: Flag, set: bool| u32::from(set) << flag as u32;

        bit(Flag::PeerAbortInProgress, theirs)
            | bit(Flag::AbortReqInProgress, ours)
            | bit(Flag::ReleaseResources, matches!(state, State::Dead))
            | bit(Flag::CloseSent, close_sent)
            | bit(Flag::Timeout, state.wait().is_none())
            | bit(Flag::QpReferenced, state.has_qp())
            | bit(Flag::StopMpaTimer, self.has(Milestone::EstabUpcall))
    }
}

#[inline]
pub(super) fn phase<R: Resources>(state: &State<R>) -> Phase {
    match state {
        State::Idle => Phase::Idle,
        State::Querying(state) if state.slot.is_none() => Phase::Dead,
        State::Opening(_) | State::Querying(_) | State::Answered(_) => Phase::Connecting,
        State::AwaitingRequest(_) => Phase::MpaReqWait,
        State::AwaitingReply(_) => Phase::MpaReqSent,
        State::Offered(_) => Phase::MpaReqRcvd,
        State::Starting(state) => match state.starter {
            Starter::Initiator { .. } => Phase::MpaReqSent,
            Starter::Responder { .. } => Phase::MpaReqRcvd,
        },
        State::Established(_) => Phase::FpduMode,
        State::Closing(state) if state.peer_closed || state.acknowledged => Phase::Moribund,
        State::Lingering(state) if state.peer_closed => Phase::Moribund,
        State::Finishing(_) | State::Closing(_) | State::Lingering(_) => Phase::Closing,
        State::Aborting(state) => match state.stage {
            AbortStage::Overdue | AbortStage::Unsent => Phase::Dead,
            _ => Phase::Aborting,
        },
        State::Abandoned(_) | State::Dead => Phase::Dead,
    }
}
