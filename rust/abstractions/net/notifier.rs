// SPDX-License-Identifier: GPL-2.0

//! News of VLAN devices that are being unregistered.

use kernel::{
    error::to_result,
    prelude::*,
    types::Opaque, //
};

#[repr(C)]
struct Block {
    block: Opaque<sys::notifier_block>,
    departing: fn(u32),
}

/// Calls a function until it is dropped. Making and dropping it take the RTNL.
///
/// # Invariants
///
/// The block is registered.
pub struct VlanNotifier(Pin<KBox<Block>>);

// SAFETY: A notifier block belongs to no task.
unsafe impl Send for VlanNotifier {}
// SAFETY: A shared reference gives no access to the block.
unsafe impl Sync for VlanNotifier {}

impl VlanNotifier {
    /// Has `departing` called, under the RTNL, with the index of each VLAN device that leaves the
    /// initial namespace. The kernel repeats that every second while the device has references.
    pub fn new(departing: fn(u32)) -> Result<Self> {
        let block = Opaque::new(sys::notifier_block {
            notifier_call: Some(Self::call),
            ..Default::default()
        });
        let this = KBox::pin(Block { block, departing }, GFP_KERNEL)?;
        // SAFETY: The block is pinned, and is unregistered before it is freed.
        to_result(unsafe { sys::register_netdevice_notifier(this.block.get()) })?;
        // INVARIANT: That has just been done.
        Ok(Self(this))
    }

    /// # Safety
    ///
    /// Only the chain of network devices may call this, for the `block` of a [`Block`].
    unsafe extern "C" fn call(
        block: *mut sys::notifier_block,
        event: c_ulong,
        info: *mut c_void,
    ) -> c_int {
        // SAFETY: These are the chain's arguments, and `block` is the first field of a `Block`.
        let (index, departing) = unsafe {
            let index = sys::netdev_departing_vlan(event, info);
            (index, (*block.cast::<Block>()).departing)
        };
        if index != 0 {
            departing(index);
        }
        // NOTIFY_DONE
        0
    }
}

impl Drop for VlanNotifier {
    fn drop(&mut self) {
        // SAFETY: The block is registered. No call is under way once this returns.
        unsafe { sys::unregister_netdevice_notifier(self.0.block.get()) };
    }
}
