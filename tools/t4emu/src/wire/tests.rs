// SPDX-License-Identifier: GPL-2.0

//! Two wires on one socket, as two guests have them.

use std::sync::mpsc::sync_channel;
use std::thread;
use std::time::{Duration, Instant};

use super::stream::PATIENCE;
use super::{Wire, open};
use crate::net::{Event, Network, Route, StreamId, Tuple, Waker};

const CLIENT: StreamId = StreamId(7);
const SERVER: StreamId = StreamId(9);

struct Pair {
    client: Wire,
    server: Wire,
    tuple: Tuple,
    route: Route,
}

impl Pair {
    fn new(client: &str, server: &str, vlan: Option<u16>) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let end = || open(&dir.path().join("w"), None, Waker::new(sync_channel(1).0)).unwrap();
        let ends = [end(), end()];
        while !ends.iter().all(|end| end.cable.is_plugged()) {
            thread::yield_now();
        }
        let tuple = Tuple {
            local: client.parse().unwrap(),
            peer: server.parse().unwrap(),
        };
        let route = Route {
            port: 0,
            source: [2, 0, 0, 0, 0, 1],
            next_hop: [2, 0, 0, 0, 0, 2],
            vlan,
            tos: 0x20,
            mtu: 1500,
        };
        let [client, server] = ends;
        Self {
            client,
            server,
            tuple,
            route,
        }
    }

    fn ipv4() -> Self {
        Self::new("192.0.2.1:40000", "192.0.2.2:7174", None)
    }

    /// Returns the next event of either end, other than `Drained`.
    fn next(&mut self) -> Event {
        let give_up = Instant::now() + PATIENCE;
        loop {
            let now = Instant::now();
            assert!(now < give_up, "no event came");
            match self.client.poll(now).or_else(|| self.server.poll(now)) {
                Some(Event::Drained(_)) => {}
                Some(event) => return event,
                None => thread::sleep(Duration::from_micros(100)),
            }
        }
    }

    fn expect(&mut self, events: &[Event]) {
        let seen: Vec<_> = events.iter().map(|_| self.next()).collect();
        assert!(events.iter().all(|e| seen.contains(e)), "{seen:?}");
    }

    fn syn(&mut self) -> Vec<u8> {
        self.client.connect(CLIENT, self.tuple, self.route);
        match self.next() {
            Event::Frame { port: 0, frame } => frame,
            other => panic!("{other:?}"),
        }
    }

    fn established(mut self) -> Self {
        let syn = self.syn();
        self.server
            .accept(SERVER, self.tuple.reversed(), self.route, &syn);
        self.expect(&[Event::Established(CLIENT), Event::Established(SERVER)]);
        self
    }
}

#[test]
fn carries_more_than_a_window_then_closes() {
    let tagged = Pair::new("[2001:db8::1]:40000", "[2001:db8::2]:7174", Some(0x2005));
    for mut pair in [Pair::ipv4().established(), tagged.established()] {
        let sent: Vec<_> = (0..1_000_000_u32).map(|i| (i % 251) as u8).collect();
        pair.client.send(CLIENT, &sent);
        pair.client.close(CLIENT);
        assert_eq!(pair.client.backlog(CLIENT), sent.len());
        let mut received = Vec::new();
        while received.len() < sent.len() {
            match pair.next() {
                Event::Data(SERVER, bytes) => received.extend(bytes),
                other => panic!("{other:?}"),
            }
        }
        assert!(received == sent);
        pair.expect(&[Event::PeerClosed(SERVER), Event::CloseAcked(CLIENT)]);
        pair.server.close(SERVER);
        pair.expect(&[Event::PeerClosed(CLIENT), Event::CloseAcked(SERVER)]);
        assert_eq!(pair.client.backlog(CLIENT), 0);
    }
}

#[test]
fn a_syn_has_the_routes_addresses_tag_and_tos() {
    let syn = Pair::new("192.0.2.1:1", "192.0.2.2:2", Some(0x2005)).syn();
    assert_eq!(syn[..12], [2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1]);
    assert_eq!(syn[12..20], [0x81, 0, 0x20, 5, 8, 0, 0x45, 0x20]);
}

#[test]
fn a_refusal_is_a_reset() {
    let mut pair = Pair::ipv4();
    let syn = pair.syn();
    pair.server.refuse(pair.tuple.reversed(), &syn);
    assert_eq!(pair.next(), Event::Reset(CLIENT));
}

#[test]
fn a_reset_follows_the_queued_bytes() {
    let mut pair = Pair::ipv4().established();
    pair.client.send(CLIENT, b"last words");
    pair.client.release(CLIENT, true);
    let mut events = std::iter::repeat_with(|| pair.next())
        .filter(|event| !matches!(event, Event::Frame { .. }));
    assert_eq!(
        events.next(),
        Some(Event::Data(SERVER, b"last words".into()))
    );
    assert_eq!(events.next(), Some(Event::Reset(SERVER)));
}

#[test]
fn only_a_stream_that_waits_times_out() {
    let mut pair = Pair::ipv4().established();
    let later = Instant::now() + PATIENCE * 2;
    assert_eq!(pair.client.poll(later), None);
    assert_eq!(pair.client.deadline(), None);

    pair.client.send(CLIENT, b"anyone there?");
    assert_eq!(pair.client.poll(later), None);
    let event = pair.client.poll(later + PATIENCE);
    assert_eq!(event, Some(Event::TimedOut(CLIENT)));
    assert_eq!(pair.client.deadline(), None);
}

#[test]
fn a_rerouted_stream_sends_to_its_new_next_hop() {
    let mut pair = Pair::ipv4().established();
    let route = Route {
        next_hop: [2, 0, 0, 0, 0, 3],
        vlan: Some(5),
        ..pair.route
    };
    pair.client.reroute(CLIENT, route);
    pair.client.send(CLIENT, b"detour");
    // The server's stream is on no VLAN, so it leaves the frame to the adapter.
    let Event::Frame { frame, .. } = pair.next() else {
        panic!("the server has taken the segment");
    };
    assert_eq!(frame[..6], route.next_hop);
    assert_eq!(frame[12..16], [0x81, 0, 0, 5]);
}

#[test]
fn what_is_sent_without_a_link_is_lost_and_sent_again() {
    let mut pair = Pair::ipv4().established();
    pair.client.set_link(false);
    pair.client.send(CLIENT, b"delayed");
    assert_eq!(pair.client.poll(Instant::now()), None);
    pair.client.set_link(true);
    // The cable keeps its order, so the segment would have come before this frame.
    pair.client.transmit(0, b"marker");
    let frame = b"marker".to_vec();
    assert_eq!(pair.next(), Event::Frame { port: 0, frame });

    let retransmission = pair.client.deadline().expect("a timer");
    assert_eq!(pair.client.poll(retransmission), None);
    assert_eq!(pair.next(), Event::Data(SERVER, b"delayed".into()));
}
