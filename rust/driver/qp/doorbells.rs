// SPDX-License-Identifier: GPL-2.0

//! Ringing a queue pair's doorbells, or owing them while [`super::db_flow`] has that stopped.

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
use t4::abi::ring_status;

/// Receives first: the answer to a send may need one.
const SIDES: [Side; 2] = [Side::Receive, Side::Send];

/// What the adapter has not been told about a ring.
#[derive(Default)]
pub(super) struct Debt {
    slots: u16,
    /// A user's producer slot, while all of its posts pass through the kernel. The library's own
    /// note of that lags behind: it is written after the doorbell.
    user_producer: Option<u16>,
}

impl Inner {
    fn debt(&mut self, side: Side) -> &mut Debt {
        let [sends, receives] = &mut self.debts;
        match side {
            Side::Send => sends,
            Side::Receive => receives,
        }
    }
}

impl Qp {
    fn rings(&self) -> impl Iterator<Item = (Side, &Ring)> {
        (SIDES.into_iter()).filter_map(|side| Some((side, self.ring(side)?)))
    }

    /// Tells the adapter of requests that the kernel has written to `ring`, which is on `side`.
    #[inline(always)]
    pub(super) fn ring_written(
        &self,
        inner: &mut Locked<'_>,
        (side, ring): (Side, &Ring),
        written: &Written<'_>,
    ) {
        if self.hw.doorbells.is_deferring() {
            let debt = inner.debt(side);
            // No more can be owed than the ring has slots.
            debt.slots = debt.slots.wrapping_add(written.slots);
        } else {
            ring.ring_written(written, inner);
        }
    }

    /// Tells the adapter of `slots` slots that a user's library has written.
    pub(super) fn ring_for_user(&self, side: Side, slots: u32) -> Result {
        // A consumer in the kernel has no library, so it can only be setting a sequence number.
        if !self.of_user {
            return Ok(());
        }
        let ring = self.ring(side).ok_or(EINVAL)?;
        let size = ring.shape.slots;
        // No library means that: it is a program that sets a sequence number, as on InfiniBand.
        if slots >= size.into() {
            return Ok(());
        }
        let after = u32::from(ring.user_producer(&self.hw)?).checked_add(slots);
        let after = after.and_then(|after| after.checked_rem(size.into()));
        let after = u16::try_from(after.ok_or(EINVAL)?)?;
        let slots = u16::try_from(slots)?;

        let mut inner = self.inner.lock();
        if !self.hw.doorbells.is_deferring() {
            ring.ring_doorbell(slots);
            return Ok(());
        }
        let debt = inner.debt(side);
        let owed = debt.slots.checked_add(slots).filter(|owed| *owed < size);
        *debt = Debt {
            slots: owed.ok_or(EINVAL)?,
            user_producer: Some(after),
        };
        Ok(())
    }

    /// Sets the flag that a library watches if it is too old to know the device's status page.
    pub(crate) fn tell_library_to_defer(&self, defer: bool) {
        if self.of_user {
            (self.status_ring()).set_status(ring_status::DOORBELLS_OFF, u8::from(defer));
        }
    }

    pub(crate) fn owes_doorbells(&self) -> bool {
        self.inner.lock().debts.iter().any(|debt| debt.slots != 0)
    }

    fn pay(&self, inner: &mut Inner) {
        for (side, ring) in self.rings() {
            ring.ring_doorbell(mem::take(&mut inner.debt(side).slots));
        }
    }

    /// Rings for what is owed.
    pub(crate) fn pay_doorbells(&self) {
        self.pay(&mut self.inner.lock());
    }

    /// Rings for what is owed, now that a user rings for itself again.
    pub(crate) fn settle_doorbells(&self) {
        let mut inner = self.inner.lock();
        self.pay(&mut inner);
        inner.debts = Default::default();
    }

    /// Rings for all that the adapter has not heard of, whether it was owed or has been dropped.
    pub(crate) fn resync_doorbells(&self) -> Result {
        self.rings().try_for_each(|(side, ring)| {
            let noted = self.of_user.then(|| ring.user_producer(&self.hw));
            let noted = noted.transpose()?;

            // Whatever is posted after this is owed again, and lies beyond `producer`.
            let mut inner = self.inner.lock();
            let kernel_producer = match side {
                Side::Send => inner.send_producer,
                Side::Receive => inner.receive_producer,
            };
            let debt = inner.debt(side);
            let producer = debt.user_producer.or(noted).unwrap_or(kernel_producer);
            debt.slots = 0;
            drop(inner);

            (self.hw.adapter).resync_doorbell(ring.id.try_into()?, producer, ring.shape.slots)
        })
    }
}
