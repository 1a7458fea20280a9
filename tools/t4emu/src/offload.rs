// SPDX-License-Identifier: GPL-2.0

//! The TCP offload engine: listeners, connections, and the tables that they use.

mod active;
mod closing;
mod passive;
mod stopping;
mod stream;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::ops::Range;
use std::time::Instant;

pub(crate) use self::active::FirmwareOpen;
pub(crate) use self::stopping::Stop;
use crate::adapter::Adapter;
use crate::bytes::{Fields, bit, bits};
use crate::cpl;
use crate::net::packet::{self, Syn};
use crate::net::switch::{Link, Stream};
use crate::net::{Event, Mac, Route, StreamId, Tuple};
use crate::profile::{Config, MTUS};
use crate::rdma::Qp;
use crate::rules::{Result, exact_length, require, violation};
use crate::script::{Request, Tell};
use crate::timeline::Timeline;

// The TCP states that a firmware open can ask for.
pub const SYN_SENT: u8 = 2;
pub const SYN_RECEIVED: u8 = 3;

/// The first TID that the small profile hands out. Its two bytes differ, so that a swap shows.
const FIRST_TID: u32 = 0x123;

/// The driver's choices for a connection: its words `opt0` and `opt2`.
#[derive(Clone, Copy, Debug, Default)]
struct Options(u64, u32);

impl Options {
    fn queue(self) -> u32 {
        bits(self.1, 0, 10)
    }

    fn mtu_index(self) -> u32 {
        bits(self.0, 60, 4)
    }

    fn tos(self) -> u8 {
        (bits(self.0, 22, 6) << 2) as u8
    }

    /// The receive window is larger than the field for it, so the driver returns the rest later.
    fn window_is_capped(self) -> bool {
        bits(self.0, 12, 10) == 0x3ff
    }

    fn chooses_iss(self) -> bool {
        bit(self.1, 31) && bit(self.1, 18)
    }

    /// The options that the handshake is said to have agreed.
    fn agreed(self) -> u16 {
        const SCALING: u32 = 1 << 5;
        let scale = if bit(self.1, 28) {
            (bits(self.0, 50, 4) << 8) | SCALING
        } else {
            0
        };
        ((self.mtu_index() << 12) | scale) as u16
    }
}

/// A SYN that has come in, and how.
#[derive(Clone)]
struct Arrival {
    syn: Syn,
    link: Link,
}

enum State {
    /// The SYN has been sent. `cookie` holds the atid.
    Opening {
        cookie: u32,
        since: Instant,
    },
    /// The driver has been asked whether to accept.
    Offered {
        stid: u32,
        arrival: Box<Arrival>,
    },
    /// The SYN has been answered.
    Accepting {
        stid: u32,
    },
    Established,
    /// Both sides have closed.
    Closed,
    /// An open has failed, or either side has aborted.
    Aborted,
}

/// What a TID stands for.
pub struct Connection {
    pub tuple: Tuple,
    pub active: bool,
    pub qp: Option<Qp>,
    /// A request of the driver has named it.
    pub known: bool,
    state: State,
    options: Options,
    /// The ingress queue for its CPLs.
    queue: u32,
    stream: Option<Stream>,
    flow: Option<stream::Flow>,
    first_sent: u32,
    first_received: u32,
    /// Bytes that have passed in streaming mode.
    sent: u32,
    received: u32,
    /// How many of those received the driver has given back to the window.
    window_returned: u32,
    /// When each of its events in [`Tables::in_flight`] is due.
    in_flight: VecDeque<Instant>,
    closing: closing::Progress,
}

impl Connection {
    fn new(tuple: Tuple, state: State, queue: u32) -> Self {
        Self {
            tuple,
            active: matches!(state, State::Opening { .. }),
            qp: None,
            known: false,
            state,
            options: Options::default(),
            queue,
            stream: None,
            flow: None,
            first_sent: 0,
            first_received: 0,
            sent: 0,
            received: 0,
            window_returned: 0,
            in_flight: VecDeque::new(),
            closing: closing::Progress::default(),
        }
    }

    pub fn state_name(&self) -> &'static str {
        match self.state {
            State::Opening { .. } => "opening",
            State::Offered { .. } => "offered",
            State::Accepting { .. } => "accepting",
            State::Established if self.closing.has_begun() => "closing",
            State::Established => "established",
            State::Closed => "closed",
            State::Aborted => "aborted",
        }
    }

    pub fn is_established(&self) -> bool {
        matches!(self.state, State::Established)
    }

    fn has_ended(&self) -> bool {
        matches!(self.state, State::Closed | State::Aborted)
    }

    pub fn running_qp(&self) -> Option<&Qp> {
        self.qp.as_ref().filter(|qp| qp.is_running())
    }

    fn snd_nxt(&self) -> u32 {
        self.first_sent.wrapping_add(self.sent)
    }

    fn rcv_nxt(&self) -> u32 {
        self.first_received.wrapping_add(self.received)
    }

    fn mss(&self) -> usize {
        let mtu = MTUS[self.options.mtu_index() as usize];
        mtu.saturating_sub(packet::overhead(self.tuple.local.ip()))
            .into()
    }
}

/// A server, or a filter that stands in for one.
pub struct Listener {
    pub address: SocketAddr,
    filter: bool,
    queue: u32,
}

struct Neighbour {
    mac: Mac,
    vlan: Option<u16>,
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
    /// What has arrived for the connections, and is taken late.
    in_flight: Timeline<Event>,
    l2t: HashMap<u32, Neighbour>,
    /// The TIDs of the connections that have not ended.
    by_tuple: HashMap<Tuple, u32>,
    by_stream: HashMap<StreamId, u32>,
    /// The atids of the opens whose SYN is out.
    atids: BTreeSet<u32>,
    filtered: passive::Filtered,
    /// The place in `tids` to try next. They are used in turn, so a stale one stays wrong for long.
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

    fn tid_of(&self, event: &Event) -> Option<u32> {
        self.by_stream.get(&event.stream()?).copied()
    }

    /// When a stop or something in flight is next due.
    pub fn deadline(&self) -> Option<Instant> {
        let stops = self.stops.iter().filter_map(Stop::due);
        stops.chain(self.in_flight.deadline()).min()
    }

    fn remove(&mut self, tid: u32) {
        self.connections.remove(&tid);
        self.stops.retain(|stop| stop.tid() != tid);
    }

    pub fn is_opening(&self, atid: u32) -> bool {
        self.atids.contains(&atid)
    }

    fn free_tid(&mut self) -> Option<u32> {
        let count = self.tids.len() as u32;
        if self.connections.len() as u32 + u32::from(self.skips_zero) >= count {
            return None;
        }
        (0..count).find_map(|_| {
            let tid = self.tids.start + self.next_tid % count;
            self.next_tid = (self.next_tid + 1) % count;
            let taken = self.connections.contains_key(&tid) || self.reserved.contains(&tid);
            (!taken && (tid != 0 || !self.skips_zero)).then_some(tid)
        })
    }

    fn add(&mut self, tid: u32, connection: Connection) {
        if !connection.has_ended() {
            self.by_tuple.insert(connection.tuple, tid);
        }
        self.connections.insert(tid, connection);
    }

    fn check_clip(&self, address: IpAddr) -> Result {
        if let IpAddr::V6(address) = address {
            let known = address.is_unspecified() || self.clip.contains(&address);
            require!(known, Clip, "{address} is not in the CLIP table");
        }
        Ok(())
    }
}

/// The ports and addresses of an open request, and the offset of what follows them.
fn parse_tuple(request: &Request) -> (Tuple, usize) {
    let bytes = &request.bytes;
    let (local, peer, end): (IpAddr, IpAddr, _) = if request.is_ipv6() {
        (
            bytes.array::<16>(24).into(),
            bytes.array::<16>(40).into(),
            56,
        )
    } else {
        (bytes.array::<4>(24).into(), bytes.array::<4>(28).into(), 32)
    };
    (
        Tuple {
            local: (local, bytes.be16(20)).into(),
            peer: (peer, bytes.be16(22)).into(),
        },
        end,
    )
}

impl Adapter {
    pub(crate) fn write_l2t(&mut self, request: &Request) -> Result {
        const NO_VLAN: u16 = 0xfff;
        let bytes = &request.bytes;
        exact_length(bytes, 32, "an L2T write")?;
        let index = u32::from(bytes.be16(22));
        require!(
            index < self.config.profile.l2t_entries,
            L2t,
            "there is no L2 entry {index}"
        );
        let vlan = Some(bytes.be16(24)).filter(|vlan| vlan & NO_VLAN != NO_VLAN);
        self.tables.l2t.insert(
            index,
            Neighbour {
                mac: bytes.array(26),
                vlan,
            },
        );
        if !bit(bytes.be16(20), 15) {
            self.sge
                .post(bits(request.id(), 14, 10), cpl::l2t_write_rpl(request.id()));
        }
        Ok(())
    }

    /// Checks a connection's options, and finds the way that they describe.
    fn route(&mut self, options: Options) -> Result<(Link, Route)> {
        let (index, port) = (bits(options.0, 36, 12), bits(options.0, 2, 2) as u8);
        require!(
            port < self.config.profile.ports,
            Malformed,
            "there is no channel {port}"
        );
        require!(bit(options.1, 10), Malformed, "opt2 names no ingress queue");
        self.sge.offload_queue(options.queue())?;
        let neighbour = self.tables.l2t.get(&index);
        let neighbour = neighbour.ok_or_else(|| violation!(L2t, "L2 entry {index} is blank"))?;

        let source = self.switch.macs[usize::from(port)];
        let (link, port) = self.switch.path(port, neighbour.mac);
        let (tos, mtu) = (options.tos(), MTUS[options.mtu_index() as usize]);
        Ok((
            link,
            Route {
                port,
                source,
                next_hop: neighbour.mac,
                vlan: neighbour.vlan,
                tos,
                mtu,
            },
        ))
    }

    /// Gives a connection its stream. `iss` is the driver's choice, where it can make one.
    fn attach(&mut self, tid: u32, link: Link, options: Options, iss: u32) -> Result<Stream> {
        let connection = self.tables.get(tid)?;
        let stream = self.switch.new_stream(link, connection.tuple);
        let chosen = self.chip.chosen_iss && options.chooses_iss();
        let iss = if chosen {
            iss
        } else {
            stream.id.initial_sequence()
        };
        connection.first_sent = iss.wrapping_add(1);
        connection.options = options;
        connection.queue = options.queue();
        connection.stream = Some(stream);
        self.tables.by_stream.insert(stream.id, tid);
        Ok(stream)
    }

    /// Sends a CPL on a connection's ingress queue.
    fn tell_about(&mut self, tid: u32, tell: Tell, cpl: Vec<u8>) {
        if let Some(connection) = self.tables.connections.get(&tid) {
            self.tell(tell, Some(tid), connection.queue, cpl);
        }
    }
}
