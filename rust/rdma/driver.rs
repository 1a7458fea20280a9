// SPDX-License-Identifier: GPL-2.0

//! The trait of a device, and the attributes of the device and its ports.
//!
//! The core calls these methods in process context, and holds no lock that a driver may rely on.

use crate::{
    types::Objects,
    verbs::{
        context,
        cq,
        mr,
        pd,
        qp,
        srq, //
    }, //
};
use abstractions::compat::device_limit;
use core::ptr;
use kernel::{
    fmt::{
        self,
        Write, //
    },
    prelude::*, //
};

/// An RDMA device. Ports are numbered from zero.
///
/// # Examples
///
/// Values for two of its constants. `samples/rust_rdma.rs` has a whole device.
///
/// ```
/// # use rdma::driver::{Attribute, Counter, Driver};
/// const COUNTERS: &[Counter] = &[Counter::new(c"rx_bytes"), Counter::new(c"tx_bytes")];
///
/// const fn attributes<D: Driver>() -> [Attribute<D>; 1] {
///     [Attribute { name: c"hw_rev", show: |this, to| write!(to, "{}", this.attributes().hw_ver) }]
/// }
/// ```
#[vtable]
pub trait Driver:
    Objects<
    Context: context::UserContext<Self>,
    Pd: pd::ProtectionDomain<Self>,
    Cq: cq::CompletionQueue<Self>,
    Qp: qp::QueuePair<Self>,
    Srq: srq::SharedReceiveQueue<Self>,
    Mr: mr::MemoryRegion<Self>,
>
{
    /// The driver's value of `enum rdma_driver_id`, by which userspace finds its library.
    const ID: u32 = sys::RDMA_DRIVER_UNKNOWN;
    /// The version of the interface between the driver and that library.
    const ABI_VERSION: u32 = 0;
    /// The device's files in sysfs.
    const ATTRIBUTES: &'static [Attribute<Self>] = &[];
    /// The counters that [`Self::read_counters`] reads.
    const COUNTERS: &'static [Counter] = &[];

    /// The device's identity and limits.
    fn attributes(&self) -> DeviceAttributes;

    /// What a port is capable of.
    fn port_attributes(&self, port: usize) -> Result<PortAttributes>;

    /// A port's GID.
    fn gid(&self, port: usize) -> Result<[u8; 16]>;

    /// Writes the version of the firmware, in at most 31 bytes.
    fn firmware_version(&self, _text: &mut dyn Write) -> fmt::Result {
        Ok(())
    }

    /// Stores the value of each of [`Self::COUNTERS`].
    fn read_counters(&self, _values: &mut [u64]) -> Result {
        Ok(())
    }

    /// Is called when this layer refuses a verb because it asks for `wanted`, and the attribute
    /// `limit` allows only `most`.
    fn exceeded(&self, _limit: &str, _wanted: u64, _most: u64) {}
}

/// A read-only file in a device's directory under `/sys/class/infiniband`.
pub struct Attribute<D> {
    /// The file's name.
    pub name: &'static CStr,
    /// Writes the value, without a newline.
    pub show: fn(&D, &mut dyn Write) -> fmt::Result,
}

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
    /// The device has a local DMA lkey, with which consumers in the kernel use DMA addresses
    /// without a memory region.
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
    pub(crate) fn store(&self, raw: &mut sys::ib_device_attr) {
        macro_rules! copy {
            ($($field:ident)*) => { $(raw.$field = self.$field;)* };
        }
        macro_rules! limits {
            ($($field:ident)*) => { $(raw.$field = device_limit(self.$field);)* };
        }
        copy!(fw_ver vendor_id vendor_part_id hw_ver max_mr_size page_size_cap);
        limits!(max_send_sge max_recv_sge max_sge_rd max_cq max_cqe max_mr max_pd max_qp_rd_atom);
        limits!(max_res_rd_atom max_qp_init_rd_atom max_srq max_srq_wr max_srq_sge);
        limits!(max_qp max_qp_wr max_fast_reg_page_list_len);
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

/// A port's abilities. Its network device gives its state and MTU; one that has none is active.
#[derive(Default)]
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
    pub(crate) fn lanes(&self) -> (sys::ib_port_width, sys::ib_port_speed) {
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
            priv_: ptr::null(),
        })
    }
}
