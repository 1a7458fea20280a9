// SPDX-License-Identifier: GPL-2.0

//! Sends CPL_TID_RELEASE, which tells the adapter that a TID is free, even when there is no memory
//! for the request.
//!
//! `cxgb4_remove_tid()` is of no use here. It allocates, and when that fails it later releases the
//! wrong TID if the table starts above TID 0.
//!
//! This runs in tasks and softirqs, under the adapter's `tid_releases` spinlock.

use crate::{
    adapter::Lld,
    Adapter,
    Request,
    Reusable, //
};
use abstractions::timer::{
    Deadline,
    Expire,
    Timer, //
};
use kernel::{
    alloc::flags::{
        GFP_ATOMIC,
        GFP_KERNEL, //
    },
    bitmap::BitmapVec,
    error::{
        code::EINVAL,
        Result, //
    },
    sync::Arc,
    task::might_sleep,
    time::Delta, //
};

const REQUEST_LEN: usize = size_of::<sys::cpl_tid_release>();

/// The pause before looking again for a buffer.
const RETRY_PAUSE: Delta = Delta::from_millis(100);

/// What an adapter needs to release its TIDs.
pub(super) struct TidReleases {
    /// The buffer for every release. It is unavailable only while a full control queue holds it.
    spare: Reusable,
    /// A bit for each TID whose release has found no buffer. The adapter still counts those as
    /// taken, and so does not hand them out.
    owed: BitmapVec,
}

impl TidReleases {
    /// Makes room for the TIDs of `tids`.
    ///
    /// # Safety
    ///
    /// `tids` is the table of an adapter that is attached.
    pub(super) unsafe fn new(tids: *const sys::tid_info) -> Result<Self> {
        // SAFETY: The table is valid by the caller's promise, and its bounds never change.
        let end = unsafe { (*tids).tid_base.checked_add((*tids).ntids) };
        Ok(Self {
            spare: Reusable::new(REQUEST_LEN, GFP_KERNEL)?,
            owed: BitmapVec::new(end.ok_or(EINVAL)? as usize, GFP_KERNEL)?,
        })
    }

    fn buffer(&mut self) -> Option<Request> {
        let allocate = || Request::with_capacity(REQUEST_LEN, GFP_ATOMIC).ok();
        self.spare.lend().or_else(allocate)
    }

    fn take_owed(&mut self) -> Option<u32> {
        let index = self.owed.last_bit()?;
        self.owed.clear_bit(index);
        index.try_into().ok()
    }
}

impl Adapter {
    /// Releases `tid`, which is in range, now or as soon as there is a buffer for the request.
    /// Returns whether the request was sent now.
    ///
    /// The timer is armed only here, while `lld` is held, so that revoking can cancel it for good.
    pub(crate) fn release_tid(self: &Arc<Self>, lld: &Lld<'_>, tid: u32) -> bool {
        let mut releases = self.tid_releases.lock();
        let Some(request) = releases.buffer() else {
            releases.owed.set_bit(tid as usize);
            Timer::arm(self, Deadline::after(RETRY_PAUSE));
            return false;
        };
        // SAFETY: `lld` keeps the port valid. The skb is empty, has the room, and is given away.
        unsafe { sys::tid_release(lld.first_port(), tid, request.into_raw()) };
        true
    }

    fn take_owed_tid(&self) -> Option<u32> {
        self.tid_releases.lock().take_owed()
    }

    /// Sends the releases that are still owed, and sleeps for the memory. The adapter may run on
    /// without this driver, and would then keep those TIDs.
    ///
    /// # Safety
    ///
    /// `port` is a valid port of this adapter.
    pub(super) unsafe fn release_owed_tids(&self, port: *mut sys::net_device) {
        might_sleep();
        while let Some(tid) = self.take_owed_tid() {
            // SAFETY: The port is valid by the caller's promise.
            unsafe { sys::tid_release_waiting(port, tid) };
        }
    }
}

impl Expire for Adapter {
    fn timer(&self) -> &Timer<Self> {
        &self.tid_release_timer
    }

    fn expired(self: Arc<Self>) {
        let Ok(lld) = self.lld() else {
            return;
        };
        while let Some(tid) = self.take_owed_tid() {
            if !self.release_tid(&lld, tid) {
                return;
            }
        }
    }
}
