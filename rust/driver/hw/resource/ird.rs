// SPDX-License-Identifier: GPL-2.0

//! The adapter's room for incoming RDMA reads (IRD), which all QPs share. It takes no lock.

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

/// How much of `max_ird_adapter` is still available.
pub(crate) struct IrdPool(Atomic<u32>);

impl IrdPool {
    pub(super) fn new(total: u32) -> Result<Arc<Self>> {
        Ok(Arc::new(Self(Atomic::new(total)), GFP_KERNEL)?)
    }

    pub(crate) fn available(&self) -> u32 {
        self.0.load(Relaxed)
    }

    /// Reserves an IRD of `depth`, or fails with `ENOMEM`.
    pub(crate) fn take(self: &Arc<Self>, depth: u32) -> Result<Ird> {
        let mut available = self.available();
        let pool = self.clone();
        let rest = |available: u32| available.checked_sub(depth).ok_or(ENOMEM);
        while let Err(now) = self.0.cmpxchg(available, rest(available)?, Relaxed) {
            available = now;
        }
        Ok(Ird { depth, pool })
    }
}

/// One QP's IRD, which returns to the pool when this is dropped.
pub(crate) struct Ird {
    depth: u32,
    pool: Arc<IrdPool>,
}

impl Drop for Ird {
    fn drop(&mut self) {
        self.pool.0.add(self.depth, Relaxed);
    }
}
