// SPDX-License-Identifier: GPL-2.0

//! Creating a queue pair.

use super::{state::State, timing::Timing, Claims, Inner, Qp, QpObject, Receives, Side};
use crate::{
    context,
    cq::{Cq, Membership},
    device::Device,
    verbs::{
        lease,
        ring::{empty_slots, Claim, Ring, Shape, Table},
    },
};
use abstractions::event::Event;
use abstractions::new_spinlock_irq;
use kernel::{prelude::*, sync::Arc};
use queues::{ReceiveQueue, SendQueue};
use rdma::{
    qp::{Capacity, Request},
    user::{Mapping, Udata, User},
};
use t4::{abi, resource::Resource, wqe::MAX_INLINE};

/// The fewest entries of a ring.
const MIN_ENTRIES: u32 = 8;

/// The entries that a ring needs for `requests` requests.
fn entries(requests: u32, most: u32) -> Result<u32> {
    if requests > most {
        return Err(E2BIG);
    }
    Ok(requests.saturating_add(1).max(MIN_ENTRIES))
}

/// Takes the ids and memory of a queue pair's rings.
fn claim(
    device: &Device,
    request: &Request<'_, Device>,
    user: Option<&User<'_, Device>>,
) -> Result<(Claims, Ring, Receives)> {
    let (limits, wanted) = (&device.verbs.limits, &request.capacity);
    if wanted.max_inline_data as usize > MAX_INLINE {
        return Err(EINVAL);
    }
    let receive_entries = match request.srq {
        Some(_) => 0,
        None => entries(wanted.max_recv_wr, limits.max_receives)?,
    };
    let send_entries = entries(wanted.max_send_wr, limits.max_sends)?;
    let shape = Shape::for_sends(device, send_entries, user.is_some())?;
    let ids = context::queue_ids(device, user);

    // The owner of an on-chip queue gets a page of the adapter's registers with it.
    let onchip = limits.onchip_queues() && request.srq.is_none();
    let sends = match user {
        Some(user) if onchip && user.udata.may_access_hardware() => {
            Claim::on_chip(device, ids, shape)?
        }
        _ => Claim::on_host(device, ids.qp()?, shape)?,
    };
    let send_ring = Ring::new(device, &sends, shape)?;

    let (receives, source) = match request.srq {
        Some(object) => (None, Receives::Shared(object.srq.clone())),
        None => {
            let shape = Shape::for_receives(device, receive_entries, user.is_some())?;
            let claim = Claim::on_host(device, ids.qp()?, shape)?;
            let (table, range) = Table::new(device, shape.entries)?;
            let ring = Ring::new(device, &claim, shape)?;
            (Some((claim, range)), Receives::Own(ring, table))
        }
    };
    Ok((Claims { sends, receives }, send_ring, source))
}

impl Inner {
    fn new(sends: u16, receives: u16, logged: bool) -> Result<Self> {
        let (sends, receives) = (sends.into(), receives.into());
        Ok(Self {
            state: State::Idle,
            connection: None,
            ird: None,
            claims: None,
            running: false,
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
    fn new(
        device: &Arc<Device>,
        request: Request<'_, Device>,
        of_user: bool,
        sends: Ring,
        receives: Receives,
    ) -> Result<Arc<Self>> {
        let own = match &receives {
            Receives::Own(ring, _) => Some(ring.shape),
            Receives::Shared(_) => None,
        };
        let capacity = Capacity {
            max_send_wr: sends.shape.capacity(),
            max_recv_wr: own.map_or(0, |shape| shape.capacity()),
            max_send_sge: request.capacity.max_send_sge,
            max_recv_sge: own.map_or(0, |_| request.capacity.max_recv_sge),
            max_inline_data: MAX_INLINE.try_into()?,
        };
        let receive_entries = own.map_or(0, |shape| shape.entries);
        let inner = match of_user {
            true => Inner::new(0, 0, false)?,
            false => Inner::new(
                sends.shape.entries,
                receive_entries,
                device.verbs.log.is_some(),
            )?,
        };
        let qp = pin_init!(Self {
            device: device.clone(),
            consumer: request.handle,
            of_user,
            signal_all: request.signal_all,
            pd: request.pd.id(),
            capacity,
            sends,
            receives,
            send_cq: request.send_cq.cq.clone(),
            receive_cq: request.receive_cq.cq.clone(),
            inner <- new_spinlock_irq!(inner, "Qp::inner"),
            stopped <- Event::new(),
        });
        let qp = Arc::pin_init(qp, GFP_KERNEL)?;
        qp.stopped.signal();
        Ok(qp)
    }

    /// Tells the firmware about the rings.
    fn introduce(&self, claims: &Arc<Claims>) -> Result {
        let device = &*self.device;
        let ring = claims.sends.describe(device, self.sends.shape);
        // Each ring names the other's CQ, as in the C driver. That has no effect on completions,
        // whose CQs are given when a connection starts.
        let sends = Resource::send_queue(&ring, self.receive_cq.id);

        // The firmware has only ever been sent these with room for one more queue.
        match claims.receives.as_ref().zip(self.ring(Side::Receive)) {
            Some(((claim, _), ring)) => {
                let ring = claim.describe(device, ring.shape);
                let receives = Resource::receive_queue(&ring, self.send_cq.id);
                lease::create_pair(device, &[sends, receives, Resource::NONE], claims.clone())
            }
            None => lease::create_pair(device, &[sends, Resource::NONE], claims.clone()),
        }
    }

    fn offer(&self, claims: &Claims, udata: &mut Udata<'_>) -> Result {
        let (device, shape) = (&*self.device, self.sends.shape);
        let (sq_key, sq_db_gts_key) = claims.sends.offer(device, shape, udata)?;
        let mut response = abi::QpResponse {
            sq_key,
            sq_db_gts_key,
            sq_memsize: shape.bytes as u64,
            sqid: self.sends.id,
            sq_size: shape.entries.into(),
            qid_mask: device.verbs.limits.page_mask,
            ..Default::default()
        };
        if let Some(((claim, _), ring)) = claims.receives.as_ref().zip(self.ring(Side::Receive)) {
            (response.rq_key, response.rq_db_gts_key) = claim.offer(device, ring.shape, udata)?;
            response.rq_memsize = ring.shape.bytes as u64;
            response.rqid = ring.id;
            response.rq_size = ring.shape.entries.into();
        }
        if self.sends.is_onchip() {
            let page = device.adapter.onchip_sync_page()?;
            response.ma_sync_key = udata.offer(Mapping::Io(page, None))?;
            response.flags |= abi::QP_ONCHIP;
        }
        if device.verbs.limits.write_with_immediate {
            response.flags |= abi::QP_WRITE_WITH_IMMEDIATE;
        }
        udata.respond(&response)
    }
}

impl QpObject {
    pub(super) fn new(
        device: &Arc<Device>,
        request: Request<'_, Device>,
        user: Option<User<'_, Device>>,
    ) -> Result<Self> {
        let (claims, sends, receives) = claim(device, &request, user.as_ref())?;
        let claims = Arc::new(claims, GFP_KERNEL)?;
        let qp = Qp::new(device, request, user.is_some(), sends, receives)?;

        if let Some(mut user) = user {
            qp.offer(&claims, &mut user.udata)?;
        }
        qp.introduce(&claims)?;

        let join = |cq: &Arc<Cq>, needed: bool| {
            let needed = needed && !qp.of_user;
            needed.then(|| Membership::new(cq, &qp)).transpose()
        };
        let memberships = [
            join(&qp.send_cq, true)?,
            join(&qp.receive_cq, qp.receive_cq.id != qp.send_cq.id)?,
        ];
        let entry = (device.verbs.qps).insert(qp.number() as usize, qp.clone(), GFP_KERNEL)?;
        qp.inner.lock().claims = Some(claims.clone());
        Ok(Self {
            qp,
            _memberships: memberships,
            _entry: entry,
            _claims: claims,
        })
    }
}
