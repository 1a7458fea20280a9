// SPDX-License-Identifier: GPL-2.0

//! Matches each `FW6_TYPE_WR_RPL` to the task that sleeps for it, and deals with replies that never
//! come. The requests are `FW_RI_RES_WR` and `FW_ULPTX_WR`.
//!
//! One spinlock covers all requests of a device. A verb takes it in its task, and a reply in the
//! softirq.
//!
//! A request carries a cookie that comes back in the reply, so a late, repeated or invented
//! reply matches nothing.
//!
//! Until the firmware confirms that it has released an object, the adapter may still use the
//! object's ids and memory. If that confirmation does not come, they go into *quarantine*: they are
//! not freed until it comes or the adapter is gone. No other object is affected.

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
    compat::at_least_nanos,
    dma::InUse,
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
    str::CString,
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

/// What becomes of the adapter's DMA when the driver leaves it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum AdapterDma {
    /// The adapter may still write to memory whose release it has not confirmed.
    GoesOn,
    Ends,
}

/// How far the firmware can be relied on to answer.
#[derive(Clone, Copy, PartialEq)]
enum Availability {
    Normal,
    /// The device is being removed. After one request has timed out, no more are sent.
    Removing,
    /// The driver has given up on the firmware, and requests fail at once.
    Silent,
}

impl Availability {
    /// How long the firmware gets to answer.
    fn reply_timeout(self) -> Delta {
        Delta::from_secs(if self == Self::Normal { 60 } else { 2 })
    }
}

/// The state of the latest request that was posted through a [`FwRequest`].
struct RequestSlot {
    /// What the requests are about, for the log.
    object: &'static str,
    generation: u32,
    /// `None` while the reply is due.
    outcome: Option<Result>,
    /// Signalled when the outcome, or the firmware's availability, changes.
    wakeup: Arc<Latch>,
    /// The object's ids and memory, if they have gone into quarantine.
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

/// The requests of a device, by the number in their cookie.
struct RequestTable {
    availability: Availability,
    last_number: u32,
    last_generation: u32,
    slots: RBTree<u32, RequestSlot>,
}

/// The outstanding requests of a device.
#[pin_data]
pub(crate) struct Firmware {
    /// The PCI address, for the log.
    adapter_name: CString,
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
    pub(crate) fn new(
        adapter_name: &CStr,
        stats: Arc<Stats>,
        queue: workqueue::Handle,
    ) -> Result<Arc<Self>> {
        let table = RequestTable {
            availability: Availability::Normal,
            last_number: 0,
            last_generation: 0,
            slots: RBTree::new(),
        };
        let adapter_name = CString::try_from(adapter_name)?;
        let firmware = pin_init!(Self {
            adapter_name,
            stats,
            queue,
            table <- new_lock!(table, "Firmware::table"),
            sweep <- new_work!("Firmware::sweep"),
        });
        Arc::pin_init(firmware, GFP_KERNEL)
    }

    /// Prepares for requests about `object`. Nothing that is done with the result allocates.
    pub(crate) fn request(self: &Arc<Self>, object: &'static str) -> Result<FwRequest> {
        let wakeup = Arc::pin_init(Latch::new(), GFP_KERNEL)?;
        let node = kernel::rbtree::RBTreeNodeReservation::new(GFP_KERNEL)?;
        let slot = RequestSlot {
            object,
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

    /// Handles a `FW6_TYPE_WR_RPL`, whose `status` is 0 or a positive errno. Tells whether a
    /// request was waiting for it.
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
        // Unlock before waking the waiter, because the first thing that it does is take this lock.
        drop(table);
        wakeup.signal();
        true
    }

    /// Schedules a worker to free the quarantined objects that the adapter is done with. It can be
    /// called in any context.
    pub(crate) fn review_quarantine(self: &Arc<Self>) {
        self.queue.enqueue(self.clone());
    }

    /// Changes the availability, and wakes every waiter so that it acts on that.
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

    /// Shortens the time that the firmware gets to answer. If the adapter has failed, all requests
    /// fail at once.
    pub(crate) fn begin_removal(&self, why: Stop) {
        if why.is_failure() {
            self.set_availability(Availability::Silent)
        } else {
            self.set_availability(Availability::Removing)
        }
    }

    /// Empties the quarantine, when the device has no users left.
    pub(crate) fn end_removal(&self, dma: AdapterDma) {
        self.set_availability(Availability::Silent);
        while let Some(slot) = self.take_from_quarantine(|_| true) {
            if dma == AdapterDma::GoesOn && slot.outcome != Some(Ok(())) {
                abstractions::ratelimited!(
                    pr_warn,
                    "{}: leaking {}, which the adapter has not given back\n",
                    &*self.adapter_name,
                    slot.object
                );
                mem::forget(slot.held.map(|(held, _)| held));
            }
        }
    }

    /// Removes one quarantined slot for which `ready` holds. The caller drops it outside the lock.
    fn take_from_quarantine(&self, ready: impl Fn(&RequestSlot) -> bool) -> Option<RequestSlot> {
        let mut table = self.table.lock();
        let mut slots = table.slots.iter();
        let (&number, _) = slots.find(|(_, slot)| slot.held.is_some() && ready(slot))?;
        table.slots.remove(&number)
    }
}

/// A slot in the table of requests, for one outstanding request at a time. When another is posted,
/// the reply to the previous one is no longer accepted.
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
    /// Fails with `EIO` if the driver has given up on the firmware.
    fn post(&self, send: impl FnOnce(u64) -> Result) -> Result {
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
        self.wait(None)
    }

    /// Sleeps for the reply to the request that was posted last. The timeout runs from `start`, or
    /// else from now.
    fn wait(&mut self, mut start: Option<Instant<Monotonic>>) -> Result {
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
                self.log_unanswered();
                self.firmware.stats.unanswered.bump();
                self.unanswered = true;
                if availability == Availability::Removing {
                    self.firmware.set_availability(Availability::Silent);
                }
                return Err(ETIMEDOUT);
            }
            self.wakeup.wait(at_least_nanos(left));
        }
    }

    #[cold]
    #[inline(never)]
    fn log_unanswered(&self) {
        let adapter = &*self.firmware.adapter_name;
        let object = self.with_slot(|slot, _| slot.object).unwrap_or_default();
        abstractions::ratelimited!(
            pr_err,
            "{adapter}: the firmware has not answered a request for {object}\n"
        );
    }

    /// Tells whether the last [`FwRequest::wait`] went unanswered, and so may yet take effect.
    pub(crate) fn unanswered(&self) -> bool {
        self.unanswered
    }

    /// Has `send` ask the firmware to let go of `held`, and returns without waiting.
    pub(crate) fn release(
        self,
        held: Arc<IdsAndMemory>,
        send: impl FnOnce(u64) -> Result,
    ) -> Release {
        Release {
            worth_waiting: self.post(send).is_ok() && !self.unanswered,
            asked: Instant::now(),
            fw_request: self,
            held: InUse::new(held),
        }
    }

    /// Keeps `held` in quarantine until the last request has had a good reply.
    pub(crate) fn abandon(self, held: Arc<IdsAndMemory>) {
        let held = (held, stats::Quarantined::new(&self.firmware.stats));
        self.with_slot(|slot, _| slot.held = Some(held));
        // The reply may have come before `held` was stored, in which case it has scheduled no
        // worker.
        self.firmware.review_quarantine();
    }
}

/// An object that the firmware has been asked to let go of.
#[must_use]
pub(crate) struct Release {
    fw_request: FwRequest,
    held: InUse<Arc<IdsAndMemory>>,
    /// The request has been sent, and the one before it was answered.
    worth_waiting: bool,
    /// The timeout runs from here, so that releases which are finished in turn time out together.
    asked: Instant<Monotonic>,
}

impl Release {
    /// Sleeps for the reply, and tells whether a good one has come in time.
    fn confirm(&mut self) -> bool {
        self.worth_waiting && self.fw_request.wait(Some(self.asked)).is_ok()
    }

    /// Sleeps for the reply, and then drops the object's ids and memory. If no good reply comes,
    /// they go into quarantine.
    pub(crate) fn finish(mut self) {
        let confirmed = self.confirm();
        let held = self.held.into_inner();
        if !confirmed {
            self.fw_request.abandon(held);
        }
    }

    /// Like [`Self::finish`], for a memory region of `domain`. If a QP of that domain has not
    /// stopped when it was told to, the region stays in quarantine until the QP has stopped, even
    /// if the firmware confirms the release.
    pub(crate) fn finish_region(mut self, domain: Arc<Domain>) {
        let confirmed = self.confirm();
        let held = self.held.into_inner();
        if !confirmed || domain.has_unstopped_qp() {
            self.fw_request
                .with_slot(|slot, _| slot.domain = Some(domain));
            self.fw_request.abandon(held);
        }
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
