// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues.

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

/// The buffers of a request that is kept back, and how many of them are in use.
type Buffers = ([wqe::FwRiSge; wqe::T4_MAX_RECV_SGE], usize);

struct State {
    requests: queues::SharedQueue<Slots<Option<WrId>>, Slots<(WrId, Buffers)>>,
    producer: u16,
    /// The consumer is told once when fewer requests than this are left.
    limit: u32,
}

/// A shared receive queue, as its queue pairs share it. Its lock is taken after theirs.
#[pin_data]
pub(crate) struct Srq {
    /// The number by which connections name it.
    pub(crate) index: u32,
    ring: ring::Ring,
    /// The number by which completions name the first entry of its table.
    first_entry: u32,
    consumer: srq::Handle,
    of_user: bool,
    #[pin]
    state: SpinLockIrq<State>,
}

impl Srq {
    /// Gives the adapter the requests that it can take now.
    fn feed(&self, state: &mut SpinLockIrqGuard<'_, State>) -> Result {
        let mut writer = self.ring.writer(state.producer)?;
        while let Some((index, (list, count))) = state.requests.next_to_post() {
            wqe::fw_ri_recv_wr(&mut writer, index.try_into()?, list.into_iter().take(count));
            writer.end_request();
        }
        let written = writer.finish(&mut state.producer);
        self.ring.ring_written(&written, state);
        Ok(())
    }

    /// Hands back the request in entry `entry` of the adapter's tables.
    pub(crate) fn take(&self, entry: u32) -> Result<WrId, queues::Unexpected> {
        let index = (entry.checked_sub(self.first_entry)).ok_or(queues::Unexpected)?;
        let mut state = self.state.lock();
        let id = state.requests.take(index as usize)?;

        // A queue that has had requests is in the host's memory, so this cannot fail.
        warn_on!(self.feed(&mut state).is_err());
        if state.requests.outstanding() < state.limit as usize {
            state.limit = 0;
            drop(state);
            self.consumer.report_limit_reached();
        }
        Ok(id)
    }

    fn offer(&self, hw: &Hw, udata: &mut Udata<'_>) -> Result {
        let shape = self.ring.shape;
        let (srq_key, srq_db_gts_key) = self.ring.offer(hw, udata)?;
        udata.respond(&abi::CreateSrqResp {
            srq_key,
            srq_db_gts_key,
            srq_memsize: shape.bytes as u64,
            srqid: self.ring.id,
            srq_size: shape.entries.into(),
            rqt_abs_idx: self.first_entry,
            qid_mask: hw.limits.page_mask,
            ..Default::default()
        })
    }
}

impl State {
    fn accept(&mut self, requests: &mut Chain<ReceiveRequest>) -> Result {
        while let Some(request) = requests.front() {
            wqe::check_recv_sges(ring::buffers(request.buffers()))?;
            if self.requests.is_full() {
                return Err(ENOMEM);
            }
            let mut copy: Buffers = (Default::default(), request.buffers().len());
            for (to, from) in copy.0.iter_mut().zip(ring::buffers(request.buffers())) {
                *to = from;
            }
            (self.requests.push(request.accept(), copy)).map_err(|_| ENOMEM)?;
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

fn shape(hw: &Hw, request: &srq::Request<'_, impl Objects>, of_user: bool) -> Result<ring::Shape> {
    let limits = &hw.limits;
    if !limits.shared_queues {
        return Err(EINVAL);
    }
    let requests = request.max_requests;
    let buffers = request.max_buffers;
    if hw.exceeds("max_srq_wr", requests, limits.max_receives)
        || hw.exceeds("max_srq_sge", buffers, wqe::T4_MAX_RECV_SGE as u64)
    {
        return Err(E2BIG);
    }
    // Completions name a request by its place in the table, so the ring has the same size.
    let entries = requests.checked_add(1).ok_or(E2BIG)?;
    let entries = entries.max(t4::queue::MIN_RQT_ENTRIES).next_power_of_two();
    ring::Shape::for_receives(hw, entries, of_user)
}

impl<D: Objects<Context = Context, Pd = Pd>> srq::SharedReceiveQueue<D> for SrqObject {
    fn create(_: &Arc<D>, request: srq::Request<'_, D>, user: Option<User<'_>>) -> Result<Self> {
        let hw = &request.pd.hw;
        let of_user = user.is_some();
        let shape = shape(hw, &request, of_user)?;
        let index = hw.resources.srqs.take()?;
        let id = context::queue_ids(hw, user.as_ref()).qp()?;
        let (table, range) = ring::Table::new(hw, shape.entries)?;
        let (ring, claim) = ring::Ring::on_host(hw, id, shape)?;

        let records = if of_user { 0 } else { shape.entries.into() };
        let state = State {
            requests: queues::SharedQueue::new(empty_slots(records)?, empty_slots(records)?),
            producer: 0,
            limit: 0,
        };
        let shared = SrqAttributes {
            srqid: index.get(),
            pdid: request.pd.domain.pdid(),
            hwsrqsize: table.entries,
            hwsrqaddr: table.offset,
        };

        let create = FwRiRes::write_srq(&ring.describe(), &shared);
        let reset = FwRiRes::reset_srq(ring.id, shared.srqid);
        let srq = pin_init!(Srq {
            index: shared.srqid,
            ring,
            first_entry: table.offset / RQT_ENTRY,
            consumer: request.handle,
            of_user,
            state <- new_lock!(state, "Srq::state"),
        });
        let srq = Arc::pin_init(srq, GFP_KERNEL)?;
        if let Some(mut user) = user {
            srq.offer(hw, &mut user.udata)?;
        }

        let held = Arc::new((index, range, claim), GFP_KERNEL)?;
        Ok(Self {
            queue: FwQueue::new(hw, create, reset, held)?,
            hw: hw.clone(),
            srq,
        })
    }

    fn max_requests(&self) -> u32 {
        self.srq.ring.shape.capacity
    }

    fn destroy(self) {
        self.queue.release(&self.hw);
    }

    fn modify(&self, change: srq::Change) -> Result {
        match (change.max_requests, change.limit) {
            (Some(_), _) => return Err(EINVAL),
            (None, Some(limit)) => self.srq.state.lock().limit = limit,
            // The library watches the limit itself, and this is how it has the event raised.
            (None, None) if self.srq.of_user => self.srq.consumer.report_limit_reached(),
            (None, None) => {}
        }
        Ok(())
    }

    fn post(&self, requests: &mut Chain<ReceiveRequest>) -> Result {
        let mut state = self.srq.state.lock();
        let accepted = state.accept(requests);
        self.srq.feed(&mut state).and(accepted)
    }
}
