// SPDX-License-Identifier: GPL-2.0

//! Writes TPT entries and PBLs to the adapter's memory with `FW_ULPTX_WR`. It runs in a verb's
//! task, and sleeps for the firmware.
//!
//! One WR can carry 96 bytes of immediate data. From T5 on it can instead have the adapter fetch 1
//! KiB through a DSGL, which is used for all but the last `inline_threshold` bytes. A write thus
//! takes several WRs, and only its last asks for a reply.
//!
//! A PBL is written in pieces of one host page. Up to [`WINDOW`] of these writes are sent before
//! their replies are awaited.

use crate::hw::{
    firmware::FwRequest,
    Hw, //
};
use abstractions::dma::{
    DmaBuffer,
    Payer, //
};
use cxgb4::{
    params,
    trace,
    Info,
    Request, //
};
use kernel::{
    page::PAGE_SIZE,
    prelude::*, //
};
use t4::fw_wr::ulp_mem_io::{
    MemWrite,
    MAX_DSGL,
    MAX_IMMEDIATE,
    UNIT, //
};

/// All writes go through one control queue, which keeps them in order.
pub(super) const QUEUE: cxgb4::Queue = cxgb4::Queue::Control(0);

/// How many writes may await their reply.
const WINDOW: usize = 32;

/// Tells whether the adapter is to fetch PBLs by DMA, through a DSGL.
pub(crate) fn uses_dsgl(info: &Info) -> bool {
    info.ulptx_memwrite_dsgl && params::USE_DSGL.enabled()
}

/// Returns the most bytes that are sent as immediate data even though a DSGL could be used.
fn inline_threshold() -> usize {
    (params::INLINE_THRESHOLD.get() as usize).max(UNIT - 1)
}

/// The writes that set up one memory region.
pub(super) struct MemWriter<'a> {
    hw: &'a Hw,
    /// The writes that have been sent and not awaited.
    in_flight: KVec<FwRequest>,
    /// For each write in the window, the page from which the adapter fetches its data. The pages
    /// are allocated when they are first needed.
    staging: KVec<DmaBuffer>,
    unanswered: bool,
}

impl<'a> MemWriter<'a> {
    pub(super) fn new(hw: &'a Hw) -> Self {
        Self {
            hw,
            in_flight: KVec::new(),
            staging: KVec::new(),
            unanswered: false,
        }
    }

    /// Returns the staging pages if a write went unanswered, because the adapter may still read
    /// them.
    pub(super) fn into_unanswered(self) -> Option<KVec<DmaBuffer>> {
        self.unanswered.then_some(self.staging)
    }

    /// Writes the addresses of `pages` from `address` on, and sleeps until that is confirmed.
    pub(super) fn write_pbl(
        &mut self,
        fw_request: &mut FwRequest,
        mut address: u32,
        mut pages: impl ExactSizeIterator<Item = u64>,
    ) -> Result {
        let mut batch = KVec::with_capacity(pages.len().min(PAGE_SIZE / 8), GFP_KERNEL)?;
        while pages.len() != 0 {
            batch.clear();
            for page in pages.by_ref().take(PAGE_SIZE / 8) {
                // This cannot fail, because `batch` was allocated for this many addresses.
                let _ = batch.push_within_capacity(page.to_be());
            }
            let bytes = batch.as_bytes();
            if pages.len() == 0 || self.in_flight.len() == WINDOW - 1 {
                self.write(fw_request, address, bytes)?;
            } else if let Err(error) = self.write_without_waiting(address, bytes) {
                return self.await_replies().and(Err(error));
            }
            address = address.checked_add(PAGE_SIZE.try_into()?).ok_or(EINVAL)?;
        }
        Ok(())
    }

    /// Writes `data`, which is at most a page, at `address`, and sleeps until that and all
    /// earlier writes are confirmed.
    pub(super) fn write(&mut self, last: &mut FwRequest, address: u32, data: &[u8]) -> Result {
        let staged = self.stage(data);
        let outcome = last.call(|cookie| self.send_fw_ulptx_wr(cookie, address, data, staged));
        self.unanswered |= last.unanswered();
        outcome.and(self.await_replies())
    }

    fn write_without_waiting(&mut self, address: u32, data: &[u8]) -> Result {
        self.in_flight.reserve(1, GFP_KERNEL)?;
        let fw_request = self.hw.firmware.request("the PBL of a region")?;
        let staged = self.stage(data);
        fw_request.post(|cookie| self.send_fw_ulptx_wr(cookie, address, data, staged))?;
        Ok(self.in_flight.push(fw_request, GFP_KERNEL)?)
    }

    /// Sleeps for the replies to the writes in flight. Once one has timed out, the others are not
    /// awaited.
    fn await_replies(&mut self) -> Result {
        let mut outcome = Ok(());
        while let Some(mut fw_request) = self.in_flight.pop() {
            if !self.unanswered {
                outcome = outcome.and(fw_request.wait());
                self.unanswered = fw_request.unanswered();
            }
        }
        outcome
    }

    /// Sends the `FW_ULPTX_WR`s for one write. `staged` is the DMA address of a copy of `data`, if
    /// there is one.
    #[inline(never)]
    fn send_fw_ulptx_wr(
        &self,
        cookie: u64,
        address: u32,
        data: &[u8],
        staged: Option<u64>,
    ) -> Result {
        let hw = self.hw;
        trace::request(&hw.adapter, c"mem-write", address);
        let threshold = inline_threshold();
        let staged = staged.zip(hw.adapter.info().rxq_ids.first());

        // All requests are made before any is sent, so that running out of memory sends nothing.
        let mut requests = KVec::with_capacity(data.len().div_ceil(MAX_IMMEDIATE), GFP_KERNEL)?;
        let mut done = 0;
        while let Some(rest) = data.get(done..).filter(|rest| !rest.is_empty()) {
            let fetch = staged.filter(|_| rest.len() > threshold);
            let len = match fetch {
                Some(_) => rest.len().min(MAX_DSGL) & !(UNIT - 1),
                None => rest.len().min(MAX_IMMEDIATE),
            };
            let write = MemWrite {
                address: address.checked_add(done.try_into()?).ok_or(EINVAL)?,
                cookie: (len == rest.len()).then_some(cookie),
            };
            let request = match fetch {
                Some((from, &queue)) => write.dsgl(queue, from.wrapping_add(done as u64), len),
                None => write.immediate(hw.chip(), rest),
            };
            let request = Request::from_bytes(request.as_bytes(), GFP_KERNEL)?;
            requests.push(request, GFP_KERNEL)?;
            done = done.checked_add(len).ok_or(EINVAL)?;
        }
        requests
            .into_iter()
            .try_for_each(|request| hw.adapter.send(QUEUE, request))
    }

    /// Copies the whole 32-byte units of `data` to a staging page, and returns that page's DMA
    /// address. Returns `None` if the data is to go as immediate data, as it also does when memory
    /// is short.
    fn stage(&mut self, data: &[u8]) -> Option<u64> {
        if !uses_dsgl(self.hw.adapter.info()) || data.len() <= inline_threshold() {
            return None;
        }
        let place = self.in_flight.len();
        while self.staging.len() <= place {
            let page = self.hw.adapter.dma_buffer(PAGE_SIZE, Payer::Kernel);
            self.staging.push(page.ok()?, GFP_KERNEL).ok()?;
        }
        let staging = self.staging.get(place)?;
        for (unit, offset) in data.chunks_exact(UNIT).zip((0..).step_by(UNIT)) {
            staging.write(offset, <[u8; UNIT]>::try_from(unit).ok()?)?;
        }
        Some(staging.address())
    }
}
