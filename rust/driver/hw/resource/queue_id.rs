// SPDX-License-Identifier: GPL-2.0

//! Ids of queues.
//!
//! Neighbouring ids share a doorbell page, and whoever has the page mapped can ring for them all.
//! So ids are taken from the device a page at a time, and a page serves one user alone. Egress and
//! ingress queues are numbered apart, so each id of a page can be used once for either.

#[cfg(CONFIG_INFINIBAND_CXGB4_RUST_KUNIT_TEST)]
mod kunit;

use super::*;
use cxgb4::QueueKind;
use kernel::rbtree::RBTreeNode;

/// A page's ids for one kind of queue.
struct Ids {
    slots: Indices,
    /// The page's entry among those with room, while it has none: giving back must not allocate.
    parked: Option<RBTreeNode<u32, ()>>,
}

/// One of something for each kind of queue.
struct PerKind<T> {
    egress: T,
    ingress: T,
}

impl<T> PerKind<T> {
    fn new(make: impl Fn() -> Result<T>) -> Result<Self> {
        Ok(Self {
            egress: make()?,
            ingress: make()?,
        })
    }

    fn of(&mut self, kind: QueueKind) -> &mut T {
        match kind {
            QueueKind::Egress => &mut self.egress,
            QueueKind::Ingress => &mut self.ingress,
        }
    }
}

const KINDS: [QueueKind; 2] = [QueueKind::Egress, QueueKind::Ingress];

struct Page {
    #[expect(dead_code, reason = "dropping it gives the page back")]
    number: Id,
    ids: PerKind<Ids>,
}

/// Pages, by their first id.
struct Pages {
    all: RBTree<u32, Page>,
    with_room: PerKind<RBTree<u32, ()>>,
}

impl Pages {
    /// Returns the first id of a page, and an index in it.
    fn take(&mut self, kind: QueueKind) -> Option<(u32, u32)> {
        let first = *self.with_room.of(kind).keys().next()?;
        self.take_from(first, kind)
    }

    fn take_from(&mut self, first: u32, kind: QueueKind) -> Option<(u32, u32)> {
        let ids = self.all.get_mut(&first)?.ids.of(kind);
        let index = ids.slots.take(0)?;
        if ids.slots.all_taken() {
            ids.parked = self.with_room.of(kind).remove_node(&first);
        }
        Some((first, index))
    }

    /// Notes that the page at `first` has room for `kind`.
    fn offer(&mut self, first: u32, kind: QueueKind) {
        let page = self.all.get_mut(&first);
        if let Some(node) = page.and_then(|page| page.ids.of(kind).parked.take()) {
            self.with_room.of(kind).insert(node);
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
    #[pin]
    pages: SpinLockIrq<Pages>,
}

impl QueueIds {
    pub(super) fn new(source: Arc<IdPool>, per_page: u32, user: bool) -> Result<Arc<Self>> {
        let pages = Pages {
            all: RBTree::new(),
            with_room: PerKind::new(|| Ok(RBTree::new()))?,
        };
        let ids = pin_init!(Self {
            source,
            per_page,
            keep_pages: user,
            pages <- new_lock!(pages, "QueueIds::pages"),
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
        let spare = self.pages.lock().take(kind);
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
        let first = number.get().checked_mul(self.per_page).ok_or(EINVAL)?;
        let ids = PerKind::new(|| {
            Ok(Ids {
                slots: Indices::new(self.per_page as usize)?,
                parked: Some(RBTreeNode::new(first, (), GFP_KERNEL)?),
            })
        })?;
        let node = RBTreeNode::new(first, Page { number, ids }, GFP_KERNEL)?;
        let mut pages = self.pages.lock();
        pages.all.insert(node);
        for kind in KINDS {
            pages.offer(first, kind);
        }
        // Another page may have room by now, but a page is given back only with its last id.
        pages.take_from(first, kind).ok_or(ENOMEM)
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
        let Some(Page { ids, .. }) = pages.all.get_mut(&self.first) else {
            return;
        };
        ids.of(self.kind).slots.give_back(self.index);
        if self.owner.keep_pages || !KINDS.iter().all(|kind| ids.of(*kind).slots.all_free()) {
            return pages.offer(self.first, self.kind);
        }
        pages.all.remove(&self.first);
        for kind in KINDS {
            pages.with_room.of(kind).remove(&self.first);
        }
    }
}
