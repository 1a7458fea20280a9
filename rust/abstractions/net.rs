// SPDX-License-Identifier: GPL-2.0

//! Routes, neighbours and network devices.
//!
//! Each type owns one reference to its C object. The look-ups take RCU themselves and do not sleep,
//! so they may be used in a softirq.

pub mod address;
pub mod namespace;
pub mod notifier;
pub mod tcp;

use self::namespace::{
    Domain,
    Namespace,
    NamespaceId, //
};
use crate::compat::errors::EHOSTUNREACH;
use core::{
    marker::PhantomData,
    net::{
        IpAddr,
        SocketAddr, //
    },
    ptr::NonNull, //
};
use kernel::prelude::*;

/// The most bytes of a device's name, with its terminator.
const IFNAMSIZ: usize = sys::IFNAMSIZ as usize;

/// An IPv4 address as C holds it: in network order, in an integer.
pub fn be32(address: &core::net::Ipv4Addr) -> u32 {
    u32::from_ne_bytes(address.octets())
}

/// The index of the device whose link `address` is on if it is link-local, and otherwise 0.
pub fn scope(address: &SocketAddr) -> u32 {
    match address {
        SocketAddr::V6(address) if address.ip().is_unicast_link_local() => address.scope_id(),
        _ => 0,
    }
}

/// Room for either kind of address, aligned as the kernel reads it.
#[repr(C, align(8))]
struct AlignedAddress([u8; 16]);

impl From<IpAddr> for AlignedAddress {
    fn from(address: IpAddr) -> Self {
        Self(match address {
            IpAddr::V4(address) => (u128::from(address.to_bits()) << 96).to_be_bytes(),
            IpAddr::V6(address) => address.octets(),
        })
    }
}

/// A route to a peer. Releasing it needs its namespace, which it therefore borrows.
///
/// # Invariants
///
/// `route` is a reference that this value owns, and leads to `peer`, whose family it has.
pub struct Route<'a> {
    route: NonNull<sys::dst_entry>,
    peer: IpAddr,
    namespace: PhantomData<&'a Namespace>,
}

// SAFETY: A route is counted atomically, and made to be read and released by any task.
unsafe impl Send for Route<'_> {}
// SAFETY: Shared references only read the route, which any task may do.
unsafe impl Sync for Route<'_> {}

impl<'a> Route<'a> {
    /// Looks up the route of a TCP connection.
    ///
    /// `device` is the index of the device or the VRF that the connection is bound to, or 0. A
    /// link-local address needs its scope, which takes that place.
    pub fn find(
        namespace: &'a Namespace,
        device: u32,
        local: &SocketAddr,
        peer: &SocketAddr,
        tos: u8,
    ) -> Result<Self> {
        let net = namespace.as_raw();
        let device = match (scope(peer), scope(local)) {
            (0, 0) => device,
            (0, link) | (link, _) => link,
        };
        let route = match (local, peer) {
            (SocketAddr::V4(local), SocketAddr::V4(peer)) => {
                let (from, to) = (be32(local.ip()), be32(peer.ip()));
                let (from_port, to_port) = (local.port().to_be(), peer.port().to_be());
                // SAFETY: The namespace is alive, and the other arguments are plain values.
                unsafe { sys::route4(net, device, from, to, from_port, to_port, tos) }
            }
            (SocketAddr::V6(local), SocketAddr::V6(peer)) => {
                let from = local.ip().octets();
                let to = peer.ip().octets();
                // SAFETY: The namespace is alive, and both addresses are the 16 bytes that the
                // helper reads.
                unsafe { sys::route6(net, device, from.as_ptr(), to.as_ptr()) }
            }
            _ => return Err(EINVAL),
        };
        // INVARIANT: The helpers return a reference, or null.
        Ok(Self {
            route: NonNull::new(route).ok_or(EHOSTUNREACH)?,
            peer: peer.ip(),
            namespace: PhantomData,
        })
    }

    /// The address that the route leads to.
    pub fn peer(&self) -> IpAddr {
        self.peer
    }

    /// The path's MTU.
    pub fn mtu(&self) -> u32 {
        // SAFETY: The route is alive by the invariant.
        unsafe { sys::route_mtu(self.route.as_ptr()) }
    }

    /// The device that packets leave by.
    pub fn device(&self) -> Result<NetDevice> {
        // SAFETY: The route is alive by the invariant, and the helper returns a reference or null.
        unsafe { NetDevice::adopt(sys::route_device(self.route.as_ptr())) }
    }

    /// The next hop, which is created if the kernel does not know it yet.
    pub fn next_hop(&self) -> Result<Neighbour> {
        let key = AlignedAddress::from(self.peer);
        // SAFETY: The route is alive, and `key` starts with an address of the route's family.
        let hop = unsafe { sys::route_neighbour(self.route.as_ptr(), key.0.as_ptr().cast()) };
        // INVARIANT: The helper returns a reference, or null.
        NonNull::new(hop).map(Neighbour).ok_or(ENODEV)
    }
}

impl Drop for Route<'_> {
    fn drop(&mut self) {
        // SAFETY: This gives up the reference of the invariant.
        unsafe { sys::dst_release(self.route.as_ptr()) }
    }
}

/// An entry of the ARP or neighbour discovery table.
///
/// # Invariants
///
/// The pointer is a reference that this value owns.
pub struct Neighbour(NonNull<sys::neighbour>);

impl Neighbour {
    /// The neighbour for reaching this host's own address `peer`.
    ///
    /// It is on the loopback device of the initial namespace, wherever the address is. So it keeps
    /// no other namespace, and no VRF, from being deleted.
    pub fn loopback(peer: IpAddr) -> Result<Self> {
        let key = AlignedAddress::from(peer);
        // SAFETY: `key` starts with an address of the family that the helper is told.
        let hop = unsafe { sys::loopback_neighbour(key.0.as_ptr().cast(), peer.is_ipv6()) };
        // INVARIANT: The helper returns a reference, or null.
        NonNull::new(hop).map(Self).ok_or(ENODEV)
    }

    /// The C structure, which stays valid as long as this value.
    pub fn as_raw(&self) -> *mut sys::neighbour {
        self.0.as_ptr()
    }
}

impl Drop for Neighbour {
    fn drop(&mut self) {
        // SAFETY: This gives up the reference of the invariant.
        unsafe { sys::neighbour_put(self.as_raw()) }
    }
}

/// Tells a device from all others that exist, in any namespace. An index changes when its device
/// moves, and is unique only within one namespace.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct DeviceId(usize);

/// The name that a device has had at some time.
#[derive(Clone, Copy)]
pub struct DeviceName([u8; IFNAMSIZ]);

impl DeviceName {
    /// Returns the name, which has no white space but may have any other bytes.
    pub fn as_c_str(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.0).unwrap_or_default()
    }
}

/// A network device, which cannot finish unregistering while this is held.
///
/// # Invariants
///
/// The pointer is a reference that this value owns.
pub struct NetDevice(NonNull<sys::net_device>);

impl NetDevice {
    /// Takes over a reference.
    ///
    /// # Safety
    ///
    /// `device` must be null, or a reference that the caller gives up.
    pub unsafe fn adopt(device: *mut sys::net_device) -> Result<Self> {
        NonNull::new(device).map(Self).ok_or(ENODEV)
    }

    /// The C structure, which stays valid as long as this value.
    pub fn as_raw(&self) -> *mut sys::net_device {
        self.0.as_ptr()
    }

    /// Returns what tells this device from others.
    pub fn id(&self) -> DeviceId {
        DeviceId(self.0.addr().get())
    }

    /// The namespace and the VRF that the device is in now.
    pub fn domain(&self) -> Domain {
        // SAFETY: The device is alive by the invariant.
        unsafe {
            Domain {
                namespace: NamespaceId(sys::netdev_netns_cookie(self.as_raw())),
                vrf: sys::netdev_vrf(self.as_raw()),
            }
        }
    }

    /// Whether this device is `lower`, or is stacked on it at any height.
    pub fn rests_on(&self, lower: &Self) -> bool {
        // SAFETY: Both devices are alive by the invariant.
        self.0 == lower.0 || unsafe { sys::netdev_is_above(self.as_raw(), lower.as_raw()) }
    }

    /// Returns the real device beneath a VLAN device, or the device itself if it is not a VLAN.
    pub fn physical(&self) -> Result<Self> {
        // SAFETY: The device is alive by the invariant, and the helper returns a reference.
        unsafe { Self::adopt(sys::netdev_physical(self.as_raw())) }
    }

    /// The VLAN device on this one that has `id`.
    pub fn vlan(&self, id: u16) -> Result<Self> {
        if u32::from(id) >= sys::VLAN_N_VID {
            return Err(EINVAL);
        }
        // SAFETY: The device is alive by the invariant, and the id is within the kernel's table.
        // The helper returns a reference, or null.
        unsafe { Self::adopt(sys::netdev_vlan(self.as_raw(), id)) }
    }

    /// The device's index.
    pub fn index(&self) -> u32 {
        // SAFETY: The device is alive by the invariant.
        unsafe { sys::netdev_index(self.as_raw()) }
    }

    /// The device's present name.
    pub fn name(&self) -> DeviceName {
        let mut name = [0; IFNAMSIZ];
        // SAFETY: The device is alive by the invariant, and the helper writes at most `IFNAMSIZ`
        // bytes.
        unsafe { sys::netdev_name(self.as_raw(), name.as_mut_ptr()) };
        DeviceName(name)
    }

    /// Whether the device has a link.
    pub fn has_carrier(&self) -> bool {
        // SAFETY: The device is alive by the invariant.
        unsafe { sys::netdev_has_carrier(self.as_raw()) }
    }

    /// Whether this is the loopback device, or a VRF's own, which stands in for it within the VRF.
    pub fn loops_back(&self) -> bool {
        // SAFETY: The device is alive by the invariant.
        unsafe { sys::netdev_loops_back(self.as_raw()) }
    }

    /// The current MAC address of an Ethernet device.
    pub fn mac(&self) -> [u8; 6] {
        let mut octets = [0; 6];
        // SAFETY: The device is alive, and any device has room for a longer address. `octets` is
        // the six bytes that the helper writes.
        unsafe { sys::netdev_mac(self.as_raw(), octets.as_mut_ptr()) };
        octets
    }

    /// The modified EUI-64 of the MAC address (RFC 4291, appendix A).
    pub fn eui64(&self) -> [u8; 8] {
        let [a, b, c, d, e, f] = self.mac();
        [a ^ 2, b, c, 0xff, 0xfe, d, e, f]
    }

    /// The device's MTU.
    pub fn mtu(&self) -> u32 {
        // SAFETY: The device is alive by the invariant.
        unsafe { sys::netdev_mtu(self.as_raw()) }
    }
}

impl Drop for NetDevice {
    fn drop(&mut self) {
        // SAFETY: This gives up the reference of the invariant.
        unsafe { sys::netdev_put(self.as_raw()) }
    }
}
