// SPDX-License-Identifier: GPL-2.0

//! What an endpoint's states own, and the actions that the machine asks for.
//!
//! The actions are split by whom they speak to: the [`Adapter`], the [`BoundQp`], [`IwCm`], and the
//! driver's own [`Supervisor`]. None of them sleeps. Answers come back later, as events.

use super::phase::Phase;
use crate::{
    mpa::{
        Depths,
        Frame,
        Terminate,
        Terms, //
    },
    qp::ConnectionEvent,
    status::Status,
    Error,
    Result, //
};

/// On the host, the search copies resources and tells states apart by them.
#[cfg(feature = "host")]
pub trait Resource: Clone + core::fmt::Debug + core::hash::Hash {}
#[cfg(feature = "host")]
impl<T: Clone + core::fmt::Debug + core::hash::Hash> Resource for T {}

/// In the kernel, anything can be a resource.
#[cfg(not(feature = "host"))]
pub trait Resource {}
#[cfg(not(feature = "host"))]
impl<T> Resource for T {}

/// The things that states own. Dropping one releases it.
pub trait Resources: Resource {
    /// One try at an active open: an atid, a route, and an L2T entry.
    type ActiveOpen: Resource;
    /// A TID that the adapter has handed over.
    type Tid: Resource;
    /// What the adapter reports when the TCP handshake completes.
    type Handshake: Resource;
    /// An offloaded TCP connection: a TID, a route, an L2T entry, and the sequence numbers.
    type Tcp: Resource;
    /// A place among a listener's half-open connections.
    type BacklogSlot: Resource;
    /// The cookie under which the firmware answers a passive `FW_OFLD_CONNECTION_WR`.
    type OfldConnCookie: Resource;
    /// A QP that no other connection can take.
    type Qp: Resource;
    /// What `FW_RI_TYPE_INIT` says about a QP.
    type QpAttributes;
    /// A cm_id that is owed a connect reply.
    type ConnectingId: Resource;
    /// A cm_id whose accept call waits for its result.
    type AcceptingId: Resource;
    /// A cm_id that is owed a close event, and may first be told of a disconnect.
    type ConnectedId: Resource;
    /// A cm_id that is owed a close event and nothing else.
    type DisconnectedId: Resource;
}

/// The `cmd` of a `CPL_ABORT_REQ`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AbortCmd {
    /// `CPL_ABORT_SEND_RST`: the peer gets a reset.
    SendRst,
    /// `CPL_ABORT_NO_RST`: the peer cannot be reached, and gets nothing.
    NoRst,
}

/// How far the TCP handshake had got when an abort began.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TcpState {
    /// The SYN had been answered, but `CPL_PASS_ESTABLISH` had not come.
    SynReceived,
    /// The handshake was complete.
    Established,
}

/// The requests to the adapter, and its ids. A send fails if cxgb4 does not take the request.
pub trait Adapter<R: Resources> {
    /// Finds a route and takes an atid.
    fn new_active_open(&mut self) -> Result<R::ActiveOpen>;
    /// Sends `CPL_ACT_OPEN_REQ` or `CPL_ACT_OPEN_REQ6`, which asks the hardware to open.
    fn send_act_open_req(&mut self, open: &R::ActiveOpen) -> Result;
    /// Tells whether the firmware can open this connection if the hardware cannot.
    fn can_send_ofld_connection_wr(&self) -> bool;
    /// Sends `FW_OFLD_CONNECTION_WR`, which asks the firmware to open.
    fn send_active_ofld_connection_wr(&mut self, open: &R::ActiveOpen) -> Result;
    /// Takes back an open that still waits for its next hop, and tells whether there was one.
    fn withdraw_active_open(&mut self, open: &R::ActiveOpen) -> bool;

    /// Enters the endpoint under `tid`. Fails with [`Error::NoMemory`], or with another error if
    /// the adapter cannot have meant that TID. The TID is not released after a failure.
    fn claim_tid(&mut self, tid: u32) -> Result<R::Tid>;
    /// Sends `CPL_TID_RELEASE` for a TID that no endpoint has claimed.
    fn release_tid(&mut self, tid: u32);
    /// Trades the atid for the TID of the connection that it has opened.
    fn complete_active_open(&mut self, open: R::ActiveOpen, tid: R::Tid) -> R::Tcp;

    /// Sends `FW_OFLD_CONNECTION_WR`, which asks for a TID for the SYN that a filter has caught.
    fn send_passive_ofld_connection_wr(
        &mut self,
        cookie: &R::OfldConnCookie,
        slot: &R::BacklogSlot,
    ) -> Result;
    /// Sends `CPL_PASS_ACCEPT_RPL`, which answers the SYN, unless the listener has gone.
    fn send_pass_accept_rpl(&mut self, tid: R::Tid, slot: &R::BacklogSlot) -> Result<R::Tcp>;

    /// Sends `FW_FLOWC_WR`, which must precede all else on the connection's transmit queue.
    fn send_flowc(&mut self, tcp: &mut R::Tcp, handshake: R::Handshake) -> Result;
    /// Sends the short `FW_FLOWC_WR` of a connection that is aborted in its handshake.
    fn send_flowc_for_abort(&mut self, tcp: &mut R::Tcp) -> Result;
    /// Sends an MPA frame in a `FW_OFLD_TX_DATA_WR`.
    fn send_tx_data(&mut self, tcp: &mut R::Tcp, frame: &Frame<'_>) -> Result;
    /// Sends `CPL_RX_DATA_ACK`, which reopens the receive window by `len` bytes.
    fn send_rx_data_ack(&mut self, tcp: &mut R::Tcp, len: u32);

    /// Sends `FW_RI_TYPE_INIT`, which puts the connection into RDMA mode.
    fn send_ri_init(&mut self, tcp: &mut R::Tcp, qp: &R::QpAttributes, terms: &Terms) -> Result;
    /// Sends `FW_RI_TYPE_FINI`, which takes the connection out of RDMA mode.
    fn send_ri_fini(&mut self, tcp: &mut R::Tcp) -> Result;
    /// Sends `FW_RI_TYPE_TERMINATE`, which sends the peer a Terminate message.
    fn send_ri_terminate(&mut self, tcp: &mut R::Tcp, cause: Terminate) -> Result;

    /// Sends `CPL_CLOSE_CON_REQ`, which sends a FIN.
    fn send_close_con_req(&mut self, tcp: &mut R::Tcp) -> Result;
    /// Sends `CPL_ABORT_REQ`. It has a buffer in reserve, so it does not fail for lack of memory.
    fn send_abort_req(&mut self, tcp: &mut R::Tcp, cmd: AbortCmd, state: TcpState) -> Result;
    /// Takes back an ABORT_REQ that still waits for its next hop, and tells whether there was one.
    fn withdraw_abort_req(&mut self, tcp: &R::Tcp) -> bool;
    /// Sends `CPL_ABORT_RPL`, which acknowledges an abort by the adapter.
    fn send_abort_rpl(&mut self, tcp: &mut R::Tcp);
    /// Sends `CPL_GET_TCB`, which asks for the connection's TCB.
    fn send_get_tcb(&mut self, tcp: &mut R::Tcp) -> Result;
}

/// What an endpoint does to its QP.
pub trait BoundQp<R: Resources> {
    /// Moves the QP to RTS. Fails if the consumer has ended it, or if `depths` cannot be granted.
    fn move_qp_to_rts(&mut self, qp: &R::Qp, depths: Depths) -> Result<R::QpAttributes>;
    /// Tells the QP how far its connection has got.
    fn notify_qp(&mut self, qp: &R::Qp, event: ConnectionEvent);
    /// Tells whether the QP receives through a shared receive queue.
    fn qp_has_srq(&self, qp: &R::Qp) -> bool;
    /// Flushes the WQE that the adapter had taken from the SRQ for the QP.
    fn flush_srq_wqe(&mut self, qp: &R::Qp, srqidx: u32);
}

/// The events for iw_cm. Each consumes the cm_id, so that they cannot come out of order.
pub trait IwCm<R: Resources> {
    /// `IW_CM_EVENT_CONNECT_REQUEST`: offers the connection to the listener's consumer.
    fn connect_request(&mut self, slot: R::BacklogSlot, peer: Depths, private: &[u8]) -> Result;
    /// `IW_CM_EVENT_CONNECT_REPLY` with success. Gives the cm_id back if it cannot be queued.
    fn connect_reply(
        &mut self,
        id: R::ConnectingId,
        peer: Depths,
        private: &[u8],
    ) -> core::result::Result<R::ConnectedId, R::ConnectingId>;
    /// `IW_CM_EVENT_CONNECT_REPLY` with `error`, and with the private data of a rejection.
    fn connect_failed(&mut self, id: R::ConnectingId, error: Error, private: &[u8]);
    /// `IW_CM_EVENT_ESTABLISHED`: ends the accept call with success.
    fn established(&mut self, id: R::AcceptingId, peer: Depths) -> R::ConnectedId;
    /// Ends the accept call with `error`.
    fn accept_failed(&mut self, id: R::AcceptingId, error: Error);
    /// `IW_CM_EVENT_DISCONNECT`: the peer has begun to close.
    fn disconnect(&mut self, id: R::ConnectedId) -> R::DisconnectedId;
    /// Gives up the right to report a disconnect.
    fn skip_disconnect(&mut self, id: R::ConnectedId) -> R::DisconnectedId;
    /// `IW_CM_EVENT_CLOSE`: the connection has ended.
    fn close(&mut self, id: R::DisconnectedId, result: Result);
}

/// Something that the driver counts or logs for the administrator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Diagnostic {
    /// The adapter warns that the SYN is going unanswered.
    ConnectNegativeAdvice(Status),
    /// The hardware has refused an active open. A retry may follow.
    ActOpenRefused(Status),
    /// The firmware has refused an active open with this return value, and no retry follows.
    ActiveOfldConnFailed(u8),
    /// The firmware has refused a passive open with this return value.
    PassiveOfldConnFailed(u8),
    /// The peer has reset our MPA request, so the open is made again with revision 1.
    RetryWithRevision1,
    /// The adapter has missed the deadline of an answer that it owed in this phase.
    Unanswered(Phase),
}

/// The driver's own services: the timer, the bound on what users leave behind, and the log.
pub trait Supervisor {
    /// Has [`Event::Deadline`](super::Event::Deadline) come one timeout from now, and no sooner.
    fn start_deadline(&mut self);
    /// Withdraws the deadline.
    fn stop_deadline(&mut self);
    /// Asks for the right to keep the atid or the TID after the consumer has gone, for as long as
    /// the peer likes. Each user has only so many of those.
    fn may_outlive_consumer(&mut self) -> bool;
    /// Counts or logs `diagnostic`.
    fn report(&mut self, diagnostic: Diagnostic);
}

/// All that an endpoint speaks to.
pub trait Host<R: Resources>: Adapter<R> + BoundQp<R> + IwCm<R> + Supervisor {}

impl<R: Resources, H: Adapter<R> + BoundQp<R> + IwCm<R> + Supervisor> Host<R> for H {}
