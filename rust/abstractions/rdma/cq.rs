// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

use super::{
    device,
    netlink::DriverDetails,
    object::Object,
    qp,
    udata::User,
    wr::WrId,
    Driver, //
};
use crate::gate::Gate;
use kernel::{
    error::from_result,
    prelude::*,
    sync::{
        atomic::{
            AtomicFlag,
            Full,
            Relaxed,
            Release, //
        },
        Arc, //
    }, //
};

/// What a consumer asks of a new queue.
pub struct Request {
    /// How many completions it must hold, from one to the device's `max_cqe`.
    pub entries: u32,
    /// The completion vector, which the device has.
    pub vector: u32,
    /// The way to the consumer, once the queue has been created.
    pub handle: Handle,
}

/// The driver's part of a completion queue.
pub trait CompletionQueue<D: Driver>: Send + Sync + Sized {
    /// Creates a queue for `user`, or for a consumer in the kernel.
    fn create(
        device: &Arc<D>,
        request: Request,
        user: Option<User<'_, D>>,
    ) -> impl PinInit<Self, Error>;

    /// How many completions the queue holds.
    fn entries(&self) -> u32;

    /// Takes the queue away from the hardware, just before it is dropped.
    fn destroy(self: Pin<&mut Self>);

    /// Moves completions to `completions`. Must not sleep.
    ///
    /// The consumer sees an error only if no completion was moved.
    fn poll(&self, completions: &mut Completions) -> Result;

    /// Has the hardware report the next completion, or the next solicited or failed one. Returns
    /// whether completions are waiting already. Must not sleep.
    fn arm(&self, solicited_only: bool) -> bool;

    /// Adds the driver's details to the queue's netlink description.
    fn describe(&self, _details: &mut DriverDetails) -> Result {
        Ok(())
    }
}

#[pin_data]
struct Shared {
    #[pin]
    gate: Gate<sys::ib_cq>,
    /// Userspace arms its queues without the kernel's knowledge.
    of_user: bool,
    armed: AtomicFlag,
}

/// The way to a queue's consumer. It may be used in any context, and does nothing before the
/// queue has been created or once it is being destroyed.
#[derive(Clone)]
pub struct Handle(Arc<Shared>);

impl Handle {
    /// Calls the completion handler. A consumer in the kernel gets one call each time it arms.
    pub fn notify(&self) {
        if !self.0.of_user && !self.0.armed.xchg(false, Full) {
            return;
        }
        // SAFETY: The gate keeps the queue. Its consumer has set the handler before arming it,
        // and calls of the handler are serialised as the verbs promise.
        self.0.gate.serialised(|raw| unsafe {
            if let Some(handler) = (*raw).comp_handler {
                handler(raw, (*raw).cq_context);
            }
        });
    }

    /// Raises `IB_EVENT_CQ_ERR`.
    pub fn report_error(&self) {
        // SAFETY: The gate keeps the queue, whose handler was set before it was created.
        self.0.gate.with(|raw| unsafe {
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
    LocalProtectionError = sys::IB_WC_LOC_PROT_ERR,
    Flushed = sys::IB_WC_WR_FLUSH_ERR,
    WindowBindError = sys::IB_WC_MW_BIND_ERR,
    LocalAccessError = sys::IB_WC_LOC_ACCESS_ERR,
    FatalError = sys::IB_WC_FATAL_ERR,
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
    /// Which request.
    pub id: WrId,
    /// What it was.
    pub kind: Kind,
    /// How it ended.
    pub status: Status,
    /// The hardware's own code for that.
    pub vendor_error: u32,
    /// How many bytes were received or read.
    pub length: u32,
}

/// A consumer's room for completions.
///
/// # Invariants
///
/// `first..end` is an array that the consumer has lent for polling the queue at `queue`, and `next`
/// is in it or is `end`.
pub struct Completions {
    first: *mut sys::ib_wc,
    next: *mut sys::ib_wc,
    end: *mut sys::ib_wc,
    queue: usize,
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
    /// It is discarded if there is no room, if `qp` has been destroyed, or if the request is not
    /// due on this queue.
    #[inline(always)]
    pub fn push(&mut self, qp: &qp::Handle, completion: Completion) {
        const INVALIDATE: c_int = sys::IB_WC_WITH_INVALIDATE as c_int;
        const IMMEDIATE: c_int = sys::IB_WC_WITH_IMM as c_int;

        let due_here = qp.completes(completion.id.queue, self.queue);
        let qp = qp.address();
        if self.is_full() || qp.is_null() || !due_here {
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

pub(super) type CqObject<D> = Object<sys::ib_cq, <D as Driver>::Cq, Handle>;

pub(super) const fn fill_ops<D: Driver>(ops: &mut sys::ib_device_ops) {
    ops.size_ib_cq = CqObject::<D>::SIZE;
    ops.create_cq = Some(create::<D>);
    ops.pre_destroy_cq = Some(silence::<D>);
    ops.destroy_cq = Some(destroy::<D>);
    ops.poll_cq = Some(poll::<D>);
    ops.fill_res_cq_entry = Some(describe::<D>);
}

/// # Safety
///
/// Only the core calls this, as `create_cq` of a device of `D`.
unsafe extern "C" fn create<D: Driver>(
    raw: *mut sys::ib_cq,
    wanted: *const sys::ib_cq_init_attr,
    command: *mut sys::uverbs_attr_bundle,
) -> c_int {
    // SAFETY: The core has set the device, whose limits are fixed by now, and lends `wanted`.
    // `command` is null or valid.
    let (device, max_entries, vectors, wanted, udata) = unsafe {
        let device = (*raw).device;
        (
            device::from_raw::<D>(device),
            (*device).attrs.max_cqe,
            (*device).num_comp_vectors.unsigned_abs(),
            &*wanted,
            sys::uverbs_driver_udata(command),
        )
    };

    from_result(|| {
        if wanted.flags != 0 {
            return Err(EOPNOTSUPP);
        }
        if !(1..=max_entries).contains(&wanted.cqe) || wanted.comp_vector >= vectors {
            return Err(EINVAL);
        }
        let shared = pin_init!(Shared {
            gate <- Gate::new(),
            of_user: !udata.is_null(),
            armed: AtomicFlag::new(false),
        });
        let handle = Handle(Arc::pin_init(shared, GFP_KERNEL)?);
        let request = Request {
            entries: wanted.cqe,
            vector: wanted.comp_vector,
            handle: handle.clone(),
        };

        // SAFETY: The core has allocated the size that it was told. `udata` is this operation's,
        // and `raw_try_init` initialises `slot` exactly if it succeeds. From then on the core
        // frees the queue only after `destroy`, which closes the gate.
        unsafe {
            CqObject::<D>::init(raw, handle, |slot, _, offers| {
                let user = User::new(udata, offers);
                pin_init::raw_try_init(slot, D::Cq::create(device, request, user))
            })?;
            let object = CqObject::<D>::borrow(raw);
            (*raw).cqe = object.data.entries().try_into().unwrap_or(c_int::MAX);
            object.extra.0.gate.open(raw);
        }
        Ok(0)
    })
}

/// Stops notifications before the core cancels the work that they start.
///
/// # Safety
///
/// Only the core calls this, as `pre_destroy_cq` of a device of `D`.
unsafe extern "C" fn silence<D: Driver>(raw: *mut sys::ib_cq) -> c_int {
    // SAFETY: The queue is live until `destroy`.
    unsafe { CqObject::<D>::borrow(raw) }.extra.0.gate.close();
    0
}

/// # Safety
///
/// Only the core calls this, as `destroy_cq` of a device of `D`.
unsafe extern "C" fn destroy<D: Driver>(raw: *mut sys::ib_cq, _: *mut sys::ib_udata) -> c_int {
    // SAFETY: The core destroys a queue once, after `create` has succeeded. Its only user by then
    // is a handler that is still running, and `silence` waits for that.
    unsafe {
        silence::<D>(raw);
        CqObject::<D>::finish(raw, D::Cq::destroy);
    }
    0
}

/// # Safety
///
/// Only the core calls this, as `poll_cq` of a device of `D`.
unsafe extern "C" fn poll<D: Driver>(
    raw: *mut sys::ib_cq,
    room: c_int,
    first: *mut sys::ib_wc,
) -> c_int {
    // INVARIANT: The consumer lends `room` elements at `first`.
    let mut completions = Completions {
        first,
        next: first,
        end: first.wrapping_add(room.try_into().unwrap_or(0)),
        queue: raw.addr(),
    };
    // SAFETY: A consumer polls only a live queue.
    let queue = unsafe { &CqObject::<D>::borrow(raw).data };
    let result = queue.poll(&mut completions);
    // SAFETY: By the invariants of `Completions`, `next` is in the array or just after it.
    let count = unsafe { completions.next.offset_from(first) };

    match result {
        Err(error) if count == 0 => error.to_errno(),
        _ => count.try_into().unwrap_or(room),
    }
}

/// # Safety
///
/// Only the core calls this, as `req_notify_cq` of a device of `D`.
pub(super) unsafe extern "C" fn arm<D: Driver>(raw: *mut sys::ib_cq, flags: c_uint) -> c_int {
    // SAFETY: A consumer arms only a live queue.
    let object = unsafe { CqObject::<D>::borrow(raw) };

    object.extra.0.armed.store(true, Release);
    let solicited_only = flags & sys::IB_CQ_SOLICITED_MASK == sys::IB_CQ_SOLICITED;
    let waiting = object.data.arm(solicited_only);
    (waiting && flags & sys::IB_CQ_REPORT_MISSED_EVENTS != 0).into()
}

/// # Safety
///
/// Only the core calls this, as `fill_res_cq_entry` of a device of `D`.
unsafe extern "C" fn describe<D: Driver>(
    message: *mut sys::sk_buff,
    raw: *mut sys::ib_cq,
) -> c_int {
    // SAFETY: The core keeps the queue live during the call, and lends the message.
    unsafe {
        let queue = &CqObject::<D>::borrow(raw).data;
        DriverDetails::fill(message, |details| queue.describe(details))
    }
}
