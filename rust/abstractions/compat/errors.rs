// SPDX-License-Identifier: GPL-2.0

//! The error codes that the kernel crate of some series lacks.

/// Re-exports each code from the kernel crate, or defines it if that crate lacks it.
macro_rules! error_codes {
    ($($name:ident)*) => {$(
        #[cfg(HAS_ALL_ERROR_CODES)]
        pub use kernel::error::code::$name;

        #[cfg(not(HAS_ALL_ERROR_CODES))]
        #[doc = concat!("C's `", stringify!($name), "`.")]
        // SAFETY: An `Error` has one field, which fills it: the negated number of a C error.
        pub const $name: kernel::error::Error =
            unsafe { core::mem::transmute(-(sys::$name as i32)) };
    )*};
}

error_codes! {
    EADDRINUSE EADDRNOTAVAIL EAFNOSUPPORT ECANCELED ECONNABORTED ECONNREFUSED ECONNRESET
    EHOSTUNREACH EMSGSIZE ENETDOWN ENOBUFS EOPNOTSUPP EPROTO
}
