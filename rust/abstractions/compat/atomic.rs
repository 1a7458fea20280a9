// SPDX-License-Identifier: GPL-2.0

//! Atomic pointers and subtraction, which the kernel crate of some series lacks.

#[cfg(not(HAS_ATOMIC_PTR))]
use core::{
    marker::PhantomData,
    ptr, //
};
use kernel::sync::atomic::{
    ordering,
    Atomic, //
};

/// A pointer that is only accessed atomically.
#[cfg(HAS_ATOMIC_PTR)]
pub type AtomicPtr<T> = Atomic<*mut T>;

/// Returns an [`AtomicPtr`] that is null.
#[cfg(HAS_ATOMIC_PTR)]
#[inline]
pub const fn atomic_null<T>() -> AtomicPtr<T> {
    Atomic::new(core::ptr::null_mut())
}

/// A pointer that is only accessed atomically, by the methods that an [`Atomic`] has.
///
/// It is kept as an address. Storing a pointer exposes its provenance, so that the pointer which is
/// loaded is as good as the one that was stored.
#[cfg(not(HAS_ATOMIC_PTR))]
pub struct AtomicPtr<T>(Atomic<usize>, PhantomData<fn(T) -> T>);

/// Returns an [`AtomicPtr`] that is null.
#[cfg(not(HAS_ATOMIC_PTR))]
#[inline]
pub const fn atomic_null<T>() -> AtomicPtr<T> {
    AtomicPtr(Atomic::new(0), PhantomData)
}

#[cfg(not(HAS_ATOMIC_PTR))]
impl<T> AtomicPtr<T> {
    /// As [`Atomic::load`].
    #[inline]
    pub fn load(&self, order: impl ordering::AcquireOrRelaxed) -> *mut T {
        ptr::with_exposed_provenance_mut(self.0.load(order))
    }

    /// As [`Atomic::store`].
    #[inline]
    pub fn store(&self, new: *mut T, order: impl ordering::ReleaseOrRelaxed) {
        self.0.store(new.expose_provenance(), order);
    }

    /// As [`Atomic::xchg`].
    #[inline]
    pub fn xchg(&self, new: *mut T, order: impl ordering::Ordering) -> *mut T {
        ptr::with_exposed_provenance_mut(self.0.xchg(new.expose_provenance(), order))
    }

    /// As [`Atomic::cmpxchg`].
    #[inline]
    pub fn cmpxchg(
        &self,
        old: *mut T,
        new: *mut T,
        order: impl ordering::Ordering,
    ) -> Result<*mut T, *mut T> {
        (self.0.cmpxchg(old.addr(), new.expose_provenance(), order))
            .map(ptr::with_exposed_provenance_mut)
            .map_err(ptr::with_exposed_provenance_mut)
    }
}

/// An atomic integer from which an amount can be subtracted.
pub trait Subtract<T> {
    /// Subtracts `amount`, wrapping around, and returns the value before.
    fn subtract(&self, amount: T, order: impl ordering::Ordering) -> T;
}

macro_rules! impl_subtract {
    ($($integer:ty)*) => {$(
        impl Subtract<$integer> for Atomic<$integer> {
            #[inline(always)]
            fn subtract(&self, amount: $integer, order: impl ordering::Ordering) -> $integer {
                #[cfg(HAS_FETCH_SUB)]
                return self.fetch_sub(amount, order);
                #[cfg(not(HAS_FETCH_SUB))]
                return self.fetch_add(amount.wrapping_neg(), order);
            }
        }
    )*};
}

impl_subtract!(u32 u64);
