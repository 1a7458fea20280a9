// SPDX-License-Identifier: GPL-2.0

//! What `eps` shows of an endpoint on its way.

use crate::run::Input::{self, *};
use crate::run::{Run, Start as Beginning};
use crate::scenarios::{connected, connecting, started, EXISTS, FULL, IN_USE, NO_ROOM, RESET};
use crate::REPLY;
use iwarp::endpoint::Flag::{self, *};
use iwarp::endpoint::{Milestone, Phase};

/// The milestones that `input` adds.
fn added(run: &mut Run, input: Input) -> u32 {
    let before = run.endpoint.summary().history;
    let _ = run.apply(input, 0);
    run.endpoint.summary().history ^ before
}

#[test]
fn refusals_leave_their_marks_and_count_as_retries() {
    use Milestone::{ActOfldConn, ActOpenRpl, ActRetryInuse, ActRetryNomem};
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
        added(&mut connected(true), RESET),
        Milestone::PeerAbort.mask()
    );
    assert_eq!(added(&mut connected(false), Deadline), 0);
    assert_eq!(
        added(&mut connected(false), PeerClosed),
        Milestone::PeerClose.mask()
    );

    let mut run = connecting();
    run.play(&[Deadline]);
    assert_eq!(added(&mut run, PeerClosed), 0);
}

#[test]
fn each_ending_has_its_state_and_flags() {
    let cases: [(bool, &[Input], Phase, &[Flag]); 8] = [
        (
            true,
            &[RESET],
            Phase::Aborting,
            &[PeerAbortInProgress, QpReferenced],
        ),
        (
            true,
            &[Abort],
            Phase::Aborting,
            &[AbortReqInProgress, CloseSent, QpReferenced],
        ),
        (false, &[Abort], Phase::Aborting, &[CloseSent, QpReferenced]),
        (
            false,
            &[Abort, Deadline],
            Phase::Dead,
            &[CloseSent, Timeout, QpReferenced],
        ),
        (false, &[RESET], Phase::Dead, &[ReleaseResources, Timeout]),
        (false, &[Close], Phase::Closing, &[QpReferenced]),
        (
            false,
            &[Close, RdmaFinished(true)],
            Phase::Closing,
            &[CloseSent, QpReferenced],
        ),
        (
            false,
            &[Close, RdmaFinished(true), CloseAcknowledged],
            Phase::Moribund,
            &[CloseSent, QpReferenced],
        ),
    ];
    for (srq, inputs, phase, flags) in cases {
        let mut run = connected(srq);
        run.play(inputs);
        let summary = run.endpoint.summary();
        let flags = flags.iter().map(|flag| 1 << *flag as u32).sum();
        assert_eq!((summary.phase, summary.flags), (phase, flags), "{inputs:?}");
        assert_eq!(summary.has_id, phase != Phase::Dead, "{inputs:?}");
        assert_eq!(
            summary.quarantined,
            inputs.contains(&Deadline),
            "{inputs:?}"
        );
    }
}

#[test]
fn a_query_that_is_overdue_is_in_quarantine() {
    let mut run = started(Beginning::FilteredSyn, false);
    assert_eq!(run.endpoint.summary().phase, Phase::Connecting);
    run.play(&[Deadline]);
    let summary = run.endpoint.summary();
    assert_eq!((summary.phase, summary.quarantined), (Phase::Dead, true));
}

#[test]
fn the_id_is_at_hand_while_the_endpoint_can_change_its_name() {
    let mut run = connecting();
    for (input, at_hand) in [(EXISTS, true), (Opened, true), (Data(REPLY), false)] {
        run.play(&[input]);
        assert_eq!(run.endpoint.connecting_id().is_some(), at_hand, "{input:?}");
    }
}

#[test]
fn the_terms_are_shown_as_offered_and_as_agreed() {
    let negotiation = *connected(false).endpoint.negotiation();
    let offered = negotiation.offered.unwrap().to_string();
    assert_eq!(offered, "rev:2,ird:1,ord:1,rtr:read,crc");
    assert_eq!(
        negotiation.agreed.unwrap().to_string(),
        "ird:1,ord:1,rtr:read,crc"
    );
}
