// SPDX-License-Identifier: GPL-2.0

//! Safe interfaces to the parts of the kernel that the `kernel` crate does not cover.
//!
//! This crate knows nothing of RDMA or of Chelsio.

pub mod compat;
pub mod debugfs;
pub mod dma;
pub mod gen_pool;
pub mod latch;
pub mod net;
pub mod pages;
pub mod random;
pub mod ratelimit;
pub mod rcu;
pub mod revocable;
pub mod stack;
pub mod sync;
pub mod task;
pub mod timer;
pub mod use_count;
pub mod workqueue;
pub mod xarray;

use kernel::alloc::Flags;

/// Returns the C mask for an allocation that may sleep if `flags` may, and otherwise does not.
///
/// The kernel crate does not expose the bits of [`Flags`], so they cannot simply be converted.
pub fn raw_gfp(flags: Flags) -> sys::gfp_t {
    if flags.contains(kernel::alloc::flags::GFP_KERNEL) {
        sys::GFP_KERNEL
    } else {
        sys::GFP_ATOMIC
    }
}
