// SPDX-License-Identifier: GPL-2.0

//! The DDP and RDMAP headers of a segment (RFC 5041 and 5040).

use super::cqe::{opcode, status};
use super::{Outcome, ensure};
use crate::bytes::{Builder, Fields};

const TAGGED: u8 = 0x80;
const LAST: u8 = 0x40;
const VERSION: u8 = 1;
const TAGGED_LEN: usize = 14;
const UNTAGGED_LEN: usize = 18;

/// Immediate data that also solicits an event (RFC 7306).
pub const IMMEDIATE_WITH_SE: u8 = 0x9;

// The queues of untagged messages.
pub const SENDS: usize = 0;
pub const READS: usize = 1;
pub const TERMINATES: usize = 2;

/// Where a segment's payload goes.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Placement {
    Tagged {
        stag: u32,
        to: u64,
    },
    Untagged {
        invalidate: u32,
        msn: u32,
        offset: u32,
    },
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Header {
    pub opcode: u8,
    pub last: bool,
    pub placement: Placement,
}

/// The queue that an untagged message belongs on.
pub fn queue(opcode: u8) -> usize {
    match opcode {
        opcode::READ_REQ => READS,
        opcode::TERMINATE => TERMINATES,
        _ => SENDS,
    }
}

impl Header {
    pub fn encode(&self) -> Vec<u8> {
        let control = |tagged| {
            let last = if self.last { LAST } else { 0 };
            Builder::new()
                .byte(tagged | last | VERSION)
                .byte((VERSION << 6) | self.opcode)
        };
        match self.placement {
            Placement::Tagged { stag, to } => control(TAGGED).be32(stag).be64(to).finish(),
            Placement::Untagged {
                invalidate,
                msn,
                offset,
            } => {
                let queue = queue(self.opcode) as u32;
                control(0)
                    .be32(invalidate)
                    .be32(queue)
                    .be32(msn)
                    .be32(offset)
                    .finish()
            }
        }
    }

    pub fn size(&self) -> usize {
        match self.placement {
            Placement::Tagged { .. } => TAGGED_LEN,
            Placement::Untagged { .. } => UNTAGGED_LEN,
        }
    }

    /// Moves on by `len` bytes of the same message.
    pub fn advance(&mut self, len: u32) {
        match &mut self.placement {
            Placement::Tagged { to, .. } => *to = to.wrapping_add(len.into()),
            Placement::Untagged { offset, .. } => *offset += len,
        }
    }

    /// Splits a ULPDU into its header and its payload.
    pub fn decode(ulpdu: &[u8]) -> Outcome<(Self, &[u8])> {
        let ddp = ulpdu.byte(0);
        let rdmap = ulpdu.byte(1);
        let tagged = ddp & TAGGED != 0;
        let opcode = rdmap & 0xf;
        let placement = if tagged {
            Placement::Tagged {
                stag: ulpdu.be32(2),
                to: ulpdu.be64(6),
            }
        } else {
            let invalidate = ulpdu.be32(2);
            let msn = ulpdu.be32(10);
            let offset = ulpdu.be32(14);
            Placement::Untagged {
                invalidate,
                msn,
                offset,
            }
        };
        let header = Self {
            opcode,
            last: ddp & LAST != 0,
            placement,
        };

        ensure(ulpdu.len() >= header.size(), status::PDU_LEN_ERR)?;
        ensure(ddp & 3 == VERSION, status::DDP_VERSION)?;
        ensure(rdmap >> 6 == VERSION, status::RDMA_VERSION)?;
        ensure(opcode <= IMMEDIATE_WITH_SE, status::OPCODE)?;
        ensure(
            tagged == matches!(opcode, opcode::WRITE | opcode::READ_RESP),
            status::TBIT,
        )?;
        ensure(
            tagged || ulpdu.be32(6) as usize == queue(opcode),
            status::DDP_QUEUE_NUM,
        )?;
        Ok((header, &ulpdu[header.size()..]))
    }
}
