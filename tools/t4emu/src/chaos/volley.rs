// SPDX-License-Identifier: GPL-2.0

//! Forgeries of one kind, aimed at one object.
//!
//! Each is well-formed, so that it gets as far as the object, and has random contents.

use std::net::SocketAddr;
use std::time::Instant;

use super::bulk::{TICK, is_keeping_up};
use super::dice::Dice;
use super::names::Name;
use super::{Chaos, Fault, Letter};
use crate::chip::Traits;
use crate::cpl::{self, SYN_SENT, retval, status};
use crate::net::packet::Syn;
use crate::net::{Route, Tuple};
use crate::rdma::cqe::{Cqe, opcode};
use crate::script::kinds;
use crate::sge::{Delivery, Kind, Sge, Urgency};
use crate::tables::Tables;

kinds! {
    /// The messages that can be aimed.
    Shot {
        PassOpenRpl = "pass-open-rpl",
        UnlistenRpl = "unlisten-rpl",
        AcceptReq = "accept-req",
        FilterHit = "filter-hit",
        ActEstablish = "act-establish",
        ActOpenRpl = "act-open-rpl",
        OpenAdvice = "open-advice",
        FwOpenRpl = "fw-open-rpl",
        PassEstablish = "pass-establish",
        RxData = "rx-data",
        TxAck = "tx-ack",
        PeerClose = "peer-close",
        CloseRpl = "close-rpl",
        AbortReq = "abort-req",
        Advice = "advice",
        AbortRpl = "abort-rpl",
        TcbRpl = "tcb-rpl",
        Terminate = "terminate",
        TidReuse = "tid-reuse",
        AsyncError = "async-error",
        Cqe = "cqe",
        Notification = "notification",
    }
}

/// How many TIDs the volleys hand to the driver.
const GHOSTS: u32 = 8;
/// An stid that no listener has.
const NO_STID: u32 = 0xff_ffff;

#[derive(Clone, Copy)]
pub struct Volley {
    pub shot: Shot,
    /// The stid, atid, TID or QP number.
    pub id: u32,
    pub left: u32,
    /// The ingress queue for messages.
    pub queue: u32,
    pub chip: &'static Traits,
    pub next: Instant,
}

/// A SYN for `address`, from some other port of it.
fn syn(address: SocketAddr, dice: &mut Dice) -> Option<Syn> {
    let tuple = Tuple {
        local: (address.ip(), dice.word() as u16).into(),
        peer: address,
    };
    let route = Route {
        port: 0,
        source: [2; 6],
        next_hop: [2; 6],
        vlan: None,
        tos: 0,
        mtu: 1500,
    };
    Syn::parse(&Syn::build(tuple, &route, dice.word(), &[]))
}

impl Volley {
    /// The CQ of the QP's sends, which the adapter knows from when the QP is made.
    fn cq(&self, sge: &Sge) -> Option<u32> {
        let ring = sge.egress.get(&self.id);
        Some(ring.filter(|ring| ring.kind == Kind::Send)?.updates)
    }

    /// One forgery, unless it is a CQE or the adapter knows too little of the object.
    fn message(&self, dice: &mut Dice, sge: &Sge, tables: &Tables) -> Option<Delivery> {
        let id = self.id;
        let a = dice.word();
        let b = dice.word();
        let bytes: Vec<u8> = (0..4 + dice.below(36)).map(|_| dice.word() as u8).collect();
        let ghost = tables.tids.start + tables.tids.len() as u32 / 2 + dice.below(GHOSTS);
        let advice = status::RTX_NEG_ADVICE + dice.below(3) as u8;
        let verdict = Some(dice.pick(status::NAMES).1).filter(|it| !status::is_advice(*it));
        let verdict = verdict.unwrap_or(status::CONN_RESET);
        let listener = tables.listeners.get(&id).map(|it| it.address);

        Some(Delivery::message(match self.shot {
            Shot::PassOpenRpl => cpl::pass_open_rpl(id, status::NONE),
            Shot::UnlistenRpl => cpl::close_listsrv_rpl(id, verdict),
            Shot::AcceptReq => {
                cpl::pass_accept_req(self.chip, ghost, id, 0, &syn(listener?, dice)?)
            }
            Shot::FilterHit => {
                let syn = syn(listener?, dice)?;
                let cpl = cpl::rx_syn(0, &syn);
                let frame = syn.frame;
                let filter = Some(id);
                return Some(Delivery::Frame { cpl, frame, filter });
            }
            Shot::ActEstablish => cpl::establish(cpl::ACT_ESTABLISH, ghost, id, a as u16, a, b),
            Shot::ActOpenRpl => cpl::act_open_rpl(ghost, id, verdict),
            Shot::OpenAdvice => cpl::act_open_rpl(ghost, id, advice),
            Shot::FwOpenRpl => {
                let refusal = dice.pick(&[retval::ENOMEM, retval::EADDRINUSE, retval::EINVAL]);
                cpl::firmware_open_reply(a.into(), id, SYN_SENT, refusal)
            }
            Shot::PassEstablish => cpl::establish(cpl::PASS_ESTABLISH, id, NO_STID, a as u16, a, b),
            Shot::RxData => return Some(Delivery::Buffered(cpl::rx_data(id, a, &bytes))),
            Shot::TxAck => cpl::fw4_ack(id, a as u8 | 1, b),
            Shot::PeerClose => cpl::peer_close(id, a),
            Shot::CloseRpl => cpl::close_con_rpl(id, a, b),
            Shot::AbortReq => cpl::abort_req(id, a, verdict),
            Shot::Advice => cpl::abort_req(id, a, advice),
            Shot::AbortRpl => cpl::abort_rpl(id, a),
            Shot::TcbRpl => cpl::get_tcb_rpl(id, a as u8, b),
            Shot::Terminate => return Some(Delivery::Buffered(cpl::rdma_terminate(id, &bytes))),
            Shot::TidReuse => {
                let syn = syn((a.to_be_bytes(), b as u16).into(), dice)?;
                cpl::pass_accept_req(self.chip, id, NO_STID, 0, &syn)
            }
            Shot::AsyncError => cpl::async_error(&dice.error().encode(id)),
            Shot::Notification => return self.cq(sge).map(Delivery::Notification),
            Shot::Cqe => return None,
        }))
    }
}

impl Chaos {
    /// Starts a volley, unless the last is unfinished or the chaos is over.
    pub fn aim(&mut self, volley: Volley) -> bool {
        let free = self.raging && self.volley.is_none_or(|last| last.left == 0);
        if free {
            self.volley = Some(volley);
        }
        free
    }

    /// How many forgeries of the volley are still to be sent, and messages to be taken.
    pub fn aiming(&self, sge: &Sge) -> u64 {
        self.volley.map_or(0, |volley| {
            let queue = sge.ingress.get(&volley.queue);
            u64::from(volley.left) + queue.map_or(0, |queue| queue.backlog())
        })
    }

    pub(super) fn volley_deadline(&self) -> Option<Instant> {
        self.volley.filter(|it| it.left > 0).map(|it| it.next)
    }

    /// Sends as much of the volley as the driver has room for. It ends at the first forgery that
    /// cannot be made, or that the screen keeps back.
    pub(super) fn fire(&mut self, now: Instant, sge: &mut Sge, tables: &mut Tables) {
        let Some(mut volley) = self.volley.filter(|volley| volley.next <= now) else {
            return;
        };
        let cq = volley.cq(sge).filter(|cq| sge.ingress.contains_key(cq));
        let cq = cq.filter(|_| volley.shot == Shot::Cqe);
        while volley.left > 0 && is_keeping_up(sge, cq.unwrap_or(volley.queue)) {
            let sent = match cq {
                Some(cq) => self.fire_cqe(volley.id, cq, sge),
                None => self.fire_message(&volley, sge, tables),
            };
            volley.left = if sent { volley.left - 1 } else { 0 };
        }
        volley.next = now + TICK;
        self.volley = Some(volley);
    }

    fn fire_message(&mut self, volley: &Volley, sge: &mut Sge, tables: &mut Tables) -> bool {
        let delivery = volley.message(&mut self.dice, sge, tables);
        delivery.is_some_and(|delivery| {
            let letter = Letter {
                tid: None,
                queue: volley.queue,
                delivery,
            };
            self.forge(Fault::Aimed, letter, false, sge, tables)
        })
    }

    /// Forges only send CQEs. After a receive CQE the consumer would free a buffer that is yet to
    /// be filled.
    fn fire_cqe(&mut self, qp: u32, cq: u32, sge: &mut Sge) -> bool {
        let opcode = self
            .dice
            .pick(&[opcode::SEND, opcode::WRITE, opcode::FAST_REGISTER]);
        let cqe = Cqe::outbound(opcode, self.dice.word() as u16).encode(qp);
        let sent =
            !self.spared.has(Name::Cq, cq) && sge.complete(cq, &cqe, Urgency::Normal).is_ok();
        if sent {
            self.count(Fault::Aimed);
        }
        sent
    }
}
