// SPDX-License-Identifier: GPL-2.0

//! The ways from an id to an endpoint or a listener.

use super::{failures::Failures, mailbox::Note, Endpoint, Listener};
use crate::device::Device;
use abstractions::{workqueue::Handle, xarray::XArray};
use cxgb4::{Adapter, L2Table, Unresolved};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, AtomicFlag, Full, Relaxed},
        Arc,
    },
};
use zerocopy_derive::{FromBytes, IntoBytes};

/// How many SYNs of an adapter can await the firmware.
pub(super) const MAX_QUERIES: u32 = 4096;

/// What the id in a [`Token`] is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Atid = 1,
    Hwtid,
    /// A hwtid, on an abort request.
    Abort,
    Stid,
    /// A place among the SYNs that await the firmware.
    Query,
}

/// Names an endpoint or a listener to those who may hand the name back after it has gone.
#[derive(Clone, Copy, FromBytes, IntoBytes)]
#[repr(C)]
pub(super) struct Token {
    id: [u8; 3],
    kind: u8,
    serial: u32,
}

impl Token {
    /// The adapter's messages have no room for an `id` of more than 24 bits.
    pub(super) fn new(kind: Kind, id: u32, serial: u32) -> Self {
        let [id @ .., _] = id.to_le_bytes();
        let kind = kind as u8;
        Self { id, kind, serial }
    }

    fn is(&self, kind: Kind) -> bool {
        self.kind == kind as u8
    }

    fn index(&self) -> usize {
        let [low, middle, high] = self.id;
        index(u32::from_le_bytes([low, middle, high, 0]))
    }
}

impl From<u64> for Token {
    fn from(cookie: u64) -> Self {
        zerocopy::transmute!(cookie)
    }
}

impl From<Token> for u64 {
    fn from(token: Token) -> Self {
        zerocopy::transmute!(token)
    }
}

/// An id's place in its table.
pub(super) fn index(id: u32) -> usize {
    id as usize
}

/// The endpoints, by the ids under which the adapter knows them.
#[derive(Clone)]
pub(crate) struct Endpoints {
    pub(crate) hwtids: XArray<Endpoint>,
    pub(crate) atids: XArray<Endpoint>,
}

impl Endpoints {
    pub(super) fn find(&self, token: Token) -> Option<Arc<Endpoint>> {
        let table = if token.is(Kind::Atid) {
            &self.atids
        } else if token.is(Kind::Hwtid) || token.is(Kind::Abort) {
            &self.hwtids
        } else {
            return None;
        };
        let found = table.get(token.index());
        found.filter(|endpoint| endpoint.serial == token.serial)
    }
}

impl Unresolved for Endpoints {
    fn unresolved(&self, tag: u64) {
        let token = Token::from(tag);
        if let Some(endpoint) = self.find(token) {
            endpoint.post(if token.is(Kind::Abort) {
                Note::AbortUnresolved
            } else {
                Note::Unresolved
            });
        }
    }
}

/// The connection manager's part of a device.
pub(crate) struct Tables {
    pub(crate) endpoints: Endpoints,
    pub(crate) stids: XArray<Listener>,
    /// SYNs that have no id yet, by their cookie.
    pub(super) queries: XArray<Endpoint>,
    pub(super) next_hops: Arc<L2Table<Endpoints>>,
    pub(crate) failures: Pin<KBox<Failures>>,
    /// The number of [`Member`]s.
    members: Atomic<u64>,
    closing: AtomicFlag,
}

impl Tables {
    pub(crate) fn new(adapter: &Arc<Adapter>, work: &Handle) -> Result<Self> {
        let endpoints = Endpoints {
            hwtids: XArray::new(work)?,
            atids: XArray::new(work)?,
        };
        Ok(Self {
            next_hops: L2Table::new(adapter.clone(), endpoints.clone(), work)?,
            endpoints,
            stids: XArray::new(work)?,
            queries: XArray::new(work)?,
            failures: Failures::new()?,
            members: Atomic::new(0),
            closing: AtomicFlag::new(false),
        })
    }

    pub(super) fn listener(&self, token: Token) -> Option<Arc<Listener>> {
        let found = self.stids.get(token.index());
        found.filter(|listener| token.is(Kind::Stid) && listener.serial == token.serial)
    }

    pub(super) fn query(&self, token: Token) -> Option<Arc<Endpoint>> {
        let found = self.queries.get(token.index());
        found.filter(|endpoint| token.is(Kind::Query) && endpoint.serial == token.serial)
    }

    /// Tells whether the device is being removed.
    pub(crate) fn is_closing(&self) -> bool {
        self.closing.load(Relaxed)
    }

    /// Refuses new endpoints and listeners from now on.
    pub(super) fn close(&self) {
        self.closing.store(true, Relaxed);
    }

    pub(super) fn all_endpoints(&self) -> impl Iterator<Item = Arc<Endpoint>> + '_ {
        let Endpoints { hwtids, atids } = &self.endpoints;
        let tables = [&self.queries, atids, hwtids].into_iter();
        tables.flat_map(XArray::iter).map(|(_, endpoint)| endpoint)
    }

    pub(super) fn is_deserted(&self) -> bool {
        // A read that also orders itself after the setting of `closing`.
        self.members.fetch_add(0, Full) == 0
    }
}

/// Counts an endpoint or a listener for as long as it may hold something of cxgb4's.
///
/// The tables cannot tell that: an endpoint is in none of them between two attempts.
pub(super) struct Member {
    device: Arc<Device>,
    pub(super) serial: u32,
}

impl Member {
    /// Fails once the device is being removed.
    pub(super) fn new(device: &Arc<Device>) -> Result<Self> {
        /// One count for all devices, so that a number in a trace names one endpoint.
        static LAST_SERIAL: Atomic<u32> = Atomic::new(0);
        let tables = &device.cm;
        tables.members.fetch_add(1, Full);
        let member = Self {
            device: device.clone(),
            serial: LAST_SERIAL.fetch_add(1, Relaxed).wrapping_add(1),
        };
        if tables.is_closing() {
            return Err(ENODEV);
        }
        Ok(member)
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.device.cm.members.fetch_sub(1, Full);
    }
}
