// SPDX-License-Identifier: GPL-2.0

//! The data of a WQE: `FW_RI_DATA_ISGL`, a list of SGEs, or `FW_RI_DATA_IMMD`, the bytes inline.

use super::common::{
    WqeError,
    WqeWriter, //
};
use crate::{
    header::{
        constants,
        structs, //
    },
    queue::{
        T4_EQ_ENTRY_SIZE,
        T4_SQ_NUM_SLOTS, //
    }, //
};
use zerocopy::{
    big_endian::{
        U16,
        U32,
        U64, //
    },
    transmute,
    FromZeros, //
};

constants! {
    pub(super) const FW_RI_DATA_IMMD: u8 = 0x81;
    const FW_RI_DATA_ISGL: u8 = 0x83;
}

structs! {
    /// `struct fw_ri_sge`: local memory that a stag gives access to.
    #[derive(Debug, Default)]
    pub struct FwRiSge = fw_ri_sge {
        stag: U32,
        len: U32,
        to: U64,
    }

    /// `struct fw_ri_isgl`, which its SGEs follow.
    pub(super) struct FwRiIsgl = fw_ri_isgl {
        op: u8,
        r1: u8,
        nsge: U16,
        r2: U32,
    }

    /// `struct fw_ri_immd`, which its data follows.
    pub(crate) struct FwRiImmd = fw_ri_immd {
        op: u8,
        r1: u8,
        r2: U16,
        immdlen: U32,
    }
}

/// The flits of a send, an RDMA write or a fast registration that come before its data.
pub(super) type FixedFlits = [u64; 4];

// `t4.h` defines these two with `sizeof`, which bindgen does not evaluate.

/// The most bytes of data inside a WQE.
pub const T4_MAX_SEND_INLINE: usize =
    T4_SQ_NUM_SLOTS as usize * T4_EQ_ENTRY_SIZE - size_of::<FixedFlits>() - size_of::<FwRiImmd>();

/// The most SGEs of a send or an RDMA write.
pub const T4_MAX_SEND_SGE: usize = T4_MAX_SEND_INLINE / size_of::<FwRiSge>();

impl FwRiSge {
    /// The `len` bytes at the address `to` of the region `stag`.
    #[inline(always)]
    pub fn new(stag: u32, len: u32, to: u64) -> Self {
        Self {
            stag: U32::new(stag),
            len: U32::new(len),
            to: U64::new(to),
        }
    }

    #[inline(always)]
    pub(super) fn flits(self) -> [u64; 2] {
        transmute!(self)
    }
}

impl FwRiIsgl {
    /// The caller has checked `nsge` against its WQE's limit.
    #[inline(always)]
    pub(super) fn new(nsge: usize) -> Self {
        let [low, high, ..] = nsge.to_le_bytes();
        Self {
            op: FW_RI_DATA_ISGL,
            nsge: U16::from_bytes([high, low]),
            ..Self::new_zeroed()
        }
    }
}

impl FwRiImmd {
    #[inline]
    pub(crate) fn new(immdlen: u32) -> Self {
        Self {
            op: FW_RI_DATA_IMMD,
            immdlen: U32::new(immdlen),
            ..Self::new_zeroed()
        }
    }
}

/// Appends `sges` to a WQE.
#[inline(always)]
pub(super) fn push_sges(ring: &mut impl WqeWriter, sges: impl Iterator<Item = FwRiSge>) {
    for sge in sges {
        let [stag_len, to] = sge.flits();
        ring.push(stag_len);
        ring.push(to);
    }
}

/// The data of a send or an RDMA write.
pub trait Payload {
    /// Checks that the data fits a WQE, and returns the length of the message.
    fn plen(&self) -> Result<u32, WqeError>;

    /// The bytes that the data takes in the WQE, with its `fw_ri_isgl` or `fw_ri_immd`.
    fn wqe_bytes(&self, plen: u32) -> usize;

    /// Writes a WQE that starts with `fixed` and goes on with the data.
    fn write(self, ring: &mut impl WqeWriter, fixed: FixedFlits, plen: u32);
}

/// `FW_RI_DATA_ISGL`: SGEs, whose memory the adapter reads or fills.
pub struct Isgl<I>(pub I);

impl<I: ExactSizeIterator<Item = FwRiSge> + Clone> Payload for Isgl<I> {
    #[inline(always)]
    fn plen(&self) -> Result<u32, WqeError> {
        if self.0.len() > T4_MAX_SEND_SGE {
            return Err(WqeError::TooManyEntries);
        }
        let add = |sum: u32, sge: FwRiSge| sum.checked_add(sge.len.get());
        self.0.clone().try_fold(0, add).ok_or(WqeError::TooLong)
    }

    #[inline(always)]
    fn wqe_bytes(&self, _plen: u32) -> usize {
        let sges = self.0.len().wrapping_mul(size_of::<FwRiSge>());
        sges.wrapping_add(size_of::<FwRiIsgl>())
    }

    #[inline(always)]
    fn write(self, ring: &mut impl WqeWriter, [a, b, c, d]: FixedFlits, _plen: u32) {
        let mut sges = self.0;
        let isgl: u64 = transmute!(FwRiIsgl::new(sges.len()));
        // The first SGE lies in the first slot, so it needs no check for the end of the ring.
        match sges.next().map(FwRiSge::flits) {
            Some([stag_len, to]) => ring.start([a, b, c, d, isgl, stag_len, to]),
            None => ring.start([a, b, c, d, isgl]),
        }
        push_sges(ring, sges);
        // The `fw_ri_isgl` is half a unit, so half a unit is left at the end.
        ring.push(0);
    }
}

/// `FW_RI_DATA_IMMD`: pieces of data that are copied into the WQE.
pub struct Immd<I>(pub I);

impl<'a, I: Iterator<Item = &'a [u8]> + Clone> Payload for Immd<I> {
    fn plen(&self) -> Result<u32, WqeError> {
        let pieces = self.0.clone();
        let plen = pieces.fold(0, |sum: usize, piece| sum.saturating_add(piece.len()));
        if plen > T4_MAX_SEND_INLINE {
            return Err(WqeError::TooLong);
        }
        plen.try_into().map_err(|_| WqeError::TooLong)
    }

    fn wqe_bytes(&self, plen: u32) -> usize {
        (plen as usize).wrapping_add(size_of::<FwRiImmd>())
    }

    fn write(self, ring: &mut impl WqeWriter, [a, b, c, d]: FixedFlits, plen: u32) {
        // The `fw_ri_immd` is half a unit, so an odd number of flits ends on a whole one.
        let flits = plen.div_ceil(8) | 1;
        let mut bytes = self.0.flatten().copied();

        ring.start([a, b, c, d, transmute!(FwRiImmd::new(plen))]);
        for _ in 0..flits {
            let flit = core::array::from_fn(|_| bytes.next().unwrap_or(0));
            ring.push(u64::from_ne_bytes(flit));
        }
    }
}
