// SPDX-License-Identifier: GPL-2.0

//! Starts and stops the adapter's servers. Each takes the SYNs for one address and port, and is
//! known by its stid.
//!
//! Requests are sent from a task, under the server's mutex. Replies and SYNs arrive in the softirq,
//! and take only its spinlock.

use super::{
    errno,
    listener::Listener,
    timeout,
    Cm, //
};
use crate::hw::stats::Quarantined;
use abstractions::{
    latch::Latch,
    net,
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
use core::{
    mem,
    net::SocketAddr, //
};
use cxgb4::{
    trace,
    Progress, //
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
    task::Kuid,
    time::{
        delay::fsleep,
        Delta, //
    },
    workqueue::{
        Work,
        WorkItem, //
    }, //
};

/// The pause before a request is repeated because the server's filter is busy with its last change.
const BUSY_PAUSE: Delta = Delta::from_millis(1);
/// The pause before trying again to send a stop request.
const RETRY_PAUSE: Delta = Delta::from_millis(100);

/// The requests that cxgb4 sends for a server.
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

struct ServerState {
    /// Those who get the SYNs, with the guests last. The last to leave stays until the server is
    /// released, so that `eps` shows a stid that the adapter has yet to give back.
    listeners: KVec<Arc<Listener>>,
    /// Cleared when the server begins to stop.
    open: bool,
    start: RequestProgress,
    stop: RequestProgress,
}

/// The stid, and what else a server keeps until the adapter has stopped using it.
struct ServerResources {
    _entry: Entry<RcuArc<Server>>,
    server: cxgb4::Server,
    /// Set when the consumer has stopped waiting for the adapter to confirm.
    quarantined: Option<Quarantined>,
    _removal_delay: Use,
}

/// One of the adapter's servers, and the listeners that share it.
#[pin_data]
pub(crate) struct Server {
    rcu: RcuHead,
    cm: Arc<Cm>,
    pub(crate) stid: u32,
    /// The address on the wire.
    pub(crate) address: SocketAddr,
    pub(super) is_filter: bool,
    /// This is a mutex because cxgb4 sleeps in a server's requests. It is taken before `state`.
    #[pin]
    resources: Mutex<Option<ServerResources>>,
    #[pin]
    state: SpinLockBh<ServerState>,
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

impl Server {
    /// Starts a server on `address` for `listener`, and sleeps until the adapter listens.
    pub(super) fn start(
        cm: &Arc<Cm>,
        listener: &Arc<Listener>,
        address: SocketAddr,
    ) -> Result<Arc<Self>> {
        let removal_delay = cm.delay_removal()?;
        let clip = cm.clips.claim(address.ip())?;
        cm.enter_clip(clip.as_ref())?;
        let server = cxgb4::Server::new(&cm.hw.adapter, clip, address)?;
        let stid = server.id();
        let is_filter = server.is_filter();
        let state = ServerState {
            listeners: KVec::from_elem(listener.clone(), 1, GFP_KERNEL)?,
            open: true,
            start: RequestProgress::Due,
            stop: RequestProgress::Unsent,
        };
        let this = pin_init!(Self {
            rcu: RcuHead::default(),
            cm: cm.clone(),
            stid,
            address,
            is_filter,
            resources <- new_mutex!(None, "Server::resources"),
            state <- new_lock!(state, "Server::state"),
            started <- Latch::new(),
            released <- Latch::new(),
            timer <- Timer::new(),
            work <- new_work!("Server::work"),
        });
        let this: Arc<Self> = Arc::pin_init(this, GFP_KERNEL)?;

        let sent = this.send_start(server, removal_delay);
        sent.inspect_err(|_| this.release())?;
        this.await_start()?;
        Ok(this)
    }

    /// Tells whether `listener` is on `::`, and only takes its IPv4 clients from this server.
    fn is_guest(&self, listener: &Listener) -> bool {
        listener.address.is_ipv4() != self.address.is_ipv4()
    }

    /// Serves `listener` too, and sleeps until the adapter listens. Returns `false` if the server
    /// is stopping, or has a listener that takes the same clients.
    pub(super) fn join(self: &Arc<Self>, listener: &Arc<Listener>) -> Result<bool> {
        let clients = |of: &Listener| (of.domain, net::scope(&of.address), self.is_guest(of));
        // With the mutex, a server that is seen to stop has asked the adapter already, so a new one
        // can take its address.
        let resources = self.resources.lock();
        let mut state = self.state.lock();
        // As in `send_start`, either removal finds the listener, or this sees that it has begun.
        if self.cm.is_closing() {
            return Err(ENODEV);
        }
        let mut others = state.listeners.iter();
        if !state.open || others.any(|other| clients(other) == clients(listener)) {
            return Ok(false);
        }
        state.listeners.push(listener.clone(), GFP_ATOMIC)?;
        if !self.is_guest(listener) {
            state.listeners.rotate_right(1);
        }
        drop(state);
        drop(resources);
        self.await_start().map(|()| true)
    }

    /// Serves `listener` no more. Returns `true` if it was the last, so that the server stops.
    pub(super) fn leave(self: &Arc<Self>, listener: &Listener) -> bool {
        self.stop_if(|state| {
            if let [last] = state.listeners.as_slice() {
                return last.serial == listener.serial;
            }
            state.listeners.retain(|it| it.serial != listener.serial);
            false
        })
    }

    /// Stops the server, and returns `true`, if all of its listeners are guests of `user`.
    pub(super) fn evict_guests_of(self: &Arc<Self>, user: Option<Kuid>) -> bool {
        let may_go = |listener: &Arc<Listener>| self.is_guest(listener) && listener.user == user;
        self.stop_if(|state| state.open && state.listeners.iter().all(may_go))
    }

    /// Has all of the server's listeners stop accepting connections.
    pub(super) fn close_listeners(&self) {
        self.for_each(|listener, _| listener.close());
    }

    pub(super) fn listener(&self, serial: u32) -> Option<Arc<Listener>> {
        let found = self.find_map(|listener| (listener.serial == serial).then_some(()));
        found.map(|(listener, ())| listener)
    }

    /// Returns the first listener for which `f`, which must not sleep, has a result.
    pub(super) fn find_map<T>(
        &self,
        f: impl Fn(&Listener) -> Option<T>,
    ) -> Option<(Arc<Listener>, T)> {
        let state = self.state.lock();
        let mut listeners = state.listeners.iter();
        listeners.find_map(|listener| f(listener).map(|found| (listener.clone(), found)))
    }

    /// Calls `f`, which must not sleep, with each listener and the state of its row in `eps`.
    pub(crate) fn for_each(&self, mut f: impl FnMut(&Listener, Phase)) {
        let state = self.state.lock();
        for listener in &state.listeners {
            f(
                listener,
                if state.open {
                    listener.phase()
                } else {
                    Phase::Dead
                },
            );
        }
    }

    /// Tells whether the server takes SYNs that are sent to `local`.
    pub(super) fn fits(&self, local: &SocketAddr) -> bool {
        let ip = self.address.ip();
        self.address.port() == local.port()
            && (ip == local.ip() || (ip.is_unspecified() && ip.is_ipv4() == local.is_ipv4()))
    }

    /// Enters the server under its stid, and has cxgb4 send `CPL_PASS_OPEN_REQ` or set up a
    /// filter.
    fn send_start(self: &Arc<Self>, server: cxgb4::Server, removal_delay: Use) -> Result {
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
        // server in the table, or this sees that removal has begun.
        let wanted = |state: &ServerState| state.open && !self.cm.is_closing();
        while wanted(&self.state.lock()) {
            trace::request(&self.cm.hw.adapter, c"listen", self.stid);
            match resources.server.start() {
                Err(error) if error == EBUSY && deadline.has_passed() => return Err(ETIMEDOUT),
                Err(error) if error == EBUSY => fsleep(BUSY_PAUSE),
                Ok(Progress::Done) => {
                    // A filter gets no reply, but listeners that join wait for one.
                    self.handle_reply(ServerRequest::Start, Status::NONE);
                    return Ok(());
                }
                result => return result.map(drop),
            }
        }
        Err(ENODEV)
    }

    fn await_start(self: &Arc<Self>) -> Result {
        let woken = self.started.wait(timeout());
        let state = self.state.lock();
        let (start, open) = (state.start, state.open);
        drop(state);
        match start {
            RequestProgress::Answered(Status::NONE) if open => Ok(()),
            RequestProgress::Answered(Status::NONE) => Err(ENODEV),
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
    /// server was waiting for it.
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

    /// Sends the stop request if that has not been done. Releases the server if no reply is awaited
    /// any more; otherwise the work item calls this again.
    pub(super) fn stop(self: &Arc<Self>) {
        self.stop_if(|_| true);
    }

    /// Does as [`Self::stop`] if `decide`, which runs under both locks, says so. Returns its
    /// answer.
    fn stop_if(self: &Arc<Self>, decide: impl FnOnce(&mut ServerState) -> bool) -> bool {
        let mut resources = self.resources.lock();
        let mut state = self.state.lock();
        if !decide(&mut state) {
            return false;
        }
        state.open = false;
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
        true
    }

    /// Has cxgb4 send `CPL_CLOSE_LISTSRV_REQ` or remove the filter. Returns `true` if the server
    /// has stopped, and `false` if a reply or a retry is to come.
    fn send_stop(self: &Arc<Self>, server: &mut cxgb4::Server) -> bool {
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

    /// Sleeps until a server that is stopping has given its address and its stid back.
    pub(super) fn await_stop(&self) -> Result {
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
            let address = self.address;
            log_ratelimited!(
                dev_err,
                self.cm.hw.adapter,
                "the adapter has not answered for the listener on {address:?}"
            );
            self.cm.hw.stats.unanswered.bump();
            resources.quarantined = Some(Quarantined::new(&self.cm.hw.stats));
        }
        Err(ETIMEDOUT)
    }

    /// Releases the listeners and the stid and wakes all waiters, whether or not the adapter has
    /// answered.
    pub(super) fn release(&self) {
        let mut resources = self.resources.lock();
        let mut state = self.state.lock();
        state.open = false;
        let _listeners = mem::take(&mut state.listeners);
        drop(state);
        self.timer.cancel();
        *resources = None;
        self.started.signal();
        self.released.signal();
    }
}

impl HasRcuHead for Server {
    fn rcu_head(&self) -> &RcuHead {
        &self.rcu
    }
}

impl Expire for Server {
    fn timer(&self) -> &Timer<Self> {
        &self.timer
    }

    fn expired(self: Arc<Self>) {
        self.cm.hw.work.enqueue(self.clone());
    }
}

impl_has_work! {
    impl HasWork<Self> for Server { self.work }
}

impl WorkItem for Server {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        this.stop();
    }
}
