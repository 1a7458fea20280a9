// SPDX-License-Identifier: GPL-2.0

//! Allocates, writes and clears the TPT entry and the PBL of a memory region.
//!
//! Writing and clearing run in a verb's task, and sleep for the firmware. [`Regions`] is read under
//! RCU, so posting and polling can use it.

use super::{
    mem_write,
    Pd, //
};
use crate::hw::{
    domain::Domain,
    firmware::FwRequest,
    resource::{
        Id,
        Range,
        TPT_ENTRY, //
    },
    Hw, //
};
use abstractions::{
    dma::{
        DmaBuffer,
        InUse, //
    },
    random,
    rcu::{
        RcuArc,
        WithRcuHead, //
    },
    xarray::{
        Entry,
        XArray, //
    }, //
};
use cxgb4::{
    trace,
    Request, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            ordering::Relaxed,
            Atomic, //
        },
        Arc,
        SetOnce, //
    }, //
};
use t4::{
    fw_wr::ulp_mem_io::MemWrite,
    tpt::{
        self,
        TptAttributes, //
    }, //
};
use zerocopy::IntoBytes;

/// A device's regions by TPT index, each with a flag that is set while its entry may be valid. A
/// `FW_RI_FR_NSMR_TPTE_WR` is used only for a region whose flag is clear.
#[derive(Clone)]
pub(crate) struct Regions(XArray<RcuArc<WithRcuHead<Atomic<bool>>>>);

impl Regions {
    pub(crate) fn new() -> Result<Self> {
        XArray::new().map(Self)
    }

    /// Notes that `stag` has been invalidated. Callable from any context.
    #[inline]
    pub(crate) fn invalidate(&self, stag: u32) {
        let index = (stag >> 8) as usize;
        self.0
            .with(index, |registered| registered.store(false, Relaxed));
    }

    /// Returns the first index at or after `from` that is in use.
    pub(crate) fn next_index(&self, from: usize) -> Option<u32> {
        self.0.map_from(from, |_| ()).next()?.0.try_into().ok()
    }
}

/// Reads the TPT entry of `stag` from the adapter's memory.
pub(crate) fn read_tpte(hw: &Hw, stag: u32) -> Result<TptAttributes> {
    let entry: tpt::FwRiTpte = zerocopy::transmute!(hw.adapter.read_tpte(stag)?);
    Ok(TptAttributes::from(&entry))
}

/// The host memory behind a region.
pub(super) enum Backing {
    /// All memory that is mapped for the adapter's DMA. Such a region has no PBL.
    Dma,
    /// Pinned memory of a process.
    User(rdma::user::Umem),
    /// At most `pages` pages, which each fast registration names anew. The adapter may fetch their
    /// addresses from `_list`.
    FastReg { pages: usize, _list: Arc<DmaBuffer> },
}

/// The ids and memory that the adapter can reach through a TPT entry.
struct StagResources {
    index: Id,
    domain: Arc<Domain>,
    pbl: Option<Range>,
    backing: Backing,
    /// The DMA buffers from which an unconfirmed `FW_ULPTX_WR` may still fetch its data.
    staging: SetOnce<KVec<DmaBuffer>>,
}

/// A TPT entry that the adapter may be using. It must be ended with [`Stag::release`].
pub(crate) struct Stag {
    /// The entry as it was first written. Fast registrations do not update this copy.
    pub(crate) tpte: TptAttributes,
    /// The entry's address in the adapter's memory.
    address: u32,
    /// The region's entry in [`Regions`]. It is declared before `resources`, so that it is removed
    /// before its index can be reused.
    table_entry: Entry<RcuArc<WithRcuHead<Atomic<bool>>>>,
    resources: InUse<Arc<StagResources>>,
    fw_request: FwRequest,
    /// The skb for clearing the TPT entry, which must not fail for lack of memory.
    dereg_request: Request,
}

impl Stag {
    /// Allocates a TPT index, a random key and any PBL for a region of `pd`. Nothing is sent yet.
    #[inline(never)]
    fn reserve(pd: &Pd, mut tpte: TptAttributes, backing: Backing) -> Result<Self> {
        let hw = &*pd.hw;
        let info = pd.hw.adapter.info();
        let pages = match &backing {
            Backing::Dma => 0,
            Backing::User(memory) => memory.pages().len(),
            Backing::FastReg { pages, .. } => *pages,
        };
        let bytes = u32::try_from(pages).ok().and_then(|n| n.checked_mul(8));
        let bytes = bytes.ok_or(ENOMEM)?;
        let pbl = (bytes != 0).then(|| hw.resources.pbl.take(bytes));
        let pbl = pbl.transpose()?;
        if let Some(list) = &pbl {
            tpte.pbladdr = list.address().checked_sub(info.pbl.start).ok_or(EINVAL)? / 8;
        }
        tpte.valid = true;
        tpte.pdid = pd.domain.pdid();
        tpte.stagkey = random::u32().to_le_bytes()[0];

        let resources = StagResources {
            index: hw.resources.stags.take()?,
            domain: pd.domain.clone(),
            pbl,
            backing,
            staging: SetOnce::new(),
        };
        let resources = Arc::new(resources, GFP_KERNEL)?;
        let registered = RcuArc::wrap(Atomic::new(tpte.stagstate))?;
        let index = resources.index.get() as usize;
        let offset = resources.index.get().checked_mul(TPT_ENTRY).ok_or(EINVAL)?;
        let dereg_len = MemWrite::immediate_len(size_of::<tpt::FwRiTpte>());
        Ok(Self {
            tpte,
            address: offset.checked_add(info.stag.start).ok_or(EINVAL)?,
            table_entry: pd.regions.0.insert(index, registered, GFP_KERNEL)?,
            fw_request: hw.firmware.request("the TPT entry of a region")?,
            dereg_request: Request::with_capacity(dereg_len, GFP_KERNEL)?,
            resources: InUse::new(resources),
        })
    }

    /// Allocates a TPT entry, writes its PBL and `tpte` to the adapter, and sleeps for the reply.
    pub(super) fn new(pd: &Pd, tpte: TptAttributes, backing: Backing) -> Result<Self> {
        let hw = &*pd.hw;
        let mut stag = Self::reserve(pd, tpte, backing)?;
        let mut writer = mem_write::MemWriter::new(hw);
        hw.registering.bump();
        let written = stag.write(&mut writer);
        hw.registering.reduce();
        let Err(error) = written else {
            return Ok(stag);
        };
        // An unanswered write may still take effect, so the entry must be cleared. Writes are
        // carried out in order, so the reply to the clearing confirms the earlier ones too.
        if stag.fw_request.unanswered() {
            stag.resources.staging.populate(writer.into_staging());
            stag.release(hw);
        } else {
            drop(stag.table_entry);
            drop(stag.resources.into_inner());
        }
        Err(error)
    }

    fn write(&mut self, writer: &mut mem_write::MemWriter<'_>) -> Result {
        let resources = &self.resources;
        let pbl = match (&resources.backing, &resources.pbl) {
            (Backing::User(memory), Some(list)) => Some(mem_write::Pbl {
                address: list.address(),
                pages: memory.pages(),
            }),
            _ => None,
        };
        let entry = tpt::FwRiTpte::from(&self.tpte);
        writer.write_region(&mut self.fw_request, pbl, self.address, &entry)
    }

    pub(super) fn get(&self) -> u32 {
        (self.resources.index.get() << 8) | u32::from(self.tpte.stagkey)
    }

    /// Notes that a fast registration is being posted, and tells whether the region was invalid
    /// until now.
    pub(crate) fn mark_registered(&self) -> bool {
        !self.table_entry.value().xchg(true, Relaxed)
    }

    /// Clears the TPT entry with a `FW_ULPTX_WR`. The region's memory is released only once the
    /// firmware has confirmed that.
    pub(super) fn release(self, hw: &Hw) {
        let address = self.address;
        let mut request = self.dereg_request;
        drop(self.table_entry);
        let resources = self.resources.into_inner();
        let domain = resources.domain.clone();
        let release = self.fw_request.release(resources, |cookie| {
            let cookie = Some(cookie);
            let free = tpt::FwRiTpte::default();
            let write = MemWrite { address, cookie }.immediate(hw.chip(), free.as_bytes());
            trace::request(&hw.adapter, c"mem-write", address);
            request.push(write.as_bytes())?;
            hw.adapter.send(mem_write::QUEUE, request)
        });
        release.finish_region(domain);
    }
}
