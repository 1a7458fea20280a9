// SPDX-License-Identifier: GPL-2.0

//! Visits every state that the endpoint can reach, by every event in every order, with every
//! combination of its actions failing. Events that make no sense in a state are tried too.
//!
//! States own their tokens and cannot be copied, so each is rebuilt from the path that leads to it.

mod failures;
mod run;
mod scenarios;
mod summaries;
mod world;

use iwarp::endpoint::{Outcome, Phase};
use iwarp::open::{Retries, Status, FW_EADDRINUSE, FW_ENOMEM};
use run::{Input, Run, Setup, Start};
use std::collections::{BTreeSet, HashSet, VecDeque};
use std::panic;
use world::Kind;

const REQUEST: &[u8] = b"MPA ID Req Frame\x50\x02\x00\x05\x80\x01\x40\x01x";
const REPLY: &[u8] = b"MPA ID Rep Frame\x50\x02\x00\x05\x80\x01\x40\x01y";
const OLD_REPLY: &[u8] = b"MPA ID Rep Frame\x40\x01\x00\x01y";
const REJECTION: &[u8] = b"MPA ID Rep Frame\x20\x01\x00\x01n";
const WRITE_RTR_REPLY: &[u8] = b"MPA ID Rep Frame\x50\x02\x00\x04\x80\x01\x80\x01";
const GREEDY_REPLY: &[u8] = b"MPA ID Rep Frame\x50\x02\x00\x04\x80\x01\x40\x09";

const ACCEPT: Input = Input::Accept {
    qp_exists: true,
    ird: 1,
};

const INPUTS: &[Input] = &[
    ACCEPT,
    Input::Accept {
        qp_exists: false,
        ird: 1,
    },
    Input::Accept {
        qp_exists: true,
        ird: 9,
    },
    Input::Reject,
    Input::Close,
    Input::Abort,
    Input::Terminate,
    Input::QueryAnswered(true),
    Input::QueryAnswered(false),
    Input::Accepted,
    Input::Opened,
    Input::OpenFailed(Status::TCAM_FULL),
    Input::OpenFailed(Status::CONN_EXIST),
    Input::OpenFailed(Status::CONN_RESET),
    Input::FirmwareRefused(FW_ENOMEM),
    Input::FirmwareRefused(FW_EADDRINUSE),
    Input::FirmwareRefused(22),
    Input::Data(REQUEST),
    Input::Data(b"MPA ID Req Frame\x40\x00\x00\x00"),
    Input::Data(REPLY),
    Input::Data(OLD_REPLY),
    Input::Data(REJECTION),
    Input::Data(WRITE_RTR_REPLY),
    // A piece that leaves the frame incomplete.
    Input::Data(b""),
    Input::Sent,
    Input::RdmaStarted(true),
    Input::RdmaStarted(false),
    Input::RdmaFinished(true),
    Input::RdmaFinished(false),
    Input::PeerTerminated,
    Input::PeerClosed,
    Input::CloseAcknowledged,
    Input::PeerAborted(Status::CONN_RESET, 0),
    Input::PeerAborted(Status::CONN_TIMEDOUT, 7),
    Input::AbortAcknowledged(0),
    Input::AbortAcknowledged(7),
    Input::Tcb(true, 7),
    Input::Tcb(false, 7),
    Input::Unresolved,
    Input::AbortUnresolved,
    Input::Deadline,
    Input::Displaced,
    Input::Evicted,
    Input::Removed,
];

/// Inputs, each with the mask of the actions that fail during it.
type Path = Vec<(Input, u32)>;

fn replay(setup: Setup, path: &[(Input, u32)]) -> Run {
    let mut run = Run::new(setup);
    for (input, failures) in path {
        let _ = run.apply(*input, *failures);
    }
    run
}

/// What holds after every step.
fn check(run: &mut Run, setup: Setup) {
    let (summary, ledger) = (run.endpoint.summary(), run.world.ledger());
    assert!(ledger.retries <= Retries::LIMIT && ledger.fallbacks <= 1);
    assert!(ledger.requests <= 1 && ledger.replies <= 1 && ledger.established <= 1);
    assert!(ledger.closes <= ledger.established);
    assert_eq!(ledger.live(Kind::Id), u8::from(summary.has_id));
    assert_eq!(ledger.live(Kind::Qp), u8::from(summary.has_qp));
    let has_attempt = run.endpoint.attempt_mut().is_some();
    assert_eq!(ledger.live(Kind::Attempt), u8::from(has_attempt));
    let has_link = run.endpoint.link_mut().is_some();
    assert_eq!(ledger.live(Kind::Link), u8::from(has_link));
    assert_eq!(run.endpoint.qp().is_some(), summary.has_qp);
    assert_eq!(run.endpoint.phase(), summary.phase);
    assert_eq!(
        run.endpoint.is_overdue(),
        summary.quarantined && !has_attempt
    );
    assert_eq!(ledger.holds_nothing(), run.endpoint.is_released());

    match summary.phase {
        Phase::Dead => {
            assert_eq!(ledger.replies, u8::from(setup.start == Start::Connect));
            assert_eq!(ledger.closes, ledger.established);
            assert_eq!(ledger.live(Kind::Slot), 0);
            assert!(!summary.has_id && !ledger.deadline);
            assert!(!ledger.qp_running || ledger.qp_overdue);
        }
        Phase::FpduMode => {}
        Phase::Closing | Phase::Moribund if ledger.lingers && !ledger.tcp.fin_acknowledged => {
            assert_eq!(ledger.closes, ledger.established);
            assert!(!summary.has_qp && !ledger.deadline);
        }
        _ => assert!(ledger.deadline, "a state waits without a deadline"),
    }
}

/// Each state ends though the adapter and the peer say nothing more, and removal ends it at once.
fn check_ways_out(setup: Setup, path: &Path) {
    let mut run = replay(setup, path);
    if run.endpoint.summary().phase == Phase::FpduMode {
        let _ = run.apply(Input::Abort, 0);
    }
    // One for the state itself, one for the control block, and one for the abort.
    for _ in 0..3 {
        if run.world.ledger().deadline {
            let _ = run.apply(Input::Deadline, 0);
        }
        // A close that has outlived its consumer is ended by the adapter's TCP.
        if run.endpoint.is_closing_in_order() && !run.world.ledger().deadline {
            let _ = run.apply(Input::PeerAborted(Status::CONN_TIMEDOUT, 0), 0);
        }
    }
    assert_eq!(run.endpoint.summary().phase, Phase::Dead, "no way out");

    let mut run = replay(setup, path);
    let _ = run.apply(Input::Removed, u32::MAX);
    assert!(run.endpoint.is_released() && run.world.sent.is_empty());
}

#[derive(Default)]
struct Coverage {
    states: HashSet<u64>,
    phases: BTreeSet<u8>,
    most_retries: u8,
    quarantined: bool,
}

/// Takes the last step of `path`. Returns how many of its actions could have failed, and whether
/// it leads somewhere new; or `None` if the step cannot happen.
fn visit(setup: Setup, path: &Path, coverage: &mut Coverage) -> Option<(u32, bool)> {
    let ((input, failures), before) = path.split_last().unwrap();
    let mut run = replay(setup, before);
    if !run.allows(*input) {
        return None;
    }
    if run.apply(*input, *failures) == Outcome::Stray {
        assert_eq!(run.world.fallible_actions, 0, "a stray event had an effect");
    }
    check(&mut run, setup);

    let is_new = coverage.states.insert(run.fingerprint());
    if is_new {
        check_ways_out(setup, path);
        let summary = run.endpoint.summary();
        coverage.phases.insert(summary.phase as u8);
        coverage.quarantined |= summary.quarantined;
        coverage.most_retries = coverage.most_retries.max(run.world.ledger().retries);
    }
    Some((run.world.fallible_actions, is_new))
}

fn explore(setup: Setup) -> Coverage {
    let mut coverage = Coverage::default();
    let mut queue = VecDeque::from([vec![(Input::Start, 0u32)]]);
    while let Some(path) = queue.pop_front() {
        let step = panic::AssertUnwindSafe(|| visit(setup, &path, &mut coverage));
        let visited = panic::catch_unwind(step).unwrap_or_else(|_| panic!("{setup:?}: {path:?}"));
        let Some((fallible_actions, is_new)) = visited else {
            continue;
        };

        // The same step again, with one more of its later actions failing.
        let ((input, failures), before) = path.split_last().unwrap();
        for action in u32::BITS - failures.leading_zeros()..fallible_actions {
            queue.push_back([before, &[(*input, failures | (1 << action))]].concat());
        }
        if is_new {
            let next = INPUTS
                .iter()
                .map(|input| [&path[..], &[(*input, 0)]].concat());
            queue.extend(next);
        }
    }
    println!("{setup:?}: {} states", coverage.states.len());
    coverage
}

fn phases(own: &[Phase]) -> BTreeSet<u8> {
    use Phase::{Aborting, Closing, Connecting, Dead, FpduMode, Moribund};
    let common = [Connecting, FpduMode, Closing, Moribund, Aborting, Dead];
    own.iter()
        .chain(&common)
        .map(|phase| *phase as u8)
        .collect()
}

fn explore_active(revision: u8, firmware_can_open: bool, srq: bool) {
    let coverage = explore(Setup {
        start: Start::Connect,
        revision,
        firmware_can_open,
        srq,
    });
    assert_eq!(coverage.phases, phases(&[Phase::MpaReqSent]));
    assert_eq!(coverage.most_retries, 2);
    assert!(coverage.quarantined);
}

fn explore_passive(start: Start, revision: u8, srq: bool) {
    let coverage = explore(Setup {
        start,
        revision,
        firmware_can_open: true,
        srq,
    });
    assert_eq!(
        coverage.phases,
        phases(&[Phase::MpaReqWait, Phase::MpaReqRcvd])
    );
    assert!(coverage.quarantined);
}

#[test]
fn active_with_firmware_opens_exhaustively() {
    explore_active(2, true, false);
}

#[test]
fn active_on_a_shared_receive_queue_exhaustively() {
    explore_active(1, false, true);
}

#[test]
fn passive_exhaustively() {
    explore_passive(Start::Syn, 2, false);
}

#[test]
fn passive_through_a_filter_on_a_shared_receive_queue_exhaustively() {
    explore_passive(Start::FilteredSyn, 2, true);
}

#[test]
fn passive_with_revision_0_exhaustively() {
    explore_passive(Start::Syn, 0, false);
}
