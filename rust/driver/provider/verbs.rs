// SPDX-License-Identifier: GPL-2.0

//! The RDMA core's objects that need the whole device, passed on to their parts of the driver.

use crate::{
    cq::{
        Cq,
        CqObject, //
    },
    device::Device,
    hw::{
        context::{
            Context,
            User, //
        },
        domain::Domain, //
    },
    mr,
    qp::{
        Qp,
        QpObject, //
    }, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    cq,
    qp,
    user::Udata,
    wr::{
        Chain,
        ReceiveRequest,
        SendRequest, //
    },
    DriverDetails, //
};
use t4::abi;

impl rdma::context::UserContext<Device> for Context {
    fn create(device: &Arc<Device>, udata: Udata<'_>) -> Result<Self> {
        Self::new(&device.hw, udata)
    }
}

impl rdma::pd::ProtectionDomain<Device> for mr::Pd {
    fn create(device: &Arc<Device>, user: Option<User<'_>>) -> Result<Self> {
        // A consumer that has lost its connections to removal must not start anew on this device.
        if device.cm.is_closing() {
            return Err(ENODEV);
        }
        // Applications know this error from the C driver.
        let id = device.hw.resources.pds.take().map_err(|_| EINVAL)?;
        if let Some(mut user) = user {
            user.udata.respond(&abi::AllocPdResp { pdid: id.get() })?;
        }
        Ok(Self {
            hw: device.hw.clone(),
            regions: device.regions.clone(),
            domain: Arc::new(Domain::new(id), GFP_KERNEL)?,
        })
    }
}

#[vtable]
impl cq::CompletionQueue<Device> for CqObject<Qp> {
    fn create(device: &Arc<Device>, request: cq::Request, user: Option<User<'_>>) -> Result<Self> {
        Self::new(&device.hw, &device.cqs, request, user)
    }

    fn entries(&self) -> u32 {
        self.entries()
    }

    fn destroy(self) {
        self.release();
    }

    #[inline]
    fn poll(&self, completions: &mut cq::Completions) -> Result {
        Cq::poll(&self.cq, completions)
    }

    #[inline]
    fn arm(&self, notify: rdma::cq::Notify) -> bool {
        self.cq.arm(notify)
    }

    fn describe(&self, details: &mut DriverDetails) -> Result {
        self.cq.describe(details)
    }
}

#[vtable]
impl qp::QueuePair<Device> for QpObject {
    fn create(
        device: &Arc<Device>,
        request: qp::Request<'_, Device>,
        user: Option<User<'_>>,
    ) -> Result<Self> {
        Self::new(&device.qps, request, user)
    }

    fn find(device: &Device, number: u32) -> Option<qp::Handle> {
        device.qps.with(number as usize, |qp| qp.consumer.clone())
    }

    fn disconnect(&self) {
        self.qp.begin_destruction();
    }

    fn destroy(self) {
        self.release();
    }

    fn attributes(&self) -> qp::Attributes {
        self.qp.attributes()
    }

    fn modify(&self, change: qp::Change) -> Result {
        self.qp.modify(change)
    }

    #[inline]
    fn post_send(&self, requests: &mut Chain<SendRequest<Device>>) -> Result {
        self.qp.post_send(requests)
    }

    #[inline]
    fn post_receive(&self, requests: &mut Chain<ReceiveRequest>) -> Result {
        self.qp.post_receive(requests)
    }

    fn describe(&self, details: &mut DriverDetails) -> Result {
        self.qp.describe(details)
    }
}
