// SPDX-License-Identifier: GPL-2.0

//! The core's calls for user contexts.

use super::*;
use crate::user::mmap;
use kernel::mm::virt::VmaNew;

type ContextObject<D> = object::Object<sys::ib_ucontext, <D as Objects>::Context, Arc<mmap::Table>>;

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
    // this operation's.
    from_result(|| unsafe {
        let device = object::DeviceObject::<D>::borrow((*raw).device);
        let table = mmap::Table::new(device.leaving.clone())?;
        ContextObject::<D>::init(raw, table, |table, offers| {
            D::Context::create(&device.driver, user::Udata::new(udata, table, offers))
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
    unsafe { ContextObject::<D>::finish(raw, drop) }
}

/// That this operation exists tells the core to take the device away from processes rather than
/// wait for them. It has nothing to do: the core revokes I/O mappings, and those of rings end
/// with the context.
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
