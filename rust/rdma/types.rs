// SPDX-License-Identifier: GPL-2.0

//! The types that all parts of the layer share: a driver's objects, access rights and netlink
//! details. None of them has a lock.

use abstractions::compat::errors::EMSGSIZE;
use core::ptr;
use kernel::{
    error::to_result,
    prelude::*, //
};

/// The driver's part of each kind of verbs object. [`Driver`](crate::Driver) says what they must
/// do.
pub trait Objects: Send + Sync + Sized + 'static {
    /// A user context, or [`Unsupported`] if only the kernel may use the device.
    type Context;
    /// A protection domain.
    type Pd;
    /// A completion queue.
    type Cq;
    /// A queue pair.
    type Qp;
    /// A shared receive queue, or [`Unsupported`].
    type Srq;
    /// A memory region.
    type Mr;
}

/// Stands for a kind of object that a device does not have.
pub enum Unsupported {}

/// What may be done with a region, besides reading it locally.
#[derive(Clone, Copy, Default)]
pub struct Access(pub(crate) c_int);

impl Access {
    /// The local device may write to it.
    #[inline]
    pub fn local_write(self) -> bool {
        self.0 & sys::IB_ACCESS_LOCAL_WRITE as c_int != 0
    }

    /// A peer may read it.
    #[inline]
    pub fn remote_read(self) -> bool {
        self.0 & sys::IB_ACCESS_REMOTE_READ as c_int != 0
    }

    /// A peer may write to it.
    #[inline]
    pub fn remote_write(self) -> bool {
        self.0 & sys::IB_ACCESS_REMOTE_WRITE as c_int != 0
    }

    /// Memory windows may be bound to it.
    #[inline]
    pub fn window_bind(self) -> bool {
        self.0 & sys::IB_ACCESS_MW_BIND as c_int != 0
    }
}

/// The driver's own details of an object, as `rdma res show -dd` prints them.
///
/// # Invariants
///
/// The netlink `message` is being built and is ours alone. `table` is null, or is the attribute
/// that this value has opened in it.
pub struct DriverDetails {
    message: *mut sys::sk_buff,
    table: *mut sys::nlattr,
}

type Put<T> = unsafe extern "C" fn(*mut sys::sk_buff, *const c_char, T) -> c_int;

impl DriverDetails {
    /// Adds what `describe` gives to `message`, or nothing if it fails. Returns an errno or zero.
    ///
    /// # Safety
    ///
    /// `message` is the argument of a running `fill_res_*_entry` operation.
    pub(crate) unsafe fn fill(
        message: *mut sys::sk_buff,
        describe: impl FnOnce(&mut Self) -> Result,
    ) -> c_int {
        // INVARIANT: By the safety requirements, and the value does not leave this function.
        let mut details = Self {
            message,
            table: ptr::null_mut(),
        };
        let result = describe(&mut details);

        if !details.table.is_null() {
            // SAFETY: By the type's invariants `table` is open in `message`.
            unsafe {
                match result {
                    Ok(()) => sys::nla_nest_end(details.message, details.table),
                    Err(_) => sys::nla_nest_cancel(details.message, details.table),
                }
            }
        }
        result.map_or_else(Error::to_errno, |()| 0)
    }

    fn put<T>(&mut self, put: Put<T>, name: &CStr, value: T) -> Result {
        if self.table.is_null() {
            const TABLE: c_int = sys::RDMA_NLDEV_ATTR_DRIVER as c_int;
            // SAFETY: `message` is valid and ours by the type's invariants.
            self.table = unsafe { sys::nla_nest_start_noflag(self.message, TABLE) };
            if self.table.is_null() {
                return Err(EMSGSIZE);
            }
        }
        // SAFETY: `message` is valid and ours by the type's invariants. Each function that is
        // passed as `put` only copies `name`.
        to_result(unsafe { put(self.message, name.as_char_ptr(), value) })
    }

    /// Adds a number that is shown in decimal.
    pub fn u32(&mut self, name: &CStr, value: u32) -> Result {
        self.put(sys::rdma_nl_put_driver_u32, name, value)
    }

    /// Adds several numbers that are shown in decimal. Each must fit 32 bits.
    pub fn numbers(&mut self, all: &[(&CStr, usize)]) -> Result {
        (all.iter()).try_for_each(|&(name, value)| self.u32(name, value.try_into()?))
    }

    /// Adds a number that is shown in hexadecimal.
    pub fn u32_hex(&mut self, name: &CStr, value: u32) -> Result {
        self.put(sys::rdma_nl_put_driver_u32_hex, name, value)
    }

    /// Adds a long number that is shown in decimal.
    pub fn u64(&mut self, name: &CStr, value: u64) -> Result {
        self.put(sys::rdma_nl_put_driver_u64, name, value)
    }

    /// Adds a long number that is shown in hexadecimal.
    pub fn u64_hex(&mut self, name: &CStr, value: u64) -> Result {
        self.put(sys::rdma_nl_put_driver_u64_hex, name, value)
    }
}
