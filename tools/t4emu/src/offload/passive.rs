// SPDX-License-Identifier: GPL-2.0

//! Listeners and filters, and the connections that come to them.

use std::net::IpAddr;

use super::active::FirmwareOpen;
use super::{Offload, parse_tuple};
use crate::bytes::{Fields, bit, bits};
use crate::chaos::Letter;
use crate::cpl::{self, SYN_RECEIVED, retval, status};
use crate::net::packet::Syn;
use crate::net::switch::Link;
use crate::rules::{Result, exact_length, require, violation};
use crate::script::{Request, Tell};
use crate::sge::Delivery;
use crate::tables::{Arrival, Connection, Listener, Options, State};

const FILTER_ADDED: u8 = 1;
const FILTER_DELETED: u8 = 2;

impl Offload<'_> {
    pub fn listen(&mut self, request: &Request, refusal: Option<u8>) -> Result {
        let stid = request.id();
        let (tuple, at) = parse_tuple(request);
        exact_length(&request.bytes, at + 16, "a listen request")?;
        let free =
            self.config.servers().contains(&stid) && !self.tables.listeners.contains_key(&stid);
        require!(free, Listener, "stid {stid} is in use, or out of range");
        self.tables.check_clip(tuple.local.ip())?;
        let queue = self
            .sge
            .offload_queue(bits(request.bytes.be64(at + 8), 2, 10))?;

        let taken = self
            .tables
            .listeners
            .values()
            .any(|other| other.address == tuple.local);
        let status = refusal.unwrap_or(if taken {
            status::CONN_EXIST
        } else {
            status::NONE
        });
        if status == status::NONE {
            self.tables.listeners.insert(
                stid,
                Listener {
                    address: tuple.local,
                    filter: false,
                    queue,
                },
            );
        }
        self.tell(
            Tell::PassOpenRpl,
            None,
            queue,
            cpl::pass_open_rpl(stid, status),
        );
        Ok(())
    }

    /// CPL_CLOSE_LISTSRV_REQ. The listener is removed even if a test scripts an error as the reply.
    pub fn unlisten(&mut self, request: &Request, refusal: Option<u8>) -> Result {
        exact_length(&request.bytes, 24, "a request to close a listener")?;
        let stid = request.id();
        let control = request.bytes.be16(20);
        let listener = self
            .tables
            .listeners
            .remove(&stid)
            .filter(|listener| !listener.filter);
        let listener = listener.ok_or_else(|| violation!(Listener, "{stid} is not a server"))?;
        if !bit(control, 15) {
            let reply = cpl::close_listsrv_rpl(stid, refusal.unwrap_or(status::NONE));
            self.tell(Tell::UnlistenRpl, None, bits(control, 0, 10), reply);
        }
        let address = listener.address;
        let as_ipv6 = bit(control, 14);
        require!(
            address.is_ipv6() == as_ipv6,
            Listener,
            "{address} is closed as the other family"
        );
        Ok(())
    }

    /// Only a filter that steers one IPv4 port to a queue, and reports its id, has any effect.
    pub fn change_filter(&mut self, request: &Request) -> Result {
        let bytes = &request.bytes;
        require!(
            bytes.len() >= 128,
            Malformed,
            "a filter has {} bytes",
            bytes.len()
        );
        let ftid = bytes.be32(16) >> 12;
        let flags = bytes.be32(20);
        require!(
            self.config.filters().contains(&ftid),
            Listener,
            "there is no filter {ftid}"
        );

        let deletes = bit(flags, 31);
        if deletes {
            self.tables.listeners.remove(&ftid);
        } else if bit(flags, 25) && bit(flags, 23) {
            let queue = self.sge.offload_queue(bits(bytes.be32(16), 0, 10))?;
            let address = (IpAddr::from(bytes.array::<4>(48)), bytes.be16(112)).into();
            self.tables.listeners.insert(
                ftid,
                Listener {
                    address,
                    filter: true,
                    queue,
                },
            );
        }
        if !bit(bytes.be32(16), 10) {
            let result = if deletes {
                FILTER_DELETED
            } else {
                FILTER_ADDED
            };
            self.sge
                .post(bits(bytes.be16(30), 0, 10), cpl::filter_rpl(ftid, result));
        }
        Ok(())
    }

    /// Takes a SYN, unless it is for the host's own TCP.
    pub fn take_syn(&mut self, link: Link, port: u8, syn: Syn) -> bool {
        if self.tables.by_tuple.contains_key(&syn.tuple) {
            return true;
        }
        let listeners = self
            .tables
            .listeners
            .iter()
            .filter(|(_, listener)| listener.matches(syn.tuple.local));
        let best = listeners.min_by_key(|(_, listener)| listener.address.ip().is_unspecified());
        let Some((&stid, &Listener { filter, queue, .. })) = best else {
            // Reset a looped-back SYN of our own here. The host's TCP must not answer it.
            let ours = self.tables.by_tuple.contains_key(&syn.tuple.reversed());
            if ours {
                self.switch.network(link).refuse(syn.tuple, &syn.frame);
            }
            return ours;
        };

        self.switch.counters[usize::from(syn.tuple.local.is_ipv6())].received += 1;
        if filter {
            let cpl = cpl::rx_syn(port, &syn);
            let frame = syn.frame.clone();
            self.remember_syn(link, syn);
            let filter = Some(stid);
            self.dispatch(Letter {
                tid: None,
                queue,
                delivery: Delivery::Frame { cpl, frame, filter },
            });
        } else if let Some(tid) = self.free_tid(syn.tuple) {
            let offer = cpl::pass_accept_req(self.chip, tid, stid, port, &syn);
            self.offer(tid, stid, queue, Arrival { syn, link });
            self.tell_about(tid, Tell::AcceptReq, offer);
        } else if self.sge.choices.resets_without_tid {
            self.switch.network(link).refuse(syn.tuple, &syn.frame);
        }
        true
    }

    /// Keeps a SYN that goes to the driver as a frame, for the firmware open that may follow.
    pub fn remember_syn(&mut self, link: Link, syn: Syn) {
        self.tables.filtered.add(Arrival { syn, link });
    }

    fn offer(&mut self, tid: u32, stid: u32, queue: u32, arrival: Arrival) {
        let tuple = arrival.syn.tuple;
        let first_received = arrival.syn.sequence.wrapping_add(1);
        let state = State::Offered {
            stid,
            arrival: Box::new(arrival),
        };
        self.add_connection(
            tid,
            Connection {
                first_received,
                ..Connection::new(tuple, state, queue)
            },
        );
    }

    pub fn accept_by_firmware(&mut self, request: &Request, refusal: Option<u8>) -> Result {
        let FirmwareOpen {
            tuple,
            id,
            rcv_nxt,
            options,
        } = FirmwareOpen::parse(&request.bytes)?;
        let queue = self.sge.offload_queue(options.queue())?;
        let arrival = self.tables.filtered.arrivals.get(&(tuple, rcv_nxt));
        let arrival = arrival.cloned().ok_or_else(|| {
            violation!(
                Sequence,
                "{} sent {} no SYN that {rcv_nxt} follows",
                tuple.peer,
                tuple.local
            )
        })?;

        let taken = self
            .tables
            .by_tuple
            .contains_key(&tuple)
            .then_some(retval::EADDRINUSE);
        let (tid, retval) = match (self.free_tid(tuple), refusal.or(taken)) {
            (Some(tid), None | Some(retval::SUCCESS)) => {
                self.offer(tid, id, queue, arrival);
                (tid, retval::SUCCESS)
            }
            (_, refusal) => {
                self.switch.pipe.lose_syn(tuple);
                (0, refusal.unwrap_or(retval::ENOMEM))
            }
        };
        if request.wants_reply() {
            let reply = cpl::firmware_open_reply(request.cookie(), tid, SYN_RECEIVED, retval);
            self.tell(Tell::FwOpenRpl, None, queue, reply);
        }
        Ok(())
    }

    pub fn accept(&mut self, request: &Request) -> Result {
        let bytes = &request.bytes;
        let tid = request.id();
        exact_length(bytes, self.chip.accept_len, "an accept reply")?;
        let clean = bytes.tail(36).iter().all(|byte| *byte == 0);
        require!(clean, Malformed, "an accept reply is not padded with zeros");
        let options = Options(bytes.be64(24), bytes.be32(20));
        let (_, route) = self.route(options)?;

        let connection = self.tables.get(tid)?;
        let (stid, Arrival { syn, link }) = match &connection.state {
            State::Offered { stid, arrival } => (*stid, Arrival::clone(arrival)),
            State::Aborted => return Ok(()),
            _ => {
                return Err(violation!(
                    State,
                    "TID {tid} has CPL_PASS_ACCEPT_RPL, but no CPL_PASS_ACCEPT_REQ is waiting"
                ));
            }
        };
        connection.state = State::Accepting { stid };
        let stream = self.attach(tid, link, options, bytes.be32(32))?;
        self.switch
            .network(link)
            .accept(stream.id, syn.tuple, route, &syn.frame);
        Ok(())
    }
}
