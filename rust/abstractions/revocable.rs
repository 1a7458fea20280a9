// SPDX-License-Identifier: GPL-2.0

//! A pointer to a C object that its owner will free, for callers who may come at any time.
//!
//! The kernel crate's `Revocable` cannot serve: its users must not sleep, an access cannot pass to
//! another task, and revoking waits for a grace period.
//!
//! An access takes no lock and is possible in any context. Revoking sleeps.

use crate::{
    compat::atomic::{
        atomic_null,
        AtomicPtr, //
    },
    use_count::UseCount, //
};
use core::ptr;
use kernel::{
    prelude::*,
    sync::{
        atomic::ordering::{
            Acquire,
            Relaxed,
            Release, //
        },
        Arc, //
    }, //
};

/// A pointer to a `C` that can be accessed only between [`Self::publish`] and [`Self::revoke`].
///
/// No lock is held during an access. So a consumer's handler that is called during one may call
/// the driver, and the driver may access the same pointer again.
///
/// # Invariants
///
/// A pointer that is loaded from `object` during a use of `accesses` is null, or stays valid until
/// that use ends.
#[pin_data]
pub struct RevocablePtr<C> {
    object: AtomicPtr<C>,
    #[pin]
    accesses: UseCount,
}

// SAFETY: This type never dereferences the pointer. Whoever does must justify that for its thread.
unsafe impl<C> Send for RevocablePtr<C> {}
// SAFETY: The same holds for shared references, and both fields may be used concurrently.
unsafe impl<C> Sync for RevocablePtr<C> {}

impl<C> RevocablePtr<C> {
    /// Creates a pointer that has no object yet.
    pub fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            object: atomic_null(),
            accesses <- UseCount::new(),
        })
    }

    /// Allocates a pointer that has no object yet.
    pub fn allocate() -> Result<Arc<Self>> {
        Arc::pin_init(Self::new(), GFP_KERNEL)
    }

    /// Makes `object` accessible, unless the pointer has been revoked already.
    ///
    /// # Safety
    ///
    /// `object` stays valid until [`Self::revoke`] has returned, or until this value is dropped.
    pub unsafe fn publish(&self, object: *mut C) {
        // INVARIANT: The caller keeps the object until `revoke` has waited for all uses.
        self.object.store(object, Release);
    }

    /// Refuses new accesses for good, and sleeps until those under way have ended.
    ///
    /// Returns the object to the first caller, and null to any other.
    pub fn revoke(&self) -> *mut C {
        let object = self.object.xchg(ptr::null_mut(), Acquire);
        self.accesses.close_and_wait();
        object
    }

    /// Returns the object's address, or null if there is none. It must not be dereferenced.
    #[inline]
    pub fn address(&self) -> *mut C {
        self.object.load(Relaxed)
    }

    /// Returns the object, which is then valid until the matching [`Self::end_access`].
    #[inline]
    pub fn begin_access(&self) -> Option<*mut C> {
        if !self.accesses.begin_use() {
            return None;
        }
        let object = self.object.load(Acquire);
        if object.is_null() {
            // SAFETY: This pairs with the `begin_use` above.
            unsafe { self.accesses.end_use() };
            return None;
        }
        Some(object)
    }

    /// Ends an access.
    ///
    /// # Safety
    ///
    /// The call pairs with one successful [`Self::begin_access`], whose pointer is not used again.
    #[inline]
    pub unsafe fn end_access(&self) {
        // SAFETY: The matching `begin_access` has left its use counted.
        unsafe { self.accesses.end_use() }
    }

    /// Calls `f` with the object, if there is one. The object is valid during the call.
    pub fn try_access_with<R>(&self, f: impl FnOnce(*mut C) -> R) -> Option<R> {
        let result = f(self.begin_access()?);
        // SAFETY: This pairs with the `begin_access` above, and `f` has returned.
        unsafe { self.end_access() };
        Some(result)
    }
}
