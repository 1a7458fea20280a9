// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues: the driver's trait, and the handle that reports the limit event.
//!
//! Posting and the handle work in any context, and take no lock.

use super::wr;
use crate::{
    types::{
        Objects,
        Unsupported, //
    },
    user::User, //
};
use abstractions::{
    compat::errors::EOPNOTSUPP,
    revocable::RevocablePtr, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};

/// What a consumer asks of a new queue.
pub struct Request<'a, D: Objects> {
    /// Its protection domain.
    pub pd: &'a D::Pd,
    /// How many requests it must hold.
    pub max_requests: u32,
    /// How many buffers each of them may have.
    pub max_buffers: u32,
    /// The handle that reaches the consumer, once the queue has been created.
    pub handle: Handle,
}

/// What a consumer wants changed.
pub struct Change {
    /// How many requests the queue must hold.
    pub max_requests: Option<u32>,
    /// Below how many outstanding requests the consumer wants one event.
    pub limit: Option<u32>,
}

/// The driver's part of a shared receive queue.
///
/// # Examples
///
/// ```
/// # use kernel::sync::Arc;
/// # use rdma::srq::{Change, Request, SharedReceiveQueue};
/// # use rdma::{user::User, wr::{Chain, ReceiveRequest}, Objects};
/// struct AlwaysFull;
///
/// impl<D: Objects> SharedReceiveQueue<D> for AlwaysFull {
///     fn create(_: &Arc<D>, new: Request<'_, D>, _: Option<User<'_, D::Context>>)
///         -> Result<Self> {
///         (new.max_requests == 0).then_some(Self).ok_or(E2BIG)
///     }
///     fn max_requests(&self) -> u32 { 0 }
///     fn modify(&self, _: Change) -> Result { Err(EINVAL) }
///     fn post(&self, _: &mut Chain<ReceiveRequest>) -> Result { Err(ENOMEM) }
/// }
/// ```
pub trait SharedReceiveQueue<D: Objects>: Send + Sync + Sized {
    /// False only for [`Unsupported`].
    #[doc(hidden)]
    const SUPPORTED: bool = true;

    /// Creates a queue for `user`, or for a consumer in the kernel.
    fn create(
        device: &Arc<D>,
        request: Request<'_, D>,
        user: Option<User<'_, D::Context>>,
    ) -> Result<Self>;

    /// How many requests the queue holds.
    fn max_requests(&self) -> u32;

    /// Destroys the queue in the hardware. If the core is ending a user's context, this is called
    /// only when the user has lost its doorbells, after the other kinds of object have been
    /// destroyed.
    fn destroy(self) {}

    /// Changes the queue.
    fn modify(&self, change: Change) -> Result;

    /// Accepts all of `requests`, or returns the error of the first one that it leaves. Must not
    /// sleep.
    fn post(&self, requests: &mut wr::Chain<wr::ReceiveRequest>) -> Result;
}

impl<D: Objects> SharedReceiveQueue<D> for Unsupported {
    const SUPPORTED: bool = false;

    fn create(_: &Arc<D>, _: Request<'_, D>, _: Option<User<'_, D::Context>>) -> Result<Self> {
        Err(EOPNOTSUPP)
    }

    fn max_requests(&self) -> u32 {
        match *self {}
    }

    fn modify(&self, _: Change) -> Result {
        match *self {}
    }

    fn post(&self, _: &mut wr::Chain<wr::ReceiveRequest>) -> Result {
        match *self {}
    }
}

/// A handle that reaches a queue's consumer. It may be used in any context, and does nothing before
/// the queue has been created or once it is being destroyed.
#[derive(Clone)]
pub struct Handle {
    pub(crate) ib_srq: Arc<RevocablePtr<sys::ib_srq>>,
    pub(crate) queue: wr::QueueId,
}

impl Handle {
    /// Raises `IB_EVENT_SRQ_LIMIT_REACHED`.
    pub fn report_limit_reached(&self) {
        // SAFETY: The queue is valid during the access, and its handler was set before its
        // creation.
        self.ib_srq.try_access_with(|raw| unsafe {
            let mut event = sys::ib_event {
                device: (*raw).device,
                element: sys::ib_event__bindgen_ty_1 { srq: raw },
                event: sys::IB_EVENT_SRQ_LIMIT_REACHED,
            };
            if let Some(handler) = (*raw).event_handler {
                handler(&mut event, (*raw).srq_context);
            }
        });
    }
}
