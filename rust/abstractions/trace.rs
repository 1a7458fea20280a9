// SPDX-License-Identifier: GPL-2.0

//! The module's tracepoints, which `include/trace/events/iw_cxgb4.h` defines.

use crate::cxgb4::Queue;
use kernel::prelude::*;

/// Endpoint number `ep` has sent `request`, which concerns the atid, stid or TID `id`.
pub fn ep_request(ep: u32, request: &CStr, queue: Queue, id: u32) {
    let (control, queue) = match queue {
        Queue::Control(queue) => (true, queue),
        Queue::Offload(queue) => (false, queue),
    };
    // SAFETY: `request` is a C string, which the tracepoint copies before it returns.
    unsafe { sys::trace_ep_request(ep, request.as_char_ptr(), control, queue, id) }
}

/// Endpoint number `ep` has ended. `ports` are the local one and the peer's.
pub fn ep_done(ep: u32, active: bool, error: Option<Error>, history: u32, ports: (u16, u16)) {
    let error = error.map_or(0, Error::to_errno);
    // SAFETY: The arguments are plain values.
    unsafe { sys::trace_ep_done(ep, active, error, history, ports.0, ports.1) }
}
