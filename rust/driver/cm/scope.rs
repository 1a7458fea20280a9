// SPDX-License-Identifier: GPL-2.0

//! Works out the scope id of a connection's link-local IPv6 addresses. Nothing here sleeps.

use abstractions::net::{
    self,
    NetDevice, //
};
use core::net::SocketAddr;
use cxgb4::Adapter;
use rdma::iwarp::FourTuple;
use t4::cpl::Interface;

fn is_link_local(address: &SocketAddr) -> bool {
    matches!(address, SocketAddr::V6(address) if address.ip().is_unicast_link_local())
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

/// Returns the index of the port or VLAN device on which a frame has arrived.
fn ingress(adapter: &Adapter, interface: Interface) -> Option<u32> {
    let port = adapter.net_device(interface.port).ok()?;
    match interface.vlan {
        Some(id) => port.vlan(id).ok().map(|vlan| vlan.index()),
        None => Some(port.index()),
    }
}

/// Gives the addresses of a SYN their scope. Returns `None` for one that has come by a link on
/// which `listener` does not listen.
///
/// A SYN from this host loops back without a VLAN tag, so its VLAN is found from the device that
/// has its source address.
pub(super) fn of_syn(
    adapter: &Adapter,
    listener: &SocketAddr,
    interface: Interface,
    mut ends: FourTuple,
) -> Option<FourTuple> {
    if !is_link_local(&ends.local) && !is_link_local(&ends.peer) {
        return Some(ends);
    }
    let came_by = ingress(adapter, interface)?;
    let bound = net::scope(listener);
    let owner = |end: SocketAddr, link| NetDevice::owning(end.ip(), link).ok();
    let addressed_here = match bound {
        0 => !is_link_local(&ends.local) || owner(ends.local, came_by).is_some(),
        bound => bound == came_by,
    };
    let link = if addressed_here {
        came_by
    } else {
        let sender = owner(ends.peer, bound)?;
        (sender.physical().ok()?.index() == came_by).then(|| sender.index())?
    };
    set(&mut ends, link);
    Some(ends)
}
