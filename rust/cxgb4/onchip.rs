// SPDX-License-Identifier: GPL-2.0

//! The kernel's rare accesses to send queues in a T4's own memory. All of them sleep.

use crate::adapter::Adapter;
use abstractions::compat::barrier::{
    mb,
    Write, //
};
use kernel::{
    page::PAGE_SHIFT,
    prelude::*, //
};

impl Adapter {
    /// Calls `f` with a mapping of the `len` bytes of on-chip queue memory at `address`.
    fn with_onchip<R>(&self, address: u32, len: usize, f: impl FnOnce(*mut u8) -> R) -> Result<R> {
        let _attached = self.lld()?;
        let pfn = self.onchip_queue(address, len)?.pfn();
        // SAFETY: An `IoRange` is part of a memory BAR. Users map it with write combining too.
        let mapped = unsafe { sys::ioremap_wc((pfn as u64) << PAGE_SHIFT, len) };
        if mapped.is_null() {
            return Err(ENOMEM);
        }
        let result = f(mapped.cast());
        // SAFETY: The mapping was made above, and is no longer used.
        unsafe { sys::iounmap(mapped) };
        Ok(result)
    }

    /// Zeroes the on-chip queue of `len` bytes at `address`.
    pub fn clear_onchip_queue(&self, address: u32, len: usize) -> Result {
        self.with_onchip(address, len, |queue| {
            for offset in (0..len).step_by(size_of::<u64>()) {
                // SAFETY: `len` is whole pages, which are mapped at `queue`.
                unsafe { sys::writeq_relaxed(0, queue.add(offset).cast()) };
            }
            mb(Write);
        })
    }

    /// Reads the number at `offset` in the on-chip queue of `len` bytes at `address`.
    pub fn read_onchip_queue(&self, address: u32, len: usize, offset: usize) -> Result<u16> {
        if offset >= len || offset % 2 != 0 {
            return Err(EINVAL);
        }
        // SAFETY: The place is aligned and within the whole pages that are mapped at `queue`.
        let read = |queue: *mut u8| unsafe { sys::readw(queue.add(offset).cast()) };
        // A user has stored it in the host's byte order, and `readw` takes it for little-endian.
        self.with_onchip(address, len, read).map(u16::to_le)
    }
}
