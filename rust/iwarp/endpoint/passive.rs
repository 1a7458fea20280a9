// SPDX-License-Identifier: GPL-2.0

//! The side that listens, up to the consumer's decision.

use super::{
    event::Event,
    failure::Detail,
    host::{
        Host,
        Resources, //
    },
    record::Milestone,
    state::{
        HalfOpen,
        Offered,
        Querying,
        Remains,
        Starter,
        State, //
    },
    Step, //
};
use crate::{
    mpa::{
        Kind,
        Offer,
        Terms, //
    },
    Error,
    Result, //
};

impl<R: Resources, H: Host<R>> Step<'_, R, H> {
    /// Drops a connection that the adapter needs no abort for. A SYN's sender will try again.
    fn discard(&mut self, error: Error) -> State<R> {
        self.blame(error);
        State::Dead
    }

    #[inline(never)]
    pub(super) fn query(&mut self, query: R::Query, slot: R::Slot) -> State<R> {
        match self.host.query_firmware(&query, &slot) {
            Ok(()) => State::Querying(Querying {
                query,
                slot: Some(slot),
            }),
            Err(error) => self.discard(error),
        }
    }

    #[inline(never)]
    pub(super) fn querying(&mut self, state: Querying<R>, event: Event<'_, R>) -> State<R> {
        match event {
            Event::QueryAnswered(tid) => match (tid, state.slot) {
                (Ok(tid), Some(slot)) => self.answer(tid, slot),
                _ => self.discard(Error::Io),
            },
            Event::Deadline => State::Querying(Querying {
                query: state.query,
                slot: None,
            }),
            Event::Removed => State::Dead,
            event => self.unmoved(State::Querying(state), event),
        }
    }

    pub(super) fn answer(&mut self, tid: R::Tid, slot: R::Slot) -> State<R> {
        match self.host.answer_syn(tid, &slot) {
            Ok(link) => {
                self.mark(Milestone::PassAcceptReq);
                State::Answered(HalfOpen { link, slot })
            }
            Err(error) => self.discard(error),
        }
    }

    #[inline(never)]
    pub(super) fn answered(&mut self, mut state: HalfOpen<R>, event: Event<'_, R>) -> State<R> {
        match event {
            Event::Accepted(handshake) => {
                self.mark(Milestone::PassEstab);
                match self.host.announce(&mut state.link, Some(handshake)) {
                    Ok(()) => State::AwaitingRequest(state),
                    Err(error) => self.discard(error),
                }
            }
            Event::Deadline | Event::Displaced => match self.host.announce(&mut state.link, None) {
                Ok(()) => self.refuse(state.link, Error::TimedOut),
                Err(error) => self.discard(error),
            },
            Event::PeerAborted { .. } => self.peer_aborted(state.link, Remains::NONE, 0),
            // The adapter never saw our answer.
            Event::Unresolved => self.discard(Error::Unreachable),
            Event::Removed => State::Dead,
            event => self.unmoved(State::Answered(state), event),
        }
    }

    #[inline(never)]
    pub(super) fn awaiting_request(
        &mut self,
        mut state: HalfOpen<R>,
        event: Event<'_, R>,
    ) -> State<R> {
        match event {
            Event::Data { bytes, len } => {
                self.host.consumed(&mut state.link, len);
                self.memory.inbound.push(bytes);
                self.read_request(state)
            }
            Event::PeerClosed => self.deserted(state.link),
            Event::PeerAborted { .. } => self.peer_aborted(state.link, Remains::NONE, 0),
            Event::Deadline | Event::Displaced => self.refuse(state.link, Error::TimedOut),
            Event::Removed => State::Dead,
            event => self.unmoved(State::AwaitingRequest(state), event),
        }
    }

    #[inline(never)]
    fn read_request(&mut self, state: HalfOpen<R>) -> State<R> {
        let memory = &mut *self.memory;
        let request = match memory.inbound.frame(Kind::Request, memory.policy.revision) {
            Ok(Some(request)) => request,
            Ok(None) => return State::AwaitingRequest(state),
            Err(malformed) => {
                self.found = Detail::Malformed(malformed);
                return self.refuse(state.link, malformed.into());
            }
        };
        memory.record.negotiation.offered = Some(request.proposal());
        let offer = memory.policy.consider(&request);
        memory.depths = offer.depths().unwrap_or_default();
        memory.record.mark(Milestone::ConnReqUpcall);

        let HalfOpen { link, slot } = state;
        let peer = offer.depths().unwrap_or(memory.policy.unstated_depths());
        match self.host.connect_request(slot, peer, request.private) {
            Ok(()) => State::Offered(Offered { link, offer }),
            Err(error) => self.refuse(link, error),
        }
    }

    /// Follows a peer that has closed before the connection was up.
    fn deserted(&mut self, link: R::Link) -> State<R> {
        self.blame(Error::Reset);
        self.close(link, Remains::NONE, true)
    }

    fn refuse(&mut self, link: R::Link, error: Error) -> State<R> {
        self.blame(error);
        self.abort(link, Remains::NONE)
    }

    #[inline(never)]
    pub(super) fn offered(&mut self, state: Offered<R>, event: Event<'_, R>) -> State<R> {
        match event {
            Event::Accept {
                id,
                qp,
                ird,
                ord,
                private,
            } => {
                self.mark(Milestone::UlpAccept);
                let Offered { link, offer } = state;
                match qp.and_then(|qp| Ok((qp, self.settle(&offer, ird, ord, private)?))) {
                    Ok((qp, terms)) => {
                        self.mark(Milestone::CmIdRefed);
                        self.mark(Milestone::QpRefed);
                        self.start(link, qp, &terms, Starter::Responder { id, offer, terms })
                    }
                    Err(error) => {
                        self.host.accept_failed(id, error);
                        self.refuse(link, error)
                    }
                }
            }
            Event::Reject(private) => self.reject(state, private),
            // The peer must wait for our reply.
            Event::Data { .. } => self.refuse(state.link, Error::Protocol),
            Event::PeerClosed => self.deserted(state.link),
            Event::PeerAborted { .. } => self.peer_aborted(state.link, Remains::NONE, 0),
            Event::Deadline => self.refuse(state.link, Error::TimedOut),
            Event::Removed => State::Dead,
            event => self.unmoved(State::Offered(state), event),
        }
    }

    /// Checks what the consumer accepts with, and keeps its private data for the reply.
    fn settle(&mut self, offer: &Offer, ird: u32, ord: u32, private: &[u8]) -> Result<Terms> {
        let memory = &mut *self.memory;
        if private.len() > offer.max_private() {
            return Err(Error::Invalid);
        }
        memory.private.push(private)?;
        Ok(offer.accept(&memory.policy, memory.policy.depths(ird, ord)?))
    }

    #[inline(never)]
    fn reject(&mut self, state: Offered<R>, private: &[u8]) -> State<R> {
        self.mark(Milestone::UlpReject);
        let Offered { mut link, offer } = state;
        // Revision 0 has no frame for it.
        if self.memory.policy.revision == 0 {
            return self.refuse(link, Error::Refused);
        }
        let rejection = offer.rejection(&self.memory.policy, private);
        match self.host.send(&mut link, &rejection) {
            Ok(()) => {
                self.blame(Error::Refused);
                self.close(link, Remains::NONE, false)
            }
            Err(error) => self.refuse(link, error),
        }
    }
}
