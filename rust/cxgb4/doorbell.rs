// SPDX-License-Identifier: GPL-2.0

//! Doorbells: the registers by which a queue's owner tells the adapter about progress.
//!
//! Ringing takes no lock and is possible in any context: a read section of RCU keeps the register
//! mapped.

use crate::{
    adapter::Adapter,
    info::Chip, //
};
use abstractions::{
    compat::barrier::{
        mb,
        Write, //
    },
    pages::{
        Caching,
        IoRange, //
    },
    sync::InterruptsOff, //
};
use core::ptr::NonNull;
use kernel::{
    error::to_result,
    page::{
        PAGE_MASK,
        PAGE_SIZE, //
    },
    prelude::*,
    sync::{
        rcu,
        Arc, //
    }, //
};

/// The register in BAR0 that a user reads to flush writes to an on-chip send queue.
const ONCHIP_SYNC: u64 = 0x30b4;

/// Whether users may be given write-combining mappings of the adapter, and so on-chip send queues.
///
/// `libcxgb4` orders its writes for such mappings only where the C driver makes them. Elsewhere it
/// relies on their being uncached.
pub const USERS_COMBINE_WRITES: bool = cfg!(CONFIG_X86);

/// The direction of a queue.
#[derive(Clone, Copy, PartialEq)]
pub enum QueueKind {
    /// The host produces: a send or receive queue.
    Egress,
    /// The adapter produces: a completion queue.
    Ingress,
}

/// Who rings a doorbell.
#[derive(Clone, Copy, PartialEq)]
enum Ringer {
    Kernel,
    User,
}

/// A queue's doorbell segment in BAR2.
struct Bar2Segment {
    /// The segment's offset in the BAR.
    offset: u64,
    /// The number that names the queue within the segment. It is 0 for a queue that has the
    /// segment to itself.
    qid: u32,
}

/// The doorbell of a queue that the kernel drives. Ringing does nothing once the adapter is
/// detached.
///
/// # Invariants
///
/// While `adapter` is attached, `register` is a mapped 32-bit register, and `window`, if it is
/// `Some`, is 64 mapped bytes.
pub struct Doorbell {
    adapter: Arc<Adapter>,
    register: *mut c_void,
    window: Option<NonNull<u64>>,
    caching: Caching,
    /// The number by which the words given to [`Doorbell::ring`] must name the queue.
    pub queue: u32,
}

// SAFETY: Registers belong to no task.
unsafe impl Send for Doorbell {}
// SAFETY: Registers may be written concurrently.
unsafe impl Sync for Doorbell {}

impl Doorbell {
    /// Writes `word`, after all earlier writes to memory. Callable from any context.
    #[inline]
    pub fn ring(&self, word: u32) {
        let _section = rcu::read_lock();
        // SAFETY: The section lasts for the call.
        unsafe { self.write(word) }
    }

    /// Like [`Doorbell::ring`], but cheaper, because the caller's spinlock is the read section of
    /// RCU.
    #[inline]
    pub fn ring_locked<T>(&self, word: u32, _lock: &abstractions::sync::SpinLockIrqGuard<'_, T>) {
        // SAFETY: Holding any spinlock is a read section of RCU, also with `PREEMPT_RT`.
        unsafe { self.write(word) }
    }

    /// # Safety
    ///
    /// The caller is in a read section of RCU.
    #[inline]
    unsafe fn write(&self, word: u32) {
        if !self.adapter.is_attached() {
            return;
        }
        // `writel` orders itself after earlier stores only if the mapping is uncached.
        if self.caching == Caching::WriteCombining {
            mb(Write);
        }
        // SAFETY: By the invariant the register is mapped, until the caller's section ends.
        unsafe { sys::writel(word, self.register) };
        if self.caching == Caching::WriteCombining {
            mb(Write);
        }
    }

    /// Writes a WQE of one slot directly to the adapter's write-combining window, in place of
    /// ringing for it.
    ///
    /// Returns `false`, having done nothing, if this queue has no window for that.
    #[inline]
    pub fn push(&self, slot: &[u64; 8]) -> bool {
        let Some(window) = self.window else {
            return false;
        };
        let _section = rcu::read_lock();
        if self.adapter.is_attached() {
            mb(Write);
            for (index, word) in slot.iter().enumerate() {
                // SAFETY: By the invariant these eight words are mapped, until the section ends.
                unsafe { sys::writeq_relaxed(word.to_le(), window.as_ptr().add(index).cast()) };
            }
            mb(Write);
        }
        true
    }
}

impl Adapter {
    /// Finds the segment of BAR2 through which `ringer` rings for `queue`.
    fn bar2_segment(&self, queue: u32, kind: QueueKind, ringer: Ringer) -> Result<Bar2Segment> {
        let lld = self.lld()?;
        let kind = match kind {
            QueueKind::Egress => sys::CXGB4_BAR2_QTYPE_EGRESS,
            QueueKind::Ingress => sys::CXGB4_BAR2_QTYPE_INGRESS,
        };
        let user = ringer == Ringer::User;
        let mut offset = 0;
        let mut qid = 0;
        let port = lld.first_port();
        // SAFETY: The port is cxgb4's while `lld` is held, and the results are valid for writes.
        to_result(unsafe {
            sys::cxgb4_bar2_sge_qregs(port, queue, kind, user.into(), &mut offset, &mut qid)
        })?;
        if offset.saturating_add(sys::SGE_UDB_SIZE.into()) > self.bars.doorbells_len() {
            abstractions::ratelimited!(
                dev_warn,
                self.device(),
                "iw_cxgb4: the doorbell of queue {queue} lies beyond BAR2\n"
            );
            return Err(EINVAL);
        }
        Ok(Bar2Segment { offset, qid })
    }

    /// Returns the kernel's doorbell for `queue`.
    pub fn doorbell(self: &Arc<Self>, queue: u32, kind: QueueKind) -> Result<Doorbell> {
        let Some(bar) = self.bars.mapped else {
            let lld = self.lld()?;
            // INVARIANT: cxgb4 keeps these registers mapped while it is attached.
            return Ok(Doorbell {
                adapter: self.clone(),
                register: match kind {
                    QueueKind::Egress => lld.db_reg,
                    QueueKind::Ingress => lld.gts_reg,
                },
                window: None,
                caching: Caching::Uncached,
                queue,
            });
        };
        let Bar2Segment { offset, qid } = self.bar2_segment(queue, kind, Ringer::Kernel)?;
        let segment = bar.as_ptr().wrapping_add(usize::try_from(offset)?);
        let at = |offset: u32| segment.wrapping_add(offset as usize);
        let register = match kind {
            QueueKind::Egress => sys::SGE_UDB_KDOORBELL,
            QueueKind::Ingress => sys::SGE_UDB_GTS,
        };
        // A write to the window cannot name a queue, so only one that has the segment to itself
        // can use it.
        let has_window = kind == QueueKind::Egress && qid == 0;
        // INVARIANT: `bar2_segment` has checked that the segment lies within our mapping of BAR2.
        Ok(Doorbell {
            adapter: self.clone(),
            register: at(register).cast(),
            window: NonNull::new(at(sys::SGE_UDB_WCDOORBELL).cast()).filter(|_| has_window),
            caching: Caching::WriteCombining,
            queue: qid,
        })
    }

    /// Returns the page that holds a user's doorbell for `queue`, and those of its neighbours.
    pub fn user_doorbell(&self, queue: u32, kind: QueueKind) -> Result<IoRange> {
        let segment = self.bar2_segment(queue, kind, Ringer::User)?;
        let page = segment.offset & PAGE_MASK as u64;
        let caching = if USERS_COMBINE_WRITES && self.info().chip != Chip::T4 {
            Caching::WriteCombining
        } else {
            Caching::Uncached
        };
        self.bars.doorbells.range(page, PAGE_SIZE, caching)
    }

    /// Returns the pages through which `len` bytes of on-chip queue memory at `address` are seen.
    pub fn onchip_queue(&self, address: u32, len: usize) -> Result<IoRange> {
        // The memory appears at the end of BAR2, in a window whose size is a power of two.
        let region = self.info().ocq;
        let window = u64::from(region.size).next_power_of_two();
        let offset = (self.bars.doorbells_len().checked_sub(window))
            .zip(address.checked_sub(region.start))
            .and_then(|(window, within)| window.checked_add(within.into()));
        self.bars
            .doorbells
            .range(offset.ok_or(EINVAL)?, len, Caching::WriteCombining)
    }

    /// Returns the register page that the owner of an on-chip queue needs.
    ///
    /// The page holds other registers too, so give it only to a user with `CAP_SYS_RAWIO`.
    pub fn onchip_sync_page(&self) -> Result<IoRange> {
        let page = ONCHIP_SYNC & PAGE_MASK as u64;
        self.bars
            .registers
            .range(page, PAGE_SIZE, Caching::Uncached)
    }

    /// Returns how many doorbells of RDMA queues wait in the adapter's FIFO.
    pub fn doorbell_backlog(&self) -> Result<u32> {
        let lld = self.lld()?;
        // SAFETY: The port is cxgb4's while `lld` is held.
        Ok(unsafe { sys::cxgb4_dbfifo_count(lld.first_port(), 1) })
    }

    /// Makes the adapter write back its cached egress contexts. It sleeps.
    pub fn flush_egress_contexts(&self) -> Result {
        let lld = self.lld()?;
        // SAFETY: The port is cxgb4's while `lld` is held.
        to_result(unsafe { sys::cxgb4_flush_eq_cache(lld.first_port()) })
    }

    /// Rings for the WQEs of `queue` whose doorbells the adapter has dropped. `producer` is the
    /// host's pidx, and `slots` is the queue's size. Call [`Adapter::flush_egress_contexts`] first.
    pub fn resync_doorbell(&self, queue: u16, producer: u16, slots: u16) -> Result {
        let lld = self.lld()?;
        // This reads through the memory window, so interrupts must be off as in `read_tpte`.
        let _interrupts = InterruptsOff::new();
        // SAFETY: The port is cxgb4's while `lld` is held.
        to_result(unsafe { sys::cxgb4_sync_txq_pidx(lld.first_port(), queue, producer, slots) })
    }
}
