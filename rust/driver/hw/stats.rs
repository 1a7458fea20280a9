// SPDX-License-Identifier: GPL-2.0

//! A device's counters. They take no lock, and can be changed from any context.

use abstractions::compat::atomic::Subtract;
use kernel::{
    prelude::*,
    str::CString,
    sync::{
        atomic::{
            ordering::Relaxed,
            Atomic, //
        },
        Arc, //
    },
    time::{
        ClockSource,
        Monotonic,
        NSEC_PER_SEC, //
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

/// How often something has happened, and when it last did.
#[derive(Default)]
pub(crate) struct Tally {
    count: Counter,
    /// Nanoseconds of the monotonic clock.
    latest: Counter,
}

impl Tally {
    pub(crate) fn get(&self) -> u64 {
        self.count.get()
    }

    pub(crate) fn bump(&self) {
        let now = Monotonic::ktime_get().unsigned_abs();
        self.latest.0.store(now, Relaxed);
        self.count.bump();
    }

    /// Returns the seconds since the latest time, or `None` if the count is 0.
    pub(crate) fn age(&self) -> Option<u64> {
        let now = Monotonic::ktime_get().unsigned_abs();
        let nanoseconds = now.saturating_sub(self.latest.get());
        let seconds = nanoseconds.checked_div(NSEC_PER_SEC.unsigned_abs());
        seconds.filter(|_| self.get() != 0)
    }

    pub(crate) fn clear(&self) {
        self.count.clear();
    }
}

/// How much of a pool is in use.
pub(crate) struct Usage {
    /// The PCI address, for the log.
    adapter: CString,
    /// The pool's name in debugfs.
    pub(crate) name: &'static str,
    pub(crate) total: u64,
    pub(crate) current: Counter,
    pub(crate) max: Counter,
    pub(crate) fail: Tally,
}

impl Usage {
    pub(crate) fn new(adapter: &CStr, name: &'static str, total: u32) -> Result<Self> {
        Ok(Self {
            adapter: adapter.try_into()?,
            name,
            total: total.into(),
            current: Counter::default(),
            max: Counter::default(),
            fail: Tally::default(),
        })
    }

    /// Counts and logs a refusal, and returns the error for it.
    #[cold]
    pub(crate) fn refuse(&self) -> Error {
        let adapter = &*self.adapter;
        let name = self.name;
        self.fail.bump();
        abstractions::ratelimited!(
            pr_warn,
            "{adapter}: refused a request: the pool {name} has no room\n"
        );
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

/// The refusals of the pools that have no [`Usage`]: the room for incoming reads, and the tables
/// that cxgb4 or the adapter keeps.
#[derive(Default)]
pub(crate) struct Refusals {
    pub(crate) ird: Tally,
    pub(crate) atid: Tally,
    pub(crate) tid: Tally,
    pub(crate) stid: Tally,
    pub(crate) sftid: Tally,
    pub(crate) clip: Tally,
    pub(crate) l2t: Tally,
}

impl Refusals {
    pub(crate) fn all(&self) -> [&Tally; 7] {
        let Self {
            ird,
            atid,
            tid,
            stid,
            sftid,
            clip,
            l2t,
        } = self;
        [ird, atid, tid, stid, sftid, clip, l2t]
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
            pub(crate) refusals: Refusals,
        }

        impl Stats {
            /// Sets every count of events to 0.
            pub(crate) fn clear(&self) {
                $(self.$event.clear();)*
                self.refusals.all().into_iter().for_each(Tally::clear);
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
