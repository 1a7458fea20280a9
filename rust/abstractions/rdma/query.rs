// SPDX-License-Identifier: GPL-2.0

//! What a device tells about itself and its ports.

use super::{
    device::from_raw,
    Driver, //
};
use kernel::{
    error::{
        from_result,
        to_result, //
    },
    prelude::*,
    str::NullTerminatedFormatter, //
};

/// A device's identity and limits. The fields are those of `struct ib_device_attr`.
#[derive(Default)]
#[expect(missing_docs)]
pub struct DeviceAttributes {
    pub fw_ver: u64,
    pub sys_image_guid: [u8; 8],
    pub vendor_id: u32,
    pub vendor_part_id: u32,
    pub hw_ver: u32,
    /// Fast registration, invalidation and send-with-invalidate are supported.
    pub memory_management_extensions: bool,
    /// The key that lets consumers in the kernel use DMA addresses without a memory region is
    /// valid.
    pub local_dma_lkey: bool,
    pub max_mr_size: u64,
    pub page_size_cap: u64,
    pub max_qp: u32,
    pub max_qp_wr: u32,
    pub max_send_sge: u32,
    pub max_recv_sge: u32,
    pub max_sge_rd: u32,
    pub max_cq: u32,
    pub max_cqe: u32,
    pub max_mr: u32,
    pub max_pd: u32,
    pub max_qp_rd_atom: u32,
    pub max_res_rd_atom: u32,
    pub max_qp_init_rd_atom: u32,
    pub max_srq: u32,
    pub max_srq_wr: u32,
    pub max_srq_sge: u32,
    pub max_fast_reg_page_list_len: u32,
}

impl DeviceAttributes {
    fn store(&self, raw: &mut sys::ib_device_attr) {
        macro_rules! copy {
            ($($field:ident)*) => { $(raw.$field = self.$field;)* };
        }
        copy!(fw_ver vendor_id vendor_part_id hw_ver max_mr_size page_size_cap max_qp max_qp_wr);
        copy!(max_send_sge max_recv_sge max_sge_rd max_cq max_cqe max_mr max_pd max_qp_rd_atom);
        copy!(max_res_rd_atom max_qp_init_rd_atom max_srq max_srq_wr max_srq_sge);
        copy!(max_fast_reg_page_list_len);
        raw.sys_image_guid = u64::from_ne_bytes(self.sys_image_guid);
        if self.memory_management_extensions {
            raw.device_cap_flags |= sys::IB_DEVICE_MEM_MGT_EXTENSIONS as u64;
        }
        if self.local_dma_lkey {
            raw.kernel_cap_flags |= u64::from(sys::IBK_LOCAL_DMA_LKEY);
        }
    }
}

/// Bits of [`PortAttributes::capabilities`].
#[expect(missing_docs)]
pub mod port_capability {
    pub const CONNECTION_MANAGEMENT: u32 = sys::IB_PORT_CM_SUP;
    pub const SNMP_TUNNEL: u32 = sys::IB_PORT_SNMP_TUNNEL_SUP;
    pub const REINIT: u32 = sys::IB_PORT_REINIT_SUP;
    pub const DEVICE_MANAGEMENT: u32 = sys::IB_PORT_DEVICE_MGMT_SUP;
    pub const VENDOR_CLASS: u32 = sys::IB_PORT_VENDOR_CLASS_SUP;
    pub const BOOT_MANAGEMENT: u32 = sys::IB_PORT_BOOT_MGMT_SUP;
}

/// What the core does not learn from a port's network device, which gives its state and MTU.
pub struct PortAttributes {
    /// Bits of [`port_capability`].
    pub capabilities: u32,
    /// The longest message in bytes.
    pub max_message_size: u32,
    /// The link's speed in Mb/s, or 0 if that is unknown.
    pub speed: u32,
}

impl PortAttributes {
    /// The InfiniBand width and lane speed that stand for the Ethernet speed.
    fn lanes(&self) -> (sys::ib_port_width, sys::ib_port_speed) {
        match self.speed {
            ..=1_000 => (sys::IB_WIDTH_1X, sys::IB_SPEED_SDR),
            1_001..=10_000 => (sys::IB_WIDTH_1X, sys::IB_SPEED_FDR10),
            10_001..=20_000 => (sys::IB_WIDTH_4X, sys::IB_SPEED_DDR),
            20_001..=25_000 => (sys::IB_WIDTH_1X, sys::IB_SPEED_EDR),
            25_001..=40_000 => (sys::IB_WIDTH_4X, sys::IB_SPEED_FDR10),
            40_001..=50_000 => (sys::IB_WIDTH_2X, sys::IB_SPEED_EDR),
            50_001.. => (sys::IB_WIDTH_4X, sys::IB_SPEED_EDR),
        }
    }
}

/// The name of a counter in `rdma statistic` and in `hw_counters` in sysfs.
#[repr(transparent)]
pub struct Counter(sys::rdma_stat_desc);

impl Counter {
    /// Names a counter.
    pub const fn new(name: &'static CStr) -> Self {
        Self(sys::rdma_stat_desc {
            name: kernel::str::as_char_ptr_in_const_context(name),
            flags: 0,
            priv_: core::ptr::null(),
        })
    }
}

/// An iWARP port has one GID.
const GIDS: c_int = 1;

pub(super) const fn fill_ops<D: Driver>(ops: &mut sys::ib_device_ops) {
    ops.query_device = Some(query_device::<D>);
    ops.query_port = Some(query_port::<D>);
    ops.query_gid = Some(query_gid::<D>);
    ops.get_port_immutable = Some(port_immutable);
    ops.get_dev_fw_str = Some(firmware_version::<D>);
    if !D::COUNTERS.is_empty() {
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
        // SAFETY: The device is one of `D`, and the core lends the zeroed `attributes`.
        let (driver, attributes) = unsafe { (from_raw::<D>(device), &mut *attributes) };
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
        // SAFETY: The device is one of `D`, and the core lends the initialised `raw`.
        let (driver, raw) = unsafe { (from_raw::<D>(device), &mut *raw) };
        let attributes = driver.port_attributes(port_index(port)?)?;
        raw.port_cap_flags = attributes.capabilities;
        raw.max_msg_sz = attributes.max_message_size;
        raw.gid_tbl_len = GIDS;
        let (width, speed) = attributes.lanes();
        (raw.active_width, raw.active_speed) = (width.try_into()?, speed.try_into()?);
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
    _device: *mut sys::ib_device,
    _port: u32,
    raw: *mut sys::ib_port_immutable,
) -> c_int {
    // SAFETY: The core lends the zeroed `raw`.
    let raw = unsafe { &mut *raw };
    raw.core_cap_flags = sys::RDMA_CORE_PORT_IWARP;
    raw.gid_tbl_len = GIDS;
    0
}

/// # Safety
///
/// Only the core calls this, as `get_dev_fw_str` of a device of `D`.
unsafe extern "C" fn firmware_version<D: Driver>(device: *mut sys::ib_device, text: *mut c_char) {
    let mut buffer = [0; sys::ETHTOOL_FWVERS_LEN as usize];

    if let Some(mut formatter) = NullTerminatedFormatter::new(&mut buffer) {
        // A version that is too long is cut short.
        // SAFETY: The device is one of `D`.
        let _ = unsafe { from_raw::<D>(device) }.firmware_version(&mut formatter);
    }
    // SAFETY: The core lends `IB_FW_VERSION_NAME_MAX` bytes, which is `ETHTOOL_FWVERS_LEN`.
    unsafe { core::ptr::copy_nonoverlapping(buffer.as_ptr(), text.cast(), buffer.len()) };
}

extern "C" fn allocate_counters<D: Driver>(_: *mut sys::ib_device) -> *mut sys::rdma_hw_stats {
    let Ok(count) = D::COUNTERS.len().try_into() else {
        return core::ptr::null_mut();
    };
    let lifespan = sys::RDMA_HW_STATS_DEFAULT_LIFESPAN as c_ulong;
    // SAFETY: `Counter` is a transparent description with a static name, and the slice is static.
    unsafe { sys::rdma_alloc_hw_stats_struct(D::COUNTERS.as_ptr().cast(), count, lifespan) }
}

/// `rdma statistic` asks only for a port's counters, so each port shows the device's.
extern "C" fn allocate_port_counters<D: Driver>(
    device: *mut sys::ib_device,
    _port: u32,
) -> *mut sys::rdma_hw_stats {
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
    let (driver, values, count) = unsafe {
        let first = (&raw mut (*stats).value).cast::<u64>();
        (
            from_raw::<D>(device),
            core::slice::from_raw_parts_mut(first, D::COUNTERS.len()),
            (*stats).num_counters,
        )
    };
    from_result(|| driver.read_counters(values).map(|()| count))
}
