// SPDX-License-Identifier: GPL-2.0

//! The properties of an adapter, copied from `cxgb4_lld_info` so that they stay readable after the
//! adapter has been detached. They never change, and so need no lock.

use core::{
    net::SocketAddr,
    slice, //
};
use kernel::prelude::*;

/// An adapter's generation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Chip {
    /// Terminator 4.
    T4,
    /// Terminator 5.
    T5,
    /// Terminator 6.
    T6,
}

/// cxgb4's `enum chip_type` has the chip's version above this many bits, which are its release.
const CHIP_RELEASE_BITS: u32 = 4;
const CHIP_RELEASE_MASK: u8 = (1 << CHIP_RELEASE_BITS) - 1;

impl Chip {
    /// Returns the number of the generation that `lld` has: 4 for T4.
    pub(super) fn version(lld: &sys::cxgb4_lld_info) -> u32 {
        (lld.adapter_type >> CHIP_RELEASE_BITS).into()
    }

    /// Returns `None` for a generation whose messages the driver does not know.
    pub(super) fn of(lld: &sys::cxgb4_lld_info) -> Option<Self> {
        match Self::version(lld) {
            sys::CHELSIO_T4 => Some(Self::T4),
            sys::CHELSIO_T5 => Some(Self::T5),
            sys::CHELSIO_T6 => Some(Self::T6),
            _ => None,
        }
    }
}

/// A span of ids or of adapter memory that the firmware has set aside. It may be empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    /// The first id or address.
    pub start: u32,
    /// The number of ids or bytes.
    pub size: u32,
}

impl From<&sys::cxgb4_range> for Region {
    fn from(range: &sys::cxgb4_range) -> Self {
        Self {
            start: range.start,
            size: range.size,
        }
    }
}

/// The properties of an adapter. Most fields have the names that they have in `cxgb4_lld_info`.
pub struct Info {
    /// The generation.
    pub chip: Chip,
    /// The revision within the generation.
    pub chip_release: u8,
    /// The PCI vendor id.
    pub vendor: u16,
    /// The PCI device id.
    pub device: u16,
    /// The firmware's version, a byte for each part.
    pub fw_vers: u32,
    /// The PCI function that cxgb4 drives.
    pub pf: u32,
    /// The period of the core clock, in picoseconds.
    pub cclk_ps: u32,

    /// The number of ports.
    pub nports: u8,
    /// The number of channels.
    pub nchan: u8,
    /// The number of transmit queues for offloaded connections.
    pub ntxq: u16,
    /// The queues on which this driver's messages arrive.
    pub rxq_ids: KVec<u16>,
    /// The queues on which CQ notifications arrive.
    pub ciq_ids: KVec<u16>,
    /// The MTUs that a connection can choose from.
    pub mtus: [u16; sys::NMTUS as usize],
    /// The transmit scheduler's queue for each channel.
    pub tx_modq: [u16; sys::NCHAN as usize],
    /// The bytes of padding before a received frame.
    pub sge_pktshift: u32,
    /// The size of an egress queue's status page.
    pub sge_egrstatuspagesize: u32,
    /// The page size that doorbells are laid out for.
    pub sge_host_page_size: u32,
    /// The egress queues that share a doorbell page.
    pub udb_density: u16,
    /// The ingress queues that share a doorbell page.
    pub ucq_density: u16,
    /// The fill level at which the doorbell FIFO interrupts.
    pub dbfifo_int_thresh: u32,

    /// Memory for the translation and protection table (TPT).
    pub stag: Region,
    /// Memory for physical buffer lists (PBLs).
    pub pbl: Region,
    /// Memory for receive queue tables (RQTs).
    pub rq: Region,
    /// Indices of shared receive queues.
    pub srq: Region,
    /// Ids of egress queues.
    pub qp: Region,
    /// Ids of completion queues.
    pub cq: Region,
    /// Memory for on-chip send queues.
    pub ocq: Region,
    /// How many active opens can be under way at once.
    pub natids: u32,
    /// The highest ORD and IRD of a QP.
    pub max_ordird_qp: u32,
    /// The IRD of all QPs together.
    pub max_ird_adapter: u32,

    /// Whether the firmware opens connections that the lookup engine cannot place.
    pub enable_fw_ofld_conn: bool,
    has_high_priority_filters: bool,
    /// Whether a write to adapter memory can fetch its data by DMA.
    pub ulptx_memwrite_dsgl: bool,
    /// Whether a fast registration can carry its table entry.
    pub fr_nsmr_tpte_wr_support: bool,
    /// Whether RDMA write with immediate data exists.
    pub write_w_imm_support: bool,
    /// Whether a write and a send can be posted as one request.
    pub write_cmpl_support: bool,
}

impl Info {
    /// # Safety
    ///
    /// `lld` is from cxgb4, and its adapter is attached.
    pub(super) unsafe fn new(lld: &sys::cxgb4_lld_info) -> Result<Self> {
        let chip = Chip::of(lld).ok_or(ENODEV)?;
        let copy = |ids: *const u16, count: u16| -> Result<KVec<u16>> {
            let mut list = KVec::new();
            // SAFETY: The calls below pass cxgb4's arrays with their lengths.
            let ids = unsafe { slice::from_raw_parts(ids, count.into()) };
            list.extend_from_slice(ids, GFP_KERNEL)?;
            Ok(list)
        };
        // SAFETY: While the adapter is attached, its ranges are valid and do not change.
        let regions = unsafe { &*lld.vr };
        // SAFETY: So is its table of MTUs, which has `NMTUS` entries.
        let mtus = unsafe { lld.mtus.cast::<[u16; sys::NMTUS as usize]>().read() };
        // SAFETY: So is its PCI device.
        let vendor = unsafe { (*lld.pdev).vendor };
        // SAFETY: As for `vendor`.
        let device = unsafe { (*lld.pdev).device };
        Ok(Self {
            chip,
            chip_release: lld.adapter_type & CHIP_RELEASE_MASK,
            vendor,
            device,
            fw_vers: lld.fw_vers,
            pf: lld.pf,
            cclk_ps: lld.cclk_ps,
            nports: lld.nports(),
            nchan: lld.nchan(),
            ntxq: lld.ntxq,
            rxq_ids: copy(lld.rxq_ids, lld.nrxq)?,
            ciq_ids: copy(lld.ciq_ids, lld.nciq)?,
            mtus,
            tx_modq: lld.tx_modq,
            sge_pktshift: lld.sge_pktshift,
            sge_egrstatuspagesize: lld.sge_egrstatuspagesize,
            sge_host_page_size: lld.sge_host_page_size,
            udb_density: lld.udb_density,
            ucq_density: lld.ucq_density,
            dbfifo_int_thresh: lld.dbfifo_int_thresh.unsigned_abs(),
            stag: (&regions.stag).into(),
            pbl: (&regions.pbl).into(),
            rq: (&regions.rq).into(),
            srq: (&regions.srq).into(),
            qp: (&regions.qp).into(),
            cq: (&regions.cq).into(),
            ocq: (&regions.ocq).into(),
            // SAFETY: While the adapter is attached, its tables are valid and keep their sizes.
            natids: unsafe { (*lld.tids).natids },
            max_ordird_qp: lld.max_ordird_qp,
            max_ird_adapter: lld.max_ird_adapter,
            enable_fw_ofld_conn: lld.enable_fw_ofld_conn,
            // SAFETY: As for `natids`.
            has_high_priority_filters: unsafe { (*lld.tids).nhpftids } != 0,
            ulptx_memwrite_dsgl: lld.ulptx_memwrite_dsgl,
            fr_nsmr_tpte_wr_support: lld.fr_nsmr_tpte_wr_support,
            write_w_imm_support: lld.write_w_imm_support,
            write_cmpl_support: lld.write_cmpl_support,
        })
    }

    /// Tells whether a server on `address` is a filter, and so takes an id of that range.
    pub fn listens_by_filter(&self, address: &SocketAddr) -> bool {
        // cxgb4 finds a server's filter at the wrong index if high-priority filters precede it.
        self.enable_fw_ofld_conn && address.is_ipv4() && !self.has_high_priority_filters
    }
}
