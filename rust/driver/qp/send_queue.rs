// SPDX-License-Identifier: GPL-2.0

//! The send queue of a consumer in the kernel: posting to it, and completing its WQEs.
//!
//! An [`Sq`] is under its QP's lock. [`build`] turns each kind of work request into its WQE.

mod build;

use self::build::WqeSummary;
use super::{
    doorbells::Producer,
    timing::PostTimes,
    wc,
    Dev,
    Locked,
    Qp,
    Side, //
};
use crate::{
    cq::Sink,
    hw::{
        empty_slots,
        ring::Writer,
        Hw,
        Slots, //
    }, //
};
use iwarp::qp::Posting;
use kernel::{
    prelude::*,
    warn_on, //
};
use queues::{
    Completed,
    Fifo,
    Outcome,
    SendQueue,
    SendWqe,
    Unexpected,
    WqeKind, //
};
use rdma::{
    cq::{
        Completion,
        Kind, //
    },
    wr::{
        Chain,
        Front,
        SendRequest,
        WrId, //
    }, //
};
use t4::cqe::{
    Cqe,
    CqeKind,
    Opcode,
    Status, //
};

/// What the driver keeps of a WQE until it completes.
pub(super) struct PostedSend {
    id: WrId,
    pub(super) opcode: Opcode,
    /// As in [`WqeSummary`].
    read_len_or_stag: u32,
}

impl PostedSend {
    #[inline(always)]
    fn into_completion(self, status: Status) -> Completion {
        let (kind, length) = match self.opcode {
            Opcode::RDMA_WRITE => (Kind::Write, 0),
            Opcode::READ_REQ => (Kind::Read, self.read_len_or_stag),
            Opcode::SEND_WITH_INV => (Kind::SendWithInvalidate, 0),
            Opcode::LOCAL_INV => (Kind::Invalidate, 0),
            Opcode::FAST_REGISTER => (Kind::Register, 0),
            _ => (Kind::Send, 0),
        };
        wc::completion(self.id, kind, status, length)
    }
}

pub(super) struct Sq {
    wqes: SendQueue<Slots<SendWqe<PostedSend>>>,
    pub(super) producer: Producer,
    post_times: Option<KBox<PostTimes>>,
}

impl Qp {
    #[inline]
    pub(crate) fn post_send(&self, requests: &mut Chain<SendRequest<impl Dev>>) -> Result {
        let mut inner = self.inner.lock();
        if inner.machine.posting() != Posting::ToAdapter {
            let queue = |inner: &mut Locked<'_>| inner.sq.queue_for_flush(self, requests);
            return self.post_for_flush(inner, Side::Send, queue);
        }
        let sq = &mut inner.sq;
        let mut writer = self.sq_ring.writer(sq.producer.wq_pidx)?;
        if self.hw.limits.write_cmpl_wr {
            writer.with_copy(|writer| sq.try_write_cmpl(self, writer, requests));
        }
        let result = sq.write_wqes(self, &mut writer, requests);
        let written = writer.finish(&mut sq.producer.wq_pidx);
        self.ring_written(&mut inner, Side::Send, &self.sq_ring, &written);
        result
    }
}

impl Sq {
    /// Makes the records for the `entries` WQEs of queue `qid`.
    pub(super) fn new(hw: &Hw, qid: u32, entries: u16) -> Result<Self> {
        Ok(Self {
            wqes: SendQueue::new(empty_slots(entries.into())?),
            producer: Producer::default(),
            post_times: PostTimes::new(hw, qid, entries)?,
        })
    }

    /// Returns the WQEs that have not completed.
    #[inline]
    pub(super) fn wqes(&self) -> &Fifo<Slots<SendWqe<PostedSend>>> {
        self.wqes.requests()
    }

    pub(super) fn outstanding(&self) -> usize {
        self.wqes().len()
    }

    pub(super) fn is_flushed(&self) -> bool {
        self.wqes.is_flushed()
    }

    /// Writes a WQE for each request, up to the first that cannot be posted.
    #[inline]
    fn write_wqes(
        &mut self,
        qp: &Qp,
        writer: &mut Writer<'_>,
        requests: &mut Chain<SendRequest<impl Dev>>,
    ) -> Result {
        while let Some(request) = requests.front() {
            if self.wqes().room() == 0 {
                return Err(ENOMEM);
            }
            let summary = build::write_wqe(qp, writer, self.wqes().pidx(), &request)?;
            writer.end_wqe();
            self.record(qp, request, summary);
        }
        Ok(())
    }

    /// Posts the chain as one `FW_RI_RDMA_WRITE_CMPL_WR` if it is just a write and a short send.
    /// That WQE takes the two indices that the requests would have had.
    #[inline]
    fn try_write_cmpl(
        &mut self,
        qp: &Qp,
        writer: &mut Writer<'_>,
        requests: &mut Chain<SendRequest<impl Dev>>,
    ) -> Option<()> {
        let write = requests.front()?;
        let send = write
            .following()
            .filter(|send| send.following().is_none())?;
        let wqes = self.wqes();
        if wqes.room() < 2 {
            return None;
        }
        let indices = [wqes.pidx(), wqes.index(wqes.len().wrapping_add(1))];
        let send_summary = build::write_cmpl_wqe(qp, writer, indices, &write, send)?;
        writer.end_wqe();
        self.record(qp, write, WqeSummary::of(Opcode::RDMA_WRITE));
        self.record(qp, requests.front()?, send_summary);
        Some(())
    }

    /// A full queue takes one more request here. The flush that makes room waits for the adapter,
    /// but a consumer posts the request that drains a queue right after the move to ERROR.
    fn queue_for_flush(&mut self, qp: &Qp, requests: &mut Chain<SendRequest<impl Dev>>) -> Result {
        while let Some(request) = requests.front() {
            let summary = build::summarize_unsent(&request)?;
            if self.wqes().is_completely_full() {
                return Err(ENOMEM);
            }
            self.record(qp, request, summary);
        }
        Ok(())
    }

    /// Accepts a request for which the queue has room.
    #[inline]
    fn record(&mut self, qp: &Qp, request: Front<'_, SendRequest<impl Dev>>, summary: WqeSummary) {
        let signalled = request.signalled() || qp.signal_all;
        if let Some(times) = &mut self.post_times {
            times.note_posting(&qp.hw, self.wqes.requests().pidx());
        }
        let kind = match summary.opcode {
            Opcode::READ_REQ => WqeKind::Read,
            _ => WqeKind::Other,
        };
        let posted = PostedSend {
            id: request.accept(),
            opcode: summary.opcode,
            read_len_or_stag: summary.read_len_or_stag,
        };
        warn_on!(self
            .wqes
            .push(SendWqe::new(posted, signalled, kind))
            .is_err());
    }

    /// Does what [`Self::complete`] would for a successful Send that is the oldest WQE, and tells
    /// whether that was so. The bench's rows for a send show this path's gain.
    #[inline(always)]
    pub(super) fn complete_oldest(&mut self, qp: &Qp, cqe: &Cqe, sink: &mut Sink<'_>) -> bool {
        if self.post_times.is_some() {
            return false;
        }
        let Some(posted) = self.wqes.pop_if_next(cqe.cidx().into()) else {
            return false;
        };
        sink.push(qp, posted.into_completion(Status::SUCCESS));
        true
    }

    /// Notes the end of the WQE that `cqe` is for, and completes all that can now go out in order.
    #[inline]
    pub(super) fn complete(
        &mut self,
        qp: &Qp,
        cqe: &Cqe,
        sink: &mut Sink<'_>,
    ) -> Result<(), Unexpected> {
        let outcome = wc::outcome(cqe.status());
        let result = match cqe.kind() {
            CqeKind::ReadResp => self.wqes.report_read(outcome),
            _ => self.wqes.report(cqe.cidx().into(), outcome),
        };
        self.release_completed(qp, sink);
        result
    }

    /// Ends all WQEs that the adapter has not, and all that are posted from now on.
    pub(super) fn flush(&mut self) {
        self.wqes.flush();
    }

    /// Gives `sink` as many of the WQEs that have ended as it has room for.
    #[inline]
    pub(super) fn release_completed(&mut self, qp: &Qp, sink: &mut Sink<'_>) {
        while sink.has_room() {
            let Some(Completed {
                request,
                index,
                outcome,
            }) = self.wqes.pop()
            else {
                return;
            };
            if request.opcode == Opcode::FAST_REGISTER && outcome != Outcome::Done {
                qp.regions.invalidate(request.read_len_or_stag);
            }
            if let Some(times) = self
                .post_times
                .as_ref()
                .filter(|_| outcome != Outcome::Flushed)
            {
                let wrid = index.try_into().unwrap_or(0);
                times.log_completion(&qp.hw, index, request.opcode, wrid, sink);
            }
            sink.push(qp, request.into_completion(wc::cqe_status(outcome)));
        }
    }
}
