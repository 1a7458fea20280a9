// SPDX-License-Identifier: GPL-2.0

//! What `eps` shows of an endpoint on its way.

use crate::run::Input::{
    self, Abort, ActEstablish, Close, CloseConRpl, Deadline, PeerClose, RiFiniRpl, RxData,
};
use crate::run::{FirstEvent, Run};
use crate::scenarios::{connected, connecting, started, EXISTS, FULL, IN_USE, NO_ROOM, RESET};
use crate::REPLY;
use iwarp::endpoint::FlagBit::{
    self, AbortReqInProgress, CloseSent, PeerAbortInProgress, QpReferenced, ReleaseResources,
    Timeout,
};
use iwarp::endpoint::{HistoryBit, Phase};
use iwarp::qp::ReceiveSource::{self, Rq, Srq};

/// The bits of the history that `input` adds.
fn added(run: &mut Run, input: Input) -> u32 {
    let before = run.endpoint.summary().history;
    let _ = run.apply(input, 0);
    run.endpoint.summary().history ^ before
}

#[test]
fn refusals_leave_their_marks_and_count_as_retries() {
    use HistoryBit::{ActOfldConn, ActOpenRpl, ActRetryInuse, ActRetryNomem};
    let mut run = connecting();
    assert_eq!(
        added(&mut run, FULL),
        ActOpenRpl.mask() | ActOfldConn.mask()
    );
    assert_eq!(run.endpoint.summary().retries, 0);
    assert_eq!(added(&mut run, NO_ROOM), ActRetryNomem.mask());
    assert_eq!(added(&mut run, IN_USE), ActRetryInuse.mask());
    assert_eq!(run.endpoint.summary().retries, 2);

    let marks = added(&mut connecting(), EXISTS);
    assert_eq!(marks, ActOpenRpl.mask() | ActRetryInuse.mask());
}

#[test]
fn events_leave_marks_only_while_the_connection_lasts() {
    assert_eq!(
        added(&mut connected(Srq), RESET),
        HistoryBit::PeerAbort.mask()
    );
    assert_eq!(added(&mut connected(Rq), Deadline), 0);
    assert_eq!(
        added(&mut connected(Rq), PeerClose),
        HistoryBit::PeerClose.mask()
    );

    let mut run = connecting();
    run.play(&[Deadline]);
    assert_eq!(added(&mut run, PeerClose), 0);
}

#[test]
fn each_ending_has_its_state_and_flags() {
    let cases: [(ReceiveSource, &[Input], Phase, &[FlagBit]); 8] = [
        (
            Srq,
            &[RESET],
            Phase::Aborting,
            &[PeerAbortInProgress, QpReferenced],
        ),
        (
            Srq,
            &[Abort],
            Phase::Aborting,
            &[AbortReqInProgress, CloseSent, QpReferenced],
        ),
        (Rq, &[Abort], Phase::Aborting, &[CloseSent, QpReferenced]),
        (
            Rq,
            &[Abort, Deadline],
            Phase::Dead,
            &[CloseSent, Timeout, QpReferenced],
        ),
        (Rq, &[RESET], Phase::Dead, &[ReleaseResources, Timeout]),
        (Rq, &[Close], Phase::Closing, &[QpReferenced]),
        (
            Rq,
            &[Close, RiFiniRpl(0)],
            Phase::Closing,
            &[CloseSent, QpReferenced],
        ),
        (
            Rq,
            &[Close, RiFiniRpl(0), CloseConRpl],
            Phase::Moribund,
            &[CloseSent, QpReferenced],
        ),
    ];
    for (receives, inputs, phase, flags) in cases {
        let mut run = connected(receives);
        run.play(inputs);
        let summary = run.endpoint.summary();
        let flags = flags.iter().map(|flag| 1 << *flag as u32).sum();
        assert_eq!((summary.phase, summary.flags), (phase, flags), "{inputs:?}");
        assert_eq!(summary.has_cm_id, phase != Phase::Dead, "{inputs:?}");
        assert_eq!(
            summary.quarantined,
            inputs.contains(&Deadline),
            "{inputs:?}"
        );
    }
}

#[test]
fn a_query_that_is_overdue_is_in_quarantine() {
    let mut run = started(FirstEvent::RxPkt, Rq);
    assert_eq!(run.endpoint.summary().phase, Phase::Connecting);
    run.play(&[Deadline]);
    let summary = run.endpoint.summary();
    assert_eq!((summary.phase, summary.quarantined), (Phase::Dead, true));
}

#[test]
fn the_id_is_at_hand_while_the_endpoint_can_change_its_name() {
    let mut run = connecting();
    for (input, at_hand) in [(EXISTS, true), (ActEstablish, true), (RxData(REPLY), false)] {
        run.play(&[input]);
        assert_eq!(run.endpoint.connecting_id().is_some(), at_hand, "{input:?}");
    }
}

#[test]
fn the_terms_are_shown_as_offered_and_as_agreed() {
    let negotiation = *connected(Rq).endpoint.negotiation();
    let offered = negotiation.offered.unwrap().to_string();
    assert_eq!(offered, "rev:2,ird:1,ord:1,rtr:read,crc");
    assert_eq!(
        negotiation.agreed.unwrap().to_string(),
        "ird:1,ord:1,rtr:read,crc"
    );
}
