// SPDX-License-Identifier: GPL-2.0

//! Into RDMA mode with `FW_RI_TYPE_INIT`, and out of it with `FW_RI_TYPE_FINI` or a Terminate.

use super::{
    event::Event,
    failure::Detail,
    host::{
        Host,
        Resources, //
    },
    record::HistoryBit,
    state::{
        Aborting,
        AfterFini,
        BeforeFin,
        Connected,
        Consumer,
        EndpointState,
        FpduMode,
        LeaveReason,
        PeerFin,
        RiFiniSent,
        RiInitSent,
        RiWr,
        Role, //
    },
    Transition, //
};
use crate::{
    mpa::{
        Kind,
        Terminate,
        Terms, //
    },
    qp::ConnectionEvent,
    Error, //
};

impl<R: Resources, H: Host<R>> Transition<'_, R, H> {
    #[inline(never)]
    pub(super) fn send_ri_init(
        &mut self,
        mut tcp: R::Tcp,
        qp: R::Qp,
        terms: &Terms,
        role: Role<R>,
    ) -> EndpointState<R> {
        self.common.depths = terms.depths;
        self.common.record.negotiation.agreed = Some(*terms);
        let result = match self.host.move_qp_to_rts(&qp, terms.depths) {
            Ok(attributes) => self.host.send_ri_init(&mut tcp, &attributes, terms),
            Err(error) => Err(error),
        };
        let state = RiInitSent {
            tcp,
            qp,
            role,
            leave: None,
            peer_fin: PeerFin::NotYet,
            abort: None,
        };
        match result {
            Ok(()) => EndpointState::RiInitSent(state),
            Err(error) => self.abort_init(state, error),
        }
    }

    #[inline(never)]
    pub(super) fn in_ri_init_sent(
        &mut self,
        mut state: RiInitSent<R>,
        event: Event<'_, R>,
    ) -> EndpointState<R> {
        match event {
            Event::RiInitRpl { retval: 0 } => {
                return match state.abort {
                    Some(error) => self.abort_init(state, error),
                    None => self.ri_init_confirmed(state),
                };
            }
            Event::RiInitRpl { retval } => return self.abort_init(state, Error::Firmware(retval)),
            Event::Deadline => {
                let mut aborting = self.fail_init(state, Error::TimedOut);
                aborting.unanswered = Some(RiWr::Init);
                return self.begin_abort(aborting);
            }
            // The firmware may drop the RI init of an aborted connection without replying.
            Event::AbortReqRss { srqidx, .. } => {
                let mut aborting = self.fail_init(state, Error::Reset);
                aborting.unanswered = Some(RiWr::Init);
                return self.abort_req_rss(aborting, srqidx);
            }
            Event::Removed => {
                let aborting = self.fail_init(state, Error::Io);
                return self.release(aborting, HistoryBit::CloseUpcall);
            }
            Event::RxData { .. } => state.abort = Some(self.record_error(Error::Protocol)),
            Event::Evicted => state.abort = Some(self.record_error(Error::Io)),
            Event::Abort if state.leave.is_some() => {}
            Event::Abort => state.abort = Some(self.record_error(Error::Aborted)),
            Event::PeerClose => state.peer_fin = PeerFin::Received,
            Event::RdmaTerminate(cause) => state.leave = Some(LeaveReason::PeerTerminated(cause)),
            Event::Terminate(cause) => {
                state.leave = state.leave.or(Some(LeaveReason::SendTerminate(cause)))
            }
            Event::Close => state.leave = state.leave.or(Some(LeaveReason::Close)),
            event => return self.stay(EndpointState::RiInitSent(state), event),
        }
        EndpointState::RiInitSent(state)
    }

    /// Fails the connect or the accept, and returns what is left to abort.
    fn fail_init(&mut self, state: RiInitSent<R>, error: Error) -> Aborting<R> {
        let error = self.record_error(error);
        self.host.notify_qp(&state.qp, ConnectionEvent::Aborting);
        match state.role {
            Role::Initiator { id, .. } => self.fail_connect(id, error),
            Role::Responder { id, .. } => self.host.accept_failed(id, error),
        }
        Aborting::new(
            state.tcp,
            Consumer {
                qp: Some(state.qp),
                id: None,
            },
        )
    }

    #[inline(never)]
    fn abort_init(&mut self, state: RiInitSent<R>, error: Error) -> EndpointState<R> {
        let aborting = self.fail_init(state, error);
        self.begin_abort(aborting)
    }

    /// Tells the consumer that the connection is up. The responder sends its MPA reply only now,
    /// because the peer may send RDMA messages as soon as it has that reply.
    #[inline(never)]
    fn ri_init_confirmed(&mut self, mut state: RiInitSent<R>) -> EndpointState<R> {
        let awaits_fw4_ack = matches!(state.role, Role::Responder { .. });
        let id = match state.role {
            Role::Initiator {
                id,
                objection: Some(cause),
            } => {
                self.host.notify_qp(&state.qp, ConnectionEvent::Terminating);
                self.fail_connect(id, Error::NoMemory);
                let consumer = Consumer {
                    qp: Some(state.qp),
                    id: None,
                };
                return self.send_ri_terminate(state.tcp, consumer, cause, state.peer_fin);
            }
            Role::Initiator { id, objection } => match self.report_connected(id) {
                Ok(id) => id,
                Err(id) => {
                    state.role = Role::Initiator { id, objection };
                    return self.abort_init(state, Error::NoMemory);
                }
            },
            Role::Responder { id, offer, terms } => {
                let reply = offer.reply(&terms, self.common.private.as_slice());
                if let Err(error) = self.host.send_tx_data(&mut state.tcp, &reply) {
                    state.role = Role::Responder { id, offer, terms };
                    return self.abort_init(state, error);
                }
                self.set_history(HistoryBit::EstabUpcall);
                self.host.established(id, terms.depths.mirrored())
            }
        };

        let connection = Connected {
            tcp: state.tcp,
            qp: state.qp,
            id,
        };
        match (state.leave, state.peer_fin) {
            (Some(reason), peer_fin) => self.leave_rdma_mode(connection, reason, peer_fin),
            (None, PeerFin::Received) => {
                self.leave_rdma_mode(connection, LeaveReason::Close, PeerFin::Received)
            }
            (None, PeerFin::NotYet) => EndpointState::FpduMode(FpduMode {
                connection,
                awaits_fw4_ack,
            }),
        }
    }

    fn report_connected(
        &mut self,
        id: R::ConnectingId,
    ) -> core::result::Result<R::ConnectedId, R::ConnectingId> {
        self.set_history(HistoryBit::ConnRplUpcall);
        let common = &*self.common;
        let Ok(Some(reply)) = common.inbound.frame(Kind::Reply, common.policy.revision) else {
            return Err(id);
        };
        let peer = match reply.enhanced {
            Some(_) => common.depths.mirrored(),
            None => common.policy.unstated_depths(),
        };
        self.host.connect_reply(id, peer, reply.private)
    }

    #[inline(never)]
    pub(super) fn in_fpdu_mode(
        &mut self,
        mut state: FpduMode<R>,
        event: Event<'_, R>,
    ) -> EndpointState<R> {
        let (reason, peer_fin) = match event {
            Event::Fw4Ack => {
                state.awaits_fw4_ack = false;
                return EndpointState::FpduMode(state);
            }
            Event::Close => (LeaveReason::Close, PeerFin::NotYet),
            Event::PeerClose => (LeaveReason::Close, PeerFin::Received),
            Event::Terminate(cause) => (LeaveReason::SendTerminate(cause), PeerFin::NotYet),
            Event::RdmaTerminate(cause) => (LeaveReason::PeerTerminated(cause), PeerFin::NotYet),
            // Streaming data means that the adapter has fallen out of RDMA mode.
            Event::RxData { len, .. } => {
                self.record_error(Error::Protocol);
                self.host.send_rx_data_ack(&mut state.connection.tcp, len);
                self.host
                    .notify_qp(&state.connection.qp, ConnectionEvent::Terminating);
                return self.send_ri_fini(state.connection, PeerFin::NotYet, AfterFini::Close);
            }
            Event::Abort => return self.abort_connection(state.connection, Error::Aborted),
            Event::ArpFailure => {
                return self.abort_connection(state.connection, Error::Unreachable)
            }
            Event::Deadline if state.awaits_fw4_ack => {
                return self.abort_connection(state.connection, Error::TimedOut)
            }
            Event::AbortReqRss { srqidx, .. } => {
                let aborting = self.prepare_abort(state.connection);
                return self.abort_req_rss(aborting, srqidx);
            }
            Event::Removed => {
                let aborting = self.prepare_abort(state.connection);
                return self.release(aborting, HistoryBit::CloseUpcall);
            }
            event => return self.stay(EndpointState::FpduMode(state), event),
        };
        self.leave_rdma_mode(state.connection, reason, peer_fin)
    }

    /// Readies a connection for an abort, of which the consumer hears only by its close event.
    fn prepare_abort(&mut self, connection: Connected<R>) -> Aborting<R> {
        let id = self.host.skip_disconnect(connection.id);
        Aborting::new(
            connection.tcp,
            Consumer {
                qp: Some(connection.qp),
                id: Some(id),
            },
        )
    }

    #[inline(never)]
    fn abort_connection(&mut self, connection: Connected<R>, error: Error) -> EndpointState<R> {
        self.record_error(error);
        let aborting = self.prepare_abort(connection);
        self.begin_abort(aborting)
    }

    fn leave_rdma_mode(
        &mut self,
        connection: Connected<R>,
        reason: LeaveReason,
        peer_fin: PeerFin,
    ) -> EndpointState<R> {
        match reason {
            LeaveReason::Close => {
                self.host
                    .notify_qp(&connection.qp, ConnectionEvent::Closing);
                self.send_ri_fini(connection, peer_fin, AfterFini::Close)
            }
            LeaveReason::PeerTerminated(cause) => {
                self.rdma_terminate(Some(&connection.qp), cause);
                self.send_ri_fini(connection, peer_fin, AfterFini::Abort)
            }
            LeaveReason::SendTerminate(cause) => {
                self.record_error(Error::Protocol);
                let id = self.host.skip_disconnect(connection.id);
                let consumer = Consumer {
                    qp: Some(connection.qp),
                    id: Some(id),
                };
                self.send_ri_terminate(connection.tcp, consumer, cause, peer_fin)
            }
        }
    }

    /// Records a `CPL_RDMA_TERMINATE`, and tells the QP of it.
    pub(super) fn rdma_terminate(&mut self, qp: Option<&R::Qp>, cause: Terminate) {
        self.detail = Detail::Received(cause);
        self.record_error(Error::Reset);
        if let Some(qp) = qp {
            self.host.notify_qp(qp, ConnectionEvent::PeerTerminated);
        }
    }

    /// Sends a Terminate and then our FIN. No RI fini is sent, so the QP runs until TCP has closed.
    fn send_ri_terminate(
        &mut self,
        mut tcp: R::Tcp,
        consumer: Consumer<R>,
        cause: Terminate,
        peer_fin: PeerFin,
    ) -> EndpointState<R> {
        self.detail = Detail::Sent(cause);
        match self.host.send_ri_terminate(&mut tcp, cause) {
            Ok(()) => self.send_close_con_req(tcp, consumer, BeforeFin::NothingPromised, peer_fin),
            Err(_) => self.abort(tcp, consumer),
        }
    }

    fn send_ri_fini(
        &mut self,
        mut connection: Connected<R>,
        peer_fin: PeerFin,
        next: AfterFini,
    ) -> EndpointState<R> {
        match self.host.send_ri_fini(&mut connection.tcp) {
            Ok(()) => EndpointState::RiFiniSent(RiFiniSent {
                connection,
                peer_fin,
                next,
            }),
            Err(error) => self.abort_connection(connection, error),
        }
    }

    #[inline(never)]
    pub(super) fn in_ri_fini_sent(
        &mut self,
        mut state: RiFiniSent<R>,
        event: Event<'_, R>,
    ) -> EndpointState<R> {
        match event {
            Event::RiFiniRpl { retval: 0 } => return self.ri_fini_confirmed(state),
            Event::RiFiniRpl { retval } => {
                return self.abort_connection(state.connection, Error::Firmware(retval))
            }
            Event::Deadline => {
                let mut aborting = self.prepare_abort(state.connection);
                aborting.unanswered = Some(RiWr::Fini);
                return self.begin_abort(aborting);
            }
            Event::AbortReqRss { srqidx, .. } => {
                let mut aborting = self.prepare_abort(state.connection);
                aborting.unanswered = Some(RiWr::Fini);
                return self.abort_req_rss(aborting, srqidx);
            }
            Event::Removed => {
                let aborting = self.prepare_abort(state.connection);
                return self.release(aborting, HistoryBit::CloseUpcall);
            }
            Event::PeerClose => state.peer_fin = PeerFin::Received,
            Event::RdmaTerminate(cause) => {
                self.rdma_terminate(Some(&state.connection.qp), cause);
                state.next = AfterFini::Abort;
            }
            Event::Evicted => state.next = AfterFini::Abort,
            // What the peer has sent meanwhile arrives as streaming data, and has no taker.
            Event::RxData { .. } => {}
            event => return self.stay(EndpointState::RiFiniSent(state), event),
        }
        EndpointState::RiFiniSent(state)
    }

    #[inline(never)]
    fn ri_fini_confirmed(&mut self, state: RiFiniSent<R>) -> EndpointState<R> {
        self.host
            .notify_qp(&state.connection.qp, ConnectionEvent::FiniConfirmed);
        if state.next == AfterFini::Abort {
            return self.abort_connection(state.connection, Error::Reset);
        }
        let Connected { tcp, qp, id } = state.connection;
        let id = match state.peer_fin {
            PeerFin::Received => {
                self.set_history(HistoryBit::DisconnUpcall);
                self.host.disconnect(id)
            }
            PeerFin::NotYet => self.host.skip_disconnect(id),
        };
        let consumer = Consumer {
            qp: Some(qp),
            id: Some(id),
        };
        self.send_close_con_req(tcp, consumer, BeforeFin::CompletedSends, state.peer_fin)
    }
}
