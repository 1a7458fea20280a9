// SPDX-License-Identifier: GPL-2.0

//! The core's calls for queue pairs. Posting runs in any context, and the rest in process context.

use super::{
    context,
    cq,
    object::{
        self,
        from_raw,
        Teardown, //
    },
    pd,
    srq, //
};
use crate::{
    driver::Driver,
    types::{
        Access,
        DriverDetails,
        Objects, //
    },
    verbs::{
        owner::Owner,
        qp::{
            self,
            QueuePair,
            State, //
        },
        wr::{
            Chain,
            QueueId, //
        }, //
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
            ordering::Relaxed,
            Atomic, //
        },
        Arc, //
    }, //
};

pub(crate) type QpObject<D> = object::Object<sys::ib_qp, <D as Objects>::Qp, qp::Handle>;

pub(crate) const fn fill_ops<D: Driver>(ops: &mut sys::ib_device_ops) {
    ops.size_ib_qp = QpObject::<D>::SIZE;
    ops.create_qp = Some(create::<D>);
    ops.destroy_qp = Some(destroy::<D>);
    ops.modify_qp = Some(modify::<D>);
    ops.query_qp = Some(query::<D>);
    ops.post_send = Some(post_send::<D>);
    ops.post_recv = Some(post_receive::<D>);
    ops.fill_res_qp_entry = Some(describe::<D>);
}

/// # Safety
///
/// `pd` and the queues that `wanted` names belong to a device of `D`, and are live during `'a`.
unsafe fn request<'a, D: Driver>(
    pd: *mut sys::ib_pd,
    wanted: &sys::ib_qp_init_attr,
    owner: Owner,
) -> Result<qp::Request<'a, D>> {
    if wanted.qp_type != sys::IB_QPT_RC || wanted.create_flags != 0 {
        return Err(EOPNOTSUPP);
    }
    if pd.is_null() || wanted.send_cq.is_null() || wanted.recv_cq.is_null() {
        return Err(EINVAL);
    }
    // SAFETY: By the safety requirements.
    let srq = (!wanted.srq.is_null()).then(|| unsafe { srq::SrqObject::<D>::borrow(wanted.srq) });
    let receives = srq.map_or_else(QueueId::new, |srq| srq.extra.queue);
    // SAFETY: By the safety requirements; a domain keeps its device.
    let software = unsafe { object::is_software((*pd).device) };
    let shared = pin_init!(qp::Shared {
        ib_qp <- RevocablePtr::new(),
        sends: qp::QueueBinding { queue: QueueId::new(), cq: wanted.send_cq.addr() },
        receives: qp::QueueBinding { queue: receives, cq: wanted.recv_cq.addr() },
        software,
        owner,
    });
    let handle = qp::Handle(Arc::pin_init(shared, GFP_KERNEL)?);

    // SAFETY: By the safety requirements; none of these is null.
    Ok(unsafe {
        qp::Request {
            pd: &pd::PdObject::<D>::borrow(pd).data,
            send_cq: &cq::CqObject::<D>::borrow(wanted.send_cq).data,
            receive_cq: &cq::CqObject::<D>::borrow(wanted.recv_cq).data,
            srq: srq.map(|srq| &srq.data),
            capacity: qp::Capacity::load(&wanted.cap),
            signal_all: wanted.sq_sig_type == sys::IB_SIGNAL_ALL_WR,
            handle,
        }
    })
}

/// # Safety
///
/// Only the core calls this, as `create_qp` of a device of `D`.
unsafe extern "C" fn create<D: Driver>(
    raw: *mut sys::ib_qp,
    wanted: *mut sys::ib_qp_init_attr,
    udata: *mut sys::ib_udata,
) -> c_int {
    // SAFETY: The core has allocated the size that it was told, has set the device, lends `wanted`
    // and keeps the objects that both name. `udata` is this operation's. After a success it frees
    // the queue pair only after `destroy` has revoked `ib_qp`.
    from_result(|| unsafe {
        let device = from_raw::<D>((*raw).device);
        let request = request::<D>((*raw).pd, &*wanted, Owner::creator(udata))?;

        let object = QpObject::<D>::init(
            raw,
            request.handle.clone(),
            Teardown::Immediate,
            |_, offers| D::Qp::create(device, request, context::user::<D>(udata, offers)),
        )?;
        let attributes = object.data.attributes();
        (*raw).qp_num = attributes.number;
        attributes.capacity.store(&mut (*wanted).cap);
        object.extra.0.ib_qp.publish(raw);
        Ok(0)
    })
}

/// # Safety
///
/// Only the core calls this, as `destroy_qp` of a device of `D`.
unsafe extern "C" fn destroy<D: Driver>(raw: *mut sys::ib_qp, _: *mut sys::ib_udata) -> c_int {
    // SAFETY: The core destroys a queue pair once, after `create` has succeeded. Its only users by
    // then are the connection manager and running handlers, and revoking `ib_qp` waits for those,
    // and `describe`, for which `stop_listing` waits.
    unsafe {
        stop_listing(&raw mut (*raw).res);
        let object = QpObject::<D>::borrow(raw);
        object.data.disconnect();
        object.extra.0.ib_qp.revoke();
        QpObject::<D>::finish(raw, D::Qp::destroy);
    }
    0
}

/// # Safety
///
/// Only the core calls this, as `modify_qp` of a device of `D`.
unsafe extern "C" fn modify<D: Driver>(
    raw: *mut sys::ib_qp,
    wanted: *mut sys::ib_qp_attr,
    mask: c_int,
    _udata: *mut sys::ib_udata,
) -> c_int {
    /// `IB_QP_ATTR_STANDARD_BITS`: all up to and including `IB_QP_DEST_QPN`.
    const STANDARD: u32 = (sys::IB_QP_DEST_QPN << 1) - 1;

    let has = |bits: u32| mask as u32 & bits != 0;
    from_result(|| {
        if has(!STANDARD) {
            return Err(EOPNOTSUPP);
        }
        // SAFETY: The consumer has set the fields of `wanted` that `mask` names.
        let change = unsafe {
            let state = has(sys::IB_QP_STATE).then(|| (*wanted).qp_state.try_into());
            let access = has(sys::IB_QP_ACCESS_FLAGS).then(|| (*wanted).qp_access_flags);
            qp::Change {
                state: state.transpose()?,
                access: access.map(Access),
                send_psn: has(sys::IB_QP_SQ_PSN).then(|| (*wanted).sq_psn),
                receive_psn: has(sys::IB_QP_RQ_PSN).then(|| (*wanted).rq_psn),
            }
        };
        // SAFETY: The core keeps the queue pair live during the call.
        let qp = unsafe { QpObject::<D>::borrow(raw) };
        // A reset would give the consumer its buffers back while a software driver may still write
        // to them.
        if qp.extra.0.software && change.state == Some(State::Reset) {
            return Err(EOPNOTSUPP);
        }
        qp.data.modify(change).map(|()| 0)
    })
}

/// # Safety
///
/// Only the core calls this, as `query_qp` of a device of `D`.
unsafe extern "C" fn query<D: Driver>(
    raw: *mut sys::ib_qp,
    current: *mut sys::ib_qp_attr,
    _mask: c_int,
    initial: *mut sys::ib_qp_init_attr,
) -> c_int {
    // SAFETY: The caller lends the structure, for which all zeroes is a valid value.
    let current = unsafe {
        current.write_bytes(0, 1);
        &mut *current
    };
    // SAFETY: As for `current`.
    let initial = unsafe {
        initial.write_bytes(0, 1);
        &mut *initial
    };
    // SAFETY: The core keeps the queue pair live during the call.
    let attributes = unsafe { QpObject::<D>::borrow(raw) }.data.attributes();
    current.qp_state = attributes.state as u32;
    current.cur_qp_state = attributes.state as u32;
    current.qp_access_flags = attributes.access.0;
    current.max_rd_atomic = attributes.outgoing_reads.try_into().unwrap_or(u8::MAX);
    current.max_dest_rd_atomic = attributes.incoming_reads.try_into().unwrap_or(u8::MAX);
    attributes.capacity.store(&mut current.cap);
    attributes.capacity.store(&mut initial.cap);
    // SAFETY: The queue pair is live. The core has set these fields when it was created.
    unsafe {
        initial.qp_type = (*raw).qp_type;
        initial.qp_context = (*raw).qp_context;
        initial.send_cq = (*raw).send_cq;
        initial.recv_cq = (*raw).recv_cq;
        initial.srq = (*raw).srq;
    }
    // SAFETY: The queue pair is live. The core sets its port when the consumer modifies it, which
    // another thread may be doing.
    current.port_num = unsafe { Atomic::from_ptr(&raw mut (*raw).port) }.load(Relaxed);
    initial.sq_sig_type = if attributes.signal_all {
        sys::IB_SIGNAL_ALL_WR
    } else {
        sys::IB_SIGNAL_REQ_WR
    };
    0
}

/// # Safety
///
/// Only the core calls this, as `post_send` of a device of `D`.
unsafe extern "C" fn post_send<D: Driver>(
    raw: *mut sys::ib_qp,
    first: *const sys::ib_send_wr,
    rejected: *mut *const sys::ib_send_wr,
) -> c_int {
    // SAFETY: A consumer posts only to a live queue pair, and the arguments are this operation's.
    unsafe {
        let qp = QpObject::<D>::borrow(raw);
        let queue = qp.extra.0.sends.queue;
        Chain::post(first, rejected, queue, |chain| qp.data.post_send(chain))
    }
}

/// # Safety
///
/// Only the core calls this, as `post_recv` of a device of `D`.
unsafe extern "C" fn post_receive<D: Driver>(
    raw: *mut sys::ib_qp,
    first: *const sys::ib_recv_wr,
    rejected: *mut *const sys::ib_recv_wr,
) -> c_int {
    // SAFETY: A consumer posts only to a live queue pair, and the arguments are this operation's.
    unsafe {
        let qp = QpObject::<D>::borrow(raw);
        let queue = qp.extra.0.receives.queue;
        // A queue pair with an SRQ has no receive queue of its own. A request that was posted here
        // could be completed on any other queue pair of that SRQ.
        if !(*raw).srq.is_null() {
            rejected.write(first);
            return EINVAL.to_errno();
        }
        Chain::post(first, rejected, queue, |chain| qp.data.post_receive(chain))
    }
}

/// # Safety
///
/// Only the core calls this, as `fill_res_qp_entry` of a device of `D`.
unsafe extern "C" fn describe<D: Driver>(
    message: *mut sys::sk_buff,
    raw: *mut sys::ib_qp,
) -> c_int {
    // SAFETY: The core keeps the queue pair live during the call, and lends the message.
    unsafe {
        let qp = &QpObject::<D>::borrow(raw).data;
        DriverDetails::fill(message, |details| qp.describe(details))
    }
}
