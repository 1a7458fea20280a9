// SPDX-License-Identifier: GPL-2.0

//! The interface that has an address, as the reason why no RDMA device serves that address.

use serde::Deserialize;
use std::{net::IpAddr, process::Command};

/// The RDMA core finds an iWARP device from its port, or from a VLAN on the port, but not through
/// an interface of one of these kinds.
const OPAQUE_KINDS: [&str; 6] = ["bond", "bridge", "ipvlan", "macvlan", "macvtap", "team"];

/// An entry of `ip -json -details address show`.
#[derive(Deserialize)]
struct Link {
    ifname: String,
    /// The interface below it.
    link: Option<String>,
    #[serde(default)]
    linkinfo: LinkInfo,
    addr_info: Vec<Address>,
}

#[derive(Default, Deserialize)]
struct LinkInfo {
    info_kind: Option<String>,
}

#[derive(Deserialize)]
struct Address {
    local: Option<String>,
}

impl Link {
    fn has(&self, address: IpAddr) -> bool {
        let mut texts = self.addr_info.iter().filter_map(|one| one.local.as_ref());
        texts.any(|text| text.parse() == Ok(address))
    }

    fn kind(&self) -> Option<&str> {
        self.linkinfo.info_kind.as_deref()
    }
}

/// `None` if the kind of interface is not the reason, or if `ip` cannot tell.
pub fn obstacle(address: IpAddr) -> Option<String> {
    let mut ip = Command::new("ip");
    let output = ip.args(["-json", "-details", "address", "show"]).output();
    let links: Vec<Link> = serde_json::from_slice(&output.ok()?.stdout).ok()?;
    let mut link = links.iter().find(|link| link.has(address))?;
    let mut place = String::new();
    while link.kind() == Some("vlan") {
        place += &format!("{}, a VLAN on ", link.ifname);
        let lower = link.link.as_ref()?;
        link = links.iter().find(|other| other.ifname == *lower)?;
    }
    let kind = link.kind().filter(|kind| OPAQUE_KINDS.contains(kind))?;
    Some(format!(
        "it is on {place}the {kind} {}, and RDMA needs an address on a port of the adapter, or on \
         a VLAN of a port",
        link.ifname
    ))
}
