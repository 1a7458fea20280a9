// SPDX-License-Identifier: GPL-2.0

//! A software RDMA device for consumers in the kernel. Each queue pair receives what it sends.
//!
//! Everything happens in the consumer's call, under the QP's spinlock and then a CQ's.

#![forbid(unsafe_code)]

use abstractions::{
    compat::errors::EOPNOTSUPP,
    new_lock,
    sync::SpinLockIrq, //
};
use core::{
    mem,
    num::NonZeroU16, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            ordering::Relaxed,
            Atomic, //
        },
        Arc, //
    }, //
};
use rdma::{
    cq::{
        self,
        Kind,
        Status, //
    },
    driver,
    qp::{
        self,
        State, //
    },
    software::Inbox,
    wr::{
        Chain,
        Front,
        Operation,
        ReceiveRequest,
        SendRequest,
        Sge,
        WrId, //
    },
    Unsupported, //
};

module! {
    type: Sample,
    name: "rust_rdma",
    description: "Rust RDMA device sample",
    license: "GPL",
}

/// The device has no users but the kernel.
type User<'a> = rdma::user::User<'a, Unsupported>;

const GUID: [u8; 8] = [2, 0, 0, 0, 0, 0, 0, 1];
/// The lkey of the one region, which covers all memory.
const LKEY: u32 = 1;
const MAX_ENTRIES: u32 = 1024;
const MAX_SEND_BUFFERS: u32 = 16;

struct Sample {
    _registration: rdma::Registration<Device>,
}

impl kernel::Module for Sample {
    fn init(module: &'static ThisModule) -> Result<Self> {
        let next_qp = Atomic::new(2);
        let device = Arc::new(Device { next_qp }, GFP_KERNEL)?;
        let description = rdma::Description {
            module,
            name: c"rust_rdma%d",
            node_description: c"Rust RDMA device sample",
            node_guid: GUID,
            parent: None,
            completion_vectors: NonZeroU16::MIN,
            local_dma_lkey: 0,
        };
        Ok(Self {
            _registration: rdma::Registration::new(device, &description)?,
        })
    }
}

struct Device {
    /// The core takes 0 and 1 for management queue pairs.
    next_qp: Atomic<u64>,
}

impl rdma::Objects for Device {
    type Context = Unsupported;
    type Pd = Pd;
    type Cq = Cq;
    type Qp = Qp;
    type Srq = Unsupported;
    type Mr = Mr;
}

#[vtable]
impl rdma::Driver for Device {
    fn attributes(&self) -> driver::DeviceAttributes {
        driver::DeviceAttributes {
            sys_image_guid: GUID,
            max_qp_wr: MAX_ENTRIES,
            max_cqe: MAX_ENTRIES,
            max_send_sge: MAX_SEND_BUFFERS,
            max_recv_sge: 1,
            ..Default::default()
        }
    }

    fn port_attributes(&self, _port: usize) -> Result<driver::PortAttributes> {
        Ok(driver::PortAttributes {
            max_message_size: u32::MAX,
            ..Default::default()
        })
    }

    fn gid(&self, _port: usize) -> Result<[u8; 16]> {
        Ok((0xfe80 << 112 | u128::from(u64::from_be_bytes(GUID))).to_be_bytes())
    }
}

struct Pd;

impl rdma::pd::ProtectionDomain<Device> for Pd {
    fn create(_: &Arc<Device>, _: Option<User<'_>>) -> Result<Self> {
        Ok(Self)
    }
}

struct Mr;

#[vtable]
impl rdma::mr::MemoryRegion<Device> for Mr {
    fn for_dma(_: &Pd, access: rdma::Access) -> Result<Self> {
        if access.remote_read() || access.remote_write() {
            return Err(EOPNOTSUPP);
        }
        Ok(Self)
    }

    fn lkey(&self) -> u32 {
        LKEY
    }

    /// No peer can access the region, so it needs no rkey.
    fn rkey(&self) -> u32 {
        0
    }
}

fn has_valid_lkeys(buffers: &[Sge]) -> bool {
    buffers.iter().all(|buffer| buffer.key() == LKEY)
}

struct Cqe {
    qp: qp::Handle,
    completion: cq::Completion,
}

#[derive(Clone)]
struct Cq {
    consumer: cq::Handle,
    entries: u32,
    /// The completions that have not been polled, the oldest first.
    done: Arc<SpinLockIrq<KVec<Cqe>>>,
}

#[vtable]
impl cq::CompletionQueue<Device> for Cq {
    fn create(_: &Arc<Device>, request: cq::Request, _: Option<User<'_>>) -> Result<Self> {
        let done = KVec::with_capacity(request.entries as usize, GFP_KERNEL)?;
        Ok(Self {
            consumer: request.handle,
            entries: request.entries,
            done: Arc::pin_init(new_lock!(done, "Cq::done"), GFP_KERNEL)?,
        })
    }

    fn entries(&self) -> u32 {
        self.entries
    }

    fn poll(&self, completions: &mut cq::Completions) -> Result {
        let mut done = self.done.lock();
        while !completions.is_full() {
            let Ok(Cqe { qp, completion }) = done.remove(0) else {
                break;
            };
            completions.push(&qp, completion);
        }
        Ok(())
    }

    /// Any completion notifies, solicited or not.
    fn arm(&self, _: cq::Notify) -> bool {
        !self.done.lock().is_empty()
    }
}

/// The calls that a CQ's consumer is to get once the QP's lock has been released.
#[derive(Default)]
struct PendingEvents {
    completed: bool,
    overflowed: bool,
}

impl PendingEvents {
    fn deliver(self, cq: &Cq) {
        if self.overflowed {
            cq.consumer.report_error();
        }
        if self.completed {
            cq.consumer.notify();
        }
    }
}

struct Queues {
    state: State,
    /// The posted receives, the oldest first. Sends finish as they are posted, and need no queue.
    receives: KVec<Inbox>,
    send_events: PendingEvents,
    receive_events: PendingEvents,
}

struct Qp {
    consumer: qp::Handle,
    number: u32,
    capacity: qp::Capacity,
    signal_all: bool,
    send_cq: Cq,
    receive_cq: Cq,
    queues: Pin<KBox<SpinLockIrq<Queues>>>,
}

impl Qp {
    /// Calls `f` under the lock. The consumer's handlers are called afterwards, because they may
    /// post again.
    fn locked(&self, f: impl FnOnce(&mut Queues) -> Result) -> Result {
        let mut queues = self.queues.lock();
        let result = f(&mut queues);
        while queues.state == State::Error {
            let Ok(inbox) = queues.receives.remove(0) else {
                break;
            };
            let id = inbox.into_id();
            self.complete(&mut queues, id, Kind::Receive, Status::Flushed, 0);
        }
        let send_events = mem::take(&mut queues.send_events);
        let receive_events = mem::take(&mut queues.receive_events);
        drop(queues);
        send_events.deliver(&self.send_cq);
        receive_events.deliver(&self.receive_cq);
        result
    }

    fn complete(&self, queues: &mut Queues, id: WrId, kind: Kind, status: Status, length: u32) {
        let (cq, events) = match kind {
            Kind::Receive => (&self.receive_cq, &mut queues.receive_events),
            _ => (&self.send_cq, &mut queues.send_events),
        };
        let completion = cq::Completion {
            id,
            kind,
            status,
            vendor_error: 0,
            length,
        };
        let qp = self.consumer.clone();
        match cq.done.lock().push_within_capacity(Cqe { qp, completion }) {
            Ok(()) => events.completed = true,
            Err(_) => events.overflowed = true,
        }
    }

    /// Moves a message to the oldest receive, and returns how the send has ended.
    fn deliver(&self, queues: &mut Queues, send: &Front<'_, SendRequest<Device>>) -> Status {
        if send.inline_data().is_none() && !has_valid_lkeys(send.buffers()) {
            return Status::LocalProtectionError;
        }
        let Ok(mut inbox) = queues.receives.remove(0) else {
            return Status::RnrRetriesExceeded;
        };
        let (sent, received, length) = match inbox.fill(&self.consumer, send) {
            Ok(length) => (Status::Success, Status::Success, length),
            Err(_) => (Status::RemoteInvalidRequest, Status::LocalLengthError, 0),
        };
        self.complete(queues, inbox.into_id(), Kind::Receive, received, length);
        sent
    }
}

#[vtable]
impl qp::QueuePair<Device> for Qp {
    fn create(
        device: &Arc<Device>,
        request: qp::Request<'_, Device>,
        _: Option<User<'_>>,
    ) -> Result<Self> {
        let wanted = request.capacity;
        if wanted.max_send_wr.max(wanted.max_recv_wr) > MAX_ENTRIES
            || wanted.max_send_sge > MAX_SEND_BUFFERS
            || wanted.max_recv_sge > 1
        {
            return Err(EINVAL);
        }
        let queues = Queues {
            state: State::Reset,
            receives: KVec::with_capacity(wanted.max_recv_wr as usize, GFP_KERNEL)?,
            send_events: PendingEvents::default(),
            receive_events: PendingEvents::default(),
        };
        Ok(Self {
            consumer: request.handle,
            number: device.next_qp.fetch_add(1, Relaxed).try_into()?,
            capacity: wanted,
            signal_all: request.signal_all,
            send_cq: request.send_cq.clone(),
            receive_cq: request.receive_cq.clone(),
            queues: KBox::pin_init(new_lock!(queues, "Qp::queues"), GFP_KERNEL)?,
        })
    }

    fn attributes(&self) -> qp::Attributes {
        qp::Attributes {
            number: self.number,
            state: self.queues.lock().state,
            capacity: self.capacity,
            signal_all: self.signal_all,
            ..Default::default()
        }
    }

    fn modify(&self, change: qp::Change) -> Result {
        self.locked(|queues| {
            queues.state = match (queues.state, change.state.unwrap_or(queues.state)) {
                (State::Reset, next @ State::Init)
                | (State::Init, next @ State::ReadyToReceive)
                | (State::ReadyToReceive, next @ State::ReadyToSend)
                | (_, next @ State::Error) => next,
                (now, next) if now == next => now,
                _ => return Err(EINVAL),
            };
            Ok(())
        })
    }

    fn post_send(&self, requests: &mut Chain<SendRequest<Device>>) -> Result {
        self.locked(|queues| {
            while let Some(send) = requests.front() {
                let status = match (queues.state, send.operation()) {
                    (State::Error, _) => Status::Flushed,
                    (State::ReadyToSend, Operation::Send { invalidate: None }) => {
                        self.deliver(queues, &send)
                    }
                    _ => return Err(EINVAL),
                };
                let failed = status != Status::Success;
                let signalled = send.signalled();
                let id = send.accept();
                if failed {
                    queues.state = State::Error;
                }
                if failed || signalled || self.signal_all {
                    self.complete(queues, id, Kind::Send, status, 0);
                }
            }
            Ok(())
        })
    }

    fn post_receive(&self, requests: &mut Chain<ReceiveRequest>) -> Result {
        self.locked(|queues| {
            while let Some(receive) = requests.front() {
                if queues.state == State::Error {
                    self.complete(queues, receive.accept(), Kind::Receive, Status::Flushed, 0);
                } else if queues.state == State::Reset || !has_valid_lkeys(receive.buffers()) {
                    return Err(EINVAL);
                } else if queues.receives.len() == queues.receives.capacity() {
                    return Err(ENOMEM);
                } else {
                    (queues.receives).push_within_capacity(Inbox::accept(receive)?)?;
                }
            }
            Ok(())
        })
    }
}
