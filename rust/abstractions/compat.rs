// SPDX-License-Identifier: GPL-2.0

//! What differs between the supported series of Linux.
//!
//! Kbuild sets each `HAS_` option by looking for the feature in the kernel's source. Where the
//! kernel crate has the feature, this module only re-exports it.

pub mod atomic;
pub mod barrier;
pub mod errors;
pub mod rcu;
pub mod rdma;
#[cfg(not(HAS_SRCU))]
mod srcu;

use kernel::{
    device::Device,
    fmt,
    prelude::*,
    time::Delta, //
};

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

/// Returns the name of `device`, which must be of a kind that is never renamed.
#[inline]
pub fn device_name(device: &Device) -> &CStr {
    #[cfg(HAS_DEVICE_NAME)]
    return device.name();
    #[cfg(not(HAS_DEVICE_NAME))]
    // SAFETY: A `Device` is a transparent `struct device`, and keeps its name, a C string.
    return unsafe { CStr::from_char_ptr(sys::name_of_device(core::ptr::from_ref(device).cast())) };
}

/// Returns the shortest [`Delta`] that can be made of at least `nanoseconds`, which are positive.
#[inline]
pub fn at_least_nanos(nanoseconds: i64) -> Delta {
    #[cfg(HAS_FROM_NANOS)]
    return Delta::from_nanos(nanoseconds);
    #[cfg(not(HAS_FROM_NANOS))]
    return Delta::from_micros(nanoseconds.saturating_add(999) / 1000);
}

/// An address in memory, which is shown as C's `%p` shows it: hashed, and without a prefix.
///
/// The `{:p}` of some series shows the address itself.
pub struct Hashed(pub usize);

impl fmt::Display for Hashed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = [0; 2 * size_of::<usize>() + 1];
        let address = core::ptr::without_provenance::<c_void>(self.0);
        // SAFETY: The size is that of `text`. The format takes one pointer, and does not follow it.
        unsafe { sys::scnprintf(text.as_mut_ptr(), text.len(), c"%p".as_char_ptr(), address) };
        let text = CStr::from_bytes_until_nul(&text).map_err(|_| fmt::Error)?;
        f.write_str(text.to_str().map_err(|_| fmt::Error)?)
    }
}
