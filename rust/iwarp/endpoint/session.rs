// SPDX-License-Identifier: GPL-2.0

//! Into RDMA mode and out of it again.

use super::{
    event::Event,
    failure::Detail,
    host::{
        Host,
        Resources, //
    },
    record::Milestone,
    state::{
        Ending,
        Established,
        Fini,
        Finishing,
        Remains,
        Session,
        Starter,
        Starting,
        State, //
    },
    Step, //
};
use crate::{
    mpa::{
        Kind,
        Terminate,
        Terms, //
    },
    Error, //
};

impl<R: Resources, H: Host<R>> Step<'_, R, H> {
    #[inline(never)]
    pub(super) fn start(
        &mut self,
        mut link: R::Link,
        qp: R::Qp,
        terms: &Terms,
        starter: Starter<R>,
    ) -> State<R> {
        self.memory.depths = terms.depths;
        self.memory.record.negotiation.agreed = Some(*terms);
        let sent = self.host.start_rdma(&mut link, &qp, terms);
        let state = Starting {
            link,
            qp,
            starter,
            ending: None,
            peer_closed: false,
            failure: None,
        };
        match sent {
            Ok(()) => State::Starting(state),
            Err(error) => self.abort_start(state, error),
        }
    }

    #[inline(never)]
    pub(super) fn starting(&mut self, mut state: Starting<R>, event: Event<'_, R>) -> State<R> {
        match event {
            Event::RdmaStarted(Ok(())) => {
                return match state.failure {
                    Some(error) => self.abort_start(state, error),
                    None => self.started(state),
                };
            }
            Event::RdmaStarted(Err(error)) => return self.abort_start(state, error),
            Event::Deadline => return self.abort_start(state, Error::TimedOut),
            Event::Data { .. } => state.failure = Some(self.blame(Error::Protocol)),
            Event::Evicted => state.failure = Some(self.blame(Error::Io)),
            Event::Abort if state.ending.is_some() => {}
            Event::Abort => state.failure = Some(self.blame(Error::Aborted)),
            // The firmware drops the request of an aborted connection without answering it.
            Event::PeerAborted { srq_index, .. } => {
                let (link, remains) = self.fail_start(state, Error::Reset);
                return self.peer_aborted(link, remains, srq_index);
            }
            Event::Removed => {
                let (link, remains) = self.fail_start(state, Error::Io);
                return self.release(link, remains, Milestone::CloseUpcall);
            }
            Event::PeerClosed => state.peer_closed = true,
            Event::PeerTerminated(cause) => state.ending = Some(Ending::PeerTerminated(cause)),
            Event::Terminate(cause) => _ = state.ending.get_or_insert(Ending::Terminate(cause)),
            Event::Close => _ = state.ending.get_or_insert(Ending::Close),
            event => return self.unmoved(State::Starting(state), event),
        }
        State::Starting(state)
    }

    fn fail_start(&mut self, state: Starting<R>, error: Error) -> (R::Link, Remains<R>) {
        let error = self.blame(error);
        self.host.qp_aborting(&state.qp);
        match state.starter {
            Starter::Initiator { id, .. } => self.fail_connect(id, error),
            Starter::Responder { id, .. } => self.host.accept_failed(id, error),
        }
        (state.link, Remains::new(state.qp, None))
    }

    #[inline(never)]
    fn abort_start(&mut self, state: Starting<R>, error: Error) -> State<R> {
        let (link, remains) = self.fail_start(state, error);
        self.abort(link, remains)
    }

    #[inline(never)]
    fn started(&mut self, mut state: Starting<R>) -> State<R> {
        let memory = &*self.memory;
        let (id, unacknowledged) = match state.starter {
            Starter::Initiator {
                id,
                objection: Some(cause),
            } => {
                self.host.qp_terminating(&state.qp);
                self.fail_connect(id, Error::NoMemory);
                let remains = Remains::new(state.qp, None);
                return self.terminate(state.link, remains, cause, state.peer_closed);
            }
            Starter::Initiator { id, objection } => match self.report_connected(id) {
                Ok(id) => (id, false),
                Err(id) => {
                    state.starter = Starter::Initiator { id, objection };
                    return self.abort_start(state, Error::NoMemory);
                }
            },
            Starter::Responder { id, offer, terms } => {
                let reply = offer.reply(&terms, memory.private.as_slice());
                if let Err(error) = self.host.send(&mut state.link, &reply) {
                    state.starter = Starter::Responder { id, offer, terms };
                    return self.abort_start(state, error);
                }
                self.mark(Milestone::EstabUpcall);
                (self.host.accepted(id, terms.depths.mirrored()), true)
            }
        };

        let (link, qp) = (state.link, state.qp);
        let session = Session { link, qp, id };
        match state.ending {
            Some(ending) => self.end(session, ending, state.peer_closed),
            None if state.peer_closed => self.end(session, Ending::Close, true),
            None => State::Established(Established {
                session,
                unacknowledged,
            }),
        }
    }

    fn report_connected(
        &mut self,
        id: R::ConnectingId,
    ) -> core::result::Result<R::ConnectedId, R::ConnectingId> {
        self.mark(Milestone::ConnRplUpcall);
        let memory = &*self.memory;
        let Ok(Some(reply)) = memory.inbound.frame(Kind::Reply, memory.policy.revision) else {
            return Err(id);
        };
        let peer = match reply.enhanced {
            Some(_) => memory.depths.mirrored(),
            None => memory.policy.unstated_depths(),
        };
        self.host.connected(id, peer, reply.private)
    }

    #[inline(never)]
    pub(super) fn established(
        &mut self,
        mut state: Established<R>,
        event: Event<'_, R>,
    ) -> State<R> {
        match event {
            Event::Sent => {
                state.unacknowledged = false;
                State::Established(state)
            }
            Event::Close => self.end(state.session, Ending::Close, false),
            Event::PeerClosed => self.end(state.session, Ending::Close, true),
            Event::Terminate(cause) => self.end(state.session, Ending::Terminate(cause), false),
            Event::PeerTerminated(cause) => {
                self.end(state.session, Ending::PeerTerminated(cause), false)
            }
            // The adapter has fallen out of RDMA mode.
            Event::Data { len, .. } => {
                self.blame(Error::Protocol);
                self.host.consumed(&mut state.session.link, len);
                self.host.qp_terminating(&state.session.qp);
                self.finish(state.session, false, false)
            }
            Event::Abort => self.abort_session(state.session, Error::Aborted),
            Event::Unresolved => self.abort_session(state.session, Error::Unreachable),
            Event::Deadline if state.unacknowledged => {
                self.abort_session(state.session, Error::TimedOut)
            }
            Event::PeerAborted { srq_index, .. } => {
                let (link, remains) = self.dissolve(state.session);
                self.peer_aborted(link, remains, srq_index)
            }
            Event::Removed => {
                let (link, remains) = self.dissolve(state.session);
                self.release(link, remains, Milestone::CloseUpcall)
            }
            event => self.unmoved(State::Established(state), event),
        }
    }

    fn dissolve(&mut self, session: Session<R>) -> (R::Link, Remains<R>) {
        let id = self.host.skip_disconnect(session.id);
        (session.link, Remains::new(session.qp, Some(id)))
    }

    #[inline(never)]
    fn abort_session(&mut self, session: Session<R>, error: Error) -> State<R> {
        self.blame(error);
        let (link, remains) = self.dissolve(session);
        self.abort(link, remains)
    }

    fn end(&mut self, session: Session<R>, ending: Ending, peer_closed: bool) -> State<R> {
        match ending {
            Ending::Close => {
                self.host.qp_closing(&session.qp);
                self.finish(session, peer_closed, false)
            }
            Ending::PeerTerminated(cause) => {
                self.peer_terminated(Some(&session.qp), cause);
                self.finish(session, peer_closed, true)
            }
            Ending::Terminate(cause) => {
                self.blame(Error::Protocol);
                let (link, remains) = self.dissolve(session);
                self.terminate(link, remains, cause, peer_closed)
            }
        }
    }

    pub(super) fn peer_terminated(&mut self, qp: Option<&R::Qp>, cause: Terminate) {
        self.found = Detail::Received(cause);
        self.blame(Error::Reset);
        if let Some(qp) = qp {
            self.host.qp_terminated(qp);
        }
    }

    fn terminate(
        &mut self,
        mut link: R::Link,
        remains: Remains<R>,
        cause: Terminate,
        peer_closed: bool,
    ) -> State<R> {
        self.found = Detail::Sent(cause);
        match self.host.terminate(&mut link, cause) {
            Ok(()) => self.close(link, remains, peer_closed),
            Err(_) => self.abort(link, remains),
        }
    }

    fn finish(&mut self, mut session: Session<R>, peer_closed: bool, abortive: bool) -> State<R> {
        match self.host.finish_rdma(&mut session.link) {
            Ok(()) => State::Finishing(Finishing {
                session,
                peer_closed,
                abortive,
            }),
            Err(error) => self.abort_session(session, error),
        }
    }

    #[inline(never)]
    pub(super) fn finishing(&mut self, mut state: Finishing<R>, event: Event<'_, R>) -> State<R> {
        match event {
            Event::RdmaFinished(Ok(())) => return self.finished(state),
            Event::RdmaFinished(Err(error)) => return self.abort_session(state.session, error),
            Event::Deadline => {
                let (link, mut remains) = self.dissolve(state.session);
                remains.fini = Fini::Unanswered;
                return self.abort(link, remains);
            }
            Event::PeerAborted { srq_index, .. } => {
                let (link, remains) = self.dissolve(state.session);
                return self.peer_aborted(link, remains, srq_index);
            }
            Event::Removed => {
                let (link, remains) = self.dissolve(state.session);
                return self.release(link, remains, Milestone::CloseUpcall);
            }
            Event::PeerClosed => state.peer_closed = true,
            Event::PeerTerminated(cause) => {
                self.peer_terminated(Some(&state.session.qp), cause);
                state.abortive = true;
            }
            Event::Evicted => state.abortive = true,
            Event::Data { .. } => {}
            event => return self.unmoved(State::Finishing(state), event),
        }
        State::Finishing(state)
    }

    #[inline(never)]
    fn finished(&mut self, state: Finishing<R>) -> State<R> {
        self.host.qp_stopped(&state.session.qp);
        if state.abortive {
            return self.abort_session(state.session, Error::Reset);
        }
        let Session { link, qp, id } = state.session;
        let id = if state.peer_closed {
            self.mark(Milestone::DisconnUpcall);
            self.host.disconnected(id)
        } else {
            self.host.skip_disconnect(id)
        };
        let mut remains = Remains::new(qp, Some(id));
        remains.fini = Fini::Confirmed;
        self.close(link, remains, state.peer_closed)
    }
}
