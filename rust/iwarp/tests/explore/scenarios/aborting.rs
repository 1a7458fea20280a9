// SPDX-License-Identifier: GPL-2.0

//! Aborts of either side, evictions, and the buffer that an abort leaves in an SRQ.

use super::{connected, connecting, result, started, RESET};
use crate::run::FirstEvent;
use crate::run::Input::{
    self, Abort, AbortArpFailure, AbortReqRss, AbortRplRss, ActEstablish, Close, Deadline,
    Displaced, Evicted, GetTcbRpl, PassEstablish, RdmaTerminate, RiFiniRpl, RiInitRpl, RxData,
};
use crate::tokens::Kind;
use crate::{FW_EINVAL, REPLY, REQUEST};
use iwarp::endpoint::{Outcome, Phase};
use iwarp::qp::ConnectionEvent::{self, AbortOverdue, Aborting, Failed, FiniConfirmed};
use iwarp::qp::ReceiveSource::{self, Rq, Srq};
use iwarp::status::Status;
use iwarp::Error;

#[test]
fn a_reset_does_not_wait_for_the_firmware() {
    let mut run = connecting();
    run.play(&[ActEstablish, RxData(REPLY), RESET]);
    assert_eq!(result(&run), Some(Err(Error::Reset)));
    assert!(run.endpoint.is_released());
}

#[test]
fn crossing_aborts_keep_the_tid_until_ours_is_answered() {
    let mut run = connected(Rq);
    assert_eq!(run.play(&[Abort, RESET]), ["ABORT_REQ", "ABORT_RPL"]);
    assert_eq!(run.endpoint.summary().phase, Phase::Aborting);
    run.play(&[AbortRplRss(0)]);
    assert_eq!(result(&run), Some(Err(Error::Reset)));
}

#[test]
fn an_abort_that_can_be_neither_routed_nor_resent_flushes_nothing() {
    let mut run = connected(Rq);
    run.play(&[Abort]);
    assert_eq!(run.apply(AbortArpFailure, 1), Outcome::Handled);
    assert_eq!(result(&run), Some(Err(Error::Reset)));
    assert_eq!(run.world.transcript.qp_events, [Aborting, AbortOverdue]);
    assert_eq!(run.play(&[RESET]), ["ABORT_RPL"]);
    assert!(run.endpoint.is_released());
}

#[test]
fn an_abort_that_is_sent_again_has_a_deadline_of_its_own() {
    let mut run = connected(Rq);
    run.play(&[Abort]);
    let deadlines = run.world.transcript.deadlines_started;
    assert_eq!(run.play(&[AbortArpFailure]), ["ABORT_REQ without RST"]);
    assert_eq!(run.world.transcript.deadlines_started, deadlines + 1);

    // At the deadline, the ABORT_REQ is found to be still waiting for its next hop.
    let mut run = connected(Rq);
    run.play(&[Abort]);
    assert_eq!(run.apply(Deadline, 1), Outcome::Handled);
    assert_eq!(run.world.transcript.sent, ["ABORT_REQ without RST"]);
    assert_eq!(run.world.transcript.diagnostics, []);

    let mut run = connected(Rq);
    let sent = run.play(&[Abort, Deadline, AbortArpFailure, AbortRplRss(0)]);
    assert_eq!(sent, ["ABORT_REQ", "ABORT_REQ without RST"]);
    assert!(run.endpoint.is_released());
}

#[test]
fn an_abort_waits_for_the_reply_to_an_init() {
    let causes = [
        (Abort, Error::Aborted),
        (Evicted, Error::Io),
        (RxData(b"x"), Error::Protocol),
    ];
    for (input, error) in causes {
        let mut run = connecting();
        run.play(&[ActEstablish, RxData(REPLY)]);
        assert!(run.play(&[input]).is_empty(), "{input:?}");
        assert_eq!(run.play(&[RiInitRpl(0)]), ["ABORT_REQ"], "{input:?}");
        assert_eq!(result(&run), Some(Err(error)));
    }

    let mut run = connecting();
    run.play(&[ActEstablish, RxData(REPLY), Close, Abort]);
    assert_eq!(run.play(&[RiInitRpl(0)]), ["RI_FINI"]);
}

#[test]
fn an_eviction_waits_for_the_reply_to_a_fini() {
    let mut run = connected(Rq);
    assert_eq!(run.play(&[Close, Evicted]), ["RI_FINI"]);
    assert_eq!(run.play(&[RiFiniRpl(0)]), ["ABORT_REQ"]);
}

#[test]
fn only_a_connection_without_a_request_is_displaced() {
    let cases: [(&[Input], &[&str]); 3] = [
        (&[], &["FLOWC", "ABORT_REQ"]),
        (&[PassEstablish, RxData(b"MPA")], &["ABORT_REQ"]),
        (&[PassEstablish, RxData(REQUEST)], &[]),
    ];
    for (before, sent) in cases {
        let mut run = started(FirstEvent::PassAcceptReq, Rq);
        run.play(before);
        assert_eq!(run.play(&[Displaced]), sent, "{before:?}");
        assert_eq!(run.world.ledger().live(Kind::BacklogSlot), 0, "{before:?}");
    }
}

#[test]
fn the_qp_hears_of_a_stop_only_when_the_adapter_confirms_it() {
    let cases: [(&[Input], &[Input], &[ConnectionEvent]); 5] = [
        (&[Abort], &[AbortRplRss(0)], &[Failed]),
        (&[Abort], &[Deadline], &[AbortOverdue]),
        (
            &[Abort],
            &[Deadline, AbortRplRss(0)],
            &[AbortOverdue, Failed],
        ),
        (&[Close, Deadline], &[RiFiniRpl(FW_EINVAL)], &[]),
        (&[Close, Deadline], &[RiFiniRpl(0)], &[FiniConfirmed]),
    ];
    for (before, answers, expected) in cases {
        let mut run = connected(Rq);
        run.play(before);
        assert_eq!(run.world.transcript.qp_events.last(), Some(&Aborting));
        run.world.transcript.qp_events.clear();
        run.play(answers);
        assert_eq!(
            run.world.transcript.qp_events, expected,
            "{before:?} {answers:?}"
        );
    }
}

#[test]
fn a_terminate_from_the_peer_ends_in_an_abort() {
    let sent = connected(Rq).play(&[RdmaTerminate, RiFiniRpl(0)]);
    assert_eq!(sent, ["RI_FINI", "ABORT_REQ"]);
}

#[test]
fn an_eviction_leaves_an_abort_its_time() {
    let mut run = connected(Rq);
    run.play(&[Abort, Evicted]);
    assert_eq!(run.endpoint.phase(), Phase::Aborting);
}

#[test]
fn eviction_aborts_and_reports_an_io_error() {
    let mut run = connected(Rq);
    assert_eq!(run.play(&[Evicted, Evicted, AbortRplRss(0)]), ["ABORT_REQ"]);
    assert_eq!(result(&run), Some(Err(Error::Io)));
}

#[test]
fn the_buffer_of_a_shared_receive_queue_is_returned() {
    let cases: [(&[Input], &[&str]); 6] = [
        (&[AbortReqRss(Status::CONN_RESET, 7)], &["ABORT_RPL"]),
        (
            &[
                Abort,
                GetTcbRpl(false, 3),
                AbortReqRss(Status::CONN_RESET, 7),
                AbortRplRss(0),
            ],
            &["GET_TCB", "ABORT_REQ", "ABORT_RPL"],
        ),
        (
            &[RESET, GetTcbRpl(true, 3), GetTcbRpl(false, 7)],
            &["GET_TCB", "ABORT_RPL", "GET_TCB"],
        ),
        (
            &[
                Abort,
                AbortReqRss(Status::CONN_RESET, 7),
                GetTcbRpl(false, 3),
            ],
            &["GET_TCB", "ABORT_RPL"],
        ),
        (
            &[Abort, GetTcbRpl(false, 7), AbortRplRss(0)],
            &["GET_TCB", "ABORT_REQ"],
        ),
        (
            &[Abort, GetTcbRpl(false, 3), AbortRplRss(7)],
            &["GET_TCB", "ABORT_REQ"],
        ),
    ];
    for (inputs, sent) in cases {
        let mut run = connected(Srq);
        assert_eq!(run.play(inputs), sent);
        assert_eq!(run.world.transcript.flushed_srq_wqes, [7], "{inputs:?}");
        assert!(run.endpoint.is_released());
    }
}

#[test]
fn no_buffer_is_returned_unless_one_of_a_shared_queue_is_named() {
    let cases: [(ReceiveSource, &[Input]); 3] = [
        (Rq, &[AbortReqRss(Status::CONN_RESET, 7)]),
        (Srq, &[RESET, GetTcbRpl(false, 0)]),
        // The TCB is read twice at the most.
        (Srq, &[RESET, GetTcbRpl(true, 3), GetTcbRpl(true, 3)]),
    ];
    for (receives, inputs) in cases {
        let mut run = connected(receives);
        run.play(inputs);
        assert!(run.endpoint.is_released(), "{inputs:?}");
        assert_eq!(run.world.transcript.flushed_srq_wqes, [], "{inputs:?}");
    }
}
