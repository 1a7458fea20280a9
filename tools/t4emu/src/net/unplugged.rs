// SPDX-License-Identifier: GPL-2.0

//! A port with no cable.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::{Event, Network, Route, StreamId, Tuple};

const PATIENCE: Duration = Duration::from_secs(10);

/// Loses every frame, so every handshake times out.
#[derive(Default)]
pub struct Unplugged {
    /// Later streams have later deadlines.
    deadlines: BTreeMap<StreamId, Instant>,
}

impl Network for Unplugged {
    fn transmit(&mut self, _: u8, _: &[u8]) {}

    fn connect(&mut self, id: StreamId, _: Tuple, _: Route) {
        self.deadlines.insert(id, Instant::now() + PATIENCE);
    }

    fn accept(&mut self, id: StreamId, tuple: Tuple, route: Route, _: &[u8]) {
        self.connect(id, tuple, route);
    }

    fn refuse(&mut self, _: Tuple, _: &[u8]) {}

    fn reroute(&mut self, _: StreamId, _: Route) {}

    fn set_link(&mut self, _: bool) {}

    fn send(&mut self, _: StreamId, _: &[u8]) {}

    fn backlog(&self, _: StreamId) -> usize {
        0
    }

    fn close(&mut self, _: StreamId) {}

    fn release(&mut self, id: StreamId, _: bool) {
        self.deadlines.remove(&id);
    }

    fn poll(&mut self, now: Instant) -> Option<Event> {
        let first = self
            .deadlines
            .first_entry()
            .filter(|first| *first.get() <= now)?;
        Some(Event::TimedOut(first.remove_entry().0))
    }

    fn deadline(&mut self) -> Option<Instant> {
        self.deadlines.values().next().copied()
    }
}
