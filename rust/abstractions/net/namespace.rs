// SPDX-License-Identifier: GPL-2.0

//! Network namespaces, and the VRFs within them. Nothing here sleeps.

use super::{
    be32,
    NetDevice, //
};
use core::{
    net::IpAddr,
    ptr::NonNull, //
};
use kernel::prelude::*;

/// The name of a network namespace, which is never reused.
///
/// Whatever may outlast its application keeps this and not a [`Namespace`]. A reference would put
/// off the namespace's deletion, and with it the return of its devices.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct NamespaceId(pub(super) u64);

impl NamespaceId {
    /// Returns the name of `net`.
    ///
    /// # Safety
    ///
    /// `net` is a live namespace.
    pub unsafe fn of(net: *const sys::net) -> Self {
        // SAFETY: By the caller's promise.
        Self(unsafe { sys::netns_cookie(net) })
    }

    /// Returns the namespace, or fails with `ENODEV` if its deletion has begun.
    pub fn get(self) -> Result<Namespace> {
        // SAFETY: The argument is a plain value.
        let net = unsafe { sys::netns_by_cookie(self.0) };
        // INVARIANT: The helper returns a reference, or null.
        NonNull::new(net).map(Namespace).ok_or(ENODEV)
    }
}

/// A network namespace, whose deletion cannot begin while this is held.
///
/// # Invariants
///
/// The pointer is a reference that this value owns.
pub struct Namespace(NonNull<sys::net>);

impl Namespace {
    pub(super) fn as_raw(&self) -> *mut sys::net {
        self.0.as_ptr()
    }

    /// The device that has `index`.
    pub fn device(&self, index: u32) -> Result<NetDevice> {
        let index = index.try_into()?;
        // SAFETY: The namespace is alive by the invariant. The helper returns a reference, or null.
        unsafe { NetDevice::adopt(sys::netdev_by_index(self.as_raw(), index)) }
    }

    /// The device that has `address`, in any VRF. Unless `scope` is 0, an IPv6 one must be the
    /// device of that index.
    pub fn owner(&self, address: IpAddr, scope: u32) -> Result<NetDevice> {
        let net = self.as_raw();
        // SAFETY: The namespace is alive by the invariant, and an IPv6 address is the 16 bytes that
        // its helper reads. The helpers return a reference, or null.
        unsafe {
            NetDevice::adopt(match address {
                IpAddr::V4(address) => sys::netdev_owning4(net, be32(&address)),
                IpAddr::V6(address) => sys::netdev_owning6(net, address.octets().as_ptr(), scope),
            })
        }
    }

    /// Whether `device`, or one that is stacked on it, is in this namespace.
    pub fn is_served_by(&self, device: &NetDevice) -> bool {
        // SAFETY: Both are alive by their invariants.
        unsafe { sys::netdev_serves_netns(device.as_raw(), self.as_raw()) }
    }

    fn has_tcp_l3mdev_accept(&self) -> bool {
        // SAFETY: The namespace is alive by the invariant.
        unsafe { sys::netns_tcp_l3mdev_accept(self.as_raw()) }
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        // SAFETY: This gives up the reference of the invariant.
        unsafe { sys::netns_put(self.as_raw()) }
    }
}

/// A routing domain: a VRF of a namespace, or what is in none of its VRFs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Domain {
    /// The namespace.
    pub namespace: NamespaceId,
    /// The index of the VRF's device, or 0.
    pub vrf: u32,
}

impl Domain {
    /// Returns what is in none of the VRFs of `namespace`.
    pub fn outside_vrfs(namespace: NamespaceId) -> Self {
        Self { namespace, vrf: 0 }
    }

    /// Whether this is the initial namespace, outside its VRFs.
    pub fn is_initial(self) -> bool {
        // SAFETY: The helper only reads a constant.
        self == Self::outside_vrfs(NamespaceId(unsafe { sys::netns_initial_cookie() }))
    }

    /// Whether a listener in this domain takes a client from `other`, by the rules of the host's
    /// TCP: one that is in no VRF hears them all only if `net.ipv4.tcp_l3mdev_accept` is set.
    pub fn hears(self, other: Self) -> bool {
        let hears_all = |namespace: Namespace| namespace.has_tcp_l3mdev_accept();
        self == other
            || (self == Self::outside_vrfs(other.namespace)
                && self.namespace.get().is_ok_and(hears_all))
    }
}

/// Where the routes of a connection begin.
#[derive(Clone, Copy)]
pub struct Anchor {
    /// The domain whose routes apply.
    pub domain: Domain,
    /// The index of the device that the connection is bound to, or 0.
    pub device: u32,
}
