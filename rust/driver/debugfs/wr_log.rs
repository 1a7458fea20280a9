// SPDX-License-Identifier: GPL-2.0

//! `wr_log`: the timing of the latest work requests, oldest first.

use super::*;

pub(super) fn row(device: &Device, from: u64, out: &SeqFile) -> Option<u64> {
    let (serial, index, record, previous) = device.hw.wr_log.as_ref()?.line(from)?;
    let polled = record.polled;
    let period = u64::from(device.hw.adapter.info().cclk_ps);
    let nanoseconds_since = |cycle| polled.adapter.wrapping_sub(cycle).wrapping_mul(period) / 1000;
    let label = match record.opcode {
        t4::cqe::Opcode::RECEIVE => "msn",
        _ => "wrid",
    };

    seq_print!(
        out,
        "{index:04}: nsec {} qid {} opcode {} {label} {:#x} host_wr_delta nsec {} \
         post_sge_ts {:#x} cqe_sge_ts {:#x} poll_sge_ts {:#x} post_poll_delta_ns {} \
         cqe_poll_delta_ns {}\n",
        polled.host.abs_diff(previous.host),
        record.queue,
        record.opcode.0,
        record.number,
        polled.host.abs_diff(record.posted.host),
        record.posted.adapter,
        record.completed,
        polled.adapter,
        nanoseconds_since(record.posted.adapter),
        nanoseconds_since(record.completed)
    );
    Some(serial)
}

pub(super) fn clear(device: &Device) {
    if let Some(log) = &device.hw.wr_log {
        log.clear();
    }
}
