// SPDX-License-Identifier: GPL-2.0

//! Coherent DMA memory.
//!
//! Allocating and freeing may sleep. Reading and writing the memory is possible in any context.
//!
//! [`kernel::dma::Coherent`] cannot serve: it cannot be mapped to a user, and it frees its memory
//! through the device even when the device's driver, which is not this module, has gone.
//!
//! C header: [`include/linux/dma-mapping.h`](srctree/include/linux/dma-mapping.h)

mod ballast;

use self::ballast::Ballast;
use crate::{
    pages::Pages,
    revocable::RevocablePtr, //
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

/// Who is charged for the memory of a buffer.
#[derive(Clone, Copy)]
pub enum Payer {
    /// No memory cgroup is charged.
    Kernel,
    /// The calling task's memory cgroup is charged. At its limit the allocation fails with
    /// `ENOMEM`, and no task is killed.
    User,
}

/// A device, for as long as it is bound to a driver that has set it up for DMA.
///
/// # Invariants
///
/// While the pointer can be accessed, it points to such a device.
#[derive(Clone)]
pub struct DmaDevice(Arc<RevocablePtr<sys::device>>);

/// Revokes a device when it is dropped.
struct Revoker(DmaDevice);

impl Drop for Revoker {
    fn drop(&mut self) {
        self.0.revoke();
    }
}

impl DmaDevice {
    /// Creates the handle for the device's own driver. It is revoked when that driver is unbound.
    pub fn of(device: &Device<kernel::device::Bound>) -> Result<Self> {
        // SAFETY: A `Device` is a transparent wrapper. It is bound now, and before it is unbound
        // its managed resources are dropped. If registering fails, that drops the revoker at once.
        let this = unsafe { Self::new(ptr::from_ref(device).cast_mut().cast()) }?;
        devres::register::<_, Error>(device, Ok(Revoker(this.clone())), GFP_KERNEL)?;
        Ok(this)
    }

    /// Creates the handle for a device that is bound to another driver.
    ///
    /// # Safety
    ///
    /// `device` stays bound and set up for DMA until [`Self::revoke`] has returned, or until this
    /// value and all that came from it are gone.
    pub unsafe fn new(device: *mut sys::device) -> Result<Self> {
        let pointer = RevocablePtr::allocate()?;
        // SAFETY: The caller keeps the device valid until `revoke` has revoked the pointer.
        unsafe { pointer.publish(device) };
        // INVARIANT: The caller also keeps the device bound and set up for DMA until then.
        Ok(Self(pointer))
    }

    /// Ends all use of the device, and sleeps until the last one under way has finished.
    pub fn revoke(&self) {
        self.0.revoke();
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
        let start = self.0.try_access_with(|device| unsafe {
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
        let start = self.pages.as_ptr().cast();
        let len = self.pages.len();
        // SAFETY: By the invariants this is an allocation for the device. The function refuses an
        // area that reaches beyond it.
        let mapped = self.device.0.try_access_with(|device| unsafe {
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
        // Freeing really sleeps only on some hosts. This check finds a caller in atomic context on
        // all of them.
        kernel::task::might_sleep();
        let start = self.pages.as_ptr().cast();
        let len = self.pages.len();
        // SAFETY: By the invariants this is our allocation for the device, and `map_into` demands
        // that no user has it mapped.
        let freed = self.device.0.try_access_with(|device| unsafe {
            sys::dma_free_attrs(device, len, start, self.address, 0);
        });
        warn_on!(freed.is_none());
    }
}

/// Memory, and whatever else a device has been told of and may be using.
///
/// Dropping this leaks the contents, with a warning. So a path that forgets to stop the device
/// cannot free memory that the device still writes to.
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
pub struct InUse<T> {
    contents: ManuallyDrop<T>,
    warning: WarnOnDrop,
}

struct WarnOnDrop;

impl Drop for WarnOnDrop {
    fn drop(&mut self) {
        warn_on!(true);
    }
}

impl<T> InUse<T> {
    /// Wraps `contents`. Call this before the device is told of them.
    pub fn new(contents: T) -> Self {
        Self {
            contents: ManuallyDrop::new(contents),
            warning: WarnOnDrop,
        }
    }

    /// Unwraps the contents. The caller has seen the device refuse them or stop using them, or
    /// else keeps them until it does.
    pub fn into_inner(self) -> T {
        mem::forget(self.warning);
        ManuallyDrop::into_inner(self.contents)
    }
}

impl<T> Deref for InUse<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.contents
    }
}
