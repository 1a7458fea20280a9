// SPDX-License-Identifier: GPL-2.0

//! What an administrator is told of each way to fail.

use crate::run::Input::{self, *};
use crate::run::Start as Beginning;
use crate::scenarios::{started, CONNECT, EXISTS, FULL, NO_ROOM, RESET};
use crate::{ACCEPT, GREEDY_REPLY, REJECTION, REPLY, REQUEST};
use iwarp::endpoint::Cause;
use iwarp::open::Status;

const OFFERED: &[Input] = &[Accepted, Data(REQUEST)];

/// Inputs that succeed, inputs that fail, and the stage, party and cause as they are shown.
type Case = (&'static [Input], &'static [Input], &'static str);

fn check(beginning: Beginning, cases: &[Case]) {
    for (before, inputs, expected) in cases {
        let mut run = started(beginning, false);
        run.play(before);
        assert_eq!(run.endpoint.failure(), None, "{before:?}");
        run.play(inputs);
        let failure = run.endpoint.failure().expect(expected);
        let names = [
            failure.stage.name(),
            failure.by.name(),
            failure.cause.name(),
        ];
        assert_eq!(
            names.map(|name| name.to_str().unwrap()).join(" "),
            *expected
        );
    }
}

#[test]
fn failed_opens() {
    const TIMED_OUT: Input = OpenFailed(Status::CONN_TIMEDOUT);
    let cases: &[Case] = &[
        (&[FULL], &[FULL], "CONNECTING adapter tcam_full"),
        (&[EXISTS; 2], &[EXISTS], "CONNECTING adapter retries_spent"),
        (
            &[FULL, NO_ROOM, NO_ROOM],
            &[NO_ROOM],
            "CONNECTING firmware retries_spent",
        ),
        (
            &[FULL],
            &[FirmwareRefused(22)],
            "CONNECTING firmware adapter_error",
        ),
        (
            &[],
            &[OpenFailed(Status::CONN_RESET)],
            "CONNECTING peer refused",
        ),
        (
            &[],
            &[OpenFailed(Status::ARP_MISS)],
            "CONNECTING adapter arp_miss",
        ),
        (
            &[],
            &[OpenFailed(Status(200))],
            "CONNECTING adapter adapter_error",
        ),
        (&[], &[TIMED_OUT], "CONNECTING adapter tcp_timeout"),
        (&[], &[Unresolved], "CONNECTING driver arp_miss"),
        (&[], &[Deadline], "CONNECTING driver tcp_timeout"),
        (&[], &[Abort], "CONNECTING consumer aborted"),
        (&[], &[Removed], "CONNECTING driver removed"),
    ];
    check(Beginning::Connect, cases);
}

#[test]
fn failed_exchanges() {
    let active: &[Case] = &[
        (&[Opened], &[Deadline], "MPA_REQ_SENT driver mpa_timeout"),
        (
            &[Opened],
            &[Data(REQUEST)],
            "MPA_REQ_SENT driver mpa_invalid",
        ),
        (&[Opened], &[Data(REJECTION)], "MPA_REQ_SENT peer rejected"),
        (&[Opened], &[PeerClosed], "MPA_REQ_SENT peer reset"),
        (
            &[Opened, Data(REPLY)],
            &[Deadline],
            "MPA_REQ_SENT driver no_answer",
        ),
        (
            &[Opened, Data(REPLY)],
            &[RdmaStarted(false)],
            "MPA_REQ_SENT driver host_error",
        ),
        (
            &[Opened],
            &[Data(GREEDY_REPLY), RdmaStarted(true)],
            "MPA_REQ_SENT driver mpa_terms",
        ),
    ];
    check(Beginning::Connect, active);

    let passive: &[Case] = &[
        (&[Accepted], &[Deadline], "MPA_REQ_WAIT driver mpa_timeout"),
        (&[], &[Displaced], "CONNECTING driver displaced"),
        (&[Accepted], &[Displaced], "MPA_REQ_WAIT driver displaced"),
        (OFFERED, &[Reject], "MPA_REQ_RCVD consumer rejected"),
        (OFFERED, &[Deadline], "MPA_REQ_RCVD driver aborted"),
        (OFFERED, &[Data(b"x")], "MPA_REQ_RCVD driver mpa_invalid"),
        (
            OFFERED,
            &[ACCEPT, Deadline],
            "MPA_REQ_RCVD driver no_answer",
        ),
    ];
    check(Beginning::Syn, passive);
    let refused: Case = (
        &[],
        &[QueryAnswered(false)],
        "CONNECTING firmware adapter_error",
    );
    let silent: Case = (&[], &[Deadline], "CONNECTING driver no_answer");
    check(Beginning::FilteredSyn, &[refused, silent]);
}

#[test]
fn an_open_that_never_left_is_not_the_peers_fault() {
    for (input, cause) in [(Deadline, Cause::ArpMiss), (Evicted, Cause::Removed)] {
        let mut run = started(Beginning::Connect, false);
        let _ = run.apply(input, 1);
        assert_eq!(run.endpoint.failure().unwrap().cause, cause);
    }
}

#[test]
fn only_the_adapters_own_answers_are_expected_of_it() {
    let mut run = started(Beginning::Connect, false);
    assert!(!run.endpoint.awaits_adapter());
    let steps = [
        (Opened, false),
        (Data(REPLY), true),
        (RdmaStarted(true), false),
        (Close, true),
        (RdmaFinished(true), false),
        (CloseAcknowledged, false),
        (Deadline, true),
    ];
    for (input, expected) in steps {
        run.play(&[input]);
        assert_eq!(run.endpoint.awaits_adapter(), expected, "{input:?}");
    }
}

#[test]
fn failed_connections() {
    let cases: &[Case] = &[
        (CONNECT, &[RESET], "FPDU_MODE peer reset"),
        (
            CONNECT,
            &[PeerAborted(Status(31), 0)],
            "FPDU_MODE adapter tcp_timeout",
        ),
        (
            CONNECT,
            &[PeerAborted(Status::CONN_EXIST, 0)],
            "FPDU_MODE adapter adapter_error",
        ),
        (CONNECT, &[PeerTerminated], "FPDU_MODE peer terminated"),
        (CONNECT, &[Terminate], "FPDU_MODE driver terminated"),
        (CONNECT, &[Abort, RESET], "FPDU_MODE consumer aborted"),
        (
            CONNECT,
            &[Close, RdmaFinished(true), Deadline],
            "CLOSING driver tcp_timeout",
        ),
        (CONNECT, &[Close, Deadline], "CLOSING driver no_answer"),
    ];
    check(Beginning::Connect, cases);
}

#[test]
fn a_close_is_no_failure_even_if_its_consumer_drains() {
    let endings: [&[Input]; 3] = [
        &[Close, RdmaFinished(true), CloseAcknowledged, PeerClosed],
        &[
            Close,
            RdmaFinished(true),
            Abort,
            CloseAcknowledged,
            PeerClosed,
        ],
        &[
            Close,
            Abort,
            RdmaFinished(true),
            CloseAcknowledged,
            PeerClosed,
        ],
    ];
    for inputs in endings {
        let mut run = started(Beginning::Connect, false);
        run.play(CONNECT);
        run.play(inputs);
        assert!(run.endpoint.is_released(), "{inputs:?}");
        assert_eq!(run.endpoint.failure(), None, "{inputs:?}");
    }
}
