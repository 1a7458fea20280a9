// SPDX-License-Identifier: GPL-2.0

//! What the states of an endpoint own.
//!
//! Fields are dropped in order, so each id leaves its table before it can be handed out again.

use super::Endpoint;
use crate::{
    cm::{
        listener::BacklogSlot,
        path::Path, //
    },
    qp::link::Binding, //
};
use abstractions::{
    net::address::Family,
    rcu::RcuArc,
    xarray::Entry, //
};
use iwarp::endpoint::Resources;
use kernel::{
    alloc::Flags,
    prelude::*, //
};
use rdma::iwarp::{
    Accepting,
    Connected,
    Connecting,
    Disconnected, //
};
use t4::cpl::inbound::Handshake;

/// The kernel's choice of the state machine's resource types.
pub(in crate::cm) enum Owned {}

impl Resources for Owned {
    type Attempt = Attempt;
    type Tid = Tid;
    type Handshake = Handshake;
    type Link = Link;
    type Slot = BacklogSlot;
    type Query = Entry<RcuArc<Endpoint>>;
    type Qp = Binding;
    type ConnectingId = Connecting;
    type AcceptingId = Accepting;
    type ConnectedId = Connected;
    type DisconnectedId = Disconnected;
}

/// A connection's id and its path.
///
/// They are boxed because every event moves the state: that costs more than the allocation, and
/// takes room on the softirq's stack. The box of an [`Attempt`] goes on to serve its [`Link`].
struct Holdings {
    atid: Option<(Entry<RcuArc<Endpoint>>, cxgb4::Atid)>,
    tid: Option<Tid>,
    path: Path,
}

impl Holdings {
    #[inline(never)]
    fn new(endpoint: &Endpoint, flags: Flags) -> Result<KBox<Self>> {
        let holdings = Self {
            atid: None,
            tid: None,
            path: Path::new(&endpoint.cm, &endpoint.ends, endpoint.tos)?,
        };
        Ok(KBox::new(holdings, flags)?)
    }

    fn into_link(mut this: KBox<Self>, tid: Tid) -> Link {
        let id = tid.id.get();
        this.atid = None;
        this.tid = Some(tid);
        Link { id, holdings: this }
    }
}

/// One try at an active open.
pub(in crate::cm) struct Attempt {
    atid: u32,
    holdings: KBox<Holdings>,
}

impl Attempt {
    pub(super) fn new(endpoint: &RcuArc<Endpoint>, flags: Flags) -> Result<Self> {
        let cm = &endpoint.cm;
        let mut holdings = Holdings::new(endpoint, flags)?;
        let owned = cxgb4::Atid::new(&cm.hw.adapter)?;
        let atid = owned.get();
        let entry = (cm.endpoints.atids).insert(atid as usize, endpoint.clone(), flags)?;
        holdings.atid = Some((entry, owned));
        Ok(Self { atid, holdings })
    }

    pub(super) fn atid(&self) -> u32 {
        self.atid
    }

    pub(super) fn path(&self) -> &Path {
        &self.holdings.path
    }

    pub(super) fn path_mut(&mut self) -> &mut Path {
        &mut self.holdings.path
    }

    /// Keeps the atid taken after the module has gone, since the adapter has yet to answer.
    pub(super) fn orphan(&mut self) {
        if let Some((_, atid)) = &mut self.holdings.atid {
            atid.orphan();
        }
    }

    /// Trades the atid for the TID of the connection that it has opened.
    pub(super) fn into_link(self, tid: Tid) -> Link {
        Holdings::into_link(self.holdings, tid)
    }
}

pub(in crate::cm) struct Tid {
    _entry: Entry<RcuArc<Endpoint>>,
    id: cxgb4::Tid,
}

impl Tid {
    /// Enters `endpoint` under `id`. If this fails, `id` has not been released.
    pub(in crate::cm) fn claim(endpoint: &RcuArc<Endpoint>, id: u32) -> Result<Self> {
        let cm = &endpoint.cm;
        Ok(Self {
            _entry: (cm.endpoints.hwtids).insert(id as usize, endpoint.clone(), GFP_ATOMIC)?,
            id: cxgb4::Tid::claim(&cm.hw.adapter, id, Family::of(&endpoint.ends.local))?,
        })
    }
}

/// A TCP connection.
pub(in crate::cm) struct Link {
    id: u32,
    holdings: KBox<Holdings>,
}

impl Link {
    /// Finds the path for a connection that a SYN has begun.
    pub(super) fn passive(endpoint: &Endpoint, tid: Tid) -> Result<Self> {
        Ok(Holdings::into_link(
            Holdings::new(endpoint, GFP_ATOMIC)?,
            tid,
        ))
    }

    pub(super) fn id(&self) -> u32 {
        self.id
    }

    pub(super) fn path(&self) -> &Path {
        &self.holdings.path
    }

    pub(super) fn path_mut(&mut self) -> &mut Path {
        &mut self.holdings.path
    }
}
