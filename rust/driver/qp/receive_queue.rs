// SPDX-License-Identifier: GPL-2.0

//! The receive queue of a consumer in the kernel: posting to it, and completing its WQEs.
//!
//! An [`Rq`] is under its QP's lock. That of a QP on an SRQ has no WQEs, and only counts messages.

use super::{
    doorbells::Producer,
    timing::PostTimes,
    wc,
    Locked,
    Qp,
    Receives,
    Side, //
};
use crate::{
    cq::Sink,
    hw::{
        empty_slots,
        ring::{
            to_fw_sge,
            to_fw_sges,
            Writer, //
        },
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
    Fifo,
    ReceiveQueue,
    Unexpected, //
};
use rdma::{
    cq::Kind,
    wr::{
        Chain,
        Front,
        ReceiveRequest,
        WrId, //
    }, //
};
use t4::{
    cqe::{
        Cqe,
        Opcode,
        Status, //
    },
    wqe, //
};

pub(super) struct Rq {
    wqes: ReceiveQueue<Slots<WrId>>,
    pub(super) producer: Producer,
    /// The sequence number that the next message must have.
    pub(super) msn: u32,
    post_times: Option<KBox<PostTimes>>,
}

impl Qp {
    #[inline]
    pub(crate) fn post_receive(&self, requests: &mut Chain<ReceiveRequest>) -> Result {
        let ring = self.ring(Side::Receive).ok_or(EINVAL)?;
        let mut inner = self.inner.lock();
        if inner.machine.posting() != Posting::ToAdapter {
            let queue = |inner: &mut Locked<'_>| inner.rq.queue_for_flush(&self.hw, requests);
            return self.post_for_flush(inner, Side::Receive, queue);
        }
        let rq = &mut inner.rq;
        let mut writer = ring.writer(rq.producer.wq_pidx)?;
        let result = rq.write_wqes(&self.hw, &mut writer, requests);
        let written = writer.finish(&mut rq.producer.wq_pidx);
        self.ring_written(&mut inner, Side::Receive, ring, &written);
        result
    }
}

impl Rq {
    /// Makes the records for the `entries` WQEs of queue `qid`.
    pub(super) fn new(hw: &Hw, qid: u32, entries: u16) -> Result<Self> {
        Ok(Self {
            wqes: ReceiveQueue::new(empty_slots(entries.into())?),
            producer: Producer::default(),
            msn: 1,
            post_times: PostTimes::new(hw, qid, entries)?,
        })
    }

    /// Returns the WQEs that have not completed.
    pub(super) fn wqes(&self) -> &Fifo<Slots<WrId>> {
        self.wqes.requests()
    }

    pub(super) fn outstanding(&self) -> usize {
        self.wqes().len()
    }

    /// Writes a `FW_RI_RECV_WR` for each request, up to the first that cannot be posted.
    #[inline]
    fn write_wqes(
        &mut self,
        hw: &Hw,
        writer: &mut Writer<'_>,
        requests: &mut Chain<ReceiveRequest>,
    ) -> Result {
        while let Some(request) = requests.front() {
            wqe::check_recv_sges(to_fw_sges(request.buffers()))?;
            if self.wqes().room() == 0 {
                return Err(ENOMEM);
            }
            let wrid = self.wqes().pidx().try_into()?;
            match request.buffers() {
                [sge] => wqe::fw_ri_recv_wr_one_sge(writer, wrid, to_fw_sge(sge)),
                list => {
                    writer.with_copy(|writer| wqe::fw_ri_recv_wr(writer, wrid, to_fw_sges(list)))
                }
            }
            writer.end_wqe();
            self.record(hw, request);
        }
        Ok(())
    }

    /// As with sends, a full queue takes one more request, so that it can be drained.
    fn queue_for_flush(&mut self, hw: &Hw, requests: &mut Chain<ReceiveRequest>) -> Result {
        while let Some(request) = requests.front() {
            wqe::check_recv_sges(to_fw_sges(request.buffers()))?;
            if self.wqes().is_completely_full() {
                return Err(ENOMEM);
            }
            self.record(hw, request);
        }
        Ok(())
    }

    /// Accepts a request for which the queue has room.
    #[inline]
    fn record(&mut self, hw: &Hw, request: Front<'_, ReceiveRequest>) {
        if let Some(times) = &mut self.post_times {
            times.note_posting(hw, self.wqes.requests().pidx());
        }
        warn_on!(self.wqes.push(request.accept()).is_err());
    }

    /// Does what [`Self::complete`] would for a plain Send that has arrived in order, and tells
    /// whether that was so. The bench's rows for a send show this path's gain.
    #[inline(always)]
    pub(super) fn complete_oldest(&mut self, qp: &Qp, cqe: &Cqe, sink: &mut Sink<'_>) -> bool {
        if self.post_times.is_some() || cqe.msn() != self.msn {
            return false;
        }
        // This also turns away the CQEs of an SRQ, because the queue is empty then.
        let Ok(Some(id)) = self.wqes.report() else {
            return false;
        };
        self.msn = self.msn.wrapping_add(1);
        sink.push(
            qp,
            wc::completion(id, Kind::Receive, Status::SUCCESS, cqe.len()),
        );
        true
    }

    /// Completes the WQE that the message in `cqe` has used up.
    #[inline]
    pub(super) fn complete(
        &mut self,
        qp: &Qp,
        cqe: &Cqe,
        sink: &mut Sink<'_>,
    ) -> Result<(), Unexpected> {
        let id = match &qp.receives {
            Receives::Shared(srq) => srq.take(cqe.abs_rqe_idx())?,
            Receives::Own(..) => {
                let index = self.wqes().cidx();
                let Some(id) = self.wqes.report()? else {
                    return Ok(());
                };
                if let Some(times) = &self.post_times {
                    times.log_completion(&qp.hw, index, Opcode::RECEIVE, cqe.msn(), sink);
                }
                id
            }
        };
        let status = match cqe.status() {
            Status::SUCCESS if cqe.msn() != self.msn => Status::MSN,
            status => status,
        };
        self.msn = self.msn.wrapping_add(1);
        let kind = match cqe.opcode() {
            _ if status != Status::SUCCESS => Kind::Receive,
            Opcode::SEND_WITH_INV | Opcode::SEND_WITH_SE_INV => {
                qp.regions.invalidate(cqe.stag());
                Kind::ReceiveWithInvalidate(cqe.stag())
            }
            Opcode::WRITE_IMMEDIATE => Kind::ReceiveWithImmediate(cqe.imm_data32()),
            _ => Kind::Receive,
        };
        sink.push(qp, wc::completion(id, kind, status, cqe.len()));
        Ok(())
    }

    /// Ends all WQEs, and all that are posted from now on.
    pub(super) fn flush(&mut self) {
        self.wqes.flush();
    }

    /// Gives `sink` as many of the flushed WQEs as it has room for.
    pub(super) fn release_flushed(&mut self, qp: &Qp, sink: &mut Sink<'_>) {
        while sink.has_room() {
            let Some(id) = self.wqes.pop_flushed() else {
                return;
            };
            self.msn = self.msn.wrapping_add(1);
            sink.push(qp, wc::completion(id, Kind::Receive, Status::SWFLUSH, 0));
        }
    }
}
