// SPDX-License-Identifier: GPL-2.0

//! What an endpoint holds, and the actions that it asks for.

use crate::{
    mpa::{
        Depths,
        Frame,
        Terminate,
        Terms, //
    },
    Error,
    Result, //
};

/// On the host a resource can be printed, by which tests tell states apart.
#[cfg(feature = "host")]
pub use core::fmt::Debug as Resource;

/// In the kernel anything can be a resource.
#[cfg(not(feature = "host"))]
pub trait Resource {}
#[cfg(not(feature = "host"))]
impl<T> Resource for T {}

/// The things that states own. Dropping one releases it.
pub trait Resources: Resource {
    /// One try at an active open: an atid, a route, and an L2 entry.
    type Attempt: Resource;
    /// A TID that the adapter has handed over.
    type Tid: Resource;
    /// What the adapter reports when the TCP handshake completes.
    type Handshake: Resource;
    /// A TCP connection: a TID, its route, and the buffers needed to end it.
    type Link: Resource;
    /// A place among a listener's half-open connections.
    #[doc(alias = "BacklogSlot")]
    type Slot: Resource;
    /// The cookie under which the firmware answers a passive open.
    type Query: Resource;
    /// A QP that no other connection can take.
    type Qp: Resource;
    /// A cm_id that is owed a connect reply.
    type ConnectingId: Resource;
    /// A cm_id whose accept call waits for a verdict.
    type AcceptingId: Resource;
    /// A cm_id that is owed a close event, and may first be told of a disconnect.
    type ConnectedId: Resource;
    /// A cm_id that is owed a close event and nothing else.
    type DisconnectedId: Resource;
}

/// Performs an endpoint's actions. Answers come back later, as events.
pub trait Host<R: Resources> {
    /// Has [`Event::Deadline`] come one timeout from now, and no sooner.
    fn start_deadline(&mut self);
    /// Withdraws the deadline.
    fn stop_deadline(&mut self);

    /// Tells whether the connection may outlive its consumer for as long as its peer likes.
    fn may_linger(&mut self) -> bool;

    /// Finds a route and takes an atid.
    fn new_attempt(&mut self) -> Result<R::Attempt>;
    /// Asks the hardware to open.
    #[doc(alias = "ACT_OPEN_REQ")]
    fn open(&mut self, attempt: &R::Attempt) -> Result;
    /// Whether the firmware can open this connection.
    fn firmware_can_open(&self) -> bool;
    /// Asks the firmware to open.
    fn open_by_firmware(&mut self, attempt: &R::Attempt) -> Result;
    /// Takes back an open that still waits for its next hop, and tells whether there was one.
    fn withdraw_open(&mut self, attempt: &R::Attempt) -> bool;
    /// Reports that the firmware's refusal, with `retval`, is final.
    fn firmware_open_failed(&mut self, retval: u8);
    /// Trades the atid for the TID of the connection that it opened.
    fn link(&mut self, attempt: R::Attempt, tid: R::Tid) -> R::Link;

    /// Asks the firmware for a TID for the SYN that a filter caught.
    fn query_firmware(&mut self, query: &R::Query, slot: &R::Slot) -> Result;
    /// Has the adapter answer the SYN, unless the listener has gone.
    #[doc(alias = "PASS_ACCEPT_RPL")]
    fn answer_syn(&mut self, tid: R::Tid, slot: &R::Slot) -> Result<R::Link>;

    /// Describes the flow to the firmware, which must precede all else on its transmit queue.
    ///
    /// There is no `handshake` for a connection that is given up before it has one.
    #[doc(alias = "FLOWC")]
    fn announce(&mut self, link: &mut R::Link, handshake: Option<R::Handshake>) -> Result;
    /// Sends an MPA frame.
    #[doc(alias = "TX_DATA")]
    fn send(&mut self, link: &mut R::Link, frame: &Frame<'_>) -> Result;
    /// Reopens the receive window by `len` bytes.
    #[doc(alias = "RX_DATA_ACK")]
    fn consumed(&mut self, link: &mut R::Link, len: u32);
    /// Makes the QP ready and asks the firmware to put the connection into RDMA mode.
    #[doc(alias = "RI_INIT")]
    fn start_rdma(&mut self, link: &mut R::Link, qp: &R::Qp, terms: &Terms) -> Result;
    /// Asks the firmware to take the connection out of RDMA mode.
    #[doc(alias = "RI_FINI")]
    fn finish_rdma(&mut self, link: &mut R::Link) -> Result;
    /// Sends a Terminate message.
    fn terminate(&mut self, link: &mut R::Link, cause: Terminate) -> Result;
    /// Sends a FIN.
    #[doc(alias = "CLOSE_CON_REQ")]
    fn close(&mut self, link: &mut R::Link) -> Result;
    /// Asks the adapter to abort. This fails only if the adapter is past answering.
    #[doc(alias = "ABORT_REQ")]
    fn abort(&mut self, link: &mut R::Link) -> Result;
    /// Asks the adapter to abort without telling the peer, who cannot be reached.
    fn abort_silently(&mut self, link: &mut R::Link) -> Result;
    /// Acknowledges an abort by the adapter.
    #[doc(alias = "ABORT_RPL")]
    fn acknowledge_abort(&mut self, link: &mut R::Link);
    /// Asks for the connection's control block.
    #[doc(alias = "GET_TCB")]
    fn read_tcb(&mut self, link: &mut R::Link) -> Result;

    /// The QP takes no more work, because the connection is closing.
    fn qp_closing(&mut self, qp: &R::Qp);
    /// The QP takes no more work, because we found fault with the peer.
    fn qp_terminating(&mut self, qp: &R::Qp);
    /// The QP takes no more work, because the peer found fault with us.
    fn qp_terminated(&mut self, qp: &R::Qp);
    /// The QP takes no more work, because the connection is being aborted. The adapter may go on
    /// with the work that it has.
    fn qp_aborting(&mut self, qp: &R::Qp);
    /// The adapter has stopped using the QP's queues.
    fn qp_stopped(&mut self, qp: &R::Qp);
    /// The adapter has not confirmed the abort by its deadline. It may still use the QP's buffers,
    /// so nothing is flushed.
    fn qp_overdue(&mut self, qp: &R::Qp);
    /// Moves the QP to the error state and flushes it. The adapter has ended the connection, or
    /// can do no more DMA.
    fn qp_failed(&mut self, qp: &R::Qp);
    /// Flushes the QP after an orderly close.
    fn qp_closed(&mut self, qp: R::Qp);
    /// Whether the QP receives through a shared receive queue.
    fn qp_has_srq(&self, qp: &R::Qp) -> bool;
    /// Flushes the shared receive buffer that the adapter had set aside for the QP.
    fn return_srq_buffer(&mut self, qp: &R::Qp, index: u32);

    /// Offers the connection to the listener's consumer.
    fn connect_request(&mut self, slot: R::Slot, peer: Depths, private: &[u8]) -> Result;
    /// Reports success, or gives the cm_id back if the event cannot be queued.
    fn connected(
        &mut self,
        id: R::ConnectingId,
        peer: Depths,
        private: &[u8],
    ) -> core::result::Result<R::ConnectedId, R::ConnectingId>;
    /// Reports failure, with the private data of a rejection.
    fn connect_failed(&mut self, id: R::ConnectingId, error: Error, private: &[u8]);
    /// Ends the accept call with success.
    fn accepted(&mut self, id: R::AcceptingId, peer: Depths) -> R::ConnectedId;
    /// Ends the accept call with failure.
    fn accept_failed(&mut self, id: R::AcceptingId, error: Error);
    /// Reports that the peer has begun to close.
    fn disconnected(&mut self, id: R::ConnectedId) -> R::DisconnectedId;
    /// Gives up the right to report a disconnect.
    fn skip_disconnect(&mut self, id: R::ConnectedId) -> R::DisconnectedId;
    /// Reports the end of the connection.
    fn closed(&mut self, id: R::DisconnectedId, result: Result);
}
