// SPDX-License-Identifier: GPL-2.0

//! What is known of one adapter. The field names are those of the JSON output.

use anyhow::{Result, bail};
use serde::Serialize;
use std::{
    collections::BTreeMap,
    fmt,
    net::{IpAddr, SocketAddr},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum View {
    Overview,
    Endpoints,
    Stats,
    Failures,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
pub struct Address {
    pub ip: IpAddr,
    /// The application's port.
    pub port: u16,
    /// The port on the wire.
    pub mapped_port: u16,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        SocketAddr::new(self.ip, self.port).fmt(f)?;
        if self.mapped_port != self.port {
            write!(f, "/{}", self.mapped_port)?;
        }
        Ok(())
    }
}

#[derive(Serialize)]
pub struct Endpoint {
    /// The hash of its address in memory.
    pub ep: String,
    pub state: String,
    pub local: Address,
    pub flags: Vec<String>,
    #[serde(flatten)]
    pub role: Role,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Role {
    Connection {
        peer: Address,
        history: Vec<String>,
        hwtid: i64,
        atid: i64,
        conn_na: u64,
        abort_na: u64,
    },
    Listener {
        stid: i64,
        backlog: i64,
    },
}

impl Endpoint {
    pub fn peer(&self) -> Option<Address> {
        match self.role {
            Role::Connection { peer, .. } => Some(peer),
            Role::Listener { .. } => None,
        }
    }
}

#[derive(Serialize)]
pub struct Failure {
    /// RFC 3339, in UTC.
    pub time: String,
    /// The number by which tracepoints know the endpoint.
    pub ep: u32,
    pub side: String,
    pub local: Address,
    pub peer: Address,
    pub stage: String,
    pub by: String,
    pub cause: String,
    pub explanation: Option<&'static str>,
    pub status: Option<String>,
    pub code: Option<u8>,
    pub retries: u8,
    pub errno: i32,
    pub error: Option<&'static str>,
    pub offered: Option<String>,
    pub agreed: Option<String>,
    pub terminate: Option<String>,
}

#[derive(Serialize)]
pub struct Pool {
    pub name: String,
    pub total: u64,
    pub current: u64,
    pub max: u64,
    pub fail: u64,
}

#[derive(Default, Serialize)]
pub struct Stats {
    pub pools: Vec<Pool>,
    /// Counts of events, which only rise until they are cleared.
    pub counters: BTreeMap<String, u64>,
    /// Amounts that rise and fall.
    pub levels: BTreeMap<String, u64>,
    pub doorbell_state: Option<String>,
}

#[derive(Serialize)]
pub struct Unreadable {
    pub file: String,
    pub line: usize,
    pub reason: String,
    pub text: String,
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let start: String = self.text.chars().take(60).collect();
        let (file, line, reason) = (&self.file, self.line, &self.reason);
        write!(f, "{file}, line {line}: {reason}: {start:?}")
    }
}

/// Changes per second, by name.
pub type Rates = BTreeMap<String, f64>;

/// A part that is `None` was not asked for, or is not to be had.
#[derive(Default, Serialize)]
pub struct Report {
    /// The PCI address; a dump has none.
    pub device: Option<String>,
    /// The module's version, or `C`.
    pub driver: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub endpoints: Option<Vec<Endpoint>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stats: Option<Stats>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failures: Option<Vec<Failure>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rates: Option<Rates>,
    pub unreadable: Vec<Unreadable>,
}

impl Report {
    /// Drops the parts that `view` does not show. An empty `eps` or `failures` is a valid one.
    pub fn keep(&mut self, view: View) -> Result<()> {
        let endpoints = self.endpoints.take();
        let (stats, failures) = (self.stats.take(), self.failures.take());
        let empty = endpoints.is_none() && stats.is_none() && failures.is_none();
        match view {
            View::Overview if empty => self.endpoints = Some(Vec::new()),
            View::Overview => {
                (self.endpoints, self.stats, self.failures) = (endpoints, stats, failures);
            }
            View::Endpoints => self.endpoints = Some(endpoints.unwrap_or_default()),
            View::Failures => self.failures = Some(failures.unwrap_or_default()),
            View::Stats if stats.is_none() => bail!("there are no rows of stats in the input"),
            View::Stats => self.stats = stats,
        }
        Ok(())
    }
}
