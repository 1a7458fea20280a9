// SPDX-License-Identifier: GPL-2.0

//! Safe interfaces to the parts of the kernel that the `kernel` crate does not cover.
//!
//! All hand-written `unsafe` of the module is here, and none of the driver's policy.

pub mod cxgb4;
pub mod debugfs;
pub mod dma;
pub mod event;
mod gate;
pub mod gen_pool;
#[cfg(CONFIG_INFINIBAND_CXGB4_RUST_KUNIT_TEST)]
mod kunit;
pub mod net;
pub mod pages;
pub mod params;
pub mod random;
pub mod ratelimit;
pub mod rdma;
pub mod sync;
pub mod trace;
pub mod workqueue;
pub mod xarray;

use kernel::alloc::Flags;

const __LOG_PREFIX: &[u8] = b"iw_cxgb4\0";

/// Returns the C mask for an allocation that may sleep if `flags` may, and otherwise does not.
///
/// The kernel crate keeps the bits of [`Flags`] to itself.
fn raw_gfp(flags: Flags) -> sys::gfp_t {
    if flags.contains(kernel::alloc::flags::GFP_KERNEL) {
        sys::GFP_KERNEL
    } else {
        sys::GFP_ATOMIC
    }
}
