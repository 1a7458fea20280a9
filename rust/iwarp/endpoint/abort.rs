// SPDX-License-Identifier: GPL-2.0

//! Aborts: ours, the adapter's, and both at once.
//!
//! The adapter uses a QP's buffers until it has confirmed our abort, so the flush comes only then,
//! however late that is.
//!
//! The adapter may have set aside a buffer of a shared receive queue for the connection. Unless
//! its abort message names the buffer, the connection's control block is read to find it.

use super::{
    event::{
        Event,
        Tcb, //
    },
    host::{
        Host,
        Resources, //
    },
    record::Milestone,
    state::{
        AbortStage,
        Aborting,
        Fini,
        Remains,
        State, //
    },
    Step, //
};
use crate::Error;

impl<R: Resources, H: Host<R>> Step<'_, R, H> {
    fn shares_receives(&self, remains: &Remains<R>) -> bool {
        let qp = remains.qp.as_ref();
        qp.is_some_and(|qp| self.host.qp_has_srq(qp))
    }

    /// Begins our abort.
    pub(super) fn abort(&mut self, link: R::Link, remains: Remains<R>) -> State<R> {
        self.mark(Milestone::EpDiscAbort);
        let mut state = Aborting {
            link,
            remains,
            stage: AbortStage::ReadingForOurs { again: false },
            srq_index: 0,
        };
        if let Some(qp) = &state.remains.qp {
            self.host.qp_aborting(qp);
        }
        if self.shares_receives(&state.remains) && self.host.read_tcb(&mut state.link).is_ok() {
            return State::Aborting(state);
        }
        self.send_abort(state)
    }

    fn send_abort(&mut self, mut state: Aborting<R>) -> State<R> {
        if self.host.abort(&mut state.link).is_err() {
            return self.abort_dropped(state);
        }
        state.stage = AbortStage::Sent;
        State::Aborting(state)
    }

    /// Follows an abort that cxgb4 has not taken, and of which the adapter therefore knows nothing.
    fn abort_dropped(&mut self, state: Aborting<R>) -> State<R> {
        self.mark(Milestone::EpDiscFail);
        if state.remains.qp.is_some() {
            self.stop_waiting(state, AbortStage::Unsent)
        } else {
            self.aborted(state, Milestone::CloseUpcall)
        }
    }

    /// Tells the consumer that the connection is over, though the adapter has not said so.
    fn stop_waiting(&mut self, mut state: Aborting<R>, stage: AbortStage) -> State<R> {
        if let Some(qp) = &state.remains.qp {
            self.host.qp_overdue(qp);
        }
        self.report_abort(state.remains.id.take(), Milestone::CloseUpcall);
        state.stage = stage;
        State::Aborting(state)
    }

    /// Follows the adapter's abort.
    pub(super) fn peer_aborted(
        &mut self,
        mut link: R::Link,
        remains: Remains<R>,
        srq_index: u32,
    ) -> State<R> {
        self.blame(Error::Reset);
        let reading = srq_index == 0
            && self.shares_receives(&remains)
            && self.host.read_tcb(&mut link).is_ok();
        self.host.acknowledge_abort(&mut link);
        let state = Aborting {
            link,
            remains,
            stage: AbortStage::ReadingForTheirs { again: false },
            srq_index,
        };
        if reading {
            State::Aborting(state)
        } else {
            self.aborted(state, Milestone::AbortUpcall)
        }
    }

    #[inline(never)]
    pub(super) fn aborting(&mut self, mut state: Aborting<R>, event: Event<'_, R>) -> State<R> {
        use AbortStage::{
            Overdue,
            ReadingForOurs,
            ReadingForTheirs,
            Sent,
            SentSilently,
            Unsent, //
        };

        match (state.stage, event) {
            (ReadingForOurs { again } | ReadingForTheirs { again }, Event::Tcb(tcb)) => {
                self.read(state, tcb, again)
            }
            (ReadingForOurs { .. }, Event::Deadline) => self.send_abort(state),
            (ReadingForTheirs { .. }, Event::Deadline) => {
                self.aborted(state, Milestone::AbortUpcall)
            }
            // The adapter got there first, so ours need not be sent.
            (ReadingForOurs { again }, Event::PeerAborted { srq_index, .. }) => {
                self.host.acknowledge_abort(&mut state.link);
                state.stage = ReadingForTheirs { again };
                state.srq_index = srq_index;
                State::Aborting(state)
            }
            // The aborts crossed. The TID stays until ours is acknowledged too.
            (Sent | SentSilently | Overdue, Event::PeerAborted { srq_index, .. }) => {
                self.host.acknowledge_abort(&mut state.link);
                state.name_buffer(srq_index);
                State::Aborting(state)
            }
            (Unsent, Event::PeerAborted { srq_index, .. }) => {
                self.host.acknowledge_abort(&mut state.link);
                state.name_buffer(srq_index);
                self.aborted(state, Milestone::AbortUpcall)
            }
            (Sent | SentSilently | Overdue, Event::AbortAcknowledged { srq_index }) => {
                state.name_buffer(srq_index);
                self.aborted(state, Milestone::CloseUpcall)
            }
            (Sent, Event::AbortUnresolved) => {
                if self.host.abort_silently(&mut state.link).is_err() {
                    return self.abort_dropped(state);
                }
                state.stage = SentSilently;
                State::Aborting(state)
            }
            // cxgb4 gave up on the next hop just as the deadline passed.
            (Overdue, Event::AbortUnresolved) => {
                if self.host.abort_silently(&mut state.link).is_err() {
                    self.mark(Milestone::EpDiscFail);
                    state.stage = Unsent;
                }
                State::Aborting(state)
            }
            (_, Event::Removed) => self.aborted(state, Milestone::CloseUpcall),
            (Sent | SentSilently, Event::Deadline) => self.stop_waiting(state, Overdue),
            // The fini has missed its deadline, but its reply stops the QP as the abort's would.
            (_, Event::RdmaFinished(Ok(()))) if state.remains.fini == Fini::Unanswered => {
                state.remains.fini = Fini::Confirmed;
                if let Some(qp) = &state.remains.qp {
                    self.host.qp_stopped(qp);
                }
                State::Aborting(state)
            }
            // These were on their way when the abort began.
            (
                _,
                Event::Accepted(_)
                | Event::Data { .. }
                | Event::RdmaStarted(_)
                | Event::RdmaFinished(_)
                | Event::PeerTerminated(_)
                | Event::PeerClosed
                | Event::CloseAcknowledged
                | Event::Tcb(_),
            ) => State::Aborting(state),
            (_, event) => self.unmoved(State::Aborting(state), event),
        }
    }

    fn read(&mut self, mut state: Aborting<R>, tcb: Tcb, again: bool) -> State<R> {
        let ours = matches!(state.stage, AbortStage::ReadingForOurs { .. });
        if !tcb.receiving && state.srq_index == 0 {
            state.srq_index = tcb.srq_index;
        } else if tcb.receiving && !again && self.host.read_tcb(&mut state.link).is_ok() {
            state.stage = if ours {
                AbortStage::ReadingForOurs { again: true }
            } else {
                AbortStage::ReadingForTheirs { again: true }
            };
            return State::Aborting(state);
        }
        if ours {
            self.send_abort(state)
        } else {
            self.aborted(state, Milestone::AbortUpcall)
        }
    }

    fn aborted(&mut self, state: Aborting<R>, upcall: Milestone) -> State<R> {
        match &state.remains.qp {
            Some(qp) if state.srq_index != 0 && self.host.qp_has_srq(qp) => {
                self.host.return_srq_buffer(qp, state.srq_index);
            }
            _ => {}
        }
        self.release(state.link, state.remains, upcall)
    }

    /// Lets go of a connection that was cut off, and that the adapter is done with.
    pub(super) fn release(
        &mut self,
        link: R::Link,
        remains: Remains<R>,
        upcall: Milestone,
    ) -> State<R> {
        drop(link);
        if let Some(qp) = remains.qp {
            self.host.qp_failed(&qp);
        }
        self.report_abort(remains.id, upcall);
        State::Dead
    }

    pub(super) fn report_abort(&mut self, id: Option<R::DisconnectedId>, upcall: Milestone) {
        if let Some(id) = id {
            self.mark(upcall);
            self.host.closed(id, Err(self.memory.record.close_error()));
        }
    }
}
