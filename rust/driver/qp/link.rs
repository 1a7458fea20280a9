// SPDX-License-Identifier: GPL-2.0

//! What a queue pair and its connection know of each other.
//!
//! The connection manager sends all messages about a connection; the queue pair keeps its own state
//! and flushes itself. Nothing here sleeps or waits for the firmware. An endpoint's lock is taken
//! before those of the queues.

use super::{
    state::{Locked, State},
    Claims, Qp, Receives,
};
use crate::device::Device;
use core::{mem, net::SocketAddr};
use iwarp::mpa::Terminate;
use kernel::{
    prelude::*,
    sync::{Arc, ArcBorrow},
};
use rdma::qp::Event;
use t4::{abi::ring_status, queue::SHARED_QUEUE};

/// A connection, as `qps` shows it.
pub(crate) struct Description {
    pub(crate) tid: u32,
    pub(crate) state: u32,
    /// With the port that the application knows.
    pub(crate) local: SocketAddr,
    /// Likewise.
    pub(crate) remote: SocketAddr,
    pub(crate) mapped_local_port: u16,
    pub(crate) mapped_remote_port: u16,
}

/// A queue pair's connection.
///
/// The first three methods are called under the queue pair's spinlock, so they only leave word.
pub(crate) trait Connection: Send + Sync {
    /// The consumer has begun to close: leave RDMA mode, then close gracefully.
    fn close(self: ArcBorrow<'_, Self>);

    /// The queue pair has failed or is being destroyed: before it was ready, or in a close too.
    fn abort(self: ArcBorrow<'_, Self>);

    /// The queue pair has met an error: tell the peer, then close gracefully.
    fn terminate(self: ArcBorrow<'_, Self>, cause: Terminate);

    /// Describes the connection. It may sleep.
    fn describe(&self) -> Option<Description>;
}

/// What the firmware must know of a queue pair to put a connection into RDMA mode.
pub(crate) struct InitInfo {
    pub(crate) pdid: u32,
    pub(crate) qpid: u32,
    pub(crate) sq_eqid: u32,
    /// The receive queue, or the flagged index of a shared one.
    pub(crate) rq_eqid: u32,
    pub(crate) scqid: u32,
    pub(crate) rcqid: u32,
    pub(crate) hwrqsize: u32,
    pub(crate) hwrqaddr: u32,
    /// The receives that a consumer in the kernel has posted.
    pub(crate) nrqe: u16,
    /// The consumer is in the kernel, and so may use DMA addresses and fast registration.
    pub(crate) privileged: bool,
}

/// A connection's hold on its queue pair.
///
/// It keeps the queues' ids and memory even after the consumer has destroyed them. So it is to be
/// dropped, in process context, only when the adapter is done with the connection. Once the queue
/// pair has been made ready, [`Binding::closed`] or [`Binding::error`] must come before that.
pub(crate) struct Binding {
    qp: Arc<Qp>,
    claims: Arc<Claims>,
}

impl Binding {
    /// Binds queue pair `qpn`, which must be idle, unbound and never have been flushed.
    pub(crate) fn new(device: &Device, qpn: u32, connection: Arc<dyn Connection>) -> Result<Self> {
        let qp = device.verbs.qps.get(qpn as usize).ok_or(EINVAL)?;
        let mut inner = qp.inner.lock();
        if inner.state != State::Idle || inner.ended || inner.connection.is_some() {
            return Err(EINVAL);
        }
        let claims = inner.claims.clone().ok_or(EINVAL)?;
        inner.connection = Some(connection);
        drop(inner);
        Ok(Self { qp, claims })
    }

    /// What identifies the queue pair in debugfs.
    pub(crate) fn id(&self) -> *const () {
        Arc::as_ptr(&self.qp).cast()
    }

    /// Makes the queue pair ready, just before the firmware is told.
    ///
    /// Fails with `ENOMEM` if the adapter has no room for `ird` more incoming reads.
    pub(crate) fn ready(&self, ird: u32, ord: u32) -> Result<InitInfo> {
        let qp = &*self.qp;
        if ird.max(ord) > qp.device.verbs.limits.max_read_depth() {
            return Err(EINVAL);
        }
        let mut inner = qp.inner.lock();
        if inner.state != State::Idle || inner.ended {
            return Err(EINVAL);
        }
        let nrqe = inner.receives.requests().len().try_into()?;
        inner.ird = Some(qp.device.resources.ird(ird)?);
        qp.enter(&mut inner, State::Ready);
        inner.running = true;
        qp.stopped.reset();

        let (rq_eqid, table) = match &qp.receives {
            Receives::Own(ring, table) => (ring.id, *table),
            Receives::Shared(srq) => (SHARED_QUEUE | srq.index, Default::default()),
        };
        Ok(InitInfo {
            pdid: qp.pd,
            qpid: qp.number(),
            sq_eqid: qp.sends.id,
            rq_eqid,
            scqid: qp.send_cq.id,
            rcqid: qp.receive_cq.id,
            hwrqsize: table.entries,
            hwrqaddr: table.offset,
            nrqe,
            privileged: !qp.of_user,
        })
    }

    /// An orderly close has begun.
    pub(crate) fn closing(&self) {
        (self.qp).wind_down(&mut self.qp.inner.lock(), State::Closing);
    }

    /// A Terminate is being sent.
    pub(crate) fn terminating(&self) {
        (self.qp).wind_down(&mut self.qp.inner.lock(), State::Terminate);
    }

    /// The peer has sent a Terminate. The event waits for the stop, as it has a library flush.
    pub(crate) fn peer_terminated(&self) {
        let mut inner = self.qp.inner.lock();
        if inner.first_error() {
            inner.postponed = Some(Event::RequestError);
        }
        self.qp.wind_down(&mut inner, State::Terminate);
        self.qp.settle(inner);
    }

    /// The connection is being aborted.
    pub(crate) fn aborting(&self) {
        self.qp.end(self.qp.inner.lock(), State::Error);
    }

    /// Notes that the adapter has let go of the queues, and has `next` deal with that.
    fn halt(&self, next: impl FnOnce(Locked<'_>)) {
        let mut inner = self.qp.inner.lock();
        inner.running = false;
        next(inner);
        // Last, so that no flush is under way when the queue pair is destroyed.
        self.qp.stopped.signal();
    }

    /// The firmware has confirmed that the connection has left RDMA mode.
    pub(crate) fn stopped(&self) {
        // An abort may yet name a shared receive that the connection has taken.
        if !self.has_srq() {
            self.halt(|inner| self.qp.settle(inner));
        }
    }

    /// The connection has closed. The queue pair becomes idle if that was orderly.
    pub(crate) fn closed(self) {
        self.halt(|inner| match inner.state {
            State::Closing => self.qp.end(inner, State::Idle),
            _ => self.qp.end(inner, State::Error),
        });
    }

    /// The connection has failed, and the adapter is done with it or is not waited for any more.
    pub(crate) fn error(&self) {
        self.halt(|inner| self.qp.end(inner, State::Error));
    }

    /// Keeps the queues' ids and memory for good.
    pub(crate) fn leak(&self) {
        mem::forget(self.claims.clone());
    }

    pub(crate) fn has_srq(&self) -> bool {
        matches!(self.qp.receives, Receives::Shared(_))
    }

    /// Flushes the shared receive that an aborted connection had taken: the one in entry `entry` of
    /// the adapter's tables, where 0 is none.
    pub(crate) fn return_srq_buffer(&self, entry: u32) {
        match &self.qp.receives {
            Receives::Shared(_) if entry != 0 && self.qp.of_user => {
                self.qp.sends.set_status(ring_status::SRQ_INDEX, entry);
                // The library reads the index once it has seen the error.
                kernel::sync::barrier::smp_mb(kernel::sync::barrier::Write);
            }
            Receives::Shared(srq) if entry != 0 => self.qp.flush_shared(srq, entry),
            _ => {}
        }
    }
}

impl Drop for Binding {
    fn drop(&mut self) {
        let mut inner = self.qp.inner.lock();
        let link = (inner.connection.take(), inner.ird.take());
        drop(inner);
        drop(link);
    }
}
