// SPDX-License-Identifier: GPL-2.0

//! `FW_RI_RDMA_READ_WR`: an RDMA read into one SGE.

use super::{
    common::{
        len16,
        TaggedBuffer,
        WqeWriter, //
    },
    payload::FwRiSge, //
};
use crate::{
    field::{
        bits_if,
        hi,
        lo, //
    },
    header::{
        constants,
        structs, //
    }, //
};
use zerocopy::{
    big_endian::{
        U32,
        U64, //
    },
    transmute,
    FromZeros, //
};

constants! {
    pub(crate) const FW_RI_RDMA_READ_WR: u8 = 0x16;
    const FW_RI_RDMA_READ_INVALIDATE: u8 = 0x20;
}

structs! {
    /// `struct fw_ri_rdma_read_wr`.
    pub(crate) struct FwRiRdmaReadWr = fw_ri_rdma_read_wr {
        opcode: u8,
        flags: u8,
        wrid: u16,
        r1: [u8; 3],
        len16: u8,
        r2: U64,
        stag_sink: U32,
        to_sink_hi: U32,
        to_sink_lo: U32,
        plen: U32,
        stag_src: U32,
        to_src_hi: U32,
        to_src_lo: U32,
        r5: U32,
    }
}

/// A read of nothing needs some stag. 0 is special, and 1 marks the ready-to-receive read.
const EMPTY_READ_STAG: u32 = 2;

/// An RDMA read. It has no flags to choose, since its response always makes a CQE.
#[derive(Clone, Copy, Debug)]
pub struct RdmaRead {
    /// The WQE's index in the SQ.
    pub wrid: u16,
    /// The peer's memory.
    pub src: TaggedBuffer,
    /// Our memory, whose length is that of the read.
    pub sink: FwRiSge,
    /// The sink's stag is invalidated once the response has arrived.
    pub invalidate_sink: bool,
}

/// Writes a `FW_RI_RDMA_READ_WR`.
#[inline]
pub fn fw_ri_rdma_read_wr(ring: &mut impl WqeWriter, read: &RdmaRead) {
    let mut wr = FwRiRdmaReadWr {
        opcode: FW_RI_RDMA_READ_WR,
        flags: bits_if(read.invalidate_sink, FW_RI_RDMA_READ_INVALIDATE),
        wrid: read.wrid,
        len16: len16(size_of::<FwRiRdmaReadWr>()),
        stag_sink: U32::new(EMPTY_READ_STAG),
        stag_src: U32::new(EMPTY_READ_STAG),
        ..FromZeros::new_zeroed()
    };
    if read.sink.len.get() != 0 {
        wr.stag_sink = read.sink.stag;
        wr.to_sink_hi = hi(read.sink.to.get());
        wr.to_sink_lo = lo(read.sink.to.get());
        wr.plen = read.sink.len;
        wr.stag_src = U32::new(read.src.stag);
        wr.to_src_hi = hi(read.src.to);
        wr.to_src_lo = lo(read.src.to);
    }
    ring.start::<6>(transmute!(wr));
}
