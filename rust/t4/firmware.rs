// SPDX-License-Identifier: GPL-2.0

//! The firmware's messages that are not about a connection.

use crate::field;
use core::mem::offset_of;
use kernel::prelude::*;
use zerocopy_derive::Immutable;

#[derive(FromBytes, Immutable, zerocopy_derive::KnownLayout, zerocopy_derive::Unaligned)]
#[repr(C)]
struct Fw6Msg {
    opcode: u8,
    kind: u8,
    _reserved: [u8; 6],
    data: [u8; 32],
}

static_assert!(size_of::<Fw6Msg>() == size_of::<sys::cpl_fw6_msg>());
static_assert!(offset_of!(Fw6Msg, data) == offset_of!(sys::cpl_fw6_msg, data));

/// A `CPL_FW6_MSG` about a work request or a queue.
pub enum Notice<'a> {
    /// A work request that asked for a reply has been carried out.
    Reply {
        /// The request's cookie, whose bytes the firmware does not touch.
        cookie: u64,
        /// 0, or a positive errno.
        status: u8,
    },
    /// A CQE that reports an asynchronous error.
    Error(&'a [u8; 32]),
}

impl<'a> Notice<'a> {
    /// The opcode that these share with the firmware's answers to opens.
    pub const OPCODE: u8 = field::byte(sys::CPL_FW6_MSG);

    /// Reads a message, or returns `None` if it is of another kind.
    #[inline]
    pub fn parse(cpl: &'a [u8; 40]) -> Option<Self> {
        let message = Fw6Msg::ref_from_bytes(cpl).ok()?;
        if message.opcode != Self::OPCODE {
            return None;
        }
        match u32::from(message.kind) {
            sys::FW6_TYPE_WR_RPL => {
                let (head, rest) = message.data.split_first_chunk::<8>()?;
                Some(Self::Reply {
                    cookie: u64::from_ne_bytes(*rest.first_chunk()?),
                    status: head[6],
                })
            }
            sys::FW6_TYPE_CQE => Some(Self::Error(&message.data)),
            _ => None,
        }
    }
}
