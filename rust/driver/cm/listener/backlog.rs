// SPDX-License-Identifier: GPL-2.0

//! The connections that wait at a listener, and the limit on those that have sent no MPA request.
//!
//! A connection is *half-open* from its SYN until its MPA request has come. Anyone who can reach
//! the port can keep a connection in that state, as a port scanner does. The limit bounds the
//! memory that this takes. At the limit the oldest is ended for a new SYN, so that idle connections
//! cannot block the listener.
//!
//! A [`Backlog`] is under its listener's lock.

use super::Listener;
use crate::hw::cookie::Cookie;
use abstractions::{
    compat::errors::ECONNABORTED,
    timer::Deadline, //
};
use core::num::NonZeroU64;
use kernel::{
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNode, //
    },
    sync::{
        Arc,
        ArcBorrow, //
    },
    time::Delta, //
};
use rdma::iwarp::{
    FourTuple,
    Peer, //
};

/// A listener may have as many half-open connections as its backlog, within these bounds.
const MIN_HALF_OPEN: u32 = 256;
const MAX_HALF_OPEN: u32 = 4096;

/// How long a half-open connection is safe from being ended for a new SYN. Without this time, the
/// clients of a burst would reset each other, whereas a dropped SYN is only sent again.
const GRACE: Delta = Delta::from_secs(2);

/// A half-open connection's endpoint, as its listener knows it.
pub(in crate::cm) trait Displace: Send + Sync {
    /// Ends the connection, unless its request has come. No lock of a listener may be held.
    fn displace(self: ArcBorrow<'_, Self>);
}

struct HalfOpen {
    endpoint: Arc<dyn Displace>,
    end_of_grace: Deadline,
}

pub(super) struct Backlog {
    /// The half-open connections, in the order in which their SYNs came.
    half_open: RBTree<NonZeroU64, HalfOpen>,
    /// How many more half-open connections there may be.
    room: u32,
    next_place: NonZeroU64,
    /// The connections that the consumer has been offered, and has yet to accept or reject.
    undecided: u32,
}

/// Whether a listener can take another SYN.
pub(super) enum Room {
    Free,
    /// The listener can take it once this half-open connection has been ended.
    TakenBy(Arc<dyn Displace>),
    Full,
}

impl Backlog {
    pub(super) fn new(backlog: u32) -> Self {
        Self {
            half_open: RBTree::new(),
            room: backlog.clamp(MIN_HALF_OPEN, MAX_HALF_OPEN),
            next_place: NonZeroU64::MIN,
            undecided: 0,
        }
    }

    pub(super) fn room(&self) -> Room {
        if self.room != 0 {
            return Room::Free;
        }
        match self.half_open.values().next() {
            Some(oldest) if oldest.end_of_grace.has_passed() => {
                Room::TakenBy(oldest.endpoint.clone())
            }
            _ => Room::Full,
        }
    }

    fn enter(&mut self, endpoint: Arc<dyn Displace>) -> Option<NonZeroU64> {
        let room = self.room.checked_sub(1)?;
        let place = self.next_place;
        let half_open = HalfOpen {
            endpoint,
            end_of_grace: Deadline::after(GRACE),
        };
        let node = RBTreeNode::new(place, half_open, GFP_ATOMIC).ok()?;
        self.half_open.insert(node);
        self.room = room;
        self.next_place = place.saturating_add(1);
        Some(place)
    }

    fn leave(&mut self, place: NonZeroU64) {
        self.half_open.remove(&place);
        self.room = self.room.wrapping_add(1);
    }
}

/// What came of offering a connection to its listener's consumer.
pub(in crate::cm) struct Offered {
    pub(in crate::cm) result: Result,
    /// As many connections as the consumer's backlog allows were awaiting its decision already.
    pub(in crate::cm) backlog_was_full: bool,
}

/// A connection's place at its listener, from its SYN until the consumer has decided on it.
pub(in crate::cm) struct BacklogSlot {
    listener: Arc<Listener>,
    /// The server that the SYN has come to.
    pub(in crate::cm) stid: u32,
    /// Its key in [`Backlog::half_open`], until it has been offered to the consumer.
    place: Option<NonZeroU64>,
}

impl BacklogSlot {
    /// Returns a place for `endpoint`, if the listener is listening and has room.
    pub(in crate::cm) fn new(
        listener: &Arc<Listener>,
        stid: u32,
        endpoint: Arc<dyn Displace>,
    ) -> Option<Self> {
        let mut state = listener.state.lock();
        state.id.as_ref()?;
        let place = state.backlog.enter(endpoint)?;
        Some(Self {
            listener: listener.clone(),
            stid,
            place: Some(place),
        })
    }

    pub(in crate::cm) fn listener(&self) -> &Listener {
        &self.listener
    }

    /// Offers the connection to the consumer.
    pub(in crate::cm) fn offer(
        &mut self,
        cookie: Cookie,
        ends: &FourTuple,
        peer: &Peer<'_>,
    ) -> Offered {
        let mut state = self.listener.state.lock();
        let backlog = &mut state.backlog;
        let full = backlog.undecided >= self.listener.backlog;
        if let Some(place) = self.place.take() {
            backlog.leave(place);
            backlog.undecided = backlog.undecided.wrapping_add(1);
        }
        match &state.id {
            Some(id) => Offered {
                result: id.request(cookie.into(), ends, peer),
                backlog_was_full: full,
            },
            None => Offered {
                result: Err(ECONNABORTED),
                backlog_was_full: false,
            },
        }
    }
}

impl Drop for BacklogSlot {
    fn drop(&mut self) {
        let backlog = &mut self.listener.state.lock().backlog;
        match self.place {
            Some(place) => backlog.leave(place),
            None => backlog.undecided = backlog.undecided.wrapping_sub(1),
        }
    }
}
