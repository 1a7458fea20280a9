// SPDX-License-Identifier: GPL-2.0

//! A queue pair's part in the log of work requests, for which it pays only if there is a log.

use super::{
    Inner,
    Qp,
    Side, //
};
use crate::{
    cq::Sink,
    hw::wr_log, //
};
use kernel::prelude::*;
use t4::cqe::{
    self,
    Opcode, //
};

/// When each outstanding request was posted, by its index.
pub(super) struct Timing {
    sends: KVVec<wr_log::Moment>,
    receives: KVVec<wr_log::Moment>,
}

impl Timing {
    pub(super) fn new(sends: usize, receives: usize) -> Result<KBox<Self>> {
        let moments = |count| KVVec::from_elem(wr_log::Moment::default(), count, GFP_KERNEL);
        let (sends, receives) = (moments(sends)?, moments(receives)?);
        Ok(KBox::new(Self { sends, receives }, GFP_KERNEL)?)
    }

    fn posted(&mut self, side: Side, index: usize) -> Option<&mut wr_log::Moment> {
        match side {
            Side::Send => self.sends.get_mut(index),
            Side::Receive => self.receives.get_mut(index),
        }
    }
}

impl Qp {
    /// Notes the time for the request that is about to be queued on `side`.
    #[inline(always)]
    pub(super) fn time_posting(&self, inner: &mut Inner, side: Side) {
        if inner.timing.is_some() {
            self.read_clocks(inner, side);
        }
    }

    #[cold]
    fn read_clocks(&self, inner: &mut Inner, side: Side) -> Option<()> {
        let index = match side {
            Side::Send => inner.sends.requests().tail(),
            Side::Receive => inner.receives.requests().tail(),
        };
        let log = self.hw.wr_log.as_ref()?;
        *inner.timing.as_mut()?.posted(side, index)? = log.now(&self.hw.adapter);
        Some(())
    }

    /// Logs the request that has just left `index` of `side`, under `number`.
    #[inline]
    pub(super) fn log(
        &self,
        inner: &mut Inner,
        (side, index): (Side, usize),
        (opcode, number): (Opcode, u32),
        sink: &Sink<'_>,
    ) {
        let posted = (inner.timing.as_mut()).and_then(|timing| timing.posted(side, index));
        if let (Some(&mut posted), Some(log)) = (posted, &self.hw.wr_log) {
            log.add(wr_log::Record {
                queue: self.ring(side).map_or(0, |ring| ring.id),
                opcode,
                number,
                posted,
                completed: sink.stamp & cqe::TIME,
                polled: log.now(&self.hw.adapter),
            });
        }
    }
}
