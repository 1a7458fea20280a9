// SPDX-License-Identifier: GPL-2.0

//! A handle on an adapter that cxgb4 can take back.
//!
//! Every call into cxgb4 is made under an [`Lld`], which is a read section of SRCU. So it is
//! possible in any context that the called function allows, and [`Adapter::revoke`] can wait for
//! it.

mod tid_release;

use self::tid_release::TidReleases;
use crate::{
    bars,
    info::Info,
    request::{
        self,
        Queue,
        Request, //
    }, //
};
use abstractions::{
    compat::{
        device_name,
        errors::ENOBUFS,
        new_srcu,
        rcu::synchronize_rcu,
        Srcu, //
    },
    dma,
    sync::{
        InterruptsOff,
        SpinLockBh, //
    },
    timer::Timer, //
};
use core::{
    ops::Deref,
    ptr, //
};
use kernel::{
    bitmap::BitmapVec,
    device::Device,
    error::to_result,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{
            ordering::{
                Acquire,
                Relaxed,
                Release, //
            },
            Atomic, //
        },
        Arc, //
    },
    task::might_sleep, //
};

/// Converts what one of cxgb4's send functions returns.
pub(super) fn xmit_result(code: c_int) -> Result {
    (code != sys::XMIT_DROPPED).then_some(()).ok_or(ENOBUFS)
}

/// The adapter's TCP counters for one address family.
#[derive(Clone, Copy, Default)]
pub struct TcpCounters {
    /// The segments received.
    pub in_segs: u64,
    /// The segments sent.
    pub out_segs: u64,
    /// The segments retransmitted.
    pub retrans_segs: u64,
    /// The resets sent.
    pub out_rsts: u64,
}

impl From<sys::tp_tcp_stats> for TcpCounters {
    fn from(raw: sys::tp_tcp_stats) -> Self {
        Self {
            in_segs: raw.tcp_in_segs,
            out_segs: raw.tcp_out_segs,
            retrans_segs: raw.tcp_retrans_segs,
            out_rsts: raw.tcp_out_rsts.into(),
        }
    }
}

/// The adapter's TCP counters.
#[derive(Clone, Copy, Default)]
pub struct TcpStats {
    /// The counters of IPv4.
    pub v4: TcpCounters,
    /// The counters of IPv6.
    pub v6: TcpCounters,
}

/// An adapter that cxgb4 has reported as up. Dropping the last reference needs process context.
///
/// # Invariants
///
/// All that `lld` points to is valid for a reader who found `attached` set inside a read section,
/// of `users` or of plain RCU, until that section ends.
#[pin_data]
pub struct Adapter {
    info: Info,
    device: ARef<Device>,
    dma: dma::DmaDevice,
    pub(super) bars: bars::Bars,
    lld: sys::cxgb4_lld_info,
    attached: Atomic<bool>,
    dma_stopped: Atomic<bool>,
    #[pin]
    users: Srcu,
    /// A bit for each atid that an [`Atid`](crate::Atid) owns. The lock is also held while an atid
    /// is allocated or freed, so that an owned atid is never mistaken for an orphan.
    #[pin]
    pub(crate) owned_atids: SpinLockBh<BitmapVec>,
    #[pin]
    tid_releases: SpinLockBh<TidReleases>,
    /// Runs while the release of a TID waits for a buffer.
    #[pin]
    tid_release_timer: Timer<Self>,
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
        // SAFETY: By the caller's promise, `lld` is cxgb4's and the adapter is attached.
        let info = unsafe { Info::new(lld) }?;
        // SAFETY: The PCI device of an attached adapter is valid.
        let dev = unsafe { &raw mut (*lld.pdev).dev };
        // SAFETY: `lld.tids` is the table of an attached adapter.
        let tid_releases = unsafe { TidReleases::new(lld.tids) }?;
        // SAFETY: That table is valid, and its bounds never change.
        let atid_end = unsafe { (*lld.tids).atid_base }.checked_add(info.natids);
        let owned_atids = BitmapVec::new(atid_end.ok_or(EINVAL)? as usize, GFP_KERNEL)?;
        // INVARIANT: By the caller's promise; `revoke` waits for both kinds of reader.
        let adapter = try_pin_init!(Self {
            // SAFETY: The PCI device is valid, and cxgb4 has claimed its BARs.
            bars: unsafe { bars::Bars::new(lld.pdev, info.chip) }?,
            info,
            // SAFETY: The device is valid.
            device: unsafe { Device::get_device(dev) },
            // SAFETY: cxgb4 has set the DMA mask, and is bound until `revoke` has returned.
            dma: unsafe { dma::DmaDevice::new(dev) }?,
            // SAFETY: `cxgb4_lld_info` is plain data, with no destructor.
            lld: unsafe { ptr::read(lld) },
            attached: Atomic::new(true),
            dma_stopped: Atomic::new(false),
            users <- new_srcu!("Adapter::users"),
            owned_atids <- abstractions::new_lock!(owned_atids, "Adapter::owned_atids"),
            tid_releases <- abstractions::new_lock!(tid_releases, "Adapter::tid_releases"),
            tid_release_timer <- Timer::new(),
        });
        Arc::pin_init(adapter, GFP_KERNEL)
    }

    /// Ends all access to cxgb4, and sleeps until the last one under way has finished.
    pub(super) fn revoke(&self) {
        let Ok(port) = self.lld().map(|lld| lld.first_port()) else {
            return;
        };
        self.attached.store(false, Relaxed);
        self.dma.revoke();
        self.users.synchronize_expedited();
        // Nothing can arm the timer any more. The grace period waits for a run of the timer that
        // has begun, and for doorbells that are being rung.
        self.tid_release_timer.cancel();
        synchronize_rcu();
        // SAFETY: The adapter was attached when this call began, so by the promise made to `new`
        // its port is valid until the call returns.
        unsafe { self.release_owed_tids(port) };
    }

    /// Returns the adapter's properties, which never change.
    #[inline]
    pub fn info(&self) -> &Info {
        &self.info
    }

    /// Returns the PCI address, as in `0000:01:00.4`.
    pub fn name(&self) -> &CStr {
        device_name(&self.device)
    }

    /// Returns the PCI function.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Keeps cxgb4 from detaching the adapter while the result is held, or fails with `ENODEV` if
    /// it is detached already. The holder may sleep briefly.
    #[inline]
    pub(crate) fn lld(&self) -> Result<Lld<'_>> {
        let section = self.users.read_lock();
        if !self.attached.load(Relaxed) {
            return Err(ENODEV);
        }
        // INVARIANT: `attached` was found set inside the read section.
        Ok(Lld {
            lld: &self.lld,
            _section: section,
        })
    }

    /// Tells whether the adapter is attached, without the barriers of [`Adapter::lld`]. If so, it
    /// stays attached until the caller's read section of RCU ends.
    #[inline]
    pub(super) fn is_attached(&self) -> bool {
        self.attached.load(Relaxed)
    }

    /// Addresses `request` to `queue`, and returns its skb for one of cxgb4's send functions.
    ///
    /// cxgb4 checks neither the queue's number nor, reliably, the length, so this does.
    #[inline]
    pub(crate) fn prepare(&self, queue: Queue, request: Request) -> Result<*mut sys::sk_buff> {
        let info = self.info();
        let (queues, longest) = match queue {
            Queue::Control(_) => (info.nports.into(), sys::MAX_CONTROL_REQUEST),
            Queue::Offload(_) if request.has_payload => (info.ntxq, usize::MAX),
            Queue::Offload(_) => (info.ntxq, sys::MAX_OFFLOAD_REQUEST),
        };
        let index = queue.index();
        if index >= queues || !(request::HEADER..=longest).contains(&request.len) {
            return Err(EINVAL);
        }
        let skb = request.into_raw();
        // SAFETY: The skb is ours.
        unsafe { sys::set_wr_txq(skb, queue.is_control(), index.into()) };
        Ok(skb)
    }

    /// Sends `request`. It does not sleep, but interrupts must be on.
    ///
    /// A congested queue keeps the request and sends it later. If the queue drops the request, this
    /// fails with `ENOBUFS`.
    pub fn send(&self, queue: Queue, request: Request) -> Result {
        let lld = self.lld()?;
        let skb = self.prepare(queue, request)?;
        // SAFETY: The port is cxgb4's while `lld` is held. The skb is checked, and is given away.
        xmit_result(unsafe { sys::cxgb4_ofld_send(lld.first_port(), skb) })
    }

    /// Allocates at least `len` bytes of zeros that the adapter can read and write.
    pub fn dma_buffer(&self, len: usize, payer: dma::Payer) -> Result<dma::DmaBuffer> {
        self.dma.allocate(len, payer)
    }

    /// Switches off the PCI function's bus mastering. That stops all of its DMA, Ethernet's
    /// included, until cxgb4 next enables it.
    pub fn stop_dma(&self) {
        if let Ok(lld) = self.lld() {
            // SAFETY: The device is cxgb4's while `lld` is held.
            unsafe { sys::pci_clear_master(lld.pdev) };
            self.dma_stopped.store(true, Release);
        }
    }

    /// Tells whether [`Self::stop_dma`] has switched the adapter's DMA off.
    pub fn is_dma_stopped(&self) -> bool {
        self.dma_stopped.load(Acquire)
    }

    /// Reads the adapter's TCP counters.
    ///
    /// cxgb4 spins for the firmware's mailbox, so the caller must be free to sleep.
    pub fn tcp_stats(&self) -> Result<TcpStats> {
        might_sleep();
        let lld = self.lld()?;
        let mut v4 = sys::tp_tcp_stats::default();
        let mut v6 = sys::tp_tcp_stats::default();
        // SAFETY: The device is cxgb4's while `lld` is held, and the results are valid for writes.
        unsafe { sys::cxgb4_get_tcp_stats(lld.pdev, &mut v4, &mut v6) };
        Ok(TcpStats {
            v4: v4.into(),
            v6: v6.into(),
        })
    }

    /// Reads the clock that stamps CQEs.
    pub fn sge_timestamp(&self) -> Result<u64> {
        let lld = self.lld()?;
        // SAFETY: The port is cxgb4's while `lld` is held.
        Ok(unsafe { sys::cxgb4_read_sge_timestamp(lld.first_port()) })
    }

    /// Reads the TPT entry of `stag` back from the adapter, in the adapter's byte order.
    pub fn read_tpte(&self, stag: u32) -> Result<[u32; 8]> {
        if stag >> 8 >= self.info.stag.size / 32 {
            return Err(EINVAL);
        }
        let lld = self.lld()?;
        let mut entry = [0; 8];
        // cxgb4 takes the lock of its memory window here without disabling interrupts. Elsewhere it
        // takes that lock inside one that its interrupt handler takes, so an interrupt here could
        // deadlock.
        let _interrupts = InterruptsOff::new();
        // SAFETY: The port is cxgb4's while `lld` is held, and the function writes 32 bytes.
        to_result(unsafe { sys::cxgb4_read_tpte(lld.first_port(), stag, entry.as_mut_ptr()) })?;
        Ok(entry)
    }
}

/// Access to cxgb4's `cxgb4_lld_info` of an adapter, which keeps the adapter attached.
///
/// # Invariants
///
/// All that it points to is valid as long as this value.
pub(crate) struct Lld<'a> {
    lld: &'a sys::cxgb4_lld_info,
    _section: abstractions::compat::SrcuGuard<'a>,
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
