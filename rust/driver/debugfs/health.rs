// SPDX-License-Identifier: GPL-2.0

//! `status`, `health` and `failures`: the files that stay when an adapter has failed.

use crate::{
    cm,
    device::Device,
    hw::stats::Stats, //
};
use abstractions::net::DeviceName;
use cxgb4::Stop;
use iwarp::{
    endpoint::Detail,
    status::Status, //
};
use kernel::{
    seq_file::SeqFile,
    seq_print,
    sync::Arc,
    time::{
        ClockSource,
        RealTime, //
    }, //
};
use t4::names;

/// When and why an adapter has failed.
#[derive(Clone, Copy)]
struct Death {
    /// Nanoseconds since 1970.
    time: u64,
    why: Stop,
}

/// What these files show.
pub(crate) struct Health {
    stats: Arc<Stats>,
    failures: Arc<cm::Failures>,
    /// `None` while the adapter is up.
    death: Option<Death>,
}

fn print_time(out: &SeqFile, nanoseconds: u64) {
    let seconds = nanoseconds / 1_000_000_000;
    let rest = nanoseconds % 1_000_000_000;
    seq_print!(out, "time={seconds}.{:06}", rest / 1000);
}

fn print_field(out: &SeqFile, name: &str, value: Option<impl core::fmt::Display>) {
    match value {
        Some(value) => seq_print!(out, " {name}={}", format_args!("{value}")),
        None => seq_print!(out, " {name}=-"),
    }
}

impl Health {
    /// Returns the health of a device that is up, or that has just stopped because of `failure`.
    pub(crate) fn new(device: &Device, failure: Option<Stop>) -> Self {
        Self {
            stats: device.hw.stats.clone(),
            failures: device.cm.failures.clone(),
            death: failure.map(|why| Death {
                time: RealTime::ktime_get().unsigned_abs(),
                why,
            }),
        }
    }

    /// Prints `status`: whether the adapter is up, or when and why it has failed.
    pub(super) fn status(&self, from: u64, out: &SeqFile) -> Option<u64> {
        if from != 0 {
            return None;
        }
        match self.death {
            None => seq_print!(out, "state=up\n"),
            Some(Death { time, why }) => {
                seq_print!(out, "state=dead ");
                print_time(out, time);
                match why {
                    Stop::Recovery => seq_print!(out, " reason=pci_error\n"),
                    _ => seq_print!(out, " reason=fatal_error\n"),
                }
            }
        }
        Some(0)
    }

    /// Prints `health`: the counters that show an adapter that misbehaves.
    pub(super) fn counters(&self, from: u64, out: &SeqFile) -> Option<u64> {
        if from != 0 {
            return None;
        }
        let stats = &self.stats;
        let line = |name: &str, value: u64| seq_print!(out, "{name:>11}: {value:10}\n");
        line("STRAY", stats.stray.get());
        line("UNANSWERED", stats.unanswered.get());
        line("QUARANTINED", stats.quarantined.get());
        line("UNSTOPPED", stats.unstopped.get());
        Some(0)
    }

    /// Prints a row of `failures`: one of the connections that have failed lately, oldest first.
    pub(super) fn failure(&self, from: u64, out: &SeqFile) -> Option<u64> {
        let (serial, failed) = self.failures.next(from)?;
        let failure = failed.failure;
        let (by, cause) = if failed.backlog_full {
            (c"consumer", c"backlog_full")
        } else {
            (failure.by.name(), failure.cause.name())
        };
        print_time(out, failed.time);
        seq_print!(
            out,
            " ep={} side={} local={:?} peer={:?} stage={} by={by} cause={cause} status={}",
            failed.endpoint,
            failed.syn_sequence.map_or("active", |_| "passive"),
            failed.ends.local,
            failed.ends.peer,
            failure.stage.name(),
            names::detail(failure.detail)
        );
        let (code, terminate) = match failure.detail {
            Detail::Status(Status(code)) | Detail::Retval(code) => (Some(code), None),
            Detail::Sent(cause) | Detail::Received(cause) => (None, Some(cause)),
            Detail::None | Detail::Malformed(_) | Detail::Pool(_) => (None, None),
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
        let device = failed.device.as_ref().map_or(c"-", DeviceName::as_c_str);
        seq_print!(out, " device={device}");
        // This field comes last, because its value contains spaces.
        print_field(out, "terminate", terminate);
        seq_print!(out, "\n");
        Some(serial)
    }

    pub(super) fn clear(&self) {
        self.failures.clear();
    }
}
