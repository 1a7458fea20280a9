// SPDX-License-Identifier: GPL-2.0

//! One end of a connection: its state machine, behind a spinlock.
//!
//! [`step`] gives the machine an event, and [`host`] carries out what it decides. Events come from
//! [`calls`], from [`mod@super::receive`], and from this file's timer and work item.

mod blame;
mod calls;
mod eviction;
mod host;
mod resources;
mod step;
mod view;

pub(super) use resources::{
    KernelResources,
    Tid, //
};

use super::{
    buffers::Buffers,
    listener::BacklogSlot,
    next_serial,
    Cm, //
};
use crate::hw::{
    cookie::{
        Cookie,
        CookieKind, //
    },
    leftovers::Leftover,
    stats::Quarantined, //
};
use abstractions::{
    net::namespace::Anchor,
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
use cxgb4::params;
use iwarp::{
    endpoint::Event,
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
            ordering::Full,
            Atomic, //
        },
        Arc, //
    },
    task::Kuid,
    workqueue::{
        Work,
        WorkItem, //
    }, //
};
use rdma::iwarp::{
    FourTuple,
    Identity, //
};

/// How many SYNs of one adapter can await their TID from the firmware.
const MAX_OFLD_CONN_COOKIES: u32 = 4096;

type Machine = iwarp::endpoint::Endpoint<KernelResources>;

/// The owner of an endpoint that is in use.
///
/// The endpoint keeps this itself, from its first event until its machine has released everything.
pub(super) struct LiveEndpoint {
    /// The reference that the endpoint's entries in the XArrays share.
    pub(super) endpoint: RcuArc<Endpoint>,
    /// The CLIP entry of a local IPv6 address, which so stays in the adapter across retries.
    clip: Option<cxgb4::Clip>,
    _delays_removal: Use,
}

/// The figures of an endpoint's row in `eps`. No decision depends on them, and an id stays in view
/// after its release.
#[derive(Clone, Copy, Default)]
pub(crate) struct TcpInfo {
    pub(crate) hwtid: u32,
    pub(crate) atid: u32,
    /// The payload of a full segment.
    pub(crate) emss: u16,
    /// How often negative advice has come in a `CPL_ACT_OPEN_RPL`, and in a `CPL_ABORT_REQ_RSS`.
    pub(crate) connect_neg_adv: u32,
    pub(crate) abort_neg_adv: u32,
}

/// A connect request that the consumer has yet to accept or reject.
struct PendingRequest {
    _slot: BacklogSlot,
    backlog_was_full: bool,
}

/// What the driver keeps about an endpoint beside its machine.
#[derive(Default)]
struct Bookkeeping {
    live: Option<LiveEndpoint>,
    info: TcpInfo,
    deadline: Option<Deadline>,
    cm_id: Option<Identity>,
    pending_request: Option<PendingRequest>,
    circumstances: blame::Circumstances,
    quarantined: Option<Quarantined>,
    /// Who has connected or accepted.
    user: Option<Kuid>,
    /// That user's right to leave the endpoint behind.
    leftover: Option<Leftover>,
}

/// The part of an endpoint that is under its lock.
struct Inner {
    machine: Machine,
    books: Bookkeeping,
    buffers: Buffers,
}

#[pin_data]
pub(crate) struct Endpoint {
    rcu: RcuHead,
    cm: Arc<Cm>,
    pub(super) serial: u32,
    /// The addresses on the wire.
    pub(crate) ends: FourTuple,
    anchor: Anchor,
    tos: u8,
    /// The SYN that a passive endpoint answers.
    pub(crate) syn: Option<Syn>,
    #[pin]
    inner: SpinLockBh<Inner>,
    #[pin]
    timer: Timer<Self>,
    /// The work item is to deliver [`Event::ArpFailure`], or [`Event::AbortArpFailure`].
    arp_failure: Atomic<bool>,
    abort_arp_failure: Atomic<bool>,
    #[pin]
    work: Work<Self>,
}

/// An endpoint whose lock is held.
pub(super) struct Locked<'a> {
    endpoint: &'a Arc<Endpoint>,
    inner: SpinLockBhGuard<'a, Inner>,
}

fn mpa_policy(cm: &Cm) -> Result<mpa::Policy> {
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
    /// Makes an idle endpoint. If the result is dropped before the first event, nothing is left.
    pub(super) fn create(
        cm: &Arc<Cm>,
        ends: FourTuple,
        anchor: Anchor,
        tos: u8,
        syn: Option<Syn>,
        flags: Flags,
    ) -> Result<LiveEndpoint> {
        let delays_removal = cm.delay_removal()?;
        let policy = mpa_policy(cm)?;
        let buffers = Buffers::new(flags)?;
        let serial = next_serial();
        let inner = init!(Inner {
            machine: Machine::new(policy),
            books: Bookkeeping::default(),
            buffers,
        });
        let endpoint = pin_init!(Self {
            rcu: RcuHead::default(),
            cm: cm.clone(),
            serial,
            ends,
            anchor,
            tos,
            syn,
            inner <- new_lock!(inner, "Endpoint::inner"),
            timer <- Timer::new(),
            arp_failure: Atomic::new(false),
            abort_arp_failure: Atomic::new(false),
            work <- new_work!("Endpoint::work"),
        });
        Ok(LiveEndpoint {
            endpoint: RcuArc::new(Arc::pin_init(endpoint, flags)?)?,
            clip: cm.clips.claim(ends.local.ip())?,
            _delays_removal: delays_removal,
        })
    }

    pub(super) fn lock(self: &Arc<Self>) -> Locked<'_> {
        Locked {
            endpoint: self,
            inner: self.inner.lock(),
        }
    }

    fn cookie(&self, kind: CookieKind, id: u32) -> Cookie {
        Cookie::new(kind, id, self.serial)
    }

    /// Returns the endpoint's index among the SYNs that await their TID from the firmware.
    pub(super) fn ofld_conn_index(&self) -> u32 {
        self.serial % MAX_OFLD_CONN_COOKIES
    }

    /// Notes that cxgb4 has dropped the request with `cookie`, whose next hop did not resolve. A
    /// worker steps the machine, because the caller may hold this endpoint's lock, or another's.
    pub(super) fn note_arp_failure(self: &Arc<Self>, cookie: Cookie) {
        if cookie.is(CookieKind::AbortReq) {
            self.abort_arp_failure.xchg(true, Full);
        } else {
            self.arp_failure.xchg(true, Full);
        }
        self.cm.hw.work.enqueue(self.clone());
    }
}

impl LiveEndpoint {
    /// Gives a passive endpoint its first event.
    #[inline(always)]
    pub(super) fn start_passive(self, event: Event<'_, KernelResources>) {
        let endpoint = Arc::clone(&self.endpoint);
        let mut locked = endpoint.lock();
        locked.inner.books.live = Some(self);
        locked.handle(event);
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
        if this.arp_failure.xchg(false, Full) {
            locked.handle(Event::ArpFailure);
        }
        if this.abort_arp_failure.xchg(false, Full) {
            locked.handle(Event::AbortArpFailure);
        }
    }
}

impl Expire for Endpoint {
    fn timer(&self) -> &Timer<Self> {
        &self.timer
    }

    /// The timer is left to run when a deadline is withdrawn or moved, because few ever expire. So
    /// the deadline is checked here.
    fn expired(self: Arc<Self>) {
        let mut locked = self.lock();
        match locked.inner.books.deadline {
            Some(deadline) if deadline.has_passed() => locked.handle(Event::Deadline),
            Some(deadline) => Timer::arm(&self, deadline),
            None => {}
        }
    }
}
