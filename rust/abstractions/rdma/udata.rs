// SPDX-License-Identifier: GPL-2.0

//! What a driver and its library in userspace tell each other when an object is created.

use super::{
    context::ContextObject,
    mmap::{
        Keys,
        Mapping,
        Offers, //
    },
    Driver, //
};
use kernel::{
    error::to_result,
    prelude::*, //
};
use zerocopy::Immutable;

/// The driver's share of a command from userspace.
///
/// # Invariants
///
/// `raw` and `context` are those of a command that is running on this thread for all of `'a`.
/// `offers` belongs to an object of that context, or to the context itself.
pub struct Udata<'a> {
    raw: *mut sys::ib_udata,
    context: *mut sys::ib_ucontext,
    keys: &'a Keys,
    offers: &'a mut Offers,
}

impl<'a> Udata<'a> {
    /// # Safety
    ///
    /// The arguments satisfy the type's invariants.
    pub(super) unsafe fn new(
        raw: *mut sys::ib_udata,
        context: *mut sys::ib_ucontext,
        keys: &'a Keys,
        offers: &'a mut Offers,
    ) -> Self {
        Self {
            raw,
            context,
            keys,
            offers,
        }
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

    /// Gives the library as much of `response` as it has room for, and zeroes the rest of its room.
    ///
    /// `IntoBytes` rules out padding, which could leak the kernel's stack.
    pub fn respond<T: IntoBytes + Immutable>(&mut self, response: &T) -> Result {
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
    /// The offer lapses when the object that is being created is destroyed, or fails to be.
    pub fn offer(&mut self, mapping: Mapping) -> Result<u64> {
        // SAFETY: By the type's invariants `context` is valid, and `offers` belongs to an object
        // that the core destroys no later than the context.
        unsafe { self.offers.add(self.context, self.keys, mapping) }
    }
}

/// The process on whose behalf an object is being created.
pub struct User<'a, D: Driver> {
    /// The process's context on the device.
    pub context: &'a D::Context,
    /// The driver's share of the command.
    pub udata: Udata<'a>,
}

impl<'a, D: Driver> User<'a, D> {
    /// Returns `None` for a null `raw`, which stands for a consumer in the kernel.
    ///
    /// # Safety
    ///
    /// `raw` is null, or is the argument of an operation of `D` that runs for all of `'a` and
    /// creates the object that `offers` belongs to.
    pub(super) unsafe fn new(raw: *mut sys::ib_udata, offers: &'a mut Offers) -> Option<Self> {
        if raw.is_null() {
            return None;
        }
        // SAFETY: The core embeds `raw` in the command's attributes. A command that creates an
        // object has a context, which was made by `D` and is live until the command ends.
        unsafe {
            let context = sys::ib_udata_context(raw);
            let object = ContextObject::<D>::borrow(context);
            Some(Self {
                context: &object.data,
                udata: Udata::new(raw, context, &object.extra, offers),
            })
        }
    }
}
