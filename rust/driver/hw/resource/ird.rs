// SPDX-License-Identifier: GPL-2.0

//! The adapter's room for incoming read requests, which all QPs share.

use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc, //
    }, //
};

pub(super) struct IrdPool(Atomic<u32>);

impl IrdPool {
    pub(super) fn new(total: u32) -> Result<Arc<Self>> {
        Ok(Arc::new(Self(Atomic::new(total)), GFP_KERNEL)?)
    }

    pub(super) fn available(&self) -> u32 {
        self.0.load(Relaxed)
    }

    pub(super) fn take(self: &Arc<Self>, depth: u32) -> Result<Ird> {
        let mut available = self.available();
        while let Err(now) = (self.0).cmpxchg(
            available,
            available.checked_sub(depth).ok_or(ENOMEM)?,
            Relaxed,
        ) {
            available = now;
        }
        Ok(Ird {
            depth,
            pool: self.clone(),
        })
    }
}

/// One QP's share of that room.
pub(crate) struct Ird {
    depth: u32,
    pool: Arc<IrdPool>,
}

impl Drop for Ird {
    fn drop(&mut self) {
        self.pool.0.add(self.depth, Relaxed);
    }
}
