// SPDX-License-Identifier: GPL-2.0

//! Turning the adapter's entries, and flushes, into completions for a consumer in the kernel.

use super::{
    Cq,
    Locked,
    PostedSend,
    Qp,
    Receives,
    Side, //
};
use crate::{
    cq::{
        self as queue,
        Completer as _,
        Member,
        Sink, //
    },
    srq::Srq, //
};
use kernel::prelude::*;
use queues::Outcome;
use rdma::{
    cq::{
        self,
        Kind, //
    },
    qp::{
        Event,
        Handle, //
    },
    wr::WrId, //
};
use t4::cqe::{
    Cqe,
    Opcode,
    Status,
    Subject, //
};

#[inline]
fn outcome(status: Status) -> Outcome {
    match status {
        Status::SUCCESS => Outcome::Done,
        Status(status) => Outcome::Failed(status),
    }
}

/// The adapter's code for `outcome`.
#[inline]
pub(super) fn status(outcome: Outcome) -> Status {
    match outcome {
        Outcome::Done => Status::SUCCESS,
        Outcome::Failed(status) => Status(status),
        Outcome::Flushed => Status::SWFLUSH,
    }
}

#[cold]
fn failure(status: Status) -> cq::Status {
    match status {
        Status::SWFLUSH => cq::Status::Flushed,
        Status::STAG | Status::QPID | Status::ACCESS => cq::Status::LocalAccessError,
        Status::PDID => cq::Status::LocalProtectionError,
        Status::WRAP => cq::Status::GeneralError,
        Status::BOUND => cq::Status::LocalLengthError,
        Status::INVALIDATE_SHARED_MR | Status::INVALIDATE_MR_WITH_MW_BOUND => {
            cq::Status::WindowBindError
        }
        _ => cq::Status::FatalError,
    }
}

#[inline]
fn completion(id: WrId, kind: Kind, status: Status, length: u32) -> cq::Completion {
    let (translated, length) = match status {
        Status::SUCCESS => (cq::Status::Success, length),
        _ => (failure(status), 0),
    };
    cq::Completion {
        id,
        kind,
        status: translated,
        vendor_error: status.0.into(),
        length,
    }
}

impl PostedSend {
    /// What its completion says that it was, and the length.
    #[inline(always)]
    fn kind(&self) -> (Kind, u32) {
        match self.opcode {
            Opcode::WRITE => (Kind::Write, 0),
            Opcode::READ_REQUEST => (Kind::Read, self.detail),
            Opcode::SEND_INVALIDATE => (Kind::SendWithInvalidate, 0),
            Opcode::LOCAL_INVALIDATE => (Kind::Invalidate, 0),
            Opcode::FAST_REGISTER => (Kind::Register, 0),
            _ => (Kind::Send, 0),
        }
    }
}

/// A queue pair that is locked, under the lock of one of its CQs.
struct Completer<'a> {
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
    fn completer(&self) -> impl queue::Completer {
        Completer::new(self)
    }

    fn overrun(&self) {
        self.fail_with(Event::Fatal);
    }
}

impl Qp {
    /// Completes what is left in one queue of a consumer in the kernel.
    pub(super) fn flush(&self, side: Side) {
        let cq = match side {
            Side::Send => &self.send_cq,
            Side::Receive => &self.receive_cq,
        };
        Cq::append(cq, |sink| {
            let mut completer = Completer::new(self);
            match side {
                Side::Send => completer.inner.sends.flush(),
                Side::Receive => completer.inner.receives.flush(),
            }
            completer.release(sink);
        });
    }

    /// Flushes the receive in entry `entry` of the adapter's tables.
    pub(super) fn flush_shared(&self, srq: &Srq, entry: u32) {
        Cq::append(&self.receive_cq, |sink| {
            match sink.has_room().then(|| srq.take(entry)) {
                Some(Ok(id)) => sink.push(self, completion(id, Kind::Receive, Status::SWFLUSH, 0)),
                _ => (self.hw).stray(fmt!("shared receive {entry} of QP {}", self.number())),
            }
        });
    }
}

impl queue::Completer for Completer<'_> {
    #[inline(always)]
    fn complete(&mut self, cqe: Cqe, sink: &mut Sink<'_>) {
        if !self.complete_plainly(&cqe, sink) {
            self.complete_any(cqe.0, sink);
        }
    }

    fn release(&mut self, sink: &mut Sink<'_>) {
        if sink.cq == self.qp.receive_cq.id {
            self.release_receives(sink);
        }
        if sink.cq == self.qp.send_cq.id {
            self.release_sends(sink);
        }
    }
}

impl<'a> Completer<'a> {
    #[inline]
    fn new(qp: &'a Qp) -> Self {
        let inner = qp.inner.lock();
        Self { qp, inner }
    }

    /// The short way, for either end of a good send that is next in its queue. Tells if it was.
    #[inline(always)]
    fn complete_plainly(&mut self, cqe: &Cqe, sink: &mut Sink<'_>) -> bool {
        let (qp, inner) = (self.qp, &mut *self.inner);
        if inner.timing.is_some() {
            return false;
        }
        if cqe.is_good_send(true) && sink.cq == qp.send_cq.id {
            let Some(posted) = inner.sends.pop_if_next(cqe.send_index().into()) else {
                return false;
            };
            let (kind, length) = posted.kind();
            sink.push(qp, completion(posted.id, kind, Status::SUCCESS, length));
            return true;
        }
        let own = matches!(qp.receives, Receives::Own(..)) && sink.cq == qp.receive_cq.id;
        if !(own && cqe.is_good_send(false) && cqe.sequence() == inner.sequence) {
            return false;
        }
        let Ok(Some(id)) = inner.receives.report() else {
            return false;
        };
        inner.sequence = inner.sequence.wrapping_add(1);
        let received = completion(id, Kind::Receive, Status::SUCCESS, cqe.length());
        sink.push(qp, received);
        true
    }

    #[inline(never)]
    fn complete_any(&mut self, words: [u32; 6], sink: &mut Sink<'_>) {
        let cqe = &Cqe(words);
        let (qp, ended) = (self.qp, outcome(cqe.status()));
        let result = match cqe.subject() {
            Subject::Received if sink.cq == qp.receive_cq.id => self.receive(cqe, sink),
            subject @ (Subject::Sent | Subject::Read) if sink.cq == qp.send_cq.id => {
                let result = match subject {
                    Subject::Sent => self.inner.sends.report(cqe.send_index().into(), ended),
                    _ => self.inner.sends.report_read(ended),
                };
                self.release_sends(sink);
                result
            }
            Subject::PeerAccess | Subject::Connection => Ok(()),
            _ => Err(queues::Unexpected),
        };
        // An error may well be that there was no request, as when a message finds no receive.
        if result.is_err() && ended == Outcome::Done {
            qp.hw.stray(fmt!("completion of QP {}", qp.number()));
        }
    }

    #[inline]
    fn receive(&mut self, cqe: &Cqe, sink: &mut Sink<'_>) -> Result<(), queues::Unexpected> {
        let qp = self.qp;
        let id = match &qp.receives {
            Receives::Shared(srq) => srq.take(cqe.table_index())?,
            Receives::Own(..) => {
                let place = (Side::Receive, self.inner.receives.requests().head());
                let Some(id) = self.inner.receives.report()? else {
                    return Ok(());
                };
                let what = (Opcode::RECEIVE, cqe.sequence());
                qp.log(&mut self.inner, place, what, sink);
                id
            }
        };
        let expected = self.inner.sequence;
        self.inner.sequence = expected.wrapping_add(1);
        let status = match cqe.status() {
            Status::SUCCESS if cqe.sequence() != expected => Status::MSN,
            status => status,
        };
        let kind = match cqe.opcode() {
            _ if status != Status::SUCCESS => Kind::Receive,
            Opcode::SEND_INVALIDATE | Opcode::SEND_SOLICITED_INVALIDATE => {
                qp.regions.invalidate(cqe.key());
                Kind::ReceiveWithInvalidate(cqe.key())
            }
            Opcode::WRITE_IMMEDIATE => Kind::ReceiveWithImmediate(cqe.immediate()),
            _ => Kind::Receive,
        };
        sink.push(qp, completion(id, kind, status, cqe.length()));
        Ok(())
    }

    #[inline]
    fn release_sends(&mut self, sink: &mut Sink<'_>) {
        let qp = self.qp;
        while sink.has_room() {
            let Some((posted, index, ended)) = self.inner.sends.pop() else {
                return;
            };
            let (kind, length) = posted.kind();
            let PostedSend { id, opcode, .. } = posted;
            if opcode == Opcode::FAST_REGISTER && ended != Outcome::Done {
                qp.regions.invalidate(posted.detail);
            }
            if ended != Outcome::Flushed {
                let number = index.try_into().unwrap_or(0);
                qp.log(&mut self.inner, (Side::Send, index), (opcode, number), sink);
            }
            sink.push(qp, completion(id, kind, status(ended), length));
        }
    }

    fn release_receives(&mut self, sink: &mut Sink<'_>) {
        while sink.has_room() {
            let Some(id) = self.inner.receives.pop_flushed() else {
                return;
            };
            let flushed = completion(id, Kind::Receive, Status::SWFLUSH, 0);
            self.inner.sequence = self.inner.sequence.wrapping_add(1);
            sink.push(self.qp, flushed);
        }
    }
}
