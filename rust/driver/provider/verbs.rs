// SPDX-License-Identifier: GPL-2.0

//! The RDMA core's objects, each of which is passed on to its part of the driver.

use crate::{
    cq::{
        Cq,
        CqObject, //
    },
    device::Device,
    hw::{
        context::{
            self,
            Context, //
        },
        resource::Id, //
    },
    mr::Mr,
    qp::{
        Parts,
        Qp,
        QpObject, //
    },
    srq::SrqObject, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::{
    context::UserContext,
    cq::{
        self,
        CompletionQueue,
        Completions, //
    },
    mr::{
        MemoryRegion,
        UserMemory, //
    },
    pd::ProtectionDomain,
    qp::{
        self,
        QueuePair, //
    },
    srq::{
        self,
        SharedReceiveQueue, //
    },
    user::{
        Udata,
        User, //
    },
    wr::{
        Chain,
        ReceiveRequest,
        SendRequest, //
    },
    Access,
    DriverDetails, //
};
use t4::abi::PdResponse;

fn owner(user: Option<User<'_, Device>>) -> Option<context::User<'_>> {
    user.map(|User { context, udata }| context::User { context, udata })
}

impl UserContext<Device> for Context {
    fn create(device: &Arc<Device>, udata: Udata<'_>) -> impl PinInit<Self, Error> {
        Self::new(&device.hw, udata)
    }
}

/// A protection domain, which to the adapter is only a number.
pub(crate) struct Pd(Id);

impl Pd {
    fn new(device: &Device, user: Option<User<'_, Device>>) -> Result<Self> {
        // A consumer that has lost its connections to removal must not start anew on this device.
        if device.cm.is_closing() {
            return Err(ENODEV);
        }
        // Applications know this error from the C driver.
        let id = device.hw.resources.pd().map_err(|_| EINVAL)?;
        if let Some(mut user) = user {
            user.udata.respond(&PdResponse { pdid: id.get() })?;
        }
        Ok(Self(id))
    }
}

impl ProtectionDomain<Device> for Pd {
    fn create(device: &Arc<Device>, user: Option<User<'_, Device>>) -> impl PinInit<Self, Error> {
        Self::new(device, user)
    }
}

#[vtable]
impl MemoryRegion<Device> for Mr {
    fn for_dma(device: &Arc<Device>, pd: &Pd, access: Access) -> Result<Self> {
        Self::for_dma(&device.hw, &device.regions, pd.0.get(), access)
    }

    fn for_user(device: &Arc<Device>, pd: &Pd, memory: &UserMemory<'_>) -> Result<Self> {
        Self::for_user(&device.hw, &device.regions, pd.0.get(), memory)
    }

    fn for_fast_registration(device: &Arc<Device>, pd: &Pd, max_pages: u32) -> Result<Self> {
        Self::for_fast_registration(&device.hw, &device.regions, pd.0.get(), max_pages)
    }

    fn lkey(&self) -> u32 {
        self.stag()
    }

    fn rkey(&self) -> u32 {
        self.stag()
    }

    fn clear_pages(&self) {
        self.clear_pages();
    }

    fn add_page(&self, address: u64) -> Result {
        self.add_page(address)
    }

    fn deregister(self, device: &Arc<Device>) {
        self.deregister(&device.hw);
    }

    fn describe(&self, device: &Arc<Device>, details: &mut DriverDetails) -> Result {
        self.describe(&device.hw, details)
    }
}

#[vtable]
impl CompletionQueue<Device> for CqObject<Qp> {
    fn create(
        device: &Arc<Device>,
        request: cq::Request,
        user: Option<User<'_, Device>>,
    ) -> impl PinInit<Self, Error> {
        Self::new(&device.hw, &device.cqs, request, owner(user))
    }

    fn entries(&self) -> u32 {
        self.entries()
    }

    fn destroy(self: Pin<&mut Self>) {
        self.get_mut().release();
    }

    #[inline]
    fn poll(&self, completions: &mut Completions) -> Result {
        Cq::poll(&self.cq, completions)
    }

    #[inline]
    fn arm(&self, solicited_only: bool) -> bool {
        self.cq.arm(solicited_only)
    }

    fn describe(&self, details: &mut DriverDetails) -> Result {
        self.cq.describe(details)
    }
}

impl SharedReceiveQueue<Device> for SrqObject {
    fn create(
        device: &Arc<Device>,
        request: srq::Request<'_, Device>,
        user: Option<User<'_, Device>>,
    ) -> impl PinInit<Self, Error> {
        Self::new(&device.hw, request.pd.0.get(), request, owner(user))
    }

    fn max_requests(&self) -> u32 {
        self.max_requests()
    }

    fn destroy(self: Pin<&mut Self>) {
        self.get_mut().release();
    }

    fn modify(&self, change: srq::Change) -> Result {
        self.modify(change)
    }

    fn post(&self, requests: &mut Chain<ReceiveRequest>) -> Result {
        self.post(requests)
    }
}

#[vtable]
impl QueuePair<Device> for QpObject {
    fn create(
        device: &Arc<Device>,
        request: qp::Request<'_, Device>,
        user: Option<User<'_, Device>>,
    ) -> impl PinInit<Self, Error> {
        let parts = Parts {
            regions: &device.regions,
            pd: request.pd.0.get(),
            send_cq: &request.send_cq.cq,
            receive_cq: &request.receive_cq.cq,
            srq: request.srq.map(|object| &object.srq),
            capacity: request.capacity,
            signal_all: request.signal_all,
            handle: request.handle,
        };
        Self::new(&device.hw, &device.qps, parts, owner(user))
    }

    fn find(device: &Device, number: u32) -> Option<qp::Handle> {
        device.qps.with(number as usize, |qp| qp.consumer.clone())
    }

    fn disconnect(&self) {
        self.qp.give_up();
    }

    fn destroy(self: Pin<&mut Self>) {
        self.qp.await_stop();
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
