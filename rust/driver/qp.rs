// SPDX-License-Identifier: GPL-2.0

//! Queue pairs.
//!
//! What a QP does next is decided by [`iwarp::qp`], and carried out by [`state`]. A consumer in
//! the kernel posts to the [`send_queue`] and the [`receive_queue`]. libcxgb4 fills a user's rings
//! and keeps track of the WQEs by itself, so those two stay empty in a user's QP.
//!
//! All that changes about a QP is under one spinlock, which is taken after its endpoint's and its
//! CQs'.

mod async_error;
pub(crate) mod binding;
mod completion;
mod create;
pub(crate) mod db_flow;
mod details;
mod doorbells;
mod receive_queue;
mod send_queue;
mod state;
mod stop;
mod timing;
mod wc;

pub(crate) use async_error::async_error;

use self::{
    receive_queue::Rq,
    send_queue::Sq,
    stop::{
        SharedQueues,
        Unstopped, //
    }, //
};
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
            Ring,
            RingClaim,
            Rqt, //
        },
        Hw, //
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
use iwarp::{
    endpoint::Phase,
    mpa::{
        Depths,
        Terminate, //
    },
    qp::QpMachine, //
};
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
use rdma::{
    qp::{
        self,
        Capacity,
        Handle, //
    },
    Access,
    Objects, //
};

/// A device's QPs, by number.
pub(crate) type Qps = XArray<Arc<Qp>>;

type Cq = cq::Cq<Qp>;

/// A device whose objects are ours. The device's own type is in a layer above this one.
pub(crate) trait Dev:
    Objects<Pd = Pd, Cq = cq::CqObject<Qp>, Srq = SrqObject, Mr = Mr>
{
}

/// One end of a connection, as `qps` shows it.
pub(crate) struct MappedAddress {
    /// The address as the application knows it.
    pub(crate) address: SocketAddr,
    /// The port that the port mapper has given it on the wire.
    pub(crate) wire_port: u16,
}

/// A connection, as `qps` shows it.
pub(crate) struct ConnectionInfo {
    pub(crate) hwtid: u32,
    pub(crate) phase: Phase,
    pub(crate) local: MappedAddress,
    pub(crate) remote: MappedAddress,
}

/// A QP's endpoint. It is called in a task or a softirq, with no lock of a QP or a CQ held.
pub(crate) trait QpEndpoint: Send + Sync {
    /// Leaves RDMA mode, and then closes in order.
    fn close(self: ArcBorrow<'_, Self>);

    /// Aborts the connection, unless it has begun to close.
    fn abort(self: ArcBorrow<'_, Self>);

    /// Sends the peer a Terminate message, and then closes.
    fn terminate(self: ArcBorrow<'_, Self>, cause: Terminate);

    /// Describes the connection, if it has a TID.
    fn describe(&self) -> Option<ConnectionInfo>;
}

/// One of the two work queues of a QP.
#[derive(Clone, Copy)]
pub(crate) enum Side {
    Send,
    Receive,
}

/// Where a QP's receives come from.
pub(crate) enum Receives {
    /// Its own ring, and the RQT into which the adapter fetches the WQEs.
    Own(Ring, Rqt),
    Shared(Arc<Srq>),
}

/// The ids and memory that the adapter uses while the QP has a connection.
struct Claims {
    domain: Arc<Domain>,
    _sq: RingClaim,
    /// These two are `None` for a QP on an SRQ.
    _rq: Option<RingClaim>,
    _rqt: Option<resource::Range>,
}

/// The part of a QP that is under its lock.
struct Inner {
    machine: QpMachine,
    sq: Sq,
    rq: Rq,
    endpoint: Option<Arc<dyn QpEndpoint>>,
    /// What the consumer has allowed its peer. The adapter checks each region's rights instead, so
    /// this is only reported back.
    access: Access,
    /// The IRD and the ORD that were agreed for the connection.
    depths: Depths,
    /// The connection's share of the adapter's incoming reads.
    ird: Option<resource::Ird>,
    /// `None` once the consumer is destroying the QP. An endpoint has a reference of its own.
    claims: Option<Arc<Claims>>,
    /// Set for as long as [`QpMachine::is_stop_overdue`].
    unstopped: Option<Unstopped>,
    /// Set if the endpoint has outlived the consumer's QP.
    leftover: Option<Leftover>,
}

type Locked<'a> = SpinLockIrqGuard<'a, Inner>;

/// A QP, as its CQs, its endpoint and the device's table share it.
#[pin_data]
pub(crate) struct Qp {
    hw: Arc<Hw>,
    regions: Regions,
    pub(crate) consumer: Handle,
    of_user: bool,
    signal_all: bool,
    capacity: Capacity,
    pub(crate) sq_ring: Ring,
    pub(crate) receives: Receives,
    send_cq: Arc<Cq>,
    receive_cq: Arc<Cq>,
    #[pin]
    inner: SpinLockIrq<Inner>,
    /// Signalled while [`QpMachine::is_stopped`], once the flush that the stop brought is over.
    #[pin]
    stopped: Latch,
    /// Frees the QP if its endpoint outlives it, because freeing a ring may sleep.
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
    /// Returns the QP's number, which is the id of its send queue.
    #[inline]
    pub(crate) fn number(&self) -> u32 {
        self.sq_ring.id
    }

    /// Returns the ring of `side`, unless that is an SRQ's.
    #[inline]
    pub(crate) fn ring(&self, side: Side) -> Option<&Ring> {
        match (side, &self.receives) {
            (Side::Send, _) => Some(&self.sq_ring),
            (Side::Receive, Receives::Own(ring, _)) => Some(ring),
            (Side::Receive, Receives::Shared(_)) => None,
        }
    }

    pub(crate) fn attributes(&self) -> qp::Attributes {
        let inner = self.inner.lock();
        qp::Attributes {
            number: self.number(),
            state: state::to_ib_state(inner.machine.state()),
            access: inner.access,
            outgoing_reads: inner.depths.ord.into(),
            incoming_reads: inner.depths.ird.into(),
            capacity: self.capacity,
            signal_all: self.signal_all,
        }
    }

    /// Returns the ring whose status page libcxgb4 watches.
    pub(crate) fn status_ring(&self) -> &Ring {
        self.ring(Side::Receive).unwrap_or(&self.sq_ring)
    }
}

/// A QP, as its consumer owns it.
pub(crate) struct QpObject {
    pub(crate) qp: Arc<Qp>,
    _memberships: [Option<Membership<Qp>>; 2],
    _entry: Entry<Arc<Qp>>,
    shared_queues: SharedQueues,
    /// This is dropped last, because the fields above use the QP number that it holds.
    _claims: Arc<Claims>,
}

impl QpObject {
    /// Ends the destruction that [`Qp::begin_destruction`] has begun. It sleeps for the adapter.
    pub(crate) fn release(self) {
        self.qp.finish_destruction(self.shared_queues);
    }
}
