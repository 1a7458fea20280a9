// SPDX-License-Identifier: GPL-2.0

//! Keeps a user's listener off a port on which another user's TCP socket listens.
//!
//! The check runs in the task that calls `listen`.
//!
//! The adapter takes every SYN for a listener's address before the host sees it, and the RDMA
//! core's ports are a space of their own. So without this check any user could take the clients of
//! any TCP service.
//!
//! The port is not reserved against a TCP socket that comes later. The only way for a module to do
//! that is to bind a socket of its own. That would also refuse the listener's own program, because
//! `bind` compares users only if both sockets have `SO_REUSEPORT`.

use abstractions::{
    compat::errors::EADDRINUSE,
    net::{
        tcp::TcpListener,
        NetDevice, //
    }, //
};
use core::net::{
    IpAddr,
    SocketAddr, //
};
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
    /// The call succeeds, but this adapter does not listen.
    LeaveOut,
}

/// Decides on a new listener. It fails with `EADDRINUSE` if the port is another user's.
// Inlined, this would add to the stack frame that builds the listener, which is large already.
#[inline(never)]
pub(super) fn admit(adapter: &Adapter, id: &Listening) -> Result<Admission> {
    // A kernel consumer may share a port, as the iSER target does with that of iSCSI.
    let Some(task) = id.user() else {
        return Ok(Admission::Listen);
    };

    // With iwpmd, `id.address` has the mapped port. The port that the user asked for is then not
    // used on the wire, so sharing it takes nobody's clients.
    let Some(uid) = other_user(adapter, task, id.address)? else {
        return Ok(Admission::Listen);
    };
    if id.is_inherited() {
        // An error would make rdma_cm give up the whole device, for every user.
        log_ratelimited!(
            dev_warn,
            adapter,
            "the listener on {:?} is left out of this adapter: TCP of uid {uid} listens there",
            id.address
        );
        return Ok(Admission::LeaveOut);
    }
    log_ratelimited!(
        dev_notice,
        adapter,
        "refused a listener on {:?}: TCP of uid {uid} listens there",
        id.address
    );
    Err(EADDRINUSE)
}

/// Finds a socket that would lose clients to a listener of `task`, and returns its owner.
fn other_user(adapter: &Adapter, task: &Task, address: SocketAddr) -> Result<Option<u32>> {
    for socket in TcpListener::all_on(address.port())? {
        // A program may have dropped its privileges since it made its socket, or have been given
        // the socket by a service manager.
        if loses_clients(adapter, &socket, address.ip().to_canonical())
            && !socket.has_user_of(task)
            && !socket.is_open_in(task)
        {
            return Ok(Some(socket.uid()));
        }
    }
    Ok(None)
}

/// Tells whether the adapter would take clients from `socket` by listening on `ours`.
fn loses_clients(adapter: &Adapter, socket: &TcpListener, ours: IpAddr) -> bool {
    let theirs = socket.address();
    // The adapter's listener accepts only its own address family, even on `::`.
    let same_family = match ours {
        IpAddr::V4(_) => socket.hears_ipv4(),
        IpAddr::V6(_) => theirs.is_ipv6(),
    };
    if !same_family || ours.is_loopback() || theirs.is_loopback() {
        return false;
    }

    if let Some(index) = socket.device() {
        if !NetDevice::with_index(index).is_ok_and(|device| is_fed_by(adapter, &device)) {
            return false;
        }
    }
    if theirs.is_unspecified() || theirs == ours {
        return true;
    }
    if !ours.is_unspecified() {
        return false;
    }
    match NetDevice::owning(theirs, socket.device().unwrap_or(0)) {
        // An address on the loopback device is served through whichever device has its clients.
        Ok(device) => device.is_loopback() || is_fed_by(adapter, &device),
        // A floating address that is elsewhere now may come to one of the adapter's ports.
        Err(_) => true,
    }
}

/// Tells whether `device` is a port of the adapter, or a VLAN, bond or bridge on one.
fn is_fed_by(adapter: &Adapter, device: &NetDevice) -> bool {
    (0..adapter.info().nports)
        .filter_map(|index| adapter.net_device(index).ok())
        .any(|port| device.rests_on(&port))
}
