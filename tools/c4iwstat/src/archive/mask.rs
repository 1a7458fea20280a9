// SPDX-License-Identifier: GPL-2.0

//! Hides the addresses, the host's names and the memory keys in the files of an archive.
//!
//! Where a file's format is known, each field is masked as what it is, so that the file reads back
//! as before. Any other file is searched as text.

mod addresses;
mod host_names;
mod numbers;
mod stand_ins;

use super::{collect::Found, network};
use crate::{
    files::{ADDRESSES, CM_IDS, Files, KERNEL_LOG, NEIGHBOURS, ROUTES},
    sharing,
};
use anyhow::{Result, ensure};
use host_names::HostNames;
use serde_json::Value;
use stand_ins::StandIns;
use std::{collections::BTreeMap, mem, net::IpAddr};

/// The length of what a text starts with, and what takes its place.
type Replacement = (usize, String);

/// In the order of masking: the files that say for certain what is an address come first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Format {
    /// It has only figures and versions.
    Harmless,
    /// `eps` or `qps`.
    Endpoints,
    Failures,
    Json,
    FirmwareLog,
    Text,
}

impl Format {
    fn of(path: &str) -> Self {
        let lists = [
            CM_IDS.0,
            ADDRESSES.0,
            ROUTES.0,
            NEIGHBOURS.0,
            sharing::ARCHIVED,
        ];
        let name = path.rsplit('/').next().unwrap_or(path);
        if lists.contains(&path) {
            Self::Json
        } else if path.starts_with("sys/kernel/debug/") {
            match name {
                "eps" | "qps" => Self::Endpoints,
                "failures" => Self::Failures,
                "devlog" => Self::FirmwareLog,
                "status" | "stats" | "health" | "wr_log" | "tids" => Self::Harmless,
                _ => Self::Text,
            }
        } else if path.starts_with("sys/") {
            Self::Harmless
        } else {
            Self::Text
        }
    }
}

/// Asks `find` at each place of `line`, with the text before it and the text from there on.
fn rewrite(line: &str, mut find: impl FnMut(&str, &str) -> Option<Replacement>) -> String {
    let mut rewritten = String::new();
    let mut at = 0;
    while let Some(c) = line[at..].chars().next() {
        let (before, rest) = line.split_at(at);
        let may_start = c.is_alphanumeric() || c == ':';
        if let Some((length, text)) = may_start.then(|| find(before, rest)).flatten() {
            rewritten += &text;
            at += length;
        } else {
            rewritten.push(c);
            at += c.len_utf8();
        }
    }
    rewritten
}

fn prefix(text: &str) -> Option<(IpAddr, u32)> {
    let (ip, length) = text.split_once('/')?;
    Some((ip.parse().ok()?, length.parse().ok()?))
}

/// The subnets of the host's addresses, and then of its routes.
fn subnets(files: &BTreeMap<String, String>) -> Vec<(IpAddr, u32)> {
    let entries = |name: &str| -> Vec<Value> {
        let list = files.get(name).map(|text| serde_json::from_str(text));
        list.and_then(Result::ok).unwrap_or_default()
    };
    let (links, routes) = (entries(ADDRESSES.0), entries(ROUTES.0));
    let addresses = links.iter().filter_map(|link| link["addr_info"].as_array());
    let own = addresses
        .flatten()
        .filter_map(|one| prefix(&format!("{}/{}", one["local"].as_str()?, one["prefixlen"])));
    let routed = (routes.iter()).filter_map(|route| prefix(route["dst"].as_str()?));
    own.chain(routed).collect()
}

struct Mask {
    stand_ins: StandIns,
    names: HostNames,
}

impl Mask {
    fn text(&mut self, text: &str) -> String {
        let line = |line| {
            rewrite(line, |before, rest| {
                (self.names.find(before, rest))
                    .or_else(|| numbers::key(before, rest))
                    .or_else(|| addresses::find(&mut self.stand_ins, before, rest))
                    .or_else(|| numbers::dump(before, rest))
                    .or_else(|| addresses::find_unseparated(&mut self.stand_ins, before, rest))
            })
        };
        text.split_inclusive('\n').map(line).collect()
    }

    /// An address and its ports. Only the last colon comes before a port, brackets or none.
    fn endpoint(&mut self, text: &str) -> String {
        let mut masked = || {
            let (host, ports) = text.rsplit_once(':')?;
            let spelled = host.trim_matches(['[', ']']);
            let stand_in = match self.stand_ins.ip(spelled.parse().ok()?) {
                IpAddr::V6(ip) if spelled.len() == addresses::IPV6_IN_FULL => {
                    ip.segments().map(|group| format!("{group:04x}")).join(":")
                }
                ip => ip.to_string(),
            };
            Some(format!("{}:{ports}", host.replace(spelled, &stand_in)))
        };
        masked().unwrap_or_else(|| self.text(text))
    }

    fn word_of_endpoints(&mut self, word: &str) -> String {
        if !word.contains(':') {
            return word.to_owned();
        }
        let ends: Vec<_> = word.split("->").map(|end| self.endpoint(end)).collect();
        ends.join("->")
    }

    fn word_of_failures(&mut self, word: &str) -> String {
        #[rustfmt::skip]
        const HARMLESS: [&str; 14] = [
            "time", "ep", "side", "stage", "by", "cause", "status", "code", "retries", "errno",
            "kind", "offered", "agreed", "terminate",
        ];
        match word.split_once('=') {
            Some((key @ ("local" | "peer"), value)) => format!("{key}={}", self.endpoint(value)),
            Some((key, value)) if !HARMLESS.contains(&key) => format!("{key}={}", self.text(value)),
            _ => word.to_owned(),
        }
    }

    fn words(&mut self, text: &str, mask: fn(&mut Self, &str) -> String) -> String {
        let word = |piece: &str| {
            let (word, space) = piece.split_at(piece.trim_end().len());
            mask(self, word) + space
        };
        text.split_inclusive(char::is_whitespace)
            .map(word)
            .collect()
    }

    fn field(&mut self, key: &str, text: &str) -> String {
        if ["src-addr", "dst-addr"].contains(&key) {
            self.endpoint(text)
        } else if let Ok(ip) = text.parse() {
            self.stand_ins.ip(ip).to_string()
        } else if let Some((ip, length)) = prefix(text) {
            format!("{}/{length}", self.stand_ins.subnet(ip, length))
        } else {
            self.text(text)
        }
    }

    fn value(&mut self, key: &str, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.field(key, text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.value(key, item)),
            Value::Object(fields) => {
                (fields.iter_mut()).for_each(|(key, one)| self.value(key, one))
            }
            _ => {}
        }
    }

    fn json(&mut self, text: &str) -> String {
        // `rdma` leaves some control characters in a process's name unescaped.
        let clean = text.replace(|c: char| c.is_control() && c != '\n', "?");
        let Ok(mut entries) = serde_json::from_str::<Vec<Value>>(&clean) else {
            return self.text(text);
        };
        entries.iter_mut().for_each(|entry| self.value("", entry));
        network::to_lines(&entries)
    }

    fn file(&mut self, format: Format, text: &str) -> String {
        match format {
            Format::Harmless => text.to_owned(),
            Format::Endpoints => self.words(text, Self::word_of_endpoints),
            Format::Failures => self.words(text, Self::word_of_failures),
            Format::Json => self.json(text),
            Format::FirmwareLog => {
                let line = |line| rewrite(line, numbers::of_firmware);
                self.text(&text.split_inclusive('\n').map(line).collect::<String>())
            }
            Format::Text => self.text(text),
        }
    }

    /// The name of an interface or of an RDMA device can have a MAC address in it.
    fn path(&mut self, path: &str) -> String {
        let mut parts: Vec<_> = path.split('/').map(str::to_owned).collect();
        let has_names = |part: &String| ["net", "infiniband", "added"].contains(&part.as_str());
        let place = parts.iter().position(has_names);
        if let Some(name) = place.and_then(|place| parts.get_mut(place + 1)) {
            *name = self.text(name);
        }
        parts.join("/")
    }
}

/// Masks all that has been found on the machine that has the files `machine`.
pub fn apply(machine: &Files, found: &mut Found) -> Result<()> {
    let log = found.files.get(KERNEL_LOG.0).map_or("", String::as_str);
    let mut mask = Mask {
        stand_ins: StandIns::new(&subnets(&found.files)),
        names: HostNames::of(machine, log),
    };
    let mut files: Vec<_> = mem::take(&mut found.files).into_iter().collect();
    files.sort_by_key(|(path, _)| Format::of(path));
    // Some spellings can be recognized only once their address is known, from any file.
    for (path, text) in &files {
        mask.file(Format::of(path), text);
    }
    for (path, text) in &files {
        let text = mask.file(Format::of(path), text);
        ensure!(
            found.files.insert(mask.path(path), text).is_none(),
            "masked, {path} would have the name of another file"
        );
    }
    for line in found.contents.iter_mut().chain(&mut found.missing) {
        *line = mask.text(line);
    }
    Ok(())
}
