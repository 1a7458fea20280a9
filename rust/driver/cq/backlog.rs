// SPDX-License-Identifier: GPL-2.0

//! The completions that a kernel consumer has yet to poll, and whose CQEs are no longer in the
//! ring.
//!
//! This is what the C driver calls the software CQ. It is under the CQ's lock.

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
    BacklogNode,
    QpChain, //
};
use rdma::cq::Completion;

/// The unpolled completions of a CQ's QPs.
pub(super) struct Backlog {
    pub(super) completions: queues::Backlog<Slots<BacklogNode<Completion>>>,
    /// The chain of each QP's completions, by QP number.
    chains: RBTree<u32, QpChain>,
}

impl Backlog {
    pub(super) fn new(entries: usize) -> Result<Self> {
        Ok(Self {
            completions: queues::Backlog::new(empty_slots(entries)?),
            chains: RBTree::new(),
        })
    }

    /// Accepts the completions of another queue pair from now on.
    pub(super) fn join(&mut self, chain: RBTreeNode<u32, QpChain>) {
        self.chains.insert(chain);
    }

    /// Discards the completions of queue pair `qp`, and all that it may yet add.
    pub(super) fn leave(&mut self, qp: u32) {
        if let Some(chain) = self.chains.remove(&qp) {
            self.completions.discard(chain);
        }
    }

    /// Appends a completion of queue pair `qp`, for which there must be room.
    #[cold]
    pub(super) fn push(&mut self, qp: u32, completion: Completion) {
        if let Some(chain) = self.chains.get_mut(&qp) {
            warn_on!(self.completions.push(chain, completion).is_err());
        }
    }
}
