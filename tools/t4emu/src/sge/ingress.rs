// SPDX-License-Identifier: GPL-2.0

//! Rings that the adapter fills: messages, notifications and completions.

use std::collections::VecDeque;
use std::sync::atomic::{Ordering, fence};

use super::Egress;
use crate::bytes::{Builder, Fields, bit, bits, put};
use crate::memory::Memory;
use crate::rules::{Result, require, violation};

/// The bytes before a frame in its buffer.
const PACKET_SHIFT: usize = 2;
/// The room for a CPL in an entry.
pub(super) const INLINE: usize = 40;
const ENTRY: usize = 64;
const RSS_HEADER: usize = 8;

const NEW_BUFFER: u32 = 1 << 31;
const OVERFLOW: u64 = 1 << 62;
const TIMESTAMP: u64 = (1 << 60) - 1;
/// In the second byte of the RSS header: a filter has matched, and the hash is its id.
const FILTER_HIT: u8 = 0x0c;

// The types of entry.
const IN_BUFFER: u64 = 0;
const IN_ENTRY: u64 = 1;
const NOTIFICATION: u64 = 2;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Role {
    /// The firmware's event queue.
    Events,
    Nic,
    Offload,
    Completion,
}

/// Where an armed queue reports a new entry.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    Vector(u32),
    Queue(u32),
}

/// Decides whether a new entry interrupts, given how the queue was armed.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Urgency {
    Quiet,
    Normal,
    Solicited,
}

/// Something on its way to an ingress queue.
#[derive(Clone)]
pub enum Delivery {
    Inline(Vec<u8>),
    /// A CPL that goes into a buffer, with its payload.
    Buffered(Vec<u8>),
    /// A CPL in the entry, and a frame in a buffer.
    Frame {
        cpl: Vec<u8>,
        frame: Vec<u8>,
        filter: Option<u32>,
    },
    /// The queue with this id has a new entry.
    Notification(u32),
}

impl Delivery {
    pub fn message(cpl: Vec<u8>) -> Self {
        if cpl.len() <= INLINE {
            Self::Inline(cpl)
        } else {
            Self::Buffered(cpl)
        }
    }

    /// A message given byte for byte to `t4ctl send`: an RSS header and a CPL, and perhaps a
    /// frame's whole buffer.
    pub fn forged(entry: &[u8], buffer: Option<&[u8]>) -> Self {
        let cpl = entry.tail(RSS_HEADER).to_vec();
        let Some(buffer) = buffer else {
            return Self::message(cpl);
        };
        let filter = (entry.byte(1) & FILTER_HIT == FILTER_HIT).then(|| entry.be32(4));
        Self::Frame {
            cpl,
            frame: buffer.tail(PACKET_SHIFT).to_vec(),
            filter,
        }
    }

    pub(super) fn traced(&self) -> Vec<u8> {
        match self {
            Self::Inline(cpl) | Self::Buffered(cpl) => cpl.clone(),
            Self::Frame { cpl, frame, .. } => [cpl.as_slice(), frame].concat(),
            Self::Notification(_) => Vec::new(),
        }
    }

    fn buffered_len(&self) -> usize {
        match self {
            Self::Buffered(cpl) => cpl.len(),
            Self::Frame { frame, .. } => PACKET_SHIFT + frame.len(),
            Self::Inline(_) | Self::Notification(_) => 0,
        }
    }

    /// The entry's type, all of the entry but its last word, and what goes into buffers.
    fn encode(self) -> (u64, Vec<u8>, Vec<u8>) {
        let length = NEW_BUFFER | self.buffered_len() as u32;
        let entry = |opcode: u8, filter: Option<u32>, cpl: &[u8], word: u32| {
            let rss = Builder::new()
                .byte(opcode)
                .byte(filter.map_or(0, |_| FILTER_HIT));
            let rss = rss.be16(0).be32(filter.unwrap_or(0));
            rss.bytes(&cpl.array::<INLINE>(0))
                .be32(0)
                .be32(word)
                .finish()
        };
        match self {
            Self::Inline(cpl) => (IN_ENTRY, entry(cpl.byte(0), None, &cpl, 0), Vec::new()),
            Self::Buffered(cpl) => (IN_BUFFER, entry(cpl.byte(0), None, &[], length), cpl),
            Self::Frame { cpl, frame, filter } => {
                let padded = [&[0; PACKET_SHIFT][..], &frame].concat();
                (IN_BUFFER, entry(cpl.byte(0), filter, &cpl, length), padded)
            }
            Self::Notification(id) => (NOTIFICATION, entry(0, None, &[], id), Vec::new()),
        }
    }
}

pub struct Ingress {
    pub role: Role,
    pub free_list: Option<u32>,
    pub(super) waiting: VecDeque<Delivery>,
    /// The CQEs that wait for room, oldest first.
    pub(super) waiting_cqes: VecDeque<(Vec<u8>, Urgency)>,
    target: Target,
    base: u64,
    entry_size: usize,
    entries: u64,
    // These five count entries since the queue was made.
    written: u64,
    returned: u64,
    last_normal: u64,
    last_solicited: u64,
    /// The entries up to here do not interrupt, even if the driver has not returned them.
    ignored: u64,
    /// The least urgency that interrupts.
    armed: Option<Urgency>,
}

impl Ingress {
    /// `size` counts the status entry, and an entry has `16 << size_code` bytes.
    pub fn new(role: Role, base: u64, size: u16, size_code: u32, target: Target) -> Result<Self> {
        let entry_size = 16 << size_code;
        let known = entry_size == ENTRY || role == Role::Completion && entry_size == ENTRY / 2;
        require!(
            known,
            Malformed,
            "an ingress queue has entries of {entry_size} bytes"
        );
        require!(
            size > 0 && size % 16 == 0,
            Malformed,
            "an ingress queue has {size} entries"
        );
        require!(
            base % ENTRY as u64 == 0,
            Malformed,
            "an ingress queue is at {base:#x}"
        );
        Ok(Self {
            role,
            free_list: None,
            waiting: VecDeque::new(),
            waiting_cqes: VecDeque::new(),
            target,
            base,
            entry_size,
            entries: u64::from(size) - 1,
            written: 0,
            returned: 0,
            last_normal: 0,
            last_solicited: 0,
            ignored: 0,
            armed: None,
        })
    }

    /// How many entries the driver has yet to take and return.
    pub fn backlog(&self) -> u64 {
        self.waiting.len() as u64 + self.written - self.returned
    }

    /// Whether there is nothing waiting, and the ring is less than half full.
    pub fn is_keeping_up(&self) -> bool {
        self.waiting.is_empty() && self.written - self.returned < self.entries / 2
    }

    pub(super) fn is_full(&self) -> bool {
        self.written - self.returned >= self.entries - 1
    }

    /// Writes an entry, and returns its last word. That word has the generation bit, so it is
    /// written last.
    fn write(&mut self, body: &[u8], last: u64, urgency: Urgency, memory: &Memory) -> Result<u64> {
        let offset = self.written % self.entries * self.entry_size as u64;
        let address = self.base.saturating_add(offset);
        let last = last | (!(self.written / self.entries) << 63);
        memory.host.write(address, body)?;
        fence(Ordering::Release);
        memory
            .host
            .write(address + body.len() as u64, &last.to_be_bytes())?;

        self.written += 1;
        if urgency >= Urgency::Normal {
            self.last_normal = self.written;
        }
        if urgency == Urgency::Solicited {
            self.last_solicited = self.written;
        }
        Ok(last)
    }

    pub(super) fn flush(
        &mut self,
        mut list: Option<&mut Egress>,
        buffer_size: usize,
        memory: &Memory,
        now: u64,
    ) -> Result {
        while !self.is_full() {
            let Some(delivery) = self.waiting.pop_front() else {
                break;
            };
            let needed = delivery.buffered_len().div_ceil(buffer_size);
            if list.as_ref().is_some_and(|list| list.buffers() < needed) {
                self.waiting.push_front(delivery);
                break;
            }
            let (kind, body, payload) = delivery.encode();
            for piece in payload.chunks(buffer_size) {
                let missing = || violation!(Queue, "a payload is for a queue with no free list");
                let buffer = list.as_mut().ok_or_else(missing)?.take_buffer(memory)?;
                memory.host.write(buffer, piece)?;
            }
            self.write(
                &body,
                (kind << 60) | now & TIMESTAMP,
                Urgency::Normal,
                memory,
            )?;
        }
        Ok(())
    }

    /// Counts every entry as written once more, and returns how many there are.
    pub(super) fn skip_lap(&mut self) -> u64 {
        self.written += self.entries;
        self.entries
    }

    /// Writes a CQE, and returns it as written.
    pub(super) fn complete(
        &mut self,
        cqe: &[u8],
        urgency: Urgency,
        memory: &Memory,
        now: u64,
    ) -> Result<Vec<u8>> {
        let mut entry = vec![0; self.entry_size - 8];
        put(&mut entry, 0, cqe);
        let overflow = if self.is_full() { OVERFLOW } else { 0 };
        let last = self.write(&entry, overflow | now & TIMESTAMP, urgency, memory)?;
        entry.extend(last.to_be_bytes());
        Ok(entry)
    }

    /// The oldest waiting CQE, if there is room for it now.
    pub(super) fn take_waiting_cqe(&mut self) -> Option<(Vec<u8>, Urgency)> {
        if self.is_full() {
            return None;
        }
        self.waiting_cqes.pop_front()
    }

    /// With `new_only`, a CQ that is armed ignores the CQEs that it holds already.
    pub(super) fn go_to_sleep(&mut self, id: u32, value: u32, new_only: bool) -> Result {
        const CREDIT_ONLY: u32 = 7;
        let count = u64::from(bits(value, 0, 12));
        let held = self.written - self.returned;
        require!(
            count <= held,
            Credits,
            "GTS returns {count} entries to ingress queue {id}, but the driver has only {held}"
        );
        self.returned += count;

        if bits(value, 13, 3) != CREDIT_ONLY {
            let solicited = self.role == Role::Completion && bit(value, 12);
            let least = if solicited {
                Urgency::Solicited
            } else {
                Urgency::Normal
            };
            self.armed = Some(self.armed.map_or(least, |armed| armed.min(least)));
            if new_only && self.role == Role::Completion {
                self.ignored = self.written;
            }
        }
        Ok(())
    }

    /// Disarms the queue if it is due to interrupt.
    ///
    /// Usually any entry beyond cidx counts, not only a new one: the GTS write that arms the queue
    /// is posted, so it can arrive after an entry that the driver has not seen.
    pub(super) fn take_interrupt(&mut self) -> Option<Target> {
        let last = match self.armed? {
            Urgency::Solicited => self.last_solicited,
            Urgency::Normal | Urgency::Quiet => self.last_normal,
        };
        (last > self.returned.max(self.ignored)).then(|| {
            self.armed = None;
            self.target
        })
    }
}
