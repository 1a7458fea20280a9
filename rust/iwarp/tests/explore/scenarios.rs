// SPDX-License-Identifier: GPL-2.0

//! The search shows that nothing bad happens. These show that the right thing does.

use crate::run::Input::{
    self, Abort, AbortArpFailure, AbortReqRss, AbortRplRss, ActEstablish, ActOpenRpl, Close,
    CloseConRpl, Deadline, Displaced, Evicted, Fw4Ack, Fw6ActiveOfldConnRpl, Fw6PassiveOfldConnRpl,
    GetTcbRpl, PassEstablish, PeerClose, RdmaTerminate, Reject, RiFiniRpl, RiInitRpl, RxData,
    Start, Terminate,
};
use crate::run::{FirstEvent, Run, Setup};
use crate::tokens::Kind;
use crate::{
    ACCEPT, FW_EINVAL, GREEDY_REPLY, OLD_REPLY, REJECTION, REPLY, REQUEST, WRITE_RTR_REPLY,
};
use iwarp::endpoint::{Diagnostic, Event, Outcome, Phase};
use iwarp::qp::ConnectionEvent::{self, AbortOverdue, Aborting, Closing, Failed, FiniConfirmed};
use iwarp::qp::ReceiveSource::{self, Rq, Srq};
use iwarp::status::{Status, FW_EADDRINUSE, FW_ENOMEM};
use iwarp::Error;

pub const FULL: Input = ActOpenRpl(Status::TCAM_FULL);
pub const EXISTS: Input = ActOpenRpl(Status::CONN_EXIST);
pub const NO_ROOM: Input = Fw6ActiveOfldConnRpl(FW_ENOMEM);
pub const IN_USE: Input = Fw6ActiveOfldConnRpl(FW_EADDRINUSE);
pub const RESET: Input = AbortReqRss(Status::CONN_RESET, 0);
pub const CONNECT: &[Input] = &[ActEstablish, RxData(REPLY), RiInitRpl(0)];

pub fn started(first: FirstEvent, receives: ReceiveSource) -> Run {
    let mut run = Run::new(Setup {
        first,
        receives,
        ..Setup::DEFAULT
    });
    run.play(&[Start]);
    run
}

pub fn connecting() -> Run {
    started(FirstEvent::Connect, Rq)
}

pub fn connected(receives: ReceiveSource) -> Run {
    let mut run = started(FirstEvent::Connect, receives);
    run.play(CONNECT);
    run
}

fn result(run: &Run) -> Option<iwarp::Result> {
    run.world
        .transcript
        .result
        .as_ref()
        .map(|(result, _)| *result)
}

#[test]
fn an_active_connection_opens_and_closes() {
    let mut run = connecting();
    assert_eq!(run.play(CONNECT), ["FLOWC", "TX_DATA", "RI_INIT"]);
    assert_eq!(
        run.world.transcript.result.take(),
        Some((Ok(()), b"y".to_vec()))
    );
    let summary = run.endpoint.summary();
    assert_eq!((summary.flags, summary.history), (0x30, 0xa08_0009));

    let close = [Close, RiFiniRpl(0), CloseConRpl, PeerClose];
    assert_eq!(run.play(&close), ["RI_FINI", "CLOSE_CON_REQ"]);
    assert_eq!(result(&run), Some(Ok(())));
    assert_eq!(run.endpoint.summary().history, 0x1e4a_2109);
}

#[test]
fn a_passive_connection_enters_rdma_mode_before_it_replies() {
    let mut run = started(FirstEvent::PassAcceptReq, Rq);
    let open = [PassEstablish, RxData(REQUEST), ACCEPT, RiInitRpl(0), Fw4Ack];
    assert_eq!(run.play(&open), ["FLOWC", "RI_INIT", "TX_DATA"]);
    assert_eq!(run.world.transcript.result, Some((Ok(()), b"x".to_vec())));
    assert_eq!(
        run.world.transcript.frames,
        [b"MPA ID Rep Frame\x50\x02\x00\x06\x80\x01\x40\x01ok"]
    );
    let summary = run.endpoint.summary();
    assert_eq!((summary.flags, summary.history), (0xb0, 0xa00_42b0));
}

#[test]
fn refusals_share_two_retries() {
    const FIRMWARE: &str = "OFLD_CONNECTION_WR";
    let cases: [(&[Input], &[&str], Option<Error>); 7] = [
        (&[FULL, NO_ROOM, IN_USE], &[FIRMWARE; 3], None),
        (
            &[EXISTS, EXISTS, FULL],
            &["ACT_OPEN_REQ", "ACT_OPEN_REQ", FIRMWARE],
            None,
        ),
        (
            &[EXISTS; 3],
            &["ACT_OPEN_REQ"; 2],
            Some(Error::AddressInUse),
        ),
        (
            &[EXISTS, FULL, IN_USE, NO_ROOM],
            &["ACT_OPEN_REQ", FIRMWARE, FIRMWARE],
            Some(Error::Firmware(FW_ENOMEM)),
        ),
        (&[FULL, EXISTS], &[FIRMWARE, "ACT_OPEN_REQ"], None),
        (
            &[FULL, Fw6ActiveOfldConnRpl(FW_EINVAL)],
            &[FIRMWARE],
            Some(Error::Firmware(FW_EINVAL)),
        ),
        (&[FULL, FULL], &[FIRMWARE], Some(Error::NoMemory)),
    ];
    for (inputs, sent, error) in cases {
        let mut run = connecting();
        assert_eq!(run.play(inputs), sent, "{inputs:?}");
        assert_eq!(result(&run), error.map(Err), "{inputs:?}");
    }
}

#[test]
fn statuses_are_sorted() {
    let those = |holds: fn(Status) -> bool| -> Vec<u8> {
        (0..=u8::MAX).filter(|n| holds(Status(*n))).collect()
    };
    let without_tid = those(|status| !status.leaves_tid());
    assert_eq!(without_tid, [0, 1, 2, 3, 21, 22, 35, 36, 37]);
    assert_eq!(those(Status::is_routine), [3, 20, 22, 30]);

    let errors = [
        (Status::CONN_RESET, Error::Reset),
        (Status::CONN_TIMEDOUT, Error::TimedOut),
        (Status::ARP_MISS, Error::Unreachable),
        (Status::TCAM_PARITY, Error::Io),
    ];
    for (status, error) in errors {
        let mut run = connecting();
        run.play(&[ActOpenRpl(status)]);
        assert_eq!(result(&run), Some(Err(error)));
    }
}

#[test]
fn the_firmware_is_asked_only_if_it_can_open() {
    let mut run = connecting();
    run.world.firmware_can_open = false;
    assert!(run.play(&[FULL]).is_empty());
    assert_eq!(result(&run), Some(Err(Error::NoMemory)));
}

#[test]
fn a_filtered_syn_is_answered_once_it_has_a_tid() {
    let mut run = started(FirstEvent::RxPkt, Rq);
    assert_eq!(run.play(&[Fw6PassiveOfldConnRpl(0)]), ["PASS_ACCEPT_RPL"]);
}

#[test]
fn a_rejection_is_sent_before_the_fin() {
    let mut run = started(FirstEvent::PassAcceptReq, Rq);
    run.play(&[PassEstablish, RxData(REQUEST)]);
    assert_eq!(run.play(&[Reject]), ["TX_DATA", "CLOSE_CON_REQ"]);
    assert_eq!(
        run.world.transcript.frames,
        [b"MPA ID Rep Frame\x30\x02\x00\x06\x80\x01\x40\x01no"]
    );
}

#[test]
fn private_data_may_fill_a_frame_and_no_more() {
    for (len, fits) in [(252, true), (253, false)] {
        let private = &vec![7; len];
        assert_eq!(
            connecting().endpoint.prepare_connect(1, 1, private).is_ok(),
            fits
        );

        let mut run = started(FirstEvent::PassAcceptReq, Rq);
        run.play(&[PassEstablish, RxData(REQUEST)]);
        let outcome = run.step(0, |run| {
            Some(Event::Accept {
                id: run.world.token(Kind::CmId),
                qp: Ok(run.qp_token()),
                ird: 1,
                ord: 1,
                private,
            })
        });
        assert_eq!(outcome, Outcome::Handled);
        assert_eq!(
            run.world.transcript.sent,
            [if fits { "RI_INIT" } else { "ABORT_REQ" }]
        );
    }
}

#[test]
fn each_wait_has_one_deadline() {
    let mut run = connecting();
    run.play(&[FULL, NO_ROOM]);
    assert_eq!(run.world.transcript.deadlines_started, 1);
    run.play(&[ActEstablish, RxData(b"MPA"), RxData(b" ID")]);
    assert_eq!(run.world.transcript.deadlines_started, 2);

    let mut run = connected(Srq);
    run.world.transcript.deadlines_started = 0;
    run.play(&[Abort, GetTcbRpl(true, 0), GetTcbRpl(false, 0)]);
    assert_eq!(run.world.transcript.deadlines_started, 2);
}

#[test]
fn a_deadline_ends_a_connection_only_until_the_reply_is_acknowledged() {
    for (acknowledged, sent) in [(&[][..], &["ABORT_REQ"][..]), (&[Fw4Ack], &[])] {
        let mut run = started(FirstEvent::PassAcceptReq, Rq);
        run.play(&[PassEstablish, RxData(REQUEST), ACCEPT, RiInitRpl(0)]);
        run.play(acknowledged);
        assert_eq!(run.play(&[Deadline]), sent);
        assert_eq!(run.endpoint.summary().error.is_some(), !sent.is_empty());
    }
}

#[test]
fn answers_to_nothing_are_strays() {
    assert_eq!(connecting().apply(NO_ROOM, 0), Outcome::Stray);
    for half in [PeerClose, CloseConRpl] {
        let mut run = connected(Rq);
        run.play(&[Close, RiFiniRpl(0), half]);
        assert_eq!(run.apply(half, 0), Outcome::Stray);
    }
}

#[test]
fn a_late_success_is_aborted() {
    let mut run = connecting();
    run.play(&[Deadline]);
    assert_eq!(result(&run), Some(Err(Error::TimedOut)));
    assert!(run.endpoint.summary().quarantined);
    assert_eq!(
        run.play(&[ActEstablish, AbortRplRss(0)]),
        ["FLOWC", "ABORT_REQ"]
    );
    assert!(run.endpoint.is_released());
}

#[test]
fn an_open_that_never_left_needs_no_quarantine() {
    for (input, error) in [
        (Deadline, Error::TimedOut),
        (Abort, Error::Aborted),
        (Evicted, Error::Io),
    ] {
        let mut run = connecting();
        assert_eq!(run.apply(input, 1), Outcome::Handled);
        assert_eq!(result(&run), Some(Err(error)));
        assert!(run.endpoint.is_released());
    }
}

#[test]
fn only_a_reset_brings_the_retry_with_revision_1() {
    let mut run = connecting();
    assert_eq!(
        run.play(&[ActEstablish, RESET]),
        ["FLOWC", "TX_DATA", "ABORT_RPL", "ACT_OPEN_REQ"]
    );
    run.play(&[ActEstablish, RxData(OLD_REPLY), RiInitRpl(0)]);
    assert_eq!(
        run.world.transcript.frames[1],
        b"MPA ID Req Frame\x40\x01\x00\x02hi"
    );
    assert_eq!(run.world.transcript.result, Some((Ok(()), b"y".to_vec())));

    let mut run = connecting();
    let sent = run.play(&[ActEstablish, AbortReqRss(Status(31), 0)]);
    assert_eq!(sent, ["FLOWC", "TX_DATA", "ABORT_RPL"]);
    assert_eq!(result(&run), Some(Err(Error::Reset)));
}

#[test]
fn a_rejection_brings_its_private_data() {
    let mut run = connecting();
    run.play(&[ActEstablish, RxData(REJECTION)]);
    assert_eq!(
        run.world.transcript.result,
        Some((Err(Error::Refused), b"n".to_vec()))
    );

    let mut run = connecting();
    run.play(&[ActEstablish, RxData(REPLY), RESET]);
    assert_eq!(
        run.world.transcript.result,
        Some((Err(Error::Reset), Vec::new()))
    );
}

#[test]
fn terms_that_cannot_be_met_are_terminated() {
    for reply in [WRITE_RTR_REPLY, GREEDY_REPLY] {
        let mut run = connecting();
        run.play(&[ActEstablish]);
        assert_eq!(
            run.play(&[RxData(reply), RiInitRpl(0)]),
            ["RI_INIT", "RI_TERMINATE", "CLOSE_CON_REQ"]
        );
        assert_eq!(result(&run), Some(Err(Error::NoMemory)));
    }
}

#[test]
fn a_reset_does_not_wait_for_the_firmware() {
    let mut run = connecting();
    run.play(&[ActEstablish, RxData(REPLY), RESET]);
    assert_eq!(result(&run), Some(Err(Error::Reset)));
    assert!(run.endpoint.is_released());
}

#[test]
fn a_fin_that_overtakes_the_firmware_follows_the_reply() {
    let mut run = connecting();
    run.play(&[ActEstablish, RxData(REPLY), PeerClose]);
    assert_eq!(run.play(&[RiInitRpl(0)]), ["RI_FINI"]);
    assert_eq!(result(&run), Some(Ok(())));
    assert_eq!(run.play(&[RiFiniRpl(0)]), ["CLOSE_CON_REQ"]);
    assert_eq!(run.endpoint.summary().phase, Phase::Moribund);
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
fn a_close_goes_on_when_its_qp_moves_to_error() {
    let closes: [(&[Input], &[Input], &[&str]); 4] = [
        (&[Close], &[RiFiniRpl(0), PeerClose], &["CLOSE_CON_REQ"]),
        (&[PeerClose], &[RiFiniRpl(0)], &["CLOSE_CON_REQ"]),
        (&[Close, RiFiniRpl(0)], &[PeerClose], &[]),
        (&[Terminate], &[PeerClose], &[]),
    ];
    for (before, after, sent) in closes {
        let mut run = connected(Rq);
        run.play(before);
        assert!(run.play(&[Abort]).is_empty(), "{before:?}");
        assert!(run.endpoint.is_closing_in_order(), "{before:?}");
        assert_eq!(run.play(after), sent, "{before:?}");
        run.play(&[CloseConRpl]);
        assert_eq!(result(&run), Some(Ok(())), "{before:?}");
        assert!(!run.endpoint.is_closing_in_order(), "{before:?}");
    }
}

#[test]
fn a_close_that_times_out_goes_on_until_the_peer_has_everything() {
    let cases: [(&[Input], &[&str]); 5] = [
        (&[PeerClose, CloseConRpl], &[]),
        (&[RxData(b"x"), CloseConRpl, PeerClose], &[]),
        (&[CloseConRpl, Deadline, AbortRplRss(0)], &["ABORT_REQ"]),
        (&[Evicted, AbortRplRss(0)], &["ABORT_REQ"]),
        (&[RESET], &["ABORT_RPL"]),
    ];
    for (inputs, sent) in cases {
        let mut run = connected(Rq);
        let timed_out = run.play(&[Close, RiFiniRpl(0), Deadline]);
        assert_eq!(timed_out, ["RI_FINI", "CLOSE_CON_REQ"]);
        assert_eq!(result(&run), Some(Err(Error::TimedOut)));
        assert_eq!(
            run.world.transcript.qp_events,
            [Closing, FiniConfirmed, Failed]
        );
        assert_eq!(run.endpoint.phase(), Phase::Closing);
        assert_eq!(run.play(inputs), sent, "{inputs:?}");
        assert!(run.endpoint.is_released(), "{inputs:?}");
    }

    let mut run = connected(Rq);
    run.play(&[PeerClose, RiFiniRpl(0), Deadline]);
    assert_eq!(run.endpoint.phase(), Phase::Moribund);
    assert_eq!(run.apply(PeerClose, 0), Outcome::Stray);
}

#[test]
fn a_close_that_owes_the_peer_nothing_or_may_not_linger_is_aborted() {
    let cases: [(&[Input], u32); 3] = [
        (&[Close, RiFiniRpl(0), CloseConRpl], 0),
        (&[Terminate], 0),
        (&[Close, RiFiniRpl(0)], 1),
    ];
    for (before, failures) in cases {
        let mut run = connected(Rq);
        run.play(before);
        assert_eq!(run.apply(Deadline, failures), Outcome::Handled);
        assert_eq!(run.world.transcript.sent, ["ABORT_REQ"], "{before:?}");
    }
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
fn a_reply_of_the_firmware_is_taken_once_and_only_if_it_is_due() {
    let cases: [(&[Input], Input, Input); 4] = [
        (&[Deadline], RiInitRpl(0), RiFiniRpl(0)),
        (&[RESET], RiInitRpl(0), RiFiniRpl(0)),
        (&[RiInitRpl(0), Close, Deadline], RiFiniRpl(0), RiInitRpl(0)),
        (&[RiInitRpl(0), Close, RESET], RiFiniRpl(0), RiInitRpl(0)),
    ];
    for (before, due, other) in cases {
        let mut run = started(FirstEvent::Connect, Srq);
        run.play(&[ActEstablish, RxData(REPLY)]);
        run.play(before);
        let outcomes = [other, due, due].map(|reply| run.apply(reply, 0));
        assert_eq!(
            outcomes,
            [Outcome::Stray, Outcome::Handled, Outcome::Stray],
            "{before:?}"
        );
    }

    for (before, outcome) in [(&[][..], Outcome::Stray), (&[FULL], Outcome::Handled)] {
        let mut run = connecting();
        run.play(before);
        run.play(&[Deadline]);
        assert_eq!(run.apply(NO_ROOM, 0), outcome);
    }
}

#[test]
fn a_message_whose_tid_finds_no_memory_can_be_presented_again() {
    let cases = [
        (FirstEvent::Connect, ActEstablish),
        (FirstEvent::RxPkt, Fw6PassiveOfldConnRpl(0)),
    ];
    for (first, message) in cases {
        for before in [&[][..], &[Deadline]] {
            let mut run = started(first, Rq);
            run.play(before);
            assert_eq!(run.apply(message, 1), Outcome::NoMemory);
            assert_eq!(run.apply(message, 0), Outcome::Handled);
            assert_eq!(run.apply(message, 0), Outcome::Stray);
        }
    }
}

#[test]
fn a_refused_open_releases_its_tid_and_is_reported_even_if_it_was_given_up() {
    for before in [&[][..], &[Abort]] {
        let mut run = connecting();
        run.play(before);
        assert!(run.play(&[ActOpenRpl(Status::RTX_NEG_ADVICE)]).is_empty());
        assert_eq!(run.play(&[ActOpenRpl(Status::ARP_MISS)]), ["TID_RELEASE"]);
        assert_eq!(
            run.world.transcript.diagnostics,
            [
                Diagnostic::ConnectNegativeAdvice,
                Diagnostic::ActOpenRefused(Status::ARP_MISS)
            ]
        );
        assert!(run.endpoint.is_released());
    }
}

#[test]
fn the_firmwares_refusals_and_the_adapters_silence_are_reported() {
    let cases: [(FirstEvent, &[Input], Option<Diagnostic>); 5] = [
        (
            FirstEvent::Connect,
            &[FULL, Fw6ActiveOfldConnRpl(FW_EINVAL)],
            Some(Diagnostic::ActiveOfldConnFailed(FW_EINVAL)),
        ),
        (
            FirstEvent::RxPkt,
            &[Fw6PassiveOfldConnRpl(FW_ENOMEM)],
            Some(Diagnostic::PassiveOfldConnFailed(FW_ENOMEM)),
        ),
        (
            FirstEvent::RxPkt,
            &[Deadline],
            Some(Diagnostic::Unanswered(Phase::Connecting)),
        ),
        (FirstEvent::Connect, &[Deadline], None),
        (FirstEvent::Connect, &[ActEstablish, Deadline], None),
    ];
    for (first, inputs, last) in cases {
        let mut run = started(first, Rq);
        run.play(inputs);
        assert_eq!(run.world.transcript.diagnostics.pop(), last, "{inputs:?}");
    }
}

#[test]
fn a_consumer_that_may_leave_no_atid_behind_waits_for_the_adapter() {
    const MAY_NOT_OUTLIVE: u32 = 0b10;
    for (input, deadlines) in [(Abort, 1), (Deadline, 2)] {
        let mut run = connecting();
        assert_eq!(run.apply(input, MAY_NOT_OUTLIVE), Outcome::Handled);
        assert_eq!(result(&run), None);
        assert_eq!(run.endpoint.failure(), None);
        assert_eq!(run.world.transcript.deadlines_started, deadlines);
    }

    let mut run = connecting();
    assert_eq!(run.apply(Evicted, MAY_NOT_OUTLIVE), Outcome::Handled);
    assert_eq!(result(&run), Some(Err(Error::Io)));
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
