// SPDX-License-Identifier: GPL-2.0

//! The state of the TCP offload engine: listeners, connections, and the tables that they use.

mod connection;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::ops::Range;
use std::time::Instant;

pub use self::connection::{Arrival, Connection, Flow, Options, State};
use crate::net::switch::Stream;
use crate::net::{Event, Mac, StreamId, Tuple};
use crate::profile::Config;
use crate::rules::{Result, require, violation};
use crate::script::{Ask, Request, Tell};
use crate::timeline::Timeline;

/// The first TID that the small profile hands out. Its two bytes differ, to catch a wrong byte
/// order.
const FIRST_TID: u32 = 0x123;
/// How many filtered SYNs are remembered for the firmware opens that may follow.
const REMEMBERED_SYNS: usize = 1 << 14;

/// A server, or a filter that stands in for one.
pub struct Listener {
    pub address: SocketAddr,
    pub filter: bool,
    pub queue: u32,
}

impl Listener {
    pub fn matches(&self, local: SocketAddr) -> bool {
        let any = self.address.ip().is_unspecified() && self.address.is_ipv4() == local.is_ipv4();
        self.address.port() == local.port() && (any || self.address.ip() == local.ip())
    }
}

/// The latest SYNs that have hit filters, by their ends and the sequence number that follows.
#[derive(Default)]
pub struct Filtered {
    pub arrivals: HashMap<(Tuple, u32), Arrival>,
    oldest_first: VecDeque<(Tuple, u32)>,
}

impl Filtered {
    pub fn add(&mut self, arrival: Arrival) {
        let key = (arrival.syn.tuple, arrival.syn.sequence.wrapping_add(1));
        if self.arrivals.insert(key, arrival).is_none() {
            self.oldest_first.push_back(key);
        }
        if self.oldest_first.len() > REMEMBERED_SYNS {
            let oldest = self.oldest_first.pop_front().expect("it is not empty");
            self.arrivals.remove(&oldest);
        }
    }
}

/// An RDMA fini or an abort request that has not taken effect.
pub struct Stop {
    pub request: Request,
    pub retval: u8,
    /// When it takes effect, or `None` while `t4ctl hold` keeps it back.
    pub due: Option<Instant>,
    /// The requests to terminate or to close that wait behind a fini, oldest first.
    pub followers: Vec<Request>,
    /// An earlier stop of the same connection is pending, so this one waits even if it is due.
    pub blocked: bool,
}

impl Stop {
    /// The message that confirms it.
    pub fn tell(&self) -> Tell {
        match self.request.ask {
            Ask::Abort => Tell::AbortRpl,
            _ => Tell::RiFini,
        }
    }

    /// When it takes effect, if it waits for nothing but the time.
    pub fn due(&self) -> Option<Instant> {
        self.due.filter(|_| !self.blocked)
    }

    pub fn is_held(&self) -> bool {
        self.due.is_none()
    }

    pub fn tid(&self) -> u32 {
        self.request.id()
    }

    pub fn is_fini_of(&self, tid: u32) -> bool {
        self.tid() == tid && self.tell() == Tell::RiFini
    }
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub struct Neighbour {
    pub mac: Mac,
    pub vlan: Option<u16>,
}

/// The lookup engine, and the tables of next hops and of local IPv6 addresses.
#[derive(Default)]
pub struct Tables {
    pub tids: Range<u32>,
    skips_zero: bool,
    /// TIDs that are not handed out, even when they are free.
    pub reserved: BTreeSet<u32>,
    pub connections: BTreeMap<u32, Connection>,
    pub listeners: BTreeMap<u32, Listener>,
    pub clip: BTreeSet<Ipv6Addr>,
    /// Oldest first.
    pub stops: Vec<Stop>,
    /// The stream events that `t4ctl set place-delay` has delayed.
    pub in_flight: Timeline<Event>,
    pub l2t: HashMap<u32, Neighbour>,
    /// The TIDs of the connections that have not ended.
    pub by_tuple: HashMap<Tuple, u32>,
    pub by_stream: HashMap<StreamId, u32>,
    /// The atids of the opens whose SYN is out.
    pub atids: BTreeSet<u32>,
    pub filtered: Filtered,
    /// The place in `tids` to try next. TIDs are used round robin, so that a request with a stale
    /// TID is caught instead of naming a new connection.
    next_tid: u32,
}

impl Tables {
    pub fn new(config: &Config) -> Self {
        let edges_first = config.profile.edges_first;
        Self {
            tids: config.tid_range(),
            skips_zero: !edges_first,
            next_tid: if edges_first {
                config.tids - 1
            } else {
                FIRST_TID
            },
            ..Self::default()
        }
    }

    pub fn streams(self) -> impl Iterator<Item = Stream> {
        self.connections
            .into_values()
            .filter_map(|connection| connection.stream)
    }

    pub fn get(&mut self, tid: u32) -> Result<&mut Connection> {
        let connection = self.connections.get_mut(&tid);
        connection.ok_or_else(|| violation!(Tid, "TID {tid} is not held"))
    }

    pub fn tid_of(&self, event: &Event) -> Option<u32> {
        self.by_stream.get(&event.stream()?).copied()
    }

    /// When a stop or something in flight is next due.
    pub fn deadline(&self) -> Option<Instant> {
        let stops = self.stops.iter().filter_map(Stop::due);
        stops.chain(self.in_flight.deadline()).min()
    }

    pub fn remove(&mut self, tid: u32) {
        self.connections.remove(&tid);
        self.stops.retain(|stop| stop.tid() != tid);
    }

    /// Lets the oldest stop of a connection go ahead, once the one before it has gone.
    pub fn unblock_next_stop(&mut self, tid: u32) {
        if let Some(stop) = self.stops.iter_mut().find(|stop| stop.tid() == tid) {
            stop.blocked = false;
        }
    }

    pub fn is_opening(&self, atid: u32) -> bool {
        self.atids.contains(&atid)
    }

    fn is_free(&self, tid: u32) -> bool {
        let before = self.connections.get(&(tid & !1));
        let taken = self.connections.contains_key(&tid)
            || self.reserved.contains(&tid)
            || before.is_some_and(|connection| connection.takes_two_tids);
        self.tids.contains(&tid) && !taken && (tid != 0 || !self.skips_zero)
    }

    /// The next free TID. With `two`, it is even, and the one after it is free too.
    pub fn free_tid(&mut self, two: bool) -> Option<u32> {
        let count = self.tids.len() as u32;
        if self.connections.len() as u32 + u32::from(self.skips_zero) >= count {
            return None;
        }
        (0..count).find_map(|_| {
            let tid = self.tids.start + self.next_tid % count;
            self.next_tid = (self.next_tid + 1) % count;
            let fits = !two || tid % 2 == 0 && self.is_free(tid + 1);
            (fits && self.is_free(tid)).then_some(tid)
        })
    }

    pub fn add(&mut self, tid: u32, connection: Connection) {
        if !connection.has_ended() {
            self.by_tuple.insert(connection.tuple, tid);
        }
        self.connections.insert(tid, connection);
    }

    pub fn check_clip(&self, address: IpAddr) -> Result {
        if let IpAddr::V6(address) = address {
            let known = address.is_unspecified() || self.clip.contains(&address);
            require!(known, Clip, "{address} is not in the CLIP table");
        }
        Ok(())
    }
}
