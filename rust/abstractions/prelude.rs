// SPDX-License-Identifier: GPL-2.0

//! The kernel's prelude, the same on every series, and what else of `core` and the kernel crate
//! most of a driver's files name.

#[cfg(not(HAS_ALL_ERROR_CODES))]
pub use crate::compat::errors::*;
pub use core::{
    marker::PhantomData,
    mem::{
        self,
        ManuallyDrop, //
    },
    net::{
        IpAddr,
        SocketAddr, //
    },
    ops::Deref,
    ptr::{
        self,
        NonNull, //
    },
    slice, //
};
pub use kernel::{
    error::{
        from_err_ptr,
        from_result,
        to_result, //
    },
    new_mutex,
    page::{
        PAGE_SHIFT,
        PAGE_SIZE, //
    },
    prelude::*,
    rbtree::RBTree,
    sync::{
        aref::ARef,
        atomic::{
            ordering::*,
            Atomic,
            AtomicFlag, //
        },
        Arc,
        Mutex, //
    },
    time::Delta,
    types::{
        NotThreadSafe,
        Opaque, //
    },
    warn_on, //
};
