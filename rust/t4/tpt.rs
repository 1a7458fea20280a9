// SPDX-License-Identifier: GPL-2.0

//! Entries of the TPT, the translation and protection table, which has one for each memory region.

use crate::{
    field::{
        hi,
        lo, //
    },
    header::{
        constants,
        fields,
        structs, //
    }, //
};
use zerocopy::big_endian::U32;

constants! {
    /// In [`TptAttributes::perm`]: the peer may write.
    pub const FW_RI_MEM_ACCESS_REM_WRITE: u8 = 0x01;
    /// In [`TptAttributes::perm`]: the peer may read.
    pub const FW_RI_MEM_ACCESS_REM_READ: u8 = 0x02;
    /// In [`TptAttributes::perm`]: the adapter may write for a local request.
    pub const FW_RI_MEM_ACCESS_LOCAL_WRITE: u8 = 0x04;
    /// In [`TptAttributes::perm`]: the adapter may read for a local request.
    pub const FW_RI_MEM_ACCESS_LOCAL_READ: u8 = 0x08;

    /// A region that is not shared, which is the only kind that the driver makes.
    const FW_RI_STAG_NSMR: u8 = 0;
    /// Offsets into the region start at its virtual address, and not at 0.
    pub(crate) const FW_RI_VA_BASED_TO: u8 = 1;
}

fields! {
    // In `valid_to_pdid`.
    const FW_RI_TPTE_VALID = masked(31, 0x1);
    const FW_RI_TPTE_STAGKEY = masked(23, 0xff);
    const FW_RI_TPTE_STAGSTATE = masked(22, 0x1);
    const FW_RI_TPTE_STAGTYPE = masked(20, 0x3);
    const FW_RI_TPTE_PDID = masked(0, 0xf_ffff);
    // In `locread_to_qpid`.
    const FW_RI_TPTE_PERM = masked(28, 0xf);
    const FW_RI_TPTE_ADDRTYPE = masked(26, 0x1);
    const FW_RI_TPTE_MWBINDEN = masked(25, 0x1);
    const FW_RI_TPTE_PS = masked(20, 0x1f);
    // In `nosnoop_pbladdr`.
    const FW_RI_TPTE_PBLADDR = masked(0, 0x1fff_ffff);
}

structs! {
    /// `struct fw_ri_tpte`: an entry as the adapter stores it. The default is a free one.
    #[derive(Default)]
    pub struct FwRiTpte = fw_ri_tpte {
        valid_to_pdid: U32,
        locread_to_qpid: U32,
        nosnoop_pbladdr: U32,
        len_lo: U32,
        va_hi: U32,
        va_lo_fbo: U32,
        dca_mwbcnt_pstag: U32,
        len_hi: U32,
    }
}

/// The logarithm of the smallest page, from which the adapter counts page sizes.
pub const MIN_PAGE_SHIFT: u32 = 12;

/// What a [`FwRiTpte`] says, one bit field to a member.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TptAttributes {
    /// The entry is in use.
    pub valid: bool,
    /// The low byte of the stag.
    pub stagkey: u8,
    /// The region can be accessed now. A fast registration sets this, and invalidation clears it.
    pub stagstate: bool,
    /// The protection domain.
    pub pdid: u32,
    /// What may be done with the region, as `FW_RI_MEM_ACCESS_*` bits.
    pub perm: u8,
    /// Memory windows may be bound to the region.
    pub mwbinden: bool,
    /// The logarithm of the page size, less [`MIN_PAGE_SHIFT`].
    pub ps: u32,
    /// Where the region's PBL starts in the adapter's memory for PBLs, in units of 8 bytes.
    pub pbladdr: u32,
    /// The address by which the region's first byte is named.
    pub va: u64,
    /// The region's size in bytes.
    pub len: u64,
}

impl From<&TptAttributes> for FwRiTpte {
    fn from(attributes: &TptAttributes) -> Self {
        let valid_to_pdid = FW_RI_TPTE_VALID.put(attributes.valid)
            | FW_RI_TPTE_STAGKEY.put(attributes.stagkey)
            | FW_RI_TPTE_STAGSTATE.put(attributes.stagstate)
            | FW_RI_TPTE_STAGTYPE.put(FW_RI_STAG_NSMR)
            | FW_RI_TPTE_PDID.put(attributes.pdid);
        let locread_to_qpid = FW_RI_TPTE_PERM.put(attributes.perm)
            | FW_RI_TPTE_ADDRTYPE.put(FW_RI_VA_BASED_TO)
            | FW_RI_TPTE_MWBINDEN.put(attributes.mwbinden)
            | FW_RI_TPTE_PS.put(attributes.ps);
        Self {
            valid_to_pdid: U32::new(valid_to_pdid),
            locread_to_qpid: U32::new(locread_to_qpid),
            nosnoop_pbladdr: U32::new(FW_RI_TPTE_PBLADDR.put(attributes.pbladdr)),
            len_lo: lo(attributes.len),
            va_hi: hi(attributes.va),
            va_lo_fbo: lo(attributes.va),
            dca_mwbcnt_pstag: U32::ZERO,
            len_hi: hi(attributes.len),
        }
    }
}

impl From<&FwRiTpte> for TptAttributes {
    fn from(tpte: &FwRiTpte) -> Self {
        let join = |high: U32, low: U32| (u64::from(high.get()) << 32) | u64::from(low.get());
        Self {
            valid: FW_RI_TPTE_VALID.is_set(tpte.valid_to_pdid),
            stagkey: FW_RI_TPTE_STAGKEY.get8(tpte.valid_to_pdid),
            stagstate: FW_RI_TPTE_STAGSTATE.is_set(tpte.valid_to_pdid),
            pdid: FW_RI_TPTE_PDID.get(tpte.valid_to_pdid),
            perm: FW_RI_TPTE_PERM.get8(tpte.locread_to_qpid),
            mwbinden: FW_RI_TPTE_MWBINDEN.is_set(tpte.locread_to_qpid),
            ps: FW_RI_TPTE_PS.get(tpte.locread_to_qpid),
            pbladdr: FW_RI_TPTE_PBLADDR.get(tpte.nosnoop_pbladdr),
            va: join(tpte.va_hi, tpte.va_lo_fbo),
            len: join(tpte.len_hi, tpte.len_lo),
        }
    }
}
