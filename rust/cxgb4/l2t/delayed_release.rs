// SPDX-License-Identifier: GPL-2.0

//! Delays the release of an L2T entry until the adapter has confirmed that it is written.
//!
//! A message that waits for its next hop makes cxgb4 send a CPL_L2T_WRITE_REQ, and the entry must
//! stay in use until the CPL_L2T_WRITE_RPL. Usually the message's owner holds the entry for longer
//! than that anyway. An owner that withdraws its message does not, and so leaves its reference
//! here.
//!
//! The references are guarded by the `entries` spinlock, which tasks and a timer take.

use crate::adapter::Adapter;
use abstractions::timer;
use core::{
    mem,
    ptr::NonNull, //
};
use kernel::{
    prelude::*,
    sync::Arc,
    time::{
        delay::fsleep,
        Delta, //
    }, //
};

/// How often the timer checks whether the entries can be released.
const PERIOD: Delta = Delta::from_secs(1);

/// # Invariants
///
/// While the adapter is attached, this owns a reference to `entry`.
#[derive(Clone)]
struct DelayedEntry {
    entry: NonNull<sys::l2t_entry>,
    /// Set until the first check. An update of the neighbour overwrites the entry's state, which
    /// hides a write that is under way, so each entry is kept for at least one whole period.
    recent: bool,
}

// SAFETY: cxgb4 locks and counts its entries for use by any task.
unsafe impl Send for DelayedEntry {}

/// The references to L2T entries whose release is delayed.
#[pin_data]
pub(super) struct DelayedReleases {
    adapter: Arc<Adapter>,
    /// Indexed by the entry's index in the L2T.
    #[pin]
    entries: abstractions::sync::SpinLockBh<KVVec<Option<DelayedEntry>>>,
    #[pin]
    timer: timer::Timer<Self>,
}

/// Which entries a sweep releases.
#[derive(Clone, Copy, PartialEq)]
enum Sweep {
    /// Those that have been kept for a period, and are not being written.
    Written,
    All,
}

impl DelayedReleases {
    pub(super) fn new(adapter: Arc<Adapter>) -> Result<Arc<Self>> {
        let entries = KVVec::from_elem(None, sys::L2T_SIZE as usize, GFP_KERNEL)?;
        let this = pin_init!(Self {
            adapter,
            entries <- abstractions::new_lock!(entries, "DelayedReleases::entries"),
            timer <- timer::Timer::new(),
        });
        Arc::pin_init(this, GFP_KERNEL)
    }

    /// Gives up a reference to `entry` once no write of it is under way. It does not allocate.
    ///
    /// # Safety
    ///
    /// The adapter stays attached during the call, and the caller owns that reference.
    pub(super) unsafe fn add(self: &Arc<Self>, entry: NonNull<sys::l2t_entry>) {
        // SAFETY: The entry is valid, and its index never changes.
        let index = usize::from(unsafe { (*entry.as_ptr()).idx });
        let mut entries = self.entries.lock();
        // INVARIANT: The caller's reference passes to `delayed`.
        let delayed = DelayedEntry {
            entry,
            recent: true,
        };
        // Every index of cxgb4's is below `L2T_SIZE`, and so has a slot.
        let earlier = entries
            .get_mut(index)
            .and_then(|slot| slot.replace(delayed));
        if let Some(spare) = earlier {
            // SAFETY: The adapter is attached, and we own the reference that was in the slot.
            unsafe { sys::cxgb4_l2t_release(spare.entry.as_ptr()) };
        }
        timer::Timer::arm(self, timer::Deadline::after(PERIOD));
    }

    /// Releases the entries that `sweep` selects, and arms the timer if any are left.
    fn sweep(self: &Arc<Self>, sweep: Sweep) {
        let Ok(_lld) = self.adapter.lld() else {
            return;
        };
        let mut entries = self.entries.lock();
        let must_wait = |delayed: &mut DelayedEntry| {
            if mem::take(&mut delayed.recent) {
                return true;
            }
            // SAFETY: `_lld` keeps the adapter attached, so the entry is valid.
            unsafe { sys::l2t_is_being_written(delayed.entry.as_ptr()) }
        };
        for slot in entries.iter_mut() {
            if let Some(delayed) =
                slot.take_if(|delayed| sweep == Sweep::All || !must_wait(delayed))
            {
                // SAFETY: The entry is valid as above, and we own the reference that was in the
                // slot.
                unsafe { sys::cxgb4_l2t_release(delayed.entry.as_ptr()) };
            }
        }
        if entries.iter().any(Option::is_some) {
            timer::Timer::arm(self, timer::Deadline::after(PERIOD));
        } else {
            self.timer.cancel();
        }
    }

    /// Releases all entries, after sleeping for one period if there are any.
    ///
    /// An entry holds its neighbour, and the neighbour holds a port that cxgb4 may be about to
    /// remove. So no entry may be kept beyond the removal of the device.
    pub(super) fn drain(self: &Arc<Self>) {
        let waiting = self.entries.lock().iter().any(Option::is_some);
        if waiting {
            fsleep(PERIOD);
        }
        self.sweep(Sweep::All);
    }
}

impl timer::Expire for DelayedReleases {
    fn timer(&self) -> &timer::Timer<Self> {
        &self.timer
    }

    fn expired(self: Arc<Self>) {
        self.sweep(Sweep::Written);
    }
}
