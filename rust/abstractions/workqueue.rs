// SPDX-License-Identifier: GPL-2.0

//! A workqueue of one's own, which can be shut down.
//!
//! Work on the system's queues can outlive the device or module that it belongs to. Once
//! [`Workqueue::shut_down`] has returned, nothing that went through this queue is pending or
//! running, and nothing more is accepted.
//!
//! C header: `include/linux/workqueue.h`

use crate::event::Event;
use core::{
    mem::ManuallyDrop,
    ops::Deref,
    ptr::NonNull, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            AtomicFlag,
            Full,
            Relaxed, //
        },
        Arc, //
    },
    workqueue::{
        Queue,
        RawWorkItem, //
    }, //
};

/// # Invariants
///
/// `raw` is a live workqueue while `users` is above 0, which it never rises from. `users` counts
/// the [`Lease`]s, and the owner until `closing` is set. `unused` is signalled when it reaches 0.
#[pin_data]
struct Shared {
    raw: NonNull<sys::workqueue_struct>,
    users: Atomic<u64>,
    closing: AtomicFlag,
    #[pin]
    unused: Event,
}

// SAFETY: A workqueue belongs to no task.
unsafe impl Send for Shared {}
// SAFETY: A workqueue has locks of its own.
unsafe impl Sync for Shared {}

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
        let shared = kernel::sync::UniqueArc::<Shared>::new_uninit(GFP_KERNEL)?;
        // SAFETY: `name` is a C string, and is copied.
        let raw =
            unsafe { sys::alloc_unbound_workqueue(name.as_char_ptr(), reclaim == Reclaim::Needed) };
        let raw = NonNull::new(raw).ok_or(ENOMEM)?;
        // INVARIANT: The one user is the owner.
        let Ok(shared) = shared.pin_init_with(pin_init!(Shared {
            raw,
            users: Atomic::new(1),
            closing: AtomicFlag::new(false),
            unused <- Event::new(),
        }));
        Ok(Self(Handle(shared.into())))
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
        let shared = &self.0 .0;
        if shared.closing.xchg(true, Full) {
            return;
        }
        // SAFETY: The owner still counts as a user, so the queue is live.
        unsafe { sys::__flush_workqueue(shared.raw.as_ptr()) };
        // INVARIANT: This lease stands for the owner's count, which ends with `closing`.
        drop(Lease(shared.clone()));
        shared.unused.wait_forever();
        // SAFETY: There are no users and can be no more, and `closing` lets only one caller here.
        unsafe { sys::destroy_workqueue(shared.raw.as_ptr()) }
    }
}

impl Drop for Workqueue {
    fn drop(&mut self) {
        self.shut_down();
    }
}

/// A way to queue work on a [`Workqueue`], which it may outlive.
#[derive(Clone)]
pub struct Handle(Arc<Shared>);

impl Handle {
    /// Queues `item`. Callable from any context.
    ///
    /// If it is pending already, or the queue has been shut down, `item` is dropped instead.
    pub fn enqueue<W: RawWorkItem<ID> + Send + 'static, const ID: u64>(&self, item: W) {
        if let Some(lease) = self.lease() {
            // SAFETY: The lease keeps the queue live. Destroying it runs what it has accepted.
            unsafe { Queue::from_raw(lease.as_raw()) }.enqueue(item);
        }
    }

    /// Puts off the queue's destruction, unless it is too late for that.
    fn lease(&self) -> Option<Lease> {
        let mut users = self.0.users.load(Relaxed);
        while users != 0 {
            match self.0.users.cmpxchg(users, users.checked_add(1)?, Full) {
                // INVARIANT: The lease has just been counted.
                Ok(_) => return Some(Lease(self.0.clone())),
                Err(now) => users = now,
            }
        }
        None
    }
}

/// Keeps a queue live while work is put on it.
///
/// # Invariants
///
/// It is counted in `users`.
struct Lease(Arc<Shared>);

impl Lease {
    /// Returns the queue, which is live as long as the lease.
    fn as_raw(&self) -> *mut sys::workqueue_struct {
        self.0.raw.as_ptr()
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.0.users.fetch_sub(1, Full) == 1 {
            self.0.unused.signal();
        }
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
