// SPDX-License-Identifier: GPL-2.0

//! A host whose resources are counted tokens, and which holds the machine to the rules of the
//! adapter and of iw_cm.

use iwarp::endpoint::{Host, Resources};
use iwarp::mpa::{Depths, Frame, Terminate, Terms};
use iwarp::{Error, Result};
use std::cell::{RefCell, RefMut};
use std::fmt;
use std::rc::Rc;

/// The buffers that the driver sets aside for each connection.
const RESERVE: u8 = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Attempt,
    Tid,
    Link,
    Slot,
    Query,
    Qp,
    /// A cm_id in any state, which only an upcall may consume.
    Id,
}

/// What the adapter knows of the current TCP connection.
#[derive(Clone, Copy, Debug, Default, Hash)]
pub struct Tcp {
    pub announced: bool,
    reserve_used: u8,
    pub rdma_started: bool,
    /// The firmware has yet to answer the RDMA init, or the fini.
    pub init_pending: bool,
    pub fini_pending: bool,
    pub deadline_passed: bool,
    pub rdma_finished: bool,
    pub finish_confirmed: bool,
    pub fin_sent: bool,
    pub fin_acknowledged: bool,
    pub peer_closed: bool,
    pub abort_sent: bool,
    pub abort_acknowledged: bool,
    pub abort_resent: bool,
    pub peer_aborted: bool,
    peer_abort_acknowledged: bool,
    /// cxgb4 has dropped our abort.
    abort_dropped: bool,
    /// The adapter cannot be reached, or never learnt of the connection.
    pub forsaken: bool,
}

impl Tcp {
    fn is_over(&self) -> bool {
        let closed = self.fin_acknowledged && self.peer_closed;
        let aborted = if self.abort_sent && !self.abort_dropped {
            self.abort_acknowledged
        } else {
            self.peer_abort_acknowledged
        };
        closed || aborted || self.forsaken
    }
}

#[derive(Debug, Default, Hash)]
pub struct Ledger {
    live: [u8; 7],
    pub tcp: Tcp,
    pub deadline: bool,
    /// The adapter owes the answer to an open.
    pub open_pending: bool,
    pub retries: u8,
    pub fallbacks: u8,
    pub requests: u8,
    pub replies: u8,
    pub established: u8,
    pub closes: u8,
    /// The QP has been made ready, and not been flushed since.
    pub qp_running: bool,
    pub qp_overdue: bool,
    /// The close has been left to TCP, and has no deadline until its FIN is acknowledged.
    pub lingers: bool,
    /// The exploration of this path is over, so its tokens just go.
    pub ended: bool,
}

impl Ledger {
    pub fn live(&self, kind: Kind) -> u8 {
        self.live[kind as usize]
    }

    pub fn holds_nothing(&self) -> bool {
        self.live == [0; 7]
    }
}

pub struct Token {
    kind: Kind,
    ledger: Rc<RefCell<Ledger>>,
    /// It has been turned into another, or given to an upcall.
    spent: bool,
}

impl Token {
    fn spend(mut self) {
        self.spent = true;
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kind.fmt(f)
    }
}

impl Drop for Token {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        let mut ledger = self.ledger.borrow_mut();
        ledger.live[self.kind as usize] -= 1;
        if self.spent || ledger.ended {
            return;
        }
        match self.kind {
            Kind::Id => panic!("a cm_id was dropped without its event"),
            Kind::Attempt => assert!(!ledger.open_pending, "an atid was freed too soon"),
            // A second QP is one that came with an accept out of turn.
            Kind::Qp if ledger.live(Kind::Qp) == 0 => {
                assert!(!ledger.qp_running, "a QP was let go without a flush");
            }
            Kind::Link => {
                let tcp = ledger.tcp;
                let in_rdma_mode = tcp.rdma_started && !tcp.finish_confirmed;
                assert!(
                    tcp.is_over() || (tcp.abort_dropped && !in_rdma_mode),
                    "the TID of a live connection was released"
                );
                ledger.tcp = Tcp::default();
            }
            _ => {}
        }
    }
}

#[derive(Debug)]
pub struct Tokens;

impl Resources for Tokens {
    type Attempt = Token;
    type Tid = Token;
    type Handshake = ();
    type Link = Token;
    type Slot = Token;
    type Query = Token;
    type Qp = Token;
    type ConnectingId = Token;
    type AcceptingId = Token;
    type ConnectedId = Token;
    type DisconnectedId = Token;
}

#[derive(Default)]
pub struct World {
    ledger: Rc<RefCell<Ledger>>,
    pub firmware_can_open: bool,
    pub srq: bool,
    /// This step's event is the consumer's move of the QP to error.
    pub consumer_ends_qp: bool,
    /// Bit n makes the n-th fallible action of this step fail.
    pub failures: u32,
    pub fallible_actions: u32,
    /// The names of this step's actions on the adapter.
    pub sent: Vec<&'static str>,
    pub frames: Vec<Vec<u8>>,
    /// The latest result that the consumer was given, with the peer's private data.
    pub told: Option<(Result, Vec<u8>)>,
    pub told_qp: Vec<&'static str>,
    pub returned_buffers: Vec<u32>,
    pub deadlines_started: u32,
}

impl World {
    pub fn ledger(&self) -> RefMut<'_, Ledger> {
        self.ledger.borrow_mut()
    }

    pub fn token(&self, kind: Kind) -> Token {
        self.ledger().live[kind as usize] += 1;
        Token {
            kind,
            ledger: self.ledger.clone(),
            spent: false,
        }
    }

    fn may_fail(&mut self) -> Result {
        self.fallible_actions += 1;
        match (self.failures >> (self.fallible_actions - 1)) & 1 {
            0 => Ok(()),
            _ => Err(Error::Host(-12)),
        }
    }

    fn request(&mut self, name: &'static str) -> Result {
        self.may_fail()?;
        self.sent.push(name);
        Ok(())
    }

    fn use_reserve(&mut self) {
        let tcp = &mut self.ledger().tcp;
        tcp.reserve_used += 1;
        assert!(tcp.reserve_used <= RESERVE, "the reserve is too small");
    }

    fn transmit(&mut self, name: &'static str) -> Result {
        let tcp = self.ledger().tcp;
        assert!(tcp.announced, "{name} came before the flow description");
        assert!(
            !tcp.abort_sent && !tcp.peer_aborted,
            "{name} followed an abort"
        );
        assert!(!tcp.fin_sent || name == "abort", "{name} followed the FIN");
        self.request(name)
    }

    /// For requests that fail only if the adapter is past answering.
    fn or_forsaken(&mut self, result: Result) -> Result {
        self.ledger().tcp.forsaken |= result.is_err();
        result
    }

    fn send_open(&mut self, name: &'static str) -> Result {
        assert!(!self.ledger().open_pending, "two opens at once");
        self.request(name)?;
        self.ledger().open_pending = true;
        Ok(())
    }

    fn reply(&mut self, result: Result, private: &[u8]) {
        self.told = Some((result, private.to_vec()));
        let mut ledger = self.ledger();
        ledger.replies += 1;
        ledger.established += u8::from(result.is_ok());
    }
}

impl Host<Tokens> for World {
    fn start_deadline(&mut self) {
        self.ledger().deadline = true;
        self.deadlines_started += 1;
    }

    fn stop_deadline(&mut self) {
        self.ledger().deadline = false;
    }

    /// The rarer outcome is explored as if it were a failure.
    fn may_linger(&mut self) -> bool {
        let allowed = self.may_fail().is_ok();
        self.ledger().lingers = allowed;
        allowed
    }

    fn new_attempt(&mut self) -> Result<Token> {
        let held = [Kind::Attempt, Kind::Link].map(|kind| self.ledger().live(kind));
        assert_eq!(held, [0, 0], "the last attempt is still held");
        self.may_fail().map(|()| self.token(Kind::Attempt))
    }

    fn open(&mut self, _: &Token) -> Result {
        self.send_open("open")
    }

    fn firmware_can_open(&self) -> bool {
        self.firmware_can_open
    }

    fn open_by_firmware(&mut self, _: &Token) -> Result {
        assert!(self.firmware_can_open);
        self.send_open("firmware open")
    }

    /// The rarer outcome is explored as if it were a failure.
    fn withdraw_open(&mut self, _: &Token) -> bool {
        let withdrawn = self.may_fail().is_err();
        self.ledger().open_pending &= !withdrawn;
        withdrawn
    }

    fn firmware_open_failed(&mut self, _: u8) {}

    fn link(&mut self, attempt: Token, tid: Token) -> Token {
        drop((attempt, tid));
        self.token(Kind::Link)
    }

    fn query_firmware(&mut self, _: &Token, _: &Token) -> Result {
        self.request("query")
    }

    fn answer_syn(&mut self, _: Token, _: &Token) -> Result<Token> {
        self.request("accept").map(|()| self.token(Kind::Link))
    }

    fn announce(&mut self, _: &mut Token, _: Option<()>) -> Result {
        assert!(!self.ledger().tcp.announced, "the flow was described twice");
        self.use_reserve();
        self.ledger().tcp.announced = true;
        let result = self.request("announce");
        self.or_forsaken(result)
    }

    fn send(&mut self, _: &mut Token, frame: &Frame<'_>) -> Result {
        self.frames.push(frame.encode()?.as_slice().to_vec());
        self.transmit("frame")
    }

    fn consumed(&mut self, _: &mut Token, _: u32) {}

    fn start_rdma(&mut self, _: &mut Token, _: &Token, _: &Terms) -> Result {
        assert!(!self.ledger().tcp.rdma_started);
        self.ledger().qp_running = true;
        self.transmit("start")?;
        self.ledger().tcp.rdma_started = true;
        self.ledger().tcp.init_pending = true;
        Ok(())
    }

    fn finish_rdma(&mut self, _: &mut Token) -> Result {
        let tcp = self.ledger().tcp;
        assert!(tcp.rdma_started && !tcp.rdma_finished);
        self.use_reserve();
        self.ledger().tcp.rdma_finished = true;
        self.transmit("finish")?;
        self.ledger().tcp.fini_pending = true;
        Ok(())
    }

    fn terminate(&mut self, _: &mut Token, _: Terminate) -> Result {
        let tcp = self.ledger().tcp;
        assert!(tcp.rdma_started && !tcp.rdma_finished);
        self.use_reserve();
        self.transmit("terminate")
    }

    fn close(&mut self, _: &mut Token) -> Result {
        self.use_reserve();
        self.transmit("close")?;
        self.ledger().tcp.fin_sent = true;
        Ok(())
    }

    fn abort(&mut self, _: &mut Token) -> Result {
        let tcp = self.ledger().tcp;
        assert!(
            !(self.consumer_ends_qp && (tcp.rdma_finished || tcp.fin_sent)),
            "a consumer has turned a close into a reset"
        );
        assert!(
            tcp.deadline_passed || !(tcp.init_pending || tcp.fini_pending),
            "an abort did not wait for the firmware's answer"
        );
        self.use_reserve();
        let result = self.transmit("abort");
        self.ledger().tcp.abort_sent = result.is_ok();
        self.ledger().tcp.abort_dropped = result.is_err();
        result
    }

    fn abort_silently(&mut self, _: &mut Token) -> Result {
        assert!(self.ledger().tcp.abort_sent);
        self.ledger().tcp.abort_resent = true;
        let result = self.request("silent abort");
        self.ledger().tcp.abort_dropped = result.is_err();
        result
    }

    fn acknowledge_abort(&mut self, _: &mut Token) {
        self.use_reserve();
        self.sent.push("abort reply");
        let tcp = &mut self.ledger().tcp;
        assert!(tcp.peer_aborted && !tcp.peer_abort_acknowledged);
        tcp.peer_abort_acknowledged = true;
    }

    fn read_tcb(&mut self, _: &mut Token) -> Result {
        assert!(self.srq);
        self.request("read")
    }

    fn qp_closing(&mut self, _: &Token) {}

    fn qp_terminating(&mut self, _: &Token) {}

    fn qp_terminated(&mut self, _: &Token) {}

    fn qp_stopped(&mut self, _: &Token) {
        assert!(self.ledger().tcp.finish_confirmed);
        self.told_qp.push("stopped");
    }

    fn qp_aborting(&mut self, _: &Token) {
        self.told_qp.push("aborting");
    }

    fn qp_overdue(&mut self, _: &Token) {
        self.told_qp.push("overdue");
        let mut ledger = self.ledger();
        assert!(!ledger.qp_overdue, "a QP was overdue twice");
        ledger.qp_overdue = true;
    }

    /// Releasing the link, which is checked in turn, ends RDMA mode too.
    fn qp_failed(&mut self, _: &Token) {
        let tcp = self.ledger().tcp;
        assert!(
            !tcp.rdma_started || tcp.finish_confirmed,
            "a QP was flushed while the adapter used it"
        );
        self.told_qp.push("flushed");
        self.ledger().qp_running = false;
    }

    fn qp_closed(&mut self, _qp: Token) {
        assert!(!self.ledger().tcp.rdma_started);
        self.ledger().qp_running = false;
    }

    fn qp_has_srq(&self, _: &Token) -> bool {
        self.srq
    }

    fn return_srq_buffer(&mut self, _: &Token, index: u32) {
        self.returned_buffers.push(index);
        assert_eq!(self.returned_buffers.len(), 1);
    }

    fn connect_request(&mut self, _: Token, _: Depths, private: &[u8]) -> Result {
        self.may_fail()?;
        self.told = Some((Ok(()), private.to_vec()));
        self.ledger().requests += 1;
        Ok(())
    }

    fn connected(
        &mut self,
        id: Token,
        _: Depths,
        private: &[u8],
    ) -> std::result::Result<Token, Token> {
        if self.may_fail().is_err() {
            return Err(id);
        }
        self.reply(Ok(()), private);
        Ok(id)
    }

    fn connect_failed(&mut self, id: Token, error: Error, private: &[u8]) {
        id.spend();
        self.reply(Err(error), private);
    }

    fn accepted(&mut self, id: Token, _: Depths) -> Token {
        self.ledger().established += 1;
        id
    }

    fn accept_failed(&mut self, id: Token, _: Error) {
        id.spend();
    }

    fn disconnected(&mut self, id: Token) -> Token {
        id
    }

    fn skip_disconnect(&mut self, id: Token) -> Token {
        id
    }

    fn closed(&mut self, id: Token, result: Result) {
        let overdue = self.ledger().qp_overdue;
        assert!(
            !self.ledger().qp_running || overdue,
            "the close came before the flush"
        );
        id.spend();
        self.told = Some((result, Vec::new()));
        self.ledger().closes += 1;
    }
}
