// SPDX-License-Identifier: GPL-2.0

//! Requests for whose answer a verb sleeps, and what happens when the firmware gives none.
//!
//! A request carries a cookie that comes back in the reply, so a late, repeated or invented
//! reply matches nothing.
//!
//! Until the firmware confirms that it has let go of an object, the adapter may still use its ids
//! and memory. If that confirmation does not come they go into quarantine, where they stay until
//! it does or the adapter is gone. Only that object is affected.

#[cfg(CONFIG_INFINIBAND_CXGB4_RUST_KUNIT_TEST)]
mod kunit;

use super::{
    cookie,
    domain::Domain,
    stats::{
        self,
        Stats, //
    }, //
};
use abstractions::{
    latch::Latch,
    new_lock,
    sync::SpinLockBh,
    workqueue, //
};
use core::mem;
use cxgb4::Stop;
use kernel::{
    impl_has_work,
    new_work,
    prelude::*,
    rbtree::RBTree,
    sync::Arc,
    time::{
        Delta,
        Instant,
        Monotonic, //
    },
    workqueue::{
        Work,
        WorkItem, //
    }, //
};

/// Ids and memory that the adapter may be using.
pub(crate) type IdsAndMemory = dyn Send + Sync;

#[derive(Clone, Copy, PartialEq)]
enum Availability {
    Normal,
    /// After one miss the firmware is not asked again.
    Removing,
    /// Requests fail at once.
    Silent,
}

impl Availability {
    /// How long the firmware gets to answer.
    fn reply_timeout(self) -> Delta {
        Delta::from_secs(if self == Self::Normal { 60 } else { 2 })
    }
}

/// The latest use of a [`FwRequest`].
struct RequestSlot {
    generation: u32,
    /// `None` while the reply is due.
    outcome: Option<Result>,
    /// Signalled when the outcome or the mode changes.
    wakeup: Arc<Latch>,
    /// Set when the request has ended in quarantine.
    held: Option<(Arc<IdsAndMemory>, stats::Quarantined)>,
    /// The domain whose QPs can reach the object, if that is a region.
    domain: Option<Arc<Domain>>,
}

impl RequestSlot {
    /// Tells whether the adapter is known to be done with the object.
    fn is_confirmed(&self) -> bool {
        let reachable = self
            .domain
            .as_ref()
            .is_some_and(|domain| domain.has_unstopped_qp());
        self.outcome == Some(Ok(())) && !reachable
    }
}

struct RequestTable {
    availability: Availability,
    last_number: u32,
    last_generation: u32,
    slots: RBTree<u32, RequestSlot>,
}

/// The outstanding requests of a device.
#[pin_data]
pub(crate) struct Firmware {
    stats: Arc<Stats>,
    queue: workqueue::Handle,
    #[pin]
    table: SpinLockBh<RequestTable>,
    /// Frees what a late reply has let out of quarantine.
    #[pin]
    sweep: Work<Self>,
}

impl_has_work! {
    impl HasWork<Self> for Firmware { self.sweep }
}

impl WorkItem for Firmware {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        while this
            .take_from_quarantine(RequestSlot::is_confirmed)
            .is_some()
        {}
    }
}

impl Firmware {
    pub(crate) fn new(stats: Arc<Stats>, queue: workqueue::Handle) -> Result<Arc<Self>> {
        let table = RequestTable {
            availability: Availability::Normal,
            last_number: 0,
            last_generation: 0,
            slots: RBTree::new(),
        };
        let firmware = pin_init!(Self {
            stats,
            queue,
            table <- new_lock!(table, "Firmware::table"),
            sweep <- new_work!("Firmware::sweep"),
        });
        Arc::pin_init(firmware, GFP_KERNEL)
    }

    /// Prepares for a request. Nothing that is done with it afterwards allocates.
    pub(crate) fn request(self: &Arc<Self>) -> Result<FwRequest> {
        let wakeup = Arc::pin_init(Latch::new(), GFP_KERNEL)?;
        let node = kernel::rbtree::RBTreeNodeReservation::new(GFP_KERNEL)?;
        let slot = RequestSlot {
            generation: 0,
            outcome: Some(Ok(())),
            wakeup: wakeup.clone(),
            held: None,
            domain: None,
        };
        let mut table = self.table.lock();
        let after = |number: u32| number.wrapping_add(1) & cookie::Cookie::MAX_ID;
        let mut number = after(table.last_number);
        while table.slots.get(&number).is_some() {
            number = after(number);
            if number == table.last_number {
                return Err(ENOMEM);
            }
        }
        table.last_number = number;
        table.slots.insert(node.into_node(number, slot));
        Ok(FwRequest {
            firmware: self.clone(),
            number,
            wakeup,
            unanswered: false,
        })
    }

    /// Takes a reply, whose `status` is 0 or a positive errno. Tells whether it was due.
    pub(crate) fn reply(self: &Arc<Self>, cookie: cookie::Cookie, status: u8) -> bool {
        let mut table = self.table.lock();
        let due = |slot: &&mut RequestSlot| {
            slot.generation == cookie.generation && slot.outcome.is_none()
        };
        let Some(slot) = table.slots.get_mut(&cookie.id()).filter(due) else {
            return false;
        };
        slot.outcome = Some(match status {
            0 => Ok(()),
            errno => Err(Error::from_errno(i32::from(errno).wrapping_neg())),
        });
        if slot.held.is_some() {
            self.review_quarantine();
        }
        let wakeup = slot.wakeup.clone();
        // The waiter wants this lock first of all.
        drop(table);
        wakeup.signal();
        true
    }

    /// Has a worker free what the adapter is done with. Callable from any context.
    pub(crate) fn review_quarantine(self: &Arc<Self>) {
        self.queue.enqueue(self.clone());
    }

    fn set_availability(&self, availability: Availability) {
        let mut table = self.table.lock();
        table.availability = availability;
        for slot in table.slots.values_mut() {
            if availability == Availability::Silent {
                slot.outcome.get_or_insert(Err(EIO));
            }
            slot.wakeup.signal();
        }
    }

    /// Stops relying on the firmware: it gets little time to answer, or none if it has failed.
    pub(crate) fn begin_removal(&self, why: Stop) {
        if why.is_failure() {
            self.set_availability(Availability::Silent)
        } else {
            self.set_availability(Availability::Removing)
        }
    }

    /// Empties the quarantine, when the device has no users left.
    pub(crate) fn end_removal(&self, why: Stop) {
        self.set_availability(Availability::Silent);
        while let Some(slot) = self.take_from_quarantine(|_| true) {
            // The adapter runs on, and may yet write to this memory.
            if why == Stop::Unload && slot.outcome != Some(Ok(())) {
                abstractions::ratelimited!(
                    pr_warn,
                    "leaking an object that the adapter has not given back\n"
                );
                mem::forget(slot.held.map(|(held, _)| held));
            }
        }
    }

    /// Takes a slot that is `ready` out of quarantine.
    fn take_from_quarantine(&self, ready: impl Fn(&RequestSlot) -> bool) -> Option<RequestSlot> {
        let mut table = self.table.lock();
        let mut slots = table.slots.iter();
        let (&number, _) = slots.find(|(_, slot)| slot.held.is_some() && ready(slot))?;
        table.slots.remove(&number)
    }
}

/// The right to have one request outstanding at a time. A new one supersedes the last.
pub(crate) struct FwRequest {
    firmware: Arc<Firmware>,
    number: u32,
    wakeup: Arc<Latch>,
    unanswered: bool,
}

impl FwRequest {
    fn with_slot<R>(&self, f: impl FnOnce(&mut RequestSlot, Availability) -> R) -> Option<R> {
        let mut table = self.firmware.table.lock();
        let availability = table.availability;
        table
            .slots
            .get_mut(&self.number)
            .map(|slot| f(slot, availability))
    }

    /// Has `send` send a request with the cookie that it is given.
    ///
    /// Fails with `EIO` if the firmware has been given up on.
    pub(crate) fn post(&self, send: impl FnOnce(u64) -> Result) -> Result {
        let mut table = self.firmware.table.lock();
        let availability = table.availability;
        let generation = table.last_generation.wrapping_add(1);
        table.last_generation = generation;
        let slot = table.slots.get_mut(&self.number).ok_or(EIO)?;
        slot.generation = generation;
        slot.outcome = (availability == Availability::Silent).then_some(Err(EIO));
        slot.outcome.transpose()?;
        drop(table);

        let cookie = cookie::Cookie::new(cookie::CookieKind::FwRequest, self.number, generation);
        send(cookie.into()).inspect_err(|&error| {
            self.with_slot(|slot, _| slot.outcome = Some(Err(error)));
        })
    }

    /// Has `send` send a request with the cookie that it is given, and sleeps for the reply.
    pub(crate) fn call(&mut self, send: impl FnOnce(u64) -> Result) -> Result {
        self.post(send)?;
        self.wait()
    }

    /// Sleeps for the reply to the request that was posted last.
    pub(crate) fn wait(&mut self) -> Result {
        let mut start = None;
        loop {
            let poll_slot = |slot: &mut RequestSlot, availability| {
                slot.wakeup.reset();
                (slot.outcome, availability)
            };
            let (outcome, availability) = self.with_slot(poll_slot).ok_or(EIO)?;
            if let Some(outcome) = outcome {
                self.unanswered = availability == Availability::Silent && outcome.is_err();
                return outcome;
            }
            let start: &Instant<Monotonic> = start.get_or_insert_with(Instant::now);
            let left = availability
                .reply_timeout()
                .as_nanos()
                .wrapping_sub(start.elapsed().as_nanos());
            if left <= 0 {
                abstractions::ratelimited!(pr_err, "the firmware has not answered a request\n");
                self.firmware.stats.unanswered.bump();
                self.unanswered = true;
                if availability == Availability::Removing {
                    self.firmware.set_availability(Availability::Silent);
                }
                return Err(ETIMEDOUT);
            }
            self.wakeup.wait(Delta::from_nanos(left));
        }
    }

    /// Tells whether the last [`FwRequest::wait`] went unanswered, and so may yet take effect.
    pub(crate) fn unanswered(&self) -> bool {
        self.unanswered
    }

    /// Has `send` ask the firmware to let go of `held`, which is dropped once it has.
    ///
    /// This sleeps for the reply, unless the firmware still owes one. Without a good reply, `held`
    /// goes into quarantine.
    pub(crate) fn release(mut self, held: Arc<IdsAndMemory>, send: impl FnOnce(u64) -> Result) {
        if !self.confirm(send) {
            self.abandon(held);
        }
    }

    /// Does the same for a region of `domain`. If a QP of that has not stopped when told to, the
    /// adapter is not trusted to have let go of the region before it has stopped that QP too.
    pub(crate) fn release_region(
        mut self,
        held: Arc<IdsAndMemory>,
        domain: Arc<Domain>,
        send: impl FnOnce(u64) -> Result,
    ) {
        if !self.confirm(send) || domain.has_unstopped_qp() {
            self.with_slot(|slot, _| slot.domain = Some(domain));
            self.abandon(held);
        }
    }

    /// Has `send` send a request, and tells whether that has had a good reply in time.
    fn confirm(&mut self, send: impl FnOnce(u64) -> Result) -> bool {
        self.post(send).is_ok() && !self.unanswered && self.wait().is_ok()
    }

    /// Keeps `held` in quarantine until the last request has had a good reply.
    pub(crate) fn abandon(self, held: Arc<IdsAndMemory>) {
        let held = (held, stats::Quarantined::new(&self.firmware.stats));
        self.with_slot(|slot, _| slot.held = Some(held));
        // The reply may have come meanwhile.
        self.firmware.review_quarantine();
    }
}

impl Drop for FwRequest {
    fn drop(&mut self) {
        let slots = &mut self.firmware.table.lock().slots;
        if matches!(
            slots.get(&self.number),
            Some(RequestSlot { held: None, .. })
        ) {
            slots.remove(&self.number);
        }
    }
}
