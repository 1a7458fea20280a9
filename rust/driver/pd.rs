// SPDX-License-Identifier: GPL-2.0

//! Protection domains, which to the adapter are only a number.

use crate::{device::Device, resource::Id};
use kernel::{prelude::*, sync::Arc};
use rdma::{pd::ProtectionDomain, user::User};
use t4::abi::PdResponse;

/// A protection domain.
pub(crate) struct Pd(Id);

impl Pd {
    fn new(device: &Device, user: Option<User<'_, Device>>) -> Result<Self> {
        // A consumer that has lost its connections to removal must not start anew on this device.
        if device.cm.is_closing() {
            return Err(ENODEV);
        }
        // Applications know this error from the C driver.
        let id = device.resources.pd().map_err(|_| EINVAL)?;
        if let Some(mut user) = user {
            user.udata.respond(&PdResponse { pdid: id.get() })?;
        }
        Ok(Self(id))
    }

    pub(crate) fn id(&self) -> u32 {
        self.0.get()
    }
}

impl ProtectionDomain<Device> for Pd {
    fn create(device: &Arc<Device>, user: Option<User<'_, Device>>) -> impl PinInit<Self, Error> {
        Self::new(device, user)
    }
}
