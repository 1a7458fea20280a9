// SPDX-License-Identifier: GPL-2.0

//! The adapter's L2 table (L2T) of next hops, and the messages that wait for one to resolve.
//!
//! Entries may be taken, used and dropped in a task or a softirq. cxgb4 guards each entry's queue
//! of waiting messages with the entry's own spinlock.
//!
//! C header: `drivers/net/ethernet/chelsio/cxgb4/l2t.h`

mod delayed_release;

use self::delayed_release::DelayedReleases;
use crate::{
    adapter::{
        xmit_result,
        Adapter, //
    },
    port::Port,
    request::{
        Queue,
        Request, //
    }, //
};
use abstractions::{
    compat::{
        atomic::Subtract,
        rcu::synchronize_rcu, //
    },
    net::Neighbour, //
};
use core::{
    mem,
    ptr::NonNull, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            ordering::Relaxed,
            Atomic, //
        },
        Arc, //
    }, //
};

/// Where the priority begins in the tag control information of a VLAN header.
const VLAN_PRIO_SHIFT: u32 = 13;

/// The handler for messages that cxgb4 has dropped because their next hop did not resolve.
pub trait Unresolved: Send + Sync + 'static {
    /// Takes the tag that the message was sent with, in softirq context. That may happen
    /// within any call that looks up or uses a neighbour.
    fn unresolved(&self, tag: u64);
}

/// An adapter's L2 table. Dropping the last reference, which entries hold too, sleeps.
pub struct L2Table<H: Unresolved> {
    adapter: Arc<Adapter>,
    handler: H,
    entries_made: Atomic<u64>,
    /// How many [`L2Entry`] values hold each entry, by its index.
    holders: KVVec<Atomic<u32>>,
    delayed_releases: Arc<DelayedReleases>,
}

impl<H: Unresolved> L2Table<H> {
    /// Creates a view of the table, whose failures go to `handler`.
    pub fn new(adapter: Arc<Adapter>, handler: H) -> Result<Arc<Self>> {
        let mut holders = KVVec::with_capacity(sys::L2T_SIZE as usize, GFP_KERNEL)?;
        for _ in 0..sys::L2T_SIZE {
            holders.push_within_capacity(Atomic::new(0))?;
        }
        let table = Self {
            holders,
            delayed_releases: DelayedReleases::new(adapter.clone())?,
            adapter,
            handler,
            entries_made: Atomic::new(0),
        };
        Ok(Arc::new(table, GFP_KERNEL)?)
    }

    /// Releases the entries whose release has been delayed, which may take a second. Call this
    /// after the last [`L2Entry`] has been dropped, and while the adapter is attached.
    pub fn drain(&self) {
        self.delayed_releases.drain();
    }

    /// Returns how many of the table's entries this driver holds.
    pub fn used(&self) -> usize {
        let held = |holders: &&Atomic<u32>| holders.load(Relaxed) != 0;
        self.holders.iter().filter(held).count()
    }

    /// Returns the entry for reaching `neighbour` through `port` with the type of service `tos`.
    ///
    /// It fails with `ENOMEM` if the table is full.
    pub fn get(self: &Arc<Self>, neighbour: &Neighbour, port: Port, tos: u8) -> Result<L2Entry<H>> {
        let lld = self.adapter.lld()?;
        let port = lld.port(port.index.into()).ok_or(EINVAL)?;
        // SAFETY: `lld` keeps the table and the port valid. cxgb4 takes its own reference to the
        // neighbour.
        let raw = unsafe { sys::l2t_get(lld.l2t, neighbour.as_raw(), port, tos) };
        let raw = NonNull::new(raw).ok_or(ENOMEM)?;
        // SAFETY: The entry is valid, and its index does not change while it has a reference.
        let index = unsafe { (*raw.as_ptr()).idx };
        // SAFETY: Nor does its VLAN.
        let vlan = unsafe { (*raw.as_ptr()).vlan };
        if let Some(holders) = self.holders.get(usize::from(index)) {
            holders.add(1, Relaxed);
        }
        // INVARIANT: The reference is new, and no other `L2Entry` has this `owner`.
        Ok(L2Entry {
            raw: Some(raw),
            table: self.clone(),
            owner: self.entries_made.fetch_add(1, Relaxed),
            withdrew: Atomic::new(false),
            index,
            vlan,
            // SAFETY: The port and the entry are valid.
            filter: unsafe { sys::cxgb4_select_ntuple(lld.first_port(), raw.as_ptr()) },
        })
    }

    /// # Safety
    ///
    /// Only cxgb4 may call this, for a message of [`L2Entry::send`].
    unsafe extern "C" fn unresolved(this: *mut c_void, skb: *mut sys::sk_buff) {
        // SAFETY: `this` is the table that `L2Entry::send` has named. cxgb4 has had softirqs off
        // since it took the message off the entry's queue, and dropping the table waits for that.
        let this = unsafe { &*this.cast::<Self>() };
        // SAFETY: The message is one of `L2Entry::send`, and cxgb4 hands it over.
        let tag = unsafe { sys::l2t_discard(skb) };
        this.handler.unresolved(tag);
    }
}

impl<H: Unresolved> Drop for L2Table<H> {
    fn drop(&mut self) {
        synchronize_rcu();
    }
}

/// A use of an entry of the L2 table. Dropping it withdraws the messages that still wait.
///
/// # Invariants
///
/// - While the adapter is attached, `raw` is `None` or an entry of which this value owns a
///   reference.
/// - The messages on its queue that point to `table` and carry `owner` are those sent through
///   this value.
pub struct L2Entry<H: Unresolved> {
    raw: Option<NonNull<sys::l2t_entry>>,
    table: Arc<L2Table<H>>,
    owner: u64,
    /// A message has been withdrawn, whose write of the entry may still be under way.
    withdrew: Atomic<bool>,
    /// The entry's place in the adapter's table.
    pub index: u16,
    vlan: u16,
    /// What the lookup engine matches of a connection besides its addresses.
    pub filter: u64,
}

// SAFETY: cxgb4 locks and counts its entries for use by any task.
unsafe impl<H: Unresolved> Send for L2Entry<H> {}
// SAFETY: As above.
unsafe impl<H: Unresolved> Sync for L2Entry<H> {}

impl<H: Unresolved> L2Entry<H> {
    /// Returns the priority in the VLAN tag, if frames have one.
    pub fn vlan_priority(&self) -> Option<u8> {
        if u32::from(self.vlan) == sys::CPL_L2T_VLAN_NONE {
            return None;
        }
        (self.vlan >> VLAN_PRIO_SHIFT).try_into().ok()
    }

    fn handle(&self) -> *mut c_void {
        Arc::as_ptr(&self.table).cast_mut().cast()
    }

    /// Sends `request` once the next hop is known. If it never is, the handler gets `tag`.
    pub fn send(&self, queue: Queue, request: Request, tag: u64) -> Result {
        let adapter = &self.table.adapter;
        let Some(raw) = self.raw else {
            return adapter.send(queue, request);
        };
        let lld = adapter.lld()?;
        let port = lld.first_port();
        let skb = adapter.prepare(queue, request)?;
        let handle = self.handle();
        let handler: sys::arp_err_handler_t = Some(L2Table::<H>::unresolved);
        // SAFETY: `lld` keeps the port and the entry valid, and cxgb4 takes the skb over. The
        // handle stays valid until a grace period after `release` has withdrawn the message.
        xmit_result(unsafe {
            sys::l2t_send(port, skb, raw.as_ptr(), handler, handle, self.owner, tag)
        })
    }

    /// Drops the requests that still wait, and tells whether there were any.
    ///
    /// Requests can wait for ever, because cxgb4 does not try again if it has no memory for the
    /// CPL_L2T_WRITE_REQ.
    pub fn withdraw(&self) -> bool {
        let Some(raw) = self.raw else {
            return false;
        };
        let Ok(_lld) = self.table.adapter.lld() else {
            return false;
        };
        // SAFETY: `_lld` keeps the entry valid.
        let found = unsafe { sys::l2t_withdraw(raw.as_ptr(), self.handle(), self.owner) };
        if found {
            self.withdrew.store(true, Relaxed);
        }
        found
    }

    /// Withdraws the waiting requests, and releases the entry, which holds a neighbour and its
    /// network device. Later requests go straight to the adapter. Returns whether any request was
    /// waiting.
    pub fn release(&mut self) -> bool {
        let Some(raw) = self.raw.take() else {
            return false;
        };
        if let Some(holders) = self.table.holders.get(usize::from(self.index)) {
            holders.subtract(1, Relaxed);
        }
        let Ok(_lld) = self.table.adapter.lld() else {
            // The adapter is detached, so the messages cannot be withdrawn. They point to the
            // table, which therefore must never be freed.
            mem::forget(self.table.clone());
            return false;
        };
        // SAFETY: `_lld` keeps the entry valid, and the reference was ours by the invariant.
        unsafe {
            let found = sys::l2t_withdraw(raw.as_ptr(), self.handle(), self.owner);
            if found || self.withdrew.load(Relaxed) {
                self.table.delayed_releases.add(raw);
            } else {
                sys::cxgb4_l2t_release(raw.as_ptr());
            }
            found
        }
    }
}

impl<H: Unresolved> Drop for L2Entry<H> {
    fn drop(&mut self) {
        self.release();
    }
}
