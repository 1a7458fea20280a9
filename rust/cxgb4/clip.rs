// SPDX-License-Identifier: GPL-2.0

//! The adapter's table of local IPv6 addresses, without which it cannot match a connection.

use super::*;

/// A use of an address in that table. Making or dropping the only one waits, without sleeping,
/// for the firmware's mailbox.
///
/// # Invariants
///
/// This value owns one count of `address`.
pub struct Clip {
    adapter: Arc<Adapter>,
    address: [u32; 4],
}

impl Clip {
    /// Enters `address`. IPv4 addresses and the wildcard need no entry, and give `None`.
    pub fn new(adapter: &Arc<Adapter>, address: &IpAddr) -> Result<Option<Self>> {
        let address: [u32; 4] = match address {
            IpAddr::V6(address) if !address.is_unspecified() => {
                zerocopy::transmute!(address.octets())
            }
            _ => return Ok(None),
        };
        let lld = adapter.lld()?;
        // SAFETY: `lld` keeps the port valid, and the address is the 16 bytes that cxgb4 reads.
        to_result(unsafe { sys::cxgb4_clip_get(lld.first_port(), address.as_ptr(), 1) })?;
        // INVARIANT: Counted just above.
        Ok(Some(Self {
            adapter: adapter.clone(),
            address,
        }))
    }
}

impl Drop for Clip {
    fn drop(&mut self) {
        if let Ok(lld) = self.adapter.lld() {
            // SAFETY: As in `new`, and the count is ours by the invariant.
            unsafe { sys::cxgb4_clip_release(lld.first_port(), self.address.as_ptr(), 1) }
        }
    }
}
