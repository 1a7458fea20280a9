// SPDX-License-Identifier: GPL-2.0

//! A device's files in sysfs. They are read in the reader's task, without a lock.

use super::object::from_raw;
use crate::driver::{
    Attribute,
    Driver, //
};
use core::slice;
use kernel::{
    fmt::Write,
    page::PAGE_SIZE,
    prelude::*, //
};

const MAX_ATTRIBUTES: usize = 8;

#[repr(C)]
struct File<D: 'static> {
    raw: sys::device_attribute,
    attribute: *const Attribute<D>,
}

/// What sysfs needs to be told about [`Driver::ATTRIBUTES`]. All zeroes is a valid value.
pub(crate) struct Group<D: 'static> {
    raw: sys::attribute_group,
    files: [File<D>; MAX_ATTRIBUTES],
    /// Points to those of `files` that are in use, and ends with null.
    list: [*mut sys::attribute; MAX_ATTRIBUTES + 1],
}

impl<D: Driver> Group<D> {
    /// Fills in the group, and returns what belongs in `ib_device_ops::device_group`.
    ///
    /// # Safety
    ///
    /// `this` points to a zeroed `Self` that does not move while the result is in use, and the
    /// result is used only for a device of `D`.
    pub(crate) unsafe fn init(this: *mut Self) -> *const sys::attribute_group {
        const { assert!(D::ATTRIBUTES.len() <= MAX_ATTRIBUTES) };

        for (index, attribute) in D::ATTRIBUTES.iter().enumerate() {
            // SAFETY: `this` is valid, and `index` is in range by the assertion. The name and
            // `attribute` are static. `attr` is the first field of the first field of `File`.
            unsafe {
                let file = (&raw mut (*this).files).cast::<File<D>>().add(index);
                let link = (&raw mut (*this).list).cast::<*mut sys::attribute>();
                let name = attribute.name.as_char_ptr();
                (*file).attribute = attribute;
                sys::device_attr_init_ro(&raw mut (*file).raw, name, Some(show::<D>));
                link.add(index).write(&raw mut (*file).raw.attr);
            }
        }
        // SAFETY: `this` is valid, and the last element of `list` is still null.
        unsafe {
            sys::attribute_group_init(&raw mut (*this).raw, (&raw mut (*this).list).cast());
            &raw const (*this).raw
        }
    }
}

/// # Safety
///
/// Only sysfs calls this, for a file of a [`Group<D>`].
unsafe extern "C" fn show<D: Driver>(
    dev: *mut sys::device,
    raw: *mut sys::device_attribute,
    page: *mut c_char,
) -> isize {
    // SAFETY: The file belongs to a registered device of `D`.
    let driver = unsafe { from_raw::<D>(sys::ib_device_of(dev)) };
    // SAFETY: `raw` is the start of a `File<D>`, whose attribute is static.
    let attribute = unsafe { &*(*raw.cast::<File<D>>()).attribute };
    // SAFETY: sysfs lends a zeroed page, of which the last byte has to stay unused.
    let page = unsafe { slice::from_raw_parts_mut(page.cast::<u8>(), PAGE_SIZE - 1) };
    let mut text = kernel::str::Formatter::new(page);

    match (attribute.show)(driver, &mut text).and_then(|()| text.write_char('\n')) {
        Ok(()) => text.bytes_written() as isize,
        Err(_) => EINVAL.to_errno() as isize,
    }
}
