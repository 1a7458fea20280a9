// SPDX-License-Identifier: GPL-2.0

//! Records when the latest WQEs of kernel consumers were posted, completed and polled.
//!
//! The log's spinlock is taken under a QP's.

use super::ring_log;
use abstractions::{
    new_lock,
    sync::SpinLockIrq, //
};
use cxgb4::{
    params,
    Adapter, //
};
use kernel::{
    prelude::*,
    time::{
        Instant,
        Monotonic, //
    }, //
};

/// A moment, by the host's clock and by the adapter's.
#[derive(Clone, Copy, Default)]
pub(crate) struct Moment {
    /// Nanoseconds since the log was created.
    pub(crate) host: u64,
    /// Cycles of the adapter's clock.
    pub(crate) adapter: u64,
}

/// One completed WQE.
#[derive(Clone, Copy)]
pub(crate) struct Record {
    pub(crate) queue: u32,
    pub(crate) opcode: t4::cqe::Opcode,
    /// The index of an SQ's WQE, or the MSN of a receive.
    pub(crate) number: u32,
    pub(crate) posted: Moment,
    /// When the adapter wrote the CQE, by its own clock.
    pub(crate) completed: u64,
    pub(crate) polled: Moment,
}

/// A record, with what else its row in debugfs shows.
pub(crate) struct Row {
    pub(crate) serial: u64,
    /// The record's index in the log's ring.
    pub(crate) index: usize,
    pub(crate) record: Record,
    /// When the WQE of the record before it was polled.
    pub(crate) previous: Moment,
}

/// A ring of records.
#[pin_data]
pub(crate) struct WrLog {
    epoch: Instant<Monotonic>,
    #[pin]
    records: SpinLockIrq<ring_log::RingLog<Record>>,
}

impl WrLog {
    pub(crate) fn new() -> Result<Pin<KBox<Self>>> {
        let records = ring_log::RingLog::new(params::C4IW_WR_LOG_SIZE_ORDER.get())?;
        let log = pin_init!(Self {
            epoch: Instant::now(),
            records <- new_lock!(records, "WrLog::records"),
        });
        KBox::pin_init(log, GFP_KERNEL)
    }

    /// Reads both clocks.
    #[cold]
    pub(crate) fn now(&self, adapter: &Adapter) -> Moment {
        Moment {
            adapter: adapter.sge_timestamp().unwrap_or(0),
            host: self.epoch.elapsed().as_nanos().unsigned_abs(),
        }
    }

    /// Adds `record`, in place of the oldest if need be.
    pub(crate) fn add(&self, record: Record) {
        self.records.lock().add(record);
    }

    /// Returns the oldest record whose serial number is at least `from`.
    pub(crate) fn row(&self, from: u64) -> Option<Row> {
        let records = self.records.lock();
        let (serial, &record) = records.since(from).next()?;
        let previous = records.since(serial.wrapping_sub(1)).next();
        let previous = previous.map_or(record.polled, |(_, previous)| previous.polled);
        Some(Row {
            serial,
            index: records.index(serial),
            record,
            previous,
        })
    }

    /// Forgets all records.
    pub(crate) fn clear(&self) {
        self.records.lock().clear();
    }
}
