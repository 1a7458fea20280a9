// SPDX-License-Identifier: GPL-2.0

//! Charging a memory cgroup for coherent memory that the DMA API has not charged it for.
//!
//! Only the page allocator heeds `__GFP_ACCOUNT`. Memory from a CMA area or from a device's own
//! pool is charged to nobody, and the kernel lets a module charge only what it allocates. So as
//! many ordinary pages are allocated, and are kept for as long as that memory.
//!
//! This runs in the task that is to be charged, and may sleep.

use crate::pages::Pages;
use core::ptr::NonNull;
use kernel::{
    page::PAGE_SIZE,
    prelude::*, //
};

/// Pages that are held only for their charge.
///
/// # Invariants
///
/// Each is a single page from the page allocator, which this value owns.
#[derive(Default)]
pub(super) struct Ballast(KVVec<NonNull<sys::page>>);

// SAFETY: The pages belong to no task.
unsafe impl Send for Ballast {}
// SAFETY: `Ballast` has no method that takes `&self`.
unsafe impl Sync for Ballast {}

impl Ballast {
    /// Charges the calling task's cgroup for `memory`, unless the DMA API has done so already.
    pub(super) fn for_memory(memory: &Pages) -> Result<Self> {
        let mut ballast = Self::default();
        // SAFETY: The address is that of memory which the kernel has mapped.
        if unsafe { sys::address_is_charged(memory.as_ptr().cast()) } {
            return Ok(ballast);
        }
        for _ in 0..memory.len() / PAGE_SIZE {
            ballast.0.reserve(1, GFP_KERNEL)?;
            // SAFETY: The function has no requirements but that the caller may sleep, as
            // `GFP_KERNEL` above demands too.
            let page = unsafe { sys::alloc_pages(sys::GFP_CHARGED_OR_FAIL | sys::__GFP_NOWARN, 0) };
            // INVARIANT: It has just been allocated.
            (ballast.0).push_within_capacity(NonNull::new(page).ok_or(ENOMEM)?)?;
            // If the page was not charged, the task is in the root cgroup or accounting is switched
            // off, and ballast would only waste memory.
            // SAFETY: The page is ours.
            if !unsafe { sys::page_is_charged(page) } {
                return Ok(Self::default());
            }
        }
        Ok(ballast)
    }
}

impl Drop for Ballast {
    fn drop(&mut self) {
        for page in &self.0 {
            // SAFETY: By the invariant the page is ours to free.
            unsafe { sys::__free_pages(page.as_ptr(), 0) };
        }
    }
}
