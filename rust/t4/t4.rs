// SPDX-License-Identifier: GPL-2.0

//! The formats of what the driver and a T4, T5 or T6 adapter exchange.

#![forbid(unsafe_code)]

pub mod firmware;
