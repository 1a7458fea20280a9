// SPDX-License-Identifier: GPL-2.0

//! Names the cause of a connection's failure, for the log, the tracepoints and debugfs.

use crate::{
    cpl::status,
    retval, //
};
use core::ffi::CStr;
use iwarp::endpoint::Detail;

/// The name of the status, return value, MPA fault or pool in `detail`; a dash if there is none.
pub fn detail(detail: Detail) -> &'static CStr {
    let name = match detail {
        Detail::Status(code) => status::name(code.0),
        Detail::Retval(code) => retval::name(code),
        Detail::Malformed(fault) => Some(fault.name()),
        Detail::Pool(pool) => Some(pool.name()),
        Detail::None | Detail::Sent(_) | Detail::Received(_) => Some(c"-"),
    };
    name.unwrap_or(c"unknown")
}
