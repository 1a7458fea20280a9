// SPDX-License-Identifier: GPL-2.0

//! Memory regions.

use super::{
    device,
    netlink::DriverDetails,
    pd::PdObject,
    umem::Umem,
    Driver, //
};
use core::marker::PhantomData;
use kernel::{
    error::from_result,
    prelude::*,
    sync::Arc,
    types::Opaque, //
};

/// What may be done with a region, besides reading it locally.
#[derive(Clone, Copy)]
pub struct Access(pub(super) c_int);

impl Access {
    /// The local device may write to it.
    #[inline]
    pub fn local_write(self) -> bool {
        self.0 & sys::IB_ACCESS_LOCAL_WRITE as c_int != 0
    }

    /// A peer may read it.
    #[inline]
    pub fn remote_read(self) -> bool {
        self.0 & sys::IB_ACCESS_REMOTE_READ as c_int != 0
    }

    /// A peer may write to it.
    #[inline]
    pub fn remote_write(self) -> bool {
        self.0 & sys::IB_ACCESS_REMOTE_WRITE as c_int != 0
    }

    /// Memory windows may be bound to it.
    #[inline]
    pub fn window_bind(self) -> bool {
        self.0 & sys::IB_ACCESS_MW_BIND as c_int != 0
    }
}

/// Memory that a process wants registered.
///
/// # Invariants
///
/// `device` is running the process's command on this thread, for all of `'a`.
pub struct UserMemory<'a> {
    /// Where it starts in the process.
    pub start: u64,
    /// Its size in bytes.
    pub length: u64,
    /// The address by which work requests will name its first byte.
    pub iova: u64,
    /// What may be done with it.
    pub access: Access,
    device: *mut sys::ib_device,
    _command: PhantomData<&'a ()>,
}

impl UserMemory<'_> {
    /// Pins the memory and maps it for DMA.
    pub fn pin(&self) -> Result<Umem> {
        // SAFETY: By the type's invariants; a `Registration` always has a DMA device.
        unsafe { Umem::new(self.device, self.start, self.length, self.access) }
    }
}

/// The driver's memory region.
pub trait MemoryRegion<D: Driver>: Send + Sync + Sized {
    /// Creates a region that covers all DMA addresses, for a consumer in the kernel.
    fn for_dma(device: &Arc<D>, pd: &D::Pd, access: Access) -> Result<Self>;

    /// Registers memory of a process.
    fn for_user(device: &Arc<D>, pd: &D::Pd, memory: &UserMemory<'_>) -> Result<Self>;

    /// Creates an empty region that a work request can later give up to `max_pages` pages.
    fn for_fast_registration(device: &Arc<D>, pd: &D::Pd, max_pages: u32) -> Result<Self>;

    /// The region's first local and remote key.
    fn key(&self) -> u32;

    /// Empties the list of pages for the next fast registration. Must not sleep.
    fn clear_pages(&self);

    /// Appends a DMA address to that list, or fails if it is full. Must not sleep.
    fn add_page(&self, address: u64) -> Result;

    /// Takes the region away from the hardware.
    fn deregister(self, device: &Arc<D>);

    /// Adds the driver's details to the region's netlink description.
    fn describe(&self, _device: &Arc<D>, _details: &mut DriverDetails) -> Result {
        Ok(())
    }
}

/// Unlike the other objects, a region is allocated by its driver.
#[repr(C)]
struct MrObject<D: Driver> {
    core: Opaque<sys::ib_mr>,
    data: D::Mr,
}

/// # Safety
///
/// `raw` is a region of a device of `D`, and is not deregistered during `'a`.
#[inline]
pub(super) unsafe fn from_raw<'a, D: Driver>(raw: *mut sys::ib_mr) -> &'a D::Mr {
    // SAFETY: Every region of such a device is an `MrObject<D>` from `create`.
    unsafe { &(*raw.cast::<MrObject<D>>()).data }
}

pub(super) const fn fill_ops<D: Driver>(ops: &mut sys::ib_device_ops) {
    ops.get_dma_mr = Some(get_dma_mr::<D>);
    ops.reg_user_mr = Some(reg_user_mr::<D>);
    ops.map_mr_sg = Some(map_mr_sg::<D>);
    ops.dereg_mr = Some(dereg_mr::<D>);
    ops.fill_res_mr_entry = Some(describe::<D>);
}

/// Returns a new region, or an error pointer.
///
/// # Safety
///
/// `pd` is a live domain of a device of `D`.
unsafe fn create<D: Driver>(
    pd: *mut sys::ib_pd,
    make: impl FnOnce(&Arc<D>, &D::Pd) -> Result<D::Mr>,
) -> *mut sys::ib_mr {
    // SAFETY: By the safety requirements.
    let (device, pd) = unsafe {
        (
            device::from_raw::<D>((*pd).device),
            &PdObject::<D>::borrow(pd).data,
        )
    };
    // The allocation comes first, so that a region that the hardware knows is never just dropped.
    let Ok(memory) = KBox::<MrObject<D>>::new_uninit(GFP_KERNEL) else {
        return ENOMEM.to_ptr();
    };
    let data = match make(device, pd) {
        Ok(data) => data,
        Err(error) => return error.to_ptr(),
    };
    let key = data.key();
    let core = Opaque::zeroed();
    let raw = KBox::into_raw(KBox::write(memory, MrObject { core, data })).cast::<sys::ib_mr>();

    // SAFETY: `raw` is the start of the new object, which nothing else knows yet.
    unsafe {
        (*raw).lkey = key;
        (*raw).rkey = key;
    }
    raw
}

/// # Safety
///
/// Only the core calls this, as `get_dma_mr` of a device of `D`.
unsafe extern "C" fn get_dma_mr<D: Driver>(pd: *mut sys::ib_pd, access: c_int) -> *mut sys::ib_mr {
    // SAFETY: The core passes a live domain.
    unsafe { create::<D>(pd, |device, pd| D::Mr::for_dma(device, pd, Access(access))) }
}

/// # Safety
///
/// Only the core calls this, as `reg_user_mr` of a device of `D`.
unsafe extern "C" fn reg_user_mr<D: Driver>(
    pd: *mut sys::ib_pd,
    start: u64,
    length: u64,
    iova: u64,
    access: c_int,
    handle: *mut sys::ib_dmah,
    _udata: *mut sys::ib_udata,
) -> *mut sys::ib_mr {
    if !handle.is_null() {
        return EOPNOTSUPP.to_ptr();
    }
    // INVARIANT: `memory` does not outlive this operation.
    let memory = UserMemory {
        start,
        length,
        iova,
        access: Access(access),
        // SAFETY: The core passes a live domain.
        device: unsafe { (*pd).device },
        _command: PhantomData,
    };
    // SAFETY: Likewise.
    unsafe { create::<D>(pd, |device, pd| D::Mr::for_user(device, pd, &memory)) }
}

/// # Safety
///
/// Only the core calls this, as `alloc_mr` of a device of `D`.
pub(super) unsafe extern "C" fn alloc_mr<D: Driver>(
    pd: *mut sys::ib_pd,
    kind: c_uint,
    max_pages: u32,
) -> *mut sys::ib_mr {
    if kind != sys::IB_MR_TYPE_MEM_REG {
        return EINVAL.to_ptr();
    }
    let make = |device: &_, pd: &_| D::Mr::for_fast_registration(device, pd, max_pages);
    // SAFETY: The core passes a live domain.
    unsafe { create::<D>(pd, make) }
}

/// # Safety
///
/// Only the core calls this, as `map_mr_sg` of a device of `D`.
unsafe extern "C" fn map_mr_sg<D: Driver>(
    raw: *mut sys::ib_mr,
    list: *mut sys::scatterlist,
    entries: c_int,
    offset: *mut c_uint,
) -> c_int {
    // SAFETY: The region is one of `D`, which is what `add_page` needs. The other arguments are
    // passed on as the consumer gave them.
    unsafe {
        from_raw::<D>(raw).clear_pages();
        sys::ib_sg_to_pages(raw, list, entries, offset, Some(add_page::<D>))
    }
}

/// # Safety
///
/// `raw` is a region of a device of `D`.
unsafe extern "C" fn add_page<D: Driver>(raw: *mut sys::ib_mr, address: u64) -> c_int {
    // SAFETY: By the safety requirements.
    let region = unsafe { from_raw::<D>(raw) };
    from_result(|| region.add_page(address).map(|()| 0))
}

/// # Safety
///
/// Only the core calls this, as `dereg_mr` of a device of `D`.
unsafe extern "C" fn dereg_mr<D: Driver>(raw: *mut sys::ib_mr, _: *mut sys::ib_udata) -> c_int {
    // SAFETY: The region is a box from `create`, which the core gives back once. The core has set
    // its device.
    let (device, object) = unsafe {
        (
            device::from_raw::<D>((*raw).device),
            KBox::from_raw(raw.cast::<MrObject<D>>()),
        )
    };
    KBox::into_inner(object).data.deregister(device);
    0
}

/// # Safety
///
/// Only the core calls this, as `fill_res_mr_entry` of a device of `D`.
unsafe extern "C" fn describe<D: Driver>(
    message: *mut sys::sk_buff,
    raw: *mut sys::ib_mr,
) -> c_int {
    // SAFETY: The core keeps the region registered during the call, and lends the message.
    unsafe {
        let (device, region) = (device::from_raw::<D>((*raw).device), from_raw::<D>(raw));
        DriverDetails::fill(message, |details| region.describe(device, details))
    }
}
