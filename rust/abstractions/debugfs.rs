// SPDX-License-Identifier: GPL-2.0

//! debugfs files that are streamed row by row.
//!
//! The files of [`kernel::debugfs`] are formatted whole into one buffer, which does not suit a
//! table of ten thousand rows that change while it is read.
//!
//! C headers: `include/linux/debugfs.h`, `include/linux/seq_file.h`

use crate::compat::this_module;
use core::{
    marker::PhantomData,
    ptr, //
};
use kernel::{
    prelude::*,
    seq_file::SeqFile,
    sync::Arc, //
};

/// A file that is made of rows. Each has a position, which it keeps as long as it exists.
#[vtable]
pub trait Rows: 'static {
    /// What the rows are taken from.
    type Data: Send + Sync + 'static;

    /// The name of the file.
    const NAME: &'static CStr;

    /// Prints the first row at or after position `from` and returns its position, if there is one.
    ///
    /// It may sleep, and may be asked for a row again. Positions are below 2^63.
    fn row(data: &Self::Data, from: u64, out: &SeqFile) -> Option<u64>;

    /// Handles a write, whatever its bytes. Writes fail unless this is implemented.
    fn clear(_data: &Self::Data) {}
}

/// A directory, which is removed with all that it holds on drop. That may sleep.
///
/// As usual with debugfs, failing to create it is no error: it then stays empty.
///
/// # Invariants
///
/// `dentry` is what `debugfs_create_dir` returned, and has not been removed. The files in it point
/// to `data`.
pub struct Dir<T> {
    dentry: *mut sys::dentry,
    data: Arc<T>,
    _parent: Option<Arc<Dir<()>>>,
}

// SAFETY: A dentry belongs to no task, and the rest is `Arc<T>`.
unsafe impl<T: Send + Sync> Send for Dir<T> {}
// SAFETY: debugfs has locks of its own.
unsafe impl<T: Send + Sync> Sync for Dir<T> {}

impl Dir<()> {
    /// Creates a directory at the top of debugfs.
    pub fn top(name: &CStr) -> Result<Arc<Self>> {
        let data = Arc::new((), GFP_KERNEL)?;
        Ok(Arc::new(Self::create(name, None, data), GFP_KERNEL)?)
    }

    /// Creates a directory in this one, for files that show `data`.
    pub fn subdir<T>(self: &Arc<Self>, name: &CStr, data: Arc<T>) -> Dir<T> {
        Dir::create(name, Some(self.clone()), data)
    }
}

impl<T> Dir<T> {
    fn create(name: &CStr, parent: Option<Arc<Dir<()>>>, data: Arc<T>) -> Self {
        let above = parent.as_ref().map_or(ptr::null_mut(), |dir| dir.dentry);
        // INVARIANT: Only dropping this or its parent removes it, and it keeps the parent alive.
        Self {
            // SAFETY: `above` is null, an error pointer or a live directory, as debugfs allows.
            dentry: unsafe { sys::debugfs_create_dir(name.as_char_ptr(), above) },
            data,
            _parent: parent,
        }
    }

    /// Adds the file `R`, which only root can open.
    ///
    /// Its mode is read-only even if it can be cleared, because lockdown lets no other file be
    /// read. Root overrides the mode.
    pub fn add<R: Rows<Data = T>>(&self) {
        // SAFETY: The directory is live. The operations expect an `R::Data`, and debugfs calls
        // none that uses it once the directory has been removed, which is before `data` goes.
        unsafe {
            sys::debugfs_create_file_size(
                R::NAME.as_char_ptr(),
                0o400,
                self.dentry,
                Arc::as_ptr(&self.data).cast_mut().cast(),
                File::<R>::OPERATIONS,
                4096,
            )
        }
    }
}

impl<T> Drop for Dir<T> {
    fn drop(&mut self) {
        // SAFETY: By the invariant it has not been removed. This waits for running operations.
        unsafe { sys::debugfs_remove(self.dentry) }
    }
}

/// The private data of an open file. The `seq_file`'s lock guards `shown`.
#[repr(C)]
struct File<R: Rows> {
    data: *const R::Data,
    /// The position of the row printed last, or [`File::END`].
    shown: u64,
    from: u64,
    _rows: PhantomData<R>,
}

impl<R: Rows> File<R> {
    const END: u64 = u64::MAX;

    const OPERATIONS: &'static sys::file_operations = &sys::file_operations {
        owner: this_module().as_ptr(),
        open: Some(Self::open),
        read: Some(sys::seq_read),
        write: if R::HAS_CLEAR {
            Some(Self::write)
        } else {
            None
        },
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
        // SAFETY: `this` is new, and `Dir::add` put the data into the inode.
        unsafe { (*this).data = (*inode).i_private.cast() };
        0
    }

    /// # Safety
    ///
    /// Only debugfs may call this, for a file that [`File::open`] has opened.
    unsafe extern "C" fn write(
        file: *mut sys::file,
        _bytes: *const c_char,
        count: usize,
        _position: *mut sys::loff_t,
    ) -> isize {
        // SAFETY: `open` set up this chain, and the data lives while debugfs lets operations run.
        R::clear(unsafe {
            let seq = (*file).private_data.cast::<sys::seq_file>();
            &*(*(*seq).private.cast::<Self>()).data
        });
        isize::try_from(count).unwrap_or(isize::MAX)
    }

    /// # Safety
    ///
    /// Only the `seq_file` of [`File::open`] may call this, under its lock.
    unsafe extern "C" fn start(seq: *mut sys::seq_file, position: *mut sys::loff_t) -> *mut c_void {
        // SAFETY: Both are valid, and the lock is held. `private` is not null, so it is a token.
        unsafe {
            (*(*seq).private.cast::<Self>()).from = (*position).unsigned_abs();
            (*seq).private
        }
    }

    /// # Safety
    ///
    /// As for [`File::start`], whose token `this` is.
    unsafe extern "C" fn show(seq: *mut sys::seq_file, this: *mut c_void) -> c_int {
        let this = this.cast::<Self>();
        // SAFETY: The lock is held, and the data lives while debugfs lets operations run.
        unsafe {
            let row = R::row(&*(*this).data, (*this).from, SeqFile::from_raw(seq));
            (*this).shown = row.unwrap_or(Self::END);
        }
        0
    }

    /// # Safety
    ///
    /// As for [`File::show`].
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
