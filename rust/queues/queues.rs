// SPDX-License-Identifier: GPL-2.0

//! The bookkeeping of work queues and CQs: which WQE a CQE completes, in what order the consumer
//! gets the completions, and what a flush does. Nothing here locks: the caller holds the lock of
//! the QP, the SRQ or the CQ.
//!
//! Nothing here knows the kernel or a format of the adapter, so the tests on the host run the code
//! that ships. The caller supplies each queue's memory, as a slice of empty slots, and its own
//! record `R` of a request. A record is moved in once and handed back at most once.

// Kbuild makes every crate `no_std` by itself.
#![cfg_attr(feature = "host", no_std)]
#![forbid(unsafe_code)]

mod backlog;
mod cursor;
mod fifo;
mod receive;
mod send;
mod shared;

pub use backlog::{
    Backlog,
    BacklogNode,
    QpChain, //
};
pub use cursor::Cursor;
pub use fifo::Fifo;
pub use receive::ReceiveQueue;
pub use send::{
    Completed,
    SendQueue,
    SendWqe,
    WqeKind, //
};
pub use shared::SharedQueue;

/// How a request has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    /// The adapter has carried it out.
    Done,
    /// The adapter has written a CQE with this error status for it.
    Failed(u8),
    /// It was outstanding when its queue was flushed, or was posted afterwards.
    Flushed,
}

/// The error for a CQE that matches no outstanding WQE. That CQE has completed nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unexpected;
