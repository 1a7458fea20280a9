// SPDX-License-Identifier: GPL-2.0

//! The core's calls for completion queues. Polling and arming run in any context, and the rest in
//! process context.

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
    types::{
        DriverDetails,
        Objects, //
    },
    verbs::cq::{
        self,
        CompletionQueue, //
    }, //
};
use abstractions::{
    compat::{
        errors::EOPNOTSUPP,
        rdma::stop_listing, //
    },
    revocable::RevocablePtr, //
};
use kernel::{
    error::from_result,
    prelude::*,
    sync::{
        atomic::{
            ordering::Release,
            Atomic, //
        },
        Arc, //
    }, //
};

pub(crate) type CqObject<D> = object::Object<sys::ib_cq, <D as Objects>::Cq, cq::Handle>;

pub(crate) const fn fill_ops<D: Driver>(ops: &mut sys::ib_device_ops) {
    ops.size_ib_cq = CqObject::<D>::SIZE;
    ops.create_cq = Some(create::<D>);
    ops.pre_destroy_cq = Some(pre_destroy::<D>);
    ops.destroy_cq = Some(destroy::<D>);
    ops.poll_cq = Some(poll::<D>);
    ops.fill_res_cq_entry = Some(describe::<D>);
}

/// # Safety
///
/// Only the core calls this, as `create_cq` of a device of `D`.
unsafe extern "C" fn create<D: Driver>(
    raw: *mut sys::ib_cq,
    wanted: *const sys::ib_cq_init_attr,
    command: *mut sys::uverbs_attr_bundle,
) -> c_int {
    // SAFETY: The core has set the queue's device.
    let core = unsafe { (*raw).device };
    // SAFETY: The core lends `wanted` for the call.
    let wanted = unsafe { &*wanted };
    // SAFETY: `command` is null or valid.
    let udata = unsafe { sys::uverbs_driver_udata(command) };
    // SAFETY: The device is one of `D`, and is registered during the operation.
    let device = unsafe { from_raw::<D>(core) };
    // SAFETY: The device is valid, and its limits were fixed when it was registered.
    let max_entries = abstractions::compat::from_device_limit(unsafe { (*core).attrs.max_cqe });
    // SAFETY: As for `max_entries`.
    let vectors = unsafe { (*core).num_comp_vectors };

    from_result(|| {
        if wanted.flags != 0 {
            return Err(EOPNOTSUPP);
        }
        if wanted.cqe > max_entries {
            device.exceeded("max_cqe", wanted.cqe.into(), max_entries.into());
        }
        if !(1..=max_entries).contains(&wanted.cqe) || wanted.comp_vector >= vectors.try_into()? {
            return Err(EINVAL);
        }
        let shared = pin_init!(cq::Shared {
            ib_cq <- RevocablePtr::new(),
            of_user: !udata.is_null(),
            armed: Atomic::new(false),
            notifications: Atomic::new(0),
        });
        let handle = cq::Handle(Arc::pin_init(shared, GFP_KERNEL)?);
        let request = cq::Request {
            entries: wanted.cqe,
            vector: wanted.comp_vector,
            handle: handle.clone(),
        };

        // SAFETY: The core has allocated the size that it was told, and `udata` is this
        // operation's. After a success it frees the queue only after `destroy` has revoked `ib_cq`.
        unsafe {
            let object =
                CqObject::<D>::init(raw, handle, Teardown::of_queue(udata), |_, offers| {
                    D::Cq::create(device, request, context::user::<D>(udata, offers))
                })?;
            let entries = c_int::try_from(object.data.entries());
            (*raw).cqe = entries.inspect_err(|_| CqObject::<D>::finish(raw, D::Cq::destroy))?;
            object.extra.0.ib_cq.publish(raw);
        }
        Ok(0)
    })
}

/// Stops notifications before the core cancels the work that they start.
///
/// # Safety
///
/// Only the core calls this, as `pre_destroy_cq` of a device of `D`.
unsafe extern "C" fn pre_destroy<D: Driver>(raw: *mut sys::ib_cq) -> c_int {
    // SAFETY: The queue is live until `destroy`.
    unsafe { CqObject::<D>::borrow(raw) }.extra.0.ib_cq.revoke();
    0
}

/// # Safety
///
/// Only the core calls this, as `destroy_cq` of a device of `D`.
unsafe extern "C" fn destroy<D: Driver>(raw: *mut sys::ib_cq, _: *mut sys::ib_udata) -> c_int {
    // SAFETY: The core destroys a queue once, after `create` has succeeded. Its only users by then
    // are `describe`, for which `stop_listing` waits, and a handler, for which `pre_destroy` waits.
    unsafe {
        stop_listing(&raw mut (*raw).res);
        pre_destroy::<D>(raw);
        CqObject::<D>::finish(raw, D::Cq::destroy);
    }
    0
}

/// # Safety
///
/// Only the core calls this, as `poll_cq` of a device of `D`.
unsafe extern "C" fn poll<D: Driver>(
    raw: *mut sys::ib_cq,
    room: c_int,
    first: *mut sys::ib_wc,
) -> c_int {
    let Ok(room) = usize::try_from(room) else {
        return EINVAL.to_errno();
    };
    // INVARIANT: The consumer lends `room` elements at `first`.
    let mut completions = cq::Completions {
        first,
        next: first,
        end: first.wrapping_add(room),
        queue: raw.addr(),
    };
    // SAFETY: A consumer polls only a live queue.
    let queue = unsafe { &CqObject::<D>::borrow(raw).data };
    let result = queue.poll(&mut completions);
    // SAFETY: By the invariants of `Completions`, `next` is in the array or just after it.
    let count = unsafe { completions.next.offset_from(first) };

    match result {
        Err(error) if count == 0 => error.to_errno(),
        #[expect(clippy::cast_possible_truncation, reason = "it is no more than `room`")]
        _ => count as c_int,
    }
}

/// # Safety
///
/// Only the core calls this, as `req_notify_cq` of a device of `D`.
pub(crate) unsafe extern "C" fn arm<D: Driver>(raw: *mut sys::ib_cq, flags: c_uint) -> c_int {
    // SAFETY: A consumer arms only a live queue.
    let object = unsafe { CqObject::<D>::borrow(raw) };

    object.extra.0.armed.store(true, Release);
    let notify = if flags & sys::IB_CQ_SOLICITED_MASK == sys::IB_CQ_SOLICITED {
        cq::Notify::Solicited
    } else {
        cq::Notify::NextCompletion
    };
    let waiting = object.data.arm(notify);
    (waiting && flags & sys::IB_CQ_REPORT_MISSED_EVENTS != 0).into()
}

/// # Safety
///
/// Only the core calls this, as `fill_res_cq_entry` of a device of `D`.
unsafe extern "C" fn describe<D: Driver>(
    message: *mut sys::sk_buff,
    raw: *mut sys::ib_cq,
) -> c_int {
    // SAFETY: The core keeps the queue live during the call, and lends the message.
    unsafe {
        let queue = &CqObject::<D>::borrow(raw).data;
        DriverDetails::fill(message, |details| queue.describe(details))
    }
}
