// SPDX-License-Identifier: GPL-2.0

//! The core's calls that query a device and its ports. All of them run in process context.

use super::object::from_raw;
use crate::driver::Driver;
use core::{
    ptr,
    slice, //
};
use kernel::{
    error::{
        from_result,
        to_result, //
    },
    prelude::*,
    warn_on, //
};

/// A port has one GID.
const GIDS: c_int = 1;

pub(crate) const fn fill_ops<D: Driver>(ops: &mut sys::ib_device_ops) {
    ops.query_device = Some(query_device::<D>);
    ops.query_port = Some(query_port::<D>);
    ops.query_gid = Some(query_gid::<D>);
    ops.get_port_immutable = Some(port_immutable);
    if D::HAS_FIRMWARE_VERSION {
        ops.get_dev_fw_str = Some(firmware_version::<D>);
    }
    if D::HAS_READ_COUNTERS && !D::COUNTERS.is_empty() {
        ops.alloc_hw_device_stats = Some(allocate_counters::<D>);
        ops.alloc_hw_port_stats = Some(allocate_port_counters::<D>);
        ops.get_hw_stats = Some(read_counters::<D>);
    }
}

/// The core numbers ports from one, and drivers from zero.
fn port_index(number: u32) -> Result<usize> {
    (number as usize).checked_sub(1).ok_or(EINVAL)
}

/// # Safety
///
/// Only the core calls this, as `query_device` of a device of `D`.
unsafe extern "C" fn query_device<D: Driver>(
    device: *mut sys::ib_device,
    attributes: *mut sys::ib_device_attr,
    udata: *mut sys::ib_udata,
) -> c_int {
    from_result(|| {
        // SAFETY: `udata` is null or the running command's.
        to_result(unsafe { sys::ib_no_udata_io(udata) })?;
        // SAFETY: The device is one of `D`.
        let driver = unsafe { from_raw::<D>(device) };
        // SAFETY: The core lends the zeroed `attributes`.
        let attributes = unsafe { &mut *attributes };
        driver.attributes().store(attributes);
        Ok(0)
    })
}

/// # Safety
///
/// Only the core calls this, as `query_port` of a device of `D`.
unsafe extern "C" fn query_port<D: Driver>(
    device: *mut sys::ib_device,
    port: u32,
    raw: *mut sys::ib_port_attr,
) -> c_int {
    from_result(|| {
        // SAFETY: The device is one of `D`.
        let driver = unsafe { from_raw::<D>(device) };
        // SAFETY: The core lends the initialised `raw`.
        let raw = unsafe { &mut *raw };
        let attributes = driver.port_attributes(port_index(port)?)?;
        raw.port_cap_flags = attributes.capabilities;
        raw.max_msg_sz = attributes.max_message_size;
        raw.gid_tbl_len = GIDS;
        // The core has filled these in if the port has a network device.
        if raw.state == sys::IB_PORT_NOP {
            raw.state = sys::IB_PORT_ACTIVE;
            raw.phys_state = sys::IB_PORT_PHYS_STATE_LINK_UP.try_into()?;
            raw.max_mtu = sys::IB_MTU_4096;
            raw.active_mtu = sys::IB_MTU_4096;
        }
        let (width, speed) = attributes.lanes();
        raw.active_width = width.try_into()?;
        raw.active_speed = speed.try_into()?;
        Ok(0)
    })
}

/// # Safety
///
/// Only the core calls this, as `query_gid` of a device of `D`.
unsafe extern "C" fn query_gid<D: Driver>(
    device: *mut sys::ib_device,
    port: u32,
    _index: c_int,
    raw: *mut sys::ib_gid,
) -> c_int {
    from_result(|| {
        // SAFETY: The device is one of `D`.
        let gid = unsafe { from_raw::<D>(device) }.gid(port_index(port)?)?;
        // SAFETY: The core lends `raw`, which is a union of sixteen bytes.
        unsafe { raw.cast::<[u8; 16]>().write(gid) };
        Ok(0)
    })
}

/// # Safety
///
/// Only the core calls this, as `get_port_immutable`.
unsafe extern "C" fn port_immutable(
    device: *mut sys::ib_device,
    _port: u32,
    raw: *mut sys::ib_port_immutable,
) -> c_int {
    // SAFETY: The device is valid during the operation.
    let node = unsafe { (*device).node_type };
    // SAFETY: The core lends the zeroed `raw`.
    let raw = unsafe { &mut *raw };
    if u32::from(node) == sys::RDMA_NODE_RNIC {
        raw.core_cap_flags = sys::RDMA_CORE_PORT_IWARP;
    }
    raw.gid_tbl_len = GIDS;
    0
}

/// # Safety
///
/// Only the core calls this, as `get_dev_fw_str` of a device of `D`.
unsafe extern "C" fn firmware_version<D: Driver>(device: *mut sys::ib_device, text: *mut c_char) {
    let mut buffer = [0; sys::ETHTOOL_FWVERS_LEN as usize];

    if let Some(mut formatter) = kernel::str::NullTerminatedFormatter::new(&mut buffer) {
        // SAFETY: The device is one of `D`.
        let written = unsafe { from_raw::<D>(device) }.firmware_version(&mut formatter);
        warn_on!(written.is_err());
    }
    // SAFETY: The core lends `IB_FW_VERSION_NAME_MAX` bytes, which is `ETHTOOL_FWVERS_LEN`.
    unsafe { ptr::copy_nonoverlapping(buffer.as_ptr(), text.cast(), buffer.len()) };
}

extern "C" fn allocate_counters<D: Driver>(_: *mut sys::ib_device) -> *mut sys::rdma_hw_stats {
    let Ok(count) = D::COUNTERS.len().try_into() else {
        return ptr::null_mut();
    };
    let lifespan = sys::RDMA_HW_STATS_DEFAULT_LIFESPAN as c_ulong;
    // SAFETY: `Counter` is a transparent description with a static name, and the slice is static.
    unsafe { sys::rdma_alloc_hw_stats_struct(D::COUNTERS.as_ptr().cast(), count, lifespan) }
}

/// `rdma statistic` asks only for a port's counters, so each port shows the device's.
///
/// The core asks twice. Before it adds the device to sysfs, it wants a place for the totals of QPs'
/// own counters. Drivers have none of those, and only without that place does the core refuse them.
///
/// # Safety
///
/// Only the core calls this, as `alloc_hw_port_stats` of a device of `D`.
unsafe extern "C" fn allocate_port_counters<D: Driver>(
    device: *mut sys::ib_device,
    _port: u32,
) -> *mut sys::rdma_hw_stats {
    // SAFETY: The device is valid during the operation.
    if !unsafe { sys::device_is_registered(sys::ib_device_dev(device)) } {
        return ptr::null_mut();
    }
    allocate_counters::<D>(device)
}

/// # Safety
///
/// Only the core calls this, as `get_hw_stats` of a device of `D`.
unsafe extern "C" fn read_counters<D: Driver>(
    device: *mut sys::ib_device,
    stats: *mut sys::rdma_hw_stats,
    _port: u32,
    _index: c_int,
) -> c_int {
    // SAFETY: The device is one of `D`, so `stats` is from `allocate_counters` and has one zeroed
    // value for each counter. The core holds its lock.
    from_result(|| unsafe {
        let first = (&raw mut (*stats).value).cast::<u64>();
        let values = slice::from_raw_parts_mut(first, D::COUNTERS.len());
        from_raw::<D>(device).read_counters(values)?;
        Ok((*stats).num_counters)
    })
}
