// SPDX-License-Identifier: GPL-2.0

//! The files in `iw_cxgb4/<PCI address>/`. Their formats are described in `Documentation/`.
//!
//! Each file is a function that prints the first row at or after the position `from`, and returns
//! that row's position. It runs in the reader's task, and no lock is held between rows.

mod eps;
mod health;
mod qps;
mod stags;
mod stats;
mod wr_log;

pub(crate) use health::Health;

use crate::device::Device;
use abstractions::debugfs::Dir;
use core::net::{
    IpAddr,
    SocketAddr, //
};
use kernel::{
    fmt,
    prelude::*,
    sync::Arc, //
};

/// A consumer's address and port, and the port on the wire. IPv6 addresses are in full.
struct Mapped(SocketAddr, u16);

impl fmt::Display for Mapped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.ip() {
            IpAddr::V4(address) => write!(f, "{address}")?,
            IpAddr::V6(address) => {
                let [first, rest @ ..] = address.segments();
                write!(f, "{first:04x}")?;
                rest.iter()
                    .try_for_each(|group| write!(f, ":{group:04x}"))?;
            }
        }
        write!(f, ":{}/{}", self.0.port(), self.1)
    }
}

/// Creates a directory in `top` with only the files that stay when the adapter has failed.
pub(crate) fn create_health(top: &Arc<Dir>, device: &Device, health: Health) -> Result<Dir> {
    let health = Arc::new(health, GFP_KERNEL)?;
    let mut dir = Dir::new(device.hw.adapter.name(), Some(top));
    dir.add(c"status", &health, Health::status, None)?;
    dir.add(c"health", &health, Health::counters, None)?;
    dir.add(c"failures", &health, Health::failure, Some(Health::clear))?;
    Ok(dir)
}

/// Creates the directory of `device` in `top`.
pub(crate) fn create(top: &Arc<Dir>, device: &Arc<Device>) -> Result<Dir> {
    let mut dir = create_health(top, device, Health::new(device, None))?;
    dir.add(c"eps", device, eps::row, None)?;
    dir.add(c"stats", device, stats::row, Some(stats::clear))?;
    dir.add(c"qps", device, qps::row, None)?;
    dir.add(c"stags", device, stags::row, None)?;
    if device.hw.wr_log.is_some() {
        dir.add(c"wr_log", device, wr_log::row, Some(wr_log::clear))?;
    }
    Ok(dir)
}
