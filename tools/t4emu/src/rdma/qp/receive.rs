// SPDX-License-Identifier: GPL-2.0

//! From FPDUs to the guest's memory and its CQs.

use std::collections::VecDeque;

use super::{Buffers, Context, Qp};
use crate::bytes::Fields;
use crate::chip::Capability;
use crate::cpl;
use crate::rdma::cqe::{Cqe, opcode, status};
use crate::rdma::ddp::{self, Header, Placement};
use crate::rdma::mpa::Framing;
use crate::rdma::tpt::{self, Domain, Range};
use crate::rdma::wqe::Buffer;
use crate::rdma::{Fault, Outcome, ensure};
use crate::sge::{Delivery, Urgency};

const READ_REQUEST_LEN: usize = 28;
const IMMEDIATE_LEN: usize = 8;

pub(super) struct Receiver {
    framing: Framing,
    /// The start of an FPDU whose end has not come.
    partial: Vec<u8>,
    pub buffers: VecDeque<Buffer>,
    /// The buffer for the message that is arriving, and how much of that has come.
    pub current: Option<Buffer>,
    filled: u32,
    /// The sequence number expected on each untagged queue.
    msn: [u32; 3],
    /// The length of the write that is arriving, and of the last whole one.
    writing: u32,
    written: u32,
    /// The segments of read responses, while a test holds those up.
    pub deferred: Option<Vec<Vec<u8>>>,
}

impl Receiver {
    pub fn new(framing: Framing) -> Self {
        Self {
            framing,
            partial: Vec::new(),
            buffers: VecDeque::new(),
            current: None,
            filled: 0,
            msn: [1; 3],
            writing: 0,
            written: 0,
            deferred: None,
        }
    }

    fn count(&mut self, header: &Header, msn: u32) -> Outcome {
        let expected = &mut self.msn[ddp::queue(header.opcode)];
        ensure(msn == *expected, status::MSN)?;
        *expected = expected.wrapping_add(header.last.into());
        Ok(())
    }
}

impl Qp {
    /// Takes the next bytes of the stream.
    pub fn receive(&mut self, cx: &mut Context<'_>, bytes: &[u8]) {
        // These bytes may have brought an acknowledgement, which is older than what they complete.
        self.complete_acknowledged(cx);
        let mut partial = std::mem::take(&mut self.receiver.partial);
        partial.extend_from_slice(bytes);
        let mut stream = partial.as_slice();
        while self.running {
            match self.receiver.framing.unframe(&mut stream) {
                Ok(Some(ulpdu)) => self.take_segment(cx, &ulpdu),
                Ok(None) => {
                    self.receiver.partial = stream.to_vec();
                    break;
                }
                Err(fault) => self.fail(cx, Cqe::inbound(opcode::SEND), fault, false),
            }
        }
        self.transmit(cx, false);
    }

    pub(super) fn take_deferred(&mut self, cx: &mut Context<'_>) {
        for ulpdu in self.receiver.deferred.take().unwrap_or_default() {
            if self.running {
                self.take_segment(cx, &ulpdu);
            }
        }
    }

    fn take_segment(&mut self, cx: &mut Context<'_>, ulpdu: &[u8]) {
        self.awaits_ready = false;
        let (header, payload) = match Header::decode(ulpdu) {
            Ok(segment) => segment,
            Err(fault) => return self.fail(cx, Cqe::inbound(opcode::SEND), fault, false),
        };
        let is_response = header.opcode == opcode::READ_RESP;
        if let Some(deferred) = self.receiver.deferred.as_mut().filter(|_| is_response) {
            return deferred.push(ulpdu.to_vec());
        }
        let is_data = !matches!(
            header.opcode,
            opcode::READ_REQ | opcode::TERMINATE | opcode::WRITE_IMMEDIATE | ddp::IMMEDIATE_WITH_SE
        );
        let corrupted = is_data.then(|| cx.rdma.corrupt(payload)).flatten();
        let payload = corrupted.as_deref().unwrap_or(payload);
        cx.rdma.placed += payload.len() as u64;
        let len = payload.len() as u32;
        let mut cqe = Cqe {
            len,
            ..Cqe::inbound(header.opcode)
        };

        let outcome = match header.placement {
            Placement::Tagged { stag, to } => {
                cqe.stag = stag;
                let range = Range { stag, to, len };
                match header.opcode {
                    opcode::WRITE => self.take_write(cx, range, payload, header.last),
                    _ => self.take_response(cx, range, payload, header.last),
                }
            }
            Placement::Untagged { .. } if header.opcode == opcode::TERMINATE => {
                return self.take_terminate(cx, payload);
            }
            Placement::Untagged { msn, .. } if header.opcode == opcode::READ_REQ => {
                // A bad read request is reported as a response that could not be sent.
                cqe = Cqe {
                    stag: payload.be32(16),
                    ..Cqe::outbound(opcode::READ_RESP, 0)
                };
                self.receiver
                    .count(&header, msn)
                    .and_then(|()| self.take_read(cx, payload, cqe))
            }
            Placement::Untagged {
                invalidate,
                msn,
                offset,
            } => {
                cqe = Cqe {
                    stag: invalidate,
                    id: msn,
                    ..cqe
                };
                self.take_send(cx, &header, offset, payload, cqe)
            }
        };
        if let Err(fault) = outcome {
            let ends_read = is_response && !self.reads.is_empty();
            let consumed = ends_read && cx.sge.choices.completes_bad_response;
            self.fail(cx, cqe, fault, consumed);
        }
    }

    fn take_write(
        &mut self,
        cx: &mut Context<'_>,
        range: Range,
        mut data: &[u8],
        last: bool,
    ) -> Outcome {
        ensure(self.init.remote_writes, status::ACCESS)?;
        self.init
            .domain
            .write(&cx.sge.memory, range, tpt::REMOTE_WRITE, &mut data)?;
        self.receiver.writing = self.receiver.writing.wrapping_add(range.len);
        if last {
            self.receiver.written = std::mem::take(&mut self.receiver.writing);
        }
        Ok(())
    }

    fn take_read(&mut self, cx: &mut Context<'_>, request: &[u8], cqe: Cqe) -> Outcome {
        ensure(request.len() == READ_REQUEST_LEN, status::PDU_LEN_ERR)?;
        ensure(self.init.remote_reads, status::ACCESS)?;
        ensure(
            self.sender.responses() < self.init.ird,
            status::IRD_OVERFLOW,
        )?;
        let range = |at| Range {
            stag: request.be32(at),
            to: request.be64(at + 4),
            len: request.be32(12),
        };
        let sink = range(0);
        let source = range(16);
        self.init
            .domain
            .check(&cx.sge.memory, source, tpt::REMOTE_READ)?;
        self.sender.respond(source, sink, cqe);
        Ok(())
    }

    fn take_response(
        &mut self,
        cx: &mut Context<'_>,
        range: Range,
        mut data: &[u8],
        last: bool,
    ) -> Outcome {
        let read = self
            .reads
            .front_mut()
            .ok_or(Fault::Status(status::OPCODE))?;
        let sink = &mut read.sink;
        ensure(range.len == 0 || range.stag == sink.stag, status::STAG)?;
        ensure(range.len == 0 || range.to == sink.to, status::BOUND)?;
        ensure(
            if last {
                range.len == sink.len
            } else {
                range.len <= sink.len
            },
            status::BOUND,
        )?;
        // DDP places a response as it does a write, so local write access is not enough.
        self.init
            .domain
            .write(&cx.sge.memory, range, tpt::REMOTE_WRITE, &mut data)?;
        sink.to = sink.to.wrapping_add(range.len.into());
        sink.len -= range.len;
        if !last {
            return Ok(());
        }

        if read.invalidate {
            self.init.domain.invalidate(&mut cx.sge.memory, sink.stag)?;
        }
        let cqe = Cqe {
            stag: sink.stag,
            len: read.len,
            ..Cqe::inbound(opcode::READ_RESP)
        };
        let urgency = if read.internal {
            Urgency::Quiet
        } else {
            Urgency::Normal
        };
        self.reads.pop_front();
        self.complete(cx, cqe, urgency);
        Ok(())
    }

    /// Takes a buffer for the next message, unless the QP has one. Returns whether it has one now.
    pub fn cache_buffer(&mut self, cx: &mut Context<'_>) -> bool {
        if self.receiver.current.is_none() {
            self.receiver.current = match self.init.buffers {
                Buffers::Own { .. } => self.receiver.buffers.pop_front(),
                Buffers::Shared(index) => {
                    let queue = cx.rdma.shared_queues.get_mut(&index);
                    queue.and_then(|queue| queue.buffers.pop_front())
                }
            };
        }
        self.receiver.current.is_some()
    }

    /// Takes a segment of a message that consumes a buffer.
    fn take_send(
        &mut self,
        cx: &mut Context<'_>,
        header: &Header,
        offset: u32,
        data: &[u8],
        mut cqe: Cqe,
    ) -> Outcome {
        self.receiver.count(header, cqe.id)?;
        ensure(offset == self.receiver.filled, status::MO)?;
        self.cache_buffer(cx);
        let buffer = self
            .receiver
            .current
            .take()
            .ok_or(Fault::Status(status::OUT_OF_RQE))?;
        cqe.buffer_index = buffer.index;

        // By default only the notification shows that a send or a write was solicited.
        let (opcode, urgency) = match header.opcode {
            opcode::SEND_WITH_SE if cx.sge.choices.shows_solicited => {
                (opcode::SEND_WITH_SE, Urgency::Solicited)
            }
            opcode::SEND_WITH_SE => (opcode::SEND, Urgency::Solicited),
            ddp::IMMEDIATE_WITH_SE => (opcode::WRITE_IMMEDIATE, Urgency::Solicited),
            opcode::SEND_WITH_SE_INV => (opcode::SEND_WITH_SE_INV, Urgency::Solicited),
            other => (other, Urgency::Normal),
        };
        cqe.opcode = opcode;
        let outcome = if opcode == opcode::WRITE_IMMEDIATE {
            cqe = Cqe {
                len: self.receiver.written,
                immediate: data.be32(0),
                ..cqe
            };
            let known = cx.rdma.capabilities.contains(&Capability::WriteImmediate);
            ensure(known, status::OPCODE).and(ensure(
                header.last && data.len() == IMMEDIATE_LEN,
                status::PDU_LEN_ERR,
            ))
        } else {
            cqe.len = offset.saturating_add(cqe.len);
            self.fill(cx, &buffer, data).and_then(|()| match opcode {
                opcode::SEND_WITH_INV | opcode::SEND_WITH_SE_INV if header.last => {
                    self.init.domain.invalidate(&mut cx.sge.memory, cqe.stag)
                }
                _ => Ok(()),
            })
        };

        match outcome {
            Err(fault) => self.fail(cx, cqe, fault, true),
            Ok(()) if header.last => {
                self.receiver.filled = 0;
                self.complete(cx, cqe, urgency);
            }
            Ok(()) => self.receiver.current = Some(buffer),
        }
        Ok(())
    }

    fn fill(&mut self, cx: &Context<'_>, buffer: &Buffer, mut data: &[u8]) -> Outcome {
        let start = self.receiver.filled;
        let len = data.len() as u32;
        let end = start
            .checked_add(len)
            .filter(|end| u64::from(*end) <= tpt::total(&buffer.ranges));
        self.receiver.filled = end.ok_or(Fault::Status(status::BOUND))?;

        // A shared queue's buffers belong to its own protection domain.
        let shared = match self.init.buffers {
            Buffers::Shared(index) => cx.rdma.shared_queues.get(&index),
            Buffers::Own { .. } => None,
        };
        let own = self.init.domain;
        let domain = shared.map_or(own, |queue| Domain {
            pdid: queue.pdid,
            ..own
        });
        tpt::window(&buffer.ranges, start, len)
            .try_for_each(|range| domain.write(&cx.sge.memory, range, tpt::LOCAL_WRITE, &mut data))
    }

    /// Stops because the peer has sent a Terminate with this body.
    pub fn take_terminate(&mut self, cx: &mut Context<'_>, message: &[u8]) {
        self.complete(cx, Cqe::inbound(opcode::TERMINATE), Urgency::Quiet);
        self.stop(cx.sge);
        cx.sge.deliver(
            cx.queue,
            Delivery::Buffered(cpl::rdma_terminate(cx.tid, message)),
        );
    }
}
