// SPDX-License-Identifier: GPL-2.0

//! An XArray of counted references that can be iterated, and used from interrupts.
//!
//! It differs from [`kernel::xarray`] in three ways. Readers take no lock, so they never hold up
//! one another or a writer. A slot is owned, by an [`Entry`], and is emptied when that is dropped.
//! And the array gives up its reference one RCU grace period later, in process context: a
//! reference that an interrupt handler takes and drops again is therefore never the last.
//!
//! C header: `include/linux/xarray.h`

use crate::workqueue::{Handle, Lease};
use core::{iter, marker::PhantomData, mem::ManuallyDrop, ptr::NonNull};
use kernel::{
    alloc::Flags,
    container_of,
    error::to_result,
    prelude::*,
    sync::{rcu, Arc},
    types::Opaque,
};

/// What a slot points to.
struct Node<T> {
    value: Arc<T>,
    release: Opaque<sys::rcu_work>,
    /// Set once the node has left the array.
    lease: Opaque<Lease>,
}

impl<T> Node<T> {
    /// # Safety
    ///
    /// Only the workqueue may call this, for the `release` of a boxed node that is no longer
    /// reachable and has its `lease` set.
    unsafe extern "C" fn release(work: *mut sys::work_struct) {
        // SAFETY: By the caller's promise, `work` is nested like this in a node that is ours.
        let (node, _lease) = unsafe {
            let work = container_of!(work, sys::rcu_work, work);
            let node = container_of!(Opaque::cast_from(work), Self, release);
            (KBox::from_raw(node.cast_mut()), (*node).lease.get().read())
        };
        drop(node);
    }
}

/// # Invariants
///
/// `raw` is initialised. Each of its slots is empty or points to the node of a live [`Entry`]. A
/// node is freed no sooner than one grace period after it has left its slot.
#[pin_data]
struct Shared<T> {
    #[pin]
    raw: Opaque<sys::xarray>,
    queue: Handle,
    /// Invariant in `T`, because values are stored through shared references.
    _values: PhantomData<*mut Arc<T>>,
}

// SAFETY: The array belongs to no task, and holds only `Arc<T>`.
unsafe impl<T: Send + Sync> Send for Shared<T> {}
// SAFETY: Writers take the array's lock, readers use RCU, and both get only `Arc<T>`.
unsafe impl<T: Send + Sync> Sync for Shared<T> {}

/// A sparse array of `Arc<T>`. Clones refer to the same array.
///
/// It needs no destructor: each entry keeps it alive, and an empty XArray holds no memory.
pub struct XArray<T>(Arc<Shared<T>>);

impl<T> Clone for XArray<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Send + Sync + 'static> XArray<T> {
    /// Creates an empty array, which releases its references on `queue`.
    pub fn new(queue: &Handle) -> Result<Self> {
        let shared = pin_init!(Shared {
            // SAFETY: `slot` is valid for writes, and is pinned.
            raw <- Opaque::ffi_init(|slot| unsafe { sys::xa_init_irq(slot) }),
            queue: queue.clone(),
            _values: PhantomData,
        });
        Ok(Self(Arc::pin_init(shared, GFP_KERNEL)?))
    }

    /// Stores `value` at `index`, or fails with `EBUSY` if that is taken.
    pub fn insert(&self, index: usize, value: Arc<T>, flags: Flags) -> Result<Entry<T>> {
        let node = Node {
            value,
            release: Opaque::uninit(),
            lease: Opaque::uninit(),
        };
        let node = NonNull::from(KBox::leak(KBox::new(node, flags)?));
        let gfp = crate::raw_gfp(flags);
        // SAFETY: The array is initialised, and a node's alignment leaves the tag bits clear.
        let stored =
            unsafe { sys::xa_insert_irqsave(self.0.raw.get(), index, node.as_ptr().cast(), gfp) };
        if let Err(error) = to_result(stored) {
            // SAFETY: The node came from a box above, and nobody else has seen it.
            drop(unsafe { KBox::from_raw(node.as_ptr()) });
            return Err(error);
        }
        // INVARIANT: The slot points to the node.
        Ok(Entry {
            array: self.clone(),
            index,
            node,
        })
    }

    /// Calls `f`, which must not sleep, with the value at `index` if there is one.
    #[inline]
    pub fn with<R>(&self, index: usize, f: impl FnOnce(&Arc<T>) -> R) -> Option<R> {
        let _rcu = rcu::read_lock();
        // SAFETY: The array is initialised.
        let node = NonNull::new(unsafe { sys::xa_load(self.0.raw.get(), index) })?;
        // SAFETY: By the invariant it is a node, which lives until we leave the read section.
        Some(f(unsafe { &(*node.cast::<Node<T>>().as_ptr()).value }))
    }

    /// Returns the value at `index`.
    pub fn get(&self, index: usize) -> Option<Arc<T>> {
        self.with(index, Arc::clone)
    }

    /// Returns the first value at or after `from`, with its index.
    pub fn next(&self, from: usize) -> Option<(usize, Arc<T>)> {
        let mut index = from;
        let _rcu = rcu::read_lock();
        // SAFETY: The array is initialised.
        let node = unsafe { sys::xa_find(self.0.raw.get(), &mut index, usize::MAX, sys::XA_ANY) };
        let node = NonNull::new(node)?.cast::<Node<T>>();
        // SAFETY: By the invariant it is a node, which lives until we leave the read section.
        Some((index, unsafe { &(*node.as_ptr()).value }.clone()))
    }

    /// Yields, by rising index, every value that is present throughout. The caller may sleep.
    pub fn iter(&self) -> impl Iterator<Item = (usize, Arc<T>)> + '_ {
        let mut from = Some(0);
        iter::from_fn(move || {
            let (index, value) = self.next(from?)?;
            from = index.checked_add(1);
            Some((index, value))
        })
    }

    /// Tells whether the array holds nothing.
    pub fn is_empty(&self) -> bool {
        self.next(0).is_none()
    }
}

/// A value's place in an [`XArray`].
///
/// Dropping it does not sleep, unless the array's workqueue has been shut down.
///
/// # Invariants
///
/// Slot `index` of `array` points to `node`, which is a leaked box that this value owns.
pub struct Entry<T: Send + Sync + 'static> {
    array: XArray<T>,
    index: usize,
    node: NonNull<Node<T>>,
}

// SAFETY: The node is owned like a box, and holds an `Arc<T>`.
unsafe impl<T: Send + Sync> Send for Entry<T> {}
// SAFETY: A shared entry gives only `&Arc<T>`.
unsafe impl<T: Send + Sync> Sync for Entry<T> {}

impl<T: Send + Sync> Entry<T> {
    /// Returns the index.
    pub fn index(&self) -> usize {
        self.index
    }

    /// Returns the value.
    pub fn value(&self) -> &Arc<T> {
        // SAFETY: By the invariant the node is live, and its value never changes.
        unsafe { &(*self.node.as_ptr()).value }
    }

    /// Empties the slot, sleeps until no [`XArray::with`] sees the value, and returns it.
    pub fn remove(self) -> Arc<T> {
        let this = ManuallyDrop::new(self);
        this.erase();
        // SAFETY: The slot is empty. `this` is not dropped, so its fields can be taken.
        unsafe {
            drop((&raw const this.array).read());
            Self::reclaim(this.node)
        }
    }

    fn erase(&self) {
        // SAFETY: The array is initialised.
        unsafe { sys::xa_erase_irqsave(self.array.0.raw.get(), self.index) }
    }

    /// # Safety
    ///
    /// The caller owns `node`, which has left its slot, and gives it up.
    unsafe fn reclaim(node: NonNull<Node<T>>) -> Arc<T> {
        rcu::synchronize_rcu();
        // SAFETY: The last reader has gone.
        KBox::into_inner(unsafe { KBox::from_raw(node.as_ptr()) }).value
    }
}

impl<T: Send + Sync> Drop for Entry<T> {
    fn drop(&mut self) {
        self.erase();
        let Some(lease) = self.array.0.queue.lease() else {
            // SAFETY: The node is ours, has left its slot, and is not used again.
            drop(unsafe { Self::reclaim(self.node) });
            return;
        };
        let queue = lease.as_raw();
        // SAFETY: The node is ours, and readers touch only its value. The work runs after a grace
        // period, when they have gone, and the lease keeps the queue live until then.
        unsafe {
            let node = self.node.as_ptr();
            let release = Opaque::cast_into(&raw const (*node).release);
            Opaque::cast_into(&raw const (*node).lease).write(lease);
            sys::init_rcu_work(release, Some(Node::<T>::release));
            sys::queue_rcu_work(queue, release);
        }
    }
}
