// SPDX-License-Identifier: GPL-2.0

//! Completion queues: the driver's trait, the handle that notifies the consumer, and completions.
//!
//! Polling, arming and the handle work in any context, and take no lock.

use super::{
    qp,
    wr, //
};
use crate::{
    types::{
        DriverDetails,
        Objects, //
    },
    user::User, //
};
use abstractions::{
    revocable::RevocablePtr,
    sync::InterruptsOff, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            ordering::{
                Acquire,
                Full,
                Relaxed, //
            },
            Atomic, //
        },
        Arc, //
    },
    warn_on, //
};

/// What a consumer asks of a new queue.
pub struct Request {
    /// How many completions it must hold, from one to the device's `max_cqe`.
    pub entries: u32,
    /// The completion vector, which the device has.
    pub vector: u32,
    /// The handle that reaches the consumer, once the queue has been created.
    pub handle: Handle,
}

/// Which completion a consumer wants to be notified of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Notify {
    /// `IB_CQ_NEXT_COMP`: the next one.
    NextCompletion,
    /// `IB_CQ_SOLICITED`: the next one that is solicited or has failed.
    Solicited,
}

/// The driver's part of a completion queue.
///
/// # Examples
///
/// ```
/// # use kernel::sync::Arc;
/// # use rdma::{cq::{CompletionQueue, Completions, Notify, Request}, user::User, Objects};
/// struct AlwaysEmpty(Request);
///
/// #[vtable]
/// impl<D: Objects> CompletionQueue<D> for AlwaysEmpty {
///     fn create(_: &Arc<D>, new: Request, _: Option<User<'_, D::Context>>)
///         -> Result<Self> {
///         Ok(Self(new))
///     }
///     fn entries(&self) -> u32 { self.0.entries }
///     fn poll(&self, _: &mut Completions) -> Result { Ok(()) }
///     fn arm(&self, _: Notify) -> bool { false }
/// }
/// ```
#[vtable]
pub trait CompletionQueue<D: Objects>: Send + Sync + Sized {
    /// Creates a queue for `user`, or for a consumer in the kernel.
    fn create(
        device: &Arc<D>,
        request: Request,
        user: Option<User<'_, D::Context>>,
    ) -> Result<Self>;

    /// How many completions the queue holds.
    fn entries(&self) -> u32;

    /// Destroys the queue in the hardware. If the core is ending a user's context, this is called
    /// only when the user has lost its doorbells, after the other kinds of object have been
    /// destroyed.
    fn destroy(self) {}

    /// Moves completions to `completions`. Must not sleep.
    ///
    /// The consumer sees an error only if no completion was moved.
    fn poll(&self, completions: &mut Completions) -> Result;

    /// Has the hardware report the completion that `notify` selects. Returns whether completions
    /// are waiting already. Must not sleep.
    fn arm(&self, notify: Notify) -> bool;

    /// Adds the driver's details to the queue's netlink description.
    fn describe(&self, _details: &mut DriverDetails) -> Result {
        Ok(())
    }
}

#[pin_data]
pub(crate) struct Shared {
    #[pin]
    pub(crate) ib_cq: RevocablePtr<sys::ib_cq>,
    /// Whether the queue is a user's. Userspace arms its queues without the kernel's knowledge, so
    /// `armed` does not apply to them.
    pub(crate) of_user: bool,
    pub(crate) armed: Atomic<bool>,
    /// The notifications since the completion handler was last idle. Whoever raises this from zero
    /// calls the handler, for the others too.
    pub(crate) notifications: Atomic<u64>,
}

impl Shared {
    /// Calls `handler`, but never twice at once, as the verbs promise a consumer. A call that finds
    /// the handler running returns at once, and makes the running call repeat it.
    fn serialise(&self, handler: impl Fn()) {
        // The caller runs the handler for other processors too, and so must not be preempted.
        let _interrupts = InterruptsOff::new();
        if self.notifications.fetch_add(1, Full) != 0 {
            return;
        }
        loop {
            let handled = self.notifications.load(Acquire);
            handler();
            if self.notifications.cmpxchg(handled, 0, Full).is_ok() {
                return;
            }
        }
    }
}

/// A handle that reaches a queue's consumer. It may be used in any context, and does nothing before
/// the queue has been created or once it is being destroyed.
#[derive(Clone)]
pub struct Handle(pub(crate) Arc<Shared>);

impl Handle {
    /// Calls the completion handler. A consumer in the kernel gets one call each time it arms.
    pub fn notify(&self) {
        if !self.0.of_user && !self.0.armed.xchg(false, Full) {
            return;
        }
        self.0.ib_cq.try_access_with(|raw| {
            // SAFETY: The queue is valid during the access. Its consumer has set the handler before
            // arming it, and calls of the handler are serialised as the verbs promise.
            self.0.serialise(|| unsafe {
                if let Some(handler) = (*raw).comp_handler {
                    handler(raw, (*raw).cq_context);
                }
            });
        });
    }

    /// Raises `IB_EVENT_CQ_ERR`.
    pub fn report_error(&self) {
        // SAFETY: The queue is valid during the access, and its handler was set before its
        // creation.
        self.0.ib_cq.try_access_with(|raw| unsafe {
            let mut event = sys::ib_event {
                device: (*raw).device,
                element: sys::ib_event__bindgen_ty_1 { cq: raw },
                event: sys::IB_EVENT_CQ_ERR,
            };
            if let Some(handler) = (*raw).event_handler {
                handler(&mut event, (*raw).cq_context);
            }
        });
    }

    /// Whether a consumer in the kernel is waiting for a notification.
    pub fn is_armed(&self) -> bool {
        self.0.armed.load(Relaxed)
    }
}

/// How a work request ended. The values are those of `enum ib_wc_status`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
#[expect(missing_docs)]
pub enum Status {
    Success = sys::IB_WC_SUCCESS,
    LocalLengthError = sys::IB_WC_LOC_LEN_ERR,
    LocalQpOperationError = sys::IB_WC_LOC_QP_OP_ERR,
    LocalEecOperationError = sys::IB_WC_LOC_EEC_OP_ERR,
    LocalProtectionError = sys::IB_WC_LOC_PROT_ERR,
    Flushed = sys::IB_WC_WR_FLUSH_ERR,
    WindowBindError = sys::IB_WC_MW_BIND_ERR,
    BadResponse = sys::IB_WC_BAD_RESP_ERR,
    LocalAccessError = sys::IB_WC_LOC_ACCESS_ERR,
    RemoteInvalidRequest = sys::IB_WC_REM_INV_REQ_ERR,
    RemoteAccessError = sys::IB_WC_REM_ACCESS_ERR,
    RemoteOperationError = sys::IB_WC_REM_OP_ERR,
    RetriesExceeded = sys::IB_WC_RETRY_EXC_ERR,
    RnrRetriesExceeded = sys::IB_WC_RNR_RETRY_EXC_ERR,
    LocalRddViolation = sys::IB_WC_LOC_RDD_VIOL_ERR,
    RemoteInvalidRdRequest = sys::IB_WC_REM_INV_RD_REQ_ERR,
    RemoteAbort = sys::IB_WC_REM_ABORT_ERR,
    InvalidEecNumber = sys::IB_WC_INV_EECN_ERR,
    InvalidEecState = sys::IB_WC_INV_EEC_STATE_ERR,
    FatalError = sys::IB_WC_FATAL_ERR,
    ResponseTimeout = sys::IB_WC_RESP_TIMEOUT_ERR,
    GeneralError = sys::IB_WC_GENERAL_ERR,
}

/// What has completed.
#[derive(Clone, Copy)]
pub enum Kind {
    /// A send.
    Send,
    /// A send that had the peer invalidate a key.
    SendWithInvalidate,
    /// An RDMA write.
    Write,
    /// An RDMA read.
    Read,
    /// A fast registration.
    Register,
    /// A local invalidation.
    Invalidate,
    /// A receive.
    Receive,
    /// A receive of a message that invalidated this key.
    ReceiveWithInvalidate(u32),
    /// A receive that was used up by an RDMA write with this immediate data.
    ReceiveWithImmediate([u8; 4]),
}

/// The outcome of a work request.
pub struct Completion {
    /// The request that has completed.
    pub id: wr::WrId,
    /// The request's operation.
    pub kind: Kind,
    /// How the request has ended.
    pub status: Status,
    /// The hardware's own code for the status.
    pub vendor_error: u32,
    /// How many bytes were received or read.
    pub length: u32,
}

/// The array of `ib_wc` that a consumer has passed to `ib_poll_cq()`.
///
/// # Examples
///
/// ```
/// # use rdma::{cq::{Completion, Completions}, qp};
/// fn poll(room: &mut Completions, mut next: impl FnMut() -> Option<(qp::Handle, Completion)>) {
///     while !room.is_full() {
///         let Some((qp, completion)) = next() else { break };
///         room.push(&qp, completion);
///     }
/// }
/// ```
///
/// # Invariants
///
/// `first..end` is an array that the consumer has lent for polling the queue at `queue`, and `next`
/// is in it or is `end`.
pub struct Completions {
    pub(crate) first: *mut sys::ib_wc,
    pub(crate) next: *mut sys::ib_wc,
    pub(crate) end: *mut sys::ib_wc,
    pub(crate) queue: usize,
}

impl Completions {
    /// Whether there is no room left.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.next == self.end
    }

    /// Whether no completion has been delivered.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.next == self.first
    }

    /// Delivers a completion of `qp`.
    ///
    /// The completion is discarded if `qp` has been destroyed, or if the request does not complete
    /// on this queue. The array must not be full.
    #[inline(always)]
    pub fn push(&mut self, qp: &qp::Handle, completion: Completion) {
        const INVALIDATE: c_int = sys::IB_WC_WITH_INVALIDATE as c_int;
        const IMMEDIATE: c_int = sys::IB_WC_WITH_IMM as c_int;

        let due_here = qp.completes(completion.id.queue, self.queue);
        let qp = qp.0.ib_qp.address();
        if self.is_full() {
            return overflow();
        }
        if qp.is_null() || !due_here {
            return;
        }
        let (opcode, flags, extra) = match completion.kind {
            Kind::Send => (sys::IB_WC_SEND, 0, 0),
            Kind::SendWithInvalidate => (sys::IB_WC_SEND, INVALIDATE, 0),
            Kind::Write => (sys::IB_WC_RDMA_WRITE, 0, 0),
            Kind::Read => (sys::IB_WC_RDMA_READ, 0, 0),
            Kind::Register => (sys::IB_WC_REG_MR, 0, 0),
            Kind::Invalidate => (sys::IB_WC_LOCAL_INV, 0, 0),
            Kind::Receive => (sys::IB_WC_RECV, 0, 0),
            Kind::ReceiveWithInvalidate(key) => (sys::IB_WC_RECV, INVALIDATE, key),
            Kind::ReceiveWithImmediate(data) => {
                let data = u32::from_ne_bytes(data);
                (sys::IB_WC_RECV_RDMA_WITH_IMM, IMMEDIATE, data)
            }
        };
        let raw = self.next;
        // SAFETY: By the type's invariants `raw` is an element of the array, since it is not `end`.
        unsafe {
            (*raw).__bindgen_anon_1.wr_id = completion.id.id;
            (*raw).status = completion.status as u32;
            (*raw).opcode = opcode;
            (*raw).vendor_err = completion.vendor_error;
            (*raw).byte_len = completion.length;
            (*raw).qp = qp;
            (*raw).ex.invalidate_rkey = extra;
            (*raw).wc_flags = flags;
            self.next = raw.add(1);
        }
    }
}

#[cold]
fn overflow() {
    warn_on!(true);
}
