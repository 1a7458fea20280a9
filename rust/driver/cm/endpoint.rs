// SPDX-License-Identifier: GPL-2.0

//! One end of a connection: its state machine, its lock, and what follows each step.

mod actions;
mod calls;
mod resources;
mod view;

pub(super) use resources::{
    Owned,
    Tid, //
};

use super::{
    errno,
    failures,
    listener::BacklogSlot,
    next_serial,
    path::Buffers,
    timeout,
    Cm, //
};
use crate::hw::{
    cookie::{
        Cookie,
        Kind, //
    },
    leftovers::Leftover,
    stats::Quarantined,
    Hw, //
};
use abstractions::{
    new_lock,
    rcu::{
        HasRcuHead,
        RcuArc,
        RcuHead, //
    },
    sync::{
        SpinLockBh,
        SpinLockBhGuard, //
    },
    timer::{
        Deadline,
        Expire,
        Timer, //
    },
    use_count::Use, //
};
use actions::Actions;
use cxgb4::{
    params,
    trace,
    Stop, //
};
use iwarp::{
    endpoint::{
        self,
        Event,
        Outcome,
        Phase, //
    },
    mpa,
    syn::Syn, //
};
use kernel::{
    alloc::Flags,
    impl_has_work,
    new_work,
    prelude::*,
    sync::{
        atomic::{
            ordering::{
                Full,
                Relaxed, //
            },
            AtomicFlag, //
        },
        Arc, //
    },
    task::Kuid,
    time::{
        ClockSource,
        RealTime, //
    },
    workqueue::{
        Work,
        WorkItem, //
    }, //
};
use rdma::iwarp::{
    FourTuple,
    Identity, //
};

/// The request whose answer the adapter owes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Due {
    Open,
    FirmwareOpen,
    Query,
    Init,
    Fini,
}

/// What an endpoint has from its first event until it has let go of everything.
pub(super) struct Life {
    pub(super) anchor: RcuArc<Endpoint>,
    /// The local IPv6 address, which thus stays in the adapter from one attempt to the next.
    clip: Option<cxgb4::Clip>,
    _guard: Use,
}

/// What the adapter has said of a connection. The ids stay in view after their release.
#[derive(Clone, Copy, Default)]
pub(crate) struct Facts {
    pub(crate) hwtid: u32,
    pub(crate) atid: u32,
    /// The endpoint is known by its hwtid, and not by its atid.
    pub(crate) has_tid: bool,
    /// The payload of a full segment.
    pub(crate) mss: u16,
    /// Negative advice while connecting, and afterwards.
    pub(crate) connect_advice: u32,
    pub(crate) abort_advice: u32,
}

/// Where the TCP stream stands.
#[derive(Default)]
struct Stream {
    /// The adapter has reported the handshake as complete.
    established: bool,
    send_next: u32,
    receive_next: u32,
    /// The part of the receive window that the adapter has yet to be given.
    credits_owed: u32,
}

/// What an endpoint keeps beside its machine.
#[derive(Default)]
pub(super) struct Context {
    pub(super) life: Option<Life>,
    pub(super) due: Option<Due>,
    pub(super) facts: Facts,
    stream: Stream,
    deadline: Option<Deadline>,
    cm_id: Option<Identity>,
    /// The place at the listener while the consumer decides, and whether its backlog was full.
    offer: Option<(BacklogSlot, bool)>,
    /// That backlog is why the connection fails.
    backlog_full: bool,
    quarantined: Option<Quarantined>,
    /// Who has connected or accepted, and that user's right to leave the endpoint behind.
    user: Option<Kuid>,
    leftover: Option<Leftover>,
}

impl Context {
    /// Tries to get the right to outlive the consumer.
    fn take_leftover(&mut self, hw: &Hw) -> bool {
        self.leftover = self.user.and_then(|user| hw.leftovers.take(user));
        self.leftover.is_some()
    }
}

struct Inner {
    machine: endpoint::Endpoint<Owned>,
    context: Context,
    buffers: Buffers,
}

#[pin_data]
pub(crate) struct Endpoint {
    rcu: RcuHead,
    cm: Arc<Cm>,
    pub(super) serial: u32,
    /// The addresses on the wire.
    pub(crate) ends: FourTuple,
    tos: u8,
    /// What a passive endpoint answers.
    pub(crate) syn: Option<Syn>,
    #[pin]
    inner: SpinLockBh<Inner>,
    #[pin]
    timer: Timer<Self>,
    /// An abort, or another message, was dropped for want of a next hop. The work item takes these.
    abort_unresolved: AtomicFlag,
    unresolved: AtomicFlag,
    #[pin]
    work: Work<Self>,
}

fn policy(cm: &Cm) -> Result<mpa::Policy> {
    let rtr = match params::P2P_TYPE.get() {
        0 => mpa::Rtr::Write,
        _ => mpa::Rtr::Read,
    };
    Ok(mpa::Policy {
        revision: params::MPA_REV.get().try_into()?,
        crc: params::CRC_ENABLED.enabled(),
        markers: params::MARKERS_ENABLED.enabled(),
        rtr: params::PEER2PEER.enabled().then_some(rtr),
        max_depth: cm.hw.limits.max_read_depth().try_into()?,
    })
}

impl Endpoint {
    /// Makes an idle endpoint. Dropping its life before [`Life::begin`] leaves nothing of it.
    pub(super) fn create(
        cm: &Arc<Cm>,
        ends: FourTuple,
        tos: u8,
        syn: Option<Syn>,
        flags: Flags,
    ) -> Result<Life> {
        let (guard, policy, buffers) = (cm.delay_removal()?, policy(cm)?, Buffers::new(flags)?);
        let serial = next_serial();
        let inner = init!(Inner {
            machine: endpoint::Endpoint::new(policy),
            context: Context::default(),
            buffers,
        });
        let endpoint = pin_init!(Self {
            rcu: RcuHead::default(),
            cm: cm.clone(),
            serial,
            ends,
            tos,
            syn,
            inner <- new_lock!(inner, "Endpoint::inner"),
            timer <- Timer::new(),
            abort_unresolved: AtomicFlag::new(false),
            unresolved: AtomicFlag::new(false),
            work <- new_work!("Endpoint::work"),
        });
        Ok(Life {
            anchor: RcuArc::new(Arc::pin_init(endpoint, flags)?)?,
            clip: cm.clips.claim(ends.local.ip())?,
            _guard: guard,
        })
    }

    pub(super) fn lock(self: &Arc<Self>) -> Locked<'_> {
        Locked {
            endpoint: self,
            inner: self.inner.lock(),
        }
    }

    fn cookie(&self, kind: Kind, id: u32) -> Cookie {
        Cookie::new(kind, id, self.serial)
    }

    /// The name under which the endpoint is now found.
    fn name(&self, facts: &Facts) -> Cookie {
        match facts.has_tid {
            true => self.cookie(Kind::Hwtid, facts.hwtid),
            false => self.cookie(Kind::Atid, facts.atid),
        }
    }

    /// Its place among the SYNs that await the firmware, of which an adapter can have 4096.
    pub(super) fn query_index(&self) -> u32 {
        self.serial % 4096
    }

    /// Leaves word for a worker: the caller may hold this endpoint's lock, or another's.
    pub(super) fn unresolved(self: &Arc<Self>, abort: bool) {
        match abort {
            true => self.abort_unresolved.xchg(true, Full),
            false => self.unresolved.xchg(true, Full),
        };
        self.cm.hw.work.enqueue(self.clone());
    }
}

impl Life {
    /// Gives a passive endpoint its first event.
    #[inline(always)]
    pub(super) fn begin(self, event: Event<'_, Owned>) {
        let endpoint = Arc::clone(&self.anchor);
        let mut locked = endpoint.lock();
        locked.context().life = Some(self);
        locked.handle(event);
    }
}

/// An endpoint whose lock is held.
pub(super) struct Locked<'a> {
    endpoint: &'a Arc<Endpoint>,
    inner: SpinLockBhGuard<'a, Inner>,
}

impl Locked<'_> {
    pub(super) fn context(&mut self) -> &mut Context {
        &mut self.inner.context
    }

    /// Handles `event`, which is counted as a stray if it makes no sense now.
    pub(super) fn handle(&mut self, event: Event<'_, Owned>) {
        if self.try_handle(event) == Outcome::Stray {
            self.note_stray();
        }
    }

    #[cold]
    #[inline(never)]
    fn note_stray(&self) {
        let serial = self.endpoint.serial;
        let phase = self.inner.machine.phase().name();
        (self.endpoint.cm.hw).stray(fmt!("message for endpoint {serial} in {phase}"));
    }

    #[inline]
    fn try_handle(&mut self, event: Event<'_, Owned>) -> Outcome {
        let outcome = self.step(event);
        self.follow_removal();
        outcome
    }

    #[inline]
    fn step(&mut self, event: Event<'_, Owned>) -> Outcome {
        let had_failed = self.inner.machine.failure().is_some();
        let outcome = if trace::ep_changes_enabled() {
            self.run_machine_traced(event)
        } else {
            self.run_machine(event)
        };
        if self.inner.machine.failure().is_some() {
            self.note_failure(had_failed);
        }
        if self.inner.machine.is_released() {
            self.end_life();
        }
        outcome
    }

    #[inline(never)]
    fn end_life(&mut self) {
        self.endpoint.timer.cancel();
        self.context().leftover = None;
        self.context().life = None;
    }

    #[cold]
    #[inline(never)]
    fn run_machine_traced(&mut self, event: Event<'_, Owned>) -> Outcome {
        let traced = view::Traced::before(&self.inner.machine, &event);
        let outcome = self.run_machine(event);
        traced.after(self.endpoint, &self.inner.machine);
        outcome
    }

    #[inline(never)]
    fn run_machine(&mut self, event: Event<'_, Owned>) -> Outcome {
        let (endpoint, inner) = (self.endpoint, &mut *self.inner);
        let (machine, context) = (&mut inner.machine, &mut inner.context);
        let mut actions = Actions {
            endpoint,
            hw: &endpoint.cm.hw,
            context,
            buffers: &mut inner.buffers,
        };
        let outcome = machine.handle(event, &mut actions);

        if let Some(id) = machine.connecting_id() {
            id.set_cookie(endpoint.name(&context.facts).into());
        }
        outcome
    }

    /// Follows each step of an endpoint that has failed, which only the first records.
    #[cold]
    #[inline(never)]
    fn note_failure(&mut self, recorded: bool) {
        let (endpoint, inner) = (self.endpoint, &mut *self.inner);
        let (machine, context) = (&inner.machine, &mut inner.context);
        let summary = machine.summary();
        if let (false, Some(error), Some(&failure)) = (recorded, summary.error, machine.failure()) {
            endpoint.cm.failures.add(failures::Failed {
                time: RealTime::ktime_get().unsigned_abs(),
                endpoint: endpoint.serial,
                active: endpoint.syn.is_none(),
                ends: endpoint.ends,
                failure,
                backlog_full: context.backlog_full,
                error: errno(error),
                retries: summary.retries,
                negotiation: *machine.negotiation(),
            });
        }
        context.offer = None;
        if machine.is_overdue() != context.quarantined.is_some() {
            let stats = &endpoint.cm.hw.stats;
            context.quarantined = machine.is_overdue().then(|| Quarantined::new(stats));
        }
    }

    /// Counts and logs it if the adapter owes an answer, for which the time is up.
    fn note_silence(&self) {
        if self.inner.machine.awaits_adapter() {
            let (hw, peer) = (&self.endpoint.cm.hw, self.endpoint.ends.peer);
            let phase = self.inner.machine.phase().name();
            hw.stats.unanswered.bump();
            log_ratelimited!(
                dev_err,
                hw.adapter,
                "the adapter has not answered for the connection to {peer:?} in {phase}"
            );
        }
    }

    /// Tells whether the consumer may give up now. An open that the adapter has yet to answer
    /// cannot be taken back, so that needs a [`Leftover`]. Without one, the consumer waits.
    fn may_give_up(&mut self) -> bool {
        let inner = &mut *self.inner;
        let opening = inner.machine.phase() == Phase::Connecting && self.endpoint.syn.is_none();
        !opening || inner.context.take_leftover(&self.endpoint.cm.hw)
    }

    /// Acts on a deadline that has passed.
    fn time_out(&mut self) {
        if !self.may_give_up() {
            let deadline = *self.context().deadline.insert(Deadline::after(timeout()));
            return Timer::arm(self.endpoint, deadline);
        }
        // A reset that still waits for its next hop has not reached the adapter, which is not late.
        let machine = &mut self.inner.machine;
        let withdraw = |link: &mut resources::Link| link.path().hop.entry.withdraw();
        if machine.awaits_reset() && machine.link_mut().is_some_and(withdraw) {
            return self.handle(Event::AbortUnresolved);
        }
        self.note_silence();
        self.handle(Event::Deadline);
    }

    /// Tells whether the connection is on its way through an orderly close.
    pub(super) fn is_closing_in_order(&self) -> bool {
        self.inner.machine.is_closing_in_order()
    }

    /// Keeps up with the removal of the device, if that has begun.
    #[inline]
    pub(super) fn follow_removal(&mut self) {
        let cm = &self.endpoint.cm;
        match cm.removal.as_ref() {
            Some(&why) if cm.given_up.load(Relaxed) => self.abandon(why),
            Some(_) => _ = self.step(Event::Evicted),
            None => {}
        }
    }

    /// Ends the endpoint without the answer that it waits for.
    #[cold]
    fn abandon(&mut self, why: Stop) {
        let adapter = &self.endpoint.cm.hw.adapter;
        if !why.is_failure() {
            self.note_silence();
        }
        // After a failure, DMA has been stopped already.
        if let Some(qp) =
            (self.inner.machine.qp()).filter(|qp| qp.is_running() && !why.is_failure())
        {
            log_ratelimited!(
                dev_err,
                adapter,
                "QP {} has not stopped: DMA is off, Ethernet's too, until cxgb4 is bound again",
                qp.number()
            );
            adapter.stop_dma();
        }
        if let (Stop::Unload, Some(attempt)) = (why, self.inner.machine.attempt_mut()) {
            attempt.orphan();
        }
        let _ = self.step(Event::Removed);
    }

    /// Ends the connection if it leaves by the device with the index `egress`, and lets go of that.
    pub(super) fn leave_device(&mut self, egress: u32) {
        let machine = &mut self.inner.machine;
        let hop = match machine.attempt_mut() {
            Some(attempt) => Some(&mut attempt.path_mut().hop),
            None => machine.link_mut().map(|link| &mut link.path_mut().hop),
        };
        let Some(hop) = hop.filter(|hop| hop.egress == egress) else {
            return;
        };
        let event = match (hop.entry.release(), machine.phase()) {
            (false, _) => Event::Evicted,
            (true, Phase::Aborting | Phase::Dead) if machine.link_mut().is_some() => {
                Event::AbortUnresolved
            }
            (true, _) => Event::Unresolved,
        };
        let _ = self.try_handle(event);
    }
}

impl HasRcuHead for Endpoint {
    fn rcu_head(&self) -> &RcuHead {
        &self.rcu
    }
}

impl_has_work! {
    impl HasWork<Self> for Endpoint { self.work }
}

impl WorkItem for Endpoint {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        let mut locked = this.lock();
        if this.unresolved.xchg(false, Full) {
            locked.handle(Event::Unresolved);
        }
        if this.abort_unresolved.xchg(false, Full) {
            locked.handle(Event::AbortUnresolved);
        }
    }
}

impl Expire for Endpoint {
    fn timer(&self) -> &Timer<Self> {
        &self.timer
    }

    /// The timer is left to run when a deadline ends or moves on, since few ever expire.
    fn expired(self: Arc<Self>) {
        let mut locked = self.lock();
        match locked.context().deadline {
            Some(deadline) if deadline.has_passed() => locked.time_out(),
            Some(deadline) => Timer::arm(&self, deadline),
            None => {}
        }
    }
}
