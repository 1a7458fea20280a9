// SPDX-License-Identifier: GPL-2.0

//! Reliable, connected queue pairs: the driver's trait, and the handle that reports events.
//!
//! Posting and the handle work in any context, and take no lock.

use super::{
    owner::Owner,
    wr, //
};
use crate::{
    types::{
        Access,
        DriverDetails,
        Objects, //
    },
    user::User, //
};
use abstractions::revocable::RevocablePtr;
use kernel::{
    prelude::*,
    sync::Arc, //
};

/// The sizes of a queue pair. The fields are those of `struct ib_qp_cap`.
#[derive(Clone, Copy, Default)]
#[expect(missing_docs)]
pub struct Capacity {
    pub max_send_wr: u32,
    pub max_recv_wr: u32,
    pub max_send_sge: u32,
    pub max_recv_sge: u32,
    pub max_inline_data: u32,
}

impl Capacity {
    pub(crate) fn load(raw: &sys::ib_qp_cap) -> Self {
        Self {
            max_send_wr: raw.max_send_wr,
            max_recv_wr: raw.max_recv_wr,
            max_send_sge: raw.max_send_sge,
            max_recv_sge: raw.max_recv_sge,
            max_inline_data: raw.max_inline_data,
        }
    }

    pub(crate) fn store(self, raw: &mut sys::ib_qp_cap) {
        raw.max_send_wr = self.max_send_wr;
        raw.max_recv_wr = self.max_recv_wr;
        raw.max_send_sge = self.max_send_sge;
        raw.max_recv_sge = self.max_recv_sge;
        raw.max_inline_data = self.max_inline_data;
    }
}

/// The state of a queue pair. The values are those of `enum ib_qp_state`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(u32)]
#[expect(missing_docs)]
pub enum State {
    #[default]
    Reset = sys::IB_QPS_RESET,
    Init = sys::IB_QPS_INIT,
    ReadyToReceive = sys::IB_QPS_RTR,
    ReadyToSend = sys::IB_QPS_RTS,
    SendQueueDrained = sys::IB_QPS_SQD,
    SendQueueError = sys::IB_QPS_SQE,
    Error = sys::IB_QPS_ERR,
}

impl TryFrom<sys::ib_qp_state> for State {
    type Error = Error;

    fn try_from(raw: sys::ib_qp_state) -> Result<Self> {
        Ok(match raw {
            sys::IB_QPS_RESET => Self::Reset,
            sys::IB_QPS_INIT => Self::Init,
            sys::IB_QPS_RTR => Self::ReadyToReceive,
            sys::IB_QPS_RTS => Self::ReadyToSend,
            sys::IB_QPS_SQD => Self::SendQueueDrained,
            sys::IB_QPS_SQE => Self::SendQueueError,
            sys::IB_QPS_ERR => State::Error,
            _ => return Err(EINVAL),
        })
    }
}

/// What a consumer asks of a new queue pair.
pub struct Request<'a, D: Objects> {
    /// Its protection domain.
    pub pd: &'a D::Pd,
    /// Where its send queue completes.
    pub send_cq: &'a D::Cq,
    /// Where its receives complete.
    pub receive_cq: &'a D::Cq,
    /// What it receives from, in place of a queue of its own.
    pub srq: Option<&'a D::Srq>,
    /// The smallest sizes that the queue pair may have.
    pub capacity: Capacity,
    /// Every request counts as signalled.
    pub signal_all: bool,
    /// The handle that reaches the consumer, once the queue pair has been created.
    pub handle: Handle,
}

/// The attributes that a consumer wants changed. Those that describe an InfiniBand path are left
/// out.
pub struct Change {
    /// The next state.
    pub state: Option<State>,
    /// What a peer may do.
    pub access: Option<Access>,
    /// The send queue's packet sequence number.
    pub send_psn: Option<u32>,
    /// The receive queue's packet sequence number.
    pub receive_psn: Option<u32>,
}

/// What a queue pair tells about itself.
#[derive(Default)]
pub struct Attributes {
    /// Its number, unique on the device.
    pub number: u32,
    /// Its state.
    pub state: State,
    /// What a peer may do, as the consumer has set it.
    pub access: Access,
    /// How many of its own RDMA reads may be outstanding: `max_rd_atomic`.
    pub outgoing_reads: u32,
    /// How many of its peer's may be: `max_dest_rd_atomic`.
    pub incoming_reads: u32,
    /// The sizes of its queues.
    pub capacity: Capacity,
    /// Every request counts as signalled.
    pub signal_all: bool,
}

/// The driver's part of a queue pair.
///
/// # Examples
///
/// ```
/// # use kernel::sync::Arc;
/// # use rdma::qp::{Attributes, Capacity, Change, QueuePair, Request, State};
/// # use rdma::{user::User, wr::{Chain, ReceiveRequest, SendRequest}, Objects};
/// struct NeverReady(Capacity);
///
/// #[vtable]
/// impl<D: Objects> QueuePair<D> for NeverReady {
///     fn create(_: &Arc<D>, new: Request<'_, D>, _: Option<User<'_, D::Context>>)
///         -> Result<Self> {
///         Ok(Self(new.capacity))
///     }
///     fn attributes(&self) -> Attributes {
///         Attributes { number: 2, capacity: self.0, ..Default::default() }
///     }
///     fn modify(&self, _: Change) -> Result { Err(EINVAL) }
///     fn post_send(&self, _: &mut Chain<SendRequest<D>>) -> Result { Err(EINVAL) }
///     fn post_receive(&self, _: &mut Chain<ReceiveRequest>) -> Result { Err(EINVAL) }
/// }
/// ```
#[vtable]
pub trait QueuePair<D: Objects>: Send + Sync + Sized {
    /// Creates a queue pair for `user`, or for a consumer in the kernel.
    fn create(
        device: &Arc<D>,
        request: Request<'_, D>,
        user: Option<User<'_, D::Context>>,
    ) -> Result<Self>;

    /// Finds a queue pair by its number, for the connection manager. Must not sleep.
    fn find(_device: &D, _number: u32) -> Option<Handle> {
        None
    }

    /// Begins the destruction: ends the connection, or the attempt to make one.
    ///
    /// [`Self::destroy`] follows once the connection manager has had the last event, and has
    /// dropped its reference to the queue pair.
    fn disconnect(&self) {}

    /// Destroys the queue pair in the hardware.
    fn destroy(self) {}

    /// Describes the queue pair.
    fn attributes(&self) -> Attributes;

    /// Changes the queue pair.
    fn modify(&self, change: Change) -> Result;

    /// Accepts all of `requests`, or returns the error of the first one that it leaves. Must not
    /// sleep.
    fn post_send(&self, requests: &mut wr::Chain<wr::SendRequest<D>>) -> Result;

    /// Accepts all of `requests`, or returns the error of the first one that it leaves. Must not
    /// sleep.
    fn post_receive(&self, requests: &mut wr::Chain<wr::ReceiveRequest>) -> Result;

    /// Adds the driver's details to the queue pair's netlink description.
    fn describe(&self, _details: &mut DriverDetails) -> Result {
        Ok(())
    }
}

/// An asynchronous event of a queue pair. The values are those of `enum ib_event_type`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
#[expect(missing_docs)]
pub enum Event {
    Fatal = sys::IB_EVENT_QP_FATAL,
    RequestError = sys::IB_EVENT_QP_REQ_ERR,
    AccessError = sys::IB_EVENT_QP_ACCESS_ERR,
    DeviceFatal = sys::IB_EVENT_DEVICE_FATAL,
    LastWqeReached = sys::IB_EVENT_QP_LAST_WQE_REACHED,
}

/// A send or receive queue, and the completion queue on which its requests complete.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct QueueBinding {
    pub(crate) queue: wr::QueueId,
    /// The address of the `ib_cq`, which is only compared.
    pub(crate) cq: usize,
}

#[pin_data]
pub(crate) struct Shared {
    #[pin]
    pub(crate) ib_qp: RevocablePtr<sys::ib_qp>,
    pub(crate) sends: QueueBinding,
    pub(crate) receives: QueueBinding,
    /// The device has no parent. It then has no regions but those that cover all addresses, which
    /// are the kernel's own, and its queue pairs cannot be reset.
    pub(crate) software: bool,
    pub(crate) owner: Owner,
}

/// A handle that reaches a queue pair's consumer. It may be used in any context, and does nothing
/// before the queue pair has been created or once it is being destroyed.
#[derive(Clone)]
pub struct Handle(pub(crate) Arc<Shared>);

impl Handle {
    /// Raises an event.
    pub fn report(&self, event: Event) {
        // SAFETY: The queue pair is valid during the access, and its handler was set before its
        // creation.
        self.0.ib_qp.try_access_with(|raw| unsafe {
            let mut event = sys::ib_event {
                device: (*raw).device,
                element: sys::ib_event__bindgen_ty_1 { qp: raw },
                event: event as u32,
            };
            if let Some(handler) = (*raw).event_handler {
                handler(&mut event, (*raw).qp_context);
            }
        });
    }

    /// Whether the queue pair takes requests from `queue` and completes them on `cq`.
    ///
    /// The address is that of one completion queue only as long as the queue pair is live.
    #[inline]
    pub(crate) fn completes(&self, queue: wr::QueueId, cq: usize) -> bool {
        let binding = QueueBinding { queue, cq };
        self.0.sends == binding || self.0.receives == binding
    }
}
