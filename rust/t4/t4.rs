// SPDX-License-Identifier: GPL-2.0

//! The formats of what the driver and a T4, T5 or T6 adapter exchange.

#![forbid(unsafe_code)]

extern crate cxgb4_sys as sys;

pub mod abi;
pub mod cpl;
pub mod cqe;
mod field;
pub mod firmware;
pub mod memory;
pub mod names;
pub mod queue;
pub mod request;
pub mod resource;
pub mod tpt;
pub mod wqe;

/// The chip generation, on which the layout of some messages depends.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Generation {
    /// Terminator 4.
    T4,
    /// Terminator 5.
    T5,
    /// Terminator 6.
    T6,
}
