// SPDX-License-Identifier: GPL-2.0

//! The ids of connections, and of the opens that precede them.

use super::*;
use abstractions::ratelimited;

/// The id of an active open. Dropping it needs interrupts on.
///
/// # Invariants
///
/// `id` was allocated from the adapter's table, and has not been freed.
pub struct Atid {
    adapter: Arc<Adapter>,
    id: u32,
    orphan: bool,
}

impl Atid {
    /// Takes a free id.
    pub fn new(adapter: &Arc<Adapter>) -> Result<Self> {
        let lld = adapter.lld()?;
        // SAFETY: `lld` keeps the table valid. cxgb4 only stores the data, which must not be null.
        let id = unsafe { sys::cxgb4_alloc_atid(lld.tids, lld.tids.cast()) };
        // INVARIANT: Anything but -1 is an id.
        Ok(Self {
            id: id.try_into().map_err(|_| ENOMEM)?,
            adapter: adapter.clone(),
            orphan: false,
        })
    }

    /// Takes over `id` if it has been left behind by [`Atid::orphan`].
    pub fn adopt(adapter: &Arc<Adapter>, id: u32) -> Option<Self> {
        let lld = adapter.lld().ok()?;
        // SAFETY: `lld` keeps the table valid, and the helper checks the id.
        // INVARIANT: An orphan is allocated, and only one caller finds it marked.
        unsafe { sys::atid_adopt(lld.tids, id) }.then(|| Self {
            adapter: adapter.clone(),
            id,
            orphan: false,
        })
    }

    /// Has the id stay taken when this is dropped, so that a later load of the driver does not
    /// mistake the answer to this open for that to one of its own.
    pub fn orphan(&mut self) {
        self.orphan = true;
    }

    /// Returns the id.
    pub fn get(&self) -> u32 {
        self.id
    }
}

impl Drop for Atid {
    fn drop(&mut self) {
        if let Ok(lld) = self.adapter.lld() {
            let end = match self.orphan {
                true => sys::atid_orphan,
                false => sys::cxgb4_free_atid,
            };
            // SAFETY: `lld` keeps the table valid, and the id is ours by the invariant.
            unsafe { end(lld.tids, self.id) }
        }
    }
}

/// The id of a connection. Dropping it gives it back to the adapter, and needs interrupts on.
///
/// # Invariants
///
/// `id` is in range, and this value is its only owner in the adapter's table.
pub struct Tid {
    adapter: Arc<Adapter>,
    id: u32,
    ipv6: bool,
}

impl Tid {
    /// Takes over an id that the adapter has handed out, unless it is out of range or owned.
    pub fn claim(adapter: &Arc<Adapter>, id: u32, ipv6: bool) -> Result<Self> {
        let lld = adapter.lld()?;
        // SAFETY: `lld` keeps the table valid, and the helper checks the id.
        to_result(unsafe { sys::tid_claim(lld.tids, id, family(ipv6)) })?;
        // INVARIANT: That is what the helper checks.
        Ok(Self {
            adapter: adapter.clone(),
            id,
            ipv6,
        })
    }

    /// Returns the id.
    pub fn get(&self) -> u32 {
        self.id
    }
}

/// `cxgb4_remove_tid` is of no use here: it allocates, and its way out of a failure does not allow
/// for a table that starts above TID 0.
impl Drop for Tid {
    fn drop(&mut self) {
        let Ok(lld) = self.adapter.lld() else {
            return;
        };
        let mut spare = self.adapter.tid_release.lock();
        let new = || Request::with_capacity(adapter::TID_RELEASE_LEN, GFP_ATOMIC).ok();
        let Some(request) = spare.lend().or_else(new) else {
            let (dev, id) = (self.adapter.device(), self.id);
            return ratelimited!(dev_warn, dev, "iw_cxgb4: no memory to release TID {id}\n");
        };
        // SAFETY: `lld` keeps the table valid, and the id is ours by the invariant. The skb is
        // empty, has the room, and is given away.
        unsafe { sys::tid_release(lld.tids, self.id, family(self.ipv6), request.into_raw()) }
    }
}
