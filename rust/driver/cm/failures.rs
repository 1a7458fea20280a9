// SPDX-License-Identifier: GPL-2.0

//! Records the latest connections that have failed, and counts them by cause.
//!
//! A failure is an *ending* if an application chose it, and otherwise a *fault*. The records have a
//! spinlock of their own, which is taken under an endpoint's.

use crate::hw::{
    ring_log::RingLog,
    stats::{
        Counter,
        Tally, //
    }, //
};
use abstractions::{
    net::DeviceName,
    new_lock,
    sync::SpinLockBh, //
};
use iwarp::endpoint::{
    Cause,
    Failure,
    Negotiation,
    Party,
    Phase, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::iwarp::FourTuple;

/// The latest 2^`KEPT_ORDER` faults are kept, and as many endings.
const KEPT_ORDER: u32 = 8;

/// One failed connection.
#[derive(Clone, Copy)]
pub(crate) struct FailedConnection {
    /// Nanoseconds since 1970.
    pub(crate) time: u64,
    /// The number by which tracepoints know the endpoint.
    pub(crate) endpoint: u32,
    /// The peer's initial sequence number, or `None` if this end has connected.
    pub(crate) syn_sequence: Option<u32>,
    pub(crate) ends: FourTuple,
    pub(crate) failure: Failure,
    /// Set if the real cause was the listener's full backlog, which the state machine cannot know.
    pub(crate) backlog_full: bool,
    /// The port that had no link, or the device that the route has chosen in place of a port.
    pub(crate) device: Option<DeviceName>,
    pub(crate) error: Error,
    pub(crate) retries: u8,
    pub(crate) negotiation: Negotiation,
}

impl FailedConnection {
    /// Tells whether an application at either end has chosen this failure, as healthy ones also do.
    pub(crate) fn is_ending(&self) -> bool {
        match (self.failure.cause, self.failure.by) {
            _ if self.backlog_full => false,
            (Cause::Rejected, _) | (Cause::Aborted, Party::Consumer) => true,
            // A reset in answer to our MPA request is a fault: an application would have sent a
            // reject.
            (Cause::Reset, _) => self.failure.stage != Phase::MpaReqSent,
            _ => false,
        }
    }

    /// Tells whether this is a SYN whose handshake has not ended, so that its sender may repeat it.
    fn is_dropped_syn(&self) -> bool {
        self.syn_sequence.is_some() && matches!(self.failure.stage, Phase::Idle | Phase::Connecting)
    }

    fn repeats(&self, earlier: &Self) -> bool {
        self.syn_sequence == earlier.syn_sequence
            && self.failure.cause == earlier.failure.cause
            && self.ends.peer == earlier.ends.peer
            && self.ends.local == earlier.ends.local
    }
}

/// Faults and endings have separate logs, so that endings do not push faults out. `next` numbers
/// the records of both.
struct Logs {
    faults: RingLog<(u64, FailedConnection)>,
    endings: RingLog<(u64, FailedConnection)>,
    next: u64,
}

#[pin_data]
pub(crate) struct Failures {
    /// The number of failures for each cause, in the order of [`Cause::NAMES`].
    pub(crate) by_cause: [Counter; Cause::NAMES.len()],
    pub(crate) backlog_full: Counter,
    /// The number of failures that were not endings.
    pub(crate) faults: Tally,
    #[pin]
    logs: SpinLockBh<Logs>,
}

impl Failures {
    pub(super) fn new() -> Result<Arc<Self>> {
        let logs = Logs {
            faults: RingLog::new(KEPT_ORDER)?,
            endings: RingLog::new(KEPT_ORDER)?,
            next: 0,
        };
        let failures = pin_init!(Self {
            by_cause: Default::default(),
            backlog_full: Counter::default(),
            faults: Tally::default(),
            logs <- new_lock!(logs, "Failures::logs"),
        });
        Arc::pin_init(failures, GFP_KERNEL)
    }

    /// Counts and keeps `failed`, unless it is the retransmission of a SYN that has a record.
    pub(super) fn add(&self, failed: FailedConnection) {
        let logs = &mut *self.logs.lock();
        let is_repeated = |(_, record): (u64, &(u64, FailedConnection))| failed.repeats(&record.1);
        if failed.is_dropped_syn() && logs.faults.since(0).any(is_repeated) {
            return;
        }
        let by_cause = self.by_cause.get(failed.failure.cause as usize);
        let by_cause = by_cause.filter(|_| !failed.backlog_full);
        by_cause.unwrap_or(&self.backlog_full).bump();
        let record = (logs.next, failed);
        logs.next = logs.next.wrapping_add(1);
        if failed.is_ending() {
            return logs.endings.add(record);
        }
        self.faults.bump();
        logs.faults.add(record);
    }

    /// Returns the oldest record whose number is at least `from`, with that number.
    pub(crate) fn next(&self, from: u64) -> Option<(u64, FailedConnection)> {
        let logs = self.logs.lock();
        let firsts = [&logs.faults, &logs.endings]
            .map(|log| log.since(0).find(|(_, record)| record.0 >= from));
        let records = firsts.into_iter().flatten().map(|(_, record)| *record);
        records.min_by_key(|record| record.0)
    }

    pub(crate) fn clear(&self) {
        let mut logs = self.logs.lock();
        logs.faults.clear();
        logs.endings.clear();
    }
}
