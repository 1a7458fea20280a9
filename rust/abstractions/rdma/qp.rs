// SPDX-License-Identifier: GPL-2.0

//! Queue pairs of the reliable, connected kind.

use super::{
    cq::CqObject,
    device,
    netlink::DriverDetails,
    object::Object,
    pd::PdObject,
    srq::SrqObject,
    udata::User,
    wr::{
        Chain,
        QueueId,
        ReceiveRequest,
        SendRequest, //
    },
    Driver, //
};
use crate::gate::Gate;
use kernel::{
    error::from_result,
    prelude::*,
    sync::Arc, //
};

/// The sizes of a queue pair. The fields are those of `struct ib_qp_cap`.
#[derive(Clone, Copy)]
#[expect(missing_docs)]
pub struct Capacity {
    pub max_send_wr: u32,
    pub max_recv_wr: u32,
    pub max_send_sge: u32,
    pub max_recv_sge: u32,
    pub max_inline_data: u32,
}

impl Capacity {
    fn load(raw: &sys::ib_qp_cap) -> Self {
        Self {
            max_send_wr: raw.max_send_wr,
            max_recv_wr: raw.max_recv_wr,
            max_send_sge: raw.max_send_sge,
            max_recv_sge: raw.max_recv_sge,
            max_inline_data: raw.max_inline_data,
        }
    }

    fn store(self, raw: &mut sys::ib_qp_cap) {
        raw.max_send_wr = self.max_send_wr;
        raw.max_recv_wr = self.max_recv_wr;
        raw.max_send_sge = self.max_send_sge;
        raw.max_recv_sge = self.max_recv_sge;
        raw.max_inline_data = self.max_inline_data;
    }
}

/// The state of a queue pair. The values are those of `enum ib_qp_state`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
#[expect(missing_docs)]
pub enum State {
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
pub struct Request<'a, D: Driver> {
    /// Its protection domain.
    pub pd: &'a D::Pd,
    /// Where its send queue completes.
    pub send_cq: &'a D::Cq,
    /// Where its receives complete.
    pub receive_cq: &'a D::Cq,
    /// What it receives from, in place of a queue of its own.
    pub srq: Option<&'a D::Srq>,
    /// The least that it must hold.
    pub capacity: Capacity,
    /// Every request counts as signalled.
    pub signal_all: bool,
    /// The way to the consumer, once the queue pair has been created.
    pub handle: Handle,
}

/// What a consumer wants changed, of the attributes that mean something without a path.
pub struct Change {
    /// The next state.
    pub state: Option<State>,
    /// What a peer may do.
    pub access: Option<super::mr::Access>,
    /// The send queue's packet sequence number.
    pub send_psn: Option<u32>,
    /// The receive queue's packet sequence number.
    pub receive_psn: Option<u32>,
}

/// What a queue pair tells about itself.
pub struct Attributes {
    /// Its number, unique on the device.
    pub number: u32,
    /// Its state.
    pub state: State,
    /// What it holds.
    pub capacity: Capacity,
    /// Every request counts as signalled.
    pub signal_all: bool,
}

/// The driver's part of a queue pair.
pub trait QueuePair<D: Driver>: Send + Sync + Sized {
    /// Creates a queue pair for `user`, or for a consumer in the kernel.
    fn create(
        device: &Arc<D>,
        request: Request<'_, D>,
        user: Option<User<'_, D>>,
    ) -> impl PinInit<Self, Error>;

    /// Finds a queue pair by its number, for the connection manager. Must not sleep.
    fn find(device: &D, number: u32) -> Option<Handle>;

    /// Begins the destruction: ends the connection, or the attempt to make one.
    ///
    /// [`Self::destroy`] follows when the connection manager has heard of that end and has let go.
    fn disconnect(&self);

    /// Takes the queue pair away from the hardware, just before it is dropped.
    fn destroy(self: Pin<&mut Self>);

    /// Describes the queue pair.
    fn attributes(&self) -> Attributes;

    /// Changes the queue pair.
    fn modify(&self, change: Change) -> Result;

    /// Accepts all of `requests`, or says why not the first that is left. Must not sleep.
    fn post_send(&self, requests: &mut Chain<SendRequest<D>>) -> Result;

    /// Accepts all of `requests`, or says why not the first that is left. Must not sleep.
    fn post_receive(&self, requests: &mut Chain<ReceiveRequest>) -> Result;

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

/// A queue of requests, and the address of the completion queue that they are due on.
#[derive(Clone, Copy, PartialEq)]
struct Source(QueueId, usize);

#[pin_data]
struct Shared {
    #[pin]
    gate: Gate<sys::ib_qp>,
    sends: Source,
    receives: Source,
}

/// The way to a queue pair's consumer. It may be used in any context, and does nothing before the
/// queue pair has been created or once it is being destroyed.
#[derive(Clone)]
pub struct Handle(Arc<Shared>);

impl Handle {
    /// Raises an event.
    pub fn report(&self, event: Event) {
        // SAFETY: The gate keeps the queue pair, whose handler was set before it was created.
        self.0.gate.with(|raw| unsafe {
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

    #[inline]
    pub(super) fn address(&self) -> *mut sys::ib_qp {
        self.0.gate.address()
    }

    /// Whether the queue pair takes requests from `queue` and completes them on `cq`.
    ///
    /// The address is that of one completion queue only as long as the queue pair is live.
    #[inline]
    pub(super) fn completes(&self, queue: QueueId, cq: usize) -> bool {
        self.0.sends == Source(queue, cq) || self.0.receives == Source(queue, cq)
    }
}

type QpObject<D> = Object<sys::ib_qp, <D as Driver>::Qp, Handle>;

pub(super) const fn fill_ops<D: Driver>(ops: &mut sys::ib_device_ops) {
    ops.size_ib_qp = QpObject::<D>::SIZE;
    ops.create_qp = Some(create::<D>);
    ops.destroy_qp = Some(destroy::<D>);
    ops.modify_qp = Some(modify::<D>);
    ops.query_qp = Some(query::<D>);
    ops.post_send = Some(post_send::<D>);
    ops.post_recv = Some(post_receive::<D>);
    ops.fill_res_qp_entry = Some(describe::<D>);
    ops.iw_get_qp = Some(find_and_hold::<D>);
    ops.iw_add_ref = Some(already_held);
    ops.iw_rem_ref = Some(let_go::<D>);
}

/// # Safety
///
/// `pd` and the queues that `wanted` names belong to a device of `D`, and are live during `'a`.
unsafe fn request<'a, D: Driver>(
    pd: *mut sys::ib_pd,
    wanted: &sys::ib_qp_init_attr,
) -> Result<Request<'a, D>> {
    if wanted.qp_type != sys::IB_QPT_RC || wanted.create_flags != 0 {
        return Err(EOPNOTSUPP);
    }
    if pd.is_null() || wanted.send_cq.is_null() || wanted.recv_cq.is_null() {
        return Err(EINVAL);
    }
    // SAFETY: By the safety requirements.
    let srq = (!wanted.srq.is_null()).then(|| unsafe { SrqObject::<D>::borrow(wanted.srq) });
    let receives = srq.map_or_else(QueueId::new, |srq| srq.extra.queue);
    let shared = pin_init!(Shared {
        gate <- Gate::new(),
        sends: Source(QueueId::new(), wanted.send_cq.addr()),
        receives: Source(receives, wanted.recv_cq.addr()),
    });
    let handle = Handle(Arc::pin_init(shared, GFP_KERNEL)?);

    // SAFETY: By the safety requirements; none of these is null.
    Ok(unsafe {
        Request {
            pd: &PdObject::<D>::borrow(pd).data,
            send_cq: &CqObject::<D>::borrow(wanted.send_cq).data,
            receive_cq: &CqObject::<D>::borrow(wanted.recv_cq).data,
            srq: srq.map(|srq| &srq.data),
            capacity: Capacity::load(&wanted.cap),
            signal_all: wanted.sq_sig_type == sys::IB_SIGNAL_ALL_WR,
            handle,
        }
    })
}

/// # Safety
///
/// Only the core calls this, as `create_qp` of a device of `D`.
unsafe extern "C" fn create<D: Driver>(
    raw: *mut sys::ib_qp,
    wanted: *mut sys::ib_qp_init_attr,
    udata: *mut sys::ib_udata,
) -> c_int {
    // SAFETY: The core has allocated the size that it was told, has set the device, lends `wanted`
    // and keeps the objects that both name. `udata` is this operation's, and `raw_try_init`
    // initialises `slot` exactly if it succeeds. From then on the core frees the queue pair only
    // after `destroy`, which closes the gate.
    from_result(|| unsafe {
        let device = device::from_raw::<D>((*raw).device);
        let request = request::<D>((*raw).pd, &*wanted)?;

        QpObject::<D>::init(raw, request.handle.clone(), |slot, _, offers| {
            let user = User::new(udata, offers);
            pin_init::raw_try_init(slot, D::Qp::create(device, request, user))
        })?;
        let object = QpObject::<D>::borrow(raw);
        let attributes = object.data.attributes();
        (*raw).qp_num = attributes.number;
        attributes.capacity.store(&mut (*wanted).cap);
        object.extra.0.gate.open(raw);
        Ok(0)
    })
}

/// # Safety
///
/// Only the core calls this, as `destroy_qp` of a device of `D`.
unsafe extern "C" fn destroy<D: Driver>(raw: *mut sys::ib_qp, _: *mut sys::ib_udata) -> c_int {
    // SAFETY: The core destroys a queue pair once, after `create` has succeeded. Its only users by
    // then are the connection manager and running handlers, and closing the gate waits for those.
    unsafe {
        let object = QpObject::<D>::borrow(raw);
        object.data.disconnect();
        object.extra.0.gate.close();
        QpObject::<D>::finish(raw, D::Qp::destroy);
    }
    0
}

/// # Safety
///
/// Only the core calls this, as `modify_qp` of a device of `D`.
unsafe extern "C" fn modify<D: Driver>(
    raw: *mut sys::ib_qp,
    wanted: *mut sys::ib_qp_attr,
    mask: c_int,
    _udata: *mut sys::ib_udata,
) -> c_int {
    /// `IB_QP_ATTR_STANDARD_BITS`: all up to and including `IB_QP_DEST_QPN`.
    const STANDARD: u32 = (sys::IB_QP_DEST_QPN << 1) - 1;

    let has = |bits: u32| mask as u32 & bits != 0;
    from_result(|| {
        if has(!STANDARD) {
            return Err(EOPNOTSUPP);
        }
        // SAFETY: The queue pair is live, and the fields of `wanted` that `mask` names are set.
        let (qp, change) = unsafe {
            let state = has(sys::IB_QP_STATE).then(|| (*wanted).qp_state.try_into());
            let access = has(sys::IB_QP_ACCESS_FLAGS).then(|| (*wanted).qp_access_flags);
            let change = Change {
                state: state.transpose()?,
                access: access.map(super::mr::Access),
                send_psn: has(sys::IB_QP_SQ_PSN).then(|| (*wanted).sq_psn),
                receive_psn: has(sys::IB_QP_RQ_PSN).then(|| (*wanted).rq_psn),
            };
            (&QpObject::<D>::borrow(raw).data, change)
        };
        qp.modify(change).map(|()| 0)
    })
}

/// # Safety
///
/// Only the core calls this, as `query_qp` of a device of `D`.
unsafe extern "C" fn query<D: Driver>(
    raw: *mut sys::ib_qp,
    current: *mut sys::ib_qp_attr,
    _mask: c_int,
    initial: *mut sys::ib_qp_init_attr,
) -> c_int {
    // SAFETY: The queue pair is live. The caller lends both structures, for which all zeroes is
    // a valid value.
    let (attributes, current, initial) = unsafe {
        current.write_bytes(0, 1);
        initial.write_bytes(0, 1);
        let attributes = QpObject::<D>::borrow(raw).data.attributes();
        (attributes, &mut *current, &mut *initial)
    };
    current.qp_state = attributes.state as u32;
    current.cur_qp_state = attributes.state as u32;
    attributes.capacity.store(&mut initial.cap);
    initial.sq_sig_type = match attributes.signal_all {
        true => sys::IB_SIGNAL_ALL_WR,
        false => sys::IB_SIGNAL_REQ_WR,
    };
    0
}

/// # Safety
///
/// Only the core calls this, as `post_send` of a device of `D`.
unsafe extern "C" fn post_send<D: Driver>(
    raw: *mut sys::ib_qp,
    first: *const sys::ib_send_wr,
    rejected: *mut *const sys::ib_send_wr,
) -> c_int {
    // SAFETY: A consumer posts only to a live queue pair, and the arguments are this operation's.
    unsafe {
        let qp = QpObject::<D>::borrow(raw);
        let Source(queue, _) = qp.extra.0.sends;
        Chain::post(first, rejected, queue, |chain| qp.data.post_send(chain))
    }
}

/// # Safety
///
/// Only the core calls this, as `post_recv` of a device of `D`.
unsafe extern "C" fn post_receive<D: Driver>(
    raw: *mut sys::ib_qp,
    first: *const sys::ib_recv_wr,
    rejected: *mut *const sys::ib_recv_wr,
) -> c_int {
    // SAFETY: A consumer posts only to a live queue pair, and the arguments are this operation's.
    unsafe {
        let qp = QpObject::<D>::borrow(raw);
        let Source(queue, _) = qp.extra.0.receives;
        // Such a request could complete on any other queue pair of the shared queue.
        if !(*raw).srq.is_null() {
            rejected.write(first);
            return EINVAL.to_errno();
        }
        Chain::post(first, rejected, queue, |chain| qp.data.post_receive(chain))
    }
}

/// # Safety
///
/// Only the core calls this, as `fill_res_qp_entry` of a device of `D`.
unsafe extern "C" fn describe<D: Driver>(
    message: *mut sys::sk_buff,
    raw: *mut sys::ib_qp,
) -> c_int {
    // SAFETY: The core keeps the queue pair live during the call, and lends the message.
    unsafe {
        let qp = &QpObject::<D>::borrow(raw).data;
        DriverDetails::fill(message, |details| qp.describe(details))
    }
}

/// The connection manager follows each successful `iw_get_qp` with `iw_add_ref`. The reference is
/// taken here already, since the queue pair could be destroyed between the two.
///
/// # Safety
///
/// Only the core calls this, as `iw_get_qp` of a device of `D`.
unsafe extern "C" fn find_and_hold<D: Driver>(
    device: *mut sys::ib_device,
    number: c_int,
) -> *mut sys::ib_qp {
    // SAFETY: The device is one of `D`.
    let driver = unsafe { device::from_raw::<D>(device) };
    let held = || {
        let handle = D::Qp::find(driver, number.try_into().ok()?)?;
        let raw = handle.0.gate.enter()?;
        // SAFETY: We are inside the gate. Only a queue pair of this device is sure to be one that
        // `let_go::<D>` can be given, so for any other we leave again.
        unsafe {
            if (*raw).device != device {
                handle.0.gate.leave();
                return None;
            }
        }
        Some(raw)
    };
    held().unwrap_or(core::ptr::null_mut())
}

extern "C" fn already_held(_raw: *mut sys::ib_qp) {}

/// # Safety
///
/// Only the core calls this, as `iw_rem_ref` of a device of `D`.
unsafe extern "C" fn let_go<D: Driver>(raw: *mut sys::ib_qp) {
    // SAFETY: The call pairs with a `find_and_hold`, which keeps the queue pair live until the
    // gate is left. The clone keeps the gate itself beyond that.
    unsafe {
        let handle = QpObject::<D>::borrow(raw).extra.clone();
        handle.0.gate.leave();
    }
}
