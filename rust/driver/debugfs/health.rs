// SPDX-License-Identifier: GPL-2.0

//! `status`, `health` and `failures`: the files that stay when an adapter has failed.

use crate::{
    cm,
    device::Device,
    hw::stats::Stats, //
};
use abstractions::debugfs::Rows;
use core::{
    fmt::Display,
    marker::PhantomData, //
};
use cxgb4::Stop;
use iwarp::{
    endpoint::Detail,
    open, //
};
use kernel::{
    prelude::*,
    seq_file::SeqFile,
    seq_print,
    sync::Arc,
    time::{
        ClockSource,
        RealTime, //
    }, //
};
use t4::names;

/// What these files show.
pub(super) trait Diagnosis: Send + Sync + 'static {
    fn records(&self) -> (&Stats, &cm::Failures);

    /// When the adapter has failed, and how.
    fn death(&self) -> Option<(u64, Stop)>;
}

impl Diagnosis for Device {
    fn records(&self) -> (&Stats, &cm::Failures) {
        (&self.hw.stats, &self.cm.failures)
    }

    fn death(&self) -> Option<(u64, Stop)> {
        None
    }
}

/// What is kept of a device whose adapter has failed.
pub(crate) struct Dead {
    stats: Arc<Stats>,
    failures: Arc<cm::Failures>,
    time: u64,
    why: Stop,
}

impl Dead {
    /// Notes that it has just failed.
    pub(crate) fn new(device: &Device, why: Stop) -> Self {
        Self {
            stats: device.hw.stats.clone(),
            failures: device.cm.failures.clone(),
            time: RealTime::ktime_get().unsigned_abs(),
            why,
        }
    }
}

impl Diagnosis for Dead {
    fn records(&self) -> (&Stats, &cm::Failures) {
        (&self.stats, &self.failures)
    }

    fn death(&self) -> Option<(u64, Stop)> {
        Some((self.time, self.why))
    }
}

fn print_time(out: &SeqFile, nanoseconds: u64) {
    let microseconds = nanoseconds / 1000;
    seq_print!(
        out,
        "time={}.{:06}",
        microseconds / 1_000_000,
        microseconds % 1_000_000
    );
}

/// Whether the adapter is alive.
pub(super) struct Status<T>(PhantomData<T>);

#[vtable]
impl<T: Diagnosis> Rows for Status<T> {
    type Data = T;
    const NAME: &'static CStr = c"status";

    fn row(data: &T, from: u64, out: &SeqFile) -> Option<u64> {
        match (from == 0).then(|| data.death())? {
            None => seq_print!(out, "state=up\n"),
            Some((time, why)) => {
                let reason = if why == Stop::Recovery {
                    "pci_error"
                } else {
                    "fatal_error"
                };
                seq_print!(out, "state=dead ");
                print_time(out, time);
                seq_print!(out, " reason={reason}\n");
            }
        }
        Some(0)
    }
}

/// The signs of an adapter that misbehaves.
pub(super) struct Health<T>(PhantomData<T>);

#[vtable]
impl<T: Diagnosis> Rows for Health<T> {
    type Data = T;
    const NAME: &'static CStr = c"health";

    fn row(data: &T, from: u64, out: &SeqFile) -> Option<u64> {
        let (stats, _) = (from == 0).then(|| data.records())?;
        let line = |name: &str, value: u64| seq_print!(out, "{name:>11}: {value:10}\n");
        line("STRAY", stats.stray.get());
        line("UNANSWERED", stats.unanswered.get());
        line("QUARANTINED", stats.quarantined.get());
        Some(0)
    }
}

/// The connections that have failed lately, oldest first.
pub(super) struct Failures<T>(PhantomData<T>);

fn print_field(out: &SeqFile, name: &str, value: Option<impl Display>) {
    match value {
        Some(value) => seq_print!(out, " {name}={}", format_args!("{value}")),
        None => seq_print!(out, " {name}=-"),
    }
}

#[vtable]
impl<T: Diagnosis> Rows for Failures<T> {
    type Data = T;
    const NAME: &'static CStr = c"failures";

    fn row(data: &T, from: u64, out: &SeqFile) -> Option<u64> {
        let (serial, failed) = data.records().1.next(from)?;
        let failure = failed.failure;
        let (by, cause) = match failed.backlog_full {
            true => (c"consumer", c"backlog_full"),
            false => (failure.by.name(), failure.cause.name()),
        };
        print_time(out, failed.time);
        seq_print!(
            out,
            " ep={} side={} local={:?} peer={:?} stage={} by={by} cause={cause} status={}",
            failed.endpoint,
            if failed.active { "active" } else { "passive" },
            failed.ends.local,
            failed.ends.peer,
            failure.stage.name(),
            names::detail(failure.detail)
        );
        let (code, terminate) = match failure.detail {
            Detail::Status(open::Status(code)) | Detail::Retval(code) => (Some(code), None),
            Detail::Sent(cause) | Detail::Received(cause) => (None, Some(cause)),
            Detail::None | Detail::Malformed(_) => (None, None),
        };
        print_field(out, "code", code);
        let errno = failed.error.to_errno().unsigned_abs();
        let kind = if failed.is_ending() {
            "ending"
        } else {
            "fault"
        };
        seq_print!(out, " retries={} errno={errno} kind={kind}", failed.retries);
        print_field(out, "offered", failed.negotiation.offered);
        print_field(out, "agreed", failed.negotiation.agreed);
        // Last, because it has spaces.
        print_field(out, "terminate", terminate);
        seq_print!(out, "\n");
        Some(serial)
    }

    fn clear(data: &T) {
        data.records().1.clear();
    }
}
