// SPDX-License-Identifier: GPL-2.0

//! Keeps stack frames small, for code that runs deep in a softirq.

/// Calls `f` in a stack frame of its own.
///
/// A function's frame has room for everything that was inlined into it, and keeps that room during
/// all of its calls. The stack that `f` needs, such as for the arguments of a log line, is free
/// again as soon as `f` returns.
#[inline(never)]
pub fn in_own_frame<R>(f: impl FnOnce() -> R) -> R {
    f()
}
