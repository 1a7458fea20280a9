// SPDX-License-Identifier: GPL-2.0

//! What an administrator is told of each way to fail.

use crate::run::FirstEvent;
use crate::run::Input::{
    self, Abort, AbortReqRss, ActEstablish, ActOpenRpl, ArpFailure, Close, CloseConRpl, Deadline,
    Displaced, Evicted, Fw6ActiveOfldConnRpl, Fw6PassiveOfldConnRpl, PassEstablish, PeerClose,
    RdmaTerminate, Reject, Removed, RiFiniRpl, RiInitRpl, RxData, Terminate,
};
use crate::scenarios::{started, CONNECT, EXISTS, FULL, NO_ROOM, RESET};
use crate::{ACCEPT, FW_EINVAL, GREEDY_REPLY, REJECTION, REPLY, REQUEST};
use iwarp::endpoint::{Cause, Detail};
use iwarp::qp::ReceiveSource::Rq;
use iwarp::status::Status;
use iwarp::{Error, Pool};

const OFFERED: &[Input] = &[PassEstablish, RxData(REQUEST)];

const NO_SUCH_QP: Input = Input::Accept {
    qp_exists: false,
    ird: 1,
};

/// Inputs that succeed, inputs that fail, and the stage, party and cause as they are shown.
type Case = (&'static [Input], &'static [Input], &'static str);

fn check(first: FirstEvent, cases: &[Case]) {
    for (before, inputs, expected) in cases {
        let mut run = started(first, Rq);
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
    const TIMED_OUT: Input = ActOpenRpl(Status::CONN_TIMEDOUT);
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
            &[Fw6ActiveOfldConnRpl(FW_EINVAL)],
            "CONNECTING firmware adapter_error",
        ),
        (
            &[],
            &[ActOpenRpl(Status::CONN_RESET)],
            "CONNECTING peer refused",
        ),
        (
            &[],
            &[ActOpenRpl(Status::ARP_MISS)],
            "CONNECTING adapter arp_miss",
        ),
        (
            &[],
            &[ActOpenRpl(Status(200))],
            "CONNECTING adapter adapter_error",
        ),
        (&[], &[TIMED_OUT], "CONNECTING adapter tcp_timeout"),
        (&[], &[ArpFailure], "CONNECTING driver arp_miss"),
        (&[], &[Deadline], "CONNECTING driver tcp_timeout"),
        (&[], &[Abort], "CONNECTING consumer aborted"),
        (&[], &[Removed], "CONNECTING driver removed"),
    ];
    check(FirstEvent::Connect, cases);
}

#[test]
fn failed_exchanges() {
    let active: &[Case] = &[
        (
            &[ActEstablish],
            &[Deadline],
            "MPA_REQ_SENT driver mpa_timeout",
        ),
        (
            &[ActEstablish],
            &[RxData(REQUEST)],
            "MPA_REQ_SENT driver mpa_invalid",
        ),
        (
            &[ActEstablish],
            &[RxData(REJECTION)],
            "MPA_REQ_SENT peer rejected",
        ),
        (&[ActEstablish], &[PeerClose], "MPA_REQ_SENT peer reset"),
        (
            &[ActEstablish, RxData(REPLY)],
            &[Deadline],
            "MPA_REQ_SENT driver no_answer",
        ),
        (
            &[ActEstablish, RxData(REPLY)],
            &[RiInitRpl(FW_EINVAL)],
            "MPA_REQ_SENT firmware adapter_error",
        ),
        (
            &[ActEstablish],
            &[RxData(GREEDY_REPLY), RiInitRpl(0)],
            "MPA_REQ_SENT driver mpa_terms",
        ),
    ];
    check(FirstEvent::Connect, active);

    let passive: &[Case] = &[
        (
            &[PassEstablish],
            &[Deadline],
            "MPA_REQ_WAIT driver mpa_timeout",
        ),
        (&[], &[Displaced], "CONNECTING driver displaced"),
        (
            &[PassEstablish],
            &[Displaced],
            "MPA_REQ_WAIT driver displaced",
        ),
        (OFFERED, &[Reject], "MPA_REQ_RCVD consumer rejected"),
        (OFFERED, &[NO_SUCH_QP], "MPA_REQ_RCVD consumer bad_request"),
        (OFFERED, &[Deadline], "MPA_REQ_RCVD driver aborted"),
        (OFFERED, &[RxData(b"x")], "MPA_REQ_RCVD driver mpa_invalid"),
        (
            OFFERED,
            &[ACCEPT, Deadline],
            "MPA_REQ_RCVD driver no_answer",
        ),
    ];
    check(FirstEvent::PassAcceptReq, passive);
    let refused: Case = (
        &[],
        &[Fw6PassiveOfldConnRpl(FW_EINVAL)],
        "CONNECTING firmware adapter_error",
    );
    let silent: Case = (&[], &[Deadline], "CONNECTING driver no_answer");
    check(FirstEvent::RxPkt, &[refused, silent]);
}

#[test]
fn an_open_that_never_left_is_not_the_peers_fault() {
    for (input, cause) in [(Deadline, Cause::ArpMiss), (Evicted, Cause::Removed)] {
        let mut run = started(FirstEvent::Connect, Rq);
        let _ = run.apply(input, 1);
        assert_eq!(run.endpoint.failure().unwrap().cause, cause);
    }
}

#[test]
fn a_failure_after_the_firmwares_success_is_not_the_firmwares_fault() {
    let mut run = started(FirstEvent::Connect, Rq);
    run.play(&[ActEstablish, RxData(REPLY)]);
    let _ = run.apply(RiInitRpl(0), 1);
    assert_eq!(run.endpoint.failure().unwrap().cause, Cause::HostError);
}

#[test]
fn what_stops_a_retry_is_its_cause() {
    for (error, cause, detail) in [
        (Error::NoRoute, Cause::NoRoute, Detail::None),
        (
            Error::NoRoom(Pool::Atid),
            Cause::NoRoom,
            Detail::Pool(Pool::Atid),
        ),
    ] {
        let mut run = started(FirstEvent::Connect, Rq);
        run.world.error = error;
        let _ = run.apply(EXISTS, 1);
        let failure = run.endpoint.failure().unwrap();
        assert_eq!((failure.cause, failure.detail), (cause, detail));
    }
}

#[test]
fn a_pool_has_the_name_that_c4iwstat_shows() {
    let names = [Pool::Atid, Pool::L2t, Pool::Ird].map(Pool::name);
    assert_eq!(names, [c"ATID", c"L2T", c"IRD"]);
}

#[test]
fn only_the_adapters_own_answers_are_expected_of_it() {
    let mut run = started(FirstEvent::Connect, Rq);
    assert!(!run.endpoint.awaits_adapter());
    let steps = [
        (ActEstablish, false),
        (RxData(REPLY), true),
        (RiInitRpl(0), false),
        (Close, true),
        (RiFiniRpl(0), false),
        (CloseConRpl, false),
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
            &[AbortReqRss(Status(31), 0)],
            "FPDU_MODE adapter tcp_timeout",
        ),
        (
            CONNECT,
            &[AbortReqRss(Status::CONN_EXIST, 0)],
            "FPDU_MODE adapter adapter_error",
        ),
        (CONNECT, &[RdmaTerminate], "FPDU_MODE peer terminated"),
        (CONNECT, &[Terminate], "FPDU_MODE driver terminated"),
        (CONNECT, &[Abort, RESET], "FPDU_MODE consumer aborted"),
        (
            CONNECT,
            &[Close, RiFiniRpl(0), Deadline],
            "CLOSING driver tcp_timeout",
        ),
        (CONNECT, &[Close, Deadline], "CLOSING driver no_answer"),
    ];
    check(FirstEvent::Connect, cases);
}

#[test]
fn a_close_is_no_failure_even_if_its_consumer_drains() {
    let endings: [&[Input]; 3] = [
        &[Close, RiFiniRpl(0), CloseConRpl, PeerClose],
        &[Close, RiFiniRpl(0), Abort, CloseConRpl, PeerClose],
        &[Close, Abort, RiFiniRpl(0), CloseConRpl, PeerClose],
    ];
    for inputs in endings {
        let mut run = started(FirstEvent::Connect, Rq);
        run.play(CONNECT);
        run.play(inputs);
        assert!(run.endpoint.is_released(), "{inputs:?}");
        assert_eq!(run.endpoint.failure(), None, "{inputs:?}");
    }
}
