// SPDX-License-Identifier: GPL-2.0

//! The provider's side of the iWARP connection manager.
//!
//! iw_cm calls `BUG()` for an event that comes out of order, and waits for ever for one that does
//! not come. So a cm_id has one type for each of its states here, each upcall consumes that type,
//! and dropping it sends the event that iw_cm still expects.
//!
//! A provider finds its own state through a cookie. iw_cm can drop a connect request without
//! telling the provider, so a cookie owns nothing, and may be passed in after the object that it
//! named has been freed.
//!
//! A connect or an accept that names somebody else's QP fails with `EINVAL`, like one that names
//! none, and the provider does not see it. Such an accept rejects its request.
//!
//! iw_cm calls a provider in process context. The upcalls do not sleep, and may be made under a
//! spinlock.
//!
//! C header: [`include/rdma/iw_cm.h`](srctree/include/rdma/iw_cm.h)

mod dual_stack;
mod id;

pub use id::{
    Accepting,
    Connect,
    Connected,
    Connecting,
    Disconnected,
    FourTuple,
    Identity,
    Listening,
    Peer, //
};

use crate::{
    driver::Driver,
    ops::{
        object::from_raw,
        qp::QpObject,
        Ops, //
    },
    types::DriverDetails,
    verbs::qp::QueuePair, //
};
use core::{
    ptr,
    slice, //
};
use id::{
    AcceptResult,
    Id, //
};
use kernel::{
    device::Device,
    error::from_result,
    prelude::*,
    sync::Arc, //
};

/// What a consumer connects or accepts with.
pub struct Parameters<'a> {
    /// The number of a QP that belongs to the consumer. It names the same QP until the call
    /// returns, though that QP's destruction may have begun.
    pub qpn: u32,
    /// How many reads the consumer will serve.
    pub ird: u32,
    /// How many reads the consumer will issue.
    pub ord: u32,
    /// The data for the peer's consumer.
    pub private: &'a [u8],
}

/// An RDMA device that makes iWARP connections. All of these may sleep.
///
/// # Examples
///
/// A device whose listeners are in a table, so that a cookie is only a key.
///
/// ```
/// # use kernel::rbtree::RBTree;
/// # use {abstractions::compat::errors::EADDRINUSE, rdma::iwarp::Listening};
/// fn listen(table: &mut RBTree<u64, Listening>, id: Listening) -> Result<u64> {
///     let cookie = id.address.port().into();
///     table.get(&cookie).map_or(Ok(()), |_| Err(EADDRINUSE))?;
///     table.try_create_and_insert(cookie, id, GFP_KERNEL).map(|_| cookie)
/// }
/// ```
pub trait Provider: Driver {
    /// Begins to connect. Once `call` has been committed, an error that this returns is ignored.
    fn connect(this: &Arc<Self>, call: Connect<'_>, parameters: &Parameters<'_>) -> Result;

    /// Begins to accept the request that was made with `cookie`.
    ///
    /// The consumer sleeps until `id` has been consumed, by this task or another.
    fn accept(this: &Arc<Self>, cookie: u64, id: Accepting, parameters: &Parameters<'_>);

    /// Rejects the request that was made with `cookie`.
    fn reject(this: &Arc<Self>, cookie: u64, private: &[u8]) -> Result;

    /// Starts to listen, and returns the listener's cookie.
    fn listen(this: &Arc<Self>, id: Listening, backlog: u32) -> Result<u64>;

    /// Stops the listener, and drops its [`Listening`].
    fn stop_listening(this: &Arc<Self>, cookie: u64) -> Result;

    /// Gives the details of the listener or connection for `rdma res show -dd`.
    fn describe(&self, cookie: u64, details: &mut DriverDetails) -> Result;
}

/// # Safety
///
/// `data` is null, or points to `len` bytes that do not change during `'a`.
unsafe fn bytes<'a>(data: *const c_void, len: usize) -> &'a [u8] {
    if data.is_null() {
        return &[];
    }
    // SAFETY: By the caller's promise.
    unsafe { slice::from_raw_parts(data.cast(), len) }
}

/// # Safety
///
/// `raw` is the argument of an operation that outlasts `'a`.
unsafe fn parameters<'a>(raw: *const sys::iw_cm_conn_param) -> Parameters<'a> {
    // SAFETY: The structure and its private data are the calling consumer's until it returns.
    unsafe {
        Parameters {
            qpn: (*raw).qpn,
            ird: (*raw).ird,
            ord: (*raw).ord,
            private: bytes((*raw).private_data, (*raw).private_data_len.into()),
        }
    }
}

/// Returns the device of the cm_id `raw`, and a reference to the cm_id.
///
/// # Safety
///
/// `raw` is the argument of an operation of a device of type `D` that outlasts `'a`.
unsafe fn device_and_id<'a, D: Driver>(raw: *mut sys::iw_cm_id) -> (&'a Arc<D>, Id) {
    // SAFETY: The cm_id is alive during the operation, and its device is the one that is called.
    unsafe { (from_raw((*raw).device), Id::get(raw)) }
}

/// Fails unless the QP with the number `qpn` belongs to the consumer that is calling.
///
/// iw_cm holds that QP through [`get_qp`], from before the operation until after it. A QP is not
/// destroyed while it is held, so its number cannot pass to another QP meanwhile. If the operation
/// fails, iw_cm only drops its reference: it changes the state of a QP only once that is connected.
///
/// # Safety
///
/// `raw` is the argument of the `iw_connect` or `iw_accept` of `device` that is running.
unsafe fn check_owner<D: Driver>(device: &D, raw: *mut sys::iw_cm_id, qpn: u32) -> Result {
    let owned = D::Qp::find(device, qpn).and_then(|handle| {
        // SAFETY: The cm_id is live during the operation, and the QP during `try_access_with`.
        let may_connect = |qp| unsafe { handle.0.owner.may_connect(raw, qp) };
        handle.0.ib_qp.try_access_with(may_connect)
    });
    if owned == Some(true) {
        return Ok(());
    }
    // SAFETY: The cm_id is live, and keeps its RDMA device and so the `struct device` in that.
    let named: &Device = unsafe { Device::from_raw(sys::ib_device_dev((*raw).device)) };
    let process = kernel::current!().group_leader().pid();
    abstractions::ratelimited!(
        dev_notice,
        named,
        "refused to connect QP {qpn} for process {process}, which does not own it\n"
    );
    Err(EINVAL)
}

/// # Safety
///
/// Only iw_cm may call this, as the `iw_connect` of a device of type `D`.
unsafe extern "C" fn connect<D: Provider>(
    raw: *mut sys::iw_cm_id,
    given: *mut sys::iw_cm_conn_param,
) -> c_int {
    let mut committed = false;
    // SAFETY: These are the operation's arguments. The cm_id waits for a connect reply exactly if
    // we return 0, which we do if the call is committed.
    let result = unsafe {
        let (device, id) = device_and_id::<D>(raw);
        let parameters = parameters(given);
        check_owner::<D>(device, raw, parameters.qpn)
            .and_then(|()| D::connect(device, Connect::new(id, &mut committed), &parameters))
    };
    if committed {
        return 0;
    }
    // A provider that returns success without committing would never send a connect reply.
    result.err().unwrap_or(EINVAL).to_errno()
}

/// # Safety
///
/// Only iw_cm may call this, as the `iw_accept` of a device of type `D`.
unsafe extern "C" fn accept<D: Provider>(
    raw: *mut sys::iw_cm_id,
    given: *mut sys::iw_cm_conn_param,
) -> c_int {
    pin_init::stack_pin_init!(let result = AcceptResult::new());
    // SAFETY: These are the operation's arguments. We wait for `result` before it goes out of
    // scope, and return it.
    unsafe {
        let (device, id) = device_and_id::<D>(raw);
        let cookie = id.cookie();
        let parameters = parameters(given);
        if let Err(error) = check_owner::<D>(device, raw, parameters.qpn) {
            // iw_cm does not pass a reject on after an accept has failed, so the peer is rejected
            // here. That fails only if the request has ended already.
            let _ = D::reject(device, cookie, &[]);
            return error.to_errno();
        }
        let id = Accepting::new(id, result.as_ref());
        D::accept(device, cookie, id, &parameters);
    }
    result.wait()
}

/// # Safety
///
/// Only iw_cm may call this, as the `iw_reject` of a device of type `D`.
unsafe extern "C" fn reject<D: Provider>(
    raw: *mut sys::iw_cm_id,
    data: *const c_void,
    len: u8,
) -> c_int {
    // SAFETY: `raw` is the operation's argument.
    let (device, id) = unsafe { device_and_id::<D>(raw) };
    // SAFETY: The consumer lends `len` bytes at `data`, or passes null, until we return.
    let private = unsafe { bytes(data, len.into()) };
    from_result(|| D::reject(device, id.cookie(), private).map(|()| 0))
}

/// # Safety
///
/// Only iw_cm may call this, as the `iw_create_listen` of a device of type `D`.
unsafe extern "C" fn create_listen<D: Provider>(raw: *mut sys::iw_cm_id, backlog: c_int) -> c_int {
    // SAFETY: This is the operation's argument.
    let (device, id) = unsafe { device_and_id::<D>(raw) };
    from_result(|| {
        let backlog = backlog.try_into()?;
        // SAFETY: iw_cm has made the cm_id a listener.
        let listening = unsafe { Listening::new(id.clone()) }?;
        id.set_cookie(D::listen(device, listening, backlog)?);
        Ok(0)
    })
}

/// # Safety
///
/// Only iw_cm may call this, as the `iw_destroy_listen` of a device of type `D`.
unsafe extern "C" fn destroy_listen<D: Provider>(raw: *mut sys::iw_cm_id) -> c_int {
    // SAFETY: This is the operation's argument.
    let (device, id) = unsafe { device_and_id::<D>(raw) };
    from_result(|| D::stop_listening(device, id.cookie()).map(|()| 0))
}

/// # Safety
///
/// Only the core may call this, as the `fill_res_cm_id_entry` of a device of type `D`.
unsafe extern "C" fn describe<D: Provider>(
    message: *mut sys::sk_buff,
    id: *mut sys::rdma_cm_id,
) -> c_int {
    // SAFETY: The core keeps `id`, and with it its cm_id and its device, during the call.
    unsafe {
        let raw = sys::rdma_iw_cm_id(id);
        if raw.is_null() {
            return 0;
        }
        let device = from_raw::<D>((*id).device);
        let cookie = id::cookie(raw);
        DriverDetails::fill(message, |details| D::describe(device, cookie, details))
    }
}

/// The connection manager follows each successful `iw_get_qp` with `iw_add_ref`. The reference is
/// taken here already, since the queue pair could be destroyed between the two.
///
/// # Safety
///
/// Only the core calls this, as `iw_get_qp` of a device of `D`.
unsafe extern "C" fn get_qp<D: Driver>(
    device: *mut sys::ib_device,
    number: c_int,
) -> *mut sys::ib_qp {
    // SAFETY: The device is one of `D`.
    let driver = unsafe { from_raw::<D>(device) };
    let held = || {
        let handle = D::Qp::find(driver, number.try_into().ok()?)?;
        let raw = handle.0.ib_qp.begin_access()?;
        // SAFETY: The access keeps the queue pair live. `rem_ref::<D>` can be given only a queue
        // pair of this device, so for any other the access ends here, and `raw` is not used again.
        unsafe {
            if (*raw).device != device {
                handle.0.ib_qp.end_access();
                return None;
            }
        }
        Some(raw)
    };
    held().unwrap_or(ptr::null_mut())
}

/// Does nothing, because [`get_qp`] has taken the reference already.
extern "C" fn add_ref(_raw: *mut sys::ib_qp) {}

/// # Safety
///
/// Only the core calls this, as `iw_rem_ref` of a device of `D`.
unsafe extern "C" fn rem_ref<D: Driver>(raw: *mut sys::ib_qp) {
    // SAFETY: The call pairs with a `get_qp`, whose access keeps the queue pair live until it ends
    // here. The clone of the handle keeps the `RevocablePtr` itself alive beyond that.
    unsafe {
        let handle = QpObject::<D>::borrow(raw).extra.clone();
        handle.0.ib_qp.end_access();
    }
}

/// The operations of an iWARP device.
pub(crate) const fn ops<D: Provider>() -> Ops {
    assert!(D::Qp::HAS_FIND && D::Qp::HAS_DISCONNECT);
    let Ops {
        core: mut ops,
        with_enums,
    } = Ops::new::<D>();
    ops.iw_connect = Some(connect::<D>);
    ops.iw_accept = Some(accept::<D>);
    ops.iw_reject = Some(reject::<D>);
    ops.iw_create_listen = Some(create_listen::<D>);
    ops.iw_destroy_listen = Some(destroy_listen::<D>);
    ops.fill_res_cm_id_entry = Some(describe::<D>);
    ops.iw_get_qp = Some(get_qp::<D>);
    ops.iw_add_ref = Some(add_ref);
    ops.iw_rem_ref = Some(rem_ref::<D>);
    Ops {
        core: ops,
        with_enums,
    }
}
