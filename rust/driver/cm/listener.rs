// SPDX-License-Identifier: GPL-2.0

//! A consumer's listener, with the connections that wait at it.
//!
//! It gets its SYNs from one of the adapter's servers, or from two if it hears both families.

mod backlog;

pub(super) use backlog::{
    BacklogSlot,
    Displace, //
};

use super::next_serial;
use abstractions::{
    net::namespace::Domain,
    new_lock,
    sync::SpinLockBh, //
};
use backlog::{
    Backlog,
    Room, //
};
use core::net::SocketAddr;
use cxgb4::Adapter;
use iwarp::endpoint::Phase;
use kernel::{
    prelude::*,
    sync::Arc,
    task::{
        Kuid,
        Task, //
    }, //
};
use rdma::iwarp::{
    Identity,
    Listening, //
};

struct ListenerState {
    /// The consumer's cm_id, or `None` once the listener has stopped accepting connections.
    id: Option<Listening>,
    backlog: Backlog,
}

/// A listening endpoint.
#[pin_data]
pub(crate) struct Listener {
    pub(super) serial: u32,
    pub(crate) backlog: u32,
    /// The address on the wire.
    pub(super) address: SocketAddr,
    /// The IPv4 address that a listener on `::` also asks for.
    pub(super) ipv4_address: Option<SocketAddr>,
    pub(super) domain: Domain,
    /// Who listens, or `None` for a consumer in the kernel.
    pub(super) user: Option<Kuid>,
    pub(crate) identity: Identity,
    pub(super) tos: Option<u8>,
    #[pin]
    state: SpinLockBh<ListenerState>,
}

impl Listener {
    /// Makes a listener that no server serves yet.
    #[inline(never)]
    pub(crate) fn new(id: Listening, backlog: u32) -> Result<Arc<Self>> {
        let (address, ipv4_address) = (id.address, id.ipv4_address());
        let (domain, tos, identity) = (id.domain, id.tos, id.identity());
        let user = id.user().map(Task::uid);
        let state = ListenerState {
            id: Some(id),
            backlog: Backlog::new(backlog),
        };
        let listener = pin_init!(Self {
            serial: next_serial(),
            backlog,
            address,
            ipv4_address,
            domain,
            user,
            identity,
            tos,
            state <- new_lock!(state, "Listener::state"),
        });
        Arc::pin_init(listener, GFP_KERNEL)
    }

    /// Stops accepting connections, and releases the cm_id.
    pub(super) fn close(&self) {
        self.state.lock().id = None;
    }

    pub(crate) fn phase(&self) -> Phase {
        match self.state.lock().id {
            Some(_) => Phase::Listen,
            None => Phase::Dead,
        }
    }

    /// Tells whether there is room for another SYN, after ending an idle connection if need be. The
    /// caller holds no endpoint's lock.
    pub(super) fn make_room(&self, adapter: &Adapter) -> bool {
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
                    adapter,
                    "dropped a SYN: the listener on {:?} is at its limit of half-open connections",
                    self.address
                );
                false
            }
        }
    }
}
