// SPDX-License-Identifier: GPL-2.0

//! The endpoint's host, which holds it to the rules of the adapter and of iw_cm.

use crate::ledger::Ledger;
use crate::queue_pair::QueuePair;
use crate::tokens::{self, Kind, Token, Tokens};
use iwarp::endpoint::{AbortCmd, Adapter, BoundQp, Diagnostic, IwCm, Supervisor, TcpState};
use iwarp::mpa::{Depths, Frame, Terminate, Terms};
use iwarp::qp::{ConnectionEvent, Effects, Posting, QpState, ReceiveSource};
use iwarp::{Error, Result};
use std::mem;

/// The TID in every message that brings one.
pub const TID: u32 = 77;

/// What the endpoint has done, for scenarios to compare. The search clears it at each step.
#[derive(Clone, Default)]
pub struct Transcript {
    /// The requests to the adapter.
    pub sent: Vec<&'static str>,
    pub frames: Vec<Vec<u8>>,
    /// The latest result that the consumer was given, with the peer's private data.
    pub result: Option<(Result, Vec<u8>)>,
    pub qp_events: Vec<ConnectionEvent>,
    pub flushed_srq_wqes: Vec<u32>,
    pub diagnostics: Vec<Diagnostic>,
    pub deadlines_started: u32,
}

#[derive(Clone)]
pub struct World {
    ledger: Ledger,
    pub qp: QueuePair,
    pub firmware_can_open: bool,
    /// Bit n makes the n-th fallible action of this step fail.
    pub failures: u32,
    /// What such an action fails with.
    pub error: Error,
    pub fallible_actions: u32,
    pub transcript: Transcript,
}

impl World {
    pub fn new(qp: QueuePair, firmware_can_open: bool) -> Self {
        Self {
            ledger: Ledger::default(),
            qp,
            firmware_can_open,
            failures: 0,
            error: Error::Host(-12),
            fallible_actions: 0,
            transcript: Transcript::default(),
        }
    }

    /// The ledger between two steps.
    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// The ledger within a step, with the tokens entered that the endpoint has dropped so far.
    pub fn update(&mut self) -> &mut Ledger {
        for kind in tokens::take_dropped() {
            self.ledger.release(kind);
            // A second QP is one that came with an accept out of turn.
            if kind == Kind::Qp && self.ledger.live(Kind::Qp) == 0 {
                self.unbind_qp();
            }
        }
        &mut self.ledger
    }

    fn unbind_qp(&mut self) {
        let machine = &mut self.qp.machine;
        let untouched = machine.can_move_to_rts();
        assert!(machine.is_stopped(), "the endpoint let go of a running QP");
        assert!(
            untouched || machine.posting() == Posting::FlushNow,
            "a QP was not flushed"
        );
        machine.unbind();
    }

    pub fn token(&mut self, kind: Kind) -> Token {
        self.update().add(kind);
        Token(kind)
    }

    fn spend(&mut self, token: Token) {
        self.update().spend(token.0);
        mem::forget(token);
    }

    /// Takes the effects of a step of the QP.
    pub fn take_effects(&mut self, effects: Effects) {
        let in_rdma_mode = self.update().tcp.is_in_rdma_mode();
        self.qp.take_effects(effects, in_rdma_mode);
        self.ledger.orderly_close |= self.qp.machine.state() == QpState::Closing;
    }

    /// Tells whether the next fallible action takes its rarer outcome.
    fn goes_wrong(&mut self) -> bool {
        self.fallible_actions += 1;
        let wrong = (self.failures >> (self.fallible_actions - 1)) & 1 != 0;
        self.update().fault |= wrong;
        wrong
    }

    fn may_fail(&mut self) -> Result {
        if self.goes_wrong() {
            return Err(self.error);
        }
        Ok(())
    }

    fn send(&mut self, name: &'static str) -> Result {
        self.may_fail()?;
        self.transcript.sent.push(name);
        Ok(())
    }

    /// Sends on the connection's transmit queue.
    fn transmit(&mut self, name: &'static str) -> Result {
        let tcp = self.update().tcp;
        assert!(tcp.flowc_sent, "{name} came before the FLOWC");
        assert!(
            !tcp.abort_sent && !tcp.peer_aborted,
            "{name} followed an abort"
        );
        assert!(
            !tcp.fin_sent || name == "ABORT_REQ",
            "{name} followed the FIN"
        );
        self.send(name)
    }

    fn send_open(&mut self, name: &'static str) -> Result {
        assert!(!self.update().open_unanswered, "two opens at once");
        self.send(name)?;
        self.ledger.open_unanswered = true;
        Ok(())
    }

    fn send_any_flowc(&mut self) -> Result {
        assert!(!self.update().tcp.flowc_sent, "the FLOWC was sent twice");
        self.ledger.tcp.flowc_sent = true;
        let result = self.send("FLOWC");
        self.ledger.tcp.unreachable |= result.is_err();
        result
    }

    fn note_connect_reply(&mut self, result: Result, private: &[u8]) {
        self.transcript.result = Some((result, private.to_vec()));
        self.ledger.connect_replies += 1;
        self.ledger.established += u8::from(result.is_ok());
    }
}

impl Adapter<Tokens> for World {
    fn new_active_open(&mut self) -> Result<Token> {
        let ledger = self.update();
        let held = ledger.live(Kind::ActiveOpen) + ledger.live(Kind::Tcp);
        assert_eq!(held, 0, "the last try is still held");
        self.may_fail().map(|()| self.token(Kind::ActiveOpen))
    }

    fn send_act_open_req(&mut self, _: &Token) -> Result {
        self.send_open("ACT_OPEN_REQ")
    }

    fn can_send_ofld_connection_wr(&self) -> bool {
        self.firmware_can_open
    }

    fn send_active_ofld_connection_wr(&mut self, _: &Token) -> Result {
        assert!(self.firmware_can_open);
        self.send_open("OFLD_CONNECTION_WR")
    }

    fn withdraw_active_open(&mut self, _: &Token) -> bool {
        let withdrawn = self.goes_wrong();
        self.ledger.open_unanswered &= !withdrawn;
        withdrawn
    }

    fn claim_tid(&mut self, tid: u32) -> Result<Token> {
        assert_eq!(tid, TID);
        if self.goes_wrong() {
            return Err(Error::NoMemory);
        }
        Ok(self.token(Kind::Tid))
    }

    fn release_tid(&mut self, tid: u32) {
        assert_eq!(tid, TID);
        self.transcript.sent.push("TID_RELEASE");
    }

    fn complete_active_open(&mut self, open: Token, tid: Token) -> Token {
        drop(open);
        self.spend(tid);
        self.token(Kind::Tcp)
    }

    fn send_passive_ofld_connection_wr(&mut self, _: &Token, _: &Token) -> Result {
        self.send("OFLD_CONNECTION_WR")
    }

    fn send_pass_accept_rpl(&mut self, tid: Token, _: &Token) -> Result<Token> {
        self.spend(tid);
        self.send("PASS_ACCEPT_RPL").map(|()| self.token(Kind::Tcp))
    }

    fn send_flowc(&mut self, _: &mut Token, (): ()) -> Result {
        self.update().tcp.established = true;
        self.send_any_flowc()
    }

    fn send_flowc_for_abort(&mut self, _: &mut Token) -> Result {
        self.send_any_flowc()
    }

    fn send_tx_data(&mut self, _: &mut Token, frame: &Frame<'_>) -> Result {
        self.transcript
            .frames
            .push(frame.encode()?.as_slice().to_vec());
        self.transmit("TX_DATA")
    }

    fn send_rx_data_ack(&mut self, _: &mut Token, _: u32) {}

    fn send_ri_init(&mut self, _: &mut Token, (): &(), _: &Terms) -> Result {
        assert!(!self.update().tcp.init_sent);
        self.transmit("RI_INIT")?;
        self.ledger.tcp.init_sent = true;
        self.ledger.tcp.init_unanswered = true;
        Ok(())
    }

    fn send_ri_fini(&mut self, _: &mut Token) -> Result {
        let tcp = self.update().tcp;
        assert!(tcp.init_sent && !tcp.fini_sent);
        self.transmit("RI_FINI")?;
        self.ledger.tcp.fini_sent = true;
        self.ledger.tcp.fini_unanswered = true;
        self.ledger.orderly_close = true;
        Ok(())
    }

    fn send_ri_terminate(&mut self, _: &mut Token, _: Terminate) -> Result {
        let tcp = self.update().tcp;
        assert!(tcp.init_sent && !tcp.fini_sent);
        self.transmit("RI_TERMINATE")
    }

    fn send_close_con_req(&mut self, _: &mut Token) -> Result {
        self.transmit("CLOSE_CON_REQ")?;
        self.ledger.tcp.fin_sent = true;
        self.ledger.orderly_close = true;
        Ok(())
    }

    fn send_abort_req(&mut self, _: &mut Token, cmd: AbortCmd, state: TcpState) -> Result {
        let ledger = self.update();
        let tcp = ledger.tcp;
        assert_eq!(state == TcpState::Established, tcp.established);
        assert!(
            !ledger.orderly_close || ledger.fault,
            "an orderly close was turned into a reset"
        );
        assert!(
            tcp.deadline_passed || !(tcp.init_unanswered || tcp.fini_unanswered),
            "an abort did not wait for the firmware's reply"
        );
        let result = match cmd {
            AbortCmd::SendRst => self.transmit("ABORT_REQ"),
            AbortCmd::NoRst => {
                assert!(
                    tcp.abort_sent,
                    "an abort that may have had a route sent no reset"
                );
                self.ledger.tcp.abort_resent = true;
                self.send("ABORT_REQ without RST")
            }
        };
        self.ledger.tcp.abort_sent |= result.is_ok();
        self.ledger.tcp.abort_dropped = result.is_err();
        result
    }

    fn withdraw_abort_req(&mut self, _: &Token) -> bool {
        self.goes_wrong()
    }

    fn send_abort_rpl(&mut self, _: &mut Token) {
        self.transcript.sent.push("ABORT_RPL");
        let tcp = &mut self.update().tcp;
        assert!(tcp.peer_aborted && !tcp.peer_abort_acknowledged);
        tcp.peer_abort_acknowledged = true;
    }

    fn send_get_tcb(&mut self, _: &mut Token) -> Result {
        assert_eq!(self.qp.receives, ReceiveSource::Srq);
        self.send("GET_TCB")
    }
}

impl BoundQp<Tokens> for World {
    fn move_qp_to_rts(&mut self, _: &Token, _: Depths) -> Result {
        if !self.qp.machine.can_move_to_rts() {
            return Err(Error::Aborted);
        }
        self.may_fail()?;
        self.qp.machine.move_to_rts();
        self.qp.stop_signalled = false;
        Ok(())
    }

    /// The endpoint's lock is held, so nothing else of the endpoint's comes before the flush.
    fn notify_qp(&mut self, _: &Token, event: ConnectionEvent) {
        self.transcript.qp_events.push(event);
        let effects = self.qp.machine.connection_event(event);
        self.take_effects(effects);
        if effects.flush {
            self.qp.run_pending_flush();
        }
    }

    fn qp_has_srq(&self, _: &Token) -> bool {
        self.qp.receives == ReceiveSource::Srq
    }

    fn flush_srq_wqe(&mut self, _: &Token, srqidx: u32) {
        assert!(
            !self.qp.last_wqe_reported
                || !self.qp.machine.has_live_connection()
                || !self.update().tcp.init_sent,
            "a WQE of the SRQ completed after LAST_WQE_REACHED"
        );
        self.transcript.flushed_srq_wqes.push(srqidx);
    }
}

impl IwCm<Tokens> for World {
    fn connect_request(&mut self, _: Token, _: Depths, private: &[u8]) -> Result {
        self.may_fail()?;
        self.transcript.result = Some((Ok(()), private.to_vec()));
        self.ledger.connect_requests += 1;
        Ok(())
    }

    fn connect_reply(
        &mut self,
        id: Token,
        _: Depths,
        private: &[u8],
    ) -> std::result::Result<Token, Token> {
        if self.goes_wrong() {
            return Err(id);
        }
        self.note_connect_reply(Ok(()), private);
        Ok(id)
    }

    fn connect_failed(&mut self, id: Token, error: Error, private: &[u8]) {
        self.spend(id);
        self.note_connect_reply(Err(error), private);
    }

    fn established(&mut self, id: Token, _: Depths) -> Token {
        self.ledger.established += 1;
        id
    }

    fn accept_failed(&mut self, id: Token, _: Error) {
        self.spend(id);
    }

    fn disconnect(&mut self, id: Token) -> Token {
        id
    }

    fn skip_disconnect(&mut self, id: Token) -> Token {
        id
    }

    fn close(&mut self, id: Token, result: Result) {
        let machine = &self.qp.machine;
        assert!(
            machine.posting() == Posting::FlushNow || machine.is_stop_overdue(),
            "the close event came before the flush"
        );
        self.spend(id);
        self.transcript.result = Some((result, Vec::new()));
        self.ledger.closes += 1;
    }
}

impl Supervisor for World {
    fn start_deadline(&mut self) {
        self.ledger.deadline = true;
        self.transcript.deadlines_started += 1;
    }

    fn stop_deadline(&mut self) {
        self.ledger.deadline = false;
    }

    fn may_outlive_consumer(&mut self) -> bool {
        self.ledger.outlives_consumer = !self.goes_wrong();
        self.ledger.outlives_consumer
    }

    fn report(&mut self, diagnostic: Diagnostic) {
        self.transcript.diagnostics.push(diagnostic);
    }
}
