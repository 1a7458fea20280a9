// SPDX-License-Identifier: GPL-2.0

//! A handle on an adapter that cxgb4 can take back.

use super::{
    bars::Bars,
    Info,
    Reusable, //
};
use abstractions::{
    compat::{
        new_srcu,
        synchronize_rcu,
        Srcu,
        SrcuGuard, //
    },
    dma::{
        DmaBuffer,
        DmaDevice,
        Payer, //
    },
    new_spinlock_bh,
    sync::{
        InterruptsOff,
        SpinLockBh, //
    }, //
};
use core::{
    ops::Deref,
    ptr, //
};
use kernel::{
    device::Device,
    error::to_result,
    prelude::*,
    str::CString,
    sync::{
        aref::ARef,
        atomic::{
            AtomicFlag,
            Relaxed, //
        },
        Arc, //
    }, //
};

pub(super) const TID_RELEASE_LEN: usize = size_of::<sys::cpl_tid_release>();

/// The adapter's TCP counters for one IP version.
#[derive(Clone, Copy, Default)]
pub struct TcpStats {
    /// Segments received.
    pub in_segs: u64,
    /// Segments sent.
    pub out_segs: u64,
    /// Segments sent again.
    pub retrans_segs: u64,
    /// Resets sent.
    pub out_rsts: u64,
}

/// An adapter, from when it came up. Dropping the last reference needs process context.
///
/// # Invariants
///
/// All that `lld` points to is valid for a reader who found `attached` set inside a read section,
/// of `users` or of plain RCU, until that section ends.
#[pin_data]
pub struct Adapter {
    info: Info,
    name: CString,
    device: ARef<Device>,
    dma: DmaDevice,
    pub(super) bars: Bars,
    lld: sys::cxgb4_lld_info,
    attached: AtomicFlag,
    #[pin]
    users: Srcu,
    /// So that giving a TID back needs no memory.
    #[pin]
    pub(super) tid_release: SpinLockBh<Reusable<TID_RELEASE_LEN>>,
}

// SAFETY: The pointers in `lld` belong to no task.
unsafe impl Send for Adapter {}
// SAFETY: `lld` is never written, and cxgb4 locks what it points to.
unsafe impl Sync for Adapter {}

impl Adapter {
    /// # Safety
    ///
    /// `lld` is from cxgb4, and stays valid until the caller has called [`Adapter::revoke`].
    pub(super) unsafe fn new(lld: &sys::cxgb4_lld_info) -> Result<Arc<Self>> {
        // SAFETY: By the caller's promise, the adapter is attached and its PCI device is valid.
        let (info, name, device) = unsafe {
            (
                Info::new(lld)?,
                CStr::from_char_ptr(sys::pci_name(lld.pdev)),
                Device::get_device(&raw mut (*lld.pdev).dev),
            )
        };
        let tid_release = Reusable::new(GFP_KERNEL)?;
        // INVARIANT: By the caller's promise; `revoke` waits for both kinds of reader.
        Arc::pin_init(
            try_pin_init!(Self {
                // SAFETY: The PCI device is valid, and cxgb4 has claimed its BARs.
                bars: unsafe { Bars::new(lld.pdev, info.chip) }?,
                info,
                name: CString::try_from(name)?,
                device,
                // SAFETY: cxgb4 has set the DMA mask, and is bound until `revoke` has returned.
                dma: unsafe { DmaDevice::new(&raw mut (*lld.pdev).dev) }?,
                // SAFETY: It is plain data, with no destructor.
                lld: unsafe { ptr::read(lld) },
                attached: AtomicFlag::new(true),
                users <- new_srcu!("Adapter::users"),
                tid_release <- new_spinlock_bh!(tid_release, "Adapter::tid_release"),
            }),
            GFP_KERNEL,
        )
    }

    /// Ends all access to cxgb4, and sleeps until the last one under way has finished.
    pub(super) fn revoke(&self) {
        self.attached.store(false, Relaxed);
        self.dma.revoke();
        self.users.synchronize_expedited();
        synchronize_rcu();
    }

    /// Returns the fixed facts about the adapter.
    #[inline]
    pub fn info(&self) -> &Info {
        &self.info
    }

    /// Returns the PCI address, as in `0000:01:00.4`.
    pub fn name(&self) -> &CStr {
        &self.name
    }

    /// Returns the PCI function.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Keeps cxgb4 from taking the adapter away, if it has not yet. The holder may sleep briefly.
    pub(crate) fn lld(&self) -> Result<Lld<'_>> {
        let section = self.users.read_lock();
        if !self.attached.load(Relaxed) {
            return Err(ENODEV);
        }
        // INVARIANT: Found attached inside the section.
        Ok(Lld {
            lld: &self.lld,
            _section: section,
        })
    }

    /// Like [`Adapter::lld`], but free of barriers. A yes holds for the caller's section of RCU.
    #[inline]
    pub(super) fn is_attached(&self) -> bool {
        self.attached.load(Relaxed)
    }

    /// Allocates at least `len` bytes of zeros that the adapter can read and write.
    pub fn dma_buffer(&self, len: usize, payer: Payer) -> Result<DmaBuffer> {
        self.dma.allocate(len, payer)
    }

    /// Bars the function from all DMA, Ethernet's included, until cxgb4 next enables it.
    pub fn stop_dma(&self) {
        if let Ok(lld) = self.lld() {
            // SAFETY: The device is cxgb4's while `lld` is held.
            unsafe { sys::pci_clear_master(lld.pdev) };
        }
    }

    /// Reads the TCP counters for IPv4 and for IPv6.
    pub fn tcp_stats(&self) -> Result<[TcpStats; 2]> {
        let lld = self.lld()?;
        let (mut v4, mut v6) = Default::default();
        // SAFETY: The device is cxgb4's while `lld` is held, and the results are valid for writes.
        unsafe { sys::cxgb4_get_tcp_stats(lld.pdev, &mut v4, &mut v6) };
        Ok([v4, v6].map(|raw: sys::tp_tcp_stats| TcpStats {
            in_segs: raw.tcp_in_segs,
            out_segs: raw.tcp_out_segs,
            retrans_segs: raw.tcp_retrans_segs,
            out_rsts: raw.tcp_out_rsts.into(),
        }))
    }

    /// Reads the clock that stamps CQEs.
    pub fn sge_timestamp(&self) -> Result<u64> {
        let lld = self.lld()?;
        // SAFETY: The port is cxgb4's while `lld` is held.
        Ok(unsafe { sys::cxgb4_read_sge_timestamp(lld.first_port()) })
    }

    /// Reads the table entry of `stag` back from the adapter, in its byte order.
    pub fn read_tpte(&self, stag: u32) -> Result<[u32; 8]> {
        if stag >> 8 >= self.info.stag.size / 32 {
            return Err(EINVAL);
        }
        let lld = self.lld()?;
        let mut entry = [0; 8];
        // cxgb4 also takes the lock of its memory window inside one that its interrupt takes.
        let _interrupts = InterruptsOff::new();
        // SAFETY: The port is cxgb4's while `lld` is held, and the function writes 32 bytes.
        to_result(unsafe { sys::cxgb4_read_tpte(lld.first_port(), stag, entry.as_mut_ptr()) })?;
        Ok(entry)
    }
}

/// cxgb4's description of an adapter.
///
/// # Invariants
///
/// All that it points to is valid as long as this value.
pub(crate) struct Lld<'a> {
    lld: &'a sys::cxgb4_lld_info,
    _section: SrcuGuard<'a>,
}

impl Lld<'_> {
    /// Returns the network device of port `index`, counted from 0.
    pub(crate) fn port(&self, index: usize) -> Option<*mut sys::net_device> {
        // SAFETY: By the invariant, `ports` is an array of `nports` devices.
        (index < self.nports().into()).then(|| unsafe { *self.ports.add(index) })
    }

    /// Returns the network device by which cxgb4's functions find the adapter.
    pub(crate) fn first_port(&self) -> *mut sys::net_device {
        // SAFETY: By the invariant `ports` is valid, and cxgb4 has no adapter without a port.
        unsafe { *self.ports }
    }
}

impl Deref for Lld<'_> {
    type Target = sys::cxgb4_lld_info;

    fn deref(&self) -> &Self::Target {
        self.lld
    }
}
