// SPDX-License-Identifier: GPL-2.0

//! The adapter's ports.

use super::Adapter;
use kernel::prelude::*;

impl Adapter {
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
