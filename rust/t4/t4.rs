// SPDX-License-Identifier: GPL-2.0

//! The formats of what the driver and a T4, T5 or T6 adapter exchange.

#![forbid(unsafe_code)]

extern crate cxgb4_sys as sys;

#[macro_use]
mod field;

pub mod abi;
pub mod cpl;
pub mod cqe;
pub mod firmware;
pub mod memory;
pub mod names;
pub mod queue;
pub mod request;
pub mod resource;
pub mod tpt;
pub mod wqe;
