// SPDX-License-Identifier: GPL-2.0

//! Completion queues.
//!
//! A user's library polls and arms its ring by itself; the kernel only wakes it. For consumers in
//! the kernel, see [`poll`].

mod backlog;
mod details;
mod poll;
mod table;

pub(crate) use poll::{
    Completer,
    Member,
    Membership,
    Sink, //
};
pub(crate) use table::Cqs;

use crate::hw::{
    context,
    fw_queue::FwQueue,
    limits::MAX_CQE,
    Hw, //
};
use abstractions::{
    dma::DmaBuffer,
    new_lock,
    rcu::{
        RcuArc,
        WithRcuHead, //
    },
    sync::SpinLockIrq,
    xarray::Entry, //
};
use iwarp::qp::Owner;
use kernel::{
    new_work,
    prelude::*,
    sync::Arc,
    warn_on,
    workqueue::Work, //
};
use rdma::{
    cq::Handle,
    user::{
        Mapping,
        Udata, //
    }, //
};
use t4::{
    abi,
    cqe::T4Cqe,
    fw_wr::{
        FwRiRes,
        IngressQueue, //
    },
    queue::{
        status_page,
        MAX_RING, //
    }, //
};

/// The size of a ring.
#[derive(Clone, Copy)]
struct CqSize {
    /// What the consumer is promised.
    max_cqe: u32,
    /// The entries of the ring, with the last one, which is its status.
    entries: u16,
    /// The entries that completions go in.
    usable: u16,
    cqe_64b: bool,
}

impl CqSize {
    fn new(wanted: u32, cqe_64b: bool) -> Result<Self> {
        const SPARE: u32 = MAX_RING - MAX_CQE;
        const UNIT: u32 = 16;
        /// In a smaller ring, entries would have to be given back too often.
        const MIN_RING: u32 = 64;

        let layout = || {
            let needed = wanted.checked_add(SPARE)?.checked_next_multiple_of(UNIT)?;
            // Entries are given back in batches, so the adapter needs more than the consumer does.
            let entries = u16::try_from(needed.checked_mul(2)?.clamp(MIN_RING, MAX_RING)).ok()?;
            Some(Self {
                max_cqe: needed.checked_sub(SPARE)?,
                entries,
                usable: entries.checked_sub(1)?,
                cqe_64b,
            })
        };
        layout().ok_or(EINVAL)
    }

    fn bytes_of(&self, entries: u16) -> usize {
        let each = if self.cqe_64b {
            size_of::<T4Cqe>()
        } else {
            size_of::<T4Cqe>() / 2
        };
        usize::from(entries).wrapping_mul(each)
    }
}

/// A completion queue, as its queue pairs share it.
#[pin_data]
pub(crate) struct Cq<M: Member> {
    pub(crate) id: u32,
    hw: Arc<Hw>,
    consumer: Handle,
    of_user: bool,
    vector: u32,
    size: CqSize,
    ring: Arc<DmaBuffer>,
    doorbell: cxgb4::Doorbell,
    #[pin]
    state: SpinLockIrq<poll::PollState<M>>,
    #[pin]
    overrun: Work<Self>,
}

impl<M: Member> Cq<M> {
    /// Has a user's library look, at its next poll, for queue pairs that it has to flush.
    pub(crate) fn set_error_flag(&self) {
        let flag = self
            .size
            .bytes_of(self.size.usable)
            .wrapping_add(status_page::QP_ERR);
        warn_on!(self.ring.write(flag, 1u8).is_none());
    }

    /// Raises a completion event for a user, whose library has a flush to do.
    pub(crate) fn wake_user(&self) {
        self.consumer.notify();
    }

    /// Notifies a consumer in the kernel that is waiting for that.
    pub(crate) fn wake_if_armed(&self) {
        if !self.of_user {
            self.consumer.notify();
        }
    }

    fn offer_to_user(&self, udata: &mut Udata<'_>) -> Result {
        let doorbell = self
            .hw
            .adapter
            .user_doorbell(self.id, cxgb4::QueueKind::Ingress)?;
        let response = abi::CreateCqResp {
            key: udata.offer(Mapping::Shared(self.ring.clone()))?,
            gts_key: udata.offer(Mapping::Io {
                range: doorbell,
                owner: None,
            })?,
            memsize: self.ring.len() as u64,
            cqid: self.id,
            size: self.size.usable.into(),
            qid_mask: self.hw.limits.qid_mask,
            flags: if self.size.cqe_64b {
                abi::C4IW_64B_CQE
            } else {
                0
            },
        };
        udata.respond(&response)
    }
}

/// A completion queue, as its consumer owns it.
pub(crate) struct CqObject<M: Member> {
    pub(crate) cq: Arc<Cq<M>>,
    entry: Entry<RcuArc<WithRcuHead<Handle>>>,
    pub(crate) queue: FwQueue,
}

impl<M: Member> CqObject<M> {
    pub(crate) fn new(
        hw: &Arc<Hw>,
        cqs: &Cqs,
        request: rdma::cq::Request,
        user: Option<context::User<'_>>,
    ) -> Result<Self> {
        let owner = context::owner(user.as_ref());
        let cqe_64b = user
            .as_ref()
            .is_none_or(|user| user.context.wants_64b_cqes(&user.udata));
        let size = CqSize::new(request.entries, cqe_64b)?;
        let vectors = &hw.adapter.info().ciq_ids;
        let notify = *vectors.get(request.vector as usize).ok_or(EINVAL)?;

        let id = context::queue_ids(hw, user.as_ref()).cq()?;
        let memory = context::allocate_ring(hw, size.bytes_of(size.entries), owner)?;
        let held = Arc::new((id, memory), GFP_KERNEL)?;
        let id = held.0.get();
        let memory = &held.1;

        let state = poll::PollState::new(size.usable, owner)?;
        let doorbell = hw.adapter.doorbell(id, cxgb4::QueueKind::Ingress)?;
        let cq = pin_init!(Cq {
            id,
            hw: hw.clone(),
            consumer: request.handle,
            of_user: owner == Owner::User,
            vector: request.vector,
            size,
            ring: memory.clone(),
            doorbell,
            state <- new_lock!(state, "Cq::state"),
            overrun <- new_work!("Cq::overrun"),
        });
        let cq = Arc::pin_init(cq, GFP_KERNEL)?;
        if let Some(mut user) = user {
            cq.offer_to_user(&mut user.udata)?;
        }
        let entry = cqs.insert(id, cq.consumer.clone())?;

        // The firmware comes last, so that nothing can fail that would need it undone.
        let create = FwRiRes::write_cq(&IngressQueue {
            iqid: id,
            iqsize: size.entries,
            cqe_64b: size.cqe_64b,
            iqaddr: memory.address(),
            iqandstindex: notify,
        });
        let reset = FwRiRes::reset_cq(id);
        let queue = FwQueue::new(hw, create, reset, held.clone())?;
        Ok(Self { cq, entry, queue })
    }

    /// How many completions the consumer can count on.
    pub(crate) fn entries(&self) -> u32 {
        self.cq.size.max_cqe
    }

    pub(crate) fn release(self) {
        // It goes first, as the queue holds its index.
        drop(self.entry);
        self.queue.release(&self.cq.hw);
    }
}
