// SPDX-License-Identifier: GPL-2.0

//! Streams that never leave the adapter.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::time::{Duration, Instant};

use super::packet::Syn;
use super::{Event, Network, Route, StreamId, Tuple};

/// How long a SYN waits for an answer. A slow guest must not see it twice.
const SYN_PATIENCE: Duration = Duration::from_secs(5);
/// The first delay after a SYN that is known to be lost. It doubles each time.
const SYN_RETRY: Duration = Duration::from_millis(100);
const SYN_TRIES: u32 = 7;
/// Once so many bytes are on their way to a receiver, the next ones stay with the sender.
const RECEIVE_WINDOW: usize = 64 << 10;

struct Opening {
    tuple: Tuple,
    port: u8,
    syn: Vec<u8>,
    tries: u32,
    due: Instant,
}

struct End {
    other: StreamId,
    /// The send buffer: data for the other end, and the FIN that follows it. A reset discards it.
    unsent: VecDeque<Event>,
    /// The bytes that the other end has not taken, whether they have been sent or not.
    backlog: usize,
    /// Those of them that have been sent.
    on_their_way: usize,
    /// The other end's window is closed.
    stalled: bool,
    /// The next hop is no longer one of the adapter's ports, so nothing reaches the other end.
    astray: bool,
}

impl End {
    fn new(other: StreamId) -> Self {
        Self {
            other,
            unsent: VecDeque::new(),
            backlog: 0,
            on_their_way: 0,
            stalled: false,
            astray: false,
        }
    }

    /// Moves what the other end has room for from the send buffer to `events`.
    fn transmit(&mut self, events: &mut VecDeque<Event>) {
        while let Some(event) = self.unsent.front().filter(|_| !self.astray) {
            if let Event::Data(_, bytes) = event {
                if self.stalled || self.on_their_way >= RECEIVE_WINDOW {
                    return;
                }
                self.on_their_way += bytes.len();
            }
            events.extend(self.unsent.pop_front());
        }
    }
}

/// Joins the adapter's connections to each other, in memory.
#[derive(Default)]
pub struct Pipe {
    opening: HashMap<StreamId, Opening>,
    /// Two indices of `opening`.
    by_tuple: HashMap<Tuple, StreamId>,
    by_due: BTreeSet<(Instant, StreamId)>,
    ends: HashMap<StreamId, End>,
    events: VecDeque<Event>,
}

impl Pipe {
    /// The stream whose SYN made the receiver's `tuple`.
    fn opener(&self, tuple: Tuple) -> Option<StreamId> {
        self.by_tuple.get(&tuple.reversed()).copied()
    }

    fn add_opening(&mut self, id: StreamId, open: Opening) {
        self.by_tuple.insert(open.tuple, id);
        self.by_due.insert((open.due, id));
        self.opening.insert(id, open);
    }

    fn take_opening(&mut self, id: StreamId) -> Option<Opening> {
        let open = self.opening.remove(&id)?;
        self.by_tuple.remove(&open.tuple);
        self.by_due.remove(&(open.due, id));
        Some(open)
    }

    /// Notes that the receiver has dropped a SYN, so that it is retransmitted sooner.
    pub fn lose_syn(&mut self, tuple: Tuple) {
        let Some(id) = self.opener(tuple) else {
            return;
        };
        if let Some(mut open) = self.take_opening(id) {
            open.due = open
                .due
                .min(Instant::now() + SYN_RETRY * (1 << open.tries) / 2);
            self.add_opening(id, open);
        }
    }

    /// Closes or opens the window into which a stream sends.
    pub fn stall(&mut self, id: StreamId, on: bool) {
        if let Some(end) = self.ends.get_mut(&id) {
            end.stalled = on;
            if !end.unsent.is_empty() {
                self.transmit_from(id);
            }
        }
    }

    /// Says whether a stream's segments go elsewhere. Once they no longer do, it retransmits.
    pub fn lead_astray(&mut self, id: StreamId, astray: bool) {
        if let Some(end) = self.ends.get_mut(&id) {
            end.astray = astray;
            if !end.unsent.is_empty() {
                self.transmit_from(id);
            }
        }
    }

    /// Opens every window.
    pub fn end_stalls(&mut self) {
        let stalled = self.ends.iter().filter(|(_, end)| end.stalled);
        let ids: BTreeSet<StreamId> = stalled.map(|(id, _)| *id).collect();
        for id in ids {
            self.stall(id, false);
        }
    }

    /// Sends as much as the window allows. If the other end was released without a reset, this end
    /// gets one now, as it would from a closed TCP port.
    fn transmit_from(&mut self, id: StreamId) {
        let Some(other) = self.ends.get(&id).map(|end| end.other) else {
            return;
        };
        if !self.ends.contains_key(&other) {
            self.ends.remove(&id);
            self.events.push_back(Event::Reset(id));
        } else if let Some(end) = self.ends.get_mut(&id) {
            end.transmit(&mut self.events);
        }
    }

    fn send_due_syn(&mut self, now: Instant) -> Option<Event> {
        let &(_, id) = self.by_due.first().filter(|(due, _)| *due <= now)?;
        let mut open = self.take_opening(id)?;
        if open.tries == SYN_TRIES {
            return Some(Event::TimedOut(id));
        }
        open.tries += 1;
        open.due = now + SYN_PATIENCE;
        let port = open.port;
        let frame = open.syn.clone();
        self.add_opening(id, open);
        Some(Event::Frame { port, frame })
    }
}

impl Network for Pipe {
    /// `port` is the one on which the frame arrives.
    fn transmit(&mut self, port: u8, frame: &[u8]) {
        self.events.push_back(Event::Frame {
            port,
            frame: frame.to_vec(),
        });
    }

    /// The route's port is the one on which the SYN arrives.
    fn connect(&mut self, id: StreamId, tuple: Tuple, route: Route) {
        let syn = Syn::build(tuple, &route, id.initial_sequence(), &[]);
        let port = route.port;
        let due = Instant::now();
        self.add_opening(
            id,
            Opening {
                tuple,
                port,
                syn,
                tries: 0,
                due,
            },
        );
    }

    fn accept(&mut self, id: StreamId, tuple: Tuple, _: Route, _: &[u8]) {
        let Some(other) = self.opener(tuple) else {
            return self.events.push_back(Event::Reset(id));
        };
        self.take_opening(other);
        for (id, other) in [(id, other), (other, id)] {
            self.ends.insert(id, End::new(other));
            self.events.push_back(Event::Established(id));
        }
    }

    fn refuse(&mut self, tuple: Tuple, _: &[u8]) {
        if let Some(id) = self.opener(tuple) {
            self.take_opening(id);
            self.events.push_back(Event::Reset(id));
        }
    }

    fn reroute(&mut self, id: StreamId, _: Route) {
        self.lead_astray(id, false);
    }

    /// The loopback is inside the adapter, and needs no link.
    fn set_link(&mut self, _: bool) {}

    fn send(&mut self, id: StreamId, bytes: &[u8]) {
        if let Some(end) = self.ends.get_mut(&id) {
            end.backlog += bytes.len();
            end.unsent.push_back(Event::Data(end.other, bytes.to_vec()));
            self.transmit_from(id);
        }
    }

    fn backlog(&self, id: StreamId) -> usize {
        self.ends.get(&id).map_or(0, |end| end.backlog)
    }

    fn close(&mut self, id: StreamId) {
        if let Some(end) = self.ends.get_mut(&id) {
            end.unsent
                .extend([Event::PeerClosed(end.other), Event::CloseAcked(id)]);
            self.transmit_from(id);
        }
    }

    fn release(&mut self, id: StreamId, reset: bool) {
        self.take_opening(id);
        if let Some(end) = self.ends.remove(&id).filter(|end| reset && !end.astray) {
            self.events.push_back(Event::Reset(end.other));
        }
    }

    fn poll(&mut self, now: Instant) -> Option<Event> {
        let event = self.events.pop_front().or_else(|| self.send_due_syn(now))?;
        if let Event::Data(receiver, bytes) = &event {
            let sender = self.ends.get(receiver).map(|end| end.other);
            if let Some((id, end)) = sender.and_then(|id| Some((id, self.ends.get_mut(&id)?))) {
                end.backlog -= bytes.len();
                end.on_their_way -= bytes.len();
                end.transmit(&mut self.events);
                if end.on_their_way == 0 {
                    self.events.push_back(Event::Drained(id));
                }
            }
        }
        Some(event)
    }

    fn deadline(&mut self) -> Option<Instant> {
        self.by_due.first().map(|(due, _)| *due)
    }
}
