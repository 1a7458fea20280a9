// SPDX-License-Identifier: GPL-2.0

//! Allocates the ids of queues (QIDs), under a spinlock for each user context and one for the
//! kernel.
//!
//! Neighbouring ids share a doorbell page, and a process that has the page mapped can ring for all
//! of them. So ids are taken from the device a page at a time, and a page serves only one user
//! context. Egress and ingress queues are numbered separately, so each id of a page can be used
//! once for each kind.
//!
//! `libcxgb4` finds a queue by its id. It gives the unpolled completions of a destroyed QP to the
//! next QP with that number, and it clears a destroyed queue's entry in its table only after the
//! kernel has returned, when another thread may have been given the id. So of all the free ids of
//! a user's pages, the one that has been free longest is taken, and one never used before that.
//!
//! If a user's pages are nearly full, even the oldest free id comes back too soon. Such a user gets
//! a *reserve*: more pages than its queues need. A user's pages stay until the context ends, so
//! only a limited number of contexts can have a reserve at a time.

#[cfg(CONFIG_INFINIBAND_CXGB4_RUST_KUNIT_TEST)]
mod kunit;

use super::id::{
    Id,
    IdPool, //
};
use crate::hw::releases::Releases;
use abstractions::{
    new_lock,
    sync::SpinLockIrq, //
};
use cxgb4::QueueKind;
use kernel::{
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNode,
        RBTreeNodeReservation, //
    },
    sync::Arc,
    warn_on, //
};
use queues::Fifo;

/// A user with fewer free ids than this gets another page in place of an id that has been used.
pub(super) const RESERVE: u32 = 16;

/// When an id was given back, on a clock that ticks each time that one is.
type Time = u64;

/// The [`Time`] of an id that has not been used since its page was taken.
const NEVER: Time = 0;

/// The key by which pages are ordered: the time of the page's oldest free id, and its first id.
type PageKey = (Time, u32);

/// A page's ids for one kind of queue.
struct PageIds {
    /// The indices of those that are free, the oldest first.
    free: Fifo<KVec<Option<(Time, u32)>>>,
    /// The page's node for [`FreePages`], while the page is not linked there. It is kept because
    /// giving an id back must not allocate.
    spare_node: Option<RBTreeNodeReservation<PageKey, ()>>,
}

impl PageIds {
    fn new(count: u32) -> Result<Self> {
        let mut free = Fifo::new(KVec::from_elem(None, count as usize, GFP_KERNEL)?);
        for index in 0..count {
            free.push_into_any_slot((NEVER, index))
                .map_err(|_| EINVAL)?;
        }
        let spare_node = Some(RBTreeNodeReservation::new(GFP_KERNEL)?);
        Ok(Self { free, spare_node })
    }

    fn key(&self, first: u32) -> Option<PageKey> {
        self.free.get(0).map(|(time, _)| (*time, first))
    }
}

/// The pages that have a free id of one kind.
struct FreePages {
    by_age: RBTree<PageKey, ()>,
    /// How many such ids they have together.
    free: usize,
}

impl FreePages {
    /// Removes the page whose first id is `first`, so that its `ids`, and thus its key, can change.
    fn unlink(&mut self, first: u32, ids: &mut PageIds) {
        let key = ids.key(first);
        if let Some(node) = key.and_then(|key| self.by_age.remove_node(&key)) {
            ids.spare_node = Some(node.into_reservation());
            self.free = self.free.wrapping_sub(ids.free.len());
        }
    }

    /// Adds the page whose first id is `first`, if any of its `ids` is free.
    fn link(&mut self, first: u32, ids: &mut PageIds) {
        let Some(key) = ids.key(first) else {
            return;
        };
        if let Some(node) = ids.spare_node.take() {
            self.by_age.insert(node.into_node(key, ()));
            self.free = self.free.wrapping_add(ids.free.len());
        }
    }
}

/// A `T` for egress queues, and one for ingress queues.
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
    ids: PerKind<PageIds>,
}

/// Pages, by their first id.
struct Pages {
    all: RBTree<u32, Page>,
    free_pages: PerKind<FreePages>,
    count: usize,
    /// The highest that `count` has been.
    peak: usize,
    now: Time,
    /// This context's right to keep a reserve, once it has needed and got one.
    reserve: Option<Id>,
}

impl Pages {
    /// Tells whether the id that is next for `kind` has been used before.
    fn would_reuse(&mut self, kind: QueueKind) -> bool {
        let next = self.free_pages.of(kind).by_age.keys().next();
        next.is_some_and(|(time, _)| *time != NEVER)
    }

    /// Takes the id that has been free longest. Returns its page's first id, and its index in the
    /// page.
    fn take(&mut self, kind: QueueKind) -> Option<(u32, u32)> {
        let (_, first) = *self.free_pages.of(kind).by_age.keys().next()?;
        self.take_from(first, kind)
    }

    fn take_from(&mut self, first: u32, kind: QueueKind) -> Option<(u32, u32)> {
        let ids = self.all.get_mut(&first)?.ids.of(kind);
        let free_pages = self.free_pages.of(kind);
        free_pages.unlink(first, ids);
        let oldest = ids.free.pop();
        free_pages.link(first, ids);
        oldest.map(|(_, index)| (first, index))
    }

    fn give_back(&mut self, first: u32, index: u32, kind: QueueKind) {
        let Some(page) = self.all.get_mut(&first) else {
            return;
        };
        let ids = page.ids.of(kind);
        let free_pages = self.free_pages.of(kind);
        self.now = self.now.saturating_add(1);
        free_pages.unlink(first, ids);
        warn_on!(ids.free.push_into_any_slot((self.now, index)).is_err());
        free_pages.link(first, ids);
    }

    fn add(&mut self, first: u32, node: RBTreeNode<u32, Page>) {
        self.all.insert(node);
        self.count = self.count.wrapping_add(1);
        self.peak = self.peak.max(self.count);
        if let Some(page) = self.all.get_mut(&first) {
            for kind in KINDS {
                self.free_pages.of(kind).link(first, page.ids.of(kind));
            }
        }
    }

    /// Takes the page at `first` away if none of its ids is in use.
    fn remove_if_unused(&mut self, first: u32) -> Option<Page> {
        let ids = &mut self.all.get_mut(&first)?.ids;
        if !KINDS
            .iter()
            .all(|kind| ids.of(*kind).free.is_completely_full())
        {
            return None;
        }
        for kind in KINDS {
            self.free_pages.of(kind).unlink(first, ids.of(kind));
        }
        self.count = self.count.wrapping_sub(1);
        self.all.remove(&first)
    }
}

/// Whom a [`QueueIds`] serves.
pub(super) enum Holder {
    /// The kernel gives a page back with its last id.
    Kernel,
    /// A user may still have an unused page mapped, so it is kept as long as the context.
    User {
        /// The rights to keep a reserve, of which the device has a fixed number.
        reserves: Arc<IdPool>,
    },
}

/// The doorbell pages of one user context, or of the kernel.
#[pin_data]
pub(crate) struct QueueIds {
    source: Arc<IdPool>,
    per_page: u32,
    holder: Holder,
    #[pin]
    pages: SpinLockIrq<Pages>,
}

impl QueueIds {
    pub(super) fn new(source: Arc<IdPool>, per_page: u32, holder: Holder) -> Result<Arc<Self>> {
        let pages = Pages {
            all: RBTree::new(),
            free_pages: PerKind::new(|| {
                let by_age = RBTree::new();
                Ok(FreePages { by_age, free: 0 })
            })?,
            count: 0,
            peak: 0,
            now: NEVER,
            reserve: None,
        };
        let ids = pin_init!(Self {
            source,
            per_page,
            holder,
            pages <- new_lock!(pages, "QueueIds::pages"),
        });
        Arc::pin_init(ids, GFP_KERNEL)
    }

    /// Takes the id of a send or receive queue. It may sleep.
    pub(crate) fn qp(self: &Arc<Self>, releases: &Releases) -> Result<QueueId> {
        self.take(QueueKind::Egress, releases)
    }

    /// Takes the id of a completion queue. It may sleep.
    pub(crate) fn cq(self: &Arc<Self>, releases: &Releases) -> Result<QueueId> {
        self.take(QueueKind::Ingress, releases)
    }

    /// Tells whether to take another page although an id is free, so that the id can rest longer.
    fn prefers_new_page(&self, kind: QueueKind) -> bool {
        if !self.source.is_plentiful() {
            return false;
        }
        let mut pages = self.pages.lock();
        if !pages.would_reuse(kind) {
            return false;
        }
        let Holder::User { reserves } = &self.holder else {
            // The C driver keeps the kernel's pages, and would use their ids first. We give them
            // back, so take a new page while we have fewer than at the peak.
            return pages.count < pages.peak;
        };
        if pages.free_pages.of(kind).free >= RESERVE as usize {
            return false;
        }
        if pages.reserve.is_none() {
            pages.reserve = reserves.try_take();
        }
        pages.reserve.is_some()
    }

    fn take(self: &Arc<Self>, kind: QueueKind, releases: &Releases) -> Result<QueueId> {
        let found = releases.retry(|| self.try_take(kind).transpose());
        let (first, index) = found.ok_or_else(|| self.source.usage.refuse())??;
        Ok(QueueId {
            first,
            index,
            kind,
            owner: self.clone(),
        })
    }

    /// Returns a page's first id and an index in that page, or `None` if no id is free.
    fn try_take(&self, kind: QueueKind) -> Result<Option<(u32, u32)>> {
        if !self.prefers_new_page(kind) {
            if let Some(found) = self.pages.lock().take(kind) {
                return Ok(Some(found));
            }
        }
        let page = self.source.try_take();
        page.map(|number| self.add_page(number, kind)).transpose()
    }

    /// Adds a page of the device's, and takes an index in it.
    fn add_page(&self, number: Id, kind: QueueKind) -> Result<(u32, u32)> {
        let first = number.get().checked_mul(self.per_page).ok_or(EINVAL)?;
        let ids = PerKind::new(|| PageIds::new(self.per_page))?;
        let node = RBTreeNode::new(first, Page { number, ids }, GFP_KERNEL)?;
        let mut pages = self.pages.lock();
        pages.add(first, node);
        // Take the id from the new page, even if another has room by now: a page is given back only
        // with its last id, so an unused one would stay for ever.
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
        pages.give_back(self.first, self.index, self.kind);
        if matches!(self.owner.holder, Holder::Kernel) {
            pages.remove_if_unused(self.first);
        }
    }
}
