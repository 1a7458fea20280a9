// SPDX-License-Identifier: GPL-2.0

//! The adapter's ports: their network devices, channels, MTUs and speeds. Nothing here sleeps or
//! takes the RTNL.

use crate::adapter::Adapter;
use abstractions::{
    compat::errors::EHOSTUNREACH,
    net::NetDevice, //
};
use kernel::prelude::*;

/// One of an adapter's ports.
#[derive(Clone, Copy)]
pub struct Port {
    /// Its number, counted from 0.
    pub index: u8,
    /// The channel that it sends on.
    pub channel: u8,
    /// The index of its entry in the source MAC table (SMT).
    pub source_mac: u8,
}

impl Adapter {
    /// Returns the port that `device` is, or fails with `EHOSTUNREACH` if it is none of ours.
    pub fn port_of(&self, device: &NetDevice) -> Result<Port> {
        let lld = self.lld()?;
        let raw = device.as_raw();
        let index = (0..self.info().nports).find(|&index| lld.port(index.into()) == Some(raw));
        let index = index.ok_or(EHOSTUNREACH)?;
        // SAFETY: The device is one of cxgb4's ports, which `lld` keeps valid.
        let channel = unsafe { sys::cxgb4_port_chan(raw) };
        // SAFETY: As for `channel`.
        let source_mac = unsafe { sys::port_source_mac(raw) };
        Ok(Port {
            index,
            channel: channel.try_into()?,
            source_mac,
        })
    }

    /// Returns the network device of port `index`.
    pub fn net_device(&self, index: u8) -> Result<NetDevice> {
        let lld = self.lld()?;
        let port = lld.port(index.into()).ok_or(ENODEV)?;
        // SAFETY: `lld` keeps the port valid, and the helper returns a reference to it.
        unsafe { NetDevice::adopt(sys::netdev_physical(port)) }
    }

    /// Returns the index of the entry of the MTU table that best fits a path of `mtu` bytes, of
    /// which `headers` are headers.
    ///
    /// It prefers one whose payload is a multiple of eight bytes, as FPDUs are.
    pub fn mtu_index(&self, mtu: u16, headers: u16) -> u32 {
        let table = self.info().mtus.as_ptr();
        let payload = mtu.saturating_sub(headers);
        let mut index = 0;
        // SAFETY: The table has the `NMTUS` entries that cxgb4 reads.
        unsafe { sys::cxgb4_best_aligned_mtu(table, headers, payload, 8, &mut index) };
        index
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
