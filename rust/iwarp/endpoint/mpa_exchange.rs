// SPDX-License-Identifier: GPL-2.0

//! The exchange of MPA frames on a new TCP connection, up to the decision to enter RDMA mode.
//!
//! Our frame goes out in a `FW_OFLD_TX_DATA_WR`. The peer's comes in one or more `CPL_RX_DATA`.

use super::{
    event::Event,
    failure::Detail,
    host::{
        Diagnostic,
        Host,
        Resources, //
    },
    record::HistoryBit,
    state::{
        Aborting,
        BeforeFin,
        Consumer,
        EndpointState,
        HalfOpen,
        Initiator,
        MpaReqRcvd,
        MpaReqSent,
        PeerFin,
        Role, //
    },
    Transition, //
};
use crate::{
    mpa::{
        Kind,
        Offer,
        Terms, //
    },
    status::Status,
    Error,
    Result, //
};

impl<R: Resources, H: Host<R>> Transition<'_, R, H> {
    /// Handles `CPL_RX_DATA` while the peer's frame is due.
    fn rx_data(&mut self, tcp: &mut R::Tcp, bytes: &[u8], len: u32) {
        self.host.send_rx_data_ack(tcp, len);
        self.common.inbound.push(bytes);
    }

    #[inline(never)]
    pub(super) fn send_mpa_request(
        &mut self,
        mut tcp: R::Tcp,
        handshake: R::Handshake,
        initiator: Initiator<R>,
    ) -> EndpointState<R> {
        if let Err(error) = self.host.send_flowc(&mut tcp, handshake) {
            drop(tcp);
            self.fail_initiator(initiator, error);
            return EndpointState::Dead;
        }
        let common = &mut *self.common;
        common.inbound.reset();
        let request = common
            .policy
            .request(common.depths, common.private.as_slice());
        common.record.negotiation.offered = Some(request.proposal());
        let result = self.host.send_tx_data(&mut tcp, &request);
        let state = MpaReqSent { tcp, initiator };
        match result {
            Ok(()) => EndpointState::MpaReqSent(state),
            Err(error) => self.abort_mpa_request(state, error),
        }
    }

    #[inline(never)]
    pub(super) fn in_mpa_req_sent(
        &mut self,
        mut state: MpaReqSent<R>,
        event: Event<'_, R>,
    ) -> EndpointState<R> {
        match event {
            Event::RxData { bytes, len } => {
                self.rx_data(&mut state.tcp, bytes, len);
                self.process_mpa_reply(state)
            }
            Event::PeerClose => {
                self.fail_initiator(state.initiator, Error::Reset);
                self.close_without_consumer(state.tcp, PeerFin::Received)
            }
            Event::AbortReqRss { status, .. } => {
                self.host.send_abort_rpl(&mut state.tcp);
                drop(state.tcp);
                // A peer that knows only revision 1 resets the connection on seeing a later one.
                if status == Status::CONN_RESET && self.common.policy.is_enhanced() {
                    self.common.policy.revision = 1;
                    self.host.report(Diagnostic::RetryWithRevision1);
                    return self.reconnect(state.initiator);
                }
                self.fail_initiator(state.initiator, Error::Reset);
                EndpointState::Dead
            }
            Event::Removed => {
                drop(state.tcp);
                self.fail_initiator(state.initiator, Error::Io);
                EndpointState::Dead
            }
            Event::Deadline => self.abort_mpa_request(state, Error::TimedOut),
            Event::ArpFailure => self.abort_mpa_request(state, Error::Unreachable),
            Event::Abort => self.abort_mpa_request(state, Error::Aborted),
            event => self.stay(EndpointState::MpaReqSent(state), event),
        }
    }

    #[inline(never)]
    fn process_mpa_reply(&mut self, state: MpaReqSent<R>) -> EndpointState<R> {
        let common = &*self.common;
        match common.inbound.frame(Kind::Reply, common.policy.revision) {
            Ok(None) => EndpointState::MpaReqSent(state),
            Err(malformed) => {
                self.detail = Detail::Malformed(malformed);
                self.abort_mpa_request(state, malformed.into())
            }
            Ok(Some(reply)) if reply.reject => self.abort_mpa_request(state, Error::Refused),
            Ok(Some(reply)) => {
                let (terms, objection) = common.policy.terms_from_reply(common.depths, &reply);
                let Initiator { id, qp } = state.initiator;
                self.send_ri_init(state.tcp, qp, &terms, Role::Initiator { id, objection })
            }
        }
    }

    #[inline(never)]
    fn abort_mpa_request(&mut self, state: MpaReqSent<R>, error: Error) -> EndpointState<R> {
        let next = self.abort(state.tcp, Consumer::NONE);
        self.fail_initiator(state.initiator, error);
        next
    }

    #[inline(never)]
    pub(super) fn in_mpa_req_wait(
        &mut self,
        mut state: HalfOpen<R>,
        event: Event<'_, R>,
    ) -> EndpointState<R> {
        match event {
            Event::RxData { bytes, len } => {
                self.rx_data(&mut state.tcp, bytes, len);
                self.process_mpa_request(state)
            }
            Event::PeerClose => self.peer_closed_early(state.tcp),
            Event::AbortReqRss { .. } => {
                self.abort_req_rss(Aborting::new(state.tcp, Consumer::NONE), 0)
            }
            Event::Deadline | Event::Displaced => self.refuse(state.tcp, Error::TimedOut),
            Event::Removed => EndpointState::Dead,
            event => self.stay(EndpointState::MpaReqWait(state), event),
        }
    }

    #[inline(never)]
    fn process_mpa_request(&mut self, state: HalfOpen<R>) -> EndpointState<R> {
        let common = &mut *self.common;
        let request = match common.inbound.frame(Kind::Request, common.policy.revision) {
            Ok(Some(request)) => request,
            Ok(None) => return EndpointState::MpaReqWait(state),
            Err(malformed) => {
                self.detail = Detail::Malformed(malformed);
                return self.refuse(state.tcp, malformed.into());
            }
        };
        common.record.negotiation.offered = Some(request.proposal());
        let offer = common.policy.offer_from_request(&request);
        common.depths = offer.depths().unwrap_or_default();
        common.record.set_history(HistoryBit::ConnReqUpcall);

        let HalfOpen { tcp, slot } = state;
        let peer = offer.depths().unwrap_or(common.policy.unstated_depths());
        match self.host.connect_request(slot, peer, request.private) {
            Ok(()) => EndpointState::MpaReqRcvd(MpaReqRcvd { tcp, offer }),
            Err(error) => self.refuse(tcp, error),
        }
    }

    #[inline(never)]
    pub(super) fn in_mpa_req_rcvd(
        &mut self,
        state: MpaReqRcvd<R>,
        event: Event<'_, R>,
    ) -> EndpointState<R> {
        match event {
            Event::Accept {
                id,
                qp,
                ird,
                ord,
                private,
            } => {
                self.set_history(HistoryBit::UlpAccept);
                let MpaReqRcvd { tcp, offer } = state;
                match qp.and_then(|qp| Ok((qp, self.accept_terms(&offer, ird, ord, private)?))) {
                    Ok((qp, terms)) => {
                        self.set_history(HistoryBit::CmIdRefed);
                        self.set_history(HistoryBit::QpRefed);
                        self.send_ri_init(tcp, qp, &terms, Role::Responder { id, offer, terms })
                    }
                    Err(error) => {
                        self.host.accept_failed(id, error);
                        self.refuse(tcp, error)
                    }
                }
            }
            Event::Reject(private) => self.reject(state, private),
            // MPA has the peer send nothing more until it has our reply.
            Event::RxData { .. } => self.refuse(state.tcp, Error::Protocol),
            Event::PeerClose => self.peer_closed_early(state.tcp),
            Event::AbortReqRss { .. } => {
                self.abort_req_rss(Aborting::new(state.tcp, Consumer::NONE), 0)
            }
            Event::Deadline => self.refuse(state.tcp, Error::TimedOut),
            Event::Removed => EndpointState::Dead,
            event => self.stay(EndpointState::MpaReqRcvd(state), event),
        }
    }

    /// Checks what the consumer accepts with, and keeps its private data for the MPA reply.
    fn accept_terms(&mut self, offer: &Offer, ird: u32, ord: u32, private: &[u8]) -> Result<Terms> {
        let common = &mut *self.common;
        if private.len() > offer.max_private() {
            return Err(Error::Invalid);
        }
        common.private.push(private)?;
        Ok(offer.accept(&common.policy, common.policy.depths(ird, ord)?))
    }

    #[inline(never)]
    fn reject(&mut self, state: MpaReqRcvd<R>, private: &[u8]) -> EndpointState<R> {
        self.set_history(HistoryBit::UlpReject);
        let MpaReqRcvd { mut tcp, offer } = state;
        // MPA revision 0 has no frame for a rejection.
        if self.common.policy.revision == 0 {
            return self.refuse(tcp, Error::Refused);
        }
        let rejection = offer.rejection(&self.common.policy, private);
        match self.host.send_tx_data(&mut tcp, &rejection) {
            Ok(()) => {
                self.record_error(Error::Refused);
                self.close_without_consumer(tcp, PeerFin::NotYet)
            }
            Err(error) => self.refuse(tcp, error),
        }
    }

    /// Follows a peer that has sent its FIN before our consumer has accepted.
    fn peer_closed_early(&mut self, tcp: R::Tcp) -> EndpointState<R> {
        self.record_error(Error::Reset);
        self.close_without_consumer(tcp, PeerFin::Received)
    }

    fn close_without_consumer(&mut self, tcp: R::Tcp, peer_fin: PeerFin) -> EndpointState<R> {
        self.send_close_con_req(tcp, Consumer::NONE, BeforeFin::NothingPromised, peer_fin)
    }

    /// Aborts a passive connection that has no QP and no cm_id.
    fn refuse(&mut self, tcp: R::Tcp, error: Error) -> EndpointState<R> {
        self.record_error(error);
        self.abort(tcp, Consumer::NONE)
    }
}
