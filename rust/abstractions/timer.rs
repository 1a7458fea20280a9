// SPDX-License-Identifier: GPL-2.0

//! A timer that is part of a counted value, and can be armed and cancelled without sleeping.
//!
//! Arming and cancelling are possible in any context. The timer's function runs in a softirq.
//!
//! C header: `include/linux/timer.h`

use crate::compat::atomic::{
    atomic_null,
    AtomicPtr, //
};
use core::ptr;
use kernel::{
    prelude::*,
    sync::{
        atomic::ordering::Relaxed,
        Arc, //
    },
    time::Delta,
    types::Opaque,
    warn_on, //
};

/// A moment, in jiffies.
#[derive(Clone, Copy)]
pub struct Deadline(c_ulong);

impl Deadline {
    /// Returns the moment when at least `delay` will have passed.
    #[inline]
    pub fn after(delay: Delta) -> Self {
        // SAFETY: The function has no requirements.
        Self(unsafe { sys::jiffies_after(delay.as_nanos().max(0).unsigned_abs()) })
    }

    /// Tells whether the moment has come.
    pub fn has_passed(self) -> bool {
        // SAFETY: The function has no requirements.
        unsafe { sys::jiffies_have_reached(self.0) }
    }
}

/// A value with a [`Timer`].
pub trait Expire: Send + Sync + Sized + 'static {
    /// Returns the timer.
    fn timer(&self) -> &Timer<Self>;

    /// Handles the expiry, in a softirq. A call that has begun is not stopped by [`Timer::cancel`].
    fn expired(self: Arc<Self>);
}

/// A one-shot timer, which keeps its owner alive while it is armed.
///
/// # Invariants
///
/// `raw` is initialised to call [`Timer::run`]. `owner` is set once. Each time that `raw` becomes
/// pending it gets a reference to the owner, which passes to `run` or to whoever cancels it.
#[pin_data]
#[repr(C)]
pub struct Timer<T> {
    #[pin]
    raw: Opaque<sys::timer_list>,
    owner: AtomicPtr<T>,
}

// SAFETY: A timer belongs to no task, and holds at most an `Arc<T>`.
unsafe impl<T: Send + Sync> Send for Timer<T> {}
// SAFETY: The timer functions may be called concurrently.
unsafe impl<T: Send + Sync> Sync for Timer<T> {}

impl<T: Expire> Timer<T> {
    /// Creates a timer that is not armed.
    pub fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            // SAFETY: `slot` is valid for writes, is pinned, and is the `raw` of a `Timer<T>`.
            raw <- Opaque::ffi_init(|slot| unsafe { sys::timer_setup(slot, Some(Self::run)) }),
            owner: atomic_null(),
        })
    }

    /// Has `owner` expire at `deadline`, unless its timer is armed for an earlier one.
    pub fn arm(owner: &Arc<T>, deadline: Deadline) {
        let this = owner.timer();
        let raw = Arc::as_ptr(owner).cast_mut();
        let known = this.owner.cmpxchg(ptr::null_mut(), raw, Relaxed);
        if warn_on!(known.is_err_and(|known| known != raw)) {
            return;
        }
        let reference = owner.clone();
        // SAFETY: The timer is initialised, and lives as long as the owner that lent it.
        if unsafe { sys::timer_reduce(this.raw.get(), deadline.0) } == 0 {
            // INVARIANT: The timer has become pending, and keeps this reference.
            let _ = Arc::into_raw(reference);
        }
    }

    /// Disarms the timer.
    pub fn cancel(&self) {
        // SAFETY: The timer is initialised. If it was pending, its reference passes to us.
        unsafe {
            if sys::timer_delete(self.raw.get()) != 0 {
                drop(Arc::from_raw(self.owner.load(Relaxed)));
            }
        }
    }

    /// # Safety
    ///
    /// Only the kernel's timers may call this, for the `raw` of a `Timer<T>`.
    unsafe extern "C" fn run(raw: *mut sys::timer_list) {
        // SAFETY: `raw` is the first field, and by the invariant a reference is ours.
        unsafe { Arc::from_raw((*raw.cast::<Self>()).owner.load(Relaxed)) }.expired();
    }
}
