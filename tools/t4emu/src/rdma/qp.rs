// SPDX-License-Identifier: GPL-2.0

//! A QP while it is bound to a connection.

mod receive;
mod transmit;

use std::collections::VecDeque;

use t4msg::Queue;

use self::receive::Receiver;
use self::transmit::Sender;
use super::cqe::{Cqe, opcode, status};
use super::mpa::Framing;
use super::resources::check_table;
use super::tpt::{Domain, Range};
use super::wqe::{Buffer, Work};
use super::{Fault, Rdma};
use crate::bytes::{Fields, bit, bits};
use crate::cpl;
use crate::net::switch::{Stream, Switch};
use crate::profile::READS_PER_QP;
use crate::rules::{Result, Violation, exact_length, require, violation};
use crate::sge::{Kind, Role, Sge, Urgency};

const NO_READY_MESSAGE: u8 = 0xf;

/// The parts of the adapter that a QP borrows for one operation.
pub struct Context<'a> {
    pub sge: &'a mut Sge,
    pub rdma: &'a mut Rdma,
    pub switch: &'a mut Switch,
    pub stream: Stream,
    pub tid: u32,
    /// The ingress queue for asynchronous errors and CPL_RDMA_TERMINATE.
    pub queue: u32,
}

#[derive(Clone, Copy, Debug)]
enum Buffers {
    /// The QP's own RQ, and how many RQT entries it has.
    Own {
        ring: u32,
        capacity: u32,
    },
    Shared(u32),
}

/// The contents of FW_RI_WR with FW_RI_TYPE_INIT.
pub struct Init {
    pub qpid: u32,
    pub iss: u32,
    pub irs: u32,
    initiator: bool,
    domain: Domain,
    send_ring: u32,
    buffers: Buffers,
    send_cq: u32,
    receive_cq: u32,
    ord: usize,
    ird: usize,
    remote_reads: bool,
    remote_writes: bool,
    /// The initiator starts with a ready-to-receive message (RFC 6581).
    expects_ready: bool,
    ready_message: Vec<Work>,
    mpa: u8,
}

impl Init {
    pub fn parse(request: &[u8], cx: &Context<'_>) -> Result<Self> {
        exact_length(request, 128, "RDMA init")?;
        let initiator = bit(request[17], 7);
        let ready_type = request[17] & 0xf;
        let caps = request[21];
        let ord = request.be32(48);
        let ird = request.be32(52);
        require!(
            ord.max(ird) <= READS_PER_QP,
            Credits,
            "RDMA init has ORD {ord} and IRD {ird}"
        );

        let buffers = if bit(request.be32(36), 31) {
            Buffers::Shared(bits(request.be32(36), 0, 31))
        } else {
            check_table(cx.rdma.sizes, request.be32(68), request.be32(64))?;
            Buffers::Own {
                ring: request.be32(36),
                capacity: request.be32(64),
            }
        };
        let expects_ready = ready_type != NO_READY_MESSAGE;
        let mut ready_message = Vec::new();
        if initiator && expects_ready {
            ready_message = Work::parse(&request[80..], cx.rdma.capabilities, &cx.sge.memory.host)?;
            let agrees = ready_message.iter().all(|work| work.opcode() == ready_type);
            require!(
                agrees,
                Malformed,
                "the ready-to-receive message is not of type {ready_type}"
            );
        }
        Ok(Self {
            qpid: request.be32(28),
            iss: request.be32(56),
            irs: request.be32(60),
            initiator,
            domain: Domain {
                pdid: request.be32(24),
                fast_register: bit(caps, 3),
                stag_zero: bit(caps, 4),
            },
            send_ring: request.be32(32),
            buffers,
            send_cq: request.be32(40),
            receive_cq: request.be32(44),
            ord: ord as usize,
            ird: ird as usize,
            remote_reads: bit(caps, 0),
            remote_writes: bit(caps, 1),
            expects_ready,
            ready_message,
            mpa: request[20],
        })
    }

    fn rings(&self) -> impl Iterator<Item = (u32, Kind)> {
        let receive = match self.buffers {
            Buffers::Own { ring, .. } => Some((ring, Kind::Receive)),
            Buffers::Shared(_) => None,
        };
        [(self.send_ring, Kind::Send)].into_iter().chain(receive)
    }

    fn check_queues(&self, cx: &mut Context<'_>) -> Result {
        for cq in [self.send_cq, self.receive_cq] {
            require!(
                cx.sge.ingress_mut(cq)?.role == Role::Completion,
                Queue,
                "{cq} is no CQ"
            );
        }
        for (id, kind) in self.rings() {
            let ring = cx.sge.egress_mut(id)?;
            require!(
                ring.kind == kind,
                Queue,
                "egress queue {id} is no {kind:?} queue"
            );
            require!(
                ring.tid.is_none(),
                Queue,
                "egress queue {id} serves another connection"
            );
        }
        if let Buffers::Shared(index) = self.buffers {
            let known = cx.rdma.shared_queues.contains_key(&index);
            require!(known, Queue, "there is no SRQ {index}");
        }
        Ok(())
    }
}

/// A read that awaits its response.
struct PendingRead {
    /// The part that is still to come.
    pub sink: Range,
    pub len: u32,
    pub invalidate: bool,
    /// It is the ready-to-receive message, for which no consumer waits.
    pub internal: bool,
}

/// A part of a QP that a test can hold up.
#[derive(Clone, Copy)]
pub enum Stall {
    /// Nothing more is taken from the send queue.
    Sends,
    /// The responses to its reads wait, while later requests complete.
    Reads,
}

pub struct Qp {
    init: Init,
    /// Once false, the QP touches neither its rings nor its CQs, and ignores the peer.
    running: bool,
    sender: Sender,
    receiver: Receiver,
    reads: VecDeque<PendingRead>,
    /// A responder sends no FPDU before its MPA reply...
    owes_reply: bool,
    /// ...or before the initiator's ready-to-receive message.
    awaits_ready: bool,
    /// The bits to flip in the index of its next CQE.
    pub misnumber: u32,
}

impl Qp {
    /// Binds the queues. `mss` is the size of a TCP segment.
    pub fn start(mut init: Init, mss: usize, cx: &mut Context<'_>) -> Result<Self> {
        init.check_queues(cx)?;
        for (id, _) in init.rings() {
            cx.sge.egress_mut(id)?.tid = Some(cx.tid);
        }
        let crc = bit(init.mpa, 2);
        let ready_message = std::mem::take(&mut init.ready_message);
        Ok(Self {
            running: true,
            sender: Sender::new(Framing::new(crc, bit(init.mpa, 1)), mss, ready_message),
            receiver: Receiver::new(Framing::new(crc, bit(init.mpa, 0))),
            reads: VecDeque::new(),
            owes_reply: !init.initiator,
            awaits_ready: !init.initiator && init.expects_ready,
            misnumber: 0,
            init,
        })
    }

    pub fn id(&self) -> u32 {
        self.init.qpid
    }

    pub fn receive_cq(&self) -> u32 {
        self.init.receive_cq
    }

    pub fn send_cq(&self) -> u32 {
        self.init.send_cq
    }

    /// Only a consumer in the kernel may use stag 0.
    pub fn is_privileged(&self) -> bool {
        self.init.domain.stag_zero
    }

    pub fn is_running(&self) -> bool {
        self.running
    }

    /// Notes that the driver sends bytes outside any FPDU, which only an MPA reply may be.
    pub fn allow_reply(&mut self) -> Result {
        require!(
            self.owes_reply,
            State,
            "QP {} has left streaming mode",
            self.id()
        );
        self.owes_reply = false;
        Ok(())
    }

    /// Takes what has been posted, and sends what the stream has room for.
    pub fn work(&mut self, cx: &mut Context<'_>) {
        if let Err(violation) = self.take_buffers(cx) {
            self.fail(cx, Cqe::inbound(opcode::SEND), violation.into(), false);
        }
        self.transmit(cx, false);
    }

    pub fn stall(&mut self, cx: &mut Context<'_>, part: Stall, on: bool) {
        match part {
            Stall::Sends => self.sender.stalled = on,
            Stall::Reads if on => _ = self.receiver.deferred.get_or_insert_default(),
            Stall::Reads => self.take_deferred(cx),
        }
        self.transmit(cx, false);
    }

    fn take_buffers(&mut self, cx: &mut Context<'_>) -> Result {
        if !self.running {
            return Ok(());
        }
        let Buffers::Own { ring, capacity } = self.init.buffers else {
            return Ok(());
        };
        while let Some(request) = cx.sge.fetch(ring)? {
            cx.sge.log.record(Queue::Receive(ring), &request);
            let room = self.receiver.buffers.len() < capacity as usize;
            require!(
                room,
                Credits,
                "receive queue {ring} holds more than {capacity} buffers"
            );
            self.receiver.buffers.push_back(Buffer::parse(&request, 0)?);
        }
        Ok(())
    }

    /// Ends in good order: sends what has been posted, and gives a cached SRQ buffer back unless
    /// the choice is to keep it.
    pub fn finish(&mut self, cx: &mut Context<'_>) {
        self.transmit(cx, true);
        match self.init.buffers {
            Buffers::Shared(index) if !cx.sge.choices.fini_keeps_buffer => {
                let buffer = self.receiver.current.take();
                let queue = cx.rdma.shared_queues.get_mut(&index);
                if let Some((queue, buffer)) = queue.zip(buffer) {
                    queue.buffers.push_front(buffer);
                }
            }
            _ => {}
        }
        self.stop(cx.sge);
    }

    /// Stops the QP, and unbinds its SQ and RQ from the connection.
    pub fn stop(&mut self, sge: &mut Sge) {
        if std::mem::take(&mut self.running) {
            for (id, _) in self.init.rings() {
                sge.egress.entry(id).and_modify(|ring| ring.tid = None);
            }
        }
    }

    /// The RQT index of the SRQ buffer that the QP has taken and not filled, or 0.
    pub fn cached_buffer(&self) -> u32 {
        self.receiver
            .current
            .as_ref()
            .map_or(0, |buffer| buffer.index)
    }

    fn complete(&mut self, cx: &mut Context<'_>, mut cqe: Cqe, urgency: Urgency) {
        cx.rdma.misnumbered += u64::from(self.misnumber != 0);
        cqe.id ^= std::mem::take(&mut self.misnumber);
        let to_sender = cqe.outbound || cqe.opcode == opcode::READ_RESP;
        let cq = if to_sender {
            self.init.send_cq
        } else {
            self.init.receive_cq
        };
        if let Err(violation) = cx.sge.complete(cq, &cqe.encode(self.id()), urgency) {
            cx.sge.log.complain(&violation);
            self.stop(cx.sge);
        }
    }

    /// Stops, and tells the driver why. With `consumed`, `cqe` also completes a work request.
    fn fail(&mut self, cx: &mut Context<'_>, mut cqe: Cqe, fault: Fault, consumed: bool) {
        cqe.status = match fault {
            Fault::Status(status) => status,
            Fault::Broken(broken) => {
                let detail = format!("QP {}: {}", self.id(), broken.detail);
                cx.sge.log.complain(&Violation { detail, ..broken });
                status::OPCODE
            }
        };
        if consumed && cqe.outbound {
            // The CQEs of a send queue keep their order, and none follows an error.
            self.complete_through(cx, u64::MAX);
        }
        if consumed {
            self.complete(cx, cqe, Urgency::Solicited);
        }
        self.raise(cx, cqe);
    }

    /// Stops with an asynchronous error.
    pub fn raise(&mut self, cx: &mut Context<'_>, cqe: Cqe) {
        self.stop(cx.sge);
        cx.sge
            .post(cx.queue, cpl::async_error(&cqe.encode(self.id())));
    }

    /// Stops, and sends the Terminate of an RDMA terminate request.
    pub fn terminate(&mut self, cx: &mut Context<'_>, request: &[u8]) -> Result {
        let message = request.get(24..24 + request.be32(20) as usize);
        let message = message.filter(|message| (4..=40).contains(&message.len()));
        let message =
            message.ok_or_else(|| violation!(Malformed, "a Terminate's length is wrong"))?;
        self.stop(cx.sge);
        self.sender.send_terminate(cx, message);
        Ok(())
    }
}
