// SPDX-License-Identifier: GPL-2.0

//! Raw bindings to the RDMA core and cxgb4, generated from the kernel's headers at build time.
//!
//! Everything in [`kernel::bindings`] is re-exported. Where that has only a stub of a type, the
//! full definition generated here hides it.

#![allow(
    clippy::all,
    clippy::as_underscore,
    clippy::cast_lossless,
    clippy::ptr_as_ptr,
    clippy::ref_as_ptr,
    clippy::undocumented_unsafe_blocks,
    improper_ctypes,
    missing_docs,
    non_camel_case_types,
    non_snake_case,
    non_upper_case_globals,
    unreachable_pub,
    unsafe_op_in_unsafe_fn
)]

pub use kernel::bindings::*;
use kernel::ffi;

include!(env!("IW_CXGB4_BINDINGS"));
