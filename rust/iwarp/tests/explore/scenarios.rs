// SPDX-License-Identifier: GPL-2.0

//! The exploration shows that nothing bad happens. These show that the right thing does.

use crate::run::Input::{self, *};
use crate::run::{self, Run, Setup};
use crate::world::Kind;
use crate::{ACCEPT, GREEDY_REPLY, OLD_REPLY, REJECTION, REPLY, REQUEST, WRITE_RTR_REPLY};
use iwarp::endpoint::{Event, Outcome, Phase};
use iwarp::open::{Status, FW_EADDRINUSE, FW_ENOMEM};
use iwarp::Error;

pub const FULL: Input = OpenFailed(Status::TCAM_FULL);
pub const EXISTS: Input = OpenFailed(Status::CONN_EXIST);
pub const NO_ROOM: Input = FirmwareRefused(FW_ENOMEM);
pub const IN_USE: Input = FirmwareRefused(FW_EADDRINUSE);
pub const RESET: Input = PeerAborted(Status::CONN_RESET, 0);
pub const CONNECT: &[Input] = &[Opened, Data(REPLY), RdmaStarted(true)];

pub fn started(start: run::Start, srq: bool) -> Run {
    let mut run = Run::new(Setup {
        start,
        revision: 2,
        firmware_can_open: true,
        srq,
    });
    run.play(&[Start]);
    run
}

pub fn connecting() -> Run {
    started(run::Start::Connect, false)
}

pub fn connected(srq: bool) -> Run {
    let mut run = started(run::Start::Connect, srq);
    run.play(CONNECT);
    run
}

fn result(run: &Run) -> Option<iwarp::Result> {
    run.world.told.as_ref().map(|(result, _)| *result)
}

#[test]
fn an_active_connection_opens_and_closes() {
    let mut run = connecting();
    assert_eq!(run.play(CONNECT), ["announce", "frame", "start"]);
    assert_eq!(run.world.told.take(), Some((Ok(()), b"y".to_vec())));
    let summary = run.endpoint.summary();
    assert_eq!((summary.flags, summary.history), (0x30, 0xa08_0009));

    let close = [Close, RdmaFinished(true), CloseAcknowledged, PeerClosed];
    assert_eq!(run.play(&close), ["finish", "close"]);
    assert_eq!(result(&run), Some(Ok(())));
    assert_eq!(run.endpoint.summary().history, 0x1e4a_2109);
}

#[test]
fn a_passive_connection_enters_rdma_mode_before_it_replies() {
    let mut run = started(run::Start::Syn, false);
    let open = [Accepted, Data(REQUEST), ACCEPT, RdmaStarted(true), Sent];
    assert_eq!(run.play(&open), ["announce", "start", "frame"]);
    assert_eq!(run.world.told, Some((Ok(()), b"x".to_vec())));
    assert_eq!(
        run.world.frames,
        [b"MPA ID Rep Frame\x50\x02\x00\x06\x80\x01\x40\x01ok"]
    );
    let summary = run.endpoint.summary();
    assert_eq!((summary.flags, summary.history), (0xb0, 0xa00_42b0));
}

#[test]
fn refusals_share_two_retries() {
    const FIRMWARE: &str = "firmware open";
    let cases: [(&[Input], &[&str], Option<Error>); 7] = [
        (&[FULL, NO_ROOM, IN_USE], &[FIRMWARE; 3], None),
        (&[EXISTS, EXISTS, FULL], &["open", "open", FIRMWARE], None),
        (&[EXISTS; 3], &["open"; 2], Some(Error::AddressInUse)),
        (
            &[EXISTS, FULL, IN_USE, NO_ROOM],
            &["open", FIRMWARE, FIRMWARE],
            Some(Error::Firmware(FW_ENOMEM)),
        ),
        (&[FULL, EXISTS], &[FIRMWARE, "open"], None),
        (
            &[FULL, FirmwareRefused(22)],
            &[FIRMWARE],
            Some(Error::Firmware(22)),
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
        run.play(&[OpenFailed(status)]);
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
    let mut run = started(run::Start::FilteredSyn, false);
    assert_eq!(run.play(&[QueryAnswered(true)]), ["accept"]);
}

#[test]
fn a_rejection_is_sent_before_the_fin() {
    let mut run = started(run::Start::Syn, false);
    run.play(&[Accepted, Data(REQUEST)]);
    assert_eq!(run.play(&[Reject]), ["frame", "close"]);
    assert_eq!(
        run.world.frames,
        [b"MPA ID Rep Frame\x30\x02\x00\x06\x80\x01\x40\x01no"]
    );
}

#[test]
fn private_data_may_fill_a_frame_and_no_more() {
    for (len, fits) in [(252, true), (253, false)] {
        let private = &vec![7; len];
        assert_eq!(connecting().endpoint.prepare(1, 1, private).is_ok(), fits);

        let mut run = started(run::Start::Syn, false);
        run.play(&[Accepted, Data(REQUEST)]);
        let accept = Event::Accept {
            id: run.world.token(Kind::Id),
            qp: Ok(run.world.token(Kind::Qp)),
            ird: 1,
            ord: 1,
            private,
        };
        assert_eq!(run.endpoint.handle(accept, &mut run.world), Outcome::Taken);
        assert_eq!(run.world.sent, [if fits { "start" } else { "abort" }]);
    }
}

#[test]
fn each_wait_has_one_deadline() {
    let mut run = connecting();
    run.play(&[FULL, NO_ROOM]);
    assert_eq!(run.world.deadlines_started, 1);
    run.play(&[Opened, Data(b"MPA"), Data(b" ID")]);
    assert_eq!(run.world.deadlines_started, 2);

    let mut run = connected(true);
    run.world.deadlines_started = 0;
    run.play(&[Abort, Tcb(true, 0), Tcb(false, 0)]);
    assert_eq!(run.world.deadlines_started, 2);
}

#[test]
fn a_deadline_ends_a_connection_only_until_the_reply_is_acknowledged() {
    for (acknowledged, sent) in [(&[][..], &["abort"][..]), (&[Sent], &[])] {
        let mut run = started(run::Start::Syn, false);
        run.play(&[Accepted, Data(REQUEST), ACCEPT, RdmaStarted(true)]);
        run.play(acknowledged);
        assert_eq!(run.play(&[Deadline]), sent);
        assert_eq!(run.endpoint.summary().error.is_some(), !sent.is_empty());
    }
}

#[test]
fn answers_to_nothing_are_strays() {
    assert_eq!(connecting().apply(NO_ROOM, 0), Outcome::Stray);
    for half in [PeerClosed, CloseAcknowledged] {
        let mut run = connected(false);
        run.play(&[Close, RdmaFinished(true), half]);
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
        run.play(&[Opened, AbortAcknowledged(0)]),
        ["announce", "abort"]
    );
    assert!(run.endpoint.is_released());
}

#[test]
fn an_open_that_never_left_needs_no_quarantine() {
    for (input, error) in [(Deadline, Error::TimedOut), (Abort, Error::Aborted)] {
        let mut run = connecting();
        assert_eq!(run.apply(input, 1), Outcome::Taken);
        assert_eq!(result(&run), Some(Err(error)));
        assert!(run.endpoint.is_released());
    }
}

#[test]
fn only_a_reset_brings_the_retry_with_revision_1() {
    let mut run = connecting();
    assert_eq!(
        run.play(&[Opened, RESET]),
        ["announce", "frame", "abort reply", "open"]
    );
    run.play(&[Opened, Data(OLD_REPLY), RdmaStarted(true)]);
    assert_eq!(run.world.frames[1], b"MPA ID Req Frame\x40\x01\x00\x02hi");
    assert_eq!(run.world.told, Some((Ok(()), b"y".to_vec())));

    let mut run = connecting();
    let sent = run.play(&[Opened, PeerAborted(Status(31), 0)]);
    assert_eq!(sent, ["announce", "frame", "abort reply"]);
    assert_eq!(result(&run), Some(Err(Error::Reset)));
}

#[test]
fn a_rejection_brings_its_private_data() {
    let mut run = connecting();
    run.play(&[Opened, Data(REJECTION)]);
    assert_eq!(run.world.told, Some((Err(Error::Refused), b"n".to_vec())));

    let mut run = connecting();
    run.play(&[Opened, Data(REPLY), RESET]);
    assert_eq!(run.world.told, Some((Err(Error::Reset), Vec::new())));
}

#[test]
fn terms_that_cannot_be_met_are_terminated() {
    for reply in [WRITE_RTR_REPLY, GREEDY_REPLY] {
        let mut run = connecting();
        run.play(&[Opened]);
        assert_eq!(
            run.play(&[Data(reply), RdmaStarted(true)]),
            ["start", "terminate", "close"]
        );
        assert_eq!(result(&run), Some(Err(Error::NoMemory)));
    }
}

#[test]
fn a_reset_does_not_wait_for_the_firmware() {
    let mut run = connecting();
    run.play(&[Opened, Data(REPLY), RESET]);
    assert_eq!(result(&run), Some(Err(Error::Reset)));
    assert!(run.endpoint.is_released());
}

#[test]
fn a_fin_that_overtakes_the_firmware_follows_the_reply() {
    let mut run = connecting();
    run.play(&[Opened, Data(REPLY), PeerClosed]);
    assert_eq!(run.play(&[RdmaStarted(true)]), ["finish"]);
    assert_eq!(result(&run), Some(Ok(())));
    assert_eq!(run.play(&[RdmaFinished(true)]), ["close"]);
    assert_eq!(run.endpoint.summary().phase, Phase::Moribund);
}

#[test]
fn crossing_aborts_keep_the_tid_until_ours_is_answered() {
    let mut run = connected(false);
    assert_eq!(run.play(&[Abort, RESET]), ["abort", "abort reply"]);
    assert_eq!(run.endpoint.summary().phase, Phase::Aborting);
    run.play(&[AbortAcknowledged(0)]);
    assert_eq!(result(&run), Some(Err(Error::Reset)));
}

#[test]
fn an_abort_that_can_be_neither_routed_nor_resent_flushes_nothing() {
    let mut run = connected(false);
    run.play(&[Abort]);
    assert_eq!(run.apply(AbortUnresolved, 1), Outcome::Taken);
    assert_eq!(result(&run), Some(Err(Error::Reset)));
    assert_eq!(run.world.told_qp, ["aborting", "overdue"]);
    assert_eq!(run.play(&[RESET]), ["abort reply"]);
    assert!(run.endpoint.is_released());
}

#[test]
fn an_abort_that_is_sent_again_has_a_deadline_of_its_own() {
    let mut run = connected(false);
    run.play(&[Abort]);
    assert!(run.endpoint.awaits_reset());
    let deadlines = run.world.deadlines_started;
    assert_eq!(run.play(&[AbortUnresolved]), ["silent abort"]);
    assert_eq!(run.world.deadlines_started, deadlines + 1);
    assert!(!run.endpoint.awaits_reset());

    let mut run = connected(false);
    let sent = run.play(&[Abort, Deadline, AbortUnresolved, AbortAcknowledged(0)]);
    assert_eq!(sent, ["abort", "silent abort"]);
    assert!(run.endpoint.is_released());
}

#[test]
fn a_close_goes_on_when_its_qp_moves_to_error() {
    let closes: [(&[Input], &[Input], &[&str]); 4] = [
        (&[Close], &[RdmaFinished(true), PeerClosed], &["close"]),
        (&[PeerClosed], &[RdmaFinished(true)], &["close"]),
        (&[Close, RdmaFinished(true)], &[PeerClosed], &[]),
        (&[Terminate], &[PeerClosed], &[]),
    ];
    for (before, after, sent) in closes {
        let mut run = connected(false);
        run.play(before);
        assert!(run.play(&[Abort]).is_empty(), "{before:?}");
        assert!(run.endpoint.is_closing_in_order(), "{before:?}");
        assert_eq!(run.play(after), sent, "{before:?}");
        run.play(&[CloseAcknowledged]);
        assert_eq!(result(&run), Some(Ok(())), "{before:?}");
        assert!(!run.endpoint.is_closing_in_order(), "{before:?}");
    }
}

#[test]
fn a_close_that_times_out_goes_on_until_the_peer_has_everything() {
    let cases: [(&[Input], &[&str]); 5] = [
        (&[PeerClosed, CloseAcknowledged], &[]),
        (&[Data(b"x"), CloseAcknowledged, PeerClosed], &[]),
        (
            &[CloseAcknowledged, Deadline, AbortAcknowledged(0)],
            &["abort"],
        ),
        (&[Evicted, AbortAcknowledged(0)], &["abort"]),
        (&[RESET], &["abort reply"]),
    ];
    for (inputs, sent) in cases {
        let mut run = connected(false);
        let timed_out = run.play(&[Close, RdmaFinished(true), Deadline]);
        assert_eq!(timed_out, ["finish", "close"]);
        assert_eq!(result(&run), Some(Err(Error::TimedOut)));
        assert_eq!(run.world.told_qp, ["stopped", "flushed"]);
        assert_eq!(run.endpoint.phase(), Phase::Closing);
        assert_eq!(run.play(inputs), sent, "{inputs:?}");
        assert!(run.endpoint.is_released(), "{inputs:?}");
    }

    let mut run = connected(false);
    run.play(&[PeerClosed, RdmaFinished(true), Deadline]);
    assert_eq!(run.endpoint.phase(), Phase::Moribund);
    assert_eq!(run.apply(PeerClosed, 0), Outcome::Stray);
}

#[test]
fn a_close_that_owes_the_peer_nothing_or_may_not_linger_is_aborted() {
    let cases: [(&[Input], u32); 3] = [
        (&[Close, RdmaFinished(true), CloseAcknowledged], 0),
        (&[Terminate], 0),
        (&[Close, RdmaFinished(true)], 1),
    ];
    for (before, failures) in cases {
        let mut run = connected(false);
        run.play(before);
        assert_eq!(run.apply(Deadline, failures), Outcome::Taken);
        assert_eq!(run.world.sent, ["abort"], "{before:?}");
    }
}

#[test]
fn an_abort_waits_for_the_reply_to_an_init() {
    let causes = [
        (Abort, Error::Aborted),
        (Evicted, Error::Io),
        (Data(b"x"), Error::Protocol),
    ];
    for (input, error) in causes {
        let mut run = connecting();
        run.play(&[Opened, Data(REPLY)]);
        assert!(run.play(&[input]).is_empty(), "{input:?}");
        assert_eq!(run.play(&[RdmaStarted(true)]), ["abort"], "{input:?}");
        assert_eq!(result(&run), Some(Err(error)));
    }

    let mut run = connecting();
    run.play(&[Opened, Data(REPLY), Close, Abort]);
    assert_eq!(run.play(&[RdmaStarted(true)]), ["finish"]);
}

#[test]
fn an_eviction_waits_for_the_reply_to_a_fini() {
    let mut run = connected(false);
    assert_eq!(run.play(&[Close, Evicted]), ["finish"]);
    assert_eq!(run.play(&[RdmaFinished(true)]), ["abort"]);
}

#[test]
fn only_a_connection_without_a_request_is_displaced() {
    let cases: [(&[Input], &[&str]); 3] = [
        (&[], &["announce", "abort"]),
        (&[Accepted, Data(b"MPA")], &["abort"]),
        (&[Accepted, Data(REQUEST)], &[]),
    ];
    for (before, sent) in cases {
        let mut run = started(run::Start::Syn, false);
        run.play(before);
        assert_eq!(run.play(&[Displaced]), sent, "{before:?}");
        assert_eq!(run.world.ledger().live(Kind::Slot), 0, "{before:?}");
    }
}

#[test]
fn the_qp_hears_of_a_stop_only_when_the_adapter_confirms_it() {
    let cases: [(&[Input], &[Input], &[&str]); 6] = [
        (&[Abort], &[AbortAcknowledged(0)], &["flushed"]),
        (&[Abort], &[Deadline], &["overdue"]),
        (
            &[Abort],
            &[Deadline, AbortAcknowledged(0)],
            &["overdue", "flushed"],
        ),
        (&[Abort], &[RdmaFinished(true)], &[]),
        (&[Close, Deadline], &[RdmaFinished(false)], &[]),
        (&[Close, Deadline], &[RdmaFinished(true)], &["stopped"]),
    ];
    for (before, answers, told) in cases {
        let mut run = connected(false);
        run.play(before);
        assert_eq!(std::mem::take(&mut run.world.told_qp), ["aborting"]);
        run.play(answers);
        assert_eq!(run.world.told_qp, told, "{before:?} {answers:?}");
    }
}

#[test]
fn a_terminate_from_the_peer_ends_in_an_abort() {
    let sent = connected(false).play(&[PeerTerminated, RdmaFinished(true)]);
    assert_eq!(sent, ["finish", "abort"]);
}

#[test]
fn eviction_aborts_and_reports_an_io_error() {
    let mut run = connected(false);
    assert_eq!(
        run.play(&[Evicted, Evicted, AbortAcknowledged(0)]),
        ["abort"]
    );
    assert_eq!(result(&run), Some(Err(Error::Io)));
}

#[test]
fn the_buffer_of_a_shared_receive_queue_is_returned() {
    let cases: [(&[Input], &[&str]); 6] = [
        (&[PeerAborted(Status::CONN_RESET, 7)], &["abort reply"]),
        (
            &[
                Abort,
                Tcb(false, 3),
                PeerAborted(Status::CONN_RESET, 7),
                AbortAcknowledged(0),
            ],
            &["read", "abort", "abort reply"],
        ),
        (
            &[RESET, Tcb(true, 3), Tcb(false, 7)],
            &["read", "abort reply", "read"],
        ),
        (
            &[Abort, PeerAborted(Status::CONN_RESET, 7), Tcb(false, 3)],
            &["read", "abort reply"],
        ),
        (
            &[Abort, Tcb(false, 7), AbortAcknowledged(0)],
            &["read", "abort"],
        ),
        (
            &[Abort, Tcb(false, 3), AbortAcknowledged(7)],
            &["read", "abort"],
        ),
    ];
    for (inputs, sent) in cases {
        let mut run = connected(true);
        assert_eq!(run.play(inputs), sent);
        assert_eq!(run.world.returned_buffers, [7], "{inputs:?}");
        assert!(run.endpoint.is_released());
    }
}

#[test]
fn no_buffer_is_returned_unless_one_of_a_shared_queue_is_named() {
    let cases: [(bool, &[Input]); 3] = [
        (false, &[PeerAborted(Status::CONN_RESET, 7)]),
        (true, &[RESET, Tcb(false, 0)]),
        // The control block is read twice at the most.
        (true, &[RESET, Tcb(true, 3), Tcb(true, 3)]),
    ];
    for (srq, inputs) in cases {
        let mut run = connected(srq);
        run.play(inputs);
        assert!(run.endpoint.is_released(), "{inputs:?}");
        assert_eq!(run.world.returned_buffers, [], "{inputs:?}");
    }
}
