// SPDX-License-Identifier: GPL-2.0

//! Flow control for T4's doorbell FIFO, which drops doorbells when it overflows.
//!
//! When cxgb4 reports the FIFO full, ringing stops: the kernel's queue pairs keep count of what
//! they owe, and users are told to leave ringing to the kernel, which keeps count for them. When
//! it has drained, the debts are paid at a pace that it can take. If doorbells were dropped, every
//! queue is first brought up to date from what the adapter believes its producer index to be.
//!
//! ```text
//! NORMAL --full--> STOPPED --empty--> FLOW_CONTROL --paid--> NORMAL
//!                   |   ^                  |
//!           dropped v   |                  '--full--> STOPPED
//!                  RECOVERY
//! ```

use crate::device::Device;
use abstractions::ratelimited;
use abstractions::{new_spinlock_irq, sync::SpinLockIrq};
use core::mem::offset_of;
use cxgb4::{trace, DoorbellEvent};
use kernel::{
    prelude::*,
    sync::atomic::{AtomicFlag, Relaxed},
    time::{delay::fsleep, Delta, Instant, Monotonic},
};
use t4::abi::DeviceStatus;

/// How many queue pairs ring before the FIFO is looked at again.
const BATCH: usize = 64;

/// How long one event may wait, in all, for the FIFO to drain. After that it rings regardless:
/// the worst that this can bring is another drop, which is recovered from.
const PATIENCE: Delta = Delta::from_secs(5);

/// The time that users get to finish a post that they began before ringing stopped.
const SETTLE: Delta = Delta::from_millis(20);

#[derive(Clone, Copy, PartialEq)]
enum State {
    Normal,
    Stopped,
    Recovery,
    FlowControl,
}

impl State {
    fn name(self) -> &'static CStr {
        match self {
            Self::Normal => c"NORMAL",
            Self::Stopped => c"STOPPED",
            Self::Recovery => c"RECOVERY",
            Self::FlowControl => c"FLOW_CONTROL",
        }
    }
}

/// Whether a device's doorbells may be rung.
#[pin_data]
pub(crate) struct Flow {
    #[pin]
    state: SpinLockIrq<State>,
    /// The state is not `Normal`. Posting reads this under the lock of its queue pair.
    deferring: AtomicFlag,
}

impl Flow {
    pub(crate) fn new() -> Result<Pin<KBox<Self>>> {
        let flow = pin_init!(Self {
            state <- new_spinlock_irq!(State::Normal, "Flow::state"),
            deferring: AtomicFlag::new(false),
        });
        KBox::pin_init(flow, GFP_KERNEL)
    }

    /// Tells whether a doorbell must be owed instead of rung.
    #[inline]
    pub(crate) fn is_deferring(&self) -> bool {
        self.deferring.load(Relaxed)
    }

    pub(crate) fn state_name(&self) -> &'static CStr {
        self.state.lock().name()
    }
}

/// Acts on news of the FIFO. `Full` comes in interrupt context; the others come one at a time.
pub(crate) fn handle(device: &Device, event: DoorbellEvent) {
    let stats = &device.stats;
    match event {
        DoorbellEvent::Full => {
            enter(device, None, State::Stopped);
            stats.db_state_transitions.bump();
            stats.db_full.bump();
        }
        DoorbellEvent::Empty => {
            resume(device);
            stats.db_empty.bump();
        }
        DoorbellEvent::Dropped => {
            enter(device, None, State::Recovery);
            if let Err(error) = recover(device) {
                let name = device.adapter.name();
                ratelimited!(
                    pr_err,
                    "{name}: lost doorbells were not recovered: {error:?}\n"
                );
            }
            enter(device, None, State::Stopped);
            stats.db_drop.bump();
        }
    }
}

/// Moves to `next`, unless the state is another than `from`, and lets users know.
fn enter(device: &Device, from: Option<State>, next: State) -> bool {
    let flow = &device.doorbells;
    let mut state = flow.state.lock();
    if from.is_some_and(|from| from != *state) {
        return false;
    }
    trace::doorbell_state(&device.adapter, state.name(), next.name());
    *state = next;
    let deferring = next != State::Normal;
    if flow.deferring.xchg(deferring, Relaxed) != deferring {
        (device.verbs.status).write(offset_of!(DeviceStatus, db_off), u8::from(deferring));
        for (_, qp) in device.verbs.qps.iter() {
            qp.tell_library_to_defer(deferring);
        }
    }
    true
}

/// Sleeps until fewer than `level` doorbells wait in the FIFO, or patience has run out.
fn await_room(device: &Device, level: u32, since: Instant<Monotonic>) {
    let full = || (device.adapter.doorbell_backlog()).is_ok_and(|backlog| backlog >= level);
    while since.elapsed() < PATIENCE && full() {
        fsleep(Delta::from_millis(1));
    }
}

fn resume(device: &Device) {
    if !enter(device, Some(State::Stopped), State::FlowControl) {
        return;
    }
    if pay_debts(device) && enter(device, Some(State::FlowControl), State::Normal) {
        device.stats.db_state_transitions.bump();
        // Those that posted after their turn, and before they could see the new state.
        for (_, qp) in device.verbs.qps.iter() {
            qp.settle_doorbells();
        }
    } else {
        device.stats.db_fc_interruptions.bump();
    }
}

/// Rings for every queue pair that owes it. Returns `false` if the FIFO has filled again.
fn pay_debts(device: &Device) -> bool {
    let (start, level) = (
        Instant::now(),
        device.adapter.info().dbfifo_int_thresh.max(1),
    );
    let qps = device.verbs.qps.iter();
    for (count, (_, qp)) in qps.filter(|(_, qp)| qp.owes_doorbells()).enumerate() {
        if count % BATCH == 0 {
            await_room(device, level, start);
        }
        if *device.doorbells.state.lock() != State::FlowControl {
            return false;
        }
        qp.pay_doorbells();
    }
    true
}

/// Rings for whatever the adapter has missed. One queue's failure does not stop the others.
fn recover(device: &Device) -> Result {
    fsleep(SETTLE);
    let start = Instant::now();
    await_room(device, 1, start);
    device.adapter.flush_egress_contexts()?;
    let mut outcome = Ok(());
    for (_, qp) in device.verbs.qps.iter() {
        outcome = outcome.and(qp.resync_doorbells());
        await_room(device, 1, start);
    }
    outcome
}
