// SPDX-License-Identifier: GPL-2.0

//! `FW_RI_RECV_WR`: a receive, for an RQ or an SRQ.

use super::{
    common::{
        len16,
        WqeError,
        WqeWriter, //
    },
    payload::{
        push_sges,
        FwRiIsgl,
        FwRiSge,
        Isgl,
        Payload, //
    }, //
};
use crate::{
    header::{
        constants,
        structs, //
    },
    queue::{
        T4_EQ_ENTRY_SIZE,
        T4_RQ_NUM_SLOTS, //
    }, //
};
use zerocopy::{
    transmute,
    FromZeros, //
};

constants! {
    const FW_RI_RECV_WR: u8 = 0x17;
    /// The most SGEs of a receive.
    pub const T4_MAX_RECV_SGE: usize = 4;
}

structs! {
    /// `struct fw_ri_recv_wr`, which its SGEs follow.
    struct FwRiRecvWr = fw_ri_recv_wr {
        opcode: u8,
        r1: u8,
        wrid: u16,
        r2: [u8; 3],
        len16: u8,
        isgl: FwRiIsgl,
    }
}

const _: () = assert!(
    size_of::<FwRiRecvWr>() + T4_MAX_RECV_SGE * size_of::<FwRiSge>()
        <= T4_RQ_NUM_SLOTS as usize * T4_EQ_ENTRY_SIZE
);

/// Checks the SGEs of a receive. This is a step of its own because an SRQ may accept a receive
/// long before it has room to write it.
#[inline]
pub fn check_recv_sges(
    sges: impl ExactSizeIterator<Item = FwRiSge> + Clone,
) -> Result<(), WqeError> {
    if sges.len() > T4_MAX_RECV_SGE {
        return Err(WqeError::TooManyEntries);
    }
    Isgl(sges).plen().map(drop)
}

/// The `fw_ri_recv_wr` of a WQE with `nsge` SGEs.
#[inline(always)]
fn fixed_flits(wrid: u16, nsge: usize) -> [u64; 2] {
    let sge_bytes = nsge.wrapping_mul(size_of::<FwRiSge>());
    transmute!(FwRiRecvWr {
        opcode: FW_RI_RECV_WR,
        wrid,
        len16: len16(size_of::<FwRiRecvWr>().wrapping_add(sge_bytes)),
        isgl: FwRiIsgl::new(nsge),
        ..FromZeros::new_zeroed()
    })
}

/// Writes a `FW_RI_RECV_WR` for `sges`, which have passed [`check_recv_sges`].
#[inline]
pub fn fw_ri_recv_wr(
    ring: &mut impl WqeWriter,
    wrid: u16,
    sges: impl ExactSizeIterator<Item = FwRiSge>,
) {
    ring.start(fixed_flits(wrid, sges.len()));
    push_sges(ring, sges);
}

/// Writes the same WQE for one SGE, with no loop and no check for the end of the ring.
///
/// This second path is kept because `scripts/bench verbs` counts fewer instructions with it.
#[inline(always)]
pub fn fw_ri_recv_wr_one_sge(ring: &mut impl WqeWriter, wrid: u16, sge: FwRiSge) {
    let [a, b] = fixed_flits(wrid, 1);
    let [stag_len, to] = sge.flits();
    ring.start([a, b, stag_len, to]);
}
