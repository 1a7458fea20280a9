// SPDX-License-Identifier: GPL-2.0

//! Rings that the driver fills: work requests, and free buffers.

use crate::bytes::{Fields, put};
use crate::memory::Memory;
use crate::profile::{ON_CHIP_MEMORY, holds};
use crate::rules::{Result, require};

/// The unit of a ring, and of its doorbell.
pub const SLOT: usize = 64;
const BUFFERS_PER_SLOT: u32 = 8;
/// Where the status page has cidx.
const STATUS_CIDX: u64 = 4;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Kind {
    Ethernet,
    Control,
    Offload,
    /// The free list of the ingress queue with this id.
    FreeList(u32),
    Send,
    Receive,
    /// The shared receive queue with this index.
    Shared(u32),
}

impl Kind {
    pub fn is_rdma(self) -> bool {
        matches!(self, Self::Send | Self::Receive | Self::Shared(_))
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Location {
    Host(u64),
    Card(u64),
}

pub struct Egress {
    pub kind: Kind,
    /// The ingress queue for CPL_SGE_EGR_UPDATE or, for a QP's queue, its CQ.
    pub updates: u32,
    /// The ingress queue that gets the replies to a control queue's requests.
    pub replies: u32,
    /// The connection that a QP's queue serves.
    pub tid: Option<u32>,
    /// The write-combining buffer.
    pub combined: [u8; SLOT],
    base: Location,
    slots: u32,
    cidx: u32,
    /// Slots that the doorbell has announced, from `cidx` on.
    announced: u32,
    /// Buffers already taken from the slot at `cidx`.
    taken: u32,
}

impl Egress {
    /// The last `status_slots` of the `size` slots are the status page.
    pub(super) fn new(
        kind: Kind,
        base: Location,
        size: u32,
        status_slots: u32,
        updates: u32,
    ) -> Result<Self> {
        require!(
            size > status_slots,
            Malformed,
            "an egress queue has {size} slots"
        );
        let (Location::Host(address) | Location::Card(address)) = base;
        require!(
            address % SLOT as u64 == 0,
            Malformed,
            "an egress queue is at {address:#x}"
        );
        if let Location::Card(address) = base {
            let fits = holds(&ON_CHIP_MEMORY, address, u64::from(size) * SLOT as u64);
            require!(
                fits,
                Dma,
                "an on-chip queue at {address:#x} leaves its region"
            );
        }
        Ok(Self {
            kind,
            updates,
            replies: updates,
            tid: None,
            combined: [0; SLOT],
            base,
            slots: size - status_slots,
            cidx: 0,
            announced: 0,
            taken: 0,
        })
    }

    pub fn cidx(&self) -> u32 {
        self.cidx
    }

    pub fn pidx(&self) -> u32 {
        (self.cidx + self.announced) % self.slots
    }

    /// Takes a doorbell.
    pub fn announce(&mut self, id: u32, slots: u32) -> Result {
        let room = self.slots - self.announced;
        require!(
            slots <= room,
            Credits,
            "egress queue {id} has room for {room} slots, but a doorbell adds {slots}"
        );
        self.announced += slots;
        Ok(())
    }

    pub fn read_slot(&self, index: u32, memory: &Memory) -> Result<[u8; SLOT]> {
        let offset = u64::from(index % self.slots) * SLOT as u64;
        let mut slot = [0; SLOT];
        match self.base {
            Location::Host(base) => memory.host.read(base.saturating_add(offset), &mut slot)?,
            Location::Card(base) => slot = memory.card.array((base + offset) as usize),
        }
        Ok(slot)
    }

    fn advance(&mut self, slots: u32) {
        self.cidx = (self.cidx + slots) % self.slots;
        self.announced -= slots;
    }

    pub(super) fn fetch(&mut self, id: u32, memory: &Memory) -> Result<Option<Vec<u8>>> {
        if self.announced == 0 {
            return Ok(None);
        }
        let first = self.read_slot(self.cidx, memory)?;
        let len = usize::from(first[7]) * 16;
        if len == 0 {
            self.advance(1);
        }
        require!(
            len > 0,
            Malformed,
            "egress queue {id} holds a request of length 0"
        );
        let slots = len.div_ceil(SLOT) as u32;
        if slots > self.announced {
            return Ok(None);
        }

        let mut request = vec![0; slots as usize * SLOT];
        put(&mut request, 0, &first);
        for index in 1..slots {
            let slot = self.read_slot(self.cidx + index, memory)?;
            put(&mut request, index as usize * SLOT, &slot);
        }
        request.truncate(len);
        self.advance(slots);
        Ok(Some(request))
    }

    /// Writes cidx to the status page, which tells the driver what slots it may use again.
    pub fn publish_cidx(&self, memory: &Memory) -> Result {
        let Location::Host(base) = self.base else {
            return Ok(());
        };
        let status = base.saturating_add(u64::from(self.slots) * SLOT as u64 + STATUS_CIDX);
        memory.host.write(status, &(self.cidx as u16).to_be_bytes())
    }

    pub(super) fn buffers(&self) -> usize {
        (self.announced * BUFFERS_PER_SLOT - self.taken) as usize
    }

    /// The address of the next free buffer, of which there must be one.
    pub(super) fn take_buffer(&mut self, memory: &Memory) -> Result<u64> {
        const TAG: u64 = 0x1f;
        let address = self
            .read_slot(self.cidx, memory)?
            .be64(self.taken as usize * 8);
        self.taken += 1;
        if self.taken == BUFFERS_PER_SLOT {
            self.taken = 0;
            self.advance(1);
        }
        Ok(address & !TAG)
    }
}
