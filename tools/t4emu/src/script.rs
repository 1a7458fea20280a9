// SPDX-License-Identifier: GPL-2.0

//! The answers, holds, stalls and delays that a test has set with `t4ctl`.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::Duration;

use crate::bytes::{Fields, bit, bits};
use crate::sge::Delivery;

/// The work request that carries a CPL.
pub const TP_WR: u8 = 0x05;

/// Declares an enum whose values `t4ctl` knows by name.
macro_rules! kinds {
    ($(#[$doc:meta])* $kind:ident { $($variant:ident = $name:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
        pub enum $kind {
            $($variant,)*
        }

        impl $kind {
            pub const NAMES: &[(&str, Self)] = &[$(($name, Self::$variant)),*];
        }
    };
}
pub(crate) use kinds;

kinds! {
    /// The requests that a test can count, and answer in the adapter's place.
    Ask {
        ActOpen = "act-open",
        FwActive = "fw-active",
        FwPassive = "fw-passive",
        Listen = "listen",
        Unlisten = "unlisten",
        Filter = "filter",
        Accept = "accept",
        Flowc = "flowc",
        TxData = "tx-data",
        RxAck = "rx-ack",
        RiInit = "ri-init",
        RiFini = "ri-fini",
        RiTerminate = "ri-terminate",
        Close = "close",
        Abort = "abort",
        AbortRpl = "abort-rpl",
        GetTcb = "get-tcb",
        TidRelease = "tid-release",
        L2tWrite = "l2t-write",
        Resource = "resource",
        MemWrite = "mem-write",
    }
}

impl Ask {
    /// Whether the request must come on the offload queue that its connection's FLOWC came on.
    pub fn is_on_flow(self) -> bool {
        use Ask::{Abort, AbortRpl, Close, Flowc, RiFini, RiInit, RiTerminate, TxData};
        matches!(
            self,
            Flowc | TxData | RiInit | RiFini | RiTerminate | Close | Abort | AbortRpl
        )
    }

    /// Whether the request names a connection by its TID.
    pub fn names_tid(self) -> bool {
        self.is_on_flow()
            || matches!(
                self,
                Self::Accept | Self::RxAck | Self::GetTcb | Self::TidRelease
            )
    }
}

kinds! {
    /// The messages to the driver that a test can keep back.
    Tell {
        ActOpenRpl = "act-open-rpl",
        FwOpenRpl = "fw-open-rpl",
        ActEstablish = "act-establish",
        PassOpenRpl = "pass-open-rpl",
        UnlistenRpl = "unlisten-rpl",
        AcceptReq = "accept-req",
        PassEstablish = "pass-establish",
        RxData = "rx-data",
        TxAck = "tx-ack",
        RiInit = "ri-init",
        RiFini = "ri-fini",
        PeerClose = "peer-close",
        CloseRpl = "close-rpl",
        AbortReq = "abort-req",
        AbortRpl = "abort-rpl",
        TcbRpl = "tcb-rpl",
        Resource = "resource",
        MemWrite = "mem-write",
    }
}

impl Tell {
    /// Whether the message is a CPL_FW6_MSG that answers a work request.
    pub fn is_reply(self) -> bool {
        use Tell::{FwOpenRpl, MemWrite, Resource, RiFini, RiInit};
        matches!(self, FwOpenRpl | RiInit | RiFini | Resource | MemWrite)
    }

    /// Whether the message begins or ends a TID's life. While such a one is held, so is every later
    /// message for that TID.
    pub fn is_barrier(self) -> bool {
        matches!(self, Self::ActEstablish | Self::AcceptReq | Self::AbortReq)
    }
}

/// What to do with a request.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum Answer {
    #[default]
    Ok,
    /// Keep it, to be answered later or never.
    Silent,
    /// Refuse it with a CPL status or a firmware return value.
    Refuse(u8),
    /// Abort its connection with this status first.
    Abort(u8),
}

/// A work request from a control or an offload queue.
#[derive(Clone)]
pub struct Request {
    pub ask: Ask,
    pub queue: u32,
    pub bytes: Vec<u8>,
    /// What the adapter has fetched for it by DMA.
    pub fetched: Option<Vec<u8>>,
}

impl Request {
    /// The id in its CPL or, if it has none, its flow id.
    pub fn id(&self) -> u32 {
        if self.bytes[0] == TP_WR {
            bits(self.bytes.be32(16), 0, 24)
        } else {
            self.flow_id()
        }
    }

    pub fn flow_id(&self) -> u32 {
        bits(self.bytes.be32(4), 8, 20)
    }

    /// Whether its CPL is the IPv6 form.
    pub fn is_ipv6(&self) -> bool {
        bit(self.bytes.byte(16), 7)
    }

    pub fn wants_reply(&self) -> bool {
        bit(self.bytes.be32(0), 21)
    }

    pub fn cookie(&self) -> u64 {
        self.bytes.be64(8)
    }
}

/// The script for one kind of request, and its history.
#[derive(Default)]
pub struct Tally {
    pub answers: VecDeque<Answer>,
    pub pending: VecDeque<Request>,
    pub seen: u64,
    pub last_queue: Option<u32>,
}

/// A message that is kept back.
pub struct Held {
    pub tell: Tell,
    pub tid: Option<u32>,
    pub queue: u32,
    pub delivery: Delivery,
}

#[derive(Default)]
pub struct Script {
    pub tallies: BTreeMap<Ask, Tally>,
    /// How many more messages of each kind to keep back.
    pub holds: HashMap<Tell, u32>,
    pub held: Vec<Held>,
    /// How long each reply of the firmware takes.
    pub delay: Duration,
    /// How long a QP runs on after a fini or an abort request.
    pub confirm_delay: Duration,
    /// How long a QP's incoming data stays in flight.
    pub place_delay: Duration,
    /// How long an active open is tried, in place of the profile's time.
    pub syn_timeout: Option<Duration>,
    pub stall_control: bool,
    pub stall_offload: bool,
    /// The most stream bytes in one CPL_RX_DATA.
    pub split: Option<usize>,
    /// Leave a cached SRQ buffer out of abort messages, so that only the TCB shows it.
    pub hide_cached_buffer: bool,
    /// Commands to run once the adapter has placed so many bytes.
    pub triggers: Vec<(u64, String)>,
}

impl Script {
    pub fn tally(&mut self, ask: Ask) -> &mut Tally {
        self.tallies.entry(ask).or_default()
    }

    /// Undoes the script, but keeps the counts of requests.
    pub fn clear(&mut self) {
        let mut tallies = std::mem::take(self).tallies;
        for tally in tallies.values_mut() {
            tally.answers.clear();
            tally.pending.clear();
        }
        self.tallies = tallies;
    }

    /// Whether to keep back the message that is about to be sent, and as which kind.
    pub fn keeps(&mut self, tell: Tell, tid: Option<u32>) -> Option<Tell> {
        let ahead = |held: &&Held| held.tid == tid && held.tell.is_barrier();
        if let Some(held) = self.held.iter().find(ahead) {
            return Some(held.tell);
        }
        self.take_hold(tell).then_some(tell)
    }

    /// Uses up one of the holds on this kind of message, if any is left.
    pub fn take_hold(&mut self, tell: Tell) -> bool {
        let count = self.holds.get_mut(&tell).filter(|count| **count > 0);
        count.map(|count| *count -= 1).is_some()
    }
}
