// SPDX-License-Identifier: GPL-2.0

//! The ids of connections, and of the opens that precede them.

use crate::adapter::Adapter;
use abstractions::net::address::family;
use kernel::{
    error::to_result,
    prelude::*,
    sync::Arc, //
};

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

/// The id of a connection. Dropping it gives it back to the adapter, and needs interrupts on but
/// no memory.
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

impl Drop for Tid {
    fn drop(&mut self) {
        if let Ok(lld) = self.adapter.lld() {
            // SAFETY: `lld` keeps the table valid, and the id is ours by the invariant.
            unsafe { sys::tid_unclaim(lld.tids, self.id, family(self.ipv6)) };
            self.adapter.release_tid(&lld, self.id);
        }
    }
}
