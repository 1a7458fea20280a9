// SPDX-License-Identifier: GPL-2.0

//! iWARP driver for Chelsio T4, T5 and T6 adapters.

#![forbid(unsafe_code)]

use kernel::prelude::*;

module! {
    type: Module,
    name: "iw_cxgb4",
    description: "Chelsio T4/T5/T6 RDMA driver, in Rust",
    license: "GPL",
}

struct Module;

impl kernel::Module for Module {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        Ok(Self)
    }
}
