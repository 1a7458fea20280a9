// SPDX-License-Identifier: GPL-2.0

//! Listeners, and the count of their half-open connections.

use super::{
    errno,
    tables::{index, Kind, Member, Token},
    timeout,
};
use crate::device::Device;
use abstractions::{
    event::Event,
    workqueue::{Expire, Timer},
    xarray::Entry,
};
use core::net::SocketAddr;
use cxgb4::{trace, Progress, Server};
use iwarp::{endpoint::Phase, open::Status};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        atomic::{Atomic, AtomicFlag, Full, Relaxed},
        Arc, Mutex,
    },
    time::{delay::fsleep, Delta, Instant, Monotonic},
};
use rdma::iwarp::{FourTuple, Identity, Listening, Peer};

/// A listener may have as many half-open connections as its backlog, within these bounds.
const MIN_HALF_OPEN: u32 = 16;
const MAX_HALF_OPEN: u32 = 4096;

/// The pause before asking again of a filter that is busy with its last change.
const BUSY_PAUSE: Delta = Delta::from_millis(1);
/// The pause before trying again to send a stop request.
const RETRY_PAUSE: Delta = Delta::from_millis(100);

/// An answer that the adapter may owe.
struct Answer {
    due: AtomicFlag,
    /// The status, or [`Answer::PENDING`].
    status: Atomic<u32>,
}

impl Answer {
    const PENDING: u32 = u32::MAX;

    fn new() -> Self {
        Self {
            due: AtomicFlag::new(false),
            status: Atomic::new(Self::PENDING),
        }
    }

    fn get(&self) -> Option<Status> {
        self.status.load(Relaxed).try_into().ok().map(Status)
    }
}

/// What a listener holds of cxgb4's, until the adapter has let go of it.
struct Held {
    _entry: Entry<Listener>,
    server: Server,
    stop_sent: bool,
    /// The consumer has stopped waiting for the adapter to confirm.
    quarantined: bool,
    _member: Member,
}

struct Inner {
    id: Option<Listening>,
    held: Option<Held>,
}

#[pin_data]
pub(crate) struct Listener {
    device: Arc<Device>,
    pub(super) serial: u32,
    pub(crate) stid: u32,
    pub(crate) backlog: u32,
    /// The address on the wire.
    pub(crate) address: SocketAddr,
    pub(crate) identity: Identity,
    pub(super) tos: Option<u8>,
    listening: AtomicFlag,
    half_open: Atomic<u32>,
    start: Answer,
    stop: Answer,
    timer: Timer<Self>,
    #[pin]
    inner: Mutex<Inner>,
    #[pin]
    started: Event,
    #[pin]
    released: Event,
}

impl Listener {
    /// Starts to listen, and sleeps until the adapter does.
    pub(super) fn start(device: &Arc<Device>, id: Listening, backlog: u32) -> Result<Token> {
        let member = Member::new(device)?;
        let address = id.address()?;
        let server = Server::new(&device.adapter, address)?;
        let (serial, stid) = (member.serial, server.id());
        let listener = try_pin_init!(Self {
            timer: Timer::new(&device.work)?,
            device: device.clone(),
            serial,
            stid,
            backlog,
            address,
            identity: id.identity(),
            tos: id.tos(),
            listening: AtomicFlag::new(true),
            half_open: Atomic::new(0),
            start: Answer::new(),
            stop: Answer::new(),
            inner <- new_mutex!(Inner { id: Some(id), held: None }, "Listener::inner"),
            started <- Event::new(),
            released <- Event::new(),
        });
        let this = Arc::pin_init(listener, GFP_KERNEL)?;

        let mut inner = this.inner.lock();
        let stids = &device.cm.stids;
        let mut held = Held {
            _entry: stids.insert(index(stid), this.clone(), GFP_KERNEL)?,
            server,
            stop_sent: false,
            quarantined: false,
            _member: member,
        };
        let progress = this.send_start(&mut held.server)?;
        inner.held = Some(held);
        drop(inner);

        if progress == Progress::AwaitingAnswer {
            this.await_start()?;
        }
        Ok(Token::new(Kind::Stid, stid, serial))
    }

    fn send_start(&self, server: &mut Server) -> Result<Progress> {
        let (since, limit) = (Instant::<Monotonic>::now(), timeout());
        self.start.due.store(true, Relaxed);
        loop {
            trace::request(&self.device.adapter, c"listen", self.stid);
            match server.start() {
                Err(error) if error != EBUSY => return Err(error),
                Err(_) if self.device.cm.is_closing() => return Err(ENODEV),
                Err(_) if since.elapsed() > limit => return Err(ETIMEDOUT),
                Err(_) => fsleep(BUSY_PAUSE),
                Ok(progress) => return Ok(progress),
            }
        }
    }

    fn await_start(self: &Arc<Self>) -> Result {
        let woken = self.started.wait(timeout());
        match self.start.get() {
            Some(Status::NONE) => Ok(()),
            Some(status) => {
                self.release();
                Err(errno(status.error()))
            }
            None if woken => Err(ENODEV),
            // It may yet start, so it must be stopped.
            None => {
                self.stop();
                self.quarantine();
                Err(ETIMEDOUT)
            }
        }
    }

    /// Takes the adapter's answer, in softirq context. Returns whether one was due.
    pub(super) fn answered(self: &Arc<Self>, stopping: bool, status: Status) -> bool {
        let answer = if stopping { &self.stop } else { &self.start };
        if !answer.due.xchg(false, Full) {
            return false;
        }
        answer.status.store(status.0.into(), Relaxed);
        if stopping {
            self.timer.arm(self.clone(), Delta::ZERO);
        } else {
            self.started.signal();
        }
        true
    }

    /// Takes stopping as far as it can go now. The timer sees to the rest.
    pub(super) fn stop(self: &Arc<Self>) {
        let mut inner = self.inner.lock();
        self.listening.store(false, Relaxed);
        inner.id = None;
        let Some(held) = &mut inner.held else {
            return;
        };
        let done = if held.stop_sent {
            self.stop.get().is_some()
        } else {
            self.send_stop(held)
        };
        drop(inner);
        if done {
            self.release();
        }
    }

    /// Returns whether there is nothing to wait for.
    fn send_stop(self: &Arc<Self>, held: &mut Held) -> bool {
        self.stop.due.store(true, Relaxed);
        trace::request(&self.device.adapter, c"unlisten", self.stid);
        match held.server.stop() {
            Ok(Progress::Done) => return true,
            Ok(Progress::AwaitingAnswer) => held.stop_sent = true,
            Err(error) if error == ENODEV => return true,
            Err(error) if error == EBUSY => self.timer.arm(self.clone(), BUSY_PAUSE),
            Err(_) => self.timer.arm(self.clone(), RETRY_PAUSE),
        }
        false
    }

    /// Stops, and sleeps until the address can be listened on again.
    pub(super) fn stop_and_wait(self: &Arc<Self>) -> Result {
        self.stop();
        if self.released.wait(timeout()) {
            return Ok(());
        }
        self.quarantine();
        Err(ETIMEDOUT)
    }

    fn quarantine(&self) {
        if let Some(held) = &mut self.inner.lock().held {
            held.quarantined = true;
            self.device.stats.unanswered.bump();
            self.device.stats.quarantined.bump();
        }
    }

    /// Lets go of everything, whatever the adapter has said.
    pub(super) fn release(&self) {
        let mut inner = self.inner.lock();
        self.listening.store(false, Relaxed);
        self.timer.cancel();
        inner.id = None;
        if inner.held.take().is_some_and(|held| held.quarantined) {
            self.device.stats.quarantined.lower();
        }
        self.started.signal();
        self.released.signal();
    }

    pub(crate) fn phase(&self) -> Phase {
        if self.listening.load(Relaxed) {
            Phase::Listen
        } else {
            Phase::Dead
        }
    }

    /// Makes room for one more half-open connection, if there is any.
    pub(super) fn admit(self: &Arc<Self>) -> Option<Slot> {
        let others = self.half_open.fetch_add(1, Relaxed);
        let slot = Slot(self.clone());
        let cap = self.backlog.clamp(MIN_HALF_OPEN, MAX_HALF_OPEN);
        (others < cap && slot.is_listening()).then_some(slot)
    }
}

impl Expire for Listener {
    fn expired(this: Arc<Self>) {
        this.stop();
    }
}

/// A connection's place at its listener, from its SYN until the consumer hears of it.
pub(super) struct Slot(Arc<Listener>);

impl Slot {
    pub(super) fn stid(&self) -> u32 {
        self.0.stid
    }

    pub(super) fn is_listening(&self) -> bool {
        self.0.phase() == Phase::Listen
    }

    /// Offers the connection to the consumer.
    pub(super) fn request(self, cookie: u64, ends: &FourTuple, peer: &Peer<'_>) -> Result {
        let inner = self.0.inner.lock();
        let id = inner.id.as_ref().ok_or(ECONNREFUSED)?;
        id.request(cookie, ends, peer)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.half_open.fetch_sub(1, Relaxed);
    }
}
