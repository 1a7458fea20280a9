// SPDX-License-Identifier: GPL-2.0

//! A faulty adapter: it loses, delays, repeats and garbles what it tells the RDMA driver.
//!
//! Every true message arrives in the end, at the latest when the chaos is switched off. All else
//! that is sent is a *forgery*, and has passed the [`screen`]. The driver may believe a forgery,
//! so the offload engine forgives the requests that follow from one.

mod bulk;
mod dice;
mod garble;
mod names;
mod screen;
mod volley;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use self::bulk::Bulk;
use self::dice::Dice;
use self::screen::Spared;
pub use self::volley::{Shot, Volley};
use crate::script::kinds;
use crate::sge::{Delivery, Sge};
use crate::tables::Tables;
use crate::timeline::Timeline;

kinds! {
    /// What can happen to a message.
    Fault {
        Dropped = "dropped",
        Delayed = "delayed",
        Reordered = "reordered",
        Repeated = "repeated",
        Truncated = "truncated",
        WrongId = "wrong-id",
        WrongCookie = "wrong-cookie",
        WrongOpcode = "wrong-opcode",
        WrongIndex = "wrong-index",
        Aimed = "aimed",
    }
}

/// What can happen to a true message.
const UPSETS: [Fault; 9] = [
    Fault::Dropped,
    Fault::Delayed,
    Fault::Reordered,
    Fault::Repeated,
    Fault::Truncated,
    Fault::WrongId,
    Fault::WrongCookie,
    Fault::WrongOpcode,
    Fault::WrongIndex,
];

/// A connection has about six messages. Bulk forgeries skip it for a random number of messages
/// below this, so that they meet connections in every state and most connections complete.
const GRACE: u32 = 24;

#[derive(Clone, Copy)]
pub struct Settings {
    pub seed: u64,
    /// One true message in this many gets a fault.
    pub one_in: u32,
    /// How many further messages to forge, and the most of them in a second.
    pub bulk: u64,
    pub rate: u32,
}

/// A message, and where it goes.
#[derive(Clone)]
pub struct Letter {
    /// The connection that it belongs to.
    pub tid: Option<u32>,
    pub queue: u32,
    pub delivery: Delivery,
}

/// A message that is delivered after a delay.
enum Late {
    True(Letter),
    Repeat(Letter),
}

pub struct Chaos {
    /// False after `chaos off`. No more faults are made, but requests that earlier forgeries have
    /// caused are still forgiven.
    raging: bool,
    one_in: u32,
    dice: Dice,
    spared: Spared,
    bulk: Bulk,
    volley: Option<Volley>,
    /// For each TID, how many more true messages it gets before bulk forgeries may name it.
    grace: BTreeMap<u32, u32>,
    dropped: Vec<Letter>,
    late: Timeline<Late>,
    /// A reordered message, which is delivered after the next one.
    overtaken: Option<Letter>,
    pub faults: BTreeMap<Fault, u64>,
    /// Forgeries that named something which the adapter held at the time.
    pub hits: u64,
    /// Requests that broke a rule, and were forgiven.
    pub excused: u64,
    /// What [`crate::rdma::Rdma::misnumbered`] was at the start.
    pub misnumbered_before: u64,
}

impl Chaos {
    pub fn new(settings: Settings, sge: &Sge, tables: &mut Tables, misnumbered: u64) -> Self {
        Self {
            raging: true,
            one_in: settings.one_in,
            dice: Dice::new(settings.seed),
            spared: Spared::new(sge, tables),
            bulk: Bulk::new(settings),
            volley: None,
            grace: BTreeMap::new(),
            dropped: Vec::new(),
            late: Timeline::default(),
            overtaken: None,
            faults: BTreeMap::new(),
            hits: 0,
            excused: 0,
            misnumbered_before: misnumbered,
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        let bulk = self.bulk.deadline().filter(|_| self.raging);
        [self.late.deadline(), bulk, self.volley_deadline()]
            .into_iter()
            .flatten()
            .min()
    }

    fn count(&mut self, fault: Fault) {
        *self.faults.entry(fault).or_default() += 1;
    }

    pub fn spares(&self, tid: u32) -> bool {
        self.spared.has_tid(tid)
    }

    /// Notes that the driver has released a TID.
    pub fn forget(&mut self, tid: u32) {
        self.grace.remove(&tid);
    }

    /// Delivers a true message to the driver, or gives it a fault and delivers it later.
    pub fn carry(&mut self, letter: Letter, sge: &mut Sge, tables: &mut Tables) {
        if !self.raging || letter.tid.is_some_and(|tid| self.spared.has_tid(tid)) {
            return sge.deliver(letter.queue, letter.delivery);
        }
        self.bulk.remember(&letter, &mut self.dice);
        if let Some(tid) = letter.tid {
            let grace = self
                .grace
                .entry(tid)
                .or_insert_with(|| self.dice.below(GRACE));
            *grace = grace.saturating_sub(1);
        }
        let overtaken = self.overtaken.take();
        if self.dice.one_in(self.one_in) {
            self.upset(letter, overtaken.is_some(), sge, tables);
        } else {
            sge.deliver(letter.queue, letter.delivery);
        }
        if let Some(letter) = overtaken {
            self.count(Fault::Reordered);
            sge.deliver(letter.queue, letter.delivery);
        }
    }

    fn upset(&mut self, letter: Letter, overtakes: bool, sge: &mut Sge, tables: &mut Tables) {
        let fault = self.dice.pick(&UPSETS);
        let longest = if self.dice.one_in(8) { 5000 } else { 100 };
        let due = Instant::now() + Duration::from_millis(self.dice.below(longest).into());
        match fault {
            _ if overtakes => sge.deliver(letter.queue, letter.delivery),
            Fault::Dropped => {
                self.count(fault);
                self.dropped.push(letter);
            }
            Fault::Delayed => {
                self.count(fault);
                self.late.add(due, Late::True(letter));
            }
            Fault::Reordered => self.overtaken = Some(letter),
            Fault::Repeated => {
                sge.deliver(letter.queue, letter.delivery.clone());
                self.late.add(due, Late::Repeat(letter));
            }
            // Send the garbled copy before the true message, while the driver still expects one.
            _ => {
                if let Some(forgery) = self.garble(fault, &letter, tables) {
                    self.forge(fault, forgery, false, sge, tables);
                }
                self.late.add(due, Late::True(letter));
            }
        }
    }

    /// Sends the delayed messages and the forgeries that are due.
    pub fn tick(&mut self, now: Instant, sge: &mut Sge, tables: &mut Tables) {
        while let Some(late) = self.late.take_due(now) {
            match late {
                Late::True(letter) => sge.deliver(letter.queue, letter.delivery),
                Late::Repeat(letter) => _ = self.forge(Fault::Repeated, letter, false, sge, tables),
            }
        }
        if self.raging {
            self.fire(now, sge, tables);
            self.forge_in_bulk(now, sge, tables);
        }
    }

    /// Stops making faults, and delivers every true message that was dropped or delayed.
    pub fn calm_down(&mut self, sge: &mut Sge) {
        self.raging = false;
        self.volley = None;
        let late = self.late.take_all().filter_map(|late| match late {
            Late::True(letter) => Some(letter),
            Late::Repeat(_) => None,
        });
        let owed = self.dropped.drain(..).chain(late);
        for letter in owed.chain(self.overtaken.take()) {
            sge.deliver(letter.queue, letter.delivery);
        }
    }
}
