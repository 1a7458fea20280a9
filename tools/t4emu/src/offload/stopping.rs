// SPDX-License-Identifier: GPL-2.0

//! Delays a *stop*, which is FW_RI_TYPE_FINI or CPL_ABORT_REQ. The QP runs until it takes effect.
//!
//! The requests on a connection's transmit queue take effect in order, so none passes a fini.

use std::time::Instant;

use super::Offload;
use crate::cpl::retval;
use crate::net::Event;
use crate::rules::Result;
use crate::script::{Ask, Request, Tell};
use crate::tables::Stop;

impl Offload<'_> {
    pub(super) fn begin_stop(&mut self, request: &Request, refusal: Option<u8>) {
        let now = Instant::now();
        let tid = request.id();
        let blocked = self.tables.stops.iter().any(|stop| stop.tid() == tid);
        self.tables.stops.push(Stop {
            request: request.clone(),
            retval: refusal.unwrap_or(retval::SUCCESS),
            due: Some(now + self.script.confirm_delay),
            followers: Vec::new(),
            blocked,
        });
        self.confirm_due(now);
    }

    /// Keeps a request to terminate or to close until its connection's fini has taken effect.
    /// Returns false if no fini is under way.
    pub(super) fn waits_for_fini(&mut self, request: &Request) -> bool {
        let mut stops = self.tables.stops.iter_mut();
        let Some(fini) = stops.rfind(|stop| stop.is_fini_of(request.id())) else {
            return false;
        };
        fini.followers.push(request.clone());
        true
    }

    pub fn confirm_due(&mut self, now: Instant) {
        let is_due = |stop: &Stop| stop.due().is_some_and(|due| due <= now);
        while let Some(index) = self.tables.stops.iter().position(is_due) {
            let stop = &mut self.tables.stops[index];
            if self.script.take_hold(stop.tell()) {
                stop.due = None;
            } else {
                self.confirm(index, true);
            }
        }
    }

    /// Lets the `chosen` stops take effect now. Unless `audible`, the driver gets no reply to them.
    pub fn confirm_now(&mut self, chosen: impl Fn(&Stop) -> bool, audible: bool) {
        while let Some(index) = self.tables.stops.iter().position(&chosen) {
            self.confirm(index, audible);
        }
    }

    fn confirm(&mut self, index: usize, audible: bool) {
        let stop = self.tables.stops.remove(index);
        let result = match stop.tell() {
            Tell::AbortRpl => self.confirm_abort(&stop.request, audible),
            _ => self.confirm_fini(&stop.request, audible.then_some(stop.retval)),
        };
        self.log.check(result);
        for request in &stop.followers {
            let result = match request.ask {
                Ask::Close => self.send_fin(request.id()),
                _ => self.send_terminate(request),
            };
            self.log.check(result);
        }
        self.tables.unblock_next_stop(stop.tid());
    }

    /// Returns `event` if it can be handled now. Otherwise queues it: `t4ctl set place-delay`
    /// delays a QP's data, and a connection's later events must not pass that.
    pub(super) fn keep_in_flight(&mut self, tid: u32, event: Event) -> Result<Option<Event>> {
        let connection = self.tables.get(tid)?;
        let delay = self.script.place_delay;
        let placed = matches!(event, Event::Data(..)) && connection.running_qp().is_some();
        let own = (placed && !delay.is_zero()).then(|| Instant::now() + delay);
        let due = own.max(connection.in_flight.back().copied());
        let Some(due) = due.filter(|_| !matches!(event, Event::Drained(_))) else {
            return Ok(Some(event));
        };
        connection.in_flight.push_back(due);
        self.tables.in_flight.add(due, event);
        Ok(None)
    }
}
