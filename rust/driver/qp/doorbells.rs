// SPDX-License-Identifier: GPL-2.0

//! Rings a QP's doorbells, or defers them while [`super::db_flow`] has stopped ringing.
//!
//! A ring's [`Producer`] is under the QP's lock.

use super::{
    Inner,
    Locked,
    Qp,
    Side, //
};
use crate::hw::ring::{
    Ring,
    Written, //
};
use core::mem;
use kernel::prelude::*;
use t4::queue::status_page;

/// The receive queue comes first, because the answer to a send may need a receive.
const SIDES: [Side; 2] = [Side::Receive, Side::Send];

/// How far a ring has been filled, and how much of that the adapter has not been told.
#[derive(Default)]
pub(super) struct Producer {
    /// The slot at which the kernel puts its next WQE.
    pub(super) wq_pidx: u16,
    /// The slots whose doorbell has been deferred.
    deferred: u16,
    /// A user's `wq_pidx`, while all of its doorbells pass through the kernel. libcxgb4's own copy
    /// in the status page lags behind, because it is written after the doorbell.
    user_wq_pidx: Option<u16>,
}

impl Inner {
    #[inline]
    fn producer(&mut self, side: Side) -> &mut Producer {
        match side {
            Side::Send => &mut self.sq.producer,
            Side::Receive => &mut self.rq.producer,
        }
    }
}

impl Qp {
    fn rings(&self) -> impl Iterator<Item = (Side, &Ring)> {
        SIDES
            .into_iter()
            .filter_map(|side| Some((side, self.ring(side)?)))
    }

    /// Tells the adapter of WQEs that the kernel has written to `ring`, which is that of `side`.
    #[inline(always)]
    pub(super) fn ring_written(
        &self,
        inner: &mut Locked<'_>,
        side: Side,
        ring: &Ring,
        written: &Written<'_>,
    ) {
        if self.hw.doorbells.is_deferring() {
            let producer = inner.producer(side);
            // The sum cannot wrap, because no more can be deferred than the ring has slots.
            producer.deferred = producer.deferred.wrapping_add(written.slots);
        } else {
            ring.ring_written(written, inner);
        }
    }

    /// Tells the adapter of `slots` slots that libcxgb4 has written.
    pub(super) fn ring_for_user(&self, side: Side, slots: u32) -> Result {
        // A consumer in the kernel has no libcxgb4, so it can only be setting a sequence number.
        if !self.of_user {
            return Ok(());
        }
        let ring = self.ring(side).ok_or(EINVAL)?;
        let size = ring.size.slots;
        // libcxgb4 never adds a whole ring, so this is a program that sets a sequence number.
        if slots >= size.into() {
            return Ok(());
        }
        let wq_pidx = u32::from(ring.host_wq_pidx(&self.hw)?).checked_add(slots);
        let wq_pidx = wq_pidx.and_then(|wq_pidx| wq_pidx.checked_rem(size.into()));
        let wq_pidx = u16::try_from(wq_pidx.ok_or(EINVAL)?)?;
        let slots = u16::try_from(slots)?;

        let mut inner = self.inner.lock();
        if !self.hw.doorbells.is_deferring() {
            ring.ring_doorbell(slots);
            return Ok(());
        }
        let producer = inner.producer(side);
        let deferred = producer.deferred.checked_add(slots);
        producer.deferred = deferred.filter(|deferred| *deferred < size).ok_or(EINVAL)?;
        producer.user_wq_pidx = Some(wq_pidx);
        Ok(())
    }

    /// Sets the flag that libcxgb4 watches if it is too old to know the device's status page.
    pub(crate) fn set_db_off(&self, defer: bool) {
        if self.of_user {
            self.status_ring()
                .set_status(status_page::DB_OFF, u8::from(defer));
        }
    }

    pub(crate) fn has_deferred_doorbells(&self) -> bool {
        let inner = self.inner.lock();
        inner.sq.producer.deferred != 0 || inner.rq.producer.deferred != 0
    }

    fn ring_deferred_locked(&self, inner: &mut Inner) {
        for (side, ring) in self.rings() {
            ring.ring_doorbell(mem::take(&mut inner.producer(side).deferred));
        }
    }

    pub(crate) fn ring_deferred(&self) {
        self.ring_deferred_locked(&mut self.inner.lock());
    }

    /// Rings the deferred doorbells for the last time: from now on a user rings for itself again.
    pub(crate) fn stop_deferring(&self) {
        let mut inner = self.inner.lock();
        self.ring_deferred_locked(&mut inner);
        for side in SIDES {
            inner.producer(side).user_wq_pidx = None;
        }
    }

    /// Rings for all that the adapter has not heard of, whether it was deferred or dropped.
    pub(crate) fn resync_doorbells(&self) -> Result {
        self.rings().try_for_each(|(side, ring)| {
            let in_status_page = self.of_user.then(|| ring.host_wq_pidx(&self.hw));
            let in_status_page = in_status_page.transpose()?;

            // Whatever is posted after this is deferred again, and lies beyond `wq_pidx`.
            let mut inner = self.inner.lock();
            let producer = inner.producer(side);
            let wq_pidx = producer
                .user_wq_pidx
                .or(in_status_page)
                .unwrap_or(producer.wq_pidx);
            producer.deferred = 0;
            drop(inner);

            self.hw
                .adapter
                .resync_doorbell(ring.id.try_into()?, wq_pidx, ring.size.slots)
        })
    }
}
