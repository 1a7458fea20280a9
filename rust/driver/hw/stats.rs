// SPDX-License-Identifier: GPL-2.0

//! A device's counters. They take no lock, and can be changed from any context.

use abstractions::compat::atomic::Subtract;
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            ordering::Relaxed,
            Atomic, //
        },
        Arc, //
    }, //
};

/// How often something has happened, or how many there are of something.
pub(crate) struct Counter(Atomic<u64>);

impl Default for Counter {
    fn default() -> Self {
        Self(Atomic::new(0))
    }
}

impl Counter {
    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub(crate) fn bump(&self) {
        self.0.add(1, Relaxed);
    }

    pub(crate) fn reduce(&self) {
        self.0.subtract(1, Relaxed);
    }

    pub(crate) fn clear(&self) {
        self.0.store(0, Relaxed);
    }
}

/// How much of a pool is in use.
#[derive(Default)]
pub(crate) struct Usage {
    pub(crate) total: u64,
    pub(crate) current: Counter,
    pub(crate) max: Counter,
    pub(crate) fail: Counter,
}

impl Usage {
    pub(crate) fn new(total: u32) -> Self {
        Self {
            total: total.into(),
            ..Self::default()
        }
    }

    /// Counts a failure, and returns the error for it.
    pub(crate) fn refuse(&self) -> Error {
        self.fail.bump();
        ENOMEM
    }

    pub(crate) fn take(&self, amount: u32) {
        let amount = u64::from(amount);
        let now = self
            .current
            .0
            .fetch_add(amount, Relaxed)
            .wrapping_add(amount);
        let mut max = self.max.get();
        while max < now {
            max = self.max.0.cmpxchg(max, now, Relaxed).err().unwrap_or(now);
        }
    }

    pub(crate) fn give_back(&self, amount: u32) {
        self.current.0.subtract(u64::from(amount), Relaxed);
    }

    /// Resets the maximum and the count of failures. What is in use now stays counted.
    pub(crate) fn clear(&self) {
        self.max.clear();
        self.fail.clear();
    }
}

macro_rules! stats {
    ($($(#[$doc:meta])* $event:ident,)*) => {
        /// A device's counts of events, and of the objects that wait for a faulty adapter.
        #[derive(Default)]
        pub(crate) struct Stats {
            $($(#[$doc])* pub(crate) $event: Counter,)*
            /// Objects that are kept from reuse now, because the adapter may still be using them.
            pub(crate) quarantined: Counter,
            /// QPs whose stop is overdue now, and whose buffers are therefore not yet flushed.
            pub(crate) unstopped: Counter,
        }

        impl Stats {
            /// Sets every count of events to 0.
            pub(crate) fn clear(&self) {
                $(self.$event.clear();)*
            }
        }
    };
}

stats! {
    db_full, db_empty, db_drop, db_state_transitions, db_fc_interruptions,
    tcam_full, act_ofld_conn_fails, pas_ofld_conn_fails, neg_adv,
    /// Messages dropped for an unknown opcode, id or cookie, or for coming in the wrong state.
    stray,
    /// Requests that the adapter did not answer in time.
    unanswered,
}

/// Counts one object in [`Stats::quarantined`] until it is dropped. It is stored beside that
/// object.
pub(crate) struct Quarantined(Arc<Stats>);

impl Quarantined {
    pub(crate) fn new(stats: &Arc<Stats>) -> Self {
        stats.quarantined.bump();
        Self(stats.clone())
    }
}

impl Drop for Quarantined {
    fn drop(&mut self) {
        self.0.quarantined.reduce();
    }
}
