// SPDX-License-Identifier: GPL-2.0

//! Bulk forgeries: garbled copies of recent true messages, as fast as the driver takes them.

use std::time::{Duration, Instant};

use super::dice::Dice;
use super::names::Name;
use super::{Chaos, Fault, Letter, Settings};
use crate::cpl;
use crate::rdma::cqe::{Cqe, opcode};
use crate::sge::{Delivery, Ingress, Sge, Urgency};
use crate::tables::Tables;

pub const TICK: Duration = Duration::from_millis(10);
/// How many true messages are kept as models.
const MODELS: usize = 256;
/// The most tries for one forgery, since not every model can have every fault.
const TRIES: u32 = 8;

const FAULTS: [Fault; 6] = [
    Fault::Repeated,
    Fault::Truncated,
    Fault::WrongId,
    Fault::WrongCookie,
    Fault::WrongOpcode,
    Fault::WrongIndex,
];

pub struct Bulk {
    left: u64,
    per_tick: u32,
    next: Instant,
    models: Vec<Letter>,
}

impl Bulk {
    pub fn new(settings: Settings) -> Self {
        Self {
            left: settings.bulk,
            per_tick: settings.rate.div_ceil(1000 / TICK.as_millis() as u32),
            next: Instant::now(),
            models: Vec::new(),
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        (self.left > 0 && !self.models.is_empty()).then_some(self.next)
    }

    pub fn remember(&mut self, letter: &Letter, dice: &mut Dice) {
        if self.models.len() == MODELS {
            self.models.swap_remove(dice.below(MODELS as u32) as usize);
        }
        self.models.push(letter.clone());
    }
}

pub fn is_keeping_up(sge: &Sge, queue: u32) -> bool {
    sge.ingress.get(&queue).is_some_and(Ingress::is_keeping_up)
}

impl Chaos {
    /// How many forgeries in bulk are still to come.
    pub fn left(&self) -> u64 {
        if self.raging { self.bulk.left } else { 0 }
    }

    pub(super) fn forge_in_bulk(&mut self, now: Instant, sge: &mut Sge, tables: &mut Tables) {
        if self.bulk.deadline().is_none_or(|next| now < next) {
            return;
        }
        self.bulk.next = now + TICK;
        for _ in 0..self.bulk.left.min(self.bulk.per_tick.into()) {
            let sent = (0..TRIES).any(|_| self.forge_one(sge, tables));
            self.bulk.left -= u64::from(sent);
        }
    }

    fn forge_one(&mut self, sge: &mut Sge, tables: &mut Tables) -> bool {
        let index = self.dice.below(self.bulk.models.len() as u32) as usize;
        if !is_keeping_up(sge, self.bulk.models[index].queue) {
            return false;
        }
        let mut model = self.bulk.models[index].clone();
        let fault = self.dice.pick(&FAULTS);
        if fault == Fault::WrongIndex {
            return self.forge_cqe(sge, tables).is_some();
        }
        // Asynchronous errors and CQ notifications are not among the models, so make them up.
        match self.dice.below(32) {
            0 => model.delivery = Delivery::message(cpl::async_error(&self.dice.error().encode(0))),
            1 => model.delivery = Delivery::Notification(self.dice.below(4096)),
            _ => return self.forge_from(fault, &model, sge, tables),
        }
        self.forge_from(Fault::WrongId, &model, sge, tables)
    }

    fn forge_from(
        &mut self,
        fault: Fault,
        model: &Letter,
        sge: &mut Sge,
        tables: &mut Tables,
    ) -> bool {
        let forgery = self.garble(fault, model, tables);
        forgery.is_some_and(|forgery| self.forge(fault, forgery, true, sge, tables))
    }

    /// Forges a send CQE. Only a kernel CQ gets one: libcxgb4 reads a user's, and the driver does
    /// not.
    ///
    /// No receive CQE is forged, since the consumer would free a buffer that is yet to be filled.
    /// Instead the QP's next true CQE is sometimes given a wrong index.
    fn forge_cqe(&mut self, sge: &mut Sge, tables: &mut Tables) -> Option<()> {
        let tid = self.victim(tables).filter(|tid| self.is_past_grace(*tid))?;
        let qp = tables.connections.get_mut(&tid)?.qp.as_mut()?;
        let shared = [qp.send_cq(), qp.receive_cq()].map(|cq| self.spared.has(Name::Cq, cq));
        let fit = qp.is_running() && qp.is_privileged() && shared == [false; 2];
        if !fit || !is_keeping_up(sge, qp.send_cq()) {
            return None;
        }
        let any = self.dice.word() as u16;
        let near = self.dice.below(64) as u16;
        let index = self.dice.pick(&[any, near, u16::MAX]);
        if self.dice.one_in(16) {
            qp.misnumber = index.into();
        }
        let opcode = self
            .dice
            .pick(&[opcode::SEND, opcode::WRITE, opcode::FAST_REGISTER]);
        let cqe = Cqe::outbound(opcode, index).encode(qp.id());
        sge.complete(qp.send_cq(), &cqe, Urgency::Normal).ok()?;
        self.count(Fault::WrongIndex);
        self.hits += 1;
        Some(())
    }
}
