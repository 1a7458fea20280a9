// SPDX-License-Identifier: GPL-2.0

//! The RDMA engine: MPA, DDP and RDMAP (RFC 5044, 5041, 5040 and 7306) over a byte stream.

pub mod cqe;
mod ddp;
mod mpa;
mod qp;
mod resources;
mod tpt;
mod wqe;

use std::collections::{BTreeMap, BTreeSet};

pub use self::qp::{Context, Init, Qp, Stall};
use self::resources::SharedQueue;
use crate::chip::Capability;
use crate::profile::{Config, Sizes};
use crate::rules::Violation;

/// What the QPs share.
pub struct Rdma {
    sizes: &'static Sizes,
    capabilities: &'static [Capability],
    shared_queue_limit: u32,
    pub shared_queues: BTreeMap<u32, SharedQueue>,
    /// The indices of the valid TPT entries.
    pub stags: BTreeSet<u32>,
    /// Bytes placed in the guest's memory so far.
    pub placed: u64,
    /// How many CQEs have had their index changed on purpose.
    pub misnumbered: u64,
    /// How many more bytes of payload arrive before one that is to be corrupted.
    pub corrupt_after: Option<usize>,
}

impl Rdma {
    pub fn new(config: &Config) -> Self {
        Self {
            sizes: config.sizes,
            capabilities: config.capabilities,
            shared_queue_limit: config.profile.shared_queues,
            shared_queues: BTreeMap::new(),
            stags: BTreeSet::new(),
            placed: 0,
            misnumbered: 0,
            corrupt_after: None,
        }
    }

    /// Returns a copy of `payload` with one byte inverted, if the byte that `t4ctl corrupt` chose
    /// is in it.
    fn corrupt(&mut self, payload: &[u8]) -> Option<Vec<u8>> {
        let offset = self.corrupt_after?;
        self.corrupt_after = offset.checked_sub(payload.len());
        self.corrupt_after.is_none().then(|| {
            let mut copy = payload.to_vec();
            copy[offset] ^= 0xff;
            copy
        })
    }
}

/// Why an operation has failed.
#[derive(Debug, Eq, PartialEq)]
enum Fault {
    /// A mistake that a real adapter reports, with a status of [`cqe::status`].
    Status(u8),
    Broken(Violation),
}

impl From<Violation> for Fault {
    fn from(violation: Violation) -> Self {
        Self::Broken(violation)
    }
}

type Outcome<T = ()> = Result<T, Fault>;

/// Fails with `status` unless `condition` holds.
fn ensure(condition: bool, status: u8) -> Outcome {
    if condition {
        Ok(())
    } else {
        Err(Fault::Status(status))
    }
}
