// SPDX-License-Identifier: GPL-2.0

//! The files in `iw_cxgb4/<PCI address>/`. Their formats are described in `Documentation/`.

mod eps;
mod failures;
mod qps;
mod stags;
mod stats;
mod wr_log;

use crate::device::Device;
use abstractions::debugfs::Dir;
use kernel::sync::Arc;

/// Creates the directory of `device` in `top`.
pub(crate) fn create(top: &Arc<Dir<()>>, device: &Arc<Device>) -> Dir<Device> {
    let dir = top.subdir(device.adapter.name(), device.clone());
    dir.add::<eps::Eps>();
    dir.add::<stats::Stats>();
    dir.add::<stats::Health>();
    dir.add::<failures::Failures>();
    dir.add::<qps::Qps>();
    dir.add::<stags::Stags>();
    if device.verbs.log.is_some() {
        dir.add::<wr_log::WrLog>();
    }
    dir
}
