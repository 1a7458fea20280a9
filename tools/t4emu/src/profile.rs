// SPDX-License-Identifier: GPL-2.0

//! The resources that the firmware gives the driver, and how it behaves in each profile.

mod sizes;

use std::ops::Range;
use std::time::Duration;

pub use self::sizes::{Card, Sizes};
use self::sizes::{LARGE, SMALL, VENDOR};
use crate::chip::{Capability, Chip};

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
    pub profile: &'static Profile,
    pub sizes: &'static Sizes,
    /// How much of the TID table to report.
    pub tids: u32,
    /// A byte of the Ethernet addresses, so that adapters on one wire differ.
    pub station: u8,
    /// The size of the host's pages, for which the firmware has been initialised.
    pub page_size: usize,
    /// The bytes of the status page at the end of an egress queue.
    pub status_page: usize,
    /// How many queues share a page of BAR2, if the firmware's configuration changes that.
    pub queues_per_page: Option<u32>,
    pub capabilities: &'static [Capability],
}

impl Default for Config {
    fn default() -> Self {
        Self::new(Chip::T4, false, false)
    }
}

impl Config {
    /// With `vendor`, the adapter is shaped as it leaves the factory.
    pub fn new(chip: Chip, vendor: bool, large: bool) -> Self {
        let (profile, sizes) = match chip {
            _ if !vendor => (&SMALL_PROFILE, &SMALL),
            Chip::T4 | Chip::T5 => (&VENDOR_T4_T5, &VENDOR),
            Chip::T6 => (&VENDOR_T6, &VENDOR),
        };
        let sizes = if large { &LARGE } else { sizes };
        Self {
            chip,
            fw_offload: false,
            on_chip_queues: false,
            rdma: true,
            l2t_entries: profile.l2t_entries,
            profile,
            sizes,
            tids: sizes.tids,
            station: 1,
            page_size: 4096,
            status_page: 64,
            queues_per_page: None,
            capabilities: chip.traits().capabilities,
        }
    }

    /// Gives the adapter the memory, queue ids and IRD of `card`.
    pub fn with_card(self, card: Card) -> Self {
        let sizes = card.sizes();
        Self {
            sizes,
            tids: sizes.tids,
            ..self
        }
    }

    /// BAR2 keeps its size, so a larger page is shared by more queues.
    pub fn usual_queues_per_page_log(&self) -> u32 {
        self.chip.traits().queues_per_page_log + (self.page_size / 4096).ilog2()
    }

    pub fn queues_per_page_log(&self) -> u32 {
        self.queues_per_page
            .map_or(self.usual_queues_per_page_log(), u32::ilog2)
    }

    // The regions of the lookup engine, in their order.

    pub fn high_priority_filters(&self) -> Range<u32> {
        0..self.profile.tid_base
    }

    pub fn tid_range(&self) -> Range<u32> {
        after(self.high_priority_filters(), self.tids)
    }

    pub fn servers(&self) -> Range<u32> {
        let whole_table = after(self.high_priority_filters(), self.sizes.tids);
        after(whole_table, self.profile.servers)
    }

    pub fn active_filters(&self) -> Range<u32> {
        after(self.servers(), 128)
    }

    pub fn filters(&self) -> Range<u32> {
        after(self.active_filters(), 496)
    }
}

fn after(region: Range<u32>, len: u32) -> Range<u32> {
    region.end..region.end + len
}

/// Whether none, some or all of the messages of a kind are affected.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Share {
    None,
    Some,
    All,
}

/// All that `--profile` chooses and `--large` leaves alone.
#[derive(Debug)]
pub struct Profile {
    pub ports: u8,
    /// The first TID. The high-priority filters lie below it.
    pub tid_base: u32,
    /// Hand out the highest and the lowest TID first. If false, TID 0 is never used.
    pub edges_first: bool,
    pub servers: u32,
    pub l2t_entries: u32,
    pub clip_entries: u32,
    /// How many SRQs there are, if the firmware has that capability.
    pub shared_queues: u32,
    /// Some CPLs come inside CPL_FW4_MSG, if the driver has allowed that.
    pub wraps: bool,
    /// The firmware's messages that come in a free-list buffer.
    pub buffered_replies: Share,
    /// What arrives after an RDMA fini goes to the driver, and is not discarded.
    pub data_after_fini: bool,
    /// How long an active open retransmits its SYN.
    pub syn_timeout: Duration,
}

const SMALL_PROFILE: Profile = Profile {
    ports: 2,
    tid_base: 0,
    edges_first: false,
    servers: 128,
    l2t_entries: 4096,
    clip_entries: 32,
    shared_queues: 16,
    wraps: false,
    buffered_replies: Share::None,
    data_after_fini: false,
    syn_timeout: Duration::ZERO,
};

/// The factory's configuration doubles a SYN's timer 6 times. We assume that it starts at 1 s.
const VENDOR_T4_T5: Profile = Profile {
    ports: 4,
    tid_base: 0,
    edges_first: true,
    servers: 496,
    l2t_entries: 3072,
    clip_entries: 32,
    shared_queues: 128,
    wraps: true,
    buffered_replies: Share::Some,
    data_after_fini: true,
    syn_timeout: Duration::from_secs(127),
};

/// On T6 a SYN's timer doubles up to 14 times. We assume that it is capped at 64 s.
const VENDOR_T6: Profile = Profile {
    ports: 2,
    tid_base: 64,
    clip_entries: 320,
    syn_timeout: Duration::from_secs(127 + 8 * 64),
    ..VENDOR_T4_T5
};

pub const FUNCTION: u32 = 4;
pub const FIRMWARE_VERSION: u32 = 0x0117_0300;
pub const CORE_CLOCK_KHZ: u32 = 250_000;

/// The ids of the NIC driver's own ingress and egress queues.
pub const NIC_QUEUES: Range<u32> = 0..1024;

/// The 16-byte units that a connection may have on its transmit queue.
pub const FLOW_CREDITS: u32 = 64;
pub const READS_PER_QP: u32 = 32;

// The adapter's own memory.
pub const ON_CHIP_MEMORY: Range<u32> = 0x80_0000..0x90_0000;
pub const EGRESS_CONTEXTS: Range<u32> = 0x90_0000..0xb0_0000;

pub const MTUS: [u16; 16] = [
    88, 256, 512, 576, 808, 1024, 1280, 1488, 1500, 2002, 2048, 4096, 4352, 8192, 9000, 9600,
];

/// Whether `range` holds all of the `len` bytes at `start`.
pub fn holds(range: &Range<u32>, start: u64, len: u64) -> bool {
    start >= range.start.into() && start.saturating_add(len) <= range.end.into()
}
