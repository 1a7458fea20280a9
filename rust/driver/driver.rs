// SPDX-License-Identifier: GPL-2.0

//! iWARP driver for Chelsio T4, T5 and T6 adapters.
//!
//! A module uses only those before it: [`hw`], [`mr`], [`cq`], [`srq`], [`qp`], [`cm`], [`device`],
//! [`provider`], [`debugfs`], [`lifecycle`].

#![forbid(unsafe_code)]

/// Logs a line about an adapter, with one of the `dev_` macros.
macro_rules! log {
    ($level:ident, $adapter:expr, $($text:tt)+) => {
        kernel::$level!($adapter.device(), "iw_cxgb4: {}\n", kernel::prelude::fmt!($($text)+))
    };
}

/// Like `log!`, but rate-limited, for lines that the adapter, a peer or a user can cause at will.
macro_rules! log_ratelimited {
    ($level:ident, $adapter:expr, $($text:tt)+) => {
        abstractions::ratelimited!(
            $level, $adapter.device(), "iw_cxgb4: {}\n", kernel::prelude::fmt!($($text)+)
        )
    };
}

mod cm;
mod cq;
mod debugfs;
mod device;
mod hw;
mod lifecycle;
mod mr;
mod provider;
mod qp;
mod srq;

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
