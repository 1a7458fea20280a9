// SPDX-License-Identifier: GPL-2.0

//! Registration as cxgb4's RDMA driver, and the callbacks that follow from it.
//!
//! cxgb4 goes on calling with an adapter's handle after it has detached the adapter, and calls
//! with a null handle while it unregisters. So a handle is not a pointer but a number that is never
//! used twice, and a call whose handle names no device is ignored.
//!
//! `add` and `state_change` run in process context, under cxgb4's `uld_mutex` and then our `slots`
//! mutex. `receive` runs in cxgb4's NAPI softirq, and finds its device under RCU. `control` and the
//! netdevice notifier may sleep, so they are counted in the device's `callbacks`.

use crate::{
    adapter::Adapter,
    info::Chip,
    message::Ingress, //
};
use abstractions::{
    compat::{
        atomic::{
            atomic_null,
            AtomicPtr, //
        },
        rcu::{
            rcu_barrier,
            synchronize_rcu, //
        }, //
    },
    latch::Latch,
    net::{
        notifier::UnregisterNotifier,
        NetDevice, //
    },
    rcu::{
        RcuArc,
        WithRcuHead, //
    },
    use_count::{
        Use,
        UseCount, //
    },
    xarray::{
        Entry,
        XArray, //
    }, //
};
use core::{
    mem,
    ptr, //
};
use kernel::{
    device::Device,
    error::from_result,
    new_mutex,
    prelude::*,
    sync::{
        atomic::ordering::{
            Acquire,
            Full,
            Release, //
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
    /// The driver is unregistering. The adapter keeps running.
    Unload,
    /// cxgb4 is detaching the adapter, which may or may not still answer.
    Detach,
    /// The adapter is about to be reset. It still answers, and may come up again.
    Down,
    /// The adapter has had a fatal error. Its bus mastering has been switched off.
    Fatal,
    /// The PCI link has had an error. Bus mastering has been switched off, and the adapter may come
    /// up again after the recovery.
    Recovery,
}

impl Stop {
    /// Tells whether the adapter will answer nothing more.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Fatal | Self::Recovery)
    }
}

/// A change of the doorbell FIFO, which on T4 can overflow.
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

    /// What the driver keeps of a stopped device, until its adapter comes up again or is detached.
    type Remains: Send;

    /// Sets up for an adapter that has come up. On failure the adapter is left alone.
    fn create(&self, adapter: Arc<Adapter>) -> Result<Self::Device>;

    /// Is called once the adapter's messages are being delivered to `device`.
    fn start(device: &Self::Device);

    /// Ends the use of the adapter. Its messages are delivered until this returns.
    fn stop(device: &Self::Device, why: Stop) -> Option<Self::Remains>;

    /// Takes an entry of an ingress queue, in softirq context.
    ///
    /// An error, which should mean lack of memory, has the entry presented again a little later.
    fn receive(device: &Self::Device, ingress: &Ingress<'_>) -> Result;

    /// Handles a change of the doorbell FIFO.
    fn doorbell(device: &Self::Device, event: DoorbellEvent);

    /// Is called, under the RTNL, when any network device is deleted or leaves its namespace. A
    /// deletion cannot finish while an [`L2Entry`](crate::L2Entry) leads through `link`.
    fn link_unregistering(device: &Self::Device, link: &NetDevice);
}

/// A driver's device, as cxgb4's callbacks find it.
struct ListedDevice<T: Driver> {
    device: T::Device,
    /// Counts the callbacks that use `device` outside a read section of RCU, because they may
    /// sleep.
    callbacks: Arc<UseCount>,
}

type DeviceRef<T> = Arc<WithRcuHead<ListedDevice<T>>>;
type DeviceRcuRef<T> = RcuArc<WithRcuHead<ListedDevice<T>>>;

/// Keeps a device for a callback that may sleep.
struct CallbackGuard<T: Driver> {
    /// Dropped before `_use`. So it is never the last reference: [`Registry::drop_device`] holds
    /// another one until all uses have ended.
    listed: DeviceRef<T>,
    _use: Use,
}

impl<T: Driver> CallbackGuard<T> {
    /// Returns `None` if the device is being dropped.
    fn new(listed: &DeviceRef<T>) -> Option<Self> {
        let counted = listed.callbacks.try_use()?;
        Some(Self {
            listed: listed.clone(),
            _use: counted,
        })
    }
}

/// An adapter that is up, and its device's place in [`Registry::devices`].
struct RunningAdapter<T: Driver> {
    adapter: Arc<Adapter>,
    entry: Entry<DeviceRcuRef<T>>,
}

/// An adapter that cxgb4 has passed to `add`.
///
/// # Invariants
///
/// `lld` is valid: the slot is removed before cxgb4 detaches the adapter or unregisters us.
struct Slot<T: Driver> {
    handle: usize,
    lld: sys::cxgb4_lld_info,
    running: Option<RunningAdapter<T>>,
    remains: Option<T::Remains>,
}

// SAFETY: The pointers in `lld` belong to no task.
unsafe impl<T: Driver> Send for Slot<T> {}

impl<T: Driver> Slot<T> {
    /// Says why the adapter gets no device, because cxgb4 ignores the error.
    fn log_unusable(&self, error: Error) {
        // SAFETY: `lld` is valid by the invariant, and so is its PCI device.
        let device: &Device = unsafe { Device::from_raw(&raw mut (*self.lld.pdev).dev) };
        let name = T::NAME;
        if Chip::of(&self.lld).is_some() {
            dev_err!(device, "{name}: cannot set up RDMA: {error:?}\n");
        } else {
            let version = Chip::version(&self.lld);
            dev_err!(
                device,
                "{name}: RDMA not supported: the chip is a T{version}\n"
            );
        }
    }
}

struct Slots<T: Driver> {
    list: KVec<Slot<T>>,
    last_handle: usize,
    /// Set when the driver begins to unregister.
    closed: bool,
}

#[pin_data]
struct Registry<T: Driver> {
    driver: T,
    #[pin]
    slots: Mutex<Slots<T>>,
    /// The devices of the adapters that are up, by handle.
    devices: XArray<DeviceRcuRef<T>>,
    /// Signalled when unregistering has stopped all devices.
    #[pin]
    all_stopped: Latch,
}

/// The `Registry<T>` of the one live [`Registration`], or null. It is a static because cxgb4 passes
/// no context to `add`.
///
/// It is set during all of cxgb4's registration, and is freed a grace period after it is cleared.
static REGISTRY: AtomicPtr<c_void> = atomic_null();

impl<T: Driver> Registry<T> {
    /// # Safety
    ///
    /// The caller is a callback of a `Registration<T>`. For all of `'a` it holds cxgb4's
    /// `uld_mutex`, or is in a read section of RCU, or is the registration's netdevice notifier.
    unsafe fn get<'a>() -> Option<&'a Self> {
        // SAFETY: `Registration::drop` waits for each of those before it frees the registry.
        unsafe { REGISTRY.load(Acquire).cast::<Self>().as_ref() }
    }

    /// Creates and starts the device of an adapter that has come up, unless it has one.
    fn bring_up(&self, slot: &mut Slot<T>) -> Result {
        if slot.running.is_some() {
            return Ok(());
        }
        slot.remains = None;
        let callbacks = UseCount::allocate()?;
        // SAFETY: The slot's `lld` is valid, and the adapter is revoked below or by `take_down`,
        // which precedes the removal of a slot.
        let adapter = unsafe { Adapter::new(&slot.lld) }.inspect_err(|e| slot.log_unusable(*e))?;
        let listed = (self.driver.create(adapter.clone()))
            .and_then(|device| RcuArc::wrap(ListedDevice { device, callbacks }))
            .inspect_err(|_| adapter.revoke())?;
        let device = Arc::clone(&listed);
        let entry = (self.devices.insert(slot.handle, listed, GFP_KERNEL))
            .inspect_err(|_| Self::drop_device(device, &adapter))?;
        T::start(&entry.value().device);
        slot.running = Some(RunningAdapter { adapter, entry });
        Ok(())
    }

    /// Drops a device that is not in `devices`, once no callback can be using it, and then revokes
    /// its adapter.
    fn drop_device(listed: DeviceRef<T>, adapter: &Adapter) {
        // This waits for the device's `RcuArc`, and so for `receive`. It also waits until the
        // `RcuArc`s that the driver has dropped have released their values.
        rcu_barrier();
        listed.callbacks.close_and_wait();
        drop(listed);
        adapter.revoke();
    }

    /// Stops and drops the device of an adapter, if it has one.
    fn take_down(&self, slot: &mut Slot<T>, why: Stop) {
        if let Some(RunningAdapter { adapter, entry }) = slot.running.take() {
            // Before a recovery, cxgb4 leaves the function's DMA on until we have returned.
            if why.is_failure() {
                adapter.stop_dma();
            }
            let listed = entry.value().clone();
            slot.remains = T::stop(&listed.device, why);
            drop(entry);
            Self::drop_device(listed, &adapter);
        }
    }

    /// Tells each device that the VLAN device with this index is being unregistered.
    ///
    /// # Safety
    ///
    /// Only the netdevice notifier of a `Registration<T>` may call this.
    unsafe fn link_unregistering(link: &NetDevice) {
        // SAFETY: The caller is the registration's netdevice notifier.
        let Some(this) = (unsafe { Self::get() }) else {
            return;
        };
        let guards = this.devices.map_from(0, CallbackGuard::<T>::new);
        for guard in guards.filter_map(|(_handle, guard)| guard) {
            T::link_unregistering(&guard.listed.device, link);
        }
    }

    /// # Safety
    ///
    /// Only cxgb4 may call this, for a `Registration<T>`.
    unsafe extern "C" fn add(lld: *const sys::cxgb4_lld_info) -> *mut c_void {
        let add = || -> Result<usize> {
            // SAFETY: cxgb4 holds `uld_mutex` during this callback.
            let mut slots = unsafe { Self::get() }.ok_or(ENODEV)?.slots.lock();
            if slots.closed {
                return Err(ENODEV);
            }
            let handle = slots.last_handle.checked_add(1).ok_or(ENOSPC)?;
            slots.last_handle = handle;
            // INVARIANT: What `lld` points to is valid until the adapter is detached.
            let slot = Slot {
                handle,
                // SAFETY: `lld` points to plain data on cxgb4's stack.
                lld: unsafe { lld.read() },
                running: None,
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
            // SAFETY: cxgb4 holds `uld_mutex` during this callback.
            let this = unsafe { Self::get() }.ok_or(ENODEV)?;
            let mut slots = this.slots.lock();
            if slots.closed {
                drop(slots);
                // INVARIANT: cxgb4 may free the adapter once we return, so wait until
                // `Registration::drop` has removed its slot.
                if state != sys::CXGB4_STATE_UP {
                    this.all_stopped.wait_forever();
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
        // SAFETY: cxgb4 calls from its NAPI poll, with softirqs off, which is a read section of
        // RCU.
        let taken = unsafe { Self::get() }.and_then(|this| {
            this.devices
                .with(handle.addr(), |listed| T::receive(&listed.device, &ingress))
        });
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
            let section = rcu::read_lock();
            // SAFETY: `this` is used only inside the read section.
            let this = unsafe { Self::get() }.ok_or(ENODEV)?;
            let guard = this.devices.with(handle.addr(), CallbackGuard::<T>::new);
            drop(section);
            let guard = guard.flatten().ok_or(ENODEV)?;
            T::doorbell(&guard.listed.device, event);
            Ok(0)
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
    links: Option<UnregisterNotifier>,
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
            all_stopped <- Latch::new(),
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
        // INVARIANT: `REGISTRY` has been set, and the callbacks have been registered.
        let mut this = Self {
            registry,
            links: None,
        };
        this.links = Some(UnregisterNotifier::new(|link| {
            // SAFETY: This is the registration's netdevice notifier.
            unsafe { Registry::<T>::link_unregistering(link) }
        })?);
        Ok(this)
    }
}

impl<T: Driver> Drop for Registration<T> {
    fn drop(&mut self) {
        // `cxgb4_unregister_uld()` frees our queues and reports no detach, so the devices must be
        // stopped first.
        let mut slots = self.registry.slots.lock();
        slots.closed = true;
        let mut list = mem::take(&mut slots.list);
        // Stopping a device may wait for the RTNL, and a port that comes up takes this lock under
        // the RTNL. So the lock is released first.
        drop(slots);
        while let Some(mut slot) = list.pop() {
            self.registry.take_down(&mut slot, Stop::Unload);
        }
        self.registry.all_stopped.signal();
        // Unregistering the notifier reports every device as unregistered, so it must wait
        // until the devices have stopped.
        self.links = None;

        // SAFETY: By the invariant, the RDMA ULD that cxgb4 has is ours.
        unsafe { sys::cxgb4_unregister_uld(sys::CXGB4_ULD_RDMA) };
        REGISTRY.store(ptr::null_mut(), Release);
        synchronize_rcu();
    }
}
