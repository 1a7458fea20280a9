// SPDX-License-Identifier: GPL-2.0

//! Entries of the translation and protection table: making them, and taking them back.

use super::{
    upload,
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
            AtomicFlag, //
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

/// The regions of a device by index, each with whether it may be registered in the adapter now.
#[derive(Clone)]
pub(crate) struct Regions(XArray<RcuArc<WithRcuHead<AtomicFlag>>>);

impl Regions {
    pub(crate) fn new() -> Result<Self> {
        XArray::new().map(Self)
    }

    /// Notes that `stag` has been invalidated. Callable from any context.
    #[inline]
    pub(crate) fn invalidate(&self, stag: u32) {
        let index = (stag >> 8) as usize;
        (self.0).with(index, |registered| registered.store(false, Relaxed));
    }

    /// Returns the first index at or after `from` that is in use.
    pub(crate) fn next_index(&self, from: usize) -> Option<u32> {
        self.0.map_from(from, |_| ()).next()?.0.try_into().ok()
    }
}

/// Reads what the adapter holds for `stag`.
pub(crate) fn read_back(hw: &Hw, stag: u32) -> Result<TptAttributes> {
    let entry: tpt::FwRiTpte = zerocopy::transmute!(hw.adapter.read_tpte(stag)?);
    Ok(TptAttributes::from(&entry))
}

/// The host memory behind a region.
pub(super) enum Backing {
    /// All that is mapped for the adapter, without a page list.
    Everything,
    /// Memory of a process.
    User(rdma::user::Umem),
    /// Up to so many `pages`, which fast registrations name in a list that the adapter may fetch.
    Later { pages: usize, _list: Arc<DmaBuffer> },
}

/// All that the adapter can reach through an entry.
struct Holdings {
    index: Id,
    domain: Arc<Domain>,
    page_list: Option<Range>,
    backing: Backing,
    /// What a write that was never confirmed may yet fetch its data from.
    staging: SetOnce<KVec<DmaBuffer>>,
}

/// An entry that the adapter may hold. It ends with [`Stag::release`].
pub(crate) struct Stag {
    /// As it was created.
    pub(crate) region: TptAttributes,
    /// Of the entry, in the adapter's memory.
    address: u32,
    /// Before `holdings`, so that it is dropped before its index is free again.
    listing: Entry<RcuArc<WithRcuHead<AtomicFlag>>>,
    holdings: InUse<Arc<Holdings>>,
    fw_request: FwRequest,
    /// Kept for clearing the entry, which must not fail for lack of memory.
    dereg_request: Request,
}

impl Stag {
    /// Takes a free entry of `pd` for `region`, with a key and a page list of its own.
    #[inline(never)]
    fn reserve(pd: &Pd, mut region: TptAttributes, backing: Backing) -> Result<Self> {
        let hw = &*pd.hw;
        let info = pd.hw.adapter.info();
        let pages = match &backing {
            Backing::Everything => 0,
            Backing::User(memory) => memory.pages().len(),
            Backing::Later { pages, .. } => *pages,
        };
        let bytes = u32::try_from(pages).ok().and_then(|n| n.checked_mul(8));
        let bytes = bytes.ok_or(ENOMEM)?;
        let page_list = (bytes != 0).then(|| hw.resources.pbl.take(bytes));
        let page_list = page_list.transpose()?;
        if let Some(list) = &page_list {
            region.pbladdr = list.address().checked_sub(info.pbl.start).ok_or(EINVAL)? / 8;
        }
        region.valid = true;
        region.pdid = pd.domain.pdid();
        region.stagkey = random::u32().to_le_bytes()[0];

        let holdings = Holdings {
            index: hw.resources.stags.take()?,
            domain: pd.domain.clone(),
            page_list,
            backing,
            staging: SetOnce::new(),
        };
        let holdings = Arc::new(holdings, GFP_KERNEL)?;
        let registered = RcuArc::wrap(AtomicFlag::new(region.stagstate))?;
        let index = holdings.index.get() as usize;
        let offset = holdings.index.get().checked_mul(TPT_ENTRY).ok_or(EINVAL)?;
        Ok(Self {
            region,
            address: offset.checked_add(info.stag.start).ok_or(EINVAL)?,
            listing: pd.regions.0.insert(index, registered, GFP_KERNEL)?,
            fw_request: hw.firmware.request()?,
            dereg_request: Request::with_capacity(MemWrite::ONE_UNIT_LEN, GFP_KERNEL)?,
            holdings: InUse::new(holdings),
        })
    }

    /// Writes `region` into such an entry.
    pub(super) fn new(pd: &Pd, region: TptAttributes, backing: Backing) -> Result<Self> {
        let hw = &*pd.hw;
        let mut stag = Self::reserve(pd, region, backing)?;
        let mut upload = upload::Upload::new(hw);
        let Err(error) = stag.write(&mut upload) else {
            return Ok(stag);
        };
        // Writes keep their order, so the reply to the clearing will stand for those before it.
        if let Some(staging) = upload.into_unanswered() {
            stag.holdings.staging.populate(staging);
            stag.release(hw);
        } else {
            drop(stag.listing);
            drop(stag.holdings.into_inner());
        }
        Err(error)
    }

    fn write(&mut self, upload: &mut upload::Upload<'_>) -> Result {
        let holdings = &self.holdings;
        if let (Backing::User(memory), Some(list)) = (&holdings.backing, &holdings.page_list) {
            upload.page_list(&mut self.fw_request, list.address(), memory.pages())?;
        }
        let entry = tpt::FwRiTpte::from(&self.region);
        upload.bytes(&mut self.fw_request, self.address, entry.as_bytes())
    }

    pub(super) fn get(&self) -> u32 {
        (self.holdings.index.get() << 8) | u32::from(self.region.stagkey)
    }

    /// Notes that a fast registration is being posted, and tells whether the region was free.
    pub(crate) fn mark_registered(&self) -> bool {
        !self.listing.value().xchg(true, Relaxed)
    }

    /// Clears the entry. Its memory is let go only once the firmware has confirmed that.
    pub(super) fn release(self, hw: &Hw) {
        let address = self.address;
        let mut request = self.dereg_request;
        drop(self.listing);
        let holdings = self.holdings.into_inner();
        let domain = holdings.domain.clone();
        self.fw_request.release_region(holdings, domain, |cookie| {
            let cookie = Some(cookie);
            let free = tpt::FwRiTpte::default();
            let write = MemWrite { address, cookie }.immediate(hw.chip(), free.as_bytes());
            trace::request(&hw.adapter, c"mem-write", address);
            request.push(write.as_bytes())?;
            hw.adapter.send(upload::QUEUE, request)
        });
    }
}
