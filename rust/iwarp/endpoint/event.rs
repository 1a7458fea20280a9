// SPDX-License-Identifier: GPL-2.0

//! Everything that can happen to an endpoint.

use super::host::Resources;
use crate::{
    mpa::Terminate,
    open::Status,
    Result, //
};

/// What a connection's control block says of the shared receive queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tcb {
    /// A PDU is still being delivered, so the index may yet change.
    pub receiving: bool,
    /// The buffer that the adapter has set aside, or 0.
    pub srq_index: u32,
}

/// An input of the state machine.
#[cfg_attr(feature = "host", derive(Debug))]
pub enum Event<'a, R: Resources> {
    /// The consumer connects.
    Connect {
        /// The first attempt, not yet sent.
        attempt: R::Attempt,
        /// Who is to hear the result.
        id: R::ConnectingId,
        /// The QP to connect.
        qp: R::Qp,
    },
    /// The consumer accepts.
    Accept {
        /// Who is to hear the result.
        id: R::AcceptingId,
        /// The QP to connect, or why the one that was named cannot be had.
        qp: Result<R::Qp>,
        /// How many reads the consumer will serve.
        ird: u32,
        /// How many reads the consumer will issue.
        ord: u32,
        /// Private data for the reply.
        private: &'a [u8],
    },
    /// The consumer rejects, with this private data.
    Reject(&'a [u8]),
    /// The consumer has moved the QP to closing.
    Close,
    /// The QP has been moved to error, or is being destroyed. A close that has begun goes on,
    /// because a reset would discard sends that have completed but are still in TCP's buffer.
    Abort,
    /// The QP has met an error of which the peer must be told.
    Terminate(Terminate),

    /// A SYN has reached a listener.
    Syn {
        /// The TID that the adapter gave it.
        tid: R::Tid,
        /// Its place at the listener.
        slot: R::Slot,
    },
    /// A SYN has reached a listener that is a filter, so it has no TID yet.
    FilteredSyn {
        /// The cookie with which to ask for one.
        query: R::Query,
        /// Its place at the listener.
        slot: R::Slot,
    },
    /// The firmware has answered a passive open, with a TID or the return value of a refusal.
    QueryAnswered(core::result::Result<R::Tid, u8>),
    /// A passive open has completed.
    Accepted(R::Handshake),
    /// An active open has completed.
    Opened(R::Tid, R::Handshake),
    /// The hardware has refused an active open.
    OpenFailed(Status),
    /// The firmware has refused an active open with this return value.
    FirmwareRefused(u8),

    /// Bytes have arrived outside RDMA mode.
    Data {
        /// The bytes, which may be cut short once they exceed the longest frame.
        bytes: &'a [u8],
        /// How many there were.
        len: u32,
    },
    /// The peer has acknowledged our MPA frame.
    Sent,
    /// The firmware has answered the request to enter RDMA mode.
    RdmaStarted(Result),
    /// The firmware has answered the request to leave RDMA mode.
    RdmaFinished(Result),
    /// The peer has sent a Terminate.
    PeerTerminated(Terminate),
    /// The peer has sent a FIN.
    PeerClosed,
    /// The peer has acknowledged our FIN.
    CloseAcknowledged,
    /// The adapter has aborted the connection, for the peer or of its own accord.
    PeerAborted {
        /// Why; never negative advice.
        status: Status,
        /// The shared receive buffer that it had set aside, or 0 if it does not say.
        srq_index: u32,
    },
    /// The adapter has completed our abort.
    AbortAcknowledged {
        /// The shared receive buffer that it had set aside, or 0 if it does not say.
        srq_index: u32,
    },
    /// The adapter has sent the control block.
    Tcb(Tcb),

    /// A message other than an abort was dropped, because the next hop did not resolve.
    Unresolved,
    /// Our abort was dropped for the same reason.
    AbortUnresolved,
    /// The state has waited as long as it may.
    Deadline,
    /// The listener is at its limit, and needs this half-open connection's place for a new SYN.
    Displaced,
    /// The driver is leaving the adapter, or the connection's network device is going. The adapter
    /// may still answer an abort.
    Evicted,
    /// The adapter is going, and will answer nothing more.
    Removed,
}
