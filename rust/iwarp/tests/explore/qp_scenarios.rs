// SPDX-License-Identifier: GPL-2.0

//! The search shows that nothing bad happens to a QP. These show that the right thing does.

use crate::run::Input::{
    self, AbortRplRss, CloseConRpl, Deadline, GetTcbRpl, PeerClose, RdmaTerminate, RiFiniRpl, Start,
};
use crate::run::{QpInput, Run, Setup};
use crate::scenarios::{CONNECT, RESET};
use iwarp::qp::{
    Effects, EndpointCall, ModifyError, Owner, Posting, QpMachine, QpState, ReceiveSource,
};

const TO_CLOSING: Input = Input::Qp(QpInput::Modify(QpState::Closing));
const TO_ERROR: Input = Input::Qp(QpInput::Modify(QpState::Error));
const DESTROY: Input = Input::Qp(QpInput::Destroy);
const ASYNC_ERROR: Input = Input::Qp(QpInput::AsyncError);
const CQ_OVERRUN: Input = Input::Qp(QpInput::CqOverrun);
const CALL_CLOSE: Input = Input::Qp(QpInput::Call(EndpointCall::Close));
const CALL_ABORT: Input = Input::Qp(QpInput::Call(EndpointCall::Abort));
const CALL_TERMINATE: Input = Input::Qp(QpInput::Call(EndpointCall::Terminate));
const FINI_CONFIRMED: Input = RiFiniRpl(0);

fn connected(owner: Owner, receives: ReceiveSource) -> Run {
    let mut run = Run::new(Setup {
        owner,
        receives,
        ..Setup::DEFAULT
    });
    run.play(&[Start]);
    run.play(CONNECT);
    run
}

fn kernel_qp() -> Run {
    connected(Owner::Kernel, ReceiveSource::Rq)
}

#[test]
fn each_ending_sends_its_messages_and_leaves_its_state() {
    const CLOSE: &[&str] = &["RI_FINI", "CLOSE_CON_REQ"];
    const TO_TERMINATE: Input = Input::Qp(QpInput::Modify(QpState::Terminate));
    const TERMINATE: &[&str] = &["RI_TERMINATE", "CLOSE_CON_REQ"];
    let cases: [(&[Input], &[&str], QpState, bool); 9] = [
        (
            &[
                TO_CLOSING,
                CALL_CLOSE,
                FINI_CONFIRMED,
                CloseConRpl,
                PeerClose,
            ],
            CLOSE,
            QpState::Idle,
            false,
        ),
        (
            &[
                TO_CLOSING,
                TO_ERROR,
                CALL_CLOSE,
                FINI_CONFIRMED,
                CloseConRpl,
                PeerClose,
            ],
            CLOSE,
            QpState::Error,
            false,
        ),
        (
            &[
                TO_CLOSING,
                CALL_CLOSE,
                DESTROY,
                FINI_CONFIRMED,
                CloseConRpl,
                PeerClose,
            ],
            CLOSE,
            QpState::Idle,
            false,
        ),
        (
            &[TO_ERROR, CQ_OVERRUN, CALL_ABORT, AbortRplRss(0)],
            &["ABORT_REQ"],
            QpState::Error,
            false,
        ),
        (
            &[DESTROY, CALL_ABORT, AbortRplRss(0)],
            &["ABORT_REQ"],
            QpState::Error,
            false,
        ),
        (
            &[CQ_OVERRUN, CALL_ABORT, AbortRplRss(0)],
            &["ABORT_REQ"],
            QpState::Error,
            true,
        ),
        (
            &[ASYNC_ERROR, CALL_TERMINATE, CloseConRpl, PeerClose],
            TERMINATE,
            QpState::Error,
            true,
        ),
        (
            &[TO_TERMINATE, CALL_TERMINATE, CloseConRpl, PeerClose],
            TERMINATE,
            QpState::Error,
            false,
        ),
        (
            &[RdmaTerminate, FINI_CONFIRMED, AbortRplRss(0)],
            &["RI_FINI", "ABORT_REQ"],
            QpState::Error,
            true,
        ),
    ];
    for (inputs, sent, state, error_reported) in cases {
        let mut run = kernel_qp();
        assert_eq!(run.play(inputs), sent, "{inputs:?}");
        let qp = &run.world.qp;
        assert!(qp.flushed && run.endpoint.is_released(), "{inputs:?}");
        assert_eq!(qp.machine.state(), state, "{inputs:?}");
        assert_eq!(qp.error_reported, error_reported, "{inputs:?}");
    }
}

#[test]
fn the_fini_flushes_a_users_qp_and_one_that_is_being_drained() {
    let cases = [
        (
            Owner::Kernel,
            ReceiveSource::Rq,
            &[][..],
            Posting::ToAdapter,
        ),
        (
            Owner::Kernel,
            ReceiveSource::Rq,
            &[TO_ERROR],
            Posting::FlushNow,
        ),
        (
            Owner::Kernel,
            ReceiveSource::Srq,
            &[TO_ERROR],
            Posting::FlushNow,
        ),
        (Owner::User, ReceiveSource::Rq, &[], Posting::FlushNow),
        (
            Owner::User,
            ReceiveSource::Srq,
            &[TO_ERROR],
            Posting::AwaitsFlush,
        ),
    ];
    for (owner, receives, drain, posting) in cases {
        let mut run = connected(owner, receives);
        run.play(&[PeerClose]);
        run.play(drain);
        run.play(&[FINI_CONFIRMED]);
        assert_eq!(
            run.world.qp.machine.posting(),
            posting,
            "{owner:?} {receives:?}"
        );
        assert!(!run.world.qp.machine.is_running());
        assert!(!run.world.qp.last_wqe_reported);
    }
}

#[test]
fn last_wqe_reached_follows_the_end_of_a_failed_connection() {
    let cases: [(&[Input], bool); 4] = [
        (&[RESET, GetTcbRpl(false, 7)], true),
        (&[PeerClose, TO_ERROR, FINI_CONFIRMED, CloseConRpl], true),
        (&[PeerClose, FINI_CONFIRMED, CloseConRpl], false),
        // The fini, the TCB and the abort all miss their deadlines.
        (
            &[PeerClose, Deadline, Deadline, Deadline, FINI_CONFIRMED],
            true,
        ),
    ];
    for (inputs, reported) in cases {
        let mut run = connected(Owner::Kernel, ReceiveSource::Srq);
        run.play(inputs);
        assert_eq!(run.world.qp.last_wqe_reported, reported, "{inputs:?}");
    }
}

#[test]
fn a_qp_that_is_failed_while_it_connects_gives_its_open_up() {
    let mut run = Run::new(Setup::DEFAULT);
    run.play(&[Start, TO_ERROR, CALL_ABORT]);
    assert!(run.endpoint.summary().quarantined);
    assert!(!run.world.qp.machine.bind());
}

#[test]
fn a_qp_without_a_connection_can_only_fail_and_be_reset() {
    let mut qp = QpMachine::new(Owner::Kernel, ReceiveSource::Rq);
    assert_eq!(qp.modify(QpState::Idle, 0), Ok(Effects::default()));
    for state in [QpState::Rts, QpState::Closing, QpState::Terminate] {
        assert_eq!(qp.modify(state, 0), Err(ModifyError::Invalid));
    }
    let flush = Effects {
        flush: true,
        ..Effects::default()
    };
    assert_eq!(qp.modify(QpState::Error, 0), Ok(flush));
    assert_eq!(qp.modify(QpState::Closing, 0), Ok(Effects::default()));
    assert_eq!(qp.modify(QpState::Idle, 1), Err(ModifyError::Invalid));
    assert_eq!(qp.modify(QpState::Idle, 0), Ok(Effects::default()));
    assert_eq!(qp.state().name(), c"IDLE");
    qp.move_to_rts();
    assert_eq!(qp.state(), QpState::Idle);
}

#[test]
fn a_reset_of_the_qp_waits_for_the_adapter() {
    let mut run = kernel_qp();
    run.play(&[TO_ERROR, CALL_ABORT]);
    assert_eq!(
        run.world.qp.machine.modify(QpState::Idle, 0),
        Err(ModifyError::NotStopped)
    );
    assert!(!run.world.qp.machine.is_stop_overdue());
    run.play(&[Deadline]);
    assert!(run.world.qp.machine.is_stop_overdue() && !run.world.qp.flushed);
    run.play(&[AbortRplRss(0)]);
    assert!(run.world.qp.machine.modify(QpState::Idle, 0).is_ok());
}
