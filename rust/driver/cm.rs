// SPDX-License-Identifier: GPL-2.0

//! The connection manager.
//!
//! What a connection does next is decided by [`iwarp::endpoint`]. This module feeds that machine
//! with events and carries out its actions:
//!
//! - [`mod@receive`] runs in softirq context. It finds the endpoint that a message names, puts a
//!   note into its [`mailbox`] and queues its work. It never sleeps or takes an endpoint's mutex.
//! - Each [`endpoint`] has a work item of its own, so its events are handled in order, and no
//!   endpoint waits for another. The [`provider`]'s verbs run the machine in the caller's task.
//! - The [`shell`] performs the actions, none of which waits for the adapter.
//!
//! Locks are taken in this order: an endpoint's mutex; then a listener's mutex, or CQs and QP; and
//! last a mailbox.

mod endpoint;
mod failures;
#[cfg(CONFIG_INFINIBAND_CXGB4_RUST_KUNIT_TEST)]
mod kunit;
mod listener;
mod mailbox;
mod path;
mod provider;
mod receive;
mod removal;
mod resources;
mod scope;
mod shell;
mod tables;

pub(crate) use endpoint::Endpoint;
pub(crate) use listener::Listener;
pub(crate) use receive::receive;
pub(crate) use removal::{leave_vlan, shut_down};
pub(crate) use tables::Tables;

use cxgb4::params;
use kernel::{prelude::*, time::Delta};

/// How long any state may wait.
fn timeout() -> Delta {
    Delta::from_secs(params::EP_TIMEOUT_SECS.get().into())
}

/// The errno that a consumer gets for `error`.
fn errno(error: iwarp::Error) -> Error {
    use iwarp::Error as Cause;

    match error {
        Cause::Aborted => ECONNABORTED,
        Cause::AddressInUse => EADDRINUSE,
        Cause::Invalid => EINVAL,
        Cause::Io => EIO,
        Cause::NoMemory => ENOMEM,
        Cause::Protocol => EPROTO,
        Cause::Refused => ECONNREFUSED,
        Cause::Reset => ECONNRESET,
        Cause::TimedOut => ETIMEDOUT,
        Cause::Unreachable => EHOSTUNREACH,
        Cause::Firmware(retval) => t4::names::errno(retval),
        Cause::Host(errno) => Error::from_errno(errno),
    }
}

/// A kernel error as the state machine carries it.
fn cause(error: Error) -> iwarp::Error {
    iwarp::Error::Host(error.to_errno())
}
