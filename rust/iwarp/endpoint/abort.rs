// SPDX-License-Identifier: GPL-2.0

//! Aborts: our `CPL_ABORT_REQ`, the adapter's `CPL_ABORT_REQ_RSS`, and both at once.
//!
//! The adapter uses a QP's buffers until its `CPL_ABORT_RPL_RSS` has confirmed our abort, so the QP
//! is flushed only then, however late that is.
//!
//! The adapter may have taken a WQE from a shared receive queue for the connection. Unless its
//! message names that WQE in `srqidx`, the connection's TCB is read to find it.

use super::{
    event::{
        Event,
        Tcb, //
    },
    host::{
        AbortCmd,
        Host,
        Resources, //
    },
    record::HistoryBit,
    state::{
        AbortStage::{
            self,
            Overdue,
            ReadingTcbAfterRpl,
            ReadingTcbBeforeReq,
            SentWithRst,
            SentWithoutRst,
            Unsent, //
        },
        Aborting,
        Consumer,
        EndpointState,
        RiWr,
        TcbRead, //
    },
    Transition, //
};
use crate::{
    qp::ConnectionEvent,
    Error, //
};

impl<R: Resources, H: Host<R>> Transition<'_, R, H> {
    /// Begins our abort of an established connection for which no reply is due.
    pub(super) fn abort(&mut self, tcp: R::Tcp, consumer: Consumer<R>) -> EndpointState<R> {
        self.begin_abort(Aborting::new(tcp, consumer))
    }

    #[inline(never)]
    pub(super) fn begin_abort(&mut self, mut state: Aborting<R>) -> EndpointState<R> {
        self.set_history(HistoryBit::EpDiscAbort);
        self.notify_any_qp(&state, ConnectionEvent::Aborting);
        if self.has_srq(&state) && self.host.send_get_tcb(&mut state.tcp).is_ok() {
            state.stage = ReadingTcbBeforeReq(TcbRead::First);
            return EndpointState::Aborting(state);
        }
        self.send_abort_req(state, AbortCmd::SendRst)
    }

    fn has_srq(&self, state: &Aborting<R>) -> bool {
        let qp = state.consumer.qp.as_ref();
        qp.is_some_and(|qp| self.host.qp_has_srq(qp))
    }

    fn notify_any_qp(&mut self, state: &Aborting<R>, event: ConnectionEvent) {
        if let Some(qp) = &state.consumer.qp {
            self.host.notify_qp(qp, event);
        }
    }

    fn send_abort_req(&mut self, mut state: Aborting<R>, cmd: AbortCmd) -> EndpointState<R> {
        if self
            .host
            .send_abort_req(&mut state.tcp, cmd, state.tcp_state)
            .is_ok()
        {
            state.stage = match cmd {
                AbortCmd::SendRst => SentWithRst,
                AbortCmd::NoRst => SentWithoutRst,
            };
            return EndpointState::Aborting(state);
        }
        // The adapter knows nothing of the abort, so it may go on using the QP's buffers.
        self.set_history(HistoryBit::EpDiscFail);
        if state.consumer.qp.is_some() {
            self.enter_quarantine(state, Unsent)
        } else {
            self.finish_abort(state, HistoryBit::CloseUpcall)
        }
    }

    /// Tells the consumer that the connection is over, though the adapter has not confirmed that.
    fn enter_quarantine(&mut self, mut state: Aborting<R>, stage: AbortStage) -> EndpointState<R> {
        self.notify_any_qp(&state, ConnectionEvent::AbortOverdue);
        self.report_abort(state.consumer.id.take(), HistoryBit::CloseUpcall);
        state.stage = stage;
        EndpointState::Aborting(state)
    }

    /// Handles `CPL_ABORT_REQ_RSS` for a connection that we were not aborting.
    #[inline(never)]
    pub(super) fn abort_req_rss(
        &mut self,
        mut state: Aborting<R>,
        srqidx: u32,
    ) -> EndpointState<R> {
        self.record_error(Error::Reset);
        state.srqidx = srqidx;
        let reading =
            srqidx == 0 && self.has_srq(&state) && self.host.send_get_tcb(&mut state.tcp).is_ok();
        self.host.send_abort_rpl(&mut state.tcp);
        if !reading {
            return self.finish_abort(state, HistoryBit::AbortUpcall);
        }
        state.stage = ReadingTcbAfterRpl(TcbRead::First);
        EndpointState::Aborting(state)
    }

    #[inline(never)]
    pub(super) fn in_aborting(
        &mut self,
        mut state: Aborting<R>,
        event: Event<'_, R>,
    ) -> EndpointState<R> {
        match (state.stage, event) {
            (ReadingTcbBeforeReq(read) | ReadingTcbAfterRpl(read), Event::GetTcbRpl(tcb)) => {
                return self.get_tcb_rpl(state, tcb, read);
            }
            (ReadingTcbBeforeReq(_) | ReadingTcbAfterRpl(_), Event::Deadline) => {
                return self.stop_reading_tcb(state);
            }
            // The adapter has aborted first, so our ABORT_REQ need not be sent.
            (ReadingTcbBeforeReq(read), Event::AbortReqRss { srqidx, .. }) => {
                self.host.send_abort_rpl(&mut state.tcp);
                state.stage = ReadingTcbAfterRpl(read);
                state.srqidx = srqidx;
            }
            // The aborts have crossed. The TID stays until ours is acknowledged too.
            (SentWithRst | SentWithoutRst | Overdue, Event::AbortReqRss { srqidx, .. }) => {
                self.host.send_abort_rpl(&mut state.tcp);
                state.note_srqidx(srqidx);
            }
            (Unsent, Event::AbortReqRss { srqidx, .. }) => {
                self.host.send_abort_rpl(&mut state.tcp);
                state.note_srqidx(srqidx);
                return self.finish_abort(state, HistoryBit::AbortUpcall);
            }
            (SentWithRst | SentWithoutRst | Overdue, Event::AbortRplRss { srqidx }) => {
                state.note_srqidx(srqidx);
                return self.finish_abort(state, HistoryBit::CloseUpcall);
            }
            (SentWithRst, Event::AbortArpFailure) => {
                return self.send_abort_req(state, AbortCmd::NoRst)
            }
            // cxgb4 has given up on the next hop just as the deadline passed.
            (Overdue, Event::AbortArpFailure) => {
                let result =
                    self.host
                        .send_abort_req(&mut state.tcp, AbortCmd::NoRst, state.tcp_state);
                if result.is_err() {
                    self.set_history(HistoryBit::EpDiscFail);
                    state.stage = Unsent;
                }
            }
            (SentWithRst | SentWithoutRst, Event::Deadline) => {
                return self.enter_quarantine(state, Overdue)
            }
            (_, Event::Removed) => return self.finish_abort(state, HistoryBit::CloseUpcall),
            (_, Event::RiInitRpl { .. }) if state.unanswered == Some(RiWr::Init) => {
                state.unanswered = None
            }
            // A late confirmation of the RI fini stops the QP as the ABORT_RPL_RSS would.
            (_, Event::RiFiniRpl { retval }) if state.unanswered == Some(RiWr::Fini) => {
                state.unanswered = None;
                if retval == 0 {
                    self.notify_any_qp(&state, ConnectionEvent::FiniConfirmed);
                }
            }
            // These messages were on their way when the abort began.
            (
                _,
                Event::PassEstablish(_)
                | Event::RxData { .. }
                | Event::RdmaTerminate(_)
                | Event::PeerClose
                | Event::CloseConRpl
                | Event::GetTcbRpl(_),
            ) => {}
            (_, event) => self.ignore(event),
        }
        EndpointState::Aborting(state)
    }

    /// Handles `CPL_GET_TCB_RPL`. While a PDU is being delivered, the TCB is read once more.
    fn get_tcb_rpl(&mut self, mut state: Aborting<R>, tcb: Tcb, read: TcbRead) -> EndpointState<R> {
        if !tcb.rx_pdu_out && state.srqidx == 0 {
            state.srqidx = tcb.rq_start;
        }
        if tcb.rx_pdu_out
            && read == TcbRead::First
            && self.host.send_get_tcb(&mut state.tcp).is_ok()
        {
            state.stage = match state.stage {
                ReadingTcbBeforeReq(_) => ReadingTcbBeforeReq(TcbRead::Second),
                _ => ReadingTcbAfterRpl(TcbRead::Second),
            };
            return EndpointState::Aborting(state);
        }
        self.stop_reading_tcb(state)
    }

    fn stop_reading_tcb(&mut self, state: Aborting<R>) -> EndpointState<R> {
        match state.stage {
            ReadingTcbBeforeReq(_) => self.send_abort_req(state, AbortCmd::SendRst),
            _ => self.finish_abort(state, HistoryBit::AbortUpcall),
        }
    }

    /// Flushes any WQE that the connection had taken from the SRQ, and then releases it.
    fn finish_abort(&mut self, state: Aborting<R>, upcall: HistoryBit) -> EndpointState<R> {
        if let Some(qp) = &state.consumer.qp {
            if state.srqidx != 0 && self.host.qp_has_srq(qp) {
                self.host.flush_srq_wqe(qp, state.srqidx);
            }
        }
        self.release(state, upcall)
    }

    /// Releases a connection that was cut off, and that the adapter is done with.
    #[inline(never)]
    pub(super) fn release(&mut self, state: Aborting<R>, upcall: HistoryBit) -> EndpointState<R> {
        drop(state.tcp);
        if let Some(qp) = state.consumer.qp {
            self.host.notify_qp(&qp, ConnectionEvent::Failed);
        }
        self.report_abort(state.consumer.id, upcall);
        EndpointState::Dead
    }

    /// Gives the cm_id, if there is one, a close event with an error.
    pub(super) fn report_abort(&mut self, id: Option<R::DisconnectedId>, upcall: HistoryBit) {
        if let Some(id) = id {
            self.set_history(upcall);
            self.host.close(id, Err(self.common.record.close_error()));
        }
    }
}
