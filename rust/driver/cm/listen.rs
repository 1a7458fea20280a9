// SPDX-License-Identifier: GPL-2.0

//! Gives each listener its servers, in the task that listens, and each SYN its listener, in the
//! softirq.
//!
//! The adapter knows nothing of namespaces, VRFs or links, and has one server for an address and
//! port. So listeners that differ only in those share a server.
//!
//! A server hears one family. A listener on `::` that also wants IPv4 is therefore the *guest* of a
//! second server, on 0.0.0.0. It does without that server rather than fail, and gives way there to
//! a listener that has asked for IPv4 by name.

use super::{
    listener::Listener,
    scope::{
        Arrival,
        Ingress, //
    },
    server::Server,
    Cm, //
};
use crate::hw::cookie::{
    Cookie,
    CookieKind, //
};
use abstractions::compat::errors::EADDRINUSE;
use core::net::SocketAddr;
use kernel::{
    prelude::*,
    sync::Arc, //
};
use rdma::iwarp::FourTuple;
use t4::cpl::Interface;

impl Cm {
    /// Starts `listener`, and sleeps until the adapter listens for it.
    pub(crate) fn listen(self: &Arc<Self>, listener: &Arc<Listener>) -> Result<Cookie> {
        // A server that has not answered keeps the listener, which must not keep the cm_id.
        let server = self
            .serve_own_address(listener)
            .inspect_err(|_| listener.close())?;
        if let Some(address) = listener.ipv4_address {
            match self.serve(listener, address) {
                Ok(_) => {}
                Err(error) if error == ENOSPC => {
                    self.count_no_stid(&address);
                    self.log_ipv6_only(address, "no stid is free");
                }
                Err(_) => self.log_ipv6_only(address, "its server for IPv4 did not start"),
            }
        }
        Ok(Cookie::new(CookieKind::Stid, server.stid, listener.serial))
    }

    fn serve_own_address(self: &Arc<Self>, listener: &Arc<Listener>) -> Result<Arc<Server>> {
        loop {
            match self.serve(listener, listener.address) {
                Err(error) if error == ENOSPC => self.free_a_stid(listener)?,
                Err(error) => {
                    self.log_refused(listener, error);
                    return Err(error);
                }
                result => return result,
            }
        }
    }

    /// Returns the listener that `cookie` names, with its own server, if it is still there.
    pub(crate) fn listener(&self, cookie: Cookie) -> Option<(Arc<Listener>, Arc<Server>)> {
        let server = self.stids.get(cookie.id() as usize);
        let server = server.filter(|_| cookie.is(CookieKind::Stid))?;
        Some((server.listener(cookie.generation)?, server))
    }

    /// Stops the listener that `cookie` names, and sleeps until its address can be listened on
    /// again. It is not found if removal has released it already.
    pub(crate) fn stop_listening(&self, cookie: Cookie) -> Result {
        let Some((listener, server)) = self.listener(cookie) else {
            return Ok(());
        };
        listener.close();
        let leave = |server: &Arc<Server>| server.leave(&listener);
        let own = Some(server).filter(leave);
        let ipv4 = (listener.ipv4_address).and_then(|address| self.servers_on(address).find(leave));
        let [own, ipv4] = [own, ipv4].map(|stopping| stopping.map_or(Ok(()), |it| it.await_stop()));
        own.and(ipv4)
    }

    fn servers_on(&self, address: SocketAddr) -> impl Iterator<Item = Arc<Server>> + '_ {
        // The scope of a link-local address is left out, because the adapter is not told of it.
        self.stids.values().filter(move |server| {
            server.address.ip() == address.ip() && server.address.port() == address.port()
        })
    }

    /// Has a server on `address` serve `listener`. It fails with `ENOSPC` if no stid is free.
    fn serve(
        self: &Arc<Self>,
        listener: &Arc<Listener>,
        address: SocketAddr,
    ) -> Result<Arc<Server>> {
        if let Some(server) = self.share(listener, address)? {
            return Ok(server);
        }
        match Server::start(self, listener, address) {
            // Another task may have started a server there meanwhile.
            Err(error) if error == EADDRINUSE => self.share(listener, address)?.ok_or(error),
            result => result,
        }
    }

    fn share(&self, listener: &Arc<Listener>, address: SocketAddr) -> Result<Option<Arc<Server>>> {
        for server in self.servers_on(address) {
            if server.join(listener)? {
                return Ok(Some(server));
            }
        }
        Ok(None)
    }

    /// Stops a server that has only guests, so that they cost `listener` no stid that it needs.
    /// They must be its own user's, or anybody could cut a service off from its IPv4 clients.
    fn free_a_stid(&self, listener: &Listener) -> Result {
        // Filters have stids of their own, and serve only IPv4.
        let helps = |server: &Arc<Server>| !server.is_filter || listener.address.is_ipv4();
        let mut servers = self.stids.values().filter(helps);
        let Some(server) = servers.find(|server| server.evict_guests_of(listener.user)) else {
            self.count_no_stid(&listener.address);
            self.log_refused(listener, ENOSPC);
            return Err(ENOMEM);
        };
        self.log_ipv6_only(server.address, "a new listener needs its stid");
        server.await_stop()
    }

    fn count_no_stid(&self, address: &SocketAddr) {
        let refusals = &self.hw.stats.refusals;
        if self.hw.adapter.info().listens_by_filter(address) {
            refusals.sftid.bump();
        } else {
            refusals.stid.bump();
        }
    }

    fn log_refused(&self, listener: &Listener, error: Error) {
        let why = if error == ENOSPC {
            "no stid is free"
        } else if error == EADDRINUSE {
            "the adapter has another there, of RDMA, iSCSI or TLS"
        } else {
            "its server did not start"
        };
        log_ratelimited!(
            dev_warn,
            self.hw.adapter,
            "refused a listener on {:?}: {why} ({error:?})",
            listener.address
        );
    }

    fn log_ipv6_only(&self, address: SocketAddr, why: &str) {
        log_ratelimited!(
            dev_warn,
            self.hw.adapter,
            "the listener on [::]:{} hears only IPv6: {why}",
            address.port()
        );
    }

    /// Finds the listener for a SYN that the adapter has matched with `server`.
    #[inline(never)]
    pub(super) fn listener_for(
        &self,
        server: &Server,
        interface: Interface,
        ends: &FourTuple,
    ) -> Option<(Arc<Listener>, Arrival)> {
        let found = Ingress::new(&self.hw.adapter, interface, ends).and_then(|ingress| {
            let choose = |server: &Server| server.find_map(|listener| ingress.at(listener));
            // The adapter matches one server, though a wildcard and another domain's own address
            // may both fit.
            choose(server).or_else(|| {
                let mut fitting = self.stids.values().filter(|other| other.fits(&ends.local));
                fitting.find_map(|other| choose(&other))
            })
        });
        if found.is_none() {
            self.log_unheard(ends);
        }
        found
    }

    #[cold]
    #[inline(never)]
    fn log_unheard(&self, ends: &FourTuple) {
        log_ratelimited!(
            dev_notice,
            self.hw.adapter,
            "dropped a SYN for {:?}: its listener has another namespace, VRF or link",
            ends.local
        );
    }
}
