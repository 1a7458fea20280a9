// SPDX-License-Identifier: GPL-2.0

//! As much of librdmacm and libibverbs as the test needs. Every wait has a deadline.

mod cm;
mod queue;

#[allow(
    warnings,
    clippy::all,
    clippy::undocumented_unsafe_blocks,
    reason = "generated"
)]
pub mod sys {
    include!(concat!(env!("OUT_DIR"), "/rdma.rs"));
}

pub use cm::Id;
pub use queue::{Queue, Request, immediate};

use anyhow::{Context, Result, bail};
use std::{
    ffi::{CStr, c_char, c_int},
    io,
    time::Instant,
};

/// A function returns 0, or an errno, or -1 with the errno set.
fn done(function: &'static str, result: c_int) -> Result<()> {
    match result {
        0 => Ok(()),
        1.. => Err(io::Error::from_raw_os_error(result)).context(function),
        _ => Err(io::Error::last_os_error()).context(function),
    }
}

/// A function returns null with the errno set.
fn made<T>(function: &'static str, pointer: *mut T) -> Result<*mut T> {
    done(function, -c_int::from(pointer.is_null())).map(|()| pointer)
}

/// # Safety
///
/// `pointer` is that of a C string.
unsafe fn text(pointer: *const c_char) -> String {
    // SAFETY: The caller says so.
    unsafe { CStr::from_ptr(pointer) }
        .to_string_lossy()
        .into_owned()
}

fn await_readable(fd: c_int, deadline: Instant, what: &str) -> Result<()> {
    let left = deadline.saturating_duration_since(Instant::now());
    let mut entry = libc::pollfd {
        fd,
        events: libc::POLLIN,
        revents: 0,
    };
    // SAFETY: There is one entry.
    match unsafe { libc::poll(&mut entry, 1, left.as_millis().try_into()?) } {
        0 => bail!("{what} did not come in time"),
        result => done("poll", result.min(0)),
    }
}

/// Owns an object of libibverbs or librdmacm, and destroys it when dropped.
struct Owned<T>(*mut T, unsafe extern "C" fn(*mut T) -> c_int);

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: It was made with its destructor, which refuses an object that is still in use.
        let result = unsafe { (self.1)(self.0) };
        if let Err(error) = done(std::any::type_name::<T>(), result) {
            eprintln!("c4iwtest: cannot destroy {error:#}");
        }
    }
}
