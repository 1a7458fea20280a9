// SPDX-License-Identifier: GPL-2.0

//! What an endpoint does to its QP, under the endpoint's lock.
//!
//! The endpoint sends all messages about the connection. The QP keeps its own state, and flushes
//! itself. Nothing here sleeps or waits for the firmware.

use super::{
    state::QpError,
    stop::Unstopped,
    Claims,
    Qp,
    QpEndpoint,
    Qps,
    Receives, //
};
use crate::hw::ring::Rqt;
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
use iwarp::{
    mpa::Depths,
    qp::{
        ConnectionEvent,
        QpMachine, //
    }, //
};
use kernel::{
    prelude::*,
    sync::Arc,
    warn_on, //
};
use t4::{
    fw_wr::{
        RiInit,
        FW_RI_INIT_RQEQID_SRQ, //
    },
    queue::status_page, //
};

/// An endpoint's hold on its QP.
///
/// It keeps the queues' ids and memory even after the consumer has destroyed the QP. If it is
/// dropped while the adapter may still use them, they are leaked, with a warning.
pub(crate) struct Binding {
    /// This is dropped first, so that it is the QP that frees the rings' memory, in a task.
    claims: Arc<Claims>,
    qp: DeferredDropArc<Qp>,
}

impl Binding {
    /// Binds QP `qpn`, which must have no endpoint and must never have left IDLE.
    pub(crate) fn new(qps: &Qps, qpn: u32, endpoint: Arc<dyn QpEndpoint>) -> Result<Self> {
        let qp = DeferredDropArc::from(qps.get(qpn as usize).ok_or(EINVAL)?);
        let mut inner = qp.inner.lock();
        let claims = inner.claims.clone().ok_or(EINVAL)?;
        if !inner.machine.bind() {
            return Err(EINVAL);
        }
        inner.endpoint = Some(endpoint);
        drop(inner);
        Ok(Self { qp, claims })
    }

    pub(crate) fn number(&self) -> u32 {
        self.qp.number()
    }

    /// Returns the QP's address in memory, which may be printed only hashed.
    pub(crate) fn address(&self) -> usize {
        ptr::from_ref::<Qp>(&self.qp).addr()
    }

    /// Moves the QP to RTS, and returns its part of the `FW_RI_TYPE_INIT` that must follow.
    ///
    /// Fails with `ENOMEM` if the adapter has no room for so many more incoming reads, and with
    /// `ECONNABORTED` if the consumer has ended the QP meanwhile.
    pub(crate) fn move_to_rts(&self, depths: Depths) -> Result<RiInit> {
        let qp = &*self.qp;
        if qp.hw.exceeds_depth(depths.ird.into(), depths.ord.into()) {
            return Err(EINVAL);
        }
        let mut inner = qp.inner.lock();
        if !inner.machine.can_move_to_rts() {
            return Err(ECONNABORTED);
        }
        let nrqe = inner.rq.outstanding().try_into()?;
        let ird = qp.hw.resources.ird.take(depths.ird.into());
        inner.ird = Some(ird.inspect_err(|_| qp.hw.stats.refusals.ird.bump())?);
        inner.depths = depths;
        qp.step(&mut inner, QpMachine::move_to_rts);
        qp.stopped.reset();

        let (rq_eqid, rqt) = match &qp.receives {
            Receives::Own(ring, rqt) => (ring.id, *rqt),
            Receives::Shared(srq) => (FW_RI_INIT_RQEQID_SRQ | srq.index, Rqt::default()),
        };
        Ok(RiInit {
            pdid: self.claims.domain.pdid(),
            qpid: qp.number(),
            sq_eqid: qp.sq_ring.id,
            rq_eqid,
            scqid: qp.send_cq.id,
            rcqid: qp.receive_cq.id,
            hwrqsize: rqt.entries,
            hwrqaddr: rqt.offset,
            nrqe,
            privileged: !qp.of_user,
            // The endpoint fills in the sequence numbers.
            iss: 0,
            irs: 0,
        })
    }

    /// Tells the QP how far its connection has got.
    pub(crate) fn notify(&self, event: ConnectionEvent) {
        let qp = &*self.qp;
        let mut inner = qp.inner.lock();
        let effects = qp.step(&mut inner, |machine| machine.connection_event(event));
        let mut now_stopped = None;
        if !inner.machine.is_stop_overdue() {
            now_stopped = inner.unstopped.take();
        } else if inner.unstopped.is_none() {
            inner.unstopped = Some(Unstopped::new(qp, &self.claims.domain));
        }
        qp.carry_out(inner, effects, QpError::UNSPECIFIED);
        // What the QP could reach leaves quarantine only after the flush.
        drop(now_stopped);
    }

    /// Tells whether the adapter may be using the consumer's buffers.
    pub(crate) fn is_running(&self) -> bool {
        self.qp.inner.lock().machine.is_running()
    }

    pub(crate) fn has_srq(&self) -> bool {
        matches!(self.qp.receives, Receives::Shared(_))
    }

    /// Flushes the WQE that an aborted connection had taken from the SRQ, in RQT entry `srqidx`.
    pub(crate) fn flush_srq_wqe(&self, srqidx: u32) {
        match &self.qp.receives {
            Receives::Shared(_) if self.qp.of_user => {
                self.qp.sq_ring.set_status(status_page::SRQIDX, srqidx);
                // libcxgb4 reads the index once it has seen the error flag, which is set next.
                mb(Write);
            }
            Receives::Shared(srq) => self.qp.flush_srq_wqe(srq, srqidx),
            Receives::Own(..) => {}
        }
    }
}

impl Drop for Binding {
    fn drop(&mut self) {
        let mut inner = self.qp.inner.lock();
        if warn_on!(!inner.machine.is_stopped()) {
            mem::forget(self.claims.clone());
        }
        inner.machine.unbind();
        let endpoint = inner.endpoint.take();
        let ird = inner.ird.take();
        let leftover = inner.leftover.take();
        // Dropping those takes other locks.
        drop(inner);
        drop(endpoint);
        drop(ird);
        drop(leftover);
    }
}
