// SPDX-License-Identifier: GPL-2.0

//! The adapter's ports, as the RDMA core wants them.

use super::Adapter;
use crate::rdma::port::Port;
use core::ptr::NonNull;
use kernel::prelude::*;

impl Adapter {
    /// Returns the network device of port `index`.
    pub fn rdma_port(&self, index: usize) -> Result<Port> {
        let lld = self.lld()?;
        let raw = lld.port(index).and_then(NonNull::new).ok_or(EINVAL)?;
        // SAFETY: cxgb4's ports are Ethernet devices, which it keeps while `lld` is held.
        Ok(unsafe { Port::new(raw) })
    }

    /// Returns the speed of port `index` in Mb/s, or 0 if it has no link.
    ///
    /// Unlike ethtool this needs no RTNL, which cxgb4 may hold while it waits for the caller.
    pub fn port_speed(&self, index: usize) -> Result<u32> {
        let lld = self.lld()?;
        let port = lld.port(index).ok_or(EINVAL)?;
        // SAFETY: It is one of cxgb4's ports, which `lld` keeps valid.
        Ok(unsafe { sys::port_speed(port) })
    }
}
