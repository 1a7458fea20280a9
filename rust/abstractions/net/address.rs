// SPDX-License-Identifier: GPL-2.0

//! Converts between Rust's socket addresses and C's `sockaddr_storage`, in any context.

use core::{
    net::SocketAddr,
    ptr, //
};
use kernel::prelude::*;
use zerocopy::{
    byteorder::big_endian,
    FromZeros, //
};

type Storage = sys::__kernel_sockaddr_storage;

/// A `sockaddr_in6`. A `sockaddr_in` ends after `ipv4_or_flow`.
#[derive(zerocopy_derive::FromBytes)]
#[repr(C)]
struct RawSockaddr {
    family: u16,
    port: big_endian::U16,
    ipv4_or_flow: big_endian::U32,
    ipv6: [u8; 16],
    scope: u32,
}

static_assert!(size_of::<RawSockaddr>() <= size_of::<Storage>());
static_assert!(align_of::<RawSockaddr>() <= align_of::<Storage>());

/// An address family.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Family {
    /// `AF_INET`: IPv4.
    Inet,
    /// `AF_INET6`: IPv6.
    Inet6,
}

impl Family {
    /// Returns the family of `address`.
    #[inline]
    pub fn of(address: &SocketAddr) -> Self {
        match address {
            SocketAddr::V4(_) => Self::Inet,
            SocketAddr::V6(_) => Self::Inet6,
        }
    }

    /// Returns the value of the family's `AF_` constant.
    #[inline]
    pub fn as_raw(self) -> u16 {
        match self {
            Self::Inet => INET,
            Self::Inet6 => INET6,
        }
    }
}

const INET: u16 = 2;
const INET6: u16 = 10;
static_assert!(INET as u32 == sys::AF_INET && INET6 as u32 == sys::AF_INET6);

/// Reads an IPv4 or IPv6 address.
///
/// # Safety
///
/// `storage` must be valid for reads and initialised, and not be written meanwhile.
pub unsafe fn read(storage: *const Storage) -> Option<SocketAddr> {
    // SAFETY: The caller promises that the storage is readable. A `RawSockaddr` fits in it, and any
    // bytes are a valid one.
    let raw = unsafe { storage.cast::<RawSockaddr>().read() };
    let port = raw.port.get();
    let flow = raw.ipv4_or_flow.get();
    match raw.family {
        INET => Some((raw.ipv4_or_flow.to_bytes(), port).into()),
        INET6 => Some(core::net::SocketAddrV6::new(raw.ipv6.into(), port, flow, raw.scope).into()),
        _ => None,
    }
}

/// Stores `address`.
pub fn write(storage: &mut Storage, address: &SocketAddr) {
    let mut raw = RawSockaddr::new_zeroed();
    raw.family = Family::of(address).as_raw();
    raw.port.set(address.port());
    match address {
        SocketAddr::V4(address) => raw.ipv4_or_flow.set(address.ip().to_bits()),
        SocketAddr::V6(address) => {
            raw.ipv4_or_flow.set(address.flowinfo());
            raw.ipv6 = address.ip().octets();
            raw.scope = address.scope_id();
        }
    }
    // SAFETY: A `RawSockaddr` fits in the storage and has no padding, and any bytes are valid
    // there.
    unsafe { ptr::from_mut(storage).cast::<RawSockaddr>().write(raw) }
}
