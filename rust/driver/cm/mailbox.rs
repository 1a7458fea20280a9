// SPDX-License-Identifier: GPL-2.0

//! What has happened to an endpoint and has yet to be handled. Posting never allocates.

use super::{
    listener::Slot,
    resources::{Query, Tid},
};
use core::mem;
use iwarp::{
    endpoint::Tcb,
    mpa::{Terminate, MAX_FRAME},
    open::Status,
};
use kernel::prelude::*;
use t4::cpl::inbound::Handshake;

/// An event that brings something to own. An endpoint can expect only one at a time.
///
/// It must not be dropped with the mailbox locked, because that turns interrupts off.
pub(super) enum Arrival {
    Syn(Tid, Slot),
    FilteredSyn(Query, Slot),
    QueryAnswered(Result<Tid, u8>),
    Opened(Tid, Handshake),
}

/// Any other event from the adapter.
#[derive(Clone, Copy)]
pub(super) enum Note {
    OpenFailed(Status),
    FirmwareRefused(u8),
    Accepted(Handshake),
    /// This many bytes of the stream.
    Data(u32),
    Sent,
    /// The answer to the request to enter or leave RDMA mode.
    Firmware(Result),
    PeerTerminated(Terminate),
    PeerClosed,
    CloseAcknowledged,
    PeerAborted(Status, u32),
    AbortAcknowledged(u32),
    Tcb(Tcb),
    Unresolved,
    AbortUnresolved,
}

/// A wish of the QP, which is never lost, however full the mailbox.
#[derive(Clone, Copy)]
pub(super) enum Signal {
    Close,
    Terminate(Terminate),
    Abort,
}

/// The request whose answer the adapter owes.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Expecting {
    #[default]
    Nothing,
    Open,
    FirmwareOpen,
    Query,
}

pub(super) enum Mail {
    Arrival(Arrival),
    Signal(Signal),
    Note(Note),
}

/// From this many waiting notes on, there is room only for one of each kind, and a piece of the
/// stream joins the one before it.
const SEPARATE_NOTES: usize = 7;
/// Those, and one of every other kind of [`Note`].
const NOTES: usize = SEPARATE_NOTES + 13;

/// One byte more than a frame can have, which is enough to tell that there were too many.
pub(super) const STREAM: usize = MAX_FRAME + 1;

pub(super) struct Mailbox {
    pub(super) expecting: Expecting,
    /// Someone will look here before it leaves the endpoint, so new mail needs no worker.
    pub(super) attended: bool,
    arrival: Option<Arrival>,
    /// The first of a close and a Terminate, which exclude each other.
    ending: Option<Signal>,
    abort: bool,
    /// The first `posted` are waiting, oldest first.
    notes: [Note; NOTES],
    posted: usize,
    /// The start of the TCP stream, of which `taken..received` has not been handled.
    stream: [u8; STREAM],
    received: usize,
    taken: usize,
}

impl Mailbox {
    pub(super) fn new() -> Self {
        Self {
            expecting: Expecting::Nothing,
            attended: false,
            arrival: None,
            ending: None,
            abort: false,
            notes: [Note::Sent; NOTES],
            posted: 0,
            stream: [0; STREAM],
            received: 0,
            taken: 0,
        }
    }

    /// Forgets what is left from an earlier TCP connection, ahead of an open.
    pub(super) fn restart(&mut self, expecting: Expecting) {
        self.expecting = expecting;
        self.posted = 0;
        (self.received, self.taken) = (0, 0);
    }

    /// Gives `arrival` back if another is waiting.
    pub(super) fn arrive(&mut self, arrival: Arrival) -> Option<Arrival> {
        if self.arrival.is_some() {
            return Some(arrival);
        }
        self.arrival.replace(arrival)
    }

    pub(super) fn signal(&mut self, signal: Signal) {
        match signal {
            Signal::Abort => self.abort = true,
            ending => _ = self.ending.get_or_insert(ending),
        }
    }

    /// The waiting note that `note` would repeat, if so many are waiting that it must not.
    fn twin(&mut self, note: &Note) -> Option<&mut Note> {
        let crowded = self.posted >= SEPARATE_NOTES;
        let waiting = self.notes.get_mut(..self.posted).filter(|_| crowded)?;
        let same = |other: &&mut Note| mem::discriminant(&**other) == mem::discriminant(note);
        waiting.iter_mut().rfind(same)
    }

    /// Returns `false` for a note that repeats a waiting one, if there are many. So an adapter
    /// that repeats itself cannot crowd out the one answer that would end a quarantine.
    pub(super) fn post(&mut self, note: Note) -> bool {
        let repeats = self.twin(&note).is_some();
        let Some(place) = self.notes.get_mut(self.posted).filter(|_| !repeats) else {
            return false;
        };
        *place = note;
        self.posted = self.posted.wrapping_add(1);
        true
    }

    /// Posts `len` bytes of the stream, which start with `bytes`.
    pub(super) fn post_data(&mut self, bytes: &[u8], len: u32) -> bool {
        if let Some(Note::Data(earlier)) = self.twin(&Note::Data(len)) {
            *earlier = earlier.saturating_add(len);
        } else if !self.post(Note::Data(len)) {
            return false;
        }
        let room = self.stream.get_mut(self.received..).unwrap_or_default();
        self.received = self.received.saturating_add(copy(room, bytes));
        true
    }

    /// Takes the bytes of a [`Note::Data`], as far as they were kept.
    pub(super) fn take_data<'a>(&mut self, len: u32, out: &'a mut [u8; STREAM]) -> &'a [u8] {
        let end = self.received.min(self.taken.saturating_add(len as usize));
        let start = mem::replace(&mut self.taken, end);
        let copied = copy(out, self.stream.get(start..end).unwrap_or_default());
        out.get(..copied).unwrap_or_default()
    }

    /// Takes the next event. An arrival precedes the notes about its TID, and the QP's signals
    /// come early because it has already acted on them.
    pub(super) fn take(&mut self) -> Option<Mail> {
        if let Some(arrival) = self.arrival.take() {
            return Some(Mail::Arrival(arrival));
        }
        if let Some(signal) = self.ending.take() {
            return Some(Mail::Signal(signal));
        }
        if mem::take(&mut self.abort) {
            return Some(Mail::Signal(Signal::Abort));
        }
        let waiting = self.notes.get_mut(..self.posted)?;
        let note = *waiting.first()?;
        if waiting.len() > 1 {
            waiting.copy_within(1.., 0);
        }
        self.posted = self.posted.wrapping_sub(1);
        Some(Mail::Note(note))
    }
}

/// Copies as much as fits, and returns how much that was.
fn copy(to: &mut [u8], from: &[u8]) -> usize {
    let pairs = to.iter_mut().zip(from);
    let len = pairs.len();
    pairs.for_each(|(to, from)| *to = *from);
    len
}
