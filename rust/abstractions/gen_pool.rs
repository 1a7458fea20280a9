// SPDX-License-Identifier: GPL-2.0

//! An allocator for ranges of a device's address space.
//!
//! Ranges are allocated and freed without a lock, in any context. Creating and destroying a pool
//! needs process context.
//!
//! C header: `include/linux/genalloc.h`

use core::ptr::{
    self,
    NonNull, //
};
use kernel::{
    error::to_result,
    prelude::*,
    sync::Arc, //
};

/// `gen_pool` reports failure as address 0, so it is given all addresses raised by this.
const BIAS: usize = 1 << 32;

/// A pool of 32-bit addresses. Dropping the last reference needs process context.
///
/// # Invariants
///
/// The pointer is to a pool that this value owns, and that has no allocations but live [`Range`]s.
pub struct GenPool(NonNull<sys::gen_pool>);

// SAFETY: A pool belongs to no task.
unsafe impl Send for GenPool {}
// SAFETY: Allocating and freeing are lock-free and may run concurrently.
unsafe impl Sync for GenPool {}

impl GenPool {
    /// Creates a pool of `size` bytes from `start`, handed out in multiples of 2^`order`.
    pub fn new(start: u32, size: u32, order: u8) -> Result<Arc<Self>> {
        if u32::from(order) >= u32::BITS || start.checked_add(size.saturating_sub(1)).is_none() {
            return Err(EINVAL);
        }
        // SAFETY: The function has no requirements.
        let raw = unsafe { sys::gen_pool_create(order.into(), sys::NUMA_NO_NODE) };
        // INVARIANT: The pool is new.
        let pool = Self(NonNull::new(raw).ok_or(ENOMEM)?);

        // A partial granule at the end would be searched, though the bitmap has no bit for it.
        let size = (size >> order) << order;
        if size != 0 {
            let first = BIAS | start as usize;
            let size = size as usize;
            // SAFETY: The pool is valid. It only does arithmetic on the addresses.
            to_result(unsafe {
                sys::gen_pool_add_owner(raw, first, !0, size, sys::NUMA_NO_NODE, ptr::null_mut())
            })?;
        }
        Ok(Arc::new(pool, GFP_KERNEL)?)
    }

    /// Takes the lowest free range of `size` bytes, if there is one. Callable from any context.
    pub fn alloc(self: &Arc<Self>, size: u32) -> Option<Range> {
        // SAFETY: The pool is valid.
        let biased = unsafe { sys::gen_pool_alloc(self.0.as_ptr(), size as usize) };
        // INVARIANT: Anything but 0 is a new allocation, within 32 bits above the bias.
        Some(Range {
            address: u32::try_from(biased.checked_sub(BIAS)?).ok()?,
            size,
            pool: self.clone(),
        })
    }
}

impl Drop for GenPool {
    fn drop(&mut self) {
        // SAFETY: The pool is ours, and empty, because each `Range` keeps it alive.
        unsafe { sys::gen_pool_destroy(self.0.as_ptr()) }
    }
}

/// Addresses of a [`GenPool`], which go back to it on drop.
///
/// # Invariants
///
/// `size` bytes at `address` are allocated in `pool`, for this value alone.
pub struct Range {
    address: u32,
    size: u32,
    pool: Arc<GenPool>,
}

impl Range {
    /// Returns the first address.
    pub fn address(&self) -> u32 {
        self.address
    }
}

impl Drop for Range {
    fn drop(&mut self) {
        let biased = BIAS | self.address as usize;
        let size = self.size as usize;
        // SAFETY: By the invariant, exactly this range is allocated in the pool.
        unsafe { sys::gen_pool_free_owner(self.pool.0.as_ptr(), biased, size, ptr::null_mut()) }
    }
}
