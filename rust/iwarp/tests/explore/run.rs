// SPDX-License-Identifier: GPL-2.0

//! One endpoint in its world, and the inputs that it can be given.

use crate::world::{Kind, Tokens, World};
use iwarp::endpoint::{Endpoint, Event, Outcome, Tcb};
use iwarp::mpa::{Policy, Rtr, Terminate};
use iwarp::open::Status;
use iwarp::Error;
use std::hash::{DefaultHasher, Hash, Hasher};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Start {
    Connect,
    Syn,
    FilteredSyn,
}

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub start: Start,
    pub revision: u8,
    pub firmware_can_open: bool,
    pub srq: bool,
}

/// An [`Event`] without its resources, so that it can be repeated.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Input {
    Start,
    Accept { qp_exists: bool, ird: u32 },
    Reject,
    Close,
    Abort,
    Terminate,
    QueryAnswered(bool),
    Accepted,
    Opened,
    OpenFailed(Status),
    FirmwareRefused(u8),
    Data(&'static [u8]),
    Sent,
    RdmaStarted(bool),
    RdmaFinished(bool),
    PeerTerminated,
    PeerClosed,
    CloseAcknowledged,
    PeerAborted(Status, u32),
    AbortAcknowledged(u32),
    Tcb(bool, u32),
    Unresolved,
    AbortUnresolved,
    Deadline,
    Displaced,
    Evicted,
    Removed,
}

pub struct Run {
    pub endpoint: Endpoint<Tokens>,
    pub world: World,
    start: Start,
}

impl Run {
    pub fn new(setup: Setup) -> Self {
        let mut endpoint = Endpoint::new(Policy {
            revision: setup.revision,
            crc: true,
            markers: false,
            rtr: Some(Rtr::Read),
            max_depth: 8,
        });
        if setup.start == Start::Connect {
            endpoint.prepare(1, 1, b"hi").unwrap();
        }
        let mut world = World::default();
        world.firmware_can_open = setup.firmware_can_open;
        world.srq = setup.srq;
        Self {
            endpoint,
            world,
            start: setup.start,
        }
    }

    /// Leaves out only what would make the counts of the world grow without bound.
    pub fn allows(&self, input: Input) -> bool {
        let tcp = self.world.ledger().tcp;
        match input {
            Input::PeerAborted(..) => !tcp.peer_aborted,
            Input::AbortUnresolved => !tcp.abort_resent,
            _ => true,
        }
    }

    /// Has the world's adapter take note of what it is about to say.
    fn foresee(&mut self, input: Input) {
        let ledger = &mut *self.world.ledger();
        let connected = ledger.live(Kind::Link) > 0;
        let tcp = &mut ledger.tcp;
        match input {
            Input::Opened | Input::OpenFailed(_) | Input::FirmwareRefused(_) => {
                ledger.open_pending = false;
            }
            Input::RdmaFinished(confirmed) => {
                tcp.finish_confirmed |= tcp.rdma_finished && confirmed;
                tcp.fini_pending = false;
            }
            Input::RdmaStarted(_) => tcp.init_pending = false,
            Input::Deadline => tcp.deadline_passed |= tcp.rdma_started,
            Input::PeerClosed => tcp.peer_closed |= connected,
            Input::CloseAcknowledged => tcp.fin_acknowledged |= tcp.fin_sent,
            Input::PeerAborted(..) => tcp.peer_aborted |= connected,
            Input::AbortAcknowledged(_) => tcp.abort_acknowledged |= tcp.abort_sent,
            Input::Unresolved | Input::Removed => {
                ledger.open_pending = false;
                tcp.forsaken |= connected && (input == Input::Removed || !tcp.announced);
            }
            _ => {}
        }
    }

    fn event(&self, input: Input) -> Event<'static, Tokens> {
        let token = |kind| self.world.token(kind);
        let outcome = |ok: bool| if ok { Ok(()) } else { Err(Error::Host(-5)) };
        match input {
            Input::Start => match self.start {
                Start::Connect => Event::Connect {
                    attempt: token(Kind::Attempt),
                    id: token(Kind::Id),
                    qp: token(Kind::Qp),
                },
                Start::Syn => Event::Syn {
                    tid: token(Kind::Tid),
                    slot: token(Kind::Slot),
                },
                Start::FilteredSyn => Event::FilteredSyn {
                    query: token(Kind::Query),
                    slot: token(Kind::Slot),
                },
            },
            Input::Accept { qp_exists, ird } => Event::Accept {
                id: token(Kind::Id),
                qp: outcome(qp_exists).map(|()| token(Kind::Qp)),
                ird,
                ord: 1,
                private: b"ok",
            },
            Input::Reject => Event::Reject(b"no"),
            Input::Close => Event::Close,
            Input::Abort => Event::Abort,
            Input::Terminate => Event::Terminate(Terminate::INSUFFICIENT_IRD),
            Input::QueryAnswered(ok) => {
                Event::QueryAnswered(ok.then(|| token(Kind::Tid)).ok_or(12))
            }
            Input::Accepted => Event::Accepted(()),
            Input::Opened => Event::Opened(token(Kind::Tid), ()),
            Input::OpenFailed(status) => Event::OpenFailed(status),
            Input::FirmwareRefused(retval) => Event::FirmwareRefused(retval),
            Input::Data(bytes) => Event::Data {
                bytes,
                len: bytes.len().try_into().unwrap(),
            },
            Input::Sent => Event::Sent,
            Input::RdmaStarted(ok) => Event::RdmaStarted(outcome(ok)),
            Input::RdmaFinished(ok) => Event::RdmaFinished(outcome(ok)),
            Input::PeerTerminated => Event::PeerTerminated(Terminate::UNSPECIFIED),
            Input::PeerClosed => Event::PeerClosed,
            Input::CloseAcknowledged => Event::CloseAcknowledged,
            Input::PeerAborted(status, srq_index) => Event::PeerAborted { status, srq_index },
            Input::AbortAcknowledged(srq_index) => Event::AbortAcknowledged { srq_index },
            Input::Tcb(receiving, srq_index) => Event::Tcb(Tcb {
                receiving,
                srq_index,
            }),
            Input::Unresolved => Event::Unresolved,
            Input::AbortUnresolved => Event::AbortUnresolved,
            Input::Deadline => Event::Deadline,
            Input::Displaced => Event::Displaced,
            Input::Evicted => Event::Evicted,
            Input::Removed => Event::Removed,
        }
    }

    /// Gives the endpoint `input`, during which the actions in the mask `failures` fail.
    pub fn apply(&mut self, input: Input, failures: u32) -> Outcome {
        self.world.failures = failures;
        self.world.fallible_actions = 0;
        self.world.sent.clear();
        let open_pending = self.world.ledger().open_pending;
        self.world.consumer_ends_qp = input == Input::Abort;
        self.foresee(input);
        let event = self.event(input);
        let outcome = self.endpoint.handle(event, &mut self.world);

        let sent = |name| u8::from(self.world.sent.contains(&name));
        let mut ledger = self.world.ledger();
        match input {
            _ if outcome == Outcome::Stray => ledger.open_pending = open_pending,
            Input::OpenFailed(_) => ledger.retries += sent("open"),
            Input::FirmwareRefused(_) => ledger.retries += sent("firmware open"),
            Input::PeerAborted(..) => ledger.fallbacks += sent("open"),
            _ => {}
        }
        outcome
    }

    /// Gives the endpoint `inputs`, and returns all that it sent the adapter.
    pub fn play(&mut self, inputs: &[Input]) -> Vec<&'static str> {
        let mut sent = Vec::new();
        for input in inputs {
            assert_eq!(self.apply(*input, 0), Outcome::Taken, "{input:?}");
            sent.append(&mut self.world.sent);
        }
        sent
    }

    /// The endpoint, apart from its history, on which no transition depends.
    pub fn state(&self) -> String {
        let text = format!("{:?}", self.endpoint);
        let (before, rest) = text.split_once("history: ").unwrap();
        before.to_owned() + rest.trim_start_matches(|c: char| c.is_ascii_digit())
    }

    pub fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.state(), &*self.world.ledger()).hash(&mut hasher);
        hasher.finish()
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.world.ledger().ended = true;
        }
    }
}
