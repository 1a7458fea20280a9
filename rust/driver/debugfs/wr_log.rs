// SPDX-License-Identifier: GPL-2.0

//! `wr_log`: the timing of the latest work requests, oldest first.

use crate::device::Device;
use abstractions::debugfs::Rows;
use kernel::{
    prelude::*,
    seq_file::SeqFile,
    seq_print, //
};
use t4::cqe::Opcode;

pub(super) struct WrLog;

#[vtable]
impl Rows for WrLog {
    type Data = Device;

    const NAME: &'static CStr = c"wr_log";

    fn row(device: &Device, from: u64, out: &SeqFile) -> Option<u64> {
        let line = device.hw.wr_log.as_ref()?.line(from)?;
        let (record, polled) = (line.record, line.record.polled);
        let previous = line.previous.unwrap_or(record).polled;
        let period = u64::from(device.hw.adapter.info().cclk_ps);
        let nanoseconds_since =
            |cycle| polled.adapter.wrapping_sub(cycle).wrapping_mul(period) / 1000;
        let label = match record.opcode {
            Opcode::RECEIVE => "msn",
            _ => "wrid",
        };

        seq_print!(
            out,
            "{:04}: nsec {} qid {} opcode {} {label} {:#x} host_wr_delta nsec {} ",
            line.index,
            polled.host.abs_diff(previous.host),
            record.queue,
            record.opcode.0,
            record.number,
            polled.host.abs_diff(record.posted.host)
        );
        seq_print!(
            out,
            "post_sge_ts {:#x} cqe_sge_ts {:#x} poll_sge_ts {:#x} ",
            record.posted.adapter,
            record.completed,
            polled.adapter
        );
        seq_print!(
            out,
            "post_poll_delta_ns {} cqe_poll_delta_ns {}\n",
            nanoseconds_since(record.posted.adapter),
            nanoseconds_since(record.completed)
        );
        Some(line.serial)
    }

    fn clear(device: &Device) {
        if let Some(log) = &device.hw.wr_log {
            log.clear();
        }
    }
}
