// SPDX-License-Identifier: GPL-2.0

//! A netdevice notifier that reports the devices that are being unregistered.
//!
//! Its callback runs in process context, under the RTNL.

use super::NetDevice;
use kernel::{
    error::to_result,
    prelude::*,
    types::Opaque, //
};

#[repr(C)]
struct NotifierBlock {
    block: Opaque<sys::notifier_block>,
    on_unregister: fn(&NetDevice),
}

/// Calls a function for each device that is unregistered. Creating and dropping the notifier
/// take the RTNL.
///
/// # Invariants
///
/// The block is registered.
pub struct UnregisterNotifier(Pin<KBox<NotifierBlock>>);

// SAFETY: A notifier block belongs to no task.
unsafe impl Send for UnregisterNotifier {}
// SAFETY: A shared reference gives no access to the block.
unsafe impl Sync for UnregisterNotifier {}

impl UnregisterNotifier {
    /// Has `on_unregister` called, under the RTNL, with each device that is deleted or leaves its
    /// namespace. The kernel repeats the call every second while a deleted device has references.
    pub fn new(on_unregister: fn(&NetDevice)) -> Result<Self> {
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
        // SAFETY: `event` and `info` are the chain's arguments. The helper returns a reference, or
        // null.
        let device = unsafe { NetDevice::adopt(sys::netdev_unregistering(event, info)) };
        // SAFETY: `block` is the first field of a `NotifierBlock`, which is alive while registered.
        let on_unregister = unsafe { (*block.cast::<NotifierBlock>()).on_unregister };
        if let Ok(device) = device {
            on_unregister(&device);
        }
        // NOTIFY_DONE
        0
    }
}

impl Drop for UnregisterNotifier {
    fn drop(&mut self) {
        // SAFETY: The block is registered. No call is under way once this returns.
        unsafe { sys::unregister_netdevice_notifier(self.0.block.get()) };
    }
}
