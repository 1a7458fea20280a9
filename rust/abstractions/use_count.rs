// SPDX-License-Identifier: GPL-2.0

//! A count of an object's users, for which its owner can wait before tearing the object down.
//!
//! A use begins and ends in any context, without a lock. Waiting needs process context.

use crate::{
    compat::atomic::Subtract,
    latch::Latch, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            ordering::{
                Acquire,
                Full,
                Relaxed, //
            },
            Atomic, //
        },
        Arc, //
    },
    task::might_sleep,
    time::Delta, //
};

/// The bit of [`UseCount::state`] that refuses new uses.
const CLOSED: u64 = 1;
/// What each use adds to [`UseCount::state`].
const ONE_USE: u64 = 2;

/// Counts the uses of something, and refuses new ones once it has been closed.
///
/// Unlike a read section of RCU or SRCU, a use may last for any time and may end in another task.
/// Closing needs no grace period, so it is cheap enough for every queue that is destroyed.
///
/// # Invariants
///
/// `state` is `ONE_USE` for each use, plus `CLOSED` once the count has been closed. From then on
/// no use begins. `unused` is signalled only when the last use of a closed count has ended.
#[pin_data]
pub struct UseCount {
    state: Atomic<u64>,
    #[pin]
    unused: Latch,
}

impl UseCount {
    /// Creates a count that is open and has no uses.
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            state: Atomic::new(0),
            unused <- Latch::new(),
        })
    }

    /// Allocates a count that is open and has no uses.
    pub fn allocate() -> Result<Arc<Self>> {
        Arc::pin_init(Self::new(), GFP_KERNEL)
    }

    /// Begins a use, or returns `None` if the count has been closed.
    pub fn try_use(self: &Arc<Self>) -> Option<Use> {
        // INVARIANT: The `Use` is made only if `begin_use` has counted it.
        self.begin_use().then(|| Use(self.clone()))
    }

    /// Begins a use unless the count has been closed, and tells whether it has done so.
    #[inline]
    pub(crate) fn begin_use(&self) -> bool {
        let mut state = self.state.load(Relaxed);
        while state & CLOSED == 0 {
            let Some(counted) = state.checked_add(ONE_USE) else {
                return false;
            };
            match self.state.cmpxchg(state, counted, Acquire) {
                Ok(_) => return true,
                Err(current) => state = current,
            }
        }
        false
    }

    /// Ends a use.
    ///
    /// # Safety
    ///
    /// The call pairs with one successful [`Self::begin_use`].
    #[inline]
    pub(crate) unsafe fn end_use(&self) {
        // The ordering makes all that the user has done visible to the task that waits.
        if self.state.subtract(ONE_USE, Full) == CLOSED | ONE_USE {
            self.unused.signal();
        }
    }

    /// Refuses all new uses. It does not sleep.
    pub fn close(&self) {
        let mut state = self.state.load(Relaxed);
        while let Err(current) = self.state.cmpxchg(state, state | CLOSED, Full) {
            state = current;
        }
    }

    /// Tells whether the count has been closed.
    #[inline]
    pub fn is_closed(&self) -> bool {
        self.state.load(Relaxed) & CLOSED != 0
    }

    /// Tells whether the count is closed and its last use has ended. If it had no use when it was
    /// closed, `unused` is never signalled, so a waiter must ask this first.
    fn is_unused(&self) -> bool {
        self.state.load(Acquire) == CLOSED
    }

    /// Closes the count, and sleeps until its last use has ended.
    pub fn close_and_wait(&self) {
        might_sleep();
        self.close();
        if !self.is_unused() {
            self.unused.wait_uninterruptible();
        }
    }

    /// Like [`Self::close_and_wait`], but for at most `timeout`. Tells whether all uses have ended.
    pub fn close_and_wait_timeout(&self, timeout: Delta) -> bool {
        might_sleep();
        self.close();
        self.is_unused() || self.unused.wait(timeout)
    }
}

/// One use of a [`UseCount`], which ends when this is dropped. That is possible in any context.
///
/// # Invariants
///
/// The count includes one use that belongs to this value.
pub struct Use(Arc<UseCount>);

impl Drop for Use {
    fn drop(&mut self) {
        // SAFETY: By the invariant, this value has a use to end.
        unsafe { self.0.end_use() }
    }
}
