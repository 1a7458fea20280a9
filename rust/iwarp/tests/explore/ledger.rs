// SPDX-License-Identifier: GPL-2.0

//! What the adapter and iw_cm have seen so far, by which the machines' actions are judged.

use crate::tokens::Kind;

/// What the adapter knows of the current TCP connection.
#[derive(Clone, Copy, Debug, Default, Hash)]
pub struct Tcp {
    pub established: bool,
    pub flowc_sent: bool,
    pub init_sent: bool,
    pub init_unanswered: bool,
    pub fini_sent: bool,
    pub fini_unanswered: bool,
    pub fini_confirmed: bool,
    /// A deadline has passed since the RI init was sent.
    pub deadline_passed: bool,
    pub fin_sent: bool,
    pub fin_acknowledged: bool,
    pub peer_closed: bool,
    pub abort_sent: bool,
    pub abort_resent: bool,
    /// cxgb4 has dropped our ABORT_REQ.
    pub abort_dropped: bool,
    pub abort_acknowledged: bool,
    pub peer_aborted: bool,
    pub peer_abort_acknowledged: bool,
    /// The adapter cannot be reached, or never learnt of the connection.
    pub unreachable: bool,
}

impl Tcp {
    fn is_over(&self) -> bool {
        let closed = self.fin_acknowledged && self.peer_closed;
        let aborted = if self.abort_sent && !self.abort_dropped {
            self.abort_acknowledged
        } else {
            self.peer_abort_acknowledged
        };
        closed || aborted || self.unreachable
    }

    /// Tells whether the adapter may use the QP. Once the TID has been released, which has a check
    /// of its own, this is false.
    pub fn is_in_rdma_mode(&self) -> bool {
        self.init_sent && !self.fini_confirmed
    }
}

#[derive(Clone, Debug, Default, Hash)]
pub struct Ledger {
    live: [u8; 7],
    pub tcp: Tcp,
    pub deadline: bool,
    /// The adapter owes the answer to an active open.
    pub open_unanswered: bool,
    pub retries: u8,
    pub revision_fallbacks: u8,
    pub connect_requests: u8,
    pub connect_replies: u8,
    pub established: u8,
    pub closes: u8,
    /// The endpoint has been allowed to outlive its consumer.
    pub outlives_consumer: bool,
    /// The consumer or the peer has begun an orderly close.
    pub orderly_close: bool,
    /// Something has happened that justifies a reset even in an orderly close.
    pub fault: bool,
}

impl Ledger {
    pub fn live(&self, kind: Kind) -> u8 {
        self.live[kind as usize]
    }

    pub fn holds_nothing(&self) -> bool {
        self.live == [0; 7]
    }

    pub fn add(&mut self, kind: Kind) {
        self.live[kind as usize] += 1;
    }

    /// Notes that a token has been handed on as the protocol wants.
    pub fn spend(&mut self, kind: Kind) {
        self.live[kind as usize] -= 1;
    }

    /// Notes that the endpoint has dropped a token, and checks that it was allowed to.
    pub fn release(&mut self, kind: Kind) {
        self.spend(kind);
        match kind {
            Kind::CmId => panic!("a cm_id was dropped without its event"),
            Kind::ActiveOpen => assert!(!self.open_unanswered, "an atid was freed too soon"),
            Kind::Tcp => {
                let tcp = self.tcp;
                assert!(
                    tcp.is_over() || (tcp.abort_dropped && !tcp.is_in_rdma_mode()),
                    "the TID of a live connection was released"
                );
                self.tcp = Tcp::default();
            }
            _ => {}
        }
    }
}
