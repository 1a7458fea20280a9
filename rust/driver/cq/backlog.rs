// SPDX-License-Identifier: GPL-2.0

//! The completions that a kernel consumer has yet to poll, and that are no longer in the ring.

use crate::hw::{
    empty_slots,
    Slots, //
};
use kernel::{
    error::Result,
    rbtree::{
        RBTree,
        RBTreeNode, //
    },
    warn_on, //
};
use queues::{
    Trail,
    Waiting, //
};
use rdma::cq::Completion;

/// The completions of a CQ's members.
pub(super) struct Backlog {
    pub(super) completions: queues::Backlog<Slots<Waiting<Completion>>>,
    /// The way to each member's completions, by its number.
    trails: RBTree<u32, Trail>,
}

impl Backlog {
    pub(super) fn new(entries: usize) -> Result<Self> {
        Ok(Self {
            completions: queues::Backlog::new(empty_slots(entries)?),
            trails: RBTree::new(),
        })
    }

    /// Accepts the completions of another queue pair from now on.
    pub(super) fn join(&mut self, trail: RBTreeNode<u32, Trail>) {
        self.trails.insert(trail);
    }

    /// Discards the completions of queue pair `qp`, and all that it may yet add.
    pub(super) fn leave(&mut self, qp: u32) {
        if let Some(trail) = self.trails.remove(&qp) {
            self.completions.discard(trail);
        }
    }

    /// Appends a completion of queue pair `qp`, for which there must be room.
    #[cold]
    pub(super) fn push(&mut self, qp: u32, completion: Completion) {
        if let Some(trail) = self.trails.get_mut(&qp) {
            warn_on!(self.completions.push(trail, completion).is_err());
        }
    }
}
