// SPDX-License-Identifier: GPL-2.0

//! Creating a queue pair.

use super::{
    receive_queue::Rq,
    send_queue::Sq,
    stop::SharedQueues,
    Claims,
    Cq,
    Dev,
    Inner,
    Qp,
    QpObject,
    Qps,
    Receives,
    Side, //
};
use crate::{
    cq::Membership,
    hw::{
        context::{
            self,
            User, //
        },
        fw_queue,
        ring::{
            Claim,
            Ring,
            Shape,
            Table, //
        },
        Hw, //
    },
    mr::Pd, //
};
use abstractions::{
    latch::Latch,
    new_lock, //
};
use iwarp::qp::{
    Owner,
    QpMachine,
    ReceiveSource, //
};
use kernel::{
    new_work,
    prelude::*,
    sync::Arc, //
};
use rdma::{
    qp::{
        self,
        Capacity, //
    },
    user::{
        Mapping,
        Udata, //
    }, //
};
use t4::{
    abi,
    fw_wr::FwRiRes,
    wqe::T4_MAX_SEND_INLINE, //
};

/// The fewest entries of a ring.
const MIN_ENTRIES: u32 = 8;

/// The entries that a ring needs for `requests` requests.
fn entries(hw: &Hw, limit: &str, requests: u32, most: u32) -> Result<u32> {
    let allowed = !hw.exceeds(limit, requests, most);
    let entries = requests.checked_add(1).filter(|_| allowed);
    Ok(entries.ok_or(E2BIG)?.max(MIN_ENTRIES))
}

/// Checks what is asked for, and returns the shapes of the send ring and of any receive ring.
fn shapes(request: &qp::Request<'_, impl Dev>, of_user: bool) -> Result<(Shape, Option<Shape>)> {
    let hw = &*request.pd.hw;
    let wanted = &request.capacity;
    if hw.exceeds(
        "max_inline_data",
        wanted.max_inline_data,
        T4_MAX_SEND_INLINE as u64,
    ) {
        return Err(EINVAL);
    }
    let receives = if request.srq.is_none() {
        let entries = entries(
            hw,
            "max_recv_wr",
            wanted.max_recv_wr,
            hw.limits.max_receives,
        )?;
        Some(Shape::for_receives(hw, entries, of_user)?)
    } else {
        None
    };
    let entries = entries(hw, "max_send_wr", wanted.max_send_wr, hw.limits.max_sends)?;
    Ok((Shape::for_sends(hw, entries, of_user)?, receives))
}

/// Takes the id and memory of the send ring.
#[inline(never)]
fn claim_sends(
    request: &qp::Request<'_, impl Dev>,
    user: Option<&User<'_>>,
    shape: Shape,
) -> Result<(Ring, Claim)> {
    let hw = &*request.pd.hw;
    let id = context::queue_ids(hw, user).qp()?;
    // The owner of an on-chip queue gets a page of the adapter's registers with it.
    let onchip = hw.limits.onchip_queues() && request.srq.is_none();
    if onchip && user.is_some_and(|user| user.udata.may_access_hardware()) {
        Ring::on_chip(hw, id, shape)
    } else {
        Ring::on_host(hw, id, shape)
    }
}

/// Takes the id and memory of the receive ring and its table, if the queue pair has no SRQ.
#[inline(never)]
fn claim_receives(
    request: &qp::Request<'_, impl Dev>,
    user: Option<&User<'_>>,
    shape: Option<Shape>,
    sends: Claim,
) -> Result<(Receives, Arc<Claims>)> {
    let hw = &*request.pd.hw;
    let mut claims = Claims {
        domain: request.pd.domain.clone(),
        _sq: sends,
        _rq: None,
        _rqt: None,
    };
    let receives = if let Some(shape) = shape {
        let (ring, claim) = Ring::on_host(hw, context::queue_ids(hw, user).qp()?, shape)?;
        let (table, range) = Table::new(hw, shape.entries)?;
        claims._rq = Some(claim);
        claims._rqt = Some(range);
        Receives::Own(ring, table)
    } else {
        Receives::Shared(request.srq.ok_or(EINVAL)?.srq.clone())
    };
    Ok((receives, Arc::new(claims, GFP_KERNEL)?))
}

impl Inner {
    /// Allocates the records of the WQEs. The rest is made in place, to spare the stack.
    #[inline(never)]
    fn new(hw: &Hw, owner: Owner, sq_ring: &Ring, receives: &Receives) -> Result<impl Init<Self>> {
        let records = |ring: &Ring| match owner {
            Owner::Kernel => ring.shape.entries,
            Owner::User => 0,
        };
        let sq = Sq::new(hw, sq_ring.id, records(sq_ring))?;
        let (rq, source) = match receives {
            Receives::Own(ring, _) => (Rq::new(hw, ring.id, records(ring))?, ReceiveSource::Rq),
            Receives::Shared(_) => (Rq::new(hw, 0, 0)?, ReceiveSource::Srq),
        };
        Ok(init!(Self {
            machine: QpMachine::new(owner, source),
            sq,
            rq,
            endpoint: None,
            ird: None,
            claims: None,
            unstopped: None,
            leftover: None,
        }))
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
            max_inline_data: T4_MAX_SEND_INLINE.try_into()?,
        };
        let owner = if of_user { Owner::User } else { Owner::Kernel };
        let inner = Inner::new(hw, owner, &sends, &receives)?;
        let qp = pin_init!(Self {
            hw: hw.clone(),
            regions: regions.clone(),
            consumer: request.handle,
            of_user,
            signal_all: request.signal_all,
            capacity,
            sq_ring: sends,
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

    /// Sends the `FW_RI_RES_WR` that creates the rings in the adapter, and sleeps for the reply.
    #[inline(never)]
    fn create_in_adapter(&self, claims: &Arc<Claims>) -> Result {
        // Each ring names the other's CQ, as in the C driver. That has no effect on completions,
        // whose CQs are given when a connection starts.
        let sends = FwRiRes::write_sq(&self.sq_ring.describe(), self.receive_cq.id);
        // The firmware has only ever been sent these with room for one more queue.
        let queues: &[_] = match self.ring(Side::Receive) {
            Some(ring) => {
                let receives = FwRiRes::write_rq(&ring.describe(), self.send_cq.id);
                &[sends, receives, FwRiRes::PADDING]
            }
            None => &[sends, FwRiRes::PADDING],
        };
        fw_queue::create_pair(&self.hw, queues, claims.clone())
    }

    #[inline(never)]
    fn offer(&self, udata: &mut Udata<'_>) -> Result {
        let hw = &*self.hw;
        let shape = self.sq_ring.shape;
        let (sq_key, sq_db_gts_key) = self.sq_ring.offer(hw, udata)?;
        let mut response = abi::CreateQpResp {
            sq_key,
            sq_db_gts_key,
            sq_memsize: shape.bytes as u64,
            sqid: self.sq_ring.id,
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
        if self.sq_ring.is_onchip() {
            let page = hw.adapter.onchip_sync_page()?;
            response.ma_sync_key = udata.offer(Mapping::Io {
                range: page,
                owner: None,
            })?;
            response.flags |= abi::C4IW_QPF_ONCHIP;
        }
        if hw.limits.write_with_immediate {
            response.flags |= abi::C4IW_QPF_WRITE_W_IMM;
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
        let (send_shape, receive_shape) = shapes(&request, user.is_some())?;
        let (sends, claim) = claim_sends(&request, user.as_ref(), send_shape)?;
        let (receives, claims) = claim_receives(&request, user.as_ref(), receive_shape, claim)?;
        let shared_queues = SharedQueues {
            _cqs: [
                request.send_cq.queue.hold(),
                request.receive_cq.queue.hold(),
            ],
            _srq: request.srq.map(|srq| srq.queue.hold()),
        };
        let qp = Qp::new(request, user.is_some(), sends, receives)?;
        Self::publish(qps, qp, claims, shared_queues, user)
    }

    /// Makes a new queue pair known to its user, the firmware, its CQs and the device.
    #[inline(never)]
    fn publish(
        qps: &Qps,
        qp: Arc<Qp>,
        claims: Arc<Claims>,
        shared_queues: SharedQueues,
        user: Option<User<'_>>,
    ) -> Result<Self> {
        if let Some(mut user) = user {
            qp.offer(&mut user.udata)?;
        }
        qp.create_in_adapter(&claims)?;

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
