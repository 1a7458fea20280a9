// SPDX-License-Identifier: GPL-2.0

//! Lending coherent memory to a process, in a way that can be ended at any time.
//!
//! The pages of a [`DmaBuffer`] need not be counted, and must be freed while the device is there.
//! So they have to be taken out of every process that has them mapped. The RDMA core does that only
//! when the device goes, and then shows one scratch page in place of all that a context had mapped.
//!
//! Here the area is made a mapping of a part of a shmem file that no other loan ever gets, and is
//! filled with the buffer's pages at once, so that it never faults. The kernel keeps track of a
//! file's areas through `fork`, `mremap` and splitting, and can empty them all. From then on they
//! fault, and are ordinary shared memory, which needs neither the device nor this module.

use super::*;
use kernel::{
    fs::File,
    mm::virt::flags,
    task::Task, //
};

/// Making a file costs more than all the rest of a loan, so loans share one of this size. What
/// users write to their old mappings is kept until all of the file's have gone.
const FILE_SIZE: i64 = 4 << 20;

/// A file, and where its unused part begins.
#[derive(Default)]
pub(super) struct Lender(Option<(ARef<File>, i64)>);

impl Lender {
    fn new_file(size: i64) -> Result<ARef<File>> {
        let name = c"rdma".as_char_ptr();
        // SAFETY: The name is a C string, and is copied.
        let file = from_err_ptr(unsafe { sys::shmem_sparse_file(name, size) })?;
        // SAFETY: The file is new, so its reference is ours, and nobody else uses it.
        unsafe {
            // Only a readable file can be mapped again, as by `remap_file_pages`. In such a mapping
            // a user could make huge pages, which discards the page tables of all the others.
            (*file).f_mode &= !sys::FILE_READABLE;
            (*file).f_flags |= kernel::fs::file::flags::O_NOATIME;
            Ok(ARef::from_raw(NonNull::new(file.cast()).ok_or(ENOMEM)?))
        }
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
        let size = i64::try_from(buffer.len())?;
        let fits = |offset: i64| offset.checked_add(size).is_some_and(|end| end <= FILE_SIZE);
        let (file, offset) = match self.0.take() {
            Some((file, offset)) if fits(offset) => (file, offset),
            _ => (Self::new_file(size.max(FILE_SIZE))?, 0),
        };
        self.0 = offset.checked_add(size).map(|end| (file.clone(), end));
        let (raw, first_page) = (vma.as_ptr(), (offset >> PAGE_SHIFT).try_into()?);

        // SAFETY: An `mmap` operation may hand its area over to another file. The system call has a
        // reference of its own to the first.
        unsafe {
            (*raw).vm_pgoff = 0;
            sys::vma_set_file(raw, file.as_ptr());
            to_result(sys::vfs_mmap(file.as_ptr(), raw))?;
        }
        vma.set_io();
        vma.set_dontexpand();
        vma.set_dontdump();
        // SAFETY: The area is still ours alone. `drop` empties it before it lets go of the buffer.
        unsafe {
            // The buffer may be uncached or unencrypted, and the file's pages are neither.
            let protection = (*raw).vm_page_prot;
            buffer.map_into(vma)?;
            (*raw).vm_page_prot = protection;
            // Until here it was the offset within the buffer.
            (*raw).vm_pgoff = first_page;
        }
        // INVARIANT: When `mmap` has succeeded, the kernel adds the area to those of its file
        // before it unlocks the address space. Copies of it are added before they get entries.
        // None can grow beyond the buffer's size.
        Ok(Loan {
            buffer,
            file,
            offset,
            size,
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
/// Each page table entry that came from this loan is in an area of the `size` bytes of `file` at
/// `offset`, or in one that the task at address `mapper`, which then holds the write lock of
/// `borrower`, is about to make one.
pub(super) struct Loan {
    buffer: Arc<DmaBuffer>,
    file: ARef<File>,
    offset: i64,
    size: i64,
    borrower: ARef<kernel::mm::Mm>,
    mapper: usize,
}

impl Loan {
    /// Copies the buffer to what the user will see once the loan ends, if there is memory for that.
    pub(super) fn leave_copy(&self) {
        let (start, len) = (self.buffer.as_ptr().cast(), self.buffer.len());
        // SAFETY: The file is open for writing, and the buffer has that many initialised bytes,
        // which C may copy while others change them.
        unsafe { sys::kernel_write(self.file.as_ptr(), start, len, &mut { self.offset }) };
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        // Another thread's `mmap` may not have added its area to the file yet. If the address space
        // has no users, there is no such thread. A task with the mapper's address is the mapper, or
        // was made after that had gone: it need not queue behind every other thread's `mmap`.
        if Task::current_raw().addr() != self.mapper {
            if let Some(borrower) = self.borrower.mmget_not_zero() {
                drop(kernel::mm::MmWithUser::into_mmput_async(borrower).mmap_read_lock());
            }
        }
        // SAFETY: The file has a mapping. By the invariant this removes every entry of the loan,
        // and none comes back: a fault finds the file's pages.
        unsafe {
            let mapping = (*self.file.as_ptr()).f_mapping;
            sys::unmap_mapping_range(mapping, self.offset, self.size, 1);
        }
    }
}
