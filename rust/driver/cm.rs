// SPDX-License-Identifier: GPL-2.0

//! The connection manager.
//!
//! What a connection does next is decided by [`iwarp::endpoint`]. An [`Endpoint`] is that machine
//! behind a spinlock, and it steps wherever an event arrives: [`mod@receive`] in cxgb4's softirq, a
//! verb in its caller's task, a deadline in a timer. None of its actions sleeps.
//!
//! An endpoint's lock is taken before a listener's, and before those of CQs and QPs. A server's
//! is taken before a listener's too.

mod buffers;
mod endpoint;
mod failures;
mod listen;
mod listener;
mod obstacle;
mod path;
mod receive;
mod removal;
mod scope;
mod server;

pub(crate) use endpoint::{
    Endpoint,
    TcpInfo, //
};
pub(crate) use failures::Failures;
pub(crate) use listener::Listener;
pub(crate) use receive::{
    fw_ri_wr_rpl,
    receive, //
};
pub(crate) use server::Server;

use crate::{
    hw::{
        cookie::{
            Cookie,
            CookieKind, //
        },
        Hw, //
    },
    qp::Qps, //
};
use abstractions::{
    compat::errors::{
        EADDRINUSE,
        ECONNABORTED,
        ECONNREFUSED,
        ECONNRESET,
        EHOSTUNREACH,
        EPROTO, //
    },
    net::address::Family,
    rcu::RcuArc,
    use_count::{
        Use,
        UseCount, //
    },
    xarray::XArray, //
};
use cxgb4::{
    params,
    Stop, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            ordering::Relaxed,
            Atomic, //
        },
        Arc,
        SetOnce, //
    },
    time::Delta, //
};
use t4::retval;

/// The endpoints, by the ids under which the adapter knows them.
#[derive(Clone)]
pub(crate) struct Endpoints {
    pub(crate) hwtids: XArray<RcuArc<Endpoint>>,
    pub(crate) atids: XArray<RcuArc<Endpoint>>,
    /// The SYNs that await their TID from the firmware, by the index in their cookie.
    awaiting_tid: XArray<RcuArc<Endpoint>>,
}

impl Endpoints {
    /// Returns the endpoint that `cookie` names, unless its id has been released or reused since.
    pub(crate) fn find(&self, cookie: Cookie) -> Option<Arc<Endpoint>> {
        let table = if cookie.is(CookieKind::Atid) {
            &self.atids
        } else if cookie.is(CookieKind::OfldConn) {
            &self.awaiting_tid
        } else {
            &self.hwtids
        };
        let found = table.get(cookie.id() as usize);
        found.filter(|endpoint| endpoint.serial == cookie.generation)
    }

    fn all(&self) -> impl Iterator<Item = Arc<Endpoint>> + '_ {
        let tables = [&self.awaiting_tid, &self.atids, &self.hwtids];
        tables.into_iter().flat_map(XArray::values)
    }
}

impl cxgb4::Unresolved for Endpoints {
    fn unresolved(&self, tag: u64) {
        let cookie = Cookie::from(tag);
        if let Some(endpoint) = self.find(cookie) {
            endpoint.note_arp_failure(cookie);
        }
    }
}

/// The connections of one adapter.
#[pin_data]
pub(crate) struct Cm {
    hw: Arc<Hw>,
    qps: Qps,
    pub(crate) endpoints: Endpoints,
    pub(crate) stids: XArray<RcuArc<Server>>,
    pub(crate) next_hops: Arc<cxgb4::L2Table<Endpoints>>,
    clips: Arc<cxgb4::ClipTable>,
    pub(crate) failures: Arc<Failures>,
    /// Counts the endpoints and servers that may hold something of cxgb4's. It is closed when
    /// removal begins, so that no more are made.
    users: Arc<UseCount>,
    /// Set when removal begins to abort connections.
    removal: SetOnce<Stop>,
    /// Set when removal no longer waits for the adapter.
    given_up: Atomic<bool>,
}

impl Cm {
    pub(crate) fn new(hw: &Arc<Hw>, qps: &Qps) -> Result<Arc<Self>> {
        let endpoints = Endpoints {
            hwtids: XArray::new()?,
            atids: XArray::new()?,
            awaiting_tid: XArray::new()?,
        };
        let cm = try_pin_init!(Self {
            hw: hw.clone(),
            qps: qps.clone(),
            next_hops: cxgb4::L2Table::new(hw.adapter.clone(), endpoints.clone())?,
            clips: cxgb4::ClipTable::new(hw.adapter.clone(), hw.work.clone())?,
            endpoints,
            stids: XArray::new()?,
            failures: Failures::new()?,
            users: UseCount::allocate()?,
            removal: SetOnce::new(),
            given_up: Atomic::new(false),
        });
        Arc::pin_init(cm, GFP_KERNEL)
    }

    /// Tells whether the device is being removed.
    pub(crate) fn is_closing(&self) -> bool {
        self.users.is_closed()
    }

    /// Sleeps until the adapter has the address of `clip`. If it refuses, cxgb4 logs why.
    fn enter_clip(&self, clip: Option<&cxgb4::Clip>) -> Result {
        let entered = clip.map_or(Ok(()), cxgb4::Clip::enter);
        entered.inspect_err(|_| self.hw.stats.refusals.clip.bump())
    }

    /// Makes removal wait until the result is dropped. Fails with `ENODEV` if removal has begun.
    fn delay_removal(&self) -> Result<Use> {
        self.users.try_use().ok_or(ENODEV)
    }
}

/// Returns a number that tells an endpoint or a listener from all others that have had the same
/// ids, on any adapter.
fn next_serial() -> u32 {
    static LAST_SERIAL: Atomic<u32> = Atomic::new(0);
    LAST_SERIAL.fetch_add(1, Relaxed).wrapping_add(1)
}

/// Sends `CPL_TID_RELEASE` for `tid`, unless it is out of range or a connection owns it.
fn release_tid(hw: &Hw, tid: u32) {
    drop(cxgb4::Tid::claim(&hw.adapter, tid, Family::Inet));
}

/// Returns `ep_timeout_secs`: how long an endpoint or a listener waits in any one state.
fn timeout() -> Delta {
    Delta::from_secs(params::EP_TIMEOUT_SECS.get().into())
}

/// Returns the errno that a consumer gets for `error`.
fn errno(error: iwarp::Error) -> Error {
    use iwarp::Error as Cause;

    match error {
        Cause::Aborted => ECONNABORTED,
        Cause::AddressInUse => EADDRINUSE,
        Cause::Invalid => EINVAL,
        Cause::Io => EIO,
        Cause::NoMemory | Cause::NoRoom(_) => ENOMEM,
        Cause::Protocol => EPROTO,
        Cause::Refused => ECONNREFUSED,
        Cause::Reset => ECONNRESET,
        Cause::TimedOut => ETIMEDOUT,
        Cause::NoRoute | Cause::Unreachable => EHOSTUNREACH,
        Cause::Firmware(retval) => Error::from_errno(retval::errno(retval)),
        Cause::Host(errno) => Error::from_errno(errno),
    }
}

/// Converts a kernel error for the state machine. `ECONNABORTED` means that the consumer has gone,
/// and `EINVAL` that it has asked for what cannot be.
fn machine_error(error: Error) -> iwarp::Error {
    if error == ECONNABORTED {
        iwarp::Error::Aborted
    } else if error == EINVAL {
        iwarp::Error::Invalid
    } else {
        iwarp::Error::Host(error.to_errno())
    }
}
