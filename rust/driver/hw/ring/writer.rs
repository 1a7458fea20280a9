// SPDX-License-Identifier: GPL-2.0

//! Writes WQEs into a ring of the kernel's, under the lock of its QP or SRQ.

use super::SLOT_WORDS;
use abstractions::pages::Word;
use kernel::warn_on;
use rdma::wr::Sge;
use t4::wqe;

/// Converts a consumer's SGE to the firmware's format.
#[inline]
pub(crate) fn to_fw_sge(sge: &Sge) -> wqe::FwRiSge {
    wqe::FwRiSge::new(sge.key(), sge.length(), sge.address())
}

/// Converts a consumer's list of SGEs to the firmware's format.
#[inline]
pub(crate) fn to_fw_sges(list: &[Sge]) -> impl ExactSizeIterator<Item = wqe::FwRiSge> + Clone + '_ {
    list.iter().map(to_fw_sge)
}

/// Writes WQEs into a ring.
///
/// A ring has as many slots for each entry as the longest WQE takes. So a caller that keeps to the
/// number of entries cannot overwrite a WQE that the adapter has yet to read.
pub(crate) struct Writer<'a> {
    pub(super) ring: &'a [Word],
    /// The word at which the first WQE begins.
    pub(super) start: usize,
    /// The next word to write. It may equal the length of the ring, which stands for 0.
    pub(super) next: usize,
}

/// WQEs that are in the ring, and whose doorbell has not been rung.
pub(crate) struct Written<'a> {
    pub(super) ring: &'a [Word],
    pub(super) start: usize,
    pub(crate) slots: u16,
}

impl<'a> Writer<'a> {
    /// Calls `write`, which is not inlined, with a copy of the writer. The writer's own address is
    /// then never taken, so that the hot path can keep it in registers.
    #[inline(always)]
    pub(crate) fn with_copy<R>(&mut self, write: impl FnOnce(&mut Self) -> R) -> R {
        let mut copy = Self { ..*self };
        let result = write(&mut copy);
        self.next = copy.next;
        result
    }

    /// Ends a WQE, so that the next one starts in a new slot.
    #[inline]
    pub(crate) fn end_wqe(&mut self) {
        let next = self.next.wrapping_add(SLOT_WORDS - 1) & !(SLOT_WORDS - 1);
        self.next = if next < self.ring.len() { next } else { 0 };
    }

    /// Moves `wq_pidx` past the WQEs that have been ended, and returns those for the doorbell.
    #[inline]
    pub(crate) fn finish(self, wq_pidx: &mut u16) -> Written<'a> {
        // A ring's slots are counted in 16 bits.
        #[expect(clippy::cast_possible_truncation)]
        let slots = |words: usize| (words / SLOT_WORDS) as u16;
        let lap = if self.next < self.start {
            self.ring.len()
        } else {
            0
        };

        *wq_pidx = slots(self.next);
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
        if let Some(targets) = self.ring.get(self.next..).and_then(<[_]>::first_chunk::<N>) {
            for (target, word) in targets.iter().zip(&words) {
                target.set(*word);
            }
            self.next = self.next.wrapping_add(N);
        } else {
            warn_out_of_ring();
        }
    }

    #[inline(always)]
    fn push(&mut self, word: u64) {
        if self.next >= self.ring.len() {
            self.next = 0;
        }
        if let Some(target) = self.ring.get(self.next) {
            target.set(word);
            self.next = self.next.wrapping_add(1);
        } else {
            warn_out_of_ring();
        }
    }
}

/// Reports a write outside the ring. That is a bug, because a WQE starts at a slot and no ring is
/// empty.
#[cold]
fn warn_out_of_ring() {
    warn_on!(true);
}
