// SPDX-License-Identifier: GPL-2.0

//! The ids of connections (TIDs), and of the active opens that precede them (atids).
//!
//! Both may be taken and dropped in a task or a softirq, with interrupts on.

use crate::adapter::Adapter;
use abstractions::net::address::Family;
use kernel::{
    error::to_result,
    prelude::*,
    sync::Arc, //
};

/// The id of an active open. Dropping it needs interrupts on.
///
/// # Invariants
///
/// `id` was allocated from the adapter's table with our mark, and has not been freed. Its bit in
/// `owned_atids` is set, and no other `Atid` has it.
pub struct Atid {
    adapter: Arc<Adapter>,
    id: u32,
    orphan: bool,
}

impl Atid {
    /// Takes a free id, or fails with `ENOMEM` if there is none.
    pub fn new(adapter: &Arc<Adapter>) -> Result<Self> {
        let lld = adapter.lld()?;
        let mut owned = adapter.owned_atids.lock();
        // SAFETY: `lld` keeps the table valid.
        let id = unsafe { sys::atid_alloc_marked(lld.tids) };
        // cxgb4 returns -1 if no atid is free.
        let id = u32::try_from(id).map_err(|_| ENOMEM)?;
        owned.set_bit(id as usize);
        // INVARIANT: The atid is new, and its bit has just been set.
        Ok(Self {
            id,
            adapter: adapter.clone(),
            orphan: false,
        })
    }

    /// Takes over `id` if it has been left behind by [`Atid::orphan`], perhaps by an earlier load
    /// of the driver. An orphan is an atid that has our mark and no owner.
    pub fn adopt(adapter: &Arc<Adapter>, id: u32) -> Option<Self> {
        let lld = adapter.lld().ok()?;
        let mut owned = adapter.owned_atids.lock();
        // SAFETY: `lld` keeps the table valid, and the helper checks the id's range.
        if !unsafe { sys::atid_is_marked(lld.tids, id) } {
            return None;
        }
        let index = id as usize;
        if owned.next_bit(index) == Some(index) {
            return None;
        }
        owned.set_bit(index);
        // INVARIANT: A marked atid is allocated, and its bit was clear until now.
        Some(Self {
            adapter: adapter.clone(),
            id,
            orphan: false,
        })
    }

    /// Leaves the atid allocated when this is dropped. A later load of the driver then cannot be
    /// given the same atid, and mistake the reply to this open for the reply to one of its own.
    pub fn orphan(&mut self) {
        self.orphan = true;
    }

    /// Returns the atid.
    pub fn get(&self) -> u32 {
        self.id
    }
}

impl Drop for Atid {
    fn drop(&mut self) {
        let Ok(lld) = self.adapter.lld() else {
            return;
        };
        let mut owned = self.adapter.owned_atids.lock();
        owned.clear_bit(self.id as usize);
        if !self.orphan {
            // SAFETY: `lld` keeps the table valid, and the id is ours by the invariant.
            unsafe { sys::cxgb4_free_atid(lld.tids, self.id) };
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
    family: Family,
}

impl Tid {
    /// Takes over an id that the adapter has handed out, unless it is out of range or owned.
    pub fn claim(adapter: &Arc<Adapter>, id: u32, family: Family) -> Result<Self> {
        let lld = adapter.lld()?;
        // SAFETY: `lld` keeps the table valid, and the helper checks the id.
        to_result(unsafe { sys::tid_claim(lld.tids, id, family.as_raw()) })?;
        // INVARIANT: The helper has checked that the id is in range and had no owner.
        Ok(Self {
            adapter: adapter.clone(),
            id,
            family,
        })
    }

    /// Returns the TID.
    pub fn get(&self) -> u32 {
        self.id
    }
}

impl Drop for Tid {
    fn drop(&mut self) {
        if let Ok(lld) = self.adapter.lld() {
            // SAFETY: `lld` keeps the table valid, and the id is ours by the invariant.
            unsafe { sys::tid_unclaim(lld.tids, self.id, self.family.as_raw()) };
            self.adapter.release_tid(&lld, self.id);
        }
    }
}
