// SPDX-License-Identifier: GPL-2.0

//! Whether doorbells may be rung now, or must be deferred because T4's doorbell FIFO would overflow
//! and drop them. [`crate::qp::db_flow`] changes the state, under a spinlock that cxgb4's interrupt
//! handler takes too.
//!
//! ```text
//! NORMAL --full--> STOPPED --empty--> FLOW_CONTROL --all rung--> NORMAL
//!                   |   ^                  |
//!           dropped v   |                  '--full--> STOPPED
//!                  RECOVERY
//! ```

use super::Hw;
use abstractions::{
    new_lock,
    sync::SpinLockIrq, //
};
use core::mem::offset_of;
use cxgb4::trace;
use kernel::{
    prelude::*,
    sync::atomic::{
        ordering::Relaxed,
        Atomic, //
    }, //
};
use t4::abi::T4DevStatusPage;

/// The state of doorbell flow control, under the C driver's names.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum DbState {
    Normal,
    Stopped,
    Recovery,
    FlowControl,
}

impl DbState {
    pub(crate) fn name(self) -> &'static CStr {
        match self {
            Self::Normal => c"NORMAL",
            Self::Stopped => c"STOPPED",
            Self::Recovery => c"RECOVERY",
            Self::FlowControl => c"FLOW_CONTROL",
        }
    }
}

#[pin_data]
pub(crate) struct Doorbells {
    #[pin]
    state: SpinLockIrq<DbState>,
    /// Set while the state is not `Normal`. Posting reads this under its QP's lock alone.
    deferring: Atomic<bool>,
}

impl Doorbells {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            state <- new_lock!(DbState::Normal, "Doorbells::state"),
            deferring: Atomic::new(false),
        })
    }

    /// Tells whether a doorbell must be deferred instead of rung.
    #[inline]
    pub(crate) fn is_deferring(&self) -> bool {
        self.deferring.load(Relaxed)
    }

    pub(crate) fn state(&self) -> DbState {
        *self.state.lock()
    }
}

impl Hw {
    /// Moves to `next` and returns `true`, unless `from` is given and is not the current state.
    ///
    /// If deferring thereby starts or ends, this sets `db_off` in the device's status page, and
    /// calls `tell` with the new value while it still holds the lock.
    pub(crate) fn enter_db_state(
        &self,
        from: Option<DbState>,
        next: DbState,
        tell: impl FnOnce(bool),
    ) -> bool {
        let mut state = self.doorbells.state.lock();
        if from.is_some_and(|from| from != *state) {
            return false;
        }
        trace::doorbell_state(&self.adapter, state.name(), next.name());
        *state = next;
        let deferring = next != DbState::Normal;
        if self.doorbells.deferring.xchg(deferring, Relaxed) != deferring {
            self.status
                .write(offset_of!(T4DevStatusPage, db_off), u8::from(deferring));
            tell(deferring);
        }
        true
    }
}
