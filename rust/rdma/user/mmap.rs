// SPDX-License-Identifier: GPL-2.0

//! Mapping queues and registers to userspace.
//!
//! A driver makes an offer with [`Udata::offer`](crate::user::Udata::offer) and takes no part in
//! `mmap` itself. No mapping has operations of the driver's, so any can outlive its module.
//!
//! A context's offers are guarded by the mutex of its [`Table`]. Everything here may sleep.

mod backing;
mod loan;

use abstractions::{
    dma::DmaBuffer,
    pages::{
        self,
        Caching, //
    },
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
    /// Memory that the user may read and write. When the offer is withdrawn, ordinary memory takes
    /// its place: a copy if the device is being taken from the user, and otherwise zeros.
    Shared(Arc<DmaBuffer>),
    /// A page that the user may only read. The mapping stays valid after the offer is withdrawn.
    ReadOnly(Arc<pages::SharedPage>),
    /// Part of a BAR, which the core unmaps when the device is removed.
    Io {
        /// The pages to map.
        range: pages::IoRange,
        /// The allocation that the pages belong to, if they have one. It is kept for as long as
        /// they are mapped, so that they cannot be given to another user meanwhile.
        owner: Option<Arc<dyn Send + Sync>>,
    },
}

impl Mapping {
    fn size(&self) -> usize {
        match self {
            Self::Shared(buffer) => buffer.len(),
            Self::ReadOnly(page) => page.len(),
            Self::Io { range, .. } => range.size(),
        }
    }
}

/// The number of one object's offers that share an entry of the table: two rings and their
/// doorbells.
const BLOCK: u32 = 4;

/// The number of blocks in which a search for a free one starts. Offsets thus start below 1 GiB, so
/// that they fit the `off_t` of a 32-bit process.
const SPAN: u32 = (1 << (30 - PAGE_SHIFT)) / BLOCK;

enum Offer {
    /// The user may map this.
    Open(Mapping),
    /// There is nothing to map any more. A mapping of shared memory has left its loan here.
    Taken(Option<Loan>),
}

/// An object that the core has destroyed. Dropping this destroys the driver's part of it.
pub(crate) type DelayedDestroy = KBox<dyn Send>;

/// An entry of the table.
struct Block {
    offers: [Offer; BLOCK as usize],
    /// The object that made the offers. It is dropped after them.
    delayed_destroy: Option<DelayedDestroy>,
}

type Blocks = RBTree<u32, Block>;

/// Finds the offer of `key`, which is an offset in pages.
fn offer_at(blocks: &mut Blocks, key: u32) -> Result<&mut Offer> {
    let block = blocks.get_mut(&(key / BLOCK)).ok_or(EINVAL)?;
    block.offers.get_mut((key % BLOCK) as usize).ok_or(EINVAL)
}

struct Inner {
    blocks: Blocks,
    next: u32,
    lender: Lender,
    /// Set while the core destroys all objects of the context. It revokes their doorbells only
    /// afterwards, so the rings must stay mapped until then.
    closing: bool,
}

impl Inner {
    fn new_block(&mut self) -> Result<u32> {
        let free = (self.next..u32::MAX / BLOCK).find(|block| self.blocks.get(block).is_none());
        let block = free.ok_or(ENOMEM)?;
        let unused = Block {
            offers: [const { Offer::Taken(None) }; BLOCK as usize],
            delayed_destroy: None,
        };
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
    /// `mmap` takes this lock under the lock of an address space. Dropping a loan may take the lock
    /// of an address space, so no loan is dropped under this one.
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
        *offer_at(&mut inner.blocks, key)? = Offer::Open(mapping);
        Ok(key)
    }

    /// Withdraws the whole block of `key`, and then drops `object`.
    fn withdraw(&self, key: u32, object: Option<DelayedDestroy>) {
        let key = key / BLOCK;
        let mut inner = self.inner.lock();
        if !inner.closing {
            let block = inner.blocks.remove_node(&key);
            // The block's loans must not be dropped under the lock.
            drop(inner);
            drop(block);
            drop(object);
        } else if let Some(block) = inner.blocks.get_mut(&key) {
            block.delayed_destroy = object;
        }
    }

    /// Puts off all withdrawals until [`Table::close`].
    pub(crate) fn begin_closing(&self) {
        self.inner.lock().closing = true;
    }

    /// Empties the table. The caller drops the blocks, outside the lock.
    fn take_blocks(&self) -> Blocks {
        core::mem::take(&mut self.inner.lock().blocks)
    }

    /// Withdraws all offers that are left.
    pub(crate) fn close(&self) {
        drop(self.take_blocks());
    }

    /// Like [`Table::close`], but leaves the user a copy of each ring, from which its library
    /// learns that the device has gone. An error says that some copies could not be made.
    pub(crate) fn close_leaving_copies(&self) -> Result {
        let blocks = self.take_blocks();
        let mut result = Ok(());
        for offer in blocks.values().flat_map(|block| &block.offers) {
            if let Offer::Taken(Some(loan)) = offer {
                result = result.and(loan.leave_copy());
            }
        }
        result
    }

    /// Maps the offer that the offset of `vma` names.
    ///
    /// # Safety
    ///
    /// The call comes from the `mmap` of `vma` in `context`, which then only returns the outcome.
    /// The device's `mmap_free` is [`free`].
    pub(crate) unsafe fn map(&self, context: *mut sys::ib_ucontext, vma: &VmaNew) -> Result {
        // SAFETY: The area is valid.
        let key = unsafe { (*vma.as_ptr()).vm_pgoff }.try_into()?;
        let Inner { blocks, lender, .. } = &mut *self.inner.lock();
        let offer = offer_at(blocks, key)?;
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
            Mapping::Io { range, owner } => {
                // SAFETY: By the safety requirements.
                unsafe { map_io(context, vma, range, owner) }.map(|()| None)?
            }
        };
        *offer = Offer::Taken(loan);
        Ok(())
    }
}

/// Keeps the owner of an I/O mapping. The core counts the areas that map `entry`, and calls
/// [`free`] after the last one.
#[repr(C)]
struct IoEntry {
    entry: Opaque<sys::rdma_user_mmap_entry>,
    _owner: Arc<dyn Send + Sync>,
}

/// # Safety
///
/// As for [`Table::map`].
unsafe fn map_io(
    context: *mut sys::ib_ucontext,
    vma: &VmaNew,
    range: &pages::IoRange,
    owner: &Option<Arc<dyn Send + Sync>>,
) -> Result {
    let pfn = range.pfn();
    let len = range.size();
    let combining = range.caching() == Caching::WriteCombining;
    let mut entry = ptr::null_mut();
    if let Some(owner) = owner {
        let io_entry = IoEntry {
            entry: Opaque::zeroed(),
            _owner: owner.clone(),
        };
        entry = KBox::into_raw(KBox::new(io_entry, GFP_KERNEL)?).cast();
        // SAFETY: The context is valid, and the entry is zeroed and stays where it is. If the core
        // does not take it, it is still ours to free.
        unsafe {
            to_result(sys::rdma_user_mmap_entry_insert(context, entry, 1))
                .inspect_err(|_| free(entry))
        }?;
    }
    // SAFETY: This is the context's `mmap`, and an `IoRange` is part of a BAR. Both functions
    // accept a null entry. The area takes a reference of its own, and we give up that of the
    // insertion.
    unsafe {
        let result = sys::rdma_user_mmap_bar(context, vma.as_ptr(), pfn, len, combining, entry);
        sys::rdma_user_mmap_entry_remove(entry);
        to_result(result)
    }
}

/// # Safety
///
/// `raw` is the start of an [`IoEntry`] that has no references left.
pub(crate) unsafe extern "C" fn free(raw: *mut sys::rdma_user_mmap_entry) {
    // SAFETY: Each `IoEntry` is a box from `map_io`.
    drop(unsafe { KBox::from_raw(raw.cast::<IoEntry>()) });
}

/// A block that holds offers of one object.
struct UsedBlock {
    table: Arc<Table>,
    /// The key of the latest offer in the block.
    last_key: u32,
}

/// The offers of one object. Dropping this withdraws them, and may sleep.
#[derive(Default)]
pub(crate) struct Offers(KVec<UsedBlock>);

impl Offers {
    pub(super) fn add(&mut self, table: &Arc<Table>, mapping: Mapping) -> Result<u64> {
        let key = match self.0.last_mut() {
            Some(UsedBlock { last_key, .. }) if *last_key % BLOCK != BLOCK - 1 => {
                *last_key = table.insert(Some(last_key.wrapping_add(1)), mapping)?;
                *last_key
            }
            _ => {
                self.0.reserve(1, GFP_KERNEL)?;
                let key = table.insert(None, mapping)?;
                self.0.push_within_capacity(UsedBlock {
                    table: table.clone(),
                    last_key: key,
                })?;
                key
            }
        };
        Ok(u64::from(key) << PAGE_SHIFT)
    }

    /// Withdraws the offers, and then drops `object`.
    pub(crate) fn withdraw(&mut self, mut object: Option<DelayedDestroy>) {
        while let Some(UsedBlock { table, last_key }) = self.0.pop() {
            table.withdraw(last_key, object.take_if(|_| self.0.is_empty()));
        }
    }
}

impl Drop for Offers {
    fn drop(&mut self) {
        self.withdraw(None);
    }
}
