// SPDX-License-Identifier: GPL-2.0

//! Completion queues.
//!
//! This file creates and destroys them, in a verb's task. libcxgb4 polls and arms a user's CQ by
//! itself, and the kernel only delivers its completion events. For kernel consumers, see [`poll`].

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

/// The size of a CQ's ring.
#[derive(Clone, Copy)]
struct CqSize {
    /// The number of CQEs that the consumer is told that the CQ holds.
    max_cqe: u32,
    /// The number of entries of the ring, including the last one, which is the status page.
    entries: u16,
    /// The number of entries that hold CQEs.
    usable: u16,
    cqe_64b: bool,
}

impl CqSize {
    fn new(wanted: u32, cqe_64b: bool) -> Result<Self> {
        const SPARE: u32 = MAX_RING - MAX_CQE;
        const UNIT: u32 = 16;
        /// A smaller ring would need a GTS write, which returns entries to the adapter, too often.
        const MIN_RING: u32 = 64;

        let layout = || {
            let needed = wanted.checked_add(SPARE)?.checked_next_multiple_of(UNIT)?;
            // Consumed entries are returned to the adapter in batches, so the ring must be larger
            // than what the consumer asked for.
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
    /// Fails the CQ's QPs after an overrun, in process context.
    #[pin]
    overrun: Work<Self>,
}

impl<M: Member> Cq<M> {
    /// Sets `qp_err` in the status page, so that libcxgb4's next poll looks for QPs to flush.
    pub(crate) fn set_error_flag(&self) {
        let flag = self
            .size
            .bytes_of(self.size.usable)
            .wrapping_add(status_page::QP_ERR);
        warn_on!(self.ring.write(flag, 1u8).is_none());
    }

    /// Raises a completion event for a user, so that libcxgb4 polls and thereby flushes.
    pub(crate) fn wake_user(&self) {
        self.consumer.notify();
    }

    /// Calls a kernel consumer's completion handler, if it has armed the CQ.
    pub(crate) fn wake_if_armed(&self) {
        if !self.of_user {
            self.consumer.notify();
        }
    }

    /// Lets the user map the ring and the GTS register, and writes the response for libcxgb4.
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

        let id = context::queue_ids(hw, user.as_ref()).cq(&hw.releases)?;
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

        // The `FW_RI_RES_WR` comes last, so that no later failure requires a reset of the CQ.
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

    /// Returns the number of CQEs that the consumer can count on.
    pub(crate) fn entries(&self) -> u32 {
        self.cq.size.max_cqe
    }

    pub(crate) fn release(self) {
        // Remove the table's entry first, because releasing the queue frees the CQID that is its
        // index.
        drop(self.entry);
        self.queue.release(&self.cq.hw);
    }
}
