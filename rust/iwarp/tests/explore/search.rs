// SPDX-License-Identifier: GPL-2.0

//! A breadth-first search of every state that the machines can reach: by every input in every
//! order, with every combination of an input's actions failing.

use crate::run::{FirstEvent, Input, Run};
use crate::tokens::Kind;
use crate::world::Transcript;
use iwarp::endpoint::{Outcome, Phase, Retries};
use iwarp::qp::QpState;
use iwarp::status::Status;
use std::collections::{BTreeSet, HashSet, VecDeque};
use std::panic::{self, AssertUnwindSafe};

/// What the search has come across, by which a test shows that it has searched what it meant to.
#[derive(Default)]
pub struct Coverage {
    pub states: usize,
    pub phases: BTreeSet<u8>,
    pub qp_states: HashSet<QpState>,
    pub most_retries: u8,
    pub quarantined: bool,
    pub stop_overdue: bool,
}

impl Coverage {
    fn add(&mut self, run: &Run) {
        let summary = run.endpoint.summary();
        self.states += 1;
        self.phases.insert(summary.phase as u8);
        self.qp_states.insert(run.world.qp.machine.state());
        self.most_retries = self.most_retries.max(run.world.ledger().retries);
        self.quarantined |= summary.quarantined;
        self.stop_overdue |= run.world.qp.machine.is_stop_overdue();
    }
}

/// Checks what holds after every step.
fn check(run: &mut Run) {
    let has_open = run.endpoint.active_open_mut().is_some();
    let has_tcp = run.endpoint.tcp_mut().is_some();
    let summary = run.endpoint.summary();
    let ledger = run.world.ledger();
    let qp = &run.world.qp;
    qp.check(ledger.tcp.is_in_rdma_mode());

    assert!(ledger.retries <= Retries::LIMIT && ledger.revision_fallbacks <= 1);
    assert!(ledger.connect_requests <= 1 && ledger.connect_replies <= 1);
    assert!(ledger.established <= 1 && ledger.closes <= ledger.established);
    assert_eq!(ledger.live(Kind::CmId), u8::from(summary.has_cm_id));
    assert_eq!(ledger.live(Kind::Qp), u8::from(summary.has_qp));
    assert_eq!(ledger.live(Kind::ActiveOpen), u8::from(has_open));
    assert_eq!(ledger.live(Kind::Tcp), u8::from(has_tcp));
    assert_eq!(run.endpoint.has_tcp(), has_tcp);
    assert_eq!(run.endpoint.qp().is_some(), summary.has_qp);
    assert_eq!(run.endpoint.phase(), summary.phase);
    assert_eq!(run.endpoint.is_overdue(), summary.quarantined && !has_open);
    assert_eq!(ledger.holds_nothing(), run.endpoint.is_released());
    assert_eq!(
        qp.machine.has_live_connection(),
        summary.has_qp && !summary.quarantined
    );

    let lingers = ledger.outlives_consumer && !ledger.tcp.fin_acknowledged;
    match summary.phase {
        Phase::Dead => {
            assert_eq!(
                ledger.connect_replies,
                u8::from(run.first == FirstEvent::Connect)
            );
            assert_eq!(ledger.closes, ledger.established);
            assert_eq!(ledger.live(Kind::BacklogSlot), 0);
            assert!(!summary.has_cm_id && !ledger.deadline);
            assert!(qp.machine.is_stopped() || qp.machine.is_stop_overdue());
            assert!(ledger.outlives_consumer || !has_open || ledger.fault);
        }
        Phase::FpduMode => {}
        Phase::Closing | Phase::Moribund if lingers => {
            assert_eq!(ledger.closes, ledger.established);
            assert!(!summary.has_qp && !ledger.deadline);
        }
        _ => assert!(ledger.deadline, "a state waits without a deadline"),
    }
}

/// Checks that a state ends though the adapter and the peer say nothing more, and that removal
/// ends it at once.
fn check_ways_out(state: &Run) {
    let mut run = state.clone();
    if run.endpoint.phase() == Phase::FpduMode {
        let _ = run.apply(Input::Evicted, 0);
    }
    // One deadline is for the state itself, one for the TCB, and one for the abort.
    for _ in 0..3 {
        if run.world.ledger().deadline {
            let _ = run.apply(Input::Deadline, 0);
        }
        // A close that has outlived its consumer is ended by the adapter's TCP.
        if run.endpoint.is_closing_in_order() && !run.world.ledger().deadline {
            let _ = run.apply(Input::AbortReqRss(Status::CONN_TIMEDOUT, 0), 0);
        }
    }
    assert_eq!(run.endpoint.phase(), Phase::Dead, "no way out");

    let mut run = state.clone();
    let _ = run.apply(Input::Removed, u32::MAX);
    assert!(run.endpoint.is_released() && run.world.transcript.sent.is_empty());
    assert!(run.world.qp.machine.is_stopped());
}

/// An input, and the mask of the actions that fail during it.
type Step = (Input, u32);

struct Search {
    seen: HashSet<u64>,
    /// For each state, the state and the step by which it was first reached.
    reached_by: Vec<(Option<usize>, Step)>,
    queue: VecDeque<(usize, Run)>,
    coverage: Coverage,
}

impl Search {
    /// Takes `step` from the state `from`, and returns how many of its actions could have failed.
    fn visit(&mut self, from: Option<usize>, before: &Run, step: Step) -> u32 {
        let (input, failures) = step;
        let mut run = before.clone();
        let outcome = run.apply(input, failures);
        if outcome != Outcome::Handled {
            let transcript = &run.world.transcript;
            assert!(transcript.sent.is_empty() && transcript.diagnostics.is_empty());
            assert_eq!(
                run.machines_fingerprint(),
                before.machines_fingerprint(),
                "a refused event had an effect"
            );
            return run.world.fallible_actions;
        }
        let fallible_actions = run.world.fallible_actions;
        if self.seen.insert(run.fingerprint()) {
            run.world.transcript = Transcript::default();
            check(&mut run);
            check_ways_out(&run);
            self.coverage.add(&run);
            self.queue.push_back((self.reached_by.len(), run));
            self.reached_by.push((from, step));
        }
        fallible_actions
    }

    /// Tries `input` with each combination of its actions failing.
    fn visit_all(&mut self, from: Option<usize>, before: &Run, input: Input) {
        let mut masks = vec![0];
        while let Some(failures) = masks.pop() {
            let visit = AssertUnwindSafe(|| self.visit(from, before, (input, failures)));
            let Ok(fallible_actions) = panic::catch_unwind(visit) else {
                panic!(
                    "the steps were {:?}, then {:?}",
                    self.path(from),
                    (input, failures)
                );
            };
            let later_actions = u32::BITS - failures.leading_zeros()..fallible_actions;
            masks.extend(later_actions.map(|action| failures | (1 << action)));
        }
    }

    fn path(&self, mut state: Option<usize>) -> VecDeque<Step> {
        let mut path = VecDeque::new();
        while let Some((from, step)) = state.map(|index| self.reached_by[index]) {
            path.push_front(step);
            state = from;
        }
        path
    }
}

/// Searches all that `inputs` can lead to after `start` has had the input `first`.
pub fn search(start: &Run, first: Input, inputs: &[Input]) -> Coverage {
    let mut search = Search {
        seen: HashSet::new(),
        reached_by: Vec::new(),
        queue: VecDeque::new(),
        coverage: Coverage::default(),
    };
    let mut start = start.clone();
    start.world.transcript = Transcript::default();
    search.visit_all(None, &start, first);
    while let Some((index, run)) = search.queue.pop_front() {
        for input in inputs.iter().filter(|input| run.allows(**input)) {
            search.visit_all(Some(index), &run, *input);
        }
    }
    println!("{} states", search.coverage.states);
    search.coverage
}
