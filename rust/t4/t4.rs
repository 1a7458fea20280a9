// SPDX-License-Identifier: GPL-2.0

//! The formats of what the driver and a T4, T5 or T6 adapter exchange.
//!
//! Structures, their fields, bit fields and constants have the names that Chelsio's headers give
//! them, so this crate is best read with the header open:
//!
//! | Module             | What it holds                       | Headers                       |
//! |--------------------|-------------------------------------|-------------------------------|
//! | [`cpl`]            | messages to and from the TCP engine | `t4_msg.h`, `t4_tcb.h`        |
//! | [`fw_wr`]          | work requests for the firmware      | `t4fw_api.h`, `t4fw_ri_api.h` |
//! | [`wqe`], [`tpt`]   | WQEs and TPT entries                | `t4fw_ri_api.h`               |
//! | [`cqe`], [`queue`] | CQEs, and rings' sizes and status   | `t4.h`                        |
//! | [`doorbell`]       | the words for doorbell registers    | `t4_regs.h`                   |
//! | [`abi`]            | what `libcxgb4` is told             | `cxgb4-abi.h`                 |
//!
//! The kernel build checks the declarations against those headers: see `header.rs`. The host build
//! needs no kernel, so the tests and the fuzzer run the code that ships.
//!
//! Everything here is computation on values. Nothing takes a lock, sleeps or allocates.

// Kbuild makes every crate `no_std` by itself.
#![cfg_attr(feature = "host", no_std)]
#![forbid(unsafe_code)]

pub mod abi;
mod chip;
pub mod cpl;
pub mod cqe;
pub mod doorbell;
mod field;
pub mod fw_wr;
mod header;
pub mod names;
pub mod queue;
pub mod retval;
pub mod tpt;
mod work_request;
pub mod wqe;

pub use chip::Chip;
pub use work_request::WorkRequest;
