// SPDX-License-Identifier: GPL-2.0

//! An endpoint as `eps`, netlink and the tracepoints show it.

use super::{
    resources::KernelResources,
    Endpoint,
    Machine,
    TcpInfo, //
};
use crate::cm::errno;
use core::net::{
    IpAddr,
    SocketAddr, //
};
use cxgb4::trace;
use iwarp::endpoint::{
    Detail,
    Event,
    Negotiation,
    Phase,
    Summary, //
};
use t4::names;

/// An endpoint at the moment of asking.
pub(crate) struct View {
    pub(crate) summary: Summary,
    pub(crate) info: TcpInfo,
    /// The endpoint is known by its hwtid, and not by its atid.
    pub(crate) has_hwtid: bool,
    /// Addresses in memory, or 0, to be printed only hashed.
    pub(crate) cm_id: usize,
    pub(crate) qp: usize,
    pub(crate) qpn: u32,
    /// The addresses before port mapping, or zeros without a cm_id.
    pub(crate) local: SocketAddr,
    pub(crate) peer: SocketAddr,
}

impl Endpoint {
    pub(crate) fn view(&self) -> View {
        let unspecified = match self.ends.local {
            SocketAddr::V4(_) => IpAddr::from(core::net::Ipv4Addr::UNSPECIFIED),
            SocketAddr::V6(_) => IpAddr::from(core::net::Ipv6Addr::UNSPECIFIED),
        };
        let unknown = SocketAddr::new(unspecified, 0);
        let inner = self.inner.lock();
        let summary = inner.machine.summary();
        let qp = inner.machine.qp();
        let id = inner.books.cm_id.filter(|_| summary.has_cm_id);
        let mut local = id.and_then(|id| id.local).unwrap_or(unknown);
        // iw_cm gives an IPv4 client of a listener on `::` that listener's address.
        if local.is_ipv4() != unspecified.is_ipv4() {
            local.set_ip(unspecified);
        }
        View {
            summary,
            info: inner.books.info,
            has_hwtid: inner.machine.has_tcp(),
            cm_id: id.map_or(0, |id| id.address),
            qp: qp.map_or(0, |qp| qp.address()),
            qpn: qp.map_or(0, |qp| qp.number()),
            local,
            peer: id.and_then(|id| id.peer).unwrap_or(unknown),
        }
    }
}

/// What the tracepoints compare the result of a step with.
pub(super) struct Traced {
    summary: Summary,
    terms: Negotiation,
    refusal: Detail,
}

impl Traced {
    pub(super) fn before(machine: &Machine, event: &Event<'_, KernelResources>) -> Self {
        Self {
            summary: machine.summary(),
            terms: *machine.negotiation(),
            refusal: match *event {
                Event::ActOpenRpl { status, .. } => Detail::Status(status),
                Event::Fw6ActiveOfldConnRpl { retval } => Detail::Retval(retval),
                _ => Detail::None,
            },
        }
    }

    #[cold]
    #[inline(never)]
    pub(super) fn after(&self, endpoint: &Endpoint, machine: &Machine) {
        let serial = endpoint.serial;
        let now = machine.summary();
        let terms = machine.negotiation();
        if now.retries != self.summary.retries {
            trace::ep_retry(serial, now.retries, names::detail(self.refusal));
        }
        if let Some(offered) = terms
            .offered
            .filter(|_| terms.offered != self.terms.offered)
        {
            trace::ep_mpa(serial, trace::MpaStage::Offered, &offered);
        }
        if let (None, Some(agreed)) = (self.terms.agreed, terms.agreed) {
            trace::ep_mpa(serial, trace::MpaStage::Agreed, &agreed);
        }
        if now.phase == self.summary.phase {
            return;
        }
        trace::ep_state(serial, self.summary.phase.name(), now.phase.name());
        if now.phase == Phase::Dead {
            let end = trace::EndpointEnd {
                side: match endpoint.syn {
                    Some(_) => trace::Side::Passive,
                    None => trace::Side::Active,
                },
                error: now.error.map(errno),
                history: now.history,
                local_port: endpoint.ends.local.port(),
                peer_port: endpoint.ends.peer.port(),
            };
            trace::ep_done(serial, &end);
        }
    }
}
