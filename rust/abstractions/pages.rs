// SPDX-License-Identifier: GPL-2.0

//! Memory that the kernel shares with a device, with userspace, or with both.
//!
//! [`kernel::dma::Coherent`] cannot serve for rings: its memory goes when the driver frees it,
//! whoever has it mapped. These pages are counted one by one, so that a user's mapping stays valid
//! after the queue, the device and the module have gone.

use core::{cell::UnsafeCell, ops::Deref, ptr::NonNull, slice};
use kernel::{
    device::Device,
    error::to_result,
    mm::virt::VmaNew,
    page::PAGE_SIZE,
    prelude::*,
    sync::{aref::ARef, atomic::Atomic, Arc},
};

/// Eight bytes of [`Pages`]. A slice of them needs one check of an index, and none of alignment.
#[repr(transparent)]
pub struct Word(UnsafeCell<u64>);

impl Word {
    /// Reads it.
    #[inline]
    pub fn get(&self) -> u64 {
        // SAFETY: The reference makes the place valid, and any bytes are a `u64`.
        unsafe { self.0.get().read_volatile() }
    }

    /// Writes it.
    #[inline]
    pub fn set(&self, value: u64) {
        // SAFETY: The reference makes the place valid, and nobody takes it to be constant.
        unsafe { self.0.get().write_volatile(value) }
    }
}

/// Physically contiguous pages, which others may write at any time.
///
/// No reference to their bytes is ever made: values are copied in and out.
///
/// # Invariants
///
/// `start` is `len` initialised bytes from `alloc_pages_exact`, owned by this value. `len` is a
/// multiple of the page size, and is not 0.
pub struct Pages {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: The pages belong to no task.
unsafe impl Send for Pages {}
// SAFETY: All accesses are volatile or atomic, and are of types that any bytes are valid for.
unsafe impl Sync for Pages {}

impl Pages {
    /// Allocates at least `len` bytes of zeros.
    pub fn zeroed(len: usize) -> Result<Arc<Self>> {
        let len = len.max(1).checked_next_multiple_of(PAGE_SIZE);
        let len = len.ok_or(ENOMEM)?;
        // SAFETY: The function has no requirements.
        let start = NonNull::new(unsafe { sys::alloc_zeroed_pages(len) }).ok_or(ENOMEM)?;
        // INVARIANT: They have just been allocated and zeroed.
        let start = start.cast();
        Ok(Arc::new(Self { start, len }, GFP_KERNEL)?)
    }

    /// Returns the size in bytes: a whole number of pages.
    #[expect(clippy::len_without_is_empty)]
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Returns where a `T` at `offset` is, if it is aligned and lies within the pages.
    #[inline]
    fn place<T>(&self, offset: usize) -> Option<*mut T> {
        let fits = offset <= self.len.checked_sub(size_of::<T>())?;
        let place = self.start.as_ptr().wrapping_add(offset).cast::<T>();
        (fits && place.is_aligned()).then_some(place)
    }

    /// Reads the `T` at `offset`; `None` if that is misaligned or out of bounds.
    #[inline]
    pub fn read<T: FromBytes>(&self, offset: usize) -> Option<T> {
        let place = self.place::<T>(offset)?;
        // SAFETY: The place is aligned and within the pages, and any bytes are a valid `T`.
        Some(unsafe { place.read_volatile() })
    }

    /// Writes `value` at `offset`; `None` if that is misaligned or out of bounds.
    #[inline]
    pub fn write<T: IntoBytes>(&self, offset: usize, value: T) -> Option<()> {
        let place = self.place::<T>(offset)?;
        // SAFETY: The place is aligned and within the pages. `T` has no padding, so they stay
        // initialised.
        unsafe { place.write_volatile(value) };
        Some(())
    }

    /// Returns the pages as 64-bit words.
    #[inline]
    pub fn words(&self) -> &[Atomic<u64>] {
        // SAFETY: The pages are aligned and initialised, and `Atomic<u64>` is laid out as a `u64`
        // that others may change.
        unsafe { slice::from_raw_parts(self.start.as_ptr().cast(), self.len / 8) }
    }

    /// Returns the pages as words that are read and written as [`Pages::read`] does.
    #[inline]
    pub fn cells(&self) -> &[Word] {
        // SAFETY: The pages are aligned and initialised, and a `Word` is laid out as a `u64` that
        // others may change.
        unsafe { slice::from_raw_parts(self.start.as_ptr().cast(), self.len / 8) }
    }

    /// Fills `vma`, which may not be longer than the pages, with references to them.
    pub(crate) fn map_into(&self, vma: &VmaNew) -> Result {
        let size = vma.end().saturating_sub(vma.start());
        if size > self.len {
            return Err(EINVAL);
        }
        vma.set_dontexpand();
        vma.set_mixedmap();
        for offset in (0..size).step_by(PAGE_SIZE) {
            // SAFETY: `offset` is within both the pages and the area, which is still being set up.
            // `alloc_pages_exact` gives each page a count of its own for the mapping to take.
            to_result(unsafe {
                let page = sys::virt_to_page(self.start.as_ptr().add(offset).cast());
                sys::vm_insert_page(vma.as_ptr(), vma.start().wrapping_add(offset), page)
            })?;
        }
        Ok(())
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: By the invariant, we own this allocation. Mappings have references of their own.
        unsafe { sys::free_pages_exact(self.start.as_ptr().cast(), self.len) }
    }
}

/// [`Pages`] that a device can read and write, coherently with the processors.
///
/// # Invariants
///
/// `pages` are mapped for `device` at `address`, by this value.
pub struct DmaBuffer {
    pages: Arc<Pages>,
    device: ARef<Device>,
    address: sys::dma_addr_t,
}

impl DmaBuffer {
    /// Allocates and maps at least `len` bytes of zeros.
    ///
    /// # Safety
    ///
    /// `device` is bound to a driver that has set it up for DMA.
    pub(crate) unsafe fn new(device: *mut sys::device, len: usize) -> Result<Self> {
        let pages = Pages::zeroed(len)?;
        let mut address = 0;
        // SAFETY: The device can do DMA, and the pages are contiguous and in the linear map.
        to_result(unsafe {
            sys::dma_map_coherently(device, pages.start.as_ptr().cast(), pages.len, &mut address)
        })?;
        // INVARIANT: They have just been mapped.
        Ok(Self {
            pages,
            // SAFETY: A bound device is valid.
            device: unsafe { Device::get_device(device) },
            address,
        })
    }

    /// Returns the pages, which can outlive the device's access to them.
    pub fn pages(&self) -> &Arc<Pages> {
        &self.pages
    }

    /// Returns the address at which the device sees the pages.
    pub fn address(&self) -> u64 {
        self.address
    }
}

impl Deref for DmaBuffer {
    type Target = Pages;

    #[inline]
    fn deref(&self) -> &Pages {
        &self.pages
    }
}

impl Drop for DmaBuffer {
    fn drop(&mut self) {
        // `Device` is a transparent wrapper.
        let device = core::ptr::from_ref::<Device>(&self.device)
            .cast_mut()
            .cast();
        // SAFETY: By the invariant, exactly this is mapped for the device.
        unsafe { sys::dma_unmap_coherently(device, self.address, self.pages.len) }
    }
}

/// Pages of a device's BAR that are fit to be mapped to a user.
///
/// # Invariants
///
/// `len` bytes from page `pfn` lie within a memory BAR.
#[derive(Clone, Copy)]
pub struct IoRange {
    pfn: usize,
    len: usize,
    write_combining: bool,
}

impl IoRange {
    /// Takes `len` bytes at `offset`, both in whole pages, from the memory BAR `bar`.
    pub(crate) fn of_bar(
        bar: &core::ops::Range<u64>,
        offset: u64,
        len: usize,
        write_combining: bool,
    ) -> Result<Self> {
        let start = bar.start.checked_add(offset).ok_or(EINVAL)?;
        let end = start.checked_add(len as u64).ok_or(EINVAL)?;
        let start = usize::try_from(start)?;
        if end > bar.end || start % PAGE_SIZE != 0 || len % PAGE_SIZE != 0 {
            return Err(EINVAL);
        }
        // INVARIANT: Checked above.
        Ok(Self {
            pfn: start / PAGE_SIZE,
            len,
            write_combining,
        })
    }

    pub(crate) fn pfn(&self) -> usize {
        self.pfn
    }

    /// Returns the size in bytes.
    #[expect(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn write_combining(&self) -> bool {
        self.write_combining
    }
}
