// SPDX-License-Identifier: GPL-2.0

//! One end of a connection: its state machine, and what feeds it.

use super::{
    errno,
    failures::Failed,
    mailbox::{Arrival, Expecting, Mail, Mailbox, Note, Signal, STREAM},
    resources::{Owned, Qp},
    shell::{Context, RdmaRequest, Shell},
    tables::{Kind, Member, Token},
};
use crate::device::Device;
use abstractions::{new_spinlock_irq, sync::SpinLockIrq};
use abstractions::{ratelimited, workqueue::Expire};
use core::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use cxgb4::{params, trace, Stop};
use iwarp::{
    endpoint::{self, Detail, Event, Negotiation, Outcome, Phase, Summary},
    mpa::{Policy, Rtr},
    syn::Syn,
};
use kernel::{
    alloc::Flags,
    impl_has_work, new_mutex, new_work,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc, Mutex,
    },
    time::{ClockSource, RealTime},
    workqueue::{Work, WorkItem},
};
use rdma::iwarp::{Connect, FourTuple, Identity, Parameters};
use t4::names;

/// What is shown of an endpoint, as of its latest event.
#[derive(Clone, Copy, Default)]
pub(crate) struct View {
    pub(crate) summary: Summary,
    /// The latest of each id, which stays in view after its release.
    pub(crate) hwtid: u32,
    pub(crate) atid: u32,
    /// The endpoint is known by its hwtid, and not by its atid.
    pub(crate) has_tid: bool,
    /// The payload of a full segment.
    pub(crate) mss: u16,
    pub(crate) cm_id: Option<Identity>,
    /// The QP's address in memory, to be printed only hashed.
    pub(crate) qp: usize,
    pub(super) qpn: u32,
}

impl View {
    fn show_consumer(&mut self, cm_id: Identity, qp: &Qp) {
        self.cm_id = Some(cm_id);
        self.qp = qp.binding.id().addr();
        self.qpn = qp.number;
    }
}

struct Control {
    machine: endpoint::Endpoint<Owned>,
    context: Context,
    member: Option<Member>,
}

#[pin_data]
pub(crate) struct Endpoint {
    pub(super) device: Arc<Device>,
    /// Tells this endpoint from others that have had its ids.
    pub(super) serial: u32,
    /// The addresses on the wire.
    pub(crate) ends: FourTuple,
    pub(super) tos: u8,
    /// What a passive endpoint answers.
    pub(super) syn: Option<Syn>,
    /// Negative advice while connecting, and afterwards.
    pub(crate) connect_advice: Atomic<u32>,
    pub(crate) abort_advice: Atomic<u32>,
    #[pin]
    control: Mutex<Control>,
    #[pin]
    mailbox: SpinLockIrq<Mailbox>,
    #[pin]
    view: SpinLockIrq<View>,
    #[pin]
    work: Work<Self>,
}

fn policy(device: &Device) -> Policy {
    let rtr = match params::P2P_TYPE.get() {
        0 => Rtr::Write,
        _ => Rtr::Read,
    };
    let adapter_limit = device.adapter.info().max_ordird_qp;
    let max_depth = params::C4IW_MAX_READ_DEPTH.get().min(adapter_limit);
    Policy {
        revision: params::MPA_REV.get().try_into().unwrap_or(u8::MAX),
        crc: params::CRC_ENABLED.enabled(),
        markers: params::MARKERS_ENABLED.enabled(),
        rtr: params::PEER2PEER.enabled().then_some(rtr),
        max_depth: max_depth.try_into().unwrap_or(u16::MAX),
    }
}

impl Endpoint {
    pub(super) fn new(
        device: &Arc<Device>,
        ends: FourTuple,
        tos: u8,
        syn: Option<Syn>,
        flags: Flags,
    ) -> Result<Arc<Self>> {
        let member = Member::new(device)?;
        let endpoint = pin_init!(Self {
            serial: member.serial,
            control <- new_mutex!(
                Control {
                    machine: endpoint::Endpoint::new(policy(device)),
                    context: Context::default(),
                    member: Some(member),
                },
                "Endpoint::control"
            ),
            device: device.clone(),
            ends,
            tos,
            syn,
            connect_advice: Atomic::new(0),
            abort_advice: Atomic::new(0),
            mailbox <- new_spinlock_irq!(Mailbox::new(), "Endpoint::mailbox"),
            view <- new_spinlock_irq!(View::default(), "Endpoint::view"),
            work <- new_work!("Endpoint::work"),
        });
        Arc::pin_init(endpoint, flags)
    }

    pub(super) fn token(&self, kind: Kind, id: u32) -> Token {
        Token::new(kind, id, self.serial)
    }

    pub(crate) fn view(&self) -> View {
        *self.view.lock()
    }

    /// The local and the peer's address before port mapping, or zeros without a cm_id.
    pub(crate) fn consumer_addresses(&self, view: &View) -> (SocketAddr, SocketAddr) {
        let unspecified = match self.ends.local {
            SocketAddr::V4(_) => IpAddr::from(Ipv4Addr::UNSPECIFIED),
            SocketAddr::V6(_) => IpAddr::from(Ipv6Addr::UNSPECIFIED),
        };
        let unknown = SocketAddr::new(unspecified, 0);
        let id = view.cm_id.as_ref();
        (
            id.and_then(|id| id.local).unwrap_or(unknown),
            id.and_then(|id| id.peer).unwrap_or(unknown),
        )
    }

    // These are callable from any context.

    pub(super) fn post(self: &Arc<Self>, note: Note) {
        self.deliver(|mailbox| mailbox.post(note));
    }

    pub(super) fn post_data(self: &Arc<Self>, bytes: &[u8], len: u32) {
        self.deliver(|mailbox| mailbox.post_data(bytes, len));
    }

    pub(super) fn signal(self: &Arc<Self>, signal: Signal) {
        self.deliver(|mailbox| {
            mailbox.signal(signal);
            true
        });
    }

    /// Needs interrupts on.
    pub(super) fn arrive(self: &Arc<Self>, arrival: Arrival) {
        let mut refused = None;
        self.deliver(|mailbox| {
            refused = mailbox.arrive(arrival);
            refused.is_none()
        });
    }

    /// Lets `post` put mail in, or say that it is a stray, and sees that someone will take it.
    #[inline]
    fn deliver(self: &Arc<Self>, post: impl FnOnce(&mut Mailbox) -> bool) {
        let mut mailbox = self.mailbox.lock();
        if !post(&mut mailbox) {
            drop(mailbox);
            return (self.device).stray(fmt!("repeat for endpoint {}", self.serial));
        }
        let attended = core::mem::replace(&mut mailbox.attended, true);
        drop(mailbox);
        if !attended {
            self.device.work.enqueue(self.clone());
        }
    }

    /// Notes that the adapter is about to be asked for an open.
    pub(super) fn expect(&self, expecting: Expecting) {
        self.mailbox.lock().restart(expecting);
    }

    /// Takes the right to deliver the answer to one of `requests`, if it is still due.
    pub(super) fn claim_answer(&self, requests: &[Expecting]) -> Option<Expecting> {
        let mut mailbox = self.mailbox.lock();
        let due = requests.contains(&mailbox.expecting);
        due.then(|| core::mem::take(&mut mailbox.expecting))
    }

    /// Gives that right back, for an answer that could not be delivered.
    pub(super) fn return_answer(&self, request: Expecting) {
        self.mailbox.lock().expecting = request;
    }

    // These sleep.

    /// Begins an active open. What fails before anything is sent fails the call.
    pub(super) fn connect(
        self: &Arc<Self>,
        call: Connect<'_>,
        parameters: &Parameters<'_>,
    ) -> Result {
        let control = &mut *self.control.lock();
        let prepared = control
            .machine
            .prepare(parameters.ird, parameters.ord, parameters.private);
        prepared.map_err(errno)?;
        let qp = Qp::bind(self, parameters.qpn)?;
        let attempt = Shell::new(self, &mut control.context).attempt()?;

        control.context.view.show_consumer(call.identity(), &qp);
        let id = call.commit();
        let _ = self.attend(control, Event::Connect { attempt, id, qp });
        Ok(())
    }

    /// Runs the machine for an event that does not come through the mailbox.
    pub(super) fn handle(self: &Arc<Self>, event: Event<'_, Owned>) -> Outcome {
        let control = &mut *self.control.lock();
        if let (Event::Accept { id, qp: Ok(qp), .. }, None) = (&event, control.context.view.cm_id) {
            control.context.view.show_consumer(id.identity(), qp);
        }
        self.attend(control, event)
    }

    /// Ends the connection if it leaves by the device with the index `egress`, and lets go of that.
    pub(super) fn leave_device(self: &Arc<Self>, egress: u32) {
        let control = &mut *self.control.lock();
        let machine = &mut control.machine;
        let hop = match machine.attempt_mut() {
            Some(attempt) => Some(&mut attempt.path.hop),
            None => machine.link_mut().map(|link| &mut link.path.hop),
        };
        let Some(hop) = hop.filter(|hop| hop.egress == egress) else {
            return;
        };
        let event = match (hop.entry.release(), machine.summary().phase) {
            (false, _) => Event::Evicted,
            (true, Phase::Aborting | Phase::Dead) if machine.link_mut().is_some() => {
                Event::AbortUnresolved
            }
            (true, _) => Event::Unresolved,
        };
        let _ = self.attend(control, event);
    }

    /// Ends the endpoint without the answer that it waits for, from an adapter that still runs.
    pub(super) fn abandon(self: &Arc<Self>, why: Stop) {
        let control = &mut *self.control.lock();
        if control.machine.awaits_adapter() {
            self.report_silence(control);
        }
        let (qp, name) = (control.machine.qp(), self.device.adapter.name());
        match qp {
            Some(qp) if why == Stop::Unload => {
                ratelimited!(pr_warn, "{name}: leaking the queues of QP {}\n", qp.number);
                qp.binding.leak();
            }
            // The adapter is about to be reset or disabled anyway.
            Some(_) => self.device.adapter.stop_dma(),
            None => {}
        }
        if let Some(attempt) = (control.machine.attempt_mut()).filter(|_| why == Stop::Unload) {
            attempt.atid.orphan();
        }
        let _ = self.attend(control, Event::Removed);
    }

    /// Handles `event`, and then what has come meanwhile, which saves waking a worker.
    fn attend(self: &Arc<Self>, control: &mut Control, event: Event<'_, Owned>) -> Outcome {
        self.mailbox.lock().attended = true;
        let outcome = self.step(control, event);
        self.drain(control);
        outcome
    }

    fn step(self: &Arc<Self>, control: &mut Control, event: Event<'_, Owned>) -> Outcome {
        let Control {
            machine, context, ..
        } = control;
        let (before, terms_before) = (context.view.summary, *machine.negotiation());
        let was_overdue = machine.is_overdue();
        let refusal = match event {
            Event::OpenFailed(status) => Detail::Status(status),
            Event::FirmwareRefused(retval) => Detail::Retval(retval),
            _ => Detail::None,
        };
        let outcome = machine.handle(event, &mut Shell::new(self, context));
        let now = machine.summary();

        let view = &mut context.view;
        view.summary = now;
        view.cm_id = view.cm_id.filter(|_| now.has_id);
        view.qp = if now.has_qp { view.qp } else { 0 };
        *self.view.lock() = *view;
        if let Some(id) = machine.connecting_id() {
            id.set_cookie(context.token(self).into());
        }

        if now.retries != before.retries {
            trace::ep_retry(self.serial, now.retries, names::detail(refusal));
        }
        self.trace_terms(&terms_before, machine.negotiation());
        if let (None, Some(error), Some(&failure)) = (before.error, now.error, machine.failure()) {
            self.device.cm.failures.add(Failed {
                time: RealTime::ktime_get().unsigned_abs(),
                endpoint: self.serial,
                active: self.syn.is_none(),
                ends: self.ends,
                failure,
                error: errno(error),
                retries: now.retries,
                negotiation: *machine.negotiation(),
            });
        }
        match (was_overdue, machine.is_overdue()) {
            (false, true) => self.device.stats.quarantined.bump(),
            (true, false) => self.device.stats.quarantined.lower(),
            _ => {}
        }
        self.trace_phase(&before, &now);
        if machine.is_released() {
            control.member = None;
        }
        outcome
    }

    fn trace_terms(&self, before: &Negotiation, now: &Negotiation) {
        if let Some(offered) = now.offered.filter(|_| now.offered != before.offered) {
            trace::ep_mpa(self.serial, false, &offered);
        }
        if let (None, Some(agreed)) = (before.agreed, now.agreed) {
            trace::ep_mpa(self.serial, true, &agreed);
        }
    }

    /// Counts and logs that the adapter has not answered in time.
    fn report_silence(&self, control: &Control) {
        self.device.stats.unanswered.bump();
        ratelimited!(
            pr_err,
            "{}: the adapter has not answered for the connection to {:?} in {}\n",
            self.device.adapter.name(),
            self.ends.peer,
            control.context.view.summary.phase.name()
        );
    }

    fn trace_phase(&self, before: &Summary, now: &Summary) {
        if now.phase == before.phase {
            return;
        }
        trace::ep_state(self.serial, before.phase.name(), now.phase.name());
        if now.phase == Phase::Dead {
            let ports = (self.ends.local.port(), self.ends.peer.port());
            let (active, error) = (self.syn.is_none(), now.error.map(errno));
            trace::ep_done(self.serial, active, error, now.history, ports);
        }
    }

    /// Handles all that is in the mailbox.
    fn drain(self: &Arc<Self>, control: &mut Control) {
        let mut buffer = None;
        loop {
            let mut mailbox = self.mailbox.lock();
            let Some(mail) = mailbox.take() else {
                mailbox.attended = false;
                return;
            };
            let bytes = match mail {
                Mail::Note(Note::Data(len)) => mailbox.take_data(len, buffer.insert([0; STREAM])),
                _ => &[],
            };
            drop(mailbox);

            let event = event(mail, bytes, control.context.rdma_request);
            if self.step(control, event) == Outcome::Stray {
                let (serial, phase) = (self.serial, control.context.view.summary.phase.name());
                (self.device).stray(fmt!("message for endpoint {serial} in {phase}"));
            }
        }
    }

    pub(super) fn count_advice(&self, counter: &Atomic<u32>) {
        counter.add(1, Relaxed);
        self.device.stats.neg_adv.bump();
    }
}

/// The firmware's return value, back from the errno that stands for it.
fn refusal(error: Error) -> iwarp::Error {
    let retval = u8::try_from(error.to_errno().unsigned_abs());
    retval.map_or(iwarp::Error::Io, iwarp::Error::Firmware)
}

fn event(mail: Mail, bytes: &[u8], rdma_request: RdmaRequest) -> Event<'_, Owned> {
    match mail {
        Mail::Arrival(Arrival::Syn(tid, slot)) => Event::Syn { tid, slot },
        Mail::Arrival(Arrival::FilteredSyn(query, slot)) => Event::FilteredSyn { query, slot },
        Mail::Arrival(Arrival::QueryAnswered(tid)) => Event::QueryAnswered(tid),
        Mail::Arrival(Arrival::Opened(tid, handshake)) => Event::Opened(tid, handshake),
        Mail::Signal(Signal::Close) => Event::Close,
        Mail::Signal(Signal::Terminate(cause)) => Event::Terminate(cause),
        Mail::Signal(Signal::Abort) => Event::Abort,
        Mail::Note(note) => match note {
            Note::OpenFailed(status) => Event::OpenFailed(status),
            Note::FirmwareRefused(retval) => Event::FirmwareRefused(retval),
            Note::Accepted(handshake) => Event::Accepted(handshake),
            Note::Data(len) => Event::Data { bytes, len },
            Note::Sent => Event::Sent,
            Note::Firmware(outcome) => match rdma_request {
                RdmaRequest::Start => Event::RdmaStarted(outcome.map_err(refusal)),
                RdmaRequest::Finish => Event::RdmaFinished(outcome.map_err(refusal)),
            },
            Note::PeerTerminated(cause) => Event::PeerTerminated(cause),
            Note::PeerClosed => Event::PeerClosed,
            Note::CloseAcknowledged => Event::CloseAcknowledged,
            Note::PeerAborted(status, srq_index) => Event::PeerAborted { status, srq_index },
            Note::AbortAcknowledged(srq_index) => Event::AbortAcknowledged { srq_index },
            Note::Tcb(tcb) => Event::Tcb(tcb),
            Note::Unresolved => Event::Unresolved,
            Note::AbortUnresolved => Event::AbortUnresolved,
        },
    }
}

impl_has_work! {
    impl HasWork<Self> for Endpoint { self.work }
}

impl WorkItem for Endpoint {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        this.drain(&mut this.control.lock());
    }
}

impl Expire for Endpoint {
    fn expired(this: Arc<Self>) {
        let control = &mut *this.control.lock();
        // An answer that has come counts, however late its work runs.
        this.drain(control);
        if Shell::new(&this, &mut control.context).is_overdue() {
            if control.machine.awaits_adapter() {
                this.report_silence(control);
            }
            let _ = this.step(control, Event::Deadline);
        }
    }
}
