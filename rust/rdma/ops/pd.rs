// SPDX-License-Identifier: GPL-2.0

//! The core's calls for protection domains. Both run in process context.

use super::{
    context,
    object::{
        self,
        from_raw,
        Teardown, //
    }, //
};
use crate::{
    driver::Driver,
    types::Objects,
    verbs::pd::ProtectionDomain, //
};
use kernel::{
    error::from_result,
    prelude::*, //
};

pub(crate) type PdObject<D> = object::Object<sys::ib_pd, <D as Objects>::Pd>;

pub(crate) const fn fill_ops<D: Driver>(ops: &mut sys::ib_device_ops) {
    ops.size_ib_pd = PdObject::<D>::SIZE;
    ops.alloc_pd = Some(create::<D>);
    ops.dealloc_pd = Some(destroy::<D>);
}

/// # Safety
///
/// Only the core calls this, as `alloc_pd` of a device of `D`.
unsafe extern "C" fn create<D: Driver>(raw: *mut sys::ib_pd, udata: *mut sys::ib_udata) -> c_int {
    // SAFETY: The core has allocated the size that it was told and has set the device. `udata` is
    // this operation's.
    from_result(|| unsafe {
        let device = from_raw::<D>((*raw).device);
        PdObject::<D>::init(raw, (), Teardown::Immediate, |(), offers| {
            D::Pd::create(device, context::user::<D>(udata, offers))
        })?;
        Ok(0)
    })
}

/// # Safety
///
/// Only the core calls this, as `dealloc_pd` of a device of `D`.
unsafe extern "C" fn destroy<D: Driver>(raw: *mut sys::ib_pd, _: *mut sys::ib_udata) -> c_int {
    // SAFETY: The core destroys a domain once, after `create` has succeeded and when it has no
    // users left.
    unsafe { PdObject::<D>::finish(raw, drop) };
    0
}
