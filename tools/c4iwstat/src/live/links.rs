// SPDX-License-Identifier: GPL-2.0

//! The links of an adapter's ports. They are read from its RDMA device, which also has the ports
//! that are in other namespaces.

use crate::{
    host::{Adapter, Host},
    report::Link,
};
use anyhow::Result;

/// A port that has a link is `ACTIVE`, or `INIT` while it has no IPv4 address.
const DOWN: &str = "1: DOWN";

pub fn read(host: &Host, adapter: &Adapter) -> Result<Vec<Link>> {
    let link = |(port, path): (u32, String)| {
        let state = host.files.read(&path);
        let state = state.map_err(|error| host.cannot_read(&path, &error))?;
        let mut interfaces = adapter.ports.iter();
        let interface = interfaces.find(|it| it.number == Some(port - 1));
        Ok(Link {
            port,
            interface: interface.map(|it| it.name.clone()),
            enabled: interface.map(|it| it.up),
            up: state.trim() != DOWN,
        })
    };
    host.port_states(adapter).into_iter().map(link).collect()
}
