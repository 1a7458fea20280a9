// SPDX-License-Identifier: GPL-2.0

//! From the send queue, and from the peer's reads, to FPDUs.

use std::collections::VecDeque;

use t4msg::Queue;

use super::{Context, PendingRead, Qp};
use crate::bytes::Builder;
use crate::rdma::cqe::{Cqe, opcode, status};
use crate::rdma::ddp::{self, Header, Placement};
use crate::rdma::mpa::Framing;
use crate::rdma::tpt::{self, Domain, Range};
use crate::rdma::wqe::{Data, Operation, Work};
use crate::rdma::{Outcome, ensure};
use crate::rules::Result;
use crate::sge::Urgency;

/// The sender pauses while this many bytes are unacknowledged.
const WINDOW: usize = 128 << 10;

/// Whether a message comes from a WQE, or answers the peer's read.
#[derive(Clone, Copy, Eq, PartialEq)]
enum Origin {
    Request { signalled: bool },
    Response,
}

/// A message that is on its way out.
struct Message {
    /// The header of the next segment.
    header: Header,
    data: Data,
    sent: u32,
    origin: Origin,
    cqe: Cqe,
}

/// The CQE of a request that is done, once TCP has the acknowledgement of all that precedes it.
struct Unacknowledged {
    cqe: Cqe,
    /// The value of [`Sender::bytes_sent`] when the request was done.
    end: u64,
}

pub(super) struct Sender {
    framing: Framing,
    capacity: usize,
    /// Operations that have been fetched, but not begun.
    fetched: VecDeque<Work>,
    /// The first of `fetched` is the ready-to-receive message.
    ready_message: bool,
    messages: VecDeque<Message>,
    /// The sequence number last used on each untagged queue.
    msn: [u32; 3],
    /// The bytes of all FPDUs so far, but for a Terminate.
    bytes_sent: u64,
    unacknowledged: VecDeque<Unacknowledged>,
    pub stalled: bool,
}

impl Sender {
    pub fn new(framing: Framing, mss: usize, ready_message: Vec<Work>) -> Self {
        Self {
            capacity: framing.capacity(mss),
            framing,
            ready_message: !ready_message.is_empty(),
            fetched: ready_message.into(),
            messages: VecDeque::new(),
            msn: [0; 3],
            bytes_sent: 0,
            unacknowledged: VecDeque::new(),
            stalled: false,
        }
    }

    fn untagged(&mut self, opcode: u8, invalidate: u32) -> Header {
        let msn = &mut self.msn[ddp::queue(opcode)];
        *msn = msn.wrapping_add(1);
        let placement = Placement::Untagged {
            invalidate,
            msn: *msn,
            offset: 0,
        };
        Header {
            opcode,
            last: true,
            placement,
        }
    }

    fn push(&mut self, header: Header, data: Data, origin: Origin, cqe: Cqe) {
        self.messages.push_back(Message {
            header,
            data,
            sent: 0,
            origin,
            cqe,
        });
    }

    /// How many of the peer's reads are being answered.
    pub fn responses(&self) -> usize {
        self.messages
            .iter()
            .filter(|message| message.origin == Origin::Response)
            .count()
    }

    pub fn respond(&mut self, source: Range, sink: Range, cqe: Cqe) {
        let header = tagged(opcode::READ_RESP, sink.stag, sink.to);
        self.push(header, Data::List(vec![source]), Origin::Response, cqe);
    }

    pub fn send_terminate(&mut self, cx: &mut Context<'_>, message: &[u8]) {
        let mut ulpdu = self.untagged(opcode::TERMINATE, 0).encode();
        ulpdu.extend_from_slice(message);
        cx.switch.send(cx.stream, &self.framing.frame(&ulpdu));
    }

    fn send_segment(
        &mut self,
        cx: &mut Context<'_>,
        domain: &Domain,
        message: &mut Message,
    ) -> Outcome {
        let left = message.data.len() as u32 - message.sent;
        let len = left.min((self.capacity - message.header.size()) as u32);
        message.header.last = len == left;
        let mut ulpdu = message.header.encode();
        match &message.data {
            Data::Inline(bytes) => ulpdu.extend(&bytes[message.sent as usize..][..len as usize]),
            Data::List(list) => {
                let response = message.origin == Origin::Response;
                let access = if response {
                    tpt::REMOTE_READ
                } else {
                    tpt::LOCAL_READ
                };
                for range in tpt::window(list, message.sent, len) {
                    domain.read(&cx.sge.memory, range, access, &mut ulpdu)?;
                }
            }
        }
        let fpdu = self.framing.frame(&ulpdu);
        self.bytes_sent += fpdu.len() as u64;
        cx.switch.send(cx.stream, &fpdu);
        message.header.advance(len);
        message.sent += len;
        Ok(())
    }
}

fn tagged(opcode: u8, stag: u32, to: u64) -> Header {
    Header {
        opcode,
        last: true,
        placement: Placement::Tagged { stag, to },
    }
}

impl Work {
    /// The opcode of its CQE.
    pub(super) fn opcode(&self) -> u8 {
        match self.operation {
            Operation::Send { opcode, .. } => opcode,
            Operation::Write {
                immediate: None, ..
            } => opcode::WRITE,
            Operation::Write { .. } => opcode::WRITE_IMMEDIATE,
            Operation::Read { .. } => opcode::READ_REQ,
            Operation::Register { .. } | Operation::RegisterEntry { .. } => opcode::FAST_REGISTER,
            Operation::Invalidate { .. } => opcode::LOCAL_INV,
        }
    }

    fn cqe(&self) -> Cqe {
        let (stag, len) = match &self.operation {
            Operation::Send { data, .. } | Operation::Write { data, .. } => (0, data.len() as u32),
            Operation::Read { sink, .. } => (sink.stag, sink.len),
            Operation::Register { new, .. } => (new.stag, 0),
            Operation::RegisterEntry { stag, .. } | Operation::Invalidate { stag } => (*stag, 0),
        };
        Cqe {
            stag,
            len,
            ..Cqe::outbound(self.opcode(), self.id)
        }
    }
}

impl Qp {
    /// Sends until nothing is left or, unless `to_the_end`, until the window is full.
    pub(super) fn transmit(&mut self, cx: &mut Context<'_>, to_the_end: bool) {
        self.complete_acknowledged(cx);
        while self.running && !self.owes_reply && !self.awaits_ready {
            if self.sender.messages.is_empty() {
                match self.next_work(cx) {
                    Ok(Some(work)) => self.begin(cx, work),
                    Ok(None) => break,
                    Err(broken) => {
                        self.fail(cx, Cqe::outbound(opcode::SEND, 0), broken.into(), false)
                    }
                }
            } else if to_the_end || cx.switch.backlog(cx.stream) < WINDOW {
                self.continue_message(cx);
            } else {
                break;
            }
        }
    }

    /// Completes a request whose last segment, if it has any, TCP has just taken.
    fn complete_request(&mut self, cx: &mut Context<'_>, cqe: Cqe) {
        let sender = &mut self.sender;
        if cx.sge.choices.completes_on_ack || !sender.unacknowledged.is_empty() {
            let end = sender.bytes_sent;
            sender.unacknowledged.push_back(Unacknowledged { cqe, end });
            self.complete_acknowledged(cx);
        } else {
            self.complete(cx, cqe, Urgency::Normal);
        }
    }

    pub(super) fn complete_acknowledged(&mut self, cx: &mut Context<'_>) {
        if !self.sender.unacknowledged.is_empty() {
            let backlog = cx.switch.backlog(cx.stream) as u64;
            self.complete_through(cx, self.sender.bytes_sent.saturating_sub(backlog));
        }
    }

    /// Completes the requests that end within the first `bytes` of the FPDUs.
    pub(super) fn complete_through(&mut self, cx: &mut Context<'_>, bytes: u64) {
        let is_due = |request: &Unacknowledged| request.end <= bytes;
        while self.running && self.sender.unacknowledged.front().is_some_and(is_due) {
            if let Some(request) = self.sender.unacknowledged.pop_front() {
                self.complete(cx, request.cqe, Urgency::Normal);
            }
        }
    }

    /// The next operation, unless it has to wait for reads.
    fn next_work(&mut self, cx: &mut Context<'_>) -> Result<Option<Work>> {
        if self.sender.stalled {
            return Ok(None);
        }
        let ring = self.init.send_ring;
        if self.sender.fetched.is_empty() {
            let Some(request) = cx.sge.fetch(ring)? else {
                return Ok(None);
            };
            cx.sge.log.record(Queue::Send(ring), &request);
            let works = Work::parse(&request, cx.rdma.capabilities, &cx.sge.memory.host)?;
            self.sender.fetched = works.into();
        }
        let waits = |work: &Work| {
            let over_ord = work.opcode() == opcode::READ_REQ && self.reads.len() >= self.init.ord;
            !self.reads.is_empty() && (work.is_fenced() || over_ord)
        };
        if self.sender.fetched.front().is_some_and(waits) {
            return Ok(None);
        }
        Ok(self.sender.fetched.pop_front())
    }

    fn begin(&mut self, cx: &mut Context<'_>, work: Work) {
        let internal = std::mem::take(&mut self.sender.ready_message);
        let cqe = work.cqe();
        let signalled = work.is_signalled();
        match self.execute(cx, work, internal) {
            Err(fault) => self.fail(cx, cqe, fault, !internal),
            // A local operation makes no message, and is done already.
            Ok(()) if signalled && self.sender.messages.is_empty() => {
                self.complete_request(cx, cqe);
            }
            Ok(()) => {}
        }
    }

    fn execute(&mut self, cx: &mut Context<'_>, work: Work, internal: bool) -> Outcome {
        let domain = &self.init.domain;
        let memory = &mut cx.sge.memory;
        let sender = &mut self.sender;
        let cqe = work.cqe();
        let solicited = work.is_solicited();
        let silent = Origin::Request { signalled: false };
        let origin = Origin::Request {
            signalled: work.is_signalled(),
        };
        if let Operation::Send {
            data: Data::List(list),
            ..
        }
        | Operation::Write {
            data: Data::List(list),
            ..
        } = &work.operation
        {
            list.iter()
                .try_for_each(|range| domain.check(memory, *range, tpt::LOCAL_READ))?;
        }

        match work.operation {
            Operation::Send {
                opcode,
                invalidate,
                data,
            } => {
                let header = sender.untagged(opcode, invalidate);
                sender.push(header, data, origin, cqe);
            }
            Operation::Write {
                stag,
                to,
                data,
                immediate: None,
            } => {
                sender.push(tagged(opcode::WRITE, stag, to), data, origin, cqe);
            }
            Operation::Write {
                stag,
                to,
                data,
                immediate: Some(immediate),
            } => {
                sender.push(tagged(opcode::WRITE, stag, to), data, silent, cqe);
                let opcode = if solicited {
                    ddp::IMMEDIATE_WITH_SE
                } else {
                    opcode::WRITE_IMMEDIATE
                };
                let header = sender.untagged(opcode, 0);
                sender.push(header, Data::Inline(immediate.to_vec()), origin, cqe);
            }
            Operation::Read {
                sink,
                source,
                invalidate,
            } => {
                ensure(internal || self.init.ord > 0, status::IRD_OVERFLOW)?;
                if !cx.sge.choices.checks_sink_late {
                    domain.check(memory, sink, tpt::REMOTE_WRITE)?;
                }
                let request = Builder::new().be32(sink.stag).be64(sink.to).be32(sink.len);
                let request = request.be32(source.stag).be64(source.to).finish();
                // The response completes a read, whether or not it is signalled.
                let header = sender.untagged(opcode::READ_REQ, 0);
                sender.push(header, Data::Inline(request), silent, cqe);
                self.reads.push_back(PendingRead {
                    sink,
                    len: sink.len,
                    invalidate,
                    internal,
                });
            }
            Operation::Register { new, pages } => domain.register(memory, &new, &pages)?,
            Operation::RegisterEntry { stag, entry, pages } => {
                domain.replace(memory, stag, entry, &pages)?
            }
            Operation::Invalidate { stag } => domain.invalidate(memory, stag)?,
        }
        Ok(())
    }

    fn continue_message(&mut self, cx: &mut Context<'_>) {
        let Some(mut message) = self.sender.messages.pop_front() else {
            return;
        };
        match self
            .sender
            .send_segment(cx, &self.init.domain, &mut message)
        {
            Err(fault) => self.fail(cx, message.cqe, fault, message.origin != Origin::Response),
            Ok(()) if !message.header.last => self.sender.messages.push_front(message),
            Ok(()) if message.origin == (Origin::Request { signalled: true }) => {
                self.complete_request(cx, message.cqe);
            }
            Ok(()) => {}
        }
    }
}
