// SPDX-License-Identifier: GPL-2.0

//! Raw bindings to the RDMA core, generated from the kernel's headers at build time.
//!
//! Everything in [`kernel::bindings`] is re-exported. Where that has only a stub of a type, the
//! full definition generated here hides it.

pub use kernel::bindings::*;
use kernel::ffi;

include!(concat!(env!("IW_CXGB4_OBJECTS"), "/sys/generated.rs"));
