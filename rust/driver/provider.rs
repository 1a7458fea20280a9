// SPDX-License-Identifier: GPL-2.0

//! Registers the device with the RDMA core, and answers the core's queries about it and its ports.
//!
//! The core calls these in a task, and they take no lock of ours.

mod cm;
mod counters;
mod verbs;

use crate::{
    cq::CqObject,
    device::Device,
    hw::{
        context::Context,
        limits,
        resource, //
    },
    mr,
    qp::{
        Qp,
        QpObject, //
    },
    srq::SrqObject, //
};
use cxgb4::params;
use kernel::{
    fmt::{
        self,
        Write, //
    },
    prelude::*,
    sync::{
        atomic::ordering::Relaxed,
        Arc, //
    }, //
};
use rdma::{
    driver::{
        self,
        Counter, //
    },
    Objects, //
};
use t4::{
    abi,
    wqe, //
};

/// The device's registration with the RDMA core. Dropping it unregisters the device.
pub(crate) type Registration = rdma::Registration<Device>;

/// The page sizes of a memory region: 4 KiB to 128 MiB.
const PAGE_SIZES: u64 = (1 << 28) - (1 << 12);

/// Registers `device` with the RDMA core.
pub(crate) fn register(device: &Arc<Device>) -> Result<Registration> {
    let adapter = &device.hw.adapter;
    let mut ports = KVec::new();
    for index in 0..adapter.info().nports {
        ports.push(adapter.net_device(index)?, GFP_KERNEL)?;
    }
    let vectors = u16::try_from(adapter.info().ciq_ids.len())?;
    let description = rdma::Description {
        module: abstractions::compat::this_module(),
        name: c"cxgb4_%d",
        node_description: c"cxgb4 Chelsio Communications",
        node_guid: ports.first().ok_or(ENODEV)?.eui64(),
        parent: Some(adapter.device()),
        completion_vectors: vectors.try_into()?,
        local_dma_lkey: 0,
    };

    let registration = Registration::iwarp(device.clone(), &description, &ports)?;
    device.registered.store(true, Relaxed);
    Ok(registration)
}

impl Objects for Device {
    type Context = Context;
    type Pd = mr::Pd;
    type Cq = CqObject<Qp>;
    type Qp = QpObject;
    type Srq = SrqObject;
    type Mr = mr::Mr;
}

impl crate::qp::Dev for Device {}

#[vtable]
impl rdma::Driver for Device {
    const ID: u32 = abi::RDMA_DRIVER_CXGB4;
    const ABI_VERSION: u32 = abi::C4IW_UVERBS_ABI_VERSION;

    const ATTRIBUTES: &'static [driver::Attribute<Self>] = &[
        driver::Attribute {
            name: c"hw_rev",
            show: |device, text| write!(text, "{}", device.hw.adapter.info().chip_release),
        },
        driver::Attribute {
            name: c"hca_type",
            show: |_, text| text.write_str("cxgb4"),
        },
        driver::Attribute {
            name: c"board_id",
            show: |device, text| {
                let info = device.hw.adapter.info();
                write!(text, "{:x}.{:x}", info.vendor, info.device)
            },
        },
    ];

    const COUNTERS: &'static [Counter] = &counters::NAMES;

    fn attributes(&self) -> driver::DeviceAttributes {
        let info = self.hw.adapter.info();
        let limits = &self.hw.limits;
        let resources = &self.hw.resources;
        let max_receives = limits.max_rq_wr.min(resources.max_rqt_requests());
        let count = |count: usize| count.try_into().unwrap_or(u32::MAX);
        let guid = self.hw.adapter.net_device(0).map(|port| port.eui64());

        driver::DeviceAttributes {
            fw_ver: info.fw_vers.into(),
            sys_image_guid: guid.unwrap_or_default(),
            vendor_id: info.vendor.into(),
            vendor_part_id: info.device.into(),
            hw_ver: info.chip_release.into(),
            memory_management_extensions: params::FASTREG_SUPPORT.enabled(),
            local_dma_lkey: true,
            max_mr_size: mr::max_region_size(&self.hw),
            page_size_cap: PAGE_SIZES,
            max_qp: (resources.max_queues() / 2).min(resources.max_rqts()),
            max_qp_wr: max_receives,
            max_send_sge: count(wqe::T4_MAX_SEND_SGE),
            max_recv_sge: count(wqe::T4_MAX_RECV_SGE),
            max_sge_rd: 1,
            max_cq: resources.max_queues(),
            max_cqe: limits::MAX_CQE,
            // libcxgb4 indexes a table of this size by stag, so it is the size of the TPT, although
            // entry 0 is not used and the memory for PBLs may run out first.
            max_mr: info.stag.size / resource::TPT_ENTRY,
            max_pd: resources.pds.capacity(),
            max_qp_rd_atom: limits.max_read_depth(),
            max_res_rd_atom: info.max_ird_adapter,
            max_qp_init_rd_atom: limits.max_read_depth(),
            max_srq: info.srq.size.min(resources.max_rqts()),
            max_srq_wr: max_receives,
            max_srq_sge: count(wqe::T4_MAX_RECV_SGE),
            max_fast_reg_page_list_len: mr::max_fast_pages(info),
        }
    }

    fn port_attributes(&self, port: usize) -> Result<driver::PortAttributes> {
        use driver::port_capability::{
            BOOT_MANAGEMENT, CONNECTION_MANAGEMENT, DEVICE_MANAGEMENT, REINIT, SNMP_TUNNEL,
            VENDOR_CLASS,
        };

        Ok(driver::PortAttributes {
            capabilities: CONNECTION_MANAGEMENT
                | SNMP_TUNNEL
                | REINIT
                | DEVICE_MANAGEMENT
                | VENDOR_CLASS
                | BOOT_MANAGEMENT,
            max_message_size: u32::MAX,
            speed: self.hw.adapter.port_speed(port)?,
        })
    }

    fn gid(&self, port: usize) -> Result<[u8; 16]> {
        let [a, b, c, d, e, f] = self.hw.adapter.net_device(port.try_into()?)?.mac();
        Ok([a, b, c, d, e, f, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0])
    }

    fn firmware_version(&self, text: &mut dyn Write) -> fmt::Result {
        let [major, minor, micro, build] = self.hw.adapter.info().fw_vers.to_be_bytes();
        write!(text, "{major}.{minor}.{micro}.{build}")
    }

    fn read_counters(&self, values: &mut [u64]) -> Result {
        counters::read(self, values)
    }

    fn exceeded(&self, limit: &str, wanted: u64, most: u64) {
        self.hw.log_refusal(limit, wanted, most);
    }
}
