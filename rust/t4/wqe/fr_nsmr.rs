// SPDX-License-Identifier: GPL-2.0

//! `FW_RI_FR_NSMR_WR` and `FW_RI_FR_NSMR_TPTE_WR`: the fast registration of a memory region.

use super::{
    common::{
        len16,
        WqeError,
        WqeHeader,
        WqeWriter, //
    },
    payload::{
        FixedFlits,
        FwRiImmd,
        T4_MAX_SEND_INLINE, //
    }, //
};
use crate::{
    field::{
        count,
        hi,
        lo,
        low_byte, //
    },
    header::{
        constants,
        structs, //
    },
    tpt::{
        FwRiTpte,
        TptAttributes,
        FW_RI_VA_BASED_TO, //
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
    const FW_RI_FR_NSMR_WR: u8 = 0x19;
    const FW_RI_FR_NSMR_TPTE_WR: u8 = 0x20;
    const FW_RI_DATA_DSGL: u8 = 0x82;
}

/// The most pages of a `FW_RI_FR_NSMR_TPTE_WR`.
pub const MAX_TPTE_WR_PAGES: usize = 2;

structs! {
    /// `struct fw_ri_fr_nsmr_wr`, which its PBL follows as a [`FwRiImmd`] or a [`FwRiDsgl`].
    struct FwRiFrNsmrWr = fw_ri_fr_nsmr_wr {
        opcode: u8,
        flags: u8,
        wrid: u16,
        r1: [u8; 3],
        len16: u8,
        qpbinde_to_dcacpu: u8,
        pgsz_shift: u8,
        addr_type: u8,
        mem_perms: u8,
        stag: U32,
        len_hi: U32,
        len_lo: U32,
        va_hi: U32,
        va_lo_fbo: U32,
    }

    /// `struct fw_ri_dsgl`: host memory that the adapter reads by its DMA address.
    struct FwRiDsgl = fw_ri_dsgl {
        op: u8,
        r1: u8,
        nsge: U16,
        len0: U32,
        addr0: U64,
    }

    /// `struct fw_ri_fr_nsmr_tpte_wr`.
    struct FwRiFrNsmrTpteWr = fw_ri_fr_nsmr_tpte_wr {
        opcode: u8,
        flags: u8,
        wrid: u16,
        r1: [u8; 3],
        len16: u8,
        r2: U32,
        stag: U32,
        tpte: FwRiTpte,
        pbl: [U64; MAX_TPTE_WR_PAGES],
    }
}

/// What a fast registration makes of a region.
#[derive(Clone, Copy, Debug)]
pub struct FastRegistration {
    /// The region's stag, with its new key.
    pub stag: u32,
    /// What its TPT entry is to say.
    pub attributes: TptAttributes,
}

impl FastRegistration {
    /// The `fw_ri_fr_nsmr_wr` of a WQE that has `data_bytes` more bytes after it.
    #[inline]
    fn fixed_flits(&self, header: WqeHeader, data_bytes: usize) -> FixedFlits {
        let attributes = &self.attributes;
        transmute!(FwRiFrNsmrWr {
            opcode: FW_RI_FR_NSMR_WR,
            flags: header.flags,
            wrid: header.wrid,
            r1: [0; 3],
            len16: len16(size_of::<FwRiFrNsmrWr>().wrapping_add(data_bytes)),
            qpbinde_to_dcacpu: 0,
            pgsz_shift: low_byte(attributes.ps),
            addr_type: FW_RI_VA_BASED_TO,
            mem_perms: attributes.perm,
            stag: U32::new(self.stag),
            len_hi: hi(attributes.len),
            len_lo: lo(attributes.len),
            va_hi: hi(attributes.va),
            va_lo_fbo: lo(attributes.va),
        })
    }
}

/// The bytes of a PBL of `pages` pages, which the adapter takes in units of 32 bytes.
#[inline]
pub fn pbl_bytes(pages: usize) -> usize {
    pages.div_ceil(4).saturating_mul(32)
}

/// Writes a `FW_RI_FR_NSMR_WR` that carries its PBL, which is the DMA addresses of `pages`.
pub fn fw_ri_fr_nsmr_wr_immd(
    ring: &mut impl WqeWriter,
    header: WqeHeader,
    registration: &FastRegistration,
    mut pages: impl ExactSizeIterator<Item = u64>,
) -> Result<(), WqeError> {
    let immdlen = pbl_bytes(pages.len());
    if immdlen > T4_MAX_SEND_INLINE {
        return Err(WqeError::TooManyEntries);
    }
    ring.start(registration.fixed_flits(header, immdlen.wrapping_add(size_of::<FwRiImmd>())));
    ring.push(transmute!(FwRiImmd::new(count(immdlen))));
    // The `fw_ri_immd` is half a unit, so one flit more than the PBL ends on a whole one.
    for _ in 0..=immdlen / 8 {
        ring.push(pages.next().unwrap_or(0).to_be());
    }
    Ok(())
}

/// Writes a `FW_RI_FR_NSMR_WR` whose PBL of `pages` pages is at the DMA address `pbl`.
pub fn fw_ri_fr_nsmr_wr_dsgl(
    ring: &mut impl WqeWriter,
    header: WqeHeader,
    registration: &FastRegistration,
    pbl: u64,
    pages: usize,
) {
    let [a, b, c, d] = registration.fixed_flits(header, size_of::<FwRiDsgl>());
    let [e, f]: [u64; 2] = transmute!(FwRiDsgl {
        op: FW_RI_DATA_DSGL,
        r1: 0,
        nsge: U16::new(1),
        len0: U32::new(count(pbl_bytes(pages))),
        addr0: U64::new(pbl),
    });
    ring.start([a, b, c, d, e, f]);
}

/// Writes a `FW_RI_FR_NSMR_TPTE_WR`. It carries the whole TPT entry, so the adapter need not read
/// the old one.
pub fn fw_ri_fr_nsmr_tpte_wr(
    ring: &mut impl WqeWriter,
    header: WqeHeader,
    registration: &FastRegistration,
    pbl: [u64; MAX_TPTE_WR_PAGES],
) {
    let wr = FwRiFrNsmrTpteWr {
        opcode: FW_RI_FR_NSMR_TPTE_WR,
        flags: header.flags,
        wrid: header.wrid,
        len16: len16(size_of::<FwRiFrNsmrTpteWr>()),
        stag: U32::new(registration.stag),
        tpte: FwRiTpte::from(&registration.attributes),
        pbl: pbl.map(U64::new),
        ..FromZeros::new_zeroed()
    };
    ring.start::<8>(transmute!(wr));
}
