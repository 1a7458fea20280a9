// SPDX-License-Identifier: GPL-2.0

//! The orderly close, from our FIN on.
//!
//! A send completes when TCP has it. So until the FIN has been acknowledged, a reset can lose data
//! that the consumer takes for sent, and neither the consumer nor the deadline causes one.

use super::{
    state::{
        Closing,
        Lingering,
        Remains,
        State, //
    },
    Event,
    Host,
    Milestone,
    Resources,
    Step, //
};
use crate::Error;

impl<R: Resources, H: Host<R>> Step<'_, R, H> {
    /// Sends our FIN.
    pub(super) fn close(
        &mut self,
        mut link: R::Link,
        remains: Remains<R>,
        peer_closed: bool,
    ) -> State<R> {
        self.mark(Milestone::EpDiscClose);
        if let Err(error) = self.host.close(&mut link) {
            self.mark(Milestone::EpDiscFail);
            self.blame(error);
            return self.abort(link, remains);
        }
        State::Closing(Closing {
            link,
            remains,
            peer_closed,
            acknowledged: false,
        })
    }

    #[inline(never)]
    pub(super) fn closing(&mut self, mut state: Closing<R>, event: Event<'_, R>) -> State<R> {
        match event {
            Event::PeerClosed if !state.peer_closed => state.peer_closed = true,
            Event::CloseAcknowledged if !state.acknowledged => state.acknowledged = true,
            Event::PeerTerminated(cause) => self.peer_terminated(state.remains.qp.as_ref(), cause),
            Event::Data { .. } => {}
            Event::PeerAborted { srq_index, .. } => {
                return self.peer_aborted(state.link, state.remains, srq_index);
            }
            Event::Deadline if state.may_hold_sends() && self.host.may_linger() => {
                return self.linger(state);
            }
            Event::Deadline | Event::Evicted => return self.abort(state.link, state.remains),
            Event::Unresolved => {
                self.blame(Error::Unreachable);
                return self.abort(state.link, state.remains);
            }
            Event::Removed => {
                return self.release(state.link, state.remains, Milestone::CloseUpcall);
            }
            event => return self.unmoved(State::Closing(state), event),
        }
        if !(state.peer_closed && state.acknowledged) {
            return State::Closing(state);
        }

        drop(state.link);
        if let Some(qp) = state.remains.qp {
            self.host.qp_closed(qp);
        }
        if let Some(id) = state.remains.id {
            self.mark(Milestone::CloseUpcall);
            self.host.closed(id, Ok(()));
        }
        State::Dead
    }

    /// Tells the consumer that the close has timed out, and leaves the rest to TCP.
    fn linger(&mut self, state: Closing<R>) -> State<R> {
        if let Some(qp) = state.remains.qp {
            self.host.qp_failed(&qp);
        }
        self.report_abort(state.remains.id, Milestone::CloseUpcall);
        State::Lingering(Lingering {
            link: state.link,
            peer_closed: state.peer_closed,
        })
    }

    #[inline(never)]
    pub(super) fn lingering(&mut self, mut state: Lingering<R>, event: Event<'_, R>) -> State<R> {
        match event {
            Event::CloseAcknowledged if state.peer_closed => return State::Dead,
            // The peer has everything now, and gets one more deadline for its own FIN.
            Event::CloseAcknowledged => {
                return State::Closing(Closing {
                    link: state.link,
                    remains: Remains::NONE,
                    peer_closed: false,
                    acknowledged: true,
                });
            }
            Event::PeerClosed if !state.peer_closed => state.peer_closed = true,
            Event::Data { .. } | Event::PeerTerminated(_) => {}
            Event::PeerAborted { .. } => return self.peer_aborted(state.link, Remains::NONE, 0),
            Event::Unresolved | Event::Evicted => return self.abort(state.link, Remains::NONE),
            Event::Removed => return State::Dead,
            event => return self.unmoved(State::Lingering(state), event),
        }
        State::Lingering(state)
    }
}
