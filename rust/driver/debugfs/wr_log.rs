// SPDX-License-Identifier: GPL-2.0

//! `wr_log`: the timing of the latest work requests, oldest first.

use crate::{
    device::Device,
    hw::wr_log::{
        Record,
        Row, //
    }, //
};
use kernel::{
    seq_file::SeqFile,
    seq_print, //
};

pub(super) fn row(device: &Device, from: u64, out: &SeqFile) -> Option<u64> {
    let Row {
        serial,
        index,
        record,
        previous,
    } = device.hw.wr_log.as_ref()?.row(from)?;
    let polled = record.polled;
    let period = u64::from(device.hw.adapter.info().cclk_ps);
    let label = match record.opcode {
        t4::cqe::Opcode::RECEIVE => "msn",
        _ => "wrid",
    };

    seq_print!(
        out,
        "{index:04}: nsec {} qid {} opcode {} {label} {:#x} host_wr_delta nsec {} ",
        polled.host.abs_diff(previous.host),
        record.queue,
        record.opcode.0,
        record.number,
        polled.host.abs_diff(record.posted.host)
    );
    print_adapter_times(&record, period, out);
    Some(serial)
}

/// Prints the rest of a row, for a clock of `period` picoseconds. This is a function of its own
/// because all of the row's arguments would take too much stack in one frame.
#[inline(never)]
fn print_adapter_times(record: &Record, period: u64, out: &SeqFile) {
    let polled = record.polled;
    let nanoseconds_since = |cycle| polled.adapter.wrapping_sub(cycle).wrapping_mul(period) / 1000;
    seq_print!(
        out,
        "post_sge_ts {:#x} cqe_sge_ts {:#x} poll_sge_ts {:#x} post_poll_delta_ns {} \
         cqe_poll_delta_ns {}\n",
        record.posted.adapter,
        record.completed,
        polled.adapter,
        nanoseconds_since(record.posted.adapter),
        nanoseconds_since(record.completed)
    );
}

pub(super) fn clear(device: &Device) {
    if let Some(log) = &device.hw.wr_log {
        log.clear();
    }
}
