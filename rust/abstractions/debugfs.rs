// SPDX-License-Identifier: GPL-2.0

//! debugfs files that are streamed row by row.
//!
//! The files of [`kernel::debugfs`] are formatted whole into one buffer, which does not suit a
//! table of ten thousand rows that change while it is read.
//!
//! Everything here runs in process context. A reader's position is guarded by the mutex of its
//! `seq_file`.
//!
//! C headers: `include/linux/debugfs.h`, `include/linux/seq_file.h`

use crate::compat::this_module;
use core::ptr;
use kernel::{
    prelude::*,
    seq_file::SeqFile,
    sync::Arc, //
};

/// Prints the first row at or after a position and returns the row's position, if there is one.
///
/// A row keeps its position, which is below 2^63, as long as it exists. The function may sleep, and
/// may be asked for a row again.
pub type Row<T> = fn(&T, u64, &SeqFile) -> Option<u64>;

/// A directory, which is removed with all that it holds on drop. That may sleep.
///
/// As usual with debugfs, failing to create it is no error: it then stays empty.
///
/// # Invariants
///
/// `dentry` is what `debugfs_create_dir` returned, and has not been removed. The inode of each file
/// in it points to one of `files`.
pub struct Dir {
    dentry: *mut sys::dentry,
    files: KVec<Arc<dyn Send + Sync>>,
    _parent: Option<Arc<Dir>>,
}

// SAFETY: A dentry belongs to no task.
unsafe impl Send for Dir {}
// SAFETY: debugfs has locks of its own.
unsafe impl Sync for Dir {}

impl Dir {
    /// Creates a directory in `parent`, or at the top of debugfs.
    pub fn new(name: &CStr, parent: Option<&Arc<Dir>>) -> Self {
        let above = parent.map_or(ptr::null_mut(), |dir| dir.dentry);
        // INVARIANT: Only dropping this or its parent removes it, and it keeps the parent alive.
        Self {
            // SAFETY: `above` is null, an error pointer or a live directory, as debugfs allows.
            dentry: unsafe { sys::debugfs_create_dir(name.as_char_ptr(), above) },
            files: KVec::new(),
            _parent: parent.cloned(),
        }
    }

    /// Adds a file of the rows of `data`, which only root can open. Any write to it calls `clear`.
    ///
    /// Its mode is read-only even if it can be cleared, because lockdown lets no other file be
    /// read. Root overrides the mode.
    pub fn add<T: Send + Sync + 'static>(
        &mut self,
        name: &CStr,
        data: &Arc<T>,
        row: Row<T>,
        clear: Option<fn(&T)>,
    ) -> Result {
        let data = data.clone();
        let file = Arc::new(File { data, row, clear }, GFP_KERNEL)?;
        let name = name.as_char_ptr();
        let raw = Arc::as_ptr(&file).cast_mut().cast();
        self.files.push(file, GFP_KERNEL)?;
        let operations = Reader::<T>::OPERATIONS;
        // SAFETY: The directory is live. The operations expect a `File<T>`, and debugfs calls none
        // that uses it once the directory has been removed, which is before `files` goes.
        unsafe { sys::debugfs_create_file_size(name, 0o400, self.dentry, raw, operations, 4096) };
        Ok(())
    }
}

impl Drop for Dir {
    fn drop(&mut self) {
        // SAFETY: By the invariant it has not been removed. This waits for running operations.
        unsafe { sys::debugfs_remove(self.dentry) }
    }
}

struct File<T> {
    data: Arc<T>,
    row: Row<T>,
    clear: Option<fn(&T)>,
}

/// The private data of an open file. The `seq_file`'s lock guards the positions.
#[repr(C)]
struct Reader<T> {
    file: *const File<T>,
    from: u64,
    /// The position of the row printed last, or `u64::MAX` after the end.
    shown: u64,
}

impl<T> Reader<T> {
    const OPERATIONS: &'static sys::file_operations = &sys::file_operations {
        owner: this_module().as_ptr(),
        open: Some(Self::open),
        read: Some(sys::seq_read),
        write: Some(Self::write),
        llseek: Some(sys::seq_lseek),
        release: Some(sys::seq_release_private),
        ..pin_init::zeroed()
    };

    const ITERATOR: &'static sys::seq_operations = &sys::seq_operations {
        start: Some(Self::start),
        next: Some(Self::next),
        stop: Some(Self::stop),
        show: Some(Self::show),
    };

    /// # Safety
    ///
    /// Only debugfs may call this, for a file made by [`Dir::add`].
    unsafe extern "C" fn open(inode: *mut sys::inode, file: *mut sys::file) -> c_int {
        let size = c_int::try_from(size_of::<Self>()).unwrap_or(c_int::MAX);
        // SAFETY: `file` is being opened. Zeros are a valid `Self`.
        let this = unsafe { sys::__seq_open_private(file, Self::ITERATOR, size) }.cast::<Self>();
        if this.is_null() {
            return ENOMEM.to_errno();
        }
        // SAFETY: `this` is new, and `Dir::add` put the file into the inode.
        unsafe { (*this).file = (*inode).i_private.cast() };
        0
    }

    /// # Safety
    ///
    /// Only debugfs may call this, for a file made by [`Dir::add`].
    unsafe extern "C" fn write(
        file: *mut sys::file,
        _bytes: *const c_char,
        count: usize,
        _position: *mut sys::loff_t,
    ) -> isize {
        // SAFETY: `Dir::add` put the file into the inode. It lives while debugfs lets this run.
        let file = unsafe { &*(*(*file).f_inode).i_private.cast::<File<T>>() };
        let Some(clear) = file.clear else {
            return EINVAL.to_errno() as isize;
        };
        clear(&file.data);
        isize::try_from(count).unwrap_or(isize::MAX)
    }

    /// # Safety
    ///
    /// Only the `seq_file` of [`Reader::open`] may call this, under its lock.
    unsafe extern "C" fn start(seq: *mut sys::seq_file, position: *mut sys::loff_t) -> *mut c_void {
        // SAFETY: Both are valid, and the lock is held. `private` is not null, so it is a token.
        unsafe {
            (*(*seq).private.cast::<Self>()).from = (*position).unsigned_abs();
            (*seq).private
        }
    }

    /// # Safety
    ///
    /// As for [`Reader::start`], whose token `this` is.
    unsafe extern "C" fn show(seq: *mut sys::seq_file, this: *mut c_void) -> c_int {
        let this = this.cast::<Self>();
        // SAFETY: The lock is held, and the file lives while debugfs lets operations run.
        unsafe {
            let File { data, row, .. } = &*(*this).file;
            (*this).shown = row(data, (*this).from, SeqFile::from_raw(seq)).unwrap_or(u64::MAX);
        }
        0
    }

    /// # Safety
    ///
    /// As for [`Reader::show`].
    unsafe extern "C" fn next(
        seq: *mut sys::seq_file,
        this: *mut c_void,
        position: *mut sys::loff_t,
    ) -> *mut c_void {
        // SAFETY: All three are valid, and the lock is held.
        unsafe {
            let Ok(shown) = i64::try_from((*this.cast::<Self>()).shown) else {
                // `seq_file` insists that the position moves, also at the end.
                *position = (*position).saturating_add(1);
                return ptr::null_mut();
            };
            *position = shown.saturating_add(1);
            Self::start(seq, position)
        }
    }

    extern "C" fn stop(_seq: *mut sys::seq_file, _this: *mut c_void) {}
}
