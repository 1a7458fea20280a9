// SPDX-License-Identifier: GPL-2.0

//! Memory of a process, pinned and mapped for DMA.

use crate::types::Access;
use core::{
    marker::PhantomData,
    ptr::NonNull, //
};
use kernel::{
    device::Device,
    error::from_err_ptr,
    page::PAGE_SIZE,
    prelude::*,
    sync::aref::ARef, //
};

/// Pinned memory. Dropping it unmaps and unpins the pages, and may sleep.
///
/// # Invariants
///
/// `raw` is ours to release. `_devices` are the RDMA device and the DMA device that it points to.
pub struct Umem {
    raw: NonNull<sys::ib_umem>,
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
        let (start, length) = (start.try_into()?, length.try_into()?);

        // SAFETY: By the safety requirements all three devices are valid.
        let (devices, raw) = unsafe {
            let devices = [sys::ib_device_dev(device), (*device).dma_device];
            (
                devices.map(|dev| Device::get_device(dev)),
                sys::ib_umem_get_va(device, start, length, access.0),
            )
        };
        // INVARIANT: The call has given us `raw`.
        Ok(Self {
            raw: NonNull::new(from_err_ptr(raw)?).ok_or(ENOMEM)?,
            _devices: devices,
        })
    }

    /// The DMA address of each page that the memory touches, in order.
    pub fn pages(&self) -> PageAddresses<'_> {
        let mut iter = sys::ib_block_iter::default();

        // SAFETY: `raw` is valid by the type's invariants, and neither function changes it.
        let left = unsafe {
            sys::rdma_umem_block_iter_start(&mut iter, self.raw.as_ptr(), PAGE_SIZE);
            sys::ib_umem_num_dma_blocks(self.raw.as_ptr(), PAGE_SIZE)
        };
        // INVARIANT: Started above, on the memory that the result borrows.
        PageAddresses {
            iter,
            left,
            _umem: PhantomData,
        }
    }
}

impl Drop for Umem {
    fn drop(&mut self) {
        // SAFETY: By the type's invariants `raw` is ours, and its devices are still allocated.
        unsafe { sys::ib_umem_release(self.raw.as_ptr()) };
    }
}

/// See [`Umem::pages`].
///
/// # Invariants
///
/// `iter` was started on the borrowed memory.
pub struct PageAddresses<'a> {
    iter: sys::ib_block_iter,
    left: usize,
    _umem: PhantomData<&'a Umem>,
}

impl Iterator for PageAddresses<'_> {
    type Item = u64;

    fn next(&mut self) -> Option<u64> {
        let mut address = 0;

        self.left = self.left.checked_sub(1)?;
        // SAFETY: By the type's invariants `iter` walks a scatter list that is still there.
        unsafe { sys::rdma_umem_block_iter_next(&mut self.iter, &mut address) }.then_some(address)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for PageAddresses<'_> {}
