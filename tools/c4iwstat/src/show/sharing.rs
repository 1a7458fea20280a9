// SPDX-License-Identifier: GPL-2.0

//! The table of ports that are shared with the host's TCP: a line for each socket.

use super::{
    counted,
    endpoints::process,
    or_dash,
    table::{heading, table},
};
use crate::report::{Endpoint, TcpSocket};
use std::net::IpAddr;

/// As `ss` writes it, with `*` for every address of both families.
fn address(socket: &TcpSocket) -> String {
    let host = match socket.ip {
        _ if socket.dual_stack => "*".to_owned(),
        IpAddr::V4(ip) => ip.to_string(),
        IpAddr::V6(ip) => format!("[{ip}]"),
    };
    match &socket.interface {
        Some(name) => format!("{host}%{}:{}", name.escape_debug(), socket.port),
        None => format!("{host}:{}", socket.port),
    }
}

fn cells(listener: &Endpoint, socket: &TcpSocket) -> Vec<String> {
    let owner = listener.owner.as_deref();
    vec![
        listener.local.to_string(),
        or_dash(owner.and_then(|owner| process(owner.process.as_deref(), owner.pid))),
        address(socket),
        or_dash(process(socket.process.as_deref(), socket.pid)),
        or_dash(socket.uid),
    ]
}

pub fn show(endpoints: &[Endpoint]) -> Option<String> {
    let columns = ["RDMA", "PROCESS", "TCP", "PROCESS", "UID"];
    let mut rows = vec![heading(&columns)];
    let mut count = 0;
    for listener in endpoints.iter().filter(|row| !row.shared_with.is_empty()) {
        let sockets = listener.shared_with.iter();
        rows.extend(sockets.map(|socket| cells(listener, socket)));
        count += 1;
    }
    (count > 0).then(|| {
        format!(
            "{} with the host's TCP; RDMA gets the clients that come through the adapter\n{}",
            counted(count, "shared port"),
            table(&rows, columns.len())
        )
    })
}
