// SPDX-License-Identifier: GPL-2.0

//! Sleepable RCU, for a series whose kernel crate has none.
//!
//! C header: `include/linux/srcu.h`

use kernel::{
    prelude::*,
    types, //
};

/// Creates an [`Srcu`] with a lock class of its own.
#[macro_export]
macro_rules! new_srcu {
    ($name:literal) => {
        $crate::compat::Srcu::new(kernel::c_str!($name), kernel::static_lock_class!())
    };
}

/// An SRCU domain, whose readers may sleep. Dropping it sleeps.
///
/// # Invariants
///
/// `raw` is initialised.
#[pin_data(PinnedDrop)]
pub struct Srcu {
    #[pin]
    raw: types::Opaque<sys::srcu_struct>,
}

// SAFETY: A domain belongs to no task.
unsafe impl Send for Srcu {}
// SAFETY: The SRCU functions may be called on one domain by any number of tasks at once.
unsafe impl Sync for Srcu {}

impl Srcu {
    /// Creates a domain. [`new_srcu!`](crate::new_srcu) supplies the class.
    pub fn new(
        name: &'static CStr,
        class: Pin<&'static kernel::sync::LockClassKey>,
    ) -> impl PinInit<Self, Error> {
        let name = name.as_char_ptr();
        let class = class.as_ptr();
        // INVARIANT: The value exists only if C has succeeded.
        try_pin_init!(Self {
            raw <- types::Opaque::try_ffi_init(|raw| {
                // SAFETY: `raw` is pinned and valid for writes, and the name and class are static.
                kernel::error::to_result(unsafe { sys::srcu_init_in_class(raw, name, class) })
            }),
        })
    }

    /// Begins a read section.
    pub fn read_lock(&self) -> SrcuGuard<'_> {
        // INVARIANT: The section has just begun.
        SrcuGuard {
            domain: self,
            // SAFETY: By the invariant, the domain is initialised.
            index: unsafe { sys::srcu_read_lock(self.raw.get()) },
            _task: types::NotThreadSafe,
        }
    }

    /// Sleeps until every section that has begun has ended.
    pub fn synchronize_expedited(&self) {
        // SAFETY: By the invariant, the domain is initialised.
        unsafe { sys::synchronize_srcu_expedited(self.raw.get()) }
    }
}

#[pinned_drop]
impl PinnedDrop for Srcu {
    fn drop(self: Pin<&mut Self>) {
        // If a guard has been forgotten, `cleanup_srcu_struct()` returns without cleaning up, and
        // the kernel goes on using this memory. Waiting for all readers rules that out.
        self.synchronize_expedited();
        // SAFETY: It is initialised, has no readers, and is not used again.
        unsafe { sys::cleanup_srcu_struct(self.raw.get()) }
    }
}

/// A read section.
///
/// # Invariants
///
/// This task is in the section of `domain` that `index` names.
pub struct SrcuGuard<'a> {
    domain: &'a Srcu,
    index: c_int,
    _task: types::NotThreadSafe,
}

impl Drop for SrcuGuard<'_> {
    fn drop(&mut self) {
        // SAFETY: By the invariant, this task is in the section that `index` names.
        unsafe { sys::srcu_read_unlock(self.domain.raw.get(), self.index) }
    }
}
