// SPDX-License-Identifier: GPL-2.0

//! The core's calls for memory regions. `map_mr_sg` runs in any context, and the rest in process
//! context.

use super::{
    object,
    pd::PdObject, //
};
use crate::{
    driver::Driver,
    types::{
        Access,
        DriverDetails, //
    },
    verbs::mr::{
        self,
        MemoryRegion, //
    }, //
};
use abstractions::compat::errors::EOPNOTSUPP;
use core::marker::PhantomData;
use kernel::{
    error::from_result,
    prelude::*,
    types::Opaque, //
};

pub(crate) const fn fill_ops<D: Driver>(ops: &mut sys::ib_device_ops) {
    ops.get_dma_mr = Some(get_dma_mr::<D>);
    ops.reg_user_mr = Some(reg_user_mr::<D>);
    if D::Mr::HAS_FOR_FAST_REGISTRATION {
        ops.map_mr_sg = Some(map_mr_sg::<D>);
    }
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
    make: impl FnOnce(&D::Pd) -> Result<D::Mr>,
) -> *mut sys::ib_mr {
    // SAFETY: By the safety requirements.
    let pd = unsafe { &PdObject::<D>::borrow(pd).data };
    // Allocate first: once the hardware knows the region, a failure could not simply drop it.
    let Ok(memory) = KBox::<mr::MrObject<D>>::new_uninit(GFP_KERNEL) else {
        return ENOMEM.to_ptr();
    };
    let data = match make(pd) {
        Ok(data) => data,
        Err(error) => return error.to_ptr(),
    };
    let lkey = data.lkey();
    let rkey = data.rkey();
    let core = Opaque::zeroed();
    let raw = KBox::into_raw(KBox::write(memory, mr::MrObject { core, data })).cast::<sys::ib_mr>();

    // SAFETY: `raw` is the start of the new object, which nothing else knows yet.
    unsafe {
        (*raw).lkey = lkey;
        (*raw).rkey = rkey;
    }
    raw
}

/// # Safety
///
/// Only the core calls this, as `get_dma_mr` of a device of `D`.
unsafe extern "C" fn get_dma_mr<D: Driver>(pd: *mut sys::ib_pd, access: c_int) -> *mut sys::ib_mr {
    // SAFETY: The core passes a live domain.
    unsafe { create::<D>(pd, |pd| D::Mr::for_dma(pd, Access(access))) }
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
    // SAFETY: The core passes a live domain.
    let device = unsafe { (*pd).device };
    // SAFETY: The domain keeps its device registered.
    let software = unsafe { object::is_software(device) };
    if software || !handle.is_null() {
        return EOPNOTSUPP.to_ptr();
    }
    // INVARIANT: The device is not a software one, so it has a DMA device. `memory` does not
    // outlive this operation.
    let memory = mr::UserMemory {
        start,
        length,
        iova,
        access: Access(access),
        device,
        _command: PhantomData,
    };
    // SAFETY: The domain is live.
    unsafe { create::<D>(pd, |pd| D::Mr::for_user(pd, &memory)) }
}

/// # Safety
///
/// Only the core calls this, as `alloc_mr` of a device of `D`.
pub(crate) unsafe extern "C" fn alloc_mr<D: Driver>(
    pd: *mut sys::ib_pd,
    kind: c_uint,
    max_pages: u32,
) -> *mut sys::ib_mr {
    // SAFETY: The core passes a live domain, which keeps its device.
    if unsafe { object::is_software((*pd).device) } {
        return EOPNOTSUPP.to_ptr();
    }
    if kind != sys::IB_MR_TYPE_MEM_REG {
        return EINVAL.to_ptr();
    }
    let make = |pd: &_| D::Mr::for_fast_registration(pd, max_pages);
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
        mr::from_raw::<D>(raw).clear_pages();
        sys::ib_sg_to_pages(raw, list, entries, offset, Some(add_page::<D>))
    }
}

/// # Safety
///
/// `raw` is a region of a device of `D`.
unsafe extern "C" fn add_page<D: Driver>(raw: *mut sys::ib_mr, address: u64) -> c_int {
    // SAFETY: By the safety requirements.
    let region = unsafe { mr::from_raw::<D>(raw) };
    from_result(|| region.add_page(address).map(|()| 0))
}

/// # Safety
///
/// Only the core calls this, as `dereg_mr` of a device of `D`.
unsafe extern "C" fn dereg_mr<D: Driver>(raw: *mut sys::ib_mr, _: *mut sys::ib_udata) -> c_int {
    // SAFETY: The region is a box from `create`, which the core gives back once.
    let object = unsafe { KBox::from_raw(raw.cast::<mr::MrObject<D>>()) };
    KBox::into_inner(object).data.deregister();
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
        let region = mr::from_raw::<D>(raw);
        DriverDetails::fill(message, |details| region.describe(details))
    }
}
