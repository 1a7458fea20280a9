// SPDX-License-Identifier: GPL-2.0

//! A QP as the driver puts it together: the machine, and the two work queues.
//!
//! The driver carries out a step's effects after it has dropped the QP's lock. So a flush that a
//! verb causes, and each call to the endpoint, wait here until the search chooses to run them.

use iwarp::qp::{Effects, EndpointCall, Owner, Posting, QpMachine, ReceiveSource};
use queues::{Outcome, ReceiveQueue, SendQueue, SendWqe, WqeKind};
use std::ops::{Deref, DerefMut};

/// The work requests that a consumer can post. Each is posted once.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Wr {
    Send,
    Receive,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
pub enum Progress {
    #[default]
    Unposted,
    /// The adapter has the WQE, and may write a CQE for it.
    InRing,
    /// The request has been queued for the flush only, or the adapter's CQE has been polled.
    Queued,
}

/// The slots of a work queue, which are copied with each state of the search.
#[derive(Clone, Hash)]
struct Slots<T>([Option<T>; 2]);

impl<T> Deref for Slots<T> {
    type Target = [Option<T>];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<T> DerefMut for Slots<T> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

#[derive(Clone, Hash)]
pub struct QueuePair {
    pub machine: QpMachine,
    pub receives: ReceiveSource,
    sq: SendQueue<Slots<SendWqe<Wr>>>,
    rq: ReceiveQueue<Slots<Wr>>,
    progress: [Progress; 2],
    completed: [bool; 2],
    pub flush_pending: bool,
    pub flushed: bool,
    /// By [`EndpointCall`].
    calls_pending: [bool; 3],
    pub error_reported: bool,
    pub last_wqe_reported: bool,
    /// The latch for which a destruction waits.
    pub stop_signalled: bool,
    pub destroyed: bool,
}

impl QueuePair {
    pub fn new(owner: Owner, receives: ReceiveSource) -> Self {
        Self {
            machine: QpMachine::new(owner, receives),
            receives,
            sq: SendQueue::new(Slots([None, None])),
            rq: ReceiveQueue::new(Slots([None, None])),
            progress: Default::default(),
            completed: [false; 2],
            flush_pending: false,
            flushed: false,
            calls_pending: [false; 3],
            error_reported: false,
            last_wqe_reported: false,
            stop_signalled: true,
            destroyed: false,
        }
    }

    pub fn progress(&self, wr: Wr) -> Progress {
        self.progress[wr as usize]
    }

    pub fn outstanding(&self) -> usize {
        self.sq.requests().len() + self.rq.requests().len()
    }

    pub fn call_pending(&mut self, call: EndpointCall) -> &mut bool {
        &mut self.calls_pending[call as usize]
    }

    pub fn is_call_pending(&self, call: EndpointCall) -> bool {
        self.calls_pending[call as usize]
    }

    /// Checks the effects of a step against what the adapter is doing, and notes them.
    pub fn take_effects(&mut self, effects: Effects, in_rdma_mode: bool) {
        if effects.flush {
            assert!(!in_rdma_mode, "a QP was flushed while the adapter used it");
            assert!(
                !self.flushed && !self.flush_pending,
                "a QP was flushed twice"
            );
            self.flush_pending = true;
        }
        if effects.report_error || effects.report_peer_terminate {
            assert!(!self.error_reported, "the consumer had two error events");
            self.error_reported = true;
        }
        if effects.report_peer_terminate {
            assert!(
                !in_rdma_mode,
                "libcxgb4 was made to flush while the adapter used its QP"
            );
        }
        if effects.report_last_wqe {
            assert_eq!(self.receives, ReceiveSource::Srq);
            assert!(!in_rdma_mode && !self.last_wqe_reported);
            self.last_wqe_reported = true;
        }
        if effects.wake_stop_waiters {
            assert!(
                !in_rdma_mode,
                "a QP could be destroyed while the adapter used it"
            );
            self.stop_signalled = true;
        }
        if let Some(call) = effects.call {
            *self.call_pending(call) = true;
        }
    }

    pub fn run_pending_flush(&mut self) {
        if self.flush_pending {
            self.flush_pending = false;
            self.flushed = true;
            self.flush(Wr::Receive);
            self.flush(Wr::Send);
        }
    }

    fn flush(&mut self, queue: Wr) {
        match queue {
            Wr::Send => self.sq.flush(),
            Wr::Receive => self.rq.flush(),
        }
        self.collect_completions();
    }

    pub fn post(&mut self, wr: Wr) {
        let queued = match wr {
            Wr::Send => self.sq.push(SendWqe::new(wr, true, WqeKind::Other)).is_ok(),
            Wr::Receive => self.rq.push(wr).is_ok(),
        };
        assert!(queued);
        let posting = self.machine.posting();
        self.progress[wr as usize] = match posting {
            Posting::ToAdapter => Progress::InRing,
            Posting::AwaitsFlush | Posting::FlushNow => Progress::Queued,
        };
        match posting {
            Posting::ToAdapter => assert!(!self.flushed, "a WQE was written after the flush"),
            Posting::AwaitsFlush => {}
            Posting::FlushNow => self.flush(wr),
        }
    }

    /// Polls the adapter's CQE for `wr`, which may have been written long before.
    pub fn poll_cqe(&mut self, wr: Wr) {
        self.progress[wr as usize] = Progress::Queued;
        match wr {
            Wr::Send => self.sq.report(0, Outcome::Done).unwrap(),
            Wr::Receive => {
                if let Some(received) = self.rq.report().unwrap() {
                    self.complete(received);
                }
            }
        }
        self.collect_completions();
    }

    fn collect_completions(&mut self) {
        while let Some(completed) = self.sq.pop() {
            self.complete(completed.request);
        }
        while let Some(wr) = self.rq.pop_flushed() {
            self.complete(wr);
        }
    }

    fn complete(&mut self, wr: Wr) {
        assert!(!self.completed[wr as usize], "{wr:?} completed twice");
        self.completed[wr as usize] = true;
    }

    /// Checks what holds between any two steps.
    pub fn check(&self, in_rdma_mode: bool) {
        assert!(self.machine.is_running() || !in_rdma_mode);
        assert_eq!(self.stop_signalled, self.machine.is_stopped());
        let flush_begun = self.flushed || self.flush_pending;
        assert_eq!(flush_begun, self.machine.posting() == Posting::FlushNow);
        if self.machine.is_stopped() {
            assert_ne!(
                self.machine.posting(),
                Posting::AwaitsFlush,
                "a flush was left undone"
            );
        }
        for wr in [Wr::Send, Wr::Receive] {
            let lost = self.progress(wr) != Progress::Unposted && !self.completed[wr as usize];
            assert!(!(self.flushed && lost), "{wr:?} never completed");
        }
    }
}
