// SPDX-License-Identifier: GPL-2.0

//! A protection domain's id, and whether the adapter may still be using the domain's regions.
//!
//! It takes no lock, and can be used in any context.

use super::resource::Id;
use abstractions::compat::atomic::Subtract;
use kernel::sync::atomic::{
    ordering::{
        Full,
        Relaxed, //
    },
    Atomic, //
};

/// A protection domain, as its regions and QPs share it.
///
/// The PDID is freed only when the last of those regions and QPs has left quarantine. If it were
/// reused before, the new domain's QPs could reach the old regions, and the old QPs the new ones.
pub(crate) struct Domain {
    id: Id,
    /// The QPs whose stop the adapter has not confirmed by the deadline.
    unstopped_qps: Atomic<u32>,
}

impl Domain {
    pub(crate) fn new(id: Id) -> Self {
        Self {
            id,
            unstopped_qps: Atomic::new(0),
        }
    }

    pub(crate) fn pdid(&self) -> u32 {
        self.id.get()
    }

    pub(crate) fn has_unstopped_qp(&self) -> bool {
        self.unstopped_qps.load(Relaxed) != 0
    }

    pub(crate) fn add_unstopped_qp(&self) {
        self.unstopped_qps.fetch_add(1, Full);
    }

    pub(crate) fn remove_unstopped_qp(&self) {
        self.unstopped_qps.subtract(1, Full);
    }
}
