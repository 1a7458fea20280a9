// SPDX-License-Identifier: GPL-2.0

//! A netdevice notifier that reports the VLAN devices that are being unregistered.
//!
//! Its callback runs in process context, under the RTNL.

use kernel::{
    error::to_result,
    prelude::*,
    types::Opaque, //
};

#[repr(C)]
struct NotifierBlock {
    block: Opaque<sys::notifier_block>,
    on_unregister: fn(u32),
}

/// Calls a function for each VLAN device that is unregistered. Creating and dropping the notifier
/// take the RTNL.
///
/// # Invariants
///
/// The block is registered.
pub struct VlanNotifier(Pin<KBox<NotifierBlock>>);

// SAFETY: A notifier block belongs to no task.
unsafe impl Send for VlanNotifier {}
// SAFETY: A shared reference gives no access to the block.
unsafe impl Sync for VlanNotifier {}

impl VlanNotifier {
    /// Has `on_unregister` called, under the RTNL, with the index of each VLAN device that leaves
    /// the initial namespace. The kernel repeats the call every second while the device has
    /// references.
    pub fn new(on_unregister: fn(u32)) -> Result<Self> {
        let block = Opaque::new(sys::notifier_block {
            notifier_call: Some(Self::call),
            ..Default::default()
        });
        let this = KBox::pin(
            NotifierBlock {
                block,
                on_unregister,
            },
            GFP_KERNEL,
        )?;
        // SAFETY: The block is pinned, and is unregistered before it is freed.
        to_result(unsafe { sys::register_netdevice_notifier(this.block.get()) })?;
        // INVARIANT: The block has just been registered.
        Ok(Self(this))
    }

    /// # Safety
    ///
    /// Only the netdevice notifier chain may call this, for the `block` of a [`NotifierBlock`].
    unsafe extern "C" fn call(
        block: *mut sys::notifier_block,
        event: c_ulong,
        info: *mut c_void,
    ) -> c_int {
        // SAFETY: `event` and `info` are the chain's arguments.
        let index = unsafe { sys::netdev_unregistering_vlan(event, info) };
        // SAFETY: `block` is the first field of a `NotifierBlock`, which is alive while registered.
        let on_unregister = unsafe { (*block.cast::<NotifierBlock>()).on_unregister };
        if index != 0 {
            on_unregister(index);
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
