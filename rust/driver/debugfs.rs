// SPDX-License-Identifier: GPL-2.0

//! The files in `iw_cxgb4/<PCI address>/`. Their formats are described in `Documentation/`.

mod eps;
mod health;
mod qps;
mod stags;
mod stats;
mod wr_log;

pub(crate) use health::Dead;

use crate::device::Device;
use abstractions::debugfs::Dir;
use core::net::{
    IpAddr,
    SocketAddr, //
};
use health::Diagnosis;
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

fn create_for<T: Diagnosis>(top: &Arc<Dir<()>>, device: &Device, data: Arc<T>) -> Dir<T> {
    let dir = top.subdir(device.hw.adapter.name(), data);
    dir.add::<health::Status<T>>();
    dir.add::<health::Health<T>>();
    dir.add::<health::Failures<T>>();
    dir
}

/// Creates the directory of `device` in `top`.
pub(crate) fn create(top: &Arc<Dir<()>>, device: &Arc<Device>) -> Dir<Device> {
    let dir = create_for(top, device, device.clone());
    dir.add::<eps::Eps>();
    dir.add::<stats::Stats>();
    dir.add::<qps::Qps>();
    dir.add::<stags::Stags>();
    if device.hw.wr_log.is_some() {
        dir.add::<wr_log::WrLog>();
    }
    dir
}

/// Creates the directory that takes the place of that of a device whose adapter has failed.
pub(crate) fn create_dead(top: &Arc<Dir<()>>, device: &Device, dead: Dead) -> Result<Dir<Dead>> {
    Ok(create_for(top, device, Arc::new(dead, GFP_KERNEL)?))
}
