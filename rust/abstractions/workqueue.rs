// SPDX-License-Identifier: GPL-2.0

//! A workqueue of one's own, which can be shut down.
//!
//! Work on the system's queues can outlive the device or module that it belongs to. Once
//! [`Workqueue::shut_down`] has returned, nothing that went through this queue is pending or
//! running, and nothing more is accepted.
//!
//! Work may be queued from any context. Creating and shutting down a queue sleep.
//!
//! C header: `include/linux/workqueue.h`

use crate::revocable::RevocablePtr;
use core::{
    mem::ManuallyDrop,
    ops::Deref,
    ptr::NonNull, //
};
use kernel::{
    prelude::*,
    sync::Arc,
    workqueue, //
};

/// Whether a queue keeps a thread in reserve, to make progress when memory is short.
#[derive(Clone, Copy, PartialEq)]
pub enum Reclaim {
    /// The queue has `WQ_MEM_RECLAIM`, as storage needs. Its work must not flush a queue without
    /// that flag.
    Needed,
    /// The queue has no thread in reserve.
    NotNeeded,
}

/// The owner of an unbound queue.
pub struct Workqueue(Handle);

impl Workqueue {
    /// Creates a queue whose items run concurrently and in no order.
    pub fn new(name: &CStr, reclaim: Reclaim) -> Result<Self> {
        Self::allocate(name, reclaim, false)
    }

    /// Creates a queue whose items run one at a time, in the order in which they were queued.
    pub fn ordered(name: &CStr, reclaim: Reclaim) -> Result<Self> {
        Self::allocate(name, reclaim, true)
    }

    fn allocate(name: &CStr, reclaim: Reclaim, ordered: bool) -> Result<Self> {
        // Allocated first, so that nothing can fail once the queue exists.
        let queue = RevocablePtr::allocate()?;
        let reserve = reclaim == Reclaim::Needed;
        // SAFETY: `name` is a C string, and is copied.
        let raw = unsafe { sys::alloc_unbound_workqueue(name.as_char_ptr(), reserve, ordered) };
        // SAFETY: `shut_down` destroys the queue only after it has revoked the pointer.
        unsafe { queue.publish(NonNull::new(raw).ok_or(ENOMEM)?.as_ptr()) };
        Ok(Self(Handle(queue)))
    }

    /// Returns a handle through which work is queued.
    pub fn handle(&self) -> &Handle {
        &self.0
    }

    /// Waits for all work, and destroys the queue. Drop does this too.
    ///
    /// Work that is queued meanwhile may be refused, so stop the queue's users first. This must not
    /// be called from the queue itself.
    pub fn shut_down(&self) {
        self.0.flush();
        let Handle(queue) = &self.0;
        if let Some(raw) = NonNull::new(queue.revoke()) {
            // SAFETY: The queue has no users and can get no more, and `revoke` returns it only
            // once.
            unsafe { sys::destroy_workqueue(raw.as_ptr()) }
        }
    }
}

impl Drop for Workqueue {
    fn drop(&mut self) {
        self.shut_down();
    }
}

/// A handle through which work is queued on a [`Workqueue`]. It may outlive the queue.
#[derive(Clone)]
pub struct Handle(Arc<RevocablePtr<sys::workqueue_struct>>);

impl Handle {
    /// Queues `item`. Callable from any context.
    ///
    /// If it is pending already, or the queue has been shut down, `item` is dropped instead.
    pub fn enqueue<W: workqueue::RawWorkItem<ID> + Send + 'static, const ID: u64>(&self, item: W) {
        self.0.try_access_with(|raw| {
            // SAFETY: The queue is valid during the access, and runs all of its work before it is
            // destroyed.
            unsafe { workqueue::Queue::from_raw(raw) }.enqueue(item)
        });
    }

    /// Sleeps until the work that has been queued so far has run. This must not be called from the
    /// queue itself.
    pub fn flush(&self) {
        self.0.try_access_with(|raw| {
            // SAFETY: The queue is valid during the access.
            unsafe { sys::__flush_workqueue(raw) }
        });
    }
}

/// A value whose destructor may sleep, with a work item that does nothing but hold a reference.
pub trait DropLater: Send + Sync + Sized + 'static {
    /// Queues that work item, so that the worker drops the last reference.
    fn drop_later(self: Arc<Self>);
}

/// An [`Arc`] that may be dropped in atomic context: if it is the last one, a worker frees the
/// value.
pub struct DeferredDropArc<T: DropLater>(ManuallyDrop<Arc<T>>);

impl<T: DropLater> From<Arc<T>> for DeferredDropArc<T> {
    fn from(value: Arc<T>) -> Self {
        Self(ManuallyDrop::new(value))
    }
}

impl<T: DropLater> Deref for DeferredDropArc<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: DropLater> Drop for DeferredDropArc<T> {
    fn drop(&mut self) {
        // SAFETY: The field is not used again.
        let value = unsafe { ManuallyDrop::take(&mut self.0) };
        if let Some(last) = Arc::into_unique_or_drop(value) {
            Arc::from(last).drop_later();
        }
    }
}
