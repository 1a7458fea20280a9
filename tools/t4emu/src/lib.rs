// SPDX-License-Identifier: GPL-2.0

//! An emulated Chelsio T4, T5 or T6 adapter, served to QEMU over vfio-user.
//!
//! [`adapter::Adapter`] is the whole device, and does no waiting of its own. [`server`] feeds it
//! the guest's accesses, the commands of `t4ctl` and the passing of time.

#![forbid(unsafe_code)]

pub mod adapter;
mod bytes;
mod chaos;
pub mod chip;
mod choices;
mod cpl;
pub mod log;
mod memory;
mod meters;
pub mod net;
mod offload;
mod pci;
pub mod profile;
mod rdma;
pub mod rules;
mod script;
pub mod server;
mod sge;
mod tables;
#[cfg(test)]
mod tests;
mod timeline;
pub mod wire;
