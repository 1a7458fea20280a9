// SPDX-License-Identifier: GPL-2.0

//! The adapter's table of next hops, and messages that wait for one to resolve.
//!
//! C header: `drivers/net/ethernet/chelsio/cxgb4/l2t.h`

mod lingering;

use super::{
    adapter::sent,
    l2t::lingering::Lingering, //
};
use crate::{
    adapter::Adapter,
    port::Port,
    request::{
        Queue,
        Request, //
    }, //
};
use abstractions::{
    compat::synchronize_rcu,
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
            Atomic,
            AtomicFlag, //
        },
        Arc, //
    }, //
};

/// Is told of messages that were dropped because their next hop did not resolve.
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
    lingering: Arc<Lingering>,
}

impl<H: Unresolved> L2Table<H> {
    /// Creates a view of the table, whose failures go to `handler`.
    pub fn new(adapter: Arc<Adapter>, handler: H) -> Result<Arc<Self>> {
        let table = Self {
            lingering: Lingering::new(adapter.clone())?,
            adapter,
            handler,
            entries_made: Atomic::new(0),
        };
        Ok(Arc::new(table, GFP_KERNEL)?)
    }

    /// Gives back the entries that outlast their users, which may take a second. Call it after the
    /// last [`L2Entry`] has been dropped, and while the adapter is attached.
    pub fn drain(&self) {
        self.lingering.drain();
    }

    /// Returns the entry for reaching `neighbour` through `port` with the type of service `tos`.
    pub fn get(self: &Arc<Self>, neighbour: &Neighbour, port: Port, tos: u8) -> Result<L2Entry<H>> {
        let lld = self.adapter.lld()?;
        let port = lld.port(port.index.into()).ok_or(EINVAL)?;
        // SAFETY: `lld` keeps the table and the port valid. cxgb4 takes its own reference to the
        // neighbour.
        let raw = unsafe { sys::l2t_get(lld.l2t, neighbour.as_raw(), port, tos) };
        let raw = NonNull::new(raw).ok_or(ENOMEM)?;
        // SAFETY: These fields do not change while the entry has a reference.
        let (index, vlan) = unsafe { ((*raw.as_ptr()).idx, (*raw.as_ptr()).vlan) };
        // INVARIANT: The reference is new, and so is the number.
        Ok(L2Entry {
            raw: Some(raw),
            table: self.clone(),
            owner: self.entries_made.fetch_add(1, Relaxed),
            withdrew: AtomicFlag::new(false),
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
        // SAFETY: cxgb4 hands the message over. It took it off the entry's queue within the
        // section with softirqs off that it is still in, so the table's drop is waiting for us.
        let (this, tag) = unsafe { (&*this.cast::<Self>(), sys::l2t_discard(skb)) };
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
    withdrew: AtomicFlag,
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
        let [high, _] = self.vlan.to_be_bytes();
        (u32::from(self.vlan) != sys::CPL_L2T_VLAN_NONE).then_some(high >> 5)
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
        let (port, skb) = (lld.first_port(), adapter.prepare(queue, request)?);
        let handle = self.handle();
        let handler: sys::arp_err_handler_t = Some(L2Table::<H>::unresolved);
        // SAFETY: `lld` keeps the port and the entry valid, and cxgb4 takes the skb over. The
        // handle stays valid until a grace period after `release` has withdrawn the message.
        sent(unsafe { sys::l2t_send(port, skb, raw.as_ptr(), handler, handle, self.owner, tag) })
    }

    /// Drops the requests that still wait, and tells whether there were any.
    ///
    /// They can wait for good: cxgb4 does not try again if it has no memory to write the entry.
    pub fn withdraw(&self) -> bool {
        let (Some(raw), Ok(_lld)) = (self.raw, self.table.adapter.lld()) else {
            return false;
        };
        // SAFETY: `_lld` keeps the entry valid.
        let found = unsafe { sys::l2t_withdraw(raw.as_ptr(), self.handle(), self.owner) };
        if found {
            self.withdrew.store(true, Relaxed);
        }
        found
    }

    /// Withdraws what waits, and gives the entry back with its neighbour and that one's device.
    /// Later requests go straight to the adapter. Tells whether any were waiting.
    pub fn release(&mut self) -> bool {
        let Some(raw) = self.raw.take() else {
            return false;
        };
        let Ok(_lld) = self.table.adapter.lld() else {
            // The messages cannot be withdrawn any more, so what they point to must stay.
            mem::forget(self.table.clone());
            return false;
        };
        // SAFETY: `_lld` keeps the entry valid, and the reference was ours by the invariant.
        unsafe {
            let found = sys::l2t_withdraw(raw.as_ptr(), self.handle(), self.owner);
            if found || self.withdrew.load(Relaxed) {
                self.table.lingering.keep(raw);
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
