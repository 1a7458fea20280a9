// SPDX-License-Identifier: GPL-2.0

//! The module's tracepoints, which `include/trace/events/iw_cxgb4.h` defines.
//!
//! They may be called in any context.

use crate::{
    adapter::Adapter,
    request::Queue, //
};
use core::fmt::Write;
use kernel::prelude::*;

/// Which end has opened a connection.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    /// This host has connected.
    Active,
    /// The peer has connected to a listener.
    Passive,
}

/// How an endpoint has ended.
pub struct EndpointEnd {
    /// Which end has opened the connection.
    pub side: Side,
    /// The error that ended it, or `None` after an orderly close.
    pub error: Option<Error>,
    /// The endpoint's history, a bit for each kind of event.
    pub history: u32,
    /// The local TCP port.
    pub local_port: u16,
    /// The peer's TCP port.
    pub peer_port: u16,
}

/// How far the MPA negotiation has got.
#[derive(Clone, Copy, PartialEq)]
pub enum MpaStage {
    /// One end has offered the terms.
    Offered,
    /// Both ends have agreed to them.
    Agreed,
}

/// The direction of the operation that an asynchronous error is about.
#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    /// The operation came from the peer.
    Incoming,
    /// The operation came from the send queue.
    Outgoing,
}

/// What is traced of a message from the adapter.
pub struct MessageSummary {
    /// The message's name.
    pub name: &'static CStr,
    /// The atid, stid, TID or queue id that it is about.
    pub id: u32,
    /// The name of its status.
    pub status: &'static CStr,
}

/// Endpoint number `ep` has sent `request`, which concerns the atid, stid or TID `id`.
#[inline]
pub fn ep_request(ep: u32, request: &CStr, queue: Queue, id: u32) {
    let control = queue.is_control();
    // SAFETY: `request` is a C string, which the tracepoint copies before it returns.
    unsafe { sys::trace_ep_request(ep, request.as_char_ptr(), control, queue.index(), id) }
}

/// Tells whether any of [`ep_done`], [`ep_state`], [`ep_retry`] and [`ep_mpa`] is enabled.
#[inline]
pub fn ep_changes_enabled() -> bool {
    // SAFETY: The function has no requirements.
    unsafe { sys::trace_ep_changes_enabled() }
}

/// Endpoint number `ep` has ended.
pub fn ep_done(ep: u32, end: &EndpointEnd) {
    let active = end.side == Side::Active;
    let error = end.error.map_or(0, Error::to_errno);
    // SAFETY: The arguments are plain values.
    unsafe {
        sys::trace_ep_done(
            ep,
            active,
            error,
            end.history,
            end.local_port,
            end.peer_port,
        )
    }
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
pub fn ep_mpa(ep: u32, stage: MpaStage, terms: &dyn core::fmt::Display) {
    let mut text = [0; 80];
    if let Some(mut formatter) = kernel::str::NullTerminatedFormatter::new(&mut text) {
        // What does not fit is left out.
        let _ = formatter.write_fmt(format_args!("{terms}"));
    }
    // SAFETY: The formatter leaves a C string, which the tracepoint copies before it returns.
    unsafe { sys::trace_ep_mpa(ep, stage == MpaStage::Agreed, text.as_ptr()) }
}

/// A request about `id` that belongs to no endpoint is being sent.
pub fn request(adapter: &Adapter, request: &CStr, id: u32) {
    // SAFETY: These are C strings, which the tracepoint copies before it returns.
    unsafe { sys::trace_request(adapter.name().as_char_ptr(), request.as_char_ptr(), id) }
}

/// A message has come from the adapter. `describe` is called only if the tracepoint is enabled.
#[inline]
pub fn message(adapter: &Adapter, describe: impl FnOnce() -> MessageSummary) {
    // SAFETY: The function has no requirements.
    if unsafe { sys::trace_message_enabled() } {
        let MessageSummary { name, id, status } = describe();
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
pub fn async_error(adapter: &Adapter, qp: u32, direction: Direction, opcode: &CStr, status: &CStr) {
    let outgoing = direction == Direction::Outgoing;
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
