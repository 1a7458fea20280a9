// SPDX-License-Identifier: GPL-2.0

//! What is known of one adapter. The field names are those of the JSON output.

use crate::names::{Bits, HEALTH};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use std::{
    collections::BTreeMap,
    fmt,
    net::{IpAddr, SocketAddr},
    time::Duration,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum View {
    Overview,
    Endpoints,
    Stats,
    Failures,
    Health,
    Check,
    Metrics,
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
    pub flags: Bits,
    #[serde(flatten)]
    pub role: Role,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    #[serde(flatten)]
    pub owner: Option<Box<Owner>>,
    /// The host's sockets that listen where this listener does.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shared_with: Vec<TcpSocket>,
}

/// A socket on which the host's own TCP listens.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct TcpSocket {
    pub ip: IpAddr,
    pub port: u16,
    /// It is on `::`, and accepts IPv4 too.
    pub dual_stack: bool,
    /// The device that it is bound to.
    pub interface: Option<String>,
    pub uid: Option<u32>,
    /// A socket of the kernel's has no process.
    pub pid: Option<u32>,
    pub process: Option<String>,
}

/// What the RDMA core knows of an endpoint.
#[derive(Clone, Serialize)]
pub struct Owner {
    /// The adapter's port. A listener on every address has none.
    pub interface: Option<String>,
    /// A consumer in the kernel has none.
    pub pid: Option<u32>,
    /// The name of the process, or of the module.
    pub process: Option<String>,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Role {
    Connection {
        peer: Address,
        history: Bits,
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

#[derive(Clone, Copy, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Something went wrong
    Fault,
    /// An application, here or at the peer, chose to end the connection
    Ending,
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
    /// The port that had no link, or the device that the route chose in place of a port.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device: Option<String>,
    /// Version 0.1 of the driver does not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<Kind>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
}

impl Failure {
    pub fn kind(&self) -> Kind {
        self.kind.unwrap_or(Kind::Fault)
    }
}

#[derive(Serialize)]
#[serde(tag = "state", rename_all = "lowercase")]
pub enum Status {
    Up,
    Dead {
        /// RFC 3339, in UTC.
        time: String,
        reason: String,
    },
    /// A port is up, yet there is no RDMA device, and the driver has not said why.
    Missing,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Up => f.write_str("is up"),
            Self::Dead { time, reason } => {
                let words = match reason.as_str() {
                    "fatal_error" => "a fatal error",
                    "pci_error" => "a PCI error",
                    _ => "an unknown cause",
                };
                write!(f, "died at {time} of {words} ({reason})")
            }
            Self::Missing => f.write_str(
                "has a port up but no RDMA device: it has died, or its firmware offers no RDMA",
            ),
        }
    }
}

/// The link of one of an adapter's ports.
#[derive(Serialize)]
pub struct Link {
    /// From 1, as the RDMA core counts.
    pub port: u32,
    /// A port that is in another namespace has neither this nor `enabled`.
    pub interface: Option<String>,
    /// Whether the administrator has brought the port up.
    pub enabled: Option<bool>,
    pub up: bool,
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.interface {
            Some(name) => f.write_str(name),
            None => write!(f, "port {}", self.port),
        }
    }
}

#[derive(Serialize)]
pub struct Pool {
    pub name: String,
    pub total: u64,
    pub current: u64,
    /// Only debugfs has it.
    pub max: Option<u64>,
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
    /// How many connections have failed, by cause.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub causes: BTreeMap<String, u64>,
    /// How long ago the latest fault was, and the latest refusal of a pool. They are meaningless
    /// while there has been none, and are left out of the JSON because they change by themselves.
    #[serde(skip)]
    pub fault_age: Option<Duration>,
    #[serde(skip)]
    pub refusal_age: Option<Duration>,
}

impl Stats {
    pub fn figure(&self, name: &str) -> Option<u64> {
        self.counters.get(name).or(self.levels.get(name)).copied()
    }

    /// The name, use and size of each pool. Version 0.1 of the driver has no pool for the room for
    /// incoming reads, but has its figures.
    pub fn usage(&self) -> impl Iterator<Item = (&str, u64, u64)> {
        let reads = self.figure("TOTAL_IRD").zip(self.figure("AVAILABLE_IRD"));
        let reads = reads.filter(|_| self.pools.iter().all(|pool| pool.name != "IRD"));
        let pools = self.pools.iter();
        let pools = pools.map(|pool| (pool.name.as_str(), pool.current, pool.total));
        pools.chain(reads.map(|(total, free)| ("IRD", total.saturating_sub(free), total)))
    }
}

#[derive(Serialize)]
pub struct Unreadable {
    pub file: String,
    pub line: usize,
    pub reason: String,
    pub text: String,
}

impl Unreadable {
    pub fn new(file: &str, index: usize, reason: &anyhow::Error, text: &str) -> Self {
        Self {
            file: file.to_owned(),
            line: index + 1,
            reason: reason.to_string(),
            text: text.to_owned(),
        }
    }
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let start: String = self.text.chars().take(60).collect();
        let file = &self.file;
        let line = self.line;
        let reason = &self.reason;
        write!(f, "{file}, line {line}: {reason}: {start:?}")
    }
}

/// Changes per second, by name.
pub type Rates = BTreeMap<String, f64>;

/// A part that is `None` was not asked for, or could not be read.
#[derive(Default, Serialize)]
pub struct Report {
    /// The host that a dump's prefix or prompt names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// The file that a dump's prefix names, if that tells it from others.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// Where its rows begin in a dump, if that has others and no prefix tells them apart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    /// The PCI address; a dump has one only from a prefix or a prompt.
    pub device: Option<String>,
    /// The module's version, or `C`.
    pub driver: Option<String>,
    /// Why the C driver is loaded, if ours is installed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fallback: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rdma_device: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ports: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<Link>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub endpoints: Option<Vec<Endpoint>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stats: Option<Stats>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health: Option<BTreeMap<&'static str, u64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failures: Option<Vec<Failure>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rates: Option<Rates>,
    pub unreadable: Vec<Unreadable>,
    /// Why a part that was asked for is missing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<String>,
    /// Why a detail is missing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

impl Report {
    /// Every line and file that could not be read.
    pub fn problems(&self) -> impl Iterator<Item = String> {
        let lines = self.unreadable.iter().map(ToString::to_string);
        lines.chain(self.errors.iter().cloned())
    }

    /// Replaces the stats with those of them that tell of health.
    pub fn narrow_to_health(&mut self) {
        let stats = self.stats.take().unwrap_or_default();
        let figures = HEALTH.map(|(name, _)| Some((name, stats.figure(name)?)));
        let figures: BTreeMap<_, _> = figures.into_iter().flatten().collect();
        self.health = Some(figures).filter(|figures| !figures.is_empty());
    }
}
