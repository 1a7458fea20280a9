// SPDX-License-Identifier: GPL-2.0

//! Mapping queues and registers to userspace.
//!
//! A driver makes an offer with [`Udata::offer`](crate::user::Udata::offer) and takes no part in
//! `mmap` itself. No mapping has operations of the driver's, so any can outlive its module.

mod backing;
mod loan;

use abstractions::{
    dma::DmaBuffer,
    pages,
    random, //
};
use core::ptr;
use kernel::{
    error::to_result,
    mm::virt::VmaNew,
    new_mutex,
    page::PAGE_SHIFT,
    prelude::*,
    rbtree::RBTree,
    sync::{
        Arc,
        Mutex, //
    },
    types::Opaque, //
};
use loan::{
    Lender,
    Loan, //
};

/// Something that a user may map.
pub enum Mapping {
    /// Memory that the user may read and write. When the offer lapses, ordinary memory takes its
    /// place: a copy if the device is being taken from the user, and otherwise zeros.
    Shared(Arc<DmaBuffer>),
    /// A page that the user may only read, and keeps.
    ReadOnly(Arc<pages::SharedPage>),
    /// Part of the device, which the core unmaps when the device goes. The second field is kept
    /// for as long as the range is mapped, so that it cannot be given to another user meanwhile.
    Io(pages::IoRange, Option<Arc<dyn Send + Sync>>),
}

impl Mapping {
    fn size(&self) -> usize {
        match self {
            Self::Shared(buffer) => buffer.len(),
            Self::ReadOnly(page) => page.len(),
            Self::Io(range, _) => range.parts().1,
        }
    }
}

/// So many offers of one object share an entry of the table: two rings and their doorbells.
const BLOCK: u32 = 4;

/// In blocks. Offsets start below 1 GiB, so that they fit the `off_t` of a 32-bit process.
const SPAN: u32 = (1 << (30 - PAGE_SHIFT)) / BLOCK;

enum Offer {
    Open(Mapping),
    Taken(Option<Loan>),
}

/// An object that the core has destroyed, and that the driver lets go of when this is dropped.
pub(crate) type Remains = KBox<dyn Send>;

/// The offers, and what must outlast them.
struct Block([Offer; BLOCK as usize], Option<Remains>);

type Blocks = RBTree<u32, Block>;

/// A key is an offset in pages, and names a block and a place in it.
fn place(blocks: &mut Blocks, key: u32) -> Result<&mut Offer> {
    let block = blocks.get_mut(&(key / BLOCK)).ok_or(EINVAL)?;
    block.0.get_mut((key % BLOCK) as usize).ok_or(EINVAL)
}

struct Inner {
    blocks: Blocks,
    next: u32,
    lender: Lender,
    /// The core is destroying all objects of the context, and revokes their doorbells only then.
    closing: bool,
}

impl Inner {
    fn new_block(&mut self) -> Result<u32> {
        let free = (self.next..u32::MAX / BLOCK).find(|block| self.blocks.get(block).is_none());
        let block = free.ok_or(ENOMEM)?;
        let unused = Block([const { Offer::Taken(None) }; BLOCK as usize], None);
        (self.blocks).try_create_and_insert(block, unused, GFP_KERNEL)?;
        // Offsets move on by uneven steps, so that users cannot come to rely on their values, and
        // so that a stale one does not soon name something else.
        self.next = block.wrapping_add(1 << (block.count_ones() & 1)) % SPAN;
        Ok(block)
    }
}

/// A context's offers.
///
/// The core's own table takes an XArray slot for each page, and several locks for each change.
#[pin_data]
pub(crate) struct Table {
    /// It is taken under the lock of an address space, so no loan is dropped under it.
    #[pin]
    inner: Mutex<Inner>,
}

impl Table {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let inner = Inner {
            blocks: RBTree::new(),
            next: random::u32() % SPAN,
            lender: Lender::default(),
            closing: false,
        };
        let table = pin_init!(Self {
            inner <- new_mutex!(inner, "rdma::mmap::Table::inner"),
        });
        Arc::pin_init(table, GFP_KERNEL)
    }

    /// Makes an offer at `key`, or at the start of a new block.
    fn insert(&self, key: Option<u32>, mapping: Mapping) -> Result<u32> {
        let mut inner = self.inner.lock();
        let key = match key {
            Some(key) => key,
            None => inner.new_block()?.wrapping_mul(BLOCK),
        };
        *place(&mut inner.blocks, key)? = Offer::Open(mapping);
        Ok(key)
    }

    /// Withdraws the whole block of `key`, and then drops `remains`.
    fn withdraw(&self, key: u32, remains: Option<Remains>) {
        let (mut inner, key) = (self.inner.lock(), key / BLOCK);
        if !inner.closing {
            let block = inner.blocks.remove_node(&key);
            drop((inner, block, remains));
        } else if let Some(block) = inner.blocks.get_mut(&key) {
            block.1 = remains;
        }
    }

    /// Puts off all withdrawals until [`Table::close`].
    pub(crate) fn begin_closing(&self) {
        self.inner.lock().closing = true;
    }

    /// Withdraws all that is left. A user who is losing the device needs `copies` of its rings, for
    /// its library to find that out. An error says that some could not be made.
    pub(crate) fn close(&self, copies: bool) -> Result {
        let blocks = core::mem::take(&mut self.inner.lock().blocks);
        let mut result = Ok(());
        for offer in blocks.values().flat_map(|block| &block.0) {
            if let (Offer::Taken(Some(loan)), true) = (offer, copies) {
                result = result.and(loan.leave_copy());
            }
        }
        result
    }

    /// Takes up the offer that `vma` names.
    ///
    /// # Safety
    ///
    /// The call comes from the `mmap` of `vma` in `context`, which then only returns the outcome.
    /// The device's `mmap_free` is [`free`].
    pub(crate) unsafe fn map(&self, context: *mut sys::ib_ucontext, vma: &VmaNew) -> Result {
        // SAFETY: The area is valid.
        let key = unsafe { (*vma.as_ptr()).vm_pgoff }.try_into()?;
        let Inner { blocks, lender, .. } = &mut *self.inner.lock();
        let offer = place(blocks, key)?;
        let Offer::Open(mapping) = offer else {
            return Err(EINVAL);
        };
        if vma.end().checked_sub(vma.start()) != Some(mapping.size()) {
            return Err(EINVAL);
        }
        let loan = match mapping {
            // SAFETY: By the safety requirements; nothing fails after this.
            Mapping::Shared(buffer) => Some(unsafe { lender.lend(buffer.clone(), vma) }?),
            Mapping::ReadOnly(page) => page.map_read_only(vma).map(|()| None)?,
            Mapping::Io(range, kept) => {
                // SAFETY: By the safety requirements.
                unsafe { map_io(context, vma, range, kept) }.map(|()| None)?
            }
        };
        *offer = Offer::Taken(loan);
        Ok(())
    }
}

/// An entry of the core's, which counts the areas that map it and then calls [`free`].
#[repr(C)]
struct Keeper(Opaque<sys::rdma_user_mmap_entry>, Arc<dyn Send + Sync>);

/// # Safety
///
/// As for [`Table::map`].
unsafe fn map_io(
    context: *mut sys::ib_ucontext,
    vma: &VmaNew,
    range: &pages::IoRange,
    kept: &Option<Arc<dyn Send + Sync>>,
) -> Result {
    let (pfn, len, combining) = range.parts();
    let mut entry = ptr::null_mut();
    if let Some(kept) = kept {
        let keeper = Keeper(Opaque::zeroed(), kept.clone());
        entry = KBox::into_raw(KBox::new(keeper, GFP_KERNEL)?).cast();
        // SAFETY: The context is valid, and the entry is zeroed and stays where it is. If the core
        // does not take it, it is still ours to free.
        unsafe {
            to_result(sys::rdma_user_mmap_entry_insert(context, entry, 1))
                .inspect_err(|_| free(entry))
        }?;
    }
    // SAFETY: This is the context's `mmap`, and an `IoRange` is part of a BAR. Both functions
    // accept no entry. The area takes a reference of its own, and we give up that of the insertion.
    unsafe {
        let result = sys::rdma_user_mmap_bar(context, vma.as_ptr(), pfn, len, combining, entry);
        sys::rdma_user_mmap_entry_remove(entry);
        to_result(result)
    }
}

/// # Safety
///
/// `raw` is a [`Keeper`] that has no references left.
pub(crate) unsafe extern "C" fn free(raw: *mut sys::rdma_user_mmap_entry) {
    // SAFETY: A keeper is a box from `map_io`.
    drop(unsafe { KBox::from_raw(raw.cast::<Keeper>()) });
}

/// The last key in each block of one object's offers. Dropping this withdraws them, and may sleep.
#[derive(Default)]
pub(crate) struct Offers(KVec<(Arc<Table>, u32)>);

impl Offers {
    pub(super) fn add(&mut self, table: &Arc<Table>, mapping: Mapping) -> Result<u64> {
        let key = match self.0.last_mut() {
            Some((_, last)) if *last % BLOCK != BLOCK - 1 => {
                *last = table.insert(Some(last.wrapping_add(1)), mapping)?;
                *last
            }
            _ => {
                self.0.reserve(1, GFP_KERNEL)?;
                let key = table.insert(None, mapping)?;
                self.0.push_within_capacity((table.clone(), key))?;
                key
            }
        };
        Ok(u64::from(key) << PAGE_SHIFT)
    }

    /// Withdraws the offers, and then drops `remains`.
    pub(crate) fn withdraw(&mut self, mut remains: Option<Remains>) {
        while let Some((table, key)) = self.0.pop() {
            table.withdraw(key, remains.take_if(|_| self.0.is_empty()));
        }
    }
}

impl Drop for Offers {
    fn drop(&mut self) {
        self.withdraw(None);
    }
}
