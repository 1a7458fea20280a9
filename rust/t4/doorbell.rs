// SPDX-License-Identifier: GPL-2.0

//! The words that are written to an egress queue's doorbell and to a CQ's GTS register.
//!
//! They are made for every post and poll, so they are shifted together without a `Field`'s check.

use crate::header::{
    assert_constant,
    constants, //
};

constants! {
    const QID_S: u32 = 15;
    const PIDX_T5_S: u32 = 0;
    /// The most slots by which one doorbell can advance the pidx. T4 could take more.
    pub const PIDX_T5_M: u16 = 0x1fff;

    const INGRESSQID_S: u32 = 16;
    const TIMERREG_S: u32 = 13;
    const SEINTARM_S: u32 = 12;
    const CIDXINC_S: u32 = 0;
    /// The most CQEs by which one write to GTS can advance the cidx.
    pub const CIDXINC_M: u16 = 0xfff;
}

// T4's field starts at the same bit, so one word serves every chip.
assert_constant!(PIDX_T5_S, PIDX_S);

/// The doorbell that advances the pidx of the egress queue `qid` by `slots`.
#[inline]
pub fn pidx_increment(qid: u32, slots: u16) -> u32 {
    (qid << QID_S) | (u32::from(slots & PIDX_T5_M) << PIDX_T5_S)
}

/// Which notification a write to GTS asks for.
#[derive(Clone, Copy, Debug)]
pub enum Arm {
    /// None.
    No,
    /// That of the next CQE.
    Next,
    /// That of the next solicited or failed CQE.
    Solicited,
}

/// The word for GTS that advances the cidx of the CQ `qid` by `cidxinc`.
#[inline]
pub fn gts(qid: u32, cidxinc: u16, arm: Arm) -> u32 {
    const NOTIFY_AT_ONCE: u32 = 6 << TIMERREG_S;
    const UPDATE_CIDX_ONLY: u32 = 7 << TIMERREG_S;

    let arm = match arm {
        Arm::No => UPDATE_CIDX_ONLY,
        Arm::Next => NOTIFY_AT_ONCE,
        Arm::Solicited => NOTIFY_AT_ONCE | (1 << SEINTARM_S),
    };
    (qid << INGRESSQID_S) | arm | (u32::from(cidxinc & CIDXINC_M) << CIDXINC_S)
}
