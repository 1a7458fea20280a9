// SPDX-License-Identifier: GPL-2.0

//! Log lines that the adapter, a peer or a user can cause, but must not flood the log with.

use kernel::sync::atomic::{
    ordering::Relaxed,
    Atomic, //
};

/// Allows ten events in five seconds, as the C macros do.
///
/// It takes no lock, so racing callers may get an event or two more.
pub struct Ratelimit {
    window_end: Atomic<i64>,
    events: Atomic<u64>,
}

impl Ratelimit {
    const WINDOW: i64 = 5 * kernel::time::NSEC_PER_SEC;
    const BURST: u64 = 10;

    /// Creates a limit that has seen no event.
    #[expect(clippy::new_without_default)]
    pub const fn new() -> Self {
        Self {
            window_end: Atomic::new(0),
            events: Atomic::new(0),
        }
    }

    /// Counts an event, and tells whether it is within the limit.
    pub fn allow(&self) -> bool {
        // SAFETY: The function has no requirements.
        let now = unsafe { sys::ktime_get() };
        if now >= self.window_end.load(Relaxed) {
            self.window_end
                .store(now.saturating_add(Self::WINDOW), Relaxed);
            self.events.store(0, Relaxed);
        }
        self.events.fetch_add(1, Relaxed) < Self::BURST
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
