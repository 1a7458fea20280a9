// SPDX-License-Identifier: GPL-2.0

//! What the states of an endpoint own.
//!
//! Fields are dropped in order, so each id leaves its table before it can be handed out again.

use super::{
    listener::Slot,
    mailbox::{Note, Signal},
    path::Path,
    tables::{index, Token},
    Endpoint,
};
use crate::{
    firmware::{self, Ticket},
    qp::link::{Binding, Connection, Description},
};
use abstractions::xarray::Entry;
use core::mem::MaybeUninit;
use iwarp::{endpoint::Resources, mpa::Terminate};
use kernel::{
    prelude::*,
    sync::{Arc, ArcBorrow},
};
use rdma::iwarp as iw_cm;
use t4::cpl::inbound::Handshake;

/// The kernel's choice of the state machine's resource types.
pub(super) enum Owned {}

impl Resources for Owned {
    type Attempt = Attempt;
    type Tid = Tid;
    type Handshake = Handshake;
    type Link = Link;
    type Slot = Slot;
    type Query = Query;
    type Qp = Qp;
    type ConnectingId = iw_cm::Connecting;
    type AcceptingId = iw_cm::Accepting;
    type ConnectedId = iw_cm::Connected;
    type DisconnectedId = iw_cm::Disconnected;
}

/// The large resources are boxed, because every event moves the state several times.
pub(super) type Attempt = KBox<Open>;
pub(super) type Link = KBox<Stream>;

pub(super) struct Open {
    _entry: Entry<Endpoint>,
    pub(super) atid: cxgb4::Atid,
    pub(super) path: Path,
    /// For the link, whose making must not fail.
    pub(super) room: KBox<MaybeUninit<Stream>>,
}

impl Open {
    pub(super) fn new(endpoint: &Arc<Endpoint>) -> Result<Attempt> {
        let (this, room) = (KBox::new_uninit(GFP_KERNEL)?, KBox::new_uninit(GFP_KERNEL)?);
        let device = &endpoint.device;
        let path = Path::new(device, &endpoint.ends, endpoint.tos)?;
        let atid = cxgb4::Atid::new(&device.adapter)?;
        let atids = &device.cm.endpoints.atids;
        Ok(this.write(Self {
            _entry: atids.insert(index(atid.get()), endpoint.clone(), GFP_KERNEL)?,
            atid,
            path,
            room,
        }))
    }
}

pub(super) struct Tid {
    _entry: Entry<Endpoint>,
    id: cxgb4::Tid,
}

impl Tid {
    /// Enters `endpoint` under `id` at once, since the next message may already name it.
    ///
    /// If this fails, `id` has not been released.
    pub(super) fn claim(endpoint: &Arc<Endpoint>, id: u32) -> Result<Self> {
        let device = &endpoint.device;
        let hwtids = &device.cm.endpoints.hwtids;
        Ok(Self {
            _entry: hwtids.insert(index(id), endpoint.clone(), GFP_ATOMIC)?,
            id: cxgb4::Tid::claim(&device.adapter, id, endpoint.ends.local.is_ipv6())?,
        })
    }

    pub(super) fn get(&self) -> u32 {
        self.id.get()
    }
}

pub(super) struct Stream {
    pub(super) tid: Tid,
    pub(super) path: Path,
    /// The adapter has reported the TCP handshake as complete.
    pub(super) established: bool,
    pub(super) send_next: u32,
    pub(super) receive_next: u32,
    /// The part of the receive window that the open had no room for.
    pub(super) credits_owed: u32,
    /// Made on entering RDMA mode, so that leaving it needs no memory.
    pub(super) firmware: Option<Ticket>,
}

impl Stream {
    pub(super) fn new(tid: Tid, path: Path) -> Self {
        let stated = t4::cpl::open::MAX_INITIAL_WINDOW;
        Self {
            credits_owed: path.receive_window.saturating_sub(stated),
            tid,
            path,
            established: false,
            send_next: 0,
            receive_next: 0,
            firmware: None,
        }
    }
}

pub(super) struct Query {
    pub(super) _entry: Entry<Endpoint>,
    pub(super) cookie: Token,
}

pub(super) struct Qp {
    pub(super) number: u32,
    pub(super) binding: Binding,
}

impl Qp {
    pub(super) fn bind(endpoint: &Arc<Endpoint>, qpn: u32) -> Result<Self> {
        Ok(Self {
            number: qpn,
            binding: Binding::new(&endpoint.device, qpn, endpoint.clone())?,
        })
    }
}

impl Connection for Endpoint {
    fn close(self: ArcBorrow<'_, Self>) {
        Arc::from(self).signal(Signal::Close);
    }

    fn abort(self: ArcBorrow<'_, Self>) {
        Arc::from(self).signal(Signal::Abort);
    }

    fn terminate(self: ArcBorrow<'_, Self>, cause: Terminate) {
        Arc::from(self).signal(Signal::Terminate(cause));
    }

    fn describe(&self) -> Option<Description> {
        let view = self.view();
        let (local, remote) = self.consumer_addresses(&view);
        view.has_tid.then(|| Description {
            tid: view.hwtid,
            state: view.summary.phase as u32,
            local,
            remote,
            mapped_local_port: self.ends.local.port(),
            mapped_remote_port: self.ends.peer.port(),
        })
    }
}

impl firmware::Listener for Endpoint {
    fn answered(self: ArcBorrow<'_, Self>, outcome: Result) {
        Arc::from(self).post(Note::Firmware(outcome));
    }
}
