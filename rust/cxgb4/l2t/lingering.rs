// SPDX-License-Identifier: GPL-2.0

//! References to L2 entries that outlast their users.
//!
//! A message that waits for its next hop has cxgb4 write the entry, and the entry must stay in use
//! until the adapter has confirmed that. Mostly the message's owner waits for longer anyway. One
//! that withdraws its message does not, and so leaves its reference here.

use crate::Adapter;
use abstractions::workqueue::{Expire, Handle, Timer};
use core::ptr::{self, NonNull};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, AtomicFlag, Full, Relaxed},
        Arc,
    },
    time::Delta,
};

/// How often the entries are looked at.
const PERIOD: Delta = Delta::from_secs(1);

struct Place {
    entry: Atomic<*mut sys::l2t_entry>,
    /// News of the neighbour hides a write that is under way, so each entry gets a whole period.
    recent: AtomicFlag,
}

/// # Invariants
///
/// While the adapter is attached, each place is null or owns a reference to the entry of its index.
pub(super) struct Lingering {
    adapter: Arc<Adapter>,
    places: KVVec<Place>,
    queue: Handle,
    timer: Timer<Self>,
    armed: AtomicFlag,
}

// SAFETY: cxgb4 locks and counts its entries for use by any task.
unsafe impl Send for Lingering {}
// SAFETY: As above, and a reference leaves its place only by an atomic exchange.
unsafe impl Sync for Lingering {}

impl Lingering {
    pub(super) fn new(adapter: Arc<Adapter>, queue: &Handle) -> Result<Arc<Self>> {
        let size = sys::L2T_SIZE as usize;
        let mut places = KVVec::with_capacity(size, GFP_KERNEL)?;
        for _ in 0..size {
            places.push_within_capacity(Place {
                entry: Atomic::new(ptr::null_mut()),
                recent: AtomicFlag::new(false),
            })?;
        }
        let this = Self {
            adapter,
            places,
            queue: queue.clone(),
            timer: Timer::new(queue)?,
            armed: AtomicFlag::new(false),
        };
        Ok(Arc::new(this, GFP_KERNEL)?)
    }

    /// Gives up a reference to `entry` once no write of it is under way. It does not allocate.
    ///
    /// # Safety
    ///
    /// The adapter stays attached during the call, and the caller owns that reference.
    pub(super) unsafe fn keep(self: &Arc<Self>, entry: NonNull<sys::l2t_entry>) {
        // SAFETY: The entry is valid, and its index never changes.
        let index = unsafe { (*entry.as_ptr()).idx };
        // cxgb4 has no more entries than there are places.
        if let Some(place) = self.places.get(usize::from(index)) {
            place.recent.store(true, Relaxed);
            // SAFETY: By the caller's promise.
            unsafe { self.put(place, entry) };
        }
    }

    /// # Safety
    ///
    /// As for [`Self::keep`], and `place` is that of `entry`.
    unsafe fn put(self: &Arc<Self>, place: &Place, entry: NonNull<sys::l2t_entry>) {
        // INVARIANT: The caller's reference passes to the place.
        if let Some(spare) = NonNull::new(place.entry.xchg(entry.as_ptr(), Full)) {
            // SAFETY: The place's earlier reference has passed to us.
            unsafe { sys::cxgb4_l2t_release(spare.as_ptr()) };
        }
        if !self.armed.xchg(true, Full) {
            self.timer.arm(self.clone(), PERIOD);
        }
    }
}

impl Expire for Lingering {
    fn expired(this: Arc<Self>) {
        this.armed.xchg(false, Full);
        let Ok(_lld) = this.adapter.lld() else {
            return;
        };
        // An entry holds its neighbour, and that its port, which cxgb4 may be about to remove.
        let patient = !this.queue.is_closing();
        for place in &this.places {
            let Some(entry) = NonNull::new(place.entry.xchg(ptr::null_mut(), Full)) else {
                continue;
            };
            let recent = place.recent.xchg(false, Relaxed);
            // SAFETY: `_lld` keeps the adapter attached, and the reference has passed to us.
            unsafe {
                if recent || patient && sys::l2t_is_being_written(entry.as_ptr()) {
                    this.put(place, entry);
                } else {
                    sys::cxgb4_l2t_release(entry.as_ptr());
                }
            }
        }
    }
}
