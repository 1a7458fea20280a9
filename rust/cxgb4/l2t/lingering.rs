// SPDX-License-Identifier: GPL-2.0

//! References to L2 entries that outlast their users.
//!
//! A message that waits for its next hop has cxgb4 write the entry, and the entry must stay in use
//! until the adapter has confirmed that. Mostly the message's owner waits for longer anyway. One
//! that withdraws its message does not, and so leaves its reference here.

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

/// How often the entries are looked at.
const PERIOD: Delta = Delta::from_secs(1);

/// # Invariants
///
/// While the adapter is attached, this owns a reference to `entry`.
#[derive(Clone)]
struct Kept {
    entry: NonNull<sys::l2t_entry>,
    /// News of the neighbour hides a write that is under way, so each entry gets a whole period.
    recent: bool,
}

// SAFETY: cxgb4 locks and counts its entries for use by any task.
unsafe impl Send for Kept {}

#[pin_data]
pub(super) struct Lingering {
    adapter: Arc<Adapter>,
    /// By the entry's index.
    #[pin]
    places: abstractions::sync::SpinLockBh<KVVec<Option<Kept>>>,
    #[pin]
    timer: timer::Timer<Self>,
}

impl Lingering {
    pub(super) fn new(adapter: Arc<Adapter>) -> Result<Arc<Self>> {
        let places = KVVec::from_elem(None, sys::L2T_SIZE as usize, GFP_KERNEL)?;
        let this = pin_init!(Self {
            adapter,
            places <- abstractions::new_lock!(places, "Lingering::places"),
            timer <- timer::Timer::new(),
        });
        Arc::pin_init(this, GFP_KERNEL)
    }

    /// Gives up a reference to `entry` once no write of it is under way. It does not allocate.
    ///
    /// # Safety
    ///
    /// The adapter stays attached during the call, and the caller owns that reference.
    pub(super) unsafe fn keep(self: &Arc<Self>, entry: NonNull<sys::l2t_entry>) {
        // SAFETY: The entry is valid, and its index never changes.
        let index = usize::from(unsafe { (*entry.as_ptr()).idx });
        let mut places = self.places.lock();
        // INVARIANT: The caller's reference passes on. cxgb4 has no more entries than places.
        let recent = true;
        let earlier =
            (places.get_mut(index)).and_then(|place| place.replace(Kept { entry, recent }));
        if let Some(spare) = earlier {
            // SAFETY: The place's earlier reference has passed to us.
            unsafe { sys::cxgb4_l2t_release(spare.entry.as_ptr()) };
        }
        timer::Timer::arm(self, timer::Deadline::after(PERIOD));
    }

    /// Gives up the references that need not wait any longer, or all unless `patient`.
    fn sweep(self: &Arc<Self>, patient: bool) {
        let Ok(_lld) = self.adapter.lld() else {
            return;
        };
        let mut places = self.places.lock();
        let busy = |kept: &mut Kept| {
            // SAFETY: `_lld` keeps the adapter attached, so the entry is valid.
            mem::take(&mut kept.recent) || unsafe { sys::l2t_is_being_written(kept.entry.as_ptr()) }
        };
        for place in places.iter_mut() {
            if let Some(kept) = place.take_if(|kept| !(patient && busy(kept))) {
                // SAFETY: Likewise, and the reference has passed to us.
                unsafe { sys::cxgb4_l2t_release(kept.entry.as_ptr()) };
            }
        }
        match places.iter().any(Option::is_some) {
            true => timer::Timer::arm(self, timer::Deadline::after(PERIOD)),
            false => self.timer.cancel(),
        }
    }

    /// An entry holds its neighbour, and that its port, which cxgb4 may be about to remove.
    pub(super) fn drain(self: &Arc<Self>) {
        let waiting = self.places.lock().iter().any(Option::is_some);
        if waiting {
            fsleep(PERIOD);
        }
        self.sweep(false);
    }
}

impl timer::Expire for Lingering {
    fn timer(&self) -> &timer::Timer<Self> {
        &self.timer
    }

    fn expired(self: Arc<Self>) {
        self.sweep(true);
    }
}
