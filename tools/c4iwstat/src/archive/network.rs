// SPDX-License-Identifier: GPL-2.0

//! What the archive keeps of the links, addresses, routes and neighbours that `ip` lists.

use crate::files::{ADDRESSES, NEIGHBOURS, Program, ROUTES};
use serde_json::Value;
use std::io;

pub const LISTS: [Program; 3] = [ADDRESSES, ROUTES, NEIGHBOURS];

/// Only these are kept, at any depth. The others are many, and can hold a tunnel's keys, a
/// switch's id or an administrator's notes, which no mask would know.
#[rustfmt::skip]
const KEYS: [&str; 44] = [
    // A link.
    "ifindex", "ifname", "altnames", "link", "master", "flags", "mtu", "operstate", "link_type",
    "address", "permaddr", "linkinfo", "info_kind", "info_data", "id", "mode", "active_slave",
    "info_slave_kind", "info_slave_data", "mii_status",
    // Its addresses.
    "addr_info", "family", "local", "prefixlen", "scope", "tentative", "dadfailed", "deprecated",
    // A route.
    "type", "dst", "from", "gateway", "via", "host", "dev", "table", "protocol", "prefsrc",
    "metric", "metrics", "nexthops", "weight",
    // A neighbour.
    "lladdr", "state",
];

fn prune(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(prune),
        Value::Object(fields) => {
            fields.retain(|key, _| KEYS.contains(&key.as_str()));
            fields.values_mut().for_each(prune);
        }
        _ => {}
    }
}

/// A JSON array with a line for each entry, so that it suits grep.
pub fn to_lines(entries: &[Value]) -> String {
    let lines: Vec<_> = entries.iter().map(Value::to_string).collect();
    format!("[\n{}\n]\n", lines.join(",\n"))
}

pub fn keep(output: &str) -> io::Result<String> {
    let mut entries: Vec<Value> = serde_json::from_str(output)
        .map_err(|error| io::Error::other(format!("cannot read what ip prints: {error}")))?;
    entries.iter_mut().for_each(prune);
    Ok(to_lines(&entries))
}
