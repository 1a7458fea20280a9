// SPDX-License-Identifier: GPL-2.0

//! The port and the process of each endpoint, from the RDMA core's list of connection ids.

use crate::{
    host::{Adapter, Host},
    report::{Endpoint, Owner},
};
use anyhow::{Context, Result};
use serde::Deserialize;
use std::{collections::HashMap, net::IpAddr};

/// An entry of `rdma -j resource show cm_id`.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct CmId {
    ifname: String,
    /// From 1.
    port: Option<u32>,
    pid: Option<u32>,
    comm: Option<String>,
    src_addr: Option<String>,
    dst_addr: Option<String>,
}

type End = (IpAddr, u16);

fn end(text: Option<&str>) -> Option<End> {
    let (ip, port) = text?.rsplit_once(':')?;
    Some((
        ip.trim_matches(['[', ']']).parse().ok()?,
        port.parse().ok()?,
    ))
}

fn specific(ip: IpAddr) -> Option<IpAddr> {
    Some(ip).filter(|ip| !ip.is_unspecified())
}

/// An endpoint has no owner before its connect request reaches the application, or after the
/// application has destroyed its cm_id.
pub fn add(host: &Host, adapter: &Adapter, rows: &mut [Endpoint]) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let Some(device) = &adapter.rdma_device else {
        return Ok(());
    };
    let Some(text) = host.cm_ids().transpose()? else {
        return Ok(());
    };
    // `rdma` leaves some control characters in a process's name unescaped.
    let text = text.replace(|c: char| c.is_control() && c != '\n', "?");
    let ids: Vec<CmId> = serde_json::from_str(&text).context("cannot read what rdma prints")?;
    let mut owners = HashMap::new();
    for id in ids.into_iter().filter(|id| id.ifname == *device) {
        let number = id.port.and_then(|port| port.checked_sub(1));
        let port = (adapter.ports.iter()).find(|port| number.is_some() && port.number == number);
        let peer = end(id.dst_addr.as_deref()).filter(|&(_, port)| port != 0);
        let owner = Owner {
            interface: port.map(|port| port.name.clone()),
            pid: id.pid,
            process: id.comm,
        };
        let Some((ip, port)) = end(id.src_addr.as_deref()) else {
            continue;
        };
        // In `eps`, what a listener on every address has accepted has no address of its own.
        if peer.is_some() {
            owners.insert((None, port, peer), owner.clone());
        }
        owners.insert((specific(ip), port, peer), owner);
    }
    for row in rows {
        let peer = row.peer().map(|peer| (peer.ip, peer.port));
        let owner = owners.get(&(specific(row.local.ip), row.local.port, peer));
        row.owner = owner.cloned().map(Box::new);
    }
    Ok(())
}
