// SPDX-License-Identifier: GPL-2.0

//! Registers a device with the RDMA core. Registering and unregistering sleep, and the core takes
//! the RTNL for them.

use crate::{
    driver::Driver,
    iwarp::{
        self,
        Provider, //
    },
    ops::{
        object::DeviceObject,
        sysfs::Group,
        Ops, //
    }, //
};
use abstractions::net::NetDevice;
use core::ptr::{
    self,
    NonNull, //
};
use kernel::{
    device,
    error::to_result,
    prelude::*,
    sync::Arc,
    types::Opaque, //
};

/// What is fixed when a device is registered.
pub struct Description<'a> {
    /// The driver's module. It cannot be unloaded while a process has a context on the device.
    pub module: &'static ThisModule,
    /// The device's name, with `%d` in place of its number.
    pub name: &'a CStr,
    /// The node description, of at most 64 bytes.
    pub node_description: &'a CStr,
    /// The node GUID.
    pub node_guid: [u8; 8],
    /// The hardware: the parent in sysfs, and what DMA is mapped for. A device with none moves
    /// data as [`software`](crate::software) does.
    pub parent: Option<&'a device::Device>,
    /// How many completion vectors there are.
    pub completion_vectors: core::num::NonZeroU16,
    /// See [`local_dma_lkey`](crate::driver::DeviceAttributes::local_dma_lkey).
    pub local_dma_lkey: u32,
}

/// What the core allocates for a device.
#[repr(C)]
struct DeviceLayout<D: Driver> {
    object: DeviceObject<D>,
    sysfs_group: Opaque<Group<D>>,
}

/// # Invariants
///
/// The pointer is to a device that we own, whose `DeviceObject` is initialised.
struct Allocation<D: Driver>(NonNull<DeviceLayout<D>>);

impl<D: Driver> Allocation<D> {
    fn new(driver: Arc<D>) -> Result<Self> {
        // SAFETY: The size covers an `ib_device` at the start.
        let raw = unsafe { sys::ib_alloc_device(size_of::<DeviceLayout<D>>()) };
        let layout = NonNull::new(raw.cast::<DeviceLayout<D>>()).ok_or(ENOMEM)?;

        // SAFETY: The field is within the new allocation, which nothing else knows yet.
        unsafe { (&raw mut (*layout.as_ptr()).object.driver).write(driver) };
        // INVARIANT: The device is new, and its `DeviceObject` has just been initialised.
        Ok(Self(layout))
    }

    fn raw(&self) -> *mut sys::ib_device {
        self.0.as_ptr().cast()
    }
}

impl<D: Driver> Drop for Allocation<D> {
    fn drop(&mut self) {
        // SAFETY: The device is not registered, so no operation runs that could use the driver. By
        // the type's invariants that and the device are ours to drop.
        unsafe {
            (&raw mut (*self.0.as_ptr()).object).drop_in_place();
            sys::ib_dealloc_device(self.raw());
        }
    }
}

/// A registered device.
///
/// Dropping it sleeps until consumers in the kernel have destroyed their objects, and destroys
/// those of processes. So the driver must by then complete or flush every work request, and end
/// every connection, without the help of the hardware.
///
/// # Examples
///
/// ```
/// # use kernel::sync::Arc;
/// # use {core::num::NonZeroU16, rdma::{Description, Driver, Registration}};
/// fn add<D: Driver>(module: &'static ThisModule, device: Arc<D>) -> Result<Registration<D>> {
///     let description = Description {
///         module,
///         name: c"example%d",
///         node_description: c"An example",
///         node_guid: [2, 0, 0, 0, 0, 0, 0, 1],
///         parent: None,
///         completion_vectors: NonZeroU16::MIN,
///         local_dma_lkey: 0,
///     };
///     Registration::new(device, &description)
/// }
/// ```
///
/// # Invariants
///
/// The device is registered.
pub struct Registration<D: Driver>(Allocation<D>);

// SAFETY: A device may be unregistered from any thread, and `D` is `Send` and `Sync`.
unsafe impl<D: Driver> Send for Registration<D> {}
// SAFETY: The only method that takes `&self` calls a function that does its own locking.
unsafe impl<D: Driver> Sync for Registration<D> {}

impl<D: Driver> Registration<D> {
    /// Registers a device with one port, and no protocol that a connection manager knows.
    ///
    /// Its operations may be called before this returns.
    pub fn new(driver: Arc<D>, description: &Description<'_>) -> Result<Self> {
        Self::register(driver, description, &const { Ops::new::<D>() }, &[])
    }

    /// Registers an iWARP device with `ports`. Its operations may be called before this returns.
    pub fn iwarp(driver: Arc<D>, description: &Description<'_>, ports: &[NetDevice]) -> Result<Self>
    where
        D: Provider,
    {
        ports.first().ok_or(EINVAL)?;
        let ops = &const { iwarp::ops::<D>() };
        Self::register(driver, description, ops, ports)
    }

    /// `ops` are those of `D`, and the device is an RNIC exactly if it has `ports`.
    fn register(
        driver: Arc<D>,
        description: &Description<'_>,
        ops: &Ops,
        ports: &[NetDevice],
    ) -> Result<Self> {
        // The core passes a name with a `%` to `snprintf`, with one integer.
        let name = description.name;
        let mut formats = name.to_bytes().split(|&byte| byte == b'%').skip(1);
        if !formats.next().is_none_or(|rest| rest.starts_with(b"d")) || formats.next().is_some() {
            return Err(EINVAL);
        }
        let mut text = [0; sys::IB_DEVICE_NODE_DESC_MAX as usize];
        let given = description.node_description.to_bytes();
        (text.get_mut(..given.len()).ok_or(EINVAL)?).copy_from_slice(given);
        let (node, port_count) = match ports.len() {
            0 => (sys::RDMA_NODE_UNSPECIFIED, 1),
            count => (sys::RDMA_NODE_RNIC, count.try_into()?),
        };
        // `Device` is a transparent wrapper of an `Opaque<sys::device>`.
        let parent = description.parent.map_or(ptr::null(), ptr::from_ref);
        let parent = parent.cast_mut().cast::<sys::device>();
        let device = Allocation::new(driver)?;
        let raw = device.raw();

        // SAFETY: Nothing else uses the device yet, and it starts with a `c4_ib_device`. The core
        // copies the operations, which are those of `D`. The group is zeroed, and is part of the
        // device. The core takes its own references to the ports, and keeps the parent while the
        // device is registered.
        unsafe {
            sys::ib_set_device_ops(raw, &ops.core);
            sys::ib_set_enum_ops(raw.cast(), &ops.with_enums);
            (*raw).ops.owner = description.module.as_ptr();
            (*raw).ops.device_group = Group::init((*device.0.as_ptr()).sysfs_group.get());
            (*raw).node_type = node.try_into()?;
            (*raw).node_desc = text;
            (*raw).node_guid = u64::from_ne_bytes(description.node_guid);
            (*raw).phys_port_cnt = port_count;
            (*raw).num_comp_vectors = description.completion_vectors.get().into();
            (*raw).local_dma_lkey = description.local_dma_lkey;
            if let Some(first) = ports.first() {
                sys::ib_device_set_ifname(raw, first.as_raw());
            }
            for (number, port) in (1..=port_count).zip(ports) {
                to_result(sys::ib_device_set_netdev(raw, port.as_raw(), number))?;
            }
            to_result(sys::ib_register_child(raw, name.as_char_ptr(), parent))?;
        }
        // INVARIANT: The device has just been registered.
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
        // SAFETY: The device is registered by the type's invariants.
        unsafe { sys::ib_unregister_device(self.0.raw()) };
        // The task that dropped the last reference to the device may have been preempted right
        // afterwards, and may still touch the device. Wait for that task, and then for the work
        // that it queues for the core, before the device is freed.
        // SAFETY: We may sleep, and the core's workqueue exists for as long as we link to the core.
        unsafe {
            sys::synchronize_rcu_tasks();
            sys::__flush_workqueue(sys::ib_wq);
        }
    }
}
