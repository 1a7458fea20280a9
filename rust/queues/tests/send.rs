// SPDX-License-Identifier: GPL-2.0

//! A send queue, driven by a seeded model of the adapter, against what the verbs promise.

use fastrand::Rng;
use queues::{Completed, Outcome, SendQueue, SendWqe, Unexpected, WqeKind};
use std::collections::VecDeque;

type Queue = SendQueue<Vec<Option<SendWqe<usize>>>>;

fn queue(size: usize) -> Queue {
    SendQueue::new((0..size).map(|_| None).collect())
}

fn drain(queue: &mut Queue) -> Vec<(usize, Outcome)> {
    std::iter::from_fn(|| queue.pop().map(|done| (done.request, done.outcome))).collect()
}

/// A request, and what the adapter has said of it before any flush.
struct Request {
    index: usize,
    signalled: bool,
    read: bool,
    reported: Option<Outcome>,
}

/// A consumer and an adapter that take turns at random.
struct Run {
    rng: Rng,
    queue: Queue,
    requests: Vec<Request>,
    executed: usize,
    reads_in_flight: VecDeque<usize>,
    /// The adapter stops at an error.
    halted: bool,
    flushed: bool,
    completions: Vec<(usize, Outcome)>,
}

impl Run {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self {
            queue: queue(rng.usize(2..20)),
            rng,
            requests: Vec::new(),
            executed: 0,
            reads_in_flight: VecDeque::new(),
            halted: false,
            flushed: false,
            completions: Vec::new(),
        }
    }

    fn post(&mut self) {
        let room = self.queue.requests().room();
        let index = self.queue.requests().pidx();
        // As any consumer must, it signals before the queue is full.
        let signalled = room == 1 || self.rng.bool();
        let read = self.rng.u8(..3) == 0;
        if room == 0 {
            return;
        }
        let kind = if read { WqeKind::Read } else { WqeKind::Other };
        let sent = SendWqe::new(self.requests.len(), signalled, kind);
        assert!(self.queue.push(sent).is_ok());
        assert_eq!(index, self.requests.len() % self.queue.requests().size());
        self.requests.push(Request {
            index,
            signalled,
            read,
            reported: None,
        });
    }

    fn outcome(&mut self) -> Outcome {
        self.halted = self.rng.u8(..) == 0;
        if self.halted {
            Outcome::Failed(self.rng.u8(1..12))
        } else {
            Outcome::Done
        }
    }

    fn note(&mut self, id: usize, outcome: Outcome) {
        self.requests[id].reported = (!self.flushed).then_some(outcome);
    }

    fn execute(&mut self) {
        let id = self.executed;
        if self.halted || id == self.requests.len() {
            return;
        }
        self.executed += 1;
        let outcome = self.outcome();
        let request = &self.requests[id];
        if outcome == Outcome::Done && request.read {
            self.reads_in_flight.push_back(id);
        } else if outcome != Outcome::Done || request.signalled {
            let index = request.index;
            let polling = outcome == Outcome::Done && self.rng.bool();
            match polling.then(|| self.queue.pop_if_next(index)).flatten() {
                Some(popped) => self.completions.push((popped, outcome)),
                None => assert_eq!(self.queue.report(index, outcome), Ok(())),
            }
            self.note(id, outcome);
        }
    }

    fn respond(&mut self) {
        if self.halted {
            return;
        }
        if let Some(id) = self.reads_in_flight.pop_front() {
            let outcome = self.outcome();
            assert_eq!(self.queue.report_read(outcome), Ok(()));
            self.note(id, outcome);
        }
    }

    fn poll(&mut self, most: usize) {
        for _ in 0..most {
            let Some(Completed {
                request: id,
                index,
                outcome,
            }) = self.queue.pop()
            else {
                return;
            };
            assert_eq!(index, self.requests[id].index);
            assert!(self.flushed || outcome != Outcome::Flushed);
            self.completions.push((id, outcome));
        }
    }

    fn steps(&mut self, count: usize) {
        for _ in 0..count {
            match self.rng.u8(..10) {
                0..3 => self.post(),
                3..6 => self.execute(),
                6 => self.respond(),
                _ => {
                    let most = self.rng.usize(..4);
                    self.poll(most);
                }
            }
        }
    }

    /// The completions that are due by now, worked out from the whole history.
    fn due(&self) -> Vec<(usize, Outcome)> {
        let waits = |each: &Request| each.reported.is_none() && (each.signalled || each.read);
        let failure = |each: &Request| each.reported.filter(|ended| *ended != Outcome::Done);
        let in_order = self.requests.iter().take_while(|each| !waits(each));
        let mut due: Vec<_> = (in_order.enumerate())
            .filter(|(_, each)| each.signalled || failure(each).is_some())
            .map(|(id, each)| (id, each.reported.unwrap()))
            .collect();

        if self.flushed {
            let rest = due.last().map_or(0, |(id, _)| id + 1)..self.requests.len();
            let ended = |id: usize| failure(&self.requests[id]).unwrap_or(Outcome::Flushed);
            due.extend(rest.map(|id| (id, ended(id))));
        }
        due
    }
}

#[test]
fn each_request_is_accounted_for_once_and_in_order() {
    let mut wrapped = 0;
    let mut overtaken = 0;
    for seed in 0..5000 {
        let mut run = Run::new(seed);
        for _ in 0..run.rng.usize(1..12) {
            run.steps(40);
            if run.rng.bool() {
                run.poll(usize::MAX);
                assert_eq!(run.completions, run.due(), "seed {seed}");
            }
        }
        wrapped += usize::from(run.requests.len() > 2 * run.queue.requests().size());
        overtaken += usize::from(run.reads_in_flight.front().is_some_and(|&read| {
            (run.requests[read..].iter()).any(|later| later.reported.is_some())
        }));

        run.queue.flush();
        run.flushed = true;
        run.steps(40);
        run.poll(usize::MAX);
        assert_eq!(run.completions, run.due(), "seed {seed}");
        assert!(run.queue.requests().is_empty(), "seed {seed}");
    }
    assert!(wrapped > 1000 && overtaken > 1000, "{wrapped} {overtaken}");
}

#[test]
fn wrong_reports_never_repeat_or_reorder_a_request() {
    for seed in 0..2000 {
        let mut run = Run::new(seed);
        for _ in 0..200 {
            let outcome = run.outcome();
            match run.rng.u8(..4) {
                0 => run.post(),
                1 => drop(run.queue.report(run.rng.usize(..24), outcome)),
                2 => drop(run.queue.report_read(outcome)),
                _ => run.poll(2),
            }
        }
        run.queue.flush();
        run.flushed = true;
        run.poll(usize::MAX);

        let ids: Vec<_> = run.completions.iter().map(|(id, _)| *id).collect();
        assert!(ids.is_sorted_by(|a, b| a < b), "seed {seed}");
        for (id, request) in run.requests.iter().enumerate() {
            assert!(!request.signalled || ids.contains(&id), "seed {seed}");
        }
    }
}

#[test]
fn a_report_that_names_no_outstanding_request_is_refused() {
    let mut queue = queue(4);
    for id in 0..2 {
        assert!(queue.push(SendWqe::new(id, true, WqeKind::Other)).is_ok());
    }
    assert_eq!(queue.report(1, Outcome::Done), Ok(()));

    for index in [1, 2, 3, 4, 5, usize::MAX] {
        assert_eq!(queue.report(index, Outcome::Failed(1)), Err(Unexpected));
    }
    assert_eq!(queue.report_read(Outcome::Done), Err(Unexpected));
    assert_eq!(drain(&mut queue), []);
    assert_eq!(queue.report(0, Outcome::Done), Ok(()));
    assert_eq!(drain(&mut queue), [(0, Outcome::Done), (1, Outcome::Done)]);
}

#[test]
fn a_send_waits_for_an_unsignalled_read_before_it() {
    let mut queue = queue(4);
    assert!(queue.push(SendWqe::new(0, false, WqeKind::Read)).is_ok());
    assert!(queue.push(SendWqe::new(1, true, WqeKind::Other)).is_ok());

    assert_eq!(queue.report(1, Outcome::Done), Ok(()));
    assert_eq!(drain(&mut queue), []);
    assert_eq!(queue.report_read(Outcome::Done), Ok(()));
    assert_eq!(drain(&mut queue), [(1, Outcome::Done)]);
}

#[test]
fn the_short_way_serves_only_the_oldest_request() {
    let mut queue = queue(4);
    for id in 0..3 {
        assert!(queue.push(SendWqe::new(id, true, WqeKind::Other)).is_ok());
    }
    assert_eq!(queue.pop_if_next(1), None);
    assert_eq!(queue.pop_if_next(0), Some(0));

    assert_eq!(queue.report(1, Outcome::Failed(1)), Ok(()));
    let oldest = queue.requests().get(0).unwrap();
    assert_eq!(oldest.outcome(), Some(Outcome::Failed(1)));
    assert_eq!(queue.pop_if_next(1), None);
}

#[test]
fn a_full_queue_takes_the_request_that_drains_it() {
    let mut queue = SendQueue::new((0..4).map(|_| None).collect::<Vec<_>>());
    for id in 0..4 {
        assert!(queue.push(SendWqe::new(id, true, WqeKind::Other)).is_ok());
    }
    assert!(queue.push(SendWqe::new(4, true, WqeKind::Other)).is_err());
    assert_eq!(queue.report(0, Outcome::Done), Ok(()));
    assert_eq!(
        queue.pop(),
        Some(Completed {
            request: 0,
            index: 0,
            outcome: Outcome::Done
        })
    );
    queue.flush();
    for id in 1..4 {
        assert_eq!(
            queue.pop(),
            Some(Completed {
                request: id,
                index: id,
                outcome: Outcome::Flushed
            })
        );
    }
    assert_eq!(queue.pop(), None);
}
