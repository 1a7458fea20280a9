// SPDX-License-Identifier: GPL-2.0

//! Lending coherent memory to a process, in a way that can be ended at any time.
//!
//! The pages of a [`DmaBuffer`] need not be counted, and must be freed while the device is there.
//! So they have to be taken out of every process that has them mapped. The RDMA core does that only
//! when the device goes, and then shows one scratch page in place of all that a context had mapped.
//!
//! Here the area is filled with the buffer's pages at once, so that it never faults, and is made a
//! mapping of a part of a [`Backing`] that no other loan ever gets. The kernel keeps track of a
//! file's areas through `fork`, `mremap` and splitting, and can empty them all. From then on they
//! fault, and are ordinary shared memory, which needs neither the device nor this module.
//!
//! A loan is made inside `mmap`, under the address space's write lock. Ending one sleeps.

use super::backing::Backing;
use abstractions::dma::DmaBuffer;
use kernel::{
    mm::{
        virt::{
            flags,
            VmaNew, //
        },
        Mm,
        MmWithUser, //
    },
    prelude::*,
    sync::{
        aref::ARef,
        Arc, //
    },
    task::Task, //
};

/// Making a file costs more than all the rest of a loan, so loans share one of this size. What
/// users write to their old mappings is kept until all of the file's have gone.
const FILE_SIZE: i64 = 4 << 20;

/// How the DMA API has mapped a buffer.
#[derive(Clone, Copy, PartialEq)]
enum Protection {
    /// Like ordinary memory.
    Ordinary,
    /// Uncached or unencrypted. Such a buffer has a file to itself.
    Special,
}

/// The file that loans currently share.
struct SharedFile {
    backing: Backing,
    /// The offset from which no loan has ever used the file.
    unused_from: i64,
}

/// Makes the loans of one context.
#[derive(Default)]
pub(super) struct Lender(Option<SharedFile>);

impl Lender {
    /// Returns a file, and the offset of `size` bytes of it that have never been used.
    fn take_part(&mut self, size: i64) -> Result<(Backing, i64)> {
        let fits = |offset: i64| offset.checked_add(size).is_some_and(|end| end <= FILE_SIZE);
        let (backing, offset) = match self.0.take() {
            Some(file) if fits(file.unused_from) => (file.backing, file.unused_from),
            _ => (Backing::new(size.max(FILE_SIZE))?, 0),
        };
        self.0 = offset.checked_add(size).map(|unused_from| SharedFile {
            backing: backing.clone(),
            unused_from,
        });
        Ok((backing, offset))
    }

    /// Maps `buffer` into `vma`, which must be shared.
    ///
    /// # Safety
    ///
    /// The caller is the `mmap` operation of a file, which does nothing more with `vma`, and which
    /// succeeds exactly if this does.
    pub(super) unsafe fn lend(&mut self, buffer: Arc<DmaBuffer>, vma: &VmaNew) -> Result<Loan> {
        if vma.flags() & flags::SHARED == 0 {
            return Err(EINVAL);
        }
        let raw = vma.as_ptr();
        vma.set_io();
        vma.set_dontexpand();
        vma.set_dontdump();

        // SAFETY: The area is ours alone. It is emptied below if there is no loan, and otherwise by
        // the loan before that drops the buffer.
        let protection = unsafe {
            let ordinary = (*raw).vm_page_prot.pgprot;
            (*raw).vm_pgoff = 0;
            buffer.map_into(vma)?;
            if (*raw).vm_page_prot.pgprot == ordinary {
                Protection::Ordinary
            } else {
                Protection::Special
            }
        };
        // SAFETY: By the safety requirements. The address space is locked during `mmap`.
        unsafe {
            self.record(buffer.clone(), vma, protection)
                .inspect_err(|_| {
                    sys::zap_special_vma_range(
                        raw,
                        vma.start(),
                        vma.end().wrapping_sub(vma.start()),
                    )
                })
        }
    }

    /// Gives `vma` to a file, through which it can be found again.
    ///
    /// # Safety
    ///
    /// As for [`Self::lend`], which has filled `vma` with `buffer`.
    unsafe fn record(
        &mut self,
        buffer: Arc<DmaBuffer>,
        vma: &VmaNew,
        protection: Protection,
    ) -> Result<Loan> {
        let size = i64::try_from(buffer.len())?;
        // The area keeps the buffer's protection, since `mprotect` rebuilds the entries from it.
        // If that would be wrong for a file's pages, the area gets a file that has none yet.
        let (backing, offset) = if protection == Protection::Special {
            (Backing::new(0)?, 0)
        } else {
            self.take_part(size)?
        };
        // SAFETY: By the safety requirements, and the file of a special area is empty.
        unsafe {
            backing.adopt(vma, offset)?;
            if protection == Protection::Special {
                Backing::mark_special(vma);
            }
        }
        // INVARIANT: When `mmap` has succeeded, the kernel adds the area to those of its file
        // before it unlocks the address space. Copies of it are added before they get entries.
        // None can grow beyond the buffer's size.
        Ok(Loan {
            buffer,
            backing,
            offset,
            size,
            protection,
            borrower: ARef::from(&**vma.mm()),
            mapper: Task::current_raw().addr(),
        })
    }
}

/// A buffer that is mapped to a user. Dropping it leaves the user with zeros in its place.
///
/// Dropping sleeps, and may take the lock of an address space.
///
/// # Invariants
///
/// Each page table entry that came from this loan is in an area that maps the `size` bytes of
/// `backing` at `offset`. The one exception is the area that `mmap` is still setting up: until that
/// is linked to `backing`, the task at address `mapper` holds the write lock of `borrower`.
pub(super) struct Loan {
    buffer: Arc<DmaBuffer>,
    backing: Backing,
    offset: i64,
    size: i64,
    protection: Protection,
    borrower: ARef<Mm>,
    mapper: usize,
}

impl Loan {
    /// Makes sure that the file knows all areas of the loan, and can give them its pages.
    fn prepare_to_end(&self) {
        // Another thread's `mmap` may not have linked its area to the file yet, so wait for the
        // address space's lock. If the address space has no users, there is no such thread. Nor is
        // there if this task has the mapper's address: it is then the mapper, or was created after
        // the mapper had exited, and need not queue behind every other thread's `mmap`.
        if Task::current_raw().addr() != self.mapper {
            if let Some(borrower) = self.borrower.mmget_not_zero() {
                drop(MmWithUser::into_mmput_async(borrower).mmap_read_lock());
            }
        }
        if self.protection == Protection::Special {
            self.backing.make_ordinary(self.size);
        }
    }

    /// Copies the buffer to what the user will see once the loan ends.
    pub(super) fn leave_copy(&self) -> Result {
        self.prepare_to_end();
        self.backing.store(self.offset, &self.buffer)
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.prepare_to_end();
        // By the invariant this removes every entry of the loan, and none comes back: a fault finds
        // the file's pages. Only then is the buffer dropped.
        self.backing.unmap(self.offset, self.size);
    }
}
