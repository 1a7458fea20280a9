// SPDX-License-Identifier: GPL-2.0

//! `enum fw_retval`: how the firmware says that a request went.

use crate::header::{
    assert_constant,
    named_codes, //
};

/// Declares the failures, each with the errno of Linux that has the same number.
macro_rules! failures {
    ($($name:ident = $errno:ident = $value:expr,)*) => {
        named_codes! {
            /// The name of a return value of the firmware.
            pub fn name without "";
            FW_SUCCESS = 0,
            $($name = $value,)*
        }
        $(assert_constant!($name, $errno);)*

        /// The negative errno for a return value that reports a failure; `-EIO` if it is unknown.
        pub fn errno(retval: u8) -> i32 {
            let number = match retval {
                $($name)|* => retval,
                _ => FW_EIO,
            };
            i32::from(number).wrapping_neg()
        }
    };
}

failures! {
    FW_EPERM = EPERM = 1,
    FW_ENOENT = ENOENT = 2,
    FW_EIO = EIO = 5,
    FW_ENOEXEC = ENOEXEC = 8,
    FW_EAGAIN = EAGAIN = 11,
    FW_ENOMEM = ENOMEM = 12,
    FW_EFAULT = EFAULT = 14,
    FW_EBUSY = EBUSY = 16,
    FW_EEXIST = EEXIST = 17,
    FW_ENODEV = ENODEV = 19,
    FW_EINVAL = EINVAL = 22,
    FW_ENOSPC = ENOSPC = 28,
    FW_ENOSYS = ENOSYS = 38,
    FW_ENODATA = ENODATA = 61,
    FW_EPROTO = EPROTO = 71,
    FW_EADDRINUSE = EADDRINUSE = 98,
    FW_EADDRNOTAVAIL = EADDRNOTAVAIL = 99,
    FW_ENETDOWN = ENETDOWN = 100,
    FW_ENETUNREACH = ENETUNREACH = 101,
    FW_ENOBUFS = ENOBUFS = 105,
    FW_ETIMEDOUT = ETIMEDOUT = 110,
    FW_EINPROGRESS = EINPROGRESS = 115,
}

// `iwarp` decides on retries by these two, and cannot see the header.
assert_constant!(iwarp::status::FW_ENOMEM, FW_ENOMEM);
assert_constant!(iwarp::status::FW_EADDRINUSE, FW_EADDRINUSE);
