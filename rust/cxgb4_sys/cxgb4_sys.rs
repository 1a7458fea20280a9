// SPDX-License-Identifier: GPL-2.0

//! Raw bindings to cxgb4 and the adapter's formats. Everything in [`sys`] is re-exported.

use kernel::ffi;
pub use sys::*;

include!(concat!(env!("IW_CXGB4_OBJECTS"), "/cxgb4_sys/generated.rs"));
