// SPDX-License-Identifier: GPL-2.0

//! Registration as cxgb4's RDMA driver, and the callbacks that follow from it.
//!
//! cxgb4 goes on calling with an adapter's handle after it has detached the adapter, and calls
//! with a null handle while it unregisters. So a handle is no pointer but a number that is never
//! used twice, and one that names nothing is ignored.

use crate::{
    adapter::Adapter,
    message::Ingress, //
};
use abstractions::{
    compat::{
        new_srcu,
        synchronize_rcu,
        Srcu, //
    },
    latch::Latch,
    net::notifier::VlanNotifier,
    rcu::{
        barrier,
        Anchor,
        Rcu, //
    },
    xarray::XArray, //
};
use core::{
    mem,
    ptr, //
};
use kernel::{
    error::from_result,
    new_mutex,
    prelude::*,
    sync::{
        atomic::{
            ordering::{
                Acquire,
                Full,
                Release, //
            },
            Atomic, //
        },
        rcu,
        Arc,
        Mutex, //
    }, //
};

/// The queues that cxgb4 is to make on each adapter.
pub struct Queues {
    /// The most receive queues, and the most queues for CQ notifications.
    pub receive: u32,
    /// The entries in a receive queue.
    pub receive_entries: u32,
    /// The most transmit queues.
    pub transmit: u32,
}

/// Why a device must stop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    /// The driver is unregistering. The adapter runs on.
    Unload,
    /// cxgb4 is letting go of the adapter, which may or may not still answer.
    Detach,
    /// The adapter is about to be reset. It still answers, and may come up again.
    Down,
    /// The adapter has failed, and has been barred from DMA.
    Fatal,
    /// Its PCI link has. It has been barred likewise, and may come up again.
    Recovery,
}

impl Stop {
    /// Tells whether the adapter will answer nothing more.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Fatal | Self::Recovery)
    }
}

/// News of the doorbell FIFO, which on T4 can overflow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DoorbellEvent {
    /// Stop ringing. This arrives in interrupt context.
    Full,
    /// Ringing may resume. The handler may sleep.
    Empty,
    /// Doorbells have been lost. The handler may sleep.
    Dropped,
}

/// An RDMA driver on top of cxgb4.
///
/// Creating, starting and stopping are serialised. They may sleep, but cxgb4 may hold the RTNL.
pub trait Driver: Send + Sync + Sized + 'static {
    /// The name by which cxgb4 knows the driver; at most 15 bytes.
    const NAME: &'static CStr;

    /// The queues that the driver wants.
    const QUEUES: Queues;

    /// The driver's state for an adapter that is up.
    ///
    /// It is dropped after [`Driver::stop`], when the last callback has returned and while the
    /// [`Adapter`] still works.
    type Device: Send + Sync + 'static;

    /// What is kept of a device until its adapter comes up again or goes.
    type Remains: Send;

    /// Sets up for an adapter that has come up. On failure the adapter is left alone.
    fn create(&self, adapter: Arc<Adapter>) -> Result<Self::Device>;

    /// Says that the adapter's messages now reach `device`.
    fn start(device: &Self::Device);

    /// Ends the use of the adapter. Its messages are delivered until this returns.
    fn stop(device: &Self::Device, why: Stop) -> Option<Self::Remains>;

    /// Takes an entry of an ingress queue, in softirq context.
    ///
    /// An error, which should mean lack of memory, has the entry presented again a little later.
    fn receive(device: &Self::Device, ingress: &Ingress<'_>) -> Result;

    /// Takes news of the doorbell FIFO.
    fn doorbell(device: &Self::Device, event: DoorbellEvent);

    /// Says, under the RTNL, that the VLAN device with this index is going. It cannot go while an
    /// [`L2Entry`] leads through it.
    fn vlan_departing(device: &Self::Device, index: u32);
}

/// An adapter that cxgb4 has offered.
///
/// # Invariants
///
/// `lld` is valid: the slot is removed before cxgb4 detaches the adapter or unregisters us.
struct Slot<T: Driver> {
    handle: usize,
    lld: sys::cxgb4_lld_info,
    up: Option<(Arc<Adapter>, abstractions::xarray::Entry<Listed<T>>)>,
    remains: Option<T::Remains>,
}

type Listed<T> = Anchor<Rcu<<T as Driver>::Device>>;

// SAFETY: The pointers in `lld` belong to no task.
unsafe impl<T: Driver> Send for Slot<T> {}

struct Slots<T: Driver> {
    list: KVec<Slot<T>>,
    last_handle: usize,
    closed: bool,
}

#[pin_data]
struct Registry<T: Driver> {
    driver: T,
    #[pin]
    slots: Mutex<Slots<T>>,
    devices: XArray<Listed<T>>,
    /// Covers the callbacks that may sleep, and that do not come under cxgb4's lock.
    #[pin]
    controls: Srcu,
    /// Signalled when the slots that were taken out on closing have gone.
    #[pin]
    emptied: Latch,
}

/// The `Registry<T>` of the one live [`Registration`], or null; `add` is given no context.
///
/// It is set during all of cxgb4's registration, and is freed a grace period after it is cleared.
static REGISTRY: Atomic<*mut c_void> = Atomic::new(ptr::null_mut());

impl<T: Driver> Registry<T> {
    /// # Safety
    ///
    /// The caller is a callback of a `Registration<T>`. For all of `'a` it is under cxgb4's lock
    /// for ULDs, or in a read section of RCU, or in one of `controls` that began inside such.
    unsafe fn get<'a>() -> Option<&'a Self> {
        // SAFETY: `Registration::drop` waits for each of those before it frees the registry.
        unsafe { REGISTRY.load(Acquire).cast::<Self>().as_ref() }
    }

    /// Calls `f`, which may sleep, with the devices. No reference that it takes is the last:
    /// `retire` keeps one until it has returned.
    ///
    /// # Safety
    ///
    /// The caller is a callback of a `Registration<T>`.
    unsafe fn with_devices<R>(f: impl FnOnce(&XArray<Listed<T>>) -> R) -> Option<R> {
        let finding = rcu::read_lock();
        // SAFETY: The section of `controls` begins inside that of RCU, and outlasts `this`.
        let this = unsafe { Self::get() }?;
        let _section = this.controls.read_lock();
        drop(finding);
        Some(f(&this.devices))
    }

    fn bring_up(&self, slot: &mut Slot<T>) -> Result {
        if slot.up.is_some() {
            return Ok(());
        }
        slot.remains = None;
        // SAFETY: The slot's `lld` is valid, and the adapter is revoked below or by `take_down`,
        // which precedes the removal of a slot.
        let adapter = unsafe { Adapter::new(&slot.lld) }?;
        let anchor = (self.driver.create(adapter.clone()))
            .and_then(Rcu::anchor)
            .inspect_err(|_| adapter.revoke())?;
        let device = Arc::clone(&anchor);
        let entry = (self.devices.insert(slot.handle, anchor, GFP_KERNEL))
            .inspect_err(|_| self.retire(device, &adapter))?;
        T::start(entry.value());
        slot.up = Some((adapter, entry));
        Ok(())
    }

    /// Drops a device that is not in the array, once no callback can be using it.
    fn retire(&self, device: Arc<Rcu<T::Device>>, adapter: &Adapter) {
        // This also sees out whatever the driver's own anchors have held.
        barrier();
        self.controls.synchronize_expedited();
        drop(device);
        adapter.revoke();
    }

    fn take_down(&self, slot: &mut Slot<T>, why: Stop) {
        if let Some((adapter, entry)) = slot.up.take() {
            // Before a recovery cxgb4 leaves the function running until we have returned.
            if why.is_failure() {
                adapter.stop_dma();
            }
            let device = entry.value().clone();
            slot.remains = T::stop(&device, why);
            drop(entry);
            self.retire(device, &adapter);
        }
    }

    /// # Safety
    ///
    /// Only cxgb4 may call this, for a `Registration<T>`.
    unsafe extern "C" fn add(lld: *const sys::cxgb4_lld_info) -> *mut c_void {
        let add = || -> Result<usize> {
            // SAFETY: cxgb4 holds its lock.
            let mut slots = unsafe { Self::get() }.ok_or(ENODEV)?.slots.lock();
            if slots.closed {
                return Err(ENODEV);
            }
            let handle = slots.last_handle.checked_add(1).ok_or(ENOSPC)?;
            slots.last_handle = handle;
            // INVARIANT: What `lld` points to is valid until the adapter is detached.
            let slot = Slot {
                handle,
                // SAFETY: It is plain data on cxgb4's stack.
                lld: unsafe { lld.read() },
                up: None,
                remains: None,
            };
            slots.list.push(slot, GFP_KERNEL)?;
            Ok(handle)
        };
        add().map_or_else(Error::to_ptr, ptr::without_provenance_mut)
    }

    /// # Safety
    ///
    /// Only cxgb4 may call this, for a `Registration<T>`.
    unsafe extern "C" fn state_change(handle: *mut c_void, state: sys::cxgb4_state) -> c_int {
        from_result(|| {
            // SAFETY: cxgb4 holds its lock.
            let this = unsafe { Self::get() }.ok_or(ENODEV)?;
            let mut slots = this.slots.lock();
            if slots.closed {
                drop(slots);
                // INVARIANT: cxgb4 may take the adapter away once we return.
                if state != sys::CXGB4_STATE_UP {
                    this.emptied.wait_forever();
                }
                return Err(ENODEV);
            }
            let named = |slot: &&mut Slot<T>| slot.handle == handle.addr();
            let slot = slots.list.iter_mut().find(named).ok_or(ENODEV)?;
            match state {
                sys::CXGB4_STATE_UP => this.bring_up(slot)?,
                sys::CXGB4_STATE_DOWN => this.take_down(slot, Stop::Down),
                sys::CXGB4_STATE_DETACH => {
                    this.take_down(slot, Stop::Detach);
                    slots.list.retain(|slot| slot.handle != handle.addr());
                }
                sys::CXGB4_STATE_START_RECOVERY => this.take_down(slot, Stop::Recovery),
                _ => this.take_down(slot, Stop::Fatal),
            }
            Ok(0)
        })
    }

    /// # Safety
    ///
    /// Only cxgb4 may call this, for a `Registration<T>`.
    unsafe extern "C" fn receive(
        handle: *mut c_void,
        entry: *const u64,
        list: *const sys::pkt_gl,
    ) -> c_int {
        // SAFETY: These are the callback's arguments, and `ingress` ends with it.
        let ingress = unsafe { Ingress::decode(entry, list) };
        // SAFETY: cxgb4 calls from its NAPI poll, with softirqs off, which is a read section of RCU.
        let taken = unsafe { Self::get() }
            .and_then(|this| (this.devices).with(handle.addr(), |dev| T::receive(dev, &ingress)));
        if let Some(Err(error)) = taken {
            return error.to_errno();
        }
        // SAFETY: We return 0.
        unsafe { ingress.consume() };
        0
    }

    /// # Safety
    ///
    /// Only cxgb4 may call this, for a `Registration<T>`.
    unsafe extern "C" fn control(handle: *mut c_void, control: c_uint) -> c_int {
        from_result(|| {
            let event = match control {
                sys::CXGB4_CONTROL_DB_FULL => DoorbellEvent::Full,
                sys::CXGB4_CONTROL_DB_EMPTY => DoorbellEvent::Empty,
                sys::CXGB4_CONTROL_DB_DROP => DoorbellEvent::Dropped,
                _ => return Err(EINVAL),
            };
            let tell = |devices: &XArray<Listed<T>>| {
                (devices.get(handle.addr())).map(|device| T::doorbell(&device, event))
            };
            // SAFETY: By the caller's promise.
            let told = unsafe { Self::with_devices(tell) };
            told.flatten().map(|()| 0).ok_or(ENODEV)
        })
    }
}

/// A driver's registration with cxgb4. Dropping it stops all devices and unregisters.
///
/// # Invariants
///
/// [`REGISTRY`] points to the registry, and cxgb4 has its callbacks.
pub struct Registration<T: Driver> {
    registry: Pin<KBox<Registry<T>>>,
    vlans: Option<VlanNotifier>,
}

impl<T: Driver> Registration<T> {
    /// Registers `driver`, which gets the adapters that are up before this returns.
    ///
    /// There can be only one registration; a second fails with `EBUSY`.
    pub fn new(driver: T) -> Result<Self> {
        let mut info = sys::cxgb4_uld_info {
            // cxgb4 divides by these.
            nrxq: T::QUEUES.receive.max(sys::MAX_ULD_NPORTS),
            ntxq: T::QUEUES.transmit.max(sys::MAX_ULD_NPORTS),
            rxq_size: T::QUEUES.receive_entries,
            ciq: true,
            add: Some(Registry::<T>::add),
            rx_handler: Some(Registry::<T>::receive),
            ..Default::default()
        };
        let name = T::NAME.to_bytes_with_nul();
        (info.name.get_mut(..name.len()).ok_or(EINVAL)?).copy_from_slice(name);

        let slots = Slots {
            list: KVec::new(),
            last_handle: 0,
            closed: false,
        };
        let registry = try_pin_init!(Registry {
            driver,
            slots <- new_mutex!(slots, "Registry::slots"),
            devices: XArray::new()?,
            controls <- new_srcu!("Registry::controls"),
            emptied <- Latch::new(),
        });
        let registry = KBox::pin_init(registry, GFP_KERNEL)?;

        let address = ptr::from_ref::<Registry<T>>(&registry).cast_mut().cast();
        (REGISTRY.cmpxchg(ptr::null_mut(), address, Full)).map_err(|_| EBUSY)?;
        // SAFETY: No other registration exists, so nothing reads the targets. cxgb4 copies `info`.
        unsafe {
            sys::c4_uld_control_target = Some(Registry::<T>::control);
            sys::c4_uld_state_change_target = Some(Registry::<T>::state_change);
            sys::uld_info_set_forwarded(&mut info);
            sys::cxgb4_register_uld(sys::CXGB4_ULD_RDMA, &info);
        }
        // INVARIANT: Both have just been done.
        let vlans = None;
        let mut this = Self { registry, vlans };
        this.vlans = Some(VlanNotifier::new(|index| {
            let tell = |devices: &XArray<Listed<T>>| {
                (devices.values()).for_each(|device| T::vlan_departing(&device, index));
            };
            // SAFETY: The notifier is this registration's, and ends before it.
            unsafe { Registry::<T>::with_devices(tell) };
        })?);
        Ok(this)
    }
}

impl<T: Driver> Drop for Registration<T> {
    fn drop(&mut self) {
        // Unregistering frees our queues and sends no detach, so the devices go first.
        let mut slots = self.registry.slots.lock();
        slots.closed = true;
        let mut list = mem::take(&mut slots.list);
        // A port that comes up wants this lock under the RTNL, which stopping may wait for.
        drop(slots);
        while let Some(mut slot) = list.pop() {
            self.registry.take_down(&mut slot, Stop::Unload);
        }
        self.registry.emptied.signal();
        // Only now, since it then reports every VLAN as going.
        self.vlans = None;

        // SAFETY: By the invariant, the slot is ours.
        unsafe { sys::cxgb4_unregister_uld(sys::CXGB4_ULD_RDMA) };
        REGISTRY.store(ptr::null_mut(), Release);
        synchronize_rcu();
        self.registry.controls.synchronize_expedited();
    }
}
