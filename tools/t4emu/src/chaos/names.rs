// SPDX-License-Identifier: GPL-2.0

//! Finds the ids that a driver will read from a message. It goes by the opcode, which may be
//! forged.

use crate::bytes::{Fields, bits, put};
use crate::cpl::{self, SYN_SENT};
use crate::sge::Delivery;

// The types of CPL_FW6_MSG.
pub const REQUEST_REPLY: u8 = 1;
const ASYNC_ERROR: u8 = 2;
const OPEN_REPLY: u8 = 3;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Name {
    Tid,
    /// A TID that the message hands to the driver.
    NewTid,
    Atid,
    Stid,
    Qp,
    Cq,
}

/// An id: `width` bits from bit `shift` on, of the word at byte `at`.
struct Field {
    name: Name,
    at: usize,
    shift: u32,
    width: u32,
}

fn fields(message: &[u8]) -> Vec<Field> {
    let field = |name, at, shift, width| Field {
        name,
        at,
        shift,
        width,
    };
    let first = |name| field(name, 0, 0, 24);
    match (message.byte(0), message.byte(1)) {
        (cpl::ACT_ESTABLISH, _) => vec![first(Name::NewTid), field(Name::Atid, 8, 0, 14)],
        (cpl::ACT_OPEN_RPL, _) => vec![first(Name::NewTid), field(Name::Atid, 4, 8, 14)],
        (cpl::PASS_ACCEPT_REQ, _) => vec![first(Name::NewTid), field(Name::Stid, 16, 0, 24)],
        (cpl::PASS_OPEN_RPL | cpl::CLOSE_LISTSRV_RPL, _) => vec![first(Name::Stid)],
        (cpl::FW6_MSG, ASYNC_ERROR) => vec![field(Name::Qp, 8, 12, 20)],
        (cpl::FW6_MSG, OPEN_REPLY) if message.byte(20) == SYN_SENT => {
            vec![field(Name::Atid, 16, 0, 32)]
        }
        (cpl::FW6_MSG, OPEN_REPLY) => vec![field(Name::NewTid, 16, 0, 32)],
        (cpl::FW6_MSG, _) => Vec::new(),
        _ => vec![first(Name::Tid)],
    }
}

/// Every id in `delivery`.
pub fn read(delivery: &Delivery) -> Vec<(Name, u32)> {
    match delivery {
        Delivery::Inline(message) | Delivery::Buffered(message) => {
            let id = |field: Field| bits(message.be32(field.at), field.shift, field.width);
            let fields = fields(message).into_iter();
            fields.map(|field| (field.name, id(field))).collect()
        }
        Delivery::Frame { filter, .. } => filter.iter().map(|stid| (Name::Stid, *stid)).collect(),
        Delivery::Notification(cq) => vec![(Name::Cq, *cq)],
    }
}

/// Changes one of the ids that [`read`] finds.
pub fn write(delivery: &mut Delivery, index: usize, id: u32) {
    match delivery {
        Delivery::Inline(message) | Delivery::Buffered(message) => {
            let field = &fields(message)[index];
            let mask = (u32::MAX >> (32 - field.width)) << field.shift;
            let word = message.be32(field.at) & !mask | (id << field.shift) & mask;
            message.resize(message.len().max(field.at + 4), 0);
            put(message, field.at, &word.to_be_bytes());
        }
        Delivery::Frame { filter, .. } => *filter = Some(id),
        Delivery::Notification(cq) => *cq = id,
    }
}

/// The offset of the cookie, which a reply echoes from the driver's request.
pub fn cookie_offset(message: &[u8]) -> Option<usize> {
    match (message.byte(0), message.byte(1)) {
        (cpl::FW6_MSG, REQUEST_REPLY) => Some(16),
        (cpl::FW6_MSG, OPEN_REPLY) => Some(8),
        _ => None,
    }
}
