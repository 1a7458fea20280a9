// SPDX-License-Identifier: GPL-2.0

//! Waits for the adapter to stop a QP, and deals with an adapter that does not.
//!
//! The waits run in a verb's task, with no lock held. An [`Unstopped`] is under the QP's lock.
//!
//! A consumer gets its buffers back only when the adapter has confirmed the stop, or its DMA is
//! off. A kernel consumer waits for that however long it takes. So does a user's process, unless it
//! is killed or exits: then all that the QP can reach goes into quarantine.

use super::{
    Inner,
    Qp, //
};
use crate::hw::{
    domain::Domain,
    firmware::IdsAndMemory,
    stats::Quarantined,
    Hw, //
};
use abstractions::task;
use kernel::{
    prelude::*,
    sync::Arc,
    time::{
        delay::fsleep,
        Delta, //
    }, //
};

/// How often a task that waits for a faulty adapter, or for a slow peer, checks whether it may
/// stop.
const POLL_INTERVAL: Delta = Delta::from_millis(20);

/// Counts a queue pair whose stop is overdue, and keeps its domain's regions from being freed.
pub(super) struct Unstopped {
    hw: Arc<Hw>,
    domain: Arc<Domain>,
    /// Set when the queue pair's process has gone.
    orphaned: Option<(SharedQueues, Quarantined)>,
}

impl Unstopped {
    #[cold]
    #[inline(never)]
    pub(super) fn new(qp: &Qp, domain: &Arc<Domain>) -> Self {
        let hw = &qp.hw;
        log_ratelimited!(
            dev_crit,
            hw.adapter,
            "QP {} has not stopped, so its buffers cannot be flushed; {}",
            qp.number(),
            "unless the adapter answers, unbind cxgb4 from it and bind it again"
        );
        hw.stats.unstopped.bump();
        domain.add_unstopped_qp();
        Self {
            hw: hw.clone(),
            domain: domain.clone(),
            orphaned: None,
        }
    }
}

impl Drop for Unstopped {
    fn drop(&mut self) {
        self.hw.stats.unstopped.reduce();
        self.domain.remove_unstopped_qp();
        self.hw.firmware.review_quarantine();
    }
}

/// The ids and adapter memory of a queue pair's CQs and SRQ.
///
/// These references can be dropped in a softirq as long as the [`Qp`] exists. Freeing a ring may
/// sleep, but the QP keeps the rings of its CQs and its SRQ alive.
pub(super) struct SharedQueues {
    pub(super) _cqs: [Arc<IdsAndMemory>; 2],
    pub(super) _srq: Option<Arc<IdsAndMemory>>,
}

impl Qp {
    /// Sleeps until the adapter has stopped. Fails with `EINTR`, for a user's queue pair only, if
    /// the stop is overdue and the calling process is dying.
    pub(super) fn await_stop(&self) -> Result {
        if !self.of_user {
            self.stopped.wait_forever();
            return Ok(());
        }
        while !self.stopped.wait(POLL_INTERVAL) {
            if task::current_is_dying() && self.inner.lock().unstopped.is_some() {
                return Err(EINTR);
            }
        }
        Ok(())
    }

    /// Ends the destruction, after which the consumer may free its buffers and `queues`.
    pub(super) fn finish_destruction(&self, queues: SharedQueues) {
        if self.await_stop().is_ok() {
            return self.leave_connection();
        }
        let mut inner = self.inner.lock();
        if let Some(unstopped) = &mut inner.unstopped {
            unstopped.orphaned = Some((queues, Quarantined::new(&self.hw.stats)));
            return;
        }
        // The confirmation has just come, and its flush may be under way.
        drop(inner);
        self.stopped.wait_forever();
    }

    /// Sleeps until the connection has ended, or the user gets a leftover for it, which lets it end
    /// by itself. The endpoint's deadlines limit this wait.
    fn leave_connection(&self) {
        let user = kernel::current!().uid();
        let may_leave = |inner: &mut Inner| {
            if !inner.machine.has_live_connection() {
                return true;
            }
            inner.leftover = self.hw.leftovers.take(user);
            inner.leftover.is_some()
        };
        while !may_leave(&mut self.inner.lock()) {
            fsleep(POLL_INTERVAL);
        }
    }
}
