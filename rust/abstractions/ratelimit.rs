// SPDX-License-Identifier: GPL-2.0

//! Rate limiting for log lines that a device, a peer or a user can cause at will.
//!
//! It never waits for a lock, and may be used in any context.
//!
//! C header: `include/linux/ratelimit.h`

use kernel::{
    str::CStrExt,
    sync::atomic::{
        ordering::{
            Acquire,
            Relaxed,
            Release, //
        },
        Atomic, //
    },
    types::Opaque, //
};

/// The values of [`Ratelimit::stage`]. Only C can initialise the lock in a `ratelimit_state`, so a
/// limit in a static is initialised by its first event.
const UNINITIALISED: u32 = 0;
const INITIALISING: u32 = 1;
const INITIALISED: u32 = 2;

/// Allows ten events in five seconds, as `printk_ratelimited()` does.
///
/// # Invariants
///
/// `state` is initialised if `stage` is `INITIALISED`. Until then, only the caller that has set
/// `INITIALISING` accesses it.
pub struct Ratelimit {
    stage: Atomic<u32>,
    state: Opaque<sys::ratelimit_state>,
}

// SAFETY: Once `state` is initialised, only `___ratelimit()` accesses it, which does its own
// locking.
unsafe impl Sync for Ratelimit {}

impl Ratelimit {
    /// Creates a limit that has seen no event.
    #[expect(clippy::new_without_default)]
    pub const fn new() -> Self {
        Self {
            stage: Atomic::new(UNINITIALISED),
            state: Opaque::uninit(),
        }
    }

    /// Counts an event, and tells whether it is within the limit.
    pub fn allow(&'static self) -> bool {
        match self.stage.cmpxchg(UNINITIALISED, INITIALISING, Relaxed) {
            Ok(_) => {
                // SAFETY: By the invariant only this caller accesses `state`, which never moves.
                unsafe { sys::ratelimit_init_quiet(self.state.get()) };
                // INVARIANT: `state` has just been initialised.
                self.stage.store(INITIALISED, Release);
            }
            // An event that races with the very first one is let through without being counted.
            Err(_) if self.stage.load(Acquire) != INITIALISED => return true,
            Err(_) => {}
        }
        // SAFETY: `state` is initialised, and the name is a C string.
        unsafe { sys::___ratelimit(self.state.get(), c"ratelimited".as_char_ptr()) != 0 }
    }
}

/// Calls a logging macro, subject to a [`Ratelimit`] of this call site's own.
///
/// ```ignore
/// ratelimited!(pr_warn, "no route to {}\n", address);
/// ```
#[macro_export]
macro_rules! ratelimited {
    ($log:ident, $($arg:tt)+) => {{
        static LIMIT: $crate::ratelimit::Ratelimit = $crate::ratelimit::Ratelimit::new();
        if LIMIT.allow() {
            $crate::stack::in_own_frame(|| ::kernel::$log!($($arg)+));
        }
    }};
}
