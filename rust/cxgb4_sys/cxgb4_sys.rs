// SPDX-License-Identifier: GPL-2.0

//! Raw bindings to cxgb4 and the adapter's formats. Everything in [`sys`] is re-exported.

use kernel::ffi;
// The generated code names the kernel's types without a path, and which of them it names depends
// on the kernel's series and configuration. So they cannot be imported one by one.
pub use sys::*;

include!(concat!(env!("IW_CXGB4_OBJECTS"), "/cxgb4_sys/generated.rs"));
