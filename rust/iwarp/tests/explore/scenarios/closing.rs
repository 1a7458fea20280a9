// SPDX-License-Identifier: GPL-2.0

//! Orderly closes.

use super::{connected, connecting, result, RESET};
use crate::run::Input::{
    self, Abort, AbortRplRss, ActEstablish, Close, CloseConRpl, Deadline, Evicted, PeerClose,
    RiFiniRpl, RiInitRpl, RxData, Terminate,
};
use crate::REPLY;
use iwarp::endpoint::{Outcome, Phase};
use iwarp::qp::ConnectionEvent::{Closing, Failed, FiniConfirmed};
use iwarp::qp::ReceiveSource::Rq;
use iwarp::Error;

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
