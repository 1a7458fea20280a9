// SPDX-License-Identifier: GPL-2.0

//! Memory regions. Filling the page list of a fast registration works in any context, and the rest
//! needs process context.

use crate::{
    types::{
        Access,
        DriverDetails,
        Objects, //
    },
    user::Umem, //
};
use abstractions::compat::errors::EOPNOTSUPP;
use core::marker::PhantomData;
use kernel::{
    prelude::*,
    types::Opaque, //
};

/// Memory that a process wants registered.
///
/// # Examples
///
/// ```
/// # use rdma::{mr::UserMemory, user::Umem};
/// fn load(memory: &UserMemory<'_>, table: &mut KVec<u64>) -> Result<Umem> {
///     let pinned = memory.pin()?;
///     for address in pinned.pages() {
///         table.push(address, GFP_KERNEL)?;
///     }
///     Ok(pinned)
/// }
/// ```
///
/// # Invariants
///
/// `device` has a DMA device, and is running the process's command on this thread for all of `'a`.
pub struct UserMemory<'a> {
    /// Where it starts in the process.
    pub start: u64,
    /// Its size in bytes.
    pub length: u64,
    /// The address by which work requests will name its first byte.
    pub iova: u64,
    /// What may be done with it.
    pub access: Access,
    pub(crate) device: *mut sys::ib_device,
    pub(crate) _command: PhantomData<&'a ()>,
}

impl UserMemory<'_> {
    /// Pins the memory and maps it for DMA.
    pub fn pin(&self) -> Result<Umem> {
        // SAFETY: By the type's invariants.
        unsafe { Umem::new(self.device, self.start, self.length, self.access) }
    }
}

/// The driver's memory region. A device with no parent has only those that cover all addresses.
///
/// # Examples
///
/// ```
/// # use rdma::{mr::MemoryRegion, Access, Objects};
/// struct LocalOnly;
///
/// #[vtable]
/// impl<D: Objects> MemoryRegion<D> for LocalOnly {
///     fn for_dma(_: &D::Pd, access: Access) -> Result<Self> {
///         let remote = access.remote_read() || access.remote_write();
///         (!remote).then_some(Self).ok_or(EINVAL)
///     }
///     fn lkey(&self) -> u32 { 1 }
///     fn rkey(&self) -> u32 { 0 }
/// }
/// ```
#[vtable]
pub trait MemoryRegion<D: Objects>: Send + Sync + Sized {
    /// Creates a region that covers all DMA addresses, for a consumer in the kernel.
    fn for_dma(pd: &D::Pd, access: Access) -> Result<Self>;

    /// Registers memory of a process.
    fn for_user(_pd: &D::Pd, _memory: &UserMemory<'_>) -> Result<Self> {
        Err(EOPNOTSUPP)
    }

    /// Creates an empty region that a work request can later give up to `max_pages` pages.
    fn for_fast_registration(_pd: &D::Pd, _max_pages: u32) -> Result<Self> {
        Err(EOPNOTSUPP)
    }

    /// The region's first local key.
    fn lkey(&self) -> u32;

    /// The region's first remote key.
    fn rkey(&self) -> u32;

    /// Empties the list of pages for the next fast registration. Must not sleep.
    fn clear_pages(&self) {}

    /// Appends a DMA address to that list, or fails if it is full. Must not sleep.
    fn add_page(&self, _address: u64) -> Result {
        Err(EOPNOTSUPP)
    }

    /// Deregisters the region in the hardware.
    fn deregister(self) {}

    /// Adds the driver's details to the region's netlink description.
    fn describe(&self, _details: &mut DriverDetails) -> Result {
        Ok(())
    }
}

/// Unlike the other objects, a region is allocated by its driver.
#[repr(C)]
pub(crate) struct MrObject<D: Objects> {
    pub(crate) core: Opaque<sys::ib_mr>,
    pub(crate) data: D::Mr,
}

/// # Safety
///
/// `raw` is a region of a device of `D`, and is not deregistered during `'a`.
#[inline]
pub(crate) unsafe fn from_raw<'a, D: Objects>(raw: *mut sys::ib_mr) -> &'a D::Mr {
    // SAFETY: Every region of such a device is an `MrObject<D>` from its operations.
    unsafe { &(*raw.cast::<MrObject<D>>()).data }
}
