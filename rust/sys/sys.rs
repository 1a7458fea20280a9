// SPDX-License-Identifier: GPL-2.0

//! Raw bindings to the RDMA core, generated from the kernel's headers at build time.
//!
//! Everything in [`kernel::bindings`] is re-exported. Where that has only a stub of a type, the
//! full definition generated here hides it.

// The generated code names the kernel crate's types without a path, and which of them it names
// depends on the kernel's series and configuration. So they cannot be imported one by one.
pub use kernel::bindings::*;
use kernel::ffi;

include!(concat!(env!("IW_CXGB4_OBJECTS"), "/sys/generated.rs"));
