// SPDX-License-Identifier: GPL-2.0

//! What differs between the supported series of Linux.
//!
//! Kbuild sets each `HAS_` option by looking for the feature in the kernel's source.

pub mod errors;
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

    // SAFETY: That is how C defines `THIS_MODULE`.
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

/// Sleeps until every section of RCU that has begun has ended.
pub fn synchronize_rcu() {
    // SAFETY: It has no preconditions but that of sleeping.
    unsafe { sys::synchronize_rcu() }
}

/// Orders earlier writes before later ones, those to a device's registers included.
#[inline]
pub fn wmb() {
    // SAFETY: A barrier has no preconditions.
    unsafe { sys::wmb() }
}

/// Orders earlier reads before later ones, of memory that a device writes.
#[inline]
pub fn dma_rmb() {
    // SAFETY: A barrier has no preconditions.
    unsafe { sys::dma_rmb() }
}
