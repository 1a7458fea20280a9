// SPDX-License-Identifier: GPL-2.0

//! A cm_id in each of its states.
//!
//! iw_cm preallocates the work items for a connection's events. So queueing an event can fail only
//! if the event has private data, which iw_cm must copy.
//!
//! The upcalls do not sleep, and take only iw_cm's own spinlock.

use super::dual_stack;
use abstractions::{
    compat::errors::{
        EAFNOSUPPORT,
        ECONNRESET,
        EHOSTUNREACH, //
    },
    latch::Latch,
    net::{
        address,
        namespace::{
            Anchor,
            Domain,
            NamespaceId, //
        }, //
    }, //
};
use core::{
    mem::ManuallyDrop,
    net::{
        Ipv4Addr,
        Ipv6Addr,
        SocketAddr, //
    },
    ptr::{
        self,
        NonNull, //
    }, //
};
use kernel::{
    error::to_result,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{
            ordering::Relaxed,
            Atomic, //
        }, //
    },
    task::Task, //
};

static_assert!(size_of::<*mut c_void>() == size_of::<u64>());

/// # Safety
///
/// `raw` is a cm_id that is alive during `'a`.
unsafe fn provider_data<'a>(raw: *mut sys::iw_cm_id) -> &'a Atomic<u64> {
    // SAFETY: The field has the size and alignment of a `u64`. iw_cm writes it only before the
    // cm_id is shared, and we access it only atomically.
    unsafe { Atomic::from_ptr((&raw mut (*raw).provider_data).cast()) }
}

/// # Safety
///
/// `raw` is a live cm_id.
pub(super) unsafe fn cookie(raw: *mut sys::iw_cm_id) -> u64 {
    // SAFETY: By the caller's promise.
    unsafe { provider_data(raw) }.load(Relaxed)
}

/// The two ends of a TCP connection.
#[derive(Clone, Copy)]
pub struct FourTuple {
    /// Our end.
    pub local: SocketAddr,
    /// The peer's end.
    pub peer: SocketAddr,
}

/// The addresses of a cm_id, for debugfs.
#[derive(Clone, Copy)]
pub struct Identity {
    /// Its address in memory, to be printed only hashed.
    pub address: usize,
    /// The local address as the consumer knows it, before port mapping.
    pub local: Option<SocketAddr>,
    /// The peer's address as the consumer knows it.
    pub peer: Option<SocketAddr>,
}

/// What a consumer is told of its peer.
pub struct Peer<'a> {
    /// How many reads the peer serves.
    pub ird: u16,
    /// How many reads the peer issues.
    pub ord: u16,
    /// The data from the peer's consumer, of at most 255 bytes.
    pub private: &'a [u8],
}

/// # Invariants
///
/// The pointer is a reference to a cm_id that this value owns.
pub(super) struct Id(NonNull<sys::iw_cm_id>);

// SAFETY: iw_cm counts references atomically and queues events under a lock.
unsafe impl Send for Id {}
// SAFETY: Shared references only count references, queue events, and access the cookie atomically.
unsafe impl Sync for Id {}

impl Id {
    /// # Safety
    ///
    /// `raw` is a live cm_id.
    pub(super) unsafe fn get(raw: *mut sys::iw_cm_id) -> Self {
        // SAFETY: By the caller's promise; iw_cm sets its functions when it makes a cm_id.
        unsafe {
            (*raw).add_ref.unwrap_unchecked()(raw);
            // INVARIANT: The reference has just been taken.
            Self(NonNull::new_unchecked(raw))
        }
    }

    fn raw(&self) -> *mut sys::iw_cm_id {
        self.0.as_ptr()
    }

    pub(super) fn cookie(&self) -> u64 {
        // SAFETY: The cm_id is alive by the invariant.
        unsafe { cookie(self.raw()) }
    }

    pub(super) fn set_cookie(&self, cookie: u64) {
        // SAFETY: The cm_id is alive by the invariant.
        unsafe { provider_data(self.raw()) }.store(cookie, Relaxed);
    }

    fn identity(&self) -> Identity {
        let raw = self.raw();
        Identity {
            address: raw.addr(),
            // SAFETY: The cm_id is alive. Its consumer sets this before it calls the provider.
            local: unsafe { address::read(&raw const (*raw).local_addr) },
            // SAFETY: As for `local`.
            peer: unsafe { address::read(&raw const (*raw).remote_addr) },
        }
    }

    fn tos(&self) -> u8 {
        // SAFETY: The cm_id is alive. Its consumer sets this before it first calls the provider.
        unsafe { (*self.raw()).tos }
    }

    /// Returns the cm_id's namespace, and the index of the device that it is bound to, or 0.
    ///
    /// # Safety
    ///
    /// This is called from `iw_create_listen` or `iw_connect` for the cm_id.
    unsafe fn namespace_and_device(&self) -> (NamespaceId, u32) {
        let mut device = 0;
        // SAFETY: The consumer is making this call, so its id is alive, and keeps its namespace.
        let namespace = unsafe { NamespaceId::of(sys::cm_id_netns(self.raw(), &mut device)) };
        (namespace, device)
    }

    /// Queues an event with iw_cm.
    ///
    /// # Safety
    ///
    /// The cm_id's state allows the event.
    unsafe fn post(
        &self,
        raw: &mut sys::iw_cm_event,
        ends: Option<&FourTuple>,
        peer: Option<&Peer<'_>>,
    ) -> Result {
        if let Some(ends) = ends {
            address::write(&mut raw.local_addr, &ends.local);
            address::write(&mut raw.remote_addr, &ends.peer);
        }
        if let Some(peer) = peer {
            // iw_cm has one byte for each depth. Reporting less than the peer allows is harmless.
            raw.ird = peer.ird.try_into().unwrap_or(u8::MAX);
            raw.ord = peer.ord.try_into().unwrap_or(u8::MAX);
            raw.private_data_len = peer.private.len().try_into()?;
            if !peer.private.is_empty() {
                raw.private_data = peer.private.as_ptr().cast_mut().cast();
            }
        }
        // SAFETY: The cm_id is alive, and the caller vouches for its state. iw_cm copies the event,
        // and the private data of the two kinds that are given any.
        to_result(unsafe { (*self.raw()).event_handler.unwrap_unchecked()(self.raw(), raw) })
    }
}

impl Clone for Id {
    fn clone(&self) -> Self {
        // SAFETY: The cm_id is alive by the invariant.
        unsafe { Self::get(self.raw()) }
    }
}

impl Drop for Id {
    fn drop(&mut self) {
        // SAFETY: This gives up the reference of the invariant.
        unsafe { (*self.raw()).rem_ref.unwrap_unchecked()(self.raw()) }
    }
}

/// Returns the domain of the device with the index `device`, which is 0 for none.
fn domain_of(namespace: NamespaceId, device: u32) -> Result<Domain> {
    match device {
        0 => Ok(Domain::outside_vrfs(namespace)),
        index => Ok(namespace.get()?.device(index)?.domain()),
    }
}

fn event(event: sys::iw_cm_event_type, result: Result) -> sys::iw_cm_event {
    sys::iw_cm_event {
        event,
        status: result.map_or_else(Error::to_errno, |()| 0),
        ..Default::default()
    }
}

/// Takes the cm_id out of a state without sending the event that dropping it would.
macro_rules! leave {
    ($state:expr) => {{
        let state = ManuallyDrop::new($state);
        // SAFETY: The state is neither dropped nor used again, so this moves the field.
        unsafe { (&raw const state.id).read() }
    }};
}

/// A listener's cm_id. Requests that are made after the consumer has destroyed it are dropped.
///
/// # Invariants
///
/// The cm_id has been made a listener.
pub struct Listening {
    id: Id,
    /// The address to listen on, after port mapping.
    pub address: SocketAddr,
    /// The consumer's namespace, and the VRF of its address. A wildcard is in none.
    pub domain: Domain,
    /// The listener is on `::`, and wants IPv4 clients too. Their requests have IPv4 addresses.
    pub dual_stack: bool,
    /// The type of service, if the consumer has chosen one.
    pub tos: Option<u8>,
    user: Option<ARef<Task>>,
    inherited: bool,
}

impl Listening {
    /// # Safety
    ///
    /// This is called from `iw_create_listen` for `id`.
    pub(super) unsafe fn new(id: Id) -> Result<Self> {
        let raw = id.raw();
        // SAFETY: By the caller's promise.
        let (namespace, device) = unsafe { id.namespace_and_device() };
        let domain = domain_of(namespace, device).unwrap_or(Domain::outside_vrfs(namespace));
        // `iwpmd` maps every listener, but can be asked only in the initial domain. Elsewhere no
        // client could learn the mapped port.
        let address = if domain.is_initial() {
            // SAFETY: The cm_id is alive, and nothing writes to it during `iw_create_listen`.
            unsafe { address::read(&raw const (*raw).m_local_addr) }
        } else {
            id.identity().local
        };
        let address = address.ok_or(EAFNOSUPPORT)?;
        // SAFETY: As for `address`.
        let (tos_set, afonly, mapped) = unsafe {
            (
                sys::iw_cm_id::tos_set_raw(raw),
                sys::iw_cm_id::afonly_raw(raw),
                sys::iw_cm_id::mapped_raw(raw),
            )
        };
        let dual_stack = address.ip() == Ipv6Addr::UNSPECIFIED && !afonly;
        if dual_stack && mapped {
            // SAFETY: By the caller's promise. Only the value that is being made can make requests.
            unsafe { dual_stack::repair_requests(raw) };
        }
        // SAFETY: rdma_cm is making this call, so its id, which is the cm_id's context, is alive.
        let inherited = unsafe { sys::listener_is_inherited(id.raw()) };
        // SAFETY: As above. That id holds a reference to the task, if it has one, and a `Task` is
        // a transparent wrapper of a `task_struct`.
        let creator = unsafe { sys::listener_creator(id.raw()).cast::<Task>().as_ref() };
        let user = match creator {
            Some(creator) if inherited => Some(ARef::from(creator)),
            // The creator may have forked and exited, as a daemon does, so the task that listens is
            // used.
            Some(_) => Some(ARef::from(&**current!())),
            None => None,
        };
        Ok(Self {
            address,
            domain,
            dual_stack,
            tos: tos_set.then(|| id.tos()),
            user,
            inherited,
            id,
        })
    }

    /// The second address that a listener which [is dual-stack](Self::dual_stack) listens on.
    pub fn ipv4_address(&self) -> Option<SocketAddr> {
        let address = (Ipv4Addr::UNSPECIFIED, self.address.port());
        self.dual_stack.then(|| address.into())
    }

    /// The user's task that listens, or `None` for a consumer in the kernel.
    ///
    /// For a listener that [is inherited](Self::is_inherited), this is the task that made it, which
    /// may have exited.
    pub fn user(&self) -> Option<&Task> {
        self.user.as_deref()
    }

    /// Whether a consumer that already listens on every device is being extended to this one.
    ///
    /// That consumer is not told of an error. Instead, rdma_cm stops using the device for all
    /// consumers.
    pub fn is_inherited(&self) -> bool {
        self.inherited
    }

    /// Returns the addresses of the cm_id, for debugfs.
    pub fn identity(&self) -> Identity {
        self.id.identity()
    }

    /// Offers the consumer a connection. It fails if the backlog is full.
    pub fn request(&self, cookie: u64, ends: &FourTuple, peer: &Peer<'_>) -> Result {
        let mut event = event(sys::IW_CM_EVENT_CONNECT_REQUEST, Ok(()));
        event.provider_data = ptr::without_provenance_mut(cookie.try_into()?);
        // SAFETY: iw_cm takes a request in any state of a cm_id that has been a listener.
        unsafe { self.id.post(&mut event, Some(ends), Some(peer)) }
    }
}

/// A consumer's call to connect, which can still fail by returning an error.
///
/// # Examples
///
/// ```
/// # use rdma::iwarp::{Connect, Connecting, FourTuple};
/// fn connect(call: Connect<'_>, open: fn(&FourTuple) -> Result) -> Result<Connecting> {
///     open(&call.ends()?)?;
///     // Dropping this tells the consumer that the attempt has failed.
///     Ok(call.commit())
/// }
/// ```
///
/// # Invariants
///
/// The call is running. If `committed` is set when it ends, the cm_id is owed a connect reply.
pub struct Connect<'a> {
    id: Id,
    committed: &'a mut bool,
}

impl<'a> Connect<'a> {
    /// # Safety
    ///
    /// This is called from `iw_connect` for `id`, which returns 0 exactly if `committed` gets set.
    pub(super) unsafe fn new(id: Id, committed: &'a mut bool) -> Self {
        Self { id, committed }
    }

    /// The addresses to connect, after port mapping.
    pub fn ends(&self) -> Result<FourTuple> {
        // SAFETY: The cm_id is alive, and iw_cm next writes these when it has the reply.
        let ends = unsafe {
            let local = address::read(&raw const (*self.id.raw()).m_local_addr);
            local.zip(address::read(&raw const (*self.id.raw()).m_remote_addr))
        };
        let (local, peer) = ends.ok_or(EAFNOSUPPORT)?;
        Ok(FourTuple { local, peer })
    }

    /// Where to look for the route. It fails with `EHOSTUNREACH` if the device that the cm_id is
    /// bound to has been deleted, or has left its namespace.
    pub fn anchor(&self) -> Result<Anchor> {
        // SAFETY: The call is running, by the invariant.
        let (namespace, device) = unsafe { self.id.namespace_and_device() };
        let domain = domain_of(namespace, device).map_err(|_| EHOSTUNREACH)?;
        Ok(Anchor { domain, device })
    }

    /// The type of service.
    pub fn tos(&self) -> u8 {
        self.id.tos()
    }

    /// Returns the addresses of the cm_id, for debugfs.
    pub fn identity(&self) -> Identity {
        self.id.identity()
    }

    /// Makes the call succeed, so that the result must come as an event.
    pub fn commit(self) -> Connecting {
        *self.committed = true;
        // INVARIANT: `committed` is now set, so by the invariant of `Connect` the cm_id is owed a
        // reply.
        Connecting { id: self.id }
    }
}

/// A cm_id that waits for its connect reply.
///
/// # Invariants
///
/// The cm_id is owed that reply, which only this value can send.
pub struct Connecting {
    id: Id,
}

impl Connecting {
    /// Sets the cookie under which the connection is described.
    pub fn set_cookie(&self, cookie: u64) {
        self.id.set_cookie(cookie);
    }

    /// # Safety
    ///
    /// If this succeeds, `self` sends nothing more.
    unsafe fn reply(&self, result: Result, ends: &FourTuple, peer: Option<&Peer<'_>>) -> Result {
        let mut event = event(sys::IW_CM_EVENT_CONNECT_REPLY, result);
        // SAFETY: By the invariant the cm_id is owed a reply, and the caller promises that this is
        // the only one.
        unsafe { self.id.post(&mut event, Some(ends), peer) }
    }

    /// Reports success, or gives the cm_id back if there is no memory for the private data.
    pub fn succeed(self, ends: &FourTuple, peer: &Peer<'_>) -> Result<Connected, Self> {
        // SAFETY: On success we leave this state.
        if unsafe { self.reply(Ok(()), ends, Some(peer)) }.is_err() {
            return Err(self);
        }
        // INVARIANT: That reply establishes the connection.
        Ok(Connected(Disconnected { id: leave!(self) }))
    }

    /// Reports failure. The private data of a rejecting `peer` is passed on if there is memory for
    /// it.
    pub fn fail(self, error: Error, ends: &FourTuple, peer: Option<&Peer<'_>>) {
        // SAFETY: The second reply is tried only if the first was not queued, and `self` sends
        // nothing afterwards.
        let _ = unsafe {
            self.reply(Err(error), ends, peer)
                .or_else(|_| self.reply(Err(error), ends, None))
        };
        drop(leave!(self));
    }
}

impl Drop for Connecting {
    fn drop(&mut self) {
        let mut event = event(sys::IW_CM_EVENT_CONNECT_REPLY, Err(ECONNRESET));
        // SAFETY: By the invariant the cm_id is owed a reply, and this is our last event.
        let _ = unsafe { self.id.post(&mut event, None, None) };
    }
}

/// The result of an accept, for which the task that called `iw_accept` sleeps.
#[pin_data]
pub(super) struct AcceptResult {
    errno: Atomic<c_int>,
    #[pin]
    ready: Latch,
}

impl AcceptResult {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            errno: Atomic::new(0),
            ready <- Latch::new(),
        })
    }

    /// Sleeps until the [`AcceptWaker`] has been dropped, and returns its errno.
    pub(super) fn wait(&self) -> c_int {
        self.ready.wait_forever();
        self.errno.load(Relaxed)
    }
}

/// Stores `errno` in an [`AcceptResult`] and wakes its task, when it is dropped.
///
/// # Invariants
///
/// `result` stays valid until this value signals it.
struct AcceptWaker {
    result: NonNull<AcceptResult>,
    errno: c_int,
}

// SAFETY: An `AcceptResult` is an atomic and a completion, which any task may use.
unsafe impl Send for AcceptWaker {}

impl Drop for AcceptWaker {
    fn drop(&mut self) {
        let result = self.result.as_ptr();
        // SAFETY: `result` is valid by the invariant. Its owner cannot return from its wait before
        // the signal has released the completion's lock, after which we do not touch it.
        unsafe {
            (*result).errno.store(self.errno, Relaxed);
            Latch::signal_raw(&raw const (*result).ready);
        }
    }
}

/// A cm_id whose consumer sleeps in accept.
///
/// # Invariants
///
/// That call returns the errno of `waker`, which is 0 only after the established event.
pub struct Accepting {
    /// Dropped first. A consumer whose accept has failed may destroy the cm_id on iw_cm's worker,
    /// which would then flush its own queue if it found another reference.
    id: Id,
    waker: AcceptWaker,
}

impl Accepting {
    /// # Safety
    ///
    /// This is called from `iw_accept` for `id`, which waits for `result` and returns it.
    pub(super) unsafe fn new(id: Id, result: Pin<&AcceptResult>) -> Self {
        let waker = AcceptWaker {
            result: NonNull::from(result.get_ref()),
            errno: ECONNRESET.to_errno(),
        };
        Self { id, waker }
    }

    /// Returns the addresses of the cm_id, for debugfs.
    pub fn identity(&self) -> Identity {
        self.id.identity()
    }

    /// Reports that the connection is up, with the peer's read depths.
    pub fn succeed(mut self, ird: u16, ord: u16) -> Connected {
        let mut event = event(sys::IW_CM_EVENT_ESTABLISHED, Ok(()));
        let private = &[];
        // SAFETY: The cm_id waits for this event if its accept returns 0, as it now does.
        let _ = unsafe {
            self.id
                .post(&mut event, None, Some(&Peer { ird, ord, private }))
        };
        self.waker.errno = 0;
        // INVARIANT: That event establishes the connection.
        Connected(Disconnected { id: self.id })
    }

    /// Makes the call fail.
    pub fn fail(mut self, error: Error) {
        self.waker.errno = error.to_errno();
    }
}

/// An established connection's cm_id.
pub struct Connected(Disconnected);

impl Connected {
    /// Reports that the peer has begun to close.
    pub fn disconnect(self) -> Disconnected {
        let mut event = event(sys::IW_CM_EVENT_DISCONNECT, Ok(()));
        // SAFETY: The connection is established, and its close has not been sent.
        let _ = unsafe { self.0.id.post(&mut event, None, None) };
        self.0
    }

    /// Moves to the next state without reporting a disconnect.
    pub fn skip_disconnect(self) -> Disconnected {
        self.0
    }
}

/// A cm_id to which only the end of its connection remains to be reported.
///
/// # Invariants
///
/// The connection has been reported as established, and only this value can send its close.
pub struct Disconnected {
    id: Id,
}

impl Disconnected {
    /// Reports how the connection ended.
    pub fn close(self, result: Result) {
        let id = leave!(self);
        // SAFETY: By the invariant the connection is established, and `leave!` has ruled out a
        // second close.
        let _ = unsafe { id.post(&mut event(sys::IW_CM_EVENT_CLOSE, result), None, None) };
    }
}

impl Drop for Disconnected {
    fn drop(&mut self) {
        let mut event = event(sys::IW_CM_EVENT_CLOSE, Err(ECONNRESET));
        // SAFETY: By the invariant the connection is established, and this is our last event.
        let _ = unsafe { self.id.post(&mut event, None, None) };
    }
}
