// SPDX-License-Identifier: GPL-2.0

//! Memory regions.
//!
//! A region is an entry of the translation and protection table (TPT) and a physical buffer list
//! (PBL), both in the adapter's memory. Its stag is the entry's index, followed by a key of one
//! byte.
//!
//! Creating and deregistering a region sleep for the firmware. A region has no lock.

mod mem_write;
mod tpt_entry;

pub(crate) use mem_write::uses_dsgl;
pub(crate) use tpt_entry::{
    read_tpte,
    Regions,
    Stag, //
};

use crate::hw::{
    domain::Domain,
    resource::PBL_GRANULE,
    Hw, //
};
use abstractions::{
    dma::{
        DmaBuffer,
        Payer, //
    },
    pages::Word, //
};
use cxgb4::Info;
use kernel::{
    prelude::*,
    sizes::SZ_2M,
    sync::{
        atomic::{
            ordering::Relaxed,
            Atomic, //
        },
        Arc, //
    }, //
};
use rdma::{
    DriverDetails,
    Objects, //
};
use t4::{
    tpt::{
        self,
        TptAttributes,
        MIN_PAGE_SHIFT, //
    },
    Chip, //
};
use tpt_entry::Backing;

/// The size of a PBL's pages, where the memory allows it. The TPT has other sizes too, but no
/// driver is known to use them for a process's memory.
const HUGE_PAGE_SIZE: usize = SZ_2M;

/// Returns the most bytes of a process's region: what the chip allows, and all the adapter's memory
/// for PBLs could describe.
pub(crate) fn max_region_size(hw: &Hw) -> u64 {
    let entries = u64::from(hw.resources.pbl.capacity()) / 8;
    let described = entries.saturating_mul(HUGE_PAGE_SIZE as u64);
    match hw.chip() {
        Chip::T4 | Chip::T5 => described.min((8 << 30) - 1),
        Chip::T6 => described,
    }
}

/// Returns the most pages of a fast registration.
pub(crate) fn max_fast_pages(info: &Info) -> u32 {
    if uses_dsgl(info) {
        128
    } else {
        32
    }
}

/// Converts a consumer's access flags to the `perm` field of a TPT entry.
pub(crate) fn tpt_perm(access: rdma::Access) -> u8 {
    let bit = |wanted, bit| if wanted { bit } else { 0 };
    tpt::FW_RI_MEM_ACCESS_LOCAL_READ
        | bit(access.local_write(), tpt::FW_RI_MEM_ACCESS_LOCAL_WRITE)
        | bit(access.remote_read(), tpt::FW_RI_MEM_ACCESS_REM_READ)
        | bit(access.remote_write(), tpt::FW_RI_MEM_ACCESS_REM_WRITE)
}

/// The pages that a consumer has chosen for the next fast registration of a region.
///
/// The list has no lock, because a consumer maps and registers a region from one thread at a time.
/// Nothing unsafe follows if it does not.
struct PageList {
    /// The pages' DMA addresses as the adapter reads them: big-endian, and followed by zeros up to
    /// a multiple of four.
    addresses: Arc<DmaBuffer>,
    len: Atomic<usize>,
    capacity: usize,
}

/// A protection domain. The adapter knows only its PDID. The other fields let a verb that is given
/// only the PD reach the device.
pub(crate) struct Pd {
    pub(crate) hw: Arc<Hw>,
    pub(crate) regions: Regions,
    pub(crate) domain: Arc<Domain>,
}

/// A memory region.
pub(crate) struct Mr {
    hw: Arc<Hw>,
    pub(crate) stag: Stag,
    pages: Option<PageList>,
}

impl Mr {
    /// Returns the number of pages for the next fast registration.
    #[inline]
    pub(crate) fn page_count(&self) -> usize {
        self.pages.as_ref().map_or(0, |list| list.len.load(Relaxed))
    }

    /// Returns those pages' big-endian addresses, padded with zeros to a multiple of four, and the
    /// DMA address of that list.
    #[inline]
    pub(crate) fn page_list(&self) -> Option<(&[Word], u64)> {
        let addresses = &self.pages.as_ref()?.addresses;
        let padded = self.page_count().next_multiple_of(4);
        Some((addresses.words().get(..padded)?, addresses.address()))
    }

    fn new(
        pd: &Pd,
        tpte: TptAttributes,
        backing: Backing,
        pages: Option<PageList>,
    ) -> Result<Self> {
        let hw = pd.hw.clone();
        let stag = Stag::new(pd, tpte, backing)?;
        Ok(Self { hw, stag, pages })
    }
}

/// Returns a TPT entry that allows `access` to all addresses.
fn unbounded_tpte(access: rdma::Access) -> TptAttributes {
    TptAttributes {
        stagstate: true,
        perm: tpt_perm(access),
        len: u64::MAX,
        ..TptAttributes::default()
    }
}

#[vtable]
impl<D: Objects<Pd = Pd>> rdma::mr::MemoryRegion<D> for Mr {
    fn for_dma(pd: &Pd, access: rdma::Access) -> Result<Self> {
        let mut tpte = unbounded_tpte(access);
        // The C driver passes this right on to the adapter for no other kind of region.
        tpte.mwbinden = access.window_bind();
        Self::new(pd, tpte, Backing::Dma, None)
    }

    fn for_user(pd: &Pd, memory: &rdma::mr::UserMemory<'_>) -> Result<Self> {
        let longest = max_region_size(&pd.hw);
        if pd.hw.exceeds("max_mr_size", memory.length, longest)
            || memory.start.checked_add(memory.length).is_none()
        {
            return Err(EINVAL);
        }
        let mut tpte = unbounded_tpte(memory.access);
        tpte.va = memory.iova;
        match memory.length {
            // A TPT entry cannot express a length of 0. One that permits no access has the same
            // effect.
            0 => tpte.perm = 0,
            length => tpte.len = length,
        }
        let mut pinned = memory.pin().map_err(|_| ENOMEM)?;
        // A PBL that takes the least memory already has nothing to gain.
        if pinned.pages().len() > PBL_GRANULE as usize / 8 {
            pinned.prefer_page_size(HUGE_PAGE_SIZE, memory.iova);
        }
        let page_shift = pinned.page_size().trailing_zeros();
        tpte.ps = page_shift.checked_sub(MIN_PAGE_SHIFT).ok_or(EINVAL)?;
        Self::new(pd, tpte, Backing::User(pinned), None)
    }

    fn for_fast_registration(pd: &Pd, max_pages: u32) -> Result<Self> {
        let adapter = &pd.hw.adapter;
        let capacity = max_pages as usize;
        let most = max_fast_pages(adapter.info());
        if pd.hw.exceeds("max_fast_reg_page_list_len", max_pages, most) {
            return Err(EINVAL);
        }
        let bytes = capacity.checked_mul(8).ok_or(EINVAL)?;
        let addresses = Arc::new(adapter.dma_buffer(bytes, Payer::Kernel)?, GFP_KERNEL)?;
        let backing = Backing::FastReg {
            pages: capacity,
            _list: addresses.clone(),
        };
        let pages = PageList {
            addresses,
            len: Atomic::new(0),
            capacity,
        };
        Self::new(pd, TptAttributes::default(), backing, Some(pages))
    }

    fn lkey(&self) -> u32 {
        self.stag.get()
    }

    fn rkey(&self) -> u32 {
        self.stag.get()
    }

    fn clear_pages(&self) {
        if let Some(list) = &self.pages {
            list.len.store(0, Relaxed);
        }
    }

    fn add_page(&self, address: u64) -> Result {
        let list = self.pages.as_ref().ok_or(EINVAL)?;
        let index = list.len.load(Relaxed);
        if index >= list.capacity {
            return Err(ENOMEM);
        }
        let len = index.checked_add(1).ok_or(ENOMEM)?;
        let words = list.addresses.words().get(index..len.next_multiple_of(4));
        let (slot, padding) = words.and_then(<[_]>::split_first).ok_or(ENOMEM)?;
        slot.set(address.to_be());
        padding.iter().for_each(|word| word.set(0));
        list.len.store(len, Relaxed);
        Ok(())
    }

    fn deregister(self) {
        self.stag.release(&self.hw);
    }

    fn describe(&self, details: &mut DriverDetails) -> Result {
        let stag = self.stag.get();
        let Ok(tpte) = read_tpte(&self.hw, stag) else {
            return Ok(());
        };
        details.u32_hex(c"idx", stag >> 8)?;
        details.u32(c"valid", tpte.valid.into())?;
        details.u32_hex(c"key", stag & 0xff)?;
        details.u32(c"state", tpte.stagstate.into())?;
        details.u32(c"pdid", tpte.pdid)?;
        details.u32_hex(c"perm", tpte.perm.into())?;
        details.u32(c"ps", tpte.ps)?;
        details.u64(c"len", tpte.len)?;
        details.u32_hex(c"pbl_addr", tpte.pbladdr)
    }
}
