// SPDX-License-Identifier: GPL-2.0

//! The core's calls for shared receive queues. Posting runs in any context, and the rest in process
//! context.

use super::{
    context,
    object::{
        self,
        from_raw,
        Teardown, //
    },
    pd, //
};
use crate::{
    driver::Driver,
    types::Objects,
    verbs::{
        srq::{
            self,
            SharedReceiveQueue, //
        },
        wr::{
            Chain,
            QueueId, //
        }, //
    }, //
};
use abstractions::{
    compat::errors::EOPNOTSUPP,
    revocable::RevocablePtr, //
};
use kernel::{
    error::from_result,
    prelude::*, //
};

pub(crate) type SrqObject<D> = object::Object<sys::ib_srq, <D as Objects>::Srq, srq::Handle>;

pub(crate) const fn fill_ops<D: Driver>(ops: &mut sys::ib_device_ops) {
    ops.size_ib_srq = SrqObject::<D>::SIZE;
    ops.create_srq = Some(create::<D>);
    ops.destroy_srq = Some(destroy::<D>);
    ops.post_srq_recv = Some(post::<D>);
}

/// # Safety
///
/// Only the core calls this, as `create_srq` of a device of `D`.
unsafe extern "C" fn create<D: Driver>(
    raw: *mut sys::ib_srq,
    wanted: *mut sys::ib_srq_init_attr,
    udata: *mut sys::ib_udata,
) -> c_int {
    // SAFETY: The core has set the queue's device, which is one of `D`.
    let device = unsafe { from_raw::<D>((*raw).device) };
    // SAFETY: The core has set the queue's domain, which is a live one of that device.
    let pd = unsafe { &pd::PdObject::<D>::borrow((*raw).pd).data };
    // SAFETY: The core lends `wanted` for the call.
    let wanted = unsafe { &mut *wanted };

    from_result(|| {
        if wanted.srq_type != sys::IB_SRQT_BASIC {
            return Err(EOPNOTSUPP);
        }
        let handle = srq::Handle {
            ib_srq: RevocablePtr::allocate()?,
            queue: QueueId::new(),
        };
        let request = srq::Request {
            pd,
            max_requests: wanted.attr.max_wr,
            max_buffers: wanted.attr.max_sge,
            handle: handle.clone(),
        };

        // SAFETY: The core has allocated the size that it was told, and `udata` is this
        // operation's. After a success it frees the queue only after `destroy` has revoked
        // `ib_srq`.
        unsafe {
            let object =
                SrqObject::<D>::init(raw, handle, Teardown::of_queue(udata), |_, offers| {
                    D::Srq::create(device, request, context::user::<D>(udata, offers))
                })?;
            wanted.attr.max_wr = object.data.max_requests();
            object.extra.ib_srq.publish(raw);
        }
        Ok(0)
    })
}

/// # Safety
///
/// Only the core calls this, as `destroy_srq` of a device of `D`.
unsafe extern "C" fn destroy<D: Driver>(raw: *mut sys::ib_srq, _: *mut sys::ib_udata) -> c_int {
    // SAFETY: The core destroys a queue once, after `create` has succeeded. Its only user by then
    // is a handler that is still running, and revoking `ib_srq` waits for that.
    unsafe {
        SrqObject::<D>::borrow(raw).extra.ib_srq.revoke();
        SrqObject::<D>::finish(raw, D::Srq::destroy);
    }
    0
}

/// # Safety
///
/// Only the core calls this, as `modify_srq` of a device of `D`.
pub(crate) unsafe extern "C" fn modify<D: Driver>(
    raw: *mut sys::ib_srq,
    wanted: *mut sys::ib_srq_attr,
    mask: c_uint,
) -> c_int {
    // SAFETY: The consumer has set the fields of `wanted` that `mask` names.
    let change = unsafe {
        srq::Change {
            max_requests: (mask & sys::IB_SRQ_MAX_WR != 0).then(|| (*wanted).max_wr),
            limit: (mask & sys::IB_SRQ_LIMIT != 0).then(|| (*wanted).srq_limit),
        }
    };
    // SAFETY: The core keeps the queue live during the call.
    let queue = unsafe { &SrqObject::<D>::borrow(raw).data };
    from_result(|| queue.modify(change).map(|()| 0))
}

/// # Safety
///
/// Only the core calls this, as `post_srq_recv` of a device of `D`.
unsafe extern "C" fn post<D: Driver>(
    raw: *mut sys::ib_srq,
    first: *const sys::ib_recv_wr,
    rejected: *mut *const sys::ib_recv_wr,
) -> c_int {
    // SAFETY: A consumer posts only to a live queue, and the arguments are this operation's.
    unsafe {
        let object::Object { data, extra, .. } = SrqObject::<D>::borrow(raw);
        Chain::post(first, rejected, extra.queue, |chain| data.post(chain))
    }
}
