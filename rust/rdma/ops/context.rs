// SPDX-License-Identifier: GPL-2.0

//! The core's calls for user contexts.

use super::object::{
    DeviceObject,
    Object, //
};
use crate::{
    driver::Driver,
    types::Objects,
    user::{
        mmap::{
            self,
            Offers,
            Table, //
        },
        Udata,
        User, //
    },
    verbs::context::UserContext, //
};
use abstractions::compat::raw_try_init;
use kernel::{
    error::from_result,
    mm::virt::VmaNew,
    prelude::*,
    sync::Arc, //
};

type ContextObject<D> = Object<sys::ib_ucontext, <D as Objects>::Context, Arc<Table>>;

pub(crate) const fn fill_ops<D: Driver>(ops: &mut sys::ib_device_ops) {
    ops.size_ib_ucontext = ContextObject::<D>::SIZE;
    ops.alloc_ucontext = Some(create::<D>);
    ops.dealloc_ucontext = Some(destroy::<D>);
    ops.disassociate_ucontext = Some(disassociate);
    ops.mmap = Some(map::<D>);
    ops.mmap_free = Some(mmap::free);
}

/// # Safety
///
/// Only the core calls this, as `alloc_ucontext` of a device of `D`.
unsafe extern "C" fn create<D: Driver>(
    raw: *mut sys::ib_ucontext,
    udata: *mut sys::ib_udata,
) -> c_int {
    // SAFETY: The core has allocated the size that it was told and has set the device. `udata` is
    // this operation's, and `raw_try_init` initialises `slot` exactly if it succeeds.
    from_result(|| unsafe {
        let device = DeviceObject::<D>::borrow((*raw).device);
        let table = Table::new(device.leaving.clone())?;
        ContextObject::<D>::init(raw, table, |slot, table, offers| {
            let udata = Udata::new(udata, table, offers);
            raw_try_init(slot, D::Context::create(&device.driver, udata))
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

/// # Safety
///
/// Only the core calls this, as `mmap` of a device of `D`.
unsafe extern "C" fn map<D: Driver>(
    raw: *mut sys::ib_ucontext,
    vma: *mut sys::vm_area_struct,
) -> c_int {
    // SAFETY: The core keeps the context live during the call, and passes an area that is being
    // set up. `fill_ops` has set `mmap_free` too.
    let result = unsafe {
        ContextObject::<D>::borrow(raw)
            .extra
            .map(raw, VmaNew::from_raw(vma))
    };
    from_result(|| result.map(|()| 0))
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
) -> Option<User<'a, D>> {
    // SAFETY: The core embeds `raw` in the command's attributes. A command that creates an object
    // has a context, which was made by `D` and is live until the command ends.
    (!raw.is_null()).then(|| unsafe {
        let context = ContextObject::<D>::borrow(sys::ib_udata_context(raw));
        User {
            context: &context.data,
            udata: Udata::new(raw, &context.extra, offers),
        }
    })
}
