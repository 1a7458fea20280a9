// SPDX-License-Identifier: GPL-2.0

//! Sends CPLs to the driver, through `t4ctl hold`, then `t4ctl set delay`, then the chaos.

use std::collections::HashMap;
use std::time::Instant;

use super::Offload;
use crate::chaos::Letter;
use crate::script::{Held, Tell};
use crate::sge::Delivery;
use crate::timeline::Timeline;

/// The replies that are being delayed, and the messages that must not pass them.
#[derive(Default)]
pub struct Outbox {
    letters: Timeline<Letter>,
    /// For each connection among them, when its last is due and how many it has.
    connections: HashMap<u32, (Instant, usize)>,
}

impl Outbox {
    pub fn deadline(&self) -> Option<Instant> {
        self.letters.deadline()
    }

    /// Gives `letter` back if it has nothing to wait for.
    fn keep(&mut self, letter: Letter, due: Option<Instant>) -> Option<Letter> {
        let ahead = letter.tid.and_then(|tid| self.connections.get(&tid));
        let count = ahead.map_or(0, |(_, count)| *count);
        let Some(due) = due.max(ahead.map(|(due, _)| *due)) else {
            return Some(letter);
        };
        if let Some(tid) = letter.tid {
            self.connections.insert(tid, (due, count + 1));
        }
        self.letters.add(due, letter);
        None
    }

    fn take_due(&mut self, now: Instant) -> Option<Letter> {
        let letter = self.letters.take_due(now)?;
        if let Some((tid, (due, count @ 2..))) = letter
            .tid
            .and_then(|tid| self.connections.remove_entry(&tid))
        {
            self.connections.insert(tid, (due, count - 1));
        }
        Some(letter)
    }
}

impl Offload<'_> {
    /// Sends a message to the driver, unless a test wants it kept back.
    pub fn tell(&mut self, tell: Tell, tid: Option<u32>, queue: u32, cpl: Vec<u8>) {
        self.meters.messages += 1;
        self.meters.replies += u64::from(tell.is_reply());
        let delivery = match tell {
            Tell::RxData => Delivery::Buffered(cpl),
            _ => Delivery::message(cpl),
        };
        if let Some(tell) = self.script.keeps(tell, tid) {
            return self.script.held.push(Held {
                tell,
                tid,
                queue,
                delivery,
            });
        }
        let delay = self.script.delay;
        let due = (tell.is_reply() && !delay.is_zero()).then(|| Instant::now() + delay);
        if let Some(letter) = self.outbox.keep(
            Letter {
                tid,
                queue,
                delivery,
            },
            due,
        ) {
            self.dispatch(letter);
        }
    }

    pub fn dispatch(&mut self, letter: Letter) {
        match &mut self.chaos {
            Some(chaos) => chaos.carry(letter, self.sge, self.tables),
            None => self.sge.deliver(letter.queue, letter.delivery),
        }
    }

    /// Sends the delayed replies and the forgeries that are due.
    pub fn send_due(&mut self, now: Instant) {
        while let Some(letter) = self.outbox.take_due(now) {
            self.dispatch(letter);
        }
        if let Some(chaos) = &mut self.chaos {
            chaos.tick(now, self.sge, self.tables);
        }
    }
}
