// SPDX-License-Identifier: GPL-2.0

//! References that are given up one RCU grace period late, with no allocation and no work item.
//!
//! Readers need only a read section of RCU. References may be cloned and dropped in any context,
//! and the value may be freed in a softirq.
//!
//! C header: `include/linux/rcupdate.h`

use crate::compat::atomic::{
    atomic_null,
    AtomicPtr, //
};
use core::{
    mem::ManuallyDrop,
    ops::Deref,
    ptr::{
        self,
        NonNull, //
    }, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::ordering::Relaxed,
        Arc,
        Refcount, //
    },
    types::Opaque, //
};

/// The part of a value that its [`RcuArc`]s use. It serves one [`RcuArc::new`] only.
#[repr(C)]
pub struct RcuHead {
    raw: Opaque<sys::callback_head>,
    references: Refcount,
    value: AtomicPtr<c_void>,
}

// SAFETY: Only RCU uses `raw`, and the rest is atomic.
unsafe impl Send for RcuHead {}
// SAFETY: Only RCU uses `raw`, and the other fields are atomic.
unsafe impl Sync for RcuHead {}

impl Default for RcuHead {
    #[inline]
    fn default() -> Self {
        Self {
            raw: Opaque::uninit(),
            references: Refcount::new(1),
            value: atomic_null(),
        }
    }
}

/// A value with an [`RcuHead`]. It may be dropped in softirq context.
pub trait HasRcuHead: Send + Sync + 'static {
    /// Returns the value's head.
    fn rcu_head(&self) -> &RcuHead;
}

/// An [`Arc`] that keeps its value alive until a grace period after the last clone has been
/// dropped.
///
/// Call [`rcu_barrier`](crate::compat::rcu::rcu_barrier) before the module is unloaded, because the
/// callback that ends the grace period is the module's code.
///
/// # Invariants
///
/// All `RcuArc`s of a value share one reference of its `Arc`. `head` records that reference, and
/// counts the `RcuArc`s.
pub struct RcuArc<T: HasRcuHead> {
    value: ManuallyDrop<Arc<T>>,
    head: NonNull<RcuHead>,
}

// SAFETY: It stands for an `Arc<T>` and a reference to a head, which are both `Send`.
unsafe impl<T: HasRcuHead> Send for RcuArc<T> {}
// SAFETY: It stands for an `Arc<T>` and a reference to a head, which are both `Sync`.
unsafe impl<T: HasRcuHead> Sync for RcuArc<T> {}

impl<T: HasRcuHead> RcuArc<T> {
    /// Makes the first `RcuArc` of `value`, or fails with `EBUSY` if it has ever had one.
    pub fn new(value: Arc<T>) -> Result<Self> {
        let head = value.rcu_head();
        let raw = Arc::as_ptr(&value).cast_mut().cast();
        (head.value.cmpxchg(ptr::null_mut(), raw, Relaxed)).map_err(|_| EBUSY)?;
        // INVARIANT: The head was unused, and starts with a count of one.
        Ok(Self {
            head: head.into(),
            value: ManuallyDrop::new(value),
        })
    }

    fn head(&self) -> &RcuHead {
        // SAFETY: The head was borrowed from the value, which is alive and has not moved.
        unsafe { self.head.as_ref() }
    }

    /// # Safety
    ///
    /// Only RCU may call this, for the head that the last `RcuArc` has passed to `call_rcu()`.
    unsafe extern "C" fn release(head: *mut sys::callback_head) {
        // SAFETY: `raw` is the first field of a head, whose reference has passed to us.
        drop(unsafe { Arc::<T>::from_raw((*head.cast::<RcuHead>()).value.load(Relaxed).cast()) });
    }
}

impl<T: HasRcuHead> Clone for RcuArc<T> {
    fn clone(&self) -> Self {
        self.head().references.inc();
        // INVARIANT: The new `RcuArc` has just been counted.
        Self {
            // SAFETY: The copy of the `Arc` is never dropped, so it needs no reference of its own.
            value: unsafe { ptr::read(&self.value) },
            head: self.head,
        }
    }
}

impl<T: HasRcuHead> Deref for RcuArc<T> {
    type Target = Arc<T>;

    #[inline]
    fn deref(&self) -> &Arc<T> {
        &self.value
    }
}

impl<T: HasRcuHead> Drop for RcuArc<T> {
    fn drop(&mut self) {
        if self.head().references.dec_and_test() {
            // SAFETY: This happens once for a head, which lives until `release` has run.
            unsafe { sys::call_rcu(self.head.as_ptr().cast(), Some(Self::release)) }
        }
    }
}

/// Gives any value an [`RcuHead`].
pub struct WithRcuHead<T> {
    head: RcuHead,
    value: T,
}

impl<T: Send + Sync + 'static> RcuArc<WithRcuHead<T>> {
    /// Moves a `value` that has no head of its own to the heap.
    pub fn wrap(value: T) -> Result<Self> {
        let head = RcuHead::default();
        Self::new(Arc::new(WithRcuHead { head, value }, GFP_KERNEL)?)
    }
}

impl<T: Send + Sync + 'static> HasRcuHead for WithRcuHead<T> {
    fn rcu_head(&self) -> &RcuHead {
        &self.head
    }
}

impl<T> Deref for WithRcuHead<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.value
    }
}
