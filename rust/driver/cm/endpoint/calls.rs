// SPDX-License-Identifier: GPL-2.0

//! What the consumer, its queue pair and its listener ask of an endpoint.

use super::{
    resources,
    Endpoint, //
};
use crate::{
    cm::{
        cause,
        errno,
        listener::Displace,
        scope,
        Cm, //
    },
    qp::{
        self,
        link::Binding, //
    }, //
};
use abstractions::{
    compat::errors::{
        EADDRNOTAVAIL,
        ECONNRESET, //
    },
    net::address::Family, //
};
use iwarp::{
    endpoint::{
        Event,
        Outcome, //
    },
    mpa::Terminate, //
};
use kernel::{
    prelude::*,
    sync::{
        Arc,
        ArcBorrow, //
    }, //
};
use rdma::iwarp::{
    Accepting,
    Connect,
    Parameters, //
};

impl Endpoint {
    /// Begins an active open. What fails before anything is sent fails the call.
    pub(crate) fn connect(cm: &Arc<Cm>, call: Connect<'_>, parameters: &Parameters<'_>) -> Result {
        let mut ends = call.ends()?;
        if ends.peer.ip().is_unspecified() {
            // The wildcard stands for this host, and the adapter needs an address of its own.
            let port = cm.hw.adapter.net_device(0)?;
            let own = port.address(Family::of(&ends.peer)).ok_or(EADDRNOTAVAIL)?;
            ends.local.set_ip(own);
            ends.peer.set_ip(own);
            scope::set(&mut ends, port.index());
        }
        let life = Self::create(cm, ends, call.tos(), None, GFP_KERNEL)?;
        if let Some(clip) = &life.clip {
            clip.enter()?;
        }
        let attempt = resources::Attempt::new(&life.anchor, GFP_KERNEL)?;
        let this = Arc::clone(&life.anchor);

        let mut locked = this.lock();
        let (ird, ord, private) = (parameters.ird, parameters.ord, parameters.private);
        // The machine refuses such depths, and cannot log.
        cm.hw.exceeds_depth(ird, ord);
        (locked.inner.machine.prepare(ird, ord, private)).map_err(errno)?;
        let qp = Binding::new(&cm.qps, parameters.qpn, this.clone())?;
        let context = locked.context();
        (context.life, context.cm_id) = (Some(life), Some(call.identity()));
        context.user = Some(kernel::current!().uid());
        let id = call.commit();
        let _ = locked.try_handle(Event::Connect { attempt, id, qp });
        Ok(())
    }

    pub(crate) fn accept(self: &Arc<Self>, id: Accepting, parameters: &Parameters<'_>) {
        let (ird, ord, private) = (parameters.ird, parameters.ord, parameters.private);
        let mut locked = self.lock();
        self.cm.hw.exceeds_depth(ird, ord);
        let qp = Binding::new(&self.cm.qps, parameters.qpn, self.clone()).map_err(cause);
        locked.context().offer = None;
        locked.context().user = Some(kernel::current!().uid());
        locked.context().cm_id.get_or_insert_with(|| id.identity());
        let _ = locked.try_handle(Event::Accept {
            id,
            qp,
            ird,
            ord,
            private,
        });
    }

    pub(crate) fn reject(self: &Arc<Self>, private: &[u8]) -> Result {
        let mut locked = self.lock();
        // For a user whose backlog is full it is iw_cm's worker that rejects, with nothing to say.
        let unasked = private.is_empty() && kernel::current!().mm().is_none();
        let context = locked.context();
        context.backlog_full = unasked && matches!(context.offer, Some((_, true)));
        if locked.try_handle(Event::Reject(private)) == Outcome::Stray {
            return Err(ECONNRESET);
        }
        match locked.inner.machine.summary().error {
            Some(iwarp::Error::Invalid) => Err(EINVAL),
            _ => Ok(()),
        }
    }
}

impl Displace for Endpoint {
    fn displace(self: ArcBorrow<'_, Self>) {
        Arc::from(self).lock().handle(Event::Displaced);
    }
}

impl qp::Connection for Endpoint {
    fn close(self: ArcBorrow<'_, Self>) {
        Arc::from(self).lock().handle(Event::Close);
    }

    fn abort(self: ArcBorrow<'_, Self>) {
        let this = Arc::from(self);
        let mut locked = this.lock();
        if locked.may_give_up() {
            locked.handle(Event::Abort);
        }
    }

    fn terminate(self: ArcBorrow<'_, Self>, cause: Terminate) {
        Arc::from(self).lock().handle(Event::Terminate(cause));
    }

    fn describe(&self) -> Option<qp::Description> {
        let view = self.view();
        view.facts.has_tid.then(|| qp::Description {
            tid: view.facts.hwtid,
            state: view.summary.phase as u32,
            local: (view.local, self.ends.local.port()),
            remote: (view.peer, self.ends.peer.port()),
        })
    }
}
