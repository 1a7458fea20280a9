// SPDX-License-Identifier: GPL-2.0

//! Timers that expire on a workqueue, and can be moved and cancelled without sleeping.

use super::{Handle, Lease};
use crate::sync::SpinLockIrq;
use kernel::{container_of, prelude::*, static_lock_class, sync::Arc, time::Delta, types::Opaque};

/// What a [`Timer`] calls.
pub trait Expire: Send + Sync + 'static {
    /// Runs in process context when the time is up.
    ///
    /// It may already be on its way when the timer is cancelled or armed anew.
    fn expired(this: Arc<Self>);
}

struct Armed<T> {
    target: Arc<T>,
    _lease: Lease,
}

/// # Invariants
///
/// - `work` is initialised to call [`Inner::run`], and is queued or cancelled only under `armed`.
/// - While `work` is pending, `armed` is `Some`.
/// - Each time that `work` becomes pending it gets a reference to this value, which passes to
///   `run` or to whoever cancels it.
#[pin_data]
struct Inner<T> {
    #[pin]
    work: Opaque<sys::delayed_work>,
    #[pin]
    armed: SpinLockIrq<Option<Armed<T>>>,
}

// SAFETY: `work` belongs to no task, and the rest is `Send` for such a `T`.
unsafe impl<T: Send + Sync> Send for Inner<T> {}
// SAFETY: The workqueue functions may be called concurrently, and the rest is under a lock.
unsafe impl<T: Send + Sync> Sync for Inner<T> {}

impl<T: Expire> Inner<T> {
    /// # Safety
    ///
    /// Only the workqueue may call this, for the `work` of an `Inner<T>`.
    unsafe extern "C" fn run(work: *mut sys::work_struct) {
        // SAFETY: By the caller's promise, `work` is nested in an `Inner<T>` like this. By the
        // invariant, a reference to it is ours.
        let this = unsafe {
            let work = container_of!(work, sys::delayed_work, work);
            Arc::from_raw(container_of!(Opaque::cast_from(work), Self, work))
        };
        let mut armed = this.armed.lock();
        // SAFETY: `work` is initialised.
        let moved = unsafe { sys::is_delayed_work_pending(this.work.get()) };
        let due = armed.take_if(|_| !moved);
        drop(armed);
        if let Some(armed) = due {
            T::expired(armed.target);
        }
    }
}

/// lockdep wants one name for a lock class, by address. A literal in generic code would be copied
/// into each crate that uses the code.
#[inline(never)]
fn lock_name() -> &'static CStr {
    c"Timer::armed"
}

/// A one-shot timer. It keeps its target alive while armed, and is cancelled on drop.
///
/// All but [`Timer::new`] is callable from any context in which the target may be dropped.
pub struct Timer<T: Expire> {
    inner: Arc<Inner<T>>,
    queue: Handle,
}

impl<T: Expire> Timer<T> {
    /// Creates a timer that is not armed.
    pub fn new(queue: &Handle) -> Result<Self> {
        let inner = pin_init!(Inner::<T> {
            // SAFETY: `slot` is valid for writes, is pinned, and is the `work` of an `Inner<T>`.
            work <- Opaque::ffi_init(|slot| unsafe {
                sys::init_delayed_work(slot, Some(Inner::<T>::run))
            }),
            armed <- SpinLockIrq::new(None, lock_name(), static_lock_class!()),
        });
        Ok(Self {
            inner: Arc::pin_init(inner, GFP_KERNEL)?,
            queue: queue.clone(),
        })
    }

    /// Makes `target` expire after `delay`, in place of whatever the timer was armed for.
    ///
    /// Does nothing once the queue has been shut down.
    pub fn arm(&self, target: Arc<T>, delay: Delta) {
        let Some(lease) = self.queue.lease() else {
            return;
        };
        let delay = u64::try_from(delay.as_nanos()).unwrap_or(0);
        let mut armed = self.inner.armed.lock();
        // SAFETY: `work` is initialised, and the lease keeps the queue live while it is pending.
        if !unsafe { sys::mod_delayed_work(lease.as_raw(), self.inner.work.get(), delay) } {
            // INVARIANT: It has become pending. `run` takes the lock before it drops this
            // reference, and `self` has one of its own until then.
            let _ = Arc::into_raw(self.inner.clone());
        }
        let previous = armed.replace(Armed {
            target,
            _lease: lease,
        });
        drop(armed);
        drop(previous);
    }

    /// Disarms the timer.
    pub fn cancel(&self) {
        let mut armed = self.inner.armed.lock();
        // SAFETY: `work` is initialised.
        if unsafe { sys::cancel_delayed_work(self.inner.work.get()) } {
            // SAFETY: It was pending, so its reference passes to us. `self` holds another.
            drop(unsafe { Arc::from_raw(Arc::as_ptr(&self.inner)) });
        }
        let previous = armed.take();
        drop(armed);
        drop(previous);
    }
}

impl<T: Expire> Drop for Timer<T> {
    fn drop(&mut self) {
        self.cancel();
    }
}
