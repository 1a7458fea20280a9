// SPDX-License-Identifier: GPL-2.0

//! The side that connects, up to the peer's MPA reply.

use super::{
    event::Event,
    failure::Detail,
    host::{
        Host,
        Resources, //
    },
    record::Milestone,
    state::{
        AwaitingReply,
        Caller,
        Opening,
        Remains,
        Starter,
        State, //
    },
    Step, //
};
use crate::{
    mpa::Kind,
    open::{
        Remedy,
        Status,
        FW_EADDRINUSE,
        FW_ENOMEM, //
    },
    Error,
    Result, //
};

impl<R: Resources, H: Host<R>> Step<'_, R, H> {
    #[inline(never)]
    pub(super) fn connect(
        &mut self,
        attempt: R::Attempt,
        id: R::ConnectingId,
        qp: R::Qp,
    ) -> State<R> {
        self.mark(Milestone::CmIdRefed);
        self.mark(Milestone::QpRefed);
        self.open(attempt, Caller { id, qp })
    }

    fn open(&mut self, attempt: R::Attempt, caller: Caller<R>) -> State<R> {
        self.mark(Milestone::ActOpenReq);
        let sent = self.host.open(&attempt);
        let state = Opening {
            attempt,
            caller,
            by_firmware: false,
        };
        match sent {
            Ok(()) => State::Opening(state),
            Err(error) => self.fail_open(state, error),
        }
    }

    fn reopen(&mut self, caller: Caller<R>) -> State<R> {
        match self.host.new_attempt() {
            Ok(attempt) => self.open(attempt, caller),
            Err(error) => {
                self.fail_caller(caller, error);
                State::Dead
            }
        }
    }

    fn open_by_firmware(&mut self, state: &mut Opening<R>) -> Result {
        self.mark(Milestone::ActOfldConn);
        state.by_firmware = true;
        self.host.open_by_firmware(&state.attempt)
    }

    #[inline(never)]
    pub(super) fn opening(&mut self, state: Opening<R>, event: Event<'_, R>) -> State<R> {
        match event {
            Event::Opened(tid, handshake) => {
                self.mark(Milestone::ActEstab);
                let link = self.host.link(state.attempt, tid);
                self.send_request(link, handshake, state.caller)
            }
            Event::OpenFailed(status) => self.hardware_refused(state, status),
            Event::FirmwareRefused(retval) if state.by_firmware => {
                self.firmware_refused(state, retval)
            }
            Event::Unresolved => self.fail_open(state, Error::Unreachable),
            Event::Removed => self.fail_open(state, Error::Io),
            // The adapter will never answer an open that it has not been sent.
            Event::Deadline if self.host.withdraw_open(&state.attempt) => {
                self.trigger.blame_next_hop();
                self.fail_open(state, Error::TimedOut)
            }
            Event::Abort if self.host.withdraw_open(&state.attempt) => {
                self.fail_open(state, Error::Aborted)
            }
            Event::Deadline => self.abandon(state, Error::TimedOut),
            Event::Abort => self.abandon(state, Error::Aborted),
            event => self.unmoved(State::Opening(state), event),
        }
    }

    #[inline(never)]
    fn hardware_refused(&mut self, mut state: Opening<R>, status: Status) -> State<R> {
        self.mark(Milestone::ActOpenRpl);
        // Turning to the firmware costs no retry, so it must not follow itself.
        let firmware = !state.by_firmware && self.host.firmware_can_open();
        match self.memory.retries.after_hardware(status, firmware) {
            Remedy::AskFirmware => match self.open_by_firmware(&mut state) {
                Ok(()) => State::Opening(state),
                Err(_) => self.fail_open(state, status.error()),
            },
            Remedy::Reopen => {
                self.mark(Milestone::ActRetryInuse);
                drop(state.attempt);
                self.reopen(state.caller)
            }
            Remedy::Fail(error) => self.fail_open(state, error),
        }
    }

    #[inline(never)]
    fn firmware_refused(&mut self, mut state: Opening<R>, retval: u8) -> State<R> {
        match retval {
            FW_ENOMEM => self.mark(Milestone::ActRetryNomem),
            FW_EADDRINUSE => self.mark(Milestone::ActRetryInuse),
            _ => {}
        }
        if self.memory.retries.after_firmware(retval) && self.open_by_firmware(&mut state).is_ok() {
            return State::Opening(state);
        }
        self.host.firmware_open_failed(retval);
        self.fail_open(state, Error::Firmware(retval))
    }

    /// Releases first, so that a consumer that hears of the failure finds nothing still held.
    #[inline(never)]
    fn fail_open(&mut self, state: Opening<R>, error: Error) -> State<R> {
        drop(state.attempt);
        self.fail_caller(state.caller, error);
        State::Dead
    }

    fn abandon(&mut self, state: Opening<R>, error: Error) -> State<R> {
        self.fail_caller(state.caller, error);
        State::Abandoned(state.attempt)
    }

    /// The QP has not been touched, and is free for another connection.
    fn fail_caller(&mut self, caller: Caller<R>, error: Error) {
        drop(caller.qp);
        self.fail_connect(caller.id, error);
    }

    pub(super) fn fail_connect(&mut self, id: R::ConnectingId, error: Error) {
        let error = self.blame(error);
        self.mark(Milestone::ConnRplUpcall);
        let memory = &*self.memory;
        let private = match memory.inbound.frame(Kind::Reply, memory.policy.revision) {
            Ok(Some(reply)) if error == Error::Refused => reply.private,
            _ => &[],
        };
        self.host.connect_failed(id, error, private);
    }

    #[inline(never)]
    pub(super) fn abandoned(&mut self, attempt: R::Attempt, event: Event<'_, R>) -> State<R> {
        match event {
            Event::Opened(tid, handshake) => {
                let mut link = self.host.link(attempt, tid);
                match self.host.announce(&mut link, Some(handshake)) {
                    Ok(()) => self.abort(link, Remains::NONE),
                    Err(_) => State::Dead,
                }
            }
            Event::OpenFailed(_)
            | Event::FirmwareRefused(_)
            | Event::Unresolved
            | Event::Removed => State::Dead,
            event => self.unmoved(State::Abandoned(attempt), event),
        }
    }

    #[inline(never)]
    fn send_request(
        &mut self,
        mut link: R::Link,
        handshake: R::Handshake,
        caller: Caller<R>,
    ) -> State<R> {
        if let Err(error) = self.host.announce(&mut link, Some(handshake)) {
            drop(link);
            self.fail_caller(caller, error);
            return State::Dead;
        }
        let memory = &mut *self.memory;
        memory.inbound.reset();
        let request = (memory.policy).request(memory.depths, memory.private.as_slice());
        memory.record.negotiation.offered = Some(request.proposal());
        let sent = self.host.send(&mut link, &request);
        let state = AwaitingReply { link, caller };
        match sent {
            Ok(()) => State::AwaitingReply(state),
            Err(error) => self.abort_request(state, error),
        }
    }

    #[inline(never)]
    pub(super) fn awaiting_reply(
        &mut self,
        mut state: AwaitingReply<R>,
        event: Event<'_, R>,
    ) -> State<R> {
        match event {
            Event::Data { bytes, len } => {
                self.host.consumed(&mut state.link, len);
                self.memory.inbound.push(bytes);
                self.read_reply(state)
            }
            Event::PeerClosed => {
                self.fail_caller(state.caller, Error::Reset);
                self.close(state.link, Remains::NONE, true)
            }
            Event::PeerAborted { status, .. } => {
                self.host.acknowledge_abort(&mut state.link);
                drop(state.link);
                // A peer that knows only revision 1 resets the connection on seeing a later one.
                if status == Status::CONN_RESET && self.memory.policy.is_enhanced() {
                    self.memory.policy.revision = 1;
                    return self.reopen(state.caller);
                }
                self.fail_caller(state.caller, Error::Reset);
                State::Dead
            }
            Event::Removed => {
                drop(state.link);
                self.fail_caller(state.caller, Error::Io);
                State::Dead
            }
            Event::Deadline => self.abort_request(state, Error::TimedOut),
            Event::Unresolved => self.abort_request(state, Error::Unreachable),
            Event::Abort => self.abort_request(state, Error::Aborted),
            event => self.unmoved(State::AwaitingReply(state), event),
        }
    }

    #[inline(never)]
    fn read_reply(&mut self, state: AwaitingReply<R>) -> State<R> {
        let memory = &*self.memory;
        match memory.inbound.frame(Kind::Reply, memory.policy.revision) {
            Ok(None) => State::AwaitingReply(state),
            Err(malformed) => {
                self.found = Detail::Malformed(malformed);
                self.abort_request(state, malformed.into())
            }
            Ok(Some(reply)) if reply.reject => self.abort_request(state, Error::Refused),
            Ok(Some(reply)) => {
                let (terms, objection) = memory.policy.conclude(memory.depths, &reply);
                let Caller { id, qp } = state.caller;
                self.start(state.link, qp, &terms, Starter::Initiator { id, objection })
            }
        }
    }

    #[inline(never)]
    fn abort_request(&mut self, state: AwaitingReply<R>, error: Error) -> State<R> {
        let next = self.abort(state.link, Remains::NONE);
        self.fail_caller(state.caller, error);
        next
    }
}
