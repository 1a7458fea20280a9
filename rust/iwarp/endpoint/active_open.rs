// SPDX-License-Identifier: GPL-2.0

//! The active open, and how it survives a collision in the adapter's lookup engine.
//!
//! The adapter finds connections through a hash table, backed by a small TCAM for the 4-tuples that
//! collide. `CPL_ACT_OPEN_REQ` is answered by `CPL_ACT_ESTABLISH`, or refused by
//! `CPL_ACT_OPEN_RPL`, which `act_open_rpl()` handles:
//!
//! - `CPL_ERR_TCAM_FULL` means a collision for which the TCAM has no room. The firmware can still
//!   make the connection, so `FW_OFLD_CONNECTION_WR` goes out with the same atid.
//! - `CPL_ERR_CONN_EXIST` means that an earlier connection still has the 4-tuple. The open is made
//!   again, with a new atid.
//!
//! The firmware refuses with a `CPL_FW6_MSG` of type `FW6_TYPE_OFLD_CONNECTION_WR_RPL`, which
//! `fw6_active_ofld_conn_rpl()` handles. After `FW_ENOMEM` and `FW_EADDRINUSE` the firmware is
//! asked again.
//!
//! Both kinds of retry count against one bound, [`Retries::LIMIT`].

use super::{
    event::Event,
    host::{
        Diagnostic,
        Host,
        Resources, //
    },
    record::HistoryBit,
    state::{
        Connecting,
        Consumer,
        EndpointState,
        Initiator,
        OpenedBy,
        SentOpen, //
    },
    Transition, //
};
use crate::{
    mpa::Kind,
    status::{
        Status,
        FW_EADDRINUSE,
        FW_ENOMEM, //
    },
    Error, //
};

/// The retries of one endpoint, which refusals by the hardware and by the firmware share.
#[derive(Clone, Copy, Debug, Default, Hash)]
pub struct Retries {
    used: u8,
}

impl Retries {
    /// How many retries an endpoint has in all.
    pub const LIMIT: u8 = 2;

    pub(super) fn used(self) -> u8 {
        self.used
    }

    /// Uses up one retry, and tells whether there was one left.
    fn take(&mut self) -> bool {
        let left = self.used < Self::LIMIT;
        if left {
            self.used = self.used.saturating_add(1);
        }
        left
    }
}

impl<R: Resources, H: Host<R>> Transition<'_, R, H> {
    #[inline(never)]
    pub(super) fn connect(
        &mut self,
        open: R::ActiveOpen,
        id: R::ConnectingId,
        qp: R::Qp,
    ) -> EndpointState<R> {
        self.set_history(HistoryBit::CmIdRefed);
        self.set_history(HistoryBit::QpRefed);
        self.send_act_open_req(open, Initiator { id, qp })
    }

    fn send_act_open_req(
        &mut self,
        open: R::ActiveOpen,
        initiator: Initiator<R>,
    ) -> EndpointState<R> {
        self.set_history(HistoryBit::ActOpenReq);
        let result = self.host.send_act_open_req(&open);
        let sent = SentOpen {
            open,
            by: OpenedBy::ActOpenReq,
        };
        let state = Connecting { sent, initiator };
        match result {
            Ok(()) => EndpointState::Connecting(state),
            Err(error) => self.fail_open(state, error),
        }
    }

    /// Opens again, with a new atid and a new route. The caller has released the old ones.
    pub(super) fn reconnect(&mut self, initiator: Initiator<R>) -> EndpointState<R> {
        match self.host.new_active_open() {
            Ok(open) => self.send_act_open_req(open, initiator),
            Err(error) => {
                self.fail_initiator(initiator, error);
                EndpointState::Dead
            }
        }
    }

    /// Asks the firmware to open, and tells whether cxgb4 has taken the request.
    fn send_ofld_connection_wr(&mut self, sent: &mut SentOpen<R>) -> bool {
        self.set_history(HistoryBit::ActOfldConn);
        sent.by = OpenedBy::OfldConnectionWr;
        self.host.send_active_ofld_connection_wr(&sent.open).is_ok()
    }

    #[inline(never)]
    pub(super) fn in_connecting(
        &mut self,
        state: Connecting<R>,
        event: Event<'_, R>,
    ) -> EndpointState<R> {
        match event {
            Event::ActEstablish { tid, handshake } => self.act_establish(state, tid, handshake),
            Event::ActOpenRpl { status, tid } => self.act_open_rpl(state, status, tid),
            Event::Fw6ActiveOfldConnRpl { retval }
                if state.sent.by == OpenedBy::OfldConnectionWr =>
            {
                self.fw6_active_ofld_conn_rpl(state, retval)
            }
            Event::ArpFailure => self.fail_open(state, Error::Unreachable),
            Event::Removed => self.fail_open(state, Error::Io),
            // The adapter will never answer an open that it has not been sent.
            Event::Evicted if self.host.withdraw_active_open(&state.sent.open) => {
                self.fail_open(state, Error::Io)
            }
            Event::Abort if self.host.withdraw_active_open(&state.sent.open) => {
                self.fail_open(state, Error::Aborted)
            }
            Event::Evicted => self.abandon(state, Error::Io),
            Event::Abort if self.host.may_outlive_consumer() => self.abandon(state, Error::Aborted),
            event => self.stay(EndpointState::Connecting(state), event),
        }
    }

    /// Handles `CPL_ACT_ESTABLISH`.
    fn act_establish(
        &mut self,
        state: Connecting<R>,
        tid: u32,
        handshake: R::Handshake,
    ) -> EndpointState<R> {
        let Some(tid) = self.claim_tid(tid) else {
            return EndpointState::Connecting(state);
        };
        self.set_history(HistoryBit::ActEstab);
        let tcp = self.host.complete_active_open(state.sent.open, tid);
        self.send_mpa_request(tcp, handshake, state.initiator)
    }

    /// Handles `CPL_ACT_OPEN_RPL`.
    #[inline(never)]
    fn act_open_rpl(
        &mut self,
        mut state: Connecting<R>,
        status: Status,
        tid: u32,
    ) -> EndpointState<R> {
        if !self.ends_open(status, tid) {
            return EndpointState::Connecting(state);
        }
        self.set_history(HistoryBit::ActOpenRpl);
        match status {
            // Turning to the firmware uses no retry, so it must not follow the firmware's own try.
            Status::TCAM_FULL
                if state.sent.by == OpenedBy::ActOpenReq
                    && self.host.can_send_ofld_connection_wr() =>
            {
                if self.send_ofld_connection_wr(&mut state.sent) {
                    return EndpointState::Connecting(state);
                }
            }
            Status::CONN_EXIST if self.common.retries.take() => {
                self.set_history(HistoryBit::ActRetryInuse);
                drop(state.sent);
                return self.reconnect(state.initiator);
            }
            _ => {}
        }
        self.fail_open(state, status.error())
    }

    /// Reports a `CPL_ACT_OPEN_RPL`, releases any TID that it leaves, and tells whether the adapter
    /// has given up. After negative advice it goes on sending the SYN.
    fn ends_open(&mut self, status: Status, tid: u32) -> bool {
        if status.is_negative_advice() {
            self.host.report(Diagnostic::ConnectNegativeAdvice(status));
            return false;
        }
        if status.leaves_tid() {
            self.host.release_tid(tid);
        }
        self.host.report(Diagnostic::ActOpenRefused(status));
        true
    }

    /// Handles the firmware's refusal of an active `FW_OFLD_CONNECTION_WR`.
    #[inline(never)]
    fn fw6_active_ofld_conn_rpl(
        &mut self,
        mut state: Connecting<R>,
        retval: u8,
    ) -> EndpointState<R> {
        let retry = match retval {
            FW_ENOMEM => Some(HistoryBit::ActRetryNomem),
            FW_EADDRINUSE => Some(HistoryBit::ActRetryInuse),
            _ => None,
        };
        if let Some(bit) = retry {
            self.set_history(bit);
            if self.common.retries.take() && self.send_ofld_connection_wr(&mut state.sent) {
                return EndpointState::Connecting(state);
            }
        }
        self.host.report(Diagnostic::ActiveOfldConnFailed(retval));
        self.fail_open(state, Error::Firmware(retval))
    }

    /// Handles the deadline of an open. A consumer that may leave no more atids behind goes on
    /// waiting for the adapter's answer, as all consumers do with the C driver.
    pub(super) fn active_open_deadline(&mut self, state: Connecting<R>) -> EndpointState<R> {
        if self.host.withdraw_active_open(&state.sent.open) {
            self.record_timeout();
            self.trigger.blame_next_hop();
            self.fail_open(state, Error::TimedOut)
        } else if self.host.may_outlive_consumer() {
            self.record_timeout();
            self.abandon(state, Error::TimedOut)
        } else {
            self.host.start_deadline();
            EndpointState::Connecting(state)
        }
    }

    /// Releases the atid first, so that a consumer that hears of the failure finds nothing held.
    #[inline(never)]
    fn fail_open(&mut self, state: Connecting<R>, error: Error) -> EndpointState<R> {
        drop(state.sent);
        self.fail_initiator(state.initiator, error);
        EndpointState::Dead
    }

    fn abandon(&mut self, state: Connecting<R>, error: Error) -> EndpointState<R> {
        self.fail_initiator(state.initiator, error);
        EndpointState::Abandoned(state.sent)
    }

    /// Fails the connect. The QP has not been moved to RTS, so another connection can use it.
    pub(super) fn fail_initiator(&mut self, initiator: Initiator<R>, error: Error) {
        drop(initiator.qp);
        self.fail_connect(initiator.id, error);
    }

    pub(super) fn fail_connect(&mut self, id: R::ConnectingId, error: Error) {
        let error = self.record_error(error);
        self.set_history(HistoryBit::ConnRplUpcall);
        let common = &*self.common;
        let private = match common.inbound.frame(Kind::Reply, common.policy.revision) {
            Ok(Some(reply)) if error == Error::Refused => reply.private,
            _ => &[],
        };
        self.host.connect_failed(id, error, private);
    }

    #[inline(never)]
    pub(super) fn in_abandoned(
        &mut self,
        sent: SentOpen<R>,
        event: Event<'_, R>,
    ) -> EndpointState<R> {
        match event {
            Event::ActEstablish { tid, handshake } => {
                let Some(tid) = self.claim_tid(tid) else {
                    return EndpointState::Abandoned(sent);
                };
                let mut tcp = self.host.complete_active_open(sent.open, tid);
                match self.host.send_flowc(&mut tcp, handshake) {
                    Ok(()) => self.abort(tcp, Consumer::NONE),
                    Err(_) => EndpointState::Dead,
                }
            }
            Event::ActOpenRpl { status, tid } => {
                if self.ends_open(status, tid) {
                    EndpointState::Dead
                } else {
                    EndpointState::Abandoned(sent)
                }
            }
            Event::Fw6ActiveOfldConnRpl { .. } if sent.by == OpenedBy::OfldConnectionWr => {
                EndpointState::Dead
            }
            Event::ArpFailure | Event::Removed => EndpointState::Dead,
            event => self.stay(EndpointState::Abandoned(sent), event),
        }
    }
}
