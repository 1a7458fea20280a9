// SPDX-License-Identifier: GPL-2.0

//! Memory regions.
//!
//! A region is an entry of the adapter's translation and protection table, and a list of pages in
//! the adapter's memory. Its stag is the entry's index, above a key of one byte.

mod table;
mod upload;

pub(crate) use table::{
    read_back,
    Regions, //
};
pub(crate) use upload::can_fetch;

use crate::hw::Hw;
use abstractions::dma::{
    DmaBuffer,
    Payer, //
};
use cxgb4::{
    Chip,
    Info, //
};
use kernel::{
    page::PAGE_SHIFT,
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc, //
    }, //
};
use rdma::{
    mr::UserMemory,
    Access,
    DriverDetails, //
};
use t4::tpt::{
    Region,
    Rights,
    MIN_PAGE_SHIFT, //
};
use table::{
    Backing,
    Stag, //
};

/// Returns the most pages of a fast registration.
pub(crate) fn max_fast_pages(info: &Info) -> u32 {
    if can_fetch(info) {
        128
    } else {
        32
    }
}

/// Translates a consumer's access flags.
pub(crate) fn rights(access: Access) -> Rights {
    Rights::new(
        access.local_write(),
        access.remote_read(),
        access.remote_write(),
    )
}

/// The pages that a consumer has chosen for the next fast registration of a region.
///
/// A consumer uses a region from one place at a time; the atomics only keep that from mattering.
struct PageList {
    /// Big-endian, and followed by zeros up to a multiple of four, as the adapter reads them.
    addresses: Arc<DmaBuffer>,
    len: Atomic<usize>,
    capacity: usize,
}

/// A memory region.
pub(crate) struct Mr {
    stag: Stag,
    pages: Option<PageList>,
}

impl Mr {
    /// Returns the region as it was created.
    #[inline]
    pub(crate) fn region(&self) -> &Region {
        self.stag.region()
    }

    /// Notes that a fast registration is being posted, and tells whether the region was free.
    #[inline]
    pub(crate) fn mark_registered(&self) -> bool {
        self.stag.mark_registered()
    }

    /// Returns the number of pages for the next fast registration.
    #[inline]
    pub(crate) fn page_count(&self) -> usize {
        self.pages.as_ref().map_or(0, |list| list.len.load(Relaxed))
    }

    /// Returns those pages' big-endian addresses, padded with zeros to a multiple of four, and the
    /// DMA address of that list.
    #[inline]
    pub(crate) fn page_list(&self) -> Option<(&[Atomic<u64>], u64)> {
        let addresses = &self.pages.as_ref()?.addresses;
        let padded = self.page_count().next_multiple_of(4);
        Some((addresses.words().get(..padded)?, addresses.address()))
    }

    pub(crate) fn for_dma(hw: &Hw, regions: &Regions, pd: u32, access: Access) -> Result<Self> {
        let region = Region {
            registered: true,
            pd,
            rights: rights(access),
            windows: access.window_bind(),
            length: u64::MAX,
            ..Region::default()
        };
        let stag = Stag::new(hw, regions, region, Backing::Everything)?;
        Ok(Self { stag, pages: None })
    }

    pub(crate) fn for_user(
        hw: &Hw,
        regions: &Regions,
        pd: u32,
        memory: &UserMemory<'_>,
    ) -> Result<Self> {
        let longest = match hw.adapter.info().chip {
            Chip::T4 | Chip::T5 => (8 << 30) - 1,
            Chip::T6 => u64::MAX - 1,
        };
        if hw.exceeds("the most bytes of a region", memory.length, longest)
            || memory.start.checked_add(memory.length).is_none()
        {
            return Err(EINVAL);
        }
        let mut region = Region {
            registered: true,
            pd,
            rights: rights(memory.access),
            windows: memory.access.window_bind(),
            page_order: const { PAGE_SHIFT.to_le_bytes()[0] as u32 - MIN_PAGE_SHIFT },
            iova: memory.iova,
            length: memory.length,
            ..Region::default()
        };
        // The table cannot say "empty"; a region that allows nothing is as good.
        if memory.length == 0 {
            (region.rights, region.length) = (Rights::default(), u64::MAX);
        }
        let pinned = memory.pin().map_err(|_| ENOMEM)?;
        let stag = Stag::new(hw, regions, region, Backing::User(pinned))?;
        Ok(Self { stag, pages: None })
    }

    pub(crate) fn for_fast_registration(
        hw: &Hw,
        regions: &Regions,
        pd: u32,
        max_pages: u32,
    ) -> Result<Self> {
        if hw.exceeds(
            "max_fast_reg_page_list_len",
            max_pages,
            max_fast_pages(hw.adapter.info()),
        ) {
            return Err(EINVAL);
        }
        let capacity = max_pages as usize;
        let addresses =
            (hw.adapter).dma_buffer(capacity.checked_mul(8).ok_or(EINVAL)?, Payer::Kernel)?;
        let addresses = Arc::new(addresses, GFP_KERNEL)?;
        let region = Region {
            pd,
            ..Region::default()
        };
        let backing = Backing::Later {
            pages: capacity,
            _list: addresses.clone(),
        };
        Ok(Self {
            stag: Stag::new(hw, regions, region, backing)?,
            pages: Some(PageList {
                addresses,
                len: Atomic::new(0),
                capacity,
            }),
        })
    }

    pub(crate) fn stag(&self) -> u32 {
        self.stag.get()
    }

    pub(crate) fn clear_pages(&self) {
        if let Some(list) = &self.pages {
            list.len.store(0, Relaxed);
        }
    }

    pub(crate) fn add_page(&self, address: u64) -> Result {
        let list = self.pages.as_ref().ok_or(EINVAL)?;
        let index = list.len.load(Relaxed);
        if index >= list.capacity {
            return Err(ENOMEM);
        }
        let len = index.checked_add(1).ok_or(ENOMEM)?;
        let words = list.addresses.words().get(index..len.next_multiple_of(4));
        let (slot, padding) = words.and_then(<[_]>::split_first).ok_or(ENOMEM)?;
        slot.store(address.to_be(), Relaxed);
        padding.iter().for_each(|word| word.store(0, Relaxed));
        list.len.store(len, Relaxed);
        Ok(())
    }

    pub(crate) fn deregister(self, hw: &Hw) {
        self.stag.release(hw);
    }

    pub(crate) fn describe(&self, hw: &Hw, details: &mut DriverDetails) -> Result {
        let stag = self.stag.get();
        let Ok(region) = read_back(hw, stag) else {
            return Ok(());
        };
        details.u32_hex(c"idx", stag >> 8)?;
        details.u32(c"valid", region.valid.into())?;
        details.u32_hex(c"key", stag & 0xff)?;
        details.u32(c"state", region.registered.into())?;
        details.u32(c"pdid", region.pd)?;
        details.u32_hex(c"perm", region.rights.bits().into())?;
        details.u32(c"ps", region.page_order)?;
        details.u64(c"len", region.length)?;
        details.u32_hex(c"pbl_addr", region.page_list)
    }
}
