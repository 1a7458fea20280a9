// SPDX-License-Identifier: GPL-2.0

//! Traces and compares the messages between a driver and a Chelsio adapter.
//!
//! The emulator writes a trace with [`Profile::header`], [`record`], [`marker`] and [`note`].
//! [`Trace`] reads one back, and [`compare`] says how the requests of two spans differ.
//! [`compare_forms`] does so for runs whose order and counts depend on timing.

#![forbid(unsafe_code)]

mod adapter;
mod allowance;
mod compare;
mod decode;
mod flow;
mod forms;
mod ids;
mod mask;
mod message;
mod trace;

pub use adapter::{Chip, Profile, Queue};
pub use allowance::Allowance;
pub use compare::{Side, compare};
pub use decode::decode;
pub use forms::compare_forms;
pub use mask::Masks;
pub use message::{Field, Message};
pub use trace::{Record, Span, Trace, marker, note, record};
