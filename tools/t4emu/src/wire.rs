// SPDX-License-Identifier: GPL-2.0

//! Port 0's cable: Ethernet frames on a unix socket, and TCP for the offloaded connections.

mod cable;
mod frame;
mod stream;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::io;
use std::path::Path;
use std::time::Instant;

use crate::net::{Event, Network, Route, StreamId, Tuple, Waker};
use cable::Cable;
use frame::Segment;
use stream::{Output, Stream};

/// The port that the cable is plugged into. What other ports send is lost.
const PORT: u8 = 0;

/// A [`Network`] whose far end is QEMU's stream netdev, or another emulator.
pub struct Wire {
    cable: Cable,
    streams: HashMap<StreamId, Stream>,
    by_tuple: HashMap<Tuple, StreamId>,
    /// The streams that have something to do at a certain time.
    timers: BTreeSet<(Instant, StreamId)>,
    /// The streams that the adapter has touched since they last ran.
    touched: BTreeSet<StreamId>,
    events: VecDeque<Event>,
}

/// Listens on `socket`, or connects to the emulator that already does. Every frame is written to
/// `pcap`.
pub fn open(socket: &Path, pcap: Option<&Path>, waker: Waker) -> io::Result<Wire> {
    Ok(Wire {
        cable: Cable::open(socket, pcap, waker)?,
        streams: HashMap::new(),
        by_tuple: HashMap::new(),
        timers: BTreeSet::new(),
        touched: BTreeSet::new(),
        events: VecDeque::new(),
    })
}

impl Wire {
    fn insert(&mut self, id: StreamId, stream: Stream) {
        self.by_tuple.insert(stream.tuple(), id);
        self.streams.insert(id, stream);
        self.touched.insert(id);
    }

    /// Lets a stream act, then passes on what it has produced and sets its timer.
    fn drive(&mut self, id: StreamId, action: impl FnOnce(&mut Stream) -> Output) {
        let Some(stream) = self.streams.get_mut(&id) else {
            return;
        };
        if let Some(deadline) = stream.deadline() {
            self.timers.remove(&(deadline, id));
        }
        let output = action(stream);
        self.timers.extend(stream.deadline().map(|at| (at, id)));
        if stream.port() == PORT {
            output.frames.iter().for_each(|f| self.cable.send(f));
        }
        self.events.extend(output.events);
    }

    fn arrived(&mut self, frame: Vec<u8>, now: Instant) {
        if let Some(segment) = Segment::parse(&frame) {
            let id = self.by_tuple.get(&segment.tuple).copied();
            if let Some(id) = id.filter(|id| self.streams[id].takes(&segment, PORT)) {
                return self.drive(id, |stream| stream.receive(&segment, now));
            }
        }
        self.events.push_back(Event::Frame { port: PORT, frame });
    }

    fn next_to_run(&mut self, now: Instant) -> Option<StreamId> {
        let due = self.timers.first().filter(|(at, _)| *at <= now);
        self.touched.pop_first().or(due.map(|(_, id)| *id))
    }
}

impl Network for Wire {
    fn transmit(&mut self, port: u8, frame: &[u8]) {
        if port == PORT {
            self.cable.send(frame);
        }
    }

    fn connect(&mut self, id: StreamId, tuple: Tuple, route: Route) {
        self.insert(id, Stream::connect(id, tuple, route));
    }

    fn accept(&mut self, id: StreamId, tuple: Tuple, route: Route, syn: &[u8]) {
        self.insert(id, Stream::listen(id, tuple, route));
        if let Some(syn) = Segment::parse(syn) {
            self.drive(id, |stream| stream.receive(&syn, Instant::now()));
        }
    }

    fn refuse(&mut self, _tuple: Tuple, syn: &[u8]) {
        for frame in Segment::parse(syn).iter().flat_map(stream::refusal) {
            self.cable.send(&frame);
        }
    }

    fn reroute(&mut self, id: StreamId, route: Route) {
        if let Some(stream) = self.streams.get_mut(&id) {
            stream.reroute(route);
        }
    }

    fn set_link(&mut self, up: bool) {
        self.cable.link_up = up;
    }

    fn send(&mut self, id: StreamId, bytes: &[u8]) {
        if let Some(stream) = self.streams.get_mut(&id) {
            stream.queue(bytes);
            self.touched.insert(id);
        }
    }

    fn backlog(&self, id: StreamId) -> usize {
        self.streams.get(&id).map_or(0, Stream::backlog)
    }

    fn close(&mut self, id: StreamId) {
        if let Some(stream) = self.streams.get_mut(&id) {
            stream.close();
            self.touched.insert(id);
        }
    }

    fn release(&mut self, id: StreamId, reset: bool) {
        self.drive(id, |stream| stream.finish(reset, Instant::now()));
        if let Some(stream) = self.streams.remove(&id) {
            if self.by_tuple.get(&stream.tuple()) == Some(&id) {
                self.by_tuple.remove(&stream.tuple());
            }
        }
        self.events.retain(|event| event.stream() != Some(id));
    }

    fn poll(&mut self, now: Instant) -> Option<Event> {
        while self.events.is_empty() {
            // Take frames before timers, or a segment would be retransmitted though its ACK is
            // here.
            if let Some(frame) = self.cable.receive() {
                self.arrived(frame, now);
            } else {
                let id = self.next_to_run(now)?;
                self.drive(id, |stream| stream.run(now));
            }
        }
        self.events.pop_front()
    }

    fn deadline(&mut self) -> Option<Instant> {
        self.timers.first().map(|(at, _)| *at)
    }
}
