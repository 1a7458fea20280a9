// SPDX-License-Identifier: GPL-2.0

//! Writes TPT entries and PBLs to the adapter's memory with `FW_ULPTX_WR`. It runs in a verb's
//! task, and sleeps for the firmware.
//!
//! One WR can carry 96 bytes of immediate data. From T5 on it can instead have the adapter fetch 1
//! KiB through a DSGL, which is used for all but the last `inline_threshold` bytes.
//!
//! WRs are sent in batches. They are carried out in order, so only the last of a batch asks for a
//! reply. A region's PBL and its TPT entry are one batch, unless the PBL is long.

use crate::hw::{
    firmware::FwRequest,
    Hw, //
};
use abstractions::dma::{
    DmaBuffer,
    Payer, //
};
use core::iter;
use cxgb4::{
    params,
    trace,
    Info,
    Request, //
};
use kernel::prelude::*;
use t4::{
    fw_wr::ulp_mem_io::{
        MemWrite,
        MAX_DSGL,
        MAX_IMMEDIATE,
        UNIT, //
    },
    queue::T4_EQ_ENTRY_SIZE,
    tpt::FwRiTpte, //
};
use zerocopy::IntoBytes;

/// All writes go through one control queue, which keeps them in order.
pub(super) const QUEUE: cxgb4::Queue = cxgb4::Queue::Control(0);

/// How many of that queue's 512 descriptors the registrations that are under way may fill between
/// them. The rest is left for opening connections and making queues.
const DESCRIPTORS: usize = 256;

/// The bytes of a PBL that are gathered and written at a time. A batch has at least one such piece.
const PIECE: u16 = 4096;
const PIECE_ENTRIES: usize = PIECE as usize / size_of::<u64>();

/// Tells whether the adapter is to fetch PBLs by DMA, through a DSGL.
pub(crate) fn uses_dsgl(info: &Info) -> bool {
    info.ulptx_memwrite_dsgl && params::USE_DSGL.enabled()
}

/// The bytes of a write that one WR is for.
struct Part<'a> {
    offset: usize,
    bytes: &'a [u8],
    /// The DMA address from which the adapter fetches them, unless the WR carries them.
    source: Option<u64>,
}

/// Bytes for one place in the adapter's memory.
struct Write<'a> {
    address: u32,
    data: &'a [u8],
    /// The DMA address of a copy of `data`, if the adapter is to fetch it.
    staged: Option<u64>,
    /// The most bytes that are sent as immediate data even so.
    inline_threshold: usize,
}

impl Write<'_> {
    fn parts(&self) -> impl Iterator<Item = Part<'_>> {
        let mut offset = 0;
        iter::from_fn(move || {
            let rest = self.data.get(offset..).filter(|rest| !rest.is_empty())?;
            let staged = self.staged.filter(|_| rest.len() > self.inline_threshold);
            let len = match staged {
                Some(_) => rest.len().min(MAX_DSGL) & !(UNIT - 1),
                None => rest.len().min(MAX_IMMEDIATE),
            };
            let part = Part {
                offset,
                bytes: rest.get(..len)?,
                source: staged.map(|start| start.wrapping_add(offset as u64)),
            };
            offset = offset.checked_add(len)?;
            Some(part)
        })
    }

    /// Returns how many descriptors of the control queue the WRs take.
    fn descriptors(&self) -> usize {
        let size = |part: Part<'_>| match part.source {
            Some(_) => MemWrite::DSGL_LEN,
            None => MemWrite::immediate_len(part.bytes.len()),
        };
        let descriptors = |part| size(part).div_ceil(T4_EQ_ENTRY_SIZE);
        self.parts().map(descriptors).sum()
    }
}

/// The PBL of a region, or what is left to write of it.
pub(super) struct Pbl<I> {
    /// Its address in the adapter's memory.
    pub(super) address: u32,
    /// The DMA addresses of the pages.
    pub(super) pages: I,
}

/// The writes that set up one memory region.
pub(super) struct MemWriter<'a> {
    hw: &'a Hw,
    /// The WRs of the present batch. All are made before any is sent, so that running out of memory
    /// sends nothing.
    batch: KVec<Request>,
    /// The buffers from which the adapter fetches the data of a batch. They are allocated when they
    /// are first needed.
    staging: KVec<DmaBuffer>,
    /// How many of those the present batch uses.
    staged: usize,
}

impl<'a> MemWriter<'a> {
    pub(super) fn new(hw: &'a Hw) -> Self {
        Self {
            hw,
            batch: KVec::new(),
            staging: KVec::new(),
            staged: 0,
        }
    }

    /// Returns the staging buffers, which the adapter may still read if a batch went unanswered.
    pub(super) fn into_staging(self) -> KVec<DmaBuffer> {
        self.staging
    }

    /// Writes `pbl`, if there is one, and then `entry` at `entry_address`. Sleeps until that is
    /// confirmed.
    pub(super) fn write_region(
        &mut self,
        fw_request: &mut FwRequest,
        mut pbl: Option<Pbl<impl ExactSizeIterator<Item = u64>>>,
        entry_address: u32,
        entry: &FwRiTpte,
    ) -> Result {
        let mut complete = false;
        while !complete {
            fw_request.call(|cookie| {
                complete = match &mut pbl {
                    Some(pbl) => self.add_pbl(pbl, cookie)?,
                    None => true,
                };
                if complete {
                    let write = self.prepare(entry_address, entry.as_bytes());
                    self.add(&write, Some(cookie))?;
                }
                self.send_batch()
            })?;
        }
        Ok(())
    }

    /// Adds as much of `pbl` to the batch as this registration's share of [`DESCRIPTORS`] allows,
    /// and tells whether that was all. If it was not, the last WR asks for a reply with `cookie`.
    fn add_pbl(
        &mut self,
        pbl: &mut Pbl<impl ExactSizeIterator<Item = u64>>,
        cookie: u64,
    ) -> Result<bool> {
        let writers = usize::try_from(self.hw.registering.get())?;
        let mut room = DESCRIPTORS.checked_div(writers).unwrap_or(DESCRIPTORS);
        let mut piece = KVec::with_capacity(pbl.pages.len().min(PIECE_ENTRIES), GFP_KERNEL)?;
        while pbl.pages.len() != 0 {
            piece.clear();
            for page in pbl.pages.by_ref().take(PIECE_ENTRIES) {
                piece.push_within_capacity(page.to_be())?;
            }
            let write = self.prepare(pbl.address, piece.as_bytes());
            pbl.address = pbl.address.checked_add(PIECE.into()).ok_or(EINVAL)?;

            let descriptors = write.descriptors();
            room = room.saturating_sub(descriptors);
            if pbl.pages.len() != 0 && room < descriptors {
                self.add(&write, Some(cookie))?;
                return Ok(false);
            }
            self.add(&write, None)?;
        }
        Ok(true)
    }

    /// Decides how `data`, which is at most a [`PIECE`], gets to `address`.
    fn prepare<'d>(&mut self, address: u32, data: &'d [u8]) -> Write<'d> {
        let inline_threshold = (params::INLINE_THRESHOLD.get() as usize).max(UNIT - 1);
        let fetched = uses_dsgl(self.hw.adapter.info()) && data.len() > inline_threshold;
        Write {
            address,
            data,
            staged: fetched.then(|| self.stage(data)).flatten(),
            inline_threshold,
        }
    }

    /// Copies the whole 32-byte units of `data` to a staging buffer, and returns its DMA address.
    /// If memory is short it returns `None`, and the data goes as immediate data.
    fn stage(&mut self, data: &[u8]) -> Option<u64> {
        if self.staging.len() == self.staged {
            let buffer = self.hw.adapter.dma_buffer(PIECE.into(), Payer::Kernel);
            self.staging.push(buffer.ok()?, GFP_KERNEL).ok()?;
        }
        let staging = self.staging.get(self.staged)?;
        self.staged = self.staged.checked_add(1)?;
        for (unit, offset) in data.chunks_exact(UNIT).zip((0..).step_by(UNIT)) {
            staging.write(offset, <[u8; UNIT]>::try_from(unit).ok()?)?;
        }
        Some(staging.address())
    }

    /// Adds the `FW_ULPTX_WR`s for `write` to the batch. The last asks for a reply with `cookie`.
    #[inline(never)]
    fn add(&mut self, write: &Write<'_>, cookie: Option<u64>) -> Result {
        let hw = self.hw;
        trace::request(&hw.adapter, c"mem-write", write.address);
        let queue = *hw.adapter.info().rxq_ids.first().ok_or(EINVAL)?;
        let mut parts = write.parts().peekable();
        while let Some(part) = parts.next() {
            let address = write.address.checked_add(part.offset.try_into()?);
            let header = MemWrite {
                address: address.ok_or(EINVAL)?,
                cookie: cookie.filter(|_| parts.peek().is_none()),
            };
            let request = match part.source {
                Some(source) => header.dsgl(queue, source, part.bytes.len()),
                None => header.immediate(hw.chip(), part.bytes),
            };
            let request = Request::from_bytes(request.as_bytes(), GFP_KERNEL)?;
            self.batch.push(request, GFP_KERNEL)?;
        }
        Ok(())
    }

    fn send_batch(&mut self) -> Result {
        self.staged = 0;
        let adapter = &self.hw.adapter;
        self.batch
            .drain_all()
            .try_for_each(|request| adapter.send(QUEUE, request))
    }
}
