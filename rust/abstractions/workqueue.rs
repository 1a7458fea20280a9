// SPDX-License-Identifier: GPL-2.0

//! A workqueue of one's own, which can be shut down.
//!
//! Work on the system's queues can outlive the device or module that it belongs to. Once
//! [`Workqueue::shut_down`] has returned, nothing that went through this queue is pending or
//! running, and nothing more is accepted.
//!
//! C header: `include/linux/workqueue.h`

use crate::gate::Gate;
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
    /// It does, as storage needs. Its work must not flush queues that do not.
    Needed,
    /// It does not.
    NotNeeded,
}

/// The owner of an unbound queue, whose items run concurrently and in no order.
pub struct Workqueue(Handle);

impl Workqueue {
    /// Creates a queue.
    pub fn new(name: &CStr, reclaim: Reclaim) -> Result<Self> {
        // Allocated first, so that nothing can fail once the queue exists.
        let (gate, reserve) = (Gate::allocate()?, reclaim == Reclaim::Needed);
        // SAFETY: `name` is a C string, and is copied.
        let raw = unsafe { sys::alloc_unbound_workqueue(name.as_char_ptr(), reserve) };
        // SAFETY: The queue is destroyed only when the gate has been closed.
        unsafe { gate.open(NonNull::new(raw).ok_or(ENOMEM)?.as_ptr()) };
        Ok(Self(Handle(gate)))
    }

    /// Returns a handle through which work is queued.
    pub fn handle(&self) -> &Handle {
        &self.0
    }

    /// Waits for all work, and destroys the queue. Drop does this too.
    ///
    /// Work that other work queues meanwhile may be refused, so bring its users to rest first. It
    /// must not be called from the queue itself.
    pub fn shut_down(&self) {
        let Handle(gate) = &self.0;
        // SAFETY: The gate keeps the queue.
        gate.with(|raw| unsafe { sys::__flush_workqueue(raw) });
        if let Some(raw) = NonNull::new(gate.close()) {
            // SAFETY: It has no users and can have no more, and only one caller gets it.
            unsafe { sys::destroy_workqueue(raw.as_ptr()) }
        }
    }
}

impl Drop for Workqueue {
    fn drop(&mut self) {
        self.shut_down();
    }
}

/// A way to queue work on a [`Workqueue`], which it may outlive.
#[derive(Clone)]
pub struct Handle(Arc<Gate<sys::workqueue_struct>>);

impl Handle {
    /// Queues `item`. Callable from any context.
    ///
    /// If it is pending already, or the queue has been shut down, `item` is dropped instead.
    pub fn enqueue<W: workqueue::RawWorkItem<ID> + Send + 'static, const ID: u64>(&self, item: W) {
        // SAFETY: The gate keeps the queue. Destroying it runs what it has accepted.
        (self.0).with(|raw| unsafe { workqueue::Queue::from_raw(raw) }.enqueue(item));
    }
}

/// A value whose destructor may sleep, with a work item that does nothing but hold a reference.
pub trait DropLater: Send + Sync + Sized + 'static {
    /// Queues that item.
    fn drop_later(self: Arc<Self>);
}

/// A reference that may be dropped in atomic context: if it is the last, a worker frees the value.
pub struct AtomicRef<T: DropLater>(ManuallyDrop<Arc<T>>);

impl<T: DropLater> From<Arc<T>> for AtomicRef<T> {
    fn from(value: Arc<T>) -> Self {
        Self(ManuallyDrop::new(value))
    }
}

impl<T: DropLater> Deref for AtomicRef<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: DropLater> Drop for AtomicRef<T> {
    fn drop(&mut self) {
        // SAFETY: The field is not used again.
        let value = unsafe { ManuallyDrop::take(&mut self.0) };
        if let Some(last) = Arc::into_unique_or_drop(value) {
            Arc::from(last).drop_later();
        }
    }
}
