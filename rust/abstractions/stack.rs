// SPDX-License-Identifier: GPL-2.0

//! Keeping stack frames small.

/// Calls `f` in a stack frame of its own.
///
/// A function's frame has room for everything that was inlined into it, and keeps that room during
/// all of its calls. What `f` needs, such as the arguments of a log line, is given back at once.
#[inline(never)]
pub fn in_own_frame<R>(f: impl FnOnce() -> R) -> R {
    f()
}
