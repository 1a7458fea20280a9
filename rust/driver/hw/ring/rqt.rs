// SPDX-License-Identifier: GPL-2.0

//! Receive queue tables (RQTs), which are allocated in the task that creates a QP or an SRQ.

use crate::hw::{
    resource,
    Hw, //
};
use kernel::prelude::*;
use t4::queue;

/// An RQT: the adapter's memory for the receive WQEs that it has fetched from an RQ or an SRQ.
#[derive(Clone, Copy, Default)]
pub(crate) struct Rqt {
    pub(crate) entries: u32,
    /// The RQT's address in the adapter's memory.
    pub(crate) address: u32,
    /// The RQT's offset from the start of the memory for all RQTs.
    pub(crate) offset: u32,
}

impl Rqt {
    /// Allocates an RQT for at least `entries` WQEs. Dropping the range frees it.
    pub(crate) fn new(hw: &Hw, entries: u16) -> Result<(Self, resource::Range)> {
        let entries = u32::from(entries).max(queue::MIN_RQT_ENTRIES);
        let entries = entries.next_power_of_two();
        let bytes = entries.checked_mul(resource::RQT_ENTRY).ok_or(E2BIG)?;
        let range = hw.resources.rqt.take_after(bytes, &hw.releases)?;
        let address = range.address();
        let start = hw.adapter.info().rq.start;
        let rqt = Self {
            entries,
            address,
            offset: address.checked_sub(start).ok_or(EINVAL)?,
        };
        Ok((rqt, range))
    }
}
