// SPDX-License-Identifier: GPL-2.0

//! What the states of an endpoint own, under the endpoint's lock.
//!
//! Fields are dropped in order, so each id leaves its XArray before it can be handed out again.

use super::Endpoint;
use crate::{
    cm::{
        listener::BacklogSlot,
        obstacle::Obstacle,
        path::Path, //
    },
    qp::binding::Binding, //
};
use abstractions::{
    net::address::Family,
    rcu::RcuArc,
    xarray::Entry, //
};
use iwarp::{
    endpoint::Resources,
    Pool, //
};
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
use t4::{
    cpl::{
        self,
        Establish, //
    },
    fw_wr::RiInit, //
};

/// The types of the state machine's resources in the kernel. The host's tests have others.
pub(in crate::cm) enum KernelResources {}

impl Resources for KernelResources {
    type ActiveOpen = ActiveOpen;
    type Tid = Tid;
    type Handshake = Establish;
    type Tcp = TcpConnection;
    type BacklogSlot = BacklogSlot;
    type OfldConnCookie = OfldConnCookie;
    type Qp = Binding;
    type QpAttributes = RiInit;
    type ConnectingId = Connecting;
    type AcceptingId = Accepting;
    type ConnectedId = Connected;
    type DisconnectedId = Disconnected;
}

/// An endpoint's entry among the SYNs that await their TID from the firmware.
pub(super) type OfldConnCookie = Entry<RcuArc<Endpoint>>;

/// An atid, and the endpoint's entry under it.
struct Atid {
    _entry: Entry<RcuArc<Endpoint>>,
    id: cxgb4::Atid,
}

/// A hwtid, and the endpoint's entry under it.
pub(in crate::cm) struct Tid {
    _entry: Entry<RcuArc<Endpoint>>,
    id: cxgb4::Tid,
}

impl Tid {
    /// Enters `endpoint` under `id`. If this fails, `id` has not been released.
    pub(in crate::cm) fn claim(endpoint: &RcuArc<Endpoint>, id: u32) -> Result<Self> {
        let cm = &endpoint.cm;
        Ok(Self {
            _entry: cm
                .endpoints
                .hwtids
                .insert(id as usize, endpoint.clone(), GFP_ATOMIC)?,
            id: cxgb4::Tid::claim(&cm.hw.adapter, id, Family::of(&endpoint.ends.local))?,
        })
    }
}

/// Where the TCP stream stands, until RDMA mode takes it over.
pub(super) struct Stream {
    /// The next sequence numbers to send and to receive.
    pub(super) snd_seq: u32,
    pub(super) rcv_seq: u32,
    /// The part of the receive window that the adapter has yet to be given.
    pub(super) rx_credits_due: u32,
}

/// What an [`ActiveOpen`] or a [`TcpConnection`] holds.
///
/// It is boxed because every event moves the state, which would cost more than the allocation and
/// take room on the softirq's stack. The box of an open goes on to serve its connection.
struct Boxed {
    atid: Option<Atid>,
    tid: Option<Tid>,
    path: Path,
    stream: Stream,
}

impl Boxed {
    #[inline(never)]
    fn new(endpoint: &Endpoint, flags: Flags) -> Result<KBox<Self>, Obstacle> {
        let path = Path::new(&endpoint.cm, &endpoint.anchor, &endpoint.ends, endpoint.tos)?;
        let stream = Stream {
            snd_seq: 0,
            rcv_seq: 0,
            // The `opt0` of an open has room for only so much of the window.
            rx_credits_due: path.receive_window.saturating_sub(cpl::MAX_INITIAL_WINDOW),
        };
        Ok(KBox::new(
            Self {
                atid: None,
                tid: None,
                path,
                stream,
            },
            flags,
        )?)
    }
}

/// One try at an active open.
pub(in crate::cm) struct ActiveOpen {
    atid: u32,
    boxed: KBox<Boxed>,
}

impl ActiveOpen {
    pub(super) fn new(endpoint: &RcuArc<Endpoint>, flags: Flags) -> Result<Self, Obstacle> {
        let cm = &endpoint.cm;
        let mut boxed = Boxed::new(endpoint, flags)?;
        let id = match cxgb4::Atid::new(&cm.hw.adapter) {
            Err(error) if error == ENOMEM => {
                cm.hw.stats.refusals.atid.bump();
                return Err(Obstacle::NoRoom(Pool::Atid));
            }
            id => id?,
        };
        let atid = id.get();
        let entry = cm
            .endpoints
            .atids
            .insert(atid as usize, endpoint.clone(), flags)?;
        boxed.atid = Some(Atid { _entry: entry, id });
        Ok(Self { atid, boxed })
    }

    pub(super) fn atid(&self) -> u32 {
        self.atid
    }

    pub(super) fn path(&self) -> &Path {
        &self.boxed.path
    }

    pub(super) fn path_mut(&mut self) -> &mut Path {
        &mut self.boxed.path
    }

    /// Keeps the atid taken after the module has gone, because the adapter has yet to answer.
    pub(super) fn orphan(&mut self) {
        if let Some(atid) = &mut self.boxed.atid {
            atid.id.orphan();
        }
    }

    /// Trades the atid for the TID of the connection that it has opened.
    pub(super) fn into_connection(mut self, tid: Tid) -> TcpConnection {
        self.boxed.atid = None;
        TcpConnection::new(self.boxed, tid)
    }
}

/// An offloaded TCP connection.
pub(in crate::cm) struct TcpConnection {
    tid: u32,
    boxed: KBox<Boxed>,
}

impl TcpConnection {
    fn new(mut boxed: KBox<Boxed>, tid: Tid) -> Self {
        let id = tid.id.get();
        boxed.tid = Some(tid);
        Self { tid: id, boxed }
    }

    /// Finds the path for a connection that a SYN has begun.
    pub(super) fn passive(endpoint: &Endpoint, tid: Tid) -> Result<Self, Obstacle> {
        Ok(Self::new(Boxed::new(endpoint, GFP_ATOMIC)?, tid))
    }

    pub(super) fn tid(&self) -> u32 {
        self.tid
    }

    pub(super) fn path(&self) -> &Path {
        &self.boxed.path
    }

    pub(super) fn path_mut(&mut self) -> &mut Path {
        &mut self.boxed.path
    }

    pub(super) fn stream_mut(&mut self) -> &mut Stream {
        &mut self.boxed.stream
    }
}
