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
    phase::Phase,
    state::{
        AbortStage,
        EndpointState, //
    }, //
};
use crate::{
    mpa::{
        Depths,
        Proposal,
        Terms, //
    },
    Error, //
};
use core::hash::{
    Hash,
    Hasher, //
};

/// A bit of the `history` column: something that has happened at least once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HistoryBit {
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

impl HistoryBit {
    /// Returns the bit as a mask.
    #[inline]
    pub const fn mask(self) -> u32 {
        1 << self as u32
    }
}

/// A bit of the `flags` column: something that holds now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlagBit {
    /// The TCB is being read after the adapter's abort.
    PeerAbortInProgress = 0,
    /// The TCB is being read before our abort.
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
    /// A set of [`FlagBit`]s.
    pub flags: u32,
    /// A set of [`HistoryBit`]s.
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
    pub has_cm_id: bool,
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

/// What an endpoint keeps for administrators, and its first error.
#[derive(Clone, Debug, Default)]
pub(super) struct Record {
    history: u32,
    error: Option<Error>,
    pub(super) failure: Option<Failure>,
    pub(super) negotiation: Negotiation,
}

/// No transition depends on the other fields, so the search need not tell states apart by them.
impl Hash for Record {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.error.hash(hasher);
    }
}

impl Record {
    #[inline]
    pub(super) fn set_history(&mut self, bit: HistoryBit) {
        self.history |= bit.mask();
    }

    #[inline]
    fn has(&self, bit: HistoryBit) -> bool {
        self.history & bit.mask() != 0
    }

    pub(super) fn record_error(&mut self, error: Error) -> Error {
        *self.error.get_or_insert(error)
    }

    /// Notes the circumstances, if the transition that has just ended raised the first error.
    #[inline]
    pub(super) fn explain_first_error(&mut self, trigger: Trigger, stage: Phase, detail: Detail) {
        if let (Some(error), None) = (self.error, self.failure) {
            self.failure = Some(trigger.explain(stage, error, detail));
        }
    }

    /// The error that the consumer's close event gives for a connection that was cut off.
    pub(super) fn close_error(&self) -> Error {
        match self.error {
            Some(error @ (Error::TimedOut | Error::Io)) => error,
            _ => Error::Reset,
        }
    }

    /// Records the events that the history shows in whichever state they come, while the
    /// connection lasts.
    pub(super) fn note_event<R: Resources>(
        &mut self,
        state: &EndpointState<R>,
        event: &Event<'_, R>,
    ) {
        if state.wait().is_none() && !state.has_qp() {
            return;
        }
        match event {
            Event::PeerClose => self.set_history(HistoryBit::PeerClose),
            Event::AbortReqRss { .. } => self.set_history(HistoryBit::PeerAbort),
            Event::CloseConRpl => self.set_history(HistoryBit::CloseConRpl),
            Event::Evicted | Event::Removed => {
                self.record_error(Error::Io);
            }
            _ => {}
        }
    }

    pub(super) fn summary<R: Resources>(
        &self,
        state: &EndpointState<R>,
        depths: Depths,
        retries: u8,
    ) -> Summary {
        let has_qp = state.has_qp();
        let has_cm_id = state.has_cm_id();
        let mut history = self.history;
        if self.has(HistoryBit::QpRefed) && !has_qp {
            history |= HistoryBit::QpDerefed.mask();
        }
        if self.has(HistoryBit::CmIdRefed) && !has_cm_id {
            history |= HistoryBit::CmIdDerefed.mask();
        }
        let phase = state.phase();
        Summary {
            phase,
            flags: self.flags(state),
            history,
            depths,
            retries,
            error: self.error,
            has_qp,
            has_cm_id,
            quarantined: phase == Phase::Dead && !matches!(state, EndpointState::Dead),
        }
    }

    fn flags<R: Resources>(&self, state: &EndpointState<R>) -> u32 {
        let stage = match state {
            EndpointState::Aborting(state) => Some(state.stage),
            _ => None,
        };
        let theirs = matches!(stage, Some(AbortStage::ReadingTcbAfterRpl(_)));
        let ours = matches!(stage, Some(AbortStage::ReadingTcbBeforeReq(_)));
        let close_sent = self.has(HistoryBit::EpDiscClose) || self.has(HistoryBit::EpDiscAbort);
        let bit = |flag: FlagBit, set: bool| u32::from(set) << flag as u32;

        bit(FlagBit::PeerAbortInProgress, theirs)
            | bit(FlagBit::AbortReqInProgress, ours)
            | bit(
                FlagBit::ReleaseResources,
                matches!(state, EndpointState::Dead),
            )
            | bit(FlagBit::CloseSent, close_sent)
            | bit(FlagBit::Timeout, state.wait().is_none())
            | bit(FlagBit::QpReferenced, state.has_qp())
            | bit(FlagBit::StopMpaTimer, self.has(HistoryBit::EstabUpcall))
    }
}
