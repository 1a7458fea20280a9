// SPDX-License-Identifier: GPL-2.0

//! The translation and protection table, which has an entry for each memory region.

use super::field::Field;
use kernel::prelude::*;
use zerocopy::byteorder::big_endian::U32;
use zerocopy_derive::{
    Immutable,
    IntoBytes, //
};

const VALID: Field = field!(FW_RI_TPTE_VALID);
const KEY: Field = field!(FW_RI_TPTE_STAGKEY);
const STATE: Field = field!(FW_RI_TPTE_STAGSTATE);
const KIND: Field = field!(FW_RI_TPTE_STAGTYPE);
const PD: Field = field!(FW_RI_TPTE_PDID);
const RIGHTS: Field = field!(FW_RI_TPTE_PERM);
const ADDRESSING: Field = field!(FW_RI_TPTE_ADDRTYPE);
const WINDOWS: Field = field!(FW_RI_TPTE_MWBINDEN);
const PAGE_SIZE: Field = field!(FW_RI_TPTE_PS);
const PAGE_LIST: Field = field!(FW_RI_TPTE_PBLADDR);

/// The logarithm of the smallest page, from which the adapter counts page sizes.
pub const MIN_PAGE_SHIFT: u32 = 12;

/// What may be done with a region, as the adapter encodes it. The default is nothing.
#[derive(Clone, Copy, Default)]
pub struct Rights(u32);

impl Rights {
    /// Local reading, and what else is asked for.
    pub fn new(local_write: bool, remote_read: bool, remote_write: bool) -> Self {
        let bit = |wanted, bit| if wanted { bit } else { 0 };
        Self(
            sys::FW_RI_MEM_ACCESS_LOCAL_READ
                | bit(local_write, sys::FW_RI_MEM_ACCESS_LOCAL_WRITE)
                | bit(remote_read, sys::FW_RI_MEM_ACCESS_REM_READ)
                | bit(remote_write, sys::FW_RI_MEM_ACCESS_REM_WRITE),
        )
    }

    /// The four bits.
    pub fn bits(self) -> u8 {
        self.0.to_le_bytes()[0]
    }
}

/// What an entry says.
#[derive(Clone, Copy, Default)]
pub struct Region {
    /// The entry is in use.
    pub valid: bool,
    /// The low byte of the stag.
    pub key: u8,
    /// The region can be accessed now; a fast registration sets this, and invalidation clears it.
    pub registered: bool,
    /// The protection domain.
    pub pd: u32,
    /// What may be done with it.
    pub rights: Rights,
    /// Memory windows may be bound to it.
    pub windows: bool,
    /// The logarithm of its page size, less [`MIN_PAGE_SHIFT`].
    pub page_order: u32,
    /// Where its page list starts in the memory for page lists, in entries of 8 bytes.
    pub page_list: u32,
    /// The address by which its first byte is named.
    pub iova: u64,
    /// Its size in bytes.
    pub length: u64,
}

/// An entry as the adapter stores it. The default is a free one.
#[derive(Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Entry {
    owner: U32,
    access: U32,
    page_list: U32,
    length_low: U32,
    iova_high: U32,
    iova_low: U32,
    windows_bound: U32,
    length_high: U32,
}

static_assert!(size_of::<Entry>() == size_of::<sys::fw_ri_tpte>());

impl From<&Region> for Entry {
    fn from(region: &Region) -> Self {
        let halves = |value: u64| -> [U32; 2] { zerocopy::transmute!(value.to_be_bytes()) };
        let [length_high, length_low] = halves(region.length);
        let [iova_high, iova_low] = halves(region.iova);
        let owner = VALID.put(region.valid)
            | KEY.put(region.key)
            | STATE.put(region.registered)
            | KIND.put(sys::FW_RI_STAG_NSMR)
            | PD.put(region.pd);
        let access = RIGHTS.put(region.rights.0)
            | ADDRESSING.put(sys::FW_RI_VA_BASED_TO)
            | WINDOWS.put(region.windows)
            | PAGE_SIZE.put(region.page_order);
        Self {
            owner: owner.into(),
            access: access.into(),
            page_list: PAGE_LIST.put(region.page_list).into(),
            length_low,
            iova_high,
            iova_low,
            windows_bound: U32::ZERO,
            length_high,
        }
    }
}

impl From<&Entry> for Region {
    fn from(entry: &Entry) -> Self {
        let whole = |high: U32, low: U32| (u64::from(high.get()) << 32) | u64::from(low.get());
        Self {
            valid: VALID.get(entry.owner) != 0,
            key: KEY.get8(entry.owner),
            registered: STATE.get(entry.owner) != 0,
            pd: PD.get(entry.owner),
            rights: Rights(RIGHTS.get(entry.access)),
            windows: WINDOWS.get(entry.access) != 0,
            page_order: PAGE_SIZE.get(entry.access),
            page_list: PAGE_LIST.get(entry.page_list),
            iova: whole(entry.iova_high, entry.iova_low),
            length: whole(entry.length_high, entry.length_low),
        }
    }
}
