// SPDX-License-Identifier: GPL-2.0

//! The scatter-gather engine: the rings in memory, and the interrupts.

mod egress;
mod ingress;
mod packing;
mod vectors;

use std::collections::BTreeMap;
use std::time::Instant;

use t4msg::Queue;

pub use self::egress::{Egress, Kind, Location, SLOT};
pub use self::ingress::{Delivery, Ingress, Role, Target, Urgency};
use self::packing::Packing;
pub use self::vectors::Vectors;
use crate::bytes::Fields;
use crate::choices::Choices;
use crate::log::Log;
use crate::memory::Memory;
use crate::profile::{CORE_CLOCK_KHZ, Config, NIC_QUEUES};
use crate::rules::{Result, require, violation};

/// The lowest ids handed out. They differ and are not 0, to catch a driver that mixes them up.
const FIRST_INGRESS: u32 = 9;
const FIRST_EGRESS: u32 = 67;

/// How many Ethernet frames may wait for room in a queue.
const FRAME_BACKLOG: usize = 1024;

pub struct Sge {
    pub memory: Memory,
    pub vectors: Vectors,
    pub egress: BTreeMap<u32, Egress>,
    pub ingress: BTreeMap<u32, Ingress>,
    pub log: Log,
    pub packing: Packing,
    /// These are here because every part that depends on one has the SGE at hand.
    pub choices: Choices,
    /// No ring is read or written, and doorbells are lost.
    pub halted: bool,
    /// The size of a free-list buffer: one of the host's pages.
    buffer_size: usize,
    /// The slots that the status page takes at the end of an egress queue.
    status_slots: u32,
    started: Instant,
}

impl Sge {
    pub fn new(log: Log, config: &Config) -> Self {
        Self {
            memory: Memory::new(config.sizes),
            vectors: Vectors::default(),
            egress: BTreeMap::new(),
            ingress: BTreeMap::new(),
            log,
            packing: Packing::new(config.profile),
            choices: Choices::default(),
            halted: true,
            buffer_size: config.page_size,
            status_slots: (config.status_page / SLOT) as u32,
            started: Instant::now(),
        }
    }

    /// Ticks of the core clock.
    pub fn timestamp(&self) -> u64 {
        (self.started.elapsed().as_nanos() * u128::from(CORE_CLOCK_KHZ) / 1_000_000) as u64
    }

    /// Makes an egress queue. `size` counts the status page, as the driver's commands do.
    pub fn new_egress(
        &self,
        kind: Kind,
        base: Location,
        size: u16,
        updates: u32,
    ) -> Result<Egress> {
        Egress::new(kind, base, size.into(), self.status_slots, updates)
    }

    /// Gives a queue of the NIC driver the lowest free id.
    pub fn add_egress(&mut self, queue: Egress) -> Option<u32> {
        let id = (FIRST_EGRESS..NIC_QUEUES.end).find(|id| !self.egress.contains_key(id))?;
        self.egress.insert(id, queue);
        Some(id)
    }

    /// Gives a queue of the NIC driver the lowest free id.
    pub fn add_ingress(&mut self, queue: Ingress) -> Option<u32> {
        let id = (FIRST_INGRESS..NIC_QUEUES.end).find(|id| !self.ingress.contains_key(id))?;
        self.ingress.insert(id, queue);
        Some(id)
    }

    pub fn egress_mut(&mut self, id: u32) -> Result<&mut Egress> {
        let queue = self.egress.get_mut(&id);
        queue.ok_or_else(|| violation!(Queue, "there is no egress queue {id}"))
    }

    pub fn ingress_mut(&mut self, id: u32) -> Result<&mut Ingress> {
        let queue = self.ingress.get_mut(&id);
        queue.ok_or_else(|| violation!(Queue, "there is no ingress queue {id}"))
    }

    /// The lowest ingress queue that has `role` and a free list.
    pub fn first_with_buffers(&self, role: Role) -> Option<u32> {
        let mut queues = self.ingress.iter();
        let found = queues.find(|(_, queue)| queue.role == role && queue.free_list.is_some());
        found.map(|(id, _)| *id)
    }

    /// Checks that a connection's messages can go to queue `id`.
    pub fn offload_queue(&mut self, id: u32) -> Result<u32> {
        let queue = self.ingress_mut(id)?;
        let fit = queue.role == Role::Offload && queue.free_list.is_some();
        require!(
            fit,
            Queue,
            "ingress queue {id} cannot take a connection's messages"
        );
        Ok(id)
    }

    /// Takes the next work request from a queue, once the doorbell has covered all of it.
    pub fn fetch(&mut self, id: u32) -> Result<Option<Vec<u8>>> {
        match self.egress.get_mut(&id).filter(|_| !self.halted) {
            Some(queue) => queue.fetch(id, &self.memory),
            None => Ok(None),
        }
    }

    /// Sends a CPL, in the entry itself if it fits.
    pub fn post(&mut self, id: u32, cpl: Vec<u8>) {
        self.deliver(id, Delivery::message(cpl));
    }

    /// Traces and sends anything but an ordinary frame.
    pub fn deliver(&mut self, id: u32, delivery: Delivery) {
        self.log.record(Queue::Ingress(id), &delivery.traced());
        let delivery = match self.ingress.get(&id) {
            Some(queue) => self.packing.pack(queue, delivery),
            None => delivery,
        };
        self.enqueue(id, delivery);
    }

    /// Sends an Ethernet frame, or drops it if the driver is far behind.
    pub fn deliver_frame(&mut self, id: u32, delivery: Delivery) {
        if self
            .ingress
            .get(&id)
            .is_some_and(|queue| queue.waiting.len() < FRAME_BACKLOG)
        {
            self.enqueue(id, delivery);
        }
    }

    fn enqueue(&mut self, id: u32, delivery: Delivery) {
        // The driver may free a queue while a message for it is still delayed.
        let Some(queue) = self.ingress.get_mut(&id) else {
            return self
                .log
                .note(&format!("dropped: ingress queue {id} is gone"));
        };
        queue.waiting.push_back(delivery);
        self.flush(id);
    }

    /// Writes a queue's waiting messages, until it runs out of entries or free-list buffers.
    pub fn flush(&mut self, id: u32) {
        let now = self.timestamp();
        let Some(queue) = self.ingress.get_mut(&id).filter(|_| !self.halted) else {
            return;
        };
        let free_list = queue.free_list.and_then(|id| self.egress.get_mut(&id));
        self.log
            .check(queue.flush(free_list, self.buffer_size, &self.memory, now));
        self.interrupt(id);
    }

    /// Writes a CQE. A full queue is overrun, which its consumer can tell, unless the choice is to
    /// wait for room.
    pub fn complete(&mut self, id: u32, cqe: &[u8], urgency: Urgency) -> Result {
        let waits = self.choices.waits_for_cq_room;
        match self.ingress.get_mut(&id) {
            Some(queue) if waits && queue.is_full() || !queue.waiting_cqes.is_empty() => {
                queue.waiting_cqes.push_back((cqe.to_vec(), urgency));
                Ok(())
            }
            _ => self.complete_now(id, cqe, urgency),
        }
    }

    fn complete_now(&mut self, id: u32, cqe: &[u8], urgency: Urgency) -> Result {
        let entry = self.write_cqe(id, cqe, urgency)?;
        self.log.record(Queue::Completion(id), &entry);
        self.interrupt(id);
        Ok(())
    }

    /// Overruns a completion queue with two laps of copies of `cqe`.
    ///
    /// The first lap only advances pidx. If its CQEs were written, a fast consumer might poll them
    /// in time, and there would be no overrun.
    pub fn overrun(&mut self, id: u32, cqe: &[u8]) -> Result {
        for _ in 0..self.ingress_mut(id)?.skip_lap() {
            self.write_cqe(id, cqe, Urgency::Solicited)?;
        }
        self.interrupt(id);
        Ok(())
    }

    fn write_cqe(&mut self, id: u32, cqe: &[u8], urgency: Urgency) -> Result<Vec<u8>> {
        let now = self.timestamp();
        match self.ingress.get_mut(&id) {
            Some(queue) if queue.role == Role::Completion => {
                queue.complete(cqe, urgency, &self.memory, now)
            }
            _ => Err(violation!(
                Queue,
                "QP {} has lost its CQ {id}",
                cqe.be32(0) >> 12
            )),
        }
    }

    /// Takes a write to a GTS register, which returns entries and may arm the queue.
    pub fn go_to_sleep(&mut self, id: u32, value: u32) -> Result {
        let new_only = self.choices.arms_for_new_only;
        self.ingress_mut(id)?.go_to_sleep(id, value, new_only)?;
        while !self.halted {
            let Some((cqe, urgency)) = self.ingress_mut(id)?.take_waiting_cqe() else {
                break;
            };
            self.complete_now(id, &cqe, urgency)?;
        }
        self.flush(id);
        Ok(())
    }

    fn interrupt(&mut self, id: u32) {
        match self.ingress.get_mut(&id).and_then(Ingress::take_interrupt) {
            Some(Target::Vector(vector)) => self.vectors.raise(vector),
            Some(Target::Queue(parent)) => self.enqueue(parent, Delivery::Notification(id)),
            None => {}
        }
    }
}
