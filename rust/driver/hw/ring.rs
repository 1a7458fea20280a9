// SPDX-License-Identifier: GPL-2.0

//! The rings of SQs, RQs and SRQs, which the host fills with WQEs. The adapter calls them egress
//! queues.
//!
//! A ring consists of slots of 64 bytes, followed by its status page. A WQE takes one slot or more,
//! and `wq_pidx` counts slots. A [`Ring`] has no lock: its QP or SRQ keeps `wq_pidx` under its own.

mod rqt;
mod writer;

pub(crate) use rqt::Rqt;
pub(crate) use writer::{
    to_fw_sge,
    to_fw_sges,
    Writer,
    Written, //
};

use super::{
    context,
    resource,
    Hw, //
};
use abstractions::{
    dma::DmaBuffer,
    pages::Word,
    sync::SpinLockIrqGuard, //
};
use cxgb4::QueueKind;
use iwarp::qp::Owner;
use kernel::{
    page::PAGE_SIZE,
    prelude::*,
    sync::Arc,
    warn_on, //
};
use rdma::user::{
    Mapping,
    Udata, //
};
use t4::{
    doorbell,
    fw_wr::EgressQueue,
    queue::{
        self,
        status_page,
        T4_EQ_ENTRY_SIZE,
        T4_SQ_NUM_SLOTS, //
    }, //
};
use zerocopy::IntoBytes;

/// The bytes that libcxgb4 may write beyond the status page of an SQ.
const SQ_SLACK: usize = 128;

const SLOT_WORDS: usize = T4_EQ_ENTRY_SIZE / size_of::<Word>();

/// The size of a ring.
#[derive(Clone, Copy)]
pub(crate) struct RingSize {
    /// The number of WQEs that the ring has room for, of which one stays unused.
    pub(crate) entries: u16,
    /// The number of WQEs that a consumer may have outstanding.
    pub(crate) capacity: u32,
    /// The number of slots for WQEs.
    pub(crate) slots: u16,
    /// The number of slots with those of the status page, which is the firmware's `eqsize`.
    all_slots: u16,
    /// The bytes of the ring's memory, including the status page.
    pub(crate) bytes: usize,
    owner: Owner,
}

impl RingSize {
    /// Sizes a ring for `entries` WQEs of at most `each` slots, with `slack` more bytes at its end.
    /// A user's ring takes whole pages, because it is mapped.
    fn new(hw: &Hw, entries: u32, each: u16, slack: usize, owner: Owner) -> Option<Self> {
        let entries = u16::try_from(entries).ok()?;
        let with_status = usize::from(entries.checked_add(hw.limits.eq_status_entries)?);
        let bytes = with_status
            .checked_mul(each.into())?
            .checked_mul(T4_EQ_ENTRY_SIZE)?;
        let unit = match owner {
            Owner::User => PAGE_SIZE,
            Owner::Kernel => 1,
        };
        let slots = entries.checked_mul(each)?;
        Some(Self {
            entries,
            capacity: entries.checked_sub(1)?.into(),
            slots,
            all_slots: slots.checked_add(hw.limits.eq_status_entries)?,
            bytes: bytes.checked_add(slack)?.checked_next_multiple_of(unit)?,
            owner,
        })
    }

    pub(crate) fn for_sq(hw: &Hw, entries: u32, owner: Owner) -> Result<Self> {
        Self::new(hw, entries, T4_SQ_NUM_SLOTS, SQ_SLACK, owner).ok_or(E2BIG)
    }

    pub(crate) fn for_rq(hw: &Hw, entries: u32, owner: Owner) -> Result<Self> {
        Self::new(hw, entries, queue::T4_RQ_NUM_SLOTS, 0, owner).ok_or(E2BIG)
    }

    /// Returns the offset in the ring's memory of the status page's `field`.
    #[inline]
    fn status_offset(&self, field: usize) -> usize {
        usize::from(self.slots)
            .wrapping_mul(T4_EQ_ENTRY_SIZE)
            .wrapping_add(field)
    }
}

/// Where a ring is: in the host's memory, or in the adapter's as an on-chip queue (OCQP).
#[derive(Clone)]
enum RingMemory {
    Host(Arc<DmaBuffer>),
    Onchip(Arc<resource::Range>),
}

/// The id and memory of a ring, which must not be reused while the adapter may use them.
pub(crate) struct RingClaim {
    _id: resource::QueueId,
    _memory: RingMemory,
}

/// The offsets that libcxgb4 passes to `mmap` for a ring and for its doorbell page.
pub(crate) struct MmapKeys {
    pub(crate) ring: u64,
    pub(crate) db_gts: u64,
}

/// The host's view of a ring. It stays safe to use after its [`RingClaim`] has been dropped.
pub(crate) struct Ring {
    pub(crate) id: u32,
    pub(crate) size: RingSize,
    memory: RingMemory,
    doorbell: cxgb4::Doorbell,
    write_combines_wqes: bool,
}

impl Ring {
    fn new(
        hw: &Hw,
        id: resource::QueueId,
        size: RingSize,
        memory: RingMemory,
    ) -> Result<(Self, RingClaim)> {
        let ring = Self {
            id: id.get(),
            size,
            memory: memory.clone(),
            doorbell: hw.adapter.doorbell(id.get(), QueueKind::Egress)?,
            write_combines_wqes: hw.limits.write_combines_wqes,
        };
        Ok((
            ring,
            RingClaim {
                _id: id,
                _memory: memory,
            },
        ))
    }

    /// Makes a ring in the host's memory.
    pub(crate) fn on_host(
        hw: &Hw,
        id: resource::QueueId,
        size: RingSize,
    ) -> Result<(Self, RingClaim)> {
        let memory = context::allocate_ring(hw, size.bytes, size.owner)?;
        Self::new(hw, id, size, RingMemory::Host(memory))
    }

    /// Makes a user's ring in the adapter's memory if there is room, and otherwise in the host's.
    pub(crate) fn on_chip(
        hw: &Hw,
        id: resource::QueueId,
        size: RingSize,
    ) -> Result<(Self, RingClaim)> {
        let Some(range) = hw.resources.onchip.take_if_free(size.bytes.try_into()?) else {
            return Self::on_host(hw, id, size);
        };
        hw.adapter.clear_onchip_queue(range.address(), size.bytes)?;
        Self::new(
            hw,
            id,
            size,
            RingMemory::Onchip(Arc::new(range, GFP_KERNEL)?),
        )
    }

    /// Returns the ring's fields for a `FW_RI_RES_WR`.
    pub(crate) fn describe(&self) -> EgressQueue {
        EgressQueue {
            eqid: self.id,
            eqsize: self.size.all_slots,
            eqaddr: match &self.memory {
                RingMemory::Host(buffer) => buffer.address(),
                RingMemory::Onchip(range) => range.address().into(),
            },
            onchip: self.is_onchip(),
        }
    }

    /// Lets a user map the ring and its doorbell, and returns the keys for that.
    pub(crate) fn offer_to_user(&self, hw: &Hw, udata: &mut Udata<'_>) -> Result<MmapKeys> {
        let ring = match &self.memory {
            RingMemory::Host(buffer) => Mapping::Shared(buffer.clone()),
            RingMemory::Onchip(range) => {
                let window = hw.adapter.onchip_queue(range.address(), self.size.bytes)?;
                Mapping::Io {
                    range: window,
                    owner: Some(range.clone()),
                }
            }
        };
        let doorbell = Mapping::Io {
            range: hw.adapter.user_doorbell(self.id, QueueKind::Egress)?,
            owner: None,
        };
        Ok(MmapKeys {
            ring: udata.offer(ring)?,
            db_gts: udata.offer(doorbell)?,
        })
    }

    pub(crate) fn is_onchip(&self) -> bool {
        matches!(self.memory, RingMemory::Onchip(_))
    }

    /// Stores `value` at `field` of the status page, where libcxgb4 reads it. An on-chip queue is
    /// left unchanged.
    pub(crate) fn set_status<T: IntoBytes>(&self, field: usize, value: T) {
        if let RingMemory::Host(pages) = &self.memory {
            warn_on!(pages.write(self.size.status_offset(field), value).is_none());
        }
    }

    /// Reads `host_wq_pidx` from the status page: the slot at which libcxgb4 says that it will put
    /// its next WQE. The user can write anything there, so it is reduced to the ring's size.
    pub(crate) fn host_wq_pidx(&self, hw: &Hw) -> Result<u16> {
        let offset = self.size.status_offset(status_page::HOST_WQ_PIDX);
        let wq_pidx = match &self.memory {
            RingMemory::Host(pages) => pages.read(offset).ok_or(EINVAL)?,
            RingMemory::Onchip(range) => {
                hw.adapter
                    .read_onchip_queue(range.address(), self.size.bytes, offset)?
            }
        };
        wq_pidx.checked_rem(self.size.slots).ok_or(EINVAL)
    }

    /// Begins to write WQEs at slot `wq_pidx`.
    #[inline]
    pub(crate) fn writer(&self, wq_pidx: u16) -> Result<Writer<'_>> {
        let RingMemory::Host(pages) = &self.memory else {
            return Err(EINVAL);
        };
        let words = |slots: u16| usize::from(slots).wrapping_mul(SLOT_WORDS);
        Ok(Writer {
            ring: pages.words().get(..words(self.size.slots)).ok_or(EINVAL)?,
            start: words(wq_pidx),
            next: words(wq_pidx),
        })
    }

    /// Rings the doorbell for `written`. A WQE of a single slot is written to the adapter in place
    /// of the doorbell, if the adapter supports that.
    #[inline(always)]
    pub(crate) fn ring_written<T>(&self, written: &Written<'_>, lock: &SpinLockIrqGuard<'_, T>) {
        let direct = self.write_combines_wqes && written.slots == 1;
        if direct && self.write_combine_wqe(written.ring, written.start) {
            return;
        }
        match written.slots {
            slots @ 1..=doorbell::PIDX_T5_M => {
                self.doorbell.ring_locked(self.pidx_increment(slots), lock)
            }
            slots => self.ring_doorbell(slots),
        }
    }

    /// Copies the slot at word `start` to the write-combining doorbell, and tells whether it could.
    #[inline(never)]
    fn write_combine_wqe(&self, ring: &[Word], start: usize) -> bool {
        let slot = ring.get(start..).and_then(<[_]>::first_chunk::<SLOT_WORDS>);
        slot.is_some_and(|slot| self.doorbell.push(&slot.each_ref().map(Word::get)))
    }

    /// Returns the doorbell value that advances the ring's pidx by `slots`.
    #[inline(always)]
    fn pidx_increment(&self, slots: u16) -> u32 {
        doorbell::pidx_increment(self.doorbell.queue, slots)
    }

    /// Advances the adapter's pidx by `slots`, with as many doorbells as the width of their field
    /// requires.
    #[inline(never)]
    pub(crate) fn ring_doorbell(&self, mut slots: u16) {
        while slots != 0 {
            let step = slots.min(doorbell::PIDX_T5_M);
            self.doorbell.ring(self.pidx_increment(step));
            slots = slots.wrapping_sub(step);
        }
    }
}
