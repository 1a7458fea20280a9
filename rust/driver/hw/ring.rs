// SPDX-License-Identifier: GPL-2.0

//! The rings of send and receive queues, which the host fills.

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
use kernel::{
    page::PAGE_SIZE,
    prelude::*,
    sync::Arc,
    warn_on, //
};
use rdma::{
    user::{
        Mapping,
        Udata, //
    },
    wr::Sge, //
};
use t4::{
    doorbell,
    fw_wr::EgressQueue,
    queue::{
        self,
        status_page,
        T4_EQ_ENTRY_SIZE,
        T4_SQ_NUM_SLOTS, //
    },
    wqe, //
};

/// What `libcxgb4` may write beyond the status of a send queue.
const SEND_SLACK: usize = 128;

const SLOT_WORDS: usize = T4_EQ_ENTRY_SIZE / size_of::<Word>();

/// Translates a consumer's buffer.
#[inline]
pub(crate) fn buffer(sge: &Sge) -> wqe::FwRiSge {
    wqe::FwRiSge::new(sge.key(), sge.length(), sge.address())
}

/// Translates a list of them.
#[inline]
pub(crate) fn buffers(list: &[Sge]) -> impl ExactSizeIterator<Item = wqe::FwRiSge> + Clone + '_ {
    list.iter().map(buffer)
}

/// The size of a ring.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    /// The requests that it has room for, of which one stays unused.
    pub(crate) entries: u16,
    /// The requests that a consumer may have outstanding.
    pub(crate) capacity: u32,
    /// The slots that requests go in, and those with the status.
    pub(crate) slots: u16,
    all_slots: u16,
    /// The bytes of its memory, with the status.
    pub(crate) bytes: usize,
    of_user: bool,
}

impl Shape {
    fn new(hw: &Hw, entries: u32, each: u16, slack: usize, user: bool) -> Option<Self> {
        let entries = u16::try_from(entries).ok()?;
        let with_status = usize::from(entries.checked_add(hw.limits.status_slots)?);
        let bytes = with_status
            .checked_mul(each.into())?
            .checked_mul(T4_EQ_ENTRY_SIZE)?;
        let unit = if user { PAGE_SIZE } else { 1 };
        let slots = entries.checked_mul(each)?;
        Some(Self {
            entries,
            capacity: entries.checked_sub(1)?.into(),
            slots,
            all_slots: slots.checked_add(hw.limits.status_slots)?,
            bytes: bytes.checked_add(slack)?.checked_next_multiple_of(unit)?,
            of_user: user,
        })
    }

    pub(crate) fn for_sends(hw: &Hw, entries: u32, user: bool) -> Result<Self> {
        Self::new(hw, entries, T4_SQ_NUM_SLOTS, SEND_SLACK, user).ok_or(E2BIG)
    }

    pub(crate) fn for_receives(hw: &Hw, entries: u32, user: bool) -> Result<Self> {
        Self::new(hw, entries, queue::T4_RQ_NUM_SLOTS, 0, user).ok_or(E2BIG)
    }

    /// Where `field` of the status is.
    #[inline]
    fn status(&self, field: usize) -> usize {
        (usize::from(self.slots).wrapping_mul(T4_EQ_ENTRY_SIZE)).wrapping_add(field)
    }
}

/// Where the adapter keeps the receives that it has fetched from a ring.
#[derive(Clone, Copy, Default)]
pub(crate) struct Table {
    pub(crate) entries: u32,
    /// In the adapter's memory.
    pub(crate) address: u32,
    /// From the start of the memory for such tables.
    pub(crate) offset: u32,
}

impl Table {
    /// Takes memory for a table that holds `entries` receives.
    pub(crate) fn new(hw: &Hw, entries: u16) -> Result<(Self, resource::Range)> {
        let entries = u32::from(entries).max(queue::MIN_RQT_ENTRIES);
        let entries = entries.next_power_of_two();
        let range =
            (hw.resources.rqt).take(entries.checked_mul(resource::RQT_ENTRY).ok_or(E2BIG)?)?;
        let address = range.address();
        let start = hw.adapter.info().rq.start;
        let table = Self {
            entries,
            address,
            offset: address.checked_sub(start).ok_or(EINVAL)?,
        };
        Ok((table, range))
    }
}

/// Where a ring is.
#[derive(Clone)]
enum Memory {
    Host(Arc<DmaBuffer>),
    Onchip(Arc<resource::Range>),
}

/// The id and memory of a ring, which must not be reused while the adapter may use them.
pub(crate) struct Claim {
    _id: resource::QueueId,
    _memory: Memory,
}

/// The host's view of a ring. It stays safe to use after the [`Claim`] has gone.
pub(crate) struct Ring {
    pub(crate) id: u32,
    pub(crate) shape: Shape,
    memory: Memory,
    doorbell: cxgb4::Doorbell,
    direct_requests: bool,
}

impl Ring {
    fn new(hw: &Hw, id: resource::QueueId, shape: Shape, memory: Memory) -> Result<(Self, Claim)> {
        let ring = Self {
            id: id.get(),
            shape,
            memory: memory.clone(),
            doorbell: hw.adapter.doorbell(id.get(), QueueKind::Egress)?,
            direct_requests: hw.limits.direct_requests,
        };
        let _id = id;
        let _memory = memory;
        Ok((ring, Claim { _id, _memory }))
    }

    /// Makes a ring in the host's memory.
    pub(crate) fn on_host(hw: &Hw, id: resource::QueueId, shape: Shape) -> Result<(Self, Claim)> {
        let memory = context::ring(hw, shape.bytes, shape.of_user)?;
        Self::new(hw, id, shape, Memory::Host(memory))
    }

    /// Makes a user's ring in the adapter's memory if there is room, and otherwise in the host's.
    pub(crate) fn on_chip(hw: &Hw, id: resource::QueueId, shape: Shape) -> Result<(Self, Claim)> {
        let Ok(range) = hw.resources.onchip.take(shape.bytes.try_into()?) else {
            return Self::on_host(hw, id, shape);
        };
        (hw.adapter).clear_onchip_queue(range.address(), shape.bytes)?;
        Self::new(hw, id, shape, Memory::Onchip(Arc::new(range, GFP_KERNEL)?))
    }

    /// Describes the ring to the firmware.
    pub(crate) fn describe(&self) -> EgressQueue {
        EgressQueue {
            eqid: self.id,
            eqsize: self.shape.all_slots,
            eqaddr: match &self.memory {
                Memory::Host(buffer) => buffer.address(),
                Memory::Onchip(range) => range.address().into(),
            },
            onchip: self.is_onchip(),
        }
    }

    /// Lets a user map the ring and its doorbell, and returns the keys for that.
    pub(crate) fn offer(&self, hw: &Hw, udata: &mut Udata<'_>) -> Result<(u64, u64)> {
        let ring = match &self.memory {
            Memory::Host(buffer) => Mapping::Shared(buffer.clone()),
            Memory::Onchip(range) => {
                let window = hw.adapter.onchip_queue(range.address(), self.shape.bytes)?;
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
        Ok((udata.offer(ring)?, udata.offer(doorbell)?))
    }

    pub(crate) fn is_onchip(&self) -> bool {
        matches!(self.memory, Memory::Onchip(_))
    }

    /// Stores `value` at `field` of the status, for the user's library to find.
    pub(crate) fn set_status<T: IntoBytes>(&self, field: usize, value: T) {
        if let Memory::Host(pages) = &self.memory {
            warn_on!(pages.write(self.shape.status(field), value).is_none());
        }
    }

    /// The slot at which a user's library says that it will put its next request.
    pub(crate) fn user_producer(&self, hw: &Hw) -> Result<u16> {
        let offset = self.shape.status(status_page::HOST_WQ_PIDX);
        let said = match &self.memory {
            Memory::Host(pages) => pages.read(offset).ok_or(EINVAL)?,
            Memory::Onchip(range) => {
                (hw.adapter).read_onchip_queue(range.address(), self.shape.bytes, offset)?
            }
        };
        said.checked_rem(self.shape.slots).ok_or(EINVAL)
    }

    /// Begins to write requests at slot `producer`.
    #[inline]
    pub(crate) fn writer(&self, producer: u16) -> Result<Writer<'_>> {
        let Memory::Host(pages) = &self.memory else {
            return Err(EINVAL);
        };
        let words = |slots: u16| usize::from(slots).wrapping_mul(SLOT_WORDS);
        Ok(Writer {
            ring: pages.words().get(..words(self.shape.slots)).ok_or(EINVAL)?,
            start: words(producer),
            next: words(producer),
        })
    }

    /// Tells the adapter of `written`, by handing it over if it is a single slot.
    #[inline(always)]
    pub(crate) fn ring_written<T>(&self, written: &Written<'_>, lock: &SpinLockIrqGuard<'_, T>) {
        let direct = self.direct_requests && written.slots == 1;
        if direct && self.hand_over(written.ring, written.start) {
            return;
        }
        match written.slots {
            slots @ 1..=doorbell::PIDX_T5_M => self.doorbell.ring_locked(self.word(slots), lock),
            slots => self.ring_doorbell(slots),
        }
    }

    #[inline(never)]
    fn hand_over(&self, ring: &[Word], start: usize) -> bool {
        let slot = ring.get(start..).and_then(<[_]>::first_chunk::<SLOT_WORDS>);
        slot.is_some_and(|slot| self.doorbell.push(&slot.each_ref().map(Word::get)))
    }

    #[inline(always)]
    fn word(&self, slots: u16) -> u32 {
        doorbell::pidx_increment(self.doorbell.queue, slots)
    }

    /// Tells the adapter of `slots` more slots.
    #[inline(never)]
    pub(crate) fn ring_doorbell(&self, mut slots: u16) {
        while slots != 0 {
            let step = slots.min(doorbell::PIDX_T5_M);
            self.doorbell.ring(self.word(step));
            slots = slots.wrapping_sub(step);
        }
    }
}

/// Writes requests into a ring.
///
/// A ring has as many slots for each entry as the longest request takes, so whoever keeps to the
/// number of entries cannot overwrite what the adapter has yet to read.
pub(crate) struct Writer<'a> {
    ring: &'a [Word],
    start: usize,
    /// It may be the length of the ring, which stands for 0.
    next: usize,
}

/// Requests that the adapter has not been told of.
pub(crate) struct Written<'a> {
    ring: &'a [Word],
    start: usize,
    pub(crate) slots: u16,
}

impl<'a> Writer<'a> {
    /// Lends `write` a copy, for code that is not inlined. The writer itself can then stay in
    /// registers.
    #[inline(always)]
    pub(crate) fn apart<R>(&mut self, write: impl FnOnce(&mut Self) -> R) -> R {
        let mut copy = Self { ..*self };
        let result = write(&mut copy);
        self.next = copy.next;
        result
    }

    /// Ends a request: the next one starts in a new slot.
    #[inline]
    pub(crate) fn end_request(&mut self) {
        let next = self.next.wrapping_add(SLOT_WORDS - 1) & !(SLOT_WORDS - 1);
        self.next = if next < self.ring.len() { next } else { 0 };
    }

    /// Moves `producer` past the requests that have been ended.
    #[inline]
    pub(crate) fn finish(self, producer: &mut u16) -> Written<'a> {
        // A ring's slots are counted in 16 bits.
        #[expect(clippy::cast_possible_truncation)]
        let slots = |words: usize| (words / SLOT_WORDS) as u16;
        let lap = if self.next < self.start {
            self.ring.len()
        } else {
            0
        };

        *producer = slots(self.next);
        Written {
            ring: self.ring,
            start: self.start,
            slots: slots(self.next.wrapping_add(lap).wrapping_sub(self.start)),
        }
    }
}

impl wqe::WqeWriter for Writer<'_> {
    #[inline(always)]
    fn start<const N: usize>(&mut self, words: [u64; N]) {
        if let Some(places) = self.ring.get(self.next..).and_then(<[_]>::first_chunk::<N>) {
            for (place, word) in places.iter().zip(&words) {
                place.set(*word);
            }
            self.next = self.next.wrapping_add(N);
        } else {
            overran();
        }
    }

    #[inline(always)]
    fn push(&mut self, word: u64) {
        if self.next >= self.ring.len() {
            self.next = 0;
        }
        if let Some(place) = self.ring.get(self.next) {
            place.set(word);
            self.next = self.next.wrapping_add(1);
        } else {
            overran();
        }
    }
}

/// A request starts at a slot, and no ring is empty, so this is a bug.
#[cold]
fn overran() {
    warn_on!(true);
}
