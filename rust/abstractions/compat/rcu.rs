// SPDX-License-Identifier: GPL-2.0

//! Waiting for RCU, which the kernel crate of some series cannot do. Both functions sleep.

#[cfg(HAS_RCU_WAITS)]
pub use kernel::sync::rcu::{
    rcu_barrier,
    synchronize_rcu, //
};

/// Sleeps until every read section of RCU that has begun has ended.
#[cfg(not(HAS_RCU_WAITS))]
pub fn synchronize_rcu() {
    // SAFETY: The function has no requirements but that the caller may sleep.
    unsafe { sys::synchronize_rcu() }
}

/// Sleeps until every callback that has been passed to `call_rcu()` has run.
#[cfg(not(HAS_RCU_WAITS))]
pub fn rcu_barrier() {
    // SAFETY: The function has no requirements but that the caller may sleep.
    unsafe { sys::rcu_barrier() }
}
