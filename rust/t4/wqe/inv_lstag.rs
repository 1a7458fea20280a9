// SPDX-License-Identifier: GPL-2.0

//! `FW_RI_INV_LSTAG_WR`: the invalidation of a local stag.

use super::common::{
    len16,
    WqeHeader,
    WqeWriter, //
};
use crate::header::{
    constants,
    structs, //
};
use zerocopy::{
    big_endian::U32,
    transmute,
    FromZeros, //
};

constants! {
    const FW_RI_INV_LSTAG_WR: u8 = 0x1a;
}

structs! {
    /// `struct fw_ri_inv_lstag_wr`.
    struct FwRiInvLstagWr = fw_ri_inv_lstag_wr {
        opcode: u8,
        flags: u8,
        wrid: u16,
        r1: [u8; 3],
        len16: u8,
        r2: U32,
        stag_inv: U32,
    }
}

/// Writes a `FW_RI_INV_LSTAG_WR`.
#[inline]
pub fn fw_ri_inv_lstag_wr(ring: &mut impl WqeWriter, header: WqeHeader, stag_inv: u32) {
    let wr = FwRiInvLstagWr {
        opcode: FW_RI_INV_LSTAG_WR,
        flags: header.flags,
        wrid: header.wrid,
        len16: len16(size_of::<FwRiInvLstagWr>()),
        stag_inv: U32::new(stag_inv),
        ..FromZeros::new_zeroed()
    };
    ring.start::<2>(transmute!(wr));
}
