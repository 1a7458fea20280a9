// SPDX-License-Identifier: GPL-2.0

//! Macros that declare what Chelsio's headers declare, and check it against them.
//!
//! The headers are not vendored, and the host build has no kernel tree. So values and layouts are
//! written out in this crate under the headers' names, and in the kernel build the macro that
//! declares one also asserts, at compile time, that bindgen found the same in the header.

use core::ffi::CStr;

/// Fails the kernel build unless `$ours` equals the header's constant `$name`.
macro_rules! assert_constant {
    ($ours:expr, $name:ident) => {
        // bindgen's types vary, but every constant that is used here has at most 32 bits.
        #[cfg(not(feature = "host"))]
        #[allow(clippy::cast_possible_truncation, clippy::unnecessary_cast)]
        const _: () = assert!(
            $ours as u32 == cxgb4_sys::$name as u32,
            concat!(stringify!($name), " differs from the header")
        );
    };
}
pub(crate) use assert_constant;

/// Declares constants of the headers.
macro_rules! constants {
    ($($(#[$doc:meta])* $vis:vis const $name:ident: $type:ty = $value:expr;)*) => {$(
        $(#[$doc])*
        $vis const $name: $type = $value;
        $crate::header::assert_constant!($name, $name);
    )*};
}
pub(crate) use constants;

/// Declares one-byte codes of the headers, and a function that gives a code's name less `$prefix`.
macro_rules! named_codes {
    (
        $(#[$doc:meta])*
        pub fn $lookup:ident without $prefix:literal;
        $($name:ident = $value:expr,)*
    ) => {
        $crate::header::constants! {$(
            #[doc = concat!("The header's `", stringify!($name), "`.")]
            pub const $name: u8 = $value;
        )*}

        $(#[$doc])*
        #[inline]
        pub fn $lookup(code: u8) -> Option<&'static core::ffi::CStr> {
            match code {
                $($name => Some(const {
                    $crate::header::without_prefix(concat!(stringify!($name), "\0"), $prefix)
                }),)*
                _ => None,
            }
        }
    };
}
pub(crate) use named_codes;

/// The rest of `name`, which starts with `prefix` and ends with a NUL.
pub(crate) const fn without_prefix(name: &'static str, prefix: &str) -> &'static CStr {
    let (_, rest) = name.as_bytes().split_at(prefix.len());
    match CStr::from_bytes_with_nul(rest) {
        Ok(rest) => rest,
        Err(_) => c"",
    }
}

/// Declares bit fields of the headers, each as a `Field` and by one of its constructors.
///
/// The shift is checked against `NAME_S`, and the mask of a `masked` field against `NAME_M`.
macro_rules! fields {
    (@mask masked $name:ident) => {
        #[cfg(not(feature = "host"))]
        kernel::macros::paste! { $crate::header::assert_constant!($name.mask, [<$name _M>]); }
    };
    (@mask $other:ident $name:ident) => {};
    ($($(#[$doc:meta])* $vis:vis const $name:ident = $kind:ident($($argument:expr),*);)*) => {$(
        $(#[$doc])*
        $vis const $name: $crate::field::Field = $crate::field::Field::$kind($($argument),*);
        #[cfg(not(feature = "host"))]
        kernel::macros::paste! { $crate::header::assert_constant!($name.shift, [<$name _S>]); }
        $crate::header::fields!(@mask $kind $name);
    )*};
}
pub(crate) use fields;

/// Declares `repr(C)` structures, each as `struct Ours = bindgens_name { fields }`.
///
/// The size of the structure, and the offset and size of each field, are checked against the C
/// structure. No field can be forgotten: `IntoBytes` refuses padding, so the fields that are listed
/// must cover every byte of the C structure.
///
/// `ours as theirs` names a field that bindgen calls otherwise, such as a byte of C bit fields. A
/// flexible array has no size and is left out: its elements are written after the structure.
macro_rules! structs {
    (@field $name:ident, $c_name:ident, $type:ty, $field:ident) => {
        $crate::header::structs!(@field $name, $c_name, $type, $field as $field);
    };
    (@field $name:ident, $c_name:ident, $type:ty, $field:ident as $c_field:ident) => {
        assert!(
            core::mem::offset_of!($name, $field)
                == core::mem::offset_of!(cxgb4_sys::$c_name, $c_field),
            concat!(stringify!($name), ".", stringify!($field), " is not where the header has it")
        );
        assert!(
            size_of::<$type>()
                == $crate::header::size_of_field(|c: &cxgb4_sys::$c_name| &c.$c_field),
            concat!(stringify!($name), ".", stringify!($field), " has another size in the header")
        );
    };
    ($(
        $(#[$attribute:meta])*
        $vis:vis struct $name:ident = $c_name:ident {
            $($(#[$doc:meta])* $field:ident $(as $c_field:ident)?: $type:ty,)*
        }
    )*) => {$(
        $(#[$attribute])*
        #[derive(Clone, Copy, zerocopy_derive::Immutable)]
        #[derive(zerocopy_derive::FromBytes, zerocopy_derive::IntoBytes)]
        #[repr(C)]
        $vis struct $name {$(
            $(#[$doc])*
            #[allow(missing_docs)]
            $vis $field: $type,
        )*}

        #[cfg(not(feature = "host"))]
        const _: () = {
            $($crate::header::structs!(@field $name, $c_name, $type, $field $(as $c_field)?);)*
            assert!(
                size_of::<$name>() == size_of::<cxgb4_sys::$c_name>(),
                concat!(stringify!($name), " has another size in the header")
            );
        };
    )*};
}
pub(crate) use structs;

/// The size of the field that a function selects.
#[cfg(not(feature = "host"))]
// rustc does not count a use within `const _` as one.
#[allow(dead_code)]
pub(crate) const fn size_of_field<S, F>(_select: fn(&S) -> &F) -> usize {
    size_of::<F>()
}
