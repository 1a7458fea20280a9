// SPDX-License-Identifier: GPL-2.0

//! An XArray of counted references that can be iterated, and used from interrupts.
//!
//! Unlike in [`kernel::xarray`], a slot is owned, by an [`Entry`], and is emptied when that is
//! dropped. And if the array holds [`RcuArc`]s, readers take no lock.
//!
//! Writers take the array's spinlock with interrupts off, so the array may be used in any context.
//!
//! C header: `include/linux/xarray.h`

use crate::{
    rcu::{
        HasRcuHead,
        RcuArc, //
    },
    sync::SpinLockIrq, //
};
use core::{
    iter,
    marker::PhantomData,
    mem::ManuallyDrop, //
};
use kernel::{
    error::to_result,
    prelude::*,
    sync::{
        rcu,
        Arc, //
    },
    types::Opaque, //
};

/// What an [`XArray`] can hold.
///
/// # Safety
///
/// `arc` always returns the same value. If `OUTLASTS_READERS` is set, the value lives for a grace
/// period after `self` has been dropped.
pub unsafe trait Reference: Send + Sync + 'static {
    /// The type of the value that is referred to.
    type Value: Send + Sync;

    /// Whether a read section of RCU keeps the value alive. If not, readers lock the array.
    const OUTLASTS_READERS: bool;

    /// Returns the value.
    fn arc(&self) -> &Arc<Self::Value>;
}

// SAFETY: `arc` returns `self`, and `OUTLASTS_READERS` is not set.
unsafe impl<T: Send + Sync + 'static> Reference for Arc<T> {
    type Value = T;
    const OUTLASTS_READERS: bool = false;

    fn arc(&self) -> &Arc<T> {
        self
    }
}

// SAFETY: An `RcuArc` never changes its value, and keeps it for a grace period after it is dropped.
unsafe impl<T: HasRcuHead> Reference for RcuArc<T> {
    type Value = T;
    const OUTLASTS_READERS: bool = true;

    fn arc(&self) -> &Arc<T> {
        self
    }
}

/// # Invariants
///
/// `raw` is initialised. Each of its slots is empty or points to the value of a live [`Entry`].
#[pin_data]
struct Shared<R> {
    #[pin]
    raw: Opaque<sys::xarray>,
    /// Invariant in `R`, because values are stored through shared references.
    _values: PhantomData<fn(R) -> R>,
}

// SAFETY: The array belongs to no task, and a `Reference` is `Send`.
unsafe impl<R: Reference> Send for Shared<R> {}
// SAFETY: Writers take the array's lock, and readers that or RCU. A `Reference` is `Sync`.
unsafe impl<R: Reference> Sync for Shared<R> {}

/// A sparse array. Clones refer to the same array.
///
/// It needs no destructor: each entry keeps it alive, and an empty XArray holds no memory.
pub struct XArray<R>(Arc<Shared<R>>);

impl<R> Clone for XArray<R> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<R: Reference> XArray<R> {
    /// Creates an empty array.
    pub fn new() -> Result<Self> {
        let shared = pin_init!(Shared {
            // SAFETY: `slot` is valid for writes, and is pinned.
            raw <- Opaque::ffi_init(|slot| unsafe { sys::xa_init_irq(slot) }),
            _values: PhantomData,
        });
        Ok(Self(Arc::pin_init(shared, GFP_KERNEL)?))
    }

    /// Stores `value` at `index`, or fails with `EBUSY` if that is taken.
    pub fn insert(&self, index: usize, value: R, flags: kernel::alloc::Flags) -> Result<Entry<R>> {
        let raw = Arc::as_ptr(value.arc()).cast_mut();
        let gfp = crate::raw_gfp(flags);
        // SAFETY: The array is initialised. In an `Arc` the value follows a count of four bytes, so
        // the pointer's two low bits, which the XArray uses as tags, are clear.
        to_result(unsafe { sys::xa_insert_irqsave(self.0.raw.get(), index, raw.cast(), gfp) })?;
        // INVARIANT: The slot points to the value.
        Ok(Entry {
            array: self.clone(),
            index,
            value,
        })
    }

    /// Calls `f` with the value that `load` finds, which must be null or come from a slot.
    #[inline]
    fn read<O>(
        &self,
        load: impl FnOnce(*mut sys::xarray) -> *mut c_void,
        f: impl FnOnce(&Arc<R::Value>) -> O,
    ) -> Option<O> {
        let array = self.0.raw.get();
        // SAFETY: The array is initialised, and its lock is always taken in this way.
        let lock = unsafe { SpinLockIrq::from_raw(&raw mut (*array).xa_lock) };
        let _locked = (!R::OUTLASTS_READERS).then(|| lock.lock());
        let _section = R::OUTLASTS_READERS.then(rcu::read_lock);
        let raw = load(array);
        // SAFETY: `raw` is the value of an `Entry`. Either the lock keeps that entry from being
        // dropped, or the read section keeps the value alive. The `Arc` is not dropped, so it needs
        // no reference of its own.
        (!raw.is_null()).then(|| f(&ManuallyDrop::new(unsafe { Arc::from_raw(raw.cast()) })))
    }

    /// Calls `f`, which must not sleep, with the value at `index` if there is one.
    #[inline]
    pub fn with<O>(&self, index: usize, f: impl FnOnce(&Arc<R::Value>) -> O) -> Option<O> {
        // SAFETY: The array is initialised.
        self.read(|array| unsafe { sys::xa_load(array, index) }, f)
    }

    /// Returns the value at `index`.
    pub fn get(&self, index: usize) -> Option<Arc<R::Value>> {
        self.with(index, Arc::clone)
    }

    /// Calls `f` for each value from index `from` upwards, and yields the index with the result. A
    /// value that is inserted or removed meanwhile may be missed. `f` must not sleep, but the
    /// caller may sleep between items.
    pub fn map_from<'a, O>(
        &'a self,
        from: usize,
        f: impl Fn(&Arc<R::Value>) -> O + 'a,
    ) -> impl Iterator<Item = (usize, O)> + 'a {
        let mut from = Some(from);
        iter::from_fn(move || {
            let mut index = from?;
            // SAFETY: The array is initialised.
            let find = |array| unsafe { sys::xa_find(array, &mut index, usize::MAX, sys::XA_ANY) };
            let made = self.read(find, &f)?;
            from = index.checked_add(1);
            Some((index, made))
        })
    }

    /// Yields each value. One that is inserted or removed meanwhile may be missed.
    pub fn values(&self) -> impl Iterator<Item = Arc<R::Value>> + '_ {
        self.map_from(0, Arc::clone).map(|(_, value)| value)
    }
}

/// The owner of a slot of an [`XArray`]. Dropping it empties the slot, which does not sleep.
///
/// # Invariants
///
/// Slot `index` of `array` points to `value`.
pub struct Entry<R: Reference> {
    array: XArray<R>,
    index: usize,
    value: R,
}

impl<R: Reference> Entry<R> {
    /// Returns the index that the value is stored under.
    pub fn index(&self) -> usize {
        self.index
    }

    /// Returns the value.
    pub fn value(&self) -> &Arc<R::Value> {
        self.value.arc()
    }
}

impl<R: Reference> Drop for Entry<R> {
    fn drop(&mut self) {
        // SAFETY: The array is initialised.
        unsafe { sys::xa_erase_irqsave(self.array.0.raw.get(), self.index) }
    }
}
