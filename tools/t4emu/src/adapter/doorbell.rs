// SPDX-License-Identifier: GPL-2.0

//! Doorbells, in BAR0 and BAR2, and the ways in which they get lost.

use t4msg::Queue;

use super::Adapter;
use super::registers::{SGE_DROPPED_DOORBELL, SGE_INT_CAUSE3};
use crate::bytes::{Builder, Fields, bits, put};
use crate::chip::DoorbellLoss;
use crate::profile::ON_CHIP_MEMORY;
use crate::rules::{Result, require, violation};
use crate::sge::{Kind, Role, SLOT};

const SEGMENT: usize = 128;
// Within a page on T4, and within a segment on later chips.
const PAGE_DOORBELL: usize = 0;
const PAGE_GTS: usize = 4;
const SEGMENT_DOORBELL: usize = 8;
const SEGMENT_GTS: usize = 20;
const SEGMENT_COMBINED: usize = 64;

// In SGE_INT_CAUSE3.
const FIFO_FULL: u32 = 1 << 7;
const DROPPED: u32 = 1 << 18;

/// Where the driver has written.
#[derive(Clone, Copy)]
struct Register {
    bar: u8,
    /// In BAR2, this counts from the start of the page or segment.
    offset: usize,
    /// The queue that a `qid` of 0 names here.
    first: u32,
}

impl Register {
    /// A register of BAR0, which serves every queue.
    fn kernel(offset: usize) -> Self {
        Self {
            bar: 0,
            offset,
            first: 0,
        }
    }

    /// Returns the message that stands in the trace for a write of `data`.
    fn traced(self, data: &[u8]) -> Vec<u8> {
        let place = (u32::from(self.bar) << 24) | self.offset as u32;
        Builder::new()
            .be32(place)
            .be32(self.first)
            .bytes(data)
            .finish()
    }
}

#[derive(Default)]
pub struct Doorbells {
    full: bool,
    /// How many more doorbells of RDMA queues to drop.
    to_drop: u32,
    dropped: u64,
}

impl Doorbells {
    pub fn fifo_count(&self) -> u32 {
        if self.full { 0x7ff } else { 0 }
    }
}

impl Adapter {
    /// Where an offset in BAR2 is in the adapter's memory. On-chip queues are at the BAR's end.
    fn on_chip_address(&self, offset: usize, len: usize) -> Option<usize> {
        let end = self.config.sizes.doorbell_bar as usize;
        let start = end - ON_CHIP_MEMORY.len();
        let inside = self.has_on_chip_queues() && offset + len <= end;
        Some(ON_CHIP_MEMORY.start as usize + offset.checked_sub(start).filter(|_| inside)?)
    }

    pub(super) fn has_on_chip_queues(&self) -> bool {
        self.config.on_chip_queues && self.chip.on_chip_queues
    }

    pub(super) fn read_bar2(&self, offset: usize, data: &mut [u8]) {
        match self.on_chip_address(offset, data.len()) {
            Some(address) => data.copy_from_slice(&self.sge.memory.card[address..][..data.len()]),
            None => data.fill(0),
        }
    }

    pub(super) fn write_bar2(&mut self, offset: usize, data: &[u8]) -> Result {
        if let Some(address) = self.on_chip_address(offset, data.len()) {
            put(&mut self.sge.memory.card, address, data);
            return Ok(());
        }
        let value = u32::from_le_bytes(data.array(0));
        let page = self.config.page_size;
        let first = ((offset / page) as u32) << self.config.queues_per_page_log();
        let (queue, at) = if self.chip.doorbell_segments {
            (first + (offset % page / SEGMENT) as u32, offset % SEGMENT)
        } else {
            (first, offset % page)
        };
        let register = Register {
            bar: 2,
            offset: at,
            first: queue,
        };
        match (self.chip.doorbell_segments, at) {
            (false, PAGE_DOORBELL) | (true, SEGMENT_DOORBELL) => {
                self.write_doorbell(register, value)
            }
            (false, PAGE_GTS) | (true, SEGMENT_GTS) => self.write_gts(register, value),
            (true, SEGMENT_COMBINED..) if at + data.len() <= SEGMENT => {
                self.combine(queue, at - SEGMENT_COMBINED, data)
            }
            _ => Err(violation!(Malformed, "BAR2 has no register at {offset:#x}")),
        }
    }

    /// Takes a write-combined WQE. Once all 64 bytes are there, it counts as a doorbell for one
    /// slot.
    fn combine(&mut self, id: u32, at: usize, data: &[u8]) -> Result {
        put(&mut self.sge.egress_mut(id)?.combined, at, data);
        if at + data.len() < SLOT {
            return Ok(());
        }
        // Compare the WQE with the ring only when that is safe: the ring of a QP with no connection
        // may be freed at any time, and after a dropped doorbell pidx is behind.
        let queue = &self.sge.egress[&id];
        let unbound = matches!(queue.kind, Kind::Send | Kind::Receive) && queue.tid.is_none();
        let len = (usize::from(queue.combined[7]) * 16).min(SLOT);
        if queue.kind.is_rdma() {
            let window = Register {
                bar: 2,
                offset: SEGMENT_COMBINED,
                first: id,
            };
            self.log
                .record(Queue::Doorbell(id), &window.traced(&queue.combined[..len]));
        }
        if !unbound && self.doorbells.dropped == 0 && !self.sge.halted {
            let same =
                queue.read_slot(queue.pidx(), &self.sge.memory)?[..len] == queue.combined[..len];
            require!(
                same,
                Malformed,
                "the combined write to queue {id} differs from its ring"
            );
        }
        self.ring(id, 1)
    }

    pub(super) fn write_kernel_doorbell(&mut self, offset: usize, value: u32) -> Result {
        self.write_doorbell(Register::kernel(offset), value)
    }

    pub(super) fn write_kernel_gts(&mut self, offset: usize, value: u32) -> Result {
        self.write_gts(Register::kernel(offset), value)
    }

    fn write_gts(&mut self, register: Register, value: u32) -> Result {
        let id = register.first + (value >> 16);
        if self.sge.ingress_mut(id)?.role == Role::Completion {
            self.log
                .record(Queue::Gts(id), &register.traced(&value.to_be_bytes()));
        }
        self.sge.go_to_sleep(id, value)
    }

    fn write_doorbell(&mut self, register: Register, value: u32) -> Result {
        let id = register.first + (value >> 15);
        if self
            .sge
            .egress
            .get(&id)
            .is_some_and(|queue| queue.kind.is_rdma())
        {
            self.log
                .record(Queue::Doorbell(id), &register.traced(&value.to_be_bytes()));
        }
        self.ring(id, bits(value, 0, self.chip.increment_bits))
    }

    /// Advances the pidx of queue `id`, unless the doorbell is lost.
    fn ring(&mut self, id: u32, slots: u32) -> Result {
        if self.sge.halted {
            return Ok(());
        }
        let queue = self.sge.egress_mut(id)?;
        if queue.kind.is_rdma() && self.doorbells.to_drop > 0 {
            self.drop_doorbell(id, slots);
            return Ok(());
        }
        queue.announce(id, slots)?;
        self.serve_queue(id)
    }

    fn drop_doorbell(&mut self, id: u32, slots: u32) {
        // T5 records one dropped doorbell in SGE_DROPPED_DOORBELL. A second would overwrite it.
        let latched = self.chip.doorbell_loss == DoorbellLoss::Latched;
        self.doorbells.to_drop = if latched {
            0
        } else {
            self.doorbells.to_drop - 1
        };
        self.doorbells.dropped += 1;
        self.log.note(&format!(
            "dropped a doorbell for {slots} slots of queue {id}"
        ));
        self.registers.set(SGE_DROPPED_DOORBELL, (id << 15) | slots);
        self.raise_sge_interrupt(SGE_INT_CAUSE3, DROPPED);
    }

    /// Makes the FIFO look full, or empty again. Doorbells still get through.
    pub(crate) fn fill_doorbell_fifo(&mut self, full: bool) {
        self.doorbells.full = full;
        if full {
            self.raise_sge_interrupt(SGE_INT_CAUSE3, FIFO_FULL);
        }
    }

    pub(crate) fn drop_doorbells(&mut self, count: u32) {
        self.doorbells.to_drop = count;
    }

    pub(crate) fn dropped_doorbells(&self) -> u64 {
        self.doorbells.dropped
    }
}
