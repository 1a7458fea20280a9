// SPDX-License-Identifier: GPL-2.0

//! Mapping queues and registers to userspace.
//!
//! A driver makes an offer with [`Udata::offer`](super::udata::Udata::offer) and takes no part in
//! `mmap` itself. No mapping has operations of the driver's, so none keeps its module loaded.

mod loan;

use super::device;
use crate::{
    dma::DmaBuffer,
    pages::{
        IoRange,
        SharedPage, //
    }, //
};
use core::{
    mem,
    ptr::NonNull, //
};
use kernel::{
    error::{
        from_result,
        to_result, //
    },
    mm::virt::VmaNew,
    new_mutex,
    page::PAGE_SHIFT,
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc,
        Mutex, //
    },
    types::Opaque, //
};
use loan::Loan;

/// Something that a user may map.
pub enum Mapping {
    /// Memory that the user may read and write. When the offer lapses, ordinary memory takes its
    /// place: a copy if the device is being taken from the user, and otherwise zeros.
    Shared(Arc<DmaBuffer>),
    /// A page that the user may only read, and keeps.
    ReadOnly(Arc<SharedPage>),
    /// Part of the device, which the core unmaps when the device goes. The second field is kept
    /// for as long as the range is mapped, so that it cannot be given to another user meanwhile.
    Io(IoRange, Option<Arc<dyn Send + Sync>>),
}

impl Mapping {
    fn size(&self) -> usize {
        match self {
            Self::Shared(buffer) => buffer.len(),
            Self::ReadOnly(page) => page.len(),
            Self::Io(range, _) => range.len(),
        }
    }
}

/// Where a context's next offset is looked for.
///
/// Offsets move on by uneven steps, so that users cannot come to rely on their values, and so
/// that a stale one does not soon name something else.
pub(super) struct Keys(Atomic<u32>);

impl Keys {
    /// In pages. Offsets start below 1 GiB, so that they fit the `off_t` of a 32-bit process.
    const SPAN: u32 = 1 << (30 - PAGE_SHIFT);

    pub(super) fn new() -> Self {
        Self(Atomic::new(crate::random::u32()))
    }

    /// Returns the lowest page offset for a mapping of `size` bytes.
    fn next(&self, size: usize) -> Result<u32> {
        let gap = 1 | (crate::random::u32() & 2);
        let step = u32::try_from(size >> PAGE_SHIFT)?.wrapping_add(gap);
        Ok(self.0.fetch_add(step, Relaxed) % Self::SPAN)
    }
}

enum State {
    Open,
    /// Mapped, or withdrawn.
    Closed(Option<Loan>),
}

/// An entry in a context's table of offsets. The core counts its references.
#[pin_data]
#[repr(C)]
struct Entry {
    core: Opaque<sys::rdma_user_mmap_entry>,
    /// It is taken under the lock of an address space, so no loan is dropped under it.
    #[pin]
    state: Mutex<State>,
    mapping: Mapping,
}

impl Entry {
    /// # Safety
    ///
    /// `context` is the entry's, and the call comes from that context's `mmap` of `vma`, which
    /// then only returns the outcome.
    unsafe fn map(&self, context: *mut sys::ib_ucontext, vma: &VmaNew) -> Result<Option<Loan>> {
        match &self.mapping {
            // SAFETY: By the safety requirements.
            Mapping::Shared(buffer) => unsafe { Loan::new(buffer.clone(), vma) }.map(Some),
            Mapping::ReadOnly(page) => {
                vma.try_clear_maywrite().map_err(|_| EPERM)?;
                vma.try_clear_mayexec().map_err(|_| EPERM)?;
                page.map_into(vma).map(|()| None)
            }
            // SAFETY: By the safety requirements this is where the function may be called. By the
            // invariants of `IoRange` it maps nothing but a part of a BAR.
            Mapping::Io(range, _) => to_result(unsafe {
                sys::rdma_user_mmap_bar(
                    context,
                    vma.as_ptr(),
                    range.pfn(),
                    range.len(),
                    range.write_combining(),
                    self.core.get(),
                )
            })
            .map(|()| None),
        }
    }

    /// Refuses any further `mmap`, and returns the loan that an earlier one has made.
    fn withdraw(&self) -> Option<Loan> {
        match mem::replace(&mut *self.state.lock(), State::Closed(None)) {
            State::Open => None,
            State::Closed(loan) => loan,
        }
    }
}

/// The entries that were made for one object.
///
/// # Invariants
///
/// Each pointer owns the first reference to an inserted entry, whose context outlives `self`.
pub(super) struct Offers(KVec<NonNull<Entry>>);

impl Offers {
    pub(super) const fn new() -> Self {
        Self(KVec::new())
    }

    /// # Safety
    ///
    /// `context` belongs to a device with this module's operations, and outlives `self`.
    pub(super) unsafe fn add(
        &mut self,
        context: *mut sys::ib_ucontext,
        keys: &Keys,
        mapping: Mapping,
    ) -> Result<u64> {
        let size = mapping.size();
        if size == 0 {
            return Err(EINVAL);
        }
        let lowest = keys.next(size)?;
        self.0.reserve(1, GFP_KERNEL)?;
        let entry = pin_init!(Entry {
            core: Opaque::zeroed(),
            state <- new_mutex!(State::Open, "rdma::mmap::Entry::state"),
            mapping,
        });
        let entry = KBox::pin_init(entry, GFP_KERNEL)?;
        // SAFETY: The entry stays in its box until that is dropped.
        let entry = KBox::into_raw(unsafe { Pin::into_inner_unchecked(entry) });
        let core = entry.cast::<sys::rdma_user_mmap_entry>();

        // SAFETY: `context` is valid, and `core` is a zeroed entry that stays where it is.
        let inserted = to_result(unsafe {
            sys::rdma_user_mmap_entry_insert_range(context, core, size, lowest, u32::MAX)
        });
        if let Err(error) = inserted {
            // SAFETY: The core has not kept the entry, so the box is still ours.
            drop(unsafe { KBox::from_raw(entry) });
            return Err(error);
        }
        // INVARIANT: The insertion gave us the first reference. Room was reserved above.
        self.0
            .push(NonNull::new(entry).ok_or(EINVAL)?, GFP_KERNEL)?;
        // SAFETY: Our reference keeps the entry, and the field no longer changes.
        Ok((unsafe { (*core).start_pgoff } as u64) << PAGE_SHIFT)
    }
}

impl Drop for Offers {
    fn drop(&mut self) {
        for entry in &self.0 {
            let core = entry.as_ptr().cast::<sys::rdma_user_mmap_entry>();
            // SAFETY: By the type's invariants we have a reference, and the context is still there,
            // which keeps its device.
            let (loan, leaving) = unsafe {
                let device = (*(*core).ucontext).device;
                (entry.as_ref().withdraw(), device::is_leaving(device))
            };
            match loan {
                // The user's library goes on reading its rings, to learn that they have failed.
                Some(loan) if leaving => loan.leave_copy(),
                loan => drop(loan),
            }
            // SAFETY: By the type's invariants the reference is ours to give up, and the context
            // is still there.
            unsafe { sys::rdma_user_mmap_entry_remove(core) };
        }
    }
}

pub(super) const fn fill_ops(ops: &mut sys::ib_device_ops) {
    ops.mmap = Some(mmap);
    ops.mmap_free = Some(free);
}

/// # Safety
///
/// Only the core calls this, as `mmap`.
unsafe extern "C" fn mmap(context: *mut sys::ib_ucontext, raw: *mut sys::vm_area_struct) -> c_int {
    // SAFETY: The core passes a valid context, and an area that is being set up.
    let (vma, found) = unsafe {
        let found = sys::rdma_user_mmap_entry_get_pgoff(context, sys::vma_pgoff(raw));
        (VmaNew::from_raw(raw), found)
    };
    // SAFETY: Only `Offers::add` inserts entries, and the look-up has taken a reference.
    let Some(entry) = (unsafe { found.cast::<Entry>().as_ref() }) else {
        return EINVAL.to_errno();
    };

    let result = from_result(|| {
        let size = vma.end().wrapping_sub(vma.start());
        let mut state = entry.state.lock();
        if size != entry.mapping.size() || !matches!(*state, State::Open) {
            return Err(EINVAL);
        }
        // SAFETY: The entry was found in `context`, and this is its `mmap`.
        *state = State::Closed(unsafe { entry.map(context, vma) }?);
        Ok(0)
    });
    // SAFETY: Gives up the look-up's reference; `entry` is not used again.
    unsafe { sys::rdma_user_mmap_entry_put(found) };
    result
}

/// # Safety
///
/// Only the core calls this, as `mmap_free`.
unsafe extern "C" fn free(raw: *mut sys::rdma_user_mmap_entry) {
    // SAFETY: The entry is a box from `Offers::add`, and its last reference has gone.
    drop(unsafe { KBox::from_raw(raw.cast::<Entry>()) });
}
