// SPDX-License-Identifier: GPL-2.0

//! User contexts: one for each time that a process opens the device.

use super::{
    device,
    mmap::Keys,
    object::Object,
    udata::Udata,
    Driver, //
};
use kernel::{
    error::from_result,
    prelude::*,
    sync::Arc, //
};

/// The driver's part of a user context. It is dropped after all objects of the context.
pub trait UserContext<D: Driver>: Send + Sync + Sized {
    /// Creates a context.
    fn create(device: &Arc<D>, udata: Udata<'_>) -> impl PinInit<Self, Error>;
}

pub(super) type ContextObject<D> = Object<sys::ib_ucontext, <D as Driver>::Context, Keys>;

pub(super) const fn fill_ops<D: Driver>(ops: &mut sys::ib_device_ops) {
    ops.size_ib_ucontext = ContextObject::<D>::SIZE;
    ops.alloc_ucontext = Some(create::<D>);
    ops.dealloc_ucontext = Some(destroy::<D>);
    ops.disassociate_ucontext = Some(disassociate);
}

/// # Safety
///
/// Only the core calls this, as `alloc_ucontext` of a device of `D`.
unsafe extern "C" fn create<D: Driver>(
    raw: *mut sys::ib_ucontext,
    udata: *mut sys::ib_udata,
) -> c_int {
    // SAFETY: The core has allocated the size that it was told and has set the device. The
    // offers are the context's own, and `raw_try_init` initialises `slot` exactly if it succeeds.
    from_result(|| unsafe {
        let device = device::from_raw::<D>((*raw).device);
        ContextObject::<D>::init(raw, Keys::new(), |slot, keys, offers| {
            let udata = Udata::new(udata, raw, keys, offers);
            pin_init::raw_try_init(slot, D::Context::create(device, udata))
        })?;
        Ok(0)
    })
}

/// # Safety
///
/// Only the core calls this, as `dealloc_ucontext` of a device of `D`.
unsafe extern "C" fn destroy<D: Driver>(raw: *mut sys::ib_ucontext) {
    // SAFETY: The core destroys a context once, after `create` has succeeded and after every
    // command on it has ended.
    unsafe { ContextObject::<D>::finish(raw, |_| ()) }
}

/// That this operation exists tells the core to take the device away from processes rather than
/// wait for them. It has nothing to do: the core revokes I/O mappings, and those of rings have
/// ended with their queues.
extern "C" fn disassociate(_raw: *mut sys::ib_ucontext) {}
