// SPDX-License-Identifier: GPL-2.0

//! Requests that the firmware answers, and what happens when it does not.
//!
//! A request carries a cookie that comes back in the reply. Ours is the number of a [`Ticket`] and
//! a generation, so a late, repeated or invented reply matches nothing.
//!
//! Until the firmware confirms that it has let go of an object, the adapter may still use its ids
//! and memory. If that confirmation does not come they go into quarantine, where they stay until
//! it does or the adapter is gone. Only that object is affected.

use crate::stats::Stats;
use abstractions::{event::Event, ratelimited, workqueue::Handle};
use abstractions::{new_spinlock_irq, sync::SpinLockIrq};
use core::mem;
use cxgb4::Stop;
use kernel::{
    impl_has_work, new_work,
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
    sync::{Arc, ArcBorrow},
    time::{Delta, Instant, Monotonic},
    workqueue::{Work, WorkItem},
};

/// How long the firmware gets to answer.
const PATIENCE: Delta = Delta::from_secs(60);

/// How long it gets while the device is being removed. After one miss it is not asked again.
const PATIENCE_AT_REMOVAL: Delta = Delta::from_secs(2);

/// How often a waiter looks whether removal has begun.
const RECHECK: Delta = Delta::from_millis(500);

/// Someone who is told of a reply, instead of sleeping for it.
pub(crate) trait Listener: Send + Sync {
    /// Takes the outcome. It runs under a spinlock, and must not use any [`Ticket`].
    fn answered(self: ArcBorrow<'_, Self>, outcome: Result);
}

/// Ids and memory that the adapter may be using.
pub(crate) trait Held: Send + Sync {}

impl<T: Send + Sync> Held for T {}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Normal,
    Removing,
    /// Requests fail at once.
    Silent,
}

/// The latest request of a ticket.
struct Slot {
    generation: u32,
    /// `None` while the reply is due.
    outcome: Option<Result>,
    /// It stays after the reply, so that the receive path never drops it.
    listener: Option<Arc<dyn Listener>>,
    /// Set when the ticket has ended in quarantine.
    held: Option<Arc<dyn Held>>,
}

impl Slot {
    fn finish(&mut self, outcome: Result) {
        self.outcome = Some(outcome);
        if let Some(listener) = &self.listener {
            listener.as_arc_borrow().answered(outcome);
        }
    }
}

struct Table {
    mode: Mode,
    last_number: u32,
    slots: RBTree<u32, Slot>,
}

/// The outstanding requests of a device.
#[pin_data]
pub(crate) struct Firmware {
    stats: Arc<Stats>,
    queue: Handle,
    #[pin]
    table: SpinLockIrq<Table>,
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
            .discharge(|slot| slot.outcome == Some(Ok(())))
            .is_some()
        {}
    }
}

impl Firmware {
    pub(crate) fn new(stats: Arc<Stats>, queue: Handle) -> Result<Arc<Self>> {
        let table = Table {
            mode: Mode::Normal,
            last_number: 0,
            slots: RBTree::new(),
        };
        let firmware = pin_init!(Self {
            stats,
            queue,
            table <- new_spinlock_irq!(table, "Firmware::table"),
            sweep <- new_work!("Firmware::sweep"),
        });
        Arc::pin_init(firmware, GFP_KERNEL)
    }

    /// Creates a ticket. Nothing that is done with it afterwards allocates.
    pub(crate) fn ticket(self: &Arc<Self>) -> Result<Ticket> {
        let answered = Arc::pin_init(Event::new(), GFP_KERNEL)?;
        let node = RBTreeNodeReservation::new(GFP_KERNEL)?;
        let slot = Slot {
            generation: 0,
            outcome: Some(Ok(())),
            listener: None,
            held: None,
        };
        let mut table = self.table.lock();
        let mut number = table.last_number.wrapping_add(1);
        while table.slots.get(&number).is_some() {
            number = number.wrapping_add(1);
        }
        table.last_number = number;
        table.slots.insert(node.into_node(number, slot));
        Ok(Ticket {
            firmware: self.clone(),
            number,
            answered,
            unanswered: false,
        })
    }

    /// Takes a reply, whose `status` is 0 or a positive errno. Tells whether it was due.
    pub(crate) fn reply(self: &Arc<Self>, cookie: u64, status: u8) -> bool {
        let [number, generation]: [u32; 2] = zerocopy::transmute!(cookie);
        let mut table = self.table.lock();
        let due = |slot: &&mut Slot| slot.generation == generation && slot.outcome.is_none();
        let Some(slot) = table.slots.get_mut(&number).filter(due) else {
            return false;
        };
        slot.finish(match status {
            0 => Ok(()),
            errno => Err(Error::from_errno(i32::from(errno).wrapping_neg())),
        });
        if slot.held.is_some() {
            self.queue.enqueue(self.clone());
        }
        true
    }

    /// Stops relying on the firmware: it gets little time to answer, or none if it has failed.
    pub(crate) fn begin_removal(&self, why: Stop) {
        match why {
            Stop::Fatal => self.give_up(),
            _ => self.table.lock().mode = Mode::Removing,
        }
    }

    /// Empties the quarantine, when the device has no users left.
    pub(crate) fn end_removal(&self, why: Stop) {
        self.give_up();
        while let Some(slot) = self.discharge(|_| true) {
            // The adapter runs on, and may yet write to this memory.
            if why == Stop::Unload && slot.outcome != Some(Ok(())) {
                ratelimited!(
                    pr_warn,
                    "leaking an object that the adapter has not given back\n"
                );
                mem::forget(slot.held);
            }
        }
    }

    /// Fails all requests, present and future.
    fn give_up(&self) {
        let mut table = self.table.lock();
        table.mode = Mode::Silent;
        let due = table
            .slots
            .values_mut()
            .filter(|slot| slot.outcome.is_none());
        due.for_each(|slot| slot.finish(Err(EIO)));
    }

    /// Takes a slot that is `ready` out of quarantine.
    fn discharge(&self, ready: impl Fn(&Slot) -> bool) -> Option<Slot> {
        let mut table = self.table.lock();
        let mut slots = table.slots.iter();
        let (&number, _) = slots.find(|(_, slot)| slot.held.is_some() && ready(slot))?;
        self.stats.quarantined.lower();
        table.slots.remove(&number)
    }
}

impl Listener for Event {
    fn answered(self: ArcBorrow<'_, Self>, _outcome: Result) {
        self.signal();
    }
}

/// The right to have one request outstanding at a time. A new one supersedes the last.
pub(crate) struct Ticket {
    firmware: Arc<Firmware>,
    number: u32,
    answered: Arc<Event>,
    unanswered: bool,
}

impl Ticket {
    fn with_slot<R>(&self, f: impl FnOnce(&mut Slot, Mode) -> R) -> Option<R> {
        let mut table = self.firmware.table.lock();
        let mode = table.mode;
        table.slots.get_mut(&self.number).map(|slot| f(slot, mode))
    }

    /// Begins a request whose reply goes to `listener`, and returns its cookie.
    ///
    /// The caller sees to a deadline. Fails with `EIO` if the firmware has been given up on.
    pub(crate) fn expect(&self, listener: Arc<dyn Listener>) -> Result<u64> {
        let mut listener = Some(listener);
        let begun = self.with_slot(|slot, mode| {
            if mode == Mode::Silent {
                return Err(EIO);
            }
            // Never 0, so that no cookie is: the firmware does not answer such a request.
            slot.generation = slot.generation.checked_add(1).unwrap_or(1);
            slot.outcome = None;
            mem::swap(&mut slot.listener, &mut listener);
            Ok(zerocopy::transmute!([self.number, slot.generation]))
        });
        begun.ok_or(EIO)?
    }

    /// Stops expecting a reply, and lets go of the listener.
    pub(crate) fn forget(&self) {
        self.with_slot(|slot, _| {
            slot.outcome.get_or_insert(Err(ECANCELED));
            slot.listener.take()
        });
    }

    /// Has `send` send a request with the cookie that it is given.
    pub(crate) fn post(&self, send: impl FnOnce(u64) -> Result) -> Result {
        // Once the last request is forgotten, its reply can no longer signal the event.
        self.forget();
        self.answered.reset();
        send(self.expect(self.answered.clone())?).inspect_err(|_| self.forget())
    }

    /// Has `send` send a request with the cookie that it is given, and sleeps for the reply.
    pub(crate) fn call(&mut self, send: impl FnOnce(u64) -> Result) -> Result {
        self.post(send)?;
        self.wait()
    }

    /// Sleeps for the reply to the request that was posted last.
    pub(crate) fn wait(&mut self) -> Result {
        let start = Instant::<Monotonic>::now();
        loop {
            self.answered.wait(RECHECK);
            let (outcome, mode) = self
                .with_slot(|slot, mode| (slot.outcome, mode))
                .ok_or(EIO)?;
            if let Some(outcome) = outcome {
                self.unanswered = mode == Mode::Silent && outcome.is_err();
                return outcome;
            }
            let removing = mode == Mode::Removing;
            if start.elapsed()
                >= if removing {
                    PATIENCE_AT_REMOVAL
                } else {
                    PATIENCE
                }
            {
                ratelimited!(pr_err, "the firmware has not answered a request\n");
                self.firmware.stats.unanswered.bump();
                self.unanswered = true;
                if removing {
                    self.firmware.give_up();
                }
                return Err(ETIMEDOUT);
            }
        }
    }

    /// Tells whether the last [`Ticket::wait`] went unanswered, and so may yet take effect.
    pub(crate) fn unanswered(&self) -> bool {
        self.unanswered
    }

    /// Has `send` ask the firmware to let go of `held`, which is dropped once it has.
    ///
    /// This sleeps for the reply, unless the firmware still owes one. Without a good reply, `held`
    /// goes into quarantine.
    pub(crate) fn release(mut self, held: Arc<dyn Held>, send: impl FnOnce(u64) -> Result) {
        let confirmed = if self.unanswered {
            self.post(send).and(Err(ETIMEDOUT))
        } else {
            self.call(send)
        };
        match confirmed {
            Ok(()) => return,
            Err(error) if error == ETIMEDOUT => {}
            // If it was never sent, the slot still has the outcome of the request before.
            Err(error) => {
                self.with_slot(|slot, _| slot.outcome = Some(Err(error)));
            }
        }
        self.abandon(held);
    }

    /// Keeps `held` in quarantine until the last request has had a good reply.
    pub(crate) fn abandon(self, held: Arc<dyn Held>) {
        self.firmware.stats.quarantined.bump();
        self.with_slot(|slot, _| slot.held = Some(held));
        // The reply may have come meanwhile.
        self.firmware.queue.enqueue(self.firmware.clone());
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut table = self.firmware.table.lock();
        let quarantined = table
            .slots
            .get(&self.number)
            .is_some_and(|slot| slot.held.is_some());
        let slot = (!quarantined).then(|| table.slots.remove_node(&self.number));
        drop(table);
        drop(slot);
    }
}
