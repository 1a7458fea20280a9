// SPDX-License-Identifier: GPL-2.0

//! The adapter's codes by the names that the kernel's headers give them.

use iwarp::endpoint::Detail;
use kernel::{
    c_str,
    macros::paste,
    prelude::*, //
};

/// Looks `$value` up among the constants of `sys` that start with `$prefix`.
macro_rules! name_of {
    ($value:expr, $prefix:ident, $shown:literal: $($name:ident)*) => {
        paste! {
            match u32::from($value) {
                $(sys::[<$prefix $name>] => Some(c_str!(concat!($shown, stringify!($name)))),)*
                _ => None,
            }
        }
    };
}

/// The name of a message that the adapter sends an RDMA driver.
#[inline]
pub fn opcode(opcode: u8) -> Option<&'static CStr> {
    name_of! { opcode, CPL_, "":
        ABORT_RPL CLOSE_LISTSRV_RPL GET_TCB_RPL PASS_OPEN_RPL ACT_OPEN_RPL PEER_CLOSE
        ABORT_REQ_RSS ABORT_RPL_RSS CLOSE_CON_RPL RX_DATA SET_TCB_RPL RX_PKT ACT_ESTABLISH
        PASS_ESTABLISH PASS_ACCEPT_REQ RDMA_TERMINATE FW4_ACK FW6_MSG
    }
}

/// The name of a message's status.
pub fn status(status: iwarp::open::Status) -> Option<&'static CStr> {
    name_of! { status.0, CPL_ERR_, "":
        NONE TCAM_PARITY TCAM_MISS TCAM_FULL BAD_LENGTH BAD_ROUTE CONN_RESET CONN_EXIST_SYNRECV
        CONN_EXIST ARP_MISS BAD_SYN CONN_TIMEDOUT XMIT_TIMEDOUT PERSIST_TIMEDOUT
        FINWAIT2_TIMEDOUT KEEPALIVE_TIMEDOUT RTX_NEG_ADVICE PERSIST_NEG_ADVICE KEEPALV_NEG_ADVICE
        ABORT_FAILED IWARP_FLM
    }
}

/// The name of the status, return value or fault in `detail`; a dash if there is none.
pub fn detail(detail: Detail) -> &'static CStr {
    let name = match detail {
        Detail::Status(code) => status(code),
        Detail::Retval(code) => retval(code),
        Detail::Malformed(fault) => Some(fault.name()),
        Detail::None | Detail::Sent(_) | Detail::Received(_) => Some(c"-"),
    };
    name.unwrap_or(c"unknown")
}

/// Declares what the firmware's return values below 128, which are Linux's errnos, stand for.
macro_rules! retvals {
    ($($name:ident)*) => {
        /// The name of a return value of the firmware.
        pub fn retval(retval: u8) -> Option<&'static CStr> {
            name_of! { retval, FW_, "FW_": SUCCESS $($name)* }
        }

        /// The errno for a return value of the firmware that reports a failure.
        pub fn errno(retval: u8) -> Error {
            paste! {
                let number = match u32::from(retval) {
                    $(sys::[<FW_ $name>] => sys::$name,)*
                    _ => sys::EIO,
                };
                Error::from_errno((number as i32).wrapping_neg())
            }
        }
    };
}

retvals! {
    EPERM ENOENT EIO ENOEXEC EAGAIN ENOMEM EFAULT EBUSY EEXIST ENODEV EINVAL ENOSPC ENOSYS ENODATA
    EPROTO EADDRINUSE EADDRNOTAVAIL ENETDOWN ENETUNREACH ENOBUFS ETIMEDOUT EINPROGRESS
}
