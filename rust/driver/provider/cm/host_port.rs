// SPDX-License-Identifier: GPL-2.0

//! Keeps a user's listener off a port on which another user's TCP socket listens.
//!
//! The check runs in the task that calls `listen`.
//!
//! The adapter takes every SYN for a listener's address before the host sees it, and the RDMA
//! core's ports are a space of their own. So without this check any user could take the clients of
//! any TCP service, in any namespace that the adapter serves.
//!
//! The port is not reserved against a TCP socket that comes later. The only way for a module to do
//! that is to bind a socket of its own. That would also refuse the listener's own program, because
//! `bind` compares users only if both sockets have `SO_REUSEPORT`.

use abstractions::{
    compat::errors::EADDRINUSE,
    net::{
        namespace::{
            Domain,
            Namespace, //
        },
        tcp::TcpListener,
        NetDevice, //
    }, //
};
use core::net::IpAddr;
use cxgb4::Adapter;
use kernel::{
    prelude::*,
    task::Task, //
};
use rdma::iwarp::Listening;

/// What becomes of a listener that is not refused.
pub(super) enum Admission {
    /// The adapter listens.
    Listen,
    /// The adapter listens on `::`, but leaves the port's IPv4 clients to TCP.
    Ipv6Only,
    /// The call succeeds, but this adapter does not listen.
    LeaveOut,
}

/// Decides on a new listener. It fails with `EADDRINUSE` if the port is another user's.
#[inline(never)]
pub(super) fn admit(adapter: &Adapter, id: &Listening) -> Result<Admission> {
    // A kernel consumer may share a port, as the iSER target does with that of iSCSI.
    if id.user().is_none() && !id.dual_stack {
        return Ok(Admission::Listen);
    }

    // With iwpmd, `id.address` has the mapped port. The port that the user asked for is then not
    // used on the wire, so sharing it takes nobody's clients.
    let sockets = TcpListener::all_on(id.address.port())?;
    let losers = |ours: IpAddr| {
        let loses = move |socket: &&TcpListener| loses_clients(adapter, socket, id.domain, ours);
        sockets.iter().filter(loses)
    };
    let is_foreign =
        |socket: &&TcpListener| id.user().is_some_and(|task| !is_own(socket, task, id));
    if let Some(socket) = losers(id.address.ip().to_canonical()).find(is_foreign) {
        return refuse(adapter, id, socket);
    }

    // A consumer that names only `::` may not expect IPv4 clients, so it takes them from no socket,
    // not even one of its own.
    if let Some(socket) = id.ipv4_address().and_then(|ours| losers(ours.ip()).next()) {
        log_ratelimited!(
            dev_notice,
            adapter,
            "the listener on {:?} hears only IPv6: TCP of uid {} listens there for IPv4",
            id.address,
            socket.uid()
        );
        return Ok(Admission::Ipv6Only);
    }
    Ok(Admission::Listen)
}

/// Tells whether the listener `id` of `task` may take the clients of `socket`.
fn is_own(socket: &TcpListener, task: &Task, id: &Listening) -> bool {
    // Containers are kept apart even if one user runs them all. A program may have dropped its
    // privileges since it made its socket, or have been given the socket by a service manager.
    (socket.namespace() == id.domain.namespace && socket.has_user_of(task))
        || socket.is_open_in(task)
}

/// Keeps the listener `id` off the adapter, for the sake of `socket`.
#[inline(never)]
fn refuse(adapter: &Adapter, id: &Listening, socket: &TcpListener) -> Result<Admission> {
    let uid = socket.uid();
    let place = if socket.namespace() == id.domain.namespace {
        ""
    } else {
        ", in another namespace"
    };
    // For an inherited listener, an error would make rdma_cm give up the whole device, for every
    // user. And rdma_cm offers a wildcard to every device, even one that its namespace cannot use.
    let namespace = id.domain.namespace.get()?;
    if id.is_inherited() || !serves(adapter, &namespace) {
        log_ratelimited!(
            dev_warn,
            adapter,
            "the listener on {:?} is left out of this adapter: \
             TCP of uid {uid} listens there{place}",
            id.address
        );
        return Ok(Admission::LeaveOut);
    }
    log_ratelimited!(
        dev_notice,
        adapter,
        "refused a listener on {:?}: TCP of uid {uid} listens there{place}",
        id.address
    );
    Err(EADDRINUSE)
}

/// Tells whether the adapter would take clients from `socket` by listening on `ours`, for a
/// listener in `domain`.
fn loses_clients(adapter: &Adapter, socket: &TcpListener, domain: Domain, ours: IpAddr) -> bool {
    let theirs = socket.address();
    // A server accepts only its own address family, even on `::`.
    let same_family = match ours {
        IpAddr::V4(_) => socket.hears_ipv4(),
        IpAddr::V6(_) => theirs.is_ipv6(),
    };
    if !same_family || ours.is_loopback() || theirs.is_loopback() {
        return false;
    }

    let namespace = socket.namespace().get().ok();
    let Some(namespace) = namespace.filter(|namespace| serves(adapter, namespace)) else {
        return false;
    };
    if let Some(index) = socket.device() {
        if !namespace
            .device(index)
            .is_ok_and(|device| is_fed_by(adapter, &device))
        {
            return false;
        }
    }
    match (ours.is_unspecified(), theirs.is_unspecified()) {
        (true, true) => true,
        (false, false) => theirs == ours,
        (false, true) if socket.namespace() != domain.namespace => namespace.owner(ours, 0).is_ok(),
        (false, true) => {
            socket.device().is_some() || Domain::outside_vrfs(domain.namespace).hears(domain)
        }
        (true, false) => match namespace.owner(theirs, socket.device().unwrap_or(0)) {
            // An address on the loopback device is served through whichever device has its clients.
            Ok(device) => device.loops_back() || is_fed_by(adapter, &device),
            // A floating address that is elsewhere now may come to one of the adapter's ports.
            Err(_) => true,
        },
    }
}

fn ports(adapter: &Adapter) -> impl Iterator<Item = NetDevice> + '_ {
    (0..adapter.info().nports).filter_map(|index| adapter.net_device(index).ok())
}

/// Tells whether `namespace` has a port of the adapter, or a device that is stacked on one.
fn serves(adapter: &Adapter, namespace: &Namespace) -> bool {
    ports(adapter).any(|port| namespace.is_served_by(&port))
}

/// Tells whether `device` is a port of the adapter, or a VLAN, bond, bridge or VRF on one.
fn is_fed_by(adapter: &Adapter, device: &NetDevice) -> bool {
    ports(adapter).any(|port| device.rests_on(&port))
}
