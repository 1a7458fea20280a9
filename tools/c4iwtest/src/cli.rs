// SPDX-License-Identifier: GPL-2.0

//! The command line.

use crate::{side::Terms, steps::PORTS};
use c4iw_version::VERSION;
use clap::{Parser, value_parser};
use std::{net::IpAddr, path::PathBuf, time::Duration};

/// Tests a Chelsio iWARP adapter and its driver, and ends with a verdict and an archive.
///
/// With one address, both ends of each connection are on this host. Between two hosts, run it on
/// both, each with its own address first. It connects to no other address.
#[derive(Clone, Parser)]
#[command(version = VERSION)]
pub struct Options {
    /// An address of this host, on a port of the adapter or a VLAN on one
    #[arg(value_parser = address)]
    pub address: IpAddr,

    /// The other host's address
    #[arg(value_parser = address)]
    pub peer: Option<IpAddr>,

    /// The new archive [default: c4iwtest-TIME.tar.gz]
    #[arg(short, long, value_name = "ARCHIVE")]
    pub output: Option<PathBuf>,

    /// Compare the speeds with those of an earlier run, such as one with the other driver
    #[arg(short, long, value_name = "ARCHIVE")]
    pub compare: Option<PathBuf>,

    /// Hide addresses, the host's name and memory keys in the archive
    #[arg(short, long)]
    pub mask: bool,

    /// The first of the TCP ports to use
    #[arg(short, long, default_value_t = 18600)]
    #[arg(value_parser = value_parser!(u16).range(1..=i64::from(u16::MAX - PORTS)))]
    pub port: u16,

    /// How many connections the burst has
    #[arg(long, value_name = "N", default_value_t = 64)]
    #[arg(value_parser = value_parser!(u16).range(1..=4096))]
    connections: u16,

    /// How long each speed is measured for
    #[arg(long, default_value_t = 2, value_parser = value_parser!(u64).range(1..=3600))]
    seconds: u64,

    /// How long an event or a completion may take
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    #[arg(value_parser = value_parser!(u64).range(1..=3600))]
    timeout: u64,

    /// How long to wait for the other host to start
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    #[arg(value_parser = value_parser!(u64).range(1..))]
    pub wait: u64,
}

fn address(text: &str) -> Result<IpAddr, &'static str> {
    let address = text.parse::<IpAddr>();
    match address
        .map_err(|_| "it takes an IP address in figures, with no port, prefix or zone")?
        .to_canonical()
    {
        IpAddr::V6(ip) if ip.is_unicast_link_local() => Err("it is link-local; give another"),
        ip if ip.is_unspecified() || ip.is_loopback() || ip.is_multicast() => {
            Err("it is not the address of one port of an adapter")
        }
        ip => Ok(ip),
    }
}

impl Options {
    pub fn conflict(&self) -> Option<&'static str> {
        match self.peer? {
            peer if peer == self.address => Some("for one host, give its address once"),
            peer if peer.is_ipv4() != self.address.is_ipv4() => {
                Some("one address is IPv4, and the other IPv6")
            }
            _ => None,
        }
    }

    pub fn terms(&self) -> Terms {
        Terms {
            connections: self.connections,
            // One end waits while the other measures.
            patience: Duration::from_secs(self.timeout + self.seconds),
            duration: Duration::from_secs(self.seconds),
        }
    }
}
