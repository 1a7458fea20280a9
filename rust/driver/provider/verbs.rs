// SPDX-License-Identifier: GPL-2.0

//! The verbs for contexts, PDs, CQs and QPs, each passed on to its part of the driver.
//!
//! They are here because they need the whole [`Device`], which those parts cannot name. Posting,
//! polling and arming may be called in any context, and the other verbs in a task.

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
        // Once removal has aborted a consumer's connections, it must not reconnect through this
        // device.
        if device.cm.is_closing() {
            return Err(ENODEV);
        }
        // The C driver fails with `EINVAL` when it is out of PDIDs, and applications may rely on
        // that.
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
