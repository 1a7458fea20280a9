// SPDX-License-Identifier: GPL-2.0

//! Doorbells: the registers by which a queue's owner tells the adapter about progress.

use crate::{
    adapter::Adapter,
    info::Chip, //
};
use abstractions::{
    compat::wmb,
    pages::IoRange,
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

/// The doorbell of a queue that the kernel drives. It is silent once the adapter has gone.
///
/// # Invariants
///
/// While `adapter` is attached, `register` is a mapped 32-bit register, and `window`, if it is
/// `Some`, is 64 mapped bytes.
pub struct Doorbell {
    adapter: Arc<Adapter>,
    register: *mut c_void,
    window: Option<NonNull<u64>>,
    combining: bool,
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

    /// Does the same with less work, for a caller that holds a spinlock.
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
        if self.combining {
            wmb();
        }
        // SAFETY: By the invariant the register is mapped, until the caller's section ends.
        unsafe { sys::writel(word, self.register) };
        if self.combining {
            wmb();
        }
    }

    /// Hands the adapter a request of one slot directly, in place of ringing for it.
    ///
    /// Returns `false`, having done nothing, if this queue has no window for that.
    #[inline]
    pub fn push(&self, slot: &[u64; 8]) -> bool {
        let Some(window) = self.window else {
            return false;
        };
        let _section = rcu::read_lock();
        if self.adapter.is_attached() {
            wmb();
            for (index, word) in slot.iter().enumerate() {
                // SAFETY: By the invariant these eight words are mapped, until the section ends.
                unsafe { sys::writeq_relaxed(word.to_le(), window.as_ptr().add(index).cast()) };
            }
            wmb();
        }
        true
    }
}

impl Adapter {
    /// Returns the offset of a queue's segment in BAR2, and the number that names the queue there.
    fn locate(&self, queue: u32, kind: QueueKind, user: bool) -> Result<(u64, u32)> {
        let lld = self.lld()?;
        let kind = match kind {
            QueueKind::Egress => sys::CXGB4_BAR2_QTYPE_EGRESS,
            QueueKind::Ingress => sys::CXGB4_BAR2_QTYPE_INGRESS,
        };
        let (mut offset, mut name) = (0, 0);
        let port = lld.first_port();
        // SAFETY: The port is cxgb4's while `lld` is held, and the results are valid for writes.
        to_result(unsafe {
            sys::cxgb4_bar2_sge_qregs(port, queue, kind, user.into(), &mut offset, &mut name)
        })?;
        if offset.saturating_add(sys::SGE_UDB_SIZE.into()) > self.bars.doorbells_len() {
            return Err(EINVAL);
        }
        Ok((offset, name))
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
                combining: false,
                queue,
            });
        };
        let (offset, queue) = self.locate(queue, kind, false)?;
        let segment = bar.as_ptr().wrapping_add(usize::try_from(offset)?);
        let at = |offset: u32| segment.wrapping_add(offset as usize);
        // The window cannot name a queue, so it serves only one that has the segment to itself.
        let (register, window) = match kind {
            QueueKind::Egress => (sys::SGE_UDB_KDOORBELL, queue == 0),
            QueueKind::Ingress => (sys::SGE_UDB_GTS, false),
        };
        // INVARIANT: `locate` has checked that the segment lies within the adapter's own mapping.
        Ok(Doorbell {
            adapter: self.clone(),
            register: at(register).cast(),
            window: NonNull::new(at(sys::SGE_UDB_WCDOORBELL).cast()).filter(|_| window),
            combining: true,
            queue,
        })
    }

    /// Returns the page that holds a user's doorbell for `queue`, and those of its neighbours.
    pub fn user_doorbell(&self, queue: u32, kind: QueueKind) -> Result<IoRange> {
        let (offset, _) = self.locate(queue, kind, true)?;
        let page = offset & PAGE_MASK as u64;
        let combining = USERS_COMBINE_WRITES && self.info().chip != Chip::T4;
        self.bars.doorbells.range(page, PAGE_SIZE, combining)
    }

    /// Returns the pages through which `len` bytes of on-chip queue memory at `address` are seen.
    pub fn onchip_queue(&self, address: u32, len: usize) -> Result<IoRange> {
        // The memory appears at the end of BAR2, in a window whose size is a power of two.
        let region = self.info().ocq;
        let window = u64::from(region.size).next_power_of_two();
        let offset = (self.bars.doorbells_len().checked_sub(window))
            .zip(address.checked_sub(region.start))
            .and_then(|(window, within)| window.checked_add(within.into()));
        self.bars.doorbells.range(offset.ok_or(EINVAL)?, len, true)
    }

    /// Returns the register page that the owner of an on-chip queue needs.
    ///
    /// It holds other registers too, so it is only for those who may drive the adapter anyway.
    pub fn onchip_sync_page(&self) -> Result<IoRange> {
        let page = ONCHIP_SYNC & PAGE_MASK as u64;
        self.bars.registers.range(page, PAGE_SIZE, false)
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

    /// Rings for whatever the adapter has missed of `queue`, whose producer is at slot `producer`
    /// of `slots`. Its context must have been written back.
    pub fn resync_doorbell(&self, queue: u16, producer: u16, slots: u16) -> Result {
        let lld = self.lld()?;
        // This reads through the memory window, as `read_tpte` does.
        let _interrupts = InterruptsOff::new();
        // SAFETY: The port is cxgb4's while `lld` is held.
        to_result(unsafe { sys::cxgb4_sync_txq_pidx(lld.first_port(), queue, producer, slots) })
    }
}
