// SPDX-License-Identifier: GPL-2.0

//! A completion that can be reused, and waited for with a deadline.
//!
//! The kernel crate's `Completion` has neither a timeout nor a reset. Signalling is possible in any
//! context, and waiting needs process context.
//!
//! C header: `include/linux/completion.h`

use kernel::{
    prelude::*,
    time::Delta,
    types::Opaque, //
};

/// A flag that tasks can sleep on. Once signalled it stays so until it is reset.
///
/// # Invariants
///
/// `completion` is initialised.
#[pin_data]
pub struct Latch {
    #[pin]
    completion: Opaque<sys::completion>,
}

// SAFETY: A completion belongs to no task.
unsafe impl Send for Latch {}
// SAFETY: A completion has a lock of its own.
unsafe impl Sync for Latch {}

impl Latch {
    /// Creates a latch that is not signalled.
    pub fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            // SAFETY: `slot` is valid for writes, and is pinned.
            completion <- Opaque::ffi_init(|slot| unsafe { sys::init_completion(slot) }),
        })
    }

    /// Wakes all waiters, present and future. Callable from any context.
    #[inline]
    pub fn signal(&self) {
        // SAFETY: The reference is valid throughout.
        unsafe { Self::signal_raw(self) }
    }

    /// Signals a latch that its waiter frees as soon as it wakes, which rules out a reference.
    ///
    /// # Safety
    ///
    /// `this` is valid until a wait for it has returned.
    pub unsafe fn signal_raw(this: *const Self) {
        // SAFETY: The completion is initialised. A wait returns only once `complete_all()` has
        // released the completion's lock, which is its last access.
        unsafe { sys::complete_all(Opaque::cast_into(&raw const (*this).completion)) }
    }

    /// Takes the signal back. A signal that races with this may be lost.
    #[inline]
    pub fn reset(&self) {
        // SAFETY: The completion is initialised, and the helper only stores to its counter.
        unsafe { sys::reinit_completion(self.completion.get()) }
    }

    /// Sleeps until the latch is signalled, and ignores signals. The task is never reported as
    /// hung.
    pub fn wait_forever(&self) {
        // SAFETY: The completion is initialised.
        unsafe { sys::wait_for_completion_idle(self.completion.get()) }
    }

    /// Like [`Self::wait_forever`], but the hung task detector reports a wait that lasts too long.
    pub fn wait_uninterruptible(&self) {
        // SAFETY: The completion is initialised.
        unsafe { sys::wait_for_completion(self.completion.get()) }
    }

    /// Sleeps until the latch is signalled or `timeout` has passed, and ignores signals. Returns
    /// whether the latch was signalled.
    pub fn wait(&self, timeout: Delta) -> bool {
        let nanoseconds = u64::try_from(timeout.as_nanos()).unwrap_or(0);
        // SAFETY: The completion is initialised.
        unsafe { sys::wait_for_completion_ns(self.completion.get(), nanoseconds) }
    }
}
