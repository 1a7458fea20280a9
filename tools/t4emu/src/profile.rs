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
            station: 1,
        }
    }
}

pub const FUNCTION: u32 = 4;
pub const PORTS: u8 = 2;
pub const FIRMWARE_VERSION: u32 = 0x0117_0300;
pub const CORE_CLOCK_KHZ: u32 = 250_000;

/// The ids of the NIC driver's own ingress and egress queues.
pub const NIC_QUEUES: Range<u32> = 0..1024;
/// The ids of send, receive and completion queues.
pub const RDMA_QUEUES: Range<u32> = 1024..2048;
pub const SHARED_QUEUES: Range<u32> = 0..16;
pub const TIDS: Range<u32> = 0..4096;
pub const SERVERS: Range<u32> = 4096..4224;
pub const ACTIVE_FILTERS: Range<u32> = 4224..4352;
pub const FILTERS: Range<u32> = 4352..4848;
pub const L2T: Range<u32> = 0..4096;
pub const CLIP: Range<u32> = 0..32;

/// The 16-byte units that a connection may have on its transmit queue.
pub const FLOW_CREDITS: u32 = 64;
pub const READS_PER_QP: u32 = 32;
pub const READS_PER_ADAPTER: u32 = 4096;

// The adapter's own memory.
pub const EGRESS_CONTEXTS: Range<u32> = 0x1_0000..0x2_0000;
pub const STAG_MEMORY: Range<u32> = 0x10_0000..0x20_0000;
pub const RQ_MEMORY: Range<u32> = 0x20_0000..0x40_0000;
pub const PBL_MEMORY: Range<u32> = 0x40_0000..0x80_0000;
pub const ON_CHIP_MEMORY: Range<u32> = 0x80_0000..0x90_0000;
pub const CARD_MEMORY_SIZE: usize = 16 << 20;

pub const MTUS: [u16; 16] = [
    88, 256, 512, 576, 808, 1024, 1280, 1488, 1500, 2002, 2048, 4096, 4352, 8192, 9000, 9600,
];

/// Whether `range` holds all of the `len` bytes at `start`.
pub fn holds(range: &Range<u32>, start: u64, len: u64) -> bool {
    start >= range.start.into() && start.saturating_add(len) <= range.end.into()
}
