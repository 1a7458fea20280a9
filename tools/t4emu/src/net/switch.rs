// SPDX-License-Identifier: GPL-2.0

//! Chooses the network for each frame and stream, and counts segments.

use std::time::Instant;

use super::pipe::Pipe;
use super::unplugged::Unplugged;
use super::{Event, Mac, Network, Route, StreamId, Tuple};
use crate::profile::Config;

/// The only port that can have a wire.
const WIRED_PORT: u8 = 0;

/// One of the networks.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Link {
    Loopback,
    Wire,
    Nowhere,
}

/// A stream, and where to find it.
#[derive(Clone, Copy, Debug)]
pub struct Stream {
    pub id: StreamId,
    pub link: Link,
    pub ipv6: bool,
}

/// TCP counters of one IP version. A segment is whatever a network takes or gives at once.
#[derive(Clone, Copy, Default)]
pub struct Counters {
    pub received: u64,
    pub sent: u64,
    pub resets: u64,
}

pub struct Switch {
    pub macs: Vec<Mac>,
    /// For IPv4, then IPv6.
    pub counters: [Counters; 2],
    pub pipe: Pipe,
    wire: Box<dyn Network>,
    nowhere: Unplugged,
    streams: u64,
    /// Whether each port has its link.
    links: Vec<bool>,
}

impl Switch {
    pub fn new(config: &Config, wire: Option<Box<dyn Network>>) -> Self {
        Self {
            macs: Self::factory_macs(config),
            counters: Default::default(),
            pipe: Pipe::default(),
            wire: wire.unwrap_or_else(|| Box::new(Unplugged::default())),
            nowhere: Unplugged::default(),
            streams: 0,
            links: vec![true; config.profile.ports.into()],
        }
    }

    pub fn factory_macs(config: &Config) -> Vec<Mac> {
        let mac = |port| [0x02, 0x07, 0x43, config.station, 0, port];
        (0..config.profile.ports).map(mac).collect()
    }

    pub fn network(&mut self, link: Link) -> &mut dyn Network {
        match link {
            Link::Loopback => &mut self.pipe,
            Link::Wire => self.wire.as_mut(),
            Link::Nowhere => &mut self.nowhere,
        }
    }

    /// The network that leads from `port` to `next_hop`, and the port to pass to it. For the
    /// loopback, that is the receiving port.
    pub fn path(&self, port: u8, next_hop: Mac) -> (Link, u8) {
        match self.macs.iter().position(|mac| *mac == next_hop) {
            Some(own) => (Link::Loopback, own as u8),
            None if port == WIRED_PORT => (Link::Wire, port),
            None => (Link::Nowhere, port),
        }
    }

    pub fn has_link(&self, port: u8) -> bool {
        self.links[usize::from(port)]
    }

    pub fn set_link(&mut self, port: u8, up: bool) {
        self.links[usize::from(port)] = up;
        if port == WIRED_PORT {
            self.wire.set_link(up);
        }
    }

    /// Gives a stream a new route, which leads into `link`. Its peer stays where it is, so a route
    /// into another network loses the stream's segments.
    pub fn reroute(&mut self, stream: Stream, link: Link, route: Route) {
        if stream.link == Link::Loopback && link != Link::Loopback {
            self.pipe.lead_astray(stream.id, true);
        } else {
            self.network(stream.link).reroute(stream.id, route);
        }
    }

    /// Names a stream that is about to send its SYN.
    pub fn new_stream(&mut self, link: Link, tuple: Tuple) -> Stream {
        self.streams += 1;
        let stream = Stream {
            id: StreamId(self.streams),
            link,
            ipv6: tuple.local.is_ipv6(),
        };
        self.counters_of(stream).sent += 1;
        stream
    }

    pub fn counters_of(&mut self, stream: Stream) -> &mut Counters {
        &mut self.counters[usize::from(stream.ipv6)]
    }

    pub fn send(&mut self, stream: Stream, bytes: &[u8]) {
        self.counters_of(stream).sent += 1;
        self.network(stream.link).send(stream.id, bytes);
    }

    pub fn backlog(&mut self, stream: Stream) -> usize {
        self.network(stream.link).backlog(stream.id)
    }

    pub fn close(&mut self, stream: Stream) {
        self.counters_of(stream).sent += 1;
        self.network(stream.link).close(stream.id);
    }

    pub fn release(&mut self, stream: Stream, reset: bool) {
        self.counters_of(stream).resets += u64::from(reset);
        self.network(stream.link).release(stream.id, reset);
    }

    pub fn poll(&mut self) -> Option<(Link, Event)> {
        let now = Instant::now();
        let links = [Link::Loopback, Link::Wire, Link::Nowhere];
        links
            .into_iter()
            .find_map(|link| Some((link, self.network(link).poll(now)?)))
    }

    pub fn deadline(&mut self) -> Option<Instant> {
        let deadlines = [
            self.pipe.deadline(),
            self.wire.deadline(),
            self.nowhere.deadline(),
        ];
        deadlines.into_iter().flatten().min()
    }
}
