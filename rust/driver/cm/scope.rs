// SPDX-License-Identifier: GPL-2.0

//! Works out which namespace, VRF and link a SYN belongs to. Nothing here sleeps.
//!
//! They are those of the port or VLAN that it has come in on. But a SYN from this host loops back
//! without a VLAN tag, so its VLAN is found from the devices that have its addresses.

use super::listener::Listener;
use abstractions::net::{
    self,
    namespace::Domain,
    NetDevice, //
};
use core::net::SocketAddr;
use cxgb4::Adapter;
use rdma::iwarp::FourTuple;
use t4::cpl::Interface;

fn is_link_local(address: &SocketAddr) -> bool {
    matches!(address, SocketAddr::V6(address) if address.ip().is_unicast_link_local())
}

fn has_link_local(ends: &FourTuple) -> bool {
    is_link_local(&ends.local) || is_link_local(&ends.peer)
}

/// Sets the scope id of each link-local address in `ends` to the device index `link`.
pub(super) fn set(ends: &mut FourTuple, link: u32) {
    for end in [&mut ends.local, &mut ends.peer] {
        if !is_link_local(end) {
            continue;
        }
        if let SocketAddr::V6(end) = end {
            end.set_scope_id(link);
        }
    }
}

/// Returns the domain of an untagged SYN, if it has looped back in `port` for a VLAN that is not in
/// the port's domain, `own`.
fn domain_of_looped(port: &NetDevice, own: Domain, ends: &FourTuple) -> Option<Domain> {
    let namespace = own.namespace.get().ok()?;
    let receiver = namespace.owner(ends.local.ip(), 0).ok()?;
    let domain = receiver.domain();
    if domain == own || !receiver.rests_on(port) {
        return None;
    }
    let sender = namespace.owner(ends.peer.ip(), 0).ok()?;
    (sender.domain() == domain).then_some(domain)
}

/// A SYN as its listener takes it.
pub(super) struct Arrival {
    /// The addresses, with their scope.
    pub(super) ends: FourTuple,
    pub(super) domain: Domain,
}

/// A SYN, and the port or VLAN device on which it has come in.
pub(super) struct Ingress<'a> {
    ends: &'a FourTuple,
    device: NetDevice,
    domain: Domain,
}

impl<'a> Ingress<'a> {
    pub(super) fn new(adapter: &Adapter, at: Interface, ends: &'a FourTuple) -> Option<Self> {
        let port = adapter.net_device(at.port).ok()?;
        let device = match at.vlan.map(|id| port.vlan(id)) {
            Some(Ok(vlan)) => vlan,
            // The host has no such VLAN. Only a link-local address cannot be answered without it.
            Some(Err(_)) if has_link_local(ends) => return None,
            Some(Err(_)) | None => port,
        };
        let mut domain = device.domain();
        if at.vlan.is_none() {
            domain = domain_of_looped(&device, domain, ends).unwrap_or(domain);
        }
        Some(Self {
            ends,
            device,
            domain,
        })
    }

    /// Returns the SYN as `listener` takes it, or `None` if that does not hear it.
    pub(super) fn at(&self, listener: &Listener) -> Option<Arrival> {
        if listener.domain.namespace != self.domain.namespace {
            return None;
        }
        let mut ends = *self.ends;
        let mut domain = self.domain;
        if has_link_local(&ends) {
            let link = self.link(net::scope(&listener.address))?;
            set(&mut ends, link.index());
            domain = link.domain();
        }
        let heard = listener.domain.hears(domain);
        heard.then_some(Arrival { ends, domain })
    }

    /// Returns the link of a SYN with a link-local address. Unless `bound` is 0, it must be the
    /// device of that index.
    fn link(&self, bound: u32) -> Option<NetDevice> {
        let namespace = self.domain.namespace.get().ok()?;
        let FourTuple { local, peer } = self.ends;
        let came_by = self.device.index();
        let addressed_here = match bound {
            0 => !is_link_local(local) || namespace.owner(local.ip(), came_by).is_ok(),
            bound => bound == came_by,
        };
        if addressed_here {
            return namespace.device(came_by).ok();
        }
        let sender = namespace.owner(peer.ip(), bound).ok()?;
        (sender.physical().ok()?.id() == self.device.id()).then_some(sender)
    }
}
