// SPDX-License-Identifier: GPL-2.0

//! Makes a forgery from a true message, by changing its length, opcode, cookie or an id.

use super::names::{self, Name};
use super::{Chaos, Fault, Letter};
use crate::cpl;
use crate::sge::Delivery;
use crate::tables::Tables;

/// The opcodes that an RDMA driver acts on.
const OPCODES: [u8; 16] = [
    cpl::CLOSE_LISTSRV_RPL,
    cpl::GET_TCB_RPL,
    cpl::PASS_OPEN_RPL,
    cpl::ACT_OPEN_RPL,
    cpl::PEER_CLOSE,
    cpl::ABORT_REQ_RSS,
    cpl::ABORT_RPL_RSS,
    cpl::CLOSE_CON_RPL,
    cpl::RX_DATA,
    cpl::SET_TCB_RPL,
    cpl::RX_PKT,
    cpl::ACT_ESTABLISH,
    cpl::PASS_ESTABLISH,
    cpl::PASS_ACCEPT_REQ,
    cpl::RDMA_TERMINATE,
    cpl::FW4_ACK,
];

impl Chaos {
    /// A copy of `letter` with that fault, if it can have it.
    pub(super) fn garble(
        &mut self,
        fault: Fault,
        letter: &Letter,
        tables: &Tables,
    ) -> Option<Letter> {
        use Delivery::{Buffered, Frame, Inline};

        let mut forgery = letter.clone();
        match (fault, &mut forgery.delivery) {
            (Fault::Repeated, _) => {}
            // An ingress entry has no length field, so the bytes cut from a CPL read as zeros.
            (Fault::Truncated, Inline(bytes) | Buffered(bytes) | Frame { frame: bytes, .. }) => {
                bytes.truncate(1 + self.dice.below(bytes.len() as u32 - 1) as usize);
            }
            (Fault::WrongOpcode, Inline(message) | Buffered(message)) => {
                let any = self.dice.word() as u8;
                let known = self.dice.pick(&OPCODES);
                let opcode = self.dice.pick(&[any, known, known, cpl::FW6_MSG]);
                message[0] = Some(opcode).filter(|opcode| *opcode != message[0])?;
            }
            (Fault::WrongCookie, Inline(message)) => {
                let at = names::cookie_offset(message)?;
                for _ in 0..self.dice.pick(&[1, 1, 3, 31]) {
                    message[at + self.dice.below(8) as usize] ^= 1 << self.dice.below(8);
                }
            }
            (Fault::WrongId, delivery) => {
                let ids = names::read(delivery);
                let index = self.dice.below(ids.len() as u32) as usize;
                let &(name, right) = ids.get(index)?;
                names::write(delivery, index, self.wrong_id(name, right, tables));
                if names::read(delivery) == ids {
                    return None;
                }
            }
            _ => return None,
        }
        Some(forgery)
    }

    fn wrong_id(&mut self, name: Name, right: u32, tables: &Tables) -> u32 {
        let any = self.dice.word();
        let other = match name {
            Name::Tid => self.victim(tables),
            Name::NewTid => self.ghost(tables),
            Name::Qp => {
                let connection = self.victim(tables).map(|tid| &tables.connections[&tid]);
                connection.and_then(|it| Some(it.running_qp()?.id()))
            }
            Name::Stid => tables.listeners.keys().next_back().copied(),
            Name::Atid | Name::Cq => Some(any % 16),
        };
        let other = other.unwrap_or(any);
        let ghost = self.ghost(tables).unwrap_or(0);
        let near = right ^ (1 << self.dice.below(14));
        let edge = self
            .dice
            .pick(&[0, tables.tids.end, u32::MAX, right.swap_bytes()]);
        self.dice
            .pick(&[other, other, other, ghost, near, edge, any])
    }

    /// The TID of some connection that is not spared.
    pub(super) fn victim(&mut self, tables: &Tables) -> Option<u32> {
        let index = self.dice.below(self.grace.len() as u32) as usize;
        let tid = *self.grace.keys().nth(index)?;
        tables.connections.contains_key(&tid).then_some(tid)
    }

    /// Some TID that a forgery has handed to the driver.
    fn ghost(&mut self, tables: &Tables) -> Option<u32> {
        let index = self.dice.below(tables.reserved.len() as u32) as usize;
        tables.reserved.iter().nth(index).copied()
    }
}
