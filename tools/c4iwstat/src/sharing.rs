// SPDX-License-Identifier: GPL-2.0

//! The host's TCP sockets that listen where an RDMA listener does, and so lose clients to it.

use crate::{
    files::{Files, TCP_LISTENERS},
    report::{Endpoint, Role, TcpSocket},
};
use anyhow::{Context, Result};
use std::net::{IpAddr, Ipv6Addr};

/// The name of these sockets' list in an archive, which has one only if there are any.
pub const ARCHIVED: &str = "shared_ports.json";

/// The first name and pid in `users:(("NAME",pid=PID,fd=FD),...)`.
fn first_process(row: &str) -> Option<(String, u32)> {
    let (_, users) = row.split_once("users:((\"")?;
    let (name, rest) = users.split_once("\",pid=")?;
    let (pid, _) = rest.split_once(',')?;
    Some((name.to_owned(), pid.parse().ok()?))
}

/// `ss` puts the owner just before the inode, and leaves it out for root.
fn uid(row: &str) -> Option<u32> {
    let (before, _) = row.rsplit_once(" ino:")?;
    match before.split_whitespace().last()?.strip_prefix("uid:") {
        Some(number) => number.parse().ok(),
        None => Some(0),
    }
}

/// Reads a row of `ss`, from its second column on.
fn parse(row: &str) -> Option<TcpSocket> {
    let (host, port) = row.split_whitespace().nth(2)?.rsplit_once(':')?;
    let (host, interface) = match host.split_once('%') {
        Some((host, interface)) => (host, Some(interface.to_owned())),
        None => (host, None),
    };
    let dual_stack = host == "*";
    let ip: IpAddr = if dual_stack {
        Ipv6Addr::UNSPECIFIED.into()
    } else {
        host.trim_matches(['[', ']']).parse().ok()?
    };
    let (process, pid) = first_process(row).unzip();
    Some(TcpSocket {
        ip: ip.to_canonical(),
        port: port.parse().ok()?,
        dual_stack,
        interface,
        uid: uid(row),
        pid,
        process,
    })
}

fn sockets(files: &Files) -> Result<Vec<TcpSocket>> {
    if let Files::Archived(_) = files {
        let Ok(text) = files.read(ARCHIVED) else {
            return Ok(Vec::new());
        };
        return serde_json::from_str(&text).with_context(|| format!("cannot read {ARCHIVED}"));
    }
    // A process's name may have a newline in it, so a row ends only where the next begins.
    let text = format!("\n{}", files.output(&TCP_LISTENERS)?);
    Ok(text.split("\nLISTEN ").filter_map(parse).collect())
}

fn is_listener(row: &Endpoint) -> bool {
    matches!(row.role, Role::Listener { .. })
}

fn overlaps(listener: &Endpoint, socket: &TcpSocket) -> bool {
    let ours = listener.local.ip;
    // A row stands for one family. A listener on `::` that hears IPv4 has a second, on 0.0.0.0.
    let same_family = socket.dual_stack || socket.ip.is_ipv4() == ours.is_ipv4();
    let same_address = ours == socket.ip || ours.is_unspecified() || socket.ip.is_unspecified();
    let only_local =
        ours.is_loopback() || socket.ip.is_loopback() || socket.interface.as_deref() == Some("lo");
    socket.port == listener.local.mapped_port && same_family && same_address && !only_local
}

/// Gives each listener among `rows` the sockets that it shares its port with.
pub fn add(files: &Files, rows: &mut [Endpoint]) -> Result<()> {
    if !rows.iter().any(is_listener) {
        return Ok(());
    }
    let sockets = sockets(files)?;
    for row in rows.iter_mut().filter(|row| is_listener(row)) {
        let shared = sockets.iter().filter(|socket| overlaps(row, socket));
        row.shared_with = shared.cloned().collect();
    }
    Ok(())
}
