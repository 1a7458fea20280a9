// SPDX-License-Identifier: GPL-2.0

//! Memory that the kernel shares with a device, with userspace, or with both.
//!
//! Nothing here takes a lock. Pages are read and written in any context, by volatile accesses.

use core::{
    ops::Deref,
    ptr::{
        self,
        NonNull, //
    },
    slice, //
};
use kernel::{
    alloc::flags::__GFP_ZERO,
    mm::virt::VmaNew,
    page::{
        Page,
        PAGE_SIZE, //
    },
    pci,
    prelude::*,
    sync::Arc, //
};
use zerocopy::{
    FromBytes,
    IntoBytes, //
};

/// Eight bytes of [`Pages`]. An access through a slice of words checks only the index, and not the
/// alignment, which makes it cheaper than [`Pages::read`].
#[repr(transparent)]
pub struct Word(core::cell::UnsafeCell<u64>);

impl Word {
    /// Reads the word.
    #[inline]
    pub fn get(&self) -> u64 {
        // SAFETY: The reference makes the place valid, and any bytes are a `u64`.
        unsafe { self.0.get().read_volatile() }
    }

    /// Writes the word.
    #[inline]
    pub fn set(&self, value: u64) {
        // SAFETY: The reference makes the place valid, and the `UnsafeCell` permits writing to it.
        unsafe { self.0.get().write_volatile(value) }
    }
}

/// Pages that a device or a user may write at any time. Their owner gives out only references to
/// this type.
///
/// No reference to their bytes is ever made: values are copied in and out.
///
/// # Invariants
///
/// `start` is `len` initialised bytes, valid while this can be used. Both are whole pages.
pub struct Pages {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: The pages belong to no task.
unsafe impl Send for Pages {}
// SAFETY: All accesses are volatile or atomic, and are of types that any bytes are valid for.
unsafe impl Sync for Pages {}

impl Pages {
    /// Describes the `len` bytes at `start`.
    ///
    /// # Safety
    ///
    /// The arguments satisfy the type's invariants.
    pub(crate) unsafe fn new(start: NonNull<u8>, len: usize) -> Self {
        Self { start, len }
    }

    /// Returns where the pages start.
    pub fn as_ptr(&self) -> *mut u8 {
        self.start.as_ptr()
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

    /// Returns the pages as words that are read and written as [`Pages::read`] does.
    #[inline]
    pub fn words(&self) -> &[Word] {
        // SAFETY: The pages are aligned and initialised, and a `Word` is laid out as a `u64` that
        // others may change.
        unsafe { slice::from_raw_parts(self.start.as_ptr().cast(), self.len / 8) }
    }
}

/// One page for users to map. Each mapping holds a reference to the page, and so may outlive this
/// value and the module.
pub struct SharedPage {
    bytes: Pages,
    page: Page,
}

impl SharedPage {
    /// Allocates a page of zeros.
    pub fn zeroed() -> Result<Arc<Self>> {
        let page = Page::alloc_page(GFP_KERNEL | __GFP_ZERO)?;
        // SAFETY: The page is valid.
        let start = NonNull::new(unsafe { sys::page_address(page.as_ptr()) }).ok_or(ENOMEM)?;
        // SAFETY: That is a page of zeros in the linear map, which is kept beside `bytes`.
        let bytes = unsafe { Pages::new(start.cast(), PAGE_SIZE) };
        Ok(Arc::new(Self { bytes, page }, GFP_KERNEL)?)
    }

    /// Puts a reference to the page at the start of `vma`, which must be for reading only.
    pub fn map_read_only(&self, vma: &VmaNew) -> Result {
        vma.try_clear_maywrite().map_err(|_| EPERM)?;
        vma.try_clear_mayexec().map_err(|_| EPERM)?;
        vma.set_dontexpand();
        vma.set_mixedmap().vm_insert_page(vma.start(), &self.page)
    }
}

impl Deref for SharedPage {
    type Target = Pages;

    fn deref(&self) -> &Pages {
        &self.bytes
    }
}

/// The bus addresses of a PCI device's memory BAR.
pub struct Bar(core::ops::Range<u64>);

impl Bar {
    /// Looks up BAR number `index`.
    pub fn new(device: &pci::Device, index: usize) -> Result<Self> {
        // SAFETY: A `pci::Device` is a transparent wrapper of a valid `pci_dev`, whose resources
        // are assigned before any driver sees it.
        let all = unsafe { &(*ptr::from_ref(device).cast::<sys::pci_dev>()).resource };
        let bar = all.get(index).ok_or(EINVAL)?;
        if bar.flags & sys::IORESOURCE_MEM as c_ulong == 0 {
            return Err(ENODEV);
        }
        Ok(Self(bar.start..bar.end.checked_add(1).ok_or(EINVAL)?))
    }

    /// Returns the first address.
    pub fn start(&self) -> u64 {
        self.0.start
    }

    /// Returns the size in bytes.
    pub fn size(&self) -> u64 {
        self.0.end.abs_diff(self.0.start)
    }

    /// Takes `len` bytes at `offset`, both in whole pages.
    pub fn range(&self, offset: u64, len: usize, caching: Caching) -> Result<IoRange> {
        let start = self.0.start.checked_add(offset).ok_or(EINVAL)?;
        let end = start.checked_add(len as u64).ok_or(EINVAL)?;
        let start = usize::try_from(start)?;
        if end > self.0.end || start % PAGE_SIZE != 0 || len % PAGE_SIZE != 0 {
            return Err(EINVAL);
        }
        // INVARIANT: The range has just been checked against the BAR.
        Ok(IoRange {
            pfn: start / PAGE_SIZE,
            len,
            caching,
        })
    }
}

/// How the processor treats accesses to a mapping of a BAR.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caching {
    /// Each access reaches the device by itself, and in order.
    Uncached,
    /// Writes may be combined and reordered.
    WriteCombining,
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
    caching: Caching,
}

impl IoRange {
    /// Returns the frame number of the first page.
    pub fn pfn(&self) -> usize {
        self.pfn
    }

    /// Returns the size in bytes.
    pub fn size(&self) -> usize {
        self.len
    }

    /// Returns how the pages are to be mapped.
    pub fn caching(&self) -> Caching {
        self.caching
    }
}
