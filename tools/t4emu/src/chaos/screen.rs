// SPDX-License-Identifier: GPL-2.0

//! Keeps back the forgeries that would make even a correct driver do lasting harm.

use std::collections::BTreeSet;

use super::names::{self, Name, REQUEST_REPLY};
use super::{Chaos, Fault, Letter};
use crate::bytes::Fields;
use crate::cpl;
use crate::sge::{Delivery, Role, Sge};
use crate::tables::Tables;

/// The most TIDs that forgeries hand to the driver. The adapter then keeps clear of these *ghosts*.
const GHOSTS: usize = 256;
/// Forgeries in bulk would leave no open and no listener working, so few of them name one.
const OPENS_ONE_IN: u32 = 256;

/// The connections, listeners, QPs and CQs that existed when the chaos began. No forgery names one.
pub struct Spared {
    tids: BTreeSet<u32>,
    stids: BTreeSet<u32>,
    qps: BTreeSet<u32>,
    cqs: BTreeSet<u32>,
}

impl Spared {
    pub fn new(sge: &Sge, tables: &mut Tables) -> Self {
        let established = || {
            tables
                .connections
                .iter()
                .filter(|(_, it)| it.is_established())
        };
        let cqs = sge
            .ingress
            .iter()
            .filter(|(_, it)| it.role == Role::Completion);
        let spared = Self {
            tids: established().map(|(tid, _)| *tid).collect(),
            stids: tables.listeners.keys().copied().collect(),
            qps: established()
                .filter_map(|(_, it)| Some(it.qp.as_ref()?.id()))
                .collect(),
            cqs: cqs.map(|(id, _)| *id).collect(),
        };
        // Never reuse a spared TID, or a later connection would be spared by mistake.
        tables.reserved.extend(&spared.tids);
        spared
    }

    pub fn has_tid(&self, tid: u32) -> bool {
        self.tids.contains(&tid)
    }

    pub fn has(&self, name: Name, id: u32) -> bool {
        match name {
            Name::Tid | Name::NewTid => self.tids.contains(&id),
            Name::Stid => self.stids.contains(&id),
            Name::Qp => self.qps.contains(&id),
            Name::Cq => self.cqs.contains(&id),
            Name::Atid => false,
        }
    }
}

/// Whether a forgery would cause a leak: when told that a request has failed, a correct driver
/// never undoes it, though the adapter has carried it out.
fn is_lasting(delivery: &Delivery) -> bool {
    let (Delivery::Inline(message) | Delivery::Buffered(message)) = delivery else {
        return false;
    };
    match message.byte(0) {
        cpl::PASS_OPEN_RPL => message.byte(7) != 0,
        cpl::FW6_MSG => message.byte(1) == REQUEST_REPLY && message.byte(14) != 0,
        // cxgb4 takes the message that this one wraps, which has not been screened.
        opcode => opcode == cpl::FW4_MSG,
    }
}

impl Chaos {
    /// Sends a forgery if it passes, and tells whether it has.
    pub(super) fn forge(
        &mut self,
        fault: Fault,
        forgery: Letter,
        in_bulk: bool,
        sge: &mut Sge,
        tables: &mut Tables,
    ) -> bool {
        let ids = names::read(&forgery.delivery);
        let harms = |&(name, id): &(Name, u32)| {
            self.spared.has(name, id) || name == Name::NewTid && !self.may_hand_out(id, tables)
        };
        if is_lasting(&forgery.delivery) || ids.iter().any(harms) {
            return false;
        }
        if in_bulk
            && !ids
                .iter()
                .all(|&(name, id)| self.is_fair_game(name, id, tables))
        {
            return false;
        }

        let held = |&(name, id): &(Name, u32)| match name {
            Name::Tid => tables.connections.contains_key(&id),
            Name::Atid => tables.is_opening(id),
            Name::Stid => tables.listeners.contains_key(&id),
            Name::Qp => self.tid_of_qp(id, tables).is_some(),
            Name::NewTid | Name::Cq => false,
        };
        self.hits += u64::from(ids.iter().any(held));
        let new = ids
            .iter()
            .filter(|(name, id)| *name == Name::NewTid && tables.tids.contains(id));
        tables
            .reserved
            .extend(new.map(|(_, tid)| *tid).collect::<Vec<_>>());
        self.count(fault);
        sge.deliver(forgery.queue, forgery.delivery);
        true
    }

    /// Whether a forgery may give the driver this TID. Not if a true message may be about to: the
    /// driver would have to refuse that one as a duplicate.
    fn may_hand_out(&self, tid: u32, tables: &Tables) -> bool {
        let awaited = tables.connections.get(&tid).is_some_and(|it| !it.known);
        let room = tables.reserved.len() < self.spared.tids.len() + GHOSTS;
        !tables.tids.contains(&tid) || !awaited && (room || tables.reserved.contains(&tid))
    }

    fn tid_of_qp(&self, qp: u32, tables: &Tables) -> Option<u32> {
        self.grace.keys().copied().find(|tid| {
            let running = tables.connections.get(tid).and_then(|it| it.running_qp());
            running.is_some_and(|running| running.id() == qp)
        })
    }

    pub(super) fn is_past_grace(&self, tid: u32) -> bool {
        self.grace.get(&tid) == Some(&0)
    }

    fn is_fair_game(&mut self, name: Name, id: u32, tables: &Tables) -> bool {
        match name {
            Name::Tid => !tables.connections.contains_key(&id) || self.is_past_grace(id),
            Name::Qp => self
                .tid_of_qp(id, tables)
                .is_none_or(|tid| self.is_past_grace(tid)),
            Name::Atid => !tables.is_opening(id) || self.dice.one_in(OPENS_ONE_IN),
            Name::Stid => !tables.listeners.contains_key(&id) || self.dice.one_in(OPENS_ONE_IN),
            Name::NewTid | Name::Cq => true,
        }
    }
}
