// SPDX-License-Identifier: GPL-2.0

//! Opens, their retries, and the MPA exchange.

use super::{connecting, result, started, CONNECT, EXISTS, FULL, IN_USE, NO_ROOM, RESET};
use crate::run::FirstEvent;
use crate::run::Input::{
    self, Abort, AbortReqRss, AbortRplRss, ActEstablish, ActOpenRpl, Close, CloseConRpl, Deadline,
    Evicted, Fw4Ack, Fw6ActiveOfldConnRpl, Fw6PassiveOfldConnRpl, PassEstablish, PeerClose, Reject,
    RiFiniRpl, RiInitRpl, RxData,
};
use crate::tokens::Kind;
use crate::{
    ACCEPT, FW_EINVAL, GREEDY_REPLY, OLD_REPLY, REJECTION, REPLY, REQUEST, WRITE_RTR_REPLY,
};
use iwarp::endpoint::{Diagnostic, Event, Outcome, Phase};
use iwarp::qp::ReceiveSource::Rq;
use iwarp::status::{Status, FW_ENOMEM};
use iwarp::Error;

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
fn a_refused_open_releases_its_tid_and_is_reported_even_if_it_was_given_up() {
    for before in [&[][..], &[Abort]] {
        let mut run = connecting();
        run.play(before);
        assert!(run.play(&[ActOpenRpl(Status::RTX_NEG_ADVICE)]).is_empty());
        assert_eq!(run.play(&[ActOpenRpl(Status::ARP_MISS)]), ["TID_RELEASE"]);
        assert_eq!(
            run.world.transcript.diagnostics,
            [
                Diagnostic::ConnectNegativeAdvice(Status::RTX_NEG_ADVICE),
                Diagnostic::ActOpenRefused(Status::ARP_MISS)
            ]
        );
        assert!(run.endpoint.is_released());
    }
}

#[test]
fn the_firmwares_refusals_and_the_adapters_silence_are_reported() {
    let cases: [(FirstEvent, &[Input], Option<Diagnostic>); 6] = [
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
        (
            FirstEvent::Connect,
            &[ActEstablish, RESET],
            Some(Diagnostic::RetryWithRevision1),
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
