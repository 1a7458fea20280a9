// SPDX-License-Identifier: GPL-2.0

//! Starts and stops listeners, which the adapter calls servers and knows by their stid.
//!
//! Requests are sent from a task, under the listener's mutex. Replies and SYNs arrive in the
//! softirq, and take only its spinlock.

mod backlog;

pub(super) use backlog::{
    BacklogSlot,
    Displace, //
};

use super::{
    errno,
    next_serial,
    timeout,
    Cm, //
};
use crate::hw::{
    cookie::{
        Cookie,
        CookieKind, //
    },
    stats::Quarantined, //
};
use abstractions::{
    latch::Latch,
    new_lock,
    rcu::{
        HasRcuHead,
        RcuArc,
        RcuHead, //
    },
    sync::SpinLockBh,
    timer::{
        Deadline,
        Expire,
        Timer, //
    },
    use_count::Use,
    xarray::Entry, //
};
use backlog::{
    Backlog,
    Room, //
};
use core::net::SocketAddr;
use cxgb4::{
    trace,
    Progress,
    Server, //
};
use iwarp::{
    endpoint::Phase,
    status::Status, //
};
use kernel::{
    impl_has_work,
    new_mutex,
    new_work,
    prelude::*,
    sync::{
        Arc,
        Mutex, //
    },
    time::{
        delay::fsleep,
        Delta, //
    },
    workqueue::{
        Work,
        WorkItem, //
    }, //
};
use rdma::iwarp::{
    Identity,
    Listening, //
};

/// The pause before a request is repeated because the server's filter is busy with its last change.
const BUSY_PAUSE: Delta = Delta::from_millis(1);
/// The pause before trying again to send a stop request.
const RETRY_PAUSE: Delta = Delta::from_millis(100);

/// The requests that cxgb4 sends for a listener.
#[derive(Clone, Copy)]
pub(super) enum ServerRequest {
    /// `CPL_PASS_OPEN_REQ`, which is answered by `CPL_PASS_OPEN_RPL`.
    Start,
    /// `CPL_CLOSE_LISTSRV_REQ`, which is answered by `CPL_CLOSE_LISTSRV_RPL`.
    Stop,
}

/// How far a request to start or to stop has got.
#[derive(Clone, Copy, PartialEq)]
enum RequestProgress {
    Unsent,
    Due,
    Answered(Status),
}

struct ListenerState {
    /// The consumer's cm_id, or `None` once the listener has stopped accepting connections.
    id: Option<Listening>,
    start: RequestProgress,
    stop: RequestProgress,
    backlog: Backlog,
}

/// The stid and the server, which a listener keeps until the adapter has stopped using them.
struct ServerResources {
    _entry: Entry<RcuArc<Listener>>,
    server: Server,
    /// Set when the consumer has stopped waiting for the adapter to confirm.
    quarantined: Option<Quarantined>,
    _removal_delay: Use,
}

/// A listening endpoint.
#[pin_data]
pub(crate) struct Listener {
    rcu: RcuHead,
    cm: Arc<Cm>,
    pub(super) serial: u32,
    pub(crate) stid: u32,
    pub(crate) backlog: u32,
    /// The address on the wire.
    pub(crate) address: SocketAddr,
    pub(crate) identity: Identity,
    pub(super) tos: Option<u8>,
    /// This is a mutex because cxgb4 sleeps in a server's requests. It is taken before `state`.
    #[pin]
    resources: Mutex<Option<ServerResources>>,
    #[pin]
    state: SpinLockBh<ListenerState>,
    #[pin]
    started: Latch,
    #[pin]
    released: Latch,
    /// The timer retries a stop request that could not be sent. It and the reply to that request
    /// both schedule `work`, which calls [`Self::stop`] again.
    #[pin]
    timer: Timer<Self>,
    #[pin]
    work: Work<Self>,
}

impl Listener {
    /// Starts to listen, and sleeps until the adapter does.
    pub(crate) fn start(cm: &Arc<Cm>, id: Listening, backlog: u32) -> Result<Cookie> {
        let removal_delay = cm.delay_removal()?;
        let address = id.address;
        let identity = id.identity();
        let tos = id.tos;
        let server = Server::new(&cm.hw.adapter, &cm.clips, address)?;
        let serial = next_serial();
        let stid = server.id();
        let state = ListenerState {
            id: Some(id),
            start: RequestProgress::Due,
            stop: RequestProgress::Unsent,
            backlog: Backlog::new(backlog),
        };
        let listener = pin_init!(Self {
            rcu: RcuHead::default(),
            cm: cm.clone(),
            serial,
            stid,
            backlog,
            address,
            identity,
            tos,
            resources <- new_mutex!(None, "Listener::resources"),
            state <- new_lock!(state, "Listener::state"),
            started <- Latch::new(),
            released <- Latch::new(),
            timer <- Timer::new(),
            work <- new_work!("Listener::work"),
        });
        let this: Arc<Self> = Arc::pin_init(listener, GFP_KERNEL)?;

        let started = this.send_start(server, removal_delay);
        if started.inspect_err(|_| this.release())? == Progress::AwaitingAnswer {
            this.await_start()?;
        }
        Ok(Cookie::new(CookieKind::Stid, stid, serial))
    }

    /// Enters the listener under its stid, and has cxgb4 send `CPL_PASS_OPEN_REQ` or set up a
    /// filter.
    fn send_start(self: &Arc<Self>, server: Server, removal_delay: Use) -> Result<Progress> {
        let mut resources = self.resources.lock();
        let deadline = Deadline::after(timeout());
        let rcu_arc = RcuArc::new(self.clone())?;
        let resources = resources.insert(ServerResources {
            _entry: self
                .cm
                .stids
                .insert(self.stid as usize, rcu_arc, GFP_KERNEL)?,
            server,
            quarantined: None,
            _removal_delay: removal_delay,
        });
        // The check is made under the spinlock, after the insertion. So either removal finds the
        // listener in the table, or this sees that removal has begun.
        let wanted = |state: &ListenerState| state.id.is_some() && !self.cm.is_closing();
        while wanted(&self.state.lock()) {
            trace::request(&self.cm.hw.adapter, c"listen", self.stid);
            match resources.server.start() {
                Err(error) if error == EBUSY && deadline.has_passed() => return Err(ETIMEDOUT),
                Err(error) if error == EBUSY => fsleep(BUSY_PAUSE),
                result => return result,
            }
        }
        Err(ENODEV)
    }

    fn await_start(self: &Arc<Self>) -> Result {
        let woken = self.started.wait(timeout());
        let start = self.state.lock().start;
        match start {
            RequestProgress::Answered(Status::NONE) => Ok(()),
            RequestProgress::Answered(status) => {
                self.release();
                Err(errno(status.error()))
            }
            _ if woken => Err(ENODEV),
            // The adapter has not answered, but may still start to listen, so it must be told to
            // stop.
            _ => {
                self.stop();
                self.quarantine()
            }
        }
    }

    /// Handles `CPL_PASS_OPEN_RPL` or `CPL_CLOSE_LISTSRV_RPL`, in the softirq. Tells whether the
    /// listener was waiting for it.
    pub(super) fn handle_reply(
        self: &Arc<Self>,
        replied_to: ServerRequest,
        status: Status,
    ) -> bool {
        let state = &mut *self.state.lock();
        let request = match replied_to {
            ServerRequest::Start => &mut state.start,
            ServerRequest::Stop => &mut state.stop,
        };
        if *request != RequestProgress::Due {
            return false;
        }
        *request = RequestProgress::Answered(status);
        match replied_to {
            ServerRequest::Start => self.started.signal(),
            ServerRequest::Stop => self.cm.hw.work.enqueue(self.clone()),
        }
        true
    }

    /// Stops accepting connections, and sends the stop request if that has not been done. Releases
    /// the listener if no reply is awaited any more; otherwise the work item calls this again.
    pub(super) fn stop(self: &Arc<Self>) {
        let mut resources = self.resources.lock();
        let mut state = self.state.lock();
        state.id = None;
        let done = match (state.stop, &mut *resources) {
            (RequestProgress::Unsent, Some(resources)) => {
                state.stop = RequestProgress::Due;
                drop(state);
                self.send_stop(&mut resources.server)
            }
            (stop, _) => {
                drop(state);
                stop != RequestProgress::Due
            }
        };
        drop(resources);
        if done {
            self.release();
        }
    }

    /// Has cxgb4 send `CPL_CLOSE_LISTSRV_REQ` or remove the filter. Returns `true` if the server
    /// has stopped, and `false` if a reply or a retry is to come.
    fn send_stop(self: &Arc<Self>, server: &mut Server) -> bool {
        trace::request(&self.cm.hw.adapter, c"unlisten", self.stid);
        let pause = match server.stop() {
            Ok(progress) => return progress == Progress::Done,
            Err(error) if error == ENODEV => return true,
            Err(error) if error == EBUSY => BUSY_PAUSE,
            Err(_) => RETRY_PAUSE,
        };
        self.state.lock().stop = RequestProgress::Unsent;
        Timer::arm(self, Deadline::after(pause));
        false
    }

    /// Stops, and sleeps until the address can be listened on again.
    pub(crate) fn stop_and_wait(self: &Arc<Self>) -> Result {
        self.stop();
        if self.released.wait(timeout()) {
            Ok(())
        } else {
            self.quarantine()
        }
    }

    /// Counts the stid as quarantined, because the adapter has not answered, and returns
    /// `ETIMEDOUT`.
    fn quarantine(&self) -> Result {
        if let Some(resources) = &mut *self.resources.lock() {
            self.cm.hw.stats.unanswered.bump();
            resources.quarantined = Some(Quarantined::new(&self.cm.hw.stats));
        }
        Err(ETIMEDOUT)
    }

    /// Releases the cm_id and the stid and wakes all waiters, whether or not the adapter has
    /// answered.
    pub(super) fn release(&self) {
        let mut resources = self.resources.lock();
        self.state.lock().id = None;
        self.timer.cancel();
        *resources = None;
        self.started.signal();
        self.released.signal();
    }

    pub(crate) fn phase(&self) -> Phase {
        match self.state.lock().id {
            Some(_) => Phase::Listen,
            None => Phase::Dead,
        }
    }

    /// Tells whether there is room for another SYN, after ending an idle connection if need be. The
    /// caller holds no endpoint's lock.
    pub(super) fn make_room(&self) -> bool {
        let room = self.state.lock().backlog.room();
        match room {
            Room::Free => true,
            Room::TakenBy(oldest) => {
                oldest.as_arc_borrow().displace();
                true
            }
            Room::Full => {
                log_ratelimited!(
                    dev_notice,
                    self.cm.hw.adapter,
                    "dropped a SYN: the listener on {:?} is at its limit of half-open connections",
                    self.address
                );
                false
            }
        }
    }
}

impl HasRcuHead for Listener {
    fn rcu_head(&self) -> &RcuHead {
        &self.rcu
    }
}

impl Expire for Listener {
    fn timer(&self) -> &Timer<Self> {
        &self.timer
    }

    fn expired(self: Arc<Self>) {
        self.cm.hw.work.enqueue(self.clone());
    }
}

impl_has_work! {
    impl HasWork<Self> for Listener { self.work }
}

impl WorkItem for Listener {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        this.stop();
    }
}
