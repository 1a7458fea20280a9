// SPDX-License-Identifier: GPL-2.0

//! Everything that can happen to an endpoint. A message of the adapter has its CPL's name.

use super::host::Resources;
use crate::{
    mpa::Terminate,
    status::Status,
    Result, //
};

/// What a connection's TCB says about the shared receive queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tcb {
    /// `TF_RX_PDU_OUT`: a PDU is still being delivered, so `rq_start` may yet change.
    pub rx_pdu_out: bool,
    /// `TCB_RQ_START`: the RQT entry of the WQE that the adapter has taken from the SRQ, or 0.
    pub rq_start: u32,
}

/// An input of the state machine.
#[cfg_attr(feature = "host", derive(Debug))]
pub enum Event<'a, R: Resources> {
    // From iw_cm.
    /// The consumer connects.
    Connect {
        /// The first try, which has not been sent yet.
        open: R::ActiveOpen,
        /// The cm_id that gets the connect reply.
        id: R::ConnectingId,
        /// The QP to connect.
        qp: R::Qp,
    },
    /// The consumer accepts.
    Accept {
        /// The cm_id whose accept call waits for the result.
        id: R::AcceptingId,
        /// The QP to connect, or why the one that was named cannot be used.
        qp: Result<R::Qp>,
        /// How many reads the consumer will serve.
        ird: u32,
        /// How many reads the consumer will issue.
        ord: u32,
        /// Private data for the MPA reply.
        private: &'a [u8],
    },
    /// The consumer rejects, with this private data.
    Reject(&'a [u8]),

    // From the QP.
    /// The QP has been moved to CLOSING.
    Close,
    /// The QP has been moved to ERROR, or is being destroyed. A close that has begun goes on,
    /// because a reset would discard sends that have completed but are still in TCP's buffer.
    Abort,
    /// The QP has met an error of which the peer must be told.
    Terminate(Terminate),

    // From the adapter.
    /// `CPL_ACT_OPEN_RPL`: the hardware has refused an active open, or gives negative advice.
    ActOpenRpl {
        /// The reason.
        status: Status,
        /// A TID to release, if [`Status::leaves_tid`].
        tid: u32,
    },
    /// `CPL_ACT_ESTABLISH`: an active open has completed.
    ActEstablish {
        /// The connection's TID, which has not been claimed yet.
        tid: u32,
        /// The result of the TCP handshake.
        handshake: R::Handshake,
    },
    /// `CPL_FW6_MSG` of type `FW6_TYPE_OFLD_CONNECTION_WR_RPL`, for an active open: the firmware
    /// has refused it. A success comes as [`Event::ActEstablish`] instead.
    Fw6ActiveOfldConnRpl {
        /// The firmware's return value.
        retval: u8,
    },
    /// `CPL_PASS_ACCEPT_REQ`: a SYN has reached a listener.
    PassAcceptReq {
        /// The TID that the adapter has given the connection.
        tid: R::Tid,
        /// Its place in the listener's backlog.
        slot: R::BacklogSlot,
    },
    /// `CPL_RX_PKT`: a SYN has reached a listener that is a filter, so it has no TID yet.
    RxPkt {
        /// The cookie with which to ask the firmware for a TID.
        cookie: R::OfldConnCookie,
        /// Its place in the listener's backlog.
        slot: R::BacklogSlot,
    },
    /// `CPL_FW6_MSG` of type `FW6_TYPE_OFLD_CONNECTION_WR_RPL`, for a passive open: the TID, which
    /// has not been claimed yet, or the return value of a refusal.
    Fw6PassiveOfldConnRpl(core::result::Result<u32, u8>),
    /// `CPL_PASS_ESTABLISH`: a passive open has completed.
    PassEstablish(R::Handshake),
    /// `CPL_RX_DATA`: bytes have arrived outside RDMA mode.
    RxData {
        /// The bytes, which may be cut short once they exceed the longest MPA frame.
        bytes: &'a [u8],
        /// How many there were.
        len: u32,
    },
    /// `CPL_FW4_ACK`: the peer has acknowledged our MPA frame.
    Fw4Ack,
    /// `CPL_FW6_MSG` of type `FW6_TYPE_WR_RPL`, for the `FW_RI_TYPE_INIT` that enters RDMA mode.
    RiInitRpl {
        /// The firmware's return value, which is 0 for success.
        retval: u8,
    },
    /// `CPL_FW6_MSG` of type `FW6_TYPE_WR_RPL`, for the `FW_RI_TYPE_FINI` that leaves RDMA mode.
    RiFiniRpl {
        /// The firmware's return value, which is 0 for success.
        retval: u8,
    },
    /// `CPL_RDMA_TERMINATE`: the peer has sent a Terminate message.
    RdmaTerminate(Terminate),
    /// `CPL_PEER_CLOSE`: the peer has sent a FIN.
    PeerClose,
    /// `CPL_CLOSE_CON_RPL`: the peer has acknowledged our FIN.
    CloseConRpl,
    /// `CPL_ABORT_REQ_RSS`: the adapter has aborted the connection, for the peer or by itself.
    AbortReqRss {
        /// The reason. Negative advice is no abort, and does not come here.
        status: Status,
        /// The RQT entry of the WQE that the adapter had taken from the SRQ, or 0 if not given.
        srqidx: u32,
    },
    /// `CPL_ABORT_RPL_RSS`: the adapter has completed our abort.
    AbortRplRss {
        /// The RQT entry of the WQE that the adapter had taken from the SRQ, or 0 if not given.
        srqidx: u32,
    },
    /// `CPL_GET_TCB_RPL`: the adapter has sent the connection's TCB.
    GetTcbRpl(Tcb),

    // From the rest of the driver.
    /// cxgb4 has dropped a request other than an ABORT_REQ, because the next hop did not resolve.
    ArpFailure,
    /// cxgb4 has dropped our ABORT_REQ, because the next hop did not resolve.
    AbortArpFailure,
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
