// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues.

use super::{
    device,
    object::Object,
    pd::PdObject,
    udata::User,
    wr::{
        Chain,
        QueueId,
        ReceiveRequest, //
    },
    Driver, //
};
use crate::gate::Gate;
use kernel::{
    error::from_result,
    prelude::*,
    sync::Arc, //
};

/// What a consumer asks of a new queue.
pub struct Request<'a, D: Driver> {
    /// Its protection domain.
    pub pd: &'a D::Pd,
    /// How many requests it must hold.
    pub max_requests: u32,
    /// How many buffers each of them may have.
    pub max_buffers: u32,
    /// The way to the consumer, once the queue has been created.
    pub handle: Handle,
}

/// What a consumer wants changed.
pub struct Change {
    /// How many requests the queue must hold.
    pub max_requests: Option<u32>,
    /// Below how many outstanding requests the consumer wants one event.
    pub limit: Option<u32>,
}

/// The driver's part of a shared receive queue.
pub trait SharedReceiveQueue<D: Driver>: Send + Sync + Sized {
    /// Creates a queue for `user`, or for a consumer in the kernel.
    fn create(
        device: &Arc<D>,
        request: Request<'_, D>,
        user: Option<User<'_, D>>,
    ) -> impl PinInit<Self, Error>;

    /// How many requests the queue holds.
    fn max_requests(&self) -> u32;

    /// Takes the queue away from the hardware, just before it is dropped.
    fn destroy(self: Pin<&mut Self>);

    /// Changes the queue.
    fn modify(&self, change: Change) -> Result;

    /// Accepts all of `requests`, or says why not the first that is left. Must not sleep.
    fn post(&self, requests: &mut Chain<ReceiveRequest>) -> Result;
}

/// The way to a queue's consumer. It may be used in any context, and does nothing before the
/// queue has been created or once it is being destroyed.
#[derive(Clone)]
pub struct Handle {
    gate: Arc<Gate<sys::ib_srq>>,
    pub(super) queue: QueueId,
}

impl Handle {
    /// Raises `IB_EVENT_SRQ_LIMIT_REACHED`.
    pub fn report_limit_reached(&self) {
        // SAFETY: The gate keeps the queue, whose handler was set before it was created.
        self.gate.with(|raw| unsafe {
            let mut event = sys::ib_event {
                device: (*raw).device,
                element: sys::ib_event__bindgen_ty_1 { srq: raw },
                event: sys::IB_EVENT_SRQ_LIMIT_REACHED,
            };
            if let Some(handler) = (*raw).event_handler {
                handler(&mut event, (*raw).srq_context);
            }
        });
    }
}

pub(super) type SrqObject<D> = Object<sys::ib_srq, <D as Driver>::Srq, Handle>;

pub(super) const fn fill_ops<D: Driver>(ops: &mut sys::ib_device_ops) {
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
            device::from_raw::<D>((*raw).device),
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
                let user = User::new(udata, offers);
                pin_init::raw_try_init(slot, D::Srq::create(device, request, user))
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
pub(super) unsafe extern "C" fn modify<D: Driver>(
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
