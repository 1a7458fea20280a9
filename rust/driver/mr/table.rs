// SPDX-License-Identifier: GPL-2.0

//! Entries of the translation and protection table: making them, and taking them back.

use super::upload::{self, Upload};
use crate::{
    device::Device,
    firmware::Ticket,
    resource::{Id, Range, TPT_ENTRY},
};
use abstractions::{
    dma::DmaBuffer,
    random,
    workqueue::Handle,
    xarray::{Entry, XArray},
};
use cxgb4::{trace, Request};
use kernel::{
    prelude::*,
    sync::{
        atomic::{AtomicFlag, Relaxed},
        Arc, SetOnce,
    },
};
use rdma::user::Umem;
use t4::{
    memory::Write,
    tpt::{self, Region},
};

/// The regions of a device by index, each with whether it may be registered in the adapter now.
pub(crate) struct Regions(XArray<AtomicFlag>);

impl Regions {
    pub(crate) fn new(queue: &Handle) -> Result<Self> {
        XArray::new(queue).map(Self)
    }

    /// Notes that `stag` has been invalidated. Callable from any context.
    #[inline]
    pub(crate) fn invalidate(&self, stag: u32) {
        (self.0).with((stag >> 8) as usize, |registered| {
            registered.store(false, Relaxed)
        });
    }

    /// Returns the first index at or after `from` that is in use.
    pub(crate) fn next_index(&self, from: usize) -> Option<u32> {
        self.0
            .next(from)
            .and_then(|(index, _)| index.try_into().ok())
    }
}

/// Reads what the adapter holds for `stag`.
pub(crate) fn read_back(device: &Device, stag: u32) -> Result<Region> {
    let entry: tpt::Entry = zerocopy::transmute!(device.adapter.read_tpte(stag)?);
    Ok(Region::from(&entry))
}

/// The host memory behind a region.
pub(super) enum Backing {
    /// All that is mapped for the adapter, without a page list.
    Everything,
    /// Memory of a process.
    User(Umem),
    /// Up to so many `pages`, which fast registrations name in a list that the adapter may fetch.
    Later { pages: usize, _list: Arc<DmaBuffer> },
}

/// All that the adapter can reach through an entry.
struct Holdings {
    index: Id,
    page_list: Option<Range>,
    backing: Backing,
    /// What a write that was never confirmed may yet fetch its data from.
    staging: SetOnce<KVec<DmaBuffer>>,
}

/// An entry that the adapter may hold. It ends with [`Stag::release`].
pub(super) struct Stag {
    region: Region,
    /// Before `holdings`, so that it is dropped before its index is free again.
    listing: Entry<AtomicFlag>,
    holdings: Arc<Holdings>,
    ticket: Ticket,
    /// Kept for clearing the entry, which must not fail for lack of memory.
    farewell: Request,
}

impl Stag {
    /// Writes `region` into a free entry, with a key and a page list of its own.
    pub(super) fn new(device: &Device, mut region: Region, backing: Backing) -> Result<Self> {
        let pages = match &backing {
            Backing::Everything => 0,
            Backing::User(memory) => memory.pages().len(),
            Backing::Later { pages, .. } => *pages,
        };
        let bytes = u32::try_from(pages.saturating_mul(8)).unwrap_or(u32::MAX);
        let page_list = (bytes != 0)
            .then(|| device.resources.pbl(bytes))
            .transpose()?;
        if let Some(list) = &page_list {
            region.page_list = list
                .address()
                .saturating_sub(device.adapter.info().pbl.start)
                / 8;
        }
        region.valid = true;
        region.key = random::u32().to_le_bytes()[0];

        let holdings = Holdings {
            index: device.resources.stag()?,
            page_list,
            backing,
            staging: SetOnce::new(),
        };
        let holdings = Arc::new(holdings, GFP_KERNEL)?;
        let registered = Arc::new(AtomicFlag::new(region.registered), GFP_KERNEL)?;
        let index = holdings.index.get() as usize;
        let mut stag = Self {
            region,
            listing: device.regions.0.insert(index, registered, GFP_KERNEL)?,
            ticket: device.firmware.ticket()?,
            farewell: Request::with_capacity(Write::ONE_UNIT_LEN, GFP_KERNEL)?,
            holdings,
        };

        let mut upload = Upload::new(device);
        let Err(error) = stag.write(device, &mut upload) else {
            return Ok(stag);
        };
        // Writes keep their order, so the reply to the clearing will stand for those before it.
        if let Some(staging) = upload.into_unanswered() {
            stag.holdings.staging.populate(staging);
            stag.release(device);
        }
        Err(error)
    }

    fn write(&mut self, device: &Device, upload: &mut Upload<'_>) -> Result {
        let holdings = &self.holdings;
        if let (Backing::User(memory), Some(list)) = (&holdings.backing, &holdings.page_list) {
            upload.page_list(&mut self.ticket, list.address(), memory.pages())?;
        }
        let address = self.address(device);
        upload.bytes(
            &mut self.ticket,
            address,
            tpt::Entry::from(&self.region).as_bytes(),
        )
    }

    fn address(&self, device: &Device) -> u32 {
        let offset = self.holdings.index.get().saturating_mul(TPT_ENTRY);
        device.adapter.info().stag.start.saturating_add(offset)
    }

    pub(super) fn get(&self) -> u32 {
        (self.holdings.index.get() << 8) | u32::from(self.region.key)
    }

    pub(super) fn region(&self) -> &Region {
        &self.region
    }

    pub(super) fn mark_registered(&self) -> bool {
        !self.listing.value().xchg(true, Relaxed)
    }

    /// Clears the entry. Its memory is let go only once the firmware has confirmed that.
    pub(super) fn release(self, device: &Device) {
        let address = self.address(device);
        let mut request = self.farewell;
        drop(self.listing);
        self.ticket.release(self.holdings, |cookie| {
            let write = Write {
                address,
                cookie: Some(cookie),
            };
            let chip = device.generation();
            trace::request(&device.adapter, c"mem-write", address);
            request.push(
                write
                    .inline(chip, tpt::Entry::default().as_bytes())
                    .as_bytes(),
            )?;
            device.adapter.send(upload::QUEUE, request)
        });
    }
}
