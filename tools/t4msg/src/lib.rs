// SPDX-License-Identifier: GPL-2.0

//! Traces and compares the messages between a driver and a Chelsio adapter.
//!
//! The emulator writes a trace with [`Profile::header`], [`record`], [`marker`] and [`note`].
//! [`Trace`] reads one back, and [`compare`] says how the requests of two spans differ.

#![forbid(unsafe_code)]

mod adapter;
mod compare;
mod decode;
mod flow;
mod ids;
mod mask;
mod message;
mod trace;

pub use adapter::{Chip, Profile, Queue};
pub use compare::{Side, compare};
pub use decode::decode;
pub use mask::Masks;
pub use message::{Field, Message};
pub use trace::{Record, Span, Trace, marker, note, record};
