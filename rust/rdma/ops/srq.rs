// SPDX-License-Identifier: GPL-2.0

//! The core's calls for shared receive queues.

use super::{
    context,
    object::{
        from_raw,
        Object, //
    },
    pd::PdObject, //
};
use crate::{
    driver::Driver,
    types::Objects,
    verbs::{
        srq::{
            Change,
            Handle,
            Request,
            SharedReceiveQueue, //
        },
        wr::{
            Chain,
            QueueId, //
        }, //
    }, //
};
use abstractions::{
    compat::{
        raw_try_init,
        EOPNOTSUPP, //
    },
    gate::Gate, //
};
use kernel::{
    error::from_result,
    prelude::*, //
};

pub(crate) type SrqObject<D> = Object<sys::ib_srq, <D as Objects>::Srq, Handle>;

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
    // SAFETY: The core has set the device and a live domain of it, and lends `wanted`.
    let (device, pd, wanted) = unsafe {
        (
            from_raw::<D>((*raw).device),
            &PdObject::<D>::borrow((*raw).pd).data,
            &mut *wanted,
        )
    };

    from_result(|| {
        if wanted.srq_type != sys::IB_SRQT_BASIC {
            return Err(EOPNOTSUPP);
        }
        let handle = Handle {
            gate: Gate::allocate()?,
            queue: QueueId::new(),
        };
        let request = Request {
            pd,
            max_requests: wanted.attr.max_wr,
            max_buffers: wanted.attr.max_sge,
            handle: handle.clone(),
        };

        // SAFETY: The core has allocated the size that it was told. `udata` is this operation's,
        // and `raw_try_init` initialises `slot` exactly if it succeeds. From then on the core
        // frees the queue only after `destroy`, which closes the gate.
        unsafe {
            SrqObject::<D>::init(raw, handle, |slot, _, offers| {
                let user = context::user(udata, offers);
                raw_try_init(slot, D::Srq::create(device, request, user))
            })?;
            let object = SrqObject::<D>::borrow(raw);
            wanted.attr.max_wr = object.data.max_requests();
            object.extra.gate.open(raw);
        }
        Ok(0)
    })
}

/// # Safety
///
/// Only the core calls this, as `destroy_srq` of a device of `D`.
unsafe extern "C" fn destroy<D: Driver>(raw: *mut sys::ib_srq, _: *mut sys::ib_udata) -> c_int {
    // SAFETY: The core destroys a queue once, after `create` has succeeded. Its only user by then
    // is a handler that is still running, and closing the gate waits for that.
    unsafe {
        SrqObject::<D>::borrow(raw).extra.gate.close();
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
    // SAFETY: The queue is live, and the fields of `wanted` that `mask` names are set.
    let (queue, change) = unsafe {
        let change = Change {
            max_requests: (mask & sys::IB_SRQ_MAX_WR != 0).then(|| (*wanted).max_wr),
            limit: (mask & sys::IB_SRQ_LIMIT != 0).then(|| (*wanted).srq_limit),
        };
        (&SrqObject::<D>::borrow(raw).data, change)
    };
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
        let srq = SrqObject::<D>::borrow(raw);
        Chain::post(first, rejected, srq.extra.queue, |chain| {
            srq.data.post(chain)
        })
    }
}
