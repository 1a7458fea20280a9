// SPDX-License-Identifier: GPL-2.0

//! What a driver and its library in userspace tell each other when an object is created.
//!
//! The data is copied from and to the calling process, so this runs in the command's own task.

use super::mmap::{
    self,
    Mapping, //
};
use kernel::{
    error::to_result,
    prelude::*,
    sync::Arc, //
};
use zerocopy::{
    FromBytes,
    IntoBytes, //
};

/// The driver's share of a command from userspace.
///
/// # Examples
///
/// ```
/// # use rdma::user::{Mapping, Udata};
/// fn share(udata: &mut Udata<'_>, ring: Mapping) -> Result {
///     let flags: u32 = udata.input(size_of::<u32>())?;
///     if flags != 0 {
///         return Err(EINVAL);
///     }
///     let offset: u64 = udata.offer(ring)?;
///     udata.respond(&offset)
/// }
/// ```
///
/// # Invariants
///
/// `raw` is that of a command that is running on this thread for all of `'a`.
pub struct Udata<'a> {
    raw: *mut sys::ib_udata,
    table: &'a Arc<mmap::Table>,
    offers: &'a mut mmap::Offers,
}

impl<'a> Udata<'a> {
    /// # Safety
    ///
    /// `raw` satisfies the type's invariants.
    pub(crate) unsafe fn new(
        raw: *mut sys::ib_udata,
        table: &'a Arc<mmap::Table>,
        offers: &'a mut mmap::Offers,
    ) -> Self {
        Self { raw, table, offers }
    }

    /// How many bytes the library has passed for the driver.
    pub fn input_len(&self) -> usize {
        // SAFETY: `raw` is valid by the type's invariants.
        unsafe { (*self.raw).inlen }
    }

    /// How many bytes the library has room for in the response.
    pub fn output_len(&self) -> usize {
        // SAFETY: `raw` is valid by the type's invariants.
        unsafe { (*self.raw).outlen }
    }

    /// Reads what the library has passed, which must be at least `least` bytes.
    ///
    /// What an older library leaves out is zero. What a newer one adds must be zero.
    pub fn input<T: FromBytes + IntoBytes>(&self, least: usize) -> Result<T> {
        let mut input = T::new_zeroed();
        let bytes = input.as_mut_bytes();
        let start = bytes.as_mut_ptr().cast();
        let len = bytes.len();
        // SAFETY: `raw` is valid and the command is running, by the type's invariants; the
        // function writes no more than `bytes`.
        to_result(unsafe { sys::_ib_copy_validate_udata_in(self.raw, start, len, least) })?;
        Ok(input)
    }

    /// Gives the library as much of `response` as it has room for, and zeroes the rest of its room.
    ///
    /// `IntoBytes` rules out padding, which could leak the kernel's stack.
    pub fn respond<T: IntoBytes + zerocopy::Immutable>(&mut self, response: &T) -> Result {
        let bytes = response.as_bytes();
        // SAFETY: `raw` is valid and the command is running, by the type's invariants; the
        // function reads no more than `bytes`.
        to_result(unsafe { sys::_ib_respond_udata(self.raw, bytes.as_ptr().cast(), bytes.len()) })
    }

    /// Whether this user may drive hardware directly, and so may be given any of its registers.
    pub fn may_access_hardware(&self) -> bool {
        // SAFETY: The user is the current task, by the type's invariants.
        unsafe { sys::capable_of_raw_io() }
    }

    /// Lets this user map `mapping` once, and returns the offset to pass to `mmap`.
    ///
    /// The offer is withdrawn when the object that is being created is destroyed, or if its
    /// creation fails.
    pub fn offer(&mut self, mapping: Mapping) -> Result<u64> {
        self.offers.add(self.table, mapping)
    }
}

/// The process on whose behalf an object is being created.
pub struct User<'a, C> {
    /// The process's context on the device.
    pub context: &'a C,
    /// The driver's share of the command.
    pub udata: Udata<'a>,
}
