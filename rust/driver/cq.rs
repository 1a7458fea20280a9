// SPDX-License-Identifier: GPL-2.0

//! Completion queues.
//!
//! A user's library polls and arms its ring by itself; the kernel only wakes it. For consumers in
//! the kernel, see [`poll`].

mod details;
mod poll;

pub(crate) use poll::{Membership, Sink};

use crate::{
    context,
    device::Device,
    verbs::{lease::Lease, limits::MAX_COMPLETIONS},
};
use abstractions::{dma::DmaBuffer, xarray::Entry};
use abstractions::{new_spinlock_irq, sync::SpinLockIrq};
use cxgb4::{Doorbell, QueueKind};
use kernel::{new_work, prelude::*, sync::Arc, workqueue::Work};
use rdma::{
    cq::{CompletionQueue, Completions, Handle, Request},
    user::{Mapping, Udata, User},
    DriverDetails,
};
use t4::{
    abi::{self, ring_status},
    cqe,
    queue::MAX_RING,
    resource::{Ingress, Resource},
};

/// The size of a ring.
#[derive(Clone, Copy)]
struct Shape {
    /// What the consumer is promised.
    promised: u32,
    /// The entries of the ring, with the last one, which is its status.
    entries: u16,
    long_entries: bool,
}

impl Shape {
    fn new(wanted: u32, long_entries: bool) -> Result<Self> {
        const SPARE: u32 = MAX_RING - MAX_COMPLETIONS;
        const UNIT: u32 = 16;
        /// In a smaller ring, entries would have to be given back too often.
        const MIN_RING: u32 = 64;

        let needed = wanted.saturating_add(SPARE).checked_next_multiple_of(UNIT);
        let needed = needed.ok_or(EINVAL)?;
        // Entries are given back in batches, so the adapter needs more than the consumer does.
        let entries = needed.saturating_mul(2).clamp(MIN_RING, MAX_RING);
        Ok(Self {
            promised: needed.saturating_sub(SPARE),
            entries: entries.try_into()?,
            long_entries,
        })
    }

    /// The entries that completions go in.
    fn usable(&self) -> u16 {
        self.entries.saturating_sub(1)
    }

    fn bytes_of(&self, entries: u16) -> usize {
        let each = if self.long_entries {
            cqe::SIZE
        } else {
            cqe::SIZE / 2
        };
        usize::from(entries).saturating_mul(each)
    }
}

/// A completion queue, as its queue pairs share it.
#[pin_data]
pub(crate) struct Cq {
    pub(crate) id: u32,
    device: Arc<Device>,
    consumer: Handle,
    of_user: bool,
    vector: u32,
    shape: Shape,
    ring: Arc<DmaBuffer>,
    doorbell: Doorbell,
    #[pin]
    state: SpinLockIrq<poll::State>,
    #[pin]
    overrun: Work<Self>,
}

impl Cq {
    /// Has a user's library look for queue pairs that it has to flush.
    pub(crate) fn alert_user(&self) {
        let status = self.shape.bytes_of(self.shape.usable());
        (self.ring).write(status.saturating_add(ring_status::ERROR), 1u8);
        self.consumer.notify();
    }

    /// Notifies a consumer in the kernel that is waiting for that.
    pub(crate) fn wake_if_armed(&self) {
        if !self.of_user {
            self.consumer.notify();
        }
    }

    fn offer(&self, udata: &mut Udata<'_>) -> Result {
        let doorbell = (self.device.adapter).user_doorbell(self.id, QueueKind::Ingress)?;
        let response = abi::CqResponse {
            key: udata.offer(Mapping::Shared(self.ring.clone()))?,
            gts_key: udata.offer(Mapping::Io(doorbell, None))?,
            memsize: self.ring.len() as u64,
            cqid: self.id,
            size: self.shape.usable().into(),
            qid_mask: self.device.verbs.limits.page_mask,
            flags: match self.shape.long_entries {
                true => abi::CQ_LONG_ENTRIES,
                false => 0,
            },
        };
        udata.respond(&response)
    }
}

/// A completion queue, as its consumer owns it.
pub(crate) struct CqObject {
    pub(crate) cq: Arc<Cq>,
    /// `None` once it is being destroyed. The entry goes first, as the lease holds its index.
    live: Option<(Entry<Handle>, Lease)>,
}

impl CqObject {
    fn new(device: &Arc<Device>, request: Request, user: Option<User<'_, Device>>) -> Result<Self> {
        let of_user = user.is_some();
        let long = (user.as_ref()).is_none_or(|user| user.context.wants_long_entries(&user.udata));
        let shape = Shape::new(request.entries, long)?;
        let vectors = &device.adapter.info().ciq_ids;
        let notify = *vectors.get(request.vector as usize).ok_or(EINVAL)?;

        let id = context::queue_ids(device, user.as_ref()).cq()?;
        let memory = context::ring(device, shape.bytes_of(shape.entries), of_user)?;
        let held = Arc::new((id, memory), GFP_KERNEL)?;
        let (id, memory) = (held.0.get(), &held.1);

        let state = poll::State::new(shape.usable(), of_user)?;
        let doorbell = device.adapter.doorbell(id, QueueKind::Ingress)?;
        let cq = pin_init!(Cq {
            id,
            device: device.clone(),
            consumer: request.handle,
            of_user,
            vector: request.vector,
            shape,
            ring: memory.clone(),
            doorbell,
            state <- new_spinlock_irq!(state, "Cq::state"),
            overrun <- new_work!("Cq::overrun"),
        });
        let cq = Arc::pin_init(cq, GFP_KERNEL)?;
        if let Some(mut user) = user {
            cq.offer(&mut user.udata)?;
        }
        let consumer = Arc::new(cq.consumer.clone(), GFP_KERNEL)?;
        let entry = (device.verbs.cqs).insert(id as usize, consumer, GFP_KERNEL)?;

        // The firmware comes last, so that nothing can fail that would need it undone.
        let create = Resource::completion_queue(&Ingress {
            id,
            entries: shape.entries,
            long_entries: shape.long_entries,
            address: memory.address(),
            notify,
        });
        let reset = Resource::reset_completion_queue(id);
        let live = Some((entry, Lease::new(device, create, reset, held.clone())?));
        Ok(Self { cq, live })
    }
}

#[vtable]
impl CompletionQueue<Device> for CqObject {
    fn create(
        device: &Arc<Device>,
        request: Request,
        user: Option<User<'_, Device>>,
    ) -> impl PinInit<Self, Error> {
        Self::new(device, request, user)
    }

    fn entries(&self) -> u32 {
        self.cq.shape.promised
    }

    fn destroy(mut self: Pin<&mut Self>) {
        if let Some((entry, lease)) = self.live.take() {
            drop(entry);
            lease.release(&self.cq.device);
        }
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
