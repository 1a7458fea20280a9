// SPDX-License-Identifier: GPL-2.0

//! Ids of queues.
//!
//! Neighbouring ids share a doorbell page, and whoever has the page mapped can ring for them all.
//! So ids are taken from the device a page at a time, and a page serves one user alone. Egress and
//! ingress queues are numbered apart, so each id of a page can be used once for either.

use super::id::{Id, IdPool, Slots};
use abstractions::cxgb4::QueueKind;
use kernel::{
    new_spinlock_irq,
    prelude::*,
    rbtree::{RBTree, RBTreeNode},
    sync::{Arc, SpinLockIrq},
};

struct Page {
    _number: Id,
    egress: Slots,
    ingress: Slots,
}

impl Page {
    fn slots(&mut self, kind: QueueKind) -> &mut Slots {
        match kind {
            QueueKind::Egress => &mut self.egress,
            QueueKind::Ingress => &mut self.ingress,
        }
    }
}

/// The doorbell pages of one user context, or of the kernel.
#[pin_data]
pub(crate) struct QueueIds {
    source: Arc<IdPool>,
    per_page: u32,
    /// A user may still have an unused page mapped, so it is kept as long as the context.
    keep_pages: bool,
    /// By their first id.
    #[pin]
    pages: SpinLockIrq<RBTree<u32, Page>>,
}

impl QueueIds {
    pub(super) fn new(source: Arc<IdPool>, per_page: u32, user: bool) -> Result<Arc<Self>> {
        let ids = pin_init!(Self {
            source,
            per_page,
            keep_pages: user,
            pages <- new_spinlock_irq!(RBTree::new(), "QueueIds::pages"),
        });
        Arc::pin_init(ids, GFP_KERNEL)
    }

    /// Takes the id of a send or receive queue. It may sleep.
    pub(crate) fn qp(self: &Arc<Self>) -> Result<QueueId> {
        self.take(QueueKind::Egress)
    }

    /// Takes the id of a completion queue. It may sleep.
    pub(crate) fn cq(self: &Arc<Self>) -> Result<QueueId> {
        self.take(QueueKind::Ingress)
    }

    fn take(self: &Arc<Self>, kind: QueueKind) -> Result<QueueId> {
        let spare = (self.pages.lock().iter_mut())
            .find_map(|(first, page)| Some((*first, page.slots(kind).take(0)?)));
        let (first, index) = match spare {
            Some(spare) => spare,
            None => self.add_page(kind)?,
        };
        Ok(QueueId {
            first,
            index,
            kind,
            owner: self.clone(),
        })
    }

    /// Takes another page from the device, and an index in it.
    fn add_page(&self, kind: QueueKind) -> Result<(u32, u32)> {
        let number = self.source.take()?;
        let first = number.get().saturating_mul(self.per_page);
        let mut page = Page {
            _number: number,
            egress: Slots::new(self.per_page as usize)?,
            ingress: Slots::new(self.per_page as usize)?,
        };
        let index = page.slots(kind).take(0).ok_or(ENOMEM)?;
        let node = RBTreeNode::new(first, page, GFP_KERNEL)?;
        self.pages.lock().insert(node);
        Ok((first, index))
    }
}

/// A queue id that is in use.
pub(crate) struct QueueId {
    first: u32,
    index: u32,
    kind: QueueKind,
    owner: Arc<QueueIds>,
}

impl QueueId {
    pub(crate) fn get(&self) -> u32 {
        self.first | self.index
    }
}

impl Drop for QueueId {
    fn drop(&mut self) {
        let mut pages = self.owner.pages.lock();
        let Some(page) = pages.get_mut(&self.first) else {
            return;
        };
        page.slots(self.kind).give_back(self.index);
        if !self.owner.keep_pages && page.egress.all_free() && page.ingress.all_free() {
            pages.remove(&self.first);
        }
    }
}
