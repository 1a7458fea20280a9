// SPDX-License-Identifier: GPL-2.0

//! What iw_cm, the QP and the listener ask of an endpoint. Each call takes the endpoint's lock.

use super::{
    resources::ActiveOpen,
    Endpoint, //
};
use crate::{
    cm::{
        errno,
        listener::Displace,
        machine_error,
        scope,
        Cm, //
    },
    qp::{
        binding::Binding,
        ConnectionInfo,
        MappedAddress,
        QpEndpoint, //
    }, //
};
use abstractions::{
    compat::errors::ECONNRESET,
    net, //
};
use iwarp::{
    endpoint::{
        Event,
        Outcome, //
    },
    mpa::Terminate, //
};
use kernel::{
    fmt,
    prelude::*,
    sync::{
        Arc,
        ArcBorrow, //
    }, //
};
use rdma::iwarp::{
    Accepting,
    Connect,
    FourTuple,
    Parameters, //
};

impl Endpoint {
    /// Begins an active open. What fails before anything is sent fails the call.
    pub(crate) fn connect(cm: &Arc<Cm>, call: Connect<'_>, parameters: &Parameters<'_>) -> Result {
        let mut ends = call.ends()?;
        if ends.peer.ip().is_unspecified() {
            // The wildcard stands for this host. The core passes it on only from a client that is
            // bound to an address, which the adapter can be given instead.
            let link = net::scope(&ends.local);
            ends.peer.set_ip(ends.local.ip());
            scope::set(&mut ends, link);
        }
        let live = Self::create(cm, ends, call.anchor()?, call.tos(), None, GFP_KERNEL)?;
        cm.enter_clip(live.clip.as_ref())?;
        let open = ActiveOpen::new(&live.endpoint, GFP_KERNEL).map_err(|obstacle| {
            live.endpoint.log_refused_connect(fmt!("{obstacle}"));
            obstacle.errno()
        })?;
        let this = Arc::clone(&live.endpoint);

        let mut locked = this.lock();
        let inner = &mut *locked.inner;
        let Parameters {
            qpn,
            ird,
            ord,
            private,
        } = *parameters;
        if let Err(error) = inner.machine.prepare_connect(ird, ord, private) {
            if !cm.hw.exceeds_depth(ird, ord) {
                let len = private.len();
                this.log_refused_connect(fmt!("{len} bytes of private data are too many"));
            }
            return Err(errno(error));
        }
        let qp = Binding::new(&cm.qps, qpn, this.clone()).inspect_err(|_| {
            this.log_refused_connect(fmt!("QP {qpn} is connected, or has been"));
        })?;
        inner.books.live = Some(live);
        inner.books.cm_id = Some(call.identity());
        inner.books.user = Some(kernel::current!().uid());
        let id = call.commit();
        let _ = locked.try_handle(Event::Connect { open, id, qp });
        Ok(())
    }

    /// Logs why a connect fails at once. It leaves no record in `failures`.
    #[cold]
    fn log_refused_connect(&self, why: fmt::Arguments<'_>) {
        let FourTuple { local, peer } = self.ends;
        log_ratelimited!(
            dev_notice,
            self.cm.hw.adapter,
            "refused to connect {local:?} to {peer:?}: {why}"
        );
    }

    pub(crate) fn accept(self: &Arc<Self>, id: Accepting, parameters: &Parameters<'_>) {
        let Parameters {
            qpn,
            ird,
            ord,
            private,
        } = *parameters;
        let mut locked = self.lock();
        // This only logs. The machine refuses such depths, but has no log.
        self.cm.hw.exceeds_depth(ird, ord);
        let qp = Binding::new(&self.cm.qps, qpn, self.clone()).map_err(machine_error);
        let books = &mut locked.inner.books;
        books.pending_request = None;
        books.user = Some(kernel::current!().uid());
        books.cm_id.get_or_insert_with(|| id.identity());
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
        // If a user's backlog is full, iw_cm's worker rejects for it, with no private data.
        let by_iw_cm = private.is_empty() && kernel::current!().mm().is_none();
        let books = &mut locked.inner.books;
        let request = books.pending_request.as_ref();
        books.circumstances.backlog_full =
            by_iw_cm && request.is_some_and(|request| request.backlog_was_full);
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

impl QpEndpoint for Endpoint {
    fn close(self: ArcBorrow<'_, Self>) {
        Arc::from(self).lock().handle(Event::Close);
    }

    fn abort(self: ArcBorrow<'_, Self>) {
        Arc::from(self).lock().handle(Event::Abort);
    }

    fn terminate(self: ArcBorrow<'_, Self>, cause: Terminate) {
        Arc::from(self).lock().handle(Event::Terminate(cause));
    }

    fn describe(&self) -> Option<ConnectionInfo> {
        let view = self.view();
        view.has_hwtid.then(|| ConnectionInfo {
            hwtid: view.info.hwtid,
            phase: view.summary.phase,
            local: MappedAddress {
                address: view.local,
                wire_port: self.ends.local.port(),
            },
            remote: MappedAddress {
                address: view.peer,
                wire_port: self.ends.peer.port(),
            },
        })
    }
}
