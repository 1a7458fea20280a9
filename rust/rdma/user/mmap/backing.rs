// SPDX-License-Identifier: GPL-2.0

//! The file whose pages a process finds where a ring used to be.
//!
//! All of the file's operations are shmem's, so its areas need neither the device nor this module.
//!
//! Everything here runs in process context. The file's areas are walked under its `i_mmap_rwsem`.

use abstractions::pages::Pages;
use core::ptr::{
    self,
    NonNull, //
};
use kernel::{
    container_of,
    error::{
        from_err_ptr,
        to_result, //
    },
    fs::File,
    mm::{
        virt::VmaNew,
        Mm,
        MmWithUser, //
    },
    page::{
        PAGE_SHIFT,
        PAGE_SIZE, //
    },
    prelude::*,
    sync::aref::ARef, //
};

/// A shmem file that never has a large folio, and that a user can neither open nor map again.
///
/// The areas of a ring map raw page frames. In such an area the kernel takes any huge entry for a
/// raw frame too, and so would lose count of a large folio's mappings.
#[derive(Clone)]
pub(super) struct Backing(ARef<File>);

impl Backing {
    /// Makes a file of `size` bytes, which take no memory until they are touched.
    pub(super) fn new(size: i64) -> Result<Self> {
        let character_device = sys::S_IFCHR.try_into()?;
        // SAFETY: The name is a C string, and is copied.
        let file = from_err_ptr(unsafe { sys::shmem_sparse_file(c"rdma".as_char_ptr(), size) })?;
        let file = NonNull::new(file).ok_or(ENOMEM)?;
        let raw = file.as_ptr();

        // SAFETY: The file and its inode are new, so nobody else uses them.
        unsafe {
            // `remap_file_pages` would map a readable file again, without the flags of our areas.
            (*raw).f_mode &= !sys::FILE_READABLE;
            (*raw).f_flags |= kernel::fs::file::flags::O_NOATIME;
            // Whatever the settings and the user's advice, shmem gives large folios only to regular
            // files, and to areas of files that have no link. This file is neither. As a character
            // device with no number it also cannot be opened, or have holes punched in it.
            sys::init_special_inode((*raw).f_inode, character_device, 0);
            sys::set_nlink((*raw).f_inode, 1);
        }
        // SAFETY: We own the reference to the new file, and the file's position is never used.
        Ok(Self(unsafe { ARef::from_raw(file.cast()) }))
    }

    fn mapping(&self) -> *mut sys::address_space {
        // SAFETY: The file is valid, and the field never changes.
        unsafe { (*self.0.as_ptr()).f_mapping }
    }

    /// Makes `vma` an area of this file from `offset` on. Its page table entries stay.
    ///
    /// # Safety
    ///
    /// The caller is the `mmap` operation of another file, and `vma` is its area.
    pub(super) unsafe fn adopt(&self, vma: &VmaNew, offset: i64) -> Result {
        let first_page = (offset >> PAGE_SHIFT).try_into()?;
        let raw = vma.as_ptr();
        // SAFETY: An `mmap` operation may hand its area over to another file. The system call has a
        // reference of its own to the original file.
        unsafe {
            (*raw).vm_pgoff = first_page;
            sys::vma_set_file(raw, self.0.as_ptr());
            to_result(sys::vfs_mmap(self.0.as_ptr(), raw))
        }
    }

    /// Notes that `vma`, and every area that is made from it, is not protected as ordinary memory.
    ///
    /// # Safety
    ///
    /// A file of size 0 has adopted `vma`, which is still being set up.
    pub(super) unsafe fn mark_special(vma: &VmaNew) {
        // SAFETY: The area is the caller's alone. shmem has no use for the field, and the kernel
        // copies it when it splits, moves or inherits an area.
        unsafe { (*vma.as_ptr()).vm_private_data = ptr::dangling_mut() };
    }

    /// Calls `visit` for each area that has the mark of [`Self::mark_special`], until it has a
    /// result. Meanwhile no area leaves the file, and no other caller reads or changes a mark.
    fn find_special<R>(
        &self,
        mut visit: impl FnMut(*mut sys::vm_area_struct) -> Option<R>,
    ) -> Option<R> {
        let mapping = self.mapping();
        let mut found = None;
        // SAFETY: The lock keeps the tree as it is, and each of its nodes is part of a valid area.
        unsafe {
            sys::down_write(&raw mut (*mapping).i_mmap_rwsem);
            let mut node = (*mapping).i_mmap.rb_leftmost;
            while !node.is_null() && found.is_none() {
                let area = container_of!(node, sys::vm_area_struct, shared.rb);
                if !(*area).vm_private_data.is_null() {
                    found = visit(area);
                }
                node = sys::rb_next(node);
            }
            sys::up_write(&raw mut (*mapping).i_mmap_rwsem);
        }
        found
    }

    /// Protects all areas as ordinary memory, and only then gives an empty file its `size`.
    ///
    /// An uncached mapping of one of the file's pages would show what is in memory behind the
    /// processor's cache, which can be the data of the page's last owner.
    pub(super) fn make_ordinary(&self, size: i64) {
        // An address space without users is being torn down, and takes no more faults.
        // SAFETY: An area that is linked to a file has a valid address space.
        let owner = |area: *mut sys::vm_area_struct| unsafe { Mm::from_raw((*area).vm_mm) };
        while let Some(space) = self.find_special(|area| owner(area).mmget_not_zero()) {
            let space = MmWithUser::into_mmput_async(space);
            // The lock keeps out `mprotect`, and whatever copies an area. A copy that was made
            // earlier is linked to the file by now, and this iteration or a later one finds it.
            let _unchanging = space.mmap_read_lock();
            self.find_special(|area| {
                if owner(area).as_raw() == space.as_raw() {
                    // SAFETY: The two locks keep out all that writes these fields. A fault reads
                    // the protection only after it has seen the size that is set below.
                    unsafe {
                        (*area).vm_page_prot = sys::ordinary_page_prot(area);
                        (*area).vm_private_data = ptr::null_mut();
                    }
                }
                None::<()>
            });
        }
        // SAFETY: The inode is valid, and only the owner of the file's one loan sets its size.
        unsafe { sys::i_size_write((*self.0.as_ptr()).f_inode, size) };
    }

    /// Copies `pages` into the file at `offset`.
    ///
    /// The calling task is whichever one removes the device, so the result must not depend on it. A
    /// `write()` would heed that task's signals and its limit on the size of files. The pages are
    /// charged to no cgroup: the caller's may be full, and charging the user's could get the user
    /// killed for lack of memory.
    pub(super) fn store(&self, offset: i64, pages: &Pages) -> Result {
        let first_page = usize::try_from(offset >> PAGE_SHIFT)?;
        let starts = (0..pages.len()).step_by(PAGE_SIZE);
        for (index, start) in (first_page..usize::MAX).zip(starts) {
            // SAFETY: The mapping is that of a shmem file, and we may sleep.
            let page = from_err_ptr(unsafe { sys::shmem_uncharged_page(self.mapping(), index) })?;
            // SAFETY: We have a reference to the page, which we give up. `pages` are whole pages of
            // initialised bytes, which C may copy while others change them.
            unsafe {
                sys::memcpy_to_page(page, pages.as_ptr().add(start).cast());
                sys::set_page_dirty_lock(page);
                sys::put_page(page);
            }
        }
        Ok(())
    }

    /// Empties the page tables of all areas of the `size` bytes at `offset`, in every process.
    pub(super) fn unmap(&self, offset: i64, size: i64) {
        // SAFETY: The mapping is valid.
        unsafe { sys::unmap_mapping_range(self.mapping(), offset, size, 1) };
    }
}
