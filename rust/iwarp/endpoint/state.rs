// SPDX-License-Identifier: GPL-2.0

//! The states of an endpoint, each with the resources that it owns and the answer that it awaits.

use super::{
    host::{
        Resources,
        TcpState, //
    },
    phase::Phase, //
};
use crate::{
    mpa::{
        Offer,
        Terminate,
        Terms, //
    },
    Error, //
};

#[cfg_attr(feature = "host", derive(Clone, Debug, Hash))]
pub(super) enum EndpointState<R: Resources> {
    Idle,
    /// The adapter has been asked to open.
    Connecting(Connecting<R>),
    /// The consumer has been told that the open failed. No message takes an open back from the
    /// adapter, which goes on sending its SYN, so the atid stays reserved until it answers.
    Abandoned(SentOpen<R>),
    /// The firmware has been asked for a TID for a SYN that a filter caught.
    AwaitingTid(AwaitingTid<R>),
    /// The firmware has missed the deadline for that TID, so the cookie is in quarantine.
    TidOverdue(R::OfldConnCookie),
    /// The SYN has been answered.
    SynReceived(HalfOpen<R>),
    /// Our MPA request is out.
    MpaReqSent(MpaReqSent<R>),
    /// TCP is up, and the peer's MPA request is due.
    MpaReqWait(HalfOpen<R>),
    /// The consumer is to accept or reject the peer's MPA request.
    MpaReqRcvd(MpaReqRcvd<R>),
    /// The firmware is entering RDMA mode.
    RiInitSent(RiInitSent<R>),
    /// The connection is in RDMA mode.
    FpduMode(FpduMode<R>),
    /// The firmware is leaving RDMA mode.
    RiFiniSent(RiFiniSent<R>),
    /// Our FIN is out.
    Closing(Closing<R>),
    /// The close has missed its deadline, and the consumer has been told. TCP goes on, because it
    /// may still hold sends that have completed. Its own timers end it if the peer has gone.
    Lingering(Lingering<R>),
    /// The connection is being aborted, by us or by the adapter.
    Aborting(Aborting<R>),
    /// Everything has been released.
    Dead,
}

/// The consumer of an active open.
#[cfg_attr(feature = "host", derive(Clone, Debug, Hash))]
pub(super) struct Initiator<R: Resources> {
    pub(super) id: R::ConnectingId,
    pub(super) qp: R::Qp,
}

/// The request by which an active open was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum OpenedBy {
    ActOpenReq,
    OfldConnectionWr,
}

/// An active open that the adapter has yet to answer.
#[cfg_attr(feature = "host", derive(Clone, Debug, Hash))]
pub(super) struct SentOpen<R: Resources> {
    pub(super) open: R::ActiveOpen,
    pub(super) by: OpenedBy,
}

#[cfg_attr(feature = "host", derive(Clone, Debug, Hash))]
pub(super) struct Connecting<R: Resources> {
    pub(super) sent: SentOpen<R>,
    pub(super) initiator: Initiator<R>,
}

#[cfg_attr(feature = "host", derive(Clone, Debug, Hash))]
pub(super) struct AwaitingTid<R: Resources> {
    pub(super) cookie: R::OfldConnCookie,
    pub(super) slot: R::BacklogSlot,
}

/// A passive connection of which the consumer does not know yet.
#[cfg_attr(feature = "host", derive(Clone, Debug, Hash))]
pub(super) struct HalfOpen<R: Resources> {
    pub(super) tcp: R::Tcp,
    pub(super) slot: R::BacklogSlot,
}

#[cfg_attr(feature = "host", derive(Clone, Debug, Hash))]
pub(super) struct MpaReqSent<R: Resources> {
    pub(super) tcp: R::Tcp,
    pub(super) initiator: Initiator<R>,
}

#[cfg_attr(feature = "host", derive(Clone, Debug, Hash))]
pub(super) struct MpaReqRcvd<R: Resources> {
    pub(super) tcp: R::Tcp,
    pub(super) offer: Offer,
}

/// Our part in the MPA exchange, with the cm_id that waits for RDMA mode.
#[cfg_attr(feature = "host", derive(Clone, Debug, Hash))]
pub(super) enum Role<R: Resources> {
    Initiator {
        id: R::ConnectingId,
        /// Set if the peer's terms cannot be met. RDMA mode is then entered only to send this.
        objection: Option<Terminate>,
    },
    Responder {
        id: R::AcceptingId,
        offer: Offer,
        terms: Terms,
    },
}

/// Whether the peer's FIN has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum PeerFin {
    NotYet,
    Received,
}

/// A reason to leave RDMA mode.
#[derive(Clone, Copy, Debug, Hash)]
pub(super) enum LeaveReason {
    Close,
    SendTerminate(Terminate),
    PeerTerminated(Terminate),
}

#[cfg_attr(feature = "host", derive(Clone, Debug, Hash))]
pub(super) struct RiInitSent<R: Resources> {
    pub(super) tcp: R::Tcp,
    pub(super) qp: R::Qp,
    pub(super) role: Role<R>,
    /// This and `peer_fin` have overtaken the firmware's reply, and take effect after it.
    pub(super) leave: Option<LeaveReason>,
    pub(super) peer_fin: PeerFin,
    /// Why the connection is to be aborted. No shipping driver sends an abort behind an RI init
    /// that the firmware may still answer, so the abort waits for that reply.
    pub(super) abort: Option<Error>,
}

/// A connection that the consumer knows to be established.
#[cfg_attr(feature = "host", derive(Clone, Debug, Hash))]
pub(super) struct Connected<R: Resources> {
    pub(super) tcp: R::Tcp,
    pub(super) qp: R::Qp,
    pub(super) id: R::ConnectedId,
}

#[cfg_attr(feature = "host", derive(Clone, Debug, Hash))]
pub(super) struct FpduMode<R: Resources> {
    pub(super) connection: Connected<R>,
    /// The peer has yet to acknowledge our MPA reply.
    pub(super) awaits_fw4_ack: bool,
}

/// What follows the reply to the RI fini.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum AfterFini {
    Close,
    Abort,
}

#[cfg_attr(feature = "host", derive(Clone, Debug, Hash))]
pub(super) struct RiFiniSent<R: Resources> {
    pub(super) connection: Connected<R>,
    pub(super) peer_fin: PeerFin,
    pub(super) next: AfterFini,
}

/// What an ending connection still holds of its consumer.
#[cfg_attr(feature = "host", derive(Clone, Debug, Hash))]
pub(super) struct Consumer<R: Resources> {
    /// A QP that has yet to be told of the end.
    pub(super) qp: Option<R::Qp>,
    /// A cm_id that is owed its close event.
    pub(super) id: Option<R::DisconnectedId>,
}

impl<R: Resources> Consumer<R> {
    pub(super) const NONE: Self = Self { qp: None, id: None };
}

/// What precedes our FIN on the stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum BeforeFin {
    /// The sends of a healthy connection, which the consumer may take for delivered.
    CompletedSends,
    /// An MPA frame or a Terminate, or nothing: the consumer knows that the connection has failed.
    NothingPromised,
}

#[cfg_attr(feature = "host", derive(Clone, Debug, Hash))]
pub(super) struct Closing<R: Resources> {
    pub(super) tcp: R::Tcp,
    pub(super) consumer: Consumer<R>,
    pub(super) before_fin: BeforeFin,
    pub(super) peer_fin: PeerFin,
    pub(super) fin_acknowledged: bool,
}

/// A close whose FIN is not yet acknowledged, and which has no consumer any more.
#[cfg_attr(feature = "host", derive(Clone, Debug, Hash))]
pub(super) struct Lingering<R: Resources> {
    pub(super) tcp: R::Tcp,
    pub(super) peer_fin: PeerFin,
}

/// Which read of the TCB is under way. There are two at the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum TcbRead {
    First,
    Second,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum AbortStage {
    /// The TCB is being read, and our ABORT_REQ follows.
    ReadingTcbBeforeReq(TcbRead),
    /// The adapter's abort has had its ABORT_RPL, and the TCB is being read.
    ReadingTcbAfterRpl(TcbRead),
    /// Our ABORT_REQ is out.
    SentWithRst,
    /// The next hop did not resolve, so the ABORT_REQ has been sent again, without a reset.
    SentWithoutRst,
    /// The ABORT_RPL_RSS has missed its deadline, and the consumer has been told. The adapter keeps
    /// the TID and the QP's buffers until it answers.
    Overdue,
    /// cxgb4 has dropped our ABORT_REQ, and the consumer has been told. Only an abort by the
    /// adapter can end the connection now.
    Unsent,
}

impl AbortStage {
    /// Tells whether the consumer has been told of an end that the adapter has not confirmed.
    pub(super) fn is_quarantine(self) -> bool {
        matches!(self, Self::Overdue | Self::Unsent)
    }
}

/// The types of `FW_RI_WR` that the firmware replies to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum RiWr {
    Init,
    Fini,
}

#[cfg_attr(feature = "host", derive(Clone, Debug, Hash))]
pub(super) struct Aborting<R: Resources> {
    pub(super) tcp: R::Tcp,
    pub(super) consumer: Consumer<R>,
    pub(super) stage: AbortStage,
    pub(super) tcp_state: TcpState,
    /// The request whose reply was still due when the abort began, and may yet come.
    pub(super) unanswered: Option<RiWr>,
    /// The RQT entry of the WQE that the adapter has taken from the SRQ, or 0 if none is known.
    pub(super) srqidx: u32,
}

impl<R: Resources> Aborting<R> {
    /// The start of an abort of an established connection for which no reply is due.
    pub(super) fn new(tcp: R::Tcp, consumer: Consumer<R>) -> Self {
        Self {
            tcp,
            consumer,
            stage: AbortStage::ReadingTcbBeforeReq(TcbRead::First),
            tcp_state: TcpState::Established,
            unanswered: None,
            srqidx: 0,
        }
    }

    /// Keeps the `srqidx` of a message, unless the message gives none.
    pub(super) fn note_srqidx(&mut self, srqidx: u32) {
        if srqidx != 0 {
            self.srqidx = srqidx;
        }
    }
}

/// What a state waits for. Each wait gets a full timeout, which no event within it extends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wait {
    ActEstablish,
    PassiveOfldConnRpl,
    PassEstablish,
    MpaFrame,
    AcceptOrReject,
    RiInitRpl,
    Fw4Ack,
    RiFiniRpl,
    BothFins,
    GetTcbRpl,
    AbortRplRss,
    AbortRplRssWithoutRst,
}

/// Who has failed to answer if a wait times out.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Awaited {
    Adapter,
    PeerTcp,
    PeerMpa,
    Consumer,
}

impl From<Wait> for Awaited {
    fn from(wait: Wait) -> Self {
        match wait {
            Wait::PassiveOfldConnRpl
            | Wait::RiInitRpl
            | Wait::RiFiniRpl
            | Wait::GetTcbRpl
            | Wait::AbortRplRss
            | Wait::AbortRplRssWithoutRst => Self::Adapter,
            // The adapter repeats a SYN for many minutes before it reports a timeout of its own.
            Wait::ActEstablish | Wait::PassEstablish | Wait::Fw4Ack | Wait::BothFins => {
                Self::PeerTcp
            }
            Wait::MpaFrame => Self::PeerMpa,
            Wait::AcceptOrReject => Self::Consumer,
        }
    }
}

impl<R: Resources> EndpointState<R> {
    /// Returns what the state waits for under a deadline.
    #[inline]
    pub(super) fn wait(&self) -> Option<Wait> {
        match self {
            Self::Idle
            | Self::Abandoned(_)
            | Self::TidOverdue(_)
            | Self::Lingering(_)
            | Self::Dead => None,
            Self::Connecting(_) => Some(Wait::ActEstablish),
            Self::AwaitingTid(_) => Some(Wait::PassiveOfldConnRpl),
            Self::SynReceived(_) => Some(Wait::PassEstablish),
            Self::MpaReqSent(_) | Self::MpaReqWait(_) => Some(Wait::MpaFrame),
            Self::MpaReqRcvd(_) => Some(Wait::AcceptOrReject),
            Self::RiInitSent(_) => Some(Wait::RiInitRpl),
            Self::FpduMode(state) => state.awaits_fw4_ack.then_some(Wait::Fw4Ack),
            Self::RiFiniSent(_) => Some(Wait::RiFiniRpl),
            Self::Closing(_) => Some(Wait::BothFins),
            Self::Aborting(state) => match state.stage {
                AbortStage::ReadingTcbBeforeReq(_) | AbortStage::ReadingTcbAfterRpl(_) => {
                    Some(Wait::GetTcbRpl)
                }
                AbortStage::SentWithRst => Some(Wait::AbortRplRss),
                AbortStage::SentWithoutRst => Some(Wait::AbortRplRssWithoutRst),
                AbortStage::Overdue | AbortStage::Unsent => None,
            },
        }
    }

    /// Returns the state as administrators see it.
    #[inline]
    pub(super) fn phase(&self) -> Phase {
        match self {
            Self::Idle => Phase::Idle,
            Self::Connecting(_) | Self::AwaitingTid(_) | Self::SynReceived(_) => Phase::Connecting,
            Self::MpaReqWait(_) => Phase::MpaReqWait,
            Self::MpaReqSent(_) => Phase::MpaReqSent,
            Self::MpaReqRcvd(_) => Phase::MpaReqRcvd,
            Self::RiInitSent(state) => match state.role {
                Role::Initiator { .. } => Phase::MpaReqSent,
                Role::Responder { .. } => Phase::MpaReqRcvd,
            },
            Self::FpduMode(_) => Phase::FpduMode,
            Self::Closing(state) if state.fin_acknowledged => Phase::Moribund,
            Self::Closing(Closing { peer_fin, .. })
            | Self::Lingering(Lingering { peer_fin, .. }) => match peer_fin {
                PeerFin::NotYet => Phase::Closing,
                PeerFin::Received => Phase::Moribund,
            },
            Self::RiFiniSent(_) => Phase::Closing,
            Self::Aborting(state) if state.stage.is_quarantine() => Phase::Dead,
            Self::Aborting(_) => Phase::Aborting,
            Self::Abandoned(_) | Self::TidOverdue(_) | Self::Dead => Phase::Dead,
        }
    }

    pub(super) fn qp(&self) -> Option<&R::Qp> {
        match self {
            Self::Connecting(Connecting { initiator, .. })
            | Self::MpaReqSent(MpaReqSent { initiator, .. }) => Some(&initiator.qp),
            Self::RiInitSent(state) => Some(&state.qp),
            Self::FpduMode(FpduMode { connection, .. })
            | Self::RiFiniSent(RiFiniSent { connection, .. }) => Some(&connection.qp),
            Self::Closing(Closing { consumer, .. }) | Self::Aborting(Aborting { consumer, .. }) => {
                consumer.qp.as_ref()
            }
            _ => None,
        }
    }

    pub(super) fn has_qp(&self) -> bool {
        self.qp().is_some()
    }

    pub(super) fn has_cm_id(&self) -> bool {
        match self {
            Self::Closing(Closing { consumer, .. }) | Self::Aborting(Aborting { consumer, .. }) => {
                consumer.id.is_some()
            }
            _ => self.has_qp(),
        }
    }

    pub(super) fn active_open_mut(&mut self) -> Option<&mut R::ActiveOpen> {
        match self {
            Self::Connecting(Connecting { sent, .. }) | Self::Abandoned(sent) => {
                Some(&mut sent.open)
            }
            _ => None,
        }
    }

    pub(super) fn has_tcp(&self) -> bool {
        !matches!(
            self,
            Self::Idle
                | Self::Connecting(_)
                | Self::Abandoned(_)
                | Self::AwaitingTid(_)
                | Self::TidOverdue(_)
                | Self::Dead
        )
    }

    pub(super) fn tcp_mut(&mut self) -> Option<&mut R::Tcp> {
        match self {
            Self::MpaReqSent(MpaReqSent { tcp, .. })
            | Self::SynReceived(HalfOpen { tcp, .. })
            | Self::MpaReqWait(HalfOpen { tcp, .. })
            | Self::MpaReqRcvd(MpaReqRcvd { tcp, .. })
            | Self::RiInitSent(RiInitSent { tcp, .. })
            | Self::Closing(Closing { tcp, .. })
            | Self::Lingering(Lingering { tcp, .. })
            | Self::Aborting(Aborting { tcp, .. }) => Some(tcp),
            Self::FpduMode(FpduMode { connection, .. })
            | Self::RiFiniSent(RiFiniSent { connection, .. }) => Some(&mut connection.tcp),
            _ => None,
        }
    }
}
