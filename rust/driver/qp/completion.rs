// SPDX-License-Identifier: GPL-2.0

//! Passes a CQ's CQEs, and flushes, to the work queue of a kernel QP that they are for.
//!
//! The CQ's lock is taken first, and then the QP's.

use super::{
    state::QpError,
    wc,
    Cq,
    Locked,
    Qp,
    Side, //
};
use crate::{
    cq::{
        self,
        Completer,
        Member,
        Sink, //
    },
    srq::Srq, //
};
use iwarp::qp::{
    Posting,
    QpMachine, //
};
use kernel::prelude::*;
use queues::Unexpected;
use rdma::{
    cq::Kind,
    qp::Handle, //
};
use t4::cqe::{
    Cqe,
    CqeKind,
    CqeType,
    Status, //
};

/// A QP that is locked, under the lock of one of its CQs.
struct LockedQp<'a> {
    qp: &'a Qp,
    inner: Locked<'a>,
}

impl Member for Qp {
    #[inline]
    fn number(&self) -> u32 {
        Qp::number(self)
    }

    #[inline]
    fn consumer(&self) -> &Handle {
        &self.consumer
    }

    #[inline]
    fn completer(&self) -> impl cq::Completer {
        LockedQp::new(self)
    }

    fn overrun(&self) {
        self.run(QpError::UNSPECIFIED, QpMachine::cq_overrun);
    }
}

impl Qp {
    /// Takes requests that the adapter is not to see, which `queue` puts behind the others of one
    /// work queue. They are flushed with those, or at once if that has been done.
    #[cold]
    pub(super) fn post_for_flush(
        &self,
        mut inner: Locked<'_>,
        side: Side,
        queue: impl FnOnce(&mut Locked<'_>) -> Result,
    ) -> Result {
        let result = queue(&mut inner);
        let posting = inner.machine.posting();
        drop(inner);
        if posting == Posting::FlushNow {
            self.flush(side);
        }
        result
    }

    /// Completes what is left in one work queue, behind the CQEs that the adapter has written.
    pub(super) fn flush(&self, side: Side) {
        let cq = match side {
            Side::Send => &self.send_cq,
            Side::Receive => &self.receive_cq,
        };
        Cq::append(cq, |sink| {
            let mut locked = LockedQp::new(self);
            match side {
                Side::Send => locked.inner.sq.flush(),
                Side::Receive => locked.inner.rq.flush(),
            }
            locked.release(sink);
        });
    }

    /// Flushes the WQE of `srq` that is in RQT entry `srqidx`.
    pub(super) fn flush_srq_wqe(&self, srq: &Srq, srqidx: u32) {
        Cq::append(&self.receive_cq, |sink| {
            match sink.has_room().then(|| srq.take(srqidx)) {
                Some(Ok(id)) => {
                    sink.push(self, wc::completion(id, Kind::Receive, Status::SWFLUSH, 0))
                }
                _ => self
                    .hw
                    .stray(fmt!("shared receive {srqidx} of QP {}", self.number())),
            }
        });
    }
}

impl Completer for LockedQp<'_> {
    #[inline(always)]
    fn complete(&mut self, cqe: Cqe, sink: &mut Sink<'_>) {
        let qp = self.qp;
        let done = if cqe.is_successful_send(CqeType::Sq) && sink.cq == qp.send_cq.id {
            self.inner.sq.complete_oldest(qp, &cqe, sink)
        } else if cqe.is_successful_send(CqeType::Rq) && sink.cq == qp.receive_cq.id {
            self.inner.rq.complete_oldest(qp, &cqe, sink)
        } else {
            false
        };
        if !done {
            self.complete_any(cqe.flits(), sink);
        }
    }

    fn release(&mut self, sink: &mut Sink<'_>) {
        if sink.cq == self.qp.receive_cq.id {
            self.inner.rq.release_flushed(self.qp, sink);
        }
        if sink.cq == self.qp.send_cq.id {
            self.inner.sq.release_completed(self.qp, sink);
        }
    }
}

impl<'a> LockedQp<'a> {
    #[inline]
    fn new(qp: &'a Qp) -> Self {
        let inner = qp.inner.lock();
        Self { qp, inner }
    }

    /// Handles any CQE. It comes as its flits, so that the caller can keep it in registers.
    #[inline(never)]
    fn complete_any(&mut self, flits: [u64; 3], sink: &mut Sink<'_>) {
        let cqe = &Cqe::from_flits(flits);
        let qp = self.qp;
        let result = match cqe.kind() {
            CqeKind::RqWqe if sink.cq == qp.receive_cq.id => self.inner.rq.complete(qp, cqe, sink),
            CqeKind::SqWqe | CqeKind::ReadResp if sink.cq == qp.send_cq.id => {
                self.inner.sq.complete(qp, cqe, sink)
            }
            CqeKind::PeerAccess | CqeKind::Connection => Ok(()),
            _ => Err(Unexpected),
        };
        // A CQE with an error may rightly match no WQE, as when a message finds no receive.
        if result.is_err() && cqe.status() == Status::SUCCESS {
            qp.hw.stray(fmt!("completion of QP {}", qp.number()));
        }
    }
}
