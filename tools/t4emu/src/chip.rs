// SPDX-License-Identifier: GPL-2.0

//! Everything that differs between T4, T5 and T6.

use clap::ValueEnum;

/// The adapter's generation.
#[derive(Clone, Copy, Debug, Eq, PartialEq, ValueEnum)]
pub enum Chip {
    T4,
    T5,
    T6,
}

/// How the chip reports a doorbell that it has dropped.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum DoorbellLoss {
    /// The FIFO can fill up. After a drop the driver compares each queue with its context.
    Fifo,
    /// A register holds the one doorbell that was dropped.
    Latched,
    Never,
}

/// Something that a driver must ask the firmware about, and cannot infer from the chip.
#[derive(Clone, Copy, Debug, Eq, PartialEq, ValueEnum)]
pub enum Capability {
    /// The data of a memory write, and a fast registration's PBL, may be fetched by DMA
    Dsgl,
    /// A fast registration may carry a whole TPT entry
    TpteRequest,
    /// A write and a short send may be one request
    WriteCompletion,
    /// A write may carry immediate data
    WriteImmediate,
    /// There are shared receive queues
    Srq,
}

/// The properties of one generation.
pub struct Traits {
    pub name: &'static str,
    pub trace: t4msg::Chip,
    pub device_id: u16,
    /// Where PL_WHOAMI has the function number.
    pub function_shift: u32,
    /// The logarithm of the number of queues that share 4 KiB of BAR2.
    pub queues_per_page_log: u32,
    /// Each queue has its own 128 bytes of that page, with a write-combining buffer.
    pub doorbell_segments: bool,
    /// The width of a doorbell's increment.
    pub increment_bits: u32,
    pub doorbell_loss: DoorbellLoss,
    /// How many bytes longer than T4's its CPL_ACT_OPEN_REQ is.
    pub open_extra: usize,
    /// The length of CPL_PASS_ACCEPT_RPL.
    pub accept_len: usize,
    /// The driver may choose the initial sequence number, which moves `opt2` of an active open.
    pub chosen_iss: bool,
    /// Where CPL_PASS_ACCEPT_REQ has the lengths of the Ethernet, IP and TCP headers.
    pub header_length_shifts: [u32; 3],
    /// Bit 23 of a memory write means that the data is in the request.
    pub immediate_flag: bool,
    pub on_chip_queues: bool,
    /// What its firmware reports, unless `--capabilities` says otherwise.
    pub capabilities: &'static [Capability],
}

const T4: Traits = Traits {
    name: "T4",
    trace: t4msg::Chip::T4,
    device_id: 0x4401,
    function_shift: 8,
    queues_per_page_log: 2,
    doorbell_segments: false,
    increment_bits: 14,
    doorbell_loss: DoorbellLoss::Fifo,
    open_extra: 0,
    accept_len: 32,
    chosen_iss: false,
    header_length_shifts: [26, 16, 10],
    immediate_flag: false,
    on_chip_queues: true,
    capabilities: &[],
};

const T5: Traits = Traits {
    name: "T5",
    trace: t4msg::Chip::T5,
    device_id: 0x5401,
    queues_per_page_log: 3,
    doorbell_segments: true,
    increment_bits: 13,
    doorbell_loss: DoorbellLoss::Latched,
    open_extra: 8,
    accept_len: 40,
    chosen_iss: true,
    immediate_flag: true,
    on_chip_queues: false,
    capabilities: &[
        Capability::Dsgl,
        Capability::TpteRequest,
        Capability::WriteCompletion,
    ],
    ..T4
};

const T6: Traits = Traits {
    name: "T6",
    trace: t4msg::Chip::T6,
    device_id: 0x6401,
    function_shift: 9,
    doorbell_loss: DoorbellLoss::Never,
    open_extra: 16,
    header_length_shifts: [24, 14, 8],
    capabilities: &[
        Capability::Dsgl,
        Capability::TpteRequest,
        Capability::WriteCompletion,
        Capability::WriteImmediate,
        Capability::Srq,
    ],
    ..T5
};

impl Chip {
    pub fn traits(self) -> &'static Traits {
        match self {
            Self::T4 => &T4,
            Self::T5 => &T5,
            Self::T6 => &T6,
        }
    }
}
