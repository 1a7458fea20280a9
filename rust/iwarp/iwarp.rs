// SPDX-License-Identifier: GPL-2.0

//! The state machines of an iWARP connection and of its QP, free of the kernel and of the
//! adapter's formats.
//!
//! Everything here is computation on values, so the code that ships in the module is the code
//! that the host's tests search and the fuzzers feed.

// Kbuild makes every crate `no_std` by itself.
#![cfg_attr(feature = "host", no_std)]
#![forbid(unsafe_code)]

pub mod endpoint;
pub mod mpa;
pub mod qp;
pub mod status;
pub mod syn;

/// What a connection takes from the adapter's pools after it has begun.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pool {
    /// The ids of active opens.
    Atid,
    /// The entries of the L2 table, one for each next hop.
    L2t,
    /// The room for incoming reads.
    Ird,
}

impl Pool {
    /// The pool's name, as administrators see it.
    pub fn name(self) -> &'static core::ffi::CStr {
        match self {
            Self::Atid => c"ATID",
            Self::L2t => c"L2T",
            Self::Ird => c"IRD",
        }
    }
}

/// Why a connection, or a step towards one, failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Error {
    /// The consumer gave the connection up (`ECONNABORTED`).
    Aborted,
    /// The 4-tuple is taken (`EADDRINUSE`).
    AddressInUse,
    /// The consumer asked for more than the protocol or the adapter allows (`EINVAL`).
    Invalid,
    /// The adapter failed or has gone (`EIO`).
    Io,
    /// The adapter is out of room, or cannot meet the peer's terms (`ENOMEM`).
    NoMemory,
    /// One of the adapter's pools is used up (`ENOMEM`).
    NoRoom(Pool),
    /// No route to the peer leaves by a port of the adapter (`EHOSTUNREACH`).
    NoRoute,
    /// The peer broke the MPA protocol (`EPROTO`).
    Protocol,
    /// The peer rejected the request (`ECONNREFUSED`).
    Refused,
    /// The connection was reset (`ECONNRESET`).
    Reset,
    /// A deadline passed (`ETIMEDOUT`).
    TimedOut,
    /// The next hop did not resolve (`EHOSTUNREACH`).
    Unreachable,
    /// The firmware refused a request with this return value.
    Firmware(u8),
    /// The host failed with this negative errno.
    Host(i32),
}

/// The result of a step that can cost the connection.
pub type Result<T = ()> = core::result::Result<T, Error>;
