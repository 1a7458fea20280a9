// SPDX-License-Identifier: GPL-2.0

//! Creating a queue pair.

use super::*;
use crate::hw::{
    context::{
        self,
        User, //
    },
    empty_slots,
    fw_queue,
    ring::Shape, //
};
use t4::{
    resource::Resource,
    wqe::MAX_INLINE, //
};

/// The fewest entries of a ring.
const MIN_ENTRIES: u32 = 8;

/// The entries that a ring needs for `requests` requests.
fn entries(hw: &Hw, limit: &str, requests: u32, most: u32) -> Result<u32> {
    let allowed = !hw.exceeds(limit, requests, most);
    let entries = requests.checked_add(1).filter(|_| allowed);
    Ok(entries.ok_or(E2BIG)?.max(MIN_ENTRIES))
}

/// Takes the ids and memory of a queue pair's rings.
#[inline(never)]
fn claim(
    request: &qp::Request<'_, impl Dev>,
    user: Option<&User<'_>>,
) -> Result<(Claims, Ring, Receives)> {
    let (hw, limits, wanted) = (&*request.pd.hw, &request.pd.hw.limits, &request.capacity);
    if hw.exceeds("max_inline_data", wanted.max_inline_data, MAX_INLINE as u64) {
        return Err(EINVAL);
    }
    let receive_entries = match request.srq {
        Some(_) => 0,
        None => entries(hw, "max_recv_wr", wanted.max_recv_wr, limits.max_receives)?,
    };
    let send_entries = entries(hw, "max_send_wr", wanted.max_send_wr, limits.max_sends)?;
    let shape = Shape::for_sends(hw, send_entries, user.is_some())?;
    let ids = context::queue_ids(hw, user);

    // The owner of an on-chip queue gets a page of the adapter's registers with it.
    let onchip = limits.onchip_queues() && request.srq.is_none();
    let (send_ring, _sends) = match onchip && user.is_some_and(|it| it.udata.may_access_hardware())
    {
        true => Ring::on_chip(hw, ids.qp()?, shape)?,
        false => Ring::on_host(hw, ids.qp()?, shape)?,
    };
    let (_receives, source) = match request.srq {
        Some(object) => (None, Receives::Shared(object.srq.clone())),
        None => {
            let shape = Shape::for_receives(hw, receive_entries, user.is_some())?;
            let (ring, claim) = Ring::on_host(hw, ids.qp()?, shape)?;
            let (table, range) = Table::new(hw, shape.entries)?;
            (Some((claim, range)), Receives::Own(ring, table))
        }
    };
    let claims = Claims {
        domain: request.pd.domain.clone(),
        _sends,
        _receives,
    };
    Ok((claims, send_ring, source))
}

impl Inner {
    #[inline(never)]
    fn new(sends: u16, receives: u16, logged: bool) -> Result<Self> {
        let (sends, receives) = (sends.into(), receives.into());
        Ok(Self {
            state: State::Idle,
            connection: None,
            ird: None,
            claims: None,
            activity: Activity::Stopped,
            overdue: false,
            unstopped: None,
            leftover: None,
            ended: false,
            flushed: false,
            reported: false,
            postponed: None,
            last_wqe_reported: false,
            sends: SendQueue::new(empty_slots(sends)?),
            receives: ReceiveQueue::new(empty_slots(receives)?),
            timing: logged.then(|| Timing::new(sends, receives)).transpose()?,
            send_producer: 0,
            receive_producer: 0,
            debts: Default::default(),
            sequence: 1,
        })
    }
}

impl Qp {
    /// This and the other steps of creating are not inlined, to keep each stack frame small.
    #[inline(never)]
    fn new(
        request: qp::Request<'_, impl Dev>,
        of_user: bool,
        sends: Ring,
        receives: Receives,
    ) -> Result<Arc<Self>> {
        let Pd { hw, regions, .. } = request.pd;
        let own = match &receives {
            Receives::Own(ring, _) => Some(ring.shape),
            Receives::Shared(_) => None,
        };
        let capacity = Capacity {
            max_send_wr: sends.shape.capacity,
            max_recv_wr: own.map_or(0, |shape| shape.capacity),
            max_send_sge: request.capacity.max_send_sge,
            max_recv_sge: own.map_or(0, |_| request.capacity.max_recv_sge),
            max_inline_data: MAX_INLINE.try_into()?,
        };
        let receive_entries = own.map_or(0, |shape| shape.entries);
        let inner = match of_user {
            true => Inner::new(0, 0, false)?,
            false => Inner::new(sends.shape.entries, receive_entries, hw.wr_log.is_some())?,
        };
        let qp = pin_init!(Self {
            hw: hw.clone(),
            regions: regions.clone(),
            consumer: request.handle,
            of_user,
            signal_all: request.signal_all,
            capacity,
            sends,
            receives,
            send_cq: request.send_cq.cq.clone(),
            receive_cq: request.receive_cq.cq.clone(),
            inner <- new_lock!(inner, "Qp::inner"),
            stopped <- Latch::new(),
            last_reference <- new_work!("Qp::last_reference"),
        });
        let qp = Arc::pin_init(qp, GFP_KERNEL)?;
        qp.stopped.signal();
        Ok(qp)
    }

    /// Tells the firmware about the rings.
    #[inline(never)]
    fn introduce(&self, claims: &Arc<Claims>) -> Result {
        // Each ring names the other's CQ, as in the C driver. That has no effect on completions,
        // whose CQs are given when a connection starts.
        let sends = Resource::send_queue(&self.sends.describe(), self.receive_cq.id);
        // The firmware has only ever been sent these with room for one more queue.
        let queues: &[_] = match self.ring(Side::Receive) {
            Some(ring) => {
                let receives = Resource::receive_queue(&ring.describe(), self.send_cq.id);
                &[sends, receives, Resource::NONE]
            }
            None => &[sends, Resource::NONE],
        };
        fw_queue::create_pair(&self.hw, queues, claims.clone())
    }

    #[inline(never)]
    fn offer(&self, udata: &mut Udata<'_>) -> Result {
        let (hw, shape) = (&*self.hw, self.sends.shape);
        let (sq_key, sq_db_gts_key) = self.sends.offer(hw, udata)?;
        let mut response = abi::QpResponse {
            sq_key,
            sq_db_gts_key,
            sq_memsize: shape.bytes as u64,
            sqid: self.sends.id,
            sq_size: shape.entries.into(),
            qid_mask: hw.limits.page_mask,
            ..Default::default()
        };
        if let Some(ring) = self.ring(Side::Receive) {
            (response.rq_key, response.rq_db_gts_key) = ring.offer(hw, udata)?;
            response.rq_memsize = ring.shape.bytes as u64;
            response.rqid = ring.id;
            response.rq_size = ring.shape.entries.into();
        }
        if self.sends.is_onchip() {
            let page = hw.adapter.onchip_sync_page()?;
            response.ma_sync_key = udata.offer(Mapping::Io(page, None))?;
            response.flags |= abi::QP_ONCHIP;
        }
        if hw.limits.write_with_immediate {
            response.flags |= abi::QP_WRITE_WITH_IMMEDIATE;
        }
        udata.respond(&response)
    }
}

impl QpObject {
    pub(crate) fn new(
        qps: &Qps,
        request: qp::Request<'_, impl Dev>,
        user: Option<User<'_>>,
    ) -> Result<Self> {
        let (claims, sends, receives) = claim(&request, user.as_ref())?;
        let claims = Arc::new(claims, GFP_KERNEL)?;
        let shared_queues = SharedQueues {
            _cqs: [
                request.send_cq.queue.hold(),
                request.receive_cq.queue.hold(),
            ],
            _srq: request.srq.map(|srq| srq.queue.hold()),
        };
        let qp = Qp::new(request, user.is_some(), sends, receives)?;

        if let Some(mut user) = user {
            qp.offer(&mut user.udata)?;
        }
        qp.introduce(&claims)?;

        let join = |cq: &Arc<Cq>, needed: bool| {
            let needed = needed && !qp.of_user;
            needed.then(|| Membership::new(cq, &qp)).transpose()
        };
        let apart = qp.receive_cq.id != qp.send_cq.id;
        let memberships = [join(&qp.send_cq, true)?, join(&qp.receive_cq, apart)?];
        let entry = qps.insert(qp.number() as usize, qp.clone(), GFP_KERNEL)?;
        qp.inner.lock().claims = Some(claims.clone());
        Ok(Self {
            qp,
            _memberships: memberships,
            _entry: entry,
            shared_queues,
            _claims: claims,
        })
    }
}
