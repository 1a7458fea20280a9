// SPDX-License-Identifier: GPL-2.0

//! Memory of a process, pinned and mapped for DMA. Pinning and unpinning need process context.

use crate::types::Access;
use abstractions::compat::rdma::best_page_size;
use core::ptr::NonNull;
use kernel::{
    device::Device,
    error::from_err_ptr,
    page::PAGE_SIZE,
    prelude::*,
    sync::aref::ARef,
    warn_on, //
};

/// Pinned memory. Dropping it unmaps and unpins the pages, and may sleep.
///
/// # Invariants
///
/// `raw` is ours to release. `_devices` are the RDMA device and the DMA device that it points to.
/// `page_size` is the host's, or one that the core has found to suit `raw`.
pub struct Umem {
    raw: NonNull<sys::ib_umem>,
    page_size: usize,
    _devices: [ARef<Device>; 2],
}

// SAFETY: An `ib_umem` records its process, so any thread may release it.
unsafe impl Send for Umem {}
// SAFETY: Shared references only read it.
unsafe impl Sync for Umem {}

impl Umem {
    /// Pins memory of the current process.
    ///
    /// # Safety
    ///
    /// `device` is a valid RDMA device with a DMA device, running a command of this process.
    pub(crate) unsafe fn new(
        device: *mut sys::ib_device,
        start: u64,
        length: u64,
        access: Access,
    ) -> Result<Self> {
        let start = start.try_into()?;
        let length = length.try_into()?;
        // SAFETY: By the safety requirements the device is valid, and runs this process's command.
        let raw = unsafe { sys::ib_umem_get_va(device, start, length, access.0) };
        // SAFETY: By the safety requirements the RDMA device and its DMA device are valid.
        let devices = unsafe {
            [sys::ib_device_dev(device), (*device).dma_device].map(|dev| Device::get_device(dev))
        };
        // INVARIANT: The call has given us `raw`.
        Ok(Self {
            raw: NonNull::new(from_err_ptr(raw)?).ok_or(ENOMEM)?,
            page_size: PAGE_SIZE,
            _devices: devices,
        })
    }

    /// Makes [`Self::pages`] count in pages of `size` bytes, if the memory allows that when its
    /// first byte is named `iova`. Huge pages do, and so may addresses that an IOMMU has joined.
    pub fn prefer_page_size(&mut self, size: usize, iova: u64) {
        let sizes = PAGE_SIZE | (size & !(PAGE_SIZE - 1));
        // SAFETY: `raw` is valid by the type's invariants, and nobody else is reading it.
        let best = unsafe { best_page_size(self.raw.as_ptr(), sizes, iova) };
        // INVARIANT: The core returns one of the sizes that suits the memory, or 0.
        self.page_size = best.max(PAGE_SIZE);
    }

    /// The size of the pages of [`Self::pages`]: a power of two.
    pub fn page_size(&self) -> usize {
        self.page_size
    }

    /// The DMA address of each page that the memory touches, in order.
    pub fn pages(&self) -> impl ExactSizeIterator<Item = u64> + '_ {
        let mut iter = sys::ib_block_iter::default();
        let mut address = 0;
        // SAFETY: `raw` is valid by the type's invariants, and neither function changes it.
        let count = unsafe {
            sys::rdma_umem_block_iter_start(&mut iter, self.raw.as_ptr(), self.page_size);
            sys::ib_umem_num_dma_blocks(self.raw.as_ptr(), self.page_size)
        };
        (0..count).map(move |_| {
            // SAFETY: `iter` walks the scatter list of the memory that the result borrows.
            let found = unsafe { sys::rdma_umem_block_iter_next(&mut iter, &mut address) };
            warn_on!(!found);
            address
        })
    }
}

impl Drop for Umem {
    fn drop(&mut self) {
        // SAFETY: By the type's invariants `raw` is ours, and its devices are still allocated.
        unsafe { sys::ib_umem_release(self.raw.as_ptr()) };
    }
}
