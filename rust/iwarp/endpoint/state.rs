// SPDX-License-Identifier: GPL-2.0

//! The states, each with what it owns.

use super::host::Resources;
use crate::{
    mpa::{
        Offer,
        Terminate,
        Terms, //
    },
    Error, //
};

#[cfg_attr(feature = "host", derive(Debug))]
pub(super) enum State<R: Resources> {
    Idle,
    /// The adapter has been asked to open.
    Opening(Opening<R>),
    /// The consumer has been told that the open failed. The adapter cannot be told, and goes on
    /// sending its SYN, so the atid stays reserved.
    Abandoned(R::Attempt),
    /// Our MPA request is out.
    AwaitingReply(AwaitingReply<R>),
    /// The firmware has been asked for a TID for a filtered SYN.
    Querying(Querying<R>),
    /// The SYN has been answered.
    Answered(HalfOpen<R>),
    /// TCP is up, and the peer's MPA request is due.
    AwaitingRequest(HalfOpen<R>),
    /// The consumer is to accept or reject.
    Offered(Offered<R>),
    /// The firmware is entering RDMA mode.
    Starting(Starting<R>),
    Established(Established<R>),
    /// The firmware is leaving RDMA mode.
    Finishing(Finishing<R>),
    /// Our FIN is out.
    Closing(Closing<R>),
    /// The close has missed its deadline, and the consumer has been told. TCP goes on, as it may
    /// still have sends that have completed. Its own timers end it if the peer has gone.
    Lingering(Lingering<R>),
    Aborting(Aborting<R>),
    Dead,
}

/// The consumer of an active open.
#[cfg_attr(feature = "host", derive(Debug))]
pub(super) struct Caller<R: Resources> {
    pub(super) id: R::ConnectingId,
    pub(super) qp: R::Qp,
}

#[cfg_attr(feature = "host", derive(Debug))]
pub(super) struct Opening<R: Resources> {
    pub(super) attempt: R::Attempt,
    pub(super) caller: Caller<R>,
    pub(super) by_firmware: bool,
}

#[cfg_attr(feature = "host", derive(Debug))]
pub(super) struct AwaitingReply<R: Resources> {
    pub(super) link: R::Link,
    pub(super) caller: Caller<R>,
}

#[cfg_attr(feature = "host", derive(Debug))]
pub(super) struct Querying<R: Resources> {
    pub(super) query: R::Query,
    /// `None` once the deadline has passed, and the cookie is in quarantine.
    pub(super) slot: Option<R::Slot>,
}

#[cfg_attr(feature = "host", derive(Debug))]
pub(super) struct HalfOpen<R: Resources> {
    pub(super) link: R::Link,
    pub(super) slot: R::Slot,
}

#[cfg_attr(feature = "host", derive(Debug))]
pub(super) struct Offered<R: Resources> {
    pub(super) link: R::Link,
    pub(super) offer: Offer,
}

/// Who waits for RDMA mode.
#[cfg_attr(feature = "host", derive(Debug))]
pub(super) enum Starter<R: Resources> {
    Initiator {
        id: R::ConnectingId,
        /// Set if RDMA mode is entered only to send this.
        objection: Option<Terminate>,
    },
    Responder {
        id: R::AcceptingId,
        offer: Offer,
        terms: Terms,
    },
}

/// A reason to leave RDMA mode, other than the peer's FIN.
#[derive(Clone, Copy, Debug)]
pub(super) enum Ending {
    Close,
    Terminate(Terminate),
    PeerTerminated(Terminate),
}

#[cfg_attr(feature = "host", derive(Debug))]
pub(super) struct Starting<R: Resources> {
    pub(super) link: R::Link,
    pub(super) qp: R::Qp,
    pub(super) starter: Starter<R>,
    /// These two overtook the firmware's answer, and take effect after it.
    pub(super) ending: Option<Ending>,
    pub(super) peer_closed: bool,
    /// Why the connection is to be aborted. No shipping driver sends an abort behind an RDMA init
    /// that the firmware may still answer, so the abort waits for that answer.
    pub(super) failure: Option<Error>,
}

/// A connection of which the consumer knows.
#[cfg_attr(feature = "host", derive(Debug))]
pub(super) struct Session<R: Resources> {
    pub(super) link: R::Link,
    pub(super) qp: R::Qp,
    pub(super) id: R::ConnectedId,
}

#[cfg_attr(feature = "host", derive(Debug))]
pub(super) struct Established<R: Resources> {
    pub(super) session: Session<R>,
    /// The peer has yet to acknowledge our MPA reply.
    pub(super) unacknowledged: bool,
}

#[cfg_attr(feature = "host", derive(Debug))]
pub(super) struct Finishing<R: Resources> {
    pub(super) session: Session<R>,
    pub(super) peer_closed: bool,
    /// An abort follows, not a FIN.
    pub(super) abortive: bool,
}

/// What is left of the consumer while a connection ends.
#[cfg_attr(feature = "host", derive(Debug))]
pub(super) struct Remains<R: Resources> {
    /// A QP that the adapter may still touch.
    pub(super) qp: Option<R::Qp>,
    pub(super) id: Option<R::DisconnectedId>,
    pub(super) fini: Fini,
}

/// How far the request to leave RDMA mode has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fini {
    NotAwaited,
    Unanswered,
    Confirmed,
}

impl<R: Resources> Remains<R> {
    pub(super) const NONE: Self = Self {
        qp: None,
        id: None,
        fini: Fini::NotAwaited,
    };

    pub(super) fn new(qp: R::Qp, id: Option<R::DisconnectedId>) -> Self {
        Self {
            qp: Some(qp),
            id,
            fini: Fini::NotAwaited,
        }
    }
}

#[cfg_attr(feature = "host", derive(Debug))]
pub(super) struct Closing<R: Resources> {
    pub(super) link: R::Link,
    pub(super) remains: Remains<R>,
    pub(super) peer_closed: bool,
    pub(super) acknowledged: bool,
}

impl<R: Resources> Closing<R> {
    /// Tells whether this is the close of a healthy connection, whose peer may still be owed data.
    pub(super) fn may_hold_sends(&self) -> bool {
        self.remains.fini == Fini::Confirmed && !self.acknowledged
    }
}

/// A close whose FIN is not yet acknowledged, and which has no consumer any more.
#[cfg_attr(feature = "host", derive(Debug))]
pub(super) struct Lingering<R: Resources> {
    pub(super) link: R::Link,
    pub(super) peer_closed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum AbortStage {
    /// The control block is being read, and our abort follows.
    ReadingForOurs { again: bool },
    /// The adapter's abort is acknowledged, and the control block is being read.
    ReadingForTheirs { again: bool },
    /// Our abort is out.
    Sent,
    /// The next hop did not resolve, so the abort has been sent again, without a reset.
    SentSilently,
    /// The consumer has been told. The adapter keeps the TID and the buffers until it answers.
    Overdue,
    /// Likewise, but cxgb4 has dropped our abort, so only the adapter's own ends the connection.
    Unsent,
}

#[cfg_attr(feature = "host", derive(Debug))]
pub(super) struct Aborting<R: Resources> {
    pub(super) link: R::Link,
    pub(super) remains: Remains<R>,
    pub(super) stage: AbortStage,
    pub(super) srq_index: u32,
}

impl<R: Resources> Aborting<R> {
    /// Notes the shared receive buffer that a message names, unless it names none.
    pub(super) fn name_buffer(&mut self, srq_index: u32) {
        if srq_index != 0 {
            self.srq_index = srq_index;
        }
    }
}

/// What a state waits for. Each gets a full timeout, which no event within it extends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wait {
    Open,
    Query,
    Handshake,
    Frame,
    Consumer,
    Firmware,
    Acknowledgement,
    Finish,
    Close,
    Tcb,
    Abort,
    SilentAbort,
}

/// What a state that is timing out has been waiting for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Awaited {
    Adapter,
    Frame,
    Consumer,
    Peer,
}

impl From<Wait> for Awaited {
    fn from(wait: Wait) -> Self {
        match wait {
            Wait::Query | Wait::Firmware | Wait::Finish | Wait::Tcb => Self::Adapter,
            Wait::Abort | Wait::SilentAbort => Self::Adapter,
            // The adapter repeats a SYN for many minutes before it reports a timeout of its own.
            Wait::Open | Wait::Handshake | Wait::Acknowledgement | Wait::Close => Self::Peer,
            Wait::Frame => Self::Frame,
            Wait::Consumer => Self::Consumer,
        }
    }
}

impl<R: Resources> State<R> {
    #[inline]
    pub(super) fn wait(&self) -> Option<Wait> {
        match self {
            Self::Idle | Self::Abandoned(_) | Self::Lingering(_) | Self::Dead => None,
            Self::Opening(_) => Some(Wait::Open),
            Self::Querying(state) => state.slot.as_ref().map(|_| Wait::Query),
            Self::Answered(_) => Some(Wait::Handshake),
            Self::AwaitingReply(_) | Self::AwaitingRequest(_) => Some(Wait::Frame),
            Self::Offered(_) => Some(Wait::Consumer),
            Self::Starting(_) => Some(Wait::Firmware),
            Self::Established(state) => state.unacknowledged.then_some(Wait::Acknowledgement),
            Self::Finishing(_) => Some(Wait::Finish),
            Self::Closing(_) => Some(Wait::Close),
            Self::Aborting(state) => match state.stage {
                AbortStage::Sent => Some(Wait::Abort),
                AbortStage::SentSilently => Some(Wait::SilentAbort),
                AbortStage::Overdue | AbortStage::Unsent => None,
                _ => Some(Wait::Tcb),
            },
        }
    }

    pub(super) fn qp(&self) -> Option<&R::Qp> {
        match self {
            Self::Opening(Opening { caller, .. })
            | Self::AwaitingReply(AwaitingReply { caller, .. }) => Some(&caller.qp),
            Self::Starting(state) => Some(&state.qp),
            Self::Established(Established { session, .. })
            | Self::Finishing(Finishing { session, .. }) => Some(&session.qp),
            Self::Closing(Closing { remains, .. }) | Self::Aborting(Aborting { remains, .. }) => {
                remains.qp.as_ref()
            }
            _ => None,
        }
    }

    pub(super) fn has_qp(&self) -> bool {
        self.qp().is_some()
    }

    pub(super) fn attempt_mut(&mut self) -> Option<&mut R::Attempt> {
        match self {
            Self::Opening(Opening { attempt, .. }) | Self::Abandoned(attempt) => Some(attempt),
            _ => None,
        }
    }

    pub(super) fn link_mut(&mut self) -> Option<&mut R::Link> {
        match self {
            Self::AwaitingReply(AwaitingReply { link, .. })
            | Self::Answered(HalfOpen { link, .. })
            | Self::AwaitingRequest(HalfOpen { link, .. })
            | Self::Offered(Offered { link, .. })
            | Self::Starting(Starting { link, .. })
            | Self::Closing(Closing { link, .. })
            | Self::Lingering(Lingering { link, .. })
            | Self::Aborting(Aborting { link, .. }) => Some(link),
            Self::Established(Established { session, .. })
            | Self::Finishing(Finishing { session, .. }) => Some(&mut session.link),
            _ => None,
        }
    }

    pub(super) fn has_id(&self) -> bool {
        match self {
            Self::Closing(Closing { remains, .. }) | Self::Aborting(Aborting { remains, .. }) => {
                remains.id.is_some()
            }
            _ => self.has_qp(),
        }
    }
}
