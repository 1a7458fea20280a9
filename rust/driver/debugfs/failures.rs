// SPDX-License-Identifier: GPL-2.0

//! `failures`: the connections that have failed lately, oldest first.

use crate::device::Device;
use abstractions::debugfs::Rows;
use core::fmt::Display;
use iwarp::{endpoint::Detail, open::Status};
use kernel::{prelude::*, seq_file::SeqFile, seq_print};
use t4::names;

pub(super) struct Failures;

fn print_field(out: &SeqFile, name: &str, value: Option<impl Display>) {
    match value {
        Some(value) => seq_print!(out, " {name}={}", format_args!("{value}")),
        None => seq_print!(out, " {name}=-"),
    }
}

#[vtable]
impl Rows for Failures {
    type Data = Device;
    const NAME: &'static CStr = c"failures";

    fn row(device: &Device, from: u64, out: &SeqFile) -> Option<u64> {
        let (serial, failed) = device.cm.failures.recent.lock().next(from)?;
        let (failure, microseconds) = (failed.failure, failed.time / 1000);
        seq_print!(
            out,
            "time={}.{:06} ep={} side={} local={:?} peer={:?} stage={} by={} cause={} status={}",
            microseconds / 1_000_000,
            microseconds % 1_000_000,
            failed.endpoint,
            if failed.active { "active" } else { "passive" },
            failed.ends.local,
            failed.ends.peer,
            failure.stage.name(),
            failure.by.name(),
            failure.cause.name(),
            names::detail(failure.detail)
        );
        let (code, terminate) = match failure.detail {
            Detail::Status(Status(code)) | Detail::Retval(code) => (Some(code), None),
            Detail::Sent(cause) | Detail::Received(cause) => (None, Some(cause)),
            Detail::None | Detail::Malformed(_) => (None, None),
        };
        print_field(out, "code", code);
        let errno = failed.error.to_errno().unsigned_abs();
        seq_print!(out, " retries={} errno={errno}", failed.retries);
        print_field(out, "offered", failed.negotiation.offered);
        print_field(out, "agreed", failed.negotiation.agreed);
        // Last, because it has spaces.
        print_field(out, "terminate", terminate);
        seq_print!(out, "\n");
        Some(serial)
    }

    fn clear(device: &Device) {
        device.cm.failures.recent.lock().clear();
    }
}
