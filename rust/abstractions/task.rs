// SPDX-License-Identifier: GPL-2.0

//! Queries of the current task that the kernel crate lacks. They need process context.
//!
//! C header: `include/linux/sched/signal.h`

/// Tells whether the current task will never return to a process's code: it has been killed, is
/// exiting, or is a kernel thread, such as the worker that closes a dead process's last file.
pub fn current_is_dying() -> bool {
    // SAFETY: The helper has no preconditions.
    let killed = unsafe { sys::current_has_fatal_signal() };
    killed || kernel::current!().mm().is_none()
}
