// SPDX-License-Identifier: GPL-2.0

//! What the states of an endpoint own.
//!
//! Fields are dropped in order, so each id leaves its table before it can be handed out again.

use super::*;
use iwarp::endpoint::Resources;

/// The kernel's choice of the state machine's resource types.
pub(in crate::cm) enum Owned {}

impl Resources for Owned {
    type Attempt = Attempt;
    type Tid = Tid;
    type Handshake = Handshake;
    type Link = Link;
    type Slot = BacklogSlot;
    type Query = Entry<Anchor<Endpoint>>;
    type Qp = Binding;
    type ConnectingId = Connecting;
    type AcceptingId = Accepting;
    type ConnectedId = Connected;
    type DisconnectedId = Disconnected;
}

/// The path is boxed because every event moves the state, which costs more than the allocation.
pub(in crate::cm) struct Attempt {
    _entry: Entry<Anchor<Endpoint>>,
    pub(super) atid: cxgb4::Atid,
    pub(super) path: KBox<Path>,
}

impl Attempt {
    pub(super) fn new(endpoint: &Anchor<Endpoint>, flags: Flags) -> Result<Self> {
        let cm = &endpoint.cm;
        let path = Path::new(cm, &endpoint.ends, endpoint.tos, flags)?;
        let atid = cxgb4::Atid::new(&cm.hw.adapter)?;
        Ok(Self {
            _entry: (cm.endpoints.atids).insert(atid.get() as usize, endpoint.clone(), flags)?,
            atid,
            path,
        })
    }
}

pub(in crate::cm) struct Tid {
    _entry: Entry<Anchor<Endpoint>>,
    pub(super) id: cxgb4::Tid,
}

impl Tid {
    /// Enters `endpoint` under `id`. If this fails, `id` has not been released.
    pub(in crate::cm) fn claim(endpoint: &Anchor<Endpoint>, id: u32) -> Result<Self> {
        let cm = &endpoint.cm;
        Ok(Self {
            _entry: (cm.endpoints.hwtids).insert(id as usize, endpoint.clone(), GFP_ATOMIC)?,
            id: cxgb4::Tid::claim(&cm.hw.adapter, id, endpoint.ends.local.is_ipv6())?,
        })
    }
}

pub(in crate::cm) struct Link {
    pub(super) tid: Tid,
    pub(super) path: KBox<Path>,
}

impl Link {
    pub(super) fn id(&self) -> u32 {
        self.tid.id.get()
    }
}
