// SPDX-License-Identifier: GPL-2.0

//! The network devices behind an RDMA device's ports.

use core::ptr::NonNull;

/// An Ethernet device. It cannot be unregistered while this exists, so it is not to be kept.
///
/// # Invariants
///
/// The pointer owns a reference to an Ethernet device.
pub struct Port(NonNull<sys::net_device>);

impl Port {
    /// # Safety
    ///
    /// `raw` is an Ethernet device that is kept during the call.
    pub(crate) unsafe fn new(raw: NonNull<sys::net_device>) -> Self {
        // SAFETY: By the safety requirements.
        unsafe { sys::rdma_port_hold(raw.as_ptr()) };
        // INVARIANT: The reference was taken above.
        Self(raw)
    }

    pub(super) fn as_raw(&self) -> *mut sys::net_device {
        self.0.as_ptr()
    }

    /// The current MAC address.
    pub fn address(&self) -> [u8; 6] {
        // SAFETY: By the type's invariants the device is valid, and its address has six bytes. An
        // administrator may change them meanwhile, hence the volatile read.
        unsafe {
            sys::rdma_port_address(self.as_raw())
                .cast::<[u8; 6]>()
                .read_volatile()
        }
    }

    /// The modified EUI-64 of the MAC address (RFC 4291, appendix A).
    pub fn guid(&self) -> [u8; 8] {
        let [a, b, c, d, e, f] = self.address();
        [a ^ 2, b, c, 0xff, 0xfe, d, e, f]
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        // SAFETY: The reference is ours by the type's invariants.
        unsafe { sys::rdma_port_put(self.as_raw()) };
    }
}
