// SPDX-License-Identifier: GPL-2.0

//! What an administrator is told of each way to fail.

use crate::run::Input::{self, *};
use crate::run::Start as Beginning;
use crate::scenarios::{started, CONNECT, EXISTS, FULL, NO_ROOM, RESET};
use crate::{ACCEPT, GREEDY_REPLY, REJECTION, REPLY, REQUEST};
use iwarp::endpoint::Phase;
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
        (&[], &[Deadline], "CONNECTING driver no_answer"),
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
    check(Beginning::FilteredSyn, &[refused]);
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
    ];
    check(Beginning::Connect, cases);
}

#[test]
fn an_orderly_close_is_no_failure() {
    let mut run = started(Beginning::Connect, false);
    run.play(CONNECT);
    run.play(&[Close, RdmaFinished(true), CloseAcknowledged, PeerClosed]);
    assert_eq!(run.endpoint.summary().phase, Phase::Dead);
    assert_eq!(run.endpoint.failure(), None);
}
