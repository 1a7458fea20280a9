// SPDX-License-Identifier: GPL-2.0

//! What `rdma res show qp -dd` says of a kernel consumer's queue pair, under the C driver's names.
//!
//! It is collected under the QP's lock.

use super::{
    wc,
    Inner,
    Qp,
    Receives, //
};
use crate::hw::{
    ring::Rqt,
    Slots, //
};
use iwarp::qp::Posting;
use kernel::prelude::*;
use rdma::DriverDetails;

/// Returns the cidx and the `in_use` of `queue` as the C driver would have them. That counts a WQE
/// until it is polled, whereas `finished` WQEs have already left `queue` for the CQ's backlog.
fn unpolled<T>(queue: &queues::Fifo<Slots<T>>, finished: usize) -> (usize, usize) {
    let oldest = queue.index(queue.size().wrapping_sub(finished.min(queue.size())));
    (oldest, queue.len().wrapping_add(finished))
}

impl Qp {
    pub(crate) fn describe(&self, details: &mut DriverDetails) -> Result {
        // libcxgb4 keeps the indices of a user's QP, so the kernel has nothing to show.
        if self.of_user {
            return Ok(());
        }
        // A request counts as in use until it has been polled.
        let sends = self.send_cq.unpolled(self.number()).sends;
        let receives = self.receive_cq.unpolled(self.number()).receives;
        let inner = self.inner.lock();
        self.describe_sends(&inner, sends, details)?;
        self.describe_receives(&inner, receives, details)
    }

    fn describe_sends(&self, inner: &Inner, done: usize, details: &mut DriverDetails) -> Result {
        let queue = inner.sq.wqes();
        let (oldest, in_use) = unpolled(queue, done);
        let flushed = inner.machine.posting() == Posting::FlushNow;
        // The C driver's `flush_cidx` is where a flush would start, and is -1 until the first
        // completion.
        let flush_start = Some(queue.cidx()).filter(|&cidx| cidx != 0 || flushed);
        details.numbers(&[
            (c"sqid", self.number() as usize),
            (c"flushed", flushed.into()),
            (c"memsize", self.sq_ring.size.bytes),
            (c"cidx", oldest),
            (c"pidx", queue.pidx()),
            (c"wq_pidx", inner.sq.producer.wq_pidx.into()),
            (c"flush_cidx", flush_start.unwrap_or(u32::MAX as usize)),
            (c"in_use", in_use),
            (c"size", queue.size()),
        ])?;
        details.u32_hex(c"flags", self.sq_ring.is_onchip().into())?;

        for (index, sent) in queue.ends() {
            details.u32(c"idx", index.try_into()?)?;
            details.u32(c"opcode", sent.request.opcode.0.into())?;
            details.u32(c"complete", sent.outcome().is_some().into())?;
            if let Some(outcome) = sent.outcome() {
                details.u32(c"cqe_status", wc::cqe_status(outcome).0.into())?;
            }
            details.u32(c"signaled", sent.signalled.into())?;
            details.u32(c"flushed", inner.sq.is_flushed().into())?;
        }
        Ok(())
    }

    fn describe_receives(&self, inner: &Inner, done: usize, details: &mut DriverDetails) -> Result {
        let queue = inner.rq.wqes();
        let (oldest, in_use) = unpolled(queue, done);
        let (id, bytes, rqt) = match &self.receives {
            Receives::Own(ring, rqt) => (ring.id, ring.size.bytes, *rqt),
            Receives::Shared(_) => (0, 0, Rqt::default()),
        };
        details.numbers(&[
            (c"rqid", id as usize),
            (c"memsize", bytes),
            (c"cidx", oldest),
            (c"pidx", queue.pidx()),
            (c"wq_pidx", inner.rq.producer.wq_pidx.into()),
            (c"msn", (inner.rq.msn as usize).wrapping_sub(done)),
        ])?;
        details.u32_hex(c"rqt_hwaddr", rqt.address)?;
        details.u32(c"rqt_size", rqt.entries)?;
        details.numbers(&[(c"in_use", in_use), (c"size", queue.size())])
    }
}
