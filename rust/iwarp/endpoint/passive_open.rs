// SPDX-License-Identifier: GPL-2.0

//! The passive open, from the SYN to the end of the TCP handshake.
//!
//! A SYN for a hardware listener comes as `CPL_PASS_ACCEPT_REQ`, with a TID. One for a listener
//! that is a filter comes as `CPL_RX_PKT`, and gets its TID from the firmware.

use super::{
    event::Event,
    host::{
        Diagnostic,
        Host,
        Resources,
        TcpState, //
    },
    record::HistoryBit,
    state::{
        Aborting,
        AwaitingTid,
        Consumer,
        EndpointState,
        HalfOpen, //
    },
    Transition, //
};
use crate::Error;

impl<R: Resources, H: Host<R>> Transition<'_, R, H> {
    /// Drops a connection that the adapter needs no abort for. The SYN's sender will try again.
    fn discard(&mut self, error: Error) -> EndpointState<R> {
        self.record_error(error);
        EndpointState::Dead
    }

    /// Handles `CPL_RX_PKT`.
    #[inline(never)]
    pub(super) fn rx_pkt(
        &mut self,
        cookie: R::OfldConnCookie,
        slot: R::BacklogSlot,
    ) -> EndpointState<R> {
        match self.host.send_passive_ofld_connection_wr(&cookie, &slot) {
            Ok(()) => EndpointState::AwaitingTid(AwaitingTid { cookie, slot }),
            Err(error) => self.discard(error),
        }
    }

    #[inline(never)]
    pub(super) fn in_awaiting_tid(
        &mut self,
        state: AwaitingTid<R>,
        event: Event<'_, R>,
    ) -> EndpointState<R> {
        match event {
            Event::Fw6PassiveOfldConnRpl(Ok(tid)) => match self.claim_tid(tid) {
                Some(tid) => self.pass_accept_req(tid, state.slot),
                None => EndpointState::AwaitingTid(state),
            },
            Event::Fw6PassiveOfldConnRpl(Err(retval)) => self.passive_ofld_conn_failed(retval),
            Event::Deadline => EndpointState::TidOverdue(state.cookie),
            Event::Removed => EndpointState::Dead,
            event => self.stay(EndpointState::AwaitingTid(state), event),
        }
    }

    #[inline(never)]
    pub(super) fn in_tid_overdue(
        &mut self,
        cookie: R::OfldConnCookie,
        event: Event<'_, R>,
    ) -> EndpointState<R> {
        match event {
            // The SYN has lost its place in the backlog, so its TID is released at once.
            Event::Fw6PassiveOfldConnRpl(Ok(tid)) => match self.claim_tid(tid) {
                Some(_released) => EndpointState::Dead,
                None => EndpointState::TidOverdue(cookie),
            },
            Event::Fw6PassiveOfldConnRpl(Err(retval)) => self.passive_ofld_conn_failed(retval),
            Event::Removed => EndpointState::Dead,
            event => self.stay(EndpointState::TidOverdue(cookie), event),
        }
    }

    fn passive_ofld_conn_failed(&mut self, retval: u8) -> EndpointState<R> {
        self.host.report(Diagnostic::PassiveOfldConnFailed(retval));
        self.discard(Error::Io)
    }

    /// Handles `CPL_PASS_ACCEPT_REQ`, or a filtered SYN that has got its TID.
    pub(super) fn pass_accept_req(
        &mut self,
        tid: R::Tid,
        slot: R::BacklogSlot,
    ) -> EndpointState<R> {
        match self.host.send_pass_accept_rpl(tid, &slot) {
            Ok(tcp) => {
                self.set_history(HistoryBit::PassAcceptReq);
                EndpointState::SynReceived(HalfOpen { tcp, slot })
            }
            Err(error) => self.discard(error),
        }
    }

    #[inline(never)]
    pub(super) fn in_syn_received(
        &mut self,
        mut state: HalfOpen<R>,
        event: Event<'_, R>,
    ) -> EndpointState<R> {
        match event {
            Event::PassEstablish(handshake) => {
                self.set_history(HistoryBit::PassEstab);
                match self.host.send_flowc(&mut state.tcp, handshake) {
                    Ok(()) => EndpointState::MpaReqWait(state),
                    Err(error) => self.discard(error),
                }
            }
            Event::Deadline | Event::Displaced => self.abort_handshake(state.tcp),
            Event::AbortReqRss { .. } => {
                self.abort_req_rss(Aborting::new(state.tcp, Consumer::NONE), 0)
            }
            // The adapter has never seen our PASS_ACCEPT_RPL, so it has nothing to abort.
            Event::ArpFailure => self.discard(Error::Unreachable),
            Event::Removed => EndpointState::Dead,
            event => self.stay(EndpointState::SynReceived(state), event),
        }
    }

    fn abort_handshake(&mut self, mut tcp: R::Tcp) -> EndpointState<R> {
        if let Err(error) = self.host.send_flowc_for_abort(&mut tcp) {
            return self.discard(error);
        }
        self.record_error(Error::TimedOut);
        let mut state = Aborting::new(tcp, Consumer::NONE);
        state.tcp_state = TcpState::SynReceived;
        self.begin_abort(state)
    }
}
