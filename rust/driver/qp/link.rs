// SPDX-License-Identifier: GPL-2.0

//! What a connection does to its queue pair.
//!
//! The connection manager sends all messages about a connection; the queue pair keeps its own state
//! and flushes itself. Nothing here sleeps or waits for the firmware. An endpoint's lock is taken
//! before those of the queues.

use super::{
    state::State,
    stop::{
        Activity,
        Unstopped, //
    },
    Claims,
    Connection,
    Locked,
    Qp,
    Qps,
    Receives, //
};
use abstractions::{
    compat::{
        barrier::{
            mb,
            Write, //
        },
        errors::ECONNABORTED, //
    },
    workqueue::DeferredDropArc, //
};
use core::{
    mem,
    ptr, //
};
use kernel::{
    prelude::*,
    sync::Arc,
    warn_on, //
};
use rdma::qp::Event;
use t4::{
    abi::ring_status,
    cpl::rdma::Init, //
};

/// A connection's hold on its queue pair.
///
/// It keeps the queues' ids and memory even after the consumer has destroyed them. So it is to be
/// dropped only when the adapter is done with the connection. Once the queue pair has been made
/// ready, [`Binding::closed`] or [`Binding::error`] must come before that, or they are leaked.
pub(crate) struct Binding {
    /// First, so that it is the queue pair that frees the rings' memory.
    claims: Arc<Claims>,
    qp: DeferredDropArc<Qp>,
}

impl Binding {
    /// Binds queue pair `qpn`, which must be idle, unbound and never have been flushed.
    pub(crate) fn new(qps: &Qps, qpn: u32, connection: Arc<dyn Connection>) -> Result<Self> {
        let qp = DeferredDropArc::from(qps.get(qpn as usize).ok_or(EINVAL)?);
        let mut inner = qp.inner.lock();
        if inner.state != State::Idle || inner.ended || inner.connection.is_some() {
            return Err(EINVAL);
        }
        let claims = inner.claims.clone().ok_or(EINVAL)?;
        inner.connection = Some(connection);
        drop(inner);
        Ok(Self { qp, claims })
    }

    pub(crate) fn number(&self) -> u32 {
        self.qp.number()
    }

    /// The queue pair's address in memory, to be printed only hashed.
    pub(crate) fn address(&self) -> usize {
        ptr::from_ref::<Qp>(&self.qp).addr()
    }

    /// Makes the queue pair ready, and returns its part of what the firmware is told next.
    ///
    /// Fails with `ENOMEM` if the adapter has no room for `ird` more incoming reads, and with
    /// `ECONNABORTED` if the consumer has ended the queue pair meanwhile.
    pub(crate) fn ready(&self, ird: u32, ord: u32) -> Result<Init> {
        let qp = &*self.qp;
        if qp.hw.exceeds_depth(ird, ord) {
            return Err(EINVAL);
        }
        let mut inner = qp.inner.lock();
        if inner.state != State::Idle || inner.ended {
            return Err(ECONNABORTED);
        }
        let nrqe = inner.receives.requests().len().try_into()?;
        inner.ird = Some(qp.hw.resources.ird.take(ird)?);
        qp.enter(&mut inner, State::Ready);
        inner.activity = Activity::Running;
        qp.stopped.reset();

        let (rq_eqid, table) = match &qp.receives {
            Receives::Own(ring, table) => (ring.id, *table),
            Receives::Shared(srq) => (t4::queue::SHARED_QUEUE | srq.index, Default::default()),
        };
        Ok(Init {
            pd: self.claims.domain.pdid(),
            qp: qp.number(),
            send_queue: qp.sends.id,
            receive_queue: rq_eqid,
            send_cq: qp.send_cq.id,
            receive_cq: qp.receive_cq.id,
            rqt_size: table.entries,
            rqt_offset: table.offset,
            posted_receives: nrqe,
            privileged: !qp.of_user,
            send_next: 0,
            receive_next: 0,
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
        inner.activity = Activity::Stopped;
        let _unstopped = inner.unstopped.take();
        next(inner);
        // Last, so that no flush is under way when the queue pair is destroyed.
        self.qp.stopped.signal();
    }

    /// The firmware has confirmed that the connection has left RDMA mode.
    pub(crate) fn stopped(&self) {
        if self.has_srq() {
            let mut inner = self.qp.inner.lock();
            if !inner.overdue {
                inner.activity = Activity::MayHoldSharedReceive;
                return self.qp.settle(inner);
            }
        }
        self.halt(|mut inner| {
            // The flag that has libcxgb4 refuse requests also has it flush, so its QP ends here.
            inner.ended |= self.qp.of_user;
            self.qp.settle(inner);
        });
    }

    /// The adapter has not confirmed the connection's abort by the deadline.
    pub(crate) fn overdue(&self) {
        let qp = &*self.qp;
        let mut inner = qp.inner.lock();
        inner.overdue = true;
        if inner.activity != Activity::Running {
            drop(inner);
            return self.error();
        }
        inner.unstopped = Some(Unstopped::new(&qp.hw, &self.claims.domain));
        drop(inner);
        log_ratelimited!(
            dev_crit,
            qp.hw.adapter,
            "QP {} has not stopped, so its buffers cannot be flushed; {}",
            qp.number(),
            "unless the adapter answers, unbind cxgb4 from it and bind it again"
        );
    }

    /// The connection has closed. The queue pair becomes idle if that was orderly.
    pub(crate) fn closed(self) {
        self.halt(|inner| match inner.state {
            State::Closing => self.qp.end(inner, State::Idle),
            _ => self.qp.end(inner, State::Error),
        });
    }

    /// The connection has failed, and the adapter is done with it or can do no more DMA.
    pub(crate) fn error(&self) {
        self.halt(|inner| self.qp.end(inner, State::Error));
    }

    /// Tells whether the adapter may be using the consumer's buffers.
    pub(crate) fn is_running(&self) -> bool {
        self.qp.inner.lock().activity == Activity::Running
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
                mb(Write);
            }
            Receives::Shared(srq) if entry != 0 => self.qp.flush_shared(srq, entry),
            _ => {}
        }
    }
}

impl Drop for Binding {
    fn drop(&mut self) {
        let mut inner = self.qp.inner.lock();
        if warn_on!(inner.activity != Activity::Stopped) {
            mem::forget(self.claims.clone());
        }
        inner.overdue = false;
        let connection = inner.connection.take();
        let ird = inner.ird.take();
        let leftover = inner.leftover.take();
        drop(inner);
        drop((connection, ird, leftover));
    }
}
