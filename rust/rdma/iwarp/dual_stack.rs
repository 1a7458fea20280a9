// SPDX-License-Identifier: GPL-2.0

//! Repairs the local address of an IPv4 request to a listener on `::` whose port is mapped.
//!
//! When `iwpmd` has announced a client, iw_cm replaces the request's local address by the
//! listener's, to undo the mapping of the port. It then fills in the wildcard from the request, but
//! as if both had one family. For an IPv4 client that leaves `::`, which no device has, so rdma_cm
//! would reject the request. No event that a provider can send avoids this, and only iw_cm can undo
//! the mapping of the client's port. So the address is put right between iw_cm and its consumer.
//!
//! The handler runs on iw_cm's workqueue. It cannot outlast the module: destroying the listener
//! waits for its requests, and unregistering the device destroys the listener.

use abstractions::{
    compat::atomic::{
        atomic_null,
        AtomicPtr, //
    },
    net::address, //
};
use core::{
    mem,
    net::SocketAddr, //
};
use kernel::{
    prelude::*,
    sync::atomic::ordering::Relaxed, //
};

/// The function that rdma_cm, iw_cm's only client, gives to every listener for its requests.
static CONSUMER: AtomicPtr<c_void> = atomic_null();

/// Has the requests to the listener `raw` pass through [`handle_request`].
///
/// # Safety
///
/// This is called once, from `iw_create_listen` for `raw`, before any request has been made.
pub(super) unsafe fn repair_requests(raw: *mut sys::iw_cm_id) {
    // SAFETY: The cm_id is alive, and iw_cm reads its handler only for a request.
    if let Some(consumer) = unsafe { (*raw).cm_handler.replace(handle_request) } {
        CONSUMER.store(consumer as *mut c_void, Relaxed);
    }
}

/// # Safety
///
/// Only iw_cm may call this, with the new cm_id of a request and its event.
unsafe extern "C" fn handle_request(
    raw: *mut sys::iw_cm_id,
    event: *mut sys::iw_cm_event,
) -> c_int {
    // SAFETY: Both arguments are iw_cm's own until it calls the consumer, so nothing else uses
    // them. `CONSUMER` was set to a handler before the request was queued, and is called as iw_cm
    // would have called it.
    unsafe {
        let on_wire = address::read(&raw const (*raw).m_local_addr);
        let shown = address::read(&raw const (*event).local_addr);
        if let (Some(SocketAddr::V4(on_wire)), Some(SocketAddr::V6(shown))) = (on_wire, shown) {
            let local = SocketAddr::from((*on_wire.ip(), shown.port()));
            address::write(&mut (*event).local_addr, &local);
            address::write(&mut (*raw).local_addr, &local);
        }
        let consumer = mem::transmute::<*mut c_void, sys::iw_cm_handler>(CONSUMER.load(Relaxed));
        consumer.map_or(EINVAL.to_errno(), |consumer| consumer(raw, event))
    }
}
