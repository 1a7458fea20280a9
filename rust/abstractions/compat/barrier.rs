// SPDX-License-Identifier: GPL-2.0

//! Memory barriers against a device, which the kernel crate of some series lacks.
//!
//! For such a series only the two that are in use are supplied. They work in any context.

#[cfg(HAS_MB)]
pub use kernel::sync::barrier::{
    dma_mb,
    mb,
    Read,
    Write, //
};

/// Selects a barrier between reads.
#[cfg(not(HAS_MB))]
pub struct Read;

/// Selects a barrier between writes.
#[cfg(not(HAS_MB))]
pub struct Write;

/// `wmb()`: orders earlier writes before later ones, those to a device's registers included.
#[cfg(not(HAS_MB))]
#[inline]
pub fn mb(_: Write) {
    // SAFETY: A barrier has no requirements.
    unsafe { sys::wmb() }
}

/// `dma_rmb()`: orders earlier reads before later ones, of memory that a device writes.
#[cfg(not(HAS_MB))]
#[inline]
pub fn dma_mb(_: Read) {
    // SAFETY: A barrier has no requirements.
    unsafe { sys::dma_rmb() }
}
