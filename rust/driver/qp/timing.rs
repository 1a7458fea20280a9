// SPDX-License-Identifier: GPL-2.0

//! A work queue's part in `wr_log`, under its QP's lock. It exists only if that log is on.

use crate::{
    cq::Sink,
    hw::{
        wr_log::{
            Moment,
            Record, //
        },
        Hw, //
    }, //
};
use kernel::prelude::*;
use t4::cqe::{
    Opcode,
    CQE_TS_M, //
};

/// When each outstanding WQE of a queue was posted, by its index.
pub(super) struct PostTimes {
    qid: u32,
    times: KVVec<Moment>,
}

impl PostTimes {
    /// Makes room for the `entries` WQEs of queue `qid`, if the log is on and there are any.
    pub(super) fn new(hw: &Hw, qid: u32, entries: u16) -> Result<Option<KBox<Self>>> {
        if hw.wr_log.is_none() || entries == 0 {
            return Ok(None);
        }
        let times = KVVec::from_elem(Moment::default(), entries.into(), GFP_KERNEL)?;
        Ok(Some(KBox::new(Self { qid, times }, GFP_KERNEL)?))
    }

    /// Notes that the WQE at `index` is being posted.
    #[cold]
    pub(super) fn note_posting(&mut self, hw: &Hw, index: usize) {
        if let (Some(time), Some(log)) = (self.times.get_mut(index), &hw.wr_log) {
            *time = log.now(&hw.adapter);
        }
    }

    /// Logs the WQE at `index`, which the CQE in `sink` has completed, under `wrid`.
    #[cold]
    pub(super) fn log_completion(
        &self,
        hw: &Hw,
        index: usize,
        opcode: Opcode,
        wrid: u32,
        sink: &Sink<'_>,
    ) {
        if let (Some(&posted), Some(log)) = (self.times.get(index), &hw.wr_log) {
            log.add(Record {
                queue: self.qid,
                opcode,
                number: wrid,
                posted,
                completed: sink.bits_type_ts & CQE_TS_M,
                polled: log.now(&hw.adapter),
            });
        }
    }
}
