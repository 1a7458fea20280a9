// SPDX-License-Identifier: GPL-2.0

//! Creates a QP: allocates its rings and its RQT, and sends the `FW_RI_RES_WR` for them.
//!
//! It runs in the verb's task, and sleeps for the firmware.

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
            Ring,
            RingClaim,
            RingSize,
            Rqt, //
        },
        Hw, //
    },
    mr::Pd, //
};
use abstractions::{
    latch::Latch,
    new_lock, //
};
use iwarp::{
    mpa::Depths,
    qp::{
        Owner,
        QpMachine,
        ReceiveSource, //
    }, //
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
    },
    Access, //
};
use t4::{
    abi,
    fw_wr::FwRiRes,
    wqe::{
        T4_MAX_RECV_SGE,
        T4_MAX_SEND_INLINE,
        T4_MAX_SEND_SGE, //
    }, //
};

/// The fewest entries of a ring.
const MIN_ENTRIES: u32 = 8;

/// Returns the entries that a ring needs for `requests` WRs, or `E2BIG` if those exceed `most`.
/// `limit` names that bound in the log.
fn entries(hw: &Hw, limit: &str, requests: u32, most: u32) -> Result<u32> {
    let allowed = !hw.exceeds(limit, requests, most);
    let entries = requests.checked_add(1).filter(|_| allowed);
    Ok(entries.ok_or(E2BIG)?.max(MIN_ENTRIES))
}

/// Checks the capacity that is asked for, and returns the sizes of the SQ and of any RQ.
fn ring_sizes(
    request: &qp::Request<'_, impl Dev>,
    owner: Owner,
) -> Result<(RingSize, Option<RingSize>)> {
    let hw = &*request.pd.hw;
    let wanted = &request.capacity;
    let check = |limit, wanted: u32, most: usize| {
        let allowed = !hw.exceeds(limit, wanted, most as u64);
        allowed.then_some(()).ok_or(EINVAL)
    };
    check(
        "max_inline_data",
        wanted.max_inline_data,
        T4_MAX_SEND_INLINE,
    )?;
    check("max_send_sge", wanted.max_send_sge, T4_MAX_SEND_SGE)?;
    let receives = if request.srq.is_none() {
        check("max_recv_sge", wanted.max_recv_sge, T4_MAX_RECV_SGE)?;
        let entries = entries(hw, "max_recv_wr", wanted.max_recv_wr, hw.limits.max_rq_wr)?;
        Some(RingSize::for_rq(hw, entries, owner)?)
    } else {
        None
    };
    let entries = entries(hw, "max_send_wr", wanted.max_send_wr, hw.limits.max_sq_wr)?;
    Ok((RingSize::for_sq(hw, entries, owner)?, receives))
}

/// Allocates the id and the memory of the SQ.
#[inline(never)]
fn claim_sq(
    request: &qp::Request<'_, impl Dev>,
    user: Option<&User<'_>>,
    size: RingSize,
) -> Result<(Ring, RingClaim)> {
    let hw = &*request.pd.hw;
    let id = context::queue_ids(hw, user).qp(&hw.releases)?;
    // An on-chip SQ comes with a mapping of the adapter's `MA_SYNC` register page, so only a user
    // who may access hardware gets one.
    let onchip = hw.limits.onchip_queues() && request.srq.is_none();
    if onchip && user.is_some_and(|user| user.udata.may_access_hardware()) {
        Ring::on_chip(hw, id, size)
    } else {
        Ring::on_host(hw, id, size)
    }
}

/// Allocates the id, the memory and the RQT of the RQ, unless the QP is on an SRQ.
#[inline(never)]
fn claim_rq(
    request: &qp::Request<'_, impl Dev>,
    user: Option<&User<'_>>,
    size: Option<RingSize>,
    sends: RingClaim,
) -> Result<(Receives, Arc<Claims>)> {
    let hw = &*request.pd.hw;
    let mut claims = Claims {
        domain: request.pd.domain.clone(),
        _sq: sends,
        _rq: None,
        _rqt: None,
    };
    let receives = if let Some(size) = size {
        let (ring, claim) =
            Ring::on_host(hw, context::queue_ids(hw, user).qp(&hw.releases)?, size)?;
        let (rqt, range) = Rqt::new(hw, size.entries)?;
        claims._rq = Some(claim);
        claims._rqt = Some(range);
        Receives::Own(ring, rqt)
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
            Owner::Kernel => ring.size.entries,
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
            access: Access::default(),
            depths: Depths::default(),
            ird: None,
            claims: None,
            unstopped: None,
            leftover: None,
        }))
    }
}

impl Qp {
    /// Builds the QP. This and the other steps are not inlined, to keep each stack frame small.
    #[inline(never)]
    fn new(
        request: qp::Request<'_, impl Dev>,
        owner: Owner,
        sends: Ring,
        receives: Receives,
    ) -> Result<Arc<Self>> {
        let Pd { hw, regions, .. } = request.pd;
        let own = match &receives {
            Receives::Own(ring, _) => Some(ring.size),
            Receives::Shared(_) => None,
        };
        let capacity = Capacity {
            max_send_wr: sends.size.capacity,
            max_recv_wr: own.map_or(0, |size| size.capacity),
            max_send_sge: request.capacity.max_send_sge,
            max_recv_sge: own.map_or(0, |_| request.capacity.max_recv_sge),
            max_inline_data: T4_MAX_SEND_INLINE.try_into()?,
        };
        let inner = Inner::new(hw, owner, &sends, &receives)?;
        let qp = pin_init!(Self {
            hw: hw.clone(),
            regions: regions.clone(),
            consumer: request.handle,
            of_user: owner == Owner::User,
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
        // The C driver always sends this WR with room for one more queue, so the firmware is known
        // to accept only that length.
        let queues: &[_] = match self.ring(Side::Receive) {
            Some(ring) => {
                let receives = FwRiRes::write_rq(&ring.describe(), self.send_cq.id);
                &[sends, receives, FwRiRes::PADDING]
            }
            None => &[sends, FwRiRes::PADDING],
        };
        fw_queue::create_qp_queues(&self.hw, queues, claims.clone())
    }

    /// Lets the user map the rings and their doorbells, and writes the response for libcxgb4.
    #[inline(never)]
    fn offer_to_user(&self, udata: &mut Udata<'_>) -> Result {
        let hw = &*self.hw;
        let size = self.sq_ring.size;
        let keys = self.sq_ring.offer_to_user(hw, udata)?;
        let mut response = abi::CreateQpResp {
            sq_key: keys.ring,
            sq_db_gts_key: keys.db_gts,
            sq_memsize: size.bytes as u64,
            sqid: self.sq_ring.id,
            sq_size: size.entries.into(),
            qid_mask: hw.limits.qid_mask,
            ..Default::default()
        };
        if let Some(ring) = self.ring(Side::Receive) {
            let keys = ring.offer_to_user(hw, udata)?;
            response.rq_key = keys.ring;
            response.rq_db_gts_key = keys.db_gts;
            response.rq_memsize = ring.size.bytes as u64;
            response.rqid = ring.id;
            response.rq_size = ring.size.entries.into();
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
        let owner = context::owner(user.as_ref());
        let (sq_size, rq_size) = ring_sizes(&request, owner)?;
        let (sends, claim) = claim_sq(&request, user.as_ref(), sq_size)?;
        let (receives, claims) = claim_rq(&request, user.as_ref(), rq_size, claim)?;
        let shared_queues = SharedQueues {
            _cqs: [
                request.send_cq.queue.hold(),
                request.receive_cq.queue.hold(),
            ],
            _srq: request.srq.map(|srq| srq.queue.hold()),
        };
        let qp = Qp::new(request, owner, sends, receives)?;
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
            qp.offer_to_user(&mut user.udata)?;
        }
        qp.create_in_adapter(&claims)?;

        let join = |cq: &Arc<Cq>, needed: bool| {
            let needed = needed && !qp.of_user;
            needed.then(|| Membership::new(cq, &qp)).transpose()
        };
        let has_two_cqs = qp.receive_cq.id != qp.send_cq.id;
        let memberships = [join(&qp.send_cq, true)?, join(&qp.receive_cq, has_two_cqs)?];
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
