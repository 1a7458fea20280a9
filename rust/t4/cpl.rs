// SPDX-License-Identifier: GPL-2.0

//! The messages that open, run and end an offloaded TCP connection.
//!
//! Field positions and opcodes come straight from the kernel's headers, and each structure is
//! checked against the size of the C one that it stands for.

pub mod flow;
pub mod inbound;
pub mod open;
pub mod rdma;

/// Checks that the listed types, laid end to end, are as long as a C structure.
macro_rules! assert_layout {
    ($c:ident = $($part:ty),+) => {
        kernel::static_assert!(
            0usize $(.saturating_add(size_of::<$part>()))+
                == size_of::<sys::$c>()
        );
    };
}
use crate::{
    field::Field,
    request::{
        count,
        WorkRequest,
        WrHeader,
        WR_IMMEDIATE_LEN, //
    }, //
};
pub(crate) use assert_layout;
use kernel::prelude::*;
use zerocopy::byteorder::big_endian::{
    U32,
    U64, //
};
use zerocopy_derive::{
    Immutable,
    IntoBytes, //
};

const OPCODE: Field = Field::new(sys::CPL_OPCODE_S, 0xff);
const TID: Field = Field::new(0, 0xff_ffff);

/// The work request that carries a CPL to the TCP engine, and the CPL's first word.
#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct CplHeader {
    wr: WrHeader,
    reserved: U64,
    opcode_tid: U32,
}
assert_layout!(cpl_tid_release = CplHeader, U32);

impl WorkRequest {
    /// A CPL whose first word has `opcode` and `id`, and whose body is in up to three `parts`.
    #[inline(always)]
    fn cpl(flow: u32, opcode: u32, id: u32, parts: [&[u8]; 3]) -> Self {
        let body: usize = parts.iter().map(|part| part.len()).sum();
        let immediate = count(body.saturating_add(size_of::<U32>()));
        let len = body.saturating_add(size_of::<CplHeader>());
        let header = CplHeader {
            wr: WrHeader::new(sys::FW_TP_WR, WR_IMMEDIATE_LEN.put(immediate), flow, len),
            reserved: U64::ZERO,
            opcode_tid: U32::new(OPCODE.put(opcode) | TID.put(id)),
        };
        let [first, second, third] = parts;
        Self::join(&[header.as_bytes(), first, second, third])
    }

    /// A CPL about the connection `tid`.
    fn for_tid(opcode: u32, tid: u32, body: &(impl IntoBytes + zerocopy::Immutable)) -> Self {
        Self::cpl(tid, opcode, tid, [body.as_bytes(), &[], &[]])
    }
}
