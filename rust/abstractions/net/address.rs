// SPDX-License-Identifier: GPL-2.0

//! Socket addresses as C holds them.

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
struct Raw {
    family: u16,
    port: big_endian::U16,
    ipv4_or_flow: big_endian::U32,
    ipv6: [u8; 16],
    scope: u32,
}

static_assert!(size_of::<Raw>() <= size_of::<Storage>());
static_assert!(align_of::<Raw>() <= align_of::<Storage>());

/// The number of an address's family.
pub fn family(ipv6: bool) -> u16 {
    match ipv6 {
        true => INET6,
        false => INET,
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
    // SAFETY: `Raw` fits in the storage, which the caller vouches for, and takes any bytes.
    let raw = unsafe { storage.cast::<Raw>().read() };
    let (port, flow) = (raw.port.get(), raw.ipv4_or_flow.get());
    match raw.family {
        INET => Some((raw.ipv4_or_flow.to_bytes(), port).into()),
        INET6 => Some(core::net::SocketAddrV6::new(raw.ipv6.into(), port, flow, raw.scope).into()),
        _ => None,
    }
}

/// Stores `address`.
pub fn write(storage: &mut Storage, address: &SocketAddr) {
    let mut raw = Raw::new_zeroed();
    raw.family = family(address.is_ipv6());
    raw.port.set(address.port());
    match address {
        SocketAddr::V4(address) => raw.ipv4_or_flow.set(address.ip().to_bits()),
        SocketAddr::V6(address) => {
            raw.ipv4_or_flow.set(address.flowinfo());
            raw.ipv6 = address.ip().octets();
            raw.scope = address.scope_id();
        }
    }
    // SAFETY: `Raw` fits in the storage and has no padding, and the storage takes any bytes.
    unsafe { ptr::from_mut(storage).cast::<Raw>().write(raw) }
}
