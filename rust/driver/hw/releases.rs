// SPDX-License-Identifier: GPL-2.0

//! Waits for the firmware's reply to the reset of a CQ or an SRQ, in place of the verb that
//! destroys it.
//!
//! The queue's ids and memory stay in use until the reply. So whoever finds a pool empty waits for
//! the releases that are under way, and tries again. All of this runs in tasks.
//!
//! Releases end in the order in which they began, so that ids are reused in the order in which
//! their queues were destroyed.

use super::stats::Counter;
use abstractions::workqueue;
use kernel::{
    impl_has_work,
    new_work,
    prelude::*,
    sync::Arc,
    types::ScopeGuard,
    workqueue::{
        Work,
        WorkItem, //
    }, //
};

/// About the most releases that are pending at a time. Each keeps an id, which makes its user's
/// context take more. Beyond this, verbs wait.
const MAX_PENDING: u64 = 16;

/// Has a worker drop a value.
#[pin_data]
struct DropWork<T> {
    value: T,
    #[pin]
    work: Work<Self>,
}

impl_has_work! {
    impl{T} HasWork<Self> for DropWork<T> { self.work }
}

impl<T> WorkItem for DropWork<T> {
    type Pointer = Pin<KBox<Self>>;

    fn run(_this: Pin<KBox<Self>>) {}
}

/// The releases of a device that the worker has yet to finish.
pub(crate) struct Releases {
    queue: workqueue::Handle,
    pending: Arc<Counter>,
}

impl Releases {
    /// The worker runs on `queue`, which is ordered. Once that has been shut down, verbs finish
    /// their own releases.
    pub(crate) fn new(queue: &workqueue::Handle) -> Result<Self> {
        Ok(Self {
            queue: queue.clone(),
            pending: Arc::new(Counter::default(), GFP_KERNEL)?,
        })
    }

    /// Has the worker call `finish`, which sleeps for a reply. If too many releases are pending, or
    /// memory is short, the caller does.
    pub(crate) fn finish_later(&self, finish: impl FnOnce() + Send + 'static) {
        if self.pending.get() >= MAX_PENDING {
            self.flush();
            return finish();
        }
        let pending = self.pending.clone();
        pending.bump();
        // The guard is dropped here if it cannot be handed over.
        let value = ScopeGuard::new(move || {
            finish();
            pending.reduce();
        });
        let work = pin_init!(DropWork {
            value,
            work <- new_work!("DropWork::work"),
        });
        if let Ok(work) = KBox::pin_init(work, GFP_KERNEL) {
            self.queue.enqueue(work);
        }
    }

    /// Sleeps until the releases that are pending now have ended.
    #[cold]
    pub(crate) fn flush(&self) {
        self.queue.flush();
    }

    /// Calls `take`. If that finds nothing, it is called again after [`Self::flush`].
    pub(crate) fn retry<T>(&self, take: impl Fn() -> Option<T>) -> Option<T> {
        take().or_else(|| {
            self.flush();
            take()
        })
    }
}
