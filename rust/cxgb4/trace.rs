// SPDX-License-Identifier: GPL-2.0

//! The module's tracepoints, which `include/trace/events/iw_cxgb4.h` defines.

use crate::{
    adapter::Adapter,
    request::Queue, //
};
use core::fmt::Write;
use kernel::prelude::*;

/// Endpoint number `ep` has sent `request`, which concerns the atid, stid or TID `id`.
#[inline]
pub fn ep_request(ep: u32, request: &CStr, queue: Queue, id: u32) {
    let (control, queue) = match queue {
        Queue::Control(queue) => (true, queue),
        Queue::Offload(queue) => (false, queue),
    };
    // SAFETY: `request` is a C string, which the tracepoint copies before it returns.
    unsafe { sys::trace_ep_request(ep, request.as_char_ptr(), control, queue, id) }
}

/// Tells whether anyone listens to one of the four events below.
#[inline]
pub fn ep_changes_enabled() -> bool {
    // SAFETY: The function has no requirements.
    unsafe { sys::trace_ep_changes_enabled() }
}

/// Endpoint number `ep` has ended. `ports` are the local one and the peer's.
pub fn ep_done(ep: u32, active: bool, error: Option<Error>, history: u32, ports: (u16, u16)) {
    let error = error.map_or(0, Error::to_errno);
    // SAFETY: The arguments are plain values.
    unsafe { sys::trace_ep_done(ep, active, error, history, ports.0, ports.1) }
}

/// Endpoint number `ep` has changed its state.
pub fn ep_state(ep: u32, from: &CStr, to: &CStr) {
    // SAFETY: These are C strings, which the tracepoint copies before it returns.
    unsafe { sys::trace_ep_state(ep, from.as_char_ptr(), to.as_char_ptr()) }
}

/// Endpoint number `ep` uses retry number `retry`, after a refusal with `status`.
pub fn ep_retry(ep: u32, retry: u8, status: &CStr) {
    // SAFETY: `status` is a C string, which the tracepoint copies before it returns.
    unsafe { sys::trace_ep_retry(ep, retry, status.as_char_ptr()) }
}

/// Endpoint number `ep` has seen `terms` offered, or has agreed to them.
pub fn ep_mpa(ep: u32, agreed: bool, terms: &dyn core::fmt::Display) {
    let mut text = [0; 80];
    if let Some(mut formatter) = kernel::str::NullTerminatedFormatter::new(&mut text) {
        // What does not fit is left out.
        let _ = formatter.write_fmt(format_args!("{terms}"));
    }
    // SAFETY: The formatter leaves a C string, which the tracepoint copies before it returns.
    unsafe { sys::trace_ep_mpa(ep, agreed, text.as_ptr()) }
}

/// A request about `id` that belongs to no endpoint is being sent.
pub fn request(adapter: &Adapter, request: &CStr, id: u32) {
    // SAFETY: These are C strings, which the tracepoint copies before it returns.
    unsafe { sys::trace_request(adapter.name().as_char_ptr(), request.as_char_ptr(), id) }
}

/// A message has come. If anyone listens, `describe` gives its name, its id and its status.
#[inline]
pub fn message(adapter: &Adapter, describe: impl FnOnce() -> (&'static CStr, u32, &'static CStr)) {
    // SAFETY: The function has no requirements.
    if unsafe { sys::trace_message_enabled() } {
        let (name, id, status) = describe();
        let [dev, name, status] = [adapter.name(), name, status].map(|text| text.as_char_ptr());
        // SAFETY: These are C strings, which the tracepoint copies before it returns.
        unsafe { sys::trace_message(dev, name, id, status) }
    }
}

/// Queue pair `qp` has changed its state.
pub fn qp_state(adapter: &Adapter, qp: u32, from: &CStr, to: &CStr) {
    let [dev, from, to] = [adapter.name(), from, to].map(|text| text.as_char_ptr());
    // SAFETY: These are C strings, which the tracepoint copies before it returns.
    unsafe { sys::trace_qp_state(dev, qp, from, to) }
}

/// The adapter has reported an error of queue pair `qp`.
pub fn async_error(adapter: &Adapter, qp: u32, outgoing: bool, opcode: &CStr, status: &CStr) {
    let [dev, opcode, status] = [adapter.name(), opcode, status].map(|text| text.as_char_ptr());
    // SAFETY: These are C strings, which the tracepoint copies before it returns.
    unsafe { sys::trace_async_error(dev, qp, outgoing, opcode, status) }
}

/// The adapter's doorbells have changed their state.
pub fn doorbell_state(adapter: &Adapter, from: &CStr, to: &CStr) {
    let [dev, from, to] = [adapter.name(), from, to].map(|text| text.as_char_ptr());
    // SAFETY: These are C strings, which the tracepoint copies before it returns.
    unsafe { sys::trace_doorbell_state(dev, from, to) }
}
