// SPDX-License-Identifier: GPL-2.0

//! What the adapter knows of one connection.

use std::collections::VecDeque;
use std::time::Instant;

use crate::bytes::{Fields, bit, bits};
use crate::net::Tuple;
use crate::net::packet::{self, Syn};
use crate::net::switch::{Link, Stream};
use crate::profile::{FLOW_CREDITS, MTUS};
use crate::rdma::Qp;
use crate::rules::{Result, require, violation};
use crate::script::{Ask, Request};

/// The driver's choices for a connection: its words `opt0` and `opt2`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options(pub u64, pub u32);

impl Options {
    pub fn queue(self) -> u32 {
        bits(self.1, 0, 10)
    }

    pub fn channel(self) -> u8 {
        bits(self.0, 2, 2) as u8
    }

    pub fn l2t_index(self) -> u32 {
        bits(self.0, 36, 12)
    }

    pub fn mtu_index(self) -> u32 {
        bits(self.0, 60, 4)
    }

    pub fn tos(self) -> u8 {
        (bits(self.0, 22, 6) << 2) as u8
    }

    /// The receive window is larger than the field for it, so the driver returns the rest later.
    pub fn window_is_capped(self) -> bool {
        bits(self.0, 12, 10) == 0x3ff
    }

    pub fn chooses_iss(self) -> bool {
        bit(self.1, 31) && bit(self.1, 18)
    }

    /// The options that the handshake is said to have agreed.
    pub fn agreed(self) -> u16 {
        const SCALING: u32 = 1 << 5;
        let scale = if bit(self.1, 28) {
            (bits(self.0, 50, 4) << 8) | SCALING
        } else {
            0
        };
        ((self.mtu_index() << 12) | scale) as u16
    }
}

/// A received SYN, and the network that it came from.
#[derive(Clone)]
pub struct Arrival {
    pub syn: Syn,
    pub link: Link,
}

pub enum State {
    /// The SYN has been sent. `cookie` holds the atid.
    Opening {
        cookie: u32,
        since: Instant,
    },
    /// The SYN waits for the driver's CPL_PASS_ACCEPT_RPL.
    Offered {
        stid: u32,
        arrival: Box<Arrival>,
    },
    /// The SYN has been answered.
    Accepting {
        stid: u32,
    },
    Established,
    /// Both sides have closed.
    Closed,
    /// An open has failed, or either side has aborted.
    Aborted,
}

/// The firmware's view of a connection, which FLOWC sets up.
#[derive(Clone, Copy)]
pub struct Flow {
    /// The egress queue that all of its requests must use.
    pub transmit: u32,
    /// The ingress queue for their replies.
    pub replies: u32,
    /// The FLOWC had no sequence numbers. Such a flow serves only to abort a passive handshake.
    pub short: bool,
}

/// How far a connection is with its close or abort.
#[derive(Default)]
pub struct Progress {
    /// An RDMA fini has taken effect.
    pub left_rdma: bool,
    pub fin_sent: bool,
    pub fin_acked: bool,
    pub fin_received: bool,
    pub driver_aborted: bool,
    /// CPL_ABORT_REQ_RSS has been sent, and the driver's CPL_ABORT_RPL has not come.
    pub reply_owed: bool,
    /// The TID has been released, and stays only until that CPL_ABORT_RPL comes.
    pub released: bool,
}

impl Progress {
    pub fn has_begun(&self) -> bool {
        self.fin_sent || self.fin_received
    }
}

/// The state that the adapter keeps for one TID.
pub struct Connection {
    pub tuple: Tuple,
    pub active: bool,
    /// The TID after its own cannot be used either.
    pub takes_two_tids: bool,
    pub qp: Option<Qp>,
    /// A request has named this TID, which proves that the driver knows of it.
    pub known: bool,
    pub state: State,
    pub options: Options,
    /// The ingress queue for its CPLs.
    pub queue: u32,
    pub stream: Option<Stream>,
    pub flow: Option<Flow>,
    pub first_sent: u32,
    pub first_received: u32,
    /// Bytes that have passed in streaming mode.
    pub sent: u32,
    pub received: u32,
    /// How many of those received the driver has given back to the window.
    pub window_returned: u32,
    /// When each of its events in [`super::Tables::in_flight`] is due.
    pub in_flight: VecDeque<Instant>,
    pub closing: Progress,
}

impl Connection {
    pub fn new(tuple: Tuple, state: State, queue: u32) -> Self {
        Self {
            tuple,
            active: matches!(state, State::Opening { .. }),
            takes_two_tids: false,
            qp: None,
            known: false,
            state,
            options: Options::default(),
            queue,
            stream: None,
            flow: None,
            first_sent: 0,
            first_received: 0,
            sent: 0,
            received: 0,
            window_returned: 0,
            in_flight: VecDeque::new(),
            closing: Progress::default(),
        }
    }

    pub fn state_name(&self) -> &'static str {
        match self.state {
            State::Opening { .. } => "opening",
            State::Offered { .. } => "offered",
            State::Accepting { .. } => "accepting",
            State::Established if self.closing.has_begun() => "closing",
            State::Established => "established",
            State::Closed => "closed",
            State::Aborted => "aborted",
        }
    }

    pub fn is_established(&self) -> bool {
        matches!(self.state, State::Established)
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.state, State::Closed | State::Aborted)
    }

    pub fn running_qp(&self) -> Option<&Qp> {
        self.qp.as_ref().filter(|qp| qp.is_running())
    }

    pub fn snd_nxt(&self) -> u32 {
        self.first_sent.wrapping_add(self.sent)
    }

    pub fn rcv_nxt(&self) -> u32 {
        self.first_received.wrapping_add(self.received)
    }

    pub fn mss(&self) -> usize {
        let mtu = MTUS[self.options.mtu_index() as usize];
        mtu.saturating_sub(packet::overhead(self.tuple.local.ip()))
            .into()
    }

    /// Checks that a request on the transmit queue comes after FLOWC, and on the same queue.
    pub fn flow_of(&self, request: &Request) -> Result<Flow> {
        let ask = request.ask;
        let tid = request.id();
        let flow = self
            .flow
            .ok_or_else(|| violation!(Flowc, "{ask:?} precedes FLOWC on TID {tid}"))?;
        require!(
            flow.transmit == request.queue,
            Queue,
            "{ask:?} is not on the queue that carried the FLOWC of TID {tid}"
        );
        let nothing_sent = ask == Ask::Abort && request.bytes.byte(24) == 1;
        require!(
            !flow.short || nothing_sent,
            Flowc,
            "TID {tid} has a short FLOWC, which allows only an abort that says nothing was sent"
        );
        let credits = request.bytes.len() as u32 / 16;
        require!(
            credits <= FLOW_CREDITS,
            Credits,
            "{ask:?} needs {credits} credits"
        );
        Ok(flow)
    }
}
