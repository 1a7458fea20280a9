// SPDX-License-Identifier: GPL-2.0

//! What lies behind the ports: Ethernet frames and reliable byte streams.
//!
//! The adapter decides what each arriving SYN means, and speaks MPA, DDP and RDMAP. A [`Network`]
//! only carries frames and bytes.

pub(crate) mod packet;
mod pipe;
pub(crate) mod switch;
mod unplugged;

use std::net::SocketAddr;
use std::sync::mpsc::SyncSender;
use std::time::Instant;

/// An Ethernet address.
pub type Mac = [u8; 6];

/// Names one stream. The adapter chooses it, and never uses it again.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct StreamId(pub u64);

impl StreamId {
    /// A sequence number that looks random, and is the same in every run.
    pub(crate) fn initial_sequence(self) -> u32 {
        (self.0 as u32).wrapping_mul(0x9e37_79b9)
    }
}

/// The two ends of a connection, as the adapter sees them.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Tuple {
    pub local: SocketAddr,
    pub peer: SocketAddr,
}

impl Tuple {
    /// The same connection as the peer sees it.
    pub fn reversed(self) -> Self {
        Self {
            local: self.peer,
            peer: self.local,
        }
    }
}

/// How a stream's segments leave, as the driver has set it up.
#[derive(Clone, Copy, Debug)]
pub struct Route {
    pub port: u8,
    pub source: Mac,
    pub next_hop: Mac,
    /// The whole tag control word, if segments are tagged.
    pub vlan: Option<u16>,
    pub tos: u8,
    /// The largest IP packet.
    pub mtu: u16,
}

/// Something that a network reports.
#[derive(Debug, Eq, PartialEq)]
pub enum Event {
    /// A frame that belongs to no stream, with its VLAN tag if it has one. This is how a SYN
    /// arrives.
    Frame { port: u8, frame: Vec<u8> },
    /// The handshake is complete, on either side.
    Established(StreamId),
    /// The next bytes from the peer. The adapter takes all that it is given.
    Data(StreamId, Vec<u8>),
    /// The peer has sent its last byte.
    PeerClosed(StreamId),
    /// The peer has acknowledged our FIN.
    CloseAcked(StreamId),
    /// The peer has refused or reset the stream.
    Reset(StreamId),
    /// The peer has stopped answering.
    TimedOut(StreamId),
    /// [`Network::backlog`] has shrunk. The adapter then sends more, if it has been waiting.
    Drained(StreamId),
}

impl Event {
    /// The stream that it is about.
    pub(crate) fn stream(&self) -> Option<StreamId> {
        match *self {
            Self::Frame { .. } => None,
            Self::Established(id)
            | Self::Data(id, _)
            | Self::PeerClosed(id)
            | Self::CloseAcked(id)
            | Self::Reset(id)
            | Self::TimedOut(id)
            | Self::Drained(id) => Some(id),
        }
    }
}

/// Carries the adapter's traffic. No method blocks, and an unknown stream is ignored.
pub trait Network: Send {
    /// Sends a finished frame of the NIC: checksums, segmentation and tagging are done.
    fn transmit(&mut self, port: u8, frame: &[u8]);

    /// Opens a stream. `Established`, `Reset` or `TimedOut` follows.
    fn connect(&mut self, id: StreamId, tuple: Tuple, route: Route);

    /// Answers `syn`, a frame that this network has delivered. The same events follow.
    fn accept(&mut self, id: StreamId, tuple: Tuple, route: Route, syn: &[u8]);

    /// Answers `syn` with a reset.
    fn refuse(&mut self, tuple: Tuple, syn: &[u8]);

    /// Sends the stream's later segments, retransmissions included, as `route` says.
    fn reroute(&mut self, id: StreamId, route: Route);

    /// While the link is down, every frame is lost in both directions.
    fn set_link(&mut self, up: bool);

    /// Queues all of `bytes`: an MPA start-up frame, or one whole FPDU.
    fn send(&mut self, id: StreamId, bytes: &[u8]);

    /// How many queued bytes the peer has yet to acknowledge.
    fn backlog(&self, id: StreamId) -> usize;

    /// Sends a FIN after the queued bytes.
    fn close(&mut self, id: StreamId);

    /// Forgets the stream, which reports nothing more. With `reset`, sends what can be sent at
    /// once, then a reset. The adapter ends every stream with this call.
    fn release(&mut self, id: StreamId, reset: bool);

    /// Does what is due, and returns the next event. The adapter calls it until it has none: after
    /// any of the calls above, after a wake-up, and at the deadline.
    fn poll(&mut self, now: Instant) -> Option<Event>;

    /// When `poll` next has work even if nothing arrives.
    fn deadline(&mut self) -> Option<Instant>;
}

/// Lets a network's own thread ask for a call of [`Network::poll`].
#[derive(Clone)]
pub struct Waker(SyncSender<()>);

impl Waker {
    /// Wakes whoever receives from the other end of `sender`.
    pub fn new(sender: SyncSender<()>) -> Self {
        Self(sender)
    }

    /// Never blocks.
    pub fn wake(&self) {
        // A full channel already holds a wake-up.
        let _ = self.0.try_send(());
    }
}
