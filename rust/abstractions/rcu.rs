// SPDX-License-Identifier: GPL-2.0

//! References that are given up one RCU grace period late, with no allocation and no work item.
//!
//! C header: `include/linux/rcupdate.h`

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
        atomic::{
            ordering::{
                Full,
                Relaxed, //
            },
            Atomic, //
        },
        Arc, //
    },
    types::Opaque, //
};

/// What a value must contain to have [`Anchor`]s. It serves once.
#[repr(C)]
pub struct RcuHead {
    raw: Opaque<sys::callback_head>,
    anchors: Atomic<u64>,
    value: Atomic<*mut c_void>,
}

// SAFETY: Only RCU uses `raw`, and the rest is atomic.
unsafe impl Send for RcuHead {}
// SAFETY: As above.
unsafe impl Sync for RcuHead {}

impl Default for RcuHead {
    #[inline]
    fn default() -> Self {
        Self {
            raw: Opaque::uninit(),
            anchors: Atomic::new(1),
            value: Atomic::new(ptr::null_mut()),
        }
    }
}

/// A value with an [`RcuHead`]. It may be dropped in softirq context.
pub trait HasRcuHead: Send + Sync + 'static {
    /// Returns that.
    fn rcu_head(&self) -> &RcuHead;
}

/// Keeps a value alive until a grace period after the last clone has been dropped.
///
/// Call [`barrier`] before the module goes.
///
/// # Invariants
///
/// The anchors of a value share one reference, which `head` records, and `head` counts them.
pub struct Anchor<T: HasRcuHead> {
    value: ManuallyDrop<Arc<T>>,
    head: NonNull<RcuHead>,
}

// SAFETY: It stands for an `Arc<T>` and a reference to a head, which are both `Send`.
unsafe impl<T: HasRcuHead> Send for Anchor<T> {}
// SAFETY: They are `Sync` too.
unsafe impl<T: HasRcuHead> Sync for Anchor<T> {}

impl<T: HasRcuHead> Anchor<T> {
    /// Makes the first anchor of `value`, or fails with `EBUSY` if it has ever had one.
    pub fn new(value: Arc<T>) -> Result<Self> {
        let (head, raw) = (value.rcu_head(), Arc::as_ptr(&value).cast_mut().cast());
        (head.value.cmpxchg(ptr::null_mut(), raw, Relaxed)).map_err(|_| EBUSY)?;
        // INVARIANT: The head was unused, and starts with a count of one.
        Ok(Self {
            head: head.into(),
            value: ManuallyDrop::new(value),
        })
    }

    fn head(&self) -> &RcuHead {
        // SAFETY: It was borrowed from the value, which is alive and has not moved.
        unsafe { self.head.as_ref() }
    }

    /// # Safety
    ///
    /// Only RCU may call this, for the head of the last anchor.
    unsafe extern "C" fn release(head: *mut sys::callback_head) {
        // SAFETY: `raw` is the first field of a head, whose reference has passed to us.
        drop(unsafe { Arc::<T>::from_raw((*head.cast::<RcuHead>()).value.load(Relaxed).cast()) });
    }
}

impl<T: HasRcuHead> Clone for Anchor<T> {
    fn clone(&self) -> Self {
        self.head().anchors.add(1, Relaxed);
        // INVARIANT: Counted just above.
        Self {
            // SAFETY: The copy is never dropped.
            value: unsafe { ptr::read(&self.value) },
            head: self.head,
        }
    }
}

impl<T: HasRcuHead> Deref for Anchor<T> {
    type Target = Arc<T>;

    #[inline]
    fn deref(&self) -> &Arc<T> {
        &self.value
    }
}

impl<T: HasRcuHead> Drop for Anchor<T> {
    fn drop(&mut self) {
        if self.head().anchors.fetch_sub(1, Full) == 1 {
            // SAFETY: This happens once for a head, which lives until `release` has run.
            unsafe { sys::call_rcu(self.head.as_ptr().cast(), Some(Self::release)) }
        }
    }
}

/// Gives any value an [`RcuHead`].
pub struct Rcu<T>(RcuHead, T);

impl<T: Send + Sync + 'static> Rcu<T> {
    /// Moves `value` to the heap.
    pub fn anchor(value: T) -> Result<Anchor<Self>> {
        Anchor::new(Arc::new(Self(RcuHead::default(), value), GFP_KERNEL)?)
    }
}

impl<T: Send + Sync + 'static> HasRcuHead for Rcu<T> {
    fn rcu_head(&self) -> &RcuHead {
        &self.0
    }
}

impl<T> Deref for Rcu<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.1
    }
}

/// Sleeps until every value whose last anchor has gone has been let go.
pub fn barrier() {
    // SAFETY: The function has no requirements.
    unsafe { sys::rcu_barrier() }
}
