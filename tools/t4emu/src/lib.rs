// SPDX-License-Identifier: GPL-2.0

//! An emulated Chelsio T4, T5 or T6 adapter, served to QEMU over vfio-user.

pub mod net;
pub mod wire;
