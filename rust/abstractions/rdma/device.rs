// SPDX-License-Identifier: GPL-2.0

//! Devices and their registration.

use super::{
    context::{
        self,
        UserContext, //
    },
    cq::{
        self,
        CompletionQueue, //
    },
    mmap,
    mr::{
        self,
        MemoryRegion, //
    },
    pd::{
        self,
        ProtectionDomain, //
    },
    port::Port,
    qp::{
        self,
        QueuePair, //
    },
    query::{
        self,
        Counter,
        DeviceAttributes,
        PortAttributes, //
    },
    srq::{
        self,
        SharedReceiveQueue, //
    },
    sysfs::{
        Attribute,
        Group, //
    }, //
};
use core::{
    num::NonZeroU16,
    ptr::NonNull, //
};
use kernel::{
    device,
    error::to_result,
    fmt::{
        self,
        Write, //
    },
    prelude::*,
    sync::{
        atomic::{
            AtomicFlag,
            Relaxed, //
        },
        Arc, //
    },
    types::Opaque, //
};

/// An RDMA device. Ports are numbered from zero.
pub trait Driver: Send + Sync + Sized + 'static {
    /// The driver's value of `enum rdma_driver_id`, by which userspace finds its library.
    const ID: u32;
    /// The version of the interface between the driver and that library.
    const ABI_VERSION: u32;
    /// The device's files in sysfs.
    const ATTRIBUTES: &'static [Attribute<Self>] = &[];
    /// The counters that [`Self::read_counters`] reads.
    const COUNTERS: &'static [Counter] = &[];

    /// A user context.
    type Context: UserContext<Self>;
    /// A protection domain.
    type Pd: ProtectionDomain<Self>;
    /// A completion queue.
    type Cq: CompletionQueue<Self>;
    /// A queue pair.
    type Qp: QueuePair<Self>;
    /// A shared receive queue.
    type Srq: SharedReceiveQueue<Self>;
    /// A memory region.
    type Mr: MemoryRegion<Self>;

    /// The device's identity and limits.
    fn attributes(&self) -> DeviceAttributes;

    /// What a port is capable of.
    fn port_attributes(&self, port: usize) -> Result<PortAttributes>;

    /// A port's GID.
    fn gid(&self, port: usize) -> Result<[u8; 16]>;

    /// Writes the version of the firmware.
    fn firmware_version(&self, text: &mut dyn Write) -> fmt::Result;

    /// Stores the value of each of [`Self::COUNTERS`].
    fn read_counters(&self, _values: &mut [u64]) -> Result {
        Ok(())
    }
}

/// What is fixed when a device is registered.
pub struct Description<'a> {
    /// The device's name, with `%d` in place of its number.
    pub name: &'a CStr,
    /// The node description, which is cut short if it is too long.
    pub node_description: &'a CStr,
    /// The node GUID.
    pub node_guid: [u8; 8],
    /// The hardware: the parent in sysfs, and what DMA is mapped for.
    pub parent: &'a device::Device,
    /// The ports, in order.
    pub ports: &'a [Port],
    /// How many completion vectors there are.
    pub completion_vectors: NonZeroU16,
    /// See [`DeviceAttributes::local_dma_lkey`].
    pub local_dma_lkey: u32,
}

/// The part of a device that is the same for any driver.
#[repr(C)]
struct Head {
    core: Opaque<sys::c4_ib_device>,
    leaving: AtomicFlag,
}

/// Tells whether the device is being unregistered.
///
/// # Safety
///
/// `raw` belongs to a [`Registration`], and is still allocated.
pub(super) unsafe fn is_leaving(raw: *mut sys::ib_device) -> bool {
    // SAFETY: By the invariants of `Allocation`, which a registration holds.
    unsafe { &(*raw.cast::<Head>()).leaving }.load(Relaxed)
}

/// What the core allocates for a device.
#[repr(C)]
struct DeviceObject<D: Driver> {
    head: Head,
    driver: Arc<D>,
    sysfs: Opaque<Group<D>>,
}

/// Returns the driver's device.
///
/// # Safety
///
/// `raw` belongs to a [`Registration<D>`] that is not dropped during `'a`. That holds for the
/// duration of any operation that the core calls on the device or on one of its objects.
#[inline]
pub(super) unsafe fn from_raw<'a, D: Driver>(raw: *mut sys::ib_device) -> &'a Arc<D> {
    // SAFETY: By the invariants of `Allocation`, which a registration holds.
    unsafe { &(*raw.cast::<DeviceObject<D>>()).driver }
}

/// A device that the core has allocated.
///
/// # Invariants
///
/// The pointer is to a `DeviceObject<D>` that we own, whose `leaving` and `driver` are
/// initialised.
struct Allocation<D: Driver>(NonNull<DeviceObject<D>>);

impl<D: Driver> Allocation<D> {
    fn new(driver: Arc<D>) -> Result<Self> {
        // SAFETY: The size covers an `ib_device` at the start.
        let raw = unsafe { sys::ib_alloc_device(size_of::<DeviceObject<D>>()) };
        let object = NonNull::new(raw.cast::<DeviceObject<D>>()).ok_or(ENOMEM)?;

        // SAFETY: The fields are within the new allocation, which nothing else knows yet.
        unsafe {
            (&raw mut (*object.as_ptr()).head.leaving).write(AtomicFlag::new(false));
            (&raw mut (*object.as_ptr()).driver).write(driver);
        }
        // INVARIANT: Established above.
        Ok(Self(object))
    }

    fn raw(&self) -> *mut sys::ib_device {
        self.0.as_ptr().cast()
    }

    /// # Safety
    ///
    /// The device has not been registered.
    unsafe fn describe(&self, description: &Description<'_>) -> Result {
        let raw = self.raw();
        let first = description.ports.first().ok_or(EINVAL)?;
        let mut text = [0; sys::IB_DEVICE_NODE_DESC_MAX as usize];
        let given = description.node_description.to_bytes();

        text.iter_mut()
            .zip(given)
            .for_each(|(to, from)| *to = *from);
        // SAFETY: Nothing else uses the device yet. A `Port` keeps its network device.
        unsafe {
            (*raw).node_type = const { sys::RDMA_NODE_RNIC.to_le_bytes()[0] };
            (*raw).node_desc = text;
            (*raw).node_guid = u64::from_ne_bytes(description.node_guid);
            (*raw).phys_port_cnt = description.ports.len().try_into()?;
            (*raw).num_comp_vectors = description.completion_vectors.get().into();
            (*raw).local_dma_lkey = description.local_dma_lkey;
            (*sys::ib_device_dev(raw)).parent = raw_device(description.parent);
            sys::ib_device_set_ifname(raw, first.as_raw());
        }
        for (number, port) in (1..=u32::MAX).zip(description.ports) {
            let netdev = port.as_raw();
            // SAFETY: Both are valid, and the core takes a reference to the network device.
            to_result(unsafe { sys::ib_device_set_netdev(raw, netdev, number) })?;
        }
        Ok(())
    }
}

impl<D: Driver> Drop for Allocation<D> {
    fn drop(&mut self) {
        // SAFETY: The device is not registered, so no operation runs that could use `driver`. By
        // the type's invariants both are ours to drop.
        unsafe {
            (&raw mut (*self.0.as_ptr()).driver).drop_in_place();
            sys::ib_dealloc_device(self.raw());
        }
    }
}

fn raw_device(device: &device::Device) -> *mut sys::device {
    // `Device` is a transparent wrapper of an `Opaque<sys::device>`.
    core::ptr::from_ref(device).cast_mut().cast()
}

/// A registered device.
///
/// Dropping it sleeps until consumers in the kernel have destroyed their objects, and destroys
/// those of processes. So the driver must by then complete or flush every work request, and end
/// every connection, without the help of the hardware.
///
/// # Invariants
///
/// The device is registered.
pub struct Registration<D: Driver>(Allocation<D>);

// SAFETY: A device may be unregistered from any thread, and `D` is `Send` and `Sync`.
unsafe impl<D: Driver> Send for Registration<D> {}
// SAFETY: The only method that takes `&self` calls a function that does its own locking.
unsafe impl<D: Driver> Sync for Registration<D> {}

impl<D: Driver + super::iw_cm::Provider> Registration<D> {
    const OPS: sys::ib_device_ops = {
        // SAFETY: The structure holds integers and pointers that may be null.
        let mut ops: sys::ib_device_ops = unsafe { core::mem::zeroed() };
        ops.driver_id = D::ID;
        ops.uverbs_abi_ver = D::ABI_VERSION;
        query::fill_ops::<D>(&mut ops);
        context::fill_ops::<D>(&mut ops);
        mmap::fill_ops(&mut ops);
        pd::fill_ops::<D>(&mut ops);
        mr::fill_ops::<D>(&mut ops);
        cq::fill_ops::<D>(&mut ops);
        qp::fill_ops::<D>(&mut ops);
        srq::fill_ops::<D>(&mut ops);
        super::iw_cm::fill_ops::<D>(&mut ops);
        ops
    };

    const ENUM_OPS: sys::c4_enum_ops = sys::c4_enum_ops {
        req_notify_cq: Some(cq::arm::<D>),
        modify_srq: Some(srq::modify::<D>),
        alloc_mr: Some(mr::alloc_mr::<D>),
    };

    /// Registers an iWARP device. Its operations may be called before this returns.
    pub fn new(
        module: &'static ThisModule,
        driver: Arc<D>,
        description: &Description<'_>,
    ) -> Result<Self> {
        let device = Allocation::new(driver)?;
        let raw = device.raw();

        // SAFETY: The device is not registered. The core copies the operations, which are those of
        // `D`. The device starts with a `Head`. The group is zeroed, and is part of the device.
        unsafe {
            sys::ib_set_device_ops(raw, &Self::OPS);
            sys::ib_set_enum_ops(raw.cast(), &Self::ENUM_OPS);
            (*raw).ops.owner = module.as_ptr();
            (*raw).ops.device_group = Group::init((*device.0.as_ptr()).sysfs.get());
            device.describe(description)?;
        }
        let (name, parent) = (description.name, raw_device(description.parent));
        // The core passes a name with a `%` to `snprintf`, with one integer.
        let mut after_percent = name.to_bytes().split(|&byte| byte == b'%').skip(1);
        if !after_percent
            .next()
            .is_none_or(|rest| rest.starts_with(b"d"))
            || after_percent.next().is_some()
        {
            return Err(EINVAL);
        }
        // SAFETY: `parent` is valid. RDMA hardware takes lists of pages, in segments of any size.
        unsafe { sys::rdma_allow_any_segment_size(parent) };
        // SAFETY: The device is fully described. As its parent, `parent` is kept while it is
        // registered.
        to_result(unsafe { sys::ib_register_device(raw, name.as_char_ptr(), parent) })?;
        // INVARIANT: Registered just above.
        Ok(Self(device))
    }

    /// Tells all consumers that the device has failed.
    pub fn report_fatal_error(&self) {
        let event = sys::ib_event {
            device: self.0.raw(),
            event: sys::IB_EVENT_DEVICE_FATAL,
            ..Default::default()
        };
        // SAFETY: The device is registered, and unregistering waits for the event's delivery.
        unsafe { sys::ib_dispatch_event(&event) };
    }
}

impl<D: Driver> Drop for Registration<D> {
    fn drop(&mut self) {
        // SAFETY: By the invariants of `Allocation`.
        unsafe { &(*self.0.raw().cast::<Head>()).leaving }.store(true, Relaxed);
        // SAFETY: The device is registered by the type's invariants.
        unsafe { sys::ib_unregister_device(self.0.raw()) };
    }
}
