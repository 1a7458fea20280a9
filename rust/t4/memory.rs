// SPDX-License-Identifier: GPL-2.0

//! Requests that write to the adapter's own memory.

use super::field::Field;
use crate::request;
use cxgb4::Chip;
use kernel::prelude::*;
use zerocopy::byteorder::big_endian::{
    U32,
    U64, //
};
use zerocopy_derive::{
    Immutable,
    IntoBytes, //
};

const COMMAND: Field = Field::new(sys::ULPTX_CMD_S, 0xff);
const T4_ORDERED: Field = Field::flag(sys::ULP_MEMIO_ORDER_S);
const T5_IMMEDIATE: Field = Field::flag(sys::T5_ULP_MEMIO_IMM_S);
const T5_ORDERED: Field = Field::flag(sys::T5_ULP_MEMIO_ORDER_S);
const T5_FENCE_QUEUE: Field = field!(T5_ULP_MEMIO_FID);
const ADDRESS: Field = Field::new(sys::ULP_MEMIO_ADDR_S, 0x7ff_ffff);
const SEGMENTS: Field = field!(ULPTX_NSGE);

/// The memory is addressed and written in units of this many bytes.
pub const UNIT: usize = 32;

/// The most bytes that one request carries itself.
pub const MAX_INLINE: usize = 96;

/// The most bytes that one request fetches by DMA.
pub const MAX_FETCHED: usize = 1024;

#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct Header {
    wr: request::WrHeader,
    cookie: [u8; 8],
    command: U32,
    command_len16: U32,
    units: U32,
    address: U32,
    source: U32,
    len: U32,
}

// Its last two words begin either of the two sources of data.
static_assert!(core::mem::offset_of!(Header, source) == size_of::<sys::ulp_mem_io>());
static_assert!(size_of::<[U32; 2]>() == size_of::<sys::ulptx_idata>());
static_assert!(size_of::<[U32; 2]>() == core::mem::offset_of!(sys::ulptx_sgl, addr0));

/// Where a write goes, and whether the firmware confirms it.
#[derive(Clone, Copy)]
pub struct Write {
    /// The address in the adapter's memory: a multiple of [`UNIT`].
    pub address: u32,
    /// The cookie of the reply, which also stands for the writes before it.
    pub cookie: Option<u64>,
}

impl Write {
    /// The size of a request that carries one [`UNIT`].
    pub const ONE_UNIT_LEN: usize = (size_of::<Header>() + UNIT).next_multiple_of(request::WR_UNIT);

    /// The header of a write of `len` bytes, which `trailer` more bytes of the request describe.
    fn header(self, flags: u32, source: u32, len: usize, trailer: usize) -> Header {
        let total = size_of::<Header>().saturating_add(trailer);
        let reply = request::WR_COMPLETE.put(self.cookie.is_some());
        Header {
            wr: request::WrHeader::new(sys::FW_ULPTX_WR, reply, 0, total),
            cookie: self.cookie.unwrap_or(0).to_ne_bytes(),
            command: (COMMAND.put(sys::ULP_TX_MEM_WRITE) | flags).into(),
            command_len16: request::count(total.div_ceil(request::WR_UNIT).saturating_sub(1))
                .into(),
            units: request::count(len / UNIT).into(),
            address: ADDRESS.put(self.address >> UNIT.ilog2()).into(),
            source: source.into(),
            len: request::count(len).into(),
        }
    }

    /// A request that carries `data`, cut to [`MAX_INLINE`] and padded with zeros to a unit.
    pub fn inline(self, chip: Chip, data: &[u8]) -> request::WorkRequest {
        let mut padded = [0; MAX_INLINE];
        core::iter::zip(&mut padded, data).for_each(|(to, from)| *to = *from);
        let len = data.len().next_multiple_of(UNIT);
        let data = padded.get(..len).unwrap_or(&padded);
        let flag = match chip {
            Chip::T4 => T4_ORDERED,
            _ => T5_IMMEDIATE,
        };
        let source = COMMAND.put(sys::ULP_TX_SC_IMM);
        let header = self.header(flag.put(true), source, data.len(), data.len());
        request::WorkRequest::join(&[header.as_bytes(), data])
    }

    /// A request that fetches `len` bytes, in whole units, from the DMA address `from`.
    ///
    /// `queue` is an ingress queue of the sender. T4 has no such request.
    pub fn fetched(self, queue: u16, from: u64, len: usize) -> request::WorkRequest {
        let flags = T5_ORDERED.put(true) | T5_FENCE_QUEUE.put(queue);
        let source = COMMAND.put(sys::ULP_TX_SC_DSGL) | SEGMENTS.put(1u32);
        let header = self.header(flags, source, len, size_of::<U64>());
        request::WorkRequest::join(&[header.as_bytes(), U64::new(from).as_bytes()])
    }
}
