// SPDX-License-Identifier: GPL-2.0

//! Whether doorbells may be rung. T4's doorbell FIFO drops them when it overflows.
//!
//! ```text
//! NORMAL --full--> STOPPED --empty--> FLOW_CONTROL --paid--> NORMAL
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
        AtomicFlag, //
    }, //
};
use t4::abi::T4DevStatusPage;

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
    /// The state is not `Normal`. Posting reads this under the lock of its queue pair.
    deferring: AtomicFlag,
}

impl Doorbells {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            state <- new_lock!(DbState::Normal, "Doorbells::state"),
            deferring: AtomicFlag::new(false),
        })
    }

    /// Tells whether a doorbell must be owed instead of rung.
    #[inline]
    pub(crate) fn is_deferring(&self) -> bool {
        self.deferring.load(Relaxed)
    }

    pub(crate) fn state(&self) -> DbState {
        *self.state.lock()
    }
}

impl Hw {
    /// Moves to `next`, unless the state is another than `from`. If that changes whether doorbells
    /// are deferred, users are told: by the status page, and by `tell`, which runs under the lock.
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
