// SPDX-License-Identifier: GPL-2.0

//! Queue pairs.
//!
//! A user's library fills the rings and keeps track of requests by itself, so for its queue pairs
//! only [`state`] and [`link`] matter after they have been created.

mod complete;
mod create;
mod details;
mod doorbells;
pub(crate) mod link;
mod post;
mod state;
mod timing;

use crate::{
    cq::{Cq, Membership},
    device::Device,
    resource::{Ird, Range},
    srq::Srq,
    verbs::ring::{Claim, Ring, Slots, Table},
};
use abstractions::sync::SpinLockIrq;
use abstractions::{event::Event, xarray::Entry};
use kernel::{prelude::*, sync::Arc};
use link::Connection;
use queues::{ReceiveQueue, SendQueue, Sent};
use rdma::{
    qp::{self, Attributes, Capacity, Change, Handle, QueuePair, Request},
    user::User,
    wr::{Chain, ReceiveRequest, SendRequest, WrId},
    DriverDetails,
};
use state::State;
use t4::cqe::Opcode;
use timing::Timing;

/// One of the two queues of a pair.
#[derive(Clone, Copy)]
pub(crate) enum Side {
    Send,
    Receive,
}

/// Where a queue pair's receives come from.
pub(crate) enum Receives {
    Own(Ring, Table),
    Shared(Arc<Srq>),
}

/// The ids and memory that the adapter uses while the queue pair has a connection.
struct Claims {
    sends: Claim,
    receives: Option<(Claim, Range)>,
}

/// The record of a request in the send queue.
struct PostedSend {
    id: WrId,
    opcode: Opcode,
    /// The length of a read, or the key of a fast registration.
    detail: u32,
}

/// What changes about a queue pair.
struct Inner {
    state: State,
    connection: Option<Arc<dyn Connection>>,
    ird: Option<Ird>,
    /// `None` once the consumer is destroying the queue pair. A connection has its own reference.
    claims: Option<Arc<Claims>>,
    /// The adapter may be working on the queues, and so on the consumer's buffers.
    running: bool,
    /// The adapter gets no more requests, and a flush is due. There is no way back from that.
    ended: bool,
    /// That flush has begun.
    flushed: bool,
    /// The consumer has had its one event about an error, or will have it with the stop.
    reported: bool,
    postponed: Option<qp::Event>,
    last_wqe_reported: bool,
    sends: SendQueue<Slots<Sent<PostedSend>>>,
    receives: ReceiveQueue<Slots<WrId>>,
    timing: Option<KBox<Timing>>,
    /// The slots at which the kernel puts the next send and the next receive.
    send_producer: u16,
    receive_producer: u16,
    /// For sends and for receives.
    debts: [doorbells::Debt; 2],
    /// The sequence number that the next message must have.
    sequence: u32,
}

/// A queue pair, as its CQs, its connection and the device's table share it.
#[pin_data]
pub(crate) struct Qp {
    device: Arc<Device>,
    pub(crate) consumer: Handle,
    of_user: bool,
    signal_all: bool,
    pd: u32,
    capacity: Capacity,
    pub(crate) sends: Ring,
    pub(crate) receives: Receives,
    pub(crate) send_cq: Arc<Cq>,
    pub(crate) receive_cq: Arc<Cq>,
    #[pin]
    inner: SpinLockIrq<Inner>,
    /// Signalled except while [`Inner::running`].
    #[pin]
    stopped: Event,
}

impl Qp {
    /// The number by which everyone knows the queue pair: the id of its send queue.
    #[inline]
    pub(crate) fn number(&self) -> u32 {
        self.sends.id
    }

    /// The ring of `side`, unless that is a shared one.
    #[inline]
    pub(crate) fn ring(&self, side: Side) -> Option<&Ring> {
        match (side, &self.receives) {
            (Side::Send, _) => Some(&self.sends),
            (Side::Receive, Receives::Own(ring, _)) => Some(ring),
            (Side::Receive, Receives::Shared(_)) => None,
        }
    }

    /// The ring whose status a user's library watches.
    pub(crate) fn status_ring(&self) -> &Ring {
        self.ring(Side::Receive).unwrap_or(&self.sends)
    }
}

/// A queue pair, as its consumer owns it.
pub(crate) struct QpObject {
    qp: Arc<Qp>,
    _memberships: [Option<Membership>; 2],
    _entry: Entry<Qp>,
    /// Last, because the fields above use the number that this holds.
    _claims: Arc<Claims>,
}

#[vtable]
impl QueuePair<Device> for QpObject {
    fn create(
        device: &Arc<Device>,
        request: Request<'_, Device>,
        user: Option<User<'_, Device>>,
    ) -> impl PinInit<Self, Error> {
        Self::new(device, request, user)
    }

    fn find(device: &Device, number: u32) -> Option<Handle> {
        (device.verbs.qps).with(number as usize, |qp| qp.consumer.clone())
    }

    fn disconnect(&self) {
        self.qp.give_up();
    }

    fn destroy(self: Pin<&mut Self>) {
        // The consumer goes on to reuse its buffers. The connection's deadlines end this wait.
        self.qp.stopped.wait_forever();
    }

    fn attributes(&self) -> Attributes {
        Attributes {
            number: self.qp.number(),
            state: self.qp.inner.lock().state.into(),
            capacity: self.qp.capacity,
            signal_all: self.qp.signal_all,
        }
    }

    fn modify(&self, change: Change) -> Result {
        self.qp.modify(change)
    }

    #[inline]
    fn post_send(&self, requests: &mut Chain<SendRequest<Device>>) -> Result {
        self.qp.post_send(requests)
    }

    #[inline]
    fn post_receive(&self, requests: &mut Chain<ReceiveRequest>) -> Result {
        self.qp.post_receive(requests)
    }

    fn describe(&self, details: &mut DriverDetails) -> Result {
        self.qp.describe(details)
    }
}
