// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues (SRQs): creating them, and posting and completing a kernel consumer's WRs.
//!
//! libcxgb4 fills the ring of a user's SRQ by itself. An SRQ's spinlock is taken after a QP's.

use crate::{
    hw::{
        context::{
            self,
            Context,
            User, //
        },
        empty_slots,
        fw_queue::FwQueue,
        resource::RQT_ENTRY,
        ring,
        Hw,
        Slots, //
    },
    mr::Pd, //
};
use abstractions::{
    new_lock,
    sync::{
        SpinLockIrq,
        SpinLockIrqGuard, //
    }, //
};
use iwarp::qp::Owner;
use kernel::{
    prelude::*,
    sync::Arc,
    warn_on, //
};
use rdma::{
    srq,
    user::Udata,
    wr::{
        Chain,
        ReceiveRequest,
        WrId, //
    },
    Objects, //
};
use t4::{
    abi,
    fw_wr::{
        FwRiRes,
        SrqAttributes, //
    },
    wqe, //
};

/// The SGEs of a WR that has not been written to the ring yet. The first `count` are valid.
struct PendingSges {
    sges: [wqe::FwRiSge; wqe::T4_MAX_RECV_SGE],
    count: usize,
}

/// The part of an SRQ that is under its lock.
struct SrqState {
    requests: queues::SharedQueue<Slots<Option<WrId>>, Slots<(WrId, PendingSges)>>,
    wq_pidx: u16,
    /// The consumer gets one `IB_EVENT_SRQ_LIMIT_REACHED` when fewer WRs than this are left.
    limit: u32,
}

/// A shared receive queue, as its queue pairs share it. Its lock is taken after theirs.
#[pin_data]
pub(crate) struct Srq {
    /// The SRQ's index, by which a `FW_RI_TYPE_INIT` names it.
    pub(crate) index: u32,
    ring: ring::Ring,
    /// The index of the SRQ's first RQT entry among those of all RQTs, which is how CQEs count
    /// them.
    rqt_abs_idx: u32,
    consumer: srq::Handle,
    of_user: bool,
    #[pin]
    state: SpinLockIrq<SrqState>,
}

impl Srq {
    /// Writes the pending WRs that the adapter can take now to the ring, and rings the doorbell.
    fn post_pending(&self, state: &mut SpinLockIrqGuard<'_, SrqState>) -> Result {
        let mut writer = self.ring.writer(state.wq_pidx)?;
        while let Some((index, PendingSges { sges, count })) = state.requests.next_to_post() {
            wqe::fw_ri_recv_wr(&mut writer, index.try_into()?, sges.into_iter().take(count));
            writer.end_wqe();
        }
        let written = writer.finish(&mut state.wq_pidx);
        self.ring.ring_written(&written, state);
        Ok(())
    }

    /// Completes the WQE in the RQT entry with the absolute index `entry`, and returns its WR's id.
    pub(crate) fn take(&self, entry: u32) -> Result<WrId, queues::Unexpected> {
        let index = entry
            .checked_sub(self.rqt_abs_idx)
            .ok_or(queues::Unexpected)?;
        let mut state = self.state.lock();
        let id = state.requests.take(index as usize)?;

        // This cannot fail, because an SRQ's ring is always in the host's memory.
        warn_on!(self.post_pending(&mut state).is_err());
        if state.requests.outstanding() < state.limit as usize {
            state.limit = 0;
            drop(state);
            self.consumer.report_limit_reached();
        }
        Ok(id)
    }

    /// Lets the user map the ring and its doorbell, and writes the response for libcxgb4.
    fn offer_to_user(&self, hw: &Hw, udata: &mut Udata<'_>) -> Result {
        let size = self.ring.size;
        let keys = self.ring.offer_to_user(hw, udata)?;
        udata.respond(&abi::CreateSrqResp {
            srq_key: keys.ring,
            srq_db_gts_key: keys.db_gts,
            srq_memsize: size.bytes as u64,
            srqid: self.ring.id,
            srq_size: size.entries.into(),
            rqt_abs_idx: self.rqt_abs_idx,
            qid_mask: hw.limits.qid_mask,
            ..Default::default()
        })
    }
}

impl SrqState {
    /// Checks a consumer's WRs and adds them to the pending ones, up to the first that fails.
    fn accept(&mut self, requests: &mut Chain<ReceiveRequest>) -> Result {
        while let Some(request) = requests.front() {
            wqe::check_recv_sges(ring::to_fw_sges(request.buffers()))?;
            if self.requests.is_full() {
                return Err(ENOMEM);
            }
            let mut copy = PendingSges {
                sges: Default::default(),
                count: request.buffers().len(),
            };
            for (to, from) in copy
                .sges
                .iter_mut()
                .zip(ring::to_fw_sges(request.buffers()))
            {
                *to = from;
            }
            self.requests
                .push(request.accept(), copy)
                .map_err(|_| ENOMEM)?;
        }
        Ok(())
    }
}

/// A shared receive queue, as its consumer owns it.
pub(crate) struct SrqObject {
    pub(crate) srq: Arc<Srq>,
    hw: Arc<Hw>,
    pub(crate) queue: FwQueue,
}

/// Checks the limits that `request` asks for, and returns the size of the ring.
fn ring_size(
    hw: &Hw,
    request: &srq::Request<'_, impl Objects>,
    owner: Owner,
) -> Result<ring::RingSize> {
    let limits = &hw.limits;
    if !limits.has_srqs {
        return Err(EINVAL);
    }
    let requests = request.max_requests;
    let buffers = request.max_buffers;
    if hw.exceeds("max_srq_wr", requests, limits.max_rq_wr)
        || hw.exceeds("max_srq_sge", buffers, wqe::T4_MAX_RECV_SGE as u64)
    {
        return Err(E2BIG);
    }
    // A CQE names a WQE by its RQT entry, so the ring must have as many entries as the RQT.
    let entries = requests.checked_add(1).ok_or(E2BIG)?;
    let entries = entries.max(t4::queue::MIN_RQT_ENTRIES).next_power_of_two();
    ring::RingSize::for_rq(hw, entries, owner)
}

impl<D: Objects<Context = Context, Pd = Pd>> srq::SharedReceiveQueue<D> for SrqObject {
    fn create(_: &Arc<D>, request: srq::Request<'_, D>, user: Option<User<'_>>) -> Result<Self> {
        let hw = &request.pd.hw;
        let owner = context::owner(user.as_ref());
        let size = ring_size(hw, &request, owner)?;
        let index = hw.resources.srqs.take_after(&hw.releases)?;
        let id = context::queue_ids(hw, user.as_ref()).qp(&hw.releases)?;
        let (rqt, range) = ring::Rqt::new(hw, size.entries)?;
        let (ring, claim) = ring::Ring::on_host(hw, id, size)?;

        let records = match owner {
            Owner::User => 0,
            Owner::Kernel => size.entries.into(),
        };
        let state = SrqState {
            requests: queues::SharedQueue::new(empty_slots(records)?, empty_slots(records)?),
            wq_pidx: 0,
            limit: 0,
        };
        let shared = SrqAttributes {
            srqid: index.get(),
            pdid: request.pd.domain.pdid(),
            hwsrqsize: rqt.entries,
            hwsrqaddr: rqt.offset,
        };

        let create = FwRiRes::write_srq(&ring.describe(), &shared);
        let reset = FwRiRes::reset_srq(ring.id, shared.srqid);
        let srq = pin_init!(Srq {
            index: shared.srqid,
            ring,
            rqt_abs_idx: rqt.offset / RQT_ENTRY,
            consumer: request.handle,
            of_user: owner == Owner::User,
            state <- new_lock!(state, "Srq::state"),
        });
        let srq = Arc::pin_init(srq, GFP_KERNEL)?;
        if let Some(mut user) = user {
            srq.offer_to_user(hw, &mut user.udata)?;
        }

        let held = Arc::new((index, range, claim), GFP_KERNEL)?;
        Ok(Self {
            queue: FwQueue::new(hw, create, reset, held)?,
            hw: hw.clone(),
            srq,
        })
    }

    fn max_requests(&self) -> u32 {
        self.srq.ring.size.capacity
    }

    fn destroy(self) {
        self.queue.release(&self.hw);
    }

    fn modify(&self, change: srq::Change) -> Result {
        match (change.max_requests, change.limit) {
            (Some(_), _) => return Err(EINVAL),
            (None, Some(limit)) => self.srq.state.lock().limit = limit,
            // libcxgb4 watches the limit itself, and asks for the event with a modify that changes
            // nothing.
            (None, None) if self.srq.of_user => self.srq.consumer.report_limit_reached(),
            (None, None) => {}
        }
        Ok(())
    }

    fn post(&self, requests: &mut Chain<ReceiveRequest>) -> Result {
        let mut state = self.srq.state.lock();
        let accepted = state.accept(requests);
        self.srq.post_pending(&mut state).and(accepted)
    }
}
