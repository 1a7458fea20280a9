// SPDX-License-Identifier: GPL-2.0

//! Queue pairs.
//!
//! A user's library fills the rings and keeps track of requests by itself, so for its queue pairs
//! only [`state`] and [`link`] matter after they have been created.

mod async_error;
mod complete;
mod create;
pub(crate) mod db_flow;
mod details;
mod doorbells;
pub(crate) mod link;
mod post;
mod state;
mod stop;
mod timing;

pub(crate) use async_error::async_error;

use crate::{
    cq::{
        self,
        Membership, //
    },
    hw::{
        domain::Domain,
        leftovers::Leftover,
        resource,
        ring::{
            Claim,
            Ring,
            Table, //
        },
        Hw,
        Slots, //
    },
    mr::{
        Mr,
        Pd,
        Regions, //
    },
    srq::{
        Srq,
        SrqObject, //
    }, //
};
use abstractions::{
    latch::Latch,
    sync::{
        SpinLockIrq,
        SpinLockIrqGuard, //
    },
    workqueue,
    xarray::{
        Entry,
        XArray, //
    }, //
};
use core::net::SocketAddr;
use iwarp::mpa::Terminate;
use kernel::{
    impl_has_work,
    prelude::*,
    sync::{
        Arc,
        ArcBorrow, //
    },
    workqueue::{
        Work,
        WorkItem, //
    }, //
};
use queues::{
    ReceiveQueue,
    SendQueue,
    Sent, //
};
use rdma::{
    qp::{
        self,
        Capacity,
        Handle, //
    },
    wr::WrId,
    Objects, //
};
use state::State;
use stop::{
    Activity,
    SharedQueues,
    Unstopped, //
};
use t4::cqe::Opcode;
use timing::Timing;

/// A device's queue pairs, by number.
pub(crate) type Qps = XArray<Arc<Qp>>;

type Cq = cq::Cq<Qp>;

/// A device whose objects are ours.
pub(crate) trait Dev:
    Objects<Pd = Pd, Cq = cq::CqObject<Qp>, Srq = SrqObject, Mr = Mr>
{
}

/// A connection, as `qps` shows it.
pub(crate) struct Description {
    pub(crate) tid: u32,
    pub(crate) state: u32,
    /// Our end as the application knows it, and its port on the wire.
    pub(crate) local: (SocketAddr, u16),
    /// Likewise the peer's.
    pub(crate) remote: (SocketAddr, u16),
}

/// A queue pair's connection. It is called in a task or a softirq, with no queue's lock held.
pub(crate) trait Connection: Send + Sync {
    /// The consumer has begun to close: leave RDMA mode, then close gracefully.
    fn close(self: ArcBorrow<'_, Self>);

    /// The queue pair has failed or is being destroyed, while it was connecting or ready.
    fn abort(self: ArcBorrow<'_, Self>);

    /// The queue pair has met an error: tell the peer, then close gracefully.
    fn terminate(self: ArcBorrow<'_, Self>, cause: Terminate);

    /// Describes the connection, if it has a TID.
    fn describe(&self) -> Option<Description>;
}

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
    domain: Arc<Domain>,
    _sends: Claim,
    _receives: Option<(Claim, resource::Range)>,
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
    ird: Option<resource::Ird>,
    /// `None` once the consumer is destroying the queue pair. A connection has its own reference.
    claims: Option<Arc<Claims>>,
    activity: Activity,
    /// The adapter has not confirmed the connection's abort by the deadline.
    overdue: bool,
    /// Set from then on for as long as the queue pair is running.
    unstopped: Option<Unstopped>,
    /// Set if the connection has outlived the consumer's queue pair.
    leftover: Option<Leftover>,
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

type Locked<'a> = SpinLockIrqGuard<'a, Inner>;

/// A queue pair, as its CQs, its connection and the device's table share it.
#[pin_data]
pub(crate) struct Qp {
    hw: Arc<Hw>,
    regions: Regions,
    pub(crate) consumer: Handle,
    of_user: bool,
    signal_all: bool,
    capacity: Capacity,
    pub(crate) sends: Ring,
    pub(crate) receives: Receives,
    send_cq: Arc<Cq>,
    receive_cq: Arc<Cq>,
    #[pin]
    inner: SpinLockIrq<Inner>,
    /// Signalled while [`Inner::activity`] is [`Activity::Stopped`], and no flush is under way.
    #[pin]
    stopped: Latch,
    /// Frees the queue pair if its connection outlives it, since freeing a ring may sleep.
    #[pin]
    last_reference: Work<Self>,
}

impl_has_work! {
    impl HasWork<Self> for Qp { self.last_reference }
}

impl WorkItem for Qp {
    type Pointer = Arc<Self>;

    fn run(_this: Arc<Self>) {}
}

impl workqueue::DropLater for Qp {
    fn drop_later(self: Arc<Self>) {
        self.hw.work.clone().enqueue(self);
    }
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

    pub(crate) fn attributes(&self) -> qp::Attributes {
        qp::Attributes {
            number: self.number(),
            state: self.inner.lock().state.into(),
            capacity: self.capacity,
            signal_all: self.signal_all,
        }
    }

    /// The ring whose status a user's library watches.
    pub(crate) fn status_ring(&self) -> &Ring {
        self.ring(Side::Receive).unwrap_or(&self.sends)
    }
}

/// A queue pair, as its consumer owns it.
pub(crate) struct QpObject {
    pub(crate) qp: Arc<Qp>,
    _memberships: [Option<Membership<Qp>>; 2],
    _entry: Entry<Arc<Qp>>,
    shared_queues: SharedQueues,
    /// Last, because the fields above use the number that this holds.
    _claims: Arc<Claims>,
}

impl QpObject {
    /// Ends the destruction that [`Qp::give_up`] has begun. It sleeps for the adapter.
    pub(crate) fn release(self) {
        self.qp.finish_destruction(self.shared_queues);
    }
}
