// SPDX-License-Identifier: GPL-2.0

//! What differs between the supported series of Linux.
//!
//! Kbuild sets each `HAS_` option by looking for the feature in the kernel's source. Where the
//! kernel crate has the feature, this module only re-exports it.

pub mod barrier;
pub mod errors;
pub mod rcu;
#[cfg(not(HAS_SRCU))]
mod srcu;

use kernel::prelude::*;

#[cfg(HAS_SRCU)]
pub use kernel::{
    new_srcu,
    sync::srcu::{
        Guard as SrcuGuard,
        Srcu, //
    }, //
};
#[cfg(not(HAS_SRCU))]
pub use {
    self::srcu::{
        Srcu,
        SrcuGuard, //
    },
    crate::new_srcu, //
};

/// Returns the module that this crate is linked into.
pub const fn this_module() -> &'static ThisModule {
    #[cfg(MODULE)]
    const RAW: *mut sys::module = {
        #[allow(improper_ctypes)]
        extern "C" {
            static __this_module: kernel::types::Opaque<sys::module>;
        }
        kernel::types::Opaque::cast_into(&raw const __this_module)
    };
    #[cfg(not(MODULE))]
    const RAW: *mut sys::module = core::ptr::null_mut();

    // SAFETY: C defines `THIS_MODULE` as the address of `__this_module` in a module, and as null in
    // code that is built in.
    const THIS: ThisModule = unsafe { ThisModule::from_ptr(RAW) };
    &THIS
}

/// Converts one of a device's limits for the RDMA core, whose fields are signed in some series.
pub fn device_limit<T: TryFrom<u32> + Default>(limit: u32) -> T {
    T::try_from(limit.min(i32::MAX.unsigned_abs())).unwrap_or_default()
}

/// Undoes [`device_limit`].
pub fn from_device_limit(limit: impl TryInto<u32>) -> u32 {
    limit.try_into().unwrap_or_default()
}
