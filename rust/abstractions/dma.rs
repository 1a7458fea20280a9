// SPDX-License-Identifier: GPL-2.0

//! Coherent DMA memory.
//!
//! [`kernel::dma::Coherent`] cannot serve: it cannot be mapped to a user, and it frees its memory
//! through the device even when the device's driver, which is not this module, has gone.
//!
//! C header: [`include/linux/dma-mapping.h`](srctree/include/linux/dma-mapping.h)

mod ballast;

use self::ballast::Ballast;
use crate::{
    gate::Gate,
    pages::Pages, //
};
use core::{
    mem::{
        self,
        ManuallyDrop, //
    },
    ops::Deref,
    ptr::{
        self,
        NonNull, //
    }, //
};
use kernel::{
    device::Device,
    devres,
    error::to_result,
    mm::virt::VmaNew,
    prelude::*,
    sync::Arc,
    warn_on, //
};

/// Whose memory a buffer counts as.
#[derive(Clone, Copy)]
pub enum Payer {
    /// Nobody's.
    Kernel,
    /// That of the calling task's memory cgroup, whose limit gives `ENOMEM` and kills nothing.
    User,
}

/// A device, for as long as it is bound to a driver that has set it up for DMA.
///
/// # Invariants
///
/// What the gate gives out is such a device.
#[derive(Clone)]
pub struct DmaDevice(Arc<Gate<sys::device>>);

/// Revokes a device when it is dropped.
struct Revoker(DmaDevice);

impl Drop for Revoker {
    fn drop(&mut self) {
        self.0.revoke();
    }
}

impl DmaDevice {
    /// For the device's own driver. It is revoked when that is unbound.
    pub fn of(device: &Device<kernel::device::Bound>) -> Result<Self> {
        // SAFETY: A `Device` is a transparent wrapper. It is bound now, and before it is unbound
        // its managed resources are dropped. If registering fails, that drops the revoker at once.
        let this = unsafe { Self::new(ptr::from_ref(device).cast_mut().cast()) }?;
        devres::register::<_, Error>(device, Ok(Revoker(this.clone())), GFP_KERNEL)?;
        Ok(this)
    }

    /// For a device that another driver lends.
    ///
    /// # Safety
    ///
    /// `device` stays bound and set up for DMA until [`Self::revoke`] has returned, or until this
    /// value and all that came from it are gone.
    pub unsafe fn new(device: *mut sys::device) -> Result<Self> {
        let gate = Gate::allocate()?;
        // SAFETY: By the caller's promise; `revoke` closes the gate.
        unsafe { gate.open(device) };
        // INVARIANT: Likewise.
        Ok(Self(gate))
    }

    /// Ends all use of the device, and sleeps until the last one under way has finished.
    pub fn revoke(&self) {
        self.0.close();
    }

    /// Allocates at least `len` bytes of zeros, on the device's NUMA node if there is room.
    pub fn allocate(&self, len: usize, payer: Payer) -> Result<DmaBuffer> {
        let len = kernel::page::page_align(len.max(1)).ok_or(ENOMEM)?;
        let gfp = match payer {
            Payer::Kernel => sys::GFP_KERNEL,
            Payer::User => sys::GFP_CHARGED_OR_FAIL,
        };
        let mut address = 0;
        // SAFETY: By the invariant the device can do DMA.
        let start = self.0.with(|device| unsafe {
            sys::dma_alloc_attrs(device, len, &mut address, gfp | sys::__GFP_NOWARN, 0)
        });
        let start = NonNull::new(start.ok_or(ENODEV)?.cast()).ok_or(ENOMEM)?;
        // INVARIANT: It has just been allocated.
        let mut buffer = DmaBuffer {
            // SAFETY: The DMA API returns whole pages of zeros. Only `drop` frees them.
            pages: unsafe { Pages::new(start, len) },
            device: self.clone(),
            address,
            _ballast: Ballast::default(),
        };
        if matches!(payer, Payer::User) {
            buffer._ballast = Ballast::for_memory(&buffer.pages)?;
        }
        Ok(buffer)
    }
}

/// [`Pages`] that a device can read and write, coherently with the processors.
///
/// Dropping it may sleep. It must be dropped before its device goes, or else it is leaked: the
/// IOMMU's domain may by then be gone, or be another driver's.
///
/// # Invariants
///
/// `pages` and `address` are a coherent allocation for `device`, which this value owns.
pub struct DmaBuffer {
    pages: Pages,
    device: DmaDevice,
    address: sys::dma_addr_t,
    _ballast: Ballast,
}

impl DmaBuffer {
    /// Returns the address at which the device sees the pages.
    #[inline]
    pub fn address(&self) -> u64 {
        self.address
    }

    /// Fills `vma` with the pages from its offset on. A failure leaves it empty.
    ///
    /// # Safety
    ///
    /// The buffer is not dropped while any process has a page table entry that came from this.
    pub unsafe fn map_into(&self, vma: &VmaNew) -> Result {
        let (start, len) = (self.pages.as_ptr().cast(), self.pages.len());
        // SAFETY: By the invariants this is an allocation for the device. The function refuses an
        // area that reaches beyond it.
        let mapped = self.device.0.with(|device| unsafe {
            sys::dma_mmap_attrs(device, vma.as_ptr(), start, self.address, len, 0)
        });
        // SAFETY: The area is being set up, so its address space is locked.
        to_result(mapped.ok_or(ENODEV)?).inspect_err(|_| unsafe {
            let size = vma.end().wrapping_sub(vma.start());
            sys::zap_special_vma_range(vma.as_ptr(), vma.start(), size)
        })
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
        // Freeing sleeps only on some hosts. This finds a wrong caller on all.
        kernel::task::might_sleep();
        let (start, len) = (self.pages.as_ptr().cast(), self.pages.len());
        // SAFETY: By the invariants this is our allocation for the device, and `map_into` demands
        // that no user has it mapped.
        let freed = self.device.0.with(|device| unsafe {
            sys::dma_free_attrs(device, len, start, self.address, 0);
        });
        warn_on!(freed.is_none());
    }
}

/// Memory, and whatever else a device has been told of and may be using.
///
/// No path that forgets to stop the device can free it: dropping this leaks it, with a warning.
///
/// # Examples
///
/// ```
/// # use abstractions::dma::{DmaBuffer, InUse};
/// fn end(ring: InUse<DmaBuffer>, stop: impl FnOnce(u64) -> Result) -> Result {
///     stop(ring.address())?;
///     drop(ring.into_inner());
///     Ok(())
/// }
/// ```
pub struct InUse<T>(ManuallyDrop<T>, Alarm);

struct Alarm;

impl Drop for Alarm {
    fn drop(&mut self) {
        warn_on!(true);
    }
}

impl<T> InUse<T> {
    /// To be called before the device is told.
    pub fn new(held: T) -> Self {
        Self(ManuallyDrop::new(held), Alarm)
    }

    /// For whoever has seen the device refuse it or let go of it, or keeps it until then.
    pub fn into_inner(self) -> T {
        mem::forget(self.1);
        ManuallyDrop::into_inner(self.0)
    }
}

impl<T> Deref for InUse<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}
