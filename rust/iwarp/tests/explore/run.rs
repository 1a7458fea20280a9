// SPDX-License-Identifier: GPL-2.0

//! One endpoint and its QP in their world, and the inputs that they can be given.

use crate::queue_pair::{Progress, QueuePair, Wr};
use crate::tokens::{self, Kind, Token, Tokens};
use crate::world::{World, TID};
use iwarp::endpoint::{Endpoint, Event, Outcome, Phase, Tcb};
use iwarp::mpa::{Policy, Rtr, Terminate};
use iwarp::qp::{Effects, EndpointCall, Owner, QpState, ReceiveSource};
use iwarp::status::Status;
use iwarp::Error;
use std::hash::{DefaultHasher, Hash, Hasher};

/// An endpoint's first event.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FirstEvent {
    Connect,
    PassAcceptReq,
    RxPkt,
}

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub first: FirstEvent,
    pub revision: u8,
    pub firmware_can_open: bool,
    pub owner: Owner,
    pub receives: ReceiveSource,
}

impl Setup {
    pub const DEFAULT: Self = Self {
        first: FirstEvent::Connect,
        revision: 2,
        firmware_can_open: true,
        owner: Owner::Kernel,
        receives: ReceiveSource::Rq,
    };
}

/// An [`Event`] without its resources, so that it can be repeated; or a step of the QP.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Input {
    Start,
    Accept { qp_exists: bool, ird: u32 },
    Reject,
    Close,
    Abort,
    Terminate,
    ActOpenRpl(Status),
    ActEstablish,
    Fw6ActiveOfldConnRpl(u8),
    Fw6PassiveOfldConnRpl(u8),
    PassEstablish,
    RxData(&'static [u8]),
    Fw4Ack,
    RiInitRpl(u8),
    RiFiniRpl(u8),
    RdmaTerminate,
    PeerClose,
    CloseConRpl,
    AbortReqRss(Status, u32),
    AbortRplRss(u32),
    GetTcbRpl(bool, u32),
    ArpFailure,
    AbortArpFailure,
    Deadline,
    Displaced,
    Evicted,
    Removed,
    Qp(QpInput),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum QpInput {
    Modify(QpState),
    Destroy,
    AsyncError,
    CqOverrun,
    Post(Wr),
    PollCqe(Wr),
    /// The flush that an earlier step has asked for.
    Flush,
    /// A call to the endpoint that an earlier step has asked for.
    Call(EndpointCall),
}

#[derive(Clone)]
pub struct Run {
    pub endpoint: Endpoint<Tokens>,
    pub world: World,
    pub first: FirstEvent,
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
        if setup.first == FirstEvent::Connect {
            endpoint.prepare_connect(1, 1, b"hi").unwrap();
        }
        let qp = QueuePair::new(setup.owner, setup.receives);
        Self {
            endpoint,
            world: World::new(qp, setup.firmware_can_open),
            first: setup.first,
        }
    }

    /// Leaves out what cannot be done, and what would make the ledger's counts grow without bound.
    pub fn allows(&self, input: Input) -> bool {
        let tcp = &self.world.ledger().tcp;
        let qp = &self.world.qp;
        match input {
            Input::AbortReqRss(..) => !tcp.peer_aborted,
            Input::AbortArpFailure => !tcp.abort_resent,
            Input::Qp(QpInput::Modify(_) | QpInput::Destroy) => !qp.destroyed,
            Input::Qp(QpInput::Post(wr)) => !qp.destroyed && qp.progress(wr) == Progress::Unposted,
            Input::Qp(QpInput::PollCqe(wr)) => qp.progress(wr) == Progress::InRing,
            Input::Qp(QpInput::Flush) => qp.flush_pending,
            Input::Qp(QpInput::Call(call)) => qp.is_call_pending(call),
            _ => true,
        }
    }

    /// Enters in the ledger what the adapter is about to say.
    fn enter_in_ledger(&mut self, input: Input) {
        let in_mpa_exchange = !self.world.ledger().tcp.init_sent;
        let ledger = self.world.update();
        let connected = ledger.live(Kind::Tcp) > 0;
        let tcp = &mut ledger.tcp;
        match input {
            Input::ActOpenRpl(status) if status.is_negative_advice() => {}
            Input::ActEstablish | Input::ActOpenRpl(_) | Input::Fw6ActiveOfldConnRpl(_) => {
                ledger.open_unanswered = false;
            }
            Input::RiInitRpl(_) => tcp.init_unanswered = false,
            Input::RiFiniRpl(retval) => {
                tcp.fini_confirmed |= tcp.fini_unanswered && retval == 0;
                tcp.fini_unanswered = false;
            }
            Input::Deadline => tcp.deadline_passed |= tcp.init_sent,
            Input::PeerClose => tcp.peer_closed |= connected,
            Input::CloseConRpl => tcp.fin_acknowledged |= tcp.fin_sent,
            Input::AbortReqRss(..) => tcp.peer_aborted |= connected,
            Input::AbortRplRss(_) => tcp.abort_acknowledged |= tcp.abort_sent,
            Input::ArpFailure | Input::Removed => {
                ledger.open_unanswered = false;
                tcp.unreachable |= connected && (input == Input::Removed || !tcp.flowc_sent);
            }
            _ => {}
        }
        ledger.fault |= match input {
            Input::RxData(_) => !in_mpa_exchange,
            Input::RiInitRpl(retval) | Input::RiFiniRpl(retval) => retval != 0,
            Input::Deadline => ledger.deadline,
            Input::RdmaTerminate | Input::ArpFailure | Input::Evicted => true,
            _ => false,
        };
    }

    /// Gives the endpoint a QP. Only the first that can be used is the one in the world.
    pub fn qp_token(&mut self) -> Token {
        let awaits_qp = matches!(self.endpoint.phase(), Phase::Idle | Phase::MpaReqRcvd);
        if awaits_qp && self.endpoint.qp().is_none() {
            assert!(self.world.qp.machine.bind());
            assert!(!self.world.qp.machine.bind(), "a QP was bound twice");
        }
        self.world.token(Kind::Qp)
    }

    fn first_event(&mut self) -> Event<'static, Tokens> {
        match self.first {
            FirstEvent::Connect => Event::Connect {
                open: self.world.token(Kind::ActiveOpen),
                id: self.world.token(Kind::CmId),
                qp: self.qp_token(),
            },
            FirstEvent::PassAcceptReq => Event::PassAcceptReq {
                tid: self.world.token(Kind::Tid),
                slot: self.world.token(Kind::BacklogSlot),
            },
            FirstEvent::RxPkt => Event::RxPkt {
                cookie: self.world.token(Kind::Cookie),
                slot: self.world.token(Kind::BacklogSlot),
            },
        }
    }

    /// Returns the endpoint's event for `input`, after stepping the QP if the input is for that.
    fn event(&mut self, input: Input) -> Option<Event<'static, Tokens>> {
        Some(match input {
            Input::Start => self.first_event(),
            Input::Accept { qp_exists, ird } => Event::Accept {
                id: self.world.token(Kind::CmId),
                qp: qp_exists.then(|| self.qp_token()).ok_or(Error::Invalid),
                ird,
                ord: 1,
                private: b"ok",
            },
            Input::Reject => Event::Reject(b"no"),
            Input::Close => Event::Close,
            Input::Abort => Event::Abort,
            Input::Terminate => Event::Terminate(Terminate::INSUFFICIENT_IRD),
            Input::ActOpenRpl(status) => Event::ActOpenRpl { status, tid: TID },
            Input::ActEstablish => Event::ActEstablish {
                tid: TID,
                handshake: (),
            },
            Input::Fw6ActiveOfldConnRpl(retval) => Event::Fw6ActiveOfldConnRpl { retval },
            Input::Fw6PassiveOfldConnRpl(0) => Event::Fw6PassiveOfldConnRpl(Ok(TID)),
            Input::Fw6PassiveOfldConnRpl(retval) => Event::Fw6PassiveOfldConnRpl(Err(retval)),
            Input::PassEstablish => Event::PassEstablish(()),
            Input::RxData(bytes) => Event::RxData {
                bytes,
                len: bytes.len().try_into().unwrap(),
            },
            Input::Fw4Ack => Event::Fw4Ack,
            Input::RiInitRpl(retval) => Event::RiInitRpl { retval },
            Input::RiFiniRpl(retval) => Event::RiFiniRpl { retval },
            Input::RdmaTerminate => Event::RdmaTerminate(Terminate::UNSPECIFIED),
            Input::PeerClose => Event::PeerClose,
            Input::CloseConRpl => Event::CloseConRpl,
            Input::AbortReqRss(status, srqidx) => Event::AbortReqRss { status, srqidx },
            Input::AbortRplRss(srqidx) => Event::AbortRplRss { srqidx },
            Input::GetTcbRpl(rx_pdu_out, rq_start) => Event::GetTcbRpl(Tcb {
                rx_pdu_out,
                rq_start,
            }),
            Input::ArpFailure => Event::ArpFailure,
            Input::AbortArpFailure => Event::AbortArpFailure,
            Input::Deadline => Event::Deadline,
            Input::Displaced => Event::Displaced,
            Input::Evicted => Event::Evicted,
            Input::Removed => Event::Removed,
            Input::Qp(QpInput::Call(call)) => {
                *self.world.qp.call_pending(call) = false;
                return self.event(match call {
                    EndpointCall::Close => Input::Close,
                    EndpointCall::Terminate => Input::Terminate,
                    EndpointCall::Abort => Input::Abort,
                });
            }
            Input::Qp(input) => {
                let effects = self.step_qp(input);
                self.world.take_effects(effects);
                return None;
            }
        })
    }

    fn step_qp(&mut self, input: QpInput) -> Effects {
        let qp = &mut self.world.qp;
        match input {
            QpInput::Modify(state) => {
                return qp
                    .machine
                    .modify(state, qp.outstanding())
                    .unwrap_or_default()
            }
            QpInput::Destroy => {
                qp.destroyed = true;
                return qp.machine.destroy();
            }
            QpInput::AsyncError => return qp.machine.async_error(),
            QpInput::CqOverrun => return qp.machine.cq_overrun(),
            QpInput::Post(wr) => qp.post(wr),
            QpInput::PollCqe(wr) => qp.poll_cqe(wr),
            QpInput::Flush => qp.run_pending_flush(),
            QpInput::Call(_) => unreachable!("a call is an event of the endpoint"),
        }
        Effects::default()
    }

    /// Takes the step that `make_event` begins. The actions in the mask `failures` fail.
    pub fn step<'a>(
        &mut self,
        failures: u32,
        make_event: impl FnOnce(&mut Self) -> Option<Event<'a, Tokens>>,
    ) -> Outcome {
        // These belonged to other runs.
        tokens::take_dropped();
        self.world.failures = failures;
        self.world.fallible_actions = 0;
        self.world.transcript.sent.clear();
        let outcome = match make_event(self) {
            Some(event) => self.endpoint.handle(event, &mut self.world),
            None => Outcome::Handled,
        };
        self.world.update();
        outcome
    }

    /// Applies `input`, during which the actions in the mask `failures` fail.
    pub fn apply(&mut self, input: Input, failures: u32) -> Outcome {
        let open_unanswered = self.world.ledger().open_unanswered;
        let outcome = self.step(failures, |run| {
            run.enter_in_ledger(input);
            run.event(input)
        });

        let count = |name| u8::from(self.world.transcript.sent.contains(&name));
        let hardware_opens = count("ACT_OPEN_REQ");
        let firmware_opens = count("OFLD_CONNECTION_WR");
        let ledger = self.world.update();
        match input {
            _ if outcome != Outcome::Handled => ledger.open_unanswered = open_unanswered,
            Input::ActOpenRpl(_) => ledger.retries += hardware_opens,
            Input::Fw6ActiveOfldConnRpl(_) => ledger.retries += firmware_opens,
            Input::AbortReqRss(..) => ledger.revision_fallbacks += hardware_opens,
            _ => {}
        }
        outcome
    }

    /// Applies `inputs`, and returns all that the endpoint has sent the adapter.
    pub fn play(&mut self, inputs: &[Input]) -> Vec<&'static str> {
        let mut sent = Vec::new();
        for input in inputs {
            assert!(self.allows(*input), "{input:?} cannot happen");
            assert_eq!(self.apply(*input, 0), Outcome::Handled, "{input:?}");
            sent.append(&mut self.world.transcript.sent);
        }
        sent
    }

    /// Tells the states of the two machines apart.
    pub fn machines_fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.endpoint.hash(&mut hasher);
        self.world.qp.hash(&mut hasher);
        hasher.finish()
    }

    /// Tells the states of the search apart.
    pub fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.machines_fingerprint().hash(&mut hasher);
        self.world.ledger().hash(&mut hasher);
        hasher.finish()
    }
}
