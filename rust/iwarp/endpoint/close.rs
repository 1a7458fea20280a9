// SPDX-License-Identifier: GPL-2.0

//! The orderly close, from our `CPL_CLOSE_CON_REQ` until both `CPL_CLOSE_CON_RPL` and
//! `CPL_PEER_CLOSE` have come.
//!
//! A send completes when TCP has it. So until our FIN has been acknowledged, a reset can lose data
//! that the consumer takes for sent, and neither the consumer nor the deadline causes one.

use super::{
    event::Event,
    host::{
        Host,
        Resources, //
    },
    record::HistoryBit,
    state::{
        Aborting,
        BeforeFin,
        Closing,
        Consumer,
        EndpointState,
        Lingering,
        PeerFin, //
    },
    Transition, //
};
use crate::{
    qp::ConnectionEvent,
    Error, //
};

impl<R: Resources, H: Host<R>> Transition<'_, R, H> {
    pub(super) fn send_close_con_req(
        &mut self,
        mut tcp: R::Tcp,
        consumer: Consumer<R>,
        before_fin: BeforeFin,
        peer_fin: PeerFin,
    ) -> EndpointState<R> {
        self.set_history(HistoryBit::EpDiscClose);
        if let Err(error) = self.host.send_close_con_req(&mut tcp) {
            self.set_history(HistoryBit::EpDiscFail);
            self.record_error(error);
            return self.abort(tcp, consumer);
        }
        EndpointState::Closing(Closing {
            tcp,
            consumer,
            before_fin,
            peer_fin,
            fin_acknowledged: false,
        })
    }

    #[inline(never)]
    pub(super) fn in_closing(
        &mut self,
        mut state: Closing<R>,
        event: Event<'_, R>,
    ) -> EndpointState<R> {
        let may_hold_sends =
            state.before_fin == BeforeFin::CompletedSends && !state.fin_acknowledged;
        match event {
            Event::PeerClose if state.peer_fin == PeerFin::NotYet => {
                state.peer_fin = PeerFin::Received
            }
            Event::CloseConRpl if !state.fin_acknowledged => state.fin_acknowledged = true,
            Event::RdmaTerminate(cause) => self.rdma_terminate(state.consumer.qp.as_ref(), cause),
            Event::RxData { .. } => {}
            Event::AbortReqRss { srqidx, .. } => {
                return self.abort_req_rss(Aborting::new(state.tcp, state.consumer), srqidx);
            }
            Event::Deadline if may_hold_sends && self.host.may_outlive_consumer() => {
                return self.linger(state);
            }
            Event::Deadline | Event::Evicted => return self.abort(state.tcp, state.consumer),
            Event::ArpFailure => {
                self.record_error(Error::Unreachable);
                return self.abort(state.tcp, state.consumer);
            }
            Event::Removed => {
                let aborting = Aborting::new(state.tcp, state.consumer);
                return self.release(aborting, HistoryBit::CloseUpcall);
            }
            event => return self.stay(EndpointState::Closing(state), event),
        }
        if state.peer_fin == PeerFin::NotYet || !state.fin_acknowledged {
            return EndpointState::Closing(state);
        }

        drop(state.tcp);
        if let Some(qp) = state.consumer.qp {
            self.host.notify_qp(&qp, ConnectionEvent::Closed);
        }
        if let Some(id) = state.consumer.id {
            self.set_history(HistoryBit::CloseUpcall);
            self.host.close(id, Ok(()));
        }
        EndpointState::Dead
    }

    /// Tells the consumer that the close has timed out, and leaves the rest to TCP.
    fn linger(&mut self, state: Closing<R>) -> EndpointState<R> {
        if let Some(qp) = state.consumer.qp {
            self.host.notify_qp(&qp, ConnectionEvent::Failed);
        }
        self.report_abort(state.consumer.id, HistoryBit::CloseUpcall);
        EndpointState::Lingering(Lingering {
            tcp: state.tcp,
            peer_fin: state.peer_fin,
        })
    }

    #[inline(never)]
    pub(super) fn in_lingering(
        &mut self,
        mut state: Lingering<R>,
        event: Event<'_, R>,
    ) -> EndpointState<R> {
        match event {
            Event::CloseConRpl if state.peer_fin == PeerFin::Received => EndpointState::Dead,
            // The peer has everything now, and gets one more deadline for its own FIN.
            Event::CloseConRpl => EndpointState::Closing(Closing {
                tcp: state.tcp,
                consumer: Consumer::NONE,
                before_fin: BeforeFin::CompletedSends,
                peer_fin: PeerFin::NotYet,
                fin_acknowledged: true,
            }),
            Event::PeerClose if state.peer_fin == PeerFin::NotYet => {
                state.peer_fin = PeerFin::Received;
                EndpointState::Lingering(state)
            }
            Event::RxData { .. } | Event::RdmaTerminate(_) => EndpointState::Lingering(state),
            Event::AbortReqRss { .. } => {
                self.abort_req_rss(Aborting::new(state.tcp, Consumer::NONE), 0)
            }
            Event::ArpFailure | Event::Evicted => self.abort(state.tcp, Consumer::NONE),
            Event::Removed => EndpointState::Dead,
            event => self.stay(EndpointState::Lingering(state), event),
        }
    }
}
