// SPDX-License-Identifier: GPL-2.0

//! The TCP offload engine: what it does about the driver's requests and the networks' events.

mod active;
mod amnesty;
mod closing;
mod outbox;
mod passive;
mod stopping;
mod stream;

use std::net::IpAddr;

pub use self::outbox::Outbox;
use crate::bytes::{Fields, bit, bits};
use crate::chaos::Chaos;
use crate::chip::Traits;
use crate::cpl;
use crate::log::Log;
use crate::meters::Meters;
use crate::net::switch::{Link, Stream, Switch};
use crate::net::{Route, Tuple};
use crate::profile::{Config, MTUS};
use crate::rdma::Rdma;
use crate::rules::{Result, exact_length, require, violation};
use crate::script::{Request, Script, Tell};
use crate::sge::Sge;
use crate::tables::{Connection, Neighbour, Options, Tables};

/// The parts of the adapter that the offload engine borrows for one operation.
pub struct Offload<'a> {
    pub config: &'a Config,
    pub chip: &'static Traits,
    pub log: &'a Log,
    pub sge: &'a mut Sge,
    pub switch: &'a mut Switch,
    pub tables: &'a mut Tables,
    pub rdma: &'a mut Rdma,
    pub script: &'a mut Script,
    pub meters: &'a mut Meters,
    pub outbox: &'a mut Outbox,
    pub chaos: &'a mut Option<Chaos>,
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

impl Offload<'_> {
    pub fn write_l2t(&mut self, request: &Request) -> Result {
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
        let neighbour = Neighbour {
            mac: bytes.array(26),
            vlan,
        };
        let old = self.tables.l2t.insert(index, neighbour);
        if old.is_some_and(|old| old != neighbour) {
            self.follow_l2_entry(index)?;
        }
        if !bit(bytes.be16(20), 15) {
            self.sge
                .post(bits(request.id(), 14, 10), cpl::l2t_write_rpl(request.id()));
        }
        Ok(())
    }

    /// A connection holds only the index of its L2 entry, so a rewrite redirects it.
    fn follow_l2_entry(&mut self, index: u32) -> Result {
        let connections = self.tables.connections.values();
        let users: Vec<(Stream, Options)> = connections
            .filter(|connection| connection.options.l2t_index() == index)
            .filter_map(|connection| Some((connection.stream?, connection.options)))
            .collect();
        for (stream, options) in users {
            let (link, route) = self.next_hop(options)?;
            self.switch.reroute(stream, link, route);
        }
        Ok(())
    }

    /// Checks a connection's `opt0` and `opt2`, and finds its route.
    fn route(&mut self, options: Options) -> Result<(Link, Route)> {
        let port = options.channel();
        require!(
            port < self.config.profile.ports,
            Malformed,
            "there is no channel {port}"
        );
        require!(bit(options.1, 10), Malformed, "opt2 names no ingress queue");
        self.sge.offload_queue(options.queue())?;
        self.next_hop(options)
    }

    /// The route that a connection's channel and L2T entry give now.
    fn next_hop(&self, options: Options) -> Result<(Link, Route)> {
        let index = options.l2t_index();
        let port = options.channel();
        let neighbour = self.tables.l2t.get(&index);
        let neighbour = neighbour.ok_or_else(|| violation!(L2t, "L2 entry {index} is blank"))?;

        let source = self.switch.macs[usize::from(port)];
        let (link, port) = self.switch.path(port, neighbour.mac);
        let tos = options.tos();
        let mtu = MTUS[options.mtu_index() as usize];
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

    fn needs_two_tids(&self, tuple: Tuple) -> bool {
        self.sge.choices.ipv6_takes_two_tids && tuple.local.is_ipv6()
    }

    fn free_tid(&mut self, tuple: Tuple) -> Option<u32> {
        let two = self.needs_two_tids(tuple);
        self.tables.free_tid(two)
    }

    /// Puts a connection at a TID that [`Self::free_tid`] has found for its tuple.
    fn add_connection(&mut self, tid: u32, mut connection: Connection) {
        connection.takes_two_tids = self.needs_two_tids(connection.tuple);
        self.tables.add(tid, connection);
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
