// SPDX-License-Identifier: GPL-2.0

//! iWARP driver for Chelsio T4, T5 and T6 adapters.

#![forbid(unsafe_code)]

mod cm;
mod context;
mod cq;
mod debugfs;
mod device;
mod doorbell;
mod event;
mod firmware;
#[cfg(CONFIG_INFINIBAND_CXGB4_RUST_KUNIT_TEST)]
mod kunit;
mod lifecycle;
mod mr;
mod pd;
mod qp;
mod recent;
mod resource;
mod srq;
mod stats;
mod verbs;

use cxgb4::Registration;
use kernel::prelude::*;

module! {
    type: Module,
    name: "iw_cxgb4",
    description: "Chelsio T4/T5/T6 RDMA driver, in Rust",
    license: "GPL",
}

struct Module {
    _uld: Registration<lifecycle::Uld>,
}

impl kernel::Module for Module {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        Ok(Self {
            _uld: Registration::new(lifecycle::Uld::new()?)?,
        })
    }
}
