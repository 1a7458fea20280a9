// SPDX-License-Identifier: GPL-2.0

//! The sizes of rings, and the words that their doorbells take.

/// The bytes in which an egress ring is counted.
pub const SLOT: usize = 64;

/// The slots that are set aside for each request of a send queue.
pub const SEND_SLOTS: u16 = 5;

/// The slots that are set aside for each request of a receive queue.
pub const RECEIVE_SLOTS: u16 = 2;

/// The most slots or entries of any ring, with its status entries.
pub const MAX_RING: u32 = 65520;

/// The most entries of a receive queue table.
pub const MAX_RECEIVE_TABLE: u32 = 8192;

/// The fewest entries of a receive queue table, whose size is a power of two.
pub const MIN_RECEIVE_TABLE: u32 = 16;

/// Marks the index of a shared receive queue where the id of a receive queue is expected.
pub const SHARED_QUEUE: u32 = sys::FW_RI_INIT_RQEQID_SRQ as u32;

/// The most slots that one doorbell can announce on every chip.
pub const MAX_INCREMENT: u16 = 0x1fff;

/// The most entries that one doorbell can give back to a CQ.
pub const MAX_CREDITS: u16 = 0xfff;

kernel::static_assert!(MAX_INCREMENT as u32 == sys::PIDX_T5_M);
kernel::static_assert!(MAX_CREDITS as u32 == sys::CIDXINC_M);
kernel::static_assert!(sys::PIDX_S == 0 && sys::PIDX_T5_S == 0 && sys::CIDXINC_S == 0);

/// The word that announces `slots` more slots of egress queue `queue`.
#[inline]
pub fn announce(queue: u32, slots: u16) -> u32 {
    (queue << sys::QID_S) | u32::from(slots & MAX_INCREMENT)
}

/// What a CQ's doorbell asks for, besides giving entries back.
#[derive(Clone, Copy)]
pub enum Arm {
    /// Nothing.
    No,
    /// A notification of the next entry.
    Next,
    /// A notification of the next solicited or failed entry.
    Solicited,
}

/// The word that gives `credits` entries back to CQ `queue`.
#[inline]
pub fn give_back(queue: u32, credits: u16, arm: Arm) -> u32 {
    const AT_ONCE: u32 = 6 << sys::TIMERREG_S;
    const NEVER: u32 = 7 << sys::TIMERREG_S;

    let arm = match arm {
        Arm::No => NEVER,
        Arm::Next => AT_ONCE,
        Arm::Solicited => AT_ONCE | (1 << sys::SEINTARM_S),
    };
    (queue << sys::INGRESSQID_S) | arm | u32::from(credits & MAX_CREDITS)
}
