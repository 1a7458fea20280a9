// SPDX-License-Identifier: GPL-2.0

//! Spinlocks for data that interrupts or softirqs use.
//!
//! With `PREEMPT_RT` both kinds may sleep, and neither really turns anything off. So nothing here
//! offers a way to take a lock with interrupts off on such a kernel.
//!
//! C header: `include/linux/spinlock.h`

use kernel::{
    prelude::*,
    sync::lock::{
        self,
        spinlock::SpinLockBackend, //
    },
    types::NotThreadSafe, //
};

/// A lock that can be taken in any context. Release nested ones in the reverse order.
pub type SpinLockIrq<T> = lock::Lock<T, IrqSave>;

/// Access to the data of a [`SpinLockIrq`].
pub type SpinLockIrqGuard<'a, T> = lock::Guard<'a, T, IrqSave>;

/// A lock for tasks and softirqs. Interrupts must be on, and stay so.
pub type SpinLockBh<T> = lock::Lock<T, BottomHalf>;

/// Access to the data of a [`SpinLockBh`].
pub type SpinLockBhGuard<'a, T> = lock::Guard<'a, T, BottomHalf>;

/// Creates the initialiser of either kind of lock, with a name and a lock class of its own.
#[macro_export]
macro_rules! new_lock {
    ($inner:expr, $name:literal $(,)?) => {
        kernel::sync::lock::Lock::new($inner, kernel::c_str!($name), kernel::static_lock_class!())
    };
}

type ClassKey = sys::lock_class_key;

macro_rules! backend {
    ($(#[$doc:meta])* $name:ident, $lock:path, $try_lock:path, $unlock:path) => {
        $(#[$doc])*
        pub struct $name;

        // SAFETY: A `spinlock_t` excludes all others, however it is taken.
        unsafe impl lock::Backend for $name {
            type State = sys::spinlock_t;
            type GuardState = c_ulong;

            #[inline]
            unsafe fn init(raw: *mut Self::State, name: *const c_char, key: *mut ClassKey) {
                // SAFETY: The requirements are the same.
                unsafe { SpinLockBackend::init(raw, name, key) }
            }

            #[inline]
            unsafe fn lock(lock: *mut Self::State) -> c_ulong {
                // SAFETY: The caller has initialised the lock.
                unsafe { $lock(lock) }
            }

            #[inline]
            unsafe fn try_lock(lock: *mut Self::State) -> Option<c_ulong> {
                let mut saved = 0;
                // SAFETY: The caller has initialised the lock, and `saved` is valid for writes.
                unsafe { $try_lock(lock, &mut saved) }.then_some(saved)
            }

            #[inline]
            unsafe fn unlock(lock: *mut Self::State, saved: &c_ulong) {
                // SAFETY: The caller holds the lock, and got `saved` when it took it.
                unsafe { $unlock(lock, *saved) }
            }

            #[inline]
            unsafe fn assert_is_held(lock: *mut Self::State) {
                if cfg!(CONFIG_LOCKDEP) {
                    // SAFETY: The requirements are the same.
                    unsafe { SpinLockBackend::assert_is_held(lock) }
                }
            }
        }
    };
}

backend! {
    /// The backend that locks with `spin_lock_irqsave()`.
    IrqSave, sys::lock_irqsave, sys::trylock_irqsave, sys::unlock_irqrestore
}

backend! {
    /// The backend that locks with `spin_lock_bh()`, which has no flags to save.
    BottomHalf, sys::lock_bh, sys::trylock_bh, sys::unlock_bh
}

/// Keeps interrupt handlers off this processor as a [`SpinLockIrq`] does. With `PREEMPT_RT`, where
/// they are threads, it does nothing.
pub struct InterruptsOff {
    flags: c_ulong,
    _task: NotThreadSafe,
}

impl InterruptsOff {
    /// Disables interrupts until the value is dropped.
    #[inline]
    #[expect(clippy::new_without_default)]
    pub fn new() -> Self {
        Self {
            // SAFETY: The function has no requirements.
            flags: unsafe { sys::irq_save_unless_rt() },
            _task: NotThreadSafe,
        }
    }
}

impl Drop for InterruptsOff {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: The flags were saved by this task.
        unsafe { sys::irq_restore_unless_rt(self.flags) }
    }
}
