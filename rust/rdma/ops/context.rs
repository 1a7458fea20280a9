// SPDX-License-Identifier: GPL-2.0

//! The core's calls for user contexts. All of them run in process context.

use super::object::{
    self,
    Teardown, //
};
use crate::{
    driver::Driver,
    types::Objects,
    user::{
        self,
        mmap::{
            self,
            Offers, //
        }, //
    },
    verbs::context::UserContext, //
};
use kernel::{
    device::Device,
    error::from_result,
    mm::virt::VmaNew,
    prelude::*,
    sync::Arc,
    types::ScopeGuard, //
};

type ContextObject<D> = object::Object<sys::ib_ucontext, <D as Objects>::Context, Arc<mmap::Table>>;

pub(crate) const fn fill_ops<D: Driver>(ops: &mut sys::ib_device_ops) {
    ops.size_ib_ucontext = ContextObject::<D>::SIZE;
    ops.alloc_ucontext = Some(create::<D>);
    ops.dealloc_ucontext = Some(destroy::<D>);
    ops.ufile_hw_cleanup = Some(begin_closing::<D>);
    ops.disassociate_ucontext = Some(disassociate::<D>);
    ops.mmap = Some(map::<D>);
    ops.mmap_free = Some(mmap::free);
}

/// A context keeps the driver's module loaded, so that unloading it cannot end a running job. The
/// core takes that reference itself only for a driver that has no `disassociate_ucontext`.
///
/// The reference is given up in the module's own code. That is safe within an operation: the
/// module's exit unregisters the device, which waits for every operation to return.
///
/// # Safety
///
/// Only the core calls this, as `alloc_ucontext` of a device of `D`.
unsafe extern "C" fn create<D: Driver>(
    raw: *mut sys::ib_ucontext,
    udata: *mut sys::ib_udata,
) -> c_int {
    // SAFETY: The core has allocated the size that it was told and has set the device. `udata` is
    // this operation's. The device's owner is null or is the module that this code is in.
    from_result(|| unsafe {
        let device = object::from_raw::<D>((*raw).device);
        let module = (*(*raw).device).ops.owner;
        if !sys::module_get_if_live(module) {
            return Err(ENODEV);
        }
        let reference = ScopeGuard::new(|| sys::module_release(module));
        ContextObject::<D>::init(
            raw,
            mmap::Table::new()?,
            Teardown::Immediate,
            |table, offers| D::Context::create(device, user::Udata::new(udata, table, offers)),
        )?;
        reference.dismiss();
        Ok(0)
    })
}

/// # Safety
///
/// Only the core calls this, as `dealloc_ucontext` of a device of `D`.
unsafe extern "C" fn destroy<D: Driver>(raw: *mut sys::ib_ucontext) {
    // SAFETY: The core destroys a context once, after `create` has succeeded and after every
    // command on it has ended. `create` has left a reference to the module.
    unsafe {
        ContextObject::<D>::borrow(raw).extra.close();
        ContextObject::<D>::finish(raw, drop);
        sys::module_release((*(*raw).device).ops.owner);
    }
}

/// # Safety
///
/// Only the core calls this, as `ufile_hw_cleanup` of a device of `D`.
unsafe extern "C" fn begin_closing<D: Driver>(file: *mut sys::ib_uverbs_file) {
    // SAFETY: The core is about to destroy the objects of the file's context, which is live.
    let context = unsafe { ContextObject::<D>::borrow(sys::ib_uverbs_file_context(file)) };
    context.extra.begin_closing();
}

/// Because this operation exists, the core takes the device away from processes instead of waiting
/// for them to close it. It has revoked their I/O mappings before this call.
///
/// # Safety
///
/// Only the core calls this, as `disassociate_ucontext` of a device of `D`.
unsafe extern "C" fn disassociate<D: Driver>(raw: *mut sys::ib_ucontext) {
    // SAFETY: The context is live until `destroy`.
    let context = unsafe { ContextObject::<D>::borrow(raw) };
    if let Err(error) = context.extra.close_leaving_copies() {
        // SAFETY: A context's device is valid for as long as the context.
        let device: &Device = unsafe { Device::from_raw(sys::ib_device_dev((*raw).device)) };
        dev_warn!(
            device,
            "cannot copy the rings of a user context, which loses its last completions: {error:?}\n"
        );
    }
}

/// # Safety
///
/// Only the core calls this, as `mmap` of a device of `D`.
unsafe extern "C" fn map<D: Driver>(
    raw: *mut sys::ib_ucontext,
    vma: *mut sys::vm_area_struct,
) -> c_int {
    // SAFETY: The core keeps the context live during the call, and passes an area that is being
    // set up. `fill_ops` has set `mmap_free` too.
    from_result(|| unsafe {
        let table = &ContextObject::<D>::borrow(raw).extra;
        table.map(raw, VmaNew::from_raw(vma)).map(|()| 0)
    })
}

/// Returns `None` for a null `raw`, which stands for a consumer in the kernel.
///
/// # Safety
///
/// `raw` is null, or is the argument of an operation of `D` that runs for all of `'a` and creates
/// an object.
pub(crate) unsafe fn user<'a, D: Driver>(
    raw: *mut sys::ib_udata,
    offers: &'a mut Offers,
) -> Option<user::User<'a, D::Context>> {
    // SAFETY: The core embeds `raw` in the command's attributes. A command that creates an object
    // has a context, which was made by `D` and is live until the command ends.
    (!raw.is_null()).then(|| unsafe {
        let context = ContextObject::<D>::borrow(sys::ib_udata_context(raw));
        user::User {
            context: &context.data,
            udata: user::Udata::new(raw, &context.extra, offers),
        }
    })
}
