// SPDX-License-Identifier: GPL-2.0

//! How many ids, and how much of its memory, the adapter gives the driver.

use std::ops::Range;

use clap::ValueEnum;

use super::READS_PER_QP;

/// The memory that every adapter has. It holds the on-chip queues and the egress contexts.
const LEAST_MEMORY: u32 = 16 << 20;

/// The resources that depend on the adapter's memory.
#[derive(Debug)]
pub struct Sizes {
    pub tids: u32,
    /// The ids of send, receive and completion queues.
    pub rdma_queues: Range<u32>,
    /// The TPT.
    pub stag_memory: Range<u32>,
    pub pbl_memory: Range<u32>,
    /// The RQT. Only its addresses are emulated: each QP keeps its own receive buffers.
    pub rq_memory: Range<u32>,
    pub reads: u32,
    /// BAR2 has a page for every few queues, and then the on-chip queues.
    pub doorbell_bar: u64,
}

impl Sizes {
    /// The bytes of the adapter's memory whose contents are emulated, which are whole MiB.
    pub fn card_memory(&self) -> u32 {
        let end = self.stag_memory.end.max(self.pbl_memory.end);
        end.next_multiple_of(1 << 20).max(LEAST_MEMORY)
    }

    /// Lays out regions of so many bytes one behind the other. As their sizes are not whole
    /// granules of the driver's pools, their starts are not aligned to those either.
    const fn packed(self, stag_bytes: u32, pbl_bytes: u32, rq_bytes: u32) -> Self {
        let stag_end = LEAST_MEMORY + stag_bytes;
        let pbl_end = stag_end + pbl_bytes;
        Self {
            stag_memory: LEAST_MEMORY..stag_end,
            pbl_memory: stag_end..pbl_end,
            rq_memory: pbl_end..pbl_end + rq_bytes,
            ..self
        }
    }
}

pub(super) const SMALL: Sizes = Sizes {
    tids: 4096,
    rdma_queues: 1024..2048,
    stag_memory: 0x10_0000..0x20_0000,
    pbl_memory: 0x40_0000..0x80_0000,
    rq_memory: 0x20_0000..0x40_0000,
    reads: 4096,
    doorbell_bar: 8 << 20,
};

/// The factory's TIDs and queue ids, with an RQT and IRD to match.
pub(super) const VENDOR: Sizes = Sizes {
    tids: 12288,
    rdma_queues: 1024..13312,
    rq_memory: 0x100_0000..0x200_0000,
    reads: 6144 * READS_PER_QP,
    doorbell_bar: 16 << 20,
    ..SMALL
};

/// Room for 16,000 endpoints, each with a QP, a CQ and the deepest IRD.
pub(super) const LARGE: Sizes = Sizes {
    tids: 32768,
    rdma_queues: 1024..50176,
    rq_memory: 0x100_0000..0x500_0000,
    reads: 16384 * READS_PER_QP,
    doorbell_bar: 64 << 20,
    ..SMALL
};

const T5_FULL: Sizes = Sizes {
    rdma_queues: 1024..1024 + 24_576,
    reads: 589_824,
    doorbell_bar: 32 << 20,
    ..VENDOR
}
.packed(36_604_800, 91_512_064, 128_116_864);

const T580_SO: Sizes = Sizes {
    rdma_queues: 1024..1024 + 1024,
    reads: 1024,
    ..VENDOR
}
.packed(91_136, 227_840, 318_976);

/// A real card, whose sizes are known from the C driver's `stats` file.
#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Card {
    /// A T5 with memory of its own
    T5Full,
    /// The T580-LP-SO, which has only the chip's memory
    T580So,
}

impl Card {
    pub(super) fn sizes(self) -> &'static Sizes {
        match self {
            Self::T5Full => &T5_FULL,
            Self::T580So => &T580_SO,
        }
    }
}
