// SPDX-License-Identifier: GPL-2.0

//! The resources that the firmware gives the driver.

use std::ops::Range;

use crate::chip::Chip;

/// What the command line decides about the adapter.
#[derive(Clone, Copy, Debug)]
pub struct Config {
    pub chip: Chip,
    /// Report an active filter region, so that the driver lets the firmware open connections.
    pub fw_offload: bool,
    /// Report memory for on-chip send queues, if the chip can have them.
    pub on_chip_queues: bool,
    /// Report RDMA resources.
    pub rdma: bool,
    /// How much of the L2 table to report.
    pub l2t_entries: u32,
    pub sizes: &'static Sizes,
    /// How much of the TID table to report.
    pub tids: u32,
    /// Tells this adapter's Ethernet addresses from those of others on the wire.
    pub station: u8,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            chip: Chip::T4,
            fw_offload: false,
            on_chip_queues: false,
            rdma: true,
            l2t_entries: L2T.end,
            sizes: &SMALL,
            tids: SMALL.tids,
            station: 1,
        }
    }
}

/// The resources that grow with the number of connections.
#[derive(Debug)]
pub struct Sizes {
    pub tids: u32,
    /// The ids of send, receive and completion queues.
    pub rdma_queues: Range<u32>,
    /// The table of receive buffers. Only its addresses exist: the QPs keep the buffers.
    pub rq_memory: Range<u32>,
    pub reads: u32,
    /// BAR2 has a page for every few queues, and then the on-chip queues.
    pub doorbell_bar: u64,
}

pub const SMALL: Sizes = Sizes {
    tids: 4096,
    rdma_queues: 1024..2048,
    rq_memory: 0x20_0000..0x40_0000,
    reads: 4096,
    doorbell_bar: 8 << 20,
};

/// Room for 16,000 endpoints, each with a QP, a CQ and the deepest IRD.
pub const LARGE: Sizes = Sizes {
    tids: 32768,
    rdma_queues: 1024..50176,
    rq_memory: 0x100_0000..0x500_0000,
    reads: 16384 * READS_PER_QP,
    doorbell_bar: 64 << 20,
};

/// The lookup engine's other regions follow the TIDs.
impl Sizes {
    pub fn servers(&self) -> Range<u32> {
        self.tids..self.tids + 128
    }

    pub fn active_filters(&self) -> Range<u32> {
        self.tids + 128..self.tids + 256
    }

    pub fn filters(&self) -> Range<u32> {
        self.tids + 256..self.tids + 752
    }
}

pub const FUNCTION: u32 = 4;
pub const PORTS: u8 = 2;
pub const FIRMWARE_VERSION: u32 = 0x0117_0300;
pub const CORE_CLOCK_KHZ: u32 = 250_000;

/// The ids of the NIC driver's own ingress and egress queues.
pub const NIC_QUEUES: Range<u32> = 0..1024;
pub const SHARED_QUEUES: Range<u32> = 0..16;
pub const L2T: Range<u32> = 0..4096;
pub const CLIP: Range<u32> = 0..32;

/// The 16-byte units that a connection may have on its transmit queue.
pub const FLOW_CREDITS: u32 = 64;
pub const READS_PER_QP: u32 = 32;

// The adapter's own memory.
pub const STAG_MEMORY: Range<u32> = 0x10_0000..0x20_0000;
pub const PBL_MEMORY: Range<u32> = 0x40_0000..0x80_0000;
pub const ON_CHIP_MEMORY: Range<u32> = 0x80_0000..0x90_0000;
pub const EGRESS_CONTEXTS: Range<u32> = 0x90_0000..0xb0_0000;
pub const CARD_MEMORY_SIZE: usize = 16 << 20;

pub const MTUS: [u16; 16] = [
    88, 256, 512, 576, 808, 1024, 1280, 1488, 1500, 2002, 2048, 4096, 4352, 8192, 9000, 9600,
];

/// Whether `range` holds all of the `len` bytes at `start`.
pub fn holds(range: &Range<u32>, start: u64, len: u64) -> bool {
    start >= range.start.into() && start.saturating_add(len) <= range.end.into()
}
