// SPDX-License-Identifier: GPL-2.0

//! The device as the RDMA core sees it.

pub(crate) mod lease;
pub(crate) mod limits;
pub(crate) mod log;
pub(crate) mod ring;

use crate::{
    context::Context,
    cq::CqObject,
    device::Device,
    mr::{self, Mr},
    pd::Pd,
    qp::{Qp, QpObject},
    resource::{MAX_PDS, TPT_ENTRY},
    srq::SrqObject,
};
use abstractions::{pages::SharedPage, workqueue::Handle, xarray::XArray};
use cxgb4::{params, Info};
use iwarp::endpoint::Cause;
use kernel::{
    fmt::{self, Write},
    prelude::*,
    sync::{
        atomic::{AtomicFlag, Relaxed},
        Arc,
    },
};
use limits::Limits;
use log::Log;
use rdma::{
    cq,
    driver::{port_capability, Attribute, Counter, DeviceAttributes, PortAttributes},
    Description,
};
use t4::{abi, wqe};

/// The device, registered.
pub(crate) type Registration = rdma::Registration<Device>;

/// The page sizes of a memory region: 4 KiB to 128 MiB.
const PAGE_SIZES: u64 = (1 << 28) - (1 << 12);

/// The adapter's TCP counters.
const TCP_COUNTERS: [&CStr; 8] = [
    c"ip4InSegs",
    c"ip4OutSegs",
    c"ip4RetransSegs",
    c"ip4OutRsts",
    c"ip6InSegs",
    c"ip6OutSegs",
    c"ip6RetransSegs",
    c"ip6OutRsts",
];
const COUNTERS: usize = TCP_COUNTERS.len() + Cause::NAMES.len();

/// Those, and then the failed connections by cause.
#[expect(
    clippy::indexing_slicing,
    clippy::arithmetic_side_effects,
    reason = "run by the compiler"
)]
const fn counters() -> [Counter; COUNTERS] {
    let mut all = [const { Counter::new(c"") }; COUNTERS];
    let mut index = 0;
    while index < COUNTERS {
        all[index] = Counter::new(match index.checked_sub(TCP_COUNTERS.len()) {
            None => TCP_COUNTERS[index],
            Some(cause) => Cause::NAMES[cause].1,
        });
        index += 1;
    }
    all
}

/// What the verbs keep for a device.
pub(crate) struct Tables {
    pub(crate) limits: Limits,
    /// The queue pairs, by number.
    pub(crate) qps: XArray<Qp>,
    /// The consumers of the completion queues, by the queue's id.
    pub(crate) cqs: XArray<cq::Handle>,
    /// The [`abi::DeviceStatus`] that users map.
    pub(crate) status: Arc<SharedPage>,
    pub(crate) log: Option<Pin<KBox<Log>>>,
    registered: AtomicFlag,
}

impl Tables {
    pub(crate) fn new(info: &Info, work: &Handle) -> Result<Self> {
        let status = SharedPage::zeroed()?;
        let content = abi::DeviceStatus {
            write_cmpl_supported: info.write_cmpl_support.into(),
            qp_start: info.qp.start.into(),
            qp_size: info.qp.size.into(),
            cq_start: info.cq.start.into(),
            cq_size: info.cq.size.into(),
            ..Default::default()
        };
        status.write(0, content).ok_or(EINVAL)?;

        Ok(Self {
            limits: Limits::new(info)?,
            qps: XArray::new(work)?,
            cqs: XArray::new(work)?,
            status,
            log: params::C4IW_WR_LOG.enabled().then(Log::new).transpose()?,
            registered: AtomicFlag::new(false),
        })
    }

    /// Flushes every queue pair, with no help from the adapter.
    pub(crate) fn shut_down(&self) {
        for (_, qp) in self.qps.iter() {
            qp.fail();
        }
    }
}

/// Registers `device` with the RDMA core.
pub(crate) fn register(device: &Arc<Device>) -> Result<Registration> {
    let adapter = &device.adapter;
    let mut ports = KVec::new();
    for index in 0..adapter.info().nports {
        ports.push(adapter.net_device(index)?, GFP_KERNEL)?;
    }
    let vectors = u16::try_from(adapter.info().ciq_ids.len())?;
    let description = Description {
        name: c"cxgb4_%d",
        node_description: c"cxgb4 Chelsio Communications",
        node_guid: ports.first().ok_or(ENODEV)?.eui64(),
        parent: Some(adapter.device()),
        completion_vectors: vectors.try_into()?,
        local_dma_lkey: 0,
    };
    let module = kernel::module::this_module::<crate::Module>();
    let registration = Registration::iwarp(module, device.clone(), &description, &ports)?;
    device.verbs.registered.store(true, Relaxed);
    Ok(registration)
}

impl rdma::Objects for Device {
    type Context = Context;
    type Pd = Pd;
    type Cq = CqObject;
    type Qp = QpObject;
    type Srq = SrqObject;
    type Mr = Mr;
}

#[vtable]
impl rdma::Driver for Device {
    const ID: u32 = abi::DRIVER_ID;
    const ABI_VERSION: u32 = abi::VERSION;

    const ATTRIBUTES: &'static [Attribute<Self>] = &[
        Attribute {
            name: c"hw_rev",
            show: |device, text| write!(text, "{}", device.adapter.info().chip_release),
        },
        Attribute {
            name: c"hca_type",
            show: |_, text| text.write_str("cxgb4"),
        },
        Attribute {
            name: c"board_id",
            show: |device, text| {
                let info = device.adapter.info();
                write!(text, "{:x}.{:x}", info.vendor, info.device)
            },
        },
    ];

    const COUNTERS: &'static [Counter] = &counters();

    fn attributes(&self) -> DeviceAttributes {
        let (info, limits) = (self.adapter.info(), &self.verbs.limits);
        let count = |count: usize| count.try_into().unwrap_or(u32::MAX);
        let guid = self.adapter.net_device(0).map(|port| port.eui64());

        DeviceAttributes {
            fw_ver: info.fw_vers.into(),
            sys_image_guid: guid.unwrap_or_default(),
            vendor_id: info.vendor.into(),
            vendor_part_id: info.device.into(),
            hw_ver: info.chip_release.into(),
            memory_management_extensions: params::FASTREG_SUPPORT.enabled(),
            local_dma_lkey: true,
            max_mr_size: u64::MAX,
            page_size_cap: PAGE_SIZES,
            max_qp: info.qp.size / 2,
            max_qp_wr: limits.max_receives,
            max_send_sge: count(wqe::MAX_SEND_BUFFERS),
            max_recv_sge: count(wqe::MAX_RECEIVE_BUFFERS),
            max_sge_rd: 1,
            max_cq: info.cq.size,
            max_cqe: limits::MAX_COMPLETIONS,
            max_mr: info.stag.size / TPT_ENTRY,
            max_pd: MAX_PDS,
            max_qp_rd_atom: limits.max_read_depth(),
            max_res_rd_atom: info.max_ird_adapter,
            max_qp_init_rd_atom: limits.max_read_depth(),
            max_srq: info.srq.size,
            max_srq_wr: limits.max_receives,
            max_srq_sge: count(wqe::MAX_RECEIVE_BUFFERS),
            max_fast_reg_page_list_len: mr::max_fast_pages(info),
        }
    }

    fn port_attributes(&self, port: usize) -> Result<PortAttributes> {
        use port_capability::*;

        Ok(PortAttributes {
            capabilities: CONNECTION_MANAGEMENT
                | SNMP_TUNNEL
                | REINIT
                | DEVICE_MANAGEMENT
                | VENDOR_CLASS
                | BOOT_MANAGEMENT,
            max_message_size: u32::MAX,
            speed: self.adapter.port_speed(port)?,
        })
    }

    fn gid(&self, port: usize) -> Result<[u8; 16]> {
        let [a, b, c, d, e, f] = self.adapter.net_device(port.try_into()?)?.mac();
        Ok([a, b, c, d, e, f, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0])
    }

    fn firmware_version(&self, text: &mut dyn Write) -> fmt::Result {
        let [major, minor, micro, build] = self.adapter.info().fw_vers.to_be_bytes();
        write!(text, "{major}.{minor}.{micro}.{build}")
    }

    fn read_counters(&self, values: &mut [u64]) -> Result {
        // cxgb4 spins for the mailbox to read these, and so does a port that is coming up. Two
        // such can keep the mailbox's sleeping owner off the processors for half a minute. So the
        // core's first reads, which nobody has asked for, get zeros.
        let families = match self.verbs.registered.load(Relaxed) {
            true => self.adapter.tcp_stats()?,
            false => Default::default(),
        };
        let read = families.map(|tcp| [tcp.in_segs, tcp.out_segs, tcp.retrans_segs, tcp.out_rsts]);
        let failures = self.cm.failures.counts.iter().map(|count| count.get());
        let all = Iterator::chain(read.into_iter().flatten(), failures);
        for (value, read) in values.iter_mut().zip(all) {
            *value = read;
        }
        Ok(())
    }
}
