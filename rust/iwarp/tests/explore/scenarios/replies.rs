// SPDX-License-Identifier: GPL-2.0

//! Replies of the adapter that are due, late or stray, and the deadlines that await them.

use super::{connected, connecting, started, FULL, NO_ROOM, RESET};
use crate::run::FirstEvent;
use crate::run::Input::{
    self, Abort, ActEstablish, Close, CloseConRpl, Deadline, Fw4Ack, Fw6PassiveOfldConnRpl,
    GetTcbRpl, PassEstablish, PeerClose, RiFiniRpl, RiInitRpl, RxData,
};
use crate::{ACCEPT, REPLY, REQUEST};
use iwarp::endpoint::Outcome;
use iwarp::qp::ReceiveSource::{Rq, Srq};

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
